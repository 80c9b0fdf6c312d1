/* The steps of a future's life, inlined, for the paths where every call counts.
 *
 * A plain submit is one by the holder, with nothing in the inbox, of a future that has no timeout.
 * For that, claiming, adopting and starting come down to a few stores. */
#ifndef LEAT_RUNTIME_PLAIN_H
#define LEAT_RUNTIME_PLAIN_H

#include <string.h>

#include "runtime/coroutine.h"
#include "runtime/future.h"

/* For a count that only the holder writes. */
static inline uint64_t count_one(_Atomic uint64_t *count)
{
    uint64_t value = load_relaxed(count) + 1;

    store_release(count, value);
    return value;
}

static inline void future_clear_results(struct future *future)
{
    future->peer = LEAT_ANY_PEER;
    future->tag = 0;
    future->length = 0;
}

/* Leaves the public results alone. */
static inline void future_make_pending(struct future *future, leat_loop *loop, uint64_t serial,
                                       enum future_phase phase)
{
    future->phase = (uint8_t)phase;
    memset(&future->cancel_status, 0,
           offsetof(struct future, arguments) - offsetof(struct future, cancel_status));
    store_relaxed(&future->slot, TABLE_NONE);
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

static inline bool loop_is_plain(leat_loop *loop)
{
    return likely(load_relaxed(&loop->submitter) == &this_thread) &&
           likely(inbox_quiet(&loop->inbox));
}

static inline bool future_is_plain(leat_loop *loop, const struct future *future)
{
    return loop_is_plain(loop) && likely(future_status(future) != LEAT_PENDING) &&
           likely(!future->extras);
}

/* A plain submit of an operation that has now started, and that most often ends before anyone looks
 * for it. It stays out of the loop's table until the loop's `file_stragglers` is called. */
static inline leat_future *future_submit_unfiled(leat_loop *loop, struct future *future)
{
    future_make_pending(future, loop, count_one(&loop->adopted), FUTURE_STARTED);
    return future_public(future);
}

static inline bool future_is_filed(const struct future *future)
{
    return load_relaxed(&future->slot) != TABLE_NONE;
}

/* Puts it in the table of its loop. False when memory is out. */
static inline bool future_file(struct future *future, leat_loop *loop)
{
    uint32_t slot = table_add(&loop->futures, future);

    store_relaxed(&future->slot, slot);
    return slot != TABLE_NONE;
}

/* Makes it pending just until its callback has run. */
leat_future *future_call_back_later(leat_loop *loop, struct future *future);

/* A plain submit of an operation that has succeeded already. */
static inline leat_future *future_submit_finished(leat_loop *loop, struct future *future)
{
    if (unlikely(future->callback))
        return future_call_back_later(loop, future);
    store_relaxed(&future->loop, loop);
    store_release(&future->status, 0);
    return future_public(future);
}

/* Submits and awaits a future on the caller's stack. Where it could not be awaited, it is not
 * submitted either. */
static ALWAYS_INLINE int await_new(leat_loop *loop, struct future *future,
                                   leat_future *(*submit)(leat_loop *loop, struct future *future))
{
    if (unlikely(this_thread.polling) && await_check_caller() < 0)
        return -EDEADLK;
    if (likely(loop))
        submit(loop, future);
    else
        future_submit(loop, future);
    return future_status(future) == 0 ? 0 : leat_await(future_public(future));
}

/* future_end with status 0, for a future on a loop that is not traced. `filed` must be true of it.
 * One that is not filed was submitted plainly, and so has no extras. */
static ALWAYS_INLINE void future_succeed(struct future *future, leat_loop *loop, bool filed)
{
    struct coroutine *parked = future->parked;

    if (unlikely((uintptr_t)future->callback | (uintptr_t)future->group |
                 (filed ? future->extras : 0))) {
        future_end(future, 0, NULL);
        return;
    }
    if (filed)
        table_remove(&loop->futures, load_relaxed(&future->slot));
    future->phase = FUTURE_ENDED;
    count_one(&loop->published);
    future_store_status(future, loop, 0);
    if (unlikely(parked))
        coroutine_wake(parked);
}

#endif
