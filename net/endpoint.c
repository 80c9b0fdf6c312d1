/* An endpoint's life, and the frames that come in through it. */
#include "net/endpoint.h"

#include <sched.h>
#include <stdlib.h>

#include "net/flow.h"
#include "net/outbox.h"
#include "net/receive.h"
#include "net/rendezvous.h"
#include "net/rma.h"
#include "net/send.h"

/* How long a peer that is alive gets to finish the chunk that it is copying. */
#define CHUNK_PATIENCE (2 * SECOND)

static struct transport *choose_transport(struct net *net, int peer)
{
    uint64_t theirs = job_address(net->station.job, peer)->transports;

    for (int i = 0; i < net->transport_count; i++) {
        const struct transport_ops *ops = net->transports[i]->ops;
        if (ops->bit & theirs && ops->reaches(&net->station, peer))
            return net->transports[i];
    }
    return NULL;
}

static void init_endpoint(struct endpoint *endpoint, struct net *net, int peer)
{
    *endpoint = (struct endpoint){.net = net,
                                  .peer = peer,
                                  .late = net->finalizing,
                                  .eager_credit = (size_t)net->eager_budget.share,
                                  .announce_credit = (size_t)net->announce_budget.share,
                                  .eager.granted = net->eager_budget.share,
                                  .announce.granted = net->announce_budget.share};
    for (int lane = 0; lane < LANES; lane++)
        list_init(&endpoint->sends[lane]);
    list_init(&endpoint->controls);
    list_init(&endpoint->streams);
    list_init(&endpoint->starved);
    list_init(&endpoint->transfers);
}

int endpoint_create(struct net *net, int peer, struct endpoint **created)
{
    struct transport *transport = net->hung_up ? NULL : choose_transport(net, peer);
    int status = -ENOMEM;

    if (!transport)
        return net->hung_up ? -ESHUTDOWN : -EHOSTUNREACH;

    struct endpoint *endpoint = malloc(sizeof *endpoint);
    if (!endpoint)
        return status;
    init_endpoint(endpoint, net, peer);
    if (!queues_push(&net->endpoint_index, peer, 0, &endpoint->index_node))
        goto free_endpoint;
    status = transport->ops->connect(transport, peer, &endpoint->link);
    if (status < 0)
        goto unindex;

    endpoint->link->endpoint = endpoint;
    endpoint->ring = endpoint->link->ring;
    if (endpoint->ring)
        endpoint->ring_limit = net->inline_limit + 1;
    if (endpoint->link->mine) {
        guard_add(&net->station.memory->regions, &endpoint->guard, &endpoint->link->mine->in_use,
                  &endpoint->link->lifeline);
        store_release(&endpoint->link->mine->closed, 0); /* pairs with the load in direct_enter */
    }
    list_append(&net->endpoints, &endpoint->node);
    net_count(net, COUNTER_NET_PEERS, 1);
    log_write(&net->station.loop->log, LOG_DEBUG, "connecting to %s over %s", peer_name(peer).text,
              transport->ops->name);
    flow_review(endpoint);
    collectives_greet(&net->collectives[LANE_COLLECTIVE], endpoint);
    if (net->said_goodbye)
        outbox_send(endpoint, (struct frame){.type = FRAME_GOODBYE}, NULL);
    *created = endpoint;
    return 0;

unindex:
    queues_remove(&net->endpoint_index, peer, 0, &endpoint->index_node);
free_endpoint:
    free(endpoint);
    return status;
}

struct endpoint *endpoint_find(const struct net *net, int peer)
{
    struct list *node = queues_first(&net->endpoint_index, peer, 0);

    return node ? CONTAINER_OF(node, struct endpoint, index_node) : NULL;
}

struct endpoint *endpoint_for(struct future *future, int peer)
{
    struct net *net = future_loop(future)->net;
    struct recent_endpoint *recent = endpoint_recent(net, peer);

    if (likely(recent->peer == peer))
        return recent->endpoint;

    struct endpoint *endpoint = endpoint_find(net, peer);
    if (endpoint) {
        if (!endpoint->status && list_empty(&endpoint->starved))
            *recent = (struct recent_endpoint){peer, endpoint};
        return endpoint;
    }
    if (!job_has_peer(net->station.job, peer)) {
        future_end(future, -EINVAL,
                   "there is no such peer: ranks run from 0 to leat_ranks() - 1, loops from 0 to "
                   "leat_loops() - 1, and only a receive or probe may name LEAT_ANY_PEER");
        return NULL;
    }

    int status = endpoint_create(net, peer, &endpoint);
    if (status < 0)
        future_end(future, status,
                   status == -EHOSTUNREACH ? "no transport reaches that peer; see leat-info"
                                           : NULL);
    return endpoint;
}

