/* Coroutine stacks, each above a guard, with a cache of those that are free. */
#ifndef LEAT_RUNTIME_STACK_H
#define LEAT_RUNTIME_STACK_H

#include "runtime/compiler.h"

enum { STACK_CACHE_LIMIT = 64 };

struct stack_cache {
    size_t size; /* of each stack, without its guard */
    size_t in_use;
    bool guards_are_mappings; /* the kernel has refused a guard marker */
    unsigned count;
    char *stacks[STACK_CACHE_LIMIT];
    char **spares; /* free ones that have their addresses and no memory */
    size_t spare_count, spare_capacity;
};

void stack_cache_init(struct stack_cache *cache, size_t size);
void stack_cache_destroy(struct stack_cache *cache);

/* Returns the lowest usable address, or NULL. */
char *stack_take(struct stack_cache *cache);

/* Why that was NULL, and the remedy, in static text. */
const char *stack_failure(const struct stack_cache *cache);

/* It stays as it is until the next call on the cache, so the caller may still be running on it. */
void stack_return(struct stack_cache *cache, char *stack);

#endif
