/* DC: a few queue pairs serve any number of peers, in turn. */
#include <stdatomic.h>

#include "tests/net/on_double/fixture.h"

enum { LOOPS = 65, TARGETS = 3, QUOTA = 32 };

/* Loop 0 swaps a message of each protocol with every loop up to `last`, all at once. */
static void swap_with_loops(struct actor *me, int last)
{
    enum { LENGTHS = 3 };
    struct swap {
        leat_future futures[4];
        char *at_hub, *at_rim;
    } *swaps = borrow(me, (size_t)last * LENGTHS * sizeof *swaps);
    char *out = fill(borrow(me, LONG), LONG, (uint64_t)last);

    for (int i = 0; i < last * LENGTHS; i++) {
        struct swap *swap = &swaps[i];
        size_t length = protocol_lengths[i % LENGTHS];
        int rim = leat_peer(0, 1 + i / LENGTHS);
        leat_loop *loop = leat_get_loop(me->world, leat_peer_loop(rim));
        post_recv(me, &swap->futures[0], rim, 0, swap->at_hub = borrow(me, length), length);
        post_send(me, &swap->futures[1], rim, 0, out, length);
        leat_submit(loop, leat_prep_recv(&swap->futures[2], 0, 0, LEAT_EXACT,
                                         swap->at_rim = borrow(me, length), length));
        leat_submit(loop, leat_prep_send(&swap->futures[3], 0, 0, out, length));
    }
    for (int i = 0; i < last * LENGTHS; i++) {
        for (int f = 0; f < 4; f++)
            CHECK_OK(leat_await(&swaps[i].futures[f]));
        CHECK(holds(swaps[i].at_hub, protocol_lengths[i % LENGTHS], (uint64_t)last));
        CHECK(holds(swaps[i].at_rim, protocol_lengths[i % LENGTHS], (uint64_t)last));
    }
}

static uint64_t queue_pairs_for(struct actor *me, int peers)
{
    for (int i = 1; i <= peers; i++)
        leat_acquire(leat_get_loop(me->world, i));
    swap_with_loops(me, peers);
    CHECK_EQ(counter(me, "net.peers"), peers);
    return counter(me, "verbs.queue_pairs");
}

#define MANY_LOOPS                                                                          \
    .actors = 1, .loops = LOOPS,                                                            \
    .settings = {"LEAT_VERBS_RAILS=1", "LEAT_VERBS_EAGER_MIN=8", "LEAT_VERBS_EAGER_MAX=32", \
                 "LEAT_VERBS_CONTROL_MAX=256", "LEAT_VERBS_DC_INITIATORS=2"}

DOUBLE_TEST(dc, has_as_many_queue_pairs_for_64_peers_as_for_8, IN_DC, MANY_LOOPS)
{
    CHECK_IN(queue_pairs_for(me, 8), TARGETS + 2, TARGETS + 2 * 2);
    CHECK_LE(queue_pairs_for(me, LOOPS - 1), TARGETS + 2 * 2);
    CHECK_LE(fake_verbs_count().queue_pairs, LOOPS * (TARGETS + 2 * 2));
    CHECK_GE(counter(me, "verbs.dc_waits"), LOOPS / 2);
}

DOUBLE_TEST(dc, is_needed_since_rc_has_four_for_each_peer, IN_RC, MANY_LOOPS)
{
    CHECK_EQ(queue_pairs_for(me, 8), 4 * 8);
}

static size_t length_of(int number)
{
    return number % 16 == 15 ? LONG : number % 3 ? TINY : MEDIUM * (size_t)(1 + number % 7);
}

DOUBLE_TEST(dc, keeps_each_peers_order_as_initiators_change_hands, IN_DC, .actors = 8,
            .settings = {"LEAT_VERBS_DC_INITIATORS=3"})
{
    enum { EACH = 100 };
    leat_future *sends = borrow(me, (size_t)me->count * EACH * sizeof *sends), *send = sends, f;
    char *out = fill(borrow(me, LONG), LONG, (uint64_t)me->index), *in = borrow(me, LONG);
    int next[MAX_ACTORS] = {0};

    connect_all(me);
    for (int number = 0; number < EACH; number++)
        for (int peer = 0; peer < me->count; peer++)
            if (peer != me->index)
                post_send(me, send++, peer, (uint64_t)number, out, length_of(number));
    for (const leat_future *sent = sends; sent < send; sent++) {
        CHECK_OK(perform(me, leat_prep_recv(&f, LEAT_ANY_PEER, 0, 0, in, LONG)));
        CHECK_EQ(f.tag, next[f.peer]++);
        CHECK(f.length == length_of((int)f.tag) && holds(in, f.length, (uint64_t)f.peer));
    }
    while (send > sends)
        CHECK_OK(leat_await(--send));
    CHECK_GE(counter(me, "verbs.dc_waits"), 1);
}

