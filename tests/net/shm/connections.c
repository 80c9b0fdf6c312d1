/* What a loop spends follows the peers that it uses. */
#include <poll.h>

#include "net/endpoint.h"
#include "tests/support/buffers.h"
#include "tests/support/process.h"

JOB_TEST(connections, open_only_on_first_use, .actors = 6, .needs = FORKED)
{
    int descriptors = count_descriptors();

    settle(me);
    CHECK_EQ(counter(me, "net.peers"), 0);
    CHECK_EQ(count_mappings("leat-ring"), 0);
    meet(me);
    if (me->index == 0)
        send_filled(me, 1, 1, LONG);
    if (me->index == 1)
        recv_filled(me, LEAT_ANY_PEER, 1, LONG);
    settle(me);
    CHECK_EQ(counter(me, "net.peers"), me->index < 2);
    CHECK_EQ(count_mappings("leat-ring") > 0, me->index < 2);
    CHECK_LE(count_descriptors() - descriptors, me->index < 2 ? 2 : 0);
}

JOB_TEST(connections, a_short_first_send_completes_before_the_peer_has_ever_polled, .actors = 2)
{
    if (me->index == 0)
        send_filled(me, 1, 1, MEDIUM);
    meet_idle(me);
    if (me->index == 1)
        recv_filled(me, 0, 1, MEDIUM);
}

/* The first share of credit covers one message, so the second send looks for the peer's hello. */
JOB_TEST(connections, a_send_short_of_credit_leaves_an_armed_loop_readable, .actors = 2,
         .settings = {"LEAT_UNEXPECTED_LIMIT=20K"})
{
    const size_t length = 4 * KIB;
    struct counted *second = borrow(me, sizeof *second);

    if (me->index == 1) {
        meet_idle(me);
        recv_filled(me, 0, 1, length);
        linger(me, MS);
        meet_idle(me);
        meet_idle(me);
        recv_filled(me, 0, 2, length);
        return;
    }
    send_filled(me, 1, 1, length);
    while (leat_arm(me->loop) != 0)
        leat_poll(me->loop, 0);
    meet_idle(me);
    meet_idle(me);
    leat_prep_send(&second->future, 1, 2, fill(borrow(me, length), length, 2), length);
    submit_counted(me, second);
    CHECK_EQ(poll(&(struct pollfd){.fd = leat_loop_fd(me->loop), .events = POLLIN}, 1, 0), 1);
    meet_idle(me);
    CHECK_OK(await_counted(me, second));
}

JOB_TEST(connections, a_lost_peer_leaves_no_descriptor_or_mapping, .actors = 2, .needs = FORKED)
{
    int descriptors = count_descriptors(), mappings = count_mappings("memfd:");

    meet_idle(me);
    connect_all(me);
    if (me->index == 1)
        die(me);
    CHECK_EQ(leat_recv(me->loop, 1, 1, NULL, 0), -ECONNRESET);
    CHECK_LE(count_descriptors(), descriptors);
    CHECK_LE(count_mappings("memfd:"), mappings);
}

JOB_TEST(rings, a_quiet_one_is_retired_and_still_heard_by_a_loop_that_never_sleeps, .actors = 2)
{
    leat_future f;

    connect_all(me);
    for (uint64_t round = 0; round < 20; round++) {
        uint64_t retired = counter(me, "shm.rings_retired");
        if (me->index == 0) {
            meet_idle(me);
            send_filled(me, 1, round, TINY);
            meet_idle(me);
            continue;
        }
        while (round > 0 && counter(me, "shm.rings_retired") == retired)
            CHECK_GE(leat_poll(me->loop, 0), 0);
        post_recv(me, &f, 0, round, borrow(me, TINY), TINY);
        meet_idle(me);
        while (leat_test(&f) == LEAT_PENDING)
            CHECK_GE(leat_poll(me->loop, 0), 0);
        CHECK_OK(leat_test(&f));
        meet_idle(me);
    }
}

JOB_TEST(rings, a_burst_to_a_sleeper_rings_once, .actors = 2)
{
    connect_all(me);
    settle(me);
    meet_idle(me);
    while (me->index == 1 && leat_arm(me->loop) != 0)
        leat_poll(me->loop, 0);
    meet_idle(me);

    uint64_t before = counter(me, "shm.doorbells");
    for (uint64_t tag = 0; me->index == 0 && tag < 100; tag++)
        send_filled(me, 1, tag, TINY);
    CHECK_EQ(counter(me, "shm.doorbells") - before, me->index == 0);
    meet_idle(me);
}

