/* Size-class pools. A loop's pool belongs to the holder and takes no lock; other threads send its
 * blocks home through a separate list. Threads that hold no loop share a locked pool. */
#ifndef LEAT_MEM_POOL_H
#define LEAT_MEM_POOL_H

#include <stdalign.h>

#include "leat.h"
#include "mem/segment.h"

/* Steps of 64 bytes up to 256, then four classes to each doubling, up to 2^47. */
enum { POOL_CLASSES = 4 + 4 * (47 - 8) };

struct pool {
    struct memory *memory;
    leat_loop *loop; /* NULL for the locked pool */
    size_t idle_bytes, idle_limit;
    struct list full;
    struct list open[POOL_CLASSES]; /* segments with a free block; wholly free ones come last */
    alignas(CACHE_LINE) _Atomic(void *) sent_home;
};

struct pool *pool_create(struct memory *memory, leat_loop *loop);

/* Frees the blocks that are still in use as well. */
void pool_destroy(struct pool *pool);

/* For the pool's owner. 64-aligned; NULL when memory is out. */
void *pool_alloc(struct pool *pool, size_t size);
void pool_free(void *block);

#endif
