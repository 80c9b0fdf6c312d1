/* Loops that change threads: releasing, borrowing, exiting, and finalizing around other threads. */
#include <signal.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "tests/runtime/fixture.h"

static pthread_barrier_t meeting;

static void meet(void)
{
    pthread_barrier_wait(&meeting);
}

static pthread_t start_partner(void (*body)(void *arg), void *arg)
{
    pthread_barrier_init(&meeting, NULL, 2);
    return start_thread(body, arg);
}

static void await_success(void *f)
{
    require_eq(leat_await(f), 0);
}

static void acquire_and_settle(void *arg)
{
    (void)arg;
    require_eq(leat_acquire(loop), 0);
    settle();
    require_eq(leat_release(loop), 0);
}

WorldTest(hand_over, pending_work_goes_with_the_loop)
{
    leat_future f;

    leat_submit(loop, then_note(call_noting(&f, 'a'), 'A'));
    require_eq(leat_release(loop), 0);
    on_another_thread(acquire_and_settle, NULL);
    require_text(trace, "aA");
}

WorldTest(hand_over, an_armed_loop_works_for_its_next_holder)
{
    leat_future f;

    leat_submit(loop, leat_prep_timer(&f, 5 * MS));
    leat_arm(loop);
    require_eq(leat_release(loop), 0);
    on_another_thread(await_success, &f);
}

WorldTest(hand_over, a_release_wakes_a_waiter_to_take_over)
{
    leat_future f;
    pthread_t waiter = start_thread(await_success, leat_submit(loop, call_returning(&f, 0)));

    let_others_sleep();
    require_eq(leat_release(loop), 0);
    join(waiter);
    require_eq(leat_acquire(loop), 0);
}

WorldTest(hand_over, waiters_pass_the_loop_on_as_each_is_served)
{
    leat_future f[6];
    pthread_t waiters[LENGTH(f)];

    for (int i = 0; i < LENGTH(f); i++)
        waiters[i] = start_thread(await_success, new_promise(&f[i]));
    let_others_sleep();
    require_eq(leat_release(loop), 0);
    for (int i = 0; i < LENGTH(f); i++) {
        leat_fulfil(&f[i], 0);
        join(waiters[i]);
    }
}

static void await_briefly(void *f)
{
    require_eq(leat_await_for(f, 20 * MS), LEAT_PENDING);
}

WorldTest(hand_over, a_borrower_that_runs_out_of_time_passes_the_loop_on, .loops = 2)
{
    leat_future never, later;

    pthread_t first = start_thread(await_briefly, leat_submit(spare, leat_prep_promise(&never)));
    let_others_sleep();
    pthread_t second = start_thread(await_success, leat_submit(spare, leat_prep_promise(&later)));
    join(first);
    leat_cancel(&never);
    leat_fulfil(&later, 0);
    join(second);
}

static int stay_on_one_thread(leat_loop *own, void *gate)
{
    pthread_t (*volatile self)(void) = pthread_self; /* or the compiler calls it only once */
    pthread_t first = self();
    int status = leat_await(gate);

    (void)own;
    require(pthread_equal(first, self()));
    return status;
}

static void try_to_acquire(void *expected)
{
    require_eq(leat_acquire(spare), (intptr_t)expected);
}

WorldTest(hand_over, a_borrower_keeps_the_loop_while_a_coroutine_is_unfinished, .loops = 2)
{
    leat_future f, gate;

    leat_submit(spare, leat_prep_promise(&gate));
    leat_submit(spare, leat_prep_coroutine(&f, stay_on_one_thread, &gate));
    require_eq(leat_await_for(&f, MS), LEAT_PENDING);
    on_another_thread(try_to_acquire, NUMBER(-EBUSY));
    leat_fulfil(&gate, 0);
    require_eq(leat_await(&f), 0);
    on_another_thread(try_to_acquire, NUMBER(0));
}

static void submit_and_exit(void *f)
{
    require_eq(leat_acquire(spare), 0);
    leat_submit(spare, f);
    require(leat_poll(spare, 0) >= 0);
}

WorldTest(thread_exit, frees_its_loop_and_pending_work_survives, .loops = 2)
{
    leat_future f;

    on_another_thread(submit_and_exit, leat_prep_timer(&f, 5 * MS));
    require_eq(leat_acquire(spare), 0);
    require_eq(leat_await(&f), 0);
}

