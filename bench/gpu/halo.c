/* A halo step: a kernel writes six faces, the sides swap them, and a kernel checks every word.
 * The two ways queue the same kernels and submit the same futures. */
#include "bench/gpu/faces.h"
#include "bench/gpu/side.h"

enum { FACES = 6, STEPS_AHEAD = 4 };

struct exchange {
    leat_future messages[2 * FACES], *members[2 * FACES], all;
};

struct halo {
    uint64_t *outgoing, *incoming;
    size_t words;
    int *wrong;
    uint64_t step;
    struct exchange exchanges[STEPS_AHEAD];
};

static uint64_t first_word(const struct halo *halo, int writer)
{
    return (2 * halo->step + (uint64_t)writer) * halo->words;
}

static void pack(struct side *side, struct halo *halo)
{
    halo->step++;
    require_cuda(
        queue_write(halo->outgoing, halo->words, first_word(halo, side->index), side->stream));
}

static void unpack(struct side *side, struct halo *halo)
{
    require_cuda(queue_check(halo->incoming, halo->words, first_word(halo, !side->index),
                             halo->wrong, side->stream));
}

static void synchronize_then_send(struct side *side, void *state, int count)
{
    struct halo *halo = state;

    for (int i = 0; i < count; i++) {
        pack(side, halo);
        require_cuda(cudaStreamSynchronize(side->stream));
        require(leat_await(leat_submit(side->loop, &halo->exchanges[0].all)));
        unpack(side, halo);
    }
    require_cuda(cudaStreamSynchronize(side->stream));
}

static void in_stream_order(struct side *side, void *state, int count)
{
    struct halo *halo = state;

    for (int i = 0; i < count + STEPS_AHEAD; i++) {
        leat_future *exchange = &halo->exchanges[i % STEPS_AHEAD].all;
        if (i >= STEPS_AHEAD)
            require(leat_await(exchange));
        if (i >= count)
            continue;
        pack(side, halo);
        require(leat_submit_on_stream(side->loop, exchange, side->stream));
        unpack(side, halo);
    }
    require_cuda(cudaStreamSynchronize(side->stream));
}

static void prepare(struct side *side, struct halo *halo, struct exchange *exchange)
{
    for (size_t face = 0; face < FACES; face++) {
        size_t at = face * halo->words / FACES;
        exchange->members[face] = leat_prep_recv(&exchange->messages[face], side->other, face,
                                                 LEAT_EXACT, halo->incoming + at, side->size);
        exchange->members[FACES + face] = leat_prep_send(
            &exchange->messages[FACES + face], side->other, face, halo->outgoing + at, side->size);
    }
    leat_prep_all(&exchange->all, exchange->members, 2 * FACES);
}

struct result measure_halo(struct side *side)
{
    static way *const ways[] = {synchronize_then_send, in_stream_order};
    struct halo halo = {.outgoing = device_alloc(FACES * side->size),
                        .incoming = device_alloc(FACES * side->size),
                        .words = FACES * side->size / sizeof(uint64_t),
                        .wrong = device_alloc(sizeof(int))};
    double seconds[2];
    int wrong;

    require_cuda(cudaMemsetAsync(halo.wrong, 0, sizeof(int), side->stream));
    for (int i = 0; i < STEPS_AHEAD; i++)
        prepare(side, &halo, &halo.exchanges[i]);
    side_time(side, &halo, ways, 2, seconds);
    require_cuda(cudaMemcpy(&wrong, halo.wrong, sizeof wrong, cudaMemcpyDefault));
    if (wrong)
        fail("a face arrived with wrong bytes");
    require_cuda(cudaFree(halo.wrong));
    require_cuda(cudaFree(halo.incoming));
    require_cuda(cudaFree(halo.outgoing));
    return (struct result){.leat = seconds[1], .baseline = seconds[0]};
}
