/* Size-class pools. A loop's pool belongs to the holder and takes no lock; other threads send its
 * blocks home through a separate list. Threads that hold no loop share a locked pool.
 * Pools of other kinds than host memory are all locked, since their blocks can hold no link. */
#ifndef LEAT_MEM_POOL_H
#define LEAT_MEM_POOL_H

#include <stdalign.h>

#include "leat.h"
#include "mem/segment.h"
#include "mem/size_class.h"
#include "runtime/task.h"

/* Up to this size, requests that round up to the same multiple of 64 count as one range. */
enum { LARGEST_QUICK = 2048, QUICK_RANGES = LARGEST_QUICK / 64 + 1 };

/* The segments of one class, but for the current one and those that are full. */
struct shelf {
    struct list open;  /* partly used */
    struct list idle;  /* wholly free, the newest first */
    uint32_t segments; /* all of the class */
    uint32_t idle_count;
    uint32_t reserve; /* the most that it keeps of those, counting the current one */
    uint32_t shed;    /* released as beyond the reserve, and not made again */
};

struct pool {
    struct memory *memory;
    leat_loop *loop;         /* NULL for a locked pool */
    struct backing *backing; /* NULL for host memory */

    alignas(CACHE_LINE) int64_t idle_room; /* the limit, less every segment that is wholly free */
    int64_t idle_limit;
    /* Where each class takes its next block. The last is for NO_CHOICE, and always looks full. */
    struct segment *current[SIZE_CLASSES + 1];
    /* For each range of sizes, the class that a search has found; until a segment comes or goes. */
    uint8_t choices[QUICK_RANGES + 2 * SIZE_CLASSES];
    struct list idle, others; /* those on an idle shelf, the oldest first; the rest */
    struct shelf shelves[SIZE_CLASSES];
    unsigned reach; /* see CLASS_REACH */

    alignas(CACHE_LINE) _Atomic(void *) sent_home;
    _Atomic bool collection_posted;
    struct task collection;
    pthread_mutex_t lock; /* if it has no loop */
};

struct pool *pool_create(struct memory *memory, leat_loop *loop);

/* Makes a new pool keep every segment until it is destroyed. */
void pool_keep_segments(struct pool *pool);

/* After its loop has been destroyed. Frees the blocks that are still in use as well. */
void pool_destroy(struct pool *pool);

/* For the pool's owner. 64-aligned; NULL when memory is out. */
void *pool_alloc(struct pool *pool, size_t size);
void pool_free(void *block);

#endif
