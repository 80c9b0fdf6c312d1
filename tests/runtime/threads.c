/* Calls on a loop from threads that do not hold it. */
#include "tests/runtime/fixture.h"

static pthread_t holder;

static int idle_source(void *arg, int budget)
{
    (void)arg, (void)budget;
    return 0;
}

static void try_the_holders_calls(void *arg)
{
    uint64_t value;

    (void)arg;
    require_eq(leat_poll(loop, 0), -EPERM);
    require_error("leat_acquire");
    require_eq(leat_run(loop), -EPERM);
    require_eq(leat_arm(loop), -EPERM);
    require_eq(leat_release(loop), -EPERM);
    require_eq(leat_add_source(loop, idle_source, NULL, -1), -EPERM);
    require_eq(leat_counter(loop, "loop.callbacks", &value), -EPERM);
    require_eq(leat_acquire(loop), -EBUSY);
    require_eq(leat_finalize(world), -EBUSY);
    require_eq(leat_pending(loop), 1);
    leat_yield(loop);
}

WorldTest(stranger, may_not_make_the_holders_calls)
{
    leat_future f;

    leat_submit(loop, call_noting(&f, 'a'));
    on_another_thread(try_the_holders_calls, NULL);
    require_text(trace, "");
    require_eq(leat_await(&f), 0);
}

static void fail_differently(void *arg)
{
    (void)arg;
    require(!strstr(leat_last_error(), "-7"));
    require_eq(leat_cancel(NULL), -EINVAL);
}

WorldTest(stranger, has_a_last_error_of_its_own)
{
    require_eq(leat_poll(loop, -7), -EINVAL);
    on_another_thread(fail_differently, NULL);
    require_error("-7");
}

static void submit(void *f)
{
    leat_submit(loop, f);
}

static int check_thread(leat_loop *own, void *arg)
{
    (void)own, (void)arg;
    require(pthread_equal(pthread_self(), holder));
    return 0;
}

static void check_callback_thread(leat_future *f, void *arg)
{
    (void)f;
    check_thread(loop, arg);
    note('c');
}

WorldTest(stranger, its_submit_is_pending_at_once_and_runs_on_the_holder)
{
    leat_future f;

    holder = pthread_self();
    leat_then(leat_prep_call(&f, check_thread, NULL), check_callback_thread, NULL);
    on_another_thread(submit, &f);
    require_eq(leat_test(&f), LEAT_PENDING);
    require_eq(leat_pending(loop), 1);
    settle();
    require_text(trace, "c");
}

WorldTest(stranger, its_submit_goes_before_a_later_one_of_the_holder)
{
    leat_future first, second, third;
    char text[4] = "";

    on_another_thread(submit, leat_prep_send(&first, 0, 7, "a", 1));
    on_another_thread(submit, leat_prep_send(&second, 0, 7, "b", 1));
    leat_submit(loop, leat_prep_send(&third, 0, 7, "c", 1));
    for (int i = 0; i < 3; i++)
        require_eq(leat_recv(loop, 0, 7, &text[i], 1), 1);
    require_text(text, "abc");
}

WorldTest(stranger, what_it_submitted_the_holder_may_cancel_or_fulfil_before_polling)
{
    leat_future f;

    on_another_thread(submit, leat_prep_timer(&f, HOUR));
    require_eq(leat_cancel(&f), 0);
    require_eq(leat_await(&f), -ECANCELED);
    on_another_thread(submit, leat_prep_promise(&f));
    require_eq(leat_fulfil(&f, -EIO), 0);
    require_eq(leat_await(&f), -EIO);
}

static void cancel(void *f)
{
    require_eq(leat_cancel(f), LEAT_PENDING);
}

WorldTest(stranger, may_cancel_a_member_of_a_group_that_is_still_in_the_inbox)
{
    leat_future group, a, b;

    leat_prep_timer(&a, HOUR);
    leat_prep_timer(&b, HOUR);
    on_another_thread(submit, leat_prep_race(&group, MEMBERS(&a, &b)));
    on_another_thread(cancel, &b);
    require_eq(leat_await(&group), -ECANCELED);
}

/* The request is posted while the call runs, so it arrives after the call has ended. */
static int be_cancelled_too_late(leat_loop *own, void *self)
{
    (void)own;
    on_another_thread(cancel, self);
    return 0;
}

WorldTest(stranger, its_late_cancel_does_not_reach_the_next_submission)
{
    leat_future f;

    require_eq(run(leat_prep_call(&f, be_cancelled_too_late, &f)), 0);
    require_eq(leat_await_for(new_promise(&f), MS), LEAT_PENDING);
    require_eq(leat_fulfil(&f, 0), 0);
}

WorldTest(stranger, its_late_cancel_does_not_reach_freed_storage)
{
    leat_future *f = malloc(sizeof *f), next;

    require_eq(run(leat_prep_call(f, be_cancelled_too_late, f)), 0);
    free(f);
    require_eq(leat_await_for(new_promise(&next), MS), LEAT_PENDING);
    require_eq(leat_fulfil(&next, 0), 0);
}

static void fulfil(void *f)
{
    require_eq(leat_fulfil(f, 4), 0);
}

WorldTest(stranger, its_fulfil_beats_a_later_cancel_although_the_loop_has_not_polled)
{
    leat_future f;

    on_another_thread(fulfil, new_promise(&f));
    require_eq(leat_cancel(&f), -EALREADY);
    require_eq(leat_await(&f), 0);
    require_eq(f.length, 4);
}

static void stop_later(void *arg)
{
    (void)arg;
    let_others_sleep();
    leat_stop(loop);
}

WorldTest(stranger, its_stop_wakes_a_sleeping_run)
{
    pthread_t thread = start_thread(stop_later, NULL);

    require_eq(leat_run(loop), 0);
    join(thread);
}

static void await_with_limits(void *f)
{
    int64_t start = now();

    require_eq(leat_await_for(f, 3 * MS), LEAT_PENDING);
    require(now() - start >= 3 * MS);
    require_eq(leat_await_for(f, 0), LEAT_PENDING);
    require_eq(leat_await_any(MEMBERS(NULL, f), MS), -ETIMEDOUT);
}

WorldTest(stranger, its_await_runs_out_of_time_while_the_holder_is_busy)
{
    leat_future f;

    on_another_thread(await_with_limits, leat_submit(loop, call_noting(&f, 'a')));
    require_text(trace, "");
    require_eq(leat_await(&f), 0);
}

static void await_failure(void *f)
{
    require_eq(leat_await(f), -EIO);
    require_error("promise");
}

WorldTest(stranger, its_await_is_woken_by_the_completion)
{
    leat_future f[4];
    pthread_t threads[LENGTH(f)];

    for (int i = 0; i < LENGTH(f); i++)
        threads[i] = start_thread(await_failure, new_promise(&f[i]));
    let_others_sleep();
    for (int i = LENGTH(f) - 1; i >= 0; i--) {
        leat_fulfil(&f[i], -EIO);
        join(threads[i]);
    }
}

static void hold_spare_and_await_failure(void *f)
{
    require_eq(leat_acquire(spare), 0);
    await_failure(f);
}

WorldTest(stranger, its_await_is_woken_while_it_sleeps_on_a_loop_of_its_own, .loops = 2)
{
    leat_future f;
    pthread_t thread = start_thread(hold_spare_and_await_failure, new_promise(&f));

    let_others_sleep();
    leat_fulfil(&f, -EIO);
    join(thread);
}
