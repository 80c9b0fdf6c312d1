/* The ring as a source. Completions interrupt nobody: the kernel raises a flag, which an idle poll
 * reads from memory, and does the work at the thread's next system call. */
#include "runtime/uring.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/descriptor.h"
#include "runtime/sanitizer.h"

enum { SUBMISSIONS = 64, COMPLETIONS = 512 };
enum { BUFFER_GROUP = 0, BUFFERS = 64, BUFFER_SIZE = 36 * 1024, BUFFER_LIST_SIZE = 64 * 1024 };
#define BUFFER_AREA_SIZE (BUFFER_LIST_SIZE + (size_t)BUFFERS * BUFFER_SIZE)

enum { QUIET_POLLS_TO_REST = 4096 };
#define DRAIN_PATIENCE (2 * SECOND)

struct uring {
    struct source source;
    struct io_uring ring;
    const struct thread *submitter; /* the last thread to poll or submit */
    unsigned quiet_polls;
    leat_loop *loop;
    struct list requests; /* that the kernel has or will get */
    struct list refused;
    int refusal;
    struct io_uring_buf_ring *buffer_list; /* the buffers follow it */
};

static char *buffer_at(const struct uring *uring, unsigned index)
{
    return (char *)uring->buffer_list + BUFFER_LIST_SIZE + (size_t)index * BUFFER_SIZE;
}

static void provide_buffer(struct uring *uring, unsigned index)
{
    io_uring_buf_ring_add(uring->buffer_list, buffer_at(uring, index), BUFFER_SIZE,
                          (unsigned short)index, BUFFERS - 1, 0);
    io_uring_buf_ring_advance(uring->buffer_list, 1);
}

const char *uring_buffer(const struct uring *uring, unsigned flags)
{
    return buffer_at(uring, flags >> IORING_CQE_BUFFER_SHIFT);
}

void uring_select_buffer(struct io_uring_sqe *entry)
{
    entry->flags |= IOSQE_BUFFER_SELECT;
    entry->buf_group = BUFFER_GROUP;
}

int uring_fd(const struct uring *uring)
{
    return uring->ring.ring_fd;
}

/* ---- Submitting ---- */

static void take_back_entries(struct uring *uring, int status)
{
    struct io_uring_sq *queue = &uring->ring.sq;
    unsigned head = *queue->khead;

    for (unsigned at = head; at != queue->sqe_tail; at++) {
        struct uring_request *request =
            (void *)(uintptr_t)queue->sqes[at & queue->ring_mask].user_data;
        if (request) {
            list_remove(&request->node);
            list_append(&uring->refused, &request->node);
        }
    }
    *queue->ktail = queue->sqe_head = queue->sqe_tail = head;
    uring->refusal = status;
}

void uring_flush(struct uring *uring)
{
    while (io_uring_sq_ready(&uring->ring)) {
        int taken = io_uring_submit(&uring->ring);
        uring->loop->counters[COUNTER_URING_ENTERS]++;
        if (taken <= 0 && taken != -EINTR)
            take_back_entries(uring, taken && taken != -EAGAIN ? taken : -ENOMEM);
    }
}

static void stir(struct uring *uring)
{
    uring->quiet_polls = 0;
    source_rest(uring->loop, &uring->source, false);
}

static void push(struct uring *uring, const struct io_uring_sqe *entry,
                 struct uring_request *request)
{
    if (!io_uring_sq_space_left(&uring->ring))
        uring_flush(uring);

    struct io_uring_sqe *slot = io_uring_get_sqe(&uring->ring);
    *slot = *entry;
    io_uring_sqe_set_data(slot, request);
    stir(uring);
}

void uring_cancel(struct uring *uring, struct uring_request *request)
{
    struct io_uring_sqe entry;

    io_uring_prep_cancel(&entry, request, 0);
    push(uring, &entry, NULL);
}

void uring_cancel_waits(struct uring *uring)
{
    struct list kept;

    /* A refused flush moves requests off the list, so it cannot be walked in place. */
    list_init(&kept);
    for (struct list *node; (node = list_pop(&uring->requests));) {
        struct uring_request *request = CONTAINER_OF(node, struct uring_request, node);
        list_append(&kept, node);
        if (request->waits)
            uring_cancel(uring, request);
    }
    for (struct list *node; (node = list_pop(&kept));)
        list_append(&uring->requests, node);
}

