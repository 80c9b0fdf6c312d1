/* Opening TCP, and telling the other ranks where it listens. */
#ifndef LEAT_WORLD_CONTACTS_H
#define LEAT_WORLD_CONTACTS_H

#include "world/bootstrap.h"
#include "world/world.h"

/* Has every loop listen, and gives the job's own address its contact. The job must know by now
 * whether it is on one host. On failure these two set the last error. */
int contacts_open(leat_world *world);

/* Collective, once every rank's identity is known. Does nothing where shm reaches every peer. */
int contacts_exchange(leat_world *world, const struct bootstrap *bootstrap);

#endif
