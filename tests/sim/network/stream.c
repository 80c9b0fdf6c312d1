/* A link that behaves as a socket does. What it has been lent it reads only as that leaves, so a
 * buffer that is given back too soon arrives spoiled. */
#include <string.h>

#include "tests/sim/network/wire.h"

enum { LONGEST_HELD_BODY = 8 * 1024, LONGEST_STREAM_FRAME = 128 * 1024 };

/* True if all that was held has left. */
static bool write_held(struct end *end)
{
    for (struct packet *packet; (packet = packet_first(&end->held));) {
        struct frame piece = packet->frame;
        size_t room = frames_room(end);
        if (!room)
            return false;
        if (frame_is_stream(piece))
            piece.length = (uint32_t)min_size(piece.length, room);
        frames_transmit(end, piece, packet->bytes);
        packet->frame.length -= piece.length;
        if (packet->frame.length) {
            packet->bytes += piece.length;
        } else {
            list_remove(&packet->node);
            sim_free(packet);
        }
    }
    return true;
}

void stream_resume(struct end *end)
{
    if (end->blocked || !end->link.holding || !write_held(end))
        return;
    end->link.holding = false;
    endpoint_drained(end->link.endpoint);
}

static void push(struct link *link)
{
    stream_resume(end_of(link));
}

static bool should_hold(const struct link *link, struct frame frame)
{
    return frame.length <= LONGEST_HELD_BODY && (link->batching || frame_is_request(frame)) &&
           !chance_one_in(3);
}

static bool take(struct link *link, struct frame frame, const void *body, bool lent)
{
    struct end *end = end_of(link);

    process_preempt();
    if (link->tentative || end->blocked)
        return false;

    bool hold = should_hold(link, frame);
    if (!hold) {
        stream_resume(end);
        /* A socket that is full may yet take the first bytes of a frame. */
        if (link->holding || (!frames_room(end) && chance_one_in(2)))
            return false;
    }
    frames_note(end, frame);
    list_append(&end->held, &packet_make(frame, body, lent && !hold)->node);
    if (hold || !write_held(end)) {
        run_count(lent && !hold ? TALLY_LENT : TALLY_HELD);
        link->holding = true;
    }
    if (hold && !link->batching)
        endpoint_writable(link->endpoint);
    if (frame_is_stream(frame) && chance_one_in(4))
        link->stream_length = (uint32_t)(1024 + chance_spread(LONGEST_STREAM_FRAME));
    return true;
}

static bool stream_send(struct link *link, struct frame frame, const void *body)
{
    return take(link, frame, body, false);
}

static bool stream_lend(struct link *link, struct frame frame, const void *body)
{
    return take(link, frame, body, true);
}

static void expect(struct link *link, size_t length)
{
    (void)link;
    run_hash(length);
}

void stream_offer(struct transport_ops *ops)
{
    ops->send = stream_send;
    ops->lend = stream_lend;
    ops->push = push;
    ops->expect = expect;
}

static size_t next_piece(size_t left)
{
    return chance_one_in(2) ? left : min_size(left, 1 + chance_spread(left));
}

/* Returns how many of the frame's bytes it has passed on. */
static size_t deliver_piece(struct endpoint *endpoint, struct frame frame, const char *body)
{
    void *place = frame.length && chance_one_in(2) ? endpoint_landing(endpoint, frame) : NULL;

    if (!place) {
        frame.length = (uint32_t)next_piece(min_size(frame.length, FRAME_MAX_BODY));
        endpoint_deliver(endpoint, frame, body);
        return frame.length;
    }
    frame.length = chance_one_in(8) ? 0 : (uint32_t)next_piece(frame.length);
    memcpy(place, body, frame.length);
    run_count(TALLY_LANDED);
    endpoint_landed(endpoint, frame);
    return frame.length;
}

void stream_deliver(struct end *end, struct frame frame, const char *body)
{
    do {
        size_t length = deliver_piece(end->link.endpoint, frame, body);
        frame.length -= (uint32_t)length;
        body += length;
    } while (frame.length);
}
