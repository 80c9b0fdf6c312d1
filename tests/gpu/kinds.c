/* What the kinds tell a network card's domain, through mem/kind.h. */
#include <cuda.h>
#include <unistd.h>

#include "tests/gpu/fixture.h"
#include "world/world.h"

static const struct kind *kind_in(struct actor *me, const void *data)
{
    return kind_of(&me->world->memory.kinds, data);
}

LONE_TEST(direct, only_managed_memory_migrates_and_it_offers_nothing_to_pin)
{
    const leat_memory_kind expected[WHERES] = {LEAT_HOST,   LEAT_HOST,   LEAT_HOST,
                                               LEAT_DEVICE, LEAT_DEVICE, LEAT_MANAGED};

    for (enum where where = 0; where < WHERES; where++) {
        const struct kind *kind = kind_in(me, memory_in(me, where, 100) + 99);
        check_context("%s", where_names[where]);
        CHECK_EQ(kind->id, expected[where]);
        CHECK_EQ(kind->migrates, where == IN_MANAGED);
        CHECK(!kind->migrates || (!kind->ops->locate && !kind->ops->dmabuf));
    }
}

LONE_TEST(direct, an_allocation_is_located_and_its_successor_has_another_id)
{
    char *data = memory_in(me, ON_DEVICE, 2 * MIB);
    const struct kind_ops *ops = kind_in(me, data)->ops;
    struct allocation first, second;

    CHECK(ops->locate(data + 100, &first));
    CHECK(first.range.start == (uintptr_t)data && range_size(first.range) == 2 * MIB);
    CUDA(cudaFree(data));
    CHECK(!ops->locate(data, &second));
    CHECK(ops->locate(memory_in(me, ON_DEVICE, 2 * MIB), &second));
    CHECK(second.id != first.id);
    CHECK(!ops->locate(memory_in(me, IN_MANAGED, 100), &second));
}

LONE_TEST(direct, a_dmabuf_shows_the_pages_where_the_device_offers_one)
{
    const struct cuda_double *control = need_double();
    char *data = memory_in(me, ON_DEVICE, 2 * MIB);
    const struct kind_ops *ops = kind_in(me, data)->ops;
    struct range pages = range_of(any_fill(data + 64 * KIB, 64 * KIB, 1), 64 * KIB);
    struct allocation allocation;

    CHECK(ops->locate(data, &allocation));
    control->set_attribute(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, 0);
    CHECK_EQ(ops->dmabuf(pages), -EOPNOTSUPP);
    control->set_attribute(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, 1);

    int fd = ops->dmabuf(pages);
    void *view = control->map_dmabuf(fd, 0, 64 * KIB);
    CHECK(view && holds(view, 64 * KIB, 1));
    close(fd);
}

LONE_TEST(direct, writes_are_flushed_only_where_the_device_does_not_order_them)
{
    const struct cuda_double *control = need_double();
    char *data = memory_in(me, ON_DEVICE, 100);

    control->set_attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING,
                           CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER);
    kind_in(me, data)->ops->flush(data);
    CHECK_EQ(control->calls("cuFlushGPUDirectRDMAWrites"), 0);
    control->set_attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING,
                           CU_GPU_DIRECT_RDMA_WRITES_ORDERING_NONE);
    kind_in(me, data)->ops->flush(data);
    CHECK_EQ(control->calls("cuFlushGPUDirectRDMAWrites"), 1);
}

LONE_TEST(direct, a_device_that_neither_orders_nor_flushes_writes_is_not_offered)
{
    const struct cuda_double *control = need_double();
    char *data = memory_in(me, ON_DEVICE, 100);
    struct allocation allocation;

    control->set_attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING,
                           CU_GPU_DIRECT_RDMA_WRITES_ORDERING_NONE);
    CHECK(kind_in(me, data)->ops->locate(data, &allocation));
    control->set_attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS, 0);
    CHECK(!kind_in(me, data)->ops->locate(data, &allocation));
}

GPU_TEST(direct, a_share_that_claims_too_much_is_not_believed, VIA_IPC, .actors = 2)
{
    char *data = memory_in(me, ON_DEVICE, 2 * MIB);
    const struct kind_ops *ops = kind_in(me, data)->ops;
    struct share offer;

    CHECK(!ops->share(me->loop, range_of(data + 1, 2 * MIB), &offer));
    CHECK(ops->share(me->loop, range_of(data + MIB, MIB), &offer));
    share(me, 0, &offer, sizeof offer);
    if (me->index == 0)
        return;
    offer.opaque[10] = 64 * MIB; /* its size */
    CHECK(!ops->import(me->loop, 0, &offer, MIB + 1));

    void *imported = ops->import(me->loop, 0, &offer, MIB);
    CHECK(imported);
    ops->release(me->loop, imported);
}
