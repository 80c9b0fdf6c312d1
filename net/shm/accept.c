/* Listening, and taking the rings that peers hand over. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "mem/shared_file.h"
#include "net/shm/hello.h"
#include "net/shm/sockets.h"
#include "runtime/descriptor.h"

#define SHORTAGE_PATIENCE (5 * SECOND)

struct visitor {
    struct list node;
    struct shm *shm;
    int socket;
    pid_t pid;
    bool watched;
    int64_t short_since;
    struct watch watch;
    struct timer timer;
};

/* A shortage may pass. If it does not, the peers that it keeps waiting are turned away. `since` is
 * 0 at first. */
static bool is_out_of_patience(struct shm *shm, int64_t *since, int status)
{
    if (!*since)
        *since = clock_now();
    if (clock_now() - *since < SHORTAGE_PATIENCE)
        return false;
    log_write(&shm->loop->log, LOG_ERROR, "turned away a peer: %s", leat_strerror(status));
    shm->turned_away = status;
    return true;
}

static int attach(struct shm_link *link, const struct hello *hello, const int fds[HELLO_FDS])
{
    uint32_t buffer_size = (uint32_t)hello->buffer_size;
    struct stat file;

    if (link->in.ring || fstat(fds[HELLO_RING], &file) < 0 ||
        (size_t)file.st_size != shm_ring_bytes(buffer_size))
        return -EPROTO;

    struct ring *ring = shared_file_map(fds[HELLO_RING], 0, shm_ring_bytes(buffer_size));
    if (!ring)
        return -ENOMEM;
    link->board_offset = hello->board_offset;
    int status = shm_map_arena(link, fds[HELLO_ARENA]);
    if (status < 0) {
        munmap(ring, shm_ring_bytes(buffer_size));
        return status;
    }
    link->in = ring_attach(ring, buffer_size);
    link->link.theirs = &ring->words;
    link->identity_address = hello->identity_address;
    link->bell = link->shm->accepted++ % BOARD_BELLS;
    shm_heat(link);
    return 0;
}

static void stop_watching(struct visitor *visitor)
{
    if (visitor->watched)
        watch_remove(visitor->shm->loop, visitor->socket, &visitor->watch);
    visitor->watched = false;
    timer_stop(&visitor->shm->loop->timers, &visitor->timer);
}

static void dismiss(struct visitor *visitor)
{
    stop_watching(visitor);
    descriptor_close(visitor->socket);
    list_remove(&visitor->node);
    free(visitor);
}

/* Moves the visitor's socket to its link. */
static void admit(struct visitor *visitor, struct shm_link *link)
{
    struct hello hello;

    stop_watching(visitor);
    link->in_socket = visitor->socket;
    visitor->socket = -1;
    link->pid = link->shm->loop->settings->shm_direct == DIRECT_ALL ? visitor->pid : 0;
    link->in_watch.ready = shm_on_in_socket;
    recv(link->in_socket, &hello, sizeof hello, MSG_DONTWAIT); /* it had only been peeked at */

    int status = watch_add(link->shm->loop, link->in_socket, &link->in_watch);
    if (status < 0)
        endpoint_fail(link->link.endpoint, status, NULL);
}

static int read_hello(struct visitor *visitor)
{
    struct station *station = visitor->shm->station;
    struct link *link = NULL;
    struct hello hello;
    int fds[HELLO_FDS];
    int status = hello_peek(visitor->socket, &hello, fds);

    if (status < 0)
        return status;
    status = hello_is_valid(&hello, station->job, station->peer)
                 ? endpoint_accept(station, &visitor->shm->transport, hello.from,
                                   &(struct address){.identity = hello.sender}, &link)
                 : -EPROTO;
    if (status == 0)
        status = attach(shm_link_of(link), &hello, fds);
    if (status == 0)
        admit(visitor, shm_link_of(link));
    close(fds[HELLO_RING]);
    close(fds[HELLO_ARENA]);
    return status;
}