static COLD void take_over(struct uring *uring)
{
    uring->submitter = &this_thread;
    uring_cancel_waits(uring);
}

void uring_queue(struct uring *uring, struct uring_request *request,
                 const struct io_uring_sqe *entry)
{
    if (unlikely(uring->submitter != &this_thread))
        take_over(uring);
    push(uring, entry, request);
    list_append(&uring->requests, &request->node);
}

/* ---- Completing ---- */

static bool kernel_has_work(const struct uring *uring)
{
    return IO_URING_READ_ONCE(*uring->ring.sq.kflags) & (IORING_SQ_TASKRUN | IORING_SQ_CQ_OVERFLOW);
}

static bool has_work(const struct uring *uring)
{
    return kernel_has_work(uring) || io_uring_cq_ready(&uring->ring) ||
           uring->ring.sq.sqe_head != uring->ring.sq.sqe_tail || uring->submitter != &this_thread ||
           !list_empty(&uring->refused);
}

static void complete(struct uring *uring, struct uring_request *request, int result, unsigned flags)
{
    if (!(flags & IORING_CQE_F_MORE))
        list_remove(&request->node);
    request->done(request, result, flags);
    if (flags & IORING_CQE_F_BUFFER)
        provide_buffer(uring, flags >> IORING_CQE_BUFFER_SHIFT);
}

static NOINLINE int work(struct uring *uring, int budget)
{
    struct io_uring *ring = &uring->ring;
    int did = 0;

    stir(uring);
    if (uring->submitter != &this_thread)
        take_over(uring);
    uring_flush(uring);
    if (kernel_has_work(uring)) {
        io_uring_get_events(ring);
        uring->loop->counters[COUNTER_URING_ENTERS]++;
    }
    while (did < budget && io_uring_cq_ready(ring)) {
        struct io_uring_cqe completion = ring->cq.cqes[*ring->cq.khead & ring->cq.ring_mask];
        io_uring_cq_advance(ring, 1);
        if (!completion.user_data)
            continue;
        complete(uring, io_uring_cqe_get_data(&completion), completion.res, completion.flags);
        did++;
    }
    for (; did < budget && !list_empty(&uring->refused); did++)
        complete(uring, CONTAINER_OF(uring->refused.next, struct uring_request, node),
                 uring->refusal, 0);
    return did;
}

static int uring_poll(struct source *source, int budget)
{
    struct uring *uring = CONTAINER_OF(source, struct uring, source);

    if (unlikely(has_work(uring)))
        return work(uring, budget);
    if (unlikely(++uring->quiet_polls == QUIET_POLLS_TO_REST))
        source_rest(uring->loop, source, true);
    return 0;
}

void uring_refresh(struct uring *uring)
{
    uring_poll(&uring->source, LOOP_BUDGET);
}

/* The ring's descriptor is readable while there are completions. */
static bool uring_arm(struct source *source)
{
    return !has_work(CONTAINER_OF(source, struct uring, source));
}

/* ---- Opening and closing ---- */

static void close_ring(struct uring *uring)
{
    descriptor_disown(uring->ring.ring_fd);
    io_uring_queue_exit(&uring->ring);
    if (uring->buffer_list)
        munmap(uring->buffer_list, BUFFER_AREA_SIZE);
}

/* What is left has been cancelled by its owner, who frees it when it ends. */
static void uring_destroy(struct source *source)
{
    struct uring *uring = CONTAINER_OF(source, struct uring, source);
    struct __kernel_timespec nap = {.tv_nsec = MILLISECOND};
    int64_t deadline = clock_after(DRAIN_PATIENCE);
    struct io_uring_cqe *completion;

    while ((work(uring, LOOP_BUDGET) || !list_empty(&uring->requests)) && clock_now() < deadline)
        if (!list_empty(&uring->requests))
            io_uring_wait_cqe_timeout(&uring->ring, &completion, &nap);
    if (!list_empty(&uring->requests))
        uring->buffer_list = NULL; /* the kernel may yet write there */
    close_ring(uring);
    free(uring);
}

