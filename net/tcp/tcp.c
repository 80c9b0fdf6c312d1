/* The TCP transport's table, and the life of its state. */
#include "net/tcp/tcp.h"

#include <errno.h>
#include <stdlib.h>

#include "net/tcp/state.h"
#include "runtime/error.h"
#include "runtime/uring.h"
#include "runtime/uv_source.h"

static int find_addresses(struct tcp *tcp)
{
    const char *list = tcp->loop->settings->tcp_interfaces;
    const struct contact *contact = &tcp->contact;
    bool one_host = tcp->station->job->one_host;
    int status = interfaces_survey(&tcp->interfaces, list);

    if (status < 0)
        return error_set(status, "the tcp transport cannot list this host's addresses: %s",
                         leat_strerror(status));
    interfaces_offer(&tcp->interfaces, one_host, &tcp->contact);
    if (one_host && !contact->count)
        return error_set(-EADDRNOTAVAIL, "the tcp transport needs the loopback interface to be up");
    if (!one_host && (!contact->count || ip_is_loopback(&contact->entries[contact->count - 1].ip)))
        return error_set(-EADDRNOTAVAIL,
                         "the job is on several hosts, and this one has no address but loopback "
                         "that is up and that LEAT_TCP_INTERFACES=%.200s allows; see leat-info",
                         list);
    return 0;
}

/* Now, so that a connection needs no descriptor but its own. */
static int open_engine(struct tcp *tcp)
{
    uv_loop_t *uv;
    int status = uring_get(tcp->loop, &tcp->uring);

    return status < 0 || tcp->uring ? status : uv_source_get(tcp->loop, &uv);
}

static int tcp_open(struct station *station, struct transport **transport)
{
    struct tcp *tcp = calloc(1, sizeof *tcp);

    if (!tcp)
        return error_set(-ENOMEM, "no memory for the tcp transport");
    tcp->transport.ops = &tcp_transport;
    tcp->station = station;
    tcp->loop = station->loop;
    list_init(&tcp->reading);
    list_init(&tcp->links);

    int status = find_addresses(tcp);
    if (status < 0)
        goto free_tcp;
    if ((status = open_engine(tcp)) < 0 || (status = listener_open(tcp)) < 0) {
        error_write("the tcp transport cannot listen: %s", leat_strerror(status));
        goto free_tcp;
    }
    source_add(tcp->loop, &tcp->source, &tcp_source_ops);
    *transport = &tcp->transport;
    return 0;

free_tcp:
    interfaces_free(&tcp->interfaces);
    free(tcp);
    return status;
}

static void tcp_close(struct transport *transport)
{
    struct tcp *tcp = CONTAINER_OF(transport, struct tcp, transport);

    listener_close(tcp);
    timer_stop(&tcp->loop->timers, &tcp->checkup);
    source_remove(tcp->loop, &tcp->source);
    interfaces_free(&tcp->interfaces);
    free(tcp);
}

static bool tcp_reaches(const struct station *station, int peer, const struct address *address)
{
    (void)station;
    (void)peer;
    return address->contact_length > 0;
}

size_t tcp_longest_contact(int loops)
{
    return contact_longest(loops);
}

size_t tcp_advertise(const struct transport *transport, uint8_t *contact)
{
    const struct tcp *tcp = CONTAINER_OF(transport, const struct tcp, transport);

    return contact_encode(&tcp->contact, peer_loop(tcp->station->peer), tcp->station->job->loops,
                          contact);
}

const struct transport_ops tcp_transport = {
    .name = "tcp",
    .bit = TRANSPORT_TCP,
    .open = tcp_open,
    .close = tcp_close,
    .reaches = tcp_reaches,
    .connect = tcp_connect,
    .disconnect = tcp_disconnect,
    .send = tcp_send,
    .lend = tcp_lend,
    .push = tcp_push,
    .expect = tcp_expect,
    .refresh = tcp_refresh,
};
