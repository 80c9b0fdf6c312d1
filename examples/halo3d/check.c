/* Rank 0 solves the whole problem again by itself, then takes in the blocks one at a time. The
 * serial run fills its ghosts in a way of its own, so it shares no mistake with the exchange. */
#include "examples/halo3d/check.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "examples/halo3d/heat.h"
#include "examples/halo3d/must.h"

enum { RESULT_TAG = 100 }; /* clear of the exchange's tags */

/* The sums are the same, but a compiler may round them differently in different loops. */
static bool agree(double a, double b)
{
    return fabs(a - b) <= 1e-12;
}

static void wrap_around(struct field *field, int size)
{
    for (int z = -1; z <= size; z++)
        for (int y = -1; y <= size; y++)
            for (int x = -1; x <= size; x++)
                if (x < 0 || y < 0 || z < 0 || x == size || y == size || z == size)
                    *field_at(field, x, y, z) =
                        *field_at(field, (x + size) % size, (y + size) % size, (z + size) % size);
}

static struct field solve_serially(leat_loop *loop, int size, int steps, double *residual)
{
    struct box cube = {.to = {size, size, size}};
    struct field now = field_create(loop, cube), next = field_create(loop, cube);
    heat_begin(&now, size);
    for (int step = 0; step < steps; step++) {
        wrap_around(&now, size);
        *residual = heat_step(&next, &now, cube);
        field_swap(&now, &next);
    }
    field_destroy(&next);
    return now;
}

static size_t count_wrong(const struct field *serial, struct box block, const double *cells)
{
    size_t wrong = 0;
    for (int z = block.from[Z]; z < block.to[Z]; z++)
        for (int y = block.from[Y]; y < block.to[Y]; y++)
            for (int x = block.from[X]; x < block.to[X]; x++)
                wrong += !agree(*cells++, *field_at(serial, x, y, z));
    return wrong;
}

/* On rank 0, whose block is the largest. */
static bool compare_blocks(leat_world *world, const struct grid *grid, int steps, double residual)
{
    leat_loop *loop = leat_get_loop(world, 0);
    size_t bytes = box_cells(grid_block(grid, 0)) * sizeof(double), wrong = 0;
    double *cells = must_allocate(malloc(bytes));
    double serial_residual = 0;
    struct field serial = solve_serially(loop, grid->size, steps, &serial_residual);
    for (int rank = 0; rank < leat_ranks(world); rank++) {
        leat_future recv;
        leat_prep_recv(&recv, rank, RESULT_TAG, LEAT_EXACT, cells, bytes);
        must_succeed(leat_await(leat_submit(loop, &recv)));
        wrong += count_wrong(&serial, grid_block(grid, rank), cells);
    }
    field_destroy(&serial);
    free(cells);

    bool right = wrong == 0 && agree(residual, serial_residual);
    if (right)
        printf("check          matches the serial run\n");
    else
        printf(
            "check          FAILED: %zu cells differ from the serial run, whose residual is %g\n",
            wrong, serial_residual);
    return right;
}

bool check_result(leat_world *world, const struct grid *grid, const struct field *field, int steps,
                  double residual)
{
    leat_layout *layout = field_layout(field, field->block);
    leat_future send;
    leat_prep_send(&send, 0, RESULT_TAG, field_corner(field, field->block),
                   box_cells(field->block) * sizeof(double));
    leat_submit(leat_get_loop(world, 0), leat_with_layout(&send, layout));

    bool right = leat_rank(world) != 0 || compare_blocks(world, grid, steps, residual);
    must_succeed(leat_await(&send));
    leat_layout_free(layout);
    return right;
}
