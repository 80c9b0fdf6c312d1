/* One registration of a range of pages with one domain. */
#ifndef LEAT_MEM_PIN_H
#define LEAT_MEM_PIN_H

#include "mem/kind.h"
#include "runtime/list.h"

/* Why a cached pin can be trusted to reach the pages that are at its addresses now. */
enum basis {
    BASIS_NONE,       /* it cannot, so it serves one use and is never cached */
    BASIS_WATCHED,    /* the monitor reports any change */
    BASIS_PROMISED,   /* the program does, by leat_invalidate */
    BASIS_SEGMENT,    /* it lies in a pool segment, whose release is reported */
    BASIS_REGION,     /* it lies in live regions, whose deregistration is reported */
    BASIS_ALLOCATION, /* it lies in an allocation of a device, whose id each hit checks */
    /* A pin that is on demand follows the page tables, but does not reach every kind of memory. */
    BASIS_ONLY_HOST, /* the world has no other kind */
    BASIS_SAME_KIND, /* each hit checks the kind */
};

struct pin {
    struct range_node node;
    uint64_t handle;    /* the domain's own */
    _Atomic int status; /* LEAT_PENDING until the domain has answered */
    enum basis basis;
    bool on_demand;
    const struct kind *kind;
    struct allocation allocation; /* with BASIS_ALLOCATION */

    /* The cache's. */
    bool cached;
    uint32_t users;            /* once it is not; until then its entry counts them */
    struct range_node age;     /* among the idle */
    struct list among_devices; /* with BASIS_ALLOCATION */
    struct pin *next;          /* among the discarded */

    /* For making it; see pinner.h. */
    struct domain *domain;
    struct pin_job *job;
};

/* Whether it has outlived its allocation. The pin's own address is asked about, since short
 * allocations share pages, and so pins. */
static inline bool pin_is_orphan(const struct pin *pin)
{
    struct allocation now;

    return pin->basis == BASIS_ALLOCATION &&
           (!pin->kind->ops->locate((void *)pin->allocation.range.start, &now) ||
            now.id != pin->allocation.id);
}

#endif
