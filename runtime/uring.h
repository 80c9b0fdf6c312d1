/* A loop's io_uring, made on first use.
 *
 * The kernel finishes a request on the thread that submitted it, and cancels it when that thread
 * exits. So any request may end -ECANCELED unasked, and its owner then submits it again. */
#ifndef LEAT_RUNTIME_URING_H
#define LEAT_RUNTIME_URING_H

#include <liburing.h>

#include "runtime/loop.h"

struct uring;

struct uring_request {
    /* Runs for each completion, and must not run users' code. After the last one, which lacks
     * IORING_CQE_F_MORE, the request may be freed or prepared again. */
    void (*done)(struct uring_request *request, int result, unsigned flags);
    /* It waits for a descriptor, perhaps for ever. Such a request is cancelled when another thread
     * takes the loop, so that it depends on the old one only once more. */
    bool waits;
    struct list node;
};

/* Whether this process may use all that Leat needs of io_uring: 0, or why not. */
int uring_probe(void);

/* Gives the loop's ring, or NULL where LEAT_IO or the kernel leaves the work to libuv. It fails
 * only for want of resources, and may then be tried again. */
int uring_get(leat_loop *loop, struct uring **uring);

int uring_fd(const struct uring *uring);

/* Sends an entry, filled by one of liburing's io_uring_prep_* calls, with the next poll or flush.
 * If the kernel refuses to take it, the request ends with that error. */
void uring_queue(struct uring *uring, struct uring_request *request,
                 const struct io_uring_sqe *entry);

/* Likewise. The request still ends by its own last completion, whatever comes of this. */
void uring_cancel(struct uring *uring, struct uring_request *request);

/* The same for every request that `waits`. */
void uring_cancel_waits(struct uring *uring);

/* Hands the kernel what has been queued. It runs no `done`. */
void uring_flush(struct uring *uring);

/* Runs `done` for what has completed, outside a round. */
void uring_refresh(struct uring *uring);

/* Has the kernel pick the entry's buffer from those that the ring provides. */
void uring_select_buffer(struct io_uring_sqe *entry);

/* The buffer of a completion that has IORING_CQE_F_BUFFER. It is valid until `done` returns. */
const char *uring_buffer(const struct uring *uring, unsigned flags);

#endif
