/* Timers, timeouts and awaits with a limit. Only lower bounds on time are checked. */
#include "tests/runtime/fixture.h"

WorldTest(timer, never_ends_early)
{
    const int64_t delays[] = {1, 50 * US, MS, 7 * MS, 30 * MS};
    leat_future f;

    for (int i = 0; i < LENGTH(delays); i++) {
        int64_t start = now();
        require_eq(run(leat_prep_timer(&f, delays[i])), 0);
        require(now() - start >= delays[i]);
        start = now();
        require_eq(poll_until_done(leat_submit(loop, &f)), 0);
        require(now() - start >= delays[i]);
    }
}

WorldTest(timer, a_zero_or_negative_delay_has_run_out)
{
    const int64_t delays[] = {0, -1, INT64_MIN};
    leat_future f;

    for (int i = 0; i < LENGTH(delays); i++) {
        leat_submit(loop, leat_prep_timer(&f, delays[i]));
        settle();
        require_eq(leat_test(&f), 0);
    }
}

WorldTest(timer, a_huge_delay_does_not_wrap_around)
{
    const int64_t delays[] = {LEAT_FOREVER, LEAT_FOREVER - 1, LEAT_FOREVER / 2};
    leat_future f;

    for (int i = 0; i < LENGTH(delays); i++) {
        leat_submit(loop, leat_with_timeout(leat_prep_timer(&f, delays[i]), delays[i]));
        require_eq(leat_await_for(&f, 2 * MS), LEAT_PENDING);
        require_eq(leat_cancel(&f), 0);
        require_eq(leat_await(&f), -ECANCELED);
    }
}

WorldTest(timer, overdue_timers_end_earliest_first)
{
    leat_future f[3];

    leat_submit(loop, then_note(leat_prep_timer(&f[0], MS), 'a'));
    leat_submit(loop, then_note(leat_prep_timer(&f[1], 2 * MS), 'b'));
    leat_submit(loop, then_note(leat_prep_timer(&f[2], 3 * MS), 'c'));
    nap(4 * MS);
    settle();
    require_text(trace, "abc");
}

WorldTest(timer, a_short_one_overtakes_a_long_one_that_was_slept_on)
{
    leat_future slow, fast;

    leat_submit(loop, leat_prep_timer(&slow, HOUR));
    require_eq(leat_await_for(&slow, 2 * MS), LEAT_PENDING);
    require_eq(run(leat_prep_timer(&fast, 2 * MS)), 0);
    require_eq(leat_cancel(&slow), 0);
}

WorldTest(timeout, ends_a_future_that_takes_too_long)
{
    int64_t start = now();
    leat_future f;

    require_eq(run(leat_with_timeout(leat_prep_timer(&f, HOUR), 3 * MS)), -ETIMEDOUT);
    require(now() - start >= 3 * MS);
    require_error("timed out");
}

WorldTest(timeout, zero_or_negative_ends_what_has_to_wait)
{
    leat_future f;

    require_eq(run(leat_with_timeout(leat_prep_promise(&f), 0)), -ETIMEDOUT);
    require_eq(run(leat_with_timeout(leat_prep_promise(&f), INT64_MIN)), -ETIMEDOUT);
}

WorldTest(timeout, leaves_alone_a_future_that_ends_in_time)
{
    leat_future f;

    require_eq(run(leat_with_timeout(call_returning(&f, -EIO), HOUR)), -EIO);
    require_eq(run(leat_with_timeout(leat_prep_timer(&f, MS), HOUR)), 0);
}

WorldTest(timeout, does_not_reach_a_later_submission)
{
    leat_future f;

    leat_fulfil(leat_submit(loop, leat_with_timeout(leat_prep_promise(&f), MS)), 0);
    require_eq(leat_await(&f), 0);
    require_eq(run(leat_prep_timer(&f, 5 * MS)), 0);
}

WorldTest(timeout, a_cancel_that_comes_first_decides_the_status)
{
    leat_future f;

    leat_submit(loop, leat_with_timeout(call_returning(&f, 0), 0));
    require_eq(leat_cancel(&f), 0);
    require_eq(leat_await(&f), -ECANCELED);
}

WorldTest(timeout, counts_from_the_start_of_the_operation)
{
    leat_future chain, gate, second;

    leat_with_timeout(leat_prep_promise(&second), MS);
    leat_submit(loop, leat_prep_chain(&chain, MEMBERS(leat_prep_promise(&gate), &second)));
    require_eq(leat_await_for(&chain, 5 * MS), LEAT_PENDING);
    require_eq(leat_test(&second), LEAT_PENDING);

    int64_t start = now();
    leat_fulfil(&gate, 0);
    require_eq(leat_await(&chain), -ETIMEDOUT);
    require(now() - start >= MS);
}
