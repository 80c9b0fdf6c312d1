/* Devices, their one port each, protection domains and addresses. Every process sees the same
 * devices, on one subnet, and device N has LID N + 1. */
#include <endian.h>

#include <stdlib.h>

#include "tests/net/fake_verbs/fabric.h"

#undef ibv_query_port

/* On Ethernet only the last entry has an address that is routed; the first is RoCE v1 and the
 * second a hole. */
enum { GID_TABLE = 3, LOOPBACK_INDEX = 1 };

#define DEVICE(n)                                                                        \
    {                                                                                    \
        .node_type = IBV_NODE_CA, .transport_type = IBV_TRANSPORT_IB, .name = "fake" #n, \
        .dev_name = "uverbs" #n                                                          \
    }

static struct ibv_device devices[FAKE_MAX_DEVICES] = {DEVICE(0), DEVICE(1), DEVICE(2), DEVICE(3)};

struct ibv_device **ibv_get_device_list(int *num_devices)
{
    struct ibv_device **list = calloc(FAKE_MAX_DEVICES + 1, sizeof(struct ibv_device *));

    REQUIRE(list && fake_verbs_model.devices <= FAKE_MAX_DEVICES, "too many devices");
    for (int i = 0; i < fake_verbs_model.devices; i++)
        list[i] = &devices[i];
    if (num_devices)
        *num_devices = fake_verbs_model.devices;
    return list;
}

void ibv_free_device_list(struct ibv_device **list)
{
    free(list);
}

int ibv_query_device(struct ibv_context *context, struct ibv_device_attr *device_attr)
{
    *device_attr = (struct ibv_device_attr){
        .node_guid = htobe64(0xfa4e00 + (context->device - devices)),
        .max_mr_size = UINT64_MAX,
        .device_cap_flags = IBV_DEVICE_RC_RNR_NAK_GEN | IBV_DEVICE_PORT_ACTIVE_EVENT,
        .max_qp = MAX_QPS,
        .max_qp_wr = MAX_SENDS,
        .max_sge = MAX_SGE,
        .max_sge_rd = MAX_SGE,
        .max_cq = MAX_CQS,
        .max_cqe = MAX_CQE,
        .max_mr = MAX_MRS,
        .max_pd = MAX_CONTEXTS,
        .max_qp_rd_atom = MAX_READS,
        .max_qp_init_rd_atom = MAX_READS,
        .max_ah = MAX_AHS,
        .max_srq = MAX_SRQS,
        .max_srq_wr = MAX_RECEIVES,
        .max_srq_sge = MAX_SGE,
        .max_pkeys = 1,
        .phys_port_cnt = 1,
    };
    return 0;
}

static int query_device_ex(struct ibv_context *context,
                           const struct ibv_query_device_ex_input *input,
                           struct ibv_device_attr_ex *attr, size_t size)
{
    (void)input;
    memset(attr, 0, size);
    if (!fake_verbs_model.no_paging) {
        attr->odp_caps.general_caps = IBV_ODP_SUPPORT;
        attr->odp_caps.per_transport_caps.rc_odp_caps =
            IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_WRITE |
            IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_SRQ_RECV;
    }
    return ibv_query_device(context, &attr->orig_attr);
}

static int query_port(struct ibv_context *context, uint8_t port, struct ibv_port_attr *attr,
                      size_t size)
{
    bool ethernet = fake_verbs_model.ethernet;

    enter();
    int device = OWN(context, verbs.context, context)->device;
    REQUIRE(port == 1 && size == sizeof *attr, "ibv_query_port of port %d", port);
    *attr = (struct ibv_port_attr){
        .state = fabric->processes[self].port_down[device] ? IBV_PORT_DOWN : IBV_PORT_ACTIVE,
        .max_mtu = IBV_MTU_4096,
        .active_mtu = fake_verbs_model.mtu,
        .gid_tbl_len = GID_TABLE,
        .max_msg_sz = fake_verbs_model.max_message,
        .pkey_tbl_len = 1,
        .lid = ethernet ? 0 : device + 1,
        .active_width = 2,
        .active_speed = 32,
        .link_layer = ethernet ? IBV_LINK_LAYER_ETHERNET : IBV_LINK_LAYER_INFINIBAND,
        .flags = ethernet ? IBV_QPF_GRH_REQUIRED : 0,
    };
    return leave(0);
}

int ibv_query_port(struct ibv_context *context, uint8_t port_num,
                   struct _compat_ibv_port_attr *port_attr)
{
    struct ibv_port_attr attr;

    query_port(context, port_num, &attr, sizeof attr);
    memcpy(port_attr, &attr, offsetof(struct ibv_port_attr, port_cap_flags2));
    return 0;
}

void fake_verbs_set_port(int device, bool up)
{
    struct ibv_async_event event = {.element.port_num = 1,
                                    .event_type = up ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR};

    enter();
    fabric->processes[self].port_down[device] = !up;
    for (int i = 0; i < MAX_CONTEXTS; i++)
        if (fabric->contexts[i].slot.owner == self && fabric->contexts[i].device == device)
            raise_event(i, event);
    leave(0);
}

static union ibv_gid gid_of(int device, int index)
{
    if (index == 0)
        return (union ibv_gid){.raw = {0xfe, 0x80, [15] = device + 1}};
    if (index == GID_TABLE - 1 && fake_verbs_model.ethernet)
        return (union ibv_gid){.raw = {[10] = 0xff, 0xff, 127, 0, 0, device + 1}};
    return (union ibv_gid){0};
}

