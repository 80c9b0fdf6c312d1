/* From submit to completion. Invariant: each claim is followed by exactly one publish. */
#include "runtime/future.h"

#include <stdio.h>

#include "runtime/coroutine.h"
#include "runtime/error.h"
#include "runtime/group.h"

/* Serials from other threads count in a range of their own, so that the holder's need no atomic. */
#define REMOTE_SERIAL (UINT64_C(1) << 63)

static void add_to_balance(leat_loop *loop, int64_t change)
{
    store_release(&loop->balance, load_relaxed(&loop->balance) + (uint64_t)change);
}

void future_claim(struct future *future, leat_loop *loop, uint64_t serial, struct future *group,
                  unsigned depth)
{
    future->peer = LEAT_ANY_PEER;
    future->tag = 0;
    future->length = 0;
    future->phase = FUTURE_CLAIMED;
    future->cancel_status = 0;
    future->reason = NULL;
    future->group = group;
    future->parked = NULL;
    future->timer.deadline = 0;
    store_relaxed(&future->slot, TABLE_NONE);
    store_relaxed(&future->loop, loop);
    store_release(&future->serial, serial); /* pairs with the load in cancel_remotely */
    store_release(&future->status, LEAT_PENDING);
    if (future->operation->claim)
        future->operation->claim(future, depth);
}

void future_adopt(struct future *future)
{
    leat_loop *loop = future_loop(future);

    store_relaxed(&future->slot, table_add(&loop->futures, future));
    add_to_balance(loop, !future->internal);
    if (future->operation->adopt)
        future->operation->adopt(future);
}

static void on_timeout(struct timer *timer)
{
    future_cancel(CONTAINER_OF(timer, struct future, timer), -ETIMEDOUT);
}

/* Deals with all that is unusual about a start, and says whether to go on. */
static COLD bool prepare_start(struct future *future)
{
    if (future->cancel_status) {
        future_discard(future, -ECANCELED);
    } else if (load_relaxed(&future->slot) == TABLE_NONE) {
        future_discard(future, -ENOMEM);
    } else if (future->kind == LEAT_DEVICE || future->kind == LEAT_MANAGED) {
        future->reason = "this library has no CUDA support, so memory must be LEAT_HOST";
        future_discard(future, -EOPNOTSUPP);
    } else if (future->kind != LEAT_HOST) {
        future->reason = "leat_with_kind was given an unknown kind";
        future_discard(future, -EINVAL);
    } else {
        timer_start(&future_loop(future)->timers, &future->timer, clock_after(future->timeout),
                    on_timeout);
        return true;
    }
    return false;
}

void future_start(struct future *future)
{
    bool unusual = future->timeout != NEVER || future->cancel_status || future->kind != LEAT_HOST ||
                   load_relaxed(&future->slot) == TABLE_NONE;

    if (unlikely(unusual) && !prepare_start(future))
        return;
    future->phase = FUTURE_STARTED;
    future->operation->start(future);
}

void future_discard(struct future *future, int status)
{
    if (future->operation->discard)
        future->operation->discard(future, status);
    else
        future_end(future, status, future->reason);
}

static void run_callback(struct task *task)
{
    struct future *future = CONTAINER_OF(task, struct future, task);
    struct future *group = future->group;
    leat_loop *loop = future_loop(future);

    future->group = NULL;
    add_to_balance(loop, -!future->internal);
    loop->counters[COUNTER_LOOP_CALLBACKS] += !future->internal;
    if (unlikely(future->result < 0) && !future->internal)
        future_report(future, future->result);
    store_release(&future->status, future->result);
    future->callback(future_public(future), future->callback_arg);
    if (group)
        group_member_published(group);
}

static void publish(struct future *future, leat_loop *loop, int status)
{
    struct coroutine *parked = future->parked;
    struct future *group = future->group;

    future->group = NULL;
    add_to_balance(loop, -!future->internal);
    store_release(&future->status, status); /* the last access */
    if (parked)
        coroutine_wake(parked);
    /* The flag is read after the store; list_link in waiter.c supplies the processor's fence. */
    atomic_signal_fence(memory_order_seq_cst);
    if (unlikely(load_relaxed(&loop->waiters.ever)))
        waiters_notify(&loop->waiters, future);
    if (group)
        group_member_published(group);
}

void future_end(struct future *future, int status, const char *reason)
{
    leat_loop *loop = future_loop(future);
    uint32_t slot = load_relaxed(&future->slot);

    if (unlikely(status == -ECANCELED) && future->cancel_status == -ETIMEDOUT) {
        status = -ETIMEDOUT;
        reason = NULL;
    }
    future->phase = FUTURE_ENDED;
    future->reason = reason;
    timer_stop(&loop->timers, &future->timer);
    if (likely(slot != TABLE_NONE))
        table_remove(&loop->futures, slot);
    if (future->group)
        group_member_ended(future->group, future, status);
    if (future->callback) {
        future->result = status;
        loop_schedule(loop, &future->task, run_callback);
    } else {
        publish(future, loop, status);
    }
}

