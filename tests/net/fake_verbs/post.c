/* Posting work, by list or by builder, and what must stay true until its completion is polled. */
#include "tests/net/fake_verbs/fabric.h"

static struct request *begin(struct qp *qp, enum ibv_wr_opcode opcode, uint64_t id, unsigned flags)
{
    REQUIRE(qp->state == IBV_QPS_RTS || qp->state == IBV_QPS_ERR, "a send posted in state %d",
            qp->state);
    REQUIRE(qp->built - qp->retired < qp->attr.cap.max_send_wr,
            "a send queue of %u overran: a slot is free only once a completion has been polled",
            qp->attr.cap.max_send_wr);
    REQUIRE(opcode <= IBV_WR_RDMA_READ && opcode != IBV_WR_RDMA_WRITE_WITH_IMM,
            "opcode %d is not modelled", opcode);

    struct request *request = request_at(qp, qp->built++);
    memset(request, 0, offsetof(struct request, sges));
    request->id = id;
    request->opcode = opcode;
    request->flags = flags;
    return request;
}

static void add_inline(struct qp *qp, struct request *request, const void *data, size_t length)
{
    REQUIRE(request->opcode != IBV_WR_RDMA_READ, "an inline read");
    REQUIRE(request->length + length <= qp->attr.cap.max_inline_data, "too much inline data");
    if (length)
        memcpy(request->bytes + request->length, data, length);
    request->length += length;
    request->flags |= IBV_SEND_INLINE;
}

static void add_sge(struct qp *qp, struct request *request, struct ibv_sge sge)
{
    REQUIRE(sge.length, "an empty scatter entry, which some adapters read as 2 GiB");
    REQUIRE(request->sge_count < (int)qp->attr.cap.max_send_sge, "too many scatter entries");
    REQUIRE(sge.length <= fake_verbs_model.max_message - request->length, "too long a message");
    request->sges[request->sge_count++] = sge;
    request->length += sge.length;
    request->flags &= ~IBV_SEND_INLINE;
}

static void set_address(struct qp *qp, struct request *request, struct ibv_ah *ah, uint32_t target,
                        uint64_t key)
{
    struct ah *own = OWN(ah, ibv, ah);

    REQUIRE(ah->pd == qp->ex.qp_base.pd, "an address handle of another protection domain");
    REQUIRE(target, "a request for queue pair 0; a DC target has its number only after RTR");
    request->ah = INDEX_IN(ahs, own);
    request->ah_lives = own->slot.lives;
    request->target = target;
    request->target_key = key;
}

static int take_parcel(void)
{
    int parcel = fabric->free_parcel ? fabric->free_parcel : ++fabric->parcels_used;

    REQUIRE(parcel < MAX_PARCELS, "more than %d sends are outstanding", MAX_PARCELS);
    fabric->free_parcel = fabric->parcels[parcel].next_free;
    return parcel;
}

/* Checks the local buffers. Those of a send are copied at first, and compared at last. */
static void inspect(const struct qp *qp, const struct request *request, bool at_last)
{
    const char *when = at_last ? "before its completion" : "when it is posted";
    unsigned access = request->opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_LOCAL_WRITE : 0;
    const struct slot *ah = &fabric->ahs[request->ah].slot;
    char *copy = fabric->parcels[request->parcel].bytes;

    REQUIRE(!request->ah || (ah->owner && ah->lives == request->ah_lives),
            "an address handle is gone %s", when);
    for (int i = 0; i < request->sge_count; i++) {
        struct ibv_sge sge = request->sges[i];
        const char *bytes = (char *)translate(qp->pd, sge.lkey, sge.addr, sge.length, access);
        REQUIRE(bytes, "lkey %#x does not cover its buffer %s", sge.lkey, when);
        if (!request->parcel)
            continue;
        if (at_last)
            REQUIRE(memcmp(copy, bytes, sge.length) == 0, "a send's buffer changed %s", when);
        else
            memcpy(copy, bytes, sge.length);
        copy += sge.length;
    }
}

