/* Making and ending connections. */
#include <inttypes.h>

#include "tests/net/tcp/fixture.h"
#include "tests/support/random.h"

TCP_TEST(connections, only_the_peers_in_use_have_one, .actors = 4)
{
    leat_future *any = borrow(me, sizeof *any);

    post_recv(me, any, LEAT_ANY_PEER, 9, NULL, 0);
    settle(me);
    CHECK_EQ(find_sockets(CONNECTED, NULL), 0);
    meet(me);
    if (me->index == 0)
        send_filled(me, 1, 1, TINY);
    else if (me->index == 1)
        recv_filled(me, LEAT_ANY_PEER, 1, TINY);
    settle(me);
    CHECK_EQ(find_sockets(CONNECTED, NULL), me->index < 2);
    CHECK_EQ(counter(me, "tcp.dials"), me->index == 0);
}

enum { TURNS = 6, MESSAGES = TURNS + 2 };

/* Bit n of `turns` says which rank takes step n. A step posts a send, the first of which dials, and
 * gives the loop a look at its sockets. */
static void cross_dials(struct actor *me, unsigned turns)
{
    static char data[MESSAGES][MEDIUM];
    leat_future sends[MESSAGES];
    uint64_t posted = 0;

    for (int step = 0; posted < MESSAGES; step++) {
        if (step >= TURNS || (int)(turns >> step & 1) == me->index) {
            size_t length = posted % 2 ? MEDIUM : TINY;
            post_send(me, &sends[posted], me->other, 1, fill(data[posted], length, posted), length);
            if (posted++)
                linger(me, MS / 20);
        }
        if (step < TURNS)
            meet_idle(me);
    }
    for (uint64_t i = 0; i < MESSAGES; i++) {
        char heard[MEDIUM];
        size_t length = i % 2 ? MEDIUM : TINY;
        CHECK_EQ(leat_recv(me->loop, me->other, 1, heard, MEDIUM), length);
        CHECK(holds(heard, length, i));
        CHECK_OK(leat_await(&sends[i]));
    }
}

TCP_TEST(connections, dials_that_cross_in_any_order_leave_one_socket_and_every_message, .actors = 2,
         .bare = true, .settings = {"LEAT_SPIN=0"})
{
    for (unsigned turns = 0; turns < 1 << TURNS; turns++) {
        check_context("turns 0x%x", turns);
        join(me);
        cross_dials(me, turns);
        check_connected_to(me, "127.0.0.1");
        CHECK_EQ(counter(me, "tcp.strangers"), 0);
        meet(me);
        CHECK_OK(finalize(me));
        CHECK_EQ(find_sockets(CONNECTED, NULL) + find_sockets(LISTENING, NULL), 0);
    }
}

TCP_TEST(connections, all_ranks_dial_each_other_at_once, .actors = 6, .bare = true)
{
    for (int round = 0; round < 5; round++) {
        leat_future sends[MAX_ACTORS];
        char data[TINY];
        join(me);
        for (int peer = 0; peer < me->count; peer++)
            post_send(me, &sends[peer], peer, 1, fill(data, TINY, 1), TINY);
        for (int peer = 0; peer < me->count; peer++) {
            recv_filled(me, peer, 1, TINY);
            CHECK_OK(leat_await(&sends[peer]));
        }
        while (find_sockets(CONNECTED, NULL) != me->count - 1)
            linger(me, MS);
        meet(me);
        CHECK_OK(finalize(me));
    }
}

TCP_TEST(connections, sleepers_with_a_tiny_window_lose_no_wake_up_and_then_idle, .actors = 2,
         .logged = true,
         .settings = {"LEAT_SPIN=0", "LEAT_UNEXPECTED_LIMIT=2K", "LEAT_ANNOUNCE_LIMIT=1K"})
{
    uint64_t script = first_seed(), delays = first_seed() + 1 + (uint64_t)me->index;
    char *data = borrow(me, LONG);

    check_context("TEST_SEED=%" PRIu64, first_seed());
    for (uint64_t i = 0, sender = 0; i < 1000; i++) {
        size_t length = protocol_lengths[random_below(&script, 3)];
        sender ^= random_below(&script, 8) == 0;
        if (random_below(&delays, 4) == 0)
            doze((int64_t)random_below(&delays, MS / 10));
        if ((uint64_t)me->index == sender) {
            CHECK_OK(leat_send(me->loop, me->other, 1, fill(data, length, i), length));
        } else {
            CHECK_EQ(leat_recv(me->loop, me->other, 1, data, LONG), length);
            CHECK(holds(data, length, i));
        }
    }
    meet(me);
    check_idles(me);
}

/* The switch has no room for a burst, so that packets are lost as well as late. */
static void plug_slow_and_lossy(void)
{
    hosts_plug_all();
    if (!host_try(SWITCH,
                  "for n in 0 1 2; do"
                  " tc qdisc add dev eth0-$n root tbf rate 20mbit burst 4k limit 12k; done"))
        check_skip("this kernel has no token bucket filter");
}

/* Each round, other ranks leave with their last words stuck behind messages that nobody wants. */
TCP_TEST(connections, finalize_over_a_slow_and_lossy_link_reports_no_death, .actors = 3, .hosts = 3,
         .network = plug_slow_and_lossy, .bare = true, .logged = true)
{
    char *data = borrow(me, MEDIUM);

    for (int round = 0; round < 6; round++) {
        check_context("round %d", round);
        join(me);
        for (int i = 0; round >> me->index & 1 && i < 24; i++)
            CHECK_OK(leat_send(me->loop, (me->index + 1 + i % 2) % 3, 1, data, MEDIUM));
        CHECK_OK(finalize(me));
    }
    meet(me);
    CHECK_EQ(log_count("lost"), 0);
}
