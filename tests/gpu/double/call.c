#include "tests/gpu/double/call.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/gpu/double/engine.h"
#include "tests/gpu/double/stream.h"

enum { MAX_NAMES = 256 };

struct tally {
    char name[48];
    uint64_t calls;
    int skip, failures;
    CUresult error;
};

struct driver driver = {.lock = PTHREAD_MUTEX_INITIALIZER};
_Thread_local bool in_host_function;

static struct tally tallies[MAX_NAMES];
static uint64_t all_calls;
static _Thread_local const char *call_name = "queued work";

void breach(const char *format, ...)
{
    char text[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "CUDA double: %s: %s\n", call_name, text);
    abort();
}

void explain(CUresult error, const char *why)
{
    if (driver.verbose)
        fprintf(stderr, "CUDA double: %s gives %d: %s\n", call_name, error, why);
}

void *allocate(size_t size)
{
    void *data = calloc(1, size);

    if (!data)
        breach("out of host memory");
    return data;
}

uint64_t new_id(void)
{
    static uint64_t last;

    return ++last;
}

static struct tally *tally_of(const char *function)
{
    size_t length = strcspn(function, "_");
    struct tally *tally = tallies;

    if (length >= sizeof tally->name)
        breach("no call is named %s", function);
    for (; tally->name[0]; tally++)
        if (strncmp(tally->name, function, length) == 0 && !tally->name[length])
            return tally;
    if (tally == &tallies[MAX_NAMES - 1])
        breach("too many names of calls");
    memcpy(tally->name, function, length);
    return tally;
}

static bool is_made_to_synchronize(const char *name)
{
    const char *list = getenv("CUDA_DOUBLE_SYNCING");

    for (const char *at = list; at && (at = strstr(at, name)); at++)
        if (strchr(",", at[strlen(name)]))
            return true;
    return false;
}

static CUresult check_needs(unsigned needs)
{
    if (needs & STARTED && driver.forked) {
        fprintf(stderr, "CUDA double: %s: CUDA had started before this fork\n", call_name);
        return CUDA_ERROR_NOT_INITIALIZED;
    }
    if (needs & STARTED && !driver.started)
        return refuse(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not been called");
    if ((needs & CONTEXT) == CONTEXT && !current_context())
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "this thread has no current context");
    if ((needs & CONTEXT) == CONTEXT && !current_context()->retained)
        return refuse(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the current context has been released");
    if ((needs & HEALTHY) == HEALTHY && driver.sticky)
        return driver.sticky;
    return needs & UNSAFE ? capture_check_unsafe_call() : CUDA_SUCCESS;
}

CUresult call_lock(void)
{
    pthread_mutex_lock(&driver.lock);
    return CUDA_SUCCESS;
}

CUresult call_enter(const char *function, unsigned needs)
{
    call_lock();

    struct tally *tally = tally_of(function);
    call_name = tally->name;
    tally->calls++;
    all_calls++;
    if (in_host_function)
        breach("a host function may not call CUDA");

    CUresult refusal = check_needs(needs);
    if (refusal)
        return refusal;
    if (tally->failures && tally->skip-- <= 0) {
        tally->failures--;
        return refuse(tally->error, "the test asked for it");
    }
    return is_made_to_synchronize(tally->name) ? engine_drain(current_context()) : CUDA_SUCCESS;
}

void call_leave(const CUresult *unused)
{
    (void)unused;
    pthread_mutex_unlock(&driver.lock);
}

uint64_t control_calls(const char *name)
{
    LOCKED;
    /* A misspelt name would otherwise prove that a call is never made. */
    void *self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    char versioned[64];

    if (!name)
        return all_calls;
    snprintf(versioned, sizeof versioned, "%s_v2", name);
    if (!dlsym(self, name) && !dlsym(self, versioned))
        breach("no call is named %s", name);
    return tally_of(name)->calls;
}

void control_fail(const char *name, int skip, int count, int error)
{
    control_calls(name);

    LOCKED;
    struct tally *tally = tally_of(name);

    tally->skip = skip;
    tally->failures = count;
    tally->error = (CUresult)error;
}
