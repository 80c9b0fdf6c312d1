/* Waiting on io_uring: a multishot receive into the ring's buffers, or else a poll. A receive that
 * ends, for whatever reason, hands the socket back to its owner. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "net/tcp/channel.h"
#include "runtime/uring.h"

struct uring_channel {
    struct channel channel; /* its events are NULL once closed */
    struct uring *uring;
    int socket;
    struct uring_request input, room;
    bool awaits_input, awaits_room, receiving;
};

static struct uring_channel *uring_channel_of(struct channel *channel)
{
    return CONTAINER_OF(channel, struct uring_channel, channel);
}

static void free_if_idle(struct uring_channel *channel)
{
    if (!channel->awaits_input && !channel->awaits_room)
        free(channel);
}

static void on_input(struct uring_request *request, int result, unsigned flags)
{
    struct uring_channel *channel = CONTAINER_OF(request, struct uring_channel, input);
    const struct channel_events *events = channel->channel.events;
    bool last = !(flags & IORING_CQE_F_MORE);

    if (last)
        channel->awaits_input = channel->receiving = false;
    if (!events) {
        if (!last) /* a cancel misses a receive that the kernel has set aside for a moment */
            uring_cancel(channel->uring, request);
        free_if_idle(channel);
        return;
    }
    if (flags & IORING_CQE_F_BUFFER && result > 0)
        events->received(channel->channel.owner, uring_buffer(channel->uring, flags),
                         (size_t)result);
    if (last)
        events->readable(channel->channel.owner);
}

static void on_room(struct uring_request *request, int result, unsigned flags)
{
    struct uring_channel *channel = CONTAINER_OF(request, struct uring_channel, room);

    (void)result;
    (void)flags;
    channel->awaits_room = false;
    if (channel->channel.events)
        channel->channel.events->writable(channel->channel.owner);
    else
        free_if_idle(channel);
}

static void await_input(struct channel *base, bool may_receive)
{
    struct uring_channel *channel = uring_channel_of(base);
    struct io_uring_sqe entry = {0};

    if (may_receive) {
        io_uring_prep_recv_multishot(&entry, channel->socket, NULL, 0, 0);
        uring_select_buffer(&entry);
    } else {
        io_uring_prep_poll_add(&entry, channel->socket, POLLIN);
    }
    channel->awaits_input = true;
    channel->receiving = may_receive;
    uring_queue(channel->uring, &channel->input, &entry);
}

static void stop_receiving(struct channel *base)
{
    struct uring_channel *channel = uring_channel_of(base);

    if (!channel->receiving)
        return;
    channel->receiving = false;
    uring_cancel(channel->uring, &channel->input);
    uring_flush(channel->uring); /* before the peer is asked for anything */
}

static void await_room(struct channel *base)
{
    struct uring_channel *channel = uring_channel_of(base);
    struct io_uring_sqe entry = {0};

    io_uring_prep_poll_add(&entry, channel->socket, POLLOUT);
    channel->awaits_room = true;
    uring_queue(channel->uring, &channel->room, &entry);
}

static void refresh(struct channel *base)
{
    uring_refresh(uring_channel_of(base)->uring);
}

static void close_channel(struct channel *base)
{
    struct uring_channel *channel = uring_channel_of(base);

    base->events = NULL;
    if (channel->awaits_input)
        uring_cancel(channel->uring, &channel->input);
    if (channel->awaits_room)
        uring_cancel(channel->uring, &channel->room);
    uring_flush(channel->uring); /* no queued entry may name a descriptor that has been closed */
    free_if_idle(channel);
}

static const struct channel_ops ops = {
    .await_input = await_input,
    .stop_receiving = stop_receiving,
    .await_room = await_room,
    .refresh = refresh,
    .close = close_channel,
};

int channel_open_uring(struct uring *uring, int socket, struct channel **opened)
{
    struct uring_channel *channel = malloc(sizeof *channel);

    if (!channel)
        return -ENOMEM;
    *channel = (struct uring_channel){.channel.ops = &ops,
                                      .uring = uring,
                                      .socket = socket,
                                      .input = {.done = on_input, .waits = true},
                                      .room = {.done = on_room, .waits = true}};
    *opened = &channel->channel;
    return 0;
}
