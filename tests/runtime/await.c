/* Awaiting, on a thread that is alone with its loops. */
#include "tests/runtime/fixture.h"

WorldTest(await, a_future_that_was_not_submitted_is_invalid)
{
    leat_future f;

    require_eq(leat_await(leat_prep_timer(&f, 0)), -EINVAL);
    require_error("submit");
    require_eq(leat_await_any(MEMBERS(&f), LEAT_FOREVER), -EINVAL);
    require_eq(run(&f), 0);
    require_eq(leat_await(leat_prep_timer(&f, 0)), -EINVAL);
}

WorldTest(await, a_completed_future_gives_its_status_again)
{
    leat_future f;

    require_eq(run(call_returning(&f, -EIO)), -EIO);
    require_eq(leat_await(&f), -EIO);
    require_eq(leat_await_for(&f, 0), -EIO);
}

WorldTest(await, running_out_of_time_leaves_the_future_pending)
{
    int64_t start = now();
    leat_future f;

    require_eq(leat_await_for(new_promise(&f), 3 * MS), LEAT_PENDING);
    require(now() - start >= 3 * MS);
    require_eq(leat_await_for(&f, 0), LEAT_PENDING);
    require_eq(leat_await_for(&f, INT64_MIN), LEAT_PENDING);
    require_eq(leat_fulfil(&f, 0), 0);
}

WorldTest(await, with_no_time_still_makes_progress)
{
    leat_future f;

    require_eq(leat_await_for(leat_submit(loop, call_returning(&f, 0)), 0), 0);
}

WorldTest(await, a_huge_limit_does_not_wrap_around)
{
    leat_future f;

    require_eq(leat_await_for(leat_submit(loop, leat_prep_timer(&f, 2 * MS)), LEAT_FOREVER - 1), 0);
}

WorldTest(await, any_gives_the_index_of_a_completed_future_and_skips_null)
{
    leat_future never, soon;

    new_promise(&never);
    leat_submit(loop, leat_prep_timer(&soon, MS));
    require_eq(leat_await_any(MEMBERS(NULL, &never, NULL, &soon), LEAT_FOREVER), 3);
    require_eq(leat_await_any(MEMBERS(&never, NULL), MS), -ETIMEDOUT);
    require_eq(leat_cancel(&never), 0);
    require_eq(leat_await_any(MEMBERS(&never), 0), 0);
}

WorldTest(await, any_tells_a_future_that_timed_out_from_its_own_limit)
{
    leat_future f;

    leat_submit(loop, leat_with_timeout(leat_prep_promise(&f), 0));
    require_eq(leat_await_any(MEMBERS(NULL, &f, &f), HOUR), 1);
    require_eq(leat_test(&f), -ETIMEDOUT);
}

WorldTest(await, any_of_nothing_does_not_hang)
{
    require(leat_await_any(NULL, 0, LEAT_FOREVER) < 0);
    require(leat_await_any(NULL, 3, LEAT_FOREVER) < 0);
    require(leat_await_any(MEMBERS(NULL, NULL), LEAT_FOREVER) < 0);
    require(leat_await_any((leat_future *[]){NULL}, -1, LEAT_FOREVER) < 0);
}

static void fulfil(leat_future *f, void *promise)
{
    (void)f;
    leat_fulfil(promise, 0);
}

WorldTest(await, polls_every_loop_that_the_thread_holds, .loops = 2)
{
    leat_future promise, timer;

    require_eq(leat_acquire(spare), 0);
    new_promise(&promise);
    leat_submit(spare, leat_then(leat_prep_timer(&timer, 3 * MS), fulfil, &promise));
    require_eq(leat_await(&promise), 0);
}

WorldTest(await, polls_the_loops_of_another_world_too)
{
    leat_future promise, timer;
    leat_world *second;

    require_eq(leat_init(&second, NULL), 0);
    new_promise(&promise);
    leat_then(leat_prep_timer(&timer, 3 * MS), fulfil, &promise);
    leat_submit(leat_get_loop(second, 0), &timer);
    require_eq(leat_await(&promise), 0);
    require_eq(leat_finalize(second), 0);
}

WorldTest(await, borrows_a_free_loop_and_gives_it_back, .loops = 2)
{
    leat_future f;

    require_eq(leat_await(leat_submit(spare, leat_prep_timer(&f, 2 * MS))), 0);
    require_eq(leat_poll(spare, 0), -EPERM);
    require_eq(leat_await_for(leat_submit(spare, leat_prep_promise(&f)), MS), LEAT_PENDING);
    require_eq(leat_poll(spare, 0), -EPERM);
    leat_fulfil(&f, 0);
    require_eq(leat_await(&f), 0);
}

WorldTest(await, any_borrows_many_loops_at_once, .loops = 12)
{
    leat_future f[12], *all[12];

    for (int i = 0; i < LENGTH(f); i++)
        all[i] = leat_submit(leat_get_loop(world, i), leat_prep_timer(&f[i], i == 10 ? MS : HOUR));
    require_eq(leat_await_any(all, LENGTH(all), LEAT_FOREVER), 10);
    for (int i = 0; i < LENGTH(f); i++) {
        require_eq(leat_acquire(leat_get_loop(world, i)), i ? 0 : -EALREADY);
        require_eq(leat_cancel(&f[i]), i == 10 ? -EALREADY : 0);
    }
}
