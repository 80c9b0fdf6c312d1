/* From submit to completion. Invariant: each claim is followed by exactly one publish. */
#include "runtime/future.h"

#include "runtime/coroutine.h"
#include "runtime/error.h"
#include "runtime/group.h"
#include "runtime/plain.h"
#include "runtime/trace.h"

/* Serials from other threads count in a range of their own, so that the holder's need no atomic. */
#define REMOTE_SERIAL (UINT64_C(1) << 63)

static bool is_internal(const struct future *future)
{
    return future->extras & FUTURE_INTERNAL;
}

static void count_published(leat_loop *loop, const struct future *future)
{
    if (!is_internal(future))
        count_one(&loop->published);
}

void future_claim(struct future *future, leat_loop *loop, uint64_t serial, struct future *group,
                  unsigned depth)
{
    future_clear_results(future);
    if (future->extras & FUTURE_TIMEOUT)
        future->timer.deadline = 0;
    future_make_pending(future, loop, serial, FUTURE_CLAIMED);
    future->group = group;
    if (future->operation->claim)
        future->operation->claim(future, depth);
}

void future_adopt(struct future *future)
{
    leat_loop *loop = future_loop(future);

    future_file(future, loop); /* if that fails, so will the start */
    count_one(&loop->adopted);
    loop->counters[COUNTER_LOOP_GENERAL_SUBMITS]++;
    if (is_internal(future))
        count_one(&loop->published);
    if (future->operation->adopt)
        future->operation->adopt(future);
}

static void on_timeout(struct timer *timer)
{
    future_cancel(CONTAINER_OF(timer, struct future, timer), -ETIMEDOUT);
}

static bool has_bad_refinement(const struct future *future)
{
    return future->extras & FUTURE_NOT_SIMPLE & ~future->operation->accepts ||
           future->hint > 1 + LEAT_MANAGED;
}

static COLD void refuse_refinement(struct future *future)
{
    int status = -EINVAL;

    if (future->hint > 1 + LEAT_MANAGED) {
        future->reason = "leat_with_kind was given an unknown kind";
    } else if (future->extras & FUTURE_LAYOUT & ~future->operation->accepts) {
        future->reason = "only a send, receive, active message, get, put or copy takes a layout";
    } else {
        future->reason = "this operation has no use for memory that is not LEAT_HOST";
        status = -EOPNOTSUPP;
    }
    future_discard(future, status);
}

void future_start(struct future *future)
{
    if (unlikely(future->cancel_status)) {
        future_discard(future, -ECANCELED);
    } else if (unlikely(!future_is_filed(future))) {
        future_discard(future, -ENOMEM);
    } else if (unlikely(future->extras & FUTURE_NOT_SIMPLE) && has_bad_refinement(future)) {
        refuse_refinement(future);
    } else {
        if (future->extras & FUTURE_TIMEOUT)
            timer_start(&future_loop(future)->timers, &future->timer, clock_after(future->timeout),
                        on_timeout);
        future->phase = FUTURE_STARTED;
        if (unlikely(future_loop(future)->trace))
            trace_begin(future);
        future->operation->start(future);
    }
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
    count_published(loop, future);
    loop->counters[COUNTER_LOOP_CALLBACKS]++;
    if (unlikely(future->result < 0) && !is_internal(future))
        future_report(future, future->result);
    store_release(&future->status, future->result);
    future->callback(future_public(future), future->callback_arg);
    if (group)
        group_member_published(group);
}

static void call_back(struct future *future, int status)
{
    future->result = status;
    loop_schedule(future_loop(future), &future->task, run_callback);
}

NOINLINE leat_future *future_call_back_later(leat_loop *loop, struct future *future)
{
    future_make_pending(future, loop, count_one(&loop->adopted), FUTURE_ENDED);
    call_back(future, 0);
    return future_public(future);
}

static void publish(struct future *future, leat_loop *loop, int status)
{
    struct coroutine *parked = future->parked;
    struct future *group = future->group;

    future->group = NULL;
    count_published(loop, future);
    future_store_status(future, loop, status);
    if (parked)
        coroutine_wake(parked);
    if (group)
        group_member_published(group);
}

static NOINLINE bool leave_hold(struct future *future, int status)
{
    struct hold *hold = future->hold;

    future->hold = NULL;
    future->extras &= (uint8_t)~FUTURE_HELD;
    return hold->ended(hold, status);
}

void future_end(struct future *future, int status, const char *reason)
{
    leat_loop *loop = future_loop(future);

    if (unlikely(status < 0) && status != -EMSGSIZE && !future->operation->keeps_length)
        future->length = 0;
    if (unlikely(status == -ECANCELED) && future->cancel_status == -ETIMEDOUT) {
        status = -ETIMEDOUT;
        reason = NULL;
    }
    future->reason = reason;
    if (unlikely(loop->trace))
        trace_end(future, status);
    future->phase = FUTURE_ENDED;
    if (future->extras & FUTURE_TIMEOUT)
        timer_stop(&loop->timers, &future->timer);
    if (likely(future_is_filed(future)))
        table_remove(&loop->futures, load_relaxed(&future->slot));
    if (unlikely(future->extras & FUTURE_HELD) && leave_hold(future, status))
        return;
    if (future->group)
        group_member_ended(future->group, future, status);
    if (future->callback)
        call_back(future, status);
    else
        publish(future, loop, status);
}

