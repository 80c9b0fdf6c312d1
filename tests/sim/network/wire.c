/* Ports, and connecting, closing and cutting wires.
 *
 * Each end says hello when it opens, whichever dialled first. A fabric whose links are tentative
 * takes time over that and sends nothing until it has been answered; on the others a hello is in
 * the peer's listener at once. */
#include "tests/sim/network/wire.h"

#include <errno.h>
#include <unistd.h>

#include "tests/sim/machine/kernel.h"

enum { NEAR, FAR, REACHES };
enum { BUCKETS_PER_LOOP = 128, SLOW_NEWS = 100 };
#define LONGEST_SILENCE SECOND

struct wire {
    struct wire *next;
    struct end ends[2]; /* that of the lower peer first */
};

struct network network;
const char *const fabric_names[FABRICS] = {"frames", "stream", "ring", "direct", "rdma"};

static struct transport_ops tables[REACHES];
static struct port *ports;
static struct wire **buckets;

int64_t network_delay(void)
{
    return network.latency +
           (network.jitter ? (int64_t)chance_spread((uint64_t)network.jitter) : 0);
}

static int reach_between(int peer, int other)
{
    int per_host = network.ranks_per_host;

    return peer_rank(peer) / per_host == peer_rank(other) / per_host ? NEAR : FAR;
}

static struct port *port_of(int peer, int reach)
{
    return &ports[(peer_rank(peer) * network.loops + peer_loop(peer)) * REACHES + reach];
}

static bool is_direct(enum fabric fabric)
{
    return fabric == FABRIC_RING || fabric == FABRIC_DIRECT;
}

static bool is_tentative(enum fabric fabric)
{
    return fabric == FABRIC_STREAM || fabric == FABRIC_RDMA;
}

/* ---- Ends ---- */

static void close_end(struct end *end)
{
    struct end *other = end->other;

    end->severed |= end->port->closed;
    if (end->state == END_CLOSED)
        return;
    end->state = END_CLOSED;
    if (other->state == END_OPEN && other->link.lifeline >= 0)
        kernel_hang_up(other->link.lifeline);
    /* Where there is jitter, the news may take far longer than a frame would. */
    frames_finish(other, -ECONNRESET,
                  network_delay() * CHANCE_PICK(int64_t, 1, network.jitter ? SLOW_NEWS : 1));
}

static void on_hello(struct event *event)
{
    struct end *end = CONTAINER_OF(event, struct end, hello);
    struct port *port = end->port;
    struct link *link;

    if (end->state == END_CLOSED)
        return;
    TRACE("hello from %s", peer_name(end->other->port->peer).text);
    if (endpoint_accept(port->station, &port->transport, end->other->port->peer, NULL, &link) < 0) {
        if (end->state == END_UNUSED)
            close_end(end);
        return;
    }
    if (is_direct(port->fabric))
        direct_greet(end);
    link->tentative = false;
    endpoint_writable(link->endpoint);
    event_post(&end->arrival, 0);
}

static void init_end(struct end *end, struct port *port, struct end *other)
{
    *end = (struct end){.link.lifeline = -1, .port = port, .other = other};
    list_append(&port->ends, &end->port_node);
    list_init(&end->held);
    list_init(&end->stuck);
    event_init(&end->hello, &port->dials, on_hello);
    frames_init(end);
}

static struct end *find_end(int peer, int other)
{
    int low = peer < other ? peer : other, high = peer < other ? other : peer;
    uint64_t mixed = ((uint64_t)low << 32 | (uint64_t)high) * UINT64_C(0x9e3779b97f4a7c15);
    struct wire **bucket = &buckets[(mixed >> 32) % ((size_t)network.ranks * (size_t)network.loops *
                                                     BUCKETS_PER_LOOP)];
    struct wire *wire = *bucket;

    while (wire && (wire->ends[0].port->peer != low || wire->ends[1].port->peer != high))
        wire = wire->next;
    if (!wire) {
        wire = sim_alloc(sizeof *wire);
        wire->next = *bucket;
        *bucket = wire;
        init_end(&wire->ends[0], port_of(low, reach_between(low, high)), &wire->ends[1]);
        init_end(&wire->ends[1], port_of(high, reach_between(low, high)), &wire->ends[0]);
    }
    return &wire->ends[peer == high];
}

static int wire_connect(struct transport *transport, int peer, const struct address *address,
                        struct link **link)
{
    struct port *port = CONTAINER_OF(transport, struct port, transport);
    struct end *end = find_end(port->peer, peer);

    (void)address;
    CHECK(end->state != END_OPEN, "the seam", "a second link to %s", peer_name(peer).text);
    if (end->state == END_CLOSED)
        return -ECONNRESET;
    end->state = END_OPEN;
    end->link.ops = transport->ops;
    end->link.tentative = is_tentative(port->fabric);
    end->link.long_eager = port->fabric == FABRIC_STREAM;
    if (is_direct(port->fabric))
        direct_connect(end);
    if (end->other->port->closed)
        close_end(end->other);
    else if (!end->other->severed)
        event_post(&end->other->hello, end->link.tentative ? network_delay() : 0);
    event_post(&end->arrival, 0);
    *link = &end->link;
    return 0;
}

