/* Parking, yielding and cancelling coroutines, on one thread. */
#include "tests/runtime/fixture.h"

static leat_future *spawn(leat_future *f, leat_body *body, void *arg)
{
    return leat_submit(loop, leat_prep_coroutine(f, body, arg));
}

static int note_around_await(leat_loop *own, void *future)
{
    require(own == loop);
    note('(');
    int status = leat_await(future);
    note(')');
    return status < 0 ? status : 7;
}

WorldTest(coroutine, parks_in_await_while_the_loop_goes_on)
{
    leat_future f, gate, call;

    spawn(&f, note_around_await, new_promise(&gate));
    require_text(trace, "");
    require_eq(run(call_noting(&call, 'c')), 0);
    settle();
    leat_fulfil(&gate, 0);
    require_text(trace, "(c");
    require_eq(leat_await(&f), 0);
    require_eq(f.length, 7);
    require_text(trace, "(c)");
}

WorldTest(coroutine, its_error_is_the_status)
{
    leat_future f, bad;

    require_eq(leat_await(spawn(&f, await_body, leat_submit(loop, call_returning(&bad, -EIO)))),
               -EIO);
}

static int note_and_yield(leat_loop *own, void *letter)
{
    for (int i = 0; i < 3; i++) {
        note((char)(intptr_t)letter);
        leat_yield(own);
    }
    return 0;
}

WorldTest(coroutine, a_yield_lets_the_loop_run_one_round)
{
    leat_future a, b;

    spawn(&a, note_and_yield, NUMBER('a'));
    spawn(&b, note_and_yield, NUMBER('b'));
    leat_poll(loop, 0);
    require_text(trace, "ab");
    settle();
    require_text(trace, "ababab");
}

static int await_with_limits(leat_loop *own, void *arg)
{
    leat_future never, soon;
    int64_t start = now();

    (void)arg;
    require_eq(leat_await_for(new_promise(&never), 2 * MS), LEAT_PENDING);
    require(now() - start >= 2 * MS);
    require_eq(leat_await_for(&never, 0), LEAT_PENDING);
    require_eq(leat_await_any(MEMBERS(&never, NULL), MS), -ETIMEDOUT);
    leat_submit(own, leat_prep_timer(&soon, MS));
    require_eq(leat_await_any(MEMBERS(&never, NULL, &soon, &never), HOUR), 2);
    require_eq(leat_await_for(leat_submit(own, &soon), HOUR), 0);
    return leat_cancel(&never);
}

WorldTest(coroutine, may_await_for_a_time_or_for_any)
{
    leat_future f;

    require_eq(leat_await(spawn(&f, await_with_limits, NULL)), 0);
}

static int await_either(leat_loop *own, void *arg)
{
    leat_future *pair = arg;

    (void)own;
    note('x');
    return leat_await_any(MEMBERS(&pair[0], &pair[1]), LEAT_FOREVER);
}

WorldTest(coroutine, is_woken_once_when_two_futures_end_together)
{
    leat_future f, pair[2];

    new_promise(&pair[0]);
    new_promise(&pair[1]);
    spawn(&f, await_either, pair);
    settle();
    leat_fulfil(&pair[1], 0);
    leat_fulfil(&pair[0], 0);
    require_eq(leat_await(&f), 0);
    require_eq(leat_poll(loop, 0), 0);
}

WorldTest(coroutine, a_future_that_it_no_longer_awaits_does_not_wake_the_next_on_its_stack)
{
    leat_future f, pair[2], gate;

    new_promise(&pair[0]);
    leat_submit(loop, leat_prep_timer(&pair[1], 2 * MS));
    require_eq(leat_await(spawn(&f, await_either, pair)), 0);
    spawn(&f, await_body, new_promise(&gate));
    settle();
    leat_fulfil(&pair[0], 0);
    require_eq(leat_poll(loop, 0), 0);
    leat_fulfil(&gate, 0);
    require_eq(leat_await(&f), 0);
}

