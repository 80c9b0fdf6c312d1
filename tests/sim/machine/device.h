/* A simulated kind of memory, and the device that copies it late, and sometimes not at all. Its
 * addresses are inaccessible, so a processor that touches them crashes. */
#ifndef LEAT_TESTS_SIM_DEVICE_H
#define LEAT_TESTS_SIM_DEVICE_H

#include "mem/kind.h"

struct device {
    bool present;
    bool shares, shares_stages;
    int64_t longest_copy;
    unsigned refusal_odds; /* of sharing, which costs nothing but time */
    unsigned failure_odds; /* of a copy or a stage, which fails a future */
};

extern struct device device;

/* Once `device` has been filled in. */
void device_build(int ranks, int loops);

/* For the running process. Its loops are attached before they join the job, and detached when they
 * have nothing pending. */
void device_attach(leat_loop *loop, struct kinds *kinds);
void device_detach(leat_loop *loop);

void *device_alloc(size_t size);
/* Where the simulator can reach the bytes at that address, of whatever kind. */
void *device_bytes(const void *address);

/* Whether the rank's device has failed anything. */
bool device_has_failed(int rank);

#endif
