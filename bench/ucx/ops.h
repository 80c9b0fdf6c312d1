/* The timed operations of bench/backend.h, on UCX's own tag and RMA interfaces. */
#ifndef LEAT_BENCH_UCX_OPS_H
#define LEAT_BENCH_UCX_OPS_H

#include <ucp/api/ucp.h>

#include "bench/fail.h"

/* A request, or NULL for an operation that ended at once. */
typedef ucs_status_ptr_t backend_op;

/* Memory that UCX has allocated or registered. */
struct mapping {
    void *data;
    size_t size;
    ucp_mem_h handle;
};

extern struct backend {
    ucp_worker_h worker;
    ucp_ep_h endpoint;
    struct mapping pool;
    uint64_t peer_address;
    ucp_rkey_h peer_key;
} backend;

#define EXACT_TAG UINT64_MAX

static inline void require(ucs_status_t status, const char *what)
{
    if (status != UCS_OK)
        fail("%s: %s", what, ucs_status_string(status));
}

static inline void wait_for(backend_op op, const char *what)
{
    if (!UCS_PTR_IS_PTR(op)) {
        require(UCS_PTR_STATUS(op), what);
        return;
    }
    ucs_status_t status;
    while ((status = ucp_request_check_status(op)) == UCS_INPROGRESS)
        ucp_worker_progress(backend.worker);
    ucp_request_free(op);
    require(status, what);
}

/* The handle of pool memory spares UCX a look-up. */
static inline void describe(ucp_request_param_t *param, const void *data, uint32_t flags)
{
    param->op_attr_mask = flags;
    if ((uintptr_t)data - (uintptr_t)backend.pool.data < backend.pool.size) {
        param->op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
        param->memh = backend.pool.handle;
    }
}

static inline void backend_start_send(backend_op *op, int tag, const void *data, size_t size)
{
    ucp_request_param_t param;
    /* This keeps messages under 256 KiB eager, which between two cores is up to 4 times faster. */
    describe(&param, data, UCP_OP_ATTR_FLAG_FAST_CMPL);
    *op = ucp_tag_send_nbx(backend.endpoint, data, size, (ucp_tag_t)tag, &param);
}

static inline void backend_start_recv(backend_op *op, int tag, void *data, size_t size)
{
    ucp_request_param_t param;
    describe(&param, data, 0);
    *op = ucp_tag_recv_nbx(backend.worker, data, size, (ucp_tag_t)tag, EXACT_TAG, &param);
}

static inline void backend_wait_all(backend_op *ops, int count)
{
    for (int i = 0; i < count; i++)
        wait_for(ops[i], "wait");
}

static inline void backend_send(int tag, const void *data, size_t size)
{
    backend_op op;
    backend_start_send(&op, tag, data, size);
    wait_for(op, "send");
}

static inline void backend_recv(int tag, void *data, size_t size)
{
    backend_op op;
    backend_start_recv(&op, tag, data, size);
    wait_for(op, "receive");
}

static inline void backend_get(void *data, size_t size)
{
    ucp_request_param_t param;
    describe(&param, data, 0);
    wait_for(
        ucp_get_nbx(backend.endpoint, data, size, backend.peer_address, backend.peer_key, &param),
        "get");
}

static inline void on_arrival(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                              void *arg)
{
    (void)request;
    (void)info;
    struct arrival *arrival = arg;
    require(status, "receive");
    arrival->consume(arrival);
}

static inline void backend_start_arrival(backend_op *op, int tag, void *data, size_t size,
                                         struct arrival *arrival)
{
    ucp_request_param_t param;
    /* Without the last flag, a message that is already here would skip the callback. */
    describe(&param, data,
             UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
                 UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
    param.cb.recv = on_arrival;
    param.user_data = arrival;
    *op = ucp_tag_recv_nbx(backend.worker, data, size, (ucp_tag_t)tag, EXACT_TAG, &param);
}

static inline void backend_consume_all(backend_op *ops, struct arrival *const *arrivals, int count)
{
    (void)arrivals;
    backend_wait_all(ops, count);
}

#endif
