/* leat_run_per_core. */
#include <hwloc.h>
#include <pthread.h>
#include <sched.h>

#include "tests/support/buffers.h"

enum { LOOPS = 3 };

#define ONE_RANK .actors = 1, .loops = LOOPS, .layout = AS_THREADS

struct sighting {
    int runs;
    pthread_t thread;
    cpu_set_t affinity;
};

static int look_around(leat_loop *loop, void *sightings)
{
    struct sighting *sighting = (struct sighting *)sightings + leat_loop_index(loop);

    sighting->runs++;
    sighting->thread = pthread_self();
    CHECK_OK(sched_getaffinity(0, sizeof sighting->affinity, &sighting->affinity));
    CHECK_EQ(leat_acquire(loop), -EALREADY);
    return 0;
}

JOB_TEST(per_core, runs_the_body_once_on_each_loop_with_the_caller_on_loop_zero, ONE_RANK)
{
    struct sighting sightings[LOOPS] = {0};

    for (int run = 1; run <= 2; run++) {
        CHECK_OK(leat_run_per_core(me->world, look_around, sightings));
        CHECK(pthread_equal(sightings[0].thread, pthread_self()));
        for (int i = 0; i < LOOPS; i++) {
            CHECK_EQ(sightings[i].runs, run);
            CHECK(!pthread_equal(sightings[i].thread, sightings[(i + 1) % LOOPS].thread));
        }
    }
}

/* Hardware threads of one core count once. */
static int count_cores(const cpu_set_t *allowed)
{
    hwloc_topology_t topology;
    int count = 0;

    CHECK(hwloc_topology_init(&topology) == 0 && hwloc_topology_load(topology) == 0);
    for (hwloc_obj_t core = NULL;
         (core = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_CORE, core));)
        count += CPU_ISSET(hwloc_bitmap_first(core->cpuset), allowed) != 0;
    hwloc_topology_destroy(topology);
    return count;
}

JOB_TEST(per_core, pins_loops_apart_and_gives_the_caller_its_affinity_back, ONE_RANK)
{
    struct sighting sightings[LOOPS] = {0};
    cpu_set_t before, after, common;

    CHECK_OK(sched_getaffinity(0, sizeof before, &before));
    CHECK_OK(leat_run_per_core(me->world, look_around, sightings));
    CHECK_OK(sched_getaffinity(0, sizeof after, &after));
    CHECK(CPU_EQUAL(&before, &after));
    if (count_cores(&before) < 2)
        check_skip("there is only one core to pin to");
    CPU_AND(&common, &sightings[0].affinity, &sightings[1].affinity);
    CHECK_EQ(CPU_COUNT(&common), 0);
}

JOB_TEST(per_core, stays_within_the_callers_affinity, ONE_RANK)
{
    struct sighting sightings[LOOPS] = {0};
    cpu_set_t only;

    CPU_ZERO(&only);
    CPU_SET(sched_getcpu(), &only);
    CHECK_OK(sched_setaffinity(0, sizeof only, &only));
    CHECK_OK(leat_run_per_core(me->world, look_around, sightings));
    for (int i = 0; i < LOOPS; i++)
        CHECK(CPU_EQUAL(&sightings[i].affinity, &only));
}

JOB_TEST(per_core, leaves_each_loop_held_as_it_was, ONE_RANK)
{
    struct sighting sightings[LOOPS] = {0};

    CHECK_OK(leat_acquire(leat_get_loop(me->world, 2)));
    CHECK_OK(leat_run_per_core(me->world, look_around, sightings));
    CHECK_EQ(leat_acquire(me->loop), -EALREADY);
    CHECK_OK(leat_acquire(leat_get_loop(me->world, 1)));
    CHECK_EQ(leat_acquire(leat_get_loop(me->world, 2)), -EALREADY);
}

/* Loop 2 fails at once. Loop 1 fails only after two timers on loop 2, by when that body is over. */
static int fail_in_turn(leat_loop *loop, void *world)
{
    leat_future f;

    if (leat_loop_index(loop) == 2) {
        CHECK_OK(leat_send(loop, leat_peer(0, 1), 1, NULL, 0));
        return -EDOM;
    }
    if (leat_loop_index(loop) == 0)
        return 7;
    CHECK_OK(leat_recv(loop, leat_peer(0, 2), 1, NULL, 0));
    for (int i = 0; i < 2; i++)
        CHECK_OK(leat_await(leat_submit(leat_get_loop(world, 2), leat_prep_timer(&f, MS))));
    return -EILSEQ;
}

JOB_TEST(per_core, returns_the_first_error_and_names_its_loop, ONE_RANK)
{
    CHECK_EQ(leat_run_per_core(me->world, fail_in_turn, me->world), -EDOM);
    CHECK_ERROR("loop 2");
}

static int send_to_nobody(leat_loop *loop, void *arg)
{
    (void)arg;
    return leat_loop_index(loop) == 1 ? leat_send(loop, 77, 1, NULL, 0) : 0;
}

JOB_TEST(per_core, keeps_the_cause_of_a_bodys_error, ONE_RANK)
{
    CHECK_EQ(leat_run_per_core(me->world, send_to_nobody, NULL), -EINVAL);
    CHECK_ERROR("no such peer");
}

struct parcel {
    leat_future send;
    char out[HUGE], in[HUGE];
};

