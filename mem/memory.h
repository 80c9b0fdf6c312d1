/* All the memory of one world: its arena, its locked pool, its regions and its domains. */
#ifndef LEAT_MEM_MEMORY_H
#define LEAT_MEM_MEMORY_H

#include "mem/journal.h"
#include "mem/kind.h"
#include "mem/pinner.h"
#include "mem/pool.h"
#include "mem/region.h"
#include "runtime/settings.h"

struct memory {
    const struct settings *settings;
    int rank;
    uint64_t key_salt; /* the same on every rank, and different for every job */
    struct arena arena;
    struct pool *shared_pool;
    struct regions regions;
    struct kinds kinds;
    _Atomic(struct domain *) domains;
    struct pinner pinner;
    pthread_mutex_t journal_lock;
    struct journal journal; /* the changes that the monitor does not report */
};

/* On failure the last error is set. */
int memory_open(struct memory *memory, const struct settings *settings, int rank);

/* By the holder of every loop, before any is destroyed and with their inboxes empty. */
void memory_unpin_all(struct memory *memory);

/* After the loops' pools have been destroyed. */
void memory_close(struct memory *memory);

/* Any thread. No pin that the range has now is handed out again. */
void memory_invalidate(struct memory *memory, struct range range);

struct place memory_place(const struct memory *memory, const void *data, size_t length);

/* In one test: it is not NULL, and has no fault. */
static inline bool buffer_is_plain(const void *data, size_t length)
{
    return (((uintptr_t)data - 1) | length) <= PTRDIFF_MAX;
}

/* What is wrong with a caller's buffer, as static text, or NULL. */
static inline const char *buffer_fault(const void *data, size_t length)
{
    if (unlikely(!data && length))
        return "the buffer is NULL, but its length is not 0";
    if (unlikely(length > PTRDIFF_MAX))
        return "the length is absurd; was it negative?";
    return NULL;
}

#endif
