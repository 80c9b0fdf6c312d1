/* What Soft-RoCE cannot show, on the double of libibverbs: hosts without devices, devices that
 * fail, short messages and reused keys. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/net/fake_verbs/fake_verbs.h"
#include "tests/net/verbs/fixture.h"

#define PAIR .actors = 2, .settings = {OVER_VERBS}

enum { ALL_RIGHTS = LEAT_REMOTE_READ | LEAT_REMOTE_WRITE };

JOB_TEST(choice, a_rank_without_a_device_is_quietly_reached_by_tcp, .actors = 3, .bare = true,
         .logged = true, .settings = {"LEAT_TRANSPORTS=tcp,verbs"})
{
    if (me->index == 2)
        fake_verbs_model.devices = 0;
    join(me);
    connect_all(me);
    CHECK_EQ(counter(me, "verbs.control_packets") > 0, me->index != 2);
    CHECK_GE(counter(me, "tcp.writes"), 1);
    CHECK_EQ(log_count("leat"), 0);
}

JOB_TEST(choice, infiniband_and_roce_meet_over_tcp, .actors = 2, .bare = true,
         .settings = {"LEAT_TRANSPORTS=tcp,verbs"})
{
    fake_verbs_model.ethernet = me->index;
    join(me);
    use_everything(me);
    CHECK_EQ(counter(me, "verbs.queue_pairs"), 0);
}

JOB_TEST(choice, asking_for_verbs_without_a_device_fails_every_rank, PAIR, .bare = true)
{
    leat_world *world;

    fake_verbs_model.devices = me->index;
    CHECK_EQ(leat_init(&world, &me->config), -ENODEV);
    CHECK_ERROR(me->index ? "rank 0" : "no InfiniBand or RoCE device");
}

JOB_TEST(choice, a_list_that_leaves_no_device_is_named, PAIR, .bare = true)
{
    leat_world *world;

    setenv("LEAT_VERBS_DEVICES", "^fake0,^fake1:1", 1);
    CHECK_EQ(leat_init(&world, &me->config), -EADDRNOTAVAIL);
    CHECK_ERROR("LEAT_VERBS_DEVICES");
}

JOB_TEST(choice, the_first_device_of_the_list_carries_short_transfers, .actors = 2,
         .settings = {OVER_VERBS, "LEAT_VERBS_DEVICES=fake1,fake0"})
{
    ping_pong(me, 1, LONG);
    CHECK_EQ(fake_verbs_count().rdma_bytes[1], LONG);
    CHECK_EQ(fake_verbs_count().rdma_bytes[0], 0);
}

/* Has the first device's entry in sysfs say that it lies beside processor 4,096 alone. */
static void move_first_device_away(char *folder)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);
    char command[256];

    CHECK(mkdtemp(folder));
    snprintf(command, sizeof command,
             "cd %s; mkdir device; { printf 1; printf ',0%%.0s' $(seq 128); } >device/local_cpus",
             folder);
    shell(command);
    snprintf(devices[0]->ibdev_path, sizeof devices[0]->ibdev_path, "%s", folder);
    ibv_free_device_list(devices);
}

JOB_TEST(choice, the_nearer_device_carries_short_transfers, PAIR, .bare = true)
{
    char folder[] = "/tmp/leat-test-XXXXXX", command[64];

    move_first_device_away(folder);
    join(me);
    snprintf(command, sizeof command, "rm -r %s", folder);
    shell(command);
    ping_pong(me, 1, LONG);
    CHECK_EQ(fake_verbs_count().rdma_bytes[1], LONG);
}

JOB_TEST(choice, a_job_on_shared_memory_touches_no_device, .actors = 2)
{
    use_everything(me);
    CHECK_EQ(fake_verbs_count().pins, 0);
}

JOB_TEST(pools, a_minimum_above_the_maximum_is_refused, .actors = 1, .bare = true,
         .settings = {"LEAT_VERBS_EAGER_MIN=129"})
{
    leat_world *world;

    CHECK_EQ(leat_init(&world, &me->config), -EINVAL);
    CHECK_ERROR("LEAT_VERBS_EAGER_MAX");
}

