/* A lease's way to a pin. After a failure it evicts as much as it needs and tries again; after a
 * second it evicts all that it can and asks for nothing but its own pages. */
#include "mem/lease.h"

#include <errno.h>

#include "mem/memory.h"
#include "mem/monitor.h"
#include "runtime/loop.h"

/* Where pins are only a short cut, a buffer brings in at most this many times its own size. */
enum { WIDENING = 16, MAX_FAILURES = 3 };

/* ---- What to pin ---- */

static bool is_exact(const struct lease *lease)
{
    return lease->failures == MAX_FAILURES - 1;
}

static struct range widen(const struct lease *lease, struct range whole)
{
    size_t size = range_size(whole = range_pages(whole));
    bool fits = size <= lease->domain->longest_pin &&
                (lease->domain->eager || size / WIDENING <= range_size(lease->range));

    return fits && !is_exact(lease) ? whole : lease->range;
}

static struct segment *segment_around(const struct lease *lease)
{
    struct segment *segment = segment_find((void *)lease->range.start);

    return segment && segment->arena == &lease->domain->memory->arena &&
                   range_covers(range_of(segment->base, segment->size), lease->range)
               ? segment
               : NULL;
}

static enum basis basis_of_host_memory(const struct lease *lease)
{
    uint64_t mode = lease->domain->memory->settings->rcache;

    if (mode == RCACHE_MANUAL)
        return BASIS_PROMISED;
    return mode == RCACHE_WATCHED && monitor_watch(lease->range) ? BASIS_WATCHED : BASIS_NONE;
}

static enum plan plan_for(const struct lease *lease, const struct kind *kind, bool is_pool)
{
    struct memory *memory = lease->domain->memory;

    pthread_mutex_lock(&memory->regions.lock);
    bool declared = regions_migrate(&memory->regions, lease->range);
    pthread_mutex_unlock(&memory->regions.lock);

    enum plan plan = domain_plan(lease->domain, memory->settings, kind, declared);
    /* Pool memory is what the rest of its kind is staged through. */
    return plan == PLAN_STAGE && is_pool && !declared && !kind->migrates ? PLAN_PIN : plan;
}

/* The pin covers the whole allocation, so that any buffer in it is a hit. */
static enum basis basis_of_device_memory(const struct lease *lease, struct pin *draft)
{
    const struct kind_ops *ops = draft->kind->ops;

    if (!ops || !ops->locate || !ops->locate((void *)lease->bytes.start, &draft->allocation) ||
        !range_covers(draft->allocation.range, lease->bytes) ||
        lease->domain->memory->settings->rcache == RCACHE_OFF)
        return BASIS_NONE;
    draft->node.range = widen(lease, draft->allocation.range);
    return BASIS_ALLOCATION;
}

/* Addresses may pass to another kind. For host memory, a report of that saves asking the driver. */
static enum basis basis_on_demand(const struct lease *lease, const struct kind *kind)
{
    if (!lease->domain->memory->kinds.detect)
        return BASIS_ONLY_HOST;

    enum basis basis = kind == &host_kind ? basis_of_host_memory(lease) : BASIS_NONE;
    return basis == BASIS_NONE ? BASIS_SAME_KIND : basis;
}

/* False for memory that must be staged. */
static bool choose(const struct lease *lease, struct pin *draft)
{
    struct segment *segment = segment_around(lease);
    const struct kind *kind = kind_of(&lease->domain->memory->kinds, (void *)lease->bytes.start);
    enum plan plan = plan_for(lease, kind, segment);

    if (plan == PLAN_STAGE ||
        (plan == PLAN_PIN && range_size(lease->range) > lease->domain->longest_pin))
        return false;
    *draft = (struct pin){.node.range = lease->range,
                          .on_demand = plan == PLAN_ON_DEMAND,
                          .kind = kind,
                          .domain = lease->domain};
    if (segment) {
        store_relaxed(&segment->pinned, true);
        draft->basis = BASIS_SEGMENT;
        if (!draft->on_demand)
            draft->node.range = widen(lease, range_of(segment->base, segment->size));
    } else if (draft->on_demand) {
        draft->basis = basis_on_demand(lease, kind);
    } else if (kind == &host_kind) {
        draft->basis = basis_of_host_memory(lease);
    } else {
        draft->basis = basis_of_device_memory(lease, draft);
    }
    return draft->basis != BASIS_NONE || lease->domain->eager;
}

