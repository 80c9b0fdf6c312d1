/* Decides which rank owns which cells. Blocks differ by at most one cell along each axis. */
#include "examples/halo3d/grid.h"

#include <stdint.h>

size_t box_cells(struct box box)
{
    size_t cells = 1;
    for (int axis = X; axis < AXES; axis++)
        cells *= box.to[axis] > box.from[axis] ? (size_t)(box.to[axis] - box.from[axis]) : 0;
    return cells;
}

struct box box_grown(struct box box, int layers)
{
    for (int axis = X; axis < AXES; axis++) {
        box.from[axis] -= layers;
        box.to[axis] += layers;
    }
    return box;
}

struct box box_side(struct box box, int direction, int beyond)
{
    for (int axis = X; axis < AXES; axis++, direction /= 3) {
        if (direction % 3 == LEVEL)
            continue;
        box.from[axis] =
            direction % 3 == DOWN ? box.from[axis] - beyond : box.to[axis] - 1 + beyond;
        box.to[axis] = box.from[axis] + 1;
    }
    return box;
}

/* The fewest cuts give the least surface to exchange. X is cut least, to keep rows long. */
struct grid grid_cut(int size, int ranks)
{
    struct grid best = {size, {1, 1, ranks}};
    for (int x = 1; x * x * x <= ranks; x++) {
        for (int y = x; x * y * y <= ranks; y++) {
            int z = ranks / (x * y);
            if (x * y * z == ranks && x + y + z < best.parts[X] + best.parts[Y] + best.parts[Z])
                best = (struct grid){size, {x, y, z}};
        }
    }
    return best;
}

/* Rounding up here makes it the inverse of the rounding down in grid_owner. */
static int first_cell(int part, int parts, int size)
{
    return (int)(((int64_t)part * size + parts - 1) / parts);
}

struct box grid_block(const struct grid *grid, int rank)
{
    struct box block;
    for (int axis = X; axis < AXES; axis++) {
        int parts = grid->parts[axis];
        block.from[axis] = first_cell(rank % parts, parts, grid->size);
        block.to[axis] = first_cell(rank % parts + 1, parts, grid->size);
        rank /= parts;
    }
    return block;
}

int grid_owner(const struct grid *grid, const int cell[AXES])
{
    int rank = 0;
    for (int axis = Z; axis >= X; axis--) {
        int64_t inside = (cell[axis] + grid->size) % grid->size;
        rank = rank * grid->parts[axis] + (int)(inside * grid->parts[axis] / grid->size);
    }
    return rank;
}
