/* The one message of the handshake, with the two descriptors that it carries. */
#ifndef LEAT_NET_SHM_HELLO_H
#define LEAT_NET_SHM_HELLO_H

#include "net/job.h"

enum { HELLO_MAGIC = 0x7461656c };
enum { HELLO_RING, HELLO_ARENA, HELLO_FDS };

struct hello {
    uint32_t magic, version;
    uint64_t token[2];      /* the receiver's */
    struct identity sender; /* so that the receiver can dial back with no lookup */
    int32_t from, to;
    uint64_t buffer_size;
    uint64_t board_offset;
    uint64_t identity_address; /* where the sender keeps the name in its identity */
};

/* A pure decoder: whether it comes from another loop of this job, for loop `self`. */
bool hello_is_valid(const struct hello *hello, const struct job *job, int self);

int hello_send(int socket, const struct hello *hello, const int fds[HELLO_FDS]);

/* Leaves it in the socket, so that a shortage of descriptors loses nothing. Gives -EAGAIN while
 * there is none, -EMFILE, or -EPROTO. After 0 the caller closes the descriptors. */
int hello_peek(int socket, struct hello *hello, int fds[HELLO_FDS]);

#endif
