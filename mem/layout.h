/* The shapes of non-contiguous data. A position in such data counts packed bytes. */
#ifndef LEAT_MEM_LAYOUT_H
#define LEAT_MEM_LAYOUT_H

#include "leat.h"
#include "runtime/compiler.h"

/* After dimensions of one element have been dropped, and those that continue one another merged. */
enum { LAYOUT_MAX_DIMS = 8 };

/* Fixed once made, so any thread may read it. */
struct leat_layout {
    size_t size;         /* in packed bytes */
    ptrdiff_t low, high; /* every byte lies in [base + low, base + high) */
    size_t block;

    /* Strided. With no dimension and no offsets it is one block at the base. */
    int dims;
    size_t counts[LAYOUT_MAX_DIMS];
    ptrdiff_t strides[LAYOUT_MAX_DIMS];

    /* Indexed, if `offsets` is not NULL. */
    size_t count;
    size_t *offsets;
    uint64_t serial; /* never repeats in a process, so a device may keep a copy of the offsets */
};

static inline bool layout_is_contiguous(const leat_layout *layout)
{
    return !layout->dims && !layout->offsets;
}

/* Bytes from some position on. A NULL layout is contiguous. */
struct span {
    char *base;
    const leat_layout *layout;
    size_t start;
};

/* Host memory to host memory, in one pass. Either side may begin and end inside a block. */
void layout_copy(struct span to, struct span from, size_t length);

/* Whether it is strided, with blocks that each use only a part of a cache line. NULL is not. */
static inline bool layout_is_sparse(const leat_layout *layout)
{
    return layout && layout->dims && layout->block < CACHE_LINE;
}

/* Twins have one sparse shape, and the blocks of each lie between those of the other, as with the
 * two faces of a grid that cross its rows. So they share pages, and often cache lines. */
bool spans_are_twins(struct span a, struct span b);

struct stretch {
    struct span to, from;
    size_t length;
};

/* Two layout_copy calls in one sweep, which fetches what twins share only once. */
void layout_copy_twins(const struct stretch twins[2]);

/* The same for twin sources, from their ends to their starts. A solver's sweep leaves the end of a
 * field in the cache, and this leaves the start there for the unpacking that follows. */
void layout_pack_twins(const struct stretch twins[2]);

/* A strided layout as it travels. Further dimensions than these do not. */
enum { WIRE_DIMS = 3 };

struct wire_layout {
    uint64_t block;
    uint32_t counts[WIRE_DIMS]; /* 0 for a dimension that it lacks */
    uint32_t unused;
    int64_t strides[WIRE_DIMS];
};

/* False for a layout that has no such form. */
bool layout_encode(const leat_layout *layout, struct wire_layout *wire);

/* A pure decoder. What it fills in needs no freeing, and its size and bounds have not overflowed.
 */
bool layout_decode(const struct wire_layout *wire, leat_layout *layout);

#endif
