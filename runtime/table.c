/* The slow paths of a table. */
#include "runtime/table.h"

#include <stdlib.h>

COLD bool table_grow(struct table *table)
{
    if (table->size > UINT32_MAX / 4)
        return false;

    uint32_t size = table->size ? 2 * table->size : 64;
    uintptr_t *slots = realloc(table->slots, size * sizeof *slots);
    if (!slots)
        return false;
    for (uint32_t index = table->size; index < size; index++)
        slots[index] = (uintptr_t)(index + 1) << 1 | 1;
    table->slots = slots;
    table->size = size;
    return true;
}

void table_destroy(struct table *table)
{
    free(table->slots);
    *table = (struct table){0};
}
