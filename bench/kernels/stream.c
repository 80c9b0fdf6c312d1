/* Message rate and bandwidth: rank 0 sends a window of messages, each from and to a buffer of its
 * own, and rank 1 acknowledges the window once all have arrived. */
#include "bench/backend.h"
#include "bench/test.h"

enum { MIN_WINDOW = 2, MAX_WINDOW = 64 };
/* Large messages get a shorter window, or the test would measure main memory alone. */
#define WINDOW_BYTES (4 * MIB)

static backend_op ops[MAX_WINDOW];

static int window_for(size_t size)
{
    size_t fit = WINDOW_BYTES / size;
    if (fit > MAX_WINDOW)
        return MAX_WINDOW;
    return fit < MIN_WINDOW ? MIN_WINDOW : (int)fit;
}

/* These two work on a copy of the trial, which the compiler need not reload after every call. */
static void send_window(const struct trial trial, int window)
{
    for (int i = 0; i < window; i++) {
        void *data = trial_buffer(&trial, i);
        payload_write(data, trial.size, trial.serial + (uint64_t)i, trial.coverage);
        backend_start_send(&ops[i], TAG_DATA, data, trial.size);
    }
    backend_wait_all(ops, window);
    backend_recv(TAG_SIGNAL, NULL, 0);
}

static void receive_window(const struct trial trial, int window)
{
    for (int i = 0; i < window; i++)
        backend_start_recv(&ops[i], TAG_DATA, trial_buffer(&trial, i), trial.size);
    backend_wait_all(ops, window);
    for (int i = 0; i < window; i++)
        payload_check(trial_buffer(&trial, i), trial.size, trial.serial + (uint64_t)i,
                      trial.coverage);
    backend_send(TAG_SIGNAL, NULL, 0);
}

static uint64_t stream_run(struct trial *trial, uint64_t windows)
{
    int window = window_for(trial->size);
    for (uint64_t i = 0; i < windows; i++) {
        if (trial->rank == 0)
            send_window(*trial, window);
        else
            receive_window(*trial, window);
        trial->serial += (uint64_t)window;
    }
    return windows * (uint64_t)window;
}

const struct test rate_test = {
    .name = "rate",
    .summary = "messages a second, one way, in windows of 64",
    .unit = UNIT_RATE,
    .default_sizes = {8},
    .max_size = WINDOW_BYTES / MAX_WINDOW,
    .buffers = window_for,
    .run = stream_run,
};

const struct test bandwidth_test = {
    .name = "bandwidth",
    .summary = "bytes a second, one way, in windows of 4 MiB (2 to 64 messages)",
    .unit = UNIT_BANDWIDTH,
    .default_sizes = {MIB},
    .max_size = GIB,
    .buffers = window_for,
    .run = stream_run,
    .malloc_by_default = true,
};
