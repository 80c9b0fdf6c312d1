/* The ways in which every conformance test is run. A transport joins the suite with a row here.
 * TEST_VARIANT=name in the environment runs one row alone, and TEST_THINNING=n one in every n,
 * starting from a row that depends on the test's name. */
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

static bool suits(const struct variant *row, const struct plan *plan)
{
    const char *only = getenv("TEST_VARIANT");

    if (plan->needs & ~traits_of(row) || (only ? strcmp(only, row->name) != 0 : row->on_request))
        return false;
#ifdef UNDER_TSAN
    if (!only && strcmp(row->name, "shm-threads") == 0)
        return false; /* "shm" runs as threads already */
    if (row->library && plan->needs & FORKED)
        return false; /* a double starts a thread, which TSan forbids after a fork */
#endif
    return true;
}

static size_t hash_of_test_name(void)
{
    size_t hash = 0;

    for (const char *letter = criterion_current_test->name; *letter; letter++)
        hash = (hash * 31 + (size_t)*letter) % 65521;
    return hash;
}

void run_variants(const struct plan *plan, actor_body *body)
{
    const struct variant *rows[LENGTH_OF(variants)];
    const char *thinning = getenv("TEST_THINNING");
    size_t count = 0, step = thinning ? strtoul(thinning, NULL, 10) : 1;

    for (const struct variant *row = variants; row < variants + LENGTH_OF(variants); row++)
        if (suits(row, plan))
            rows[count++] = row;
    if (!count) {
        cr_skip_test("no variant has what this test needs");
        return;
    }
    step = step < 1 ? 1 : step > count ? count : step;
    for (size_t i = hash_of_test_name() % step; i < count; i += step) {
        struct plan laid_out = *plan;
        if (rows[i]->library)
            cr_assert(dlopen(rows[i]->library, RTLD_NOW), "%s", dlerror());
        laid_out.layout = rows[i]->layout;
        run_job(&laid_out, rows[i]->name, rows[i]->settings, body);
    }
}
