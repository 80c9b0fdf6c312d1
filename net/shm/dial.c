/* Handing a peer the ring that leads to it. */
#include <errno.h>

#include "net/shm/hello.h"
#include "net/shm/sockets.h"
#include "runtime/descriptor.h"

#define DIAL_RETRY (2 * MILLISECOND)

static int say_hello(struct shm_link *link)
{
    const struct shm *shm = link->shm;
    const struct station *station = shm->station;
    struct sockaddr_un name;
    socklen_t length = shm_name_listener(&name, &link->identity, link->peer);
    pid_t pid;

    if (connect(link->out_socket, (struct sockaddr *)&name, length) < 0)
        return -errno;
    if (!shm_is_our_user(shm, link->out_socket, &pid))
        return -EACCES;

    struct hello hello = {
        .magic = HELLO_MAGIC,
        .version = WIRE_VERSION,
        .token = {link->identity.token[0], link->identity.token[1]},
        .sender = station->job->self.identity,
        .from = station->peer,
        .to = link->peer,
        .buffer_size = link->out.buffer_size,
        .board_offset = memory_place(station->memory, shm->board, sizeof *shm->board).offset,
        .identity_address = (uintptr_t)&station->job->self.identity.name,
    };
    int fds[HELLO_FDS] = {[HELLO_RING] = link->ring_fd, [HELLO_ARENA] = station->memory->arena.fd};
    link->out_watch.ready = shm_on_out_socket;
    int status = watch_add(shm->loop, link->out_socket, &link->out_watch);
    return status < 0 ? status : hello_send(link->out_socket, &hello, fds);
}

static void on_dial_again(struct timer *timer)
{
    struct shm_link *link = CONTAINER_OF(timer, struct shm_link, later);
    int status = shm_dial(link);

    if (status < 0) {
        shm_warn_of_shortage(link->shm, status);
        timer_start(&link->shm->loop->timers, timer, clock_after(SHORTAGE_RETRY), on_dial_again);
    } else if (link->dialled) {
        endpoint_writable(link->link.endpoint);
    }
}

int shm_dial(struct shm_link *link)
{
    link->out_socket = shm_open_socket();
    if (link->out_socket < 0)
        return link->out_socket;

    int status = say_hello(link);
    if (status == 0) {
        link->dialled = true;
        store_release(&link->link.lifeline, link->out_socket);
        descriptor_close(link->ring_fd);
        link->ring_fd = -1;
        return 0;
    }
    shm_close_socket(link->shm, &link->out_socket, &link->out_watch);
    switch (status) {
    case -EAGAIN:       /* its backlog is full */
    case -ETOOMANYREFS: /* this user has too many descriptors in hellos that nobody has read */
        timer_start(&link->shm->loop->timers, &link->later, clock_after(DIAL_RETRY), on_dial_again);
        return 0;
    case -ECONNREFUSED:
    case -ECONNRESET:
    case -EPIPE:
        shm_hang_up(link);
        return 0;
    default:
        return status;
    }
}
