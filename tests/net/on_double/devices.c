/* Devices that differ from the usual one, in both modes. */
#include "tests/net/on_double/fixture.h"

static void join_and_use(struct actor *me)
{
    join(me);
    use_everything(me);
}

DOUBLE_TEST(device, on_ethernet_carries_bytes_on_both_rails, IN_BOTH, .actors = 2, .bare = true)
{
    fake_verbs_model.ethernet = true;
    join_and_use(me);
    CHECK_GE(fake_verbs_count().rdma_bytes[0], HUGE / 2);
    CHECK_GE(fake_verbs_count().rdma_bytes[1], HUGE / 2);
}

DOUBLE_TEST(device, with_a_short_longest_message_is_given_none_longer, IN_DC, .actors = 2,
            .bare = true)
{
    fake_verbs_model.max_message = 16 * KIB;
    join_and_use(me);
    CHECK_GE(counter(me, "net.bytes_rdma"), HUGE);
}

DOUBLE_TEST(device, that_pages_on_demand_pins_none_of_the_programs_memory, IN_BOTH, .actors = 2,
            .settings = {"LEAT_REG_MIGRATABLE=on"})
{
    char *data = fill(borrow(me, HUGE), HUGE, (uint64_t)me->index);

    fake_verbs_model.unpinnable = data + HUGE / 2;
    if (me->index == 0)
        CHECK_OK(leat_send(me->loop, 1, 0, data, HUGE));
    else
        CHECK(leat_recv(me->loop, 0, 0, data, HUGE) == HUGE && holds(data, HUGE, 0));
    CHECK_GE(fake_verbs_count().on_demand_regions, 1);
    CHECK_GE(fake_verbs_count().prefetches, 1);
    CHECK_EQ(counter(me, "net.bytes_rdma"), me->index ? HUGE : 0);
}

DOUBLE_TEST(device, with_no_locked_memory_to_spare_still_moves_everything, IN_BOTH, .actors = 2,
            .logged = true)
{
    connect_all(me);
    fake_verbs_model.locked_limit = fake_verbs_count().pinned_bytes;
    use_everything(me);
    CHECK_EQ(counter(me, "net.bytes_rdma"), 0);
}
