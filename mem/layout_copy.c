/* Copies between two layouts in one pass. Each side is cut into runs of pieces of one size, and a
 * tight loop copies as many pieces as both sides have in a row.
 * Invariant: no byte outside the blocks, or outside the length asked for, is read or written. */
#include <inttypes.h>
#include <string.h>

#include "mem/layout.h"

/* How many bytes of cache lines are asked for before they are needed. The processor's own
 * prefetching stops at each page, which may hold only a few blocks. */
enum { LOOK_AHEAD = 2048 };

/* Twins that cannot go in step take turns of this many blocks, whose lines fit the first cache. */
enum { TURN_BLOCKS = 128 };

/* Twins are packed in slices of this many blocks, whose lines are a small part of the second. */
enum { SLICE_BLOCKS = 2048 };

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
    bool by_size = run.stride == (ptrdiff_t)size || size > CACHE_LINE;

    /* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): a cursor never rests at a block's end. */
    return by_size ? LOOK_AHEAD / size : LOOK_AHEAD / CACHE_LINE;
}

/* Unsigned, since a prefetch past the end of a row may point anywhere. */
static ALWAYS_INLINE uintptr_t piece(struct run run, bool indexed, size_t i)
{
    return (uintptr_t)run.at + (indexed ? run.offsets[i] : i * (size_t)run.stride);
}

static ALWAYS_INLINE void copy_pieces(struct run to, bool to_indexed, struct run from,
                                      bool from_indexed, size_t size, size_t first, size_t count)
{
    for (size_t i = first; i < count; i++) {
        for (size_t line = 0; size <= LOOK_AHEAD && line < size; line += CACHE_LINE) {
            prefetch_for_write((void *)(piece(to, to_indexed, i + to.lead) + line));
            __builtin_prefetch((void *)(piece(from, from_indexed, i + from.lead) + line));
        }
        memcpy((void *)piece(to, to_indexed, i), (void *)piece(from, from_indexed, i), size);
    }
}

/* Each call below compiles to a loop of its own, with no test inside. */
static ALWAYS_INLINE void copy_sized(struct run to, struct run from, size_t size, size_t first,
                                     size_t count)
{
    if (to.offsets && from.offsets)
        copy_pieces(to, true, from, true, size, first, count);
    else if (to.offsets)
        copy_pieces(to, true, from, false, size, first, count);
    else if (from.offsets)
        copy_pieces(to, false, from, true, size, first, count);
    else
        copy_pieces(to, false, from, false, size, first, count);
}

static ALWAYS_INLINE void prefetch(uintptr_t address, bool for_write)
{
    if (for_write)
        prefetch_for_write((void *)address);
    else
        __builtin_prefetch((void *)address);
}

/* Between strided pieces and packed ones, by whole lines of those, so that each line is asked for
 * only once. Returns how many pieces it has copied. */
static ALWAYS_INLINE size_t copy_lines(struct run packed, struct run strided, bool packs,
                                       size_t size, size_t count)
{
    uintptr_t at = (uintptr_t)strided.at, ahead = strided.lead * (size_t)strided.stride;
    size_t lines = count * size / CACHE_LINE;

    for (char *line = packed.at; line < packed.at + lines * CACHE_LINE; line += CACHE_LINE) {
        prefetch((uintptr_t)line + packed.lead * size, packs);
#pragma GCC unroll 16
        for (size_t i = 0; i < CACHE_LINE; i += size) {
            prefetch(at + ahead, !packs);
            memcpy(packs ? line + i : (char *)at, packs ? (char *)at : line + i, size);
            at += (size_t)strided.stride;
            /* Or the compiler keeps an address for each piece of a line, on the stack. */
            __asm__("" : "+r"(at));
        }
    }
    return lines * CACHE_LINE / size;
}

static ALWAYS_INLINE size_t copy_any_lines(struct run to, struct run from, size_t size,
                                           size_t count)
{
    if (to.offsets || from.offsets)
        return 0;
    if (to.stride == (ptrdiff_t)size)
        return copy_lines(to, from, true, size, count);
    if (from.stride == (ptrdiff_t)size)
        return copy_lines(from, to, false, size, count);
    return 0;
}

static void copy_run(struct run to, struct run from, size_t size, size_t count)
{
    if (size == 8)
        copy_sized(to, from, 8, copy_any_lines(to, from, 8, count), count);
    else if (size == 4)
        copy_sized(to, from, 4, copy_any_lines(to, from, 4, count), count);
    else if (size == 16)
        copy_sized(to, from, 16, copy_any_lines(to, from, 16, count), count);
    else
        copy_sized(to, from, size, 0, count);
}

/* A copy under way. */
struct walk {
    struct cursor to, from;
    size_t left;
};

static void walk_open(struct walk *walk, const struct stretch *stretch)
{
    cursor_open(&walk->to, stretch->to);
    cursor_open(&walk->from, stretch->from);
    walk->left = stretch->length;
}

/* Of the next piece, or 0 at the end. */
static size_t next_size(const struct walk *walk)
{
    return min_size(
        min_size(walk->to.block - walk->to.inside, walk->from.block - walk->from.inside),
        walk->left);
}

/* What a walk can copy in one tight loop. */
struct leg {
    struct run to, from;
    size_t size, count;
};

