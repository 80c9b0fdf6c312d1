/* One-way latency: half the round trip of a ping-pong with blocking sends and receives. */
#include "bench/kernels/latency.h"

#include "bench/backend.h"

int latency_buffers(size_t size)
{
    (void)size;
    return LATENCY_BUFFERS;
}

uint64_t latency_run(struct trial *trial, uint64_t round_trips)
{
    void *out = trial_buffer(trial, LATENCY_OUT);
    void *in = trial_buffer(trial, LATENCY_IN);
    uint64_t hops = 2 * round_trips;
    for (uint64_t hop = 0; hop < hops; hop++, trial->serial++) {
        if (hop % 2 == (uint64_t)trial->rank) {
            payload_write(out, trial->size, trial->serial, trial->coverage);
            backend_send(TAG_DATA, out, trial->size);
        } else {
            backend_recv(TAG_DATA, in, trial->size);
            payload_check(in, trial->size, trial->serial, trial->coverage);
        }
    }
    return hops;
}

const struct test latency_test = {
    .name = "latency",
    .summary = "half the round trip of a ping-pong",
    .unit = UNIT_TIME,
    .default_sizes = {8, 4 * KIB},
    .max_size = GIB,
    .buffers = latency_buffers,
    .run = latency_run,
};
