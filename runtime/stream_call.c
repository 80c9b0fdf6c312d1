/* Sockets take flags for all this. Other streams need more care. */
#include "runtime/stream_call.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/uio.h>

typedef ssize_t vector_call(int fd, const struct iovec *parts, int count, off_t offset, int flags);

static ssize_t with_errno(ssize_t result)
{
    return result < 0 ? -errno : result;
}

/* Named pipes and terminals lack RWF_NOWAIT, as do all pipes before Linux 6.4. They are made
 * non-blocking for the one call. */
static ssize_t without_waiting(vector_call *call, int fd, const void *data, size_t length)
{
    struct iovec part = {.iov_base = (void *)data, .iov_len = length};
    ssize_t result = with_errno(call(fd, &part, 1, -1, RWF_NOWAIT));

    if (result != -EOPNOTSUPP)
        return result;

    int flags = fcntl(fd, F_GETFL);
    bool blocks = !(flags & O_NONBLOCK);
    if (flags < 0 || (blocks && fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0))
        return -errno;
    result = with_errno(call(fd, &part, 1, -1, 0));
    if (blocks)
        fcntl(fd, F_SETFL, flags);
    return result;
}

/* The signal is held back and then taken, unless the user had one waiting already. */
static ssize_t write_without_signal(int fd, const void *data, size_t length)
{
    sigset_t broken_pipe, before, pending;

    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);

    bool was_pending = sigismember(&before, SIGPIPE) && sigpending(&pending) == 0 &&
                       sigismember(&pending, SIGPIPE);
    ssize_t result = without_waiting(pwritev2, fd, data, length);
    if (result == -EPIPE && !was_pending)
        sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return result;
}

ssize_t stream_read(int fd, bool is_socket, void *data, size_t length)
{
    return is_socket ? with_errno(recv(fd, data, length, MSG_DONTWAIT))
                     : without_waiting(preadv2, fd, data, length);
}

ssize_t stream_write(int fd, bool is_socket, const void *data, size_t length)
{
    return is_socket ? with_errno(send(fd, data, length, MSG_DONTWAIT | MSG_NOSIGNAL))
                     : write_without_signal(fd, data, length);
}
