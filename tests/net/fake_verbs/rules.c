/* The double itself: it carries what is posted, and stops a program that breaks a rule. */
#include <criterion/criterion.h>
#include <errno.h>
#include <infiniband/mlx5dv.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/net/fake_verbs/fake_verbs.h"

enum { DEPTH = 4, KEY = 77, HALF = 64, SIGNALED = IBV_SEND_SIGNALED };
enum { ALL = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE };

/* Two initiators and a target on one device, with the target's receives in the second half. */
static struct ibv_context *context;
static struct ibv_comp_channel *channel;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_srq *srq;
static struct ibv_mr *mr;
static struct ibv_ah *ah;
static struct ibv_qp *initiators[2], *target;
static char bytes[2 * HALF];

static void move(struct ibv_qp *qp, enum ibv_qp_state state, int mask)
{
    struct ibv_qp_attr attr = {.qp_state = state,
                               .path_mtu = IBV_MTU_1024,
                               .qp_access_flags = ALL,
                               .dest_qp_num = qp->qp_num,
                               .ah_attr = {.dlid = 1, .port_num = 1},
                               .max_rd_atomic = 1,
                               .port_num = 1,
                               .timeout = 14,
                               .rnr_retry = 1};

    ibv_modify_qp(qp, &attr, IBV_QP_STATE | mask);
}

static struct ibv_qp *make_dc(enum mlx5dv_dc_type type)
{
    struct mlx5dv_qp_init_attr dv = {.comp_mask = MLX5DV_QP_INIT_ATTR_MASK_DC,
                                     .dc_init_attr = {.dc_type = type, .dct_access_key = KEY}};
    struct ibv_qp_init_attr_ex init = {.send_cq = cq,
                                       .recv_cq = cq,
                                       .cap = {.max_send_wr = DEPTH, .max_send_sge = 1},
                                       .qp_type = IBV_QPT_DRIVER,
                                       .comp_mask = IBV_QP_INIT_ATTR_PD,
                                       .pd = pd,
                                       .send_ops_flags =
                                           IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_RDMA_READ};

    if (type == MLX5DV_DCTYPE_DCT)
        init.srq = srq;
    else
        init.comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    return mlx5dv_create_qp(context, &init, &dv);
}

enum {
    PLACE = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
    PATH = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_MIN_RNR_TIMER,
    RETRIES = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC |
              IBV_QP_SQ_PSN,
};

static void set_up(void)
{
    struct ibv_device **devices = ibv_get_device_list(NULL);

    context = ibv_open_device(devices[0]);
    ibv_free_device_list(devices);
    pd = ibv_alloc_pd(context);
    channel = ibv_create_comp_channel(context);
    cq = ibv_create_cq(context, DEPTH, NULL, channel, 0);
    srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){.attr = {.max_wr = DEPTH, .max_sge = 1}});
    mr = ibv_reg_mr(pd, bytes, sizeof bytes, ALL);
    ah = ibv_create_ah(pd, &(struct ibv_ah_attr){.dlid = 1, .port_num = 1});
    target = make_dc(MLX5DV_DCTYPE_DCT);
    move(target, IBV_QPS_INIT, PLACE | IBV_QP_ACCESS_FLAGS);
    move(target, IBV_QPS_RTR, PATH);
    for (int i = 0; i < 2; i++) {
        initiators[i] = make_dc(MLX5DV_DCTYPE_DCI);
        move(initiators[i], IBV_QPS_INIT, PLACE);
        move(initiators[i], IBV_QPS_RTR, IBV_QP_PATH_MTU);
        move(initiators[i], IBV_QPS_RTS, RETRIES);
    }
}

static void receive(void)
{
    struct ibv_sge sge = {(uintptr_t)bytes + HALF, HALF, mr->lkey};
    struct ibv_recv_wr wr = {.sg_list = &sge, .num_sge = 1}, *bad;

    ibv_post_srq_recv(srq, &wr, &bad);
}

/* A read into the first half if there is a key, and otherwise a send from there. */
static void request(int initiator, uint64_t id, unsigned flags, uint32_t rkey, uint32_t number)
{
    struct ibv_qp_ex *ex = ibv_qp_to_qp_ex(initiators[initiator]);

    ibv_wr_start(ex);
    ex->wr_id = id;
    ex->wr_flags = flags;
    if (rkey)
        ibv_wr_rdma_read(ex, rkey, (uintptr_t)bytes + HALF);
    else
        ibv_wr_send(ex);
    if (ah)
        mlx5dv_wr_set_dc_addr(mlx5dv_qp_ex_from_ibv_qp_ex(ex), ah, number, KEY);
    ibv_wr_set_sge(ex, mr->lkey, (uintptr_t)bytes, HALF);
    ibv_wr_complete(ex);
}

static struct ibv_wc next(void)
{
    struct ibv_wc wc;

    while (!ibv_poll_cq(cq, 1, &wc))
        continue;
    return wc;
}

static void await_event(void)
{
    cr_assert_eq(poll(&(struct pollfd){.fd = channel->fd, .events = POLLIN}, 1, -1), 1);
}

Test(double, delivers_and_notifies_with_no_polling, .init = set_up)
{
    strcpy(bytes, "hello");
    receive();
    ibv_req_notify_cq(cq, 0);
    request(0, 1, 0, 0, target->qp_num);
    await_event();
    cr_assert_eq(next().opcode, IBV_WC_RECV);
    cr_assert_str_eq(bytes + HALF, "hello");
}

