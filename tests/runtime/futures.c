/* What every future shares: one completion, refinements, ownership, order and progress. */
#include "tests/runtime/fixture.h"

WorldTest(future, needs_no_zeroing)
{
    leat_future f;

    require_eq(sizeof f, 256);
    require_eq(_Alignof(leat_future), 8);
    memset(&f, 0xff, sizeof f);
    require_eq(run(call_returning(&f, 0)), 0);
    memset(&f, 0x01, sizeof f);
    require_eq(run(leat_prep_timer(&f, 0)), 0);
    memset(&f, 0x02, sizeof f);
    require_eq(leat_fulfil(new_promise(&f), 0), 0);
    require_eq(leat_await(&f), 0);
}

WorldTest(future, completes_once_for_each_submission)
{
    struct tally tally;
    leat_future f;

    tallied(call_returning(&f, 0), &tally);
    for (int i = 1; i <= 3; i++) {
        require(leat_submit(loop, &f) == &f);
        settle();
        require_eq(tally.calls, i);
    }
}

WorldTest(future, submitting_a_pending_one_changes_nothing_and_logs, .loops = 2)
{
    struct tally tally;
    leat_future f;

    leat_submit(loop, tallied(leat_prep_promise(&f), &tally));
    capture_log();
    leat_submit(loop, &f);
    leat_submit(spare, &f);
    leat_submit(NULL, &f);
    require_in(captured_log(), "pending");
    require_eq(leat_pending(loop), 1);
    require_eq(leat_pending(spare), 0);
    leat_fulfil(&f, 0);
    settle();
    require_eq(tally.calls, 1);
    require_eq(tally.status, 0);
}

WorldTest(future, refining_a_pending_one_changes_nothing_and_logs)
{
    struct tally tally;
    leat_future f;

    new_promise(&f);
    capture_log();
    leat_with_timeout(tallied(&f, &tally), 0);
    require_in(captured_log(), "pending");
    require_eq(leat_await_for(&f, MS), LEAT_PENDING);
    leat_fulfil(&f, 0);
    require_eq(leat_await(&f), 0);
    require_eq(tally.calls, 0);
}

WorldTest(future, preparing_clears_refinements)
{
    struct tally tally;
    leat_future f;

    leat_with_kind(leat_with_timeout(tallied(leat_prep_promise(&f), &tally), 0), LEAT_DEVICE);
    require_eq(run(leat_prep_timer(&f, MS)), 0);
    require_eq(tally.calls, 0);
}

WorldTest(future, resubmitting_keeps_the_timeout)
{
    leat_future f;

    require_eq(run(leat_with_timeout(leat_prep_promise(&f), MS)), -ETIMEDOUT);
    require_eq(run(&f), -ETIMEDOUT);
}

WorldTest(future, resubmitting_forgets_a_cancel)
{
    leat_future f;

    require_eq(leat_cancel(leat_submit(loop, call_returning(&f, 5))), 0);
    require_eq(leat_await(&f), -ECANCELED);
    require_eq(run(&f), 0);
    require_eq(f.length, 5);
}

WorldTest(future, may_be_resubmitted_to_another_loop, .loops = 2)
{
    leat_future f;

    require_eq(run(call_returning(&f, 0)), 0);
    leat_submit(spare, &f);
    require_eq(leat_pending(spare), 1);
    require_eq(leat_await(&f), 0);
}

WorldTest(future, testing_makes_no_progress)
{
    leat_future f;

    leat_submit(loop, call_noting(&f, 'a'));
    for (int i = 0; i < 100; i++)
        require_eq(leat_test(&f), LEAT_PENDING);
    require_text(trace, "");
    require_eq(leat_await(&f), 0);
}

WorldTest(future, is_counted_as_pending_until_it_completes)
{
    leat_future f[3];

    for (int i = 0; i < LENGTH(f); i++) {
        require_eq(leat_pending(loop), i);
        new_promise(&f[i]);
    }
    leat_fulfil(&f[1], 0);
    leat_cancel(&f[0]);
    settle();
    require_eq(leat_pending(loop), 1);
    leat_cancel(&f[2]);
    settle();
    require_eq(leat_pending(loop), 0);
}

