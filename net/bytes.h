/* Copying a message's bytes. */
#ifndef LEAT_NET_BYTES_H
#define LEAT_NET_BYTES_H

#include <string.h>

#include "runtime/compiler.h"

/* memcpy, without a call for the commonest lengths, and safe with NULL for no bytes. */
static inline void copy_bytes(void *to, const void *from, size_t length)
{
    if (length >= 8 && length <= 16) {
        memcpy(to, from, 8);
        memcpy((char *)to + length - 8, (const char *)from + length - 8, 8);
    } else if (length) {
        memcpy(to, from, length);
    }
}

#endif