static int fibonacci(leat_loop *own, void *number)
{
    intptr_t n = (intptr_t)number;
    leat_future both, a, b;

    if (n < 2)
        return (int)n;
    leat_prep_coroutine(&a, fibonacci, NUMBER(n - 1));
    leat_prep_coroutine(&b, fibonacci, NUMBER(n - 2));
    require_eq(leat_await(leat_submit(own, leat_prep_all(&both, MEMBERS(&a, &b)))), 0);
    return (int)(a.length + b.length);
}

WorldTest(coroutine, may_start_and_await_others)
{
    leat_future f;

    require_eq(leat_await(spawn(&f, fibonacci, NUMBER(12))), 0);
    require_eq(f.length, 144);
}

static int receive_byte(leat_loop *own, void *byte)
{
    return (int)leat_recv(own, 0, 7, byte, 1);
}

WorldTest(coroutine, a_blocking_receive_parks_it)
{
    leat_future f;
    char byte = 0;

    require_eq(leat_await_for(spawn(&f, receive_byte, &byte), MS), LEAT_PENDING);
    require_eq(leat_send(loop, 0, 7, "x", 1), 0);
    require_eq(leat_await(&f), 0);
    require_eq(byte, 'x');
}

static int misbehave(leat_loop *own, void *arg)
{
    leat_future f;

    (void)arg;
    require_eq(leat_poll(own, 0), -EDEADLK);
    require_eq(leat_run(own), -EDEADLK);
    require_eq(leat_finalize(world), -EDEADLK);
    require_eq(leat_release(own), -EBUSY);
    require_eq(leat_await(leat_prep_promise(&f)), -EINVAL);
    return leat_await(NULL);
}

WorldTest(coroutine, may_not_drive_the_loop_or_await_what_was_not_submitted)
{
    leat_future f;

    require_eq(leat_await(spawn(&f, misbehave, NULL)), -EINVAL);
}

WorldTest(coroutine, awaiting_itself_is_refused)
{
    leat_future f;

    require_eq(leat_await_for(spawn(&f, await_body, &f), 2000 * MS), -EDEADLK);
}

WorldTest(coroutine, two_that_await_each_other_are_refused)
{
    leat_future first, second;

    spawn(&first, await_body, &second);
    spawn(&second, await_body, &first);
    while (leat_pending(loop))
        leat_poll(loop, 0);
    require_eq(leat_test(&second), -EDEADLK);
    require_eq(leat_test(&first), -EDEADLK);
}

WorldTest(coroutine, a_second_one_awaiting_the_same_future_is_refused)
{
    leat_future first, second, gate;

    spawn(&first, await_body, new_promise(&gate));
    require_eq(leat_await(spawn(&second, await_body, &gate)), -EBUSY);
    leat_fulfil(&gate, 0);
    require_eq(leat_await(&first), 0);
}

WorldTest(coroutine, may_await_a_future_of_another_loop_of_its_thread, .loops = 2)
{
    leat_future f, timer;

    require_eq(leat_acquire(spare), 0);
    leat_submit(spare, leat_prep_timer(&timer, 2 * MS));
    require_eq(leat_await(spawn(&f, await_body, &timer)), 0);
    leat_submit(spare, leat_prep_timer(&timer, HOUR));
    require_eq(leat_await_for(leat_submit(loop, &f), MS), LEAT_PENDING);
    leat_cancel(&f);
    require_eq(leat_await(&f), -ECANCELED);
    require_eq(leat_test(&timer), -ECANCELED);
}

WorldTest(coroutine, keeps_its_loop_from_being_released)
{
    leat_future f, gate;

    spawn(&f, await_body, new_promise(&gate));
    settle();
    require_eq(leat_release(loop), -EBUSY);
    require_error("coroutine");
    leat_fulfil(&gate, 0);
    require_eq(leat_await(&f), 0);
    require_eq(leat_release(loop), 0);
}

