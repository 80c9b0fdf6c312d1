/* A link's life: taking its line's socket into use, and closing it. */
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
                 .long_eager = true,
                 .stream_length = STREAM_LENGTH},
        .tcp = tcp,
        .out = {.blocked = true, .written_in = 1},
    };
    list_init(&link->in.node);

    int status = line_open(&link->line, &tcp->board, &link->link, peer, address,
                           address_section(address, TRANSPORT_TCP));
    if (status < 0) {
        free(link);
        return status;
    }
    *connected = &link->link;
    return 0;
}

void tcp_lose(struct tcp_link *link, int error)
{
    struct endpoint *endpoint = link->link.endpoint;

    link->lost = true;
    if (error == EFAULT)
        endpoint_fail(endpoint, -EFAULT, "a buffer of a transfer with the peer is not mapped");
    else
        endpoint_fail(endpoint, -ECONNRESET,
                      link->line.silent || error_is_silence(error) ? CAUSE_SILENCE : NULL);
}

static int open_channel(struct tcp_link *link)
{
    struct tcp *tcp = link->tcp;
    int status = tcp->uring ? channel_open_uring(tcp->uring, link->line.socket, &link->channel)
                            : channel_open_uv(tcp->loop, link->line.socket, &link->channel);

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

    if (!tcp->uring || tcp->loop->settings->io == IO_URING || list_empty(&tcp->board.lines) ||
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

static void on_established(struct line *line)
{
    struct tcp_link *link = tcp_link_of(line->link);
    int status = open_channel(link);

    if (status < 0) {
        endpoint_fail(link->link.endpoint, status, NULL);
        return;
    }
    tcp_on_readable(link);
    tcp_on_writable(link);
}

static struct line *line_of(struct link *base)
{
    return &tcp_link_of(base)->line;
}

const struct switchboard_ops tcp_switchboard_ops = {.line_of = line_of,
                                                    .established = on_established};

void tcp_disconnect(struct link *base)
{
    struct tcp_link *link = tcp_link_of(base);

    line_close(&link->line);
    input_close(link);
    output_close(link);
    if (link->channel)
        link->channel->ops->close(link->channel);
    if (link->line.socket >= 0 && !link->lost)
        tcp_close_gently(link->tcp, link->line.socket);
    else
        descriptor_close(link->line.socket);
    free(link);
}
