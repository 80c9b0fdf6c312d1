/* Which path a message takes between the processes of a host, and the cache of imports. */
#include <cuda.h>

#include "tests/gpu/fixture.h"

enum { FACE = 64 * 1024 };

/* From actor 0 to actor 1. */
static void pass(struct actor *me, char *data, size_t length, uint64_t seed)
{
    if (me->index == 0) {
        CHECK_OK(leat_send(me->loop, me->other, 1, any_fill(data, length, seed), length));
        return;
    }
    CHECK_EQ(leat_recv(me->loop, me->other, 1, data, length), length);
    CHECK(any_holds(data, length, seed));
}

static uint64_t open_imports(const struct actor *me)
{
    const struct cuda_double *control = cuda_double();
    uint64_t open = counter(me, "cuda.ipc_opens") - counter(me, "cuda.ipc_closes");

    if (control)
        CHECK_EQ(control->census().imports, open);
    return open;
}

GPU_TEST(ipc, a_steady_loop_opens_no_handle_after_its_first_step, VIA_IPC, .actors = 2)
{
    const struct cuda_double *control = cuda_double();
    char *whole = memory_in(me, ON_DEVICE, (size_t)3 * FACE);
    char *faces[] = {whole + FACE, whole + (size_t)2 * FACE, memory_in(me, ON_DEVICE, FACE),
                     leat_alloc(me->loop, FACE, LEAT_DEVICE)};

    for (size_t i = 0; i < 10 * LENGTH_OF(faces); i++)
        pass(me, faces[i % LENGTH_OF(faces)], FACE, i);
    CHECK_EQ(counter(me, "cuda.ipc_opens"), me->index ? 3 : 0);
    CHECK_EQ(counter(me, "cuda.ipc_hits"), me->index ? 37 : 0);
    CHECK_EQ(counter(me, "net.bytes_staged"), 0);
    CHECK(!control || control->calls("cuIpcGetMemHandle") == (me->index ? 0 : 3));
}

GPU_TEST(ipc, memory_freed_and_allocated_at_one_address_gives_fresh_bytes, VIA_IPC, .actors = 2)
{
    char *data = memory_in(me, ON_DEVICE, 2 * MIB), *first = data;
    bool *same_address = me->shared;

    *same_address = true;
    meet(me);
    for (uint64_t i = 0; i < 12; i++) {
        pass(me, data, FACE, i);
        if (me->index == 0) {
            CUDA(cudaFree(data));
            data = memory_in(me, ON_DEVICE, 2 * MIB);
            *same_address &= data == first;
        }
    }
    meet(me);
    CHECK(*same_address || !cuda_double());
    CHECK_EQ(counter(me, "cuda.ipc_hits"), 0);
    if (me->index == 1 && *same_address)
        CHECK_EQ(open_imports(me), 1);
}

GPU_TEST(ipc, the_least_used_import_makes_way, VIA_IPC, .actors = 2,
         .settings = {"LEAT_CUDA_IMPORTS=3"})
{
    char *favourite = memory_in(me, ON_DEVICE, 2 * MIB);

    for (uint64_t i = 0; i < 8; i++) {
        pass(me, favourite, FACE, 2 * i);
        pass(me, memory_in(me, ON_DEVICE, 2 * MIB), FACE, 2 * i + 1);
        CHECK_LE(open_imports(me), 3);
    }
    CHECK_EQ(counter(me, "cuda.ipc_opens"), me->index ? 9 : 0);
}

GPU_TEST(ipc, one_in_use_is_not_closed_and_the_rest_are_staged, VIA_IPC, .actors = 2,
         .settings = {"LEAT_CUDA_IMPORTS=1"})
{
    leat_future futures[4];
    char *data[LENGTH_OF(futures)];

    for (size_t i = 0; i < LENGTH_OF(futures); i++)
        data[i] = any_fill(memory_in(me, ON_DEVICE, MIB), MIB, me->index ? 9 : i);
    for (size_t i = 0; me->index == 0 && i < LENGTH_OF(futures); i++)
        post_send(me, &futures[i], me->other, 1, data[i], MIB);
    settle(me);
    for (size_t i = 0; me->index == 1 && i < LENGTH_OF(futures); i++)
        post_recv(me, &futures[i], me->other, 1, data[i], MIB);
    for (size_t i = 0; i < LENGTH_OF(futures); i++) {
        CHECK_OK(leat_await(&futures[i]));
        CHECK(any_holds(data[i], MIB, i));
    }
    CHECK_LE(open_imports(me), 1);
}

