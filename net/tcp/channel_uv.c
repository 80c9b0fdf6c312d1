/* Waiting on libuv, which only tells when the socket is ready. Each change to what it polls for
 * costs system calls, so an event stays on after its wait has ended, until it fires unwanted. */
#include <errno.h>
#include <stdlib.h>

#include "net/tcp/channel.h"
#include "runtime/uv_source.h"

struct uv_channel {
    struct channel channel;
    uv_poll_t poll;
    int wanted, polled; /* UV_READABLE and UV_WRITABLE */
};

static struct uv_channel *uv_channel_of(struct channel *channel)
{
    return CONTAINER_OF(channel, struct uv_channel, channel);
}

static void on_events(uv_poll_t *poll, int status, int events);

static void poll_for(struct uv_channel *channel, int events)
{
    channel->polled = events;
    uv_poll_start(&channel->poll, events, on_events);
    uv_source_touch(channel->poll.loop);
}

static void on_events(uv_poll_t *poll, int status, int events)
{
    struct uv_channel *channel = CONTAINER_OF(poll, struct uv_channel, poll);

    if (status < 0) { /* the socket has an error, and libuv has stopped polling it */
        channel->polled = 0;
        events = channel->wanted;
    }
    if (events & ~channel->wanted)
        poll_for(channel, channel->wanted);
    events &= channel->wanted;
    channel->wanted &= ~events;
    if (events)
        uv_source_count(poll->loop);
    if (events & UV_READABLE)
        channel->channel.events->readable(channel->channel.owner);
    if (events & UV_WRITABLE)
        channel->channel.events->writable(channel->channel.owner);
}

static void await(struct uv_channel *channel, int event)
{
    channel->wanted |= event;
    if (!(channel->polled & event))
        poll_for(channel, channel->wanted);
}

static void await_input(struct channel *base, bool may_receive)
{
    (void)may_receive;
    await(uv_channel_of(base), UV_READABLE);
}

static void stop_receiving(struct channel *base)
{
    (void)base;
}

static void await_room(struct channel *base)
{
    await(uv_channel_of(base), UV_WRITABLE);
}

/* To try the socket costs no more than to ask about it. */
static void refresh(struct channel *base)
{
    struct uv_channel *channel = uv_channel_of(base);

    if (channel->wanted & UV_READABLE)
        on_events(&channel->poll, 0, UV_READABLE);
}

static void on_closed(uv_handle_t *handle)
{
    free(CONTAINER_OF(handle, struct uv_channel, poll));
}

static void close_channel(struct channel *base)
{
    uv_poll_t *poll = &uv_channel_of(base)->poll;

    uv_close((uv_handle_t *)poll, on_closed);
    uv_source_touch(poll->loop);
}

static const struct channel_ops ops = {
    .await_input = await_input,
    .stop_receiving = stop_receiving,
    .await_room = await_room,
    .refresh = refresh,
    .close = close_channel,
};

int channel_open_uv(leat_loop *loop, int socket, struct channel **opened)
{
    struct uv_channel *channel = calloc(1, sizeof *channel);
    uv_loop_t *uv;
    int status = channel ? uv_source_get(loop, &uv) : -ENOMEM;

    if (status < 0 || (status = uv_poll_init_socket(uv, &channel->poll, socket)) < 0) {
        free(channel);
        return status;
    }
    channel->channel.ops = &ops;
    *opened = &channel->channel;
    return 0;
}
