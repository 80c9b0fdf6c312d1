/* Accepting connections, and deciding which of two that cross is kept.
 *
 * A loop accepts a peer's hello, and gives up its own dial, unless it has the lower number and a
 * hello of its own on the way. So of two hellos exactly one is welcomed. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>

#include "net/tcp/state.h"
#include "runtime/descriptor.h"

#define HELLO_PATIENCE (10 * SECOND)
#define PAUSE (50 * MILLISECOND)
#define SHORTAGE_PATIENCE SECOND

enum { MOST_VISITORS = 64, ACCEPTS_PER_LOOK = 256 };

struct visitor {
    struct list node;
    struct tcp *tcp;
    int socket;
    bool on_sufferance; /* its descriptor is the spare one */
    int64_t since;
    struct watch watch;
    struct timer timer;
    struct greeting_reader hello;
};

static void take_spare(struct listener *listener)
{
    if (listener->spare >= 0)
        return;
    descriptor_begin();
    listener->spare = descriptor_adopt(open("/", O_PATH | O_CLOEXEC));
}

/* Frees the visitor and returns its socket. */
static int see_out(struct visitor *visitor)
{
    struct tcp *tcp = visitor->tcp;
    int socket = visitor->socket;

    watch_remove(tcp->loop, socket, &visitor->watch);
    timer_stop(&tcp->loop->timers, &visitor->timer);
    list_remove(&visitor->node);
    tcp->listener.visitor_count--;
    free(visitor);
    return socket;
}

static bool has_link_to(const struct tcp *tcp, int peer)
{
    LIST_FOR_EACH (node, &tcp->links)
        if (CONTAINER_OF(node, struct tcp_link, node)->peer == peer)
            return true;
    return false;
}

static enum greeting_kind judge(struct tcp *tcp, int peer, bool on_sufferance,
                                struct tcp_link **link)
{
    struct link *base;

    if (on_sufferance && !has_link_to(tcp, peer)) {
        log_write(&tcp->loop->log, LOG_ERROR, "turned away %s: %s", peer_name(peer).text,
                  leat_strerror(-EMFILE));
        return GREETING_FULL;
    }

    int status = endpoint_accept(tcp->station, &tcp->transport, peer, NULL, &base);
    if (status < 0)
        return is_shortage(status) ? GREETING_CROSSED /* it will try again */ : GREETING_GONE;
    *link = tcp_link_of(base);
    if ((*link)->socket >= 0 ||
        (tcp->station->peer < peer && (*link)->dial && dial_has_greeted((*link)->dial)))
        return GREETING_CROSSED;
    return GREETING_WELCOME;
}

static void answer(struct tcp *tcp, int socket, const struct greeting *hello, bool on_sufferance)
{
    struct tcp_link *link = NULL;
    struct greeting reply =
        tcp_greeting(tcp, judge(tcp, hello->from, on_sufferance, &link), hello->from);

    reply.proof[0] = tcp->station->job->self.identity.name;
    if (greeting_send(socket, reply) < 0)
        shutdown(socket, SHUT_RDWR); /* a link that takes it will find it ended */
    if (reply.kind == GREETING_WELCOME)
        tcp_establish(link, socket, hello);
    else
        descriptor_close(socket);
}

/* Takes the socket. `hello` is NULL if none came. */
static void deal_with(struct tcp *tcp, int socket, const struct greeting *hello, bool on_sufferance)
{
    if (hello && greeting_is_hello(hello, tcp->station->job, tcp->station->peer)) {
        answer(tcp, socket, hello, on_sufferance);
    } else {
        tcp->loop->counters[COUNTER_TCP_STRANGERS]++;
        log_write(&tcp->loop->log, LOG_DEBUG, "dropped a connection that is not from this job");
        descriptor_close(socket);
    }
    take_spare(&tcp->listener);
}

static void greet(struct visitor *visitor, bool last_chance)
{
    struct tcp *tcp = visitor->tcp;
    int status = greeting_read(visitor->socket, &visitor->hello);
    struct greeting hello = visitor->hello.greeting;
    bool on_sufferance = visitor->on_sufferance;

    if (status != -EAGAIN || last_chance)
        deal_with(tcp, see_out(visitor), status == 0 ? &hello : NULL, on_sufferance);
}

static void on_visitor(struct watch *watch)
{
    greet(CONTAINER_OF(watch, struct visitor, watch), false);
}

static void on_visitor_timer(struct timer *timer)
{
    greet(CONTAINER_OF(timer, struct visitor, timer), true);
}

static bool wait_for_hello(struct tcp *tcp, int socket, const struct greeting_reader *so_far,
                           bool on_sufferance)
{
    struct visitor *visitor = malloc(sizeof *visitor);

    if (!visitor)
        return false;
    *visitor = (struct visitor){.tcp = tcp,
                                .socket = socket,
                                .on_sufferance = on_sufferance,
                                .since = clock_now(),
                                .watch.ready = on_visitor,
                                .hello = *so_far};
    if (watch_add(tcp->loop, socket, &visitor->watch) < 0) {
        free(visitor);
        return false;
    }
    list_append(&tcp->listener.visitors, &visitor->node);
    tcp->listener.visitor_count++;
    timer_start(&tcp->loop->timers, &visitor->timer, visitor->since + HELLO_PATIENCE,
                on_visitor_timer);
    return true;
}

