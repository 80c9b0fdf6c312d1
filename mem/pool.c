/* Allocating and freeing blocks, and choosing which free segments to keep.
 *
 * Each class takes blocks from its current segment, which stays current whether it is full or
 * wholly free. So allocating and freeing in turn moves nothing between lists.
 * Invariant: between calls, `idle_room` is not negative. */
#include "mem/pool.h"

#include <stdlib.h>
#include <string.h>

#include "mem/memory.h"
#include "mem/pages.h"
#include "runtime/error.h"
#include "runtime/loop.h"

enum { NO_CHOICE = SIZE_CLASSES };

_Static_assert(NO_CHOICE <= UINT8_MAX, "a choice is a byte");

/* Current in a class that has no segment. It looks full, and is never written. */
static struct segment no_segment = {.first_free = BLOCK_NONE, .used = 1};

static void count(struct pool *pool, enum counter counter)
{
    if (pool->loop)
        pool->loop->counters[counter]++;
}

static struct shelf *shelf_of(const struct segment *segment)
{
    return &segment->pool->shelves[segment->size_class];
}

static void forget_choices(struct pool *pool)
{
    memset(pool->choices, NO_CHOICE, sizeof pool->choices);
}

/* ---- Wholly free segments ---- */

static void shelve(struct segment *segment)
{
    struct pool *pool = segment->pool;
    struct shelf *shelf = shelf_of(segment);

    if (segment->is_current)
        pool->current[segment->size_class] = &no_segment;
    segment->is_current = false;
    list_unlink(&segment->shelf_node);
    list_prepend(&shelf->idle, &segment->shelf_node);
    list_unlink(&segment->pool_node);
    list_append(&pool->idle, &segment->pool_node);
    shelf->idle_count++;
}

static void unshelve(struct segment *segment)
{
    list_remove(&segment->shelf_node);
    list_unlink(&segment->pool_node);
    list_append(&segment->pool->others, &segment->pool_node);
    shelf_of(segment)->idle_count--;
}

static COLD void release(struct segment *segment)
{
    struct pool *pool = segment->pool;

    unshelve(segment);
    list_unlink(&segment->pool_node);
    shelf_of(segment)->segments--;
    forget_choices(pool);
    pool->idle_room += (int64_t)segment->size;
    count(pool, COUNTER_POOL_SEGMENTS_RELEASED);
    segment_destroy(segment);
}

/* Releases those that have been free for longest, so that what a past phase of the program left
 * behind cannot crowd out what the present one reuses. */
static COLD void make_room(struct pool *pool, int64_t room)
{
    for (size_t i = 0; i < SIZE_CLASSES; i++)
        if (!pool->current[i]->used)
            shelve(pool->current[i]);
    LIST_FOR_EACH (node, &pool->idle) {
        if (pool->idle_room >= room)
            break;
        release(CONTAINER_OF(node, struct segment, pool_node));
        pool->reach = CRAMPED_CLASS_REACH;
    }
}

static NOINLINE void retire(struct segment *segment)
{
    struct pool *pool = segment->pool;
    struct shelf *shelf = shelf_of(segment);
    bool was_current = segment->is_current;

    shelve(segment);
    if ((int64_t)segment->size > pool->idle_limit) {
        release(segment);
    } else if (!was_current && shelf->idle_count >= shelf->reserve) {
        shelf->shed++;
        release(CONTAINER_OF(shelf->idle.previous, struct segment, shelf_node));
    }
    if (pool->idle_room < 0)
        make_room(pool, 0);
}

/* ---- Freeing ---- */

static size_t index_of(const struct segment *segment, const void *block)
{
    return (size_t)((const char *)block - segment->base) * segment->reciprocal >> 32;
}

static ALWAYS_INLINE void put_back(struct segment *segment, void *block, size_t index)
{
    uint32_t next = segment->first_free;

    segment_poison(segment, block, segment->block_size);
    store_relaxed(&segment->blocks[index], next);
    segment->first_free = (uint32_t)index;
    segment->first_block = block;
    segment->recycles = true;
    if (--segment->used == 0) {
        segment->pool->idle_room -= (int64_t)segment->size;
        if (unlikely(segment->pool->idle_room < 0 || !segment->is_current))
            retire(segment);
    } else if (unlikely(next == BLOCK_NONE) && !segment->is_current) {
        list_prepend(&shelf_of(segment)->open, &segment->shelf_node);
    }
}