JOB_TEST(pools, sixteen_ranks_that_flood_one_find_it_ready, .actors = 16, .settings = {OVER_VERBS})
{
    enum { EACH = 300 };
    static const size_t lengths[] = {8, 32 * KIB, 1000};

    for (int i = 0; i < EACH; i++) {
        if (me->index > 0)
            send_filled(me, 0, 0, lengths[i % 3]);
        for (int peer = 1; me->index == 0 && peer < me->count; peer++)
            recv_filled(me, peer, 0, lengths[i % 3]);
    }
    CHECK_EQ(fake_verbs_count().not_ready, 0);
}

/* They have 16 bits. */
JOB_TEST(packets, keep_their_order_when_their_numbers_wrap, PAIR)
{
    enum { COUNT = 70000 };

    for (uint64_t i = 0; i < COUNT; i++) {
        uint64_t words[40];
        size_t length = i % 1000 ? sizeof *words : sizeof words;
        leat_future f;
        memset(words, 0, length);
        words[0] = me->index ? 0 : i;
        if (me->index == 0)
            CHECK_OK(leat_send(me->loop, 1, 0, words, length));
        else
            CHECK_OK(leat_await(post_recv(me, &f, 0, 0, words, length)));
        CHECK_EQ(words[0], i);
    }
}

JOB_TEST(rdma, is_cut_at_the_longest_message_of_the_port, PAIR, .bare = true)
{
    fake_verbs_model.max_message = 40000;
    join(me);
    use_everything(me);
    ping_pong(me, 1, HUGE);
    CHECK_GE(counter(me, "net.bytes_rdma"), HUGE);
}

JOB_TEST(rdma, a_refused_read_of_a_message_costs_nothing_but_time, PAIR, .logged = true)
{
    if (me->index == 1)
        fake_verbs_inject((struct fake_verbs_fault){.status = IBV_WC_REM_ACCESS_ERR, .rdma = true});
    ping_pong(me, 2, LONG);
    CHECK_EQ(log_count("refused the read of a message"), 1);
}

JOB_TEST(rdma, that_times_out_once_goes_again, PAIR)
{
    if (me->index == 1)
        fake_verbs_inject((struct fake_verbs_fault){.status = IBV_WC_RETRY_EXC_ERR, .rdma = true});
    ping_pong(me, 1, LONG);
    CHECK_EQ(counter(me, "verbs.reposts"), me->index);
    CHECK_EQ(counter(me, "net.bytes_rdma"), LONG);
}

JOB_TEST(failure, of_a_send_loses_that_peer_alone_and_both_ends_name_it, .actors = 3,
         .settings = {OVER_VERBS})
{
    leat_future f;

    connect_all(me);
    settle(me);
    if (me->index == 0) {
        fake_verbs_inject((struct fake_verbs_fault){.status = IBV_WC_RETRY_EXC_ERR});
        leat_send(me->loop, 2, 0, NULL, 0);
    }
    if (me->index != 1) {
        CHECK_EQ(leat_await(post_recv(me, &f, 2 - me->index, 0, NULL, 0)), -ECONNRESET);
        CHECK_ERROR("the RDMA connection has broken");
    }
    if (me->index != 2)
        ping_pong(me, 1, LONG);
    meet(me);
    CHECK_EQ(finalize(me), -ECONNABORTED);
}

JOB_TEST(failure, to_make_a_queue_pair_is_told_to_the_peer_and_leaks_nothing, PAIR)
{
    leat_future f;

    if (me->index == 0)
        fake_verbs_refuse("ibv_create_qp", 1, EPERM);
    CHECK_EQ(leat_await(post_recv(me, &f, me->other, 0, NULL, 0)), me->index ? -ECONNRESET : -EIO);
    CHECK_ERROR(me->index ? "a device has failed" : "the RDMA device refused");
    meet(me);
    CHECK_EQ(finalize(me), -ECONNABORTED);
    CHECK_EQ(fake_verbs_count().queue_pairs + fake_verbs_count().regions, 0);
}

