/* The sockets of a link, and hearing of a death by them. Listeners have abstract names, so there is
 * nothing to leave behind. Only the same user's processes are spoken to. */
#include "net/shm/sockets.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "runtime/descriptor.h"

enum { HANG_UP_TRIES = 12 };

socklen_t shm_name_listener(struct sockaddr_un *name, const struct identity *identity, int peer)
{
    *name = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = snprintf(name->sun_path + 1, sizeof name->sun_path - 1, "leat-%016" PRIx64 "-%d",
                          identity->name, peer_loop(peer));
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
}

int shm_open_socket(void)
{
    descriptor_begin();
    return descriptor_adopt(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

void shm_close_socket(struct shm *shm, int *socket, const struct watch *watch)
{
    if (*socket < 0)
        return;
    watch_remove(shm->loop, *socket, watch);
    descriptor_close(*socket);
    *socket = -1;
}

bool shm_is_our_user(const struct shm *shm, int socket, pid_t *pid)
{
    struct ucred peer = {0};
    socklen_t size = sizeof peer;

    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return false;
    *pid = peer.pid;
    return peer.uid == shm->user || peer.uid == geteuid();
}

void shm_warn_of_shortage(struct shm *shm, int status)
{
    door_warn_of_shortage(&shm->door, status);
    shm->short_now = true;
}

/* ---- Deaths ---- */

/* What the peer sent before it died must still arrive, even if its hello has not been read yet, or
 * cannot be for a moment. */
static void on_hang_up(struct timer *timer)
{
    struct shm_link *link = CONTAINER_OF(timer, struct shm_link, later);

    link->shm->short_now = false;
    shm_refresh(&link->link);
    if (!link->in.ring && link->shm->short_now && link->hang_ups++ < HANG_UP_TRIES)
        timer_start(&link->shm->loop->timers, timer, clock_after(SHORTAGE_RETRY), on_hang_up);
    else
        endpoint_fail(
            link->link.endpoint,
            !link->in.ring && link->shm->turned_away ? link->shm->turned_away : -ECONNRESET, NULL);
}

/* By a timer, since a link that is being dialled has no endpoint yet. */
void shm_hang_up(struct shm_link *link)
{
    struct timer_heap *timers = &link->shm->loop->timers;

    if (link->hang_ups)
        return;
    link->hang_ups = 1;
    /* Unwatched, or they would keep the loop awake. */
    watch_remove(link->shm->loop, link->out_socket, &link->out_watch);
    watch_remove(link->shm->loop, link->in_socket, &link->in_watch);
    timer_stop(timers, &link->later);
    timer_start(timers, &link->later, clock_coarse(), on_hang_up);
}

static void read_wake_ups(struct shm_link *link, int socket)
{
    char bytes[256];
    ssize_t length = recv(socket, bytes, sizeof bytes, MSG_DONTWAIT);

    if (length == 0 || (length < 0 && errno != EAGAIN && errno != EINTR))
        shm_hang_up(link);
}

void shm_on_out_socket(struct watch *watch)
{
    struct shm_link *link = CONTAINER_OF(watch, struct shm_link, out_watch);

    read_wake_ups(link, link->out_socket);
}

void shm_on_in_socket(struct watch *watch)
{
    struct shm_link *link = CONTAINER_OF(watch, struct shm_link, in_watch);

    read_wake_ups(link, link->in_socket);
    shm_heat(link);
}

void shm_close_sockets(struct shm_link *link)
{
    timer_stop(&link->shm->loop->timers, &link->later);
    shm_close_socket(link->shm, &link->out_socket, &link->out_watch);
    shm_close_socket(link->shm, &link->in_socket, &link->in_watch);
}
