/* Cancels and promises, on the holder. */
#include "tests/runtime/fixture.h"

WorldTest(cancel, ends_a_timer_or_a_promise)
{
    leat_future f;

    require_eq(leat_cancel(leat_submit(loop, leat_prep_timer(&f, HOUR))), 0);
    require_eq(leat_await(&f), -ECANCELED);
    require_eq(leat_cancel(new_promise(&f)), 0);
    require_eq(leat_await(&f), -ECANCELED);
}

WorldTest(cancel, keeps_a_call_from_running)
{
    leat_future f;

    require_eq(leat_cancel(leat_submit(loop, call_noting(&f, 'a'))), 0);
    require_eq(leat_await(&f), -ECANCELED);
    require_text(trace, "");
}

WorldTest(cancel, is_too_late_after_completion)
{
    leat_future f;

    require_eq(run(call_returning(&f, 0)), 0);
    require_eq(leat_cancel(&f), -EALREADY);
    require_eq(leat_test(&f), 0);
    require_eq(run(&f), 0);
}

WorldTest(cancel, is_too_late_while_only_the_callback_is_left)
{
    struct tally tally;
    leat_future f;

    leat_fulfil(leat_submit(loop, tallied(leat_prep_promise(&f), &tally)), 0);
    require_eq(leat_cancel(&f), -EALREADY);
    settle();
    require_eq(tally.status, 0);
}

static int cancel_self(leat_loop *own, void *self)
{
    (void)own;
    require_eq(leat_cancel(self), -EALREADY);
    return 3;
}

WorldTest(cancel, is_too_late_for_a_call_that_is_running)
{
    leat_future f;

    require_eq(run(leat_prep_call(&f, cancel_self, &f)), 0);
    require_eq(f.length, 3);
}

WorldTest(cancel, twice_still_gives_one_completion)
{
    struct tally tally;
    leat_future f;

    leat_submit(loop, tallied(leat_prep_timer(&f, HOUR), &tally));
    require_eq(leat_cancel(&f), 0);
    require_eq(leat_cancel(&f), 0);
    settle();
    require_eq(tally.calls, 1);
    require_eq(tally.status, -ECANCELED);
}

WorldTest(cancel, on_an_unheld_loop_takes_effect_when_it_is_polled, .loops = 2)
{
    leat_future f;

    leat_submit(spare, leat_prep_timer(&f, HOUR));
    require_eq(leat_cancel(&f), LEAT_PENDING);
    require_eq(leat_await(&f), -ECANCELED);
}

WorldTest(promise, stays_pending_until_fulfilled)
{
    leat_future f;

    require_eq(leat_await_for(new_promise(&f), 2 * MS), LEAT_PENDING);
    require_eq(leat_fulfil(&f, 0), 0);
    require_eq(leat_await(&f), 0);
}

WorldTest(promise, its_result_is_read_like_that_of_a_body)
{
    const int results[] = {INT32_MAX, -EIO, LEAT_PENDING, 0, INT32_MIN};
    leat_future f;

    for (int i = 0; i < LENGTH(results); i++) {
        require_eq(leat_fulfil(new_promise(&f), results[i]), 0);
        require_eq(leat_await(&f), results[i] < 0 ? results[i] : 0);
        require_eq(f.length, results[i] > 0 ? results[i] : 0);
    }
}

WorldTest(promise, may_be_fulfilled_before_it_is_submitted)
{
    leat_future f;

    require_eq(leat_fulfil(leat_prep_promise(&f), 9), 0);
    require_eq(leat_fulfil(&f, 10), -EALREADY);
    require_eq(run(&f), 0);
    require_eq(f.length, 9);
}

WorldTest(promise, may_be_fulfilled_while_it_waits_its_turn_in_a_chain)
{
    leat_future chain, first, second;

    leat_prep_promise(&first);
    leat_submit(loop, leat_prep_chain(&chain, MEMBERS(&first, leat_prep_promise(&second))));
    require_eq(leat_fulfil(&second, 2), 0);
    require_eq(leat_await_for(&chain, MS), LEAT_PENDING);
    require_eq(leat_fulfil(&first, 1), 0);
    require_eq(leat_await(&chain), 0);
    require_eq(second.length, 2);
}

/* Whoever is told 0 by leat_fulfil hands its result over, and must not have it dropped. */
WorldTest(promise, a_fulfil_and_a_cancel_never_both_succeed_while_it_waits_its_turn)
{
    for (int cancel_first = 0; cancel_first < 2; cancel_first++) {
        leat_future chain, first, second;
        leat_prep_promise(&first);
        leat_submit(loop, leat_prep_chain(&chain, MEMBERS(&first, leat_prep_promise(&second))));
        require_eq(cancel_first ? leat_cancel(&second) : leat_fulfil(&second, 0), 0);
        require_eq(cancel_first ? leat_fulfil(&second, 0) : leat_cancel(&second), -EALREADY);
        leat_fulfil(&first, 0);
        require_eq(leat_await(&chain), cancel_first ? -ECANCELED : 0);
    }
}

WorldTest(promise, cannot_be_fulfilled_once_it_has_ended)
{
    leat_future f;

    leat_fulfil(new_promise(&f), 1);
    require_eq(leat_fulfil(&f, 2), -EALREADY);
    require_eq(leat_await(&f), 0);
    require_eq(f.length, 1);

    leat_cancel(new_promise(&f));
    require_eq(leat_fulfil(&f, 0), -EALREADY);
    require_eq(leat_await(&f), -ECANCELED);

    require_eq(run(leat_with_timeout(leat_prep_promise(&f), 0)), -ETIMEDOUT);
    require_eq(leat_fulfil(&f, 0), -EALREADY);
}

WorldTest(promise, a_resubmitted_one_waits_for_a_new_result)
{
    leat_future f;

    leat_fulfil(new_promise(&f), 1);
    require_eq(leat_await(&f), 0);
    require_eq(leat_await_for(leat_submit(loop, &f), MS), LEAT_PENDING);
    require_eq(leat_fulfil(&f, 2), 0);
    require_eq(leat_await(&f), 0);
    require_eq(f.length, 2);
}

WorldTest(promise, preparing_forgets_an_early_result)
{
    leat_future f;

    leat_fulfil(leat_prep_promise(&f), 1);
    require_eq(leat_await_for(new_promise(&f), MS), LEAT_PENDING);
    require_eq(leat_cancel(&f), 0);
}
