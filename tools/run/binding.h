/* --bind: divides the cores that this process may use among the ranks. */
#ifndef LEAT_TOOLS_RUN_BINDING_H
#define LEAT_TOOLS_RUN_BINDING_H

#include <stdbool.h>

#include "tools/run/ranks.h"

/* Reports its own failure. */
bool binding_apply(const struct ranks *ranks);

#endif
