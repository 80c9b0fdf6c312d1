/* Errors that a device reports, in both modes. */
#include "tests/net/on_double/fixture.h"

DOUBLE_TEST(failure, of_a_stale_key_ends_one_future_among_many, IN_BOTH, .actors = 3,
            .logged = true)
{
    enum { GETS = 21, STALE = 10 };
    char *data = fill(borrow(me, LONG), LONG, (uint64_t)me->index), *copies[GETS];
    leat_future gets[GETS], f;
    leat_key keys[3];

    leat_region *region = expose(me, 1, data, LONG, READ_WRITE, &keys[0]);
    expose(me, 1, data, LONG, READ_WRITE, &keys[1]);
    expose(me, 2, data, LONG, READ_WRITE, &keys[2]);
    if (region)
        CHECK_OK(perform(me, leat_prep_deregister(&f, region)));
    meet(me);
    for (int i = 0; me->index == 0 && i < GETS; i++)
        leat_submit(me->loop, leat_prep_get(&gets[i], &keys[i == STALE ? 0 : 1 + i % 2], 0,
                                            copies[i] = borrow(me, LONG), LONG));
    for (int i = 0; me->index == 0 && i < GETS; i++) {
        CHECK_EQ(leat_await(&gets[i]), i == STALE ? -ESTALE : 0);
        CHECK(i == STALE || holds(copies[i], LONG, 1 + (uint64_t)i % 2));
    }
    connect_all(me);
    CHECK_EQ(counter(me, "net.peers_lost"), 0);
    CHECK_EQ(log_count("rank 1 refused a get of 135000 bytes at address"), 1);
    if (me->index == 0)
        CHECK_GE(counter(me, "verbs.reposts"), 1);
}

DOUBLE_TEST(failure, of_a_stale_key_is_reported_while_the_owner_computes, IN_BOTH, .actors = 2,
            .logged = true, .settings = {"LEAT_PEER_TIMEOUT=4s"})
{
    char *data = borrow(me, MEDIUM);
    leat_future f;
    leat_key key;
    leat_region *region = expose(me, 0, data, MEDIUM, READ_WRITE, &key);

    if (me->index == 1)
        CHECK_OK(perform(me, leat_prep_get(&f, &key, 0, data, MEDIUM)));
    meet(me);
    if (region)
        CHECK_OK(perform(me, leat_prep_deregister(&f, region)));
    meet_idle(me);
    if (me->index == 1)
        CHECK_EQ(perform(me, leat_prep_get(&f, &key, 0, data, MEDIUM)), -ESTALE);
    meet_idle(me);
    use_everything(me);
}

DOUBLE_TEST(failure, of_one_rdma_request_to_get_an_answer_is_made_good, IN_DC, .actors = 2)
{
    fake_verbs_inject(
        (struct fake_verbs_fault){.status = IBV_WC_RETRY_EXC_ERR, .rdma = true, .spared = 1});
    use_everything(me);
    CHECK_GE(counter(me, "verbs.reposts"), 1);
}

/* Actors 1 and 2 each have a read of actor 0's memory on its way when actor 0 gives actor 1 up. */
DOUBLE_TEST(failure, of_a_link_keeps_its_peer_from_a_buffer_that_is_used_again, IN_BOTH,
            .actors = 3, .logged = true)
{
    enum { OLD = 1, NEW = 2 };
    char *data = buffer_in(me, POOL, LONG);
    leat_future f;

    for (int peer = 1; peer < 3; peer++) {
        if (me->index == 0)
            CHECK_OK(leat_send(me->loop, peer, OLD, fill(data, LONG, OLD), LONG));
        else if (me->index == peer)
            CHECK_EQ(leat_recv(me->loop, 0, OLD, data, LONG), LONG);
    }
    settle(me);
    fake_verbs_hold(me->index == 0);
    leat_future *spared = borrow(me, sizeof *spared);
    if (me->index == 0) {
        post_send(me, &f, 1, 0, data, LONG);
        post_send(me, spared, 2, 0, fill(borrow(me, LONG), LONG, OLD), LONG);
    } else {
        CHECK_OK(perform(me, leat_prep_probe(&f, 0, 0, LEAT_EXACT)));
        uint64_t posts = counter(me, "verbs.posts");
        post_recv(me, &f, 0, 0, blank(data, LONG), LONG);
        while (counter(me, "verbs.posts") == posts)
            linger(me, MS);
    }
    settle(me);
    meet_idle(me);
    if (me->index == 0) {
        fake_verbs_inject((struct fake_verbs_fault){.status = IBV_WC_RETRY_EXC_ERR});
        send_filled(me, 1, 9, TINY);
        CHECK_EQ(leat_await(&f), -ECONNRESET);
        fill(data, LONG, NEW);
        fake_verbs_hold(false);
        doze(20 * MS);
    }
    meet_idle(me);
    CHECK_EQ(leat_await(me->index == 0 ? spared : &f), me->index == 1 ? -ECONNRESET : 0);
    if (me->index == 1)
        CHECK(is_blank(data, LONG));
    if (me->index == 2)
        CHECK(holds(data, LONG, OLD));
    leave_anyhow(me);
}

