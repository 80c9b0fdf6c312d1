/* Invariant: a pin is in the tree and in a bucket while it is `cached`, and is counted as idle
 * while it is cached and has no user. */
#include "mem/rcache.h"

#include <errno.h>
#include <stdlib.h>

#include "runtime/counter.h"

/* A merged pin is made anew, so a window that slides over a long array must not drag it all along:
 * a pin grows to at most this many times the range asked for. */
enum { MERGE_FACTOR = 4, FIRST_BUCKET_BITS = 6 };

static const struct range everywhere = {0, UINTPTR_MAX};

static struct pin *pin_of(struct range_node *node)
{
    return node ? CONTAINER_OF(node, struct pin, node) : NULL;
}

static struct pin *next_overlapping(const struct rcache *cache, struct range range,
                                    const struct pin *after)
{
    return pin_of(range_tree_overlapping(&cache->tree, range, after ? &after->node : NULL));
}

static size_t bytes_of(const struct pin *pin)
{
    return pin->basis == BASIS_ON_DEMAND ? 0 : range_size(pin->node.range);
}

/* ---- Idle pins ---- */

static bool has_limit(const struct rcache *cache)
{
    return cache->options.max_pins || cache->options.max_bytes;
}

static bool is_over_limit(const struct rcache *cache)
{
    return (cache->options.max_pins && cache->idle_pins > cache->options.max_pins) ||
           (cache->options.max_bytes && cache->idle_bytes > cache->options.max_bytes);
}

/* One that alone is over the limit goes first, or it would push out all the others. */
static void begin_idling(struct rcache *cache, struct pin *pin)
{
    if (!has_limit(cache))
        return;
    cache->idle_pins++;
    cache->idle_bytes += bytes_of(pin);
    if (cache->options.max_bytes && bytes_of(pin) > cache->options.max_bytes)
        list_prepend(&cache->idle, &pin->idle);
    else
        list_append(&cache->idle, &pin->idle);
}

static void end_idling(struct rcache *cache, struct pin *pin)
{
    if (!has_limit(cache))
        return;
    cache->idle_pins--;
    cache->idle_bytes -= bytes_of(pin);
    list_unlink(&pin->idle);
}

/* `last` is the previous victim, or NULL. */
static struct pin *next_victim(const struct rcache *cache, struct pin *last)
{
    if (has_limit(cache))
        return list_empty(&cache->idle) ? NULL : CONTAINER_OF(cache->idle.next, struct pin, idle);
    do
        last = next_overlapping(cache, everywhere, last);
    while (last && last->users);
    return last;
}

/* ---- The index ---- */

static struct pin **bucket_of(const struct rcache *cache, uintptr_t start)
{
    return &cache->buckets[(start >> 12) * UINT64_C(0x9e3779b97f4a7c15) >>
                           (64 - cache->bucket_bits)];
}

static void hash(struct rcache *cache, struct pin *pin)
{
    struct pin **bucket = bucket_of(cache, pin->node.range.start);

    pin->next = *bucket;
    *bucket = pin;
}

/* Without memory the chains just grow longer. */
static void grow(struct rcache *cache)
{
    size_t count = (size_t)1 << cache->bucket_bits;
    struct pin **old = cache->buckets, **buckets = calloc(2 * count, sizeof(struct pin *));

    if (!buckets)
        return;
    cache->buckets = buckets;
    cache->bucket_bits++;
    for (size_t i = 0; i < count; i++) {
        for (struct pin *pin = old[i], *next; pin; pin = next) {
            next = pin->next;
            hash(cache, pin);
        }
    }
    free(old);
}

static void discard(struct rcache *cache, struct pin *pin)
{
    pin->next = cache->discarded;
    cache->discarded = pin;
}

static void uncache(struct rcache *cache, struct pin *pin)
{
    struct pin **link = bucket_of(cache, pin->node.range.start);

    while (*link != pin)
        link = &(*link)->next;
    *link = pin->next;
    range_tree_remove(&cache->tree, &pin->node);
    pin->cached = false;
    cache->count--;
    if (!pin->users) {
        end_idling(cache, pin);
        discard(cache, pin);
    }
}

static COLD void invalidate(struct rcache *cache, struct range range, uint64_t *counters)
{
    for (struct pin *pin = NULL; (pin = next_overlapping(cache, range, pin));) {
        uncache(cache, pin);
        counters[COUNTER_RCACHE_INVALIDATIONS]++;
    }
}

/* ---- Calls ---- */

static ALWAYS_INLINE void enter(struct rcache *cache, uint64_t *counters)
{
    if (cache->options.shared)
        pthread_mutex_lock(&cache->lock);
    for (int i = 0; i < RCACHE_JOURNALS; i++) {
        const struct journal *journal = cache->options.journals[i];
        for (uint64_t end = journal_end(journal); unlikely(cache->positions[i] < end);)
            invalidate(cache, journal_read(journal, &cache->positions[i]), counters);
    }
}

