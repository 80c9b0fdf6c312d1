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
#include "mem/pin.h"

enum { RCACHE_JOURNALS = 2 };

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
    struct pin **buckets; /* the same pins by their starts, where most buffers start too */
    unsigned bucket_bits;
    size_t count;
    struct list idle; /* least recently used first; kept only if there is a limit */
    size_t idle_pins, idle_bytes;
    struct pin *discarded; /* until the lock is dropped */
};

int rcache_init(struct rcache *cache, const struct rcache_options *options);

/* No pin may have a user. */
void rcache_destroy(struct rcache *cache);

/* Adds a user to a pin that covers the range, which may still be pending. NULL if there is none.
 * Watched pins count only if `settled`: the monitor has settled since the buffer was mapped. */
struct pin *rcache_find(struct rcache *cache, struct range range, bool settled, uint64_t *counters);

/* Adds a pin that is yet to be made, with one user. If `merges`, it first grows over pins of its
 * own basis that it overlaps, and replaces them. */
void rcache_add(struct rcache *cache, struct pin *pin, bool merges, uint64_t *counters);

/* Takes a user from the pin. Unless `keep`, it is never found again. */
void rcache_release(struct rcache *cache, struct pin *pin, bool keep, uint64_t *counters);

/* Discards pins with no user, up to at least `bytes` of them. */
void rcache_evict(struct rcache *cache, size_t bytes, uint64_t *counters);

/* Only applies the journals. Returns how many pins are left. */
size_t rcache_sweep(struct rcache *cache, uint64_t *counters);

#endif