enum { BURST = 2 * QUOTA };

/* How many of a burst to actor 1 leave with no poll in between. */
static int burst(struct actor *me, bool contended)
{
    leat_future *sends = borrow(me, BURST * sizeof *sends), other;
    int left = 0;

    for (int i = 0; i < BURST; i++) {
        post_send(me, &sends[i], 1, 0, NULL, 0);
        left += leat_test(&sends[i]) == 0;
        if (i == 0 && contended)
            post_send(me, &other, 2, 0, NULL, 0);
    }
    if (contended)
        CHECK_OK(leat_await(&other));
    CHECK_OK(leat_await(&sends[BURST - 1]));
    return left;
}

DOUBLE_TEST(dc, takes_an_initiator_back_after_a_quota_but_only_if_another_waits, IN_DC, .actors = 3)
{
    connect_all(me);
    settle(me);
    if (me->index == 0)
        CHECK_EQ(burst(me, true), QUOTA);
    settle(me);
    if (me->index == 0)
        CHECK_GE(burst(me, false), QUOTA + 1);
}

static void bounce(struct actor *me, int first, int second)
{
    for (uint64_t tag = 0; tag < 100; tag++) {
        size_t length = tag % 2 ? MEDIUM : TINY;
        if (me->index == (tag & 2 ? first : second))
            send_filled(me, first + second - me->index, tag, length);
        else if (me->index == first || me->index == second)
            recv_filled(me, first + second - me->index, tag, length);
    }
}

DOUBLE_TEST(dc, lets_a_slow_peer_hold_up_only_the_initiator_that_it_has, IN_DC, .actors = 3,
            .settings = {"LEAT_VERBS_DC_INITIATORS=2"})
{
    connect_all(me);
    settle(me);
    fake_verbs_hold(me->index == 1);
    meet(me);
    for (uint64_t tag = 0; me->index == 0 && tag < 10; tag++)
        send_filled(me, 1, tag, TINY);
    bounce(me, 0, 2);
    meet(me);
    fake_verbs_hold(false);
    for (uint64_t tag = 0; me->index == 1 && tag < 10; tag++)
        recv_filled(me, 0, tag, TINY);
}

DOUBLE_TEST(dc, sends_frames_while_every_initiator_for_rdma_is_taken, IN_DC, .actors = 3)
{
    char *data = fill(borrow(me, LONG), LONG, (uint64_t)me->index);
    leat_future get;
    leat_key key;

    connect_all(me);
    expose(me, 1, data, LONG, READ_WRITE, &key);
    if (me->index == 0)
        CHECK_OK(perform(me, leat_prep_get(&get, &key, 0, data, LONG)));
    settle(me);
    fake_verbs_hold(me->index == 1);
    meet(me);
    if (me->index == 0)
        leat_submit(me->loop, leat_prep_get(&get, &key, 0, blank(data, LONG), LONG));
    bounce(me, 0, 2);
    if (me->index == 0)
        CHECK_EQ(leat_test(&get), LEAT_PENDING);
    meet(me);
    fake_verbs_hold(false);
    if (me->index == 0)
        CHECK(leat_await(&get) == 0 && holds(data, LONG, 1));
}

/* Actor 0's packet to actor 1 fails while those for the others wait for the same initiator. */
static void fail_one_peer(struct actor *me, bool restarts)
{
    leat_future doomed, sends[MAX_ACTORS];

    connect_all(me);
    settle(me);
    if (me->index == 0) {
        struct fake_verbs_counts before = fake_verbs_count();
        fake_verbs_inject((struct fake_verbs_fault){.status = IBV_WC_RETRY_EXC_ERR});
        if (!restarts)
            fake_verbs_refuse("ibv_modify_qp", 2, EIO);
        post_recv(me, &doomed, 1, 0, NULL, 0);
        for (int peer = 1; peer < me->count; peer++)
            post_send(me, &sends[peer], peer, 7, fill(borrow(me, TINY), TINY, 7), TINY);
        CHECK_EQ(leat_await(&doomed), -ECONNRESET);
        for (int peer = 2; peer < me->count; peer++)
            CHECK_OK(leat_await(&sends[peer]));
        CHECK_EQ(counter(me, "verbs.dc_recoveries"), 1);
        CHECK_EQ(counter(me, "net.peers_lost"), 1);
        CHECK_EQ(fake_verbs_count().queue_pairs_made - before.queue_pairs_made, !restarts);
    } else if (me->index > 1) {
        recv_filled(me, 0, 7, TINY);
    }
    bounce(me, 0, 2);
    leave_anyhow(me);
}

