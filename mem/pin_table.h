/* A cache's pins by their starts, in one open-addressed array. An entry has all that a hit reads or
 * writes, so that among any number of pins a hit waits for one line of memory.
 *
 * Invariant: at most half of the entries are in use. Adding or removing one may move the others. */
#ifndef LEAT_MEM_PIN_TABLE_H
#define LEAT_MEM_PIN_TABLE_H

#include <stdalign.h>

#include "mem/pin.h"

struct pin_entry {
    alignas(CACHE_LINE) struct pin *pin; /* NULL in a free entry */
    uint32_t users;
    uint64_t idle_since; /* on the cache's own clock */
    bool listed;         /* among the cache's idle pins */

    /* Copies of the pin's fields. */
    struct range range;
    enum basis basis;
    bool on_demand;
    bool made; /* its status is 0, and this is its handle: */
    uint64_t handle;
};

_Static_assert(sizeof(struct pin_entry) == CACHE_LINE, "an entry is one line");

struct pin_table {
    struct pin_entry *entries;
    size_t mask, count;
    unsigned bits;
};

/* False when memory is out. */
bool pin_table_init(struct pin_table *table);
void pin_table_destroy(struct pin_table *table);

/* The new entry has no user. NULL when memory is out. */
struct pin_entry *pin_table_add(struct pin_table *table, struct pin *pin);
void pin_table_remove(struct pin_table *table, struct pin_entry *entry);

/* For a pin that is in the table. */
struct pin_entry *pin_table_entry(const struct pin_table *table, const struct pin *pin);

static inline size_t page_hash(uintptr_t address, unsigned bits)
{
    return (address >> 12) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}

/* The pins that start at an address are among the entries from this one to the next free one. */
static inline struct pin_entry *pin_table_first(const struct pin_table *table, uintptr_t start)
{
    return &table->entries[page_hash(start, table->bits)];
}

static inline struct pin_entry *pin_table_next(const struct pin_table *table,
                                               const struct pin_entry *entry)
{
    return &table->entries[(size_t)(entry + 1 - table->entries) & table->mask];
}

#endif
