/* The transport's table, and the life of its state. A rank's section of its contact is a byte for
 * the kinds of network that it is on, and then where its switchboards listen. */
#include "net/verbs/verbs.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "net/verbs/state.h"
#include "runtime/error.h"

enum { ON_INFINIBAND = 1, ON_ROCE = 2 };
enum { MOST_TRIES = 2 };

void verbs_order_rails(const struct verbs *verbs, int order[MAX_RAILS])
{
    int processor = sched_getcpu();

    for (int rail = 0; rail < verbs->rail_count; rail++) {
        int at = rail;
        for (; at > 0 && rail_precedes(verbs->rails[rail], verbs->rails[order[at - 1]], processor);
             at--)
            order[at] = order[at - 1];
        order[at] = rail;
    }
}

/* Holding the loop for long pins to be undone is better than losing a peer. Another loop may take
 * the room first. */
bool verbs_make_room(struct verbs *verbs, int status, int *tries)
{
    if (status != -ENOMEM || (*tries)++ == MOST_TRIES)
        return false;
    domains_evict(verbs->loop, &rail_domain_ops);
    pinner_await_room(&verbs->loop->pool->memory->pinner);
    return true;
}

static void destroy(struct verbs *verbs)
{
    for (int i = 0; i < verbs->rail_count; i++) {
        if (verbs->ports[i])
            port_close(verbs->ports[i]);
        rail_release(verbs->rails[i]);
    }
    table_destroy(&verbs->links);
    table_destroy(&verbs->routes);
    free(verbs);
}

/* Now, while a shortage can still be answered by using another transport. */
static int open_first_port(struct verbs *verbs)
{
    struct port *port;
    int status = port_get(verbs, 0, &port);

    if (status == 0 && (status = port_open_pools(port)) == 0)
        return 0;
    return error_set(status, "%s has no %s queues and buffers for a loop: %s",
                     verbs->rails[0]->name, verbs->mode->name,
                     status == -ENOMEM ? "no room; raise RLIMIT_MEMLOCK (ulimit -l)"
                                       : leat_strerror(status));
}

static size_t locked_limit(void)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_MEMLOCK, &limit);
    return limit.rlim_cur;
}

static int verbs_open(struct station *station, struct transport **transport)
{
    struct verbs *verbs = calloc(1, sizeof *verbs);

    if (!verbs)
        return error_set(-ENOMEM, "no memory for the verbs transport");
    verbs->transport.ops = &verbs_transport;
    verbs->loop = station->loop;
    verbs->mode = mode_of(station->loop->settings);
    verbs->peers = (size_t)station->job->ranks * (size_t)station->job->loops - 1;
    verbs->growth = locked_limit() / 4 / (size_t)station->job->loops;
    verbs->serial = (uint32_t)station->job->self.identity.name;
    list_init(&verbs->debtors);
    list_init(&verbs->batch.inlined);
    verbs->rail_count = rails_of(station->memory, verbs->rails);
    for (int i = 0; i < verbs->rail_count; i++)
        verbs->rails[i]->holders++;

    int status = open_first_port(verbs);
    if (status == 0)
        status =
            switchboard_open(&verbs->board, &verbs_switchboard_ops, &verbs->transport, station);
    if (status < 0)
        destroy(verbs);
    else
        *transport = &verbs->transport;
    return status;
}

static void verbs_close(struct transport *transport)
{
    struct verbs *verbs = CONTAINER_OF(transport, struct verbs, transport);

    timer_stop(&verbs->loop->timers, &verbs->checkup);
    switchboard_close(&verbs->board);
    destroy(verbs);
}

static bool verbs_reaches(const struct station *station, int peer, const struct address *address)
{
    struct section mine = address_section(&station->job->self, TRANSPORT_VERBS);
    struct section theirs = address_section(address, TRANSPORT_VERBS);

    (void)peer;
    return mine.length && theirs.length && mine.start[0] & theirs.start[0];
}

size_t verbs_advertise(const struct transport *transport, uint8_t *section)
{
    const struct verbs *verbs = CONTAINER_OF(transport, const struct verbs, transport);

    section[0] = 0;
    for (int i = 0; i < verbs->rail_count; i++)
        section[0] |=
            verbs->rails[i]->offer.gids[0].type == GID_INFINIBAND ? ON_INFINIBAND : ON_ROCE;
    return 1 + switchboard_advertise(&verbs->board, section + 1);
}

static void verbs_refresh(struct link *base)
{
    const struct verbs_link *link = verbs_link_of(base);

    if (link->ready)
        port_drain(link->paths[0].port);
}

const struct transport_ops verbs_transport = {
    .name = "verbs",
    .bit = TRANSPORT_VERBS,
    .open = verbs_open,
    .close = verbs_close,
    .reaches = verbs_reaches,
    .connect = verbs_connect,
    .disconnect = verbs_disconnect,
    .send = verbs_send,
    .push = verbs_push,
    .refresh = verbs_refresh,
    .expose = verbs_expose,
    .conceal = verbs_conceal,
    .post = verbs_post,
    .sever = verbs_sever,
};
