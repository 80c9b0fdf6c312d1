/* Reads and writes. Each is a haul, which is cut into a piece for each path that it takes. No piece
 * moves until all have their leases, so a refusal leaves the bytes untouched.
 *
 * A request that fails takes its route with it. What was behind it goes again on a new route. A
 * dead peer refuses keys too, so the failure is reported only once the peer has granted that route,
 * or its line has stayed open for a while. */
#include <inttypes.h>

#include "net/verbs/state.h"

enum { STRIPE_ALIGNMENT = 4096 };

/* A route also times out when the refusal of a key is lost, so the first time proves nothing. */
enum { MOST_STRIKES = 3 };
/* A death has this part of LEAT_PEER_TIMEOUT to show on the line. */
enum { GRACE_DIVISOR = 16 };

struct piece {
    struct flight flight; /* its node also serves while it waits */
    struct haul *haul;
    struct path *path;
    size_t offset, end; /* what is left of it */
    size_t step;        /* how much is in flight */
    bool leasing;
    struct lease lease;
};

struct haul {
    struct rdma *rdma;
    struct verbs *verbs;
    struct list node; /* in its link, until that is severed or it is over */
    int status;
    int count;
    int leasing, moving; /* so many of the pieces */
    struct task task;
    struct piece pieces[];
};

/* ---- Ending ---- */

static void flush_device_memory(const struct haul *haul)
{
    for (int i = 0; i < haul->count; i++) {
        if (!load_relaxed(&haul->pieces[i].path->port->rail->has_device_memory))
            continue;
        const struct kind *kind =
            kind_of(&haul->verbs->loop->pool->memory->kinds, haul->rdma->local);
        if (kind->ops && kind->ops->flush)
            kind->ops->flush(haul->rdma->local);
        return;
    }
}

static void report(struct task *task)
{
    struct haul *haul = CONTAINER_OF(task, struct haul, task);
    struct rdma *rdma = haul->rdma;
    int status = haul->status;

    for (int i = 0; i < haul->count; i++)
        if (haul->pieces[i].lease.pin)
            lease_end(&haul->pieces[i].lease);
    haul->verbs->transport.closing--;
    pool_free(haul);
    rdma->done(rdma, status);
}

static void finish(struct haul *haul)
{
    list_remove(&haul->node);
    if (haul->status == 0 && haul->rdma->direction == FROM_PEER)
        flush_device_memory(haul);
    loop_schedule(haul->verbs->loop, &haul->task, report);
}

static void end_piece(struct piece *piece)
{
    if (--piece->haul->moving == 0)
        finish(piece->haul);
}

/* ---- Moving ---- */

static void add_step(struct path *path, struct piece *piece)
{
    const struct rdma *rdma = piece->haul->rdma;
    const struct rail *rail = path->port->rail;
    bool reads = rdma->direction == FROM_PEER;

    piece->step = min_size(piece->end - piece->offset, rail->longest_message);

    struct ibv_sge part = {(uintptr_t)rdma->local + piece->offset, (uint32_t)piece->step,
                           lease_mr(&piece->lease)->lkey};
    struct ibv_send_wr *request =
        route_add(&path->rdma, reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, part,
                  reads ? &piece->flight : NULL);
    request->wr.rdma.remote_addr = rdma->remote.address + piece->offset;
    request->wr.rdma.rkey = rdma->remote.keys[path->their_rail];
    if (!reads) {
        /* A write is acknowledged while its bytes may still be on the peer's bus. */
        part = (struct ibv_sge){rail->offer.fence_address + CACHE_LINE, 1, rail->fence->lkey};
        request = route_add(&path->rdma, IBV_WR_RDMA_READ, part, &piece->flight);
        request->wr.rdma.remote_addr = path->fence_address;
        request->wr.rdma.rkey = path->fence_key;
    }
    request->send_flags = IBV_SEND_SIGNALED;
}

void rdma_resume(struct path *path)
{
    struct verbs_link *link = path->rdma.link;

    if (link->lost || link->severed || (list_empty(&path->pieces) && !path->refused))
        return;
    if (path->rdma.state == ROUTE_CLOSED)
        setup_rdma_route(link, path);
    while (!list_empty(&path->pieces) && route_has_room(&path->rdma, 2))
        add_step(path, CONTAINER_OF(list_pop(&path->pieces), struct piece, flight.node));
    batch_post(link->verbs);
}

