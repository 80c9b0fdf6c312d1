/* Whether registrations can be cached, and the plan for each kind of memory in each domain. */
#include "tools/info_registration.h"

#include <stdio.h>
#include <string.h>

#include "mem/fixed.h"
#include "mem/monitor.h"
#include "runtime/loop.h"
#include "world/world.h"

static const char *const plan_names[] = {
    [PLAN_PIN] = "pinned", [PLAN_ON_DEMAND] = "on demand", [PLAN_STAGE] = "staged"};

static void print_cache(const struct settings *settings)
{
    int status = settings->rcache == RCACHE_WATCHED ? monitor_start() : 0;

    printf("  %-18s", "userfaultfd");
    if (settings->rcache != RCACHE_WATCHED)
        printf("unavailable: switched off by LEAT_RCACHE\n");
    else if (status < 0)
        printf("denied: %s; only pool memory and live regions stay registered\n",
               strerror(-status));
    else
        printf("available: registrations of private memory are cached\n");
}

static void print_plans(const struct domain *domain, const struct memory *memory)
{
    printf("  %-18savailable: pins ", domain->device ? domain->device : domain->ops->name);
    if (domain->longest_pin < PTRDIFF_MAX)
        printf("up to %zu KiB at a time", domain->longest_pin / 1024);
    else
        printf("any length");
    printf("%s\n", domain->eager ? "" : ", where that pays");
    for (int id = 0; id < KIND_COUNT; id++) {
        const struct kind *kind = memory->kinds.by_id[id];
        if (kind)
            printf("    %-16s%s; with LEAT_MIGRATABLE, %s\n", kind->name,
                   plan_names[domain_plan(domain, memory->settings, kind, false)],
                   plan_names[domain_plan(domain, memory->settings, kind, true)]);
    }
}

void print_registration(leat_world *world)
{
    leat_loop *loop = world->loops[0];

    printf("Registration\n");
    print_cache(&world->settings);
    if (!fixed_domain(loop))
        printf("  %-18sunavailable: %s\n", "fixed buffers", loop->pinning.why_not_fixed);
    for (const struct domain *domain = NULL; (domain = domain_next(loop, domain));)
        print_plans(domain, &world->memory);
}
