/* What the transport does with its rails, pools and keys, on any device. */
#include <stdlib.h>

#include "tests/net/verbs/fixture.h"

#define PAIR .actors = 2, .settings = {OVER_VERBS}

enum { ALL_RIGHTS = LEAT_REMOTE_READ | LEAT_REMOTE_WRITE };

TestSuite(rails, .init = require_devices);
TestSuite(packets, .init = require_devices);
TestSuite(keys, .init = require_devices);
TestSuite(peers, .init = require_devices);

static void expect_halves(const struct actor *me, uint64_t transfers)
{
    CHECK_IN(counter(me, "verbs.bytes_rail0"), transfers * HUGE / 4, transfers * HUGE * 3 / 4);
    CHECK_EQ(counter(me, "verbs.bytes_rail0") + counter(me, "verbs.bytes_rail1"), transfers * HUGE);
}

JOB_TEST(rails, both_carry_a_long_message_a_get_and_a_put, PAIR)
{
    char *buffer = borrow(me, HUGE);
    leat_future f;
    leat_key key;

    if (count_devices() < 2)
        check_skip("there is only one RDMA device");
    pass(me, 0, 1, buffer, HUGE);
    expose(me, 0, buffer, HUGE, ALL_RIGHTS, &key);
    if (me->index == 1) {
        expect_halves(me, 1);
        CHECK_OK(perform(me, leat_prep_get(&f, &key, 0, blank(buffer, HUGE), HUGE)));
        CHECK(holds(buffer, HUGE, 1));
        expect_halves(me, 2);
        CHECK_OK(perform(me, leat_prep_put(&f, &key, 0, fill(buffer, HUGE, 2), HUGE)));
        expect_halves(me, 3);
    }
    meet(me);
    CHECK(holds(buffer, HUGE, 2));
}

JOB_TEST(packets, no_bytes_and_a_null_pointer_complete_once_each, PAIR)
{
    struct counted counted[3] = {0};
    leat_key key;

    expose(me, 0, borrow(me, TINY), TINY, ALL_RIGHTS, &key);
    if (me->index == 0)
        leat_prep_recv(&counted[0].future, 1, 0, LEAT_EXACT, NULL, 0);
    else
        leat_prep_send(&counted[0].future, 0, 0, NULL, 0);
    leat_prep_get(&counted[1].future, &key, 0, NULL, 0);
    leat_prep_put(&counted[2].future, &key, 0, NULL, 0);
    for (int i = 0; i < 3; i++) {
        submit_counted(me, &counted[i]);
        CHECK_OK(await_counted(me, &counted[i]));
    }
    settle(me);
    for (int i = 0; i < 3; i++)
        CHECK_EQ(counted[i].completions, 1);
}

static void note_message(void *heard, int peer, const void *data, size_t length)
{
    (void)peer, (void)data, (void)length;
    *(bool *)heard = true;
}

JOB_TEST(packets, a_flood_of_eager_data_holds_up_no_control_message, PAIR)
{
    enum { FLOOD = 200 };
    leat_future *flood = borrow(me, FLOOD * sizeof *flood), f;
    char *data = fill(borrow(me, MEDIUM), MEDIUM, 0);
    bool heard = false;

    leat_on_message(me->loop, 0, note_message, &heard);
    connect_all(me);
    meet_idle(me);
    if (me->index == 0) {
        for (int i = 0; i < FLOOD; i++)
            post_send(me, &flood[i], 1, 0, data, MEDIUM);
        CHECK_OK(perform(me, leat_prep_message(&f, 1, 0, data, TINY)));
        CHECK_EQ(leat_test(&flood[FLOOD - 1]), LEAT_PENDING);
    }
    meet_idle(me);
    for (int i = 0; i < FLOOD; i++) {
        if (me->index == 0)
            CHECK_OK(leat_await(&flood[i]));
        else
            recv_filled(me, 0, 0, MEDIUM);
    }
    CHECK_EQ(heard, me->index == 1);
}

/* Pools of the least size, with buffers that differ between the ends. */
JOB_TEST(packets, order_holds_across_the_pools, .actors = 2, .bare = true,
         .settings = {OVER_VERBS, "LEAT_VERBS_CONTROL_MIN=1", "LEAT_VERBS_CONTROL_MAX=16",
                      "LEAT_VERBS_EAGER_MIN=1", "LEAT_VERBS_EAGER_MAX=24"})
{
    enum { COUNT = 120 };
    static const size_t lengths[] = {32 * KIB, 8, 225, 0, 224, 3001, 3000, 9000};
    leat_future *f = borrow(me, COUNT * sizeof *f);
    char *data = borrow(me, 32 * KIB * COUNT);

    setenv("LEAT_VERBS_EAGER_SIZE", me->index ? "3000" : "16K", 1);
    join(me);
    for (size_t i = 0; i < COUNT; i++) {
        size_t length = lengths[i % LENGTH_OF(lengths)];
        char *place = data + i * 32 * KIB;
        if (me->index == 0)
            post_send(me, &f[i], 1, 0, fill(place, length, i), length);
        else
            post_recv(me, &f[i], 0, 0, place, length);
    }
    for (size_t i = 0; i < COUNT; i++) {
        CHECK_OK(leat_await(&f[i]));
        CHECK(holds(data + i * 32 * KIB, lengths[i % LENGTH_OF(lengths)], i));
    }
}

