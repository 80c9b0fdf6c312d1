/* Running out of locked memory and of receive buffers, and memory that must not be pinned. */
#include <sys/resource.h>

#include "tests/net/on_double/fixture.h"

#define ONE_RAIL "LEAT_VERBS_RAILS=1"

/* Pins of this size are undone on the helper thread. */
enum { SPAN = 4 * 1024 * 1024 };

static void leave_room_for(size_t bytes)
{
    fake_verbs_model.locked_limit = fake_verbs_count().pinned_bytes + bytes;
}

/* From actor 0 to actor 1. */
static void pass(struct actor *me, uint64_t tag, char *data, size_t length)
{
    if (me->index == 0)
        CHECK_OK(leat_send(me->loop, 1, tag, fill(data, length, tag), length));
    else
        CHECK(leat_recv(me->loop, 0, tag, data, length) == (ssize_t)length &&
              holds(data, length, tag));
}

/* Leaves an idle pin on each rail. */
static void cache_pins(struct actor *me, size_t length)
{
    leat_region *region;
    leat_future f;

    CHECK_OK(perform(me, leat_prep_register(&f, borrow(me, length), length, 0, &region)));
    CHECK_OK(perform(me, leat_prep_deregister(&f, region)));
}

DOUBLE_TEST(locked_limit, evicts_pins_and_then_nothing_is_copied, IN_RC, .actors = 2,
            .settings = {ONE_RAIL})
{
    connect_all(me);
    leave_room_for(SPAN + SPAN / 2);
    for (uint64_t tag = 0; tag < 3; tag++)
        pass(me, tag, borrow(me, SPAN), SPAN);
    CHECK_GE(counter(me, "rcache.evictions"), 2);
    CHECK_EQ(counter(me, "net.bytes_staged"), 0);
    CHECK_EQ(counter(me, "net.bytes_rdma"), me->index * 3 * SPAN);
}

DOUBLE_TEST(locked_limit, that_is_below_a_message_has_it_copied_through_pool_buffers, IN_BOTH,
            .actors = 2, .settings = {ONE_RAIL})
{
    connect_all(me);
    leave_room_for(SPAN);
    pass(me, 1, borrow(me, 2 * SPAN), 2 * SPAN);
    CHECK_GE(counter(me, "net.bytes_staged"), me->index ? 0 : 2 * SPAN);
    CHECK_EQ(counter(me, "net.bytes_rdma"), me->index * 2 * SPAN);
}

/* The message goes by one rail, and needs more than that rail's cache can give. */
DOUBLE_TEST(locked_limit, is_shared_so_one_rail_evicts_the_pins_of_another, IN_RC, .actors = 2,
            .settings = {"LEAT_VERBS_STRIPE_MIN=1G"})
{
    connect_all(me);
    cache_pins(me, SPAN);
    leave_room_for(0);
    pass(me, 1, borrow(me, SPAN + SPAN / 2), SPAN + SPAN / 2);
    CHECK_EQ(counter(me, "net.bytes_staged") + counter(me, "net.bytes_streamed"), 0);
}

/* There is room for the region's pin, and not for its window. */
DOUBLE_TEST(locked_limit, evicts_pins_so_that_a_region_is_reached_by_rdma, IN_RC, .actors = 2,
            .settings = {ONE_RAIL})
{
    char *data = fill(borrow(me, LONG), LONG, (uint64_t)me->index);
    leat_future f;
    leat_key key;

    connect_all(me);
    cache_pins(me, SPAN);
    leave_room_for(LONG + LONG / 2);
    expose(me, 0, data, LONG, READ_WRITE, &key);
    meet_idle(me);
    if (me->index == 0)
        CHECK_GE(counter(me, "rcache.evictions"), 1);
    else
        CHECK_OK(perform(me, leat_prep_get(&f, &key, 0, data, LONG)));
    CHECK(holds(data, LONG, 0));
    CHECK_EQ(counter(me, "net.bytes_rdma"), me->index * LONG);
}

DOUBLE_TEST(locked_limit, is_named_wherever_it_stops_the_start, IN_RC, .actors = 2, .bare = true,
            .settings = {"LEAT_LOG=off"})
{
    leat_world *world;

    for (size_t limit = 50 * KIB; limit < 900 * KIB; limit += 100 * KIB) {
        check_context("%zu bytes", limit);
        fake_verbs_model.locked_limit = limit;
        CHECK_EQ(leat_init(&world, &me->config), -ENOMEM);
        CHECK_ERROR("RLIMIT_MEMLOCK");
    }
}

/* Every peer spends its credits while actor 0 does not poll. */
static void burst(struct actor *me)
{
    enum { LONGEST_EAGER = 32 * 1024 };
    struct rlimit limit;

    if (getrlimit(RLIMIT_MEMLOCK, &limit) < 0 || limit.rlim_cur < MIB)
        check_skip("ulimit -l is too low for pools to grow");
    if (me->index > 0)
        send_filled(me, 0, 0, TINY);
    for (int peer = 1; me->index == 0 && peer < me->count; peer++)
        recv_filled(me, peer, 0, TINY);
    meet(me);
    meet_idle(me);
    if (me->index > 0) {
        send_filled(me, 0, 1, LONGEST_EAGER);
        linger(me, 20 * MS);
    }
    meet_idle(me);
    for (int peer = 1; me->index == 0 && peer < me->count; peer++)
        recv_filled(me, peer, 1, LONGEST_EAGER);
    meet(me);
    CHECK_EQ(fake_verbs_count().not_ready, 0);
}

/* The buffers are so short that each peer takes 32 of the 128. */
DOUBLE_TEST(pools, grow_with_the_peers_in_use_so_that_no_packet_is_refused, IN_BOTH, .actors = 8,
            .settings = {"LEAT_VERBS_EAGER_SIZE=1K"})
{
    burst(me);
}

DOUBLE_TEST(pools, evict_pins_in_order_to_grow, IN_RC, .actors = 8,
            .settings = {"LEAT_VERBS_EAGER_SIZE=1K"})
{
    if (me->index == 0) {
        cache_pins(me, SPAN);
        leave_room_for(0);
    }
    meet_idle(me);
    burst(me);
}

DOUBLE_TEST(migratable, memory_is_staged_and_never_pinned_where_nothing_pages, IN_BOTH, .actors = 2,
            .bare = true)
{
    char *data = borrow(me, HUGE);
    leat_region *region;
    leat_future f;

    fake_verbs_model.no_paging = true;
    fake_verbs_model.unpinnable = data + HUGE / 2;
    join(me);
    CHECK_OK(perform(me, leat_prep_register(&f, data, HUGE, LEAT_MIGRATABLE, &region)));
    pass(me, 1, data, HUGE);
    CHECK_GE(counter(me, "net.bytes_staged"), HUGE);
    CHECK_EQ(counter(me, "net.bytes_rdma"), me->index * HUGE);
}