static const struct source_ops uring_ops = {
    .poll = uring_poll,
    .arm = uring_arm,
    .destroy = uring_destroy,
};

static int provide_buffers(struct uring *uring)
{
    void *area =
        mmap(NULL, BUFFER_AREA_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct io_uring_buf_reg list = {
        .ring_addr = (uintptr_t)area, .ring_entries = BUFFERS, .bgid = BUFFER_GROUP};

    if (area == MAP_FAILED)
        return -ENOMEM;
    madvise(area, BUFFER_AREA_SIZE, MADV_DONTFORK);
    uring->buffer_list = area;
    for (unsigned index = 0; index < BUFFERS; index++)
        provide_buffer(uring, index);
    return io_uring_register_buf_ring(&uring->ring, &list, 0);
}

/* Multishot receive cannot be asked about, but it came in Linux 6.0 with this operation. */
static int check_kernel(struct uring *uring)
{
    struct io_uring_probe *probe = io_uring_get_probe_ring(&uring->ring);
    bool recent = probe && io_uring_opcode_supported(probe, IORING_OP_SEND_ZC);

    if (probe)
        io_uring_free_probe(probe);
    return recent ? io_uring_get_events(&uring->ring) : -ENOSYS;
}

/* ASan does not see liburing map it, and in a forked child it may lie where a pool was. */
static void unpoison(const struct io_uring *ring, unsigned entries)
{
    asan_unpoison(ring->sq.ring_ptr, ring->sq.ring_sz);
    asan_unpoison(ring->cq.ring_ptr, ring->cq.ring_sz);
    asan_unpoison(ring->sq.sqes, entries * sizeof *ring->sq.sqes);
}

static int open_ring(struct uring *uring)
{
    struct io_uring_params parameters = {.flags = IORING_SETUP_CQSIZE | IORING_SETUP_SUBMIT_ALL |
                                                  IORING_SETUP_COOP_TASKRUN |
                                                  IORING_SETUP_TASKRUN_FLAG,
                                         .cq_entries = COMPLETIONS};

    /* A mapping left in a child would keep the ring, and so its sockets, open. */
    descriptor_begin();
    int status = io_uring_queue_init_params(SUBMISSIONS, &uring->ring, &parameters);
    if (status == 0) {
        io_uring_ring_dontfork(&uring->ring);
        unpoison(&uring->ring, parameters.sq_entries);
    }
    errno = -status;
    status = descriptor_adopt(status == 0 ? uring->ring.ring_fd : -1);
    if (status < 0)
        return status == -EINVAL ? -ENOSYS : status;
    status = provide_buffers(uring);
    if (status == 0)
        status = check_kernel(uring);
    if (status < 0)
        close_ring(uring);
    return status;
}

int uring_probe(void)
{
    struct uring uring = {0};
    int status = open_ring(&uring);

    if (status == 0)
        close_ring(&uring);
    return status;
}

static int create(leat_loop *loop)
{
    struct uring *uring = calloc(1, sizeof *uring);
    int status = uring ? open_ring(uring) : -ENOMEM;

    if (status < 0)
        goto free_uring;
    status = watch_add(loop, uring->ring.ring_fd, NULL);
    if (status < 0)
        goto close;
    uring->loop = loop;
    uring->submitter = &this_thread;
    list_init(&uring->requests);
    list_init(&uring->refused);
    source_add(loop, &uring->source, &uring_ops);
    loop->uring = uring;
    return 0;

close:
    close_ring(uring);
free_uring:
    free(uring);
    return status;
}

int uring_get(leat_loop *loop, struct uring **uring)
{
    uint64_t choice = loop->settings->io;
    int status = loop->uring || loop->uring_denied || choice == IO_UV ? 0 : create(loop);

    /* Even -ENOMEM is likely to last: rings count against the locked-memory limit. */
    if (status < 0 && status != -EMFILE && status != -ENFILE && choice == IO_AUTO) {
        log_write(&loop->log, LOG_INFO, "io_uring cannot be used, so libuv is: %s",
                  strerrordesc_np(-status));
        loop->uring_denied = true;
        status = 0;
    }
    *uring = loop->uring;
    return status;
}
