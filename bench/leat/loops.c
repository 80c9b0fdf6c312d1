/* Two loops of one process against two processes. The same code runs on the same two CPUs; only
 * what is at the far end differs: rank 1, or a thread of rank 0 while rank 1 sleeps. */
#include <unistd.h>

#include "bench/leat/lone_world.h"
#include "bench/leat/runtime.h"
#include "bench/measure.h"

enum { WINDOW = 64, WARM_ROUNDS = 4 };

/* Longer than a rank spins before it sleeps. */
enum { SETTLING_MICROSECONDS = 1500 };

/* What the near end asks of the far one. With no rounds, it ends the test. */
struct order {
    uint64_t size, window, rounds;
};

/* Aligned, as the stacks of two processes would keep them apart. */
struct end {
    _Alignas(128) leat_loop *loop;
    int peer;
    char *buffers;
    struct order order;
    leat_future futures[WINDOW];
};

static size_t stride_of(const struct order *order)
{
    return (order->size + 63) / 64 * 64;
}

static void send_window(struct end *end, uint64_t count, uint64_t serial)
{
    for (uint64_t i = 0; i < count; i++) {
        char *data = end->buffers + i * stride_of(&end->order);
        payload_write(data, end->order.size, serial + i, COVER_ENDS);
        leat_prep_send(&end->futures[i], end->peer, TAG_DATA, data, end->order.size);
        leat_submit(end->loop, &end->futures[i]);
    }
    backend_wait_all(end->futures, (int)count);
}

static void receive_window(struct end *end, uint64_t count, uint64_t serial)
{
    size_t stride = stride_of(&end->order);

    for (uint64_t i = 0; i < count; i++) {
        leat_prep_recv(&end->futures[i], end->peer, TAG_DATA, LEAT_EXACT, end->buffers + i * stride,
                       end->order.size);
        leat_submit(end->loop, &end->futures[i]);
    }
    backend_wait_all(end->futures, (int)count);
    for (uint64_t i = 0; i < count; i++)
        payload_check(end->buffers + i * stride, end->order.size, serial + i, COVER_ENDS);
}

static void take_buffers(struct end *end)
{
    end->buffers = leat_alloc(end->loop, end->order.window * stride_of(&end->order), LEAT_HOST);
    require(end->buffers ? 0 : -1, "alloc");
}

/* A round is a window one way and one message back. */
static double lead(struct end *end)
{
    double start = 0;

    take_buffers(end);
    require(leat_send(end->loop, end->peer, TAG_SIGNAL, &end->order, sizeof end->order), "send");
    for (uint64_t round = 0; round < WARM_ROUNDS + end->order.rounds; round++) {
        if (round == WARM_ROUNDS)
            start = seconds_now();
        send_window(end, end->order.window, 2 * round);
        receive_window(end, 1, 2 * round + 1);
    }

    double seconds = seconds_now() - start;
    leat_free(end->buffers);
    return seconds;
}

static bool follow(struct end *end)
{
    require(leat_recv(end->loop, end->peer, TAG_SIGNAL, &end->order, sizeof end->order), "receive");
    if (!end->order.rounds)
        return false;
    take_buffers(end);
    for (uint64_t round = 0; round < WARM_ROUNDS + end->order.rounds; round++) {
        receive_window(end, end->order.window, 2 * round);
        send_window(end, 1, 2 * round + 1);
    }
    leat_free(end->buffers);
    return true;
}

static void follow_as_rank(void)
{
    struct end end = {.loop = backend.loop, .peer = backend.peer};

    while (follow(&end))
        continue;
}

static void *follow_as_thread(void *loop)
{
    struct end end = {.loop = loop, .peer = 0};

    require(leat_acquire(loop), "acquire");
    follow(&end);
    require(leat_release(loop), "release");
    return NULL;
}

struct match {
    leat_world *world; /* of two loops */
    struct order order;
};

/* In either turn the thread holds one loop, as it would in a program of that kind. */
static double time_on(leat_loop *loop, int peer, struct order order, uint64_t rounds)
{
    struct end end = {.loop = loop, .peer = peer, .order = order};

    end.order.rounds = rounds;
    require(leat_acquire(loop), "acquire");

    double seconds = lead(&end);
    require(leat_release(loop), "release");
    return seconds;
}

static double processes_turn(void *arg, uint64_t rounds)
{
    const struct match *match = arg;

    usleep(SETTLING_MICROSECONDS);
    return time_on(backend.loop, backend.peer, match->order, rounds);
}

static double loops_turn(void *arg, uint64_t rounds)
{
    const struct match *match = arg;

    usleep(SETTLING_MICROSECONDS);

    pthread_t thread = start_on_other_cpu(follow_as_thread, leat_get_loop(match->world, 1));
    double seconds = time_on(leat_get_loop(match->world, 0), leat_peer(0, 1), match->order, rounds);
    pthread_join(thread, NULL);
    return seconds;
}

static double against_processes(size_t size, uint64_t window, double duration)
{
    struct match match = {.world = lone_world_of(2, NULL), .order = {size, window, 0}};

    require(leat_release(leat_get_loop(match.world, 0)), "release");
    require(leat_release(backend.loop), "release");

    double ratio = speedup_by_turns(loops_turn, processes_turn, &match, duration);
    require(leat_acquire(backend.loop), "acquire");
    backend_send(TAG_SIGNAL, &match.order, sizeof match.order);
    require(leat_finalize(match.world), "finalize");
    return ratio;
}

static double ping_pong_run(size_t size, double duration)
{
    return against_processes(size, 1, duration);
}

static double window_run(size_t size, double duration)
{
    return against_processes(size, WINDOW, duration);
}

const struct test loops_test = {
    .name = "loops",
    .summary = "how many times faster a ping-pong is between loops of one process than of two",
    .unit = UNIT_RATIO,
    .default_sizes = {8, 4 * KIB, MIB},
    .max_size = GIB,
    .run_alone = ping_pong_run,
    .assist = follow_as_rank,
};

const struct test loops_rate_test = {
    .name = "loops-rate",
    .summary = "the same for windows of 64 messages",
    .unit = UNIT_RATIO,
    .default_sizes = {8},
    .max_size = MIB,
    .run_alone = window_run,
    .assist = follow_as_rank,
};