Test(double, flushes_a_whole_initiator_behind_a_bad_key_and_no_other, .init = set_up)
{
    request(0, 1, 0, mr->rkey + 2, target->qp_num);
    request(0, 2, 0, mr->rkey, target->qp_num);
    struct ibv_wc failed = next(), flushed = next();
    cr_assert(failed.wr_id == 1 && failed.status == IBV_WC_REM_ACCESS_ERR);
    cr_assert_neq(failed.opcode, IBV_WC_RDMA_READ);
    cr_assert(flushed.wr_id == 2 && flushed.status == IBV_WC_WR_FLUSH_ERR);
    request(1, 3, SIGNALED, mr->rkey, target->qp_num);
    cr_assert_eq(next().status, IBV_WC_SUCCESS);
}

Test(double, lets_one_initiator_overtake_another, .init = set_up)
{
    for (bool overtaken = false; !overtaken; next()) {
        request(0, 0, SIGNALED, mr->rkey, target->qp_num);
        request(1, 1, SIGNALED, mr->rkey, target->qp_num);
        overtaken = next().wr_id == 1;
    }
}

Test(double, gives_up_on_a_target_that_is_not_ready_or_is_gone, .init = set_up)
{
    uint32_t number = target->qp_num;

    request(0, 1, 0, 0, number);
    cr_assert_eq(next().status, IBV_WC_RNR_RETRY_EXC_ERR);
    cr_assert_eq(fake_verbs_count().not_ready, 1);
    ibv_destroy_qp(target);
    request(1, 1, 0, 0, number);
    cr_assert_eq(next().status, IBV_WC_RETRY_EXC_ERR);
}

Test(double, limits_locked_memory_but_not_paging, .init = set_up)
{
    fake_verbs_model.locked_limit = fake_verbs_count().pinned_bytes;
    cr_assert(!ibv_reg_mr(pd, bytes, 1, ALL) && errno == ENOMEM);
    cr_assert(ibv_reg_mr(pd, bytes, 1, ALL | IBV_ACCESS_ON_DEMAND));
}

#define BREACH(name, text)         \
    static void name(void);        \
    Test(breach, name)             \
    {                              \
        expect_breach(name, text); \
    }                              \
    static void name(void)

static void expect_breach(void (*deed)(void), const char *text)
{
    char said[512] = "";
    int ends[2], status;

    cr_assert_eq(pipe(ends), 0);
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        dup2(ends[1], STDERR_FILENO);
        set_up();
        deed();
        _exit(0);
    }
    close(ends[1]);
    cr_assert_eq(waitpid(child, &status, 0), child);
    cr_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT, "status %#x", status);
    cr_assert(read(ends[0], said, sizeof said - 1) > 0 && strstr(said, text), "it said: %s", said);
}

BREACH(a_skipped_state, "cannot go from state")
{
    move(make_dc(MLX5DV_DCTYPE_DCI), IBV_QPS_RTR, IBV_QP_PATH_MTU);
}

BREACH(an_attribute_of_rc_on_an_initiator, "with the attributes")
{
    move(make_dc(MLX5DV_DCTYPE_DCI), IBV_QPS_INIT, PLACE | IBV_QP_ACCESS_FLAGS);
}

BREACH(a_targets_number_before_rtr, "only after RTR")
{
    request(0, 0, 0, 0, make_dc(MLX5DV_DCTYPE_DCT)->qp_num);
}

BREACH(a_request_with_no_address, "without its address")
{
    ah = NULL;
    request(0, 0, 0, 0, target->qp_num);
}

BREACH(an_address_handle_destroyed_early, "address handle")
{
    request(0, 0, SIGNALED, mr->rkey, target->qp_num);
    ibv_destroy_ah(ah);
    next();
}

BREACH(a_buffer_changed_early, "changed before its completion")
{
    receive();
    request(0, 0, SIGNALED, 0, target->qp_num);
    bytes[0]++;
    next();
    next();
}

BREACH(no_request_signalled, "send queue of 4 overran")
{
    for (int i = 0; i <= DEPTH; i++)
        request(0, 0, 0, mr->rkey, target->qp_num);
}

BREACH(too_many_completions, "CQ of 4 entries overran")
{
    for (int i = 0; i <= DEPTH; i++)
        request(i % 2, 0, SIGNALED, mr->rkey, target->qp_num);
    ibv_req_notify_cq(cq, 0);
}

BREACH(a_cq_destroyed_before_its_queue_pairs, "depend on it")
{
    ibv_destroy_cq(cq);
}

BREACH(an_event_left_unacknowledged, "unacknowledged")
{
    void *unused;

    ibv_req_notify_cq(cq, 0);
    request(0, 0, SIGNALED, mr->rkey, target->qp_num);
    ibv_get_cq_event(channel, &cq, &unused);
    ibv_destroy_qp(initiators[0]);
    ibv_destroy_qp(initiators[1]);
    ibv_destroy_qp(target);
    ibv_destroy_cq(cq);
}

BREACH(a_receiving_queue_pair_dropped_undrained, "LAST_WQE_REACHED")
{
    ibv_destroy_qp(target);
    receive();
}
