/* Buffers with layouts, and a model of where each packed byte of one lies. */
#ifndef LEAT_TESTS_NET_CONFORMANCE_SHAPES_H
#define LEAT_TESTS_NET_CONFORMANCE_SHAPES_H

#include "tests/support/buffers.h"

enum form {
    FLAT,      /* no layout */
    DOUBLES,   /* 8-byte blocks, in two dimensions */
    BACKWARDS, /* 4-byte blocks, with negative strides */
    ROWS,      /* long blocks, in three dimensions */
    DEEP,      /* more dimensions than a frame carries */
    INDEXED,   /* 12-byte blocks, out of order */
    FORMS,
};

struct shape {
    leat_layout *layout;
    char *base;
    size_t size; /* in packed bytes */

    size_t block, *places; /* from `memory` to each block */
    char *memory;          /* all of the blocks, with a margin on each side */
    size_t extent;
    enum home home;
};

/* Blank, and at least `length` packed bytes long. */
struct shape shape_create(struct actor *me, enum form form, enum home home, size_t length);
void shape_destroy(struct shape *shape);

/* The first `length` packed bytes are as `fill` gives them, and all other memory is blank. */
void shape_fill(const struct shape *shape, size_t length, uint64_t seed);
bool shape_holds(const struct shape *shape, size_t length, uint64_t seed);

static inline leat_future *shaped(leat_future *f, const struct shape *shape)
{
    return shape->layout ? leat_with_layout(f, shape->layout) : f;
}

#endif
