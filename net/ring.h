/* A single-producer, single-consumer ring of frames.
 *
 * A slot is one cache line: the sequence word that publishes it, the frame's head, and a short
 * body. Longer bodies lie in order in the eager buffer, where both sides work out the same
 * positions. Neither side reads a line that the other writes, but for the slots, until the ring
 * seems full. */
#ifndef LEAT_NET_RING_H
#define LEAT_NET_RING_H

#include "net/transport.h"

enum { RING_SLOTS = 512, RING_MIN_BUFFER = 4 * FRAME_MAX_BODY };

/* Positions start just short of wrapping, so that a mistake there shows at once. */
#define RING_START ((uint32_t)-2 * RING_SLOTS)

struct ring_slot {
    alignas(CACHE_LINE) _Atomic uint32_t sequence; /* the slot's position plus one */
    struct frame frame;
    char body[FRAME_INLINE_BODY];
};

_Static_assert(sizeof(struct ring_slot) == CACHE_LINE, "a slot is one line");

/* Processors fetch lines in pairs, so words with different writers lie a pair apart. */
struct ring {
    alignas(2 * CACHE_LINE) _Atomic uint64_t consumed;   /* the slot position, then the buffer's */
    alignas(2 * CACHE_LINE) _Atomic uint32_t doorbell;   /* set by the consumer: ring for a frame */
    alignas(2 * CACHE_LINE) _Atomic uint32_t wants_room; /* set by the producer before it sleeps */
    alignas(2 * CACHE_LINE) struct link_words words;     /* the producer's */
    alignas(2 * CACHE_LINE) struct ring_slot slots[RING_SLOTS];
    char buffer[];
};

/* One side's private view. */
struct ring_end {
    struct ring *ring;
    uint32_t buffer_size; /* a power of two */
    uint32_t slot, offset;
    uint64_t consumed; /* as last read, or last published */
};

static inline uint64_t ring_position(uint32_t slot, uint32_t offset)
{
    return (uint64_t)slot << 32 | offset;
}

static inline struct ring_end ring_attach(struct ring *ring, uint32_t buffer_size)
{
    uint32_t offset = 0 - 2 * buffer_size;

    return (struct ring_end){ring, buffer_size, RING_START, offset,
                             ring_position(RING_START, offset)};
}

/* For the producer, on zeroed memory. */
static inline struct ring_end ring_create(struct ring *ring, uint32_t buffer_size)
{
    struct ring_end end = ring_attach(ring, buffer_size);

    store_relaxed(&ring->consumed, end.consumed);
    return end;
}

static inline struct ring_slot *ring_slot(const struct ring_end *end)
{
    return &end->ring->slots[end->slot % RING_SLOTS];
}

/* Where the next body of this length begins. A body never wraps. */
static inline uint32_t ring_body_start(const struct ring_end *end, size_t length)
{
    uint32_t left = end->buffer_size - (end->offset & (end->buffer_size - 1));

    return length <= left ? end->offset : end->offset + left;
}

static inline uint32_t ring_body_end(const struct ring_end *end, size_t length)
{
    if (length <= FRAME_INLINE_BODY)
        return end->offset;
    return ring_body_start(end, length) + (uint32_t)round_up(length, CACHE_LINE);
}

static inline char *ring_body(const struct ring_end *end, size_t length)
{
    if (length <= FRAME_INLINE_BODY)
        return ring_slot(end)->body;
    return end->ring->buffer + (ring_body_start(end, length) & (end->buffer_size - 1));
}

static inline void ring_advance(struct ring_end *end, size_t length)
{
    end->offset = ring_body_end(end, length);
    end->slot++;
}

/* ---- The producer ---- */

static inline bool ring_has_room(const struct ring_end *end, size_t length)
{
    return end->slot - (uint32_t)(end->consumed >> 32) < RING_SLOTS &&
           ring_body_end(end, length) - (uint32_t)end->consumed <= end->buffer_size;
}

/* NULL when full. */
static inline void *ring_reserve(struct ring_end *end, size_t length)
{
    if (unlikely(!ring_has_room(end, length))) {
        end->consumed = load_acquire(&end->ring->consumed); /* pairs with ring_consume */
        if (!ring_has_room(end, length))
            return NULL;
    }
    return ring_body(end, length);
}

static inline void ring_commit(struct ring_end *end, struct frame frame)
{
    struct ring_slot *slot = ring_slot(end);

    slot->frame = frame;
    store_release(&slot->sequence, end->slot + 1); /* pairs with ring_has_frame */
    ring_advance(end, frame.length);
}

/* ---- The consumer ---- */

static inline bool ring_has_frame(const struct ring_end *end)
{
    return load_acquire(&ring_slot(end)->sequence) == end->slot + 1;
}

/* Passes the frame, and returns whether it published its position. It does so once a quarter of the
 * ring is used, which a producer that has found the ring full can count on. */
static inline bool ring_consume(struct ring_end *end, size_t length)
{
    ring_advance(end, length);
    if (likely(end->slot - (uint32_t)(end->consumed >> 32) < RING_SLOTS / 4 &&
               end->offset - (uint32_t)end->consumed < end->buffer_size / 4))
        return false;
    end->consumed = ring_position(end->slot, end->offset);
    store_release(&end->ring->consumed, end->consumed);
    return true;
}

#endif
