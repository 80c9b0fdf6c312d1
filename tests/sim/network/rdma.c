/* A network device. It moves bytes at times of its own, whether or not either loop is polled, and
 * goes on for as long as the seam allows: until a window is closed or the link is severed. */
#include <errno.h>
#include <string.h>

#include "tests/sim/machine/device.h"
#include "tests/sim/network/wire.h"

enum { MOST_WINDOWS = 1 << 16 };

struct opening {
    struct range range;
    bool open;
};

struct exposed {
    struct exposure *exposure;
    struct port *port;
    uint32_t key;
    int status;
    bool concealed;
    struct event ready;
};

struct request {
    struct rdma *rdma;
    struct end *end;
    size_t moved;
    int status;
    struct timer step;
    struct event done;
    struct list stuck_node;
};

static struct opening openings[MOST_WINDOWS]; /* by key */

static uint32_t open_window(struct window *window, const void *data, size_t length)
{
    static uint32_t last_key;

    CHECK(++last_key < MOST_WINDOWS, "the simulator", "out of windows");
    openings[last_key] = (struct opening){range_of(data, length), true};
    *window = (struct window){.address = (uintptr_t)data, .keys = {last_key}};
    return last_key;
}

uint32_t network_open_window(leat_region *region)
{
    if ((network.near != FABRIC_RDMA && network.far != FABRIC_RDMA) ||
        chance_one_in(network.refusal_odds))
        return 0;
    return open_window(&region->window, (void *)(uintptr_t)region->place.address, region->length);
}

void network_close_window(uint32_t key)
{
    openings[key].open = false;
}

/* ---- Exposing ---- */

static void on_ready(struct event *event)
{
    struct exposed *exposed = CONTAINER_OF(event, struct exposed, ready);

    exposed->port->transport.closing--;
    if (exposed->status < 0)
        network_close_window(exposed->key);
    exposed->exposure->ready(exposed->exposure, exposed->status);
}

static void be_late(struct exposed *exposed)
{
    exposed->port->transport.closing++;
    event_post(&exposed->ready, network_delay());
}

static int expose(struct link *link, struct exposure *exposure, const void *data, size_t length)
{
    int status = chance_one_in(network.refusal_odds) ? -EOPNOTSUPP : 0;
    bool late = chance_one_in(3);

    if (status < 0 && !late)
        return status;

    struct exposed *exposed = exposure->own = sim_alloc(sizeof *exposed);
    *exposed = (struct exposed){.exposure = exposure,
                                .port = end_of(link)->port,
                                .key = open_window(&exposure->window, data, length),
                                .status = status};
    event_init(&exposed->ready, &exposed->port->traffic, on_ready);
    run_count(TALLY_EXPOSED);
    if (!late)
        return 0;
    be_late(exposed);
    return LEAT_PENDING;
}

static bool conceal(struct exposure *exposure)
{
    struct exposed *exposed = exposure->own;

    CHECK(!exposed->concealed && openings[exposed->key].open, "the seam",
          "what is concealed is not exposed");
    exposed->concealed = true;
    if (chance_one_in(2)) /* or else its registration stays in a cache, and its key good */
        network_close_window(exposed->key);
    if (!event_is_pending(&exposed->ready))
        return true;
    if (chance_one_in(2))
        return false;
    event_withdraw(&exposed->ready);
    exposed->port->transport.closing--;
    return true;
}

/* ---- Reading and writing ---- */

static void on_done(struct event *event)
{
    struct request *request = CONTAINER_OF(event, struct request, done);
    struct rdma *rdma = request->rdma;
    int status = request->status;

    request->end->port->transport.closing--;
    sim_free(request);
    TRACE("  RDMA of %zu bytes ends %d", rdma->length, status);
    run.activity++;
    rdma->done(rdma, status);
}

static void complete(struct request *request, int status)
{
    request->status = status;
    event_post(&request->done, network_delay());
}

static bool window_admits(const struct rdma *rdma)
{
    const struct opening *opening = &openings[rdma->remote.keys[0] % MOST_WINDOWS];
    struct range range = opening->range;

    if (!opening->open)
        return false;
    CHECK(rdma->remote.address >= range.start && rdma->remote.address + rdma->length <= range.end,
          "the seam", "RDMA reaches outside its window");
    return true;
}

static void move_piece(struct request *request)
{
    const struct rdma *rdma = request->rdma;
    size_t left = rdma->length - request->moved;
    size_t length = chance_one_in(2) ? left : 1 + chance_below(left);
    char *local = device_bytes((char *)rdma->local + request->moved);
    char *remote = device_bytes((char *)(uintptr_t)rdma->remote.address + request->moved);

    if (rdma->direction == FROM_PEER)
        memcpy(local, remote, length);
    else
        memcpy(remote, local, length);
    request->moved += length;
}

static void step(struct timer *timer)
{
    struct request *request = CONTAINER_OF(timer, struct request, step);
    struct end *end = request->end;

    if (end->other->severed || end->port->closed) {
        list_append(&end->stuck, &request->stuck_node);
        if (end->failed)
            rdma_flush(end);
    } else if (!window_admits(request->rdma)) {
        run_count(TALLY_STALE);
        complete(request, -ESTALE);
    } else {
        move_piece(request);
        if (request->moved == request->rdma->length)
            complete(request, 0);
        else
            sim_at(timer, sim_now() + network_delay(), step);
    }
}

static void post(struct link *link, struct rdma *rdma)
{
    struct request *request = sim_alloc(sizeof *request);

    CHECK(rdma->length && window_is_open(&rdma->remote), "the seam", "RDMA with nothing to move");
    *request = (struct request){.rdma = rdma, .end = end_of(link)};
    event_init(&request->done, &request->end->port->traffic, on_done);
    request->end->port->transport.closing++;
    run_count(TALLY_RDMA);
    TRACE("  RDMA of %zu bytes %s %s", rdma->length, rdma->direction == FROM_PEER ? "from" : "to",
          peer_name(request->end->other->port->peer).text);
    if (chance_one_in(network.refusal_odds))
        complete(request, chance_one_in(2) ? -EOPNOTSUPP : -ENETUNREACH);
    else
        sim_at(&request->step, sim_now() + network_delay(), step);
}

void rdma_flush(struct end *end)
{
    end->failed = true;
    for (struct list *node; (node = list_pop(&end->stuck));)
        complete(CONTAINER_OF(node, struct request, stuck_node), -ECONNRESET);
}

static void sever(struct link *link)
{
    end_of(link)->severed = true;
    rdma_flush(end_of(link));
}

void rdma_offer(struct transport_ops *ops)
{
    ops->expose = expose;
    ops->conceal = conceal;
    ops->post = post;
    ops->sever = sever;
}