static void ring_doorbell(struct qp *qp)
{
    for (; qp->posted != qp->built; qp->posted++) {
        struct request *request = request_at(qp, qp->posted);
        REQUIRE(qp->service == RC || request->ah, "a request without its address");
        REQUIRE(request->opcode != IBV_WR_RDMA_READ || qp->attr.max_rd_atomic,
                "a read where max_rd_atomic is 0");
        REQUIRE(is_rdma(request) || request->length <= MAX_SEND, "so long a send is not modelled");
        request->posted_at = now();
        if (!is_rdma(request) && request->sge_count)
            request->parcel = take_parcel();
        inspect(qp, request, false);
    }
    wire_queue(qp);
}

void retire(struct qp *qp, unsigned position, bool checked)
{
    for (; qp->retired != position; qp->retired++) {
        const struct request *request = request_at(qp, qp->retired);
        if (checked)
            inspect(qp, request, true);
        if (request->parcel) {
            fabric->parcels[request->parcel].next_free = fabric->free_parcel;
            fabric->free_parcel = request->parcel;
        }
    }
}

int post_send(struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad)
{
    enter();
    struct qp *own = OWN(qp, ex, qp);
    REQUIRE(bad && !own->building && own->service == RC,
            "ibv_post_send needs bad_wr, and is not for DC or inside ibv_wr_start");
    for (; wr; wr = wr->next) {
        struct request *request = begin(own, wr->opcode, wr->wr_id, wr->send_flags);
        request->immediate = wr->imm_data;
        request->remote = wr->wr.rdma.remote_addr;
        request->rkey = wr->wr.rdma.rkey;
        REQUIRE(wr->num_sge <= (int)own->attr.cap.max_send_sge, "too many scatter entries");
        for (const struct ibv_sge *sge = wr->sg_list; sge != wr->sg_list + wr->num_sge; sge++) {
            if (wr->send_flags & IBV_SEND_INLINE)
                add_inline(own, request, (void *)sge->addr, sge->length);
            else
                add_sge(own, request, *sge);
        }
    }
    ring_doorbell(own);
    return leave(0);
}

/* ---- The builders, which hold the lock from start to completion ---- */

static struct qp *builder(struct ibv_qp_ex *ex)
{
    struct qp *qp = OWN(qp, ex, ex);

    REQUIRE(qp->building, "a builder or setter outside ibv_wr_start");
    return qp;
}

static struct request *latest(struct ibv_qp_ex *ex)
{
    struct qp *qp = builder(ex);

    REQUIRE(qp->built != qp->posted, "a setter before any builder");
    return request_at(qp, qp->built - 1);
}

static void require_data(struct qp *qp)
{
    REQUIRE(qp->built == qp->posted || latest(&qp->ex)->has_data, "a request with no data setter");
}

static struct request *with_data(struct ibv_qp_ex *ex)
{
    struct request *request = latest(ex);

    REQUIRE(!request->has_data, "two data setters for one request");
    request->has_data = true;
    return request;
}

static struct request *build(struct ibv_qp_ex *ex, enum ibv_wr_opcode opcode, uint32_t rkey,
                             uint64_t remote)
{
    struct qp *qp = builder(ex);

    REQUIRE(qp->operations & 1U << opcode, "opcode %d is not in send_ops_flags", opcode);
    require_data(qp);
    struct request *request = begin(qp, opcode, ex->wr_id, ex->wr_flags);
    request->rkey = rkey;
    request->remote = remote;
    return request;
}

static void wr_start(struct ibv_qp_ex *ex)
{
    REQUIRE(!OWN(qp, ex, ex)->building, "ibv_wr_start twice, or on two threads");
    enter();
    OWN(qp, ex, ex)->building = true;
}

static void wr_abort(struct ibv_qp_ex *ex)
{
    struct qp *qp = builder(ex);

    qp->built = qp->posted;
    qp->building = false;
    leave(0);
}

static int wr_complete(struct ibv_qp_ex *ex)
{
    require_data(builder(ex));
    ring_doorbell(builder(ex));
    wr_abort(ex);
    return 0;
}

static void wr_send(struct ibv_qp_ex *ex)
{
    build(ex, IBV_WR_SEND, 0, 0);
}

