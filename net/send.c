/* Choosing a send's protocol, and keeping sends in order.
 *
 * Every message puts exactly one frame on the link for matching, with its bytes or as an
 * announcement, and those frames leave in the order submitted. That is the whole ordering rule. */
#include "net/send.h"

#include <inttypes.h>
#include <stdio.h>

#include "net/arrow.h"
#include "net/outbox.h"
#include "net/piece.h"
#include "net/rendezvous.h"
#include "net/ring.h"
#include "net/supply.h"
#include "runtime/plain.h"
#include "runtime/sanitizer.h"

/* Little enough for a coroutine's stack. For more, the general path's cost is lost in the packing.
 */
enum { PACKED_ON_STACK = 4096 };

struct send {
    int peer;
    enum lane lane;
    uint64_t tag;
    const void *data;
    size_t length;

    struct transfer *transfer; /* once it is being packed or announced; that then ends the future */
    struct list node;          /* while it waits its turn */
};

FUTURE_ARGUMENTS(send_of, struct send);

static bool suits_eager(const struct endpoint *endpoint, const struct send *send)
{
    const struct station *station = &endpoint->net->station;
    const struct settings *settings = station->loop->settings;
    const struct future *future = future_of_arguments((void *)send);

    if (send->length > settings->eager_limit)
        return false;
    if (send->length > FRAME_MAX_BODY)
        return endpoint->link->long_eager && buffer_of_is_simple(future);
    if (send->length <= settings->pool_eager_limit || !endpoint->link->direct)
        return true;

    struct buffer buffer = buffer_of(future, send->data);
    return supply_packs(endpoint, &buffer) ||
           memory_place(station->memory, send->data, 1).offset == OUTSIDE_ARENA;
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

static inline struct frame eager_frame(const struct send *send, enum lane lane)
{
    return (struct frame){.type = FRAME_EAGER,
                          .lane = (uint8_t)lane,
                          .length = (uint32_t)send->length,
                          .word = send->tag};
}

/* False for want of room. */
static bool emit_eagerly(struct endpoint *endpoint, const struct send *send, const void *bytes)
{
    if (!endpoint_send(endpoint, eager_frame(send, send->lane), bytes))
        return false;
    endpoint->eager_credit -= send->length + MESSAGE_COST;
    net_count(
        endpoint->net,
        send->length <= FRAME_INLINE_BODY ? COUNTER_NET_SENDS_INLINE : COUNTER_NET_SENDS_EAGER, 1);
    return true;
}

static NOINLINE leat_future *submit_eagerly(leat_loop *loop, struct future *future,
                                            struct endpoint *endpoint)
{
    const struct send *send = send_of(future);

    /* Only a ring is sure not to hold the frame back. */
    if (!endpoint->ring || buffer_fault(send->data, send->length) || !suits_eager(endpoint, send) ||
        !emit_eagerly(endpoint, send, send->data))
        return future_submit(loop, future);
    return future_submit_finished(loop, future);
}

/* The endpoint that a plain send could go through eagerly, right now; or NULL. */
static ALWAYS_INLINE struct endpoint *open_way(leat_loop *loop, const struct send *send)
{
    const struct recent_endpoint *recent = endpoint_recent(loop->net, send->peer);
    struct endpoint *endpoint = recent->endpoint;

    if (unlikely(recent->peer != send->peer) ||
        unlikely(!list_empty(&endpoint->sends[LANE_TAGGED])) ||
        unlikely(!has_eager_credit(endpoint, send)))
        return NULL;
    return endpoint;
}

/* False, with no effect, unless the message fits a slot that is free. Check the doorbell next. */
static ALWAYS_INLINE bool write_to_ring(leat_loop *loop, struct endpoint *endpoint,
                                        const struct send *send)
{
    struct ring_end *ring = endpoint->ring;

    if (unlikely(send->length >= endpoint->ring_limit) || (unlikely(!send->data) && send->length) ||
        unlikely(!ring_has_free_slot(ring)))
        return false;
    endpoint->eager_credit -= send->length + MESSAGE_COST;
    loop->counters[COUNTER_NET_SENDS_INLINE]++;
    tsan_release(endpoint->link->tsan_word);
    ring_look_ahead(ring, loop->round, send->length);
    ring_write_short(ring, eager_frame(send, LANE_TAGGED), send->data);
    return true;
}

static NOINLINE leat_future *ring_and_finish(leat_loop *loop, struct future *future,
                                             struct link *link)
{
    link->ops->ring_doorbell(link);
    return future_submit_finished(loop, future);
}

/* The short way for a send that is plain but for its layout. */
static NOINLINE leat_future *submit_packed(leat_loop *loop, struct future *future)
{
    const struct send *send = send_of(future);
    char packed[PACKED_ON_STACK];
    struct endpoint *endpoint =
        loop_is_plain(loop) && future_status(future) != LEAT_PENDING ? open_way(loop, send) : NULL;

    if (!endpoint || !endpoint->ring || !buffer_is_plain(send->data, send->length) ||
        send->length > min_size(future->layout->size, sizeof packed) ||
        !suits_eager(endpoint, send) ||
        (loop->detects_kinds &&
         !buffer_proves_host(loop, future, (const char *)send->data + future->layout->low)))
        return future_submit(loop, future);
    layout_copy((struct span){packed, NULL, 0},
                (struct span){(char *)send->data, future->layout, 0}, send->length);
    if (!emit_eagerly(endpoint, send, packed))
        return future_submit(loop, future);
    net_count(endpoint->net, COUNTER_NET_BYTES_STAGED, send->length);
    set_results(future);
    return future_submit_finished(loop, future);
}

/* Only users submit, so the lane is the tagged one. Every way out is a jump, so that a short
 * message to a ring makes no call. */
static ALWAYS_INLINE leat_future *submit_host(leat_loop *loop, struct future *future)
{
    const struct send *send = send_of(future);
    struct endpoint *endpoint = likely(future_is_plain(loop, future)) ? open_way(loop, send) : NULL;

    if (unlikely(!endpoint))
        return future->extras == FUTURE_LAYOUT ? submit_packed(loop, future)
                                               : future_submit(loop, future);
    set_results(future);
    if (unlikely(!write_to_ring(loop, endpoint, send)))
        return submit_eagerly(loop, future, endpoint);
    if (unlikely(ring_wants_doorbell(endpoint->ring)))
        return ring_and_finish(loop, future, endpoint->link);
    return future_submit_finished(loop, future);
}

static NOINLINE leat_future *submit_any_kind(leat_loop *loop, struct future *future)
{
    return buffer_proves_host(loop, future, send_of(future)->data) ? submit_host(loop, future)
                                                                   : future_submit(loop, future);
}

static leat_future *send_submit(leat_loop *loop, struct future *future)
{
    return unlikely(loop->detects_kinds) ? submit_any_kind(loop, future)
                                         : submit_host(loop, future);
}

/* False when memory is out. */
static bool make_transfer(struct endpoint *endpoint, struct future *future)
{
    struct send *send = send_of(future);

    if (send->transfer)
        return true;
    send->transfer = transfer_create(endpoint, future, buffer_of(future, send->data), send->length);
    if (send->transfer)
        send->transfer->state = TRANSFER_WAITING;
    return send->transfer;
}

/* Begins to pack an eager message. If it cannot, the message is announced instead. */
static void pack(struct endpoint *endpoint, struct future *future)
{
    struct send *send = send_of(future);
    struct piece *piece =
        make_transfer(endpoint, future) ? piece_create(send->transfer, send->length, true) : NULL;

    if (piece)
        piece_pack(piece);
}

/* NULL unless it was packed. */
static struct piece *packed_piece(const struct send *send)
{
    struct piece *piece = send->transfer ? piece_first(send->transfer) : NULL;

    return piece && piece->stage ? piece : NULL;
}

/* Collectives announce for free: each has only a few messages in flight. */
static bool announce(struct endpoint *endpoint, struct future *future)
{
    struct send *send = send_of(future);
    struct frame frame = {.lane = (uint8_t)send->lane, .word = send->tag};
    bool active = send->lane == LANE_ACTIVE;
    size_t *credit = active ? &endpoint->active_credit : &endpoint->announce_credit;
    size_t cost = lane_is_for_collectives(send->lane) ? 0 : MESSAGE_COST;

    if (*credit < cost) {
        future->reason = "credit: the receiver holds all that LEAT_ANNOUNCE_LIMIT allows";
        return false;
    }

    if (!make_transfer(endpoint, future)) {
        future_end(future, -ENOMEM, NULL);
        return true;
    }
    if (packed_piece(send))
        pieces_drop(send->transfer);

    int64_t time = arrow_time(future);
    if (!rendezvous_offer(send->transfer, frame))
        return false;
    arrow_begin(endpoint, future, time);
    *credit -= cost;
    future->reason =
        active ? "the receiver to set its handler and poll" : "a matching receive to take it";
    net_count(endpoint->net, COUNTER_NET_SENDS_RENDEZVOUS, 1);
    return true;
}

static bool needs_packing(const struct future *future)
{
    return !buffer_of_is_simple(future) && send_of(future)->length;
}

/* False if it has to wait. Otherwise the future may be gone. */
static bool try_to_go(struct endpoint *endpoint, struct future *future)
{
    const struct send *send = send_of(future);
    struct transfer *transfer = send->transfer;
    const struct piece *packed = packed_piece(send);

    if (unlikely(packed) && transfer->busy)
        return false;
    if (unlikely(packed) && transfer->failed) {
        transfer_end(transfer, 0);
        return true;
    }
    /* One that has a transfer and is not packed has begun to be announced. */
    if (!packed && (transfer || needs_packing(future) || !suits_eager(endpoint, send)))
        return announce(endpoint, future);
    if (!has_eager_credit(endpoint, send)) {
        /* A receiver that is not dry promises credit only for a frame of the usual length. */
        if (endpoint->heard_dry || send->length > FRAME_MAX_BODY ||
            lane_is_for_collectives(send->lane))
            return announce(endpoint, future);
        future->reason = "credit, which the receiver grants when it polls, within "
                         "LEAT_UNEXPECTED_LIMIT and LEAT_ANNOUNCE_LIMIT";
        return false;
    }

    int64_t time = arrow_time(future);
    if (!emit_eagerly(endpoint, send, packed ? packed->stage : send->data))
        return false;
    arrow_begin(endpoint, future, time);
    if (transfer) {
        transfer->future = NULL;
        transfer_end(transfer, 0);
    }
    outbox_end(endpoint, future, 0);
    return true;
}

static void send_start(struct future *future)
{
    struct send *send = send_of(future);

    if (!buffer_check(future, send->data, send->length))
        return;

    struct endpoint *endpoint = endpoint_for(future, send->peer);
    if (unlikely(!endpoint))
        return;
    set_results(future);
    /* A sender that never has to poll would otherwise not see the credit that it has been sent. */
    if (unlikely(!has_eager_credit(endpoint, send)) && !endpoint->status &&
        endpoint->link->ops->refresh && suits_eager(endpoint, send))
        endpoint->link->ops->refresh(endpoint->link);
    if (unlikely(endpoint->status)) {
        endpoint_end_future(endpoint, future, false);
        return;
    }

    struct list *waiting = &endpoint->sends[send->lane];
    send->transfer = NULL;
    if (needs_packing(future) && suits_eager(endpoint, send))
        pack(endpoint, future);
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

/* Those that have transfers end with them. */
void send_abandon(struct endpoint *endpoint)
{
    for (int lane = 0; lane < LANES; lane++) {
        for (struct list *node; (node = list_pop(&endpoint->sends[lane]));) {
            struct send *send = CONTAINER_OF(node, struct send, node);
            if (!send->transfer)
                endpoint_end_future(endpoint, future_of_arguments(send), false);
        }
    }
}

static int send_cancel(struct future *future)
{
    struct send *send = send_of(future);

    if (send->transfer && send->transfer->state != TRANSFER_WAITING)
        return rendezvous_withdraw(send->transfer);
    list_remove(&send->node);
    /* The next in line may need less than this one did. */
    endpoint_writable(endpoint_find(future_loop(future)->net, send->peer));
    if (send->transfer)
        transfer_cancel(send->transfer);
    else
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
    .waits_for = "earlier sends, first contact, or room on the link; the receiver has to poll",
    .accepts = FUTURE_NOT_SIMPLE,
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

static void message_start(struct future *future)
{
    if (send_of(future)->tag >= HANDLERS)
        future_end(future, -EINVAL, "handlers run from 0 to 255");
    else
        send_start(future);
}

static void message_describe(const struct future *future, char *text, size_t size)
{
    const struct send *send = send_of(future);

    snprintf(text, size, "of %zu bytes to %s, handler %" PRIu64, send->length,
             peer_name(send->peer).text, send->tag);
}

static const struct operation message_operation = {
    .name = "active message",
    .waits_for = "earlier ones, first contact, or room on the link; the receiver has to poll",
    .accepts = FUTURE_NOT_SIMPLE,
    .start = message_start,
    .cancel = send_cancel,
    .describe = message_describe,
};

leat_future *leat_prep_message(leat_future *f, int peer, unsigned handler, const void *data,
                               size_t length)
{
    struct future *future = send_prepare(f, LANE_ACTIVE, peer, handler, data, length);

    if (future)
        future->operation = &message_operation;
    return f;
}

static NOINLINE int send_by_future(leat_loop *loop, int peer, uint64_t tag, const void *data,
                                   size_t length)
{
    leat_future f;

    return await_new(loop, send_prepare(&f, LANE_TAGGED, peer, tag, data, length), send_submit);
}

/* A short message needs no future at all. */
int leat_send(leat_loop *loop, int peer, uint64_t tag, const void *data, size_t length)
{
    const struct send send = {.peer = peer, .tag = tag, .data = data, .length = length};
    bool plain = likely(loop) && likely(loop_is_plain(loop)) && likely(!loop->detects_kinds) &&
                 (likely(!this_thread.polling) || this_thread.coroutine);
    struct endpoint *endpoint = plain ? open_way(loop, &send) : NULL;

    if (unlikely(!endpoint) || unlikely(!write_to_ring(loop, endpoint, &send)))
        return send_by_future(loop, peer, tag, data, length);
    if (unlikely(ring_wants_doorbell(endpoint->ring)))
        endpoint->link->ops->ring_doorbell(endpoint->link);
    return 0;
}
