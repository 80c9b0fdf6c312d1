/* Opening, closing and showing a loop's net. */
#include "net/net.h"

#include <stdlib.h>

#include "net/outbox.h"
#include "net/receive.h"
#include "net/unexpected.h"
#include "runtime/dump.h"
#include "runtime/error.h"

static void explain_stall(leat_loop *loop)
{
    active_warn_of_unset(&loop->net->active, loop, "are waiting");
}

int net_open(leat_loop *loop, const struct job *job)
{
    struct net *net = calloc(1, sizeof *net);

    if (!net)
        return error_set(-ENOMEM, "no memory for a loop's network state");
    loop->net = net;
    loop->file_stragglers = receive_file_stragglers;
    loop->explain_stall = explain_stall;
    net->station = (struct station){.loop = loop,
                                    .job = job,
                                    .memory = loop->pool->memory,
                                    .peer = leat_peer(job->rank, leat_loop_index(loop))};
    net->inline_limit = min_size(
        min_size(loop->settings->eager_limit, loop->settings->pool_eager_limit), FRAME_INLINE_BODY);
    for (int i = 0; i < RECENT_ENDPOINTS; i++)
        net->recent[i].peer = NO_RECENT_PEER;
    list_init(&net->endpoints);
    list_init(&net->starved);
    list_init(&net->copies);
    list_init(&net->helps);
    for (int lane = 0; lane < LANES; lane++) {
        match_init(&net->matchers[lane]);
        collectives_init(&net->collectives[lane], net, (enum lane)lane);
    }
    active_init(&net->active);
    guard_add(&net->station.memory->regions, &net->guard, &net->in_use, NULL);
    return 0;
}

int net_add_transport(struct net *net, const struct transport_ops *ops, struct transport **added)
{
    int status = ops->open(&net->station, added);

    if (status == 0)
        net->transports[net->transport_count++] = *added;
    return status;
}

void net_drop_transport(struct net *net, const struct transport_ops *ops)
{
    if (net->transport_count && net->transports[net->transport_count - 1]->ops == ops)
        ops->close(net->transports[--net->transport_count]);
}

void net_join(struct net *net)
{
    const struct job *job = net->station.job;
    uint64_t peers = (uint64_t)job->ranks * (uint64_t)job->loops;

    net->station.loop->detects_kinds = net->station.memory->kinds.detect;
    budget_init(&net->eager_budget, job->unexpected_limit, peers);
    budget_init(&net->announce_budget, job->announce_limit, peers);
    budget_init(&net->active_budget, job->announce_limit, peers);
}

static struct endpoint *endpoint_at(const struct list *node)
{
    return CONTAINER_OF(node, struct endpoint, node);
}

void net_begin_finalize(struct net *net)
{
    net->finalizing = true;
    LIST_FOR_EACH (node, &net->endpoints) {
        struct endpoint *endpoint = endpoint_at(node);
        endpoint->late = !endpoint->status && endpoint->link->tentative;
    }
}

void net_say_goodbye(struct net *net)
{
    watch_poll(net->station.loop); /* some may have dialled since the last look */
    net->said_goodbye = true;
    LIST_FOR_EACH (node, &net->endpoints)
        outbox_send(endpoint_at(node), (struct frame){.type = FRAME_GOODBYE}, NULL);
}

bool net_is_at_rest(const struct net *net)
{
    LIST_FOR_EACH (node, &net->endpoints) {
        const struct endpoint *endpoint = endpoint_at(node);
        if (!list_empty(&endpoint->controls) || !list_empty(&endpoint->transfers) ||
            (endpoint->link && endpoint->link->holding))
            return false;
    }
    return list_empty(&net->active.ready);
}

void net_hang_up(struct net *net)
{
    active_warn_of_unset(&net->active, net->station.loop, "are dropped");
    net->hung_up = true;
    LIST_FOR_EACH (node, &net->endpoints)
        endpoint_fail(endpoint_at(node), -ESHUTDOWN, NULL);
}

bool net_is_closing(const struct net *net)
{
    for (int i = 0; i < net->transport_count; i++)
        if (net->transports[i]->closing)
            return true;
    LIST_FOR_EACH (node, &net->endpoints)
        if (!list_empty(&endpoint_at(node)->transfers))
            return true;
    return false;
}

void net_close(struct net *net)
{
    LIST_FOR_EACH (node, &net->endpoints)
        free(endpoint_at(node));
    while (net->transport_count--) {
        struct transport *transport = net->transports[net->transport_count];
        transport->ops->close(transport);
    }
    guard_remove(&net->station.memory->regions, &net->guard);
    active_destroy(&net->active, net->station.loop);
    /* Stored messages go with the pool. */
    for (int lane = 0; lane < LANES; lane++)
        match_destroy(&net->matchers[lane]);
    queues_destroy(&net->announcements);
    queues_destroy(&net->endpoint_index);
    table_destroy(&net->transfers);
    net->station.loop->net = NULL;
    net->station.loop->file_stragglers = NULL;
    net->station.loop->explain_stall = NULL;
    free(net);
}

void net_dump(const struct net *net, int fd)
{
    dump_line(fd, "peers in use:");
    LIST_FOR_EACH (node, &net->endpoints) {
        const struct endpoint *endpoint = endpoint_at(node);
        if (endpoint->status)
            dump_line(fd, "  %s: lost: %s", peer_name(endpoint->peer).text,
                      endpoint_failure(endpoint));
        else
            dump_line(fd, "  %s over %s: %scredit for %zu eager bytes and %zu announcements",
                      peer_name(endpoint->peer).text, endpoint->link->ops->name,
                      endpoint->link->tentative ? "it has not answered yet; " : "",
                      endpoint->eager_credit, endpoint->announce_credit / MESSAGE_COST);
    }
    unexpected_dump(net, fd);
}

void leat_on_peer_lost(leat_loop *loop, void (*lost)(void *arg, int peer, int status), void *arg)
{
    if (loop_check_holder(loop, "leat_on_peer_lost") < 0) {
        log_write(loop ? &loop->log : NULL, LOG_ERROR, "%s", leat_last_error());
        return;
    }
    loop->net->on_lost = lost;
    loop->net->on_lost_arg = arg;
}
