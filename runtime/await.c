/* Await, in the way that suits its caller. */
#include "runtime/coroutine.h"
#include "runtime/error.h"
#include "runtime/future.h"
#include "runtime/idle.h"

enum { NONE_YET = -ETIMEDOUT };
#define STAY (100 * MILLISECOND)

static int wait_in_coroutine(leat_future *const *futures, int count, int64_t deadline)
{
    for (;;) {
        int status = coroutine_wait(this_thread.coroutine, futures, count, deadline);
        if (status < 0)
            return status;
        int index = futures_first_complete(futures, count);
        if (index != NONE_YET || (deadline != NEVER && clock_now() >= deadline))
            return index;
    }
}

/* Takes the free loops among those that the waiter visits. */
static bool borrow(const struct waiter *waiter)
{
    bool took = false;

    for (int i = 0; i < waiter->link_count; i++)
        took |= thread_borrow(waiter->links[i].loop);
    return took;
}

static int poll_and_sleep(struct waiter *waiter, const struct settings *settings, int64_t deadline)
{
    struct idle idle = {0};

    for (;;) {
        borrow(waiter);
        int did = thread_poll();
        int index = futures_first_complete(waiter->futures, waiter->count);
        if (index != NONE_YET || (deadline != NEVER && clock_now() >= deadline))
            return index;
        if (did) {
            idle = (struct idle){0};
        } else if (idle_should_sleep(&idle, settings)) {
            waiter_want_wake(waiter, this_thread.held);
            if (futures_first_complete(waiter->futures, waiter->count) == NONE_YET &&
                !borrow(waiter))
                idle_sleep(&idle, settings, &waiter->woken, deadline);
        }
    }
}

/* The first part of the wait, for LEAT_STALL_WARNING. */
static COLD void wait_and_warn(struct waiter *waiter, const struct settings *settings,
                               int64_t deadline)
{
    int64_t stalled = clock_after((int64_t)settings->stall_warning);

    if (stalled < deadline && poll_and_sleep(waiter, settings, stalled) == NONE_YET)
        stall_report(waiter->futures, waiter->count, "a thread");
}

static bool runs_only_own_coroutines(void *loop)
{
    return !coroutines_of_others(loop);
}

/* A coroutine that began on a borrowed loop can run on no other thread. So the borrower sees those
 * of other threads through, for as long as anyone else is waiting on that loop. */
static COLD void stay_for_others(leat_loop *loop, int64_t deadline)
{
    while (clock_now() < deadline) {
        int64_t look_again = clock_after(STAY);
        if (idle_poll_until(runs_only_own_coroutines, loop,
                            look_again < deadline ? look_again : deadline))
            return;
        if (load_acquire(&loop->waiters.visitors) <= 1)
            break;
    }
    log_write(
        &loop->log, LOG_WARN,
        "an await borrowed this loop and began another thread's coroutine, so its thread keeps "
        "the loop until that ends; give a loop that runs coroutines a holder of its own");
}

static int wait_in_thread(leat_future *const *futures, int count, int64_t deadline)
{
    struct waiter waiter;

    if (waiter_begin(&waiter, futures, count, NULL) < 0)
        return error_set(-ENOMEM, "await: no memory to wait on so many loops");

    /* With no loop to visit and none held, every future has completed meanwhile. */
    const leat_loop *loop = waiter.link_count ? waiter.links[0].loop : this_thread.held;
    if (loop && unlikely(loop->settings->stall_warning))
        wait_and_warn(&waiter, loop->settings, deadline);
    int index = loop ? poll_and_sleep(&waiter, loop->settings, deadline)
                     : futures_first_complete(futures, count);
    for (int i = 0; i < waiter.link_count; i++)
        if (loop_is_mine(waiter.links[i].loop) && coroutines_of_others(waiter.links[i].loop))
            stay_for_others(waiter.links[i].loop, deadline);
    waiter_end(&waiter);
    if (unlikely(this_thread.keeps_borrowed))
        thread_return_borrowed();
    return index;
}

