/* Races between threads, repeated. With no spinning every wait is a sleep, so a lost wake-up shows
 * as a hang. */
#include <sched.h>

#include "tests/runtime/fixture.h"

#define StressTest(name) WorldTest(stress, name, .loops = 2, .setting = "LEAT_SPIN=0")

enum { THREADS = 4, ROUNDS = 1500 };

static void (*job)(void *number);
static _Atomic int working;
static int total; /* not atomic: only the holder of the moment may touch it */

static void work_then_stop(void *number)
{
    job(number);
    if (--working == 0)
        leat_stop(loop);
}

/* Runs loop 0 until `count` threads have each done the job. */
static void serve(int count, void (*each)(void *number))
{
    pthread_t threads[THREADS];

    job = each;
    working = count;
    for (int i = 0; i < count; i++)
        threads[i] = start_thread(work_then_stop, NUMBER(i));
    require_eq(leat_run(loop), 0);
    for (int i = 0; i < count; i++)
        join(threads[i]);
}

static void dawdle(uint64_t *state)
{
    for (volatile uint64_t left = random_below(state, 2000); left; left--)
        continue;
}

static int add_one(leat_loop *own, void *arg)
{
    (void)own, (void)arg;
    return ++total;
}

static void add_through(leat_loop *target)
{
    for (int i = 0; i < ROUNDS; i++) {
        leat_future *f = malloc(sizeof *f);
        require_eq(leat_await(leat_submit(target, leat_prep_call(f, add_one, NULL))), 0);
        require(f->length > (size_t)i);
        free(f);
    }
}

static void add_through_held_loop(void *number)
{
    (void)number;
    add_through(loop);
}

StressTest(every_submit_wakes_the_holder_and_every_completion_its_waiter)
{
    serve(THREADS, add_through_held_loop);
    require_eq(total, THREADS * ROUNDS);
}

static void add_through_free_loop(void *number)
{
    (void)number;
    add_through(spare);
}

StressTest(waiters_share_a_loop_that_nobody_holds)
{
    serve(THREADS, add_through_free_loop);
    require_eq(total, THREADS * ROUNDS);
}

static void add_or_snatch(void *number)
{
    if (number) {
        add_through(spare);
        return;
    }
    while (working > 1) {
        if (leat_acquire(spare) == 0)
            require_eq(leat_release(spare), 0);
        sched_yield();
    }
}

StressTest(waiters_get_through_although_a_thread_keeps_taking_the_loop)
{
    serve(THREADS, add_or_snatch);
    require_eq(total, (THREADS - 1) * ROUNDS);
}

static int next_of[THREADS];

static int check_turn(leat_loop *own, void *ticket)
{
    (void)own;
    require_eq((intptr_t)ticket / THREADS, next_of[(intptr_t)ticket % THREADS]++);
    return 0;
}

static void flood(void *number)
{
    leat_future *f = malloc(ROUNDS * sizeof *f);

    for (int i = 0; i < ROUNDS; i++) {
        leat_submit(loop,
                    leat_prep_call(&f[i], check_turn, NUMBER(i * THREADS + (intptr_t)number)));
        require(leat_pending(loop) < (size_t)2 * THREADS * ROUNDS);
    }
    for (int i = 0; i < ROUNDS; i++)
        require_eq(leat_await(&f[i]), 0);
    free(f);
}

StressTest(each_threads_submits_keep_their_order)
{
    serve(THREADS, flood);
    require_eq(counter("loop.remote_submits"), THREADS * ROUNDS);
}

/* Each cancel may be too late, and none may hit the timer that takes the same storage next. */
static void cancel_then_reuse(void *number)
{
    uint64_t state = (uintptr_t)number;
    leat_future f;

    for (int i = 0; i < ROUNDS; i++) {
        leat_submit(loop, call_returning(&f, 0));
        dawdle(&state);
        int outlook = leat_cancel(&f), status = leat_await(&f);
        require(status == 0 || (status == -ECANCELED && outlook != -EALREADY));
        require_eq(run(leat_prep_timer(&f, 0)), 0);
    }
}

