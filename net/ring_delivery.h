/* Emptying a ring into an endpoint, for the transports that are built on rings. */
#ifndef LEAT_NET_RING_DELIVERY_H
#define LEAT_NET_RING_DELIVERY_H

#include "net/ring.h"

/* Delivers at most `budget` frames to the link's endpoint, and returns how many. There must be one.
 */
int ring_deliver(struct ring_end *end, struct link *link, int budget);

#endif