void rdma_on_landing(struct flight *flight)
{
    struct piece *piece = CONTAINER_OF(flight, struct piece, flight);
    struct path *path = piece->path;

    verbs_count(piece->haul->verbs, COUNTER_VERBS_BYTES_RAIL0 + path->port->rail->offer.number,
                piece->step);
    path->strikes = 0;
    piece->offset += piece->step;
    if (piece->offset == piece->end) {
        end_piece(piece);
        return;
    }
    list_append(&path->pieces, &flight->node);
    path->rdma.blocked = true;
}

/* ---- Failing ---- */

static bool is_refusal(enum ibv_wc_status status)
{
    return status == IBV_WC_REM_ACCESS_ERR || status == IBV_WC_REM_INV_REQ_ERR ||
           status == IBV_WC_REM_OP_ERR;
}

static void go_again(struct path *path)
{
    struct list *flights = &path->rdma.flights;

    while (!list_empty(flights)) {
        struct list *last = flights->previous;
        list_remove(last);
        list_prepend(&path->pieces, last);
        verbs_count(path->port->verbs, COUNTER_VERBS_REPOSTS, 1);
    }
    rdma_resume(path);
}

static COLD void explain(const struct verbs_link *link, const struct piece *piece)
{
    const struct rdma *rdma = piece->haul->rdma;

    log_write(&link->verbs->loop->log, LOG_WARN,
              "%s refused %s of %zu bytes at address 0x%" PRIx64 " with key 0x%x, over %s: %s",
              peer_name(link->line.peer).text,
              !rdma->users_key               ? "the read of a message"
              : rdma->direction == FROM_PEER ? "a get"
                                             : "a put",
              rdma->length, rdma->remote.address, rdma->remote.keys[piece->path->their_rail],
              piece->path->port->rail->name,
              rdma->users_key
                  ? "the region has most likely been deregistered, or its memory unmapped"
                  : "the sender has most likely withdrawn it, or unmapped its buffer");
}

static struct piece *take_refused(struct path *path)
{
    struct piece *refused = path->refused;

    path->refused = NULL;
    timer_stop(&path->port->verbs->loop->timers, &path->grace);
    return refused;
}

static void blame_key(struct path *path)
{
    struct piece *refused = take_refused(path);

    if (!refused)
        return;
    if (refused->haul->status == 0)
        explain(path->rdma.link, refused);
    refused->haul->status = -ESTALE;
    end_piece(refused);
}

static void on_grace_over(struct timer *timer)
{
    struct path *path = CONTAINER_OF(timer, struct path, grace);

    if (link_is_alive(path->rdma.link))
        blame_key(path);
}

/* A probe has no key, so it is enough that one times out, unless the line says that the other end
 * has been replaced. */
static bool is_cut(struct path *path, enum ibv_wc_status status)
{
    if (status != IBV_WC_RETRY_EXC_ERR || !list_empty(&path->rdma.flights))
        return ++path->strikes >= MOST_STRIKES;
    path->strikes = MOST_STRIKES;
    return link_is_alive(path->rdma.link) && path->strikes;
}

void rdma_on_error(struct path *path, enum ibv_wc_status status)
{
    struct verbs *verbs = path->port->verbs;
    struct list *flights = &path->rdma.flights;

    if (is_refusal(status) && !list_empty(flights)) {
        path->strikes = 0;
        path->refused = CONTAINER_OF(list_pop(flights), struct piece, flight.node);
        timer_start(&verbs->loop->timers, &path->grace,
                    clock_after(switchboard_timeout(&verbs->board) / GRACE_DIVISOR), on_grace_over);
    } else if (status == IBV_WC_LOC_PROT_ERR || is_cut(path, status)) {
        link_lose_route(&path->rdma, status);
    }
    go_again(path);
}

/* A refusal or a timeout may have come from the end that is gone. */
void rdma_on_revocation(struct path *path)
{
    struct piece *refused = take_refused(path);

    if (path->rdma.state == ROUTE_READY)
        route_close(&path->rdma);
    if (refused)
        list_prepend(&path->rdma.flights, &refused->flight.node);
    path->strikes = 0;
    go_again(path);
}

void rdma_on_route(struct path *path)
{
    blame_key(path);
    rdma_resume(path);
}

static void abandon(struct haul *haul)
{
    haul->status = -ECONNRESET;
    list_remove(&haul->node);
    for (struct piece *piece = haul->pieces; piece < haul->pieces + haul->count; piece++) {
        list_remove(&piece->flight.node);
        if (piece->leasing && lease_cancel(&piece->lease))
            haul->leasing--;
    }
    if (!haul->leasing)
        finish(haul);
}

