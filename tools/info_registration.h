/* The part of leat-info about registration. */
#ifndef LEAT_TOOLS_INFO_REGISTRATION_H
#define LEAT_TOOLS_INFO_REGISTRATION_H

#include "leat.h"

/* The caller holds loop 0. */
void print_registration(leat_world *world);

#endif
