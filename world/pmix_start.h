/* The part of init that differs under PMIx, where ranks agree on nothing and wait for nobody. */
#ifndef LEAT_WORLD_PMIX_START_H
#define LEAT_WORLD_PMIX_START_H

#include "world/card.h"
#include "world/pmix_session.h"
#include "world/world.h"

/* Gives the world the seat, completes its job and publishes the card. If the card's status or this
 * call is a failure, it publishes that, so that peers do not wait, and returns it with the last
 * error set. */
int pmix_start(leat_world *world, const struct seat *seat, struct card *card);

#endif
