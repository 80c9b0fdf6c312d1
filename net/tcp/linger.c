/* Closing a socket to which the peer then writes resets it, and drops what had not yet arrived. So
 * a socket outlives its link until the peer's kernel has all of its bytes. */
#include <errno.h>
#include <stdlib.h>

#include "net/tcp/state.h"
#include "runtime/descriptor.h"

#define LINGER (4 * SECOND) /* enough for a segment to be sent again four times */
#define LOOK_AGAIN MILLISECOND

struct lingerer {
    struct tcp *tcp;
    int socket;
    int64_t deadline;
    struct timer timer;
};

/* The peer may be lingering too, so what it sends is read and dropped. Once it has closed its own
 * end, it wants no more. */
static bool is_done_with(struct tcp *tcp, int socket)
{
    if (socket_is_delivered(socket))
        return true;
    for (int reads = 0; reads < LOOP_BUDGET; reads++) {
        ssize_t dropped = recv(socket, tcp->scratch, sizeof tcp->scratch, 0);
        if (dropped <= 0)
            return dropped == 0 || errno != EAGAIN;
    }
    return false;
}

static void look(struct timer *timer)
{
    struct lingerer *lingerer = CONTAINER_OF(timer, struct lingerer, timer);
    struct tcp *tcp = lingerer->tcp;

    if (!is_done_with(tcp, lingerer->socket) && clock_now() < lingerer->deadline) {
        timer_start(&tcp->loop->timers, timer, clock_after(LOOK_AGAIN), look);
        return;
    }
    descriptor_close(lingerer->socket);
    tcp->transport.closing--;
    free(lingerer);
}

void tcp_close_gently(struct tcp *tcp, int socket)
{
    struct lingerer *lingerer = socket_is_delivered(socket) ? NULL : malloc(sizeof *lingerer);

    shutdown(socket, SHUT_WR);
    if (!lingerer) {
        descriptor_close(socket);
        return;
    }
    *lingerer = (struct lingerer){.tcp = tcp, .socket = socket, .deadline = clock_after(LINGER)};
    tcp->transport.closing++;
    look(&lingerer->timer);
}
