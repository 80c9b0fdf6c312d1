/* A link's life: getting its socket, watching that for signs of life, and closing it. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "net/tcp/state.h"
#include "runtime/descriptor.h"

/* Enough for a segment to be sent again four times. */
#define LINGER (4 * SECOND)

struct lingerer {
    struct list node;
    int socket;
};

static const struct channel_events events = {
    .readable = tcp_on_readable,
    .writable = tcp_on_writable,
    .received = tcp_on_received,
};

/* With no address, the peer has dialled and its socket is about to come. */
int tcp_connect(struct transport *transport, int peer, const struct address *address,
                struct link **connected)
{
    struct tcp *tcp = CONTAINER_OF(transport, struct tcp, transport);
    struct tcp_link *link = malloc(sizeof *link);

    if (!link)
        return -ENOMEM;
    *link = (struct tcp_link){
        .link = {.ops = transport->ops,
                 .lifeline = -1,
                 .tentative = true,
                 .stream_length = STREAM_LENGTH},
        .tcp = tcp,
        .peer = peer,
        .socket = -1,
        .out = {.blocked = true, .written_in = 1},
    };
    list_init(&link->in.node);

    int status = address ? dial_start(link, address) : 0;
    if (status < 0) {
        free(link);
        return status;
    }
    list_append(&tcp->links, &link->node);
    *connected = &link->link;
    return 0;
}

struct greeting tcp_greeting(const struct tcp *tcp, enum greeting_kind kind, int peer)
{
    return (struct greeting){.kind = kind,
                             .timeout = (uint32_t)(tcp_timeout(tcp) / MILLISECOND),
                             .from = tcp->station->peer,
                             .to = peer};
}

void tcp_lose(struct tcp_link *link, int error)
{
    struct endpoint *endpoint = link->link.endpoint;

    link->lost = true;
    if (error == EFAULT)
        endpoint_fail(endpoint, -EFAULT,
                      "a buffer that this loop was to move to or from the peer is not mapped, or "
                      "not writable, so their connection is lost");
    else if (link->silent || error_is_silence(error))
        endpoint_fail(endpoint, -ECONNRESET, CAUSE_SILENCE);
    else
        endpoint_fail(endpoint, -ECONNRESET, NULL);
}

static void check_up(struct timer *timer)
{
    struct tcp *tcp = CONTAINER_OF(timer, struct tcp, checkup);
    int64_t now = clock_now(), timeout = tcp_timeout(tcp);

    LIST_FOR_EACH (node, &tcp->links) {
        struct tcp_link *link = CONTAINER_OF(node, struct tcp_link, node);
        if (link->channel && pulse_has_stopped(&link->pulse, link->socket, now, link->timeout)) {
            /* What has arrived is still read, and then comes end of file. */
            link->silent = true;
            shutdown(link->socket, SHUT_RD);
        }
    }
    if (!list_empty(&tcp->links))
        timer_start(&tcp->loop->timers, timer, now + pulse_interval(timeout), check_up);
}

static void end_dial(struct tcp_link *link)
{
    if (link->dial)
        dial_free(link->dial);
    link->dial = NULL;
}

void tcp_establish(struct tcp_link *link, int socket, const struct greeting *theirs)
{
    struct tcp *tcp = link->tcp;
    int64_t timeout = tcp_timeout(tcp), their_timeout = theirs->timeout * MILLISECOND;
    int status = tcp->uring ? channel_open_uring(tcp->uring, socket, &link->channel)
                            : channel_open_uv(tcp->loop, socket, &link->channel);

    end_dial(link);
    link->socket = socket;
    if (status < 0) {
        endpoint_fail(link->link.endpoint, status, NULL);
        return;
    }
    link->channel->events = &events;
    link->channel->owner = link;
    link->link.tentative = false;
    /* A dialler probes by its own timeout until it has read the welcome. */
    link->timeout =
        theirs->kind == GREETING_HELLO && their_timeout > timeout ? their_timeout : timeout;
    socket_tune(socket, their_timeout < timeout ? their_timeout : timeout);
    if (!timer_running(&tcp->checkup))
        timer_start(&tcp->loop->timers, &tcp->checkup, clock_after(pulse_interval(timeout)),
                    check_up);
    endpoint_confirm(link->link.endpoint);
    tcp_on_readable(link);
    tcp_on_writable(link);
}

/* Closing a socket to which the peer then writes resets it, and drops what had not yet arrived. */
static void close_gently(struct tcp *tcp, int socket)
{
    struct lingerer *lingerer = socket_is_delivered(socket) ? NULL : malloc(sizeof *lingerer);

    shutdown(socket, SHUT_WR);
    if (!lingerer) {
        descriptor_close(socket);
        return;
    }
    lingerer->socket = socket;
    list_append(&tcp->lingering, &lingerer->node);
}

void tcp_disconnect(struct link *base)
{
    struct tcp_link *link = tcp_link_of(base);

    end_dial(link);
    input_close(link);
    output_close(link);
    if (link->channel)
        link->channel->ops->close(link->channel);
    if (link->socket >= 0 && !link->lost)
        close_gently(link->tcp, link->socket);
    else
        descriptor_close(link->socket);
    list_remove(&link->node);
    free(link);
}

/* The peer may be lingering too, so what it sends is read and dropped. Once it has closed its own
 * end, it wants no more. */
static bool linger_is_over(int socket)
{
    ssize_t dropped = recv(socket, NULL, INT32_MAX, MSG_TRUNC);

    return dropped == 0 || (dropped < 0 && errno != EAGAIN) || socket_is_delivered(socket);
}

void tcp_linger(struct tcp *tcp)
{
    int64_t deadline = clock_after(LINGER);

    while (!list_empty(&tcp->lingering)) {
        LIST_FOR_EACH (node, &tcp->lingering) {
            struct lingerer *lingerer = CONTAINER_OF(node, struct lingerer, node);
            if (!linger_is_over(lingerer->socket) && clock_now() < deadline)
                continue;
            list_remove(node);
            descriptor_close(lingerer->socket);
            free(lingerer);
        }
        if (!list_empty(&tcp->lingering))
            poll(NULL, 0, 1);
    }
}
