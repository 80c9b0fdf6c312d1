/* Carrying out requests. One queue pair's go in order; different ones are served newest first, and
 * a poll leaves some for later, so nothing else about their order can be relied on. */
#include <sys/uio.h>

#include "tests/net/fake_verbs/fabric.h"
#include "tests/support/random.h"

/* Besides a completion's status. */
enum { STALLED = -1 };
/* What will never answer is given up sooner than the queue pair's timeout says. */
enum { BRIEF_NS = 2000000, TIMEOUT_UNIT_NS = 4096, FOR_EVER = 7 };

/* For how long a poll may leave a request alone. */
enum { LEISURE_NS = 200000 };

/* Bytes in some process. */
struct extent {
    int process, count;
    struct iovec parts[MAX_SGE];
};

static struct process *process_of(const struct qp *qp)
{
    return &fabric->processes[qp->slot.owner];
}

static int device_of(const struct qp *qp)
{
    return fabric->contexts[qp->context].device;
}

static bool is_alive(struct process *process)
{
    char byte;

    if (process != &fabric->processes[self] && !process->dead)
        process->dead = process_vm_readv(process->pid, &(struct iovec){&byte, 1}, 1,
                                         &(struct iovec){(void *)process->probe, 1}, 1, 0) != 1;
    return !process->dead;
}

/* One of the two is in this process. */
static bool copy(const struct extent *to, const struct extent *from, size_t length)
{
    ssize_t copied = to->process == self
                         ? process_vm_readv(fabric->processes[from->process].pid, to->parts,
                                            to->count, from->parts, from->count, 0)
                         : process_vm_writev(fabric->processes[to->process].pid, from->parts,
                                             from->count, to->parts, to->count, 0);

    REQUIRE(copied >= 0 || errno == EFAULT || errno == ESRCH, "cannot reach a peer's memory: %s",
            strerror(errno));
    return copied == (ssize_t)length;
}

static void check_paging(const struct qp *qp, uint32_t key)
{
    REQUIRE(!(mr_with(key)->access & IBV_ACCESS_ON_DEMAND) || qp->service == RC ||
                !fake_verbs_model.no_dc_paging,
            "on-demand paging on a transport that lacks it");
}

/* Returns the length. */
static size_t gather(struct extent *extent, const struct qp *qp, int pd, const struct ibv_sge *sges,
                     int count)
{
    size_t length = 0;

    *extent = (struct extent){.process = qp->slot.owner, .count = count};
    for (int i = 0; i < count; i++) {
        uint64_t bytes = translate(pd, sges[i].lkey, sges[i].addr, sges[i].length, 0);
        REQUIRE(bytes, "a buffer was deregistered while its request was outstanding");
        check_paging(qp, sges[i].lkey);
        extent->parts[i] = (struct iovec){(void *)bytes, sges[i].length};
        length += sges[i].length;
    }
    return length;
}

static struct extent local_side(const struct qp *qp, struct request *request)
{
    struct extent extent = {self, 1, {{request->bytes, request->length}}};

    if (request->parcel)
        extent.parts[0].iov_base = fabric->parcels[request->parcel].bytes;
    else if (request->sge_count)
        gather(&extent, qp, qp->pd, request->sges, request->sge_count);
    return extent;
}

static void finish_request(struct qp *qp, enum ibv_wc_status status)
{
    const struct request *request = request_at(qp, qp->done);
    struct completion completion = {
        .wc = {.wr_id = request->id, .status = status, .qp_num = qp->number},
        .qp = INDEX_IN(qps, qp),
        .of_send = true,
        .retires = qp->done + 1};

    if (request->opcode == IBV_WR_RDMA_READ) {
        completion.wc.opcode = IBV_WC_RDMA_READ;
        completion.wc.byte_len = request->length;
    } else if (is_rdma(request)) {
        completion.wc.opcode = IBV_WC_RDMA_WRITE;
    }
    qp->done++;
    qp->stalled_at = qp->refusals = 0;
    if (status != IBV_WC_SUCCESS || request->flags & IBV_SEND_SIGNALED)
        complete(qp->send_cq, completion);
}

static void finish_receive(struct qp *qp, struct ibv_wc wc)
{
    struct srq *srq = &fabric->srqs[qp->srq];

    wc.wr_id = srq->entries[srq->first].id;
    wc.qp_num = qp->number;
    srq->first = (srq->first + 1) % srq->attr.max_wr;
    srq->count--;
    srq->unpolled++;
    complete(qp->receive_cq, (struct completion){.wc = wc, .qp = INDEX_IN(qps, qp)});
}

