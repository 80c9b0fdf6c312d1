/* Several worlds in one process. */
#include "tests/support/buffers.h"

static struct actor second_world(const struct actor *me)
{
    struct actor twin = *me;

    twin.loans = NULL;
    join(&twin);
    return twin;
}

static void end_second_world(struct actor *twin)
{
    CHECK_OK(finalize(twin));
    return_loans(twin);
}

JOB_TEST(worlds, keep_their_messages_apart, .actors = 2)
{
    struct actor twin = second_world(me);

    if (me->index == 0) {
        send_filled(me, 1, 1, TINY);
        send_filled(&twin, 1, 1, MEDIUM);
    } else {
        recv_filled(&twin, LEAT_ANY_PEER, 1, MEDIUM);
        recv_filled(me, LEAT_ANY_PEER, 1, TINY);
    }
    end_second_world(&twin);
}

JOB_TEST(worlds, an_await_in_one_moves_the_other_too, .actors = 2,
         .settings = {"LEAT_SHM_DIRECT=none", "LEAT_SPIN=0"})
{
    struct actor twin = second_world(me);
    leat_future f;

    if (me->index == 0) {
        post_send(&twin, &f, 1, 1, fill(borrow(me, HUGE), HUGE, 1), HUGE);
        recv_filled(me, 1, 2, 0);
        CHECK_OK(leat_test(&f));
    } else {
        recv_filled(&twin, 0, 1, HUGE);
        send_filled(me, 0, 2, 0);
    }
    end_second_world(&twin);
}

JOB_TEST(worlds, finalizing_one_leaves_the_others_futures_and_memory, .actors = 2)
{
    struct actor twin = second_world(me);
    char *data = fill(buffer_in(me, POOL, LONG), LONG, 1);
    leat_future f;

    connect_all(&twin);
    post_send(me, &f, me->other, 1, data, LONG);
    end_second_world(&twin);
    CHECK_EQ(leat_test(&f), LEAT_PENDING);
    meet(me);
    recv_filled(me, me->other, 1, LONG);
    CHECK_OK(leat_await(&f));
}

JOB_TEST(worlds, pool_memory_of_one_is_plain_memory_to_the_other, .actors = 2)
{
    struct actor twin = second_world(me);
    char *foreign = buffer_in(&twin, POOL, HUGE);

    /* At the same offset of this world's pool lie other bytes. */
    blank(buffer_in(me, POOL, HUGE), HUGE);
    if (me->index == 0)
        CHECK_OK(leat_send(me->loop, 1, 1, fill(foreign, HUGE, 1), HUGE));
    else
        CHECK_EQ(leat_recv(me->loop, 0, 1, foreign, HUGE), HUGE);
    CHECK(holds(foreign, HUGE, 1));
    end_second_world(&twin);
}

JOB_TEST(worlds, threads_make_use_and_end_their_own_again_and_again, .actors = 4,
         .layout = AS_THREADS, .bare = true)
{
    for (uint64_t round = 0; round < 10; round++) {
        leat_future f;
        join(me);
        char *data = fill(buffer_in(me, POOL, LONG), LONG, round);
        post_send(me, &f, (me->index + 1) % 4, round, data, LONG);
        recv_filled(me, (me->index + 3) % 4, round, LONG);
        CHECK_OK(leat_await(&f));
        CHECK_OK(finalize(me));
    }
}
