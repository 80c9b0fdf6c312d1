/* Reading frames. A link's socket is read in one of three ways:
 *
 * - Mostly the engine waits for it, at no cost to a round. io_uring also receives the bytes.
 * - While long streams come, the engine only waits, and this source reads them into their place.
 * - In a quick exchange with one peer, this source tries that one socket in every round, since
 *   hearing of a message through the kernel's wait queue makes it a fifth slower. That ends
 *   when the peer pauses, another speaks, or the loop has other work. */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>

#include "net/tcp/state.h"

/* A stream this long is worth reading into its place, and more are expected for a few reads. So
 * that little of the next one lands elsewhere, those reads look only a short way past a frame. */
enum { BULK_LENGTH = 32 * 1024, BULK_READS = 16, BULK_LOOKAHEAD = 1024 };

/* An exchange is quick after this many inputs in a row, each within so many rounds of the last. */
enum { QUICK_STREAK = 4, PROMPT_ROUNDS = 16 * 1024 };

/* Reads that may then find nothing. One counts as many if it holds up other work. */
enum { PATIENCE = 512, INTRUSION = 32 };

static bool is_quick(const struct tcp_link *link)
{
    return link->tcp->talker == link && link->tcp->streak == QUICK_STREAK;
}

static void note_input(struct tcp_link *link)
{
    struct tcp *tcp = link->tcp;
    uint32_t round = tcp->loop->round;
    bool prompt = tcp->talker == link && round - tcp->talked_at < 2 * PROMPT_ROUNDS;

    tcp->streak = prompt ? tcp->streak + (tcp->streak < QUICK_STREAK) : 0;
    tcp->talker = link;
    tcp->talked_at = round;
    line_heard(&link->line);
    link->in.patience = PATIENCE;
    link->in.bulk -= link->in.bulk > 0;
}

void tcp_expect(struct link *base, size_t length)
{
    struct tcp_link *link = tcp_link_of(base);

    if (length < BULK_LENGTH)
        return;
    link->in.bulk = BULK_READS;
    if (link->channel)
        link->channel->ops->stop_receiving(link->channel);
}

/* ---- From bytes to frames ---- */

static bool is_bulk(struct frame frame)
{
    return frame_is_stream(frame) || frame.length > FRAME_MAX_BODY;
}

static void drop_assembly(struct input *in)
{
    if (in->assembly)
        pool_free(in->assembly);
    in->assembly = NULL;
}

static void deliver_if_assembled(struct tcp_link *link)
{
    struct input *in = &link->in;

    if (in->splitter.left)
        return;
    endpoint_deliver(link->link.endpoint, in->splitter.frame, in->assembly);
    drop_assembly(in);
}

static int take_fragment(struct tcp_link *link, const struct fragment *fragment)
{
    struct input *in = &link->in;
    struct frame frame = in->splitter.frame;

    if (likely(fragment->length == frame.length) || frame_is_stream(frame)) {
        frame.length = (uint32_t)fragment->length;
        endpoint_deliver(link->link.endpoint, frame, fragment->bytes);
        return 0;
    }
    /* One of two sizes, so that the pool needs no new class for each. */
    if (!in->assembly)
        in->assembly = pool_alloc(link->tcp->loop->pool,
                                  frame.length > FRAME_MAX_BODY ? FRAME_MAX_EAGER : FRAME_MAX_BODY);
    if (!in->assembly)
        return -ENOMEM;
    memcpy(in->assembly + fragment->offset, fragment->bytes, fragment->length);
    deliver_if_assembled(link);
    return 0;
}

/* The answers to all these frames leave in one write. */
static void consume(struct tcp_link *link, const char *bytes, size_t length)
{
    struct splitter *splitter = &link->in.splitter;
    const char *end = bytes + length;
    struct fragment fragment;
    int status = 0;

    link->link.batching = true;
    for (enum split split;
         !status && (split = splitter_next(splitter, &bytes, end, &fragment)) != SPLIT_INCOMPLETE;)
        status = split == SPLIT_BAD ? -EPROTO : take_fragment(link, &fragment);
    link->link.batching = false;
    if (status < 0)
        endpoint_fail(link->link.endpoint, status, NULL);
    tcp_push(&link->link);
    if (splitter->left && is_bulk(splitter->frame))
        tcp_expect(&link->link, splitter->frame.length);
}

void tcp_on_received(void *owner, const char *bytes, size_t length)
{
    struct tcp_link *link = owner;

    link->tcp->loop->counters[COUNTER_TCP_BYTES_PROVIDED] += length;
    note_input(link);
    consume(link, bytes, length);
    if (is_quick(link))
        link->channel->ops->stop_receiving(link->channel);
}

/* ---- Reading the socket ---- */

