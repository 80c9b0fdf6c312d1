/* The timed operations of bench/backend.h, on Leat. */
#ifndef LEAT_BENCH_LEAT_OPS_H
#define LEAT_BENCH_LEAT_OPS_H

#include <leat.h>

#include "bench/fail.h"

typedef leat_future backend_op;

extern struct backend {
    leat_world *world;
    leat_loop *loop;
    int peer;
    leat_key peer_key;
} backend;

static inline void require(int64_t status, const char *what)
{
    if (status < 0)
        fail("%s: %s: %s", what, leat_strerror((int)status), leat_last_error());
}

static inline void backend_send(int tag, const void *data, size_t size)
{
    require(leat_send(backend.loop, backend.peer, (uint64_t)tag, data, size), "send");
}

static inline void backend_recv(int tag, void *data, size_t size)
{
    require(leat_recv(backend.loop, backend.peer, (uint64_t)tag, data, size), "receive");
}

static inline void backend_get(void *data, size_t size)
{
    leat_future get;
    leat_prep_get(&get, &backend.peer_key, 0, data, size);
    require(leat_await(leat_submit(backend.loop, &get)), "get");
}

static inline void backend_start_send(backend_op *op, int tag, const void *data, size_t size)
{
    leat_submit(backend.loop, leat_prep_send(op, backend.peer, (uint64_t)tag, data, size));
}

static inline void backend_start_recv(backend_op *op, int tag, void *data, size_t size)
{
    leat_prep_recv(op, backend.peer, (uint64_t)tag, LEAT_EXACT, data, size);
    leat_submit(backend.loop, op);
}

/* As with UCX, an operation that is seen to have succeeded is not waited for. */
static inline void backend_wait_all(backend_op *ops, int count)
{
    for (int i = 0; i < count; i++)
        if (ops[i].status != 0)
            require(leat_await(&ops[i]), "await");
}

static inline void on_arrival(leat_future *receive, void *arg)
{
    struct arrival *arrival = arg;
    require(receive->status, "receive");
    arrival->consume(arrival);
}

static inline void backend_start_arrival(backend_op *op, int tag, void *data, size_t size,
                                         struct arrival *arrival)
{
    leat_prep_recv(op, backend.peer, (uint64_t)tag, LEAT_EXACT, data, size);
    leat_submit(backend.loop, leat_then(op, on_arrival, arrival));
}

static inline void backend_consume_all(backend_op *ops, struct arrival *const *arrivals, int count)
{
    (void)arrivals;
    for (int i = 0; i < count; i++) {
        while (leat_test(&ops[i]) == LEAT_PENDING)
            require(leat_poll(backend.loop, 0), "poll");
    }
}

#endif
