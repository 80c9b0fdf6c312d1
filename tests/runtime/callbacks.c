/* Where callbacks run, and what they may do. */
#include "tests/runtime/fixture.h"

WorldTest(callback, sees_the_status)
{
    struct tally tally;
    leat_future f;

    leat_submit(loop, tallied(call_returning(&f, -EIO), &tally));
    settle();
    require_eq(tally.calls, 1);
    require_eq(tally.status, -EIO);
    require_eq(leat_test(&f), -EIO);
}

WorldTest(callback, runs_in_neither_submit_nor_cancel_nor_fulfil)
{
    leat_future bad, cancelled, fulfilled;

    leat_submit(loop, then_note(leat_prep_call(&bad, NULL, NULL), 'a'));
    leat_cancel(leat_submit(loop, then_note(leat_prep_promise(&cancelled), 'b')));
    leat_fulfil(leat_submit(loop, then_note(leat_prep_promise(&fulfilled), 'c')), 0);
    require_text(trace, "");
    settle();
    require_text(trace, "abc");
}

WorldTest(callback, the_future_is_pending_until_just_before_it)
{
    leat_future f;

    leat_fulfil(leat_submit(loop, then_note(leat_prep_promise(&f), 'a')), 0);
    require_eq(leat_test(&f), LEAT_PENDING);
    require_eq(leat_pending(loop), 1);
    settle();
    require_eq(leat_test(&f), 0);
}

WorldTest(callback, runs_inside_an_await_of_something_else)
{
    leat_future f, pause;

    leat_submit(loop, then_note(call_returning(&f, 0), 'a'));
    require_eq(run(leat_prep_timer(&pause, MS)), 0);
    require_text(trace, "a");
}

WorldTest(callback, its_future_cannot_be_awaited)
{
    leat_future f;

    leat_submit(loop, then_note(call_returning(&f, 0), 'a'));
    require_eq(leat_await(&f), -EINVAL);
    require_error("callback");
    require_eq(leat_await_for(&f, 0), -EINVAL);
    require_eq(leat_await_any(MEMBERS(&f), 0), -EINVAL);
    settle();
    require_text(trace, "a");
}

WorldTest(callback, null_removes_it)
{
    leat_future f;

    require_eq(run(leat_then(then_note(call_returning(&f, 0), 'a'), NULL, NULL)), 0);
    require_text(trace, "");
}

static void end_three_others(leat_future *f, void *arg)
{
    leat_future *others = arg;

    (void)f;
    note('(');
    leat_fulfil(&others[0], 0);
    leat_cancel(&others[1]);
    leat_submit(loop, then_note(leat_prep_all(&others[2], NULL, 0), 'c'));
    leat_yield(loop);
    note(')');
}

WorldTest(callback, never_runs_inside_another)
{
    leat_future f, others[3];

    leat_submit(loop, then_note(leat_prep_promise(&others[0]), 'a'));
    leat_submit(loop, then_note(leat_prep_promise(&others[1]), 'b'));
    leat_submit(loop, leat_then(call_returning(&f, 0), end_three_others, others));
    settle();
    require_text(trace, "()abc");
}

static int try_to_block(leat_loop *own, void *pending)
{
    char byte = 0;

    require_eq(leat_poll(own, 0), -EDEADLK);
    require_eq(leat_poll(spare, 0), -EDEADLK);
    require_eq(leat_run(own), -EDEADLK);
    require_eq(leat_await(pending), -EDEADLK);
    require_error("callback");
    require_eq(leat_await_for(pending, 0), -EDEADLK);
    require_eq(leat_await_any(MEMBERS(pending), 0), -EDEADLK);
    require_eq(leat_send(own, 0, 7, &byte, 1), -EDEADLK);
    require_eq(leat_recv(own, 0, 7, &byte, 1), -EDEADLK);
    require_eq(leat_finalize(world), -EDEADLK);
    require_eq(leat_release(own), -EBUSY);
    note('x');
    return 0;
}