static ALWAYS_INLINE void leave(struct rcache *cache)
{
    struct pin *pin = cache->discarded;

    cache->discarded = NULL;
    if (cache->options.shared)
        pthread_mutex_unlock(&cache->lock);
    for (struct pin *next; unlikely(pin); pin = next) {
        next = pin->next;
        cache->options.discard(pin);
    }
}

int rcache_init(struct rcache *cache, const struct rcache_options *options)
{
    *cache = (struct rcache){.options = *options, .bucket_bits = FIRST_BUCKET_BITS};
    cache->buckets = calloc(1 << FIRST_BUCKET_BITS, sizeof(struct pin *));
    if (!cache->buckets)
        return -ENOMEM;
    if (options->shared)
        pthread_mutex_init(&cache->lock, NULL);
    for (int i = 0; i < RCACHE_JOURNALS; i++)
        cache->positions[i] = journal_end(options->journals[i]);
    list_init(&cache->idle);
    return 0;
}

void rcache_destroy(struct rcache *cache)
{
    uint64_t unread[COUNTER_COUNT] = {0};

    rcache_evict(cache, SIZE_MAX, unread);
    if (cache->options.shared)
        pthread_mutex_destroy(&cache->lock);
    free(cache->buckets);
}

static bool serves(const struct pin *pin, struct range range, bool settled)
{
    return range_covers(pin->node.range, range) && (settled || pin->basis != BASIS_WATCHED);
}

static struct pin *look_up(const struct rcache *cache, struct range range, bool settled)
{
    struct range_node *node = NULL;

    for (struct pin *pin = *bucket_of(cache, range.start); pin; pin = pin->next)
        if (serves(pin, range, settled))
            return pin;
    do
        node = range_tree_covering(&cache->tree, range, node);
    while (node && !serves(pin_of(node), range, settled));
    return pin_of(node);
}

struct pin *rcache_find(struct rcache *cache, struct range range, bool settled, uint64_t *counters)
{
    enter(cache, counters);
    struct pin *pin = look_up(cache, range, settled);
    if (pin && pin->users++ == 0)
        end_idling(cache, pin);
    leave(cache);
    counters[pin ? COUNTER_RCACHE_HITS : COUNTER_RCACHE_MISSES]++;
    return pin;
}

/* It grows only over cached pins. Any other page might be one that MADV_DONTNEED has reported and
 * is yet to drop. */
static void merge(struct rcache *cache, struct pin *pin)
{
    struct range asked = pin->node.range;
    size_t longest = min_size(MERGE_FACTOR * range_size(asked), cache->options.longest_merge);

    for (struct pin *other = NULL; (other = next_overlapping(cache, asked, other));) {
        struct range both = range_hull(pin->node.range, other->node.range);
        if (other->basis == pin->basis && load_relaxed(&other->status) == 0 &&
            range_size(both) <= longest) {
            pin->node.range = both;
            uncache(cache, other);
        }
    }
}

void rcache_add(struct rcache *cache, struct pin *pin, bool merges, uint64_t *counters)
{
    enter(cache, counters);
    pin->users = 1;
    pin->cached = pin->basis != BASIS_NONE;
    if (pin->cached) {
        if (merges)
            merge(cache, pin);
        if (2 * ++cache->count > (size_t)1 << cache->bucket_bits)
            grow(cache);
        hash(cache, pin);
        range_tree_add(&cache->tree, &pin->node);
    }
    leave(cache);
}

void rcache_release(struct rcache *cache, struct pin *pin, bool keep, uint64_t *counters)
{
    enter(cache, counters);
    if (unlikely(!keep) && pin->cached)
        uncache(cache, pin);
    if (--pin->users == 0)
        (pin->cached ? begin_idling : discard)(cache, pin);
    while (unlikely(is_over_limit(cache))) {
        uncache(cache, next_victim(cache, NULL));
        counters[COUNTER_RCACHE_EVICTIONS]++;
    }
    leave(cache);
}

void rcache_evict(struct rcache *cache, size_t bytes, uint64_t *counters)
{
    enter(cache, counters);
    for (struct pin *pin = NULL; bytes && (pin = next_victim(cache, pin));) {
        bytes -= min_size(bytes, bytes_of(pin));
        uncache(cache, pin);
        counters[COUNTER_RCACHE_EVICTIONS]++;
    }
    leave(cache);
}

size_t rcache_sweep(struct rcache *cache, uint64_t *counters)
{
    enter(cache, counters);
    size_t count = cache->count;
    leave(cache);
    return count;
}
