/* Registration, gets, puts and atomics. A region holds two words for atomics, bytes that are only
 * read, and bytes of which each put has its own, so that every result can be told in advance. */
#ifndef LEAT_TESTS_SIM_REGIONS_H
#define LEAT_TESTS_SIM_REGIONS_H

#include "tests/sim/program/op.h"

/* These return an op that is prepared, or NULL if there is no region for it. */
struct op *registration_make(struct actor *actor);
struct op *deregistration_make(struct actor *actor);
struct op *access_make(struct actor *actor);
struct op *atomic_make(struct actor *actor);

/* How many pool blocks the actor's regions take. */
size_t regions_in_pool(const struct actor *actor);

/* The rank's world is about to go, with the regions that it has left. */
void regions_close(const struct rank *rank);
void regions_check_untouched(void);

#endif
