/* A grant tells a peer how to read some bytes for itself. Only as much of it travels, and is kept,
 * as its way needs. */
#ifndef LEAT_NET_GRANT_H
#define LEAT_NET_GRANT_H

#include "mem/kind.h"
#include "mem/place.h"

enum grant_way {
    GRANT_NONE,    /* not yet, or not at all */
    GRANT_PLACE,   /* contiguous host memory */
    GRANT_STAGE,   /* the same, from `take_stage` of the kind */
    GRANT_POINTER, /* within a process: the place holds the addresses of a base and of its layout */
    GRANT_WINDOW,  /* by RDMA */
    GRANT_STRIDED, /* pool memory; the place is that of the layout's lowest byte */
    GRANT_SHARE,   /* memory of the kind, from its lowest byte; contiguous if the block is 0 */
    GRANT_WAYS
};

struct grant {
    uint32_t way;
    uint32_t kind; /* a leat_memory_kind */
    union {
        struct window window;
        struct {
            struct place place;
            struct wire_layout layout;
        };
    };
    struct share share;
};

static inline size_t grant_size(const struct grant *grant)
{
    static const uint8_t sizes[GRANT_WAYS] = {
        [GRANT_NONE] = offsetof(struct grant, place),
        [GRANT_PLACE] = offsetof(struct grant, layout),
        [GRANT_STAGE] = offsetof(struct grant, layout),
        [GRANT_POINTER] = offsetof(struct grant, layout),
        [GRANT_WINDOW] = offsetof(struct grant, window) + sizeof(struct window),
        [GRANT_STRIDED] = offsetof(struct grant, share),
        [GRANT_SHARE] = sizeof(struct grant),
    };

    return sizes[grant->way];
}

static inline bool grant_is_strided(const struct grant *grant)
{
    return grant->way == GRANT_STRIDED || (grant->way == GRANT_SHARE && grant->layout.block);
}

#endif
