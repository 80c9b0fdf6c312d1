/* The steps of a future's life, inlined, for the paths where every call counts.
 *
 * A plain submit is one by the holder, with nothing in the inbox, of a future that has no timeout.
 * For that, claiming, adopting and starting come down to a few stores. */
#ifndef LEAT_RUNTIME_PLAIN_H
#define LEAT_RUNTIME_PLAIN_H

#include "runtime/future.h"

static inline void loop_add_pending(leat_loop *loop, int64_t change)
{
    store_release(&loop->balance, load_relaxed(&loop->balance) + (uint64_t)change);
}

/* The count of submits doubles as the holder's serial. */
static inline uint64_t loop_next_serial(leat_loop *loop)
{
    return ++loop->counters[COUNTER_LOOP_SUBMITS];
}

/* Leaves the public results alone. */
static inline void future_make_pending(struct future *future, leat_loop *loop, uint64_t serial,
                                       enum future_phase phase, uint32_t slot)
{
    future->phase = (uint8_t)phase;
    future->cancel_status = 0;
    future->result = 0;
    future->reason = NULL;
    future->group = NULL;
    future->parked = NULL;
    store_relaxed(&future->slot, slot);
    store_relaxed(&future->loop, loop);
    store_release(&future->serial, serial); /* pairs with the load in cancel_remotely */
    store_release(&future->status, LEAT_PENDING);
}

/* The library's last access to a future that has no callback. */
static inline void future_store_status(struct future *future, leat_loop *loop, int status)
{
    store_release(&future->status, status);
    /* The flag is read after the store; list_link in waiter.c supplies the processor's fence. */
    atomic_signal_fence(memory_order_seq_cst);
    if (unlikely(load_relaxed(&loop->waiters.ever)))
        waiters_notify(&loop->waiters, future);
}

static inline bool future_is_plain(leat_loop *loop, const struct future *future)
{
    return likely(loop_is_mine(loop)) && likely(future_status(future) != LEAT_PENDING) &&
           likely(!future->extras) && likely(!load_relaxed(&loop->closing)) &&
           likely(inbox_quiet(&loop->inbox));
}

/* A plain submit of an operation that has now started. The loop's table must have room. */
static inline leat_future *future_submit_started(leat_loop *loop, struct future *future)
{
    loop_add_pending(loop, 1);
    future_make_pending(future, loop, loop_next_serial(loop), FUTURE_STARTED,
                        table_put(&loop->futures, future));
    return future_public(future);
}

/* A plain submit of an operation that has succeeded already. */
static inline leat_future *future_submit_finished(leat_loop *loop, struct future *future)
{
    uint64_t serial = loop_next_serial(loop);

    if (likely(!future->callback)) {
        store_relaxed(&future->loop, loop);
        store_release(&future->status, 0);
    } else {
        loop_add_pending(loop, 1);
        future_make_pending(future, loop, serial, FUTURE_ENDED, TABLE_NONE);
        future_call_back(future, 0);
    }
    return future_public(future);
}

/* future_end with status 0. */
static inline void future_succeed(struct future *future, leat_loop *loop)
{
    if (unlikely(future->extras | (uintptr_t)future->callback | (uintptr_t)future->group |
                 (uintptr_t)future->parked)) {
        future_end(future, 0, NULL);
        return;
    }
    table_remove(&loop->futures, load_relaxed(&future->slot));
    loop_add_pending(loop, -1);
    future_store_status(future, loop, 0);
}

#endif
