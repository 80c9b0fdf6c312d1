/* The lives of queue pairs and shared receive queues. The attributes that each change of state
 * takes are those that Linux accepts. */
#include "tests/net/fake_verbs/fabric.h"

enum {
    PLACE = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
    RETRIES = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC,
    TARGET = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER,
    PSN_MASK = 0xffffff,
};

/* By service, and the state that is entered from the one before. */
static const struct step {
    int required, optional;
} steps[][IBV_QPS_RTS + 1] = {
    [RC] = {[IBV_QPS_INIT] = {PLACE | IBV_QP_ACCESS_FLAGS, 0},
            [IBV_QPS_RTR] = {TARGET | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC,
                             IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX},
            [IBV_QPS_RTS] = {RETRIES | IBV_QP_SQ_PSN, IBV_QP_ACCESS_FLAGS | IBV_QP_MIN_RNR_TIMER}},
    [DCI] = {[IBV_QPS_INIT] = {PLACE, 0},
             [IBV_QPS_RTR] = {IBV_QP_PATH_MTU, IBV_QP_PKEY_INDEX | IBV_QP_AV},
             [IBV_QPS_RTS] = {RETRIES | IBV_QP_SQ_PSN, IBV_QP_MIN_RNR_TIMER}},
    [DCT] = {[IBV_QPS_INIT] = {PLACE | IBV_QP_ACCESS_FLAGS, 0}, [IBV_QPS_RTR] = {TARGET, 0}},
};

static const char *const service_names[] = {"RC queue pair", "DC initiator", "DC target"};

struct ibv_srq *ibv_create_srq(struct ibv_pd *pd, struct ibv_srq_init_attr *srq_init_attr)
{
    enter();
    struct ibv_srq_attr attr = srq_init_attr->attr;
    REQUIRE(attr.max_wr && attr.max_wr <= MAX_RECEIVES && attr.max_sge <= MAX_SGE,
            "an SRQ of %u entries", attr.max_wr);
    int error = refusal(__func__);
    if (error)
        return leave_with(error);

    struct srq *srq = TAKE(srqs);
    srq->ibv = (struct ibv_srq){
        .context = pd->context, .srq_context = srq_init_attr->srq_context, .pd = pd};
    srq->pd = INDEX_IN(pds, OWN(pd, ibv, pd));
    srq->attr = attr;
    srq->first = srq->count = srq->unpolled = 0;
    srq->leaky = false;
    fabric->pds[srq->pd].slot.users++;
    return leave_made(&srq->ibv);
}

int ibv_destroy_srq(struct ibv_srq *srq)
{
    enter();
    struct srq *own = OWN(srq, ibv, srq);
    free_slot(&own->slot, __func__);
    fabric->pds[own->pd].slot.users--;
    return leave(0);
}

static void count_uses(struct qp *qp, int change)
{
    fabric->pds[qp->pd].slot.users += change;
    fabric->cqs[qp->send_cq].slot.users += change;
    fabric->cqs[qp->receive_cq].slot.users += change;
    fabric->srqs[qp->srq].slot.users += change;
    counts_of(&qp->slot)->queue_pairs += change;
}

static void check_creation(const struct ibv_qp_init_attr_ex *init, enum service service)
{
    const struct ibv_qp_cap *cap = &init->cap;
    bool builds = init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;

    REQUIRE(init->comp_mask & IBV_QP_INIT_ATTR_PD, "a queue pair with no protection domain");
    REQUIRE(init->send_cq && init->recv_cq && init->send_cq->context == init->pd->context &&
                init->recv_cq->context == init->pd->context,
            "a queue pair without two CQs of its own context");
    REQUIRE(cap->max_send_wr <= MAX_SENDS && cap->max_send_sge <= MAX_SGE,
            "too large a send queue");
    REQUIRE(service != DCT || (init->srq && !builds), "a DC target needs an SRQ, and cannot send");
    REQUIRE(!init->sq_sig_all, "sq_sig_all is not modelled");
    REQUIRE(service != DCI || (builds && !cap->max_recv_wr),
            "a DC initiator needs send_ops_flags, and cannot receive");
}