JOB_TEST(keys, a_stale_one_ends_one_future_and_the_log_says_why, PAIR, .logged = true)
{
    enum { COUNT = 9, STALE = 4 };
    char *kept = fill(borrow(me, LONG), LONG, 1), *seen = borrow(me, (size_t)COUNT * LONG);
    leat_future f[COUNT], send;
    leat_key good, stale;

    expose(me, 0, kept, LONG, ALL_RIGHTS, &good);
    leat_region *region = expose(me, 0, borrow(me, LONG), LONG, ALL_RIGHTS, &stale);
    if (me->index == 0)
        CHECK_OK(perform(me, leat_prep_deregister(&send, region)));
    meet(me);
    if (me->index == 0) {
        recv_filled(me, 1, 1, LONG);
        return;
    }
    for (size_t i = 0; i < COUNT; i++)
        leat_submit(me->loop,
                    leat_prep_get(&f[i], i == STALE ? &stale : &good, 0, seen + i * LONG, LONG));
    post_send(me, &send, 0, 1, kept, LONG);
    for (size_t i = 0; i < COUNT; i++) {
        CHECK_EQ(leat_await(&f[i]), i == STALE ? -ESTALE : 0);
        CHECK(i == STALE || holds(seen + i * LONG, LONG, 1));
    }
    CHECK_OK(leat_await(&send));
    CHECK_GE(counter(me, "verbs.reposts"), COUNT - STALE - 1);
    CHECK_EQ(log_count("rank 0 refused a get of 135000 bytes at address 0x"), 1);
    CHECK_EQ(log_count("most likely been deregistered"), 1);
}

JOB_TEST(keys, a_stale_one_writes_nothing_into_a_later_region_at_its_address, PAIR)
{
    char *memory = blank(borrow(me, MEDIUM), MEDIUM);
    leat_key stale, key;
    leat_future f;
    leat_region *region = expose(me, 0, memory, MEDIUM, ALL_RIGHTS, &stale);

    if (me->index == 0)
        CHECK_OK(perform(me, leat_prep_deregister(&f, region)));
    expose(me, 0, memory, MEDIUM, ALL_RIGHTS, &key);
    if (me->index == 1)
        CHECK_EQ(perform(me, leat_prep_put(&f, &stale, 0, fill(memory, MEDIUM, 1), MEDIUM)),
                 -ESTALE);
    meet(me);
    CHECK(me->index == 1 || is_blank(memory, MEDIUM));
}

JOB_TEST(keys, a_get_needs_no_poll_by_the_owner_once_the_route_is_there, PAIR)
{
    char *memory = fill(borrow(me, MEDIUM), MEDIUM, me->index);
    leat_future f;
    leat_key key;

    expose(me, 0, memory, MEDIUM, LEAT_REMOTE_READ, &key);
    if (me->index == 1)
        CHECK_OK(perform(me, leat_prep_get(&f, &key, 0, memory, TINY)));
    meet(me);
    meet_idle(me);
    if (me->index == 1)
        CHECK_OK(perform(me, leat_prep_get(&f, &key, 0, memory, MEDIUM)));
    meet_idle(me);
    CHECK(holds(memory, MEDIUM, 0));
}

JOB_TEST(peers, one_killed_in_a_rendezvous_wakes_a_sleeper_and_others_go_on, .actors = 3,
         .needs = FORKED, .settings = {OVER_VERBS, "LEAT_SPIN=0"})
{
    char *buffer = borrow(me, HUGE);
    leat_future send, receive;

    connect_all(me);
    if (me->index == 2) {
        post_send(me, &send, 0, 1, buffer, HUGE);
        CHECK_OK(perform(me, leat_prep_probe(&receive, 0, 1, LEAT_EXACT)));
        linger(me, 100 * MS);
        die(me);
    }
    if (me->index == 0) {
        uint64_t sleeps = counter(me, "loop.sleeps");
        CHECK_EQ(leat_await(post_send(me, &send, 2, 1, buffer, HUGE)), -ECONNRESET);
        CHECK_GE(counter(me, "loop.sleeps"), sleeps + 1);
        CHECK_EQ(leat_await(post_recv(me, &receive, 2, 1, buffer, HUGE)), -ECONNRESET);
    }
    ping_pong(me, 1, HUGE);
}

/* Its device refuses the key, just as it would a stale one. */
JOB_TEST(peers, a_get_from_one_that_has_died_is_no_stale_key, PAIR, .needs = FORKED)
{
    char *memory = borrow(me, MEDIUM);
    leat_future f;
    leat_key key;

    expose(me, 0, memory, MEDIUM, LEAT_REMOTE_READ, &key);
    if (me->index == 1)
        CHECK_OK(perform(me, leat_prep_get(&f, &key, 0, memory, MEDIUM)));
    meet(me);
    if (me->index == 0)
        die(me);

    int status;
    while ((status = perform(me, leat_prep_get(&f, &key, 0, memory, MEDIUM))) == 0)
        continue;
    CHECK_EQ(status, -ECONNRESET);
}

JOB_TEST(peers, one_that_only_computes_is_not_lost, .actors = 2,
         .settings = {OVER_VERBS, "LEAT_PEER_TIMEOUT=3s"})
{
    ping_pong(me, 1, TINY);
    if (me->index == 0)
        doze(4000 * MS);
    ping_pong(me, 1, TINY);
    CHECK_GE(counter(me, "verbs.probes"), me->index);
}