WorldTest(future, is_not_touched_after_completion)
{
    leat_future f[3], scribbled[3], pause;

    leat_fulfil(leat_submit(loop, leat_with_timeout(leat_prep_promise(&f[0]), MS)), 0);
    require_eq(leat_await(&f[0]), 0);
    require_eq(run(leat_with_timeout(leat_prep_timer(&f[1], 2 * MS), 0)), -ETIMEDOUT);
    leat_cancel(leat_submit(loop, leat_prep_timer(&f[2], MS)));
    require_eq(leat_await(&f[2]), -ECANCELED);
    memset(f, 0xa5, sizeof f);
    memset(scribbled, 0xa5, sizeof scribbled);
    require_eq(run(leat_prep_timer(&pause, 5 * MS)), 0);
    require(memcmp(f, scribbled, sizeof f) == 0);
}

WorldTest(future, a_hundred_thousand_may_be_pending_at_once)
{
    enum { COUNT = 100000 };
    leat_future *f = malloc(COUNT * sizeof *f);

    require(f);
    for (int i = 0; i < COUNT; i++)
        new_promise(&f[i]);
    require_eq(leat_pending(loop), COUNT);
    for (int i = 0; i < COUNT; i++)
        require_eq(i % 2 ? leat_cancel(&f[i]) : leat_fulfil(&f[i], 0), 0);
    for (int i = 0; i < COUNT; i++)
        require_eq(leat_await(&f[i]), i % 2 ? -ECANCELED : 0);
    free(f);
}

WorldTest(future, messages_match_in_the_order_submitted_whatever_their_size)
{
    static char data[MIB];
    static char room[MIB];
    const size_t lengths[] = {MIB, 1, 8 * KIB, 0, 100 * KIB, 8};
    leat_future sends[LENGTH(lengths)];

    for (int i = 0; i < LENGTH(lengths); i++)
        leat_submit(loop, leat_prep_send(&sends[i], 0, 7, data, lengths[i]));
    for (int i = 0; i < LENGTH(lengths); i++) {
        require_eq(leat_recv(loop, 0, 7, room, sizeof room), lengths[i]);
        require_eq(leat_await(&sends[i]), 0);
    }
}

WorldTest(future, the_holders_submit_starts_the_operation)
{
    leat_future timer;

    leat_submit(loop, leat_prep_timer(&timer, 2 * MS));
    nap(3 * MS);
    settle();
    require_eq(leat_test(&timer), 0);
}

WorldTest(future, a_cancelled_receive_consumes_no_message)
{
    char data = 'x', first = 0, second = 0;
    leat_future f;

    leat_submit(loop, leat_prep_recv(&f, 0, 7, LEAT_EXACT, &first, 1));
    require_eq(leat_cancel(&f), 0);
    require_eq(leat_await(&f), -ECANCELED);
    require_eq(leat_send(loop, 0, 7, &data, 1), 0);
    require_eq(leat_recv(loop, 0, 7, &second, 1), 1);
    require(first == 0 && second == 'x');
}

WorldTest(call, runs_in_a_poll_and_not_in_submit)
{
    leat_future f;

    leat_submit(loop, call_noting(&f, 'a'));
    require_text(trace, "");
    require(leat_poll(loop, 0) > 0);
    require_text(trace, "a");
    require_eq(leat_test(&f), 0);
}

WorldTest(call, a_positive_result_is_the_length_and_a_negative_one_the_status)
{
    const int results[] = {INT32_MAX, -EIO, LEAT_PENDING, 0, INT32_MIN};
    leat_future f;

    for (int i = 0; i < LENGTH(results); i++) {
        require_eq(run(call_returning(&f, results[i])), results[i] < 0 ? results[i] : 0);
        require_eq(f.length, results[i] > 0 ? results[i] : 0);
    }
}

static int return_loop_index(leat_loop *own, void *arg)
{
    (void)arg;
    return leat_loop_index(own);
}

WorldTest(call, is_given_its_loop, .loops = 3)
{
    leat_future f;

    leat_submit(leat_get_loop(world, 2), leat_prep_call(&f, return_loop_index, NULL));
    require_eq(leat_await(&f), 0);
    require_eq(f.length, 2);
}

WorldTest(call, calls_run_in_the_order_submitted)
{
    leat_future f[5];

    for (int i = 0; i < LENGTH(f); i++)
        leat_submit(loop, call_noting(&f[i], (char)('a' + i)));
    settle();
    require_text(trace, "abcde");
}