JOB_TEST(failure, for_want_of_locked_memory_evicts_cached_pins_and_connects, PAIR)
{
    leat_region *region;
    leat_future f;

    CHECK_OK(perform(me, leat_prep_register(&f, map_pages(NULL, LONG), LONG, 0, &region)));
    CHECK_OK(perform(me, leat_prep_deregister(&f, region)));
    fake_verbs_refuse("ibv_create_qp", 1, ENOMEM);
    ping_pong(me, 1, TINY);
    CHECK_GE(counter(me, "rcache.evictions"), 1);
}

static void expect_stale_for_good(struct actor *me, unsigned access)
{
    char *memory = blank(map_pages(NULL, 4 * KIB), 4 * KIB);
    leat_key stale, key;
    leat_future f;
    leat_region *region = expose(me, 0, memory, 4 * KIB, access, &stale);

    for (int i = 0; i < 12; i++) {
        if (me->index == 0)
            CHECK_OK(perform(me, leat_prep_deregister(&f, region)));
        region = expose(me, 0, memory, 4 * KIB, access, &key);
        if (me->index == 1) {
            CHECK_EQ(perform(me, leat_prep_put(&f, &stale, 0, &i, sizeof i)), -ESTALE);
            CHECK_OK(perform(me, leat_prep_get(&f, &key, 0, memory, 4 * KIB)));
            CHECK(is_blank(memory, 4 * KIB));
        }
        meet(me);
    }
    CHECK_EQ(counter(me, "net.bytes_streamed"), 0);
}

JOB_TEST(keys, a_stale_one_stays_so_when_the_device_reuses_it, .actors = 2,
         .settings = {OVER_VERBS, "LEAT_LOG=error"})
{
    fake_verbs_model.few_keys = true;
    expect_stale_for_good(me, ALL_RIGHTS);
    expect_stale_for_good(me, ALL_RIGHTS | LEAT_MIGRATABLE);
}

JOB_TEST(regions, a_migratable_one_is_prefetched_and_never_pinned, PAIR)
{
    struct fake_verbs_counts before = fake_verbs_count();
    leat_key key;

    expose(me, me->index, map_pages(NULL, HUGE), HUGE, ALL_RIGHTS | LEAT_MIGRATABLE, &key);
    CHECK_EQ(fake_verbs_count().pins, before.pins);
    CHECK_GE(fake_verbs_count().prefetches, before.prefetches + 1);
}

JOB_TEST(regions, a_migratable_one_is_served_by_its_owner_where_nothing_pages, PAIR, .bare = true)
{
    char *memory = fill(map_pages(NULL, LONG), LONG, (uint64_t)me->index);
    leat_future f;
    leat_key key;

    fake_verbs_model.no_paging = true;
    join(me);
    uint64_t pins = fake_verbs_count().pins;
    expose(me, 0, memory, LONG, ALL_RIGHTS | LEAT_MIGRATABLE, &key);
    if (me->index == 0)
        CHECK_EQ(fake_verbs_count().pins, pins);
    else
        CHECK_OK(perform(me, leat_prep_get(&f, &key, 0, memory, LONG)));
    CHECK(holds(memory, LONG, 0));
}

JOB_TEST(regions, a_long_one_that_is_cancelled_at_any_step_leaves_no_window, PAIR)
{
    char *memory = map_pages(NULL, 4 * MIB);
    leat_region *region;
    leat_future f;

    CHECK_OK(perform(me, leat_prep_register(&f, memory, 4 * MIB, 0, &region)));
    uint64_t pins_alone = fake_verbs_count().regions;
    for (int polls = 0; polls < 20; polls++) {
        leat_submit(me->loop, leat_prep_register(&f, memory, 4 * MIB, ALL_RIGHTS, &region));
        for (int i = 0; i < polls * polls; i++)
            leat_poll(me->loop, 0);
        leat_cancel(&f);

        int status = leat_await(&f);
        if (status == 0) {
            CHECK_EQ(fake_verbs_count().regions, pins_alone + 2);
            CHECK_OK(perform(me, leat_prep_deregister(&f, region)));
        }
        CHECK(status == -ECANCELED || (status == 0 && polls));
        CHECK_EQ(fake_verbs_count().regions, pins_alone);
    }
}