static void raise_on(struct qp *qp, enum ibv_event_type type)
{
    raise_event(qp->context,
                (struct ibv_async_event){.element.qp = qp->handle, .event_type = type});
}

void wire_break(struct qp *qp)
{
    if (qp->state != IBV_QPS_ERR && qp->ex.qp_base.srq)
        raise_on(qp, IBV_EVENT_QP_LAST_WQE_REACHED);
    qp->state = IBV_QPS_ERR;
    if (qp->done != qp->posted)
        wire_queue(qp);
}

/* An RC responder breaks along with the requester. A DC target serves others too, and goes on. */
static int refuse(struct qp *target, enum ibv_wc_status status)
{
    if (target->service == RC) {
        raise_on(target,
                 status == IBV_WC_REM_ACCESS_ERR ? IBV_EVENT_QP_ACCESS_ERR : IBV_EVENT_QP_REQ_ERR);
        wire_break(target);
    }
    return status;
}

static int unanswered(struct qp *qp, bool may_answer)
{
    int64_t patience = ((int64_t)TIMEOUT_UNIT_NS << qp->attr.timeout) * (qp->attr.retry_cnt + 1);

    if (!qp->stalled_at)
        qp->stalled_at = now();
    if (!qp->attr.timeout || now() - qp->stalled_at < (may_answer ? patience : BRIEF_NS))
        return STALLED;
    return IBV_WC_RETRY_EXC_ERR;
}

static int not_ready(struct qp *qp, struct qp *target, enum pace pace)
{
    if (!is_alive(process_of(target)))
        return unanswered(qp, false);
    if (!qp->refusals || pace == RETRY)
        counts_of(&qp->slot)->not_ready += qp->refusals++ == 0;
    return qp->attr.rnr_retry == FOR_EVER || qp->refusals <= qp->attr.rnr_retry
               ? STALLED
               : IBV_WC_RNR_RETRY_EXC_ERR;
}

static int deliver(struct qp *qp, struct request *request, struct qp *target, enum pace pace)
{
    struct srq *srq = &fabric->srqs[target->srq];
    const struct receive *receive = &srq->entries[srq->first];
    struct extent to, from = local_side(qp, request);
    struct ibv_wc wc = {.opcode = IBV_WC_RECV, .byte_len = request->length};

    if (request->delivered)
        return IBV_WC_RETRY_EXC_ERR; /* a card never delivers twice */
    if (!srq->count)
        return not_ready(qp, target, pace);
    if (gather(&to, target, srq->pd, receive->sges, receive->sge_count) < request->length) {
        finish_receive(target, (struct ibv_wc){.status = IBV_WC_LOC_LEN_ERR});
        return refuse(target, IBV_WC_REM_INV_REQ_ERR);
    }
    if (!request->length || !copy(&to, &from, request->length)) {
        if (!is_alive(process_of(target)))
            return unanswered(qp, false);
        REQUIRE(!request->length, "the buffer of a receive has been unmapped");
    }
    if (request->opcode == IBV_WR_SEND_WITH_IMM) {
        wc.wc_flags = IBV_WC_WITH_IMM;
        wc.imm_data = request->immediate;
    }
    request->delivered = true;
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    finish_receive(target, wc);
    return IBV_WC_SUCCESS;
}

static int access_memory(struct qp *qp, struct request *request, struct qp *target)
{
    bool reads = request->opcode == IBV_WR_RDMA_READ;
    unsigned access = reads ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
    uint64_t bytes = translate(target->pd, request->rkey, request->remote, request->length, access);
    struct extent near = local_side(qp, request);
    struct extent far = {target->slot.owner, 1, {{(void *)bytes, request->length}}};
    bool allowed = target->attr.qp_access_flags & access &&
                   (!reads || target->service == DCT || target->attr.max_dest_rd_atomic);

    if (allowed && bytes && request->length) {
        check_paging(target, request->rkey);
        if (reads ? copy(&near, &far, request->length) : copy(&far, &near, request->length)) {
            counts_of(&qp->slot)->rdma_bytes[device_of(qp)] += request->length;
            return IBV_WC_SUCCESS;
        }
    }
    if (!is_alive(process_of(qp)))
        return IBV_WC_WR_FLUSH_ERR;
    if (!is_alive(process_of(target)))
        return unanswered(qp, false);
    if (!allowed)
        return refuse(target, IBV_WC_REM_INV_REQ_ERR);
    return request->length ? refuse(target, IBV_WC_REM_ACCESS_ERR) : IBV_WC_SUCCESS;
}

