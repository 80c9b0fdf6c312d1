/* The seam for whatever needs memory registered before it can reach it. Each domain has a cache of
 * pins, and operations get at them through leases. */
#ifndef LEAT_MEM_DOMAIN_H
#define LEAT_MEM_DOMAIN_H

#include "mem/kind.h"
#include "mem/rcache.h"
#include "runtime/settings.h"

struct domain;
struct memory;

struct window_request {
    struct range bytes;
    uint64_t address; /* by which peers name the first of those */
    unsigned access;  /* the region's */
    bool on_demand;   /* then the address is the true one */
};

struct domain_ops {
    const char *name;
    /* These two may block, and run on a loop or on the helper thread. A range above QUICK_PIN is
     * seen by one thread at a time. -ENOMEM says that undoing other pins may help. The pin is of
     * whole pages; a range starts within one only where a device's allocation does. */
    int (*pin)(struct domain *domain, struct range range, uint64_t *handle);
    void (*unpin)(struct domain *domain, uint64_t handle);
    /* With `on_demand_kinds`, in place of `pin`. Neither blocks; `prefetch` is optional. */
    int (*map_on_demand)(struct domain *domain, struct range range, uint64_t *handle);
    void (*prefetch)(struct domain *domain, struct range range, uint64_t handle);
    /* For a rail: lets peers at a region, with a key of its own. These two may block, and run on
     * any thread. */
    int (*open_window)(struct domain *domain, const struct window_request *request,
                       uint64_t *handle, uint32_t *key);
    void (*close_window)(struct domain *domain, uint64_t handle);
    /* At finalize, once no pin is left. */
    void (*close)(struct domain *domain);
};

/* A pin up to this size is made and undone on the loop. */
enum { QUICK_PIN = 1024 * 1024 };
enum { SIGHTING_BITS = 10 };

struct domain {
    /* Filled in by the implementation. */
    const struct domain_ops *ops;
    const char *device; /* its name, if there may be several of its sort */
    leat_loop *loop;    /* the one loop that uses it, or NULL if all share it */
    size_t longest_pin;
    unsigned on_demand_kinds; /* a bit for each leat_memory_kind */
    unsigned rail;            /* with `open_window`: its place in a window's keys */
    /* Whether a pin is always worth making and waiting for. If not, pins are only a short cut:
     * registration makes none, and an operation only for a buffer that comes again. */
    bool eager;

    struct memory *memory;
    struct domain *next;
    struct rcache cache;
    _Atomic bool was_full;
    _Atomic uint32_t sightings[1 << SIGHTING_BITS]; /* hashes of buffers that have missed once */
};

/* Any thread. The world keeps the domain until finalize. */
int domain_add(struct memory *memory, struct domain *domain);

/* The domains that a loop may use. `after` is NULL at first. */
struct domain *domain_next(const leat_loop *loop, const struct domain *after);

/* Evicts every idle pin of the loop's domains of one sort, which share a limit on locked memory. */
void domains_evict(leat_loop *loop, const struct domain_ops *sort);

/* Has the loop go on dropping out-of-date pins while it has no other business with the caches. */
void domains_start_sweeping(leat_loop *loop);

/* By the holder of every loop, once no lease is left. */
void domains_close(struct memory *memory);

enum plan { PLAN_PIN, PLAN_ON_DEMAND, PLAN_STAGE };

/* How a domain gets at a kind of memory. `declared` is for a region with LEAT_MIGRATABLE. */
enum plan domain_plan(const struct domain *domain, const struct settings *settings,
                      const struct kind *kind, bool declared);

#endif
