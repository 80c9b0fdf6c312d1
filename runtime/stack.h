/* Coroutine stacks, each above a guard, with a cache of those that are free. */
#ifndef LEAT_RUNTIME_STACK_H
#define LEAT_RUNTIME_STACK_H

#include "runtime/compiler.h"

enum { STACK_CACHE_LIMIT = 64 };

struct stack_cache {
    size_t size; /* of each stack, without its guard */
    unsigned count;
    char *stacks[STACK_CACHE_LIMIT];
};

void stack_cache_init(struct stack_cache *cache, size_t size);
void stack_cache_destroy(struct stack_cache *cache);

/* Returns the lowest usable address, or NULL. */
char *stack_take(struct stack_cache *cache);
void stack_return(struct stack_cache *cache, char *stack);

#endif
