/* A loop's conduits, by number, and the epoll set in which they wait. Events carry the number and
 * come once, so a descriptor that the user has closed too early can do no harm here. */
#include "runtime/conduit.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#include "runtime/descriptor.h"

/* A wait often ends soon, so the set is looked at with gaps that grow until they last about this
 * long. They are counted in rounds, which spares most rounds the clock. */
#define LONGEST_GAP (100 * MICROSECOND)

enum { TURNS_PER_ROUND = 16 };

struct conduits {
    struct source source;
    unsigned gap, skipped;
    int64_t last_look;
    uint32_t round; /* in which `turns` were taken */
    unsigned turns;
    struct list deferred;
    struct watch watch;
    leat_loop *loop;
    int epoll_fd; /* negative until needed */
    struct conduit **by_number;
    size_t capacity, waiting;
};

static struct conduit *find(const struct conduits *set, int fd)
{
    return (size_t)fd < set->capacity ? set->by_number[fd] : NULL;
}

/* ---- Waiting ---- */

static void serve(struct conduit *conduit)
{
    conduit_hold(conduit);
    conduit->ready(conduit);
    conduit_put(conduit);
}

static int look(struct conduits *set, int budget)
{
    struct epoll_event events[LOOP_BUDGET];
    int count = epoll_wait(set->epoll_fd, events, budget < LOOP_BUDGET ? budget : LOOP_BUDGET, 0);

    for (int i = 0; i < count; i++) {
        struct conduit *conduit = find(set, events[i].data.fd);
        if (conduit && conduit->ready)
            serve(conduit);
    }
    return count > 0 ? count : 0;
}

static void on_readable(struct watch *watch)
{
    look(CONTAINER_OF(watch, struct conduits, watch), LOOP_BUDGET);
}

static int open_epoll(struct conduits *set)
{
    if (set->epoll_fd >= 0)
        return 0;
    descriptor_begin();

    int fd = descriptor_adopt(epoll_create1(EPOLL_CLOEXEC));
    int status = fd < 0 ? fd : watch_add(set->loop, fd, &set->watch);
    if (status < 0)
        descriptor_close(fd);
    else
        set->epoll_fd = fd;
    return status;
}

static int control(struct conduits *set, int change, int fd, uint32_t events)
{
    struct epoll_event event = {.events = events | EPOLLONESHOT, .data.fd = fd};
    int status = open_epoll(set);

    return status == 0 && epoll_ctl(set->epoll_fd, change, fd, &event) < 0 ? -errno : status;
}

int conduit_wait(struct conduit *conduit, uint32_t events, void (*ready)(struct conduit *conduit))
{
    struct conduits *set = conduit->set;
    int status =
        control(set, conduit->in_epoll ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, conduit->fd, events);

    if (status < 0)
        return status == -ENOENT ? -EBADF : status; /* the number names something else now */
    set->waiting += !conduit->in_epoll;
    set->gap = 0;
    conduit->in_epoll = true;
    conduit->ready = ready;
    return 0;
}

bool conduit_take_turn(struct conduit *conduit, void (*ready)(struct conduit *conduit))
{
    struct conduits *set = conduit->set;

    if (set->round != set->loop->round) {
        set->round = set->loop->round;
        set->turns = 0;
    }
    if (set->turns < TURNS_PER_ROUND) {
        set->turns++;
        return true;
    }
    conduit->ready = ready;
    list_remove(&conduit->in_deferred);
    list_append(&set->deferred, &conduit->in_deferred);
    return false;
}

/* ---- The set as a source ---- */

static int serve_deferred(struct conduits *set, int budget)
{
    int did = 0;

    for (struct list *node; did < budget && (node = list_pop(&set->deferred)); did++)
        serve(CONTAINER_OF(node, struct conduit, in_deferred));
    return did;
}

static int conduits_poll(struct source *source, int budget)
{
    struct conduits *set = CONTAINER_OF(source, struct conduits, source);
    int did = serve_deferred(set, budget);

    if (likely(!set->waiting || set->skipped++ < set->gap) || did == budget)
        return did;

    int64_t now = clock_now();
    set->gap = now - set->last_look < LONGEST_GAP ? set->gap + set->gap / 8 + 1 : set->gap / 2;
    set->last_look = now;
    set->skipped = 0;
    return did + look(set, budget - did);
}

