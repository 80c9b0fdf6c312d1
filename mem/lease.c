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

struct choice {
    struct range range;
    enum basis basis;
};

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

/* False for memory that must be staged. */
static bool choose(const struct lease *lease, struct choice *choice)
{
    struct segment *segment = segment_around(lease);
    const struct kind *kind = kind_of(&lease->domain->memory->kinds, (void *)lease->range.start);
    enum plan plan = plan_for(lease, kind, segment);

    *choice = (struct choice){lease->range, BASIS_ON_DEMAND};
    if (plan != PLAN_PIN)
        return plan == PLAN_ON_DEMAND;
    if (range_size(lease->range) > lease->domain->longest_pin)
        return false;
    if (segment) {
        store_relaxed(&segment->pinned, true);
        choice->range = widen(lease, range_of(segment->base, segment->size));
        choice->basis = BASIS_SEGMENT;
    } else {
        choice->basis = kind == &host_kind ? basis_of_host_memory(lease) : BASIS_NONE;
    }
    return choice->basis != BASIS_NONE || lease->domain->eager;
}

/* The regions stay locked until the pin is in the cache, where a deregistration will find it. */
static int add_pin(struct lease *lease, struct choice choice)
{
    struct regions *regions = &lease->domain->memory->regions;
    struct range region;

    pthread_mutex_lock(&regions->lock);
    if (choice.basis == BASIS_NONE && regions_vouch(regions, lease->bytes, &region))
        choice = (struct choice){widen(lease, region), BASIS_REGION};
    if (regions_migrate(regions, choice.range))
        choice.range = lease->range;
    lease->pin = pin_create(lease->domain, choice.range, choice.basis, &lease->job);
    if (lease->pin)
        rcache_add(&lease->domain->cache, lease->pin,
                   !is_exact(lease) && choice.basis != BASIS_SEGMENT &&
                       choice.basis != BASIS_REGION,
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
    struct choice choice;

    if (!domain->eager &&
        (pinner_is_busy(&domain->memory->pinner) || !(lease->failures || comes_again(lease))))
        return -EAGAIN;
    if (!choose(lease, &choice))
        return -EOPNOTSUPP;
    domains_start_sweeping(lease_loop(lease));
    return add_pin(lease, choice);
}

/* ---- Getting it ---- */

static void release(struct lease *lease, bool keep)
{
    rcache_release(&lease->domain->cache, lease->pin, keep, lease_loop(lease)->counters);
    lease->pin = NULL;
}

/* Gives the status of the pin that it leaves in the lease, or a refusal. */
static int attempt(struct lease *lease)
{
    struct domain *domain = lease->domain;
    struct pinner *pinner = &domain->memory->pinner;
    bool settled = !segment_find((void *)lease->range.start) && monitor_settle();

    lease->pin = rcache_find(&domain->cache, lease->range, settled, lease_loop(lease)->counters);
    if (!lease->pin) {
        int status = create(lease);
        return status < 0 ? status
                          : pinner_make(pinner, lease->pin, &lease->waiter, lease->failures > 0);
    }

    int status = load_acquire(&lease->pin->status);
    if (status != LEAT_PENDING)
        return status;
    if (domain->eager)
        return pinner_join(pinner, lease->pin, &lease->waiter);
    release(lease, true);
    return -EAGAIN;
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

/* Drops a failed pin, and says whether to try again. One that somebody else cancelled is no
 * failure. A wider one may have failed on pages that are not this lease's. */
static bool recover(struct lease *lease, int status)
{
    size_t size = range_size(lease->pin->node.range);

    release(lease, false);
    if (status == -ECANCELED)
        return true;
    if (status == -ENOMEM && ++lease->failures < MAX_FAILURES) {
        rcache_evict(&lease->domain->cache, is_exact(lease) ? SIZE_MAX : size,
                     lease_loop(lease)->counters);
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
    int status = load_acquire(&lease->pin->status);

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
