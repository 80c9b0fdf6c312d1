/* The ways in which every conformance test is run. A transport joins the suite with a row here.
 * TEST_VARIANT=name in the environment runs one row alone. */
#include <dlfcn.h>
#include <stdlib.h>

#include "tests/support/job.h"

static const struct variant {
    const char *name;
    enum layout layout;
    bool cramped;        /* lacks ROOMY */
    bool on_request;     /* runs only when TEST_VARIANT names it */
    const char *library; /* a double, which then stays loaded: such rows come last */
    const char *settings[MAX_SETTINGS];
} variants[] = {
    {.name = "self", .layout = AS_ONE_LOOP, .settings = {"LEAT_STACK_SIZE=8M"}},
    {.name = "shm", .layout = AS_PROCESSES, .settings = {"LEAT_TRANSPORTS=shm"}},
    /* The leak checker sees ranks only when they are threads. */
    {.name = "shm-threads", .layout = AS_THREADS, .settings = {"LEAT_TRANSPORTS=shm"}},
    {.name = "shm-loops", .layout = AS_LOOPS, .settings = {"LEAT_TRANSPORTS=shm"}},
    {.name = "shm-pool",
     .layout = AS_PROCESSES,
     .settings = {"LEAT_TRANSPORTS=shm", "LEAT_SHM_DIRECT=pool"}},
    {.name = "shm-frames",
     .layout = AS_PROCESSES,
     .settings = {"LEAT_TRANSPORTS=shm", "LEAT_SHM_DIRECT=none"}},
    {.name = "shm-tiny",
     .layout = AS_PROCESSES,
     .cramped = true,
     .settings = {"LEAT_TRANSPORTS=shm", "LEAT_UNEXPECTED_LIMIT=4K", "LEAT_ANNOUNCE_LIMIT=2K",
                  "LEAT_SHM_RING_SIZE=128K", "LEAT_COPY_CHUNK=16K", "LEAT_SPIN=0"}},
    {.name = "tcp", .layout = AS_PROCESSES, .settings = {"LEAT_TRANSPORTS=tcp"}},
    {.name = "tcp-uv", .layout = AS_PROCESSES, .settings = {"LEAT_TRANSPORTS=tcp", "LEAT_IO=uv"}},
    {.name = "tcp-loops", .layout = AS_LOOPS, .settings = {"LEAT_TRANSPORTS=tcp"}},
    {.name = "tcp-tiny",
     .layout = AS_THREADS,
     .cramped = true,
     .settings = {"LEAT_TRANSPORTS=tcp", "LEAT_IO=uv", "LEAT_UNEXPECTED_LIMIT=4K",
                  "LEAT_ANNOUNCE_LIMIT=2K", "LEAT_SPIN=0"}},
    /* On real devices; see tests/net/verbs/. */
    {.name = "verbs",
     .layout = AS_PROCESSES,
     .on_request = true,
     .settings = {"LEAT_TRANSPORTS=verbs"}},
#ifdef VERBS_DOUBLE
    {.name = "verbs-double",
     .layout = AS_PROCESSES,
     .library = VERBS_DOUBLE,
     .settings = {"LEAT_TRANSPORTS=verbs"}},
    /* One initiator, so that even two ranks have to take turns. */
    {.name = "verbs-dc",
     .layout = AS_PROCESSES,
     .library = VERBS_DOUBLE,
     .settings = {"LEAT_TRANSPORTS=verbs", "LEAT_VERBS_MODE=dc", "LEAT_VERBS_DC_INITIATORS=1"}},
    {.name = "verbs-double-loops",
     .layout = AS_LOOPS,
     .on_request = true,
     .library = VERBS_DOUBLE,
     .settings = {"LEAT_TRANSPORTS=verbs"}},
    {.name = "verbs-dc-loops",
     .layout = AS_LOOPS,
     .on_request = true,
     .library = VERBS_DOUBLE,
     .settings = {"LEAT_TRANSPORTS=verbs", "LEAT_VERBS_MODE=dc"}},
#endif
};

static unsigned traits_of(const struct variant *variant)
{
    static const unsigned by_layout[] = {[AS_PROCESSES] = APART | RANKS | FORKED,
                                         [AS_THREADS] = APART | RANKS,
                                         [AS_LOOPS] = APART,
                                         [AS_ONE_LOOP] = 0};

    return by_layout[variant->layout] | (variant->cramped ? 0 : ROOMY);
}

void run_variants(const struct plan *plan, actor_body *body)
{
    const char *only = getenv("TEST_VARIANT");
    bool ran = false;

    for (const struct variant *row = variants; row < variants + LENGTH_OF(variants); row++) {
        struct plan laid_out = *plan;
        if (plan->needs & ~traits_of(row) || (only && strcmp(only, row->name) != 0))
            continue;
#ifdef UNDER_TSAN
        if (!only && strcmp(row->name, "shm-threads") == 0)
            continue; /* "shm" runs as threads already */
        if (row->library && plan->needs & FORKED)
            continue; /* a double starts a thread, which TSan forbids after a fork */
#endif
        if (row->on_request && !only)
            continue;
        if (row->library)
            cr_assert(dlopen(row->library, RTLD_NOW), "%s", dlerror());
        laid_out.layout = row->layout;
        run_job(&laid_out, row->name, row->settings, body);
        ran = true;
    }
    if (!ran)
        cr_skip_test("no variant has what this test needs");
}