static void wire_disconnect(struct link *link)
{
    struct end *end = end_of(link);

    TRACE("disconnects %s", peer_name(end->other->port->peer).text);
    if (link->lifeline >= 0)
        close(link->lifeline);
    close_end(end);
    rdma_flush(end);
}

/* ---- Ports ---- */

static int open_port(struct station *station, struct transport **transport, int reach)
{
    struct port *port = port_of(station->peer, reach);

    port->station = station;
    port->process = running;
    feed_open(&port->traffic, station->loop);
    feed_open(&port->dials, station->loop);
    *transport = &port->transport;
    return 0;
}

static int open_near(struct station *station, struct transport **transport)
{
    return open_port(station, transport, NEAR);
}

static int open_far(struct station *station, struct transport **transport)
{
    return open_port(station, transport, FAR);
}

static bool reaches_near(const struct station *station, int peer, const struct address *address)
{
    (void)address;
    return reach_between(station->peer, peer) == NEAR;
}

static bool reaches_far(const struct station *station, int peer, const struct address *address)
{
    return !reaches_near(station, peer, address);
}

static void shut_port(struct port *port)
{
    port->closed = true;
    LIST_FOR_EACH (node, &port->ends)
        close_end(CONTAINER_OF(node, struct end, port_node));
}

static void close_port(struct transport *transport)
{
    struct port *port = CONTAINER_OF(transport, struct port, transport);

    if (network.on_close && port == port_of(peer_rank(port->peer), FAR))
        network.on_close(peer_rank(port->peer));
    CHECK(!transport->closing, "the seam", "a transport is closed while it has work");
    LIST_FOR_EACH (node, &port->ends)
        CHECK(CONTAINER_OF(node, struct end, port_node)->state != END_OPEN, "leaks",
              "a link was never disconnected");
    shut_port(port);
    feed_close(&port->traffic);
    feed_close(&port->dials);
}

static void fill_table(struct transport_ops *ops, enum fabric fabric)
{
    ops->name = fabric_names[fabric];
    ops->bit = is_direct(fabric)       ? TRANSPORT_SHM
               : fabric == FABRIC_RDMA ? TRANSPORT_VERBS
                                       : TRANSPORT_TCP;
    ops->close = close_port;
    ops->connect = wire_connect;
    ops->disconnect = wire_disconnect;
    ops->send = frames_send;
    if (fabric == FABRIC_STREAM)
        stream_offer(ops);
    else if (fabric == FABRIC_RDMA)
        rdma_offer(ops);
    else if (is_direct(fabric))
        direct_offer(ops, fabric);
}

void network_build(void)
{
    size_t loops = (size_t)network.ranks * (size_t)network.loops;

    tables[NEAR] = (struct transport_ops){.open = open_near, .reaches = reaches_near};
    tables[FAR] = (struct transport_ops){.open = open_far, .reaches = reaches_far};
    fill_table(&tables[NEAR], network.near);
    fill_table(&tables[FAR], network.far);
    buckets = sim_alloc(loops * BUCKETS_PER_LOOP * sizeof(struct wire *));
    ports = sim_alloc(loops * REACHES * sizeof *ports);
    for (size_t i = 0; i < loops * REACHES; i++) {
        struct port *port = &ports[i];
        int loop = (int)(i / REACHES);
        port->transport.ops = &tables[i % REACHES];
        port->fabric = i % REACHES == NEAR ? network.near : network.far;
        port->peer = leat_peer(loop / network.loops, loop % network.loops);
        feed_init(&port->traffic, true);
        feed_init(&port->dials, false);
        list_init(&port->ends);
    }
}

void network_attach(struct net *net)
{
    struct transport *transport;

    for (int reach = 0; reach < REACHES; reach++)
        net_add_transport(net, &tables[reach], &transport);
}

/* ---- Faults ---- */

void network_bury(int rank)
{
    bool host_died = chance_one_in(2);

    for (int loop = 0; loop < network.loops; loop++) {
        struct port *far = port_of(leat_peer(rank, loop), FAR);
        LIST_FOR_EACH (node, &far->ends)
            if (host_died)
                frames_lose(CONTAINER_OF(node, struct end, port_node)->other);
        shut_port(far);
        shut_port(port_of(leat_peer(rank, loop), NEAR));
    }
}

static void cut_off(struct end *end)
{
    end->severed = true;
    event_withdraw(&end->hello);
    if (end->finished) /* its last packet may have been waiting for that hello */
        event_post(&end->arrival, 0);
    frames_lose(end);
    frames_finish(end, -ECONNRESET, (int64_t)chance_spread(LONGEST_SILENCE));
}

/* Shared memory cannot be cut. But on any fabric, one end may give up while the other is still
 * reading its memory. */
void network_cut(int peer, int other)
{
    struct end *end = find_end(peer, other);

    if (is_direct(end->port->fabric) || chance_one_in(2)) {
        frames_finish(end, -EIO, 0);
        return;
    }
    cut_off(end);
    cut_off(end->other);
}
