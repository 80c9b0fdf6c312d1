/* Device and managed memory from leat_alloc, and telling the kinds apart. */
#include <cuda.h>
#include <pthread.h>

#include "tests/gpu/fixture.h"

static struct cudaPointerAttributes attributes_of(const void *data)
{
    struct cudaPointerAttributes attributes;

    CUDA(cudaPointerGetAttributes(&attributes, data));
    return attributes;
}

LONE_TEST(pools, blocks_are_of_their_kind_aligned_apart_and_used_again)
{
    const size_t sizes[] = {0, 1, 64, 1000, 1000, 70000, 3 * MIB};
    char *blocks[LENGTH_OF(sizes)];

    CUDA(cudaSetDevice(0));
    for (leat_memory_kind kind = LEAT_DEVICE; kind <= LEAT_MANAGED; kind++) {
        for (size_t i = 0; i < LENGTH_OF(sizes); i++) {
            blocks[i] = leat_alloc(me->loop, sizes[i], kind);
            CHECK(blocks[i] && (uintptr_t)blocks[i] % 64 == 0);
            CHECK_EQ(attributes_of(blocks[i]).type,
                     kind == LEAT_DEVICE ? cudaMemoryTypeDevice : cudaMemoryTypeManaged);
            any_fill(blocks[i], sizes[i], i);
        }
        for (size_t i = 0; i < LENGTH_OF(sizes); i++) {
            CHECK(any_holds(blocks[i], sizes[i], i));
            leat_free(blocks[i]);
            CHECK(leat_alloc(me->loop, sizes[i], kind) == blocks[i]);
        }
    }
}

LONE_TEST(pools, a_block_is_on_the_current_device_of_the_caller)
{
    need_two_devices();
    for (int turn = 0; turn < 4; turn++) {
        CUDA(cudaSetDevice(turn % 2));
        void *block = leat_alloc(me->loop, 100, LEAT_DEVICE);
        CHECK_EQ(attributes_of(block).device, turn % 2);
        leat_free(block);
    }
}

static void *churn(void *loop)
{
    for (int i = 0; i < 1000; i++) {
        void *block = leat_alloc(loop, 256, LEAT_DEVICE);
        CHECK(block);
        leat_free(block);
    }
    return leat_alloc(loop, 256, LEAT_DEVICE);
}

LONE_TEST(pools, any_thread_allocates_and_frees_and_a_second_free_is_caught, .logged = true)
{
    pthread_t thread;
    void *theirs;

    CUDA(cudaSetDevice(0));
    CHECK_OK(pthread_create(&thread, NULL, churn, me->loop));
    void *mine = churn(me->loop);
    CHECK_OK(pthread_join(thread, &theirs));
    CHECK(mine && theirs && mine != theirs);
    leat_free(theirs);
    CHECK_EQ(log_count("free already"), 0);
    leat_free(theirs);
    CHECK_EQ(log_count("free already"), 1);
}

LONE_TEST(pools, a_failure_names_its_cause)
{
    CHECK(!leat_alloc(me->loop, 64, LEAT_DEVICE));
    CHECK_ERROR("cudaSetDevice");
    CUDA(cudaSetDevice(0));
    CHECK(!leat_alloc(me->loop, (size_t)1 << 42, LEAT_DEVICE));
    CHECK_ERROR("out of memory");
    CHECK(!leat_alloc(me->loop, SIZE_MAX, LEAT_DEVICE));
    CHECK(leat_alloc(me->loop, 64, LEAT_DEVICE));
}

LONE_TEST(pools, their_blocks_are_copied_without_asking_the_driver_what_they_are)
{
    const struct cuda_double *control = need_double();
    leat_future f;

    CUDA(cudaSetDevice(0));
    char *from = any_fill(leat_alloc(me->loop, LONG, LEAT_DEVICE), LONG, 1);
    char *to = leat_alloc(me->loop, LONG, LEAT_MANAGED);
    uint64_t questions = control->calls("cuPointerGetAttributes");
    CHECK_OK(perform(me, leat_prep_copy(&f, to, from, LONG)));
    CHECK_EQ(control->calls("cuPointerGetAttributes"), questions);
    CHECK(holds(to, LONG, 1));
}

LONE_TEST(kinds, memory_from_before_init_is_recognised, .bare = true)
{
    char *data = any_fill(memory_in(me, ON_DEVICE, MEDIUM), MEDIUM, 1), *seen = borrow(me, MEDIUM);
    leat_future f;

    for (int world = 0; world < 2; world++) {
        join(me);
        CHECK_OK(perform(me, leat_prep_copy(&f, blank(seen, MEDIUM), data, MEDIUM)));
        CHECK(holds(seen, MEDIUM, 1));
        CHECK_EQ(counter(me, "cuda.copies"), 1);
        CHECK_OK(finalize(me));
    }
}

LONE_TEST(kinds, finalize_touches_no_handle_of_a_context_that_is_gone)
{
    const struct cuda_double *control = need_double();

    use_device(me);
    CHECK(leat_alloc(me->loop, 64, LEAT_DEVICE));
    control->fail("cuCtxGetId", 0, 1, CUDA_ERROR_CONTEXT_IS_DESTROYED);

    uint64_t calls = control->calls(NULL);
    CHECK_OK(finalize(me));
    CHECK_EQ(control->calls(NULL), calls + 1);
}

LONE_TEST(kinds, a_driver_that_wants_a_context_for_a_question_is_given_one)
{
    const struct cuda_double *control = need_double();
    char *data = any_fill(memory_in(me, ON_DEVICE, MEDIUM), MEDIUM, 1);
    char *seen = memory_in(me, IN_POOL, MEDIUM);
    leat_future f;

    control->fail("cuPointerGetAttributes", 0, 1, CUDA_ERROR_INVALID_CONTEXT);
    control->fail("cuEventQuery", 0, 1, CUDA_ERROR_INVALID_CONTEXT);
    CHECK_OK(perform(me, leat_prep_copy(&f, seen, data, MEDIUM)));
    CHECK(holds(seen, MEDIUM, 1));
}
