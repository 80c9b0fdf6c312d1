/* A loan is a lease with the ring's domain. */
#include "mem/fixed_io.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "mem/fixed.h"
#include "mem/lease.h"

struct buffer_loan {
    struct lease lease;
    struct file_call *call;
    void (*resume)(struct file_call *call);
};

/* Only O_DIRECT pins for each call; copies to and from the page cache are slower with a fixed
 * buffer. And a read that the file cannot fill should not give the rest of its buffer pages. */
static bool pays(const struct file_call *call)
{
    int flags = fcntl(call->fd, F_GETFL);
    struct stat file;

    if (flags < 0 || !(flags & O_DIRECT))
        return false;
    return call->verb != FILE_READ ||
           (fstat(call->fd, &file) == 0 &&
            (!S_ISREG(file.st_mode) || file.st_size - call->offset >= call->length / 2));
}

static void on_lease(struct lease *lease, int status)
{
    struct buffer_loan *loan = CONTAINER_OF(lease, struct buffer_loan, lease);
    struct file_call *call = loan->call;
    void (*resume)(struct file_call *) = loan->resume;

    if (status == 0) {
        call->loan = loan;
        call->buffer_index = (uint16_t)lease->handle;
    } else {
        free(loan);
    }
    resume(call);
}

static void lend(struct file_call *call, void (*resume)(struct file_call *call))
{
    leat_loop *loop = call->loop;
    bool wanted =
        !loop->pinning.why_not_fixed && (loop->settings->fixed_io == MODE_ON || pays(call));
    struct buffer_loan *loan = wanted && fixed_domain(loop) ? malloc(sizeof *loan) : NULL;

    if (!loan) {
        resume(call);
        return;
    }
    loan->call = call;
    loan->resume = resume;

    int status =
        lease_take(&loan->lease, loop, loop->pinning.fixed, call->data, call->length, on_lease);
    if (status != LEAT_PENDING)
        on_lease(&loan->lease, status);
}

static void take_back(struct file_call *call)
{
    lease_end(&call->loan->lease);
    free(call->loan);
    call->loan = NULL;
}

const struct buffer_lender fixed_buffer_lender = {.lend = lend, .take_back = take_back};