static int accept_one(struct tcp *tcp, bool on_sufferance)
{
    struct greeting_reader hello = {0};
    struct ip dialled;
    int socket = socket_accept(tcp->listener.socket, &dialled);

    if (socket < 0)
        return socket;

    int status =
        interfaces_exclude(&tcp->interfaces, &dialled) ? -EACCES : greeting_read(socket, &hello);
    if (status != -EAGAIN || !wait_for_hello(tcp, socket, &hello, on_sufferance))
        deal_with(tcp, socket, status == 0 ? &hello.greeting : NULL, on_sufferance);
    return 0;
}

/* A peer that is dropped for its silence dials again. */
static bool evict_oldest(struct listener *listener)
{
    struct list *node = list_pop(&listener->visitors);

    if (!node)
        return false;

    struct visitor *oldest = CONTAINER_OF(node, struct visitor, node);
    bool overdue = clock_now() - oldest->since >= HELLO_GRACE;
    if (overdue)
        greet(oldest, true);
    else
        list_prepend(&listener->visitors, node);
    return overdue;
}

/* A shortage may pass. If it does not, the peer is told, since it would otherwise wait for ever. */
static bool cope_with_shortage(struct tcp *tcp, int status)
{
    struct listener *listener = &tcp->listener;

    if (evict_oldest(listener))
        return true;
    if (!listener->warned)
        log_write(&tcp->loop->log, LOG_WARN, "a peer has to wait to be connected: %s",
                  leat_strerror(status));
    listener->warned = true;
    if (!listener->short_since)
        listener->short_since = clock_now();
    if (listener->spare < 0 || clock_now() - listener->short_since < SHORTAGE_PATIENCE)
        return false;
    descriptor_close(listener->spare);
    listener->spare = -1;
    return accept_one(tcp, true) == 0;
}

static bool someone_waits(const struct listener *listener)
{
    return poll(&(struct pollfd){.fd = listener->socket, .events = POLLIN}, 1, 0) > 0;
}

/* False if a connection is waiting and cannot be taken now. */
static bool accept_all(struct tcp *tcp)
{
    struct listener *listener = &tcp->listener;

    for (int count = 0; count < ACCEPTS_PER_LOOK; count++) {
        if (!someone_waits(listener)) {
            listener->short_since = 0;
            break;
        }
        if (listener->visitor_count >= MOST_VISITORS && !evict_oldest(listener))
            return false;
        take_spare(listener);

        int status = accept_one(tcp, false);
        if (status == 0)
            listener->short_since = 0;
        else if (!is_shortage(status) || !cope_with_shortage(tcp, status))
            return false;
    }
    return true;
}

static void on_pause_over(struct timer *timer)
{
    struct tcp *tcp = CONTAINER_OF(timer, struct tcp, listener.pause);

    if (watch_add(tcp->loop, tcp->listener.socket, &tcp->listener.watch) < 0)
        timer_start(&tcp->loop->timers, timer, clock_after(PAUSE), on_pause_over);
}

static void on_listener(struct watch *watch)
{
    struct tcp *tcp = CONTAINER_OF(watch, struct tcp, listener.watch);

    if (accept_all(tcp))
        return;
    /* Unwatched, or the connection would keep the loop awake. */
    watch_remove(tcp->loop, tcp->listener.socket, watch);
    timer_start(&tcp->loop->timers, &tcp->listener.pause, clock_after(PAUSE), on_pause_over);
}

int listener_open(struct tcp *tcp)
{
    struct listener *listener = &tcp->listener;
    const struct ip *only = tcp->station->job->one_host ? &tcp->contact.entries[0].ip : NULL;

    *listener = (struct listener){.spare = -1, .watch.ready = on_listener};
    list_init(&listener->visitors);
    listener->socket = socket_listen(only, &tcp->contact.port);
    if (listener->socket < 0)
        return listener->socket;

    int status = watch_add(tcp->loop, listener->socket, &listener->watch);
    if (status < 0) {
        descriptor_close(listener->socket);
        return status;
    }
    descriptor_close(socket_listen(only, &tcp->contact.closed_port));
    take_spare(listener);
    return 0;
}

void listener_close(struct tcp *tcp)
{
    struct listener *listener = &tcp->listener;

    LIST_FOR_EACH (node, &listener->visitors)
        descriptor_close(see_out(CONTAINER_OF(node, struct visitor, node)));
    timer_stop(&tcp->loop->timers, &listener->pause);
    watch_remove(tcp->loop, listener->socket, &listener->watch);
    descriptor_close(listener->socket);
    descriptor_close(listener->spare);
}