void pool_free(void *block)
{
    struct segment *segment = segment_of(block);

    put_back(segment, block, index_of(segment, block));
}

/* A block on its way home holds the address of the next. */
static void link_block(void **block, void *next)
{
    asan_unpoison(block, sizeof next);
    *block = next;
    asan_poison(block, sizeof next);
}

static void collect(struct pool *pool)
{
    for (void **block = atomic_exchange(&pool->sent_home, NULL), **next; block; block = next) {
        asan_unpoison(block, sizeof next);
        next = *block;
        pool_free(block);
    }
}

/* The flag is lowered before the list is taken, and send_home pushes before it raises the flag. So
 * every block is either taken now or followed by another post. */
static void run_collection(struct task *task)
{
    struct pool *pool = CONTAINER_OF(task, struct pool, collection);

    atomic_store(&pool->collection_posted, false);
    collect(pool);
}

static void send_home(struct segment *segment, void *block, size_t index)
{
    struct pool *pool = segment->pool;
    void *head = load_relaxed(&pool->sent_home);

    store_relaxed(&segment->blocks[index], BLOCK_SENT_HOME);
    asan_poison(block, segment->block_size);
    do
        link_block(block, head);
    while (!atomic_compare_exchange_weak(&pool->sent_home, &head, block));
    if (!head && !atomic_exchange(&pool->collection_posted, true))
        inbox_post(&pool->loop->inbox, &pool->collection);
}

static NOINLINE void free_as_stranger(struct segment *segment, void *block, size_t index)
{
    struct pool *pool = segment->pool;

    if (pool->loop) {
        send_home(segment, block, index);
        return;
    }
    pthread_mutex_lock(&pool->lock);
    put_back(segment, block, index);
    pthread_mutex_unlock(&pool->lock);
}

static COLD void refuse_free(const struct segment *segment, const void *data)
{
    const struct log log = {.level = segment ? segment->pool->memory->settings->log_level : 0,
                            .rank = -1};

    log_write(segment ? &log : NULL, LOG_ERROR,
              "leat_free: %p did not come from leat_alloc, or is free already; nothing was done",
              data);
}

void leat_free(void *data)
{
    struct segment *segment = segment_find(data);

    if (unlikely(!segment)) {
        if (data)
            refuse_free(NULL, data);
        return;
    }

    size_t index = index_of(segment, data);
    const leat_loop *loop = segment->pool->loop;
    if (unlikely(segment->base + index * segment->block_size != data ||
                 load_relaxed(&segment->blocks[index]) != BLOCK_LIVE))
        refuse_free(segment, data);
    else if (likely(loop && loop_is_mine(loop)))
        put_back(segment, data, index);
    else
        free_as_stranger(segment, data, index);
}

/* ---- Allocating ---- */

static ALWAYS_INLINE void *take(struct pool *pool, struct segment *segment, size_t size)
{
    size_t index = segment->first_free;
    char *block = segment->first_block;
    uint32_t next = load_relaxed(&segment->blocks[index]);

    segment->first_free = next;
    /* Unsigned, since BLOCK_NONE leads nowhere. */
    segment->first_block = (char *)((uintptr_t)segment->base + next * segment->block_size);
    store_relaxed(&segment->blocks[index], BLOCK_LIVE);
    if (segment->used++ == 0)
        pool->idle_room += (int64_t)segment->size;
    segment_unpoison(segment, block, size);
    return block;
}

/* The segment that it replaces is full. */
static struct segment *make_current(struct pool *pool, struct segment *segment)
{
    struct segment **current = &pool->current[segment->size_class];

    if (*current != &no_segment)
        (*current)->is_current = false;
    segment->is_current = true;
    return *current = segment;
}

/* A segment of the class with a free block, or NULL. */
static struct segment *reuse(struct pool *pool, size_t size_class)
{
    struct shelf *shelf = &pool->shelves[size_class];

    if (pool->current[size_class]->first_free != BLOCK_NONE)
        return pool->current[size_class];
    if (!list_empty(&shelf->open))
        return make_current(pool, CONTAINER_OF(list_pop(&shelf->open), struct segment, shelf_node));
    if (list_empty(&shelf->idle))
        return NULL;

    struct segment *segment = CONTAINER_OF(shelf->idle.next, struct segment, shelf_node);
    unshelve(segment);
    return make_current(pool, segment);
}

static inline size_t range_of_size(size_t size)
{
    return likely(size <= LARGEST_QUICK) ? (size + 63) / 64 : QUICK_RANGES + fit_of(size);
}