ssize_t _ibv_query_gid_table(struct ibv_context *context, struct ibv_gid_entry *entries,
                             size_t max_entries, uint32_t flags, size_t entry_size)
{
    size_t count = 0;

    REQUIRE(!flags && entry_size == sizeof *entries, "a query of GIDs with flags or a wrong size");
    for (int i = 0; i < GID_TABLE; i++) {
        struct ibv_gid_entry entry = {
            .gid = gid_of((int)(context->device - devices), i), .gid_index = i, .port_num = 1};
        if (!entry.gid.raw[15])
            continue;
        if (fake_verbs_model.ethernet) {
            entry.gid_type = i ? IBV_GID_TYPE_ROCE_V2 : IBV_GID_TYPE_ROCE_V1;
            entry.ndev_ifindex = LOOPBACK_INDEX;
        }
        if (count == max_entries)
            return -EINVAL;
        entries[count++] = entry;
    }
    return (ssize_t)count;
}

int device_at(const struct context *from, const struct ibv_ah_attr *address)
{
    int index = address->grh.sgid_index;

    REQUIRE(address->port_num == 1, "an address on port %d", address->port_num);
    REQUIRE(address->is_global || !fake_verbs_model.ethernet, "a RoCE address without a GID");
    REQUIRE(!address->is_global || gid_of(from->device, index).raw[15], "no source GID %d", index);
    REQUIRE(!fake_verbs_model.ethernet || address->grh.hop_limit, "a hop limit of 0");
    for (int i = 0; i < FAKE_MAX_DEVICES; i++) {
        union ibv_gid gid = gid_of(i, index);
        if ((fake_verbs_model.ethernet || address->dlid == i + 1) &&
            (!address->is_global || memcmp(gid.raw, address->grh.dgid.raw, sizeof gid) == 0))
            return i;
    }
    return NONE;
}

struct ibv_context *ibv_open_device(struct ibv_device *device)
{
    enter();
    int error = refusal(__func__);
    struct mailbox *mailbox = error ? NULL : mailbox_open();
    if (!mailbox)
        return leave_with(error ? error : errno);

    struct context *context = TAKE(contexts);
    context->device = (int)(device - devices);
    context->mailbox = INDEX_IN(mailboxes, mailbox);
    context->verbs = (struct verbs_context){
        .query_port = query_port,
        .advise_mr = advise_mr,
        .query_device_ex = query_device_ex,
        .sz = sizeof context->verbs,
        .context = {.device = device,
                    .ops = {.poll_cq = poll_cq,
                            .req_notify_cq = req_notify_cq,
                            .post_srq_recv = post_srq_recv,
                            .post_send = post_send},
                    .cmd_fd = -1,
                    .async_fd = mailbox->fd,
                    .num_comp_vectors = 1,
                    .abi_compat = __VERBS_ABI_IS_EXTENDED},
    };
    leave(0);
    adapter_start();
    return &context->verbs.context;
}

int ibv_close_device(struct ibv_context *context)
{
    enter();
    struct context *own = OWN(context, verbs.context, context);
    free_slot(&own->slot, __func__);
    mailbox_close(&fabric->mailboxes[own->mailbox], __func__);
    leave(0);
    adapter_stop();
    return 0;
}

struct ibv_pd *ibv_alloc_pd(struct ibv_context *context)
{
    enter();
    int error = refusal(__func__);
    if (error)
        return leave_with(error);

    struct pd *pd = TAKE(pds);
    OWN(context, verbs.context, context)->slot.users++;
    pd->ibv = (struct ibv_pd){.context = context};
    return leave_made(&pd->ibv);
}

int ibv_dealloc_pd(struct ibv_pd *pd)
{
    enter();
    free_slot(&OWN(pd, ibv, pd)->slot, __func__);
    OWN(context, verbs.context, pd->context)->slot.users--;
    return leave(0);
}

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    enter();
    int error = refusal(__func__);
    if (error)
        return leave_with(error);

    struct ah *ah = TAKE(ahs);
    OWN(pd, ibv, pd)->slot.users++;
    ah->ibv = (struct ibv_ah){.context = pd->context, .pd = pd};
    ah->device = device_at(OWN(context, verbs.context, pd->context), attr);
    counts_of(&ah->slot)->address_handles++;
    return leave_made(&ah->ibv);
}

int ibv_destroy_ah(struct ibv_ah *ah)
{
    enter();
    struct ah *own = OWN(ah, ibv, ah);
    counts_of(&own->slot)->address_handles--;
    free_slot(&own->slot, __func__);
    OWN(pd, ibv, ah->pd)->slot.users--;
    return leave(0);
}

enum ibv_fork_status ibv_is_fork_initialized(void)
{
    return IBV_FORK_UNNEEDED;
}

int ibv_fork_init(void)
{
    breach("ibv_fork_init where it is not needed");
}

const char *ibv_wc_status_str(enum ibv_wc_status status)
{
    switch (status) {
    case IBV_WC_WR_FLUSH_ERR:
        return "Work Request Flushed Error";
    case IBV_WC_REM_ACCESS_ERR:
        return "remote access error";
    case IBV_WC_RETRY_EXC_ERR:
        return "transport retry counter exceeded";
    default:
        return status ? "another error" : "success";
    }
}
