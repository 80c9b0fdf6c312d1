/* The starting temperatures and the 27-point stencil. */
#include "examples/halo3d/heat.h"

#include <math.h>

/* A hot corner, on a rough background so that a misplaced cell shows wherever it is. */
void heat_begin(struct field *field, int grid_size)
{
    struct box block = field->block;
    int half = grid_size / 2;
    for (int z = block.from[Z]; z < block.to[Z]; z++)
        for (int y = block.from[Y]; y < block.to[Y]; y++)
            for (int x = block.from[X]; x < block.to[X]; x++)
                *field_at(field, x, y, z) =
                    (x < half && y < half && z < half) + (x * 17 + y * 29 + z * 43) % 101 / 1000.0;
}

/* Three cells along X, weighted. */
static inline double line(const double *cell, double middle, double sides)
{
    return middle * cell[0] + sides * (cell[-1] + cell[1]);
}

/* The isotropic Laplacian over a cell and the 26 that touch it. */
static inline double laplacian(const double *cell, ptrdiff_t y, ptrdiff_t z)
{
    const double self = -128.0 / 30, face = 14.0 / 30, edge = 3.0 / 30, corner = 1.0 / 30;
    double sum = line(cell, self, face);
    sum += line(cell - y, face, edge) + line(cell + y, face, edge);
    sum += line(cell - z, face, edge) + line(cell + z, face, edge);
    sum += line(cell - y - z, edge, corner) + line(cell + y - z, edge, corner);
    sum += line(cell - y + z, edge, corner) + line(cell + y + z, edge, corner);
    return sum;
}

double heat_step(struct field *next, const struct field *now, struct box box)
{
    const double time_step = 0.2; /* up to 30/128, no cell can overshoot its neighbours */
    double largest = 0;
    for (int z = box.from[Z]; z < box.to[Z]; z++) {
        for (int y = box.from[Y]; y < box.to[Y]; y++) {
            for (int x = box.from[X]; x < box.to[X]; x++) {
                const double *cell = field_at(now, x, y, z);
                double change = time_step * laplacian(cell, now->row, now->plane);
                *field_at(next, x, y, z) = *cell + change;
                largest = fabs(change) > largest ? fabs(change) : largest;
            }
        }
    }
    return largest;
}

double heat_step_shell(struct field *next, const struct field *now)
{
    double largest = 0;
    struct box rest = now->block;
    /* Peel both ends off each axis in turn, for as long as there is anything to peel. */
    for (int axis = Z; axis >= X && box_cells(rest) > 0; axis--) {
        struct box low = rest, high = rest;
        low.to[axis] = ++rest.from[axis];
        high.from[axis] = --rest.to[axis];
        largest = fmax(largest, heat_step(next, now, low));
        largest = fmax(largest, heat_step(next, now, high));
    }
    return largest;
}