DOUBLE_TEST(dc, recovers_a_failed_initiator_and_fails_only_its_peer, IN_DC, .actors = 5,
            .logged = true)
{
    fail_one_peer(me, true);
}

DOUBLE_TEST(dc, replaces_an_initiator_that_cannot_be_recovered, IN_DC, .actors = 3, .logged = true)
{
    fail_one_peer(me, false);
}

DOUBLE_TEST(dc, takes_its_only_initiator_back_from_a_peer_that_is_killed, IN_DC, .actors = 3)
{
    leat_future doomed, waiting;

    connect_all(me);
    settle(me);
    fake_verbs_hold(me->index == 1);
    meet(me);
    if (me->index == 0) {
        post_recv(me, &doomed, 1, 0, NULL, 0);
        send_filled(me, 1, 0, TINY);
        post_send(me, &waiting, 2, 0, NULL, 0);
        linger(me, 5 * MS);
        CHECK_EQ(leat_test(&waiting), LEAT_PENDING);
    }
    meet(me);
    if (me->index == 1)
        die(me);
    if (me->index == 0)
        CHECK(leat_await(&waiting) == 0 && leat_await(&doomed) == -ECONNRESET);
    else
        recv_filled(me, 0, 0, 0);
}

DOUBLE_TEST(dc, is_refused_on_a_device_of_another_make, IN_DC, .actors = 2, .bare = true)
{
    fake_verbs_model.foreign = true;
    CHECK_EQ(leat_init(&me->world, &me->config), -EOPNOTSUPP);
    CHECK_ERROR("no mlx5 device");
    me->world = NULL;
}

DOUBLE_TEST(dc, gives_way_to_tcp_with_a_warning_on_a_device_that_lacks_it, IN_DC, .actors = 2,
            .bare = true, .logged = true, .settings = {"LEAT_TRANSPORTS=verbs,tcp"})
{
    fake_verbs_refuse("mlx5dv_create_qp", 0, EOPNOTSUPP);
    join(me);
    use_everything(me);
    CHECK_EQ(counter(me, "verbs.posts"), 0);
    CHECK_EQ(log_count("has no dc queues"), 2);
}

/* One end knows why, and the other may only see the line close. */
static void check_no_link(struct actor *me, int status, const char *cause)
{
    atomic_int *explained = me->shared;

    join(me);
    int64_t result = leat_recv(me->loop, me->other, 0, NULL, 0);
    CHECK(result == status || result == -ECONNRESET);
    *explained += result == status && strstr(leat_last_error(), cause);
    leave_anyhow(me);
    CHECK_GE(*explained, 1);
}

DOUBLE_TEST(dc, names_the_setting_when_a_peer_uses_rc, IN_DC, .actors = 2, .bare = true,
            .logged = true)
{
    static const char *const rc[] = {"LEAT_TRANSPORTS=verbs", NULL};

    if (me->index == 1)
        me->config.settings = rc;
    check_no_link(me, -EPROTO, "LEAT_VERBS_MODE");
}

DOUBLE_TEST(dc, names_the_mtu_when_a_peer_has_another, IN_DC, .actors = 2, .bare = true,
            .logged = true)
{
    if (me->index == 1)
        fake_verbs_model.mtu = IBV_MTU_1024;
    check_no_link(me, -EHOSTUNREACH, "MTU");
}

DOUBLE_TEST(dc, does_not_page_on_demand_where_only_rc_can, IN_DC, .actors = 2, .bare = true,
            .settings = {"LEAT_REG_MIGRATABLE=on"})
{
    fake_verbs_model.no_dc_paging = true;
    join(me);
    use_everything(me);
    CHECK_EQ(fake_verbs_count().on_demand_regions, 0);
}
