/* The loop over a ring's frames lives above the seam, so that the commonest frames cost no call. */
#include "net/ring_delivery.h"

#include "mem/buffer.h"
#include "net/receive.h"
#include "runtime/sanitizer.h"

/* How many short messages could be taken before the ring or the credits need attention. */
static int longest_run(const struct ring_end *end, const struct endpoint *endpoint, int budget)
{
    int64_t by_credit = (endpoint->eager.granted - CREDIT_LOW) / (2 * MESSAGE_COST);
    int by_ring = (int)(end->slot_limit - end->slot) - 1;
    int limit = budget < by_ring ? budget : by_ring;

    return by_credit < limit ? (int)by_credit : limit;
}

static ALWAYS_INLINE bool is_short_tagged(const struct ring_slot *slot, size_t length)
{
    return likely(slot->frame.type == FRAME_EAGER && slot->frame.lane == LANE_TAGGED) &&
           likely(length <= FRAME_INLINE_BODY);
}

/* Does what endpoint_deliver would, for as long as each frame is a short tagged message for a plain
 * receive. That is the oldest one, or with a pattern the one in its table. All are `filed`, or none
 * is. The books are kept once for the whole run. Returns its length. */
static ALWAYS_INLINE int deliver_run(struct ring_end *end, struct link *link, int budget,
                                     struct match_pattern *pattern, bool filed)
{
    struct endpoint *endpoint = link->endpoint;
    struct matcher *matcher = &endpoint->net->matchers[LANE_TAGGED];
    leat_loop *loop = endpoint->net->station.loop;
    const struct ring_slot *slots = end->ring->slots;
    struct list *oldest = matcher->fresh.next;
    int limit = longest_run(end, endpoint, budget), peer = endpoint->peer;
    uint32_t position = end->slot, last = position + (uint32_t)limit;
    size_t bytes = 0;

    if (unlikely(endpoint->status || loop->trace || limit <= 0))
        return 0;
    do {
        const struct ring_slot *slot = &slots[position % RING_SLOTS];
        if ((!pattern && unlikely(oldest == &matcher->fresh)) ||
            unlikely(!ring_slot_is_full(slot, position)))
            break;
        tsan_acquire(link->tsan_word);

        size_t length = slot->frame.length;
        uint64_t tag = slot->frame.word;
        struct queue *queue = pattern ? match_queue_for(pattern, peer, tag) : NULL;
        struct list *node = pattern ? queue->first : oldest;
        if (!is_short_tagged(slot, length) || (pattern && unlikely(!node)))
            break;

        struct receive *receive = CONTAINER_OF(node, struct receive, match.node);
        struct future *future = future_of_arguments(receive);
        if ((!pattern && unlikely(future_is_filed(future) != filed)) ||
            unlikely(length > receive->capacity) ||
            (filed && unlikely(receive->probe || !buffer_of_is_simple(future))) ||
            (!pattern && unlikely(!match_accepts(&receive->match, peer, tag))))
            break;
        if (pattern)
            match_unpost_first(matcher, pattern, queue);
        else
            oldest = oldest->next;
        bytes += length;
        copy_short(receive->data, slot->body, length);
        receive_succeed(receive, loop, filed, peer, tag, length);
    } while (++position != last);

    uint32_t count = position - end->slot;
    end->slot = position;
    if (!pattern)
        match_unpost_until(matcher, oldest);
    account_spend(&endpoint->eager, bytes + (size_t)count * MESSAGE_COST);
    loop->counters[COUNTER_NET_RECEIVES] += count;
    return (int)count;
}

static NOINLINE int deliver_to_unfiled(struct ring_end *end, struct link *link, int budget)
{
    return deliver_run(end, link, budget, NULL, false);
}

static NOINLINE int deliver_to_filed(struct ring_end *end, struct link *link, int budget)
{
    return deliver_run(end, link, budget, NULL, true);
}

static NOINLINE int deliver_to_passed(struct ring_end *end, struct link *link, int budget)
{
    struct match_pattern *pattern = match_sole_pattern(&link->endpoint->net->matchers[LANE_TAGGED]);

    return pattern ? deliver_run(end, link, budget, pattern, true) : 0;
}

/* The length of the run that the next frame begins, which may be 0. */
static ALWAYS_INLINE int try_run(struct ring_end *end, struct link *link, int budget,
                                 const struct matcher *matcher)
{
    const struct ring_slot *slot = ring_slot(end);

    if (!is_short_tagged(slot, slot->frame.length))
        return 0;
    if (unlikely(matcher->passed))
        return deliver_to_passed(end, link, budget);
    if (list_empty(&matcher->fresh))
        return 0;

    struct receive *oldest = CONTAINER_OF(matcher->fresh.next, struct receive, match.node);
    return future_is_filed(future_of_arguments(oldest)) ? deliver_to_filed(end, link, budget)
                                                        : deliver_to_unfiled(end, link, budget);
}

static NOINLINE void deliver_one(struct ring_end *end, struct link *link)
{
    struct frame frame;
    const void *body = ring_read(end, &frame);

    __builtin_prefetch(body); /* a long body can travel while its receive is found */

    tsan_acquire(link->tsan_word);
    if (body)
        endpoint_deliver(link->endpoint, frame, body);
    else
        endpoint_fail(link->endpoint, -EPROTO, NULL);
    ring_consume(end);
}

int ring_deliver(struct ring_end *end, struct link *link, int budget)
{
    const struct matcher *matcher = &link->endpoint->net->matchers[LANE_TAGGED];
    bool had_requests = match_has_requests(matcher);
    int count = 0;

    /* Once the last receive has ended, its owner may post the next in time to save a copy. */
    do {
        int run = try_run(end, link, budget - count, matcher);
        if (!run)
            deliver_one(end, link);
        count += run ? run : 1;
    } while (count < budget && !(had_requests && !match_has_requests(matcher)) &&
             ring_has_frame(end));
    return count;
}
