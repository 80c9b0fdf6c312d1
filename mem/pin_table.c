/* Linear probing. A removal closes its gap, so there are no tombstones. */
#include "mem/pin_table.h"

#include <stdlib.h>
#include <string.h>

#include "mem/pages.h"

enum { FIRST_BITS = 6 };

static bool allocate(struct pin_table *table, unsigned bits)
{
    size_t size = sizeof(struct pin_entry) << bits;
    struct pin_entry *entries = aligned_alloc(size < HUGE_PAGE ? CACHE_LINE : HUGE_PAGE, size);

    if (!entries)
        return false;
    pages_prefer_huge(entries, size);
    table->entries = memset(entries, 0, size);
    table->mask = ((size_t)1 << bits) - 1;
    table->bits = bits;
    return true;
}

bool pin_table_init(struct pin_table *table)
{
    table->count = 0;
    return allocate(table, FIRST_BITS);
}

void pin_table_destroy(struct pin_table *table)
{
    free(table->entries);
}

static struct pin_entry *probe(const struct pin_table *table, uintptr_t start,
                               const struct pin *wanted)
{
    struct pin_entry *entry = pin_table_first(table, start);

    while (entry->pin != wanted)
        entry = pin_table_next(table, entry);
    return entry;
}

struct pin_entry *pin_table_entry(const struct pin_table *table, const struct pin *pin)
{
    return probe(table, pin->node.range.start, pin);
}

static bool grow(struct pin_table *table)
{
    struct pin_table old = *table;

    if (!allocate(table, old.bits + 1))
        return false;
    for (size_t i = 0; i <= old.mask; i++)
        if (old.entries[i].pin)
            *probe(table, old.entries[i].range.start, NULL) = old.entries[i];
    pin_table_destroy(&old);
    return true;
}

struct pin_entry *pin_table_add(struct pin_table *table, struct pin *pin)
{
    if (2 * table->count > table->mask && !grow(table))
        return NULL;

    struct pin_entry *entry = probe(table, pin->node.range.start, NULL);
    *entry = (struct pin_entry){
        .pin = pin, .range = pin->node.range, .basis = pin->basis, .on_demand = pin->on_demand};
    table->count++;
    return entry;
}

static size_t steps_between(const struct pin_table *table, const struct pin_entry *from,
                            const struct pin_entry *to)
{
    return (size_t)(to - from) & table->mask;
}

void pin_table_remove(struct pin_table *table, struct pin_entry *entry)
{
    for (struct pin_entry *later = entry; (later = pin_table_next(table, later))->pin;) {
        const struct pin_entry *home = pin_table_first(table, later->range.start);
        if (steps_between(table, home, later) >= steps_between(table, entry, later)) {
            *entry = *later;
            entry = later;
        }
    }
    entry->pin = NULL;
    table->count--;
}
