/* Makes layouts, and turns them to and from their wire form.
 * Invariant: a layout's size, its bounds and the distance between them fit a ptrdiff_t, so nothing
 * that walks one can overflow. An empty layout is contiguous, with a block of 0 bytes. */
#include "mem/layout.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/error.h"

enum flaw { SOUND, TOO_LARGE, TOO_WIDE, TOO_DEEP };

static enum flaw begin(leat_layout *layout, size_t block)
{
    if (block > PTRDIFF_MAX)
        return TOO_LARGE;
    *layout = (leat_layout){.size = block, .high = (ptrdiff_t)block, .block = block};
    return SOUND;
}

static bool multiply_size(leat_layout *layout, size_t count)
{
    return !__builtin_mul_overflow(layout->size, count, &layout->size) &&
           layout->size <= PTRDIFF_MAX;
}

static bool widen(leat_layout *layout, size_t count, ptrdiff_t stride)
{
    ptrdiff_t *bound = stride < 0 ? &layout->low : &layout->high;
    ptrdiff_t reach, width;

    return !__builtin_mul_overflow(count - 1, stride, &reach) &&
           !__builtin_add_overflow(*bound, reach, bound) &&
           !__builtin_sub_overflow(layout->high, layout->low, &width);
}

static bool continues_last(const leat_layout *layout, ptrdiff_t stride)
{
    int last = layout->dims - 1;
    ptrdiff_t next;

    return !__builtin_mul_overflow(layout->counts[last], layout->strides[last], &next) &&
           next == stride;
}

/* Repeats all that the layout holds so far. `count` is not 0. */
static enum flaw repeat(leat_layout *layout, size_t count, ptrdiff_t stride)
{
    if (count == 1)
        return SOUND;
    if (!multiply_size(layout, count))
        return TOO_LARGE;
    if (!widen(layout, count, stride))
        return TOO_WIDE;
    if (!layout->dims && stride == (ptrdiff_t)layout->block) {
        layout->block *= count;
    } else if (layout->dims && continues_last(layout, stride)) {
        layout->counts[layout->dims - 1] *= count;
    } else if (layout->dims < LAYOUT_MAX_DIMS) {
        layout->counts[layout->dims] = count;
        layout->strides[layout->dims++] = stride;
    } else {
        return TOO_DEEP;
    }
    return SOUND;
}

static enum flaw shape_strided(leat_layout *layout, size_t block, int dims, const size_t *counts,
                               const ptrdiff_t *strides)
{
    for (int dim = 0; dim < dims; dim++)
        if (!counts[dim])
            block = 0;

    enum flaw flaw = begin(layout, block);

    for (int dim = 0; block && !flaw && dim < dims; dim++)
        flaw = repeat(layout, counts[dim], strides[dim]);
    return flaw;
}

/* Leaves the offsets themselves to the caller. */
static enum flaw shape_indexed(leat_layout *layout, size_t block, size_t count,
                               const size_t *offsets)
{
    size_t lowest = SIZE_MAX, highest = 0;

    if (!block || !count)
        return begin(layout, 0);
    if (begin(layout, block) || !multiply_size(layout, count))
        return TOO_LARGE;
    for (size_t i = 0; i < count; i++) {
        lowest = min_size(lowest, offsets[i]);
        highest = offsets[i] > highest ? offsets[i] : highest;
    }
    if (!range_fits(highest, block, PTRDIFF_MAX))
        return TOO_WIDE;
    layout->low = (ptrdiff_t)lowest;
    layout->high = (ptrdiff_t)(highest + block);
    layout->count = count;
    return SOUND;
}

static int refuse(const char *call, enum flaw flaw)
{
    if (flaw == TOO_DEEP)
        return error_set(
            -EINVAL,
            "%s: more than %d dimensions remain once those that continue one another are merged",
            call, LAYOUT_MAX_DIMS);
    return error_set(-EOVERFLOW, "%s: the blocks %s more than PTRDIFF_MAX bytes", call,
                     flaw == TOO_LARGE ? "hold" : "span");
}

/* The offsets follow the layout in one allocation. */
static int publish(leat_layout **layout, const leat_layout *shape, const size_t *offsets)
{
    static _Atomic uint64_t serials;
    size_t list = shape->count * sizeof *offsets;
    leat_layout *made = malloc(sizeof *made + list);

    if (!made)
        return error_set(-ENOMEM, "no memory for a layout with %zu offsets", shape->count);
    *made = *shape;
    if (offsets && list) {
        made->offsets = memcpy(made + 1, offsets, list);
        made->serial = atomic_fetch_add_explicit(&serials, 1, memory_order_relaxed) + 1;
    }
    *layout = made;
    return 0;
}

int leat_layout_strided(leat_layout **layout, size_t block, int dims, const size_t *counts,
                        const ptrdiff_t *strides)
{
    leat_layout shape;

    if (!layout)
        return error_set(-EINVAL, "%s: layout is NULL", __func__);
    *layout = NULL;
    if (dims < 0)
        return error_set(-EINVAL, "%s: dims is %d", __func__, dims);
    if (dims && (!counts || !strides))
        return error_set(-EINVAL, "%s: %s is NULL", __func__, counts ? "strides" : "counts");

    enum flaw flaw = shape_strided(&shape, block, dims, counts, strides);

    return flaw ? refuse(__func__, flaw) : publish(layout, &shape, NULL);
}

int leat_layout_indexed(leat_layout **layout, size_t block, size_t count, const size_t *offsets)
{
    leat_layout shape;

    if (!layout)
        return error_set(-EINVAL, "%s: layout is NULL", __func__);
    *layout = NULL;
    if (count && !offsets)
        return error_set(-EINVAL, "%s: offsets is NULL", __func__);
    if (count > PTRDIFF_MAX / sizeof *offsets)
        return error_set(-EOVERFLOW, "%s: no array holds %zu offsets", __func__, count);

    enum flaw flaw = shape_indexed(&shape, block, count, offsets);

    return flaw ? refuse(__func__, flaw) : publish(layout, &shape, offsets);
}

void leat_layout_free(leat_layout *layout)
{
    free(layout);
}

bool layout_encode(const leat_layout *layout, struct wire_layout *wire)
{
    if (layout->offsets || layout->dims > WIRE_DIMS)
        return false;
    *wire = (struct wire_layout){.block = layout->block};
    for (int dim = 0; dim < layout->dims; dim++) {
        if (layout->counts[dim] > UINT32_MAX)
            return false;
        wire->counts[dim] = (uint32_t)layout->counts[dim];
        wire->strides[dim] = layout->strides[dim];
    }
    return true;
}

bool layout_decode(const struct wire_layout *wire, leat_layout *layout)
{
    size_t counts[WIRE_DIMS];
    ptrdiff_t strides[WIRE_DIMS];

    for (int dim = 0; dim < WIRE_DIMS; dim++) {
        uint32_t count = wire->counts[dim];

        counts[dim] = count ? count : 1;
        strides[dim] = wire->strides[dim];
    }
    return shape_strided(layout, wire->block, WIRE_DIMS, counts, strides) == SOUND;
}