int endpoint_accept(struct station *station, int peer, struct link **link)
{
    struct net *net = CONTAINER_OF(station, struct net, station);
    struct endpoint *endpoint = endpoint_find(net, peer);
    int status = endpoint ? 0 : endpoint_create(net, peer, &endpoint);

    if (status < 0)
        return status;
    endpoint->late = false;
    *link = endpoint->link;
    return endpoint->status ? -ECONNRESET : 0;
}

/* Returns false for a frame that makes no sense. */
static NOINLINE bool dispatch(struct endpoint *endpoint, struct frame frame, const char *body)
{
    union frame_fields fields;

    if (!frame_decode(frame, body, &fields))
        return false;
    switch ((enum frame_type)frame.type) {
    case FRAME_ANNOUNCE:
        return receive_on_announce(endpoint, frame, &fields.announce);
    case FRAME_WITHDRAW:
        receive_on_withdraw(endpoint, frame.word);
        return true;
    case FRAME_HELP:
        return rendezvous_on_help(endpoint, frame.word, &fields.help);
    case FRAME_PULL:
        return rendezvous_on_pull(endpoint, frame.word, &fields.pull);
    case FRAME_DATA:
        return transfer_on_data(endpoint, frame.word, body, frame.length);
    case FRAME_DONE:
        return transfer_on_done(endpoint, frame.word, (int)fields.done.status);
    case FRAME_GET:
        rma_on_get(endpoint, frame.word, &fields.access);
        return true;
    case FRAME_PUT:
        rma_on_put(endpoint, frame.word, &fields.access);
        return true;
    case FRAME_PUT_DATA:
        return rma_on_put_data(endpoint, frame.word, body, frame.length);
    case FRAME_CREDIT:
        flow_on_credit(endpoint, &fields.credit);
        return true;
    case FRAME_ABORT:
        endpoint->aborted[frame.lane] = true;
        collectives_on_abort(&endpoint->net->collectives[frame.lane], frame.word);
        return true;
    case FRAME_GOODBYE:
        endpoint->departed = true;
        return true;
    default:
        return false;
    }
}

NOINLINE void endpoint_deliver(struct endpoint *endpoint, struct frame frame, const void *body)
{
    if (unlikely(endpoint->status))
        return;

    /* An eager frame has no fields to decode. */
    bool eager = frame.type == FRAME_EAGER && frame.lane < LANES && frame.length <= FRAME_MAX_BODY;
    if (!(eager ? receive_on_eager(endpoint, frame, body) : dispatch(endpoint, frame, body)))
        endpoint_fail(endpoint, -EPROTO);
}

void endpoint_end_future(const struct endpoint *endpoint, struct future *future, bool started)
{
    if (endpoint->departed || endpoint->status == -ESHUTDOWN)
        future_end(future, started ? -ESHUTDOWN : -ECANCELED, "the job is being finalized");
    else
        future_end(future, endpoint->status, NULL);
}

/* No future may end while the peer could still be copying to or from its buffer. */
static void shut_out(struct endpoint *endpoint)
{
    struct link_words *words = endpoint->link->mine;
    int64_t deadline = clock_after(CHUNK_PATIENCE);

    store_relaxed(&words->closed, 1);
    full_fence(); /* pairs with guard_enter */
    while (endpoint->status != -ECONNRESET && load_acquire(&words->in_use) &&
           clock_now() < deadline)
        sched_yield();
    guard_remove(&endpoint->net->station.memory->regions, &endpoint->guard);
}

static void report_death(struct endpoint *endpoint)
{
    struct net *net = endpoint->net;

    net->deaths++;
    net_count(net, COUNTER_NET_PEERS_LOST, 1);
    log_write(&net->station.loop->log, endpoint->status == -ECONNRESET ? LOG_WARN : LOG_ERROR,
              "lost %s: %s", peer_name(endpoint->peer).text, leat_strerror(endpoint->status));
    if (net->on_lost)
        net->on_lost(net->on_lost_arg, endpoint->peer, endpoint->status);
}

static void tear_down(struct task *task)
{
    struct endpoint *endpoint = CONTAINER_OF(task, struct endpoint, teardown);

    if (endpoint->link->mine)
        shut_out(endpoint);
    send_abandon(endpoint);
    transfers_abandon(endpoint);
    outbox_abandon(endpoint);
    receive_abandon(endpoint);
    flow_review(endpoint);
    endpoint->link->ops->disconnect(endpoint->link);
    endpoint->link = NULL;
    if (!endpoint->departed && endpoint->status != -ESHUTDOWN)
        report_death(endpoint);
}

void endpoint_fail(struct endpoint *endpoint, int status)
{
    if (endpoint->status)
        return;
    endpoint->status = status;
    /* A peer that left before our dial could not say goodbye. Had it died, the barrier would tell.
     */
    if (endpoint->late && status == -ECONNRESET)
        endpoint->departed = true;
    endpoint_uncache(endpoint);
    loop_schedule(endpoint->net->station.loop, &endpoint->teardown, tear_down);
}