static struct ibv_qp *create(struct ibv_qp_init_attr_ex *init, enum service service,
                             uint64_t dc_key, const char *call)
{
    enter();
    check_creation(init, service);
    int error = init->cap.max_inline_data > MAX_INLINE ? EINVAL : refusal(call);
    if (error)
        return leave_with(error);

    struct qp *qp = TAKE(qps);
    wire_unqueue(qp); /* if its last owner died */
    memset(&qp->ex, 0, offsetof(struct qp, requests) - offsetof(struct qp, ex));
    qp->handle = &qp->ex.qp_base;
    qp->service = service;
    qp->number = (qp->slot.lives * MAX_QPS + INDEX_IN(qps, qp)) & PSN_MASK;
    qp->ex.qp_base = (struct ibv_qp){.context = init->pd->context,
                                     .qp_context = init->qp_context,
                                     .pd = init->pd,
                                     .send_cq = init->send_cq,
                                     .recv_cq = init->recv_cq,
                                     .srq = init->srq,
                                     .qp_num = service == DCT ? 0 : qp->number,
                                     .qp_type = init->qp_type};
    qp->pd = INDEX_IN(pds, OWN(pd, ibv, init->pd));
    qp->context = INDEX_IN(contexts, OWN(context, verbs.context, init->pd->context));
    qp->send_cq = INDEX_IN(cqs, OWN(cq, ibv, init->send_cq));
    qp->receive_cq = INDEX_IN(cqs, OWN(cq, ibv, init->recv_cq));
    if (init->srq)
        qp->srq = INDEX_IN(srqs, OWN(srq, ibv, init->srq));
    qp->attr.cap = init->cap;
    qp->dc_key = dc_key;
    if (init->comp_mask & IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) {
        qp->operations = init->send_ops_flags;
        offer_builders(qp);
    }
    count_uses(qp, 1);
    counts_of(&qp->slot)->queue_pairs_made++;
    return leave_made(&qp->ex.qp_base);
}

struct ibv_qp *ibv_create_qp(struct ibv_pd *pd, struct ibv_qp_init_attr *qp_init_attr)
{
    struct ibv_qp_init_attr_ex init = {.comp_mask = IBV_QP_INIT_ATTR_PD, .pd = pd};

    memcpy(&init, qp_init_attr, offsetof(struct ibv_qp_init_attr_ex, comp_mask));
    REQUIRE(init.qp_type == IBV_QPT_RC, "queue pairs of type %d are not modelled", init.qp_type);
    return create(&init, RC, 0, __func__);
}

struct ibv_qp *fake_verbs_create_dc(struct ibv_qp_init_attr_ex *init,
                                    const struct mlx5dv_dc_init_attr *dc)
{
    REQUIRE(init->qp_type == IBV_QPT_DRIVER && dc &&
                (dc->dc_type == MLX5DV_DCTYPE_DCI || dc->dc_type == MLX5DV_DCTYPE_DCT),
            "mlx5dv_create_qp is modelled only for DC, which takes IBV_QPT_DRIVER");
    return create(init, dc->dc_type == MLX5DV_DCTYPE_DCI ? DCI : DCT, dc->dct_access_key,
                  "mlx5dv_create_qp");
}

struct ibv_qp_ex *ibv_qp_to_qp_ex(struct ibv_qp *qp)
{
    struct qp *own = OWN(qp, ex, qp);

    return own->operations ? &own->ex : NULL;
}

/* What it has not carried out is lost, with no completion. */
static void empty(struct qp *qp)
{
    wire_unqueue(qp);
    purge_completions(qp);
    retire(qp, qp->posted, false);
    qp->retired = qp->done = qp->posted = qp->built = qp->refusals = 0;
    qp->stalled_at = 0;
    fabric->srqs[qp->srq].leaky |= qp->may_receive;
    qp->may_receive = false;
}

