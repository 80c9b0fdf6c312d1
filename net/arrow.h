/* Messages in a timeline. Each puts one frame on its link for matching, and links keep frames in
 * order, so both ends arrive at the same number for it by counting, with nothing on the wire. */
#ifndef LEAT_NET_ARROW_H
#define LEAT_NET_ARROW_H

#include "net/receive.h"
#include "runtime/trace.h"

/* Before a message's frame is offered to the link. 0 unless the loop is traced. */
static inline int64_t arrow_time(const struct future *send)
{
    return unlikely(future_loop(send)->trace) ? trace_now(future_loop(send)) : 0;
}

/* Once the link has taken it. */
static inline void arrow_begin(struct endpoint *endpoint, const struct future *send, int64_t time)
{
    if (unlikely(time))
        trace_sent(send, endpoint->peer, endpoint->messages_out++, time);
}

/* For each such frame that comes in. */
static inline uint32_t arrow_number(struct endpoint *endpoint)
{
    return endpoint->messages_in++;
}

static inline void arrow_end(const struct endpoint *endpoint, struct receive *receive,
                             uint32_t number)
{
    const struct future *future = future_of_arguments(receive);

    if (unlikely(future_loop(future)->trace) && !receive->probe)
        trace_received(future, endpoint->peer, number);
}

#endif
