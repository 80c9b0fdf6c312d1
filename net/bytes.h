/* Copying a message's bytes. */
#ifndef LEAT_NET_BYTES_H
#define LEAT_NET_BYTES_H

#include <string.h>

#include "runtime/compiler.h"

/* Two moves of `width` bytes, which may overlap, cover any length from one width to two. */
static inline void copy_both_ends(char *to, const char *from, size_t length, size_t width)
{
    memcpy(to, from, width);
    memcpy(to + length - width, from + length - width, width);
}

/* For at most 48 bytes. It makes no call, so its callers need save no registers. */
static inline void copy_short(void *to, const void *from, size_t length)
{
    if (likely(length - 8 <= 8)) {
        copy_both_ends(to, from, length, 8);
    } else if (length > 16) {
        copy_both_ends(to, from, length, 16);
        if (length > 32)
            memcpy((char *)to + 16, (const char *)from + 16, 16);
    } else if (length >= 4) {
        copy_both_ends(to, from, length, 4);
    } else if (length) {
        copy_both_ends(to, from, length, 1);
        ((char *)to)[length / 2] = ((const char *)from)[length / 2];
    }
}

/* memcpy, but safe with NULL for no bytes. */
static inline void copy_bytes(void *to, const void *from, size_t length)
{
    if (likely(length <= 48))
        copy_short(to, from, length);
    else
        memcpy(to, from, length);
}

#endif
