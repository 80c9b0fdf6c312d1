/* A domain for tests. A pin copies the first word of each of its pages, so a stale one shows. */
#ifndef LEAT_TESTS_MEM_DEVICE_H
#define LEAT_TESTS_MEM_DEVICE_H

#include "mem/lease.h"
#include "tests/mem/anonymous.h"

struct device {
    struct domain domain;
    size_t capacity;     /* in bytes, past which pinning gives -ENOMEM; 0 for any number */
    _Atomic bool stalls; /* a pin waits until this is false */
    _Atomic int entered, pins, unpins, maps, prefetches;
    _Atomic size_t bytes;
    _Atomic bool pinned_on_a_loop; /* these two of the latest pin */
    _Atomic int core;
};

struct device_shape {
    bool shared, lazy;
    unsigned on_demand_kinds;
    size_t capacity;
};

/* Adds one to `world`, for `loop` unless shared. Closing it requires that every pin was undone. */
struct device *add_device(struct device_shape shape);

/* The word that the device sees at the start of that page. */
uint64_t seen_through(const struct lease *lease, const void *page);

/* Takes a lease and polls until it has its answer. */
int take(struct lease *lease, leat_loop *on, struct device *device, const void *data,
         size_t length);

/* Takes a lease on `loop` and ends it, and returns what the device saw of the first page. */
uint64_t use(struct device *device, const void *data, size_t length);

/* Skips the test where the monitor cannot run. */
void need_monitor(void);

/* So that a hit need not race with the monitor, which a test that counts hits cannot allow. */
void await_monitor(void);

#endif
