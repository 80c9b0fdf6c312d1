/* LEAT_STALL_WARNING. */
#include <pthread.h>

#include "tests/support/buffers.h"

#define WATCHED .logged = true, .settings = {"LEAT_STALL_WARNING=20ms"}
#define SEVERAL_PERIODS (90 * MS)

/* Awaits it until the log has the text, and then cancels it. That takes one await, unless the
 * thread loses its core for so long that the wait is over before it has begun. */
static void stall_on(leat_future *f, const char *text)
{
    do
        CHECK_EQ(leat_await_for(f, SEVERAL_PERIODS), LEAT_PENDING);
    while (text && !log_count(text));
    leat_cancel(f);
    CHECK_EQ(leat_await(f), -ECANCELED);
}

static void send_from(struct actor *me, int from, uint64_t tag, size_t length)
{
    if (me->index == from)
        post_send(me, borrow(me, sizeof(leat_future)), 0, tag, borrow(me, length), length);
    settle(me);
}

/* Unlike an await, this never warns. */
static void poll_until_logged(struct actor *me, const char *text, int times)
{
    while (log_count(text) < times) {
        leat_poll(me->loop, 0);
        doze(MS);
    }
}

JOB_TEST(stall, a_thread_is_shown_the_mistyped_tag_once, .actors = 2, WATCHED)
{
    leat_future f;

    send_from(me, 1, 0x2b, 8);
    if (me->index != 0)
        return;
    stall_on(post_recv(me, &f, 1, 0x2a, NULL, 0), "receive");
    CHECK_GE(log_count("rank 0: warning: a thread has awaited this for 0.02 s:"), 1);
    CHECK_EQ(log_count("from rank 1, tag 0x2a: waits for a matching message"), 1);
    CHECK_EQ(log_count("unexpected: 8 bytes from rank 1, tag 0x2b: only the tag differs"), 1);
    CHECK_EQ(leat_recv(me->loop, 1, 0x2b, borrow(me, 8), 8), 8);
}

JOB_TEST(stall, the_nearest_messages_are_picked_from_a_crowd, .actors = 3, WATCHED)
{
    leat_future f;

    for (uint64_t tag = 0xff0; tag < 0xff6; tag++)
        send_from(me, 2, tag, 1);
    send_from(me, 1, 0xeeee, 2);
    send_from(me, 1, 0x11, 3);
    send_from(me, 1, 0x11, 3);
    send_from(me, 2, 0x10, LONG);
    if (me->index != 0)
        return;
    stall_on(leat_submit(me->loop, leat_prep_probe(&f, 1, 0x10, LEAT_EXACT)), "probe");
    CHECK_EQ(log_count("135000 bytes from rank 2, tag 0x10: only the peer differs"), 1);
    CHECK_EQ(log_count("tag 0x11, and 1 more like it: only the tag differs"), 1);
    CHECK_EQ(log_count("tag 0xeeee: only the tag differs"), 1);
    CHECK_EQ(log_count("tag 0xff0: the peer and the tag differ"), 1);
    CHECK_EQ(log_count("and 5 more, none of them nearer"), 1);
}

JOB_TEST(stall, a_group_shows_the_members_that_are_left, .actors = 1, WATCHED)
{
    leat_future done, recv, later, chain, all;
    leat_future *steps[] = {leat_prep_recv(&recv, 0, 0xa, LEAT_EXACT, NULL, 0),
                            leat_prep_send(&later, 0, 0xb, NULL, 0)};
    leat_future *members[] = {leat_prep_promise(&done), leat_prep_chain(&chain, steps, 2)};

    leat_fulfil(&done, 0);
    stall_on(leat_submit(me->loop, leat_prep_all(&all, members, 2)), "all of");
    CHECK_EQ(log_count("warning:   all of 2 members: waits for its members"), 1);
    CHECK_EQ(log_count("warning:     chain of 2 members"), 1);
    CHECK_EQ(log_count("warning:       receive of up to 0 bytes from rank 0, tag 0xa"), 1);
    CHECK_EQ(log_count("warning:         this loop has no unexpected message"), 1);
    CHECK_EQ(log_count("tag 0xb: waits for its turn"), 1);
    CHECK_EQ(log_count("promise"), 0);
}

JOB_TEST(stall, awaiting_any_shows_each_up_to_a_limit, .actors = 1, WATCHED)
{
    enum { COUNT = 50 };
    leat_future *futures[COUNT] = {NULL};

    for (int i = 1; i < COUNT; i++)
        futures[i] = leat_submit(me->loop, leat_prep_promise(borrow(me, sizeof(leat_future))));
    while (!log_count("promise"))
        CHECK_EQ(leat_await_any(futures, COUNT, SEVERAL_PERIODS), -ETIMEDOUT);
    CHECK_EQ(log_count("has awaited any of these"), 1);
    CHECK_EQ(log_count("promise: waits for leat_fulfil"), 32);
    CHECK_EQ(log_count("and more"), 1);
}

JOB_TEST(stall, a_collective_names_the_rank_that_it_waits_for, .actors = 2, WATCHED)
{
    leat_future f;

    if (me->index == 1)
        poll_until_logged(me, "from rank 1", 1);
    CHECK_OK(perform(me, leat_prep_barrier(&f)));
    CHECK_EQ(log_count("rank 0: warning:   barrier: waits for the other ranks"), 1);
    CHECK_EQ(log_count("rank 0: warning:     its step needs a message from rank 1"), 1);
}

