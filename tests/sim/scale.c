/* The two workloads. A rank that meets a failure goes to finalize, as a solver would. */
#include "tests/sim/scale.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "tests/sim/machine/kernel.h"
#include "tests/sim/machine/run.h"
#include "tests/sim/machine/space.h"
#include "tests/sim/network/network.h"
#include "tests/sim/network/ranks.h"
#include "tests/sim/program/payload.h"

enum { STEPS = 2, NEIGHBOURS = 26, EDGE = 8, PENCIL_BLOCK = 64, MOST_PARTNERS = 256 };
enum { DESCRIPTORS_PER_RANK = 8, TURNS_PER_RANK = 100000 };
#define STILLNESS (5 * SECOND)

/* One message each way. */
struct pairing {
    int to, from;
    size_t length;
};

struct solver {
    struct process process;
    leat_world *world;
    leat_loop *loop;
    bool resting, gone;
    int status; /* its first failure */
    int64_t pool_bytes;
    uint64_t peers;
};

static struct scale scale;
static struct solver *solvers;
static int victim = -1;

bool scale_choose(struct scale *chosen, const char *name, uint64_t count, const char *fault)
{
    *chosen = (struct scale){.is_pencil = !strcmp(name, "pencil"), .ranks = (int)count};
    if (fault)
        chosen->fault = !strcmp(fault, "missing")  ? SCALE_MISSING
                        : !strcmp(fault, "killed") ? SCALE_KILLED
                                                   : SCALE_HEALTHY;
    return (chosen->is_pencil || !strcmp(name, "halo")) && count >= 64 && count <= 65536 &&
           !(count & (count - 1)) && (!fault || chosen->fault != SCALE_HEALTHY);
}

/* ---- A rank ---- */

/* Sleeps as soon as it is idle, which spares thousands of ranks their spinning. */
static int finish(struct solver *solver, leat_future *future)
{
    leat_submit(solver->loop, future);
    while (leat_test(future) == LEAT_PENDING)
        ranks_poll_or_sleep(solver->world);
    run.activity++;
    return leat_test(future);
}

static const unsigned char *data_from(int rank, int step, int index)
{
    return payload_data((unsigned)((rank * STEPS + step) * MOST_PARTNERS + index));
}

static int exchange(struct solver *solver, int step, const struct pairing *pairings, int count)
{
    leat_future *futures = sim_alloc(2 * (size_t)count * sizeof *futures), all;
    leat_future *members[2 * MOST_PARTNERS];
    size_t total = 0;

    for (int i = 0; i < count; i++)
        total += pairings[i].length;

    unsigned char *inbox = sim_alloc(total + 1), *next = inbox;
    for (int i = 0; i < count; next += pairings[i++].length) {
        const struct pairing *pairing = &pairings[i];
        members[i] = leat_prep_recv(&futures[i], pairing->from, (uint64_t)i, LEAT_EXACT, next,
                                    pairing->length);
        members[count + i] = leat_prep_send(&futures[count + i], pairing->to, (uint64_t)i,
                                            data_from(running->rank, step, i), pairing->length);
    }

    int status = finish(solver, leat_prep_all(&all, members, 2 * count));
    next = inbox;
    for (int i = 0; i < count; next += pairings[i++].length)
        CHECK(futures[i].status ||
                  !memcmp(next, data_from(pairings[i].from, step, i), pairings[i].length),
              "bytes", "the message from rank %d is wrong", pairings[i].from);
    sim_free(inbox);
    sim_free(futures);
    return status;
}

/* The ranks form a periodic grid, of which each dimension takes its share of a rank's bits. */
static int bits_of(int dim, int dims)
{
    return (__builtin_ctz((unsigned)scale.ranks) + dim) / dims;
}

static int shifted(int rank, int dim, int dims, int distance)
{
    unsigned shift = 0;

    for (int lower = 0; lower < dim; lower++)
        shift += (unsigned)bits_of(lower, dims);

    unsigned mask = ((1U << bits_of(dim, dims)) - 1) << shift;
    return (int)(((unsigned)rank & ~mask) |
                 (((unsigned)rank + ((unsigned)distance << shift)) & mask));
}

static int exchange_halos(struct solver *solver, int step)
{
    struct pairing pairings[NEIGHBOURS + 1];
    int count = 0;

    for (int code = 0; code <= NEIGHBOURS; code++) {
        struct pairing pairing = {running->rank, running->rank, sizeof(double)};
        for (int dim = 0, rest = code; dim < 3; dim++, rest /= 3) {
            pairing.to = shifted(pairing.to, dim, 3, rest % 3 - 1);
            pairing.from = shifted(pairing.from, dim, 3, 1 - rest % 3);
            pairing.length *= rest % 3 == 1 ? EDGE : 1;
        }
        if (pairing.to != running->rank)
            pairings[count++] = pairing;
    }
    return exchange(solver, step, pairings, count);
}

static int transpose(struct solver *solver, int step, int dim)
{
    struct pairing pairings[MOST_PARTNERS];
    int count = (1 << bits_of(dim, 2)) - 1;

    for (int i = 0; i < count; i++)
        pairings[i] = (struct pairing){shifted(running->rank, dim, 2, i + 1),
                                       shifted(running->rank, dim, 2, -i - 1), PENCIL_BLOCK};
    return exchange(solver, step, pairings, count);
}

static int agree(struct solver *solver, int step)
{
    uint64_t count = (uint64_t)scale.ranks, sum = (uint64_t)running->rank;
    int root = scale.ranks - 1 - step, word = running->rank;
    leat_future f;
    int status = finish(solver, leat_prep_allreduce(&f, &sum, &sum, 1, LEAT_UINT64, LEAT_SUM));

    CHECK(status || sum == count * (count - 1) / 2, "bytes", "an allreduce gives %" PRIu64, sum);
    if (status == 0)
        status = finish(solver, leat_prep_broadcast(&f, root, &word, sizeof word));
    CHECK(status || word == root, "bytes", "a broadcast gives %d", word);
    return status < 0 ? status : finish(solver, leat_prep_barrier(&f));
}

