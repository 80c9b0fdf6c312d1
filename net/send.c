/* Choosing a send's protocol, and keeping sends in order.
 *
 * Every message puts exactly one frame on the link for matching, with its bytes or as an
 * announcement, and those frames leave in the order submitted. That is the whole ordering rule. */
#include "net/send.h"

#include <inttypes.h>
#include <stdio.h>

#include "net/rendezvous.h"
#include "runtime/plain.h"

struct send {
    int peer;
    enum lane lane;
    uint64_t tag;
    const void *data;
    size_t length;

    struct transfer *offer; /* once announced */
    struct list node;       /* while it waits its turn */
};

FUTURE_ARGUMENTS(send_of, struct send);

static bool suits_eager(const struct endpoint *endpoint, const struct send *send)
{
    const struct station *station = &endpoint->net->station;
    const struct settings *settings = station->loop->settings;

    if (send->length > settings->eager_limit)
        return false;
    return send->length <= settings->pool_eager_limit || !endpoint->link->direct ||
           memory_place(station->memory, send->data, send->length).offset == OUTSIDE_ARENA;
}

static inline bool has_eager_credit(const struct endpoint *endpoint, const struct send *send)
{
    return endpoint->eager_credit >= send->length + MESSAGE_COST;
}

static inline void set_results(struct future *future)
{
    const struct send *send = send_of(future);

    future->peer = send->peer;
    future->tag = send->tag;
    future->length = send->length;
}

/* False for want of room. */
static ALWAYS_INLINE bool emit_eagerly(leat_loop *loop, struct endpoint *endpoint,
                                       const struct send *send, enum lane lane)
{
    struct frame frame = {.type = FRAME_EAGER,
                          .lane = (uint8_t)lane,
                          .length = (uint32_t)send->length,
                          .word = send->tag};

    if (unlikely(!endpoint_send(endpoint, frame, send->data)))
        return false;
    endpoint->eager_credit -= send->length + MESSAGE_COST;
    loop->counters[COUNTER_NET_SENDS_INLINE + (send->length > FRAME_INLINE_BODY)]++;
    return true;
}

_Static_assert(COUNTER_NET_SENDS_EAGER == COUNTER_NET_SENDS_INLINE + 1, "chosen by adding");

/* Only users submit, so the lane is the tagged one. */
static leat_future *send_submit(leat_loop *loop, struct future *future)
{
    const struct send *send = send_of(future);

    if (unlikely(!future_is_plain(loop, future)))
        return future_submit(loop, future);

    struct endpoint *endpoint = endpoint_at_hand(loop->net, send->peer);
    if (unlikely(!endpoint) || unlikely(!list_empty(&endpoint->sends[LANE_TAGGED])) ||
        unlikely(!send->data) || unlikely(send->length > loop->net->always_eager) ||
        unlikely(!has_eager_credit(endpoint, send)) ||
        unlikely(!emit_eagerly(loop, endpoint, send, LANE_TAGGED)))
        return future_submit(loop, future);
    set_results(future);
    return future_submit_finished(loop, future);
}

/* Collectives announce for free: each has only a few messages in flight. */
static bool announce(struct endpoint *endpoint, struct future *future)
{
    struct send *send = send_of(future);
    struct frame frame = {.lane = (uint8_t)send->lane, .word = send->tag};
    size_t cost = send->lane == LANE_TAGGED ? MESSAGE_COST : 0;

    if (endpoint->announce_credit < cost) {
        future->reason = "credit: the receiver holds all that LEAT_ANNOUNCE_LIMIT allows";
        return false;
    }

    int status = rendezvous_offer(endpoint, future, frame, send->data, send->length, &send->offer);
    if (status == -EAGAIN)
        return false;
    if (status < 0) {
        future_end(future, status, NULL);
        return true;
    }
    endpoint->announce_credit -= cost;
    future->reason = "a matching receive to take it";
    net_count(endpoint->net, COUNTER_NET_SENDS_RENDEZVOUS, 1);
    return true;
}

