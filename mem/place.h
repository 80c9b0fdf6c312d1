/* Where bytes are, in terms that another process can use. */
#ifndef LEAT_MEM_PLACE_H
#define LEAT_MEM_PLACE_H

#include <stdbool.h>
#include <stdint.h>

#define OUTSIDE_ARENA UINT64_MAX

struct place {
    uint64_t address;
    uint64_t offset; /* in the owner's arena, or OUTSIDE_ARENA */
};

enum { MAX_RAILS = 4 };

/* Where bytes are, in terms that a peer's network devices can use. */
struct window {
    uint64_t address;
    uint32_t keys[MAX_RAILS]; /* for each rail of the loop that owns it; 0 where it has none */
};

static inline bool window_is_open(const struct window *window)
{
    uint32_t any = 0;

    for (int rail = 0; rail < MAX_RAILS; rail++)
        any |= window->keys[rail];
    return any;
}

static inline struct place place_after(struct place place, uint64_t bytes)
{
    return (struct place){place.address + bytes,
                          place.offset == OUTSIDE_ARENA ? OUTSIDE_ARENA : place.offset + bytes};
}

#endif
