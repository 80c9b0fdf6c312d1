/* Work on libuv's pool of threads, which the whole process shares. */
#ifndef LEAT_RUNTIME_THREAD_POOL_H
#define LEAT_RUNTIME_THREAD_POOL_H

#include "runtime/uv_source.h"

struct work {
    int (*run)(struct work *work); /* on a thread of the pool */
    /* In a round of the loop, with the result of `run`. It must not run users' code. */
    void (*done)(struct work *work, int result);
    int result;
    bool cancelled;
    uv_work_t request;
};

/* It fails only for want of resources, and `done` then does not run. */
int work_queue(leat_loop *loop, struct work *work);

/* The words for such a failure, or NULL where the status says enough. */
const char *work_refusal(int status);

/* True if `run` will never be called. `done` still follows, with -ECANCELED. */
bool work_cancel(struct work *work);

#endif
