/* Coroutines against Boost.Context. That is called at its lowest level, the two C functions under
 * its fiber class, and with stacks that are staggered so that they share no set of the cache. */
#include <stdio.h>

#include "bench/heap.h"
#include "bench/leat/runtime.h"
#include "bench/measure.h"
#include "runtime/context.h"

enum { MAX_COROUTINES = 4096, STACK_SIZE = 16 * KIB + 192 };

struct transfer {
    void *context, *data;
};

/* Weak, because the build may not have found the library. */
__attribute__((weak)) struct transfer jump_fcontext(void *to, void *data);
__attribute__((weak)) void *make_fcontext(void *top, size_t size, void (*entry)(struct transfer));

struct ring {
    size_t count;
    uint64_t rounds, steps;
    char *stacks;
    void *main, *contexts[MAX_COROUTINES];
    leat_future futures[MAX_COROUTINES];
};

static char *stack_top(const struct ring *ring, size_t index)
{
    return ring->stacks + (index + 1) * STACK_SIZE;
}

static double finish_turn(struct ring *ring, uint64_t rounds, double start)
{
    double seconds = seconds_now() - start;

    if (ring->steps != rounds * ring->count)
        fail("the coroutines took the wrong number of steps");
    ring->steps = 0;
    return seconds;
}

static void boost_body(struct transfer from)
{
    for (struct ring *ring = from.data;; from = jump_fcontext(from.context, NULL))
        ring->steps++;
}

/* The least that a scheduler could be: it resumes each in turn. */
static double boost_turn(void *arg, uint64_t rounds)
{
    struct ring *ring = arg;

    for (size_t i = 0; i < ring->count; i++)
        ring->contexts[i] = make_fcontext(stack_top(ring, i), STACK_SIZE, boost_body);

    double start = seconds_now();
    for (uint64_t round = 0; round < rounds; round++)
        for (size_t i = 0; i < ring->count; i++)
            ring->contexts[i] = jump_fcontext(ring->contexts[i], ring).context;
    return finish_turn(ring, rounds, start);
}

static void bare_body(void *arg)
{
    for (struct ring *ring = arg;; context_switch(&ring->contexts[0], ring->main))
        ring->steps++;
}

static double bare_turn(void *arg, uint64_t rounds)
{
    struct ring *ring = arg;

    ring->contexts[0] = context_make(stack_top(ring, 0), bare_body, ring);

    double start = seconds_now();
    for (uint64_t round = 0; round < rounds; round++)
        context_switch(&ring->main, ring->contexts[0]);
    return finish_turn(ring, rounds, start);
}

/* The first yield keeps its start out of the time. */
static int yielding_body(leat_loop *loop, void *arg)
{
    struct ring *ring = arg;

    leat_yield(loop);
    for (uint64_t left = ring->rounds; left; left--) {
        ring->steps++;
        leat_yield(loop);
    }
    return 0;
}

static double yield_turn(void *arg, uint64_t rounds)
{
    struct ring *ring = arg;

    ring->rounds = rounds;
    for (size_t i = 0; i < ring->count; i++)
        leat_submit(backend.loop, leat_prep_coroutine(&ring->futures[i], yielding_body, ring));
    require(leat_poll(backend.loop, MAX_COROUTINES), "poll");

    double start = seconds_now();
    for (uint64_t round = 0; round < rounds; round++)
        leat_poll(backend.loop, MAX_COROUTINES);

    double seconds = finish_turn(ring, rounds, start);
    backend_wait_all(ring->futures, (int)ring->count);
    return seconds;
}

static double against_boost(contender *leat, size_t count, double duration)
{
    static struct ring ring;

    if (!jump_fcontext) {
        fprintf(stderr, "leat-bench: built without Boost.Context, so no switch is compared\n");
        return -1;
    }
    ring.count = count;
    ring.stacks = heap_alloc(count * STACK_SIZE);

    double ratio = speedup_by_turns(leat, boost_turn, &ring, duration);
    free(ring.stacks);
    return ratio;
}

static double switch_run(size_t count, double duration)
{
    return against_boost(bare_turn, count, duration);
}

static double yield_run(size_t count, double duration)
{
    return against_boost(yield_turn, count, duration);
}

const struct test switch_test = {
    .name = "switch",
    .summary = "how many times faster a bare switch of stacks is than Boost.Context's",
    .unit = UNIT_RATIO,
    .default_sizes = {1},
    .max_size = 1,
    .run_alone = switch_run,
    .counts = true,
};

const struct test yield_test = {
    .name = "yield",
    .summary = "the same for leat_yield among so many coroutines, with the loop's whole round",
    .unit = UNIT_RATIO,
    .default_sizes = {2, 16, 256},
    .max_size = MAX_COROUTINES,
    .run_alone = yield_run,
    .counts = true,
};
