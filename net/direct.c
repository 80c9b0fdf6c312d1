/* Direct copies, by a mapping where there is one and otherwise by the transport's own means. */
#include "net/direct.h"

#include <string.h>

static bool is_open(const struct endpoint *endpoint)
{
    return !endpoint->status && endpoint->link->direct && endpoint->link->theirs;
}

bool direct_enter(struct endpoint *endpoint, uint64_t use)
{
    if (!is_open(endpoint))
        return false;

    struct link_words *words = endpoint->link->theirs;
    guard_enter(&words->in_use, use);
    if (likely(!load_acquire(&words->closed)))
        return true;
    guard_leave(&words->in_use);
    return false;
}

bool direct_leave(struct endpoint *endpoint)
{
    struct link_words *words = endpoint->link->theirs;

    atomic_thread_fence(memory_order_acquire); /* the copy's loads come before this one */
    bool trusted = !load_relaxed(&words->closed);
    guard_leave(&words->in_use);
    return trusted;
}

const struct leat_region *direct_region(struct endpoint *endpoint, const struct key *key)
{
    const struct station *station = &endpoint->net->station;
    struct link *link = endpoint->link;

    if (endpoint->peer == station->peer)
        return regions_find(&station->memory->regions, key->index);
    return link->ops->view
               ? link->ops->view(link, (struct place){0, key->record}, sizeof(struct leat_region))
               : NULL;
}

bool direct_copy(struct endpoint *endpoint, enum direction direction, struct place remote,
                 void *local, size_t length)
{
    struct link *link = endpoint->link;

    if (!length)
        return true;

    void *view = link->ops->view ? link->ops->view(link, remote, length) : NULL;
    if (view) {
        /* A loop may copy within one region of its own. */
        memmove(direction == FROM_PEER ? local : view, direction == FROM_PEER ? view : local,
                length);
        net_count(endpoint->net, COUNTER_NET_BYTES_MAPPED, length);
        return true;
    }
    if (!link->ops->copy || !link->ops->copy(link, direction, remote.address, local, length))
        return false;
    net_count(endpoint->net, COUNTER_NET_BYTES_DIRECT, length);
    return true;
}

bool direct_reaches(struct endpoint *endpoint, struct place remote, size_t length)
{
    struct link *link = endpoint->link;

    return is_open(endpoint) &&
           ((link->ops->view && link->ops->view(link, remote, length)) ||
            (link->ops->copy && link->ops->copy(link, FROM_PEER, remote.address, NULL, 0)));
}
