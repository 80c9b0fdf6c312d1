/* Handing calls to a loop on another thread: leat_submit against the way that is usual with libuv,
 * a queue under a mutex and uv_async_send. That queue is as cheap as it can be: it allocates
 * nothing, and the loop takes all of it at once. A round is to submit a batch of calls, and then to
 * wait until the last is seen to be over. */
#include <sched.h>
#include <stdatomic.h>
#include <uv.h>

#include "bench/heap.h"
#include "bench/leat/lone_world.h"
#include "bench/leat/runtime.h"
#include "bench/measure.h"

enum { SPINS_PER_YIELD = 1 << 14 };

/* Seconds in which a loop that does not spin falls asleep. */
#define LULL 50e-6

enum scope { SUBMITS, TRIP, TRIP_FROM_SLEEP };

struct item {
    _Alignas(64) struct item *next;
    leat_body *body;
    void *arg;
    _Atomic int status;
};

struct desk {
    size_t batch;
    enum scope scope;
    leat_future *futures;
    struct item *items;
    leat_loop *loop;

    _Alignas(128) pthread_mutex_t lock;
    struct item *first, **end;
    bool closing;
    _Alignas(128) uv_async_t async;
    _Alignas(128) uv_loop_t uv;
    _Alignas(128) uint64_t calls;
};

static int count_call(leat_loop *loop, void *calls)
{
    (void)loop;
    ++*(uint64_t *)calls;
    return 0;
}

/* The two threads may have only one CPU between them. */
static void spin(unsigned *spins)
{
    if (++*spins % SPINS_PER_YIELD == 0)
        sched_yield();
}

static void leat_submit_batch(struct desk *desk)
{
    for (size_t i = 0; i < desk->batch; i++)
        leat_submit(desk->loop, leat_prep_call(&desk->futures[i], count_call, &desk->calls));
}

static void leat_wait(struct desk *desk)
{
    for (unsigned spins = 0; leat_test(&desk->futures[desk->batch - 1]) == LEAT_PENDING;)
        spin(&spins);
}

static void uv_submit_batch(struct desk *desk)
{
    for (struct item *item = desk->items; item < desk->items + desk->batch; item++) {
        item->next = NULL;
        item->body = count_call;
        item->arg = &desk->calls;
        atomic_store_explicit(&item->status, LEAT_PENDING, memory_order_relaxed);
        pthread_mutex_lock(&desk->lock);
        *desk->end = item;
        desk->end = &item->next;
        pthread_mutex_unlock(&desk->lock);
        uv_async_send(&desk->async);
    }
}

static void uv_wait(struct desk *desk)
{
    for (unsigned spins = 0; atomic_load(&desk->items[desk->batch - 1].status) == LEAT_PENDING;)
        spin(&spins);
}

/* An untimed round waits for the thread to start. */
static double time_rounds(struct desk *desk, void (*submit)(struct desk *desk),
                          void (*wait)(struct desk *desk), uint64_t rounds)
{
    double seconds = 0;

    desk->calls = 0;
    submit(desk);
    wait(desk);
    for (uint64_t i = 0; i < rounds; i++) {
        double start = seconds_now(), lull = desk->scope == TRIP_FROM_SLEEP ? LULL : 0;
        for (double until = start + lull; start < until;)
            start = seconds_now();
        submit(desk);
        if (desk->scope != SUBMITS)
            wait(desk);
        seconds += seconds_now() - start;
        wait(desk);
    }
    if (desk->calls != (rounds + 1) * desk->batch)
        fail("a call was lost or repeated");
    return seconds;
}

static void *run_leat(void *loop)
{
    require(leat_acquire(loop), "acquire");
    require(leat_run(loop), "run");
    require(leat_release(loop), "release");
    return NULL;
}

static double leat_turn(void *arg, uint64_t rounds)
{
    struct desk *desk = arg;
    pthread_t thread = start_on_other_cpu(run_leat, desk->loop);
    double seconds = time_rounds(desk, leat_submit_batch, leat_wait, rounds);

    leat_stop(desk->loop);
    pthread_join(thread, NULL);
    return seconds;
}

static void on_async(uv_async_t *async)
{
    struct desk *desk = async->data;

    pthread_mutex_lock(&desk->lock);
    struct item *item = desk->first;
    desk->first = NULL;
    desk->end = &desk->first;
    if (desk->closing)
        uv_stop(async->loop);
    pthread_mutex_unlock(&desk->lock);
    for (struct item *next; item; item = next) {
        next = item->next;
        atomic_store_explicit(&item->status, item->body(NULL, item->arg), memory_order_release);
    }
}

static void *run_uv(void *uv)
{
    uv_run(uv, UV_RUN_DEFAULT);
    return NULL;
}

static double uv_turn(void *arg, uint64_t rounds)
{
    struct desk *desk = arg;

    desk->closing = false;

    pthread_t thread = start_on_other_cpu(run_uv, &desk->uv);
    double seconds = time_rounds(desk, uv_submit_batch, uv_wait, rounds);
    pthread_mutex_lock(&desk->lock);
    desk->closing = true;
    pthread_mutex_unlock(&desk->lock);
    uv_async_send(&desk->async);
    pthread_join(thread, NULL);
    return seconds;
}

static double against_libuv(size_t batch, enum scope scope, double duration)
{
    leat_world *world = lone_world(scope == TRIP_FROM_SLEEP ? "LEAT_SPIN=0" : NULL);
    struct desk desk = {.batch = batch,
                        .scope = scope,
                        .futures = heap_alloc(batch * sizeof(leat_future)),
                        .items = heap_alloc(batch * sizeof(struct item)),
                        .loop = leat_get_loop(world, 0),
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .end = &desk.first};

    if (uv_loop_init(&desk.uv) < 0 || uv_async_init(&desk.uv, &desk.async, on_async) < 0)
        fail("cannot make a libuv loop");
    desk.async.data = &desk;
    require(leat_release(desk.loop), "release");

    double ratio = speedup_by_turns(leat_turn, uv_turn, &desk, duration);
    uv_close((uv_handle_t *)&desk.async, NULL);
    uv_run(&desk.uv, UV_RUN_DEFAULT);
    uv_loop_close(&desk.uv);
    require(leat_finalize(world), "finalize");
    free(desk.items);
    free(desk.futures);
    return ratio;
}

static double submit_run(size_t batch, double duration)
{
    return against_libuv(batch, SUBMITS, duration);
}

static double submit_trip_run(size_t batch, double duration)
{
    return against_libuv(batch, TRIP, duration);
}

static double submit_asleep_run(size_t batch, double duration)
{
    return against_libuv(batch, TRIP_FROM_SLEEP, duration);
}

const struct test submit_test = {
    .name = "submit",
    .summary = "how many times faster so many cross-thread submits are than with uv_async_send",
    .unit = UNIT_RATIO,
    .default_sizes = {1, 64, 4096},
    .max_size = MIB,
    .run_alone = submit_run,
    .counts = true,
};

const struct test submit_trip_test = {
    .name = "submit-trip",
    .summary = "the same, until the last has run and its end has been seen",
    .unit = UNIT_RATIO,
    .default_sizes = {1, 64, 4096},
    .max_size = MIB,
    .run_alone = submit_trip_run,
    .counts = true,
};

const struct test submit_asleep_test = {
    .name = "submit-asleep",
    .summary = "the same after a lull, with LEAT_SPIN=0, so that both loops have to be woken",
    .unit = UNIT_RATIO,
    .default_sizes = {1},
    .max_size = MIB,
    .run_alone = submit_asleep_run,
    .counts = true,
};
