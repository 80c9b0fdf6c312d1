/* One job that mixes every operation over every transport for a long time, and must not grow.
 * SOAK_SECONDS makes it last at least that long, and SOAK_REST_MS rests after each round. */
#include <malloc.h>
#include <stdio.h>
#include <time.h>

#include "tests/faults/mix.h"
#include "tests/support/process.h"
#include "tests/support/random.h"

enum { STRETCH = 10 /* rounds between two looks */, FEWEST_STRETCHES = 12 };
enum gauge { DESCRIPTORS, THREADS, MAPPINGS, HEAP_KIB, RESIDENT_KIB, GAUGES };

/* A look may fall on a round that left more in the pools and caches than any before. */
static const struct {
    const char *name;
    long slack;
} gauges[GAUGES] = {
    [DESCRIPTORS] = {"descriptors", 0},
    [THREADS] = {"threads", 0},
    [MAPPINGS] = {"mappings", 24},
    [HEAP_KIB] = {"KiB of heap", 256}, /* what malloc caches for a thread counts as in use */
    [RESIDENT_KIB] = {"KiB resident", 6 * KIB},
};

/* A sanitizer's allocator holds on to what is freed. Its leak check stands in for the rest. */
#ifdef UNDER_SANITIZER
enum { JUDGED = MAPPINGS };
#else
enum { JUDGED = GAUGES };
#endif

static long number_in(const char *variable)
{
    const char *text = getenv(variable);

    return text ? strtol(text, NULL, 10) : 0;
}

/* Without the verbs double's tables, whose slots it takes in turn and so touches one by one. */
static long resident_kib(void)
{
    FILE *file = fopen("/proc/self/smaps", "re");
    bool counts = true;
    long total = 0;
    char line[512];

    CHECK(file);
    while (fgets(line, sizeof line, file)) {
        if (strstr(line, "memfd:fake-verbs")) {
            counts = false;
        } else if (strncmp(line, "Rss:", 4) == 0) {
            total += counts ? strtol(line + 4, NULL, 10) : 0;
            counts = true;
        }
    }
    fclose(file);
    return total;
}

static void raise_peaks(long peaks[GAUGES])
{
    struct mallinfo2 heap = mallinfo2();
    const long now[GAUGES] = {count_descriptors(), count_threads(), count_mappings(""),
                              (long)((heap.uordblks + heap.hblkhd) / KIB), resident_kib()};

    for (int i = 0; i < GAUGES; i++)
        peaks[i] = now[i] > peaks[i] ? now[i] : peaks[i];
}

/* Half of the run. Rank 0's clock says when it is over. */
static void run_half(struct actor *me, struct mix *mix, long peaks[GAUGES])
{
    time_t end = time(NULL) + number_in("SOAK_SECONDS") / 2;
    bool more = true;

    for (int stretch = 1; more; stretch++) {
        for (int i = 0; i < STRETCH; i++) {
            check_context("seed %llu, round %llu", (unsigned long long)mix->seed,
                          (unsigned long long)mix->round);
            mix_round(mix);
            doze(number_in("SOAK_REST_MS") * MS);
        }
        more = stretch < FEWEST_STRETCHES / 2 || time(NULL) < end;
        share(me, 0, &more, sizeof more);
        raise_peaks(peaks);
    }
}

/* Ranks 0 and 1 meet over shared memory, rank 2 meets them over verbs, and rank 3 has only TCP. */
static void soak(struct actor *me)
{
    static const char *const transports[] = {"LEAT_TRANSPORTS=shm,verbs,tcp",
                                             "LEAT_TRANSPORTS=shm,verbs,tcp",
                                             "LEAT_TRANSPORTS=verbs,tcp", "LEAT_TRANSPORTS=tcp"};
    const char *settings[] = {transports[me->index], me->index % 2 ? "LEAT_IO=uv" : "LEAT_IO=auto",
                              "LEAT_SPIN=0", "LEAT_HEAP_IDLE_LIMIT=1M", NULL};
    long early[GAUGES] = {0}, late[GAUGES] = {0};

    me->config.settings = settings;
    join(me);

    struct mix mix = {
        .world = me->world, .seed = first_seed(), .longest = 300 * KIB, .laps = 2, .chores = true};
    mix_begin(&mix);
    run_half(me, &mix, early);
    run_half(me, &mix, late);
    for (int i = 0; i < JUDGED; i++) {
        printf("rank %d, %llu rounds: at most %ld %s in the first half and %ld in the second\n",
               me->index, (unsigned long long)mix.round, early[i], gauges[i].name, late[i]);
        fflush(stdout);
        check_context("%s", gauges[i].name);
        CHECK_LE(late[i], early[i] + gauges[i].slack);
    }
    if (me->index == 0) {
        CHECK_GE(counter(me, "net.bytes_mapped"), 1);
        CHECK_GE(counter(me, "net.bytes_streamed"), 1);
#ifdef WITH_VERBS
        CHECK_GE(counter(me, "net.bytes_rdma"), 1);
#endif
    }
    CHECK_OK(finalize(me));
    CHECK_EQ(mix.handled, mix.round * 3);
    mix_end(&mix);
}

Test(soak, every_byte_is_right_and_nothing_grows)
{
    char patience[32];

    snprintf(patience, sizeof patience, "%ld", number_in("SOAK_SECONDS") + 200);
    setenv("TEST_PATIENCE", patience, false);
    run_job(&(struct plan){.actors = 4, .needs = FORKED, .bare = true}, "soak", NULL, soak);
}
