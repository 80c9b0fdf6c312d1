/* What the files of the TCP transport have in common.
 *
 * A link has a socket once a handshake has ended in a welcome, and has no room until then. So no
 * send completes into a connection that leads to a stranger, or that loses to the peer's dial. */
#ifndef LEAT_NET_TCP_STATE_H
#define LEAT_NET_TCP_STATE_H

#include "mem/memory.h"
#include "net/tcp/channel.h"
#include "net/tcp/greeting.h"
#include "net/tcp/interfaces.h"
#include "net/tcp/socket.h"
#include "net/tcp/splitter.h"
#include "net/transport.h"

enum { SCRATCH_SIZE = 64 * 1024, STREAM_LENGTH = 1024 * 1024 };

/* A connection that is silent for this long may be dropped to make room for another. */
#define HELLO_GRACE (100 * MILLISECOND)

#define CAUSE_SILENCE "the peer's host gave no sign of life within LEAT_PEER_TIMEOUT"

struct listener {
    int socket;
    int spare; /* a descriptor to give up, so that a peer can be told that there is none */
    struct watch watch;
    struct timer pause;
    struct list visitors; /* connections that have not said who they are, oldest first */
    unsigned visitor_count;
    int64_t short_since; /* of descriptors, with a connection waiting; or 0 */
    bool warned;
};

struct tcp {
    struct source source;
    struct list reading; /* links whose socket this source reads in each round */
    /* The link that the last input came from, when, and how many in a row came promptly from it. */
    struct tcp_link *talker;
    uint32_t talked_at, streak;

    struct transport transport;
    struct station *station;
    leat_loop *loop;
    struct uring *uring; /* NULL on libuv */
    struct interfaces interfaces;
    struct contact contact;
    struct listener listener;
    struct list links;
    struct timer checkup;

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
    int peer;
    int socket;
    struct channel *channel; /* with the socket */
    struct dial *dial;       /* before it, if we dialled */
    struct input in;
    struct output out;
    struct pulse pulse;
    int64_t timeout; /* for that */
    bool on_ring;
    bool silent; /* the peer's host has stopped answering */
    bool lost;   /* nothing more can reach the peer */
    struct list node;
};

static inline struct tcp_link *tcp_link_of(const struct link *link)
{
    return CONTAINER_OF(link, struct tcp_link, link);
}

static inline int64_t tcp_timeout(const struct tcp *tcp)
{
    return (int64_t)tcp->loop->settings->peer_timeout;
}

/* ---- link.c ---- */

int tcp_connect(struct transport *transport, int peer, const struct address *address,
                struct link **connected);
void tcp_disconnect(struct link *base);
/* The part of a greeting that is the same for every kind. */
struct greeting tcp_greeting(const struct tcp *tcp, enum greeting_kind kind, int peer);
/* Takes the socket, and ends the link's own dial. `theirs` is the greeting that came. */
void tcp_establish(struct tcp_link *link, int socket, const struct greeting *theirs);
/* Reports what a system call on the socket gave, or 0 for its end of file. */
void tcp_lose(struct tcp_link *link, int error);
/* A loop that may pass to another thread moves its links to libuv: each follows when it next has
 * the socket to itself. */
void tcp_leave_ring(struct source *source);
void tcp_follow_engine(struct tcp_link *link);

/* ---- linger.c ---- */

void tcp_close_gently(struct tcp *tcp, int socket);

/* ---- dial.c ---- */

/* Fails only for want of local resources. */
int dial_start(struct tcp_link *link, const struct address *address);
/* Whether a hello is on its way, so that the peer may accept it at any time. */
bool dial_has_greeted(const struct dial *dial);
void dial_free(struct dial *dial);

/* ---- listener.c ---- */

int listener_open(struct tcp *tcp);
void listener_close(struct tcp *tcp);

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
