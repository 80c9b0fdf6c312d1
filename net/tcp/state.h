/* What the files of the TCP transport have in common.
 *
 * A link has no room until its line has a socket. So no send completes into a connection that leads
 * to a stranger, or that loses to the peer's dial. */
#ifndef LEAT_NET_TCP_STATE_H
#define LEAT_NET_TCP_STATE_H

#include "mem/memory.h"
#include "net/ip/line.h"
#include "net/tcp/channel.h"
#include "net/tcp/splitter.h"
#include "net/transport.h"

enum { SCRATCH_SIZE = 64 * 1024, STREAM_LENGTH = 1024 * 1024 };

struct tcp {
    struct source source;
    struct list reading; /* links whose socket this source reads in each round */
    /* The link that the last input came from, when, and how many in a row came promptly from it. */
    struct tcp_link *talker;
    uint32_t talked_at, streak;

    struct transport transport;
    leat_loop *loop;
    struct uring *uring; /* NULL on libuv */
    struct switchboard board;

    char scratch[SCRATCH_SIZE];
};

struct input {
    struct splitter splitter;
    char *assembly;   /* the body of a frame that came in pieces */
    struct list node; /* among those that are being read */
    int patience;     /* for reads that find nothing */
    unsigned bulk;    /* reads to go before a long stream is no longer expected */
};

/* What has yet to be written: the bytes of the buffer, and then those that were lent. */
struct output {
    char *buffer; /* NULL while empty */
    size_t capacity, start, end;
    const char *lent;
    size_t lent_length;
    uint32_t written_in; /* the round in which a request was last written at once */
    bool blocked;        /* it takes no frame: the socket is missing, full or broken */
    bool torn;           /* the rest of a frame was lost, so it stays blocked */
};

struct tcp_link {
    struct link link;
    struct tcp *tcp;
    struct line line;
    struct channel *channel; /* with the line's socket */
    struct input in;
    struct output out;
    bool on_ring;
    bool lost; /* nothing more can reach the peer */
};

static inline struct tcp_link *tcp_link_of(const struct link *link)
{
    return CONTAINER_OF(link, struct tcp_link, link);
}

/* ---- link.c ---- */

extern const struct switchboard_ops tcp_switchboard_ops;
int tcp_connect(struct transport *transport, int peer, const struct address *address,
                struct link **connected);
void tcp_disconnect(struct link *base);
/* Reports what a system call on the socket gave, or 0 for its end of file. */
void tcp_lose(struct tcp_link *link, int error);
/* A loop that may pass to another thread moves its links to libuv: each follows when it next has
 * the socket to itself. */
void tcp_leave_ring(struct source *source);
void tcp_follow_engine(struct tcp_link *link);

/* ---- linger.c ---- */

void tcp_close_gently(struct tcp *tcp, int socket);

/* ---- input.c ---- */

extern const struct source_ops tcp_source_ops;
void tcp_on_readable(void *owner);
void tcp_on_received(void *owner, const char *bytes, size_t length);
void tcp_expect(struct link *base, size_t length);
void tcp_refresh(struct link *base);
void input_close(struct tcp_link *link);

/* ---- output.c ---- */

bool tcp_send(struct link *base, struct frame frame, const void *body);
bool tcp_lend(struct link *base, struct frame frame, const void *body);
void tcp_push(struct link *base);
void tcp_on_writable(void *owner);
void output_close(struct tcp_link *link);

#endif