/* The queue pair that the next request names, or NULL if there is no way to such a one. */
static struct qp *target_of(struct qp *qp)
{
    const struct request *request = request_at(qp, qp->done);
    uint32_t number = qp->service == RC ? qp->attr.dest_qp_num : request->target;
    int device = qp->service == RC ? qp->far_device : fabric->ahs[request->ah].device;
    struct qp *target = &fabric->qps[number % MAX_QPS];

    if (!target->slot.owner || target->number != number || device_of(target) != device ||
        target->service != (qp->service == DCI ? DCT : RC) ||
        process_of(target)->port_down[device] || process_of(qp)->port_down[device_of(qp)])
        return NULL;
    return target;
}

static bool listens_to(const struct qp *target, const struct qp *qp, const struct request *request)
{
    if (target->state != IBV_QPS_RTR && target->state != IBV_QPS_RTS)
        return false;
    if (qp->service == RC)
        return target->attr.dest_qp_num == qp->number && target->far_device == device_of(qp) &&
               target->attr.rq_psn == qp->attr.sq_psn;
    return request->target_key == target->dc_key;
}

static int injected(struct qp *qp, const struct request *request)
{
    struct fake_verbs_fault *fault = &process_of(qp)->fault;
    enum ibv_wc_status status = fault->status;

    if (!status || fault->rdma != is_rdma(request) || fault->spared-- > 0)
        return IBV_WC_SUCCESS;
    fault->status = IBV_WC_SUCCESS;
    return status;
}

static int carry_out(struct qp *qp, struct qp *target, enum pace pace)
{
    struct request *request = request_at(qp, qp->done);
    const struct slot *ah = &fabric->ahs[request->ah].slot;

    if (qp->state == IBV_QPS_ERR)
        return IBV_WC_WR_FLUSH_ERR;
    REQUIRE(!request->ah || (ah->owner && ah->lives == request->ah_lives),
            "an address handle was destroyed while its request was outstanding");
    if (!target || !listens_to(target, qp, request))
        return unanswered(qp,
                          target && target->state < IBV_QPS_RTR && is_alive(process_of(target)));
    if (process_of(target)->held && is_alive(process_of(target)))
        return STALLED;
    REQUIRE(target->attr.path_mtu == qp->attr.path_mtu, "the path MTUs differ");

    int status = injected(qp, request);
    if (status == IBV_WC_SUCCESS)
        status = is_rdma(request) ? access_memory(qp, request, target)
                                  : deliver(qp, request, target, pace);
    if (status == IBV_WC_SUCCESS && qp->service == RC)
        target->attr.rq_psn = ++qp->attr.sq_psn;
    return status;
}

/* Only the two ends take part, so that a third process's death cannot catch a request halfway. */
static bool run_queue_pair(struct qp *qp, enum pace pace)
{
    while (qp->done != qp->posted) {
        struct qp *target = target_of(qp);
        if (qp->slot.owner != self && (!target || target->slot.owner != self))
            return false;
        if (pace == LAZY && random_below(&fabric->random, 4) == 0 &&
            now() - request_at(qp, qp->done)->posted_at < LEISURE_NS) {
            fabric->processes[self].has_work = true;
            return true;
        }
        int status = carry_out(qp, target, pace);
        if (status == STALLED)
            return true;
        finish_request(qp, status);
        if (status != IBV_WC_SUCCESS && qp->state != IBV_QPS_ERR)
            wire_break(qp);
    }
    wire_unqueue(qp);
    return false;
}

bool wire_run(enum pace pace)
{
    bool left = false;

    fabric->processes[self].has_work = false;
    for (int i = fabric->queued_count - 1; i >= 0; i--)
        left |= run_queue_pair(&fabric->qps[fabric->queued[i]], pace);
    return left;
}

void wire_queue(struct qp *qp)
{
    if (qp->done == qp->posted)
        return;
    if (!qp->queued)
        fabric->queued[fabric->queued_count++] = INDEX_IN(qps, qp);
    qp->queued = true;

    struct qp *target = target_of(qp);
    process_of(qp)->has_work = true;
    if (!process_of(qp)->ticking)
        adapter_wake(qp->slot.owner);
    if (!target)
        return;
    process_of(target)->has_work = true;
    if (fabric->cqs[target->receive_cq].armed)
        adapter_wake(target->slot.owner);
}

void wire_unqueue(struct qp *qp)
{
    int kept = 0;

    if (!qp->queued)
        return;
    qp->queued = false;
    for (int i = 0; i < fabric->queued_count; i++)
        if (fabric->queued[i] != INDEX_IN(qps, qp))
            fabric->queued[kept++] = fabric->queued[i];
    fabric->queued_count = kept;
}