void future_return(struct future *future, int result)
{
    future->length = result > 0 ? (size_t)result : 0;
    future_end(future, result < 0 ? result : 0, NULL);
}

static void submit_locally(leat_loop *loop, struct future *future)
{
    future_claim(future, loop, ++loop->serial, NULL, 0);
    future_adopt(future);
    future_start(future);
}

void future_spawn(leat_loop *loop, struct future *future)
{
    future->internal = true;
    submit_locally(loop, future);
}

static void on_remote_submit(struct task *task)
{
    struct future *future = CONTAINER_OF(task, struct future, task);
    leat_loop *loop = future_loop(future);

    loop->counters[COUNTER_LOOP_SUBMITS]++;
    loop->counters[COUNTER_LOOP_REMOTE_SUBMITS]++;
    future_adopt(future);
    add_to_balance(loop, -1); /* `posted` counts it already */
    if (load_relaxed(&loop->closing))
        future->cancel_status = -ECANCELED;
    future_start(future);
}

static NOINLINE void submit_remotely(leat_loop *loop, struct future *future)
{
    uint64_t number = atomic_fetch_add_explicit(&loop->posted, 1, memory_order_relaxed);

    future_claim(future, loop, REMOTE_SERIAL | number, NULL, 0);
    future->task.run = on_remote_submit;
    inbox_post(&loop->inbox, &future->task);
}

/* A refused future has no loop to run its callback on. */
static COLD void refuse(leat_loop *loop, struct future *future)
{
    const struct log *log = loop ? &loop->log : NULL;

    if (!future) {
        log_write(log, LOG_ERROR, "leat_submit: the future is NULL");
    } else if (!future->operation) {
        log_write(log, LOG_ERROR, "leat_submit: the future was never prepared");
        store_release(&future->status, -EINVAL);
    } else if (future_status(future) == LEAT_PENDING) {
        log_write(log, LOG_ERROR, "leat_submit: the %s at %p is still pending; nothing was changed",
                  future->operation->name, (void *)future);
    } else {
        int status = loop ? -ESHUTDOWN : -EINVAL;
        future->length = 0;
        future->reason = loop ? NULL : "it was submitted to a NULL loop";
        future_report(future, status);
        store_relaxed(&future->loop, loop);
        store_release(&future->status, status);
    }
}

leat_future *leat_submit(leat_loop *loop, leat_future *f)
{
    struct future *future = future_of(f);

    if (unlikely(!loop || !future || !future->operation || future_status(future) == LEAT_PENDING ||
                 load_relaxed(&loop->closing))) {
        refuse(loop, future);
    } else if (likely(loop_is_mine(loop))) {
        loop_enter(loop);
        loop->counters[COUNTER_LOOP_SUBMITS]++;
        submit_locally(loop, future);
    } else {
        submit_remotely(loop, future);
    }
    return f;
}

int leat_test(const leat_future *f)
{
    return f ? future_status(future_of(f)) : -EINVAL;
}

/* NULL for a future that must not be refined. */
static struct future *refinable(leat_future *f, const char *call)
{
    if (unlikely(f && future_status(future_of(f)) == LEAT_PENDING)) {
        log_write(NULL, LOG_ERROR, "%s: the future at %p is pending; refine it before submitting",
                  call, (void *)f);
        return NULL;
    }
    return future_of(f);
}

leat_future *leat_then(leat_future *f, leat_callback *callback, void *arg)
{
    struct future *future = refinable(f, "leat_then");

    if (future) {
        future->callback = callback;
        future->callback_arg = arg;
    }
    return f;
}

leat_future *leat_with_timeout(leat_future *f, int64_t timeout)
{
    struct future *future = refinable(f, "leat_with_timeout");

    if (future)
        future->timeout = timeout;
    return f;
}

leat_future *leat_with_kind(leat_future *f, leat_memory_kind kind)
{
    struct future *future = refinable(f, "leat_with_kind");

    if (future)
        future->kind = (uint8_t)min_size((unsigned)kind, UINT8_MAX);
    return f;
}

void future_describe(const struct future *future, char *text, size_t size)
{
    const struct operation *operation = future->operation;
    char arguments[160] = "";

    if (operation && operation->describe)
        operation->describe(future, arguments, sizeof arguments);
    snprintf(text, size, "%s%s%s", operation ? operation->name : "an unprepared future",
             arguments[0] ? " " : "", arguments);
}

void future_report(const struct future *future, int status)
{
    char what[200];

    future_describe(future, what, sizeof what);
    error_write("%s: %s", what, future->reason ? future->reason : leat_strerror(status));
}
