/* Pack, exchange, unpack: three entries in a stream, and the host waits for none of them.
 *
 * Each step in flight has futures of its own. The buffers are shared, since the stream lets one
 * step at a time use them. As in halo3d, a message's tag is the direction that it travels. */
#include "examples/halo3d_cuda/halo.h"

#include <stdbool.h>
#include <stdlib.h>

#include "examples/halo3d_cuda/kernels.h"
#include "examples/halo3d_cuda/must.h"

struct step {
    leat_future recvs[NEIGHBOURS], sends[NEIGHBOURS];
    leat_future *members[2 * NEIGHBOURS];
    leat_future exchange;
    bool is_queued;
};

struct halo {
    leat_loop *loop;
    struct parcels borders, ghosts;
    struct step steps[STEPS_AHEAD];
    int next;
};

static double *add_parcel(struct halo *halo, struct parcels *parcels, struct box box)
{
    size_t cells = box_cells(box);
    double *buffer = must_allocate(leat_alloc(halo->loop, cells * sizeof(double), LEAT_DEVICE));

    parcels->each[parcels->count++] = (struct parcel){box, buffer};
    if (cells > parcels->largest)
        parcels->largest = cells;
    return buffer;
}

static void add_neighbour(struct halo *halo, const struct grid *grid, struct box block,
                          int direction)
{
    struct box ghosts = box_side(block, direction, 1);
    int i = halo->borders.count, peer = grid_owner(grid, ghosts.from);
    size_t bytes = box_cells(ghosts) * sizeof(double);
    double *outgoing = add_parcel(halo, &halo->borders, box_side(block, direction, 0));
    double *incoming = add_parcel(halo, &halo->ghosts, ghosts);

    /* Receives first, so that each message finds its buffer waiting. */
    for (struct step *step = halo->steps; step < halo->steps + STEPS_AHEAD; step++) {
        step->members[i] = leat_prep_recv(&step->recvs[i], peer, (uint64_t)opposite(direction),
                                          LEAT_EXACT, incoming, bytes);
        step->members[NEIGHBOURS + i] =
            leat_prep_send(&step->sends[i], peer, (uint64_t)direction, outgoing, bytes);
    }
}

struct halo *halo_create(leat_loop *loop, const struct grid *grid, struct box block)
{
    struct halo *halo = must_allocate(calloc(1, sizeof *halo));

    halo->loop = loop;
    for (int direction = 0; direction < DIRECTIONS; direction++)
        if (direction != NOWHERE && box_cells(block) > 0)
            add_neighbour(halo, grid, block, direction);
    for (struct step *step = halo->steps; step < halo->steps + STEPS_AHEAD; step++)
        leat_prep_all(&step->exchange, step->members, 2 * halo->borders.count);
    return halo;
}

/* Awaiting polls the loop, and so moves the messages of whichever step the stream has reached. */
static struct step *free_next_step(struct halo *halo)
{
    struct step *step = &halo->steps[halo->next];

    halo->next = (halo->next + 1) % STEPS_AHEAD;
    if (step->is_queued)
        must_succeed(leat_await(&step->exchange));
    step->is_queued = false;
    return step;
}

void halo_queue(struct halo *halo, struct field *field, cudaStream_t stream)
{
    struct step *step = free_next_step(halo);

    must_cuda(queue_pack(field, &halo->borders, stream));
    must_succeed(leat_submit_on_stream(halo->loop, &step->exchange, stream));
    must_cuda(queue_unpack(field, &halo->ghosts, stream));
    step->is_queued = true;
}

void halo_finish(struct halo *halo)
{
    for (int i = 0; i < STEPS_AHEAD; i++)
        free_next_step(halo);
}

void halo_destroy(struct halo *halo)
{
    for (int i = 0; i < halo->borders.count; i++) {
        leat_free(halo->borders.each[i].buffer);
        leat_free(halo->ghosts.each[i].buffer);
    }
    free(halo);
}
