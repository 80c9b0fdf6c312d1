/* Ranges of addresses, and an intrusive tree of ranges that may overlap. */
#ifndef LEAT_MEM_RANGE_H
#define LEAT_MEM_RANGE_H

#include <unistd.h>

#include "runtime/compiler.h"

struct range {
    uintptr_t start, end;
};

static inline struct range range_of(const void *data, size_t length)
{
    uintptr_t start = (uintptr_t)data;

    return (struct range){start, length < UINTPTR_MAX - start ? start + length : UINTPTR_MAX};
}

/* Its pages. They are empty if it reaches the last page of the address space. */
static inline struct range range_pages(struct range range)
{
    uintptr_t page = (uintptr_t)getpagesize(), start = range.start & -page;
    uintptr_t end = round_up(range.end, page);

    return (struct range){start, end < start ? start : end};
}

static inline size_t range_size(struct range range)
{
    return range.end - range.start;
}

static inline bool range_covers(struct range outer, struct range inner)
{
    return outer.start <= inner.start && inner.end <= outer.end;
}

static inline struct range range_hull(struct range a, struct range b)
{
    return (struct range){a.start < b.start ? a.start : b.start, a.end > b.end ? a.end : b.end};
}

struct range_node {
    struct range range;
    struct range_node *left, *right;
    uintptr_t reach; /* the highest end in its subtree */
};

struct range_tree {
    struct range_node *root;
};

void range_tree_add(struct range_tree *tree, struct range_node *node);
void range_tree_remove(struct range_tree *tree, struct range_node *node);

/* Each gives the first such node that follows `after`, or NULL. `after` may be NULL, or a node that
 * has just been removed. */
struct range_node *range_tree_covering(const struct range_tree *tree, struct range range,
                                       const struct range_node *after);
struct range_node *range_tree_overlapping(const struct range_tree *tree, struct range range,
                                          const struct range_node *after);

#endif