static void require_no_loop(void *arg)
{
    (void)arg;
    require_eq(leat_poll(spare, 0), -EPERM);
}

WorldTest(thread_exit, the_next_thread_does_not_inherit_its_loop, .loops = 2)
{
    on_another_thread(try_to_acquire, NUMBER(0));
    on_another_thread(require_no_loop, NULL);
}

WorldTest(thread_exit, cancels_its_coroutines_on_their_own_thread, .loops = 2)
{
    leat_future f, gate;

    leat_submit(spare, leat_prep_promise(&gate));
    on_another_thread(submit_and_exit, leat_prep_coroutine(&f, stay_on_one_thread, &gate));
    require_eq(leat_test(&f), -ECANCELED);
    require_eq(leat_test(&gate), -ECANCELED);
}

static void exit_while_awaiting_another_loop(void *f)
{
    submit_and_exit(f);
    leat_stop(loop);
}

WorldTest(thread_exit, cancels_what_its_coroutine_awaits_on_another_loop, .loops = 2)
{
    leat_future f, gate;

    leat_prep_coroutine(&f, stay_on_one_thread, new_promise(&gate));
    pthread_t thread = start_thread(exit_while_awaiting_another_loop, &f);
    require_eq(leat_run(loop), 0);
    require_eq(leat_await(&gate), -ECANCELED);
    join(thread);
    require_eq(leat_test(&f), -ECANCELED);
}

static void hold_spare_for_a_while(void *arg)
{
    (void)arg;
    require_eq(leat_acquire(spare), 0);
    meet();
    meet();
    let_others_sleep();
}

WorldTest(thread_exit, wakes_a_waiter_to_take_over, .loops = 2)
{
    pthread_t thread = start_partner(hold_spare_for_a_while, NULL);
    leat_future f;

    meet();
    leat_submit(spare, call_returning(&f, 0));
    meet();
    require_eq(leat_await(&f), 0);
    join(thread);
}

static void run_spare(void *arg)
{
    (void)arg;
    require_eq(leat_acquire(spare), 0);
    meet();
    require_eq(leat_run(spare), 0);
}

static int await_on_both_loops(leat_loop *own, void *arg)
{
    leat_future near, far;

    (void)arg;
    leat_submit(own, leat_prep_promise(&near));
    leat_submit(spare, leat_prep_timer(&far, 3 * MS));
    require_eq(leat_await_any(MEMBERS(&near, &far), LEAT_FOREVER), 1);
    leat_cancel(&near);
    require_eq(leat_await_for(leat_submit(spare, leat_prep_promise(&far)), MS), LEAT_PENDING);
    leat_stop(own);
    return leat_await(&far);
}

WorldTest(coroutine_threads, may_await_and_cancel_futures_of_another_thread, .loops = 2)
{
    pthread_t thread = start_partner(run_spare, NULL);
    leat_future f;

    meet();
    leat_submit(loop, leat_prep_coroutine(&f, await_on_both_loops, NULL));
    require_eq(leat_run(loop), 0);
    leat_cancel(&f);
    require_eq(leat_await(&f), -ECANCELED);
    leat_stop(spare);
    join(thread);
}

WorldTest(finalize_threads, is_refused_and_does_nothing_while_another_thread_holds_a_loop,
          .loops = 3)
{
    pthread_t thread = start_partner(hold_spare_for_a_while, NULL);
    leat_future f;

    meet();
    new_promise(&f);
    require_eq(leat_finalize(world), -EBUSY);
    require_error("loop 1");
    require_eq(leat_poll(leat_get_loop(world, 2), 0), -EPERM);
    require_eq(leat_fulfil(&f, 0), 0);
    meet();
    join(thread);
}

static void finalize(void *arg)
{
    (void)arg;
    require_eq(leat_finalize(world), 0);
}

Test(finalize_threads, may_be_called_by_a_thread_that_holds_nothing)
{
    leat_future f;

    open_world((struct shape){0});
    new_promise(&f);
    require_eq(leat_release(loop), 0);
    on_another_thread(finalize, NULL);
    require_eq(leat_test(&f), -ECANCELED);
}

static _Atomic pid_t sleepers[3];

static void await_cancellation(void *f)
{
    static _Atomic unsigned arrivals;

    sleepers[arrivals++ % LENGTH(sleepers)] = gettid();
    require_eq(leat_await(f), -ECANCELED);
}

