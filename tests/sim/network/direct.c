/* A link between processes that share memory. Either may be preempted or killed in the middle of a
 * copy, with its in-use word set. */
#include <string.h>

#include "net/ring_delivery.h"
#include "tests/sim/machine/kernel.h"
#include "tests/sim/network/wire.h"

static bool has_ring(const struct end *end)
{
    return end->port->fabric == FABRIC_RING;
}

void direct_connect(struct end *end)
{
    struct shared *shared = end->shared = sim_alloc(sizeof *shared);

    shared->ring = space_take(sizeof(struct ring) + RING_MIN_BUFFER);
    shared->out = ring_create(shared->ring, RING_MIN_BUFFER);
    store_relaxed(&shared->ring->words.closed, 1);
    end->link.mine = &shared->ring->words;
    end->link.ring = has_ring(end) ? &shared->out : NULL;
    end->link.direct = network.views || network.copies;
    end->link.lifeline = kernel_open();
    if (end->other->state == END_CLOSED)
        kernel_hang_up(end->link.lifeline);
}

void direct_greet(struct end *end)
{
    struct ring *theirs = end->other->shared->ring;

    end->shared->in = ring_attach(theirs, RING_MIN_BUFFER);
    end->link.theirs = &theirs->words;
}

/* ---- The ring ---- */

static void ring_doorbell(struct link *link)
{
    struct end *end = end_of(link);

    store_relaxed(&end->shared->ring->doorbell, 0);
    event_post(&end->other->arrival, chance_one_in(2) ? 0 : network_delay());
    process_preempt();
}

static bool ring_send(struct link *link, struct frame frame, const void *body)
{
    struct end *end = end_of(link);

    process_preempt();
    if (!ring_write(link->ring, frame, body)) {
        run.tallies[TALLY_NO_ROOM]++;
        end->blocked = true;
        return false;
    }
    frames_note(end, frame);
    if (ring_wants_doorbell(link->ring))
        ring_doorbell(link);
    return true;
}

bool direct_read_ring(struct end *end)
{
    if (!has_ring(end) || !end->link.theirs)
        return false;

    struct ring_end *in = &end->shared->in;
    if (ring_has_frame(in)) {
        run.activity++;
        ring_deliver(in, &end->link, 1 + (int)chance_spread(RING_SLOTS));
    }
    store_relaxed(&in->ring->doorbell, !ring_has_frame(in));
    return ring_has_frame(in);
}

/* ---- The peer's memory ---- */

static void *view(struct link *link, struct place place, size_t length)
{
    const struct end *end = end_of(link);
    const struct port *there = end->other->port;

    if (!link->theirs)
        return NULL;
    process_preempt();
    run_count(TALLY_VIEWS);
    if (there->process == running && place.address)
        return (void *)(uintptr_t)place.address;
    if (place.offset == OUTSIDE_ARENA || (place.address && !network.views))
        return NULL;

    void *bytes = space_find(there->process, place.offset, length);
    return bytes ? bytes : space_take(length); /* a hole in a file reads as zeros */
}

static bool copy(struct link *link, enum direction direction, uint64_t address, void *local,
                 size_t length)
{
    const struct port *there = end_of(link)->other->port;
    char *remote = (char *)(uintptr_t)address;

    if (!length)
        return true;
    run_count(TALLY_COPIES);
    for (size_t done = 0, part = (length + 1) / 2; done < length; done += part) {
        process_preempt();
        if (there->closed || chance_one_in(4 * network.refusal_odds))
            return false;
        part = min_size(part, length - done);
        if (direction == FROM_PEER)
            memcpy((char *)local + done, remote + done, part);
        else
            memcpy(remote + done, (char *)local + done, part);
    }
    return true;
}

void direct_offer(struct transport_ops *ops, enum fabric fabric)
{
    if (fabric == FABRIC_RING) {
        ops->send = ring_send;
        ops->ring_doorbell = ring_doorbell;
    }
    ops->refresh = frames_refresh;
    ops->view = view;
    ops->copy = network.copies ? copy : NULL;
}