static int take_step(struct solver *solver, int step)
{
    int status = scale.is_pencil ? transpose(solver, step, 0) : exchange_halos(solver, step);

    if (status == 0 && scale.is_pencil)
        status = transpose(solver, step, 1);
    return status < 0 ? status : agree(solver, step);
}

static void rest(struct solver *solver)
{
    for (solver->resting = true; solver->resting;)
        ranks_poll_or_sleep(solver->world);
}

/* With the job still on either side, so that the director can count its messages. */
static int measure(struct solver *solver)
{
    leat_future f;

    rest(solver);
    int status = finish(solver, leat_prep_barrier(&f));
    rest(solver);
    solver->pool_bytes = space_resident(running);
    leat_counter(solver->loop, "net.peers", &solver->peers);
    return status;
}

/* Its first sends of the step have left, and its receives are posted. */
static void die(struct process *process)
{
    process_kill(process);
    network_bury(process->rank);
}

static void solve(struct process *process)
{
    struct solver *solver = CONTAINER_OF(process, struct solver, process);

    solver->world = ranks_open_world();
    solver->loop = leat_get_loop(solver->world, 0);
    for (int step = 0; step < STEPS && solver->status == 0; step++) {
        if (process->rank == victim && step == STEPS - 1)
            process->on_pause = die;
        solver->status = take_step(solver, step);
    }
    if (solver->status == 0 && victim < 0)
        solver->status = measure(solver);
    CHECK((solver->status == 0) == (victim < 0), "statuses", "its steps end %d", solver->status);

    int status = leat_finalize(solver->world);
    CHECK(status == (victim < 0 ? 0 : -ECONNABORTED), "statuses", "leat_finalize gives %d", status);
    solver->gone = true;
}

/* ---- The director ---- */

static void await_stillness(void)
{
    for (uint64_t seen = run.activity + 1; seen != run.activity; process_pause(STILLNESS))
        seen = run.activity;
}

static void release_all(void)
{
    for (struct solver *solver = solvers; solver < solvers + scale.ranks; solver++) {
        CHECK(solver->resting, "progress", "rank %d hangs", solver->process.rank);
        solver->resting = false;
        leat_stop(solver->loop);
    }
}

static void report_costs(uint64_t barrier_frames)
{
    int64_t heap = 0, pool = 0, most = 0, count = scale.ranks;
    uint64_t peers = 0;

    for (const struct solver *solver = solvers; solver < solvers + count; solver++) {
        int64_t both = solver->process.heap_peak + solver->pool_bytes;
        heap += solver->process.heap_peak;
        pool += solver->pool_bytes;
        most = both > most ? both : most;
        peers += solver->peers;
    }
    printf("%" PRId64 " bytes per rank (heap %" PRId64 ", pool %" PRId64 ", worst rank %" PRId64
           "), %.1f connections per rank, %" PRIu64 " messages per barrier\n",
           (heap + pool) / count, heap / count, pool / count, most, (double)peers / (double)count,
           barrier_frames);
}

static void report_failures(void)
{
    int aborted = 0;

    for (const struct solver *solver = solvers; solver < solvers + scale.ranks; solver++)
        aborted += solver->status == -ECONNABORTED;
    printf("all %d others have finalized; %d failed first in a collective and %d in an exchange\n",
           scale.ranks - 1, aborted, scale.ranks - 1 - aborted);
}

static void direct(struct process *process)
{
    uint64_t frames = 0;

    (void)process;
    await_stillness();
    if (victim < 0) {
        frames = run.tallies[TALLY_FRAMES];
        release_all();
        await_stillness();
        frames = run.tallies[TALLY_FRAMES] - frames;
        release_all();
        await_stillness();
    }
    for (int rank = 0; rank < scale.ranks; rank++)
        CHECK(solvers[rank].gone || rank == victim, "progress", "rank %d hangs", rank);
    printf("%s, %d ranks%s: ", scale.is_pencil ? "pencil" : "halo", scale.ranks,
           (const char *[]){"", ", one missing", ", one killed"}[scale.fault]);
    if (victim < 0)
        report_costs(frames);
    else
        report_failures();
}

void scale_run(const struct scale *chosen)
{
    static const char *const settings[] = {"LEAT_LOG=off", "LEAT_SPIN=0", "LEAT_ADDRESS_TIMEOUT=2s",
                                           NULL};
    static struct process director;

    scale = *chosen;
    network = (struct network){.ranks = scale.ranks,
                               .loops = 1,
                               .ranks_per_host = 1,
                               .latency = 20 * MICROSECOND,
                               .room_bytes = 1024 * 1024,
                               .room_frames = 512};
    network_build();
    ranks.has_directory = true;
    ranks_build(settings);
    kernel_boot(scale.ranks * DESCRIPTORS_PER_RANK);
    scheduling.most_turns = (uint64_t)scale.ranks * TURNS_PER_RANK;
    if (scale.fault != SCALE_HEALTHY)
        victim = scale.ranks / 3;
    if (scale.fault == SCALE_MISSING)
        ranks.listings[victim] = LISTING_MISSING;
    solvers = sim_alloc((size_t)scale.ranks * sizeof *solvers);
    for (int rank = 0; rank < scale.ranks; rank++)
        if (ranks.listings[rank] != LISTING_MISSING)
            process_start(&solvers[rank].process, rank, solve, 0);
    process_start(&director, -1, direct, 0);
    sim_run();
}
