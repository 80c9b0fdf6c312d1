/* Invariant: a pin is in the tree and in the table while it is `cached`, and is counted as idle
 * while it is cached and has no user.
 *
 * A hit does not reorder the idle pins, which would touch others: it only notes the time in its own
 * entry. Every idle pin is listed, at that time or an earlier one, and an eviction corrects the
 * first until it needs no correcting. That one is the least recently used. */
#include "mem/rcache.h"

#include <errno.h>

#include "runtime/counter.h"

/* A merged pin is made anew, so a window that slides over a long array must not drag it all along:
 * a pin grows to at most this many times the range asked for. */
enum { MERGE_FACTOR = 4 };
/* These bound the loop's pause in one eviction and in one sweep. */
enum { MAX_CORRECTIONS = 1024, CHECKS_PER_SWEEP = 64 };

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

static struct pin_entry *entry_of(const struct rcache *cache, const struct pin *pin)
{
    return pin_table_entry(&cache->table, pin);
}

static size_t bytes_of(const struct pin_entry *entry)
{
    return entry->on_demand ? 0 : range_size(entry->range);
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

static NOINLINE void list(struct rcache *cache, struct pin_entry *entry)
{
    entry->listed = true;
    entry->pin->age.range = (struct range){entry->idle_since, entry->idle_since + 1};
    range_tree_add(&cache->idle, &entry->pin->age);
}

static void unlist(struct rcache *cache, struct pin_entry *entry)
{
    entry->listed = false;
    range_tree_remove(&cache->idle, &entry->pin->age);
}

/* One that alone is over the limit goes first, or it would push out all the others. */
static ALWAYS_INLINE void begin_idling(struct rcache *cache, struct pin_entry *entry)
{
    if (!has_limit(cache))
        return;
    cache->idle_pins++;
    cache->idle_bytes += bytes_of(entry);
    if (!cache->options.max_bytes || bytes_of(entry) <= cache->options.max_bytes)
        entry->idle_since = ++cache->clock;
    if (unlikely(!entry->listed))
        list(cache, entry);
}

static ALWAYS_INLINE void end_idling(struct rcache *cache, const struct pin_entry *entry)
{
    if (!has_limit(cache))
        return;
    cache->idle_pins--;
    cache->idle_bytes -= bytes_of(entry);
}

/* After too many corrections it settles for the oldest of those that it has met. */
static struct pin *least_recently_used(struct rcache *cache)
{
    const struct pin_entry *oldest = NULL;

    for (int met = 0; !oldest || met < MAX_CORRECTIONS; met++) {
        struct range_node *first = range_tree_overlapping(&cache->idle, everywhere, NULL);
        if (!first)
            return NULL;

        struct pin_entry *entry = entry_of(cache, CONTAINER_OF(first, struct pin, age));
        if (!entry->users && entry->idle_since == first->range.start)
            return entry->pin;
        unlist(cache, entry);
        if (entry->users)
            continue;
        list(cache, entry);
        if (!oldest || entry->idle_since < oldest->idle_since)
            oldest = entry;
    }
    return oldest->pin;
}

/* `last` is the previous victim, or NULL. */
static struct pin *next_victim(struct rcache *cache, struct pin *last)
{
    if (has_limit(cache))
        return least_recently_used(cache);
    do
        last = next_overlapping(cache, everywhere, last);
    while (last && entry_of(cache, last)->users);
    return last;
}

/* ---- Taking pins out ---- */

static void discard(struct rcache *cache, struct pin *pin)
{
    pin->next = cache->discarded;
    cache->discarded = pin;
}

static void uncache(struct rcache *cache, struct pin *pin)
{
    struct pin_entry *entry = entry_of(cache, pin);

    pin->cached = false;
    pin->users = entry->users;
    if (!pin->users) {
        end_idling(cache, entry);
        discard(cache, pin);
    }
    if (entry->listed)
        unlist(cache, entry);
    if (pin->basis == BASIS_ALLOCATION)
        list_unlink(&pin->among_devices);
    range_tree_remove(&cache->tree, &pin->node);
    pin_table_remove(&cache->table, entry);
}

static void evict(struct rcache *cache, struct pin *pin, uint64_t *counters)
{
    uncache(cache, pin);
    counters[COUNTER_RCACHE_EVICTIONS]++;
}

static void invalidate(struct rcache *cache, struct pin *pin, uint64_t *counters)
{
    uncache(cache, pin);
    counters[COUNTER_RCACHE_INVALIDATIONS]++;
}

static COLD void invalidate_range(struct rcache *cache, struct range range, uint64_t *counters)
{
    for (struct pin *pin = NULL; (pin = next_overlapping(cache, range, pin));)
        invalidate(cache, pin, counters);
}

/* ---- Calls ---- */

static ALWAYS_INLINE void enter(struct rcache *cache, uint64_t *counters)
{
    if (cache->options.shared)
        pthread_mutex_lock(&cache->lock);
    for (int i = 0; i < RCACHE_JOURNALS; i++) {
        const struct journal *journal = cache->options.journals[i];
        for (uint64_t end = journal_end(journal); unlikely(cache->positions[i] < end);)
            invalidate_range(cache, journal_read(journal, &cache->positions[i]), counters);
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
    *cache = (struct rcache){.options = *options};
    if (!pin_table_init(&cache->table))
        return -ENOMEM;
    if (options->shared)
        pthread_mutex_init(&cache->lock, NULL);
    for (int i = 0; i < RCACHE_JOURNALS; i++)
        cache->positions[i] = journal_end(options->journals[i]);
    list_init(&cache->of_devices);
    return 0;
}

void rcache_destroy(struct rcache *cache)
{
    uint64_t unread[COUNTER_COUNT] = {0};

    rcache_evict(cache, SIZE_MAX, unread);
    if (cache->options.shared)
        pthread_mutex_destroy(&cache->lock);
    pin_table_destroy(&cache->table);
}

static NOINLINE struct pin_entry *search_tree(struct rcache *cache, struct range range,
                                              bool watched, struct shortcut *shortcut)
{
    struct range_node *node = NULL;

    do
        node = range_tree_covering(&cache->tree, range, node);
    while (node && !watched && pin_of(node)->basis == BASIS_WATCHED);
    if (!node)
        return NULL;
    *shortcut = (struct shortcut){range.start, node->range.start};
    return entry_of(cache, pin_of(node));
}

static struct pin_entry *look_up(struct rcache *cache, struct range range, bool watched)
{
    struct shortcut *shortcut = &cache->shortcuts[page_hash(range.start, SHORTCUT_BITS)];
    uintptr_t start = shortcut->from == range.start ? shortcut->to : range.start;

    for (struct pin_entry *entry = pin_table_first(&cache->table, start); entry->pin;
         entry = pin_table_next(&cache->table, entry))
        if (range_covers(entry->range, range) && (watched || entry->basis != BASIS_WATCHED))
            return entry;
    return search_tree(cache, range, watched, shortcut);
}

static struct pin *take(struct rcache *cache, struct pin_entry *entry, struct hit *hit)
{
    if (entry->users++ == 0)
        end_idling(cache, entry);
    *hit = (struct hit){(size_t)(entry - cache->table.entries), entry->basis, entry->made,
                        entry->handle};
    return entry->pin;
}

struct pin *rcache_find(struct rcache *cache, struct range range, bool watched, struct hit *hit,
                        uint64_t *counters)
{
    enter(cache, counters);
    struct pin_entry *entry = look_up(cache, range, watched);
    struct pin *pin = entry ? take(cache, entry, hit) : NULL;
    leave(cache);
    return pin;
}

static bool are_alike(const struct pin *a, const struct pin *b)
{
    return a->basis == b->basis && a->on_demand == b->on_demand && a->kind == b->kind;
}

/* It grows only over cached pins. Any other page might be one that MADV_DONTNEED has reported and
 * is yet to drop. */
static void make_way(struct rcache *cache, struct pin *pin,
                     bool (*absorbs)(struct pin *pin, struct pin *other), uint64_t *counters)
{
    struct range asked = pin->node.range;
    size_t longest = min_size(MERGE_FACTOR * range_size(asked), cache->options.longest_merge);

    for (struct pin *other = NULL; (other = next_overlapping(cache, asked, other));) {
        struct range both = range_hull(pin->node.range, other->node.range);
        if (pin_is_orphan(other)) {
            invalidate(cache, other, counters);
        } else if (absorbs && are_alike(pin, other) && range_size(both) <= longest &&
                   absorbs(pin, other)) {
            pin->node.range = both;
            uncache(cache, other);
        }
    }
}

void rcache_add(struct rcache *cache, struct pin *pin,
                bool (*absorbs)(struct pin *pin, struct pin *other), uint64_t *counters)
{
    struct pin_entry *entry = NULL;

    enter(cache, counters);
    if (pin->basis != BASIS_NONE) {
        make_way(cache, pin, absorbs, counters);
        entry = pin_table_add(&cache->table, pin);
    }
    pin->users = 1;
    pin->cached = entry != NULL;
    if (entry) {
        entry->users = 1;
        range_tree_add(&cache->tree, &pin->node);
        if (pin->basis == BASIS_ALLOCATION)
            list_append(&cache->of_devices, &pin->among_devices);
    }
    leave(cache);
}

static ALWAYS_INLINE void put_back(struct rcache *cache, struct pin_entry *entry)
{
    if (unlikely(!entry->made) && load_acquire(&entry->pin->status) == 0) {
        entry->made = true;
        entry->handle = entry->pin->handle;
    }
    if (--entry->users == 0)
        begin_idling(cache, entry);
}

void rcache_release(struct rcache *cache, struct pin *pin, size_t place, bool keep,
                    uint64_t *counters)
{
    enter(cache, counters);
    if (unlikely(!keep) && pin->cached)
        uncache(cache, pin);

    struct pin_entry *entry = &cache->table.entries[place & cache->table.mask];
    if (unlikely(entry->pin != pin))
        entry = pin->cached ? entry_of(cache, pin) : NULL;
    if (likely(entry))
        put_back(cache, entry);
    else if (--pin->users == 0)
        discard(cache, pin);
    while (unlikely(is_over_limit(cache)))
        evict(cache, least_recently_used(cache), counters);
    leave(cache);
}

void rcache_evict(struct rcache *cache, size_t bytes, uint64_t *counters)
{
    enter(cache, counters);
    for (struct pin *pin = NULL; bytes && (pin = next_victim(cache, pin));) {
        bytes -= min_size(bytes, bytes_of(entry_of(cache, pin)));
        evict(cache, pin, counters);
    }
    leave(cache);
}

/* Nothing reports that an allocation is freed, and its pin may keep the device's memory taken. */
static void drop_orphans(struct rcache *cache, uint64_t *counters)
{
    struct list *last = cache->of_devices.previous, *node = NULL;

    for (int i = 0; i < CHECKS_PER_SWEEP && node != last && !list_empty(&cache->of_devices); i++) {
        node = list_pop(&cache->of_devices);
        list_append(&cache->of_devices, node);

        struct pin *pin = CONTAINER_OF(node, struct pin, among_devices);
        if (pin_is_orphan(pin))
            invalidate(cache, pin, counters);
    }
}

size_t rcache_sweep(struct rcache *cache, uint64_t *counters)
{
    enter(cache, counters);
    drop_orphans(cache, counters);
    size_t count = cache->table.count;
    leave(cache);
    return count;
}