WorldTest(coroutine_cancel, before_its_first_turn_the_body_never_runs)
{
    leat_future f;

    require_eq(leat_cancel(spawn(&f, note_and_yield, NUMBER('a'))), 0);
    require_eq(leat_await(&f), -ECANCELED);
    require_text(trace, "");
}

WorldTest(coroutine_cancel, reaches_what_it_awaits_through_other_coroutines)
{
    leat_future outer, inner, never;

    spawn(&outer, note_around_await, spawn(&inner, note_around_await, new_promise(&never)));
    settle();
    require_eq(leat_cancel(&outer), LEAT_PENDING);
    require_text(trace, "((");
    require_eq(leat_await(&outer), -ECANCELED);
    require_eq(leat_test(&never), -ECANCELED);
    require_text(trace, "(())");
}

WorldTest(coroutine_cancel, by_a_timeout_ends_it_timed_out)
{
    leat_future f;
    char byte;

    leat_prep_coroutine(&f, receive_byte, &byte);
    require_eq(run(leat_with_timeout(&f, 3 * MS)), -ETIMEDOUT);
}

static int shrug_off_cancels(leat_loop *own, void *arg)
{
    leat_future f;

    (void)arg;
    for (int i = 0; i < 3; i++) {
        require_eq(leat_await(leat_submit(own, leat_prep_timer(&f, HOUR))), -ECANCELED);
        leat_yield(own);
    }
    return 5;
}

WorldTest(coroutine_cancel, lasts_and_leaves_the_result_to_the_body)
{
    leat_future f;

    spawn(&f, shrug_off_cancels, NULL);
    settle();
    leat_cancel(&f);
    require_eq(leat_await(&f), 0);
    require_eq(f.length, 5);
}

static int cancel_self_and_wait(leat_loop *own, void *self)
{
    leat_cancel(self);
    return shrug_off_cancels(own, NULL);
}

WorldTest(coroutine_cancel, may_come_from_the_coroutine_itself)
{
    leat_future f;

    require_eq(leat_await(spawn(&f, cancel_self_and_wait, &f)), 0);
}

WorldTest(coroutine_cancel, reaches_every_future_of_an_await_any)
{
    leat_future f, pair[2];

    new_promise(&pair[0]);
    new_promise(&pair[1]);
    spawn(&f, await_either, pair);
    settle();
    leat_cancel(&f);
    require_eq(leat_await(&f), 0);
    require_eq(leat_test(&pair[0]), -ECANCELED);
    require_eq(leat_test(&pair[1]), -ECANCELED);
}

WorldTest(coroutine_cancel, does_not_undo_a_result_that_is_on_its_way)
{
    leat_future f, gate;

    spawn(&f, await_body, new_promise(&gate));
    settle();
    leat_fulfil(&gate, 0);
    leat_cancel(&f);
    require_eq(leat_await(&f), 0);
}

static int retry_until_noted(leat_loop *own, void *arg)
{
    leat_future timer;

    (void)arg;
    for (int tries = 0; !trace[0]; tries++) {
        require(tries < 1000);
        require_eq(leat_await(leat_submit(own, leat_prep_timer(&timer, HOUR))), -ECANCELED);
    }
    return -ECANCELED;
}

static int note_after_yields(leat_loop *own, void *arg)
{
    (void)arg;
    for (int i = 0; i < 10; i++)
        leat_yield(own);
    note('n');
    return 0;
}

WorldTest(coroutine, that_is_cancelled_and_keeps_retrying_lets_the_loop_run)
{
    leat_future retrier, other;

    spawn(&retrier, retry_until_noted, NULL);
    settle();
    leat_cancel(&retrier);
    spawn(&other, note_after_yields, NULL);
    require_eq(leat_await(&retrier), -ECANCELED);
    require_eq(leat_await(&other), 0);
}
