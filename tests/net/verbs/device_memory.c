/* GPUDirect, on the doubles of both libibverbs and CUDA. */
#include "tests/gpu/fixture.h"
#include "tests/net/fake_verbs/fake_verbs.h"

#define PAIR .actors = 2, .needs = FORKED, .bare = true, .settings = {"LEAT_TRANSPORTS=verbs"}

enum { SPAN = 1024 * 1024 };

/* Messages from allocations that come and go, then a get and a put. */
static void use_device_memory(struct actor *me)
{
    void *data;
    leat_future f;
    leat_key key;

    for (uint64_t round = 0; round < 3; round++) {
        CUDA(cudaMalloc(&data, HUGE));
        if (me->index == 0)
            post_send(me, &f, 1, 0, any_fill(data, HUGE, round), HUGE);
        else
            post_recv(me, &f, 0, 0, data, HUGE);
        CHECK_OK(leat_await(&f));
        CHECK(any_holds(data, HUGE, round));
        CUDA(cudaFree(data));
    }
    data = any_fill(memory_in(me, ON_DEVICE, SPAN), SPAN, 10 + (uint64_t)me->index);
    expose(me, 0, data, SPAN, LEAT_REMOTE_READ, &key);
    if (me->index == 1)
        CHECK_OK(perform(me, leat_prep_get(&f, &key, 0, data, SPAN)));
    CHECK(any_holds(data, SPAN, 10));
    expose(me, 0, data, SPAN, LEAT_REMOTE_WRITE, &key);
    if (me->index == 1)
        CHECK_OK(perform(me, leat_prep_put(&f, &key, 0, any_fill(data, SPAN, 20), SPAN)));
    meet(me);
    CHECK(any_holds(data, SPAN, 20));
}

/* Only the put may be staged, since it goes through the owner. */
static void expect_direct(const struct actor *me)
{
    CHECK_LE(counter(me, "net.bytes_staged"), SPAN);
    CHECK_GE(counter(me, "net.bytes_rdma"), me->index * (3 * HUGE + SPAN));
}

JOB_TEST(device_memory, moves_by_dmabuf_even_after_an_allocation_that_could_not, PAIR)
{
    leat_key key;

    need_double()->fail("cuMemGetHandleForAddressRange", 0, me->index == 0, cudaErrorInvalidValue);
    join(me);
    expose(me, 0, memory_in(me, ON_DEVICE, MEDIUM), MEDIUM, LEAT_REMOTE_READ, &key);
    use_device_memory(me);
    expect_direct(me);
    CHECK_GE(fake_verbs_count().dmabuf_regions, 3);
}

JOB_TEST(device_memory, moves_by_peer_memory_where_there_is_no_dmabuf, PAIR)
{
    fake_verbs_model.no_dmabuf = fake_verbs_model.peer_memory = true;
    need_double();
    join(me);
    use_device_memory(me);
    expect_direct(me);
    CHECK_GE(fake_verbs_count().peer_regions, 3);
}

JOB_TEST(device_memory, is_staged_where_the_card_refuses_it, PAIR)
{
    fake_verbs_model.no_dmabuf = true;
    need_double();
    join(me);
    use_device_memory(me);
    CHECK_GE(counter(me, "net.bytes_staged"), 3 * HUGE);
}