static void greet(struct visitor *visitor, bool last_chance);

static void on_visitor_timer(struct timer *timer)
{
    greet(CONTAINER_OF(timer, struct visitor, timer), true);
}

static void on_visitor(struct watch *watch)
{
    greet(CONTAINER_OF(watch, struct visitor, watch), false);
}

static void greet(struct visitor *visitor, bool last_chance)
{
    struct shm *shm = visitor->shm;
    int status = read_hello(visitor);

    if (status == -EAGAIN && !last_chance)
        return;
    if (is_shortage(status) && !is_out_of_patience(shm, &visitor->short_since, status)) {
        /* Unwatched, or the unread hello would keep the loop awake. */
        shm_warn_of_shortage(shm, status);
        stop_watching(visitor);
        timer_start(&shm->loop->timers, &visitor->timer, clock_after(SHORTAGE_RETRY),
                    on_visitor_timer);
        return;
    }
    if (status < 0)
        log_write(&shm->loop->log, LOG_DEBUG, "dropped a connection: %s", leat_strerror(status));
    dismiss(visitor);
}

static int accept_one(struct shm *shm)
{
    struct visitor *visitor = calloc(1, sizeof *visitor);

    if (!visitor)
        return -ENOMEM;
    descriptor_begin();
    int socket =
        descriptor_adopt(accept4(shm->door.socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (socket < 0) {
        free(visitor);
        return socket;
    }
    if (!shm_is_our_user(shm, socket, &visitor->pid)) {
        descriptor_close(socket);
        free(visitor);
        return 0;
    }
    visitor->shm = shm;
    visitor->socket = socket;
    visitor->watch.ready = on_visitor;
    list_append(&shm->visitors, &visitor->node);
    visitor->watched = watch_add(shm->loop, socket, &visitor->watch) == 0;
    timer_start(&shm->loop->timers, &visitor->timer, clock_after(HELLO_PATIENCE), on_visitor_timer);
    greet(visitor, false);
    return 0;
}

/* Takes no more than a full backlog, so that a stream of strangers cannot hold the loop. */
static void accept_all(struct shm *shm)
{
    int status = 0;

    for (int count = 0; status == 0 && count <= SOMAXCONN; count++)
        status = accept_one(shm);
    if (!is_shortage(status) || poll(&(struct pollfd){shm->door.socket, POLLIN, 0}, 1, 0) != 1) {
        shm->short_since = 0;
    } else if (is_out_of_patience(shm, &shm->short_since, status)) {
        /* The one way to empty the backlog that takes no descriptor. */
        door_close(&shm->door);
        shm_listen(shm);
    } else if (!door_is_paused(&shm->door)) {
        shm_warn_of_shortage(shm, status);
        door_pause(&shm->door);
    }
}

void shm_read_hellos(struct shm *shm)
{
    accept_all(shm);
    LIST_FOR_EACH (node, &shm->visitors)
        greet(CONTAINER_OF(node, struct visitor, node), false);
}

static void on_door(struct watch *watch)
{
    accept_all(CONTAINER_OF(watch, struct shm, door.watch));
}

int shm_listen(struct shm *shm)
{
    struct sockaddr_un name;
    socklen_t length =
        shm_name_listener(&name, &shm->station->job->self.identity, shm->station->peer);

    shm->short_since = 0;
    shm->user = geteuid();

    int socket = shm_open_socket();
    if (socket < 0)
        return socket;
    if (bind(socket, (struct sockaddr *)&name, length) == 0 && listen(socket, SOMAXCONN) == 0)
        return door_open(&shm->door, shm->loop, socket, on_door);

    int status = -errno;
    descriptor_close(socket);
    return status;
}

void shm_stop_listening(struct shm *shm)
{
    LIST_FOR_EACH (node, &shm->visitors)
        dismiss(CONTAINER_OF(node, struct visitor, node));
    door_close(&shm->door);
}
