/* The temperatures of one block and of the layer of ghost cells around it, which mirror the
 * neighbours' cells. Coordinates are always those of the whole grid. */
#ifndef HALO3D_FIELD_H
#define HALO3D_FIELD_H

#include <leat.h>

#include "examples/halo3d/grid.h"

struct field {
    struct box block;
    ptrdiff_t row, plane; /* the distance to the next cell in Y, and in Z */
    double *cells;
};

struct field field_create(leat_loop *loop, struct box block);
void field_destroy(struct field *field);
void field_swap(struct field *a, struct field *b);

/* The shape of a box of cells, from its field_corner on. The caller frees it. */
leat_layout *field_layout(const struct field *field, struct box box);

static inline double *field_at(const struct field *field, int x, int y, int z)
{
    const int *from = field->block.from;
    return field->cells + (x - from[X] + 1) + (y - from[Y] + 1) * field->row +
           (z - from[Z] + 1) * field->plane;
}

static inline double *field_corner(const struct field *field, struct box box)
{
    return field_at(field, box.from[X], box.from[Y], box.from[Z]);
}

#endif
