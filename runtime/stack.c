/* Mapping and guarding stacks.
 *
 * With guard markers, neighbouring stacks merge into one mapping, and every hole between them costs
 * another. So while many are in use, a free one gives back its memory but keeps its place. */
#include "runtime/stack.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "runtime/sanitizer.h"

#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif

/* A whole number of pages on every target, and too wide for most frames to step over. */
enum { GUARD_SIZE = 64 * 1024 };

/* So few cannot be spread over enough mappings to matter. */
enum { FEW_STACKS = 256 };

void stack_cache_init(struct stack_cache *cache, size_t size)
{
    *cache = (struct stack_cache){.size = round_up(size, GUARD_SIZE)};
}

static void unmap(const struct stack_cache *cache, char *stack)
{
    /* Frames that never returned leave their red zones behind. */
    asan_unpoison(stack, cache->size);
    munmap(stack - GUARD_SIZE, GUARD_SIZE + cache->size);
}

static int by_address(const void *a, const void *b)
{
    uintptr_t left = (uintptr_t) * (char *const *)a, right = (uintptr_t) * (char *const *)b;

    return (left > right) - (left < right);
}

/* In order, so that holes do not pile up on the way. */
static void unmap_spares(struct stack_cache *cache)
{
    if (!cache->spares)
        return;
    qsort((void *)cache->spares, cache->spare_count, sizeof *cache->spares, by_address);
    while (cache->spare_count)
        unmap(cache, cache->spares[--cache->spare_count]);
    free((void *)cache->spares);
    cache->spares = NULL;
    cache->spare_capacity = 0;
}

void stack_cache_destroy(struct stack_cache *cache)
{
    unmap_spares(cache);
    while (cache->count)
        unmap(cache, cache->stacks[--cache->count]);
}

/* Guard markers cost no mapping of their own, so they are tried first. Some emulators accept any
 * advice and do nothing, which shows in their accepting nonsense as well. */
static bool guard(struct stack_cache *cache, char *base)
{
    cache->guards_are_mappings =
        madvise(base, GUARD_SIZE, MADV_GUARD_INSTALL) < 0 || madvise(base, GUARD_SIZE, -1) == 0;
    return !cache->guards_are_mappings || mprotect(base, GUARD_SIZE, PROT_NONE) == 0;
}

static char *map(struct stack_cache *cache)
{
    char *base = mmap(NULL, GUARD_SIZE + cache->size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);

    if (base == MAP_FAILED)
        return NULL;
    if (!guard(cache, base)) {
        unmap(cache, base + GUARD_SIZE);
        return NULL;
    }
    return base + GUARD_SIZE;
}

char *stack_take(struct stack_cache *cache)
{
    char *stack;

    if (cache->count)
        stack = cache->stacks[--cache->count];
    else if (cache->spare_count)
        stack = cache->spares[--cache->spare_count];
    else if (!(stack = map(cache)))
        return NULL;
    asan_unpoison(stack, cache->size);
    cache->in_use++;
    return stack;
}

const char *stack_failure(const struct stack_cache *cache)
{
    if (cache->guards_are_mappings)
        return "cannot map its stack: without MADV_GUARD_INSTALL, which came with Linux 6.13, each "
               "takes two mappings, so raise vm.max_map_count; or check LEAT_STACK_SIZE and "
               "ulimit -v";
    return "cannot map its stack; check LEAT_STACK_SIZE, ulimit -v and vm.max_map_count";
}

static bool make_room_for_spare(struct stack_cache *cache)
{
    if (cache->spare_count < cache->spare_capacity)
        return true;

    size_t capacity = 2 * cache->spare_capacity + FEW_STACKS;
    char **spares = (char **)realloc((void *)cache->spares, capacity * sizeof *spares);
    if (!spares)
        return false;
    cache->spares = spares;
    cache->spare_capacity = capacity;
    return true;
}

static COLD void evict(struct stack_cache *cache)
{
    char *stack = cache->stacks[--cache->count];

    if (cache->in_use > FEW_STACKS && !cache->guards_are_mappings && make_room_for_spare(cache) &&
        madvise(stack, cache->size, MADV_DONTNEED) == 0)
        cache->spares[cache->spare_count++] = stack;
    else
        unmap(cache, stack);
}

void stack_return(struct stack_cache *cache, char *stack)
{
    if (--cache->in_use == FEW_STACKS)
        unmap_spares(cache);
    if (cache->count == STACK_CACHE_LIMIT)
        evict(cache);
    cache->stacks[cache->count++] = stack;
}