/* Of at most that many pieces, for a walk that is not at its end. */
static ALWAYS_INLINE struct leg next_leg(const struct walk *walk, size_t pieces)
{
    size_t size = next_size(walk), most = walk->left;
    struct leg leg = {run_ahead(&walk->to, size), run_ahead(&walk->from, size), size, pieces};

    leg.count = min_size(min_size(leg.to.count, leg.from.count), pieces);
    /* The last bytes make a leg of their own, so that nothing is prefetched past them. */
    if (most >= size + LOOK_AHEAD) {
        most -= LOOK_AHEAD;
        leg.to.lead = lead_of(leg.to, size);
        leg.from.lead = lead_of(leg.from, size);
    }
    if (leg.count * size > most)
        leg.count = most / size;
    return leg;
}

static ALWAYS_INLINE void walk_past(struct walk *walk, size_t size, size_t count)
{
    advance(&walk->to, size, count);
    advance(&walk->from, size, count);
    walk->left -= count * size;
}

/* Copies that many pieces, or all that are left. */
static void walk_on(struct walk *walk, size_t pieces)
{
    while (pieces && walk->left) {
        struct leg leg = next_leg(walk, pieces);

        copy_run(leg.to, leg.from, leg.size, leg.count);
        walk_past(walk, leg.size, leg.count);
        pieces -= leg.count;
    }
}

void layout_copy(struct span to, struct span from, size_t length)
{
    struct walk walk;

    if (!length)
        return;
    if (is_flat(to.layout) && is_flat(from.layout)) {
        memcpy(to.base + to.start, from.base + from.start, length);
        return;
    }
    walk_open(&walk, &(struct stretch){to, from, length});
    walk_on(&walk, SIZE_MAX);
}

bool spans_are_twins(struct span a, struct span b)
{
    const leat_layout *mine = a.layout, *other = b.layout;

    if (!layout_is_sparse(mine) || !other || a.start != b.start || mine->block != other->block ||
        mine->dims != other->dims)
        return false;
    for (int dim = 0; dim < mine->dims; dim++)
        if (mine->counts[dim] != other->counts[dim] || mine->strides[dim] != other->strides[dim])
            return false;
    return imaxabs((intptr_t)a.base - (intptr_t)b.base) < imaxabs(mine->strides[0]);
}

static bool are_in_step(const struct leg *a, const struct leg *b)
{
    return a->size == b->size && a->to.stride == b->to.stride && a->from.stride == b->from.stride &&
           !a->to.offsets && !a->from.offsets && !b->to.offsets && !b->from.offsets;
}

/* A piece of each in turn, so that the memory is never idle while a shared line is being used. */
static ALWAYS_INLINE void copy_in_step(const struct leg *a, const struct leg *b, size_t size,
                                       size_t count)
{
    uintptr_t to = (uintptr_t)a->to.at, to_twin = (uintptr_t)b->to.at - to;
    uintptr_t from = (uintptr_t)a->from.at, from_twin = (uintptr_t)b->from.at - from;
    size_t to_stride = (size_t)a->to.stride, to_ahead = a->to.lead * to_stride;
    size_t from_stride = (size_t)a->from.stride, from_ahead = a->from.lead * from_stride;

    for (; count; count--, to += to_stride, from += from_stride) {
        prefetch(to + to_ahead, true);
        prefetch(to + to_twin + to_ahead, true);
        prefetch(from + from_ahead, false);
        prefetch(from + from_twin + from_ahead, false);
        memcpy((void *)to, (void *)from, size);
        memcpy((void *)(to + to_twin), (void *)(from + from_twin), size);
    }
}

/* False, having copied nothing, if their next legs differ. */
static bool walk_in_step(struct walk walks[2])
{
    if (!walks[0].left || !walks[1].left)
        return false;

    struct leg a = next_leg(&walks[0], SIZE_MAX), b = next_leg(&walks[1], a.count);
    if (!are_in_step(&a, &b))
        return false;
    if (a.size == 8)
        copy_in_step(&a, &b, 8, b.count);
    else if (a.size == 4)
        copy_in_step(&a, &b, 4, b.count);
    else if (a.size == 16)
        copy_in_step(&a, &b, 16, b.count);
    else
        copy_in_step(&a, &b, a.size, b.count);
    walk_past(&walks[0], a.size, b.count);
    walk_past(&walks[1], a.size, b.count);
    return true;
}

void layout_copy_twins(const struct stretch twins[2])
{
    struct walk walks[2];

    walk_open(&walks[0], &twins[0]);
    walk_open(&walks[1], &twins[1]);
    while (walks[0].left || walks[1].left) {
        if (walk_in_step(walks))
            continue;
        walk_on(&walks[0], TURN_BLOCKS);
        walk_on(&walks[1], TURN_BLOCKS);
    }
}

static struct stretch slice_of(struct stretch stretch, size_t start, size_t length)
{
    start = min_size(start, stretch.length);
    stretch.to.start += start;
    stretch.from.start += start;
    stretch.length = min_size(length, stretch.length - start);
    return stretch;
}

void layout_pack_twins(const struct stretch twins[2])
{
    size_t slice = SLICE_BLOCKS * twins[0].from.layout->block;
    size_t longer = twins[twins[1].length > twins[0].length].length;

    for (size_t index = (longer + slice - 1) / slice; index--;)
        layout_copy_twins((struct stretch[]){slice_of(twins[0], index * slice, slice),
                                             slice_of(twins[1], index * slice, slice)});
}
