/* A segment is a range of the arena cut into equal blocks. A process-wide map finds the segment
 * of any address without a lock. */
#ifndef LEAT_MEM_SEGMENT_H
#define LEAT_MEM_SEGMENT_H

#include "mem/arena.h"

enum { BLOCK_NONE = INT32_MAX, BLOCK_LIVE = BLOCK_NONE - 1, BLOCK_SENT_HOME = BLOCK_NONE - 2 };

struct segment {
    /* Fixed, and read by any thread. */
    struct pool *pool;
    struct arena *arena;
    char *base;
    size_t size, block_size;
    uint64_t offset;     /* in the arena */
    uint64_t reciprocal; /* 2^32 / block_size, rounded up: divides an offset by multiplying */
    uint32_t size_class;
    _Atomic bool pinned; /* by some domain, at some time */

    /* The pool's own. */
    struct list shelf_node, pool_node;
    bool is_current;
    bool recycles; /* a block of it has been freed */
    uint32_t used, first_free;
    /* For a free block, the next free one; else BLOCK_LIVE or BLOCK_SENT_HOME. Kept outside the
     * blocks, so that a bad free is caught and a stray write cannot break the list. A last entry
     * that is never live stands for the bytes after the last block. */
    _Atomic uint32_t blocks[];
};

/* NULL when memory is out. */
struct segment *segment_create(struct arena *arena, size_t block_size, size_t size);
void segment_destroy(struct segment *segment);

/* NULL for an address outside pool memory. */
struct segment *segment_find(const void *address);

/* The same, for an address that is known to be inside. */
struct segment *segment_of(const void *address);

#endif
