/* Contacts are gathered in slots of the longest length, and kept at the length that each has. */
#include "world/contacts.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "net/ip/contact.h"
#include "net/net.h"
#include "net/tcp/tcp.h"
#include "net/verbs/verbs.h"
#include "runtime/error.h"
#include "world/card.h"

/* The contact follows it. */
struct slot {
    int32_t status;
    uint32_t length;
};

/* Has every loop open the transport, and adds its section to the rank's contact. */
static int open_section(leat_world *world, const struct transport_ops *ops,
                        size_t (*advertise)(const struct transport *transport, uint8_t *section))
{
    uint8_t *head = world->own_contact + world->job.self.contact_length;
    size_t length = 0;

    for (int index = 0; index < world->job.loops; index++) {
        struct transport *transport;
        int status = net_add_transport(world->loops[index]->net, ops, &transport);
        if (status < 0)
            return status;
        length = advertise(transport, head + SECTION_HEAD);
    }
    head[0] = (uint8_t)ops->bit;
    head[1] = (uint8_t)length;
    head[2] = (uint8_t)(length >> 8);
    world->job.self.contact_length += SECTION_HEAD + length;
    return 0;
}

static int open_verbs(leat_world *world)
{
    int status = verbs_open_rails(&world->memory);

    if (status < 0 || (status = open_section(world, &verbs_transport, verbs_advertise)) == 0)
        return status;
    for (int index = 0; index < world->job.loops; index++)
        net_drop_transport(world->loops[index]->net, &verbs_transport);
    verbs_retire_rails(&world->memory);
    memset(world->own_contact, 0, sizeof world->own_contact);
    return status;
}

/* A host without RDMA is nothing to speak of, but one whose devices cannot be used is. */
static int do_without_verbs(leat_world *world, int status, bool has_tcp)
{
    char cause[ERROR_TEXT_SIZE];

    snprintf(cause, sizeof cause, "%s", leat_last_error());
    if (!has_tcp)
        return error_set(status, "LEAT_TRANSPORTS asks for verbs without tcp, but %s", cause);
    log_write(&world->loops[0]->log, status == -ENODEV ? LOG_DEBUG : LOG_WARN,
              "using tcp in place of verbs: %s", cause);
    return 0;
}

int contacts_open(leat_world *world, uint64_t transports)
{
    int status = 0;

    world->job.self.contact = world->own_contact;
    if (transports & TRANSPORT_VERBS && (status = open_verbs(world)) < 0)
        status = do_without_verbs(world, status, transports & TRANSPORT_TCP);
    if (status == 0 && transports & TRANSPORT_TCP)
        status = open_section(world, &tcp_transport, tcp_advertise);
    return status;
}

/* The first rank that does not have the transport, or -1. */
static int first_without(const struct job *job, unsigned bit)
{
    for (int rank = 0; rank < job->ranks; rank++)
        if (!(job->addresses[rank].identity.transports & bit))
            return rank;
    return -1;
}

/* Moves the contacts down over their slots, and points the addresses at them. */
static int keep(leat_world *world, size_t each)
{
    struct job *job = &world->job;
    size_t total = 0;

    for (int rank = 0; rank < job->ranks; rank++) {
        const uint8_t *start = world->contacts + (size_t)rank * each;
        struct slot slot;
        memcpy(&slot, start, sizeof slot);
        if (slot.status < 0 || slot.length > each - sizeof slot)
            return card_blame(rank, slot.status < 0 ? slot.status : -EPROTO);
        memmove(world->contacts + total, start + sizeof slot, slot.length);
        job->addresses[rank].contact_length = slot.length;
        total += slot.length;
    }

    uint8_t *shrunk = realloc(world->contacts, total + 1);
    if (shrunk)
        world->contacts = shrunk;
    total = 0;
    for (int rank = 0; rank < job->ranks; rank++) {
        job->addresses[rank].contact = world->contacts + total;
        total += job->addresses[rank].contact_length;
    }
    return 0;
}

static int gather(leat_world *world, const struct bootstrap *bootstrap)
{
    size_t each = sizeof(struct slot) + 2 * (SECTION_HEAD + 1 + contact_longest(world->job.loops));
    struct {
        struct slot slot;
        uint8_t contact[MAX_CONTACT_LENGTH];
    } mine = {.slot.status = contacts_open(world, world->job.self.identity.transports)};

    mine.slot.length = (uint32_t)world->job.self.contact_length;
    memcpy(mine.contact, world->own_contact, mine.slot.length);
    world->contacts = calloc((size_t)world->job.ranks, each);
    if (!world->contacts && mine.slot.status == 0)
        mine.slot.status = error_set(-ENOMEM, "no memory for the ranks' contacts");

    int status = bootstrap_gather(bootstrap, mine.slot.status, &mine, world->contacts, each);
    return status < 0 || !world->contacts ? status : keep(world, each);
}

int contacts_exchange(leat_world *world, const struct bootstrap *bootstrap)
{
    const struct job *job = &world->job;
    int no_shm = first_without(job, TRANSPORT_SHM), no_tcp = first_without(job, TRANSPORT_TCP);

    if (job->one_host && (no_shm < 0 || (job->ranks == 1 && job->loops == 1)))
        return 0;
    if (no_tcp < 0 || first_without(job, TRANSPORT_VERBS) < 0)
        return gather(world, bootstrap);
    if (job->one_host)
        return error_set(-EHOSTUNREACH,
                         "LEAT_TRANSPORTS leaves out shm on rank %d and tcp on rank %d, so they "
                         "could not reach each other",
                         no_shm, no_tcp);
    return error_set(-EHOSTUNREACH,
                     "the ranks are on different hosts or network namespaces, and LEAT_TRANSPORTS "
                     "leaves out tcp on rank %d",
                     no_tcp);
}