GPU_TEST(ipc, a_handle_that_cannot_be_opened_is_tried_once, VIA_IPC, .actors = 2)
{
    const struct cuda_double *control = need_double();
    char *data = memory_in(me, ON_DEVICE, FACE);

    control->fail("cuIpcOpenMemHandle", 0, 100, CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
    for (uint64_t i = 0; i < 3; i++)
        pass(me, data, FACE, i);
    CHECK_EQ(control->calls("cuIpcOpenMemHandle"), me->index);
}

/* The driver maps whole pages, so a dead neighbour can be in the way without overlapping. */
GPU_TEST(ipc, idle_imports_make_way_for_one_that_is_mapped_already, VIA_IPC, .actors = 2)
{
    const struct cuda_double *control = need_double();

    pass(me, memory_in(me, ON_DEVICE, FACE), FACE, 1);
    control->fail("cuIpcOpenMemHandle", 0, 1, CUDA_ERROR_ALREADY_MAPPED);
    pass(me, memory_in(me, ON_DEVICE, FACE), FACE, 2);
    CHECK_EQ(counter(me, "cuda.ipc_closes"), me->index);
    CHECK_EQ(counter(me, "net.bytes_staged"), 0);
}

GPU_TEST(ipc, a_receiver_that_has_not_started_cuda_does_not_start_it, VIA_IPC, .actors = 2)
{
    const struct cuda_double *control = cuda_double();

    if (me->index == 0) {
        pass(me, memory_in(me, ON_DEVICE, MIB), MIB, 1);
        return;
    }
    recv_filled(me, me->other, 1, MIB);
    CHECK(!control || control->census().contexts == 0);
}

GPU_TEST(stages, memory_with_no_handle_goes_through_pinned_stages_with_no_other_copy, VIA_IPC,
         .actors = 2)
{
    const struct cuda_double *control = cuda_double();

    for (enum where where = ON_DEVICE_ASYNC; where <= IN_MANAGED; where++) {
        char *data = memory_in(me, where, 4 * MIB);
        for (uint64_t i = 0; i < 2; i++)
            pass(me, data, 4 * MIB, i);
    }
    CHECK_EQ(counter(me, "cuda.ipc_opens"), 0);
    CHECK_EQ(counter(me, "cuda.bounced_bytes"), 0);
    CHECK_GE(counter(me, "net.bytes_staged"), me->index ? 0 : 16 * MIB);
    CHECK(!control || control->calls("cuMemHostRegister") <= 8);
}

GPU_TEST(stages, those_that_cannot_be_pinned_still_carry_the_bytes, VIA_STAGES | VIA_TCP,
         .actors = 2)
{
    need_double()->fail("cuMemHostRegister", 0, 1000, CUDA_ERROR_OUT_OF_MEMORY);
    pass(me, memory_in(me, ON_DEVICE, MIB), MIB, 1);
    CHECK_EQ(counter(me, "cuda.bounced_bytes"), MIB);
}

LONE_TEST(stages, memory_that_the_program_has_pinned_is_not_bounced)
{
    char *data = memory_in(me, ON_DEVICE, MIB);
    leat_future f;

    CHECK_OK(perform(me, leat_prep_copy(&f, data, memory_in(me, IN_PINNED, MIB), MIB)));
    CHECK_EQ(counter(me, "cuda.bounced_bytes"), 0);
    CHECK_OK(perform(me, leat_prep_copy(&f, data, memory_in(me, IN_HEAP, MIB), MIB)));
    CHECK_EQ(counter(me, "cuda.bounced_bytes"), MIB);
}

GPU_TEST(ipc, finalize_gives_back_all_that_leat_took, VIA_IPC, .actors = 2)
{
    const struct cuda_double *control = need_double();
    char *plain = memory_in(me, ON_DEVICE, MIB), *ordered = memory_in(me, ON_DEVICE_ASYNC, MIB);
    struct cuda_census before = control->census();
    leat_future f;

    pass(me, plain, MIB, 1);
    pass(me, ordered, MIB, 2);
    pass(me, leat_alloc(me->loop, MIB, LEAT_DEVICE), MIB, 3);
    pass(me, leat_alloc(me->loop, MIB, LEAT_MANAGED), MIB, 4);
    CHECK_OK(leat_submit_on_stream(me->loop, leat_prep_barrier(&f), NULL));
    CHECK_OK(leat_await(&f));
    CHECK_OK(finalize(me));

    struct cuda_census after = control->census();
    CHECK(memcmp(&before, &after, sizeof after) == 0);
}