static void take_attributes(struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
#define TAKE_IF(bit, field, most)                                                         \
    if (mask & (bit)) {                                                                   \
        REQUIRE((uint64_t)attr->field <= (most), #field " is %u", (unsigned)attr->field); \
        qp->attr.field = attr->field;                                                     \
    }
    TAKE_IF(IBV_QP_ACCESS_FLAGS, qp_access_flags, IBV_ACCESS_MW_BIND - 1)
    TAKE_IF(IBV_QP_PKEY_INDEX, pkey_index, 0)
    TAKE_IF(IBV_QP_PORT, port_num, 1)
    TAKE_IF(IBV_QP_PATH_MTU, path_mtu, fake_verbs_model.mtu)
    TAKE_IF(IBV_QP_DEST_QPN, dest_qp_num, PSN_MASK)
    TAKE_IF(IBV_QP_RQ_PSN, rq_psn, PSN_MASK)
    TAKE_IF(IBV_QP_SQ_PSN, sq_psn, PSN_MASK)
    TAKE_IF(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic, MAX_READS)
    TAKE_IF(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic, MAX_READS)
    TAKE_IF(IBV_QP_MIN_RNR_TIMER, min_rnr_timer, 31)
    TAKE_IF(IBV_QP_TIMEOUT, timeout, 31)
    TAKE_IF(IBV_QP_RETRY_CNT, retry_cnt, 7)
    TAKE_IF(IBV_QP_RNR_RETRY, rnr_retry, 7)
#undef TAKE_IF
    REQUIRE(qp->attr.port_num && (qp->attr.path_mtu || !(mask & IBV_QP_PATH_MTU)),
            "no port or MTU");
    if (mask & IBV_QP_AV)
        qp->far_device = device_at(&fabric->contexts[qp->context], &attr->ah_attr);
}

static void advance(struct qp *qp, const struct ibv_qp_attr *attr, int mask)
{
    const char *name = service_names[qp->service];
    enum ibv_qp_state state = attr->qp_state;

    REQUIRE(state == qp->state + 1 && state <= (qp->service == DCT ? IBV_QPS_RTR : IBV_QPS_RTS),
            "a %s cannot go from state %d to %d", name, qp->state, state);
    struct step step = steps[qp->service][state];
    REQUIRE((mask & ~step.optional) == step.required,
            "a %s enters state %d with the attributes %#x, not %#x", name, state, step.required,
            mask);
    take_attributes(qp, attr, mask);
    qp->state = state;
    if (state == IBV_QPS_RTR) {
        qp->ex.qp_base.qp_num = qp->number;
        qp->may_receive = qp->service != DCI;
    }
}

int ibv_modify_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, int attr_mask)
{
    enter();
    struct qp *own = OWN(qp, ex, qp);
    REQUIRE(attr_mask & IBV_QP_STATE, "ibv_modify_qp is modelled only for changes of state");
    int error = refusal(__func__);
    if (error)
        return leave(error);

    if (attr->qp_state == IBV_QPS_RESET || attr->qp_state == IBV_QPS_ERR) {
        REQUIRE(attr_mask == IBV_QP_STATE && own->service != DCT,
                "a reset or an error takes no attributes, and no DC target");
        REQUIRE(own->state != IBV_QPS_RESET || attr->qp_state == IBV_QPS_RESET,
                "a queue pair cannot go from reset to error");
    }
    if (attr->qp_state == IBV_QPS_RESET) {
        empty(own);
        own->state = IBV_QPS_RESET;
        counts_of(&own->slot)->resets++;
    } else if (attr->qp_state == IBV_QPS_ERR) {
        wire_break(own);
    } else {
        advance(own, attr, attr_mask & ~IBV_QP_STATE);
    }
    qp->state = attr->qp_state;
    return leave(0);
}

int ibv_destroy_qp(struct ibv_qp *qp)
{
    enter();
    struct qp *own = OWN(qp, ex, qp);
    empty(own);
    withdraw_events(own->context, qp);
    count_uses(own, -1);
    free_slot(&own->slot, __func__);
    return leave(0);
}
