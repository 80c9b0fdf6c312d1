/* Receives and probes, and the messages that arrive for them. */
#ifndef LEAT_NET_RECEIVE_H
#define LEAT_NET_RECEIVE_H

#include "net/endpoint.h"
#include "runtime/plain.h"

struct receive {
    struct match_request match;
    void *data;
    size_t capacity;
    size_t *tally; /* while posted, the count of requests that it joins when filed; else NULL */
    uint8_t lane;
    bool probe;
};

FUTURE_ARGUMENTS(receive_of, struct receive);

struct future *receive_prepare(leat_future *f, enum lane lane, int peer, uint64_t tag,
                               uint64_t mask, void *data, size_t capacity);

/* Puts the receives that took the short way into the loop's table and their peers' tallies. */
void receive_file_stragglers(leat_loop *loop);

/* These return false if the sender broke the protocol. */
bool receive_on_eager(struct endpoint *endpoint, struct frame frame, const void *body);
bool receive_on_announce(struct endpoint *endpoint, struct frame frame,
                         const struct announce_body *body);

void receive_on_withdraw(struct endpoint *endpoint, uint64_t transfer);

/* Ends the requests that name the peer and drops its announcements. Its whole messages stay. */
void receive_abandon(struct endpoint *endpoint);

static inline void receive_set_envelope(struct future *future, int peer, uint64_t tag,
                                        size_t length)
{
    future->peer = peer;
    future->tag = tag;
    future->length = length;
}

/* Ends a simple receive that has been unposted and has its bytes, on a loop that is not traced. */
static ALWAYS_INLINE void receive_succeed(struct receive *receive, leat_loop *loop, bool filed,
                                          int peer, uint64_t tag, size_t length)
{
    struct future *future = future_of_arguments(receive);

    receive_set_envelope(future, peer, tag, length);
    if (filed)
        --*receive->tally;
    future_succeed(future, loop, filed);
}

#endif
