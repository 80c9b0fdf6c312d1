/* The sizes of blocks: steps of 64 bytes up to 256, then four classes to each doubling.
 *
 * Above 256 bytes, a request is given a class with an eighth to spare. Classes are more than an
 * eighth apart, so requests within an eighth of each other get the same class or neighbouring ones,
 * and each of them fits the blocks of both. */
#ifndef LEAT_MEM_SIZE_CLASS_H
#define LEAT_MEM_SIZE_CLASS_H

#include "runtime/compiler.h"

#define LARGEST_REQUEST ((size_t)1 << 46)
enum { LARGEST_EXACT = 256, SIZE_CLASSES = 4 + 4 * (49 - 8) };

/* How many classes above its own a request may take a block from; and how many once its pool has
 * had to make room, when blocks that are too long could keep a loop from fitting. */
enum { CLASS_REACH = 8, CRAMPED_CLASS_REACH = 3 };

/* Twice a request's class, plus 1 if it also fits the blocks of the class below. */
static inline size_t fit_of(size_t size)
{
    if (size <= LARGEST_EXACT)
        return 2 * ((size - (size != 0)) / 64);

    size_t last = size + size / 8 - 1;
    /* Of a value that is not needed again, whose register can then take the result: x86's bsr waits
     * for whatever last wrote that register. */
    size_t shift = 63 ^ (size_t)__builtin_clzll(last >> 2), quarters = last >> shift;
    return 8 * (shift - 6) + 2 * quarters + (size <= quarters << shift);
}

static inline size_t class_of(size_t size)
{
    return fit_of(size) / 2;
}

static inline size_t class_block_size(size_t size_class)
{
    if (size_class < 4)
        return 64 * (size_class + 1);
    return (size_class % 4 + 5) << (size_class / 4 + 5);
}

#endif
