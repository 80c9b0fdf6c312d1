/* A lease lets one user have a buffer registered with one domain: it finds a pin in the cache, or
 * decides what to pin and has that made. A failure is never the operation's: its data is then
 * staged, which is to say copied by a path that needs no registration of that buffer.
 *
 * All calls belong to the holder of the lease's loop. The buffer must stay mapped meanwhile. */
#ifndef LEAT_MEM_LEASE_H
#define LEAT_MEM_LEASE_H

#include "mem/domain.h"
#include "mem/pinner.h"

struct lease {
    struct pin *pin; /* once granted */
    uint64_t handle; /* then the pin's, and nearer to hand */
    size_t place;    /* in the cache */
    struct domain *domain;
    struct range bytes, range; /* the buffer, and its pages */
    void (*done)(struct lease *lease, int status);
    unsigned failures;
    bool cancelled;
    struct pin_waiter waiter;
    struct pin_job job;
};

/* 0 if it is granted, a status if not, or LEAT_PENDING: `done` will then get one of the two, and
 * must not run users' code. */
int lease_take(struct lease *lease, leat_loop *loop, struct domain *domain, const void *data,
               size_t length, void (*done)(struct lease *lease, int status));

/* For a pending lease. True if it has ended; otherwise `done` will get -ECANCELED. */
bool lease_cancel(struct lease *lease);

/* For a granted one. */
void lease_end(struct lease *lease);

static inline leat_loop *lease_loop(const struct lease *lease)
{
    return lease->waiter.loop;
}

#endif