/* A size that wavers between classes needs the segments of only one. It takes the shortest block
 * that fits, since a longer one may be all that fits another request of the same step. In a
 * loop's first step nothing has been freed, and each buffer gets a block of its own class, which it
 * will not outgrow.
 *
 * The class is remembered if no shorter one could come to have a free block. A short request's own
 * class is remembered anyway, since its segments have many blocks. */
static struct segment *best_fit(struct pool *pool, size_t size)
{
    size_t fit = fit_of(size), size_class = fit / 2;
    size_t last = size <= LARGEST_EXACT ? size_class : size_class + pool->reach;
    bool is_shortest = true;

    for (size_t next = size_class - fit % 2; next <= last; next++) {
        struct segment *segment = reuse(pool, next);
        if (segment && (segment->recycles || next == size_class)) {
            if (is_shortest || (next == size_class && size <= LARGEST_QUICK))
                pool->choices[range_of_size(size)] = (uint8_t)next;
            return segment;
        }
        is_shortest &= !pool->shelves[next].segments;
    }
    return NULL;
}

/* Whether a segment that could have served the class was released as beyond the reserve. */
static bool take_back_shedding(struct pool *pool, size_t size_class)
{
    for (size_t i = size_class - (size_class > 0); i <= size_class + 1; i++) {
        if (pool->shelves[i].shed) {
            pool->shelves[i].shed--;
            return true;
        }
    }
    return false;
}

static size_t segment_size_for(const struct settings *settings, size_t size, size_t block_size)
{
    for (int tier = 0; tier < HEAP_TIERS; tier++) {
        if (size > settings->heap_limit[tier])
            continue;
        if (settings->heap_segment_size[tier] >= 2 * block_size)
            return settings->heap_segment_size[tier];
        break;
    }
    return round_up(block_size, SEGMENT_UNIT);
}

static COLD struct segment *grow(struct pool *pool, size_t size_class, size_t size)
{
    struct memory *memory = pool->memory;
    struct shelf *shelf = &pool->shelves[size_class];
    size_t block_size = class_block_size(size_class);
    size_t unit = pool->backing ? pool->backing->unit : SEGMENT_UNIT;
    size_t segment_size = round_up(segment_size_for(memory->settings, size, block_size), unit);
    size_t least = round_up(block_size, unit);

    /* An absurd request fails here, as it would with malloc, and not when it is touched. */
    if (!pool->backing && size > memory->arena.machine_size)
        return NULL;

    struct segment *segment =
        segment_create(&memory->arena, pool->backing, block_size, segment_size);
    if (!segment && pool->backing && pool->backing->put_off)
        return NULL;
    if (!segment && pool->idle_limit != INT64_MAX) {
        make_room(pool, pool->idle_limit);
        segment = segment_create(&memory->arena, pool->backing, block_size, segment_size);
    }
    /* Under a limit on address space or file size, there may still be room for the block. */
    if (!segment && segment_size > least)
        segment = segment_create(&memory->arena, pool->backing, block_size, least);
    if (!segment)
        return NULL;
    /* Releasing one was a mistake, which a loop would repeat in every step. */
    if (take_back_shedding(pool, size_class))
        shelf->reserve++;
    shelf->segments++;
    forget_choices(pool);
    segment->pool = pool;
    segment->size_class = (uint32_t)size_class;
    list_init(&segment->shelf_node);
    list_append(&pool->others, &segment->pool_node);
    pool->idle_room -= (int64_t)segment->size;
    count(pool, COUNTER_POOL_SEGMENTS_CREATED);
    return make_current(pool, segment);
}

static NOINLINE void *alloc_slowly(struct pool *pool, size_t size)
{
    if (size > LARGEST_REQUEST)
        return NULL;
    if (load_relaxed(&pool->sent_home))
        collect(pool);

    struct segment *segment = best_fit(pool, size);
    if (!segment)
        segment = grow(pool, class_of(size), size);
    return segment ? take(pool, segment, size) : NULL;
}

/* The segment for a request, or a full one if that takes a search. */
static ALWAYS_INLINE struct segment *current_for(const struct pool *pool, size_t size)
{
    if (unlikely(size > LARGEST_QUICK) && size > LARGEST_REQUEST)
        return &no_segment;
    return pool->current[pool->choices[range_of_size(size)]];
}

void *pool_alloc(struct pool *pool, size_t size)
{
    struct segment *segment = current_for(pool, size);

    return likely(segment->first_free != BLOCK_NONE) ? take(pool, segment, size)
                                                     : alloc_slowly(pool, size);
}