/* A region keeps the pin that it has, so pinning those pages again would gain nothing. */
static bool absorbs(struct pin *pin, struct pin *other)
{
    int status = load_relaxed(&other->status);

    if (status == LEAT_PENDING)
        return pinner_take_over(&pin->domain->memory->pinner, pin, other);
    return status == 0 && pin->basis != BASIS_REGION;
}

/* Segments and allocations are pinned whole, and two of them never together. */
static bool merges(const struct lease *lease, const struct pin *pin)
{
    return !is_exact(lease) &&
           (pin->on_demand || (pin->kind == &host_kind && pin->basis != BASIS_SEGMENT));
}

/* The regions stay locked until the pin is in the cache, where a deregistration will find it. */
static int add_pin(struct lease *lease, struct pin *draft)
{
    struct regions *regions = &lease->domain->memory->regions;
    struct range region;

    pthread_mutex_lock(&regions->lock);
    if (draft->basis == BASIS_NONE && regions_vouch(regions, lease->bytes, &region)) {
        draft->node.range = widen(lease, region);
        draft->basis = BASIS_REGION;
    }
    if (regions_migrate(regions, draft->node.range))
        draft->node.range = lease->range;
    lease->pin = pin_create(draft, &lease->job);
    if (lease->pin)
        rcache_add(&lease->domain->cache, lease->pin, merges(lease, draft) ? absorbs : NULL,
                   lease_loop(lease)->counters);
    pthread_mutex_unlock(&regions->lock);
    return lease->pin ? 0 : -ENOMEM;
}

/* True for every second miss of one buffer, unless many others came between. */
static bool comes_again(const struct lease *lease)
{
    uint64_t hash = (lease->range.start + range_size(lease->range) / 2) * 0x9e3779b97f4a7c15;
    _Atomic uint32_t *sighting = &lease->domain->sightings[hash >> (64 - SIGHTING_BITS)];
    uint32_t mark = (uint32_t)(hash >> 16) | 1;
    bool again = load_relaxed(sighting) == mark;

    store_relaxed(sighting, again ? 0 : mark);
    return again;
}

static int create(struct lease *lease)
{
    struct domain *domain = lease->domain;
    struct pin draft;

    if (!domain->eager &&
        (pinner_is_busy(&domain->memory->pinner) || !(lease->failures || comes_again(lease))))
        return -EAGAIN;
    if (!choose(lease, &draft))
        return -EOPNOTSUPP;
    domains_start_sweeping(lease_loop(lease));
    return add_pin(lease, &draft);
}

/* ---- Getting it ---- */

static void release(struct lease *lease, bool keep)
{
    rcache_release(&lease->domain->cache, lease->pin, lease->place, keep,
                   lease_loop(lease)->counters);
    lease->pin = NULL;
}

/* Only these two bases cost a call to a driver, and no pin of host memory has the first. */
static bool is_replaced(const struct lease *lease, enum basis basis)
{
    if (basis == BASIS_ALLOCATION)
        return pin_is_orphan(lease->pin);
    return basis == BASIS_SAME_KIND &&
           kind_of(&lease->domain->memory->kinds, (void *)lease->bytes.start) != lease->pin->kind;
}

/* Leaves a pin in the lease if the cache has one that is up to date. Only a watched one costs the
 * monitor's system call, and is looked for again if that brings news. */
static bool find(struct lease *lease, struct hit *hit)
{
    uint64_t *counters = lease_loop(lease)->counters, known = journal_end(&monitor_journal);
    bool asked = false, settled = true;

    while (
        (lease->pin = rcache_find(&lease->domain->cache, lease->range, settled, hit, counters))) {
        lease->place = hit->place;
        if (hit->basis == BASIS_WATCHED && !asked) {
            asked = true;
            settled = monitor_settle();
            if (settled && journal_end(&monitor_journal) == known)
                break;
            release(lease, true);
        } else if (unlikely(is_replaced(lease, hit->basis))) {
            release(lease, false);
            counters[COUNTER_RCACHE_INVALIDATIONS]++;
        } else {
            break;
        }
    }
    counters[lease->pin ? COUNTER_RCACHE_HITS : COUNTER_RCACHE_MISSES]++;
    return lease->pin;
}

