/* A world's list of domains, which only grows, and what becomes of pins that a cache discards. */
#include "mem/domain.h"

#include "mem/memory.h"
#include "mem/monitor.h"
#include "runtime/loop.h"

/* The longest that pages stay pinned after they were unmapped, if the loop is polled. */
#define SWEEP_INTERVAL (200 * MILLISECOND)

static void discard(struct pin *pin)
{
    pinner_undo(&pin->domain->memory->pinner, pin);
}

int domain_add(struct memory *memory, struct domain *domain)
{
    const struct rcache_options options = {
        .shared = !domain->loop,
        .max_pins = memory->settings->rcache_max_regions,
        .max_bytes = memory->settings->rcache_max_bytes,
        .longest_merge = domain->longest_pin,
        .journals = {&monitor_journal, &memory->journal},
        .discard = discard,
    };
    int status = rcache_init(&domain->cache, &options);

    if (status < 0)
        return status;
    domain->memory = memory;
    domain->next = load_relaxed(&memory->domains);
    while (!atomic_compare_exchange_weak(&memory->domains, &domain->next, domain))
        continue;
    return 0;
}

struct domain *domain_next(const leat_loop *loop, const struct domain *after)
{
    struct domain *domain = after ? after->next : load_acquire(&loop->pool->memory->domains);

    while (domain && domain->loop && domain->loop != loop)
        domain = domain->next;
    return domain;
}

void domains_evict(leat_loop *loop, const struct domain_ops *sort)
{
    for (struct domain *domain = NULL; (domain = domain_next(loop, domain));)
        if (domain->ops == sort)
            rcache_evict(&domain->cache, SIZE_MAX, loop->counters);
}

static void sweep(struct timer *timer)
{
    leat_loop *loop = CONTAINER_OF(timer, leat_loop, pinning.sweep);
    size_t left = 0;

    for (struct domain *domain = NULL; (domain = domain_next(loop, domain));)
        left += rcache_sweep(&domain->cache, loop->counters);
    if (left)
        domains_start_sweeping(loop);
}

void domains_start_sweeping(leat_loop *loop)
{
    if (!timer_running(&loop->pinning.sweep))
        timer_start(&loop->timers, &loop->pinning.sweep, clock_after(SWEEP_INTERVAL), sweep);
}

void domains_close(struct memory *memory)
{
    pinner_stop(&memory->pinner);
    for (struct domain *domain = atomic_exchange(&memory->domains, NULL), *next; domain;
         domain = next) {
        next = domain->next;
        rcache_destroy(&domain->cache);
        domain->ops->close(domain);
    }
}

enum plan domain_plan(const struct domain *domain, const struct settings *settings,
                      const struct kind *kind, bool declared)
{
    unsigned bit = 1U << kind->id;
    bool migrates = declared || kind->migrates || settings->migratable_kinds & bit;
    bool wanted = settings->migratable == MODE_AUTO ? migrates : settings->migratable == MODE_ON;

    if (wanted && domain->on_demand_kinds & bit)
        return PLAN_ON_DEMAND;
    return migrates ? PLAN_STAGE : PLAN_PIN;
}
