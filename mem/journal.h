/* The latest ranges whose pages have changed. There is one writer at a time, who never waits; each
 * reader keeps its own position, and one that falls too far behind is told that everything has. */
#ifndef LEAT_MEM_JOURNAL_H
#define LEAT_MEM_JOURNAL_H

#include "mem/range.h"

enum { JOURNAL_SIZE = 2048 };

struct journal {
    _Atomic uint64_t written;
    struct {
        _Atomic uintptr_t start, end;
    } entries[JOURNAL_SIZE];
};

/* A reader that sees a part of this entry also sees `written` reach it. */
static inline void journal_write(struct journal *journal, struct range range)
{
    uint64_t at = load_relaxed(&journal->written);

    store_release(&journal->entries[at % JOURNAL_SIZE].start, range.start);
    store_release(&journal->entries[at % JOURNAL_SIZE].end, range.end);
    store_release(&journal->written, at + 1);
}

static inline uint64_t journal_end(const struct journal *journal)
{
    return load_acquire(&journal->written);
}

/* Reads the entry at a position before the end, and moves on. */
static inline struct range journal_read(const struct journal *journal, uint64_t *position)
{
    uint64_t at = (*position)++;
    struct range range = {load_acquire(&journal->entries[at % JOURNAL_SIZE].start),
                          load_acquire(&journal->entries[at % JOURNAL_SIZE].end)};
    uint64_t end = journal_end(journal);

    if (end - at < JOURNAL_SIZE)
        return range;
    *position = end;
    return (struct range){0, UINTPTR_MAX};
}

#endif
