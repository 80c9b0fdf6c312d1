/* Where bytes are, in terms that another process can use. */
#ifndef LEAT_MEM_PLACE_H
#define LEAT_MEM_PLACE_H

#include <stdint.h>

#define OUTSIDE_ARENA UINT64_MAX

struct place {
    uint64_t address;
    uint64_t offset; /* in the owner's arena, or OUTSIDE_ARENA */
};

static inline struct place place_after(struct place place, uint64_t bytes)
{
    return (struct place){place.address + bytes,
                          place.offset == OUTSIDE_ARENA ? OUTSIDE_ARENA : place.offset + bytes};
}

#endif
