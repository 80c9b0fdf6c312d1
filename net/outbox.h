/* What an endpoint sends when its link has room: control frames, then waiting sends, then streams.
 */
#ifndef LEAT_NET_OUTBOX_H
#define LEAT_NET_OUTBOX_H

#include "net/endpoint.h"

/* Sends a frame whose body is `frame.length` bytes of fields, now or as soon as there is room. */
void outbox_send(struct endpoint *endpoint, struct frame frame, const void *fields);

/* Tells the peer that its transfer is over. Only then does `future`, if any, end with `result`:
 * otherwise the peer might wait for a loop that has no reason left to poll. */
void outbox_send_done(struct endpoint *endpoint, uint64_t transfer, int status,
                      struct future *future, int result);

/* Ends a future whose last frame the link has taken, as soon as that needs no more polling. */
void outbox_end(struct endpoint *endpoint, struct future *future, int result);

void outbox_abandon(struct endpoint *endpoint);

#endif