static int send_and_leave(leat_loop *loop, void *arg)
{
    struct parcel *parcel = arg;
    leat_future pause;

    if (leat_loop_index(loop) == 0)
        leat_submit(loop, leat_prep_send(&parcel->send, leat_peer(0, 1), 1, parcel->out, HUGE));
    if (leat_loop_index(loop) != 1)
        return 0;
    CHECK_OK(leat_await(leat_submit(loop, leat_prep_timer(&pause, 5 * MS))));
    return (int)leat_recv(loop, 0, 1, parcel->in, HUGE);
}

JOB_TEST(per_core, polls_a_loop_whose_body_has_returned, ONE_RANK,
         .settings = {"LEAT_SHM_DIRECT=none"})
{
    struct parcel *parcel = borrow(me, sizeof *parcel);

    fill(parcel->out, HUGE, 1);
    CHECK_OK(leat_run_per_core(me->world, send_and_leave, parcel));
    CHECK(holds(parcel->in, HUGE, 1));
}

static int wait_for_ever(leat_loop *loop, void *arg)
{
    (void)arg;
    return (int)leat_recv(loop, LEAT_ANY_PEER, 1, NULL, 0);
}

static int leave_a_coroutine(leat_loop *loop, void *futures)
{
    leat_future *f = (leat_future *)futures + leat_loop_index(loop);

    leat_submit(loop, leat_prep_coroutine(f, wait_for_ever, NULL));
    leat_yield(loop);
    return 0;
}

JOB_TEST(per_core, cancels_coroutines_left_on_the_other_threads, ONE_RANK)
{
    leat_future *futures = borrow(me, LOOPS * sizeof *futures);

    CHECK_OK(leat_run_per_core(me->world, leave_a_coroutine, futures));
    CHECK_EQ(leat_test(&futures[0]), LEAT_PENDING);
    for (int i = 1; i < LOOPS; i++)
        CHECK_EQ(leat_test(&futures[i]), -ECANCELED);
}

static int send_parcel(leat_loop *loop, void *parcel)
{
    return leat_send(loop, 0, 2, ((struct parcel *)parcel)->out, HUGE);
}

static int leave_a_sender(leat_loop *loop, void *arg)
{
    struct parcel *parcel = arg;
    leat_future probe;

    if (leat_loop_index(loop) == 0)
        return leat_await(
            leat_submit(loop, leat_prep_probe(&probe, leat_peer(0, 1), 2, LEAT_EXACT)));
    if (leat_loop_index(loop) == 1)
        leat_submit(loop, leat_prep_coroutine(&parcel->send, send_parcel, parcel));
    return 0;
}

/* Without direct access, an announced send is cancelled only once its receiver has answered. */
JOB_TEST(per_core, polls_every_loop_until_a_coroutine_left_in_mid_transfer_has_ended, ONE_RANK,
         .settings = {"LEAT_SHM_DIRECT=none"})
{
    struct parcel *parcel = borrow(me, sizeof *parcel);

    for (int round = 0; round < 10; round++) {
        CHECK_OK(leat_run_per_core(me->world, leave_a_sender, parcel));
        CHECK_EQ(leat_test(&parcel->send), -ECANCELED);
    }
}

static int run_nested(leat_loop *loop, void *world)
{
    (void)loop;
    return leat_run_per_core(world, run_nested, world);
}

JOB_TEST(per_core, refuses_null_and_nesting, ONE_RANK)
{
    CHECK_EQ(leat_run_per_core(me->world, NULL, NULL), -EINVAL);
    CHECK_EQ(leat_run_per_core(NULL, run_nested, NULL), -EINVAL);
    CHECK_EQ(leat_run_per_core(me->world, run_nested, me->world), -EDEADLK);
}

/* Every loop sends to every loop of the job, and then sums with those of its own index. */
static int talk_to_all(leat_loop *loop, void *world)
{
    int index = leat_loop_index(loop), self = leat_peer(leat_rank(world), index);
    int ranks = leat_ranks(world), peers = ranks * LOOPS;
    char *out = leat_alloc(loop, LONG, LEAT_HOST), *in = leat_alloc(loop, LONG, LEAT_HOST);
    leat_future sends[MAX_ACTORS * LOOPS], f;
    int32_t sum = index + 1;

    CHECK(out && in);
    fill(out, LONG, (uint64_t)self);
    for (int i = 0; i < peers; i++)
        leat_submit(loop, leat_prep_send(&sends[i], leat_peer(i / LOOPS, i % LOOPS), 1, out, LONG));
    for (int i = 0; i < peers; i++) {
        int peer = leat_peer(i / LOOPS, i % LOOPS);
        CHECK_EQ(leat_recv(loop, peer, 1, in, LONG), LONG);
        CHECK(holds(in, LONG, (uint64_t)peer));
    }
    for (int i = 0; i < peers; i++)
        CHECK_OK(leat_await(&sends[i]));
    leat_prep_allreduce(&f, &sum, &sum, 1, LEAT_INT32, LEAT_SUM);
    CHECK_OK(leat_await(leat_submit(loop, &f)));
    CHECK_EQ(sum, (index + 1) * ranks);
    return 0;
}

CONFORMANCE(per_core, every_loop_reaches_every_other_and_collectives_stay_within_an_index,
            .actors = 3, .loops = LOOPS, .needs = RANKS)
{
    CHECK_OK(leat_run_per_core(me->world, talk_to_all, me->world));
}
