/* Long messages from side 0's device memory to side 1's, beside plain copies. Messages and copies
 * alike go one at a time, and each is waited for. Side 1 is idle during the copies. */
#include "bench/gpu/side.h"

struct buffers {
    uint64_t *device, *spare; /* the second is the plain copies' */
    uint64_t *pinned;
};

static void send_messages(struct side *side, void *state, int count)
{
    struct buffers *buffers = state;

    for (int i = 0; i < count; i++) {
        leat_future message;
        if (side->index == 0)
            leat_prep_send(&message, side->other, TAG_DATA, buffers->device, side->size);
        else
            leat_prep_recv(&message, side->other, TAG_DATA, LEAT_EXACT, buffers->device,
                           side->size);
        require(leat_await(leat_submit(side->loop, &message)));
    }
}

static void copy(struct side *side, void *to, const void *from)
{
    require_cuda(cudaMemcpyAsync(to, from, side->size, cudaMemcpyDefault, side->stream));
    require_cuda(cudaStreamSynchronize(side->stream));
}

static void copy_often(struct side *side, void *to, const void *from, int count)
{
    for (int i = 0; side->index == 0 && i < count; i++)
        copy(side, to, from);
}

static void copy_on_device(struct side *side, void *state, int count)
{
    struct buffers *buffers = state;

    copy_often(side, buffers->spare, buffers->device, count);
}

static void copy_down(struct side *side, void *state, int count)
{
    struct buffers *buffers = state;

    copy_often(side, buffers->pinned, buffers->spare, count);
}

static void copy_up(struct side *side, void *state, int count)
{
    struct buffers *buffers = state;

    copy_often(side, buffers->spare, buffers->pinned, count);
}

/* Each seed gives other bytes, so those of an earlier message do not pass. */
static void send_and_check(struct side *side, struct buffers *buffers, uint64_t seed)
{
    size_t words = side->size / sizeof(uint64_t);

    if (side->index == 0) {
        for (size_t i = 0; i < words; i++)
            buffers->pinned[i] = seed * words + i;
        copy(side, buffers->device, buffers->pinned);
    }
    send_messages(side, buffers, 1);
    if (side->index == 0)
        return;
    copy(side, buffers->pinned, buffers->device);
    for (size_t i = 0; i < words; i++)
        if (buffers->pinned[i] != seed * words + i)
            fail("a message arrived with wrong bytes at %zu", i * sizeof(uint64_t));
}

static void measure(struct side *side, way *const *ways, int count, double *seconds)
{
    struct buffers buffers = {.device = device_alloc(side->size),
                              .spare = device_alloc(side->size)};
    void *pinned;

    require_cuda(cudaMallocHost(&pinned, side->size));
    buffers.pinned = pinned;
    send_and_check(side, &buffers, 1);
    side_time(side, &buffers, ways, count, seconds);
    send_and_check(side, &buffers, 2);
    require_cuda(cudaFreeHost(pinned));
    require_cuda(cudaFree(buffers.spare));
    require_cuda(cudaFree(buffers.device));
}

struct result measure_direct(struct side *side)
{
    static way *const ways[] = {send_messages, copy_on_device};
    double seconds[2];

    measure(side, ways, 2, seconds);
    return (struct result){.leat = seconds[0], .baseline = seconds[1]};
}

/* A staged message goes both down and up, so the slower of the two copies is its limit. */
struct result measure_staged(struct side *side)
{
    static way *const ways[] = {send_messages, copy_down, copy_up};
    double seconds[3];

    measure(side, ways, 3, seconds);
    return (struct result){.leat = seconds[0],
                           .baseline = seconds[1] > seconds[2] ? seconds[1] : seconds[2]};
}