void verbs_sever(struct link *base)
{
    struct verbs_link *link = verbs_link_of(base);

    link->severed = true;
    for (struct path *path = link->paths; path < link->paths + link->path_count; path++) {
        route_close(&path->serve);
        route_close(&path->rdma);
        take_refused(path);
    }
    LIST_FOR_EACH (node, &link->hauls)
        abandon(CONTAINER_OF(node, struct haul, node));
}

/* ---- Starting ---- */

static void move(struct haul *haul)
{
    if (haul->status < 0) {
        finish(haul);
        return;
    }
    haul->moving = haul->count;
    for (struct piece *piece = haul->pieces; piece < haul->pieces + haul->count; piece++) {
        list_append(&piece->path->pieces, &piece->flight.node);
        rdma_resume(piece->path);
    }
}

static void on_lease(struct lease *lease, int status)
{
    struct piece *piece = CONTAINER_OF(lease, struct piece, lease);
    struct haul *haul = piece->haul;

    piece->leasing = false;
    if (status < 0 && haul->status == 0)
        haul->status = -EOPNOTSUPP;
    if (--haul->leasing == 0)
        move(haul);
}

/* Each path takes a share by its rate. */
static void cut(struct verbs_link *link, struct haul *haul)
{
    const struct rdma *rdma = haul->rdma;
    bool striped = rdma->length >= link->verbs->loop->settings->verbs_stripe_min;
    uint64_t rate = 0;
    size_t at = 0;

    for (struct path *path = link->paths; path < link->paths + link->path_count; path++) {
        if (rdma->remote.keys[path->their_rail] && (striped || !haul->count)) {
            haul->pieces[haul->count++] = (struct piece){.haul = haul, .path = path};
            rate += path->rate;
        }
    }
    for (int i = 0; i < haul->count; i++) {
        struct piece *piece = &haul->pieces[i];
        size_t share = round_up(rdma->length / rate * piece->path->rate + 1, STRIPE_ALIGNMENT);
        list_init(&piece->flight.node);
        piece->offset = at;
        piece->end = at = i + 1 < haul->count ? min_size(at + share, rdma->length) : rdma->length;
        if (at == rdma->length)
            haul->count = i + 1;
    }
}

static void start(struct verbs_link *link, struct haul *haul)
{
    cut(link, haul);
    if (!haul->count)
        haul->status = -ENETUNREACH;
    for (int i = 0; i < haul->count && haul->status == 0; i++) {
        struct piece *piece = &haul->pieces[i];
        int status = lease_take(&piece->lease, link->verbs->loop, &piece->path->port->rail->domain,
                                (char *)haul->rdma->local + piece->offset,
                                piece->end - piece->offset, on_lease);
        piece->leasing = status == LEAT_PENDING;
        haul->leasing += piece->leasing;
        if (status < 0)
            haul->status = -EOPNOTSUPP;
    }
    if (!haul->leasing)
        move(haul);
}

void rdma_on_ready(struct verbs_link *link)
{
    LIST_FOR_EACH (node, &link->hauls)
        start(link, CONTAINER_OF(node, struct haul, node));
}

static void refuse_unserved(struct task *task)
{
    struct verbs *verbs = CONTAINER_OF(task, struct verbs, refusal);
    struct rdma *next = verbs->unserved;

    verbs->unserved = NULL;
    for (struct rdma *rdma; (rdma = next);) {
        next = rdma->own;
        rdma->done(rdma, -EOPNOTSUPP);
    }
}

void verbs_post(struct link *base, struct rdma *rdma)
{
    struct verbs_link *link = verbs_link_of(base);
    struct verbs *verbs = link->verbs;
    struct haul *haul = pool_alloc(verbs->loop->pool,
                                   sizeof *haul + (size_t)verbs->rail_count * sizeof *haul->pieces);

    if (!haul) {
        if (!verbs->unserved)
            loop_schedule(verbs->loop, &verbs->refusal, refuse_unserved);
        rdma->own = verbs->unserved;
        verbs->unserved = rdma;
        return;
    }
    *haul = (struct haul){.rdma = rdma, .verbs = verbs};
    list_append(&link->hauls, &haul->node);
    verbs->transport.closing++;
    if (link->severed)
        abandon(haul);
    else if (link->ready)
        start(link, haul);
}
