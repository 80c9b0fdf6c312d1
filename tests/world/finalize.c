/* leat_finalize. */
#include <pthread.h>
#include <stdatomic.h>

#include "tests/support/buffers.h"
#include "tests/support/process.h"

JOB_TEST(finalize, returns_on_no_rank_before_the_last_has_called_it, .fewest = 2, .actors = 5)
{
    _Atomic bool *last_has_called = me->shared;

    if (me->index == me->count - 1) {
        doze(10 * MS);
        *last_has_called = true;
    }
    CHECK_OK(finalize(me));
    CHECK(*last_has_called);
}

CONFORMANCE(finalize, keeps_serving_ranks_that_are_still_at_work, .actors = 2, .loops = 2,
            .needs = RANKS)
{
    char *data = fill(borrow(me, HUGE), HUGE, (uint64_t)me->index);
    struct actor second = *me;
    leat_future f;
    leat_key key;

    second.loop = leat_get_loop(me->world, 1);
    expose(me, 0, data, HUGE, LEAT_REMOTE_READ, &key);
    if (me->index == 0) {
        post_send(&second, &f, 1, 0, data, HUGE);
        CHECK_OK(finalize(me));
        CHECK_OK(leat_test(&f));
        return;
    }
    doze(5 * MS);
    CHECK_OK(perform(me, leat_prep_get(&f, &key, 0, data, HUGE)));
    CHECK(holds(data, HUGE, 0));
    recv_filled(me, leat_peer(0, 1), 0, HUGE);
    CHECK_OK(finalize(me));
}

CONFORMANCE(finalize, cancels_each_leftover_once, .actors = 3, .needs = RANKS)
{
    enum { SENDS = 150, COUNT = SENDS + 5 };
    struct counted *leftovers = borrow(me, COUNT * sizeof *leftovers), *rest = leftovers + SENDS;
    int next = (me->index + 1) % 3;
    char *data = borrow(me, LONG);

    for (int i = 0; i < SENDS; i++)
        leat_prep_send(&leftovers[i].future, next, 1, data, LONG);
    leat_prep_recv(&rest[0].future, next, 2, LEAT_EXACT, NULL, 0);
    leat_prep_recv(&rest[1].future, LEAT_ANY_PEER, 2, LEAT_EXACT, NULL, 0);
    leat_prep_probe(&rest[2].future, next, 2, LEAT_EXACT);
    leat_prep_send(&rest[3].future, me->index, 3, data, LONG);
    leat_prep_timer(&rest[4].future, LEAT_FOREVER);
    for (int i = 0; i < COUNT; i++)
        submit_counted(me, &leftovers[i]);
    CHECK_OK(finalize(me));
    for (int i = 0; i < COUNT; i++) {
        check_context("leftover %d", i);
        CHECK_EQ(leftovers[i].completions, 1);
        CHECK_EQ(leftovers[i].future.status, -ECANCELED);
    }
}

CONFORMANCE(finalize, ends_a_collective_that_the_others_never_joined, .actors = 3, .needs = RANKS)
{
    int64_t *data = borrow(me, LONG * sizeof *data);
    leat_future started = {0}, queued = {0};

    if (me->index == 0) {
        leat_submit(me->loop,
                    leat_prep_allreduce(&started, data, data, LONG, LEAT_INT64, LEAT_SUM));
        leat_submit(me->loop, leat_prep_barrier(&queued));
    }
    CHECK_OK(finalize(me));
    if (me->index != 0)
        return;
    CHECK_EQ(started.status, -ECANCELED);
    /* It may be cancelled itself, or find that the one before it has failed. */
    CHECK(queued.status == -ECANCELED || queued.status == -ECONNABORTED);
}

JOB_TEST(finalize, with_nothing_pending_aborts_the_collectives_that_wait_for_it, .actors = 4)
{
    leat_future f;

    if (me->index != 0)
        CHECK_EQ(perform(me, leat_prep_barrier(&f)), -ECONNABORTED);
    CHECK_OK(finalize(me));
}

