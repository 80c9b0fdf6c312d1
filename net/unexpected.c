/* Storing unexpected messages in pool blocks. */
#include "net/unexpected.h"

#include <inttypes.h>

#include "net/bytes.h"
#include "net/flow.h"
#include "runtime/dump.h"

_Static_assert(sizeof(struct unexpected) + offsetof(struct grant, share) <= MESSAGE_COST,
               "credits must cover the record, and a grant of host memory");
_Static_assert(offsetof(struct unexpected, bytes) % 8 == 0, "handlers are promised that");

static struct account *account_of(const struct unexpected *message)
{
    return message->announced ? flow_announce_account(message->endpoint, (enum lane)message->lane)
                              : &message->endpoint->eager;
}

/* `sign` is 1 as it is stored and -1 as it goes. */
static ALWAYS_INLINE void charge(const struct unexpected *message, int64_t sign)
{
    struct endpoint *endpoint = message->endpoint;

    if (!message->announced) {
        int64_t change = sign * (int64_t)(message->announcement.length + MESSAGE_COST);
        endpoint->eager.held += change;
        net_count(endpoint->net, COUNTER_NET_UNEXPECTED_BYTES, (uint64_t)change);
    } else if (!lane_is_for_collectives((enum lane)message->lane)) {
        account_of(message)->held += sign * MESSAGE_COST;
        net_count(endpoint->net, COUNTER_NET_ANNOUNCED_BYTES, (uint64_t)(sign * MESSAGE_COST));
    }
}

static bool enter(struct net *net, struct unexpected *message)
{
    if (!match_store(&net->matchers[message->lane], &message->match))
        return false;
    if (!message->announced ||
        queues_push(&net->announcements, message->match.peer, message->announcement.transfer,
                    &message->announcement_node))
        return true;
    match_unstore(&net->matchers[message->lane], &message->match);
    return false;
}

static void store(struct endpoint *endpoint, struct frame frame,
                  const struct announcement *announcement, const void *bytes, size_t length)
{
    struct net *net = endpoint->net;
    struct unexpected *message = pool_alloc(net->station.loop->pool, sizeof *message + length);

    if (!message)
        goto fail;
    message->match.tag = frame.word;
    message->match.peer = endpoint->peer;
    message->endpoint = endpoint;
    message->lane = frame.lane;
    message->announced = frame.type == FRAME_ANNOUNCE;
    message->announcement = *announcement;
    copy_bytes(message->bytes, bytes, length);
    if (!enter(net, message))
        goto free_message;
    charge(message, 1);
    if (frame.lane == LANE_ACTIVE)
        active_on_stored(endpoint, frame.word);
    else
        net_count(net, COUNTER_NET_UNEXPECTED, 1);
    return;

free_message:
    pool_free(message);
fail:
    endpoint_fail(endpoint, -ENOMEM, NULL);
}

void unexpected_store(struct endpoint *endpoint, struct frame frame, uint32_t number,
                      const void *bytes)
{
    store(endpoint, frame, &(struct announcement){.length = frame.length, .number = number}, bytes,
          frame.length);
}

/* A grant that the credit does not cover is asked for again when it is needed. */
void unexpected_store_announcement(struct endpoint *endpoint, struct frame frame,
                                   const struct announcement *announcement,
                                   const struct grant *grant)
{
    static const struct grant none = {.way = GRANT_NONE};

    if (sizeof(struct unexpected) + grant_size(grant) > MESSAGE_COST)
        grant = &none;
    store(endpoint, frame, announcement, grant, grant_size(grant));
}

void unexpected_drop(struct unexpected *message)
{
    struct endpoint *endpoint = message->endpoint;
    struct net *net = endpoint->net;
    const struct account *account = account_of(message);

    match_unstore(&net->matchers[message->lane], &message->match);
    if (message->announced)
        queues_remove(&net->announcements, endpoint->peer, message->announcement.transfer,
                      &message->announcement_node);
    charge(message, -1);
    pool_free(message);
    if (account_is_low(account) || account->borrowed)
        flow_review(endpoint);
}

struct unexpected *unexpected_find(const struct endpoint *endpoint, uint64_t transfer)
{
    struct list *node = queues_first(&endpoint->net->announcements, endpoint->peer, transfer);

    return node ? CONTAINER_OF(node, struct unexpected, announcement_node) : NULL;
}

static struct unexpected *arrival_at(const struct list *node)
{
    return CONTAINER_OF(node, struct unexpected, match.arrival);
}

void unexpected_drop_announcements(struct endpoint *endpoint)
{
    struct net *net = endpoint->net;

    for (int lane = 0; lane < LANES && net->announcements.used; lane++) {
        struct list *arrivals = &net->matchers[lane].arrivals;
        bool whole_one_follows = false;
        for (struct list *node = arrivals->previous, *older; node != arrivals; node = older) {
            struct unexpected *message = arrival_at(node);
            older = node->previous;
            if (message->endpoint != endpoint)
                continue;
            whole_one_follows |= !message->announced;
            if (message->announced &&
                !(whole_one_follows && rendezvous_is_on_offer(endpoint, &message->announcement)))
                unexpected_drop(message);
        }
    }
}

static void dump_lane(const struct net *net, enum lane lane, int fd)
{
    size_t count = 0;

    LIST_FOR_EACH (node, &net->matchers[lane].arrivals) {
        const struct unexpected *message = arrival_at(node);
        if (count++ < DUMP_LIMIT)
            dump_line(fd,
                      lane == LANE_ACTIVE ? "  %" PRIu64 " bytes from %s, handler %" PRIu64 "%s"
                                          : "  %" PRIu64 " bytes from %s, tag 0x%" PRIx64 "%s",
                      message->announcement.length, peer_name(message->match.peer).text,
                      message->match.tag, message->announced ? ", announced" : "");
    }
    if (count > DUMP_LIMIT)
        dump_line(fd, "  and %zu more", count - DUMP_LIMIT);
}

void unexpected_dump(const struct net *net, int fd)
{
    dump_line(fd, "messages that no receive has matched:");
    dump_lane(net, LANE_TAGGED, fd);
    if (list_empty(&net->matchers[LANE_ACTIVE].arrivals))
        return;
    dump_line(fd, "active messages that wait for their handler:");
    dump_lane(net, LANE_ACTIVE, fd);
}
