/* Sending, reading and checking a hello. */
#include "net/shm/hello.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "net/ring.h"

struct envelope {
    struct msghdr message;
    struct iovec vector;
    alignas(struct cmsghdr) char control[CMSG_SPACE(HELLO_FDS * sizeof(int))];
};

static void wrap(struct envelope *envelope, const struct hello *hello)
{
    *envelope = (struct envelope){.message = {.msg_iov = &envelope->vector,
                                              .msg_iovlen = 1,
                                              .msg_control = envelope->control,
                                              .msg_controllen = sizeof envelope->control},
                                  .vector = {(void *)hello, sizeof *hello}};
}

bool hello_is_valid(const struct hello *hello, const struct job *job, int self)
{
    uint64_t size = hello->buffer_size;

    return hello->magic == HELLO_MAGIC && hello->version == WIRE_VERSION &&
           job_admits(job, hello->token) && hello->to == self && hello->from != self &&
           job_has_peer(job, hello->from) && size >= RING_MIN_BUFFER && size <= 1 << 30 &&
           (size & (size - 1)) == 0;
}

int hello_send(int socket, const struct hello *hello, const int fds[HELLO_FDS])
{
    struct envelope envelope;

    wrap(&envelope, hello);
    struct cmsghdr *header = CMSG_FIRSTHDR(&envelope.message);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(HELLO_FDS * sizeof(int));
    memcpy(CMSG_DATA(header), fds, HELLO_FDS * sizeof(int));
    return sendmsg(socket, &envelope.message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int hello_peek(int socket, struct hello *hello, int fds[HELLO_FDS])
{
    struct envelope envelope;
    size_t count = 0;

    wrap(&envelope, hello);
    ssize_t length = recvmsg(socket, &envelope.message, MSG_PEEK | MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    if (length < 0)
        return errno == EAGAIN ? -EAGAIN : -EPROTO;

    const struct cmsghdr *header = CMSG_FIRSTHDR(&envelope.message);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
        count = min_size((header->cmsg_len - CMSG_LEN(0)) / sizeof(int), HELLO_FDS);
        memcpy(fds, CMSG_DATA(header), count * sizeof(int));
    }
    if (length == sizeof *hello && count == HELLO_FDS)
        return 0;
    while (count)
        close(fds[--count]);
    return length == sizeof *hello && envelope.message.msg_flags & MSG_CTRUNC ? -EMFILE : -EPROTO;
}
