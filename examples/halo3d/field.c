/* Stores a block's cells, and moves boxes of them in and out of message buffers. */
#include "examples/halo3d/field.h"

#include <stdlib.h>

#include "examples/halo3d/must.h"

struct field field_create(struct box block)
{
    struct box stored = box_grown(block, 1);
    ptrdiff_t row = stored.to[X] - stored.from[X];
    return (struct field){
        .block = block,
        .row = row,
        .plane = row * (stored.to[Y] - stored.from[Y]),
        .cells = must_allocate(calloc(box_cells(stored), sizeof(double))),
    };
}

void field_destroy(struct field *field)
{
    free(field->cells);
}

void field_swap(struct field *a, struct field *b)
{
    struct field was_a = *a;
    *a = *b;
    *b = was_a;
}

void field_pack(const struct field *field, struct box box, double *buffer)
{
    for (int z = box.from[Z]; z < box.to[Z]; z++)
        for (int y = box.from[Y]; y < box.to[Y]; y++)
            for (int x = box.from[X]; x < box.to[X]; x++)
                *buffer++ = *field_at(field, x, y, z);
}

void field_unpack(struct field *field, struct box box, const double *buffer)
{
    for (int z = box.from[Z]; z < box.to[Z]; z++)
        for (int y = box.from[Y]; y < box.to[Y]; y++)
            for (int x = box.from[X]; x < box.to[X]; x++)
                *field_at(field, x, y, z) = *buffer++;
}
