/* A single-producer, single-consumer ring of frames.
 *
 * A slot is one cache line: the sequence word that publishes it, the frame's head, and a short
 * body. Longer bodies lie in order in the eager buffer, where both sides work out the same
 * positions. Neither side reads a line that the other writes, but for the slots, until the ring
 * seems full. */
#ifndef LEAT_NET_RING_H
#define LEAT_NET_RING_H

#include "net/bytes.h"
#include "net/transport.h"

enum { RING_SLOTS = 512, RING_MIN_BUFFER = 4 * FRAME_MAX_BODY };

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
    /* The producer may not pass these; the consumer publishes its position on reaching one. */
    uint32_t slot_limit, offset_limit;
    uint64_t consumed; /* the position that the producer last read */
};

/* The producer's end, on zeroed memory. It has no room until the first ring_write. */
struct ring_end ring_create(struct ring *ring, uint32_t buffer_size);

/* The consumer's end. */
struct ring_end ring_attach(struct ring *ring, uint32_t buffer_size);

/* False when full. */
bool ring_write(struct ring_end *end, struct frame frame, const void *body);

/* Returns the next body that is too long for its slot, and moves past it. */
char *ring_take_body(struct ring_end *end, size_t length);

void ring_make_room(struct ring_end *end);

static inline struct ring_slot *ring_slot(const struct ring_end *end)
{
    return &end->ring->slots[end->slot % RING_SLOTS];
}

static inline void ring_publish(struct ring_end *end, struct ring_slot *slot, struct frame frame)
{
    uint32_t sequence = ++end->slot;

    slot->frame.head = frame.head;
    slot->frame.word = frame.word;
    store_release(&slot->sequence, sequence); /* pairs with ring_has_frame */
}

/* ring_write for a body that fits its slot, in a ring known to have room. False says nothing. */
static inline bool ring_write_short(struct ring_end *end, struct frame frame, const void *body)
{
    struct ring_slot *slot = ring_slot(end);

    if (unlikely(frame.length > FRAME_INLINE_BODY) || unlikely(end->slot == end->slot_limit))
        return false;
    copy_short(slot->body, body, frame.length);
    ring_publish(end, slot, frame);
    return true;
}

static inline bool ring_has_frame(const struct ring_end *end)
{
    return load_acquire(&ring_slot(end)->sequence) == end->slot + 1;
}

/* Once for each frame, after ring_has_frame. Returns its body, or NULL if its length is absurd. */
static inline const void *ring_read(struct ring_end *end, struct frame *frame)
{
    const struct ring_slot *slot = ring_slot(end);

    frame->head = slot->frame.head;
    frame->word = slot->frame.word;
    if (likely(frame->length <= FRAME_INLINE_BODY))
        return slot->body;
    return frame->length <= FRAME_MAX_BODY ? ring_take_body(end, frame->length) : NULL;
}

/* Lets go of the frame that was read. The position is published, and the limits move, once a
 * quarter of the ring is used: a producer that has found the ring full can count on that. */
static inline void ring_consume(struct ring_end *end)
{
    if (unlikely(++end->slot == end->slot_limit) ||
        unlikely((int32_t)(end->offset - end->offset_limit) >= 0))
        ring_make_room(end);
}

#endif
