/* Gives pointers small numbers, so that they can be named by value and checked before use.
 * A free slot holds the number of the next free one, shifted and with its low bit set. */
#ifndef LEAT_RUNTIME_TABLE_H
#define LEAT_RUNTIME_TABLE_H

#include "runtime/compiler.h"

#define TABLE_NONE UINT32_MAX

/* Empty when zeroed. */
struct table {
    uintptr_t *slots;
    uint32_t size;
    uint32_t first_free; /* equals `size` when full */
};

bool table_grow(struct table *table);
void table_destroy(struct table *table);

/* Returns TABLE_NONE when memory is out. */
static inline uint32_t table_add(struct table *table, void *item)
{
    if (unlikely(table->first_free == table->size) && !table_grow(table))
        return TABLE_NONE;

    uint32_t index = table->first_free;
    table->first_free = (uint32_t)(table->slots[index] >> 1);
    table->slots[index] = (uintptr_t)item;
    return index;
}

static inline void table_remove(struct table *table, uint32_t index)
{
    table->slots[index] = (uintptr_t)table->first_free << 1 | 1;
    table->first_free = index;
}

/* NULL for a slot that is free or does not exist. */
static inline void *table_get(const struct table *table, uint32_t index)
{
    if (index >= table->size || table->slots[index] & 1)
        return NULL;
    return (void *)table->slots[index];
}

#endif