StressTest(a_cancel_hits_only_the_submission_that_it_was_meant_for)
{
    serve(THREADS, cancel_then_reuse);
}

static pthread_barrier_t line;
static leat_future contested;
static int answers[2];

static void fulfil_or_cancel(void *number)
{
    uint64_t state = (uintptr_t)number;

    for (int i = 0; i < ROUNDS; i++) {
        if (!number)
            new_promise(&contested);
        pthread_barrier_wait(&line);
        dawdle(&state);
        answers[(intptr_t)number] = number ? leat_cancel(&contested) : leat_fulfil(&contested, 1);
        pthread_barrier_wait(&line);
        if (number)
            continue;
        require_eq(leat_await(&contested), answers[0] == 0 ? 0 : -ECANCELED);
        require(answers[0] == 0 || (answers[0] == -EALREADY && answers[1] != -EALREADY));
    }
}

StressTest(of_a_fulfil_and_a_cancel_from_two_threads_exactly_one_wins)
{
    pthread_barrier_init(&line, NULL, 2);
    serve(2, fulfil_or_cancel);
}

static void fulfil_each_round(void *arg)
{
    uint64_t state = 1;

    (void)arg;
    for (int i = 0; i < ROUNDS; i++) {
        pthread_barrier_wait(&line);
        dawdle(&state);
        answers[0] = leat_fulfil(&contested, 1);
        pthread_barrier_wait(&line);
    }
}

StressTest(a_fulfil_may_race_the_holders_submit_and_cancel)
{
    uint64_t state = 2;

    pthread_barrier_init(&line, NULL, 2);
    pthread_t thread = start_thread(fulfil_each_round, NULL);
    for (int i = 0; i < ROUNDS; i++) {
        leat_prep_promise(&contested);
        pthread_barrier_wait(&line);
        dawdle(&state);
        int outlook = leat_cancel(leat_submit(loop, &contested));
        require_eq(leat_await(&contested), outlook == 0 ? -ECANCELED : 0);
        pthread_barrier_wait(&line);
        require_eq(answers[0], outlook == 0 ? -EALREADY : 0);
    }
    join(thread);
}

static int call_across(leat_loop *own, void *arg)
{
    leat_loop *other = own == loop ? spare : loop;
    uint64_t state = (uintptr_t)arg;

    for (int i = 0; i < ROUNDS; i++) {
        leat_future f;
        leat_submit(other, call_returning(&f, i));
        while (leat_await_for(&f, i % 2 ? LEAT_FOREVER : (int64_t)random_below(&state, 20 * US)))
            continue;
        require_eq(f.length, i);
    }
    return 0;
}

static int call_across_in_several_coroutines(leat_loop *own, void *arg)
{
    leat_future all, a, b;

    (void)arg;
    leat_prep_coroutine(&a, call_across, NUMBER(1));
    leat_prep_coroutine(&b, call_across, NUMBER(2));
    return leat_await(leat_submit(own, leat_prep_all(&all, MEMBERS(&a, &b))));
}

StressTest(coroutines_of_two_threads_await_each_others_loops)
{
    require_eq(leat_run_per_core(world, call_across_in_several_coroutines, NULL), 0);
}

static void stop_each_round(void *arg)
{
    (void)arg;
    for (int i = 0; i < ROUNDS; i++) {
        pthread_barrier_wait(&line);
        leat_stop(loop);
    }
}

StressTest(no_stop_is_lost)
{
    pthread_barrier_init(&line, NULL, 2);
    pthread_t thread = start_thread(stop_each_round, NULL);
    for (int i = 0; i < ROUNDS; i++) {
        pthread_barrier_wait(&line);
        require_eq(leat_run(loop), 0);
    }
    join(thread);
}

StressTest(an_armed_loop_misses_no_submit)
{
    pthread_t thread = start_thread(add_through_held_loop, NULL);

    while (total < ROUNDS) {
        if (leat_arm(loop) == 0)
            require(readable(leat_loop_fd(loop), 10000 * MS));
        require(leat_poll(loop, 0) >= 0);
    }
    join(thread);
}
