/* A loop's channels, by number, and the epoll set in which they wait. Events carry the number and
 * come once, so a descriptor that the user has closed too early can do no harm here. */
#include "runtime/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#include "runtime/descriptor.h"

/* A wait often ends soon, so the set is looked at with gaps that grow to this many rounds. After
 * that it is left to the loop's watch. */
enum { LONGEST_GAP = 64 };

struct channels {
    struct source source;
    unsigned gap, skipped;
    struct watch watch;
    leat_loop *loop;
    int epoll_fd; /* negative until needed */
    struct channel **by_number;
    size_t capacity, waiting;
};

static struct channel *find(const struct channels *set, int fd)
{
    return (size_t)fd < set->capacity ? set->by_number[fd] : NULL;
}

/* ---- Waiting ---- */

static int look(struct channels *set, int budget)
{
    struct epoll_event events[LOOP_BUDGET];
    int count = epoll_wait(set->epoll_fd, events, budget < LOOP_BUDGET ? budget : LOOP_BUDGET, 0);

    for (int i = 0; i < count; i++) {
        struct channel *channel = find(set, events[i].data.fd);
        if (channel && channel->ready) {
            channel_hold(channel);
            channel->ready(channel);
            channel_put(channel);
        }
    }
    return count > 0 ? count : 0;
}

static void on_readable(struct watch *watch)
{
    look(CONTAINER_OF(watch, struct channels, watch), LOOP_BUDGET);
}

static int open_epoll(struct channels *set)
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

static int control(struct channels *set, int change, int fd, uint32_t events)
{
    struct epoll_event event = {.events = events | EPOLLONESHOT, .data.fd = fd};
    int status = open_epoll(set);

    return status == 0 && epoll_ctl(set->epoll_fd, change, fd, &event) < 0 ? -errno : status;
}

int channel_wait(struct channel *channel, uint32_t events, void (*ready)(struct channel *channel))
{
    struct channels *set = channel->set;
    int status = control(set, channel->ready ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, channel->fd, events);

    if (status < 0)
        return status == -ENOENT ? -EBADF : status; /* the number names something else now */
    set->waiting += !channel->ready;
    set->gap = 0;
    channel->ready = ready;
    return 0;
}

/* ---- The set as a source ---- */

static int channels_poll(struct source *source, int budget)
{
    struct channels *set = CONTAINER_OF(source, struct channels, source);

    if (likely(!set->waiting || set->gap >= LONGEST_GAP || set->skipped++ < set->gap))
        return 0;
    set->skipped = 0;
    set->gap++;
    return look(set, budget);
}

static bool channels_arm(struct source *source)
{
    (void)source;
    return true;
}

static void channels_destroy(struct source *source)
{
    struct channels *set = CONTAINER_OF(source, struct channels, source);

    descriptor_close(set->epoll_fd);
    free(set->by_number);
    free(set);
}

static const struct source_ops channels_ops = {
    .poll = channels_poll,
    .arm = channels_arm,
    .destroy = channels_destroy,
};

static struct channels *channels_of(leat_loop *loop)
{
    for (struct source *source = loop->sources; source; source = source->next)
        if (source->ops == &channels_ops)
            return CONTAINER_OF(source, struct channels, source);

    struct channels *set = malloc(sizeof *set);
    if (set) {
        *set = (struct channels){.watch.ready = on_readable, .loop = loop, .epoll_fd = -1};
        source_add(loop, &set->source, &channels_ops);
    }
    return set;
}

/* ---- Channels ---- */

/* On a network file system a plain fstat may ask the server, and write dirty pages first. */
static int type_of(int fd)
{
    struct statx brief;
    struct stat full;

    if (statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_TYPE, &brief) == 0)
        return brief.stx_mode & S_IFMT;
    return fstat(fd, &full) == 0 ? (int)(full.st_mode & S_IFMT) : -errno;
}

/* A channel_kind or -errno. */
static int kind_of(struct channels *set, int fd)
{
    int type = type_of(fd);

    if (type < 0)
        return type;
    if (type == S_IFSOCK || type == S_IFIFO)
        return type == S_IFSOCK ? CHANNEL_SOCKET : CHANNEL_PIPE;
    if (type == S_IFBLK || type == S_IFDIR || type == S_IFREG)
        return CHANNEL_FILE;

    int status = control(set, EPOLL_CTL_ADD, fd, 0);
    if (status < 0)
        return status == -EPERM ? CHANNEL_FILE : status;
    control(set, EPOLL_CTL_DEL, fd, 0);
    return CHANNEL_PIPE;
}

static bool make_room(struct channels *set, size_t fd)
{
    if (fd < set->capacity)
        return true;

    size_t wanted = round_up(2 * fd + 1, 64);
    struct channel **grown = realloc(set->by_number, wanted * sizeof(struct channel *));
    if (!grown)
        return false;
    memset(grown + set->capacity, 0, (wanted - set->capacity) * sizeof(struct channel *));
    set->by_number = grown;
    set->capacity = wanted;
    return true;
}

static int create(struct channels *set, int fd)
{
    int kind = kind_of(set, fd);

    if (kind < 0)
        return kind;

    struct channel *channel = make_room(set, (size_t)fd) ? malloc(sizeof *channel) : NULL;
    if (!channel)
        return -ENOMEM;
    *channel = (struct channel){.fd = fd, .kind = (enum channel_kind)kind, .set = set};
    list_init(&channel->queues[0]);
    list_init(&channel->queues[1]);
    set->by_number[fd] = channel;
    return 0;
}

int channel_get(leat_loop *loop, int fd, struct channel **channel)
{
    if (fd < 0)
        return -EBADF;

    struct channels *set = channels_of(loop);
    if (!set)
        return -ENOMEM;

    int status = find(set, fd) ? 0 : create(set, fd);
    if (status < 0)
        return status;
    *channel = set->by_number[fd];
    channel_hold(*channel);
    return 0;
}

void channel_put(struct channel *channel)
{
    struct channels *set = channel->set;

    if (--channel->users)
        return;
    if (channel->ready) {
        control(set, EPOLL_CTL_DEL, channel->fd, 0);
        set->waiting--;
    }
    set->by_number[channel->fd] = NULL;
    free(channel);
}
