/* Receives and probes, and the messages that arrive for them. */
#ifndef LEAT_NET_RECEIVE_H
#define LEAT_NET_RECEIVE_H

#include "net/bytes.h"
#include "net/endpoint.h"
#include "runtime/plain.h"

struct receive {
    struct match_request match;
    void *data;
    size_t capacity;
    size_t *tally; /* while posted, the count of requests that it is in; else NULL */
    uint8_t lane;
    bool probe;
};

FUTURE_ARGUMENTS(receive_of, struct receive);

struct future *receive_prepare(leat_future *f, enum lane lane, int peer, uint64_t tag,
                               uint64_t mask, void *data, size_t capacity);

/* These return false if the sender broke the protocol. */
bool receive_on_eager(struct endpoint *endpoint, struct frame frame, const void *body);
bool receive_on_announce(struct endpoint *endpoint, struct frame frame,
                         const struct announce_body *body);

void receive_on_withdraw(struct endpoint *endpoint, uint64_t transfer);

/* Ends the requests that name the peer and drops its announcements. Its whole messages stay. */
void receive_abandon(struct endpoint *endpoint);

static inline void receive_unpost(struct matcher *matcher, struct receive *receive)
{
    match_unpost(matcher, &receive->match);
    --*receive->tally;
    receive->tally = NULL;
}

static inline void receive_set_envelope(struct future *future, int peer, uint64_t tag,
                                        size_t length)
{
    future->peer = peer;
    future->tag = tag;
    future->length = length;
}

/* A short way through endpoint_deliver for the commonest frame: a whole tagged message that fits
 * the oldest request. Returns false, with no effect, for any other. */
static ALWAYS_INLINE bool receive_in_order(struct endpoint *endpoint, struct frame frame,
                                           const void *body)
{
    struct matcher *matcher = &endpoint->net->matchers[LANE_TAGGED];

    if (unlikely(frame.type != FRAME_EAGER || frame.lane != LANE_TAGGED) ||
        unlikely(endpoint->status))
        return false;

    struct match_request *request = match_find_oldest(matcher, endpoint->peer, frame.word);
    if (unlikely(!request))
        return false;

    struct receive *receive = CONTAINER_OF(request, struct receive, match);
    struct future *future = future_of_arguments(receive);
    leat_loop *loop = future_loop(future);
    if (unlikely(receive->probe) || unlikely(frame.length > receive->capacity) ||
        unlikely(!account_spend_freely(&endpoint->eager, (size_t)frame.length + MESSAGE_COST)))
        return false;
    receive_unpost(matcher, receive);
    receive_set_envelope(future, endpoint->peer, frame.word, frame.length);
    loop->counters[COUNTER_NET_RECEIVES]++;
    copy_bytes(receive->data, body, frame.length);
    future_succeed(future, loop);
    return true;
}

#endif
