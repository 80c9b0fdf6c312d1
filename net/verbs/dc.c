/* The mode in which no queue pair belongs to a peer.
 *
 * A target takes one shared receive queue, so a port has one for each pool, and one for RDMA. That
 * one cannot turn away a single peer: it is replaced, with a new key, and the other peers are told.
 * Frames and RDMA borrow from separate pools of initiators, so long transfers hold up no frame. */
#include <stdlib.h>

#include "net/verbs/initiators.h"
#include "net/verbs/mlx5.h"

/* With its address, a request of this much fills two of the device's 64-byte blocks. */
enum { INLINE_LIMIT = 60 };

struct target {
    struct ibv_qp *qp; /* NULL until it is needed */
    uint32_t key;
};

struct dc_port {
    struct initiators for_frames, for_rdma;
    struct ibv_srq *no_receives; /* for the targets of RDMA */
    /* A target answers from one GID, and peers on different subnets may be reached from several. */
    struct target targets[OFFER_GIDS][PURPOSE_SERVE + 1];
};

/* Of a route that posts. */
struct dc_route {
    struct borrower borrower;
    struct ibv_ah *address;
};

static void dc_close_port(struct port *port)
{
    struct dc_port *own = port->own;

    if (!own)
        return;
    initiators_close(&own->for_frames);
    initiators_close(&own->for_rdma);
    for (int gid = 0; gid < OFFER_GIDS; gid++)
        for (int purpose = 0; purpose <= PURPOSE_SERVE; purpose++)
            if (own->targets[gid][purpose].qp)
                ibv.destroy_qp(own->targets[gid][purpose].qp);
    if (own->no_receives)
        ibv.destroy_srq(own->no_receives);
    free(own);
}

static int dc_open_port(struct port *port)
{
    struct ibv_srq_init_attr least = {.srq_context = port, .attr = {.max_wr = 1, .max_sge = 1}};
    struct dc_port *own = port->own = calloc(1, sizeof *own);

    if (!own || initiators_open(&own->for_frames, port, INLINE_LIMIT) < 0 ||
        initiators_open(&own->for_rdma, port, 0) < 0)
        return -ENOMEM;
    if (!(own->no_receives = ibv.create_srq(port->rail->pd, &least)))
        return verbs_errno();
    return initiators_try(&own->for_frames);
}

/* ---- Targets ---- */

static struct target *target_of(const struct route *route)
{
    const struct path *path = route->path;
    struct dc_port *own = path->port->own;
    int gid = 0;

    while (path->port->rail->offer.gids[gid].index != path->address.grh.sgid_index)
        gid++;
    return &own->targets[gid][route->purpose];
}

/* Targets for frames take writes only for the sake of probes. */
static int make_target(const struct route *route, struct target *target)
{
    struct port *port = route->path->port;
    struct dc_port *own = port->own;
    struct target_plan plan = {.srq = route->purpose == PURPOSE_CONTROL ? port->control.pool.srq
                                                                        : port->eager.pool.srq,
                               .address = &route->path->address,
                               .access = IBV_ACCESS_REMOTE_WRITE,
                               .key = ++port->verbs->serial};

    if (route->purpose == PURPOSE_SERVE) {
        plan.srq = own->no_receives;
        plan.access |= IBV_ACCESS_REMOTE_READ;
    }
    target->key = plan.key;
    return mlx5_make_target(port, plan, &target->qp);
}

static int show_target(struct route *route)
{
    struct target *target = target_of(route);
    int status = target->qp ? 0 : make_target(route, target);

    if (status == 0)
        route->local = (struct terminal){target->qp->qp_num, target->key};
    return status;
}

static bool is_served_by(const struct route *route, const struct target *target)
{
    return route->state != ROUTE_CLOSED && target_of(route) == target && target->qp &&
           route->local.start == target->key;
}

/* A peer that has hung up has stopped reading, and one that asks for a new route has closed the
 * old.
 */
static void stop_serving(const struct route *route)
{
    struct target *target = target_of(route);

    if (!route->link->severed || route->link->hung_up || !is_served_by(route, target))
        return;
    LIST_FOR_EACH (node, &route->link->verbs->board.lines) {
        struct verbs_link *link = CONTAINER_OF(node, struct verbs_link, line.node);
        for (struct path *path = link->paths; path < link->paths + link->path_count; path++)
            if (!link->severed && !link->lost && is_served_by(&path->serve, target))
                setup_revoke(link, path);
    }
    ibv.destroy_qp(target->qp);
    target->qp = NULL;
}

/* ---- Routes ---- */

static int dc_open(struct route *route)
{
    struct port *port = route->path->port;
    struct dc_port *dc = port->own;
    int status = route->purpose == PURPOSE_RDMA ? 0 : show_target(route);

    if (status < 0 || route->purpose == PURPOSE_SERVE)
        return status;

    struct dc_route *own = route->own = calloc(1, sizeof *own);
    if (!own)
        return -ENOMEM;
    borrower_open(&own->borrower, route,
                  route->purpose == PURPOSE_RDMA ? &dc->for_rdma : &dc->for_frames);
    route->inline_limit = own->borrower.pool->inline_limit;
    return 0;
}

static int dc_connect(struct route *route)
{
    struct path *path = route->path;
    struct dc_route *own = route->own;

    /* Its queue pairs have one MTU for all peers. */
    if (path->mtu != path->port->rail->offer.mtu) {
        link_lose(
            route->link, -EHOSTUNREACH,
            "the peer's RDMA port has a lower MTU, and LEAT_VERBS_MODE=dc takes the same on all");
        return -EHOSTUNREACH;
    }
    if (own && !(own->address = ibv.create_ah(path->port->rail->pd, &path->address)))
        return verbs_errno();
    return 0;
}

static void dc_close(struct route *route)
{
    struct dc_route *own = route->own;

    if (route->purpose == PURPOSE_SERVE) {
        stop_serving(route);
        return;
    }
    borrower_close(&own->borrower);
    if (own->address)
        ibv.destroy_ah(own->address);
    free(own);
}

static bool dc_borrow(struct route *route)
{
    return borrower_take(&((struct dc_route *)route->own)->borrower);
}

static void dc_rest(struct route *route)
{
    borrower_rest(&((struct dc_route *)route->own)->borrower);
}

static int dc_post(struct route *route, struct ibv_send_wr *requests)
{
    struct dc_route *own = route->own;
    struct ibv_qp *qp;
    int status = borrower_queue_pair(&own->borrower, &qp);

    return status < 0 ? status : mlx5_post(qp, own->address, route->remote, requests);
}

const struct mode dc_mode = {
    .name = "dc",
    .id = 1,
    .signals_all = true,
    .admit = mlx5_admit,
    .paging = mlx5_paging,
    .open_port = dc_open_port,
    .close_port = dc_close_port,
    .open = dc_open,
    .connect = dc_connect,
    .close = dc_close,
    .borrow = dc_borrow,
    .rest = dc_rest,
    .post = dc_post,
};
