/* What shows on the guest's link, and what faults there do. Each test leaves the link as it was. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/net/verbs/fixture.h"

#define ACROSS(...) .bare = true, .settings = {__VA_ARGS__}

static void mend_link(void)
{
    if (is_guest())
        shell("ip link set veth1 up; for end in veth0 veth1; do "
              "ip address flush dev $end to 198.51.100.0/24; "
              "tc qdisc del dev $end root 2>/dev/null || true; done; "
              "while grep -qv ACTIVE /sys/class/infiniband/rxe?/ports/1/state; do sleep 0.1; done");
}

TestSuite(wire, .init = require_guest);
TestSuite(faults, .init = require_guest, .fini = mend_link);

JOB_TEST(wire, a_round_trip_of_8_bytes_takes_at_most_4_1_packets, .actors = 2, ACROSS(OVER_VERBS))
{
    enum { ROUNDS = 500 };

    join_across(me);
    ping_pong(me, 1, 8);
    settle(me);

    uint64_t before = device_counter("sent_pkts");
    meet(me);
    ping_pong(me, ROUNDS, 8);
    meet(me);

    uint64_t packets = device_counter("sent_pkts") - before;
    meet(me);
    CHECK_IN(packets, 2 * ROUNDS, 41 * ROUNDS / 10);
    if (me->index == 0)
        fprintf(stderr, "%.3f packets for each round trip\n", (double)packets / ROUNDS);
}

JOB_TEST(wire, a_flood_from_several_peers_finds_no_receiver_unready, .actors = 5,
         ACROSS(OVER_VERBS))
{
    enum { EACH = 400 };
    static const size_t lengths[] = {8, 1000, 8, 8 * KIB + 1};
    uint64_t before = device_counter("send_rnr_err") + device_counter("rcvd_rnr_err");
    leat_future *f = borrow(me, EACH * sizeof *f);
    char *data = fill(borrow(me, 9 * KIB), 9 * KIB, 0);

    join_across(me);
    for (int i = 0; me->index > 0 && i < EACH; i++)
        post_send(me, &f[i], 0, 0, data, lengths[i % 4]);
    for (int i = 0; i < EACH; i++) {
        if (me->index > 0)
            CHECK_OK(leat_await(&f[i]));
        if (me->index == 0 && i % 100 == 1)
            doze(300 * MS); /* while all that may come does */
        for (int peer = 1; me->index == 0 && peer < me->count; peer++)
            recv_filled(me, peer, 0, lengths[i % 4]);
    }
    meet(me);
    CHECK_EQ(device_counter("send_rnr_err") + device_counter("rcvd_rnr_err"), before);
}

/* The other side of that: the counters do count, and a pool that is too small loses nothing. */
JOB_TEST(wire, a_pool_that_is_too_small_for_its_peers_costs_only_retries, .actors = 2,
         ACROSS(OVER_VERBS, "LEAT_VERBS_CONTROL_MIN=1", "LEAT_VERBS_CONTROL_MAX=1"))
{
    uint64_t before = device_counter("send_rnr_err");

    join_across(me);
    connect_all(me);
    settle(me);
    meet_idle(me);
    for (uint64_t tag = 0; me->index == 1 && tag < 3; tag++)
        send_filled(me, 0, tag, TINY);
    while (device_counter("send_rnr_err") == before)
        doze(MS);
    for (uint64_t tag = 0; me->index == 0 && tag < 3; tag++)
        recv_filled(me, 1, tag, TINY);
}

