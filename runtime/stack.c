/* Mapping and guarding stacks. */
#include "runtime/stack.h"

#include <sys/mman.h>

#include "runtime/sanitizer.h"

#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif

/* A whole number of pages on every target, and too wide for most frames to step over. */
enum { GUARD_SIZE = 64 * 1024 };

void stack_cache_init(struct stack_cache *cache, size_t size)
{
    cache->size = round_up(size, GUARD_SIZE);
    cache->count = 0;
}

static void unmap(const struct stack_cache *cache, char *stack)
{
    munmap(stack - GUARD_SIZE, GUARD_SIZE + cache->size);
}

void stack_cache_destroy(struct stack_cache *cache)
{
    while (cache->count)
        unmap(cache, cache->stacks[--cache->count]);
}

/* Guard markers cost no mapping of their own, so they are tried first. Some emulators accept any
 * advice and do nothing, which shows in their accepting nonsense as well. */
static bool guard(char *base)
{
    if (madvise(base, GUARD_SIZE, MADV_GUARD_INSTALL) == 0 && madvise(base, GUARD_SIZE, -1) < 0)
        return true;
    return mprotect(base, GUARD_SIZE, PROT_NONE) == 0;
}

char *stack_take(struct stack_cache *cache)
{
    if (cache->count)
        return cache->stacks[--cache->count];

    char *base = mmap(NULL, GUARD_SIZE + cache->size, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (base == MAP_FAILED)
        return NULL;
    if (!guard(base)) {
        unmap(cache, base + GUARD_SIZE);
        return NULL;
    }
    return base + GUARD_SIZE;
}

void stack_return(struct stack_cache *cache, char *stack)
{
    /* Frames that never returned leave their red zones behind. */
    asan_unpoison(stack, cache->size);
    if (cache->count < STACK_CACHE_LIMIT)
        cache->stacks[cache->count++] = stack;
    else
        unmap(cache, stack);
}
