/* The registration cache: the pins of one domain, by address. It counts their users, and discards a
 * pin when it has none and is out of date, merged into another, or over a limit.
 *
 * Every call first applies the two journals, so a pin that one of them names is never returned.
 * A shared cache takes its lock in every call; any other belongs to one loop and has no lock.
 * `counters` are those of the calling loop. */
#ifndef LEAT_MEM_RCACHE_H
#define LEAT_MEM_RCACHE_H

#include <pthread.h>

#include "mem/journal.h"
#include "mem/pin_table.h"

enum { RCACHE_JOURNALS = 2, SHORTCUT_BITS = 10 };

struct rcache_options {
    bool shared;
    size_t max_pins, max_bytes; /* of pins with no user; 0 for no limit */
    size_t longest_merge;
    const struct journal *journals[RCACHE_JOURNALS];
    void (*discard)(struct pin *pin); /* takes it over; runs with no lock held */
};

struct rcache {
    struct rcache_options options;
    pthread_mutex_t lock;
    uint64_t positions[RCACHE_JOURNALS];
    struct range_tree tree;
    struct pin_table table; /* the same pins */
    struct list of_devices; /* those with BASIS_ALLOCATION, in the order of their next checks */
    struct pin *discarded;  /* until the lock is dropped */

    /* Kept only if there is a limit. */
    struct range_tree idle;
    size_t idle_pins, idle_bytes;
    uint64_t clock;

    /* For recent buffers that began inside a pin, where that began. */
    struct shortcut {
        uintptr_t from, to;
    } shortcuts[1 << SHORTCUT_BITS];
};

/* What a user needs of a pin, which spares it a wait for the pin's own memory. */
struct hit {
    size_t place; /* for rcache_release */
    enum basis basis;
    bool made; /* its status is 0, and this is its handle: */
    uint64_t handle;
};

int rcache_init(struct rcache *cache, const struct rcache_options *options);

/* No pin may have a user. */
void rcache_destroy(struct rcache *cache);

/* Adds a user to a pin that covers the range, which may still be pending. NULL if there is none.
 * Watched pins count only if `watched`. What the basis needs checking is left to the caller. */
struct pin *rcache_find(struct rcache *cache, struct range range, bool watched, struct hit *hit,
                        uint64_t *counters);

/* Adds a pin that is yet to be made, with one user. Unless `absorbs` is NULL, it first grows over
 * each pin like itself that it overlaps and for which that says true, and replaces it. */
void rcache_add(struct rcache *cache, struct pin *pin,
                bool (*absorbs)(struct pin *pin, struct pin *other), uint64_t *counters);

/* Takes a user from the pin. Unless `keep`, it is never found again. `place` is only a hint. */
void rcache_release(struct rcache *cache, struct pin *pin, size_t place, bool keep,
                    uint64_t *counters);

/* Discards pins with no user, up to at least `bytes` of them. */
void rcache_evict(struct rcache *cache, size_t bytes, uint64_t *counters);

/* Applies the journals, and looks for orphans among a few pins. Returns how many pins are left. */
size_t rcache_sweep(struct rcache *cache, uint64_t *counters);

#endif
