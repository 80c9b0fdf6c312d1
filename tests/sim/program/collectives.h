/* Collectives. Every loop goes through the same list of them, at its own pace. */
#ifndef LEAT_TESTS_SIM_COLLECTIVES_H
#define LEAT_TESTS_SIM_COLLECTIVES_H

#include "tests/sim/program/op.h"

enum { MOST_COLLECTIVES = 4 }; /* in an epoch */

void collectives_plan(void);

/* The actor's next, prepared. */
struct op *collective_make(struct actor *actor);

#endif