/* An await must have begun before finalize does, and only the kernel can tell that it has. */
static void wait_until_asleep(const _Atomic pid_t *thread)
{
    for (int sightings = 0; sightings < 3; nap(200 * US)) {
        char path[64], state = 0;
        snprintf(path, sizeof path, "/proc/self/task/%d/stat", *thread);
        FILE *file = fopen(path, "r");
        if (!file)
            continue;
        sightings =
            fscanf(file, "%*d (%*[^)]) %c", &state) == 1 && state == 'S' ? sightings + 1 : 0;
        fclose(file);
    }
}

Test(finalize_threads, wakes_the_threads_that_await)
{
    for (int round = 0; round < 20; round++) {
        leat_future f[LENGTH(sleepers)];
        pthread_t threads[LENGTH(sleepers)];
        open_world((struct shape){.setting = "LEAT_SPIN=0"});
        for (int i = 0; i < LENGTH(f); i++) {
            threads[i] = start_thread(await_cancellation, new_promise(&f[i]));
            wait_until_asleep(&sleepers[i]);
        }
        finalize(NULL);
        for (int i = 0; i < LENGTH(f); i++) {
            join(threads[i]);
            sleepers[i] = 0;
        }
    }
}

static void dally(int signal)
{
    (void)signal;
    nap(50 * MS);
}

static int poll_on_one_thread(void *thread, int budget)
{
    (void)budget;
    require_eq(gettid(), (intptr_t)thread);
    return 0;
}

/* The signal stands in for a scheduler that is slow to run the woken thread. */
Test(finalize_threads, a_waiter_that_is_slow_to_wake_does_not_touch_the_dying_loop)
{
    leat_future f;

    open_world((struct shape){.setting = "LEAT_SPIN=0"});
    require(leat_add_source(loop, poll_on_one_thread, NUMBER(gettid()), eventfd(0, 0)) >= 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = dally}, NULL);
    pthread_t thread = start_thread(await_cancellation, new_promise(&f));
    wait_until_asleep(&sleepers[0]);
    pthread_kill(thread, SIGUSR1);
    finalize(NULL);
    join(thread);
}

struct sleeper {
    leat_future *awaited;
    _Atomic pid_t id;
};

static void await_as_sleeper(void *arg)
{
    struct sleeper *sleeper = arg;

    sleeper->id = gettid();
    await_success(sleeper->awaited);
}

static pthread_t start_sleeper(struct sleeper *sleeper)
{
    pthread_t thread = start_thread(await_as_sleeper, sleeper);

    wait_until_asleep(&sleeper->id);
    return thread;
}

/* The borrower's thread exits after its await, which would cancel a coroutine left with it. */
WorldTest(hand_over, a_borrower_sees_the_coroutine_of_another_thread_through, .loops = 2,
          .setting = "LEAT_SPIN=0")
{
    leat_future coroutine, gate, brief;
    struct sleeper borrower = {.awaited = &brief}, waiter = {.awaited = &coroutine};

    leat_submit(spare, leat_prep_promise(&gate));
    leat_submit(spare, leat_prep_promise(&brief));
    leat_submit(spare, leat_prep_coroutine(&coroutine, stay_on_one_thread, &gate));
    pthread_t first = start_sleeper(&borrower), second = start_sleeper(&waiter);
    require_eq(leat_fulfil(&brief, 0), 0);
    let_others_sleep();
    require_eq(leat_fulfil(&gate, 0), 0);
    join(first);
    join(second);
}

static int fulfil_on_spare(leat_loop *own, void *promise)
{
    return own == spare ? leat_fulfil(promise, 0) : 0;
}

/* A waiter that took the loop would keep it from the body that it is waiting for. */
WorldTest(hand_over, run_per_core_passes_a_loop_to_its_body_and_not_to_a_waiter, .loops = 2,
          .setting = "LEAT_SPIN=0")
{
    require_eq(leat_acquire(spare), 0);
    for (int round = 0; round < 20; round++) {
        leat_future promise;
        struct sleeper waiter = {.awaited = leat_submit(spare, leat_prep_promise(&promise))};
        pthread_t thread = start_sleeper(&waiter);
        require_eq(leat_run_per_core(world, fulfil_on_spare, &promise), 0);
        join(thread);
    }
}
