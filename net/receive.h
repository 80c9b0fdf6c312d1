/* Receives and probes, and the messages that arrive for them. */
#ifndef LEAT_NET_RECEIVE_H
#define LEAT_NET_RECEIVE_H

#include "net/endpoint.h"

struct future *receive_prepare(leat_future *f, enum lane lane, int peer, uint64_t tag,
                               uint64_t mask, void *data, size_t capacity);

/* These return false if the sender broke the protocol. */
bool receive_on_eager(struct endpoint *endpoint, struct frame frame, const void *body);
bool receive_on_announce(struct endpoint *endpoint, struct frame frame,
                         const struct announce_body *body);

void receive_on_withdraw(struct endpoint *endpoint, uint64_t transfer);

/* Ends the requests that name the peer and drops its announcements. Its whole messages stay. */
void receive_abandon(struct endpoint *endpoint);

#endif
