/* The time of one get: rank 0 reads rank 1's region again and again, one get at a time, while
 * rank 1 waits inside its library. */
#include "bench/backend.h"
#include "bench/test.h"

static int get_buffers(size_t size)
{
    (void)size;
    return 1;
}

static void read_region(const struct trial *trial, uint64_t gets)
{
    void *data = trial_buffer(trial, 0);
    backend_recv(TAG_SIGNAL, NULL, 0);
    for (uint64_t i = 0; i < gets; i++) {
        /* The region does not change, so a get that did nothing would otherwise pass. */
        payload_write(data, trial->size, ~trial->serial, trial->coverage);
        backend_get(data, trial->size);
        payload_check(data, trial->size, trial->serial, trial->coverage);
    }
    backend_send(TAG_SIGNAL, NULL, 0);
}

static void offer_region(const struct trial *trial)
{
    payload_write(trial->region, trial->size, trial->serial, trial->coverage);
    backend_region_written();
    backend_send(TAG_SIGNAL, NULL, 0);
    backend_recv(TAG_SIGNAL, NULL, 0);
}

static uint64_t get_run(struct trial *trial, uint64_t gets)
{
    if (trial->rank == 0)
        read_region(trial, gets);
    else
        offer_region(trial);
    trial->serial++;
    return gets;
}

const struct test get_test = {
    .name = "get",
    .summary = "one get from the other rank's registered memory",
    .unit = UNIT_TIME,
    .default_sizes = {8, MIB},
    .max_size = GIB,
    .buffers = get_buffers,
    .run = get_run,
    .needs_region = true,
};