void future_return(struct future *future, int result)
{
    future->length = result > 0 ? (size_t)result : 0;
    future_end(future, result < 0 ? result : 0, NULL);
}

void future_let_start(struct future *future, int status, const char *reason)
{
    future->reason = reason;
    if (status < 0)
        future_discard(future, status);
    else
        future_start(future);
}

void future_let_complete(struct future *future)
{
    if (future->callback)
        call_back(future, 0);
    else
        publish(future, future_loop(future), 0);
}

/* A future that could only be discarded does not wait for its hold. */
static void start_unless_held(struct future *future)
{
    if (unlikely(future->extras & FUTURE_HELD) && !future->cancel_status &&
        future_is_filed(future)) {
        future->reason = future->hold->waits_for;
        future->hold->adopted(future->hold);
    } else {
        future_start(future);
    }
}

static void submit_locally(leat_loop *loop, struct future *future)
{
    future_claim(future, loop, load_relaxed(&loop->adopted) + 1, NULL, 0);
    future_adopt(future);
    future_start(future);
}

void future_spawn(leat_loop *loop, struct future *future)
{
    future->extras |= FUTURE_INTERNAL;
    submit_locally(loop, future);
}

static void on_remote_submit(struct task *task)
{
    struct future *future = CONTAINER_OF(task, struct future, letter);
    leat_loop *loop = future_loop(future);

    future_clear_results(future);
    loop->counters[COUNTER_LOOP_REMOTE_SUBMITS]++;
    future_adopt(future);
    count_one(&loop->published); /* `posted` counts it already */
    if (load_relaxed(&loop->closing))
        future->cancel_status = -ECANCELED;
    start_unless_held(future);
}

static void claim_remotely(leat_loop *loop, struct future *future)
{
    uint64_t number = atomic_fetch_add_explicit(&loop->posted, 1, memory_order_relaxed);

    future_claim(future, loop, REMOTE_SERIAL | number, NULL, 0);
    future->letter.run = on_remote_submit;
}

static NOINLINE void submit_remotely(leat_loop *loop, struct future *future)
{
    claim_remotely(loop, future);
    inbox_post(&loop->inbox, &future->letter);
}

void future_submit_held(leat_loop *loop, struct future *future, struct hold *hold)
{
    future->extras |= FUTURE_HELD;
    if (loop_is_mine(loop)) {
        loop_enter(loop);
        future_claim(future, loop, load_relaxed(&loop->adopted) + 1, NULL, 0);
        future->hold = hold;
        future_adopt(future);
        start_unless_held(future);
    } else {
        claim_remotely(loop, future);
        future->hold = hold;
        inbox_post(&loop->inbox, &future->letter);
    }
}

int future_refuse(leat_loop *loop, struct future *future, int status, const char *reason)
{
    if (future->operation->withdraw)
        future->operation->withdraw(future);
    future->length = 0;
    future->reason = reason;
    future_report(future, status);
    store_relaxed(&future->loop, loop);
    store_release(&future->status, status);
    return status;
}

int future_check_submit(leat_loop *loop, struct future *future, const char *call)
{
    if (!future || !future->operation)
        return error_set(-EINVAL, "%s: the future is NULL or was never prepared", call);
    if (future_status(future) == LEAT_PENDING)
        return error_set(-EINVAL, "%s: the future is still pending; nothing was changed", call);
    if (!loop)
        return future_refuse(loop, future, -EINVAL, "the loop is NULL");
    return load_relaxed(&loop->closing) ? future_refuse(loop, future, -ESHUTDOWN, NULL) : 0;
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
        future_check_submit(loop, future, "leat_submit");
    }
}

NOINLINE leat_future *future_submit(leat_loop *loop, struct future *future)
{
    if (!loop || !future || !future->operation || future_status(future) == LEAT_PENDING ||
        load_relaxed(&loop->closing)) {
        refuse(loop, future);
    } else if (loop_is_mine(loop)) {
        loop_enter(loop);
        submit_locally(loop, future);
    } else {
        submit_remotely(loop, future);
    }
    return future_public(future);
}

leat_future *leat_submit(leat_loop *loop, leat_future *f)
{
    struct future *future = future_of(f);

    if (likely(loop && future && future->operation && future->operation->submit))
        return future->operation->submit(loop, future);
    return future_submit(loop, future);
}

int leat_test(const leat_future *f)
{
    return f ? future_status(future_of(f)) : -EINVAL;
}
