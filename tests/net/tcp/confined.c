/* Ranks that are denied io_uring, or are short of descriptors. */
#include <stdlib.h>
#include <sys/syscall.h>

#include "tests/net/tcp/fixture.h"

static const struct denial {
    unsigned call;
    int error;
} denials[] = {
    /* Filters add up, so the call that comes last is denied first. */
    {SYS_io_uring_enter, EPERM},
    {SYS_io_uring_register, EPERM},
    {SYS_io_uring_setup, ENOSYS},
    {SYS_io_uring_setup, EPERM},
};

JOB_TEST(seccomp, a_rank_that_is_denied_io_uring_takes_libuv_by_itself, .actors = 2,
         .needs = FORKED, .bare = true, .logged = true,
         .settings = {"LEAT_TRANSPORTS=tcp", "LEAT_IO=auto"})
{
    for (size_t i = 0; i < LENGTH_OF(denials); i++) {
        check_context("denial %zu", i);
        if (me->index == 1)
            deny_system_call_with(denials[i].call, denials[i].error);
        join(me);
        use_everything(me);
        CHECK_GE(counter(me, "tcp.writes"), 1);
        CHECK(me->index == 0 || counter(me, "tcp.bytes_provided") == 0);
        CHECK_OK(finalize(me));
    }
    CHECK_EQ(log_count("leat"), 0);
}

JOB_TEST(seccomp, forcing_io_uring_where_it_is_denied_fails_init_on_every_rank, .actors = 2,
         .needs = FORKED, .bare = true, .settings = {"LEAT_TRANSPORTS=tcp"})
{
    for (size_t i = 0; i < LENGTH_OF(denials); i++) {
        check_context("denial %zu", i);
        if (me->index == 1) {
            setenv("LEAT_IO", "uring", 1);
            deny_system_call_with(denials[i].call, denials[i].error);
        }
        CHECK_LE(leat_init(&me->world, &me->config), -1);
        CHECK_ERROR(me->index == 1 ? "LEAT_IO" : "rank 1");
    }
}

TCP_TEST(descriptors, a_dialler_without_enough_names_the_limit_and_can_try_again, .actors = 8)
{
    int refused = 0;

    if (me->index > 0) {
        recv_filled(me, LEAT_ANY_PEER, 1, 0);
        return;
    }
    for (int peer = 1, spare = 0; peer < me->count;) {
        limit_descriptors(spare);
        for (int status = 0; status == 0 && peer < me->count; peer += status == 0) {
            status = leat_send(me->loop, peer, 1, NULL, 0);
            CHECK(status == 0 || status == -EMFILE);
            refused += status != 0;
            if (status != 0)
                CHECK_ERROR("ulimit -n");
        }
        if (++spare == 3)
            check_idles(me);
    }
    unlimit_descriptors();
    CHECK_GE(refused, 3);
    CHECK_EQ(counter(me, "net.peers_lost"), 0);
}

TCP_TEST(descriptors, a_listener_without_enough_warns_once_and_recovers, .actors = 8,
         .logged = true)
{
    if (me->index == 0)
        limit_descriptors(3);
    meet_idle(me);
    if (me->index > 0) {
        send_filled(me, 0, 1, TINY);
        return;
    }
    while (!log_count("ulimit -n"))
        linger(me, MS);
    unlimit_descriptors();
    for (int sender = 1; sender < me->count; sender++)
        recv_filled(me, LEAT_ANY_PEER, 1, TINY);
    CHECK_EQ(log_count("ulimit -n"), 1);
    CHECK_EQ(counter(me, "net.peers_lost"), 0);
}

TCP_TEST(descriptors, init_without_enough_fails_on_all_ranks_and_leaks_none, .actors = 2,
         .hosts = 2, .bare = true)
{
    int before = count_descriptors(), status = -EMFILE;

    for (int spare = 0; status != 0; spare++) {
        check_context("%d to spare", spare);
        CHECK_LE(count_descriptors(), before + 2); /* libuv keeps a pipe for the process */
        if (me->index == 1)
            limit_descriptors(spare);
        status = leat_init(&me->world, &me->config);
        unlimit_descriptors();
        CHECK(status == -EMFILE || (status == 0 && spare > 0));
        if (status != 0)
            CHECK_ERROR("ulimit -n");
    }
    me->loop = leat_get_loop(me->world, 0);
    use_everything(me);
}

TCP_TEST(descriptors, a_listener_that_stays_short_sleeps_and_its_diallers_name_the_limit,
         .actors = 4, .logged = true)
{
    if (me->index == 0)
        limit_descriptors(0);
    meet_idle(me);
    if (me->index > 0) {
        CHECK_EQ(leat_send(me->loop, 0, 1, NULL, 0), -EMFILE);
        CHECK_ERROR("ulimit -n");
    } else {
        while (!log_count("ulimit -n"))
            linger(me, MS);
        check_idles(me);
    }
    meet(me);
    CHECK_EQ(finalize(me), -ECONNABORTED);
}

/* These are the figures that leat-info and the manual give. */
TCP_TEST(descriptors, a_loop_and_a_peer_take_as_many_as_is_said, .actors = 2, .bare = true)
{
    int counts[3];

    for (int loops = 1; loops <= 2; loops++) {
        me->config.loops = loops;
        join(me);
        counts[loops] = count_descriptors();
        meet_idle(me);
        connect_all(me);
        check_connected_to(me, "127.0.0.1");
        CHECK_EQ(count_descriptors() - counts[loops], 1);
        meet(me);
        CHECK_OK(finalize(me));
    }
    CHECK_EQ(counts[2] - counts[1], on_uring(me) ? 6 : 9);
}
