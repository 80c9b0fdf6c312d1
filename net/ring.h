/* A single-producer, single-consumer ring of frames.
 *
 * A slot is a pair of cache lines: the sequence word that publishes it, the frame's head, and a
 * short body, which most often ends within the first line. Longer bodies lie in order in the eager
 * buffer, where both sides work out the same positions. Neither side reads a line that the other
 * writes, but for the slots, until the ring seems full. */
#ifndef LEAT_NET_RING_H
#define LEAT_NET_RING_H

#include "net/bytes.h"
#include "net/transport.h"

enum { RING_SLOTS = 512, RING_AHEAD = 4, RING_MIN_BUFFER = 4 * FRAME_MAX_BODY };

struct ring_slot {
    alignas(2 * CACHE_LINE) _Atomic uint32_t sequence; /* the slot's position plus one */
    struct frame frame;
    char body[FRAME_INLINE_BODY];
};

_Static_assert(sizeof(struct ring_slot) == 2 * CACHE_LINE, "a slot is a pair of lines");

/* Processors fetch lines in pairs, so words with different writers lie a pair apart. */
struct ring {
    struct ring_slot slots[RING_SLOTS];
    alignas(2 * CACHE_LINE) _Atomic uint64_t consumed;   /* the slot position, then the buffer's */
    alignas(2 * CACHE_LINE) _Atomic uint32_t doorbell;   /* set by the consumer: ring for a frame */
    alignas(2 * CACHE_LINE) _Atomic uint32_t wants_room; /* set by the producer before it sleeps */
    alignas(2 * CACHE_LINE) struct link_words words;     /* the producer's */
    alignas(2 * CACHE_LINE) char buffer[];
};

/* One side's private view. */
struct ring_end {
    struct ring *ring;
    uint32_t buffer_size; /* a power of two */
    uint32_t slot, offset;
    /* The producer may not pass these; the consumer publishes its position on reaching one. */
    uint32_t slot_limit, offset_limit;
    uint32_t burst; /* the producer's round at its last write, plus 1 if it wrote more than once */
    uint16_t to_warm;  /* the length of its last frame, if ring_warm is due for that; else 0 */
    bool wide;         /* the producer's last frame reached its slot's second line */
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

/* For a producer with time to spare after a lone long frame: takes the lines for another like it
 * from the consumer's cache. */
void ring_warm(struct ring_end *end);

void ring_make_room(struct ring_end *end);

static inline struct ring_slot *ring_slot(const struct ring_end *end)
{
    return &end->ring->slots[end->slot % RING_SLOTS];
}

/* Starts to take a slot from the consumer, for a frame like the last. */
static inline void ring_fetch_slot(const struct ring_end *end, uint32_t ahead)
{
    const struct ring_slot *slot = &end->ring->slots[(end->slot + ahead) % RING_SLOTS];

    prefetch_for_write(slot);
    if (unlikely(end->wide))
        prefetch_for_write((const char *)slot + CACHE_LINE);
}

/* Publishing waits for the slot's line, so in a burst the lines ahead are fetched early. A lone
 * frame does not do so: the consumer would then miss on the line that it looks at next. */
static inline void ring_look_ahead(struct ring_end *end, uint32_t round, size_t length)
{
    end->wide =
        length > CACHE_LINE - offsetof(struct ring_slot, body) && length <= FRAME_INLINE_BODY;
    if (likely(end->burst == round + 1)) {
        ring_fetch_slot(end, RING_AHEAD);
    } else if (end->burst == round) {
        for (uint32_t ahead = 1; ahead <= RING_AHEAD; ahead++)
            ring_fetch_slot(end, ahead);
        end->burst = round + 1;
    } else {
        end->burst = round;
    }
}

static inline bool ring_is_bursting(const struct ring_end *end)
{
    return end->burst & 1;
}

/* Returns the slot, with the head in it. */
static inline struct ring_slot *ring_begin(struct ring_end *end, struct frame frame)
{
    struct ring_slot *slot = ring_slot(end);

    slot->frame.head = frame.head;
    slot->frame.word = frame.word;
    return slot;
}

static inline void ring_publish(struct ring_end *end, struct ring_slot *slot)
{
    /* Pairs with ring_slot_is_full, and with the fence of a consumer that sets the doorbell. */
    store_then_fence(&slot->sequence, ++end->slot);
}

static inline bool ring_has_free_slot(const struct ring_end *end)
{
    return end->slot != end->slot_limit;
}

/* For a body that fits its slot, when there is a free one. */
static ALWAYS_INLINE void ring_write_short(struct ring_end *end, struct frame frame,
                                           const void *body)
{
    struct ring_slot *slot = ring_begin(end, frame);

    copy_short(slot->body, body, frame.length);
    ring_publish(end, slot);
}

/* After a write. */
static inline bool ring_wants_doorbell(const struct ring_end *end)
{
    return load_relaxed(&end->ring->doorbell);
}

static inline bool ring_slot_is_full(const struct ring_slot *slot, uint32_t position)
{
    return load_acquire(&slot->sequence) == position + 1;
}

static inline bool ring_has_frame(const struct ring_end *end)
{
    return ring_slot_is_full(ring_slot(end), end->slot);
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
