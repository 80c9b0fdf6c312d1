/* The two engines. Each gives the result that the plain system call would have. */
#include "runtime/file_call.h"

#include <errno.h>
#include <unistd.h>

/* io_uring copies cached data inside the submit, which must not hold the loop up for long. */
enum { LONGEST_INLINE = 1024 * 1024 };

/* ---- libuv ---- */

static ssize_t call_kernel(const struct file_call *call)
{
    if (call->verb == FILE_SYNC)
        return fsync(call->fd);
    if (call->offset < 0)
        return call->verb == FILE_READ ? read(call->fd, call->data, call->length)
                                       : write(call->fd, call->data, call->length);
    return call->verb == FILE_READ ? pread(call->fd, call->data, call->length, call->offset)
                                   : pwrite(call->fd, call->data, call->length, call->offset);
}

static int run_work(struct work *work)
{
    ssize_t result;

    do
        result = call_kernel(CONTAINER_OF(work, struct file_call, work));
    while (result < 0 && errno == EINTR);
    return result < 0 ? -errno : (int)result;
}

static void on_work_done(struct work *work, int result)
{
    struct file_call *call = CONTAINER_OF(work, struct file_call, work);

    call->done(call, result);
}

static int start_on_pool(struct file_call *call)
{
    call->on_pool = true;
    call->work = (struct work){.run = run_work, .done = on_work_done};

    int status = work_queue(call->loop, &call->work);
    call->refusal = work_refusal(status);
    return status;
}

/* ---- io_uring ---- */

/* A request ends -ECANCELED or -EINTR when its thread exits or the kernel can start no worker, and
 * -EFAULT if it was waiting for a page at that exit. O_NONBLOCK can give -EAGAIN. None has had an
 * effect, so the pool finds out the real result. */
static void on_completion(struct uring_request *request, int result, unsigned flags)
{
    struct file_call *call = CONTAINER_OF(request, struct file_call, request);
    bool doubtful =
        result == -ECANCELED || result == -EINTR || result == -EFAULT || result == -EAGAIN;

    (void)flags;
    if (call->loan) {
        call->loop->pinning.lender->take_back(call);
        call->loop->counters[COUNTER_URING_FIXED_CALLS] += result >= 0;
        doubtful |=
            result == -EINVAL || result == -EOPNOTSUPP; /* perhaps only for a fixed buffer */
    }
    if (!doubtful || (result = start_on_pool(call)) < 0)
        call->done(call, result);
}

static void start_on_uring(struct file_call *call)
{
    struct uring *uring = call->loop->uring;
    struct io_uring_sqe entry = {0};

    if (call->verb == FILE_READ)
        io_uring_prep_read(&entry, call->fd, call->data, call->length, (uint64_t)call->offset);
    else if (call->verb == FILE_WRITE)
        io_uring_prep_write(&entry, call->fd, call->data, call->length, (uint64_t)call->offset);
    else
        io_uring_prep_fsync(&entry, call->fd, 0);
    if (call->loan) {
        entry.opcode = call->verb == FILE_READ ? IORING_OP_READ_FIXED : IORING_OP_WRITE_FIXED;
        entry.buf_index = call->buffer_index;
    }
    if (call->length > LONGEST_INLINE)
        entry.flags |= IOSQE_ASYNC;
    call->request = (struct uring_request){.done = on_completion};
    uring_queue(uring, &call->request, &entry);
    uring_flush(uring);
}

/* ---- Choosing ---- */

/* io_uring moves a descriptor's position without its lock, so processes that share one would
 * overwrite each other. */
int file_call_start(struct file_call *call)
{
    struct uring *uring = NULL;
    int status = call->offset < 0 ? 0 : uring_get(call->loop, &uring);

    if (status < 0)
        return status;
    if (!uring)
        return start_on_pool(call);
    if (call->length >= call->loop->settings->fixed_io_min && call->loop->pinning.lender)
        call->loop->pinning.lender->lend(call, start_on_uring);
    else
        start_on_uring(call);
    return 0;
}

bool file_call_cancel(struct file_call *call)
{
    return call->on_pool && work_cancel(&call->work);
}
