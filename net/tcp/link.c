/* A link's life: getting its socket, watching that for signs of life, and closing it. */
#include <errno.h>
#include <stdlib.h>

#include "net/tcp/state.h"
#include "runtime/descriptor.h"
#include "runtime/uring.h"
#include "runtime/uv_source.h"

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
        endpoint_fail(endpoint, -EFAULT, "a buffer of a transfer with the peer is not mapped");
    else
        endpoint_fail(endpoint, -ECONNRESET,
                      link->silent || error_is_silence(error) ? CAUSE_SILENCE : NULL);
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

static int open_channel(struct tcp_link *link)
{
    struct tcp *tcp = link->tcp;
    int status = tcp->uring ? channel_open_uring(tcp->uring, link->socket, &link->channel)
                            : channel_open_uv(tcp->loop, link->socket, &link->channel);

    if (status < 0)
        return status;
    link->channel->events = &events;
    link->channel->owner = link;
    link->on_ring = tcp->uring;
    return 0;
}

/* Even to cancel a wait on the ring takes the thread that began it, which may be busy for long. */
void tcp_leave_ring(struct source *source)
{
    struct tcp *tcp = CONTAINER_OF(source, struct tcp, source);
    uv_loop_t *uv;

    if (!tcp->uring || tcp->loop->settings->io == IO_URING || list_empty(&tcp->links) ||
        uv_source_get(tcp->loop, &uv) < 0)
        return;
    uring_cancel_waits(tcp->uring);
    uring_flush(tcp->uring);
    tcp->uring = NULL;
}

void tcp_follow_engine(struct tcp_link *link)
{
    struct channel *old = link->channel;

    if (link->on_ring && !link->tcp->uring && open_channel(link) == 0) {
        old->ops->close(old);
        if (link->out.blocked)
            link->channel->ops->await_room(link->channel);
    }
}

void tcp_establish(struct tcp_link *link, int socket, const struct greeting *theirs)
{
    struct tcp *tcp = link->tcp;
    int64_t timeout = tcp_timeout(tcp), their_timeout = theirs->timeout * MILLISECOND;

    end_dial(link);
    link->socket = socket;

    int status = open_channel(link);
    if (status < 0) {
        endpoint_fail(link->link.endpoint, status, NULL);
        return;
    }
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

void tcp_disconnect(struct link *base)
{
    struct tcp_link *link = tcp_link_of(base);

    end_dial(link);
    input_close(link);
    output_close(link);
    if (link->channel)
        link->channel->ops->close(link->channel);
    if (link->socket >= 0 && !link->lost)
        tcp_close_gently(link->tcp, link->socket);
    else
        descriptor_close(link->socket);
    list_remove(&link->node);
    free(link);
}
