/* The handshake: the dialler sends a hello, and the listener one of the answers. Frames follow only
 * a welcome. A hello that is not from this job gets no answer. */
#ifndef LEAT_NET_IP_GREETING_H
#define LEAT_NET_IP_GREETING_H

#include "net/job.h"

enum { GREETING_MAGIC = 0x7463616c };

enum greeting_kind {
    GREETING_HELLO,
    GREETING_WELCOME,
    GREETING_CROSSED, /* another connection between us has won, or will */
    GREETING_FULL,    /* I have no descriptor for you */
    GREETING_GONE,    /* I have finalized, or count you as lost */
    GREETING_KINDS
};

struct greeting {
    uint32_t magic, version;
    uint32_t kind;
    uint32_t timeout; /* the sender's LEAT_PEER_TIMEOUT, in milliseconds */
    int32_t from, to;
    /* A hello shows the listener's token. An answer shows the listener's name, which no hello has.
     */
    uint64_t proof[2];
};

/* One that is being read. Zero it to begin. */
struct greeting_reader {
    size_t length;
    struct greeting greeting;
};

/* Pure decoders: whether it comes from another loop of this job for loop `self`; whether it answers
 * that hello, from the rank of that name. */
bool greeting_is_hello(const struct greeting *greeting, const struct job *job, int self);
bool greeting_answers(const struct greeting *greeting, int self, int peer, uint64_t name);

/* For the first write to a socket, which is never short. */
int greeting_send(int socket, struct greeting greeting);

/* Reads nothing past it. Gives -EAGAIN until it is whole, and -ECONNRESET if it never will be. */
int greeting_read(int socket, struct greeting_reader *reader);

#endif