static void *alloc_locked(struct pool *pool, size_t size)
{
    pthread_mutex_lock(&pool->lock);
    void *block = pool_alloc(pool, size);
    pthread_mutex_unlock(&pool->lock);
    return block;
}

static void *alloc_of_kind(leat_loop *loop, size_t size, leat_memory_kind kind)
{
    const struct kinds *kinds = &loop->pool->memory->kinds;

    if ((unsigned)kind >= KIND_COUNT) {
        error_write("leat_alloc: the kind must be LEAT_HOST, LEAT_DEVICE or LEAT_MANAGED");
        return NULL;
    }
    if (!kinds->by_id[kind]) {
        error_write("leat_alloc: the kind must be LEAT_HOST: %s", kinds->why_only_host);
        return NULL;
    }
    if (size > LARGEST_REQUEST) {
        error_write("leat_alloc: no device has %zu bytes", size);
        return NULL;
    }
    return kinds->alloc(loop, size, kind);
}

/* Only for a block that has a new segment to itself, so no other thread is looking at that. */
static void use_huge_pages(const struct settings *settings, void *block, size_t size)
{
    const struct segment *segment = segment_of(block);

    if (size <= settings->heap_huge_limit && segment->size < 2 * segment->block_size &&
        !segment->recycles)
        pages_make_huge(block, size);
}

static NOINLINE void *alloc_or_explain(leat_loop *loop, size_t size, leat_memory_kind kind)
{
    if (!loop) {
        error_write("leat_alloc: the loop is NULL");
        return NULL;
    }
    if (kind != LEAT_HOST)
        return alloc_of_kind(loop, size, kind);

    void *block = loop_is_mine(loop) ? alloc_slowly(loop->pool, size)
                                     : alloc_locked(loop->pool->memory->shared_pool, size);
    if (!block)
        error_write("leat_alloc: no memory for %zu bytes; %s", size,
                    size > loop->pool->memory->arena.machine_size
                        ? "that is more than this machine's memory and swap"
                        : "check ulimit -v, ulimit -f and vm.max_map_count");
    else if (size >= HUGE_PAGE)
        use_huge_pages(loop->settings, block, size);
    return block;
}

void *leat_alloc(leat_loop *loop, size_t size, leat_memory_kind kind)
{
    if (likely(loop && kind == LEAT_HOST && loop_is_mine(loop))) {
        struct segment *segment = current_for(loop->pool, size);
        if (likely(segment->first_free != BLOCK_NONE))
            return take(loop->pool, segment, size);
    }
    return alloc_or_explain(loop, size, kind);
}

/* ---- A pool's life ---- */

void pool_keep_segments(struct pool *pool)
{
    pool->idle_room = pool->idle_limit = INT64_MAX;
    for (size_t i = 0; i < SIZE_CLASSES; i++)
        pool->shelves[i].reserve = UINT32_MAX;
}

struct pool *pool_create(struct memory *memory, leat_loop *loop)
{
    const struct settings *settings = memory->settings;
    struct pool *pool = aligned_alloc(alignof(struct pool), sizeof *pool);

    if (!pool)
        return NULL;
    memset(pool, 0, sizeof *pool);
    pool->memory = memory;
    pool->loop = loop;
    pool->idle_room = pool->idle_limit = (int64_t)settings->heap_idle_limit;
    pthread_mutex_init(&pool->lock, NULL);
    pool->reach = CLASS_REACH;
    pool->collection.run = run_collection;
    list_init(&pool->idle);
    list_init(&pool->others);
    forget_choices(pool);
    pool->current[NO_CHOICE] = &no_segment;
    for (size_t i = 0; i < SIZE_CLASSES; i++) {
        struct shelf *shelf = &pool->shelves[i];
        pool->current[i] = &no_segment;
        list_init(&shelf->open);
        list_init(&shelf->idle);
        shelf->reserve = (uint32_t)settings->heap_reserve_segments;
    }
    if (settings->heap_never_free)
        pool_keep_segments(pool);
    return pool;
}

static void destroy_segments(struct list *segments)
{
    LIST_FOR_EACH (node, segments)
        segment_destroy(CONTAINER_OF(node, struct segment, pool_node));
}

void pool_destroy(struct pool *pool)
{
    if (!pool)
        return;
    destroy_segments(&pool->idle);
    destroy_segments(&pool->others);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}
