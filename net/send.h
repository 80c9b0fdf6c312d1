/* Sends, in every lane: tagged ones, the parts of collectives, and active messages. */
#ifndef LEAT_NET_SEND_H
#define LEAT_NET_SEND_H

#include "net/endpoint.h"

struct future *send_prepare(leat_future *f, enum lane lane, int peer, uint64_t tag,
                            const void *data, size_t length);

/* Starts the lane's oldest waiting send, if there is one and it can go. */
bool send_flush(struct endpoint *endpoint, enum lane lane);

/* Ends the sends that are still waiting. */
void send_abandon(struct endpoint *endpoint);

#endif