/* False if it has to wait. Otherwise the future may be gone. */
static bool try_to_go(struct endpoint *endpoint, struct future *future)
{
    const struct send *send = send_of(future);

    if (!has_eager_credit(endpoint, send) || !suits_eager(endpoint, send))
        return announce(endpoint, future);
    if (!emit_eagerly(future_loop(future), endpoint, send, send->lane))
        return false;
    future_end(future, 0, NULL);
    return true;
}

static void send_start(struct future *future)
{
    struct send *send = send_of(future);
    const char *fault = buffer_fault(send->data, send->length);

    if (unlikely(fault)) {
        future_end(future, -EINVAL, fault);
        return;
    }

    struct endpoint *endpoint = endpoint_for(future, send->peer);
    if (unlikely(!endpoint))
        return;
    /* A sender that never has to poll would otherwise not see the credit that it has been sent. */
    if (unlikely(!has_eager_credit(endpoint, send)) && !endpoint->status &&
        endpoint->link->ops->refresh && suits_eager(endpoint, send))
        endpoint->link->ops->refresh(endpoint->link);
    if (unlikely(endpoint->status)) {
        endpoint_end_future(endpoint, future, false);
        return;
    }

    struct list *waiting = &endpoint->sends[send->lane];
    set_results(future);
    send->offer = NULL;
    if (likely(list_empty(waiting) && try_to_go(endpoint, future)))
        return;
    list_append(waiting, &send->node);
    net_count(endpoint->net, COUNTER_NET_SENDS_DELAYED, 1);
}

bool send_flush(struct endpoint *endpoint, enum lane lane)
{
    struct list *node = list_pop(&endpoint->sends[lane]);

    if (!node)
        return false;
    if (try_to_go(endpoint, future_of_arguments(CONTAINER_OF(node, struct send, node))))
        return true;
    list_prepend(&endpoint->sends[lane], node);
    return false;
}

void send_abandon(struct endpoint *endpoint)
{
    for (int lane = 0; lane < LANES; lane++)
        for (struct list *node; (node = list_pop(&endpoint->sends[lane]));)
            endpoint_end_future(endpoint,
                                future_of_arguments(CONTAINER_OF(node, struct send, node)), false);
}

static int send_cancel(struct future *future)
{
    struct send *send = send_of(future);

    if (send->offer)
        return rendezvous_withdraw(send->offer);
    list_remove(&send->node);
    /* The next in line may need less than this one did. */
    endpoint_writable(endpoint_find(future_loop(future)->net, send->peer));
    future_end(future, -ECANCELED, NULL);
    return 0;
}

static void send_describe(const struct future *future, char *text, size_t size)
{
    const struct send *send = send_of(future);

    snprintf(text, size, "of %zu bytes to %s, tag 0x%" PRIx64 "%s", send->length,
             peer_name(send->peer).text, send->tag,
             send->lane == LANE_TAGGED ? "" : ", for a collective");
}

static const struct operation send_operation = {
    .name = "send",
    .waits_for = "earlier sends, or room on the link, which the receiver makes by polling",
    .start = send_start,
    .submit = send_submit,
    .cancel = send_cancel,
    .describe = send_describe,
};

struct future *send_prepare(leat_future *f, enum lane lane, int peer, uint64_t tag,
                            const void *data, size_t length)
{
    struct future *future = future_prepare(f, &send_operation);

    if (likely(future)) {
        struct send *send = send_of(future);
        send->peer = peer;
        send->lane = lane;
        send->tag = tag;
        send->data = data;
        send->length = length;
    }
    return future;
}

leat_future *leat_prep_send(leat_future *f, int peer, uint64_t tag, const void *data, size_t length)
{
    return future_public(send_prepare(f, LANE_TAGGED, peer, tag, data, length));
}

int leat_send(leat_loop *loop, int peer, uint64_t tag, const void *data, size_t length)
{
    leat_future f;

    return await_new(loop, leat_prep_send(&f, peer, tag, data, length));
}