/* The next routine check of an idle link is much further off than this test lasts. */
DOUBLE_TEST(failure, of_a_port_fails_every_idle_peer_at_once, IN_BOTH, .actors = 5, .logged = true,
            .settings = {"LEAT_PEER_TIMEOUT=600s", "LEAT_VERBS_RAILS=1"})
{
    leat_future receives[MAX_ACTORS];

    connect_all(me);
    settle(me);
    if (me->index == 0) {
        for (int peer = 1; peer < me->count; peer++)
            post_recv(me, &receives[peer], peer, 0, NULL, 0);
        fake_verbs_set_port(0, false);
        for (int peer = 1; peer < me->count; peer++) {
            CHECK_EQ(leat_await(&receives[peer]), -ECONNRESET);
            CHECK_ERROR("a link is down");
        }
    }
    leave_anyhow(me);
}

DOUBLE_TEST(failure, of_a_rail_that_carries_only_rdma_fails_an_idle_peer, IN_BOTH, .actors = 2,
            .logged = true, .settings = {"LEAT_PEER_TIMEOUT=2s", "LEAT_VERBS_DEVICES=fake0,fake1"})
{
    leat_future f;

    if (me->index == 0)
        send_filled(me, 1, 0, HUGE);
    else
        recv_filled(me, 0, 0, HUGE);
    settle(me);
    if (me->index == 0)
        fake_verbs_set_port(1, false);
    CHECK_EQ(leat_await(post_recv(me, &f, me->other, 0, NULL, 0)), -ECONNRESET);
    CHECK_ERROR("a link is down");
    leave_anyhow(me);
}

/* Whatever comes of it, every future ends, and the double finds nothing left over. */
static bool exchange(struct actor *me)
{
    char *in = borrow(me, 300 * KIB);
    leat_future send, receive;

    if (leat_init(&me->world, &me->config) < 0) {
        me->world = NULL;
        CHECK_EQ(fake_verbs_count().queue_pairs + fake_verbs_count().regions, 0);
        return false;
    }
    me->loop = leat_get_loop(me->world, 0);
    post_send(me, &send, me->other, 0, fill(borrow(me, 300 * KIB), 300 * KIB, 1), 300 * KIB);
    post_recv(me, &receive, me->other, 0, in, 300 * KIB);
    leat_await(&send);
    CHECK(leat_await(&receive) < 0 || holds(in, 300 * KIB, 1));
    leave_anyhow(me);
    return leat_test(&receive) == 0;
}

DOUBLE_TEST(failure, of_any_call_that_makes_something_leaves_nothing_behind, IN_BOTH, .actors = 2,
            .bare = true, .settings = {"LEAT_LOG=off", "LEAT_VERBS_EAGER_MIN=8"})
{
    static const char *const calls[] = {
        "ibv_open_device", "ibv_alloc_pd",  "ibv_create_comp_channel", "ibv_create_cq",
        "ibv_create_srq",  "ibv_create_qp", "mlx5dv_create_qp",        "ibv_create_ah",
        "ibv_modify_qp",   "ibv_reg_mr"};

    for (size_t i = 0; i < LENGTH_OF(calls); i++) {
        bool refused = true;
        for (int spared = 0; refused; spared++) {
            check_context("%s after %d", calls[i], spared);
            if (me->index == 0)
                fake_verbs_refuse(calls[i], spared, ENOMEM);
            bool exchanged = exchange(me);
            refused = !fake_verbs_refuse(NULL, 0, 0);
            share(me, 0, &refused, sizeof refused);
            CHECK(refused || exchanged);
        }
    }
}
