/* The timed operations of bench/backend.h, on one bare TCP socket that is polled by spinning.
 * It shows what the kernel costs. There are no headers and no matching, so it can run only the
 * tests whose messages are received in the order sent: latency, rate and bandwidth. */
#ifndef LEAT_BENCH_SOCKETS_OPS_H
#define LEAT_BENCH_SOCKETS_OPS_H

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "bench/fail.h"
#include "bench/test.h"

/* A send ends in the call that starts it, and a receive is made when it is waited for. */
typedef struct {
    bool receives;
    void *data;
    size_t size;
} backend_op;

extern struct backend {
    int socket;
} backend;

static inline _Noreturn void refuse(void)
{
    fail("bare sockets can run only --test latency,rate,bandwidth");
}

static inline size_t moved(ssize_t result, const char *what)
{
    if (result == 0 || (result < 0 && errno != EAGAIN))
        fail("%s: %s", what, result == 0 ? "the other rank has gone" : strerror(errno));
    return result < 0 ? 0 : (size_t)result;
}

/* An empty message travels as one byte. */
static inline void backend_send(int tag, const void *data, size_t size)
{
    const char *at = size > 0 ? data : "", *end = at + (size > 0 ? size : 1);
    (void)tag;
    while (at < end)
        at += moved(send(backend.socket, at, (size_t)(end - at), MSG_DONTWAIT | MSG_NOSIGNAL),
                    "send");
}

static inline void backend_recv(int tag, void *data, size_t size)
{
    char byte, *at = size > 0 ? data : &byte, *end = at + (size > 0 ? size : 1);
    (void)tag;
    while (at < end)
        at += moved(recv(backend.socket, at, (size_t)(end - at), MSG_DONTWAIT), "receive");
}

static inline void backend_get(void *data, size_t size)
{
    (void)data;
    (void)size;
    refuse();
}

static inline void backend_start_send(backend_op *op, int tag, const void *data, size_t size)
{
    op->receives = false;
    backend_send(tag, data, size);
}

static inline void backend_start_recv(backend_op *op, int tag, void *data, size_t size)
{
    if (tag != TAG_DATA)
        refuse();
    *op = (backend_op){.receives = true, .data = data, .size = size};
}

static inline void backend_wait_all(backend_op *ops, int count)
{
    for (int i = 0; i < count; i++)
        if (ops[i].receives)
            backend_recv(TAG_DATA, ops[i].data, ops[i].size);
}

static inline void backend_start_arrival(backend_op *op, int tag, void *data, size_t size,
                                         struct arrival *arrival)
{
    (void)op;
    (void)tag;
    (void)data;
    (void)size;
    (void)arrival;
    refuse();
}

static inline void backend_consume_all(backend_op *ops, struct arrival *const *arrivals, int count)
{
    (void)ops;
    (void)arrivals;
    (void)count;
}

#endif