static void block_in_callback(leat_future *f, void *pending)
{
    (void)f;
    try_to_block(loop, pending);
}

static int block_in_source(void *pending, int budget)
{
    (void)budget;
    return try_to_block(loop, pending);
}

WorldTest(callback, may_not_block_and_nor_may_a_call_or_a_source, .loops = 2)
{
    leat_future f, pending;

    require_eq(leat_acquire(spare), 0);
    new_promise(&pending);
    leat_submit(loop,
                leat_then(leat_prep_call(&f, try_to_block, &pending), block_in_callback, &pending));
    settle();
    int source = leat_add_source(loop, block_in_source, &pending, -1);
    leat_poll(loop, 0);
    leat_remove_source(loop, source);
    require_text(trace, "xxx");
    leat_cancel(&pending);
    require_eq(run(leat_with_timeout(leat_prep_probe(&f, 0, 7, LEAT_EXACT), MS)), -ETIMEDOUT);
}

static void scribble_and_free(leat_future *f, void *arg)
{
    (void)arg;
    explicit_bzero(f, sizeof *f);
    free(f);
    note('f');
}

static void submit_to_be_freed(leat_future *f)
{
    leat_submit(loop, leat_then(leat_with_timeout(f, MS), scribble_and_free, NULL));
}

WorldTest(callback, may_free_its_future)
{
    leat_future inner, pause;

    submit_to_be_freed(call_returning(malloc(sizeof inner), 0));
    submit_to_be_freed(leat_prep_timer(malloc(sizeof inner), 0));
    submit_to_be_freed(leat_prep_promise(malloc(sizeof inner)));
    submit_to_be_freed(leat_prep_all(malloc(sizeof inner), NULL, 0));
    leat_submit(loop, leat_prep_timer(&inner, 2 * MS));
    submit_to_be_freed(leat_prep_coroutine(malloc(sizeof inner), await_body, &inner));
    while (leat_pending(loop))
        require_eq(run(leat_prep_timer(&pause, 2 * MS)), 0);
    require_text(trace, "fffff");
}

static void resubmit_while_any_left(leat_future *f, void *arg)
{
    int *left = arg;

    if (--*left > 0)
        leat_submit(loop, f);
}

WorldTest(callback, may_resubmit_its_future_without_the_stack_growing)
{
    int left = 200000;
    leat_future f;

    leat_submit(loop, leat_then(leat_prep_all(&f, NULL, 0), resubmit_while_any_left, &left));
    settle();
    require_eq(left, 0);
}

static int count_polls(void *polls, int budget)
{
    (void)budget;
    ++*(int *)polls;
    return 0;
}

WorldTest(callback, one_that_keeps_resubmitting_starves_no_source_or_timer)
{
    int left = INT32_MAX, polls = 0;
    leat_future f, timer;

    leat_add_source(loop, count_polls, &polls, -1);
    leat_submit(loop, leat_then(leat_prep_all(&f, NULL, 0), resubmit_while_any_left, &left));
    for (int i = 0; i < 10; i++)
        require(leat_poll(loop, 0) > 0);
    require_eq(polls, 10);
    require_eq(run(leat_prep_timer(&timer, MS)), 0);
    left = 1;
    settle();
    leat_remove_source(loop, 0);
}

static void check_own_error(leat_future *f, void *part)
{
    require(f->status < 0);
    require_error(part);
    note('e');
}

WorldTest(callback, the_last_error_is_that_of_its_future)
{
    leat_future timer, call;

    leat_submit(loop, leat_then(leat_prep_timer(&timer, HOUR), check_own_error, "timer"));
    leat_cancel(&timer);
    leat_submit(loop, leat_then(leat_prep_call(&call, NULL, NULL), check_own_error, "NULL"));
    settle();
    require_text(trace, "ee");
}