static void wr_send_imm(struct ibv_qp_ex *ex, __be32 immediate)
{
    build(ex, IBV_WR_SEND_WITH_IMM, 0, 0)->immediate = immediate;
}

static void wr_rdma_read(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote)
{
    build(ex, IBV_WR_RDMA_READ, rkey, remote);
}

static void wr_rdma_write(struct ibv_qp_ex *ex, uint32_t rkey, uint64_t remote)
{
    build(ex, IBV_WR_RDMA_WRITE, rkey, remote);
}

static void wr_set_inline_data_list(struct ibv_qp_ex *ex, size_t count,
                                    const struct ibv_data_buf *buffers)
{
    struct request *request = with_data(ex);

    for (size_t i = 0; i < count; i++)
        add_inline(builder(ex), request, buffers[i].addr, buffers[i].length);
}

static void wr_set_inline_data(struct ibv_qp_ex *ex, void *data, size_t length)
{
    wr_set_inline_data_list(ex, 1, &(struct ibv_data_buf){data, length});
}

static void wr_set_sge_list(struct ibv_qp_ex *ex, size_t count, const struct ibv_sge *sges)
{
    struct request *request = with_data(ex);

    for (size_t i = 0; i < count; i++)
        add_sge(builder(ex), request, sges[i]);
}

static void wr_set_sge(struct ibv_qp_ex *ex, uint32_t lkey, uint64_t address, uint32_t length)
{
    wr_set_sge_list(ex, 1, &(struct ibv_sge){address, length, lkey});
}

static void wr_set_dc_addr(struct mlx5dv_qp_ex *dv, struct ibv_ah *ah, uint32_t target,
                           uint64_t key)
{
    struct qp *qp = OWN(qp, dv, dv);

    REQUIRE(qp->service == DCI, "a DC address on another kind of queue pair");
    set_address(qp, latest(&qp->ex), ah, target, key);
}

void offer_builders(struct qp *qp)
{
    qp->ex = (struct ibv_qp_ex){.qp_base = qp->ex.qp_base,
                                .wr_rdma_read = wr_rdma_read,
                                .wr_rdma_write = wr_rdma_write,
                                .wr_send = wr_send,
                                .wr_send_imm = wr_send_imm,
                                .wr_set_inline_data = wr_set_inline_data,
                                .wr_set_inline_data_list = wr_set_inline_data_list,
                                .wr_set_sge = wr_set_sge,
                                .wr_set_sge_list = wr_set_sge_list,
                                .wr_start = wr_start,
                                .wr_complete = wr_complete,
                                .wr_abort = wr_abort};
    qp->dv.wr_set_dc_addr = wr_set_dc_addr;
}

/* ---- Receives ---- */

static void add_receives(struct srq *srq, const struct ibv_recv_wr *wr)
{
    for (; wr; wr = wr->next) {
        REQUIRE(srq->count + srq->unpolled < srq->attr.max_wr, "a receive queue of %u overran",
                srq->attr.max_wr);
        REQUIRE(wr->num_sge <= (int)srq->attr.max_sge, "too many scatter entries");
        struct receive *receive = &srq->entries[(srq->first + srq->count++) % srq->attr.max_wr];
        receive->id = wr->wr_id;
        receive->sge_count = wr->num_sge;
        for (int i = 0; i < wr->num_sge; i++) {
            struct ibv_sge sge = receive->sges[i] = wr->sg_list[i];
            REQUIRE(sge.length &&
                        translate(srq->pd, sge.lkey, sge.addr, sge.length, IBV_ACCESS_LOCAL_WRITE),
                    "a receive's buffer is empty, or lkey %#x does not cover it", sge.lkey);
        }
    }
    if (fabric->queued_count)
        fabric->processes[self].has_work = true;
}

int post_srq_recv(struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad)
{
    enter();
    struct srq *own = OWN(srq, ibv, srq);
    REQUIRE(bad, "no bad_wr");
    REQUIRE(!own->leaky, "an SRQ is used on after a queue pair was reset or destroyed without its "
                         "LAST_WQE_REACHED and a drain, which loses receives");
    add_receives(own, wr);
    return leave(0);
}
