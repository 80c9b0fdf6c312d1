/* The arguments of Leat's one kernel, which gpu/pack.ptx defines. It takes a `struct pack` by
 * value, and for each multiple p of `unit` below `length` moves `unit` bytes from
 * pack_address(from, p) to pack_address(to, p). Any one-dimensional grid will do. */
#ifndef LEAT_GPU_PACK_H
#define LEAT_GPU_PACK_H

#include <stdint.h>

#define PACK_KERNEL "leat_pack"
enum { PACK_DIMS = 8 };

struct pack_side {
    uint64_t base, start;
    uint64_t block;   /* 0: contiguous */
    uint64_t offsets; /* the address of a 64-bit offset for each block, or 0 */
    uint64_t dims;
    struct {
        uint64_t count;
        int64_t stride;
    } dim[PACK_DIMS];
};

struct pack {
    struct pack_side to, from;
    uint64_t length; /* may be 0 */
    uint64_t unit;   /* 1, 4, 8 or 16: it divides the length and every address */
};

_Static_assert(sizeof(struct pack_side) == 168 && sizeof(struct pack) == 352, "as in pack.ptx");

#endif
