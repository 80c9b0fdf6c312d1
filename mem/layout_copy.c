/* Copies between two layouts in one pass. Each side is cut into runs of pieces of one size, and a
 * tight loop copies as many pieces as both sides have in a row.
 * Invariant: no byte outside the blocks, or outside the length asked for, is read or written. */
#include <string.h>

#include "mem/layout.h"

/* How many bytes of cache lines are asked for before they are needed. The processor's own
 * prefetching stops at each page, which may hold only a few blocks. */
enum { LOOK_AHEAD = 2048 };

/* A position in a span. A row is dimension 0 of a strided layout, or all of an indexed one. */
struct cursor {
    const leat_layout *layout;
    char *base;
    size_t block;
    size_t inside; /* bytes of the current block that have been passed */
    size_t row_length;
    ptrdiff_t row; /* from the base to the row's first block */
    size_t index[LAYOUT_MAX_DIMS];
};

/* Piece i is at `at + offsets[i]`, or without offsets at `at + i * stride`. */
struct run {
    char *at;
    ptrdiff_t stride;
    const size_t *offsets;
    size_t count;
    size_t lead; /* how many pieces ahead to prefetch */
};

static bool is_flat(const leat_layout *layout)
{
    return !layout || layout_is_contiguous(layout);
}

static void cursor_open(struct cursor *cursor, struct span span)
{
    const leat_layout *layout = span.layout;

    cursor->base = span.base;
    cursor->row = 0;
    if (is_flat(layout)) {
        /* One block that never ends. */
        static const leat_layout endless = {.block = PTRDIFF_MAX};

        layout = &endless;
    }

    size_t blocks = span.start / layout->block;

    cursor->layout = layout;
    cursor->block = layout->block;
    cursor->inside = span.start - blocks * layout->block;
    cursor->row_length = layout->dims ? layout->counts[0] : layout->count;
    cursor->index[0] = blocks;
    for (int dim = 0; dim < layout->dims; dim++) {
        size_t above = blocks / layout->counts[dim];

        cursor->index[dim] = blocks - above * layout->counts[dim];
        if (dim)
            cursor->row += (ptrdiff_t)cursor->index[dim] * layout->strides[dim];
        blocks = above;
    }
}

static void next_row(struct cursor *cursor)
{
    const leat_layout *layout = cursor->layout;

    cursor->index[0] = 0;
    for (int dim = 1; dim < layout->dims; dim++) {
        if (++cursor->index[dim] < layout->counts[dim]) {
            cursor->row += layout->strides[dim];
            return;
        }
        cursor->row -= (ptrdiff_t)(layout->counts[dim] - 1) * layout->strides[dim];
        cursor->index[dim] = 0;
    }
}

/* What lies ahead in pieces of `size` bytes: whole blocks, or else slices of the current one. */
static ALWAYS_INLINE struct run run_ahead(const struct cursor *cursor, size_t size)
{
    const leat_layout *layout = cursor->layout;
    size_t index = cursor->index[0];

    if (size == cursor->block && layout->offsets)
        return (struct run){cursor->base, 0, layout->offsets + index, cursor->row_length - index,
                            0};

    ptrdiff_t offset = layout->offsets ? (ptrdiff_t)layout->offsets[index]
                                       : cursor->row + (ptrdiff_t)index * layout->strides[0];
    char *at = cursor->base + offset + cursor->inside;

    if (size == cursor->block)
        return (struct run){at, layout->strides[0], NULL, cursor->row_length - index, 0};
    return (struct run){at, (ptrdiff_t)size, NULL, (cursor->block - cursor->inside) / size, 0};
}

static ALWAYS_INLINE void advance(struct cursor *cursor, size_t size, size_t count)
{
    if (size == cursor->block) {
        cursor->index[0] += count;
    } else {
        cursor->inside += size * count;
        if (cursor->inside < cursor->block)
            return;
        cursor->inside = 0;
        cursor->index[0]++;
    }
    if (cursor->index[0] == cursor->row_length)
        next_row(cursor);
}

/* Reaches no further than LOOK_AHEAD packed bytes. */
static ALWAYS_INLINE size_t lead_of(struct run run, size_t size)
{
    bool dense = run.stride == (ptrdiff_t)size;

    return dense || size > CACHE_LINE ? LOOK_AHEAD / size : LOOK_AHEAD / CACHE_LINE;
}

/* Unsigned, since a prefetch past the end of a row may point anywhere. */
static ALWAYS_INLINE uintptr_t piece(struct run run, bool indexed, size_t i)
{
    return (uintptr_t)run.at + (indexed ? run.offsets[i] : i * (size_t)run.stride);
}

static ALWAYS_INLINE void copy_pieces(struct run to, bool to_indexed, struct run from,
                                      bool from_indexed, size_t size, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (size_t line = 0; size <= LOOK_AHEAD && line < size; line += CACHE_LINE) {
            prefetch_for_write((void *)(piece(to, to_indexed, i + to.lead) + line));
            __builtin_prefetch((void *)(piece(from, from_indexed, i + from.lead) + line));
        }
        memcpy((void *)piece(to, to_indexed, i), (void *)piece(from, from_indexed, i), size);
    }
}

/* Each call below compiles to a loop of its own, with no test inside. */
static ALWAYS_INLINE void copy_sized(struct run to, struct run from, size_t size, size_t count)
{
    if (to.offsets && from.offsets)
        copy_pieces(to, true, from, true, size, count);
    else if (to.offsets)
        copy_pieces(to, true, from, false, size, count);
    else if (from.offsets)
        copy_pieces(to, false, from, true, size, count);
    else
        copy_pieces(to, false, from, false, size, count);
}

static void copy_run(struct run to, struct run from, size_t size, size_t count)
{
    if (size == 8)
        copy_sized(to, from, 8, count);
    else if (size == 4)
        copy_sized(to, from, 4, count);
    else if (size == 16)
        copy_sized(to, from, 16, count);
    else
        copy_sized(to, from, size, count);
}

static void copy_shaped(struct span to_span, struct span from_span, size_t length)
{
    struct cursor to, from;

    cursor_open(&to, to_span);
    cursor_open(&from, from_span);
    while (length) {
        size_t size = min_size(min_size(to.block - to.inside, from.block - from.inside), length);
        struct run to_run = run_ahead(&to, size), from_run = run_ahead(&from, size);
        size_t count = min_size(to_run.count, from_run.count);
        size_t most = length;

        /* The last bytes make a run of their own, so that nothing is prefetched past them. */
        if (length >= size + LOOK_AHEAD) {
            most -= LOOK_AHEAD;
            to_run.lead = lead_of(to_run, size);
            from_run.lead = lead_of(from_run, size);
        }
        if (count * size > most)
            count = most / size;
        copy_run(to_run, from_run, size, count);
        advance(&to, size, count);
        advance(&from, size, count);
        length -= count * size;
    }
}

void layout_copy(struct span to, struct span from, size_t length)
{
    if (!length)
        return;
    if (is_flat(to.layout) && is_flat(from.layout))
        memcpy(to.base + to.start, from.base + from.start, length);
    else
        copy_shaped(to, from, length);
}