/* Returns an index, NONE_YET, or another status if it cannot wait. */
static NOINLINE int wait_for_any(leat_future *const *futures, int count, int64_t timeout)
{
    int64_t deadline = clock_after(timeout);

    return this_thread.coroutine ? wait_in_coroutine(futures, count, deadline)
                                 : wait_in_thread(futures, count, deadline);
}

int await_check_caller(void)
{
    if (unlikely(this_thread.polling && !this_thread.coroutine))
        return error_set(-EDEADLK, "await: not allowed inside a callback; use leat_then, or run "
                                   "the code as a coroutine");
    return 0;
}

/* A coroutine yields first: retrying what fails at once must not keep the loop from running. */
static COLD void report_failure(const struct future *future, int status)
{
    if (this_thread.coroutine)
        leat_yield(NULL);
    future_report(future, status);
}

static int check_future(const struct future *future)
{
    if (unlikely(!future))
        return error_set(-EINVAL, "await: the future is NULL");
    if (unlikely(future->callback))
        return error_set(-EINVAL, "await: the future has a callback, which is its one consumer");
    if (unlikely(!future_loop(future)))
        return error_set(-EINVAL,
                         "await: the future was not submitted, or was submitted to a NULL loop");
    return 0;
}

NOINLINE int leat_await_for(leat_future *f, int64_t timeout)
{
    struct future *future = future_of(f);
    int status = await_check_caller();

    if (status < 0 || (status = check_future(future)) < 0)
        return status;
    status = future_status(future);
    if (status == LEAT_PENDING) {
        int index = wait_for_any(&f, 1, timeout);
        if (index < 0)
            return index == NONE_YET ? LEAT_PENDING : index;
        status = future_status(future);
    }
    if (unlikely(status < 0))
        report_failure(future, status);
    return status;
}

/* The commonest wait is a short one, for a future on the one loop that the thread holds. */
static NOINLINE int await_pending(leat_future *f)
{
    leat_loop *loop = future_loop(future_of(f));

    if (loop == this_thread.held && !loop->next_held && !loop->borrowed) {
        loop_poll(loop, LOOP_BUDGET);
        for (int i = 0; i < 4 && future_status(future_of(f)) == LEAT_PENDING; i++)
            loop_spin(loop, QUICK_ROUNDS);
        if (likely(future_status(future_of(f)) == 0))
            return 0;
    }
    return leat_await_for(f, LEAT_FOREVER);
}

int leat_await(leat_future *f)
{
    const struct future *future = future_of(f);

    if (unlikely(!future) || unlikely(future->callback))
        return leat_await_for(f, LEAT_FOREVER);
    if (unlikely(this_thread.polling))
        return this_thread.coroutine ? coroutine_await(this_thread.coroutine, f)
                                     : leat_await_for(f, LEAT_FOREVER);

    int status = future_status(future);
    if (likely(status == 0) && likely(future_loop(future)))
        return 0;
    return status == LEAT_PENDING ? await_pending(f) : leat_await_for(f, LEAT_FOREVER);
}

int leat_await_any(leat_future *const *futures, int count, int64_t timeout)
{
    int status = await_check_caller(), given = 0;

    for (int i = 0; status == 0 && futures && i < count; i++) {
        given += futures[i] != NULL;
        status = futures[i] ? check_future(future_of(futures[i])) : 0;
    }
    if (status < 0)
        return status;
    if (!given)
        return error_set(-EINVAL, "leat_await_any: there is no future to wait for");

    int index = futures_first_complete(futures, count);
    if (index == NONE_YET)
        index = wait_for_any(futures, count, timeout);
    if (index == NONE_YET)
        return error_set(-ETIMEDOUT, "leat_await_any: no future completed in time");
    if (index >= 0 && future_status(future_of(futures[index])) < 0)
        report_failure(future_of(futures[index]), future_status(future_of(futures[index])));
    return index;
}