JOB_TEST(faults, with_5_percent_of_packets_lost_no_byte_is_wrong, .actors = 2,
         ACROSS(OVER_VERBS, "LEAT_PEER_TIMEOUT=3s"))
{
    enum { COUNT = 60, LONGEST = 40000 };
    static const size_t lengths[] = {TINY, MEDIUM, 8, 20000, LONGEST, TINY};
    leat_future *f = borrow(me, COUNT * sizeof *f);
    char *data = borrow(me, (size_t)COUNT * LONGEST);
    uint64_t before = device_counter("completer_retry_err");
    leat_key key;

    if (me->index == 0)
        shell("for end in veth0 veth1; do tc qdisc add dev $end root netem loss 5%; done");
    join_across(me);
    for (size_t i = 0; i < COUNT; i++) {
        size_t length = lengths[i % LENGTH_OF(lengths)];
        if (me->index == 0)
            post_send(me, &f[i], 1, 0, fill(data + i * LONGEST, length, i), length);
        else
            post_recv(me, &f[i], 0, 0, data + i * LONGEST, length);
    }
    for (size_t i = 0; i < COUNT; i++) {
        CHECK_OK(leat_await(&f[i]));
        CHECK(holds(data + i * LONGEST, lengths[i % LENGTH_OF(lengths)], i));
    }
    expose(me, 0, data, LONGEST, LEAT_REMOTE_READ | LEAT_REMOTE_WRITE, &key);
    for (uint64_t seed = 0; me->index == 1 && seed < 4; seed++) {
        CHECK_OK(perform(me, leat_prep_put(f, &key, 0, fill(data, LONGEST, seed), LONGEST)));
        CHECK_OK(perform(me, leat_prep_get(f, &key, 0, blank(data, LONGEST), LONGEST)));
        CHECK(holds(data, LONGEST, seed));
    }
    meet(me);
    CHECK_GE(device_counter("completer_retry_err"), before + 1);
}

/* The line is on loopback, and stays up. */
static void expect_loss_while_idle(struct actor *me, const char *fault, const char *warning)
{
    leat_future f;

    join_across(me);
    ping_pong(me, 1, TINY);
    settle(me);
    if (me->index == 0)
        shell(fault);
    CHECK_EQ(leat_await(post_recv(me, &f, me->other, 0, NULL, 0)), -ECONNRESET);
    CHECK_ERROR("a link is down");
    while (!log_count(warning))
        linger(me, MS);
    meet(me);
    CHECK_EQ(finalize(me), -ECONNABORTED);
}

JOB_TEST(faults, a_link_that_goes_down_fails_an_idle_peer, .actors = 2, .logged = true,
         ACROSS(OVER_VERBS, "LEAT_PEER_TIMEOUT=2s"))
{
    expect_loss_while_idle(me, "ip link set veth1 down", "the RDMA port rxe1:1 is down");
}

JOB_TEST(faults, a_link_that_drops_everything_fails_an_idle_peer, .actors = 2, .logged = true,
         ACROSS(OVER_VERBS, "LEAT_PEER_TIMEOUT=2s"))
{
    expect_loss_while_idle(me, "tc qdisc add dev veth0 root netem loss 100%",
                           "retry counter exceeded");
}

/* The one subnet that they share is second in one table and third in the other. */
JOB_TEST(faults, hosts_whose_gid_tables_differ_in_order_connect, .actors = 2, .logged = true,
         .bare = true, .settings = {OVER_VERBS, "LEAT_LOG=debug"})
{
    if (me->index == 0) {
        shell("ip -batch - <<END\n"
              "address add 198.51.100.1/28 dev veth0\n"
              "address add 198.51.100.129/28 dev veth0\n"
              "address add 198.51.100.18/28 dev veth1\n"
              "address add 198.51.100.34/28 dev veth1\n"
              "address add 198.51.100.130/28 dev veth1\n"
              "END\n"
              "until grep -qs c633:6482 /sys/class/infiniband/rxe1/ports/1/gids/[0-9]; do sleep "
              "0.1; done");
    }
    meet_idle(me);
    setenv("LEAT_VERBS_DEVICES", me->index ? "rxe1,^192.0.2.0/24" : "rxe0,^192.0.2.0/24", 1);
    join(me);
    ping_pong(me, 1, LONG);
    CHECK_EQ(log_count("from rxe0:1 at 198.51.100.129 to 198.51.100.130"), 1);
    CHECK_EQ(log_count("from rxe1:1 at 198.51.100.130 to 198.51.100.129"), 1);
}