void tcp_on_readable(void *owner)
{
    struct tcp_link *link = owner;

    list_append(&link->tcp->reading, &link->in.node);
    source_rest(link->tcp->loop, &link->tcp->source, false);
}

static void hand_to_engine(struct tcp_link *link)
{
    if (is_quick(link))
        link->tcp->streak = 0;
    list_remove(&link->in.node);
    tcp_follow_engine(link);
    link->channel->ops->await_input(link->channel, !link->in.bulk);
}

/* Where the rest of the frame belongs; or NULL. */
static void *place_for(const struct tcp_link *link, struct frame rest)
{
    if (link->in.assembly)
        return link->in.assembly + link->in.splitter.frame.length - rest.length;
    return rest.length && frame_is_stream(rest) ? endpoint_landing(link->link.endpoint, rest)
                                                : NULL;
}

/* Like recv, but the rest of a frame goes to its place and only what follows to the scratch buffer.
 * `parts` says afterwards how much room each had. */
static ssize_t receive(struct tcp_link *link, struct iovec parts[2])
{
    struct splitter *splitter = &link->in.splitter;
    struct frame rest = splitter->frame;

    rest.length = (uint32_t)splitter->left;
    void *place = place_for(link, rest);
    size_t room = link->in.bulk ? BULK_LOOKAHEAD + (place ? 0 : splitter->left) : SCRATCH_SIZE;
    parts[0] = (struct iovec){place, place ? rest.length : 0};
    parts[1] = (struct iovec){link->tcp->scratch, min_size(room, SCRATCH_SIZE)};
    if (!place)
        return recv(link->line.socket, parts[1].iov_base, parts[1].iov_len, 0);

    ssize_t length =
        recvmsg(link->line.socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, 0);
    int error = errno;
    rest.length = (uint32_t)min_size(length > 0 ? (size_t)length : 0, rest.length);
    splitter->left -= rest.length;
    if (link->in.assembly) {
        deliver_if_assembled(link);
    } else {
        link->tcp->loop->counters[COUNTER_TCP_BYTES_LANDED] += rest.length;
        endpoint_landed(link->link.endpoint, rest);
    }
    errno = error;
    return length;
}

/* Returns whether anything came, be it only the end. */
static bool read_link(struct tcp_link *link)
{
    struct iovec parts[2];
    ssize_t result = receive(link, parts);

    if (result < 0 && (errno == EAGAIN || errno == EINTR)) {
        link->in.patience -= link->tcp->loop->idle_rounds ? 1 : INTRUSION;
        if (!is_quick(link) || link->in.patience <= 0)
            hand_to_engine(link);
        return false;
    }
    if (result <= 0) {
        list_remove(&link->in.node);
        tcp_lose(link, result < 0 ? errno : 0);
        return true;
    }

    size_t length = (size_t)result, landed = min_size(length, parts[0].iov_len);
    note_input(link);
    if (landed && is_bulk(link->in.splitter.frame))
        tcp_expect(&link->link, link->in.splitter.frame.length);
    consume(link, link->tcp->scratch, length - landed);
    if (length < parts[0].iov_len + parts[1].iov_len && !is_quick(link))
        hand_to_engine(link); /* there is no more for now */
    return true;
}

static NOINLINE int read_links(struct tcp *tcp, int budget)
{
    int did = 0;

    LIST_FOR_EACH (node, &tcp->reading) {
        if (did == budget) {
            /* The next round begins with this one. */
            list_remove(&tcp->reading);
            list_append(node, &tcp->reading);
            break;
        }
        did += read_link(CONTAINER_OF(node, struct tcp_link, in.node));
    }
    return did;
}

static int tcp_poll(struct source *source, int budget)
{
    struct tcp *tcp = CONTAINER_OF(source, struct tcp, source);

    if (!list_empty(&tcp->reading))
        return read_links(tcp, budget);
    source_rest(tcp->loop, source, true);
    return 0;
}

/* The next poll hands every socket that it finds empty to the engine. */
static bool tcp_arm(struct source *source)
{
    struct tcp *tcp = CONTAINER_OF(source, struct tcp, source);

    tcp->streak = 0;
    return list_empty(&tcp->reading);
}

const struct source_ops tcp_source_ops = {
    .poll = tcp_poll, .arm = tcp_arm, .leave = tcp_leave_ring};

void tcp_refresh(struct link *base)
{
    struct tcp_link *link = tcp_link_of(base);

    if (link->channel && list_empty(&link->in.node))
        link->channel->ops->refresh(link->channel);
    if (!list_empty(&link->in.node))
        read_link(link);
}

void input_close(struct tcp_link *link)
{
    list_remove(&link->in.node);
    drop_assembly(&link->in);
    if (link->tcp->talker == link)
        link->tcp->talker = NULL;
}
