/* Stores a block's cells, and describes boxes of them to Leat. */
#include "examples/halo3d/field.h"

#include <string.h>

#include "examples/halo3d/must.h"

/* In pool memory, which a peer on this host can read in place. */
struct field field_create(leat_loop *loop, struct box block)
{
    struct box stored = box_grown(block, 1);
    ptrdiff_t row = stored.to[X] - stored.from[X];
    size_t bytes = box_cells(stored) * sizeof(double);
    return (struct field){
        .block = block,
        .row = row,
        .plane = row * (stored.to[Y] - stored.from[Y]),
        .cells = memset(must_allocate(leat_alloc(loop, bytes, LEAT_HOST)), 0, bytes),
    };
}

void field_destroy(struct field *field)
{
    leat_free(field->cells);
}

void field_swap(struct field *a, struct field *b)
{
    struct field was_a = *a;
    *a = *b;
    *b = was_a;
}

leat_layout *field_layout(const struct field *field, struct box box)
{
    const ptrdiff_t cell = sizeof(double);
    ptrdiff_t strides[AXES] = {cell, cell * field->row, cell * field->plane};
    size_t counts[AXES];
    for (int axis = X; axis < AXES; axis++)
        counts[axis] = (size_t)(box.to[axis] - box.from[axis]);

    leat_layout *layout;
    must_succeed(leat_layout_strided(&layout, sizeof(double), AXES, counts, strides));
    return layout;
}
