/* The read, write and fsync futures. Each stands in a queue of its descriptor's conduit, in the
 * order submitted, and counts the bytes that it has moved in its `length`.
 *
 * A file's calls go to an engine. A stream's are made here, once it is ready for them, so nothing
 * else ever holds the buffer and a cancel is immediate. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>

#include "runtime/conduit.h"
#include "runtime/file_call.h"
#include "runtime/future.h"
#include "runtime/stream_call.h"

/* Linux moves under 2 GiB in a call. A power of two keeps the next call aligned for O_DIRECT. */
enum { LONGEST_CALL = 1 << 30 };

struct io {
    enum file_verb verb;
    int fd;
    char *data;
    size_t length;
    int64_t offset;

    struct conduit *conduit;
    struct list node;
    struct file_call *call; /* once a file's turn has come */
};

FUTURE_ARGUMENTS(io_of, struct io);

/* A stream has a queue for each direction, and a file has one. */
static struct list *queue_of(const struct io *io)
{
    return &io->conduit->queues[io->conduit->kind == CONDUIT_FILE ? 0 : io->verb];
}

static struct future *first_in(const struct list *queue)
{
    return list_empty(queue) ? NULL
                             : future_of_arguments(CONTAINER_OF(queue->next, struct io, node));
}

static char *rest_of(const struct future *future)
{
    return future->length ? io_of(future)->data + future->length : io_of(future)->data;
}

static unsigned next_length(const struct future *future)
{
    return (unsigned)min_size(io_of(future)->length - future->length, LONGEST_CALL);
}

/* In the system's words, since leat_strerror gives some statuses a meaning of its own. */
static const char *explain(enum file_verb verb, int status)
{
    static const char *const not_open[] = {
        [FILE_READ] = "the descriptor is not open for reading",
        [FILE_WRITE] = "the descriptor is not open for writing",
        [FILE_SYNC] = "the descriptor is not open",
    };

    switch (status) {
    case 0:
    case -ECANCELED:
    case -EMFILE:
        return NULL;
    case -EBADF:
        return not_open[verb];
    case -EPIPE:
        return "the other end has been closed";
    case -EINTR:
        return "cancelled or timed out when a part had been written";
    default:
        return strerrordesc_np(-status);
    }
}

static void end(struct future *future, int status)
{
    struct io *io = io_of(future);
    const char *refusal = io->call ? io->call->refusal : NULL;

    free(io->call);
    list_unlink(&io->node);
    conduit_put(io->conduit);
    future_end(future, status, refusal ? refusal : explain(io->verb, status));
}

/* ---- Streams ---- */

/* Returns the future's status. */
static int try_stream(struct future *future)
{
    const struct io *io = io_of(future);
    bool is_socket = io->conduit->kind == CONDUIT_SOCKET;
    ssize_t moved = io->verb == FILE_READ
                        ? stream_read(io->fd, is_socket, io->data, next_length(future))
                        : stream_write(io->fd, is_socket, rest_of(future), next_length(future));

    if (moved < 0)
        return moved == -EAGAIN || moved == -EINTR ? LEAT_PENDING : (int)moved;
    future->length += (size_t)moved;
    return io->verb == FILE_READ || future->length == io->length ? 0 : LEAT_PENDING;
}

static void on_stream_ready(struct conduit *conduit);

static int wait_for_stream(struct conduit *conduit)
{
    uint32_t events = (first_in(&conduit->queues[FILE_READ]) ? EPOLLIN : 0) |
                      (first_in(&conduit->queues[FILE_WRITE]) ? EPOLLOUT : 0);

    return events ? conduit_wait(conduit, events, on_stream_ready) : 0;
}

/* Ends each future in turn with `failure`, or without one, as far as the stream allows. */
static void serve_stream(struct conduit *conduit, int failure)
{
    for (size_t i = 0; i < COUNT_OF(conduit->queues); i++) {
        for (struct future *future; (future = first_in(&conduit->queues[i]));) {
            int status = failure ? failure : try_stream(future);
            if (status == LEAT_PENDING)
                break;
            end(future, status);
        }
    }
}

static void on_stream_ready(struct conduit *conduit)
{
    serve_stream(conduit, 0);

    int status = wait_for_stream(conduit);
    if (status < 0)
        serve_stream(conduit, status);
}

/* A coroutine whose stream is always ready would otherwise never let the loop run. */
static bool may_try_now(struct conduit *conduit)
{
    return !this_thread.coroutine || conduit_take_turn(conduit, on_stream_ready);
}

static void start_on_stream(struct future *future)
{
    const struct io *io = io_of(future);

    if (io->verb == FILE_READ && io->length == 0) {
        end(future, 0);
    } else if (first_in(queue_of(io)) == future && may_try_now(io->conduit)) {
        int status = try_stream(future);
        int refusal = status == LEAT_PENDING ? wait_for_stream(io->conduit) : 0;
        if (status != LEAT_PENDING || refusal < 0)
            end(future, refusal < 0 ? refusal : status);
    }
}

/* ---- Files ---- */

static void on_call_done(struct file_call *call, int result);

