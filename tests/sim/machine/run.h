/* What one run of the simulator shares: its chance, its hash, its trace and its verdict.
 *
 * Invariant: all that happens follows from the seed. So no choice may depend on an address, and no
 * expression may draw twice, since compilers order such calls as they like. */
#ifndef LEAT_TESTS_SIM_RUN_H
#define LEAT_TESTS_SIM_RUN_H

#include "runtime/compiler.h"

/* What a run did, summed over runs to show which paths they took. */
#define TALLIES(X)                              \
    X(FUTURES, "futures")                       \
    X(CANCELLED, "futures cancelled")           \
    X(FAILED, "futures failed")                 \
    X(FRAMES, "frames")                         \
    X(NO_ROOM, "frames refused")                \
    X(HELD, "frames held")                      \
    X(LENT, "frames lent")                      \
    X(LANDED, "pieces landed")                  \
    X(LONG_EAGER, "long eager frames")          \
    X(OVERTAKEN, "frames after an overtaking")  \
    X(VIEWS, "direct views")                    \
    X(COPIES, "direct copies")                  \
    X(EXPOSED, "buffers exposed")               \
    X(RDMA, "reads and writes by RDMA")         \
    X(STALE, "stale windows")                   \
    X(DEVICE_COPIES, "device copies")           \
    X(DEVICE_FAILURES, "device copies failed")  \
    X(DEVICE_IMPORTS, "device memory imported") \
    X(LOOKUPS, "addresses fetched")             \
    X(KILLS, "ranks killed")                    \
    X(CUTS, "links cut")                        \
    X(MISSING, "addresses missing")

#define TALLY_ENUMERATOR(id, name) TALLY_##id,
enum tally { TALLIES(TALLY_ENUMERATOR) TALLY_COUNT };

enum { CHECK_FAILED = 3 }; /* the exit status */

struct run {
    uint64_t seed, chance, hash;
    uint64_t activity; /* stands still while nothing happens */
    uint64_t tallies[TALLY_COUNT];
    bool tracing;
    void (*on_failure)(void);
};

extern struct run run;

uint64_t chance_below(uint64_t limit);
/* Never, for odds of 0. */
bool chance_one_in(uint64_t odds);
/* From 0 to `most`, each order of magnitude as likely as another. */
uint64_t chance_spread(uint64_t most);

#define CHANCE_PICK(type, ...) \
    ((const type[]){__VA_ARGS__})[chance_below(sizeof((const type[]){__VA_ARGS__}) / sizeof(type))]

void run_hash(uint64_t value);

static inline void run_count(enum tally tally)
{
    run.tallies[tally]++;
    run.activity++;
}

PRINTF(1) void run_print(const char *format, ...);

#define TRACE(...) (run.tracing ? run_print(__VA_ARGS__) : (void)0)

/* Reports which check failed, and ends the run's process. */
PRINTF(2) _Noreturn void run_fail(const char *check, const char *format, ...);

#define CHECK(condition, ...) ((condition) ? (void)0 : run_fail(__VA_ARGS__))

#endif
