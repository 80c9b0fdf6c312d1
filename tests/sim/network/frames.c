/* Frames in flight. They arrive in order, each after a delay of its own, and take up room on the
 * link until they have been delivered. */
#include <string.h>

#include "net/endpoint.h"
#include "tests/sim/network/wire.h"

struct packet *packet_make(struct frame frame, const void *body, bool lent)
{
    struct packet *packet = sim_alloc(sizeof *packet + (lent ? 0 : frame.length));

    packet->frame = frame;
    packet->bytes = lent ? body : packet->own;
    if (!lent && frame.length)
        memcpy(packet->own, body, frame.length);
    return packet;
}

void frames_note(const struct end *end, struct frame frame)
{
    const struct endpoint *receiver = end->other->link.endpoint;

    run_count(TALLY_FRAMES);
    if (frame.type == FRAME_EAGER && frame.length > FRAME_MAX_BODY)
        run_count(TALLY_LONG_EAGER);
    if (frame.type == FRAME_DATA && frame.ticket && end->other->state == END_OPEN &&
        receiver->has_overtaken)
        run_count(TALLY_OVERTAKEN);
    run_hash(frame.head);
    run_hash(frame.word);
    TRACE("  frame from loop %d to %s: type %u, lane %u, word %#llx, %u bytes",
          peer_loop(end->port->peer), peer_name(end->other->port->peer).text, frame.type,
          frame.lane, (unsigned long long)frame.word, frame.length);
}

static void await_first(struct end *end)
{
    const struct packet *packet = packet_first(&end->inbound);

    if (packet)
        event_post(&end->arrival, packet->due - sim_now());
}

static void enqueue(struct end *end, struct packet *packet, int64_t delay)
{
    packet->due = sim_now() + delay;
    list_append(&end->inbound, &packet->node);
    await_first(end);
}

size_t frames_room(struct end *end)
{
    const struct end *other = end->other;

    if (other->inbound_frames < network.room_frames && other->inbound_bytes < network.room_bytes)
        return network.room_bytes - other->inbound_bytes;
    run.tallies[TALLY_NO_ROOM]++;
    end->blocked = true;
    return 0;
}

void frames_transmit(struct end *end, struct frame frame, const void *body)
{
    struct end *other = end->other;

    other->inbound_frames++;
    other->inbound_bytes += frame.length;
    if (!other->finished)
        enqueue(other, packet_make(frame, body, false), network_delay());
}

bool frames_send(struct link *link, struct frame frame, const void *body)
{
    struct end *end = end_of(link);

    CHECK(end->state == END_OPEN, "the seam", "a frame is sent on a closed link");
    CHECK(frame.length <= FRAME_MAX_BODY, "the seam", "a frame has %u bytes", frame.length);
    process_preempt();
    if (link->tentative || !frames_room(end))
        return false;
    frames_note(end, frame);
    frames_transmit(end, frame, body);
    return true;
}

void frames_finish(struct end *end, int status, int64_t delay)
{
    if (end->finished)
        return;

    struct packet *last = sim_alloc(sizeof *last);
    last->status = status;
    end->finished = true;
    enqueue(end, last, delay);
}

void frames_lose(struct end *end)
{
    while (!end->finished && !list_empty(&end->inbound) && !chance_one_in(4)) {
        struct packet *packet = CONTAINER_OF(end->inbound.previous, struct packet, node);
        list_remove(&packet->node);
        sim_free(packet);
    }
}

static void deliver(struct end *end, const struct packet *packet)
{
    run.activity++;
    if (packet->status) {
        TRACE("loses %s", peer_name(end->other->port->peer).text);
        endpoint_fail(end->link.endpoint, packet->status, "the simulator ended the link");
        rdma_flush(end);
        return;
    }
    end->inbound_frames--;
    end->inbound_bytes -= packet->frame.length;
    if (end->port->fabric == FABRIC_STREAM && frame_is_stream(packet->frame))
        stream_deliver(end, packet->frame, packet->bytes);
    else
        endpoint_deliver(end->link.endpoint, packet->frame, packet->bytes);
}

static void receive(struct end *end)
{
    struct packet *packet;

    if (end->state != END_OPEN || event_is_pending(&end->hello))
        return;
    if (direct_read_ring(end)) {
        event_post(&end->arrival, 0);
    } else {
        for (uint64_t left = 1 + chance_spread(LOOP_BUDGET);
             left && (packet = packet_first(&end->inbound)) && packet->due <= sim_now(); left--) {
            list_remove(&packet->node);
            deliver(end, packet);
            sim_free(packet);
        }
        await_first(end);
    }
    if (end->other->blocked && !end->finished)
        event_post(&end->other->room, network_delay());
    if (network.on_delivery)
        network.on_delivery(end->port->station->loop);
}

static void on_arrival(struct event *event)
{
    receive(CONTAINER_OF(event, struct end, arrival));
}

void frames_refresh(struct link *link)
{
    receive(end_of(link));
}

static void on_room(struct event *event)
{
    struct end *end = CONTAINER_OF(event, struct end, room);

    if (end->state != END_OPEN)
        return;
    end->blocked = false;
    if (end->port->fabric == FABRIC_STREAM)
        stream_resume(end);
    if (!end->blocked)
        endpoint_writable(end->link.endpoint);
}

void frames_init(struct end *end)
{
    list_init(&end->inbound);
    event_init(&end->arrival, &end->port->traffic, on_arrival);
    event_init(&end->room, &end->port->traffic, on_room);
}
