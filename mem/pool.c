/* Allocating and freeing blocks. Invariant: `idle_bytes` sums the segments with no block in use. */
#include "mem/pool.h"

#include <stdlib.h>
#include <string.h>

#include "mem/memory.h"
#include "runtime/error.h"
#include "runtime/loop.h"
#include "runtime/sanitizer.h"

#define LARGEST_BLOCK ((size_t)1 << 47)
enum { SMALL_BLOCK = 4096, MEDIUM_BLOCK = 256 * 1024, MEDIUM_SEGMENT = 2 * 1024 * 1024 };

static unsigned class_of(size_t size)
{
    if (size <= 256)
        return (unsigned)(size - (size != 0)) / 64;

    unsigned top = 63 - (unsigned)__builtin_clzll(size - 1);
    return 4 * (top - 8) + (unsigned)((size - 1) >> (top - 2));
}

static size_t block_size_of(unsigned size_class)
{
    if (size_class < 4)
        return 64 * ((size_t)size_class + 1);
    return ((size_t)size_class % 4 + 5) << (size_class / 4 + 5);
}

static size_t segment_size_of(size_t block_size)
{
    if (block_size <= SMALL_BLOCK)
        return SEGMENT_UNIT;
    return block_size <= MEDIUM_BLOCK ? MEDIUM_SEGMENT : block_size;
}

struct pool *pool_create(struct memory *memory, leat_loop *loop)
{
    struct pool *pool = aligned_alloc(alignof(struct pool), sizeof *pool);

    if (!pool)
        return NULL;
    memset(pool, 0, sizeof *pool);
    pool->memory = memory;
    pool->loop = loop;
    pool->idle_limit = memory->settings->heap_idle_limit;
    list_init(&pool->full);
    for (unsigned i = 0; i < POOL_CLASSES; i++)
        list_init(&pool->open[i]);
    return pool;
}

static void destroy_segments(struct list *segments)
{
    LIST_FOR_EACH (node, segments)
        segment_destroy(CONTAINER_OF(node, struct segment, node));
}

void pool_destroy(struct pool *pool)
{
    if (!pool)
        return;
    destroy_segments(&pool->full);
    for (unsigned i = 0; i < POOL_CLASSES; i++)
        destroy_segments(&pool->open[i]);
    free(pool);
}

static void count(struct pool *pool, enum counter counter)
{
    if (pool->loop)
        pool->loop->counters[counter]++;
}

/* Releases wholly free segments, largest first, down to `limit` bytes of them. */
static COLD void trim(struct pool *pool, size_t limit)
{
    for (unsigned i = POOL_CLASSES; i-- > 0;) {
        while (pool->idle_bytes > limit && !list_empty(&pool->open[i])) {
            struct segment *segment = CONTAINER_OF(pool->open[i].previous, struct segment, node);
            if (segment->used)
                break;
            pool->idle_bytes -= segment->size;
            list_remove(&segment->node);
            segment_destroy(segment);
            count(pool, COUNTER_POOL_SEGMENTS_RELEASED);
        }
    }
}

static size_t index_of(const struct segment *segment, const void *block)
{
    return (size_t)((const char *)block - segment->base) * segment->reciprocal >> 32;
}

static void put_back(struct segment *segment, void *block)
{
    struct pool *pool = segment->pool;
    struct list *open = &pool->open[segment->size_class];
    size_t index = index_of(segment, block);
    bool was_full = segment->first_free == BLOCK_NONE;

    asan_poison(block, segment->block_size);
    store_relaxed(&segment->blocks[index], segment->first_free);
    segment->first_free = (uint16_t)index;
    if (--segment->used == 0) {
        pool->idle_bytes += segment->size;
        if (was_full || segment->node.next != open) {
            list_remove(&segment->node);
            list_append(open, &segment->node);
        }
        if (unlikely(pool->idle_bytes > pool->idle_limit))
            trim(pool, pool->idle_limit);
    } else if (unlikely(was_full)) {
        list_remove(&segment->node);
        list_prepend(open, &segment->node);
    }
}

void pool_free(void *block)
{
    put_back(segment_find(block), block);
}

static NOINLINE void collect(struct pool *pool)
{
    /* Pairs with the release in send_home. */
    void *block = atomic_exchange_explicit(&pool->sent_home, NULL, memory_order_acquire);

    while (block) {
        void *next = *(void **)block;
        pool_free(block);
        block = next;
    }
}

