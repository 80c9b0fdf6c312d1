/* Positions in the ring, and the loop that empties it. */
#include "net/ring.h"

#include "net/receive.h"
#include "runtime/sanitizer.h"

/* Positions start just short of wrapping, so that a mistake there shows at once. */
static struct ring_end at_start(struct ring *ring, uint32_t buffer_size)
{
    uint32_t slot = 0 - (uint32_t)2 * RING_SLOTS, offset = 0 - 2 * buffer_size;

    return (struct ring_end){ring, buffer_size, slot, offset, slot, offset, 0};
}

static void publish_position(const struct ring_end *end)
{
    /* Pairs with the load in ring_write. */
    store_release(&end->ring->consumed, (uint64_t)end->slot << 32 | end->offset);
}

static void set_consumer_limits(struct ring_end *end)
{
    end->slot_limit = end->slot + RING_SLOTS / 4;
    end->offset_limit = end->offset + end->buffer_size / 4;
}

struct ring_end ring_create(struct ring *ring, uint32_t buffer_size)
{
    struct ring_end end = at_start(ring, buffer_size);

    publish_position(&end);
    return end;
}

struct ring_end ring_attach(struct ring *ring, uint32_t buffer_size)
{
    struct ring_end end = at_start(ring, buffer_size);

    set_consumer_limits(&end);
    return end;
}

/* Where the next long body begins. A body never wraps. */
static uint32_t body_start(const struct ring_end *end, size_t length)
{
    uint32_t left = end->buffer_size - (end->offset & (end->buffer_size - 1));

    return length <= left ? end->offset : end->offset + left;
}

static uint32_t body_end(const struct ring_end *end, size_t length)
{
    return body_start(end, length) + (uint32_t)round_up(length, CACHE_LINE);
}

/* Returns the next long body, and moves past it. */
static char *take_body(struct ring_end *end, size_t length)
{
    char *body = end->ring->buffer + (body_start(end, length) & (end->buffer_size - 1));

    end->offset = body_end(end, length);
    return body;
}

static bool has_room(const struct ring_end *end, size_t length)
{
    return end->slot != end->slot_limit &&
           (length <= FRAME_INLINE_BODY ||
            (int32_t)(end->offset_limit - body_end(end, length)) >= 0);
}

bool ring_write(struct ring_end *end, struct frame frame, const void *body)
{
    if (!has_room(end, frame.length)) {
        end->consumed = load_acquire(&end->ring->consumed);
        end->slot_limit = (uint32_t)(end->consumed >> 32) + RING_SLOTS;
        end->offset_limit = (uint32_t)end->consumed + end->buffer_size;
        if (!has_room(end, frame.length))
            return false;
    }
    if (!ring_write_short(end, frame, body)) {
        memcpy(take_body(end, frame.length), body, frame.length);
        ring_publish(end, ring_slot(end), frame);
    }
    return true;
}

int ring_deliver(struct ring_end *end, struct link *link, int budget)
{
    struct endpoint *endpoint = link->endpoint;
    int count = 0;

    for (; count < budget && ring_has_frame(end); count++) {
        const struct ring_slot *slot = ring_slot(end);
        struct frame frame = {.head = slot->frame.head, .word = slot->frame.word};
        const char *body = slot->body;

        tsan_acquire(link->tsan_word);
        if (unlikely(frame.length > FRAME_INLINE_BODY)) {
            if (frame.length > FRAME_MAX_BODY) {
                endpoint_fail(endpoint, -EPROTO);
                break;
            }
            body = take_body(end, frame.length);
        }
        if (unlikely(!receive_in_order(endpoint, frame, body)))
            endpoint_deliver(endpoint, frame, body);
        if (unlikely(++end->slot == end->slot_limit) ||
            unlikely((int32_t)(end->offset - end->offset_limit) >= 0)) {
            publish_position(end);
            set_consumer_limits(end);
        }
    }
    return count;
}