/* Starts the future's next call, or ends the future. */
static void call_file(struct future *future)
{
    struct io *io = io_of(future);

    if (!io->call && !(io->call = malloc(sizeof *io->call))) {
        end(future, -ENOMEM);
        return;
    }
    *io->call = (struct file_call){
        .loop = future_loop(future),
        .verb = io->verb,
        .fd = io->fd,
        .data = rest_of(future),
        .length = next_length(future),
        .offset = io->offset < 0 ? -1 : io->offset + (int64_t)future->length,
        .done = on_call_done,
        .owner = future,
    };

    int status = file_call_start(io->call);
    if (status < 0)
        end(future, status);
}

static void take_result(struct future *future, int result)
{
    const struct io *io = io_of(future);

    future->length += result > 0 ? (size_t)result : 0;
    if (result > 0 && future->length < io->length)
        call_file(future);
    else if (io->verb == FILE_READ) /* what was read is kept; the next read meets the error */
        end(future, result < 0 && !future->length ? result : 0);
    else if (result < 0)
        end(future, result);
    else
        end(future, future->length == io->length ? 0 : -ENOSPC);
}

static void on_call_done(struct file_call *call, int result)
{
    struct conduit *conduit = io_of(call->owner)->conduit;

    conduit_hold(conduit);
    take_result(call->owner, result);
    for (struct future *next; (next = first_in(&conduit->queues[0])) && !io_of(next)->call;)
        call_file(next);
    conduit_put(conduit);
}

/* One with an offset starts at once. The others wait for all that came before them. */
static void start_on_file(struct future *future)
{
    const struct io *io = io_of(future);

    if ((io->verb != FILE_SYNC && io->offset >= 0) || first_in(queue_of(io)) == future)
        call_file(future);
}

/* ---- The operations ---- */

static const char *find_bad_argument(const struct io *io)
{
    if (!io->data && io->length)
        return "the buffer is NULL";
    if (io->offset < -1)
        return "the offset is negative, and not -1";
    if (!range_fits(io->offset < 0 ? 0 : (uint64_t)io->offset, io->length, INT64_MAX))
        return "it would end past the largest offset";
    return NULL;
}

static int join_conduit(struct future *future, const char **reason)
{
    struct io *io = io_of(future);
    int status = conduit_get(future_loop(future), io->fd, &io->conduit);

    if (status < 0) {
        *reason = explain(io->verb, status);
        return status;
    }
    if (io->conduit->kind != CONDUIT_FILE && (io->verb == FILE_SYNC || io->offset > 0)) {
        conduit_put(io->conduit);
        *reason = io->verb == FILE_SYNC ? "a pipe, socket or terminal cannot be synced"
                                        : "a pipe, socket or terminal has no offsets; give -1";
        return io->verb == FILE_SYNC ? -EINVAL : -ESPIPE;
    }
    io->call = NULL;
    list_append(queue_of(io), &io->node);
    return 0;
}

static void io_start(struct future *future)
{
    const char *reason = find_bad_argument(io_of(future));
    int status = reason ? -EINVAL : join_conduit(future, &reason);

    if (status < 0)
        future_end(future, status, reason);
    else if (io_of(future)->conduit->kind == CONDUIT_FILE)
        start_on_file(future);
    else
        start_on_stream(future);
}

/* The next in the queue is never started here, so that several can be cancelled together. */
static int io_cancel(struct future *future)
{
    struct file_call *call = io_of(future)->call;
    bool untouched = future->length == 0;

    if (call)
        return untouched && file_call_cancel(call) ? 0 : -EALREADY;
    end(future, untouched ? -ECANCELED : -EINTR);
    return untouched ? 0 : -EALREADY;
}

static void io_describe(const struct future *future, char *text, size_t size)
{
    const struct io *io = io_of(future);

    if (io->verb == FILE_SYNC)
        snprintf(text, size, "of descriptor %d", io->fd);
    else if (io->offset == -1)
        snprintf(text, size, "of %zu bytes on descriptor %d", io->length, io->fd);
    else
        snprintf(text, size, "of %zu bytes at offset %" PRId64 " on descriptor %d", io->length,
                 io->offset, io->fd);
}

#define IO_OPERATION(its_name, awaited)                                                 \
    {                                                                                   \
        .name = its_name, .waits_for = awaited, .start = io_start, .cancel = io_cancel, \
        .describe = io_describe, .keeps_length = true,                                  \
    }

static const struct operation operations[] = {
    [FILE_READ] = IO_OPERATION("read", "its turn, or data"),
    [FILE_WRITE] = IO_OPERATION("write", "its turn, or the data to be taken"),
    [FILE_SYNC] = IO_OPERATION("fsync", "its turn, or the storage"),
};

static leat_future *prepare(leat_future *f, enum file_verb verb, int fd, const void *data,
                            size_t length, int64_t offset)
{
    struct future *future = future_prepare(f, &operations[verb]);

    if (future)
        *io_of(future) = (struct io){
            .verb = verb, .fd = fd, .data = (char *)data, .length = length, .offset = offset};
    return f;
}

leat_future *leat_prep_read(leat_future *f, int fd, void *data, size_t length, int64_t offset)
{
    return prepare(f, FILE_READ, fd, data, length, offset);
}

leat_future *leat_prep_write(leat_future *f, int fd, const void *data, size_t length,
                             int64_t offset)
{
    return prepare(f, FILE_WRITE, fd, data, length, offset);
}

leat_future *leat_prep_fsync(leat_future *f, int fd)
{
    return prepare(f, FILE_SYNC, fd, NULL, 0, 0);
}
