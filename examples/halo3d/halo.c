/* One send and one receive for each of 6 faces, 12 edges and 8 corners. Layouts take the cells
 * straight from the border of one field to the ghosts of another.
 *
 * The futures are prepared once and submitted again in every step. One rank may be the neighbour
 * on several sides, and a rank may be its own, so a message's tag is the direction that it travels.
 * Messages match in order, so the tag need not name the step. */
#include "examples/halo3d/halo.h"

#include <stdlib.h>

#include "examples/halo3d/must.h"

struct neighbour {
    leat_layout *layout; /* of our cells that it needs, and of its cells that we need */
    leat_future send, recv;
};

struct halo {
    leat_loop *loop;
    int count;
    struct neighbour neighbours[NEIGHBOURS];
    leat_future *members[2 * NEIGHBOURS];
    leat_future exchange;
};

static void add_neighbour(struct halo *halo, const struct grid *grid, const struct field *field,
                          int direction)
{
    struct neighbour *n = &halo->neighbours[halo->count++];
    struct box border = box_side(field->block, direction, 0),
               ghosts = box_side(field->block, direction, 1);
    size_t bytes = box_cells(border) * sizeof(double);
    int peer = grid_owner(grid, ghosts.from);

    n->layout = field_layout(field, border);
    leat_prep_send(&n->send, peer, (uint64_t)direction, field_corner(field, border), bytes);
    leat_prep_recv(&n->recv, peer, (uint64_t)opposite(direction), LEAT_EXACT,
                   field_corner(field, ghosts), bytes);
    leat_with_layout(&n->send, n->layout);
    leat_with_layout(&n->recv, n->layout);
}

struct halo *halo_create(leat_loop *loop, const struct grid *grid, struct field *field)
{
    struct halo *halo = must_allocate(calloc(1, sizeof *halo));
    halo->loop = loop;
    for (int direction = 0; direction < DIRECTIONS; direction++)
        if (direction != NOWHERE && box_cells(field->block) > 0)
            add_neighbour(halo, grid, field, direction);

    /* Receives first, so that each message finds its buffer waiting. */
    for (int i = 0; i < halo->count; i++) {
        halo->members[i] = &halo->neighbours[i].recv;
        halo->members[halo->count + i] = &halo->neighbours[i].send;
    }
    leat_prep_all(&halo->exchange, halo->members, 2 * halo->count);
    return halo;
}

leat_future *halo_start(struct halo *halo)
{
    return leat_submit(halo->loop, &halo->exchange);
}

void halo_destroy(struct halo *halo)
{
    for (int i = 0; i < halo->count; i++)
        leat_layout_free(halo->neighbours[i].layout);
    free(halo);
}
