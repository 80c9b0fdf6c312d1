/* One registration of a range of pages with one domain. */
#ifndef LEAT_MEM_PIN_H
#define LEAT_MEM_PIN_H

#include <stdalign.h>

#include "mem/range.h"
#include "runtime/list.h"

/* Why a cached pin can be trusted to hold the pages that are at its addresses now. */
enum basis {
    BASIS_NONE,      /* it cannot, so it serves one use and is never cached */
    BASIS_WATCHED,   /* the monitor reports any change */
    BASIS_PROMISED,  /* the program does, by leat_invalidate */
    BASIS_SEGMENT,   /* it lies in a pool segment, whose release is reported */
    BASIS_REGION,    /* it lies in a live region, whose deregistration is reported */
    BASIS_ON_DEMAND, /* nothing is pinned: the device follows the page tables */
};

struct pin {
    /* The cache's. A hit reads only the first cache line. */
    alignas(CACHE_LINE) struct pin *next; /* in its bucket, or among the discarded */
    struct list idle;
    uint32_t users;
    _Atomic int status; /* LEAT_PENDING until the domain has answered */
    uint8_t basis;
    bool cached;
    uint64_t handle; /* the domain's own */
    struct range_node node;

    /* For making it; see pinner.h. */
    struct domain *domain;
    struct pin_job *job;
};

#endif
