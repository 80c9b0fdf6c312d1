/* Deep matching: rank 1 posts 4,096 receives with different tags, and rank 0 then sends to them in
 * reverse, the worst order for a list. The time per message includes posting its receive. */
#include "bench/backend.h"
#include "bench/test.h"

enum { DEPTH = 4096 };

static backend_op receives[DEPTH];

static int match_buffers(size_t size)
{
    (void)size;
    return DEPTH;
}

static void send_in_reverse(const struct trial *trial)
{
    void *data = trial_buffer(trial, 0);
    backend_recv(TAG_SIGNAL, NULL, 0);
    for (int i = DEPTH - 1; i >= 0; i--) {
        payload_write(data, trial->size, trial->serial + (uint64_t)i, trial->coverage);
        backend_send(TAG_DATA + i, data, trial->size);
    }
}

static void receive_all(const struct trial *trial)
{
    for (int i = 0; i < DEPTH; i++)
        backend_start_recv(&receives[i], TAG_DATA + i, trial_buffer(trial, i), trial->size);
    backend_send(TAG_SIGNAL, NULL, 0);
    backend_wait_all(receives, DEPTH);
    for (int i = 0; i < DEPTH; i++)
        payload_check(trial_buffer(trial, i), trial->size, trial->serial + (uint64_t)i,
                      trial->coverage);
}

static uint64_t match_run(struct trial *trial, uint64_t batches)
{
    for (uint64_t i = 0; i < batches; i++, trial->serial += DEPTH) {
        if (trial->rank == 0)
            send_in_reverse(trial);
        else
            receive_all(trial);
    }
    if (trial->rank == 0)
        backend_recv(TAG_SIGNAL, NULL, 0);
    else
        backend_send(TAG_SIGNAL, NULL, 0);
    return batches * DEPTH;
}

const struct test match_test = {
    .name = "match",
    .summary = "one message of 4,096 whose posted receives are matched in reverse",
    .unit = UNIT_TIME,
    .default_sizes = {8},
    .max_size = 16 * KIB,
    .buffers = match_buffers,
    .run = match_run,
};
