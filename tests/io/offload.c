/* Work on libuv's pool. */
#include "tests/io/engines.h"

static _Atomic int runs;
static _Atomic bool may_end;

static int give(void *result)
{
    runs++;
    return (int)(intptr_t)result;
}

static int wait_for_leave(void *arg)
{
    (void)arg;
    runs++;
    while (!may_end)
        nap(100 * US);
    return 7;
}

static void start_waiting_work(leat_future *f)
{
    leat_submit(loop, leat_prep_offload(f, wait_for_leave, NULL));
    while (!runs)
        nap(100 * US);
}

EngineTest(offload, gives_its_result_as_a_body_does)
{
    leat_future f;

    require_eq(outcome(leat_submit(loop, leat_prep_offload(&f, give, NUMBER(0)))), 0);
    require_eq(outcome(leat_submit(loop, leat_prep_offload(&f, give, NUMBER(9)))), 9);
    require_eq(run(leat_prep_offload(&f, give, NUMBER(-ENOENT))), -ENOENT);
    require_eq(run(&f), -ENOENT);
    require_eq(runs, 4);
    require_eq(run(leat_prep_offload(&f, NULL, NULL)), -EINVAL);
    require_error("offload: the function is NULL");
}

static int wait_for_own_leave(void *arg)
{
    (void)arg;
    while (!atomic_exchange(&may_end, false))
        nap(100 * US);
    return 0;
}

static void let_it_end(void *arg)
{
    (void)arg;
    may_end = true;
    while (may_end)
        nap(100 * US);
}

EngineTest(offload, that_takes_long_does_not_wait_for_a_busy_loops_tick)
{
    leat_future f;

    require_end_between_ticks(leat_prep_offload(&f, wait_for_own_leave, NULL), let_it_end, NULL);
}

EngineTest(offload, leaves_the_loop_free_and_cannot_be_cancelled_once_begun)
{
    leat_future f, timer;

    start_waiting_work(&f);
    require_eq(run(leat_prep_timer(&timer, MS)), 0);
    require_eq(leat_cancel(&f), -EALREADY);
    may_end = true;
    require_eq(outcome(&f), 7);
}

EngineTest(offload, never_runs_if_cancelled_or_timed_out_first)
{
    leat_future f;

    occupy_pool();
    leat_submit(loop, leat_prep_offload(&f, give, NULL));
    require(leat_cancel(&f) == 0 && leat_cancel(&f) == 0);
    require_eq(leat_await(&f), -ECANCELED);
    require_eq(run(leat_with_timeout(&f, MS)), -ETIMEDOUT);
    free_pool();
    require_eq(runs, 0);
}

static void give_leave(leat_future *f, void *arg)
{
    (void)f;
    (void)arg;
    may_end = true;
}

EngineTest(offload, is_waited_for_by_finalize)
{
    leat_future f, cancelled_by_finalize;

    start_waiting_work(&f);
    leat_submit(loop, leat_then(leat_prep_promise(&cancelled_by_finalize), give_leave, NULL));
    require_eq(leat_finalize(world), 0);
    require(f.status == 0 && f.length == 7);
    open_world((struct shape){0});
}

static int await_timer(void *arg)
{
    leat_future f;

    (void)arg;
    return run(leat_prep_timer(&f, 1));
}

EngineTest(offload, may_use_the_loop_as_any_thread_does)
{
    leat_future f;

    require_eq(run(leat_prep_offload(&f, await_timer, NULL)), 0);
}

/* A thread may signal the loop after its result has been taken along with another's. */
EngineTest(offload, in_bursts_lets_the_loop_sleep_afterwards)
{
    leat_future f[16];

    for (int burst = 0; burst < 300; burst++) {
        for (int i = 0; i < LENGTH(f); i++)
            leat_submit(loop, leat_prep_offload(&f[i], give, NUMBER(i)));
        for (int i = 0; i < LENGTH(f); i++)
            require_eq(outcome(&f[i]), i);
        for (int i = 0; leat_arm(loop) < 0 || readable(leat_loop_fd(loop), 0); i++)
            require(leat_poll(loop, 0) >= 0 && i < 100);
    }
}