/* Finalize may catch the message at any step, but the two ends must agree on what became of it. */
CONFORMANCE(finalize, lets_a_message_in_flight_either_arrive_or_be_cancelled, .actors = 2,
            .needs = RANKS, .bare = true)
{
    const size_t length = 4 * MIB;
    char *data = borrow(me, length);

    for (uint64_t round = 0; round < 4; round++) {
        leat_future f;
        join(me);
        if (round % 2)
            connect_all(me);
        if ((uint64_t)me->index == round / 2)
            post_send(me, &f, me->other, 1, fill(data, length, round), length);
        else
            post_recv(me, &f, me->other, 1, blank(data, length), length);
        CHECK_OK(finalize(me));

        int first = f.status;
        share(me, 0, &first, sizeof first);
        CHECK_EQ(f.status, first);
        CHECK(f.status == -ECANCELED || (f.status == 0 && holds(data, length, round)));
    }
}

static void on_lost(void *arg, int peer, int status)
{
    (void)arg;
    check_fail(HERE, "peer %d was reported lost with status %d", peer, status);
}

CONFORMANCE(finalize, of_one_rank_is_no_death_to_another, .actors = 5, .loops = 2, .needs = RANKS,
            .bare = true, .logged = true)
{
    leat_future *receives = borrow(me, 10 * sizeof *receives);

    for (int round = 0; round < 10; round++) {
        join(me);
        CHECK_OK(leat_acquire(leat_get_loop(me->world, 1)));
        /* These dial, so that finalize begins with connections at every stage of opening. */
        for (int i = 0; i < 10; i++) {
            leat_loop *loop = leat_get_loop(me->world, i % 2);
            leat_on_peer_lost(loop, on_lost, NULL);
            leat_prep_recv(&receives[i], leat_peer(i / 2, round % 2), 1, LEAT_EXACT, NULL, 0);
            leat_submit(loop, &receives[i]);
        }
        if (round % 3 == 0)
            meet(me);
        CHECK_OK(finalize(me));
        for (int i = 0; i < 10; i++)
            CHECK_EQ(receives[i].status, -ECANCELED);
    }
    CHECK_EQ(log_count("error"), 0);
}

/* Runs inside finalize on rank 1, and holds it up until rank 0 has left. */
static void dial_too_late(leat_future *timer, void *actor)
{
    struct actor *me = actor;
    _Atomic bool *flags = me->shared;

    flags[1] = true;
    while (!flags[0])
        doze(MS);
    leat_prep_recv(timer, leat_peer(0, 1), 1, LEAT_EXACT, NULL, 0);
    leat_submit(leat_get_loop(me->world, 1), timer);
    doze(10 * MS);
}

JOB_TEST(finalize, first_contact_with_a_rank_that_has_already_left_is_no_death, .actors = 2,
         .loops = 2)
{
    leat_loop *second = leat_get_loop(me->world, 1);
    _Atomic bool *flags = me->shared;
    leat_future timer;

    connect_all(me);
    CHECK_OK(leat_acquire(second));
    leat_on_peer_lost(second, on_lost, NULL);
    if (me->index == 1)
        leat_submit(me->loop, leat_then(leat_prep_timer(&timer, 5 * MS), dial_too_late, me));
    while (me->index == 0 && !flags[1])
        doze(MS);
    CHECK_OK(finalize(me));
    flags[me->index] = true;
}

CONFORMANCE(finalize, succeeds_with_every_link_full, .actors = 3, .needs = RANKS)
{
    enum { FLOOD = 3000 };
    leat_future *sends = borrow(me, FLOOD * sizeof *sends);
    char *data = borrow(me, MEDIUM);

    leat_on_peer_lost(me->loop, on_lost, NULL);
    for (int i = 0; i < FLOOD; i++)
        post_send(me, &sends[i], (me->index + 1 + i % 2) % 3, 1, data, MEDIUM);
    CHECK_OK(finalize(me));
    for (int i = 0; i < FLOOD; i++)
        CHECK(sends[i].status == 0 || sends[i].status == -ECANCELED);
}