static COLD bool grow(struct pool *pool, unsigned size_class)
{
    size_t block_size = block_size_of(size_class), size = segment_size_of(block_size);
    struct segment *segment = segment_create(&pool->memory->arena, block_size, size);

    if (!segment && pool->idle_bytes) {
        trim(pool, 0);
        segment = segment_create(&pool->memory->arena, block_size, size);
    }
    if (!segment)
        return false;
    segment->pool = pool;
    segment->size_class = size_class;
    list_append(&pool->open[size_class], &segment->node);
    pool->idle_bytes += size;
    count(pool, COUNTER_POOL_SEGMENTS_CREATED);
    return true;
}

void *pool_alloc(struct pool *pool, size_t size)
{
    if (unlikely(size > LARGEST_BLOCK))
        return NULL;
    if (unlikely(load_relaxed(&pool->sent_home)))
        collect(pool);

    unsigned size_class = class_of(size);
    if (unlikely(list_empty(&pool->open[size_class])) && !grow(pool, size_class))
        return NULL;

    struct segment *segment = CONTAINER_OF(pool->open[size_class].next, struct segment, node);
    size_t index = segment->first_free;
    segment->first_free = load_relaxed(&segment->blocks[index]);
    store_relaxed(&segment->blocks[index], BLOCK_LIVE);
    if (segment->used++ == 0)
        pool->idle_bytes -= segment->size;
    if (unlikely(segment->first_free == BLOCK_NONE)) {
        list_remove(&segment->node);
        list_append(&pool->full, &segment->node);
    }
    char *block = segment->base + index * segment->block_size;
    asan_unpoison(block, size);
    return block;
}

static void *alloc_locked(struct memory *memory, size_t size)
{
    pthread_mutex_lock(&memory->shared_pool_lock);
    void *block = pool_alloc(memory->shared_pool, size);
    pthread_mutex_unlock(&memory->shared_pool_lock);
    return block;
}

void *leat_alloc(leat_loop *loop, size_t size, leat_memory_kind kind)
{
    if (unlikely(!loop || kind != LEAT_HOST)) {
        error_write("leat_alloc: %s", !loop ? "the loop is NULL"
                                            : "this library has no CUDA support, so the kind must "
                                              "be LEAT_HOST");
        return NULL;
    }

    void *block = likely(loop_is_mine(loop)) ? pool_alloc(loop->pool, size)
                                             : alloc_locked(loop->pool->memory, size);
    if (unlikely(!block))
        error_write("leat_alloc: no memory for %zu bytes; check ulimit -v, ulimit -f and "
                    "vm.max_map_count",
                    size);
    return block;
}

static bool is_live_block(const struct segment *segment, const void *data)
{
    size_t index = index_of(segment, data), offset = index * segment->block_size;

    return segment->base + offset == data && offset + segment->block_size <= segment->size &&
           load_relaxed(&segment->blocks[index]) == BLOCK_LIVE;
}

static void send_home(struct segment *segment, void *block)
{
    struct pool *pool = segment->pool;
    void *head = load_relaxed(&pool->sent_home);

    store_relaxed(&segment->blocks[index_of(segment, block)], BLOCK_SENT_HOME);
    asan_poison(block, segment->block_size);
    asan_unpoison(block, sizeof head);
    do
        *(void **)block = head;
    while (!atomic_compare_exchange_weak_explicit(&pool->sent_home, &head, block,
                                                  memory_order_release, memory_order_relaxed));
}

void leat_free(void *data)
{
    if (!data)
        return;

    struct segment *segment = segment_find(data);
    if (unlikely(!segment || !is_live_block(segment, data))) {
        const struct log log = {.level = segment ? segment->pool->memory->settings->log_level : 0,
                                .rank = -1};
        log_write(
            segment ? &log : NULL, LOG_ERROR,
            "leat_free: %p did not come from leat_alloc, or is free already; nothing was done",
            data);
        return;
    }

    struct pool *pool = segment->pool;
    if (likely(pool->loop && loop_is_mine(pool->loop))) {
        put_back(segment, data);
    } else if (pool->loop) {
        send_home(segment, data);
    } else {
        pthread_mutex_lock(&pool->memory->shared_pool_lock);
        put_back(segment, data);
        pthread_mutex_unlock(&pool->memory->shared_pool_lock);
    }
}
