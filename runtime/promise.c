/* Promises. One word decides between a fulfil from any thread, the start, and a cancel. */
#include "runtime/error.h"
#include "runtime/future.h"

/* In the word's low half; a fulfilled promise has its result in the high half. */
enum promise_state { OPEN, WAITING, FULFILLED, OVER };

struct promise {
    _Atomic uint64_t word;
};

FUTURE_ARGUMENTS(promise_of, struct promise);

static void deliver(struct future *future)
{
    uint64_t word = atomic_exchange(&promise_of(future)->word, OVER);

    future_return(future, (int32_t)(word >> 32));
}

static bool change(struct future *future, uint64_t from, uint64_t to)
{
    return atomic_compare_exchange_strong(&promise_of(future)->word, &from, to);
}

/* A resubmitted promise can be fulfilled again. */
static void promise_claim(struct future *future, unsigned depth)
{
    (void)depth;
    change(future, OVER, OPEN);
}

static void promise_start(struct future *future)
{
    if (!change(future, OPEN, WAITING))
        deliver(future);
}

static int promise_cancel(struct future *future)
{
    if (!change(future, WAITING, OVER))
        return -EALREADY; /* its result is in the inbox */
    future_end(future, -ECANCELED, NULL);
    return 0;
}

static void promise_discard(struct future *future, int status)
{
    atomic_store(&promise_of(future)->word, OVER);
    future_end(future, status, future->reason);
}

static bool promise_withdraw(struct future *future)
{
    return change(future, OPEN, OVER) || atomic_load(&promise_of(future)->word) == OVER;
}

static const struct operation promise_operation = {
    .name = "promise",
    .waits_for = "leat_fulfil",
    .start = promise_start,
    .cancel = promise_cancel,
    .claim = promise_claim,
    .withdraw = promise_withdraw,
    .discard = promise_discard,
};

leat_future *leat_prep_promise(leat_future *f)
{
    struct future *future = future_prepare(f, &promise_operation);

    if (future)
        store_relaxed(&promise_of(future)->word, OPEN);
    return f;
}

static void on_fulfilled(struct task *task)
{
    deliver(CONTAINER_OF(task, struct future, task));
}

int leat_fulfil(leat_future *promise, int result)
{
    struct future *future = future_of(promise);

    if (!future || future->operation != &promise_operation)
        return error_set(-EINVAL, "leat_fulfil: the future is not a promise");

    uint64_t fulfilled = (uint64_t)(uint32_t)result << 32 | FULFILLED;
    if (change(future, OPEN, fulfilled))
        return 0; /* the start will find it */
    if (!change(future, WAITING, fulfilled))
        return error_set(-EALREADY, "leat_fulfil: the promise has ended already");

    leat_loop *loop = future_loop(future);
    if (loop_is_mine(loop)) {
        loop_enter(loop);
        deliver(future);
    } else {
        future->task.run = on_fulfilled;
        inbox_post(&loop->inbox, &future->task);
    }
    return 0;
}