static void use_a_world(struct actor *me, int owner)
{
    leat_future f;
    leat_key key;

    join(me);
    connect_all(me);
    expose(me, owner, buffer_in(me, POOL, HUGE), HUGE, LEAT_REMOTE_READ, &key);
    CHECK_OK(perform(me, leat_prep_get(&f, &key, 0, borrow(me, HUGE), HUGE)));
    post_send(me, &f, leat_peer(owner, 1), 1, NULL, 0);
    CHECK_GE(count_mappings("leat-"), 1);
    CHECK_OK(finalize(me));
}

CONFORMANCE(finalize, leaves_no_descriptor_mapping_or_thread, .actors = 3, .loops = 2,
            .needs = FORKED, .bare = true)
{
    /* Each part once first, since libuv's pipe and the unmap monitor last as long as the process.
     */
    for (int owner = 0; owner < 3; owner++)
        use_a_world(me, owner);

    int descriptors = count_descriptors(), mappings = count_mappings("leat-");
    int threads = count_threads();
    CHECK_EQ(mappings, 0);
    for (int round = 0; round < 3; round++) {
        use_a_world(me, round);
        CHECK_EQ(count_descriptors(), descriptors);
        CHECK_EQ(count_mappings("leat-"), mappings);
        CHECK_EQ(count_threads(), threads);
    }
}

static int finalize_from_inside(leat_loop *loop, void *world)
{
    (void)loop;
    return leat_finalize(world);
}

JOB_TEST(finalize, inside_a_callback_or_coroutine_gives_edeadlk_and_does_nothing, .actors = 2)
{
    leat_future f;

    CHECK_EQ(perform(me, leat_prep_call(&f, finalize_from_inside, me->world)), -EDEADLK);
    CHECK_EQ(perform(me, leat_prep_coroutine(&f, finalize_from_inside, me->world)), -EDEADLK);
    connect_all(me);
}

static void *expect_ebusy(void *world)
{
    CHECK_EQ(leat_finalize(world), -EBUSY);
    CHECK_ERROR("loop 1");
    return NULL;
}

JOB_TEST(finalize, gives_ebusy_and_does_nothing_while_another_thread_holds_a_loop, .actors = 1,
         .loops = 2, .layout = AS_THREADS)
{
    pthread_t thread;

    CHECK_OK(leat_acquire(leat_get_loop(me->world, 1)));
    CHECK_OK(leat_release(me->loop));
    CHECK_OK(pthread_create(&thread, NULL, expect_ebusy, me->world));
    CHECK_OK(pthread_join(thread, NULL));
    CHECK_OK(leat_acquire(me->loop));
    send_filled(me, 0, 1, TINY);
    recv_filled(me, 0, 1, TINY);
}

static void send_from_callback(leat_future *future, void *arg)
{
    struct actor *me = arg;
    struct counted *late = (struct counted *)me->shared + me->index;

    CHECK_EQ(future->status, -ECANCELED);
    leat_prep_send(&late->future, me->other, 1, NULL, 0);
    submit_counted(me, late);
}

JOB_TEST(finalize, ends_a_later_submit_with_eshutdown_and_no_callback, .actors = 2)
{
    const struct counted *late = (struct counted *)me->shared + me->index;
    leat_future timer;

    leat_submit(me->loop, leat_then(leat_prep_timer(&timer, LEAT_FOREVER), send_from_callback, me));
    CHECK_OK(finalize(me));
    CHECK_EQ(late->future.status, -ESHUTDOWN);
    CHECK_EQ(late->completions, 0);
}

static int receive_for_ever(leat_loop *loop, void *actor)
{
    return (int)leat_recv(loop, ((struct actor *)actor)->other, 1, NULL, 0);
}

JOB_TEST(finalize, lets_a_coroutine_that_waits_for_a_message_return, .actors = 2)
{
    leat_future coroutine;

    leat_submit(me->loop, leat_prep_coroutine(&coroutine, receive_for_ever, me));
    settle(me);
    CHECK_OK(finalize(me));
    CHECK_EQ(coroutine.status, -ECANCELED);
}