static int receive_twice(leat_loop *loop, void *arg)
{
    (void)arg;
    CHECK_OK(leat_recv(loop, 0, 0x2a, NULL, 0));
    return (int)leat_recv(loop, 0, 0x2a, NULL, 0);
}

JOB_TEST(stall, a_mistyped_handler_is_named_in_a_stall_and_at_the_end, .actors = 2, WATCHED)
{
    leat_future f;

    if (me->index == 1)
        CHECK_OK(perform(me, leat_prep_message(&f, 0, 6, "x", 1)));
    settle(me);
    if (me->index == 0)
        stall_on(
            leat_submit(me->loop, leat_prep_promise(&f)),
            "handler 6 is not set, so active messages for it, the first from rank 1, are waiting");
    meet(me);
    CHECK_OK(finalize(me));
    CHECK(me->index == 1 || log_count("for it, the first from rank 1, are dropped") == 1);
}

JOB_TEST(stall, finalize_names_the_rank_that_it_waits_for, .actors = 2, WATCHED)
{
    connect_all(me);
    if (me->index == 1) {
        poll_until_logged(me, "rank 0: warning: leat_finalize has awaited this for 0.02 s:", 1);
        poll_until_logged(me, "from rank 1", 1);
    }
    CHECK_OK(finalize(me));
}

JOB_TEST(stall, a_coroutine_warns_once_for_each_stall, .actors = 1, WATCHED)
{
    const char *hint = "tag 0x2b: only the tag differs";
    leat_future coroutine;

    send_from(me, 0, 0x2b, 1);
    leat_submit(me->loop, leat_prep_coroutine(&coroutine, receive_twice, NULL));
    for (int stalls = 1; stalls <= 2; stalls++) {
        poll_until_logged(me, hint, stalls);
        linger(me, SEVERAL_PERIODS);
        CHECK_EQ(log_count(hint), stalls);
        CHECK_EQ(log_count("a coroutine has awaited this"), stalls);
        CHECK_OK(leat_send(me->loop, 0, 0x2a, NULL, 0));
    }
    CHECK_OK(leat_await(&coroutine));
}

JOB_TEST(stall, a_crowd_of_coroutines_does_not_fill_the_log, .actors = 1, .logged = true,
         .settings = {"LEAT_STALL_WARNING=500ms"})
{
    for (int i = 0; i < 60; i++)
        leat_submit(me->loop,
                    leat_prep_coroutine(borrow(me, sizeof(leat_future)), receive_twice, NULL));
    poll_until_logged(me, "more awaits have stalled than are shown", 1);
    CHECK_IN(log_count("a coroutine has awaited"), 16, 59);
    for (int i = 0; i < 120; i++)
        CHECK_OK(leat_send(me->loop, 0, 0x2a, NULL, 0));
    while (leat_pending(me->loop))
        leat_poll(me->loop, 0);
}

static int await_arg(leat_loop *loop, void *future)
{
    (void)loop;
    return leat_await(future);
}

JOB_TEST(stall, a_deadlock_is_still_refused_at_once, .actors = 1, WATCHED)
{
    leat_future f;

    CHECK_EQ(perform(me, leat_prep_coroutine(&f, await_arg, &f)), -EDEADLK);
    CHECK_EQ(log_count("a coroutine has awaited"), 0);
}

static void *await_in_thread(void *future)
{
    CHECK_EQ(leat_await(future), -ECANCELED);
    return NULL;
}

/* Returns once the thread has warned, without having polled. */
static pthread_t stall_another_thread(struct actor *me, leat_future *f)
{
    pthread_t thread;

    send_from(me, 0, 0x2b, 1);
    CHECK_OK(pthread_create(&thread, NULL, await_in_thread, post_recv(me, f, 0, 0x2a, NULL, 0)));
    while (!log_count("receive on a loop that this thread does not hold"))
        doze(MS);
    CHECK_EQ(log_count("tag 0x2a"), 0);
    return thread;
}

JOB_TEST(stall, the_holder_reports_for_another_thread, .actors = 1, WATCHED)
{
    leat_future f;
    pthread_t thread = stall_another_thread(me, &f);

    poll_until_logged(me, "tag 0x2b: only the tag differs", 1);
    CHECK_EQ(log_count("a thread elsewhere has awaited this"), 1);
    CHECK_OK(leat_cancel(&f));
    pthread_join(thread, NULL);
}

JOB_TEST(stall, an_await_that_ends_in_time_is_silent, .actors = 1, .logged = true,
         .settings = {"LEAT_STALL_WARNING=3600"})
{
    leat_future timer, coroutine;

    leat_submit(me->loop, leat_prep_timer(&timer, 20 * MS));
    CHECK_OK(perform(me, leat_prep_coroutine(&coroutine, await_arg, &timer)));
    stall_on(leat_submit(me->loop, leat_prep_promise(&timer)), NULL);
    CHECK_EQ(log_count("awaited"), 0);
}

JOB_TEST(stall, it_is_off_by_default, .actors = 1, .logged = true)
{
    leat_future f;

    stall_on(post_recv(me, &f, 0, 1, NULL, 0), NULL);
    CHECK_EQ(log_count("awaited"), 0);
}
