/* Writing frames.
 *
 * A write costs as much as hundreds of short frames. So only the first request between two rounds
 * is written at once; the short ones that follow are held, and leave together in the next round.
 * Long bodies go from their owner's memory. Once a write has come up short, the link takes nothing
 * until all that it holds has left. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "net/tcp/state.h"
#include "runtime/descriptor.h"

enum { BATCH_SIZE = 64 * 1024, LONGEST_HELD_BODY = 16 * 1024, STREAM_STEP = 128 * 1024 };

void output_close(struct tcp_link *link)
{
    struct output *out = &link->out;

    if (out->buffer)
        pool_free(out->buffer);
    out->buffer = NULL;
    out->capacity = out->start = out->end = 0;
}

/* For an empty buffer. */
static bool reserve(struct tcp_link *link, size_t capacity)
{
    output_close(link);
    link->out.buffer = pool_alloc(link->tcp->loop->pool, capacity);
    link->out.capacity = link->out.buffer ? capacity : 0;
    return link->out.buffer;
}

static void append(struct tcp_link *link, const void *bytes, size_t length)
{
    struct output *out = &link->out;

    if (length)
        memcpy(out->buffer + out->end, bytes, length);
    out->end += length;
    link->tcp->loop->counters[COUNTER_TCP_BYTES_SENT_COPIED] += length;
}

/* Returns how many bytes the socket took. If that is not all, the link is blocked. */
static size_t write_parts(struct tcp_link *link, struct iovec *parts, size_t count)
{
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
    size_t total = 0;

    for (size_t i = 0; i < count; i++)
        total += parts[i].iov_len;

    /* The kernel takes one part sooner than a list of one. */
    ssize_t written = count == 1 ? send(link->line.socket, parts->iov_base, total, MSG_NOSIGNAL)
                                 : sendmsg(link->line.socket, &message, MSG_NOSIGNAL);
    int error = written < 0 ? errno : EAGAIN;
    link->tcp->loop->counters[COUNTER_TCP_WRITES]++;
    if (likely((size_t)written == total))
        return total;
    link->out.blocked = true;
    /* A broken connection is left for the reader to report, after what has arrived. */
    if (error == EAGAIN || error == EINTR || is_shortage(-error))
        link->channel->ops->await_room(link->channel);
    else if (error_is_silence(error))
        link->line.silent = true;
    else if (error != EPIPE && error != ECONNRESET)
        tcp_lose(link, error);
    return written < 0 ? 0 : (size_t)written;
}

/* Takes bytes that were written off the front of the buffer, and returns how many lay beyond it. */
static size_t advance(struct output *out, size_t written)
{
    size_t from_buffer = min_size(written, out->end - out->start);

    out->start += from_buffer;
    return written - from_buffer;
}

static void finish_holding(struct tcp_link *link)
{
    output_close(link);
    link->link.holding = false;
    endpoint_drained(link->link.endpoint);
}

static struct iovec held_bytes(const struct output *out)
{
    return (struct iovec){out->buffer ? out->buffer + out->start : NULL, out->end - out->start};
}

void tcp_push(struct link *base)
{
    struct tcp_link *link = tcp_link_of(base);
    struct output *out = &link->out;
    struct iovec parts[] = {held_bytes(out), {(void *)out->lent, out->lent_length}};

    if (out->blocked || !base->holding)
        return;

    size_t from_lent = advance(out, write_parts(link, parts, out->lent_length ? 2 : 1));
    if (from_lent) {
        out->lent += from_lent;
        out->lent_length -= from_lent;
    }
    if (!out->blocked)
        finish_holding(link);
}

void tcp_on_writable(void *owner)
{
    struct tcp_link *link = owner;

    link->out.blocked = link->out.torn;
    tcp_push(&link->link);
    if (!link->out.blocked)
        endpoint_writable(link->link.endpoint);
}

/* After `written` bytes of a frame have left, and all that came before it. */
static void hold_rest(struct tcp_link *link, struct frame frame, const char *body, size_t written,
                      bool lent)
{
    size_t head_left = sizeof frame - min_size(written, sizeof frame);
    size_t body_left = sizeof frame + frame.length - written - head_left;
    const char *rest = body_left ? body + frame.length - body_left : NULL;

    link->link.holding = true;
    /* One of two sizes, so that the pool needs no new class at every short write. */
    if (!reserve(link, lent || head_left + body_left <= BATCH_SIZE
                           ? BATCH_SIZE
                           : sizeof frame + STREAM_LENGTH)) {
        link->out.torn = true;
        endpoint_fail(link->link.endpoint, -ENOMEM, NULL);
        return;
    }
    append(link, (const char *)(&frame + 1) - head_left, head_left);
    if (lent) {
        link->out.lent = rest;
        link->out.lent_length = body_left;
    } else {
        append(link, rest, body_left);
    }
}

/* Long writes are the fastest, unless what the socket leaves of them has to be copied. */
static void size_streams(struct tcp_link *link, bool copying)
{
    uint32_t *length = &link->link.stream_length;

    *length = copying ? STREAM_STEP : (uint32_t)min_size(*length + STREAM_STEP / 8, STREAM_LENGTH);
}

/* Writes what is held, and the frame behind it. */
static bool write_frame(struct tcp_link *link, struct frame frame, const void *body, bool lent)
{
    struct output *out = &link->out;
    struct iovec parts[] = {held_bytes(out), {&frame, sizeof frame}, {(void *)body, frame.length}};
    char joined[256];
    size_t count = COUNT_OF(parts), first = !link->link.holding;

    if (sizeof frame + frame.length <= sizeof joined) {
        memcpy(joined, &frame, sizeof frame);
        if (frame.length)
            memcpy(joined + sizeof frame, body, frame.length);
        parts[1] = (struct iovec){joined, sizeof frame + frame.length};
        count--;
    }

    size_t written = advance(out, write_parts(link, parts + first, count - first));
    if (link->link.holding && out->start == out->end)
        finish_holding(link);
    if (out->blocked && written)
        hold_rest(link, frame, body, written, lent);
    if (frame_is_stream(frame))
        size_streams(link, out->blocked && !lent);
    return written > 0;
}

/* Only a request is sure to be followed by a poll. */
static bool should_hold(const struct tcp_link *link, struct frame frame)
{
    if (frame.length > LONGEST_HELD_BODY)
        return false;
    return link->link.batching ||
           (frame_is_request(frame) && link->out.written_in == link->tcp->loop->round);
}

static bool hold(struct tcp_link *link, struct frame frame, const void *body)
{
    struct output *out = &link->out;

    if ((!out->buffer && !reserve(link, BATCH_SIZE)) ||
        out->end + sizeof frame + frame.length > out->capacity)
        return false;
    append(link, &frame, sizeof frame);
    append(link, body, frame.length);
    link->link.holding = true;
    if (!link->link.batching)
        endpoint_writable(link->link.endpoint); /* its flush ends with a push */
    return true;
}

static bool take(struct tcp_link *link, struct frame frame, const void *body, bool lent)
{
    if (link->out.blocked)
        return false;
    if (should_hold(link, frame) && hold(link, frame, body))
        return true;
    if (frame_is_request(frame) && !link->link.batching)
        link->out.written_in = link->tcp->loop->round;
    return write_frame(link, frame, body, lent);
}

bool tcp_send(struct link *base, struct frame frame, const void *body)
{
    return take(tcp_link_of(base), frame, body, false);
}

bool tcp_lend(struct link *base, struct frame frame, const void *body)
{
    return take(tcp_link_of(base), frame, body, true);
}