static int note_handle(struct lease *lease, int status)
{
    if (status == 0)
        lease->handle = lease->pin->handle;
    return status;
}

static int make(struct lease *lease)
{
    struct pinner *pinner = &lease->domain->memory->pinner;
    int status = create(lease);

    return status < 0 ? status
                      : pinner_make(pinner, lease->pin, &lease->waiter, lease->failures > 0);
}

/* A last try does not stake itself on a wider pin, which may fail where its own would not. */
static int share(struct lease *lease)
{
    int status = load_acquire(&lease->pin->status);

    if (status != LEAT_PENDING)
        return status;
    if (lease->domain->eager &&
        (!is_exact(lease) || range_covers(lease->range, lease->pin->node.range)))
        return pinner_join(&lease->domain->memory->pinner, lease->pin, &lease->waiter);
    release(lease, true);
    return lease->domain->eager ? make(lease) : -EAGAIN;
}

/* Gives the status of the pin that it leaves in the lease, or a refusal. */
static int attempt(struct lease *lease)
{
    struct hit hit;

    if (!find(lease, &hit))
        return note_handle(lease, make(lease));
    if (!hit.made)
        return note_handle(lease, share(lease));
    lease->handle = hit.handle;
    return 0;
}

static COLD void report(const struct lease *lease, int status)
{
    bool first = status == -ENOMEM && !atomic_exchange(&lease->domain->was_full, true);

    log_write(&lease_loop(lease)->log, first ? LOG_INFO : LOG_DEBUG,
              "%s: cannot pin %zu bytes at %p, so they are copied: %s", lease->domain->ops->name,
              range_size(lease->range), (void *)lease->range.start,
              status == -ENOMEM ? "no room; check RLIMIT_MEMLOCK (ulimit -l)"
                                : leat_strerror(status));
}

/* Drops a failed pin, and says whether to try again. One that somebody else cancelled or took
 * over is no failure. A wider one may have failed on pages that are not this lease's. */
static bool recover(struct lease *lease, int status)
{
    size_t size = range_size(lease->pin->node.range);

    release(lease, false);
    if (status == -ECANCELED)
        return true;
    if (status == -ENOMEM && ++lease->failures < MAX_FAILURES) {
        if (is_exact(lease))
            domains_evict(lease_loop(lease), lease->domain->ops);
        else
            rcache_evict(&lease->domain->cache, size, lease_loop(lease)->counters);
        return true;
    }
    if (status != -ENOMEM && size > range_size(lease->range) && !is_exact(lease)) {
        lease->failures = MAX_FAILURES - 1;
        return true;
    }
    report(lease, status);
    return false;
}

static int pursue(struct lease *lease, int status)
{
    while (status < 0 && lease->pin && recover(lease, status))
        status = attempt(lease);
    return status;
}

static void on_concluded(struct task *task)
{
    struct lease *lease = CONTAINER_OF(task, struct lease, waiter.task);
    int status = note_handle(lease, load_acquire(&lease->pin->status));

    if (lease->cancelled)
        release(lease, status == 0);
    status = lease->cancelled ? -ECANCELED : pursue(lease, status);
    if (status != LEAT_PENDING)
        lease->done(lease, status);
}

int lease_take(struct lease *lease, leat_loop *loop, struct domain *domain, const void *data,
               size_t length, void (*done)(struct lease *lease, int status))
{
    *lease = (struct lease){.domain = domain,
                            .bytes = range_of(data, length),
                            .range = range_pages(range_of(data, length)),
                            .done = done,
                            .waiter = {.loop = loop, .task.run = on_concluded}};
    return length && range_size(lease->range) ? pursue(lease, attempt(lease)) : -EINVAL;
}

bool lease_cancel(struct lease *lease)
{
    if (lease->cancelled)
        return false;
    lease->cancelled = true;
    if (!pinner_leave(&lease->domain->memory->pinner, lease->pin, &lease->waiter))
        return false;
    release(lease, true);
    return true;
}

void lease_end(struct lease *lease)
{
    release(lease, true);
}
