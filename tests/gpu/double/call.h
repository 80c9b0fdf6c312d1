/* What every call of the double's driver begins with. One lock guards all of its state.
 *
 * Where CUDA's manual promises an error, the call is refused with that error. Where it leaves the
 * outcome undefined, that is a breach, and the process aborts. Where it allows several behaviours,
 * the double takes the least convenient. */
#ifndef LEAT_TESTS_GPU_DOUBLE_CALL_H
#define LEAT_TESTS_GPU_DOUBLE_CALL_H

#include <cuda.h>
#include <pthread.h>

#include "runtime/list.h"
#include "tests/gpu/double/control.h"

enum { MAX_DEVICES = 8 };

enum needs {
    NOTHING = 0,
    STARTED = 1,
    HEALTHY = STARTED | 2, /* no sticky error */
    CONTEXT = HEALTHY | 4,
    UNSAFE = 8, /* forbidden while a stream is being captured */
};

/* Only primary contexts exist. */
struct CUctx_st {
    uint64_t id;
    int device, retained, streams_made;
    unsigned peers; /* a bit for each device whose memory its kernels reach */
    CUstream legacy;
};

extern struct driver {
    pthread_mutex_t lock;
    bool started, forked, eager;
    CUresult sticky;
    struct cuda_census census;
    int devices, peers, delay_us, patience_ms, connections, verbose;
    struct CUctx_st contexts[MAX_DEVICES];
} driver;

extern _Thread_local bool in_host_function;

/* Holds the lock until the function returns, and declares `refusal`, to be returned if not 0. */
#define CALL(needs) \
    __attribute__((cleanup(call_leave))) CUresult refusal = call_enter(__func__, needs)
#define LOCKED __attribute__((cleanup(call_leave), unused)) CUresult locked = call_lock()
CUresult call_enter(const char *function, unsigned needs);
CUresult call_lock(void);
void call_leave(const CUresult *unused);

void explain(CUresult error, const char *why);

static inline CUresult refuse(CUresult error, const char *why)
{
    explain(error, why);
    return error;
}

__attribute__((format(printf, 1, 2))) _Noreturn void breach(const char *format, ...);
/* Zeroed, and never NULL. */
void *allocate(size_t size);
uint64_t new_id(void);

CUcontext current_context(void);
int device_attribute(int attribute);

uint64_t control_calls(const char *name);
void control_fail(const char *name, int skip, int count, int error);
void control_set_attribute(int attribute, int value);

#endif
