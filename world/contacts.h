/* Opening the transports between hosts, and telling the other ranks where they listen. */
#ifndef LEAT_WORLD_CONTACTS_H
#define LEAT_WORLD_CONTACTS_H

#include "world/bootstrap.h"
#include "world/world.h"

enum { NETWORK_TRANSPORTS = TRANSPORT_VERBS | TRANSPORT_TCP };

/* Has every loop listen, and gives the job's own address its contact. The job must know by now
 * whether it is on one host. On failure these two set the last error. */
int contacts_open(leat_world *world, uint64_t transports);

/* Collective, once every rank's identity is known. Does nothing where shm reaches every peer. */
int contacts_exchange(leat_world *world, const struct bootstrap *bootstrap);

#endif