static struct endpoint *endpoint_to_other(struct actor *me)
{
    const struct recent_endpoint *recent = endpoint_recent(me->loop->net, me->other);

    CHECK_EQ(recent->peer, me->other);
    return recent->endpoint;
}

JOB_TEST(rings, data_for_no_transfer_ends_the_link, .actors = 2, .logged = true)
{
    connect_all(me);
    settle(me);
    meet_idle(me);
    if (me->index == 0) {
        struct frame frame = {.type = FRAME_DATA, .ticket = 1, .length = 1, .word = 7};
        CHECK(endpoint_send(endpoint_to_other(me), frame, "x"));
    }
    CHECK_EQ(leat_recv(me->loop, me->other, 1, NULL, 0), me->index ? -EPROTO : -ECONNRESET);
    CHECK_EQ(finalize(me), -ECONNABORTED);
}

JOB_TEST(rings, more_retired_ones_than_bells_are_each_heard, .actors = 1, .loops = 70)
{
    for (int round = 0; round < 3; round++) {
        for (int i = 69; i > 0; i--) {
            int word = 100 * round + i, heard = 0;
            CHECK_OK(leat_send(leat_get_loop(me->world, i), 0, 1, &word, sizeof word));
            CHECK_EQ(leat_recv(me->loop, LEAT_ANY_PEER, 1, &heard, sizeof heard), sizeof heard);
            CHECK_EQ(heard, word);
        }
        for (uint64_t before = counter(me, "shm.rings_retired");
             counter(me, "shm.rings_retired") == before;)
            CHECK_GE(leat_poll(me->loop, 0), 0);
    }
}

JOB_TEST(rings, a_busy_peer_does_not_starve_a_quiet_one, .actors = 3)
{
    leat_future f;

    connect_all(me);
    if (me->index == 0)
        post_recv(me, &f, 2, 1, NULL, 0);
    meet_idle(me);
    for (int i = 0; me->index == 1 && i < 400; i++)
        send_filled(me, 0, 1, 0);
    meet_idle(me);
    if (me->index == 2)
        send_filled(me, 0, 1, 0);
    meet_idle(me);
    for (int polls = 0; me->index == 0 && leat_test(&f) == LEAT_PENDING; polls++) {
        CHECK_LE(polls, 10);
        CHECK_IN(leat_poll(me->loop, 4), 0, 4);
    }
}

JOB_TEST(rings, what_follows_the_last_receive_waits_a_round_for_the_next, .actors = 2)
{
    leat_future f;

    connect_all(me);
    settle(me);
    meet_idle(me);
    for (uint64_t tag = 0; me->index == 1 && tag < 10; tag++)
        send_filled(me, 0, tag, 500);
    meet_idle(me);

    uint64_t before = counter(me, "net.unexpected");
    for (uint64_t tag = 0; me->index == 0 && tag < 10; tag++) {
        post_recv(me, &f, 1, tag, borrow(me, 500), 500);
        while (leat_test(&f) == LEAT_PENDING)
            CHECK_GE(leat_poll(me->loop, 0), 0);
    }
    CHECK_EQ(counter(me, "net.unexpected"), before);
}

/* Rank 0 rallies until it is told to stop, and rank 1 until it hears so. */
static int rally(leat_loop *loop, void *arg)
{
    const bool *stop = arg;

    for (bool last = false; !last;) {
        last = stop && *stop;
        if (stop)
            CHECK_OK(leat_send(loop, 1, 1, &last, sizeof last));
        CHECK_EQ(leat_recv(loop, stop ? 1 : 0, 1, &last, sizeof last), sizeof last);
        if (!stop)
            CHECK_OK(leat_send(loop, 0, 1, &last, sizeof last));
    }
    return 0;
}

static int stop_after_timers(leat_loop *loop, void *stop)
{
    leat_future timer;

    for (int i = 0; i < 20; i++)
        CHECK_OK(leat_await(leat_submit(loop, leat_prep_timer(&timer, 200000))));
    *(bool *)stop = true;
    return 0;
}

JOB_TEST(rings, a_coroutine_that_is_always_answered_at_once_lets_others_run, .actors = 2)
{
    leat_future player, umpire;
    bool stop = false;

    connect_all(me);
    leat_submit(me->loop, leat_prep_coroutine(&player, rally, me->index == 0 ? &stop : NULL));
    if (me->index == 0)
        CHECK_OK(leat_await(
            leat_submit(me->loop, leat_prep_coroutine(&umpire, stop_after_timers, &stop))));
    CHECK_OK(leat_await(&player));
}
