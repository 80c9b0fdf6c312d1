/* FNV-1a, for names that every process must derive alike. */
#ifndef LEAT_WORLD_HASH_H
#define LEAT_WORLD_HASH_H

#include "runtime/compiler.h"

#define HASH_START UINT64_C(0xcbf29ce484222325)

static inline uint64_t hash_add(uint64_t hash, const void *data, size_t length)
{
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ ((const unsigned char *)data)[i]) * UINT64_C(0x100000001b3);
    return hash;
}

#endif