static bool conduits_arm(struct source *source)
{
    return list_empty(&CONTAINER_OF(source, struct conduits, source)->deferred);
}

static void conduits_destroy(struct source *source)
{
    struct conduits *set = CONTAINER_OF(source, struct conduits, source);

    descriptor_close(set->epoll_fd);
    free(set->by_number);
    free(set);
}

static const struct source_ops conduits_ops = {
    .poll = conduits_poll,
    .arm = conduits_arm,
    .destroy = conduits_destroy,
};

static struct conduits *conduits_of(leat_loop *loop)
{
    struct source *source = source_find(loop, &conduits_ops);

    if (source)
        return CONTAINER_OF(source, struct conduits, source);

    struct conduits *set = malloc(sizeof *set);
    if (set) {
        *set = (struct conduits){.watch.ready = on_readable, .loop = loop, .epoll_fd = -1};
        list_init(&set->deferred);
        source_add(loop, &set->source, &conduits_ops);
    }
    return set;
}

/* ---- Conduits ---- */

/* On a network file system a plain fstat may ask the server, and write dirty pages first. */
static int type_of(int fd)
{
    struct statx brief;
    struct stat full;

    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &brief) == 0)
        return brief.stx_mode & S_IFMT;
    return fstat(fd, &full) == 0 ? (int)(full.st_mode & S_IFMT) : -errno;
}

/* A conduit_kind or -errno. */
static int kind_of(struct conduits *set, int fd)
{
    int type = type_of(fd);

    if (type < 0)
        return type;
    if (type == S_IFSOCK || type == S_IFIFO)
        return type == S_IFSOCK ? CONDUIT_SOCKET : CONDUIT_PIPE;
    if (type == S_IFBLK || type == S_IFDIR || type == S_IFREG)
        return CONDUIT_FILE;

    int status = control(set, EPOLL_CTL_ADD, fd, 0);
    if (status < 0)
        return status == -EPERM ? CONDUIT_FILE : status;
    control(set, EPOLL_CTL_DEL, fd, 0);
    return CONDUIT_PIPE;
}

static bool make_room(struct conduits *set, size_t fd)
{
    if (fd < set->capacity)
        return true;

    size_t wanted = round_up(2 * fd + 1, 64);
    struct conduit **grown = realloc(set->by_number, wanted * sizeof(struct conduit *));
    if (!grown)
        return false;
    memset(grown + set->capacity, 0, (wanted - set->capacity) * sizeof(struct conduit *));
    set->by_number = grown;
    set->capacity = wanted;
    return true;
}

static int create(struct conduits *set, int fd)
{
    int kind = kind_of(set, fd);

    if (kind < 0)
        return kind;

    struct conduit *conduit = make_room(set, (size_t)fd) ? malloc(sizeof *conduit) : NULL;
    if (!conduit)
        return -ENOMEM;
    *conduit = (struct conduit){.fd = fd, .kind = (enum conduit_kind)kind, .set = set};
    list_init(&conduit->queues[0]);
    list_init(&conduit->queues[1]);
    list_init(&conduit->in_deferred);
    set->by_number[fd] = conduit;
    return 0;
}

int conduit_get(leat_loop *loop, int fd, struct conduit **conduit)
{
    if (fd < 0)
        return -EBADF;

    struct conduits *set = conduits_of(loop);
    if (!set)
        return -ENOMEM;

    int status = find(set, fd) ? 0 : create(set, fd);
    if (status < 0)
        return status;
    *conduit = set->by_number[fd];
    conduit_hold(*conduit);
    return 0;
}

void conduit_put(struct conduit *conduit)
{
    struct conduits *set = conduit->set;

    if (--conduit->users)
        return;
    list_remove(&conduit->in_deferred);
    if (conduit->in_epoll) {
        control(set, EPOLL_CTL_DEL, conduit->fd, 0);
        set->waiting--;
    }
    set->by_number[conduit->fd] = NULL;
    free(conduit);
}
