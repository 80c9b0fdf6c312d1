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

int direct_copy_span(struct endpoint *endpoint, enum direction direction, struct place remote,
                     struct span local, size_t length)
{
    struct link *link = endpoint->link;

    if (!local.layout)
        return direct_copy(endpoint, direction, remote, local.base + local.start, length)
                   ? 0
                   : NOT_DIRECTLY;

    struct span view = {.base = link->ops->view ? link->ops->view(link, remote, length) : NULL};
    if (!view.base)
        return link->ops->copy ? NOT_SCATTERED : NOT_DIRECTLY;
    layout_copy(direction == FROM_PEER ? local : view, direction == FROM_PEER ? view : local,
                length);
    net_count(endpoint->net, COUNTER_NET_BYTES_MAPPED, length);
    return 0;
}

static ALWAYS_INLINE int access_region(struct endpoint *endpoint, const struct key *key,
                                       enum direction direction, uint64_t offset, struct span local,
                                       size_t length)
{
    if (unlikely(key->kind != LEAT_HOST) || !direct_enter(endpoint, key->generation))
        return NOT_DIRECTLY;

    const struct leat_region *region = direct_region(endpoint, key);
    int status = region
                     ? region_check(region, key->generation, right_for(direction), offset, length)
                     : NOT_DIRECTLY;
    if (status == 0 && length)
        status = direct_copy_span(endpoint, direction, place_after(region->place, offset), local,
                                  length);
    if (direction == TO_PEER)
        full_fence(); /* a completed put is visible, even to one who learns of it another way */
    return direct_leave(endpoint) ? status : NOT_DIRECTLY;
}

int direct_access(struct endpoint *endpoint, const struct key *key, enum direction direction,
                  uint64_t offset, void *local, size_t length)
{
    return access_region(endpoint, key, direction, offset, (struct span){.base = local}, length);
}

int direct_access_span(struct endpoint *endpoint, const struct key *key, enum direction direction,
                       uint64_t offset, struct span local, size_t length)
{
    return access_region(endpoint, key, direction, offset, local, length);
}

bool direct_copy_message(struct endpoint *endpoint, enum direction direction, struct place remote,
                         void *local, size_t length)
{
    if (!direct_enter(endpoint, IN_USE_FOR_MESSAGE))
        return false;

    bool copied = direct_copy(endpoint, direction, remote, local, length);
    return direct_leave(endpoint) && copied;
}

bool direct_maps(struct endpoint *endpoint, struct place remote, size_t length)
{
    struct link *link = endpoint->link;

    return is_open(endpoint) && link->ops->view && link->ops->view(link, remote, length);
}

bool direct_reads(struct endpoint *endpoint, struct place remote)
{
    struct link *link = endpoint->link;

    return is_open(endpoint) && link->ops->copy &&
           link->ops->copy(link, FROM_PEER, remote.address, NULL, 0);
}
