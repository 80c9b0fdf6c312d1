/* The contents of a leat_key. */
#ifndef LEAT_MEM_KEY_H
#define LEAT_MEM_KEY_H

#include "leat.h"
#include "mem/place.h"
#include "runtime/compiler.h"

struct key {
    uint32_t version : 4;
    uint32_t access : 4;
    uint32_t kind : 2;
    uint32_t index : 22;
    int32_t owner;
    uint64_t generation;
    uint64_t length;
    uint64_t record; /* its offset in the owner's arena */
    struct window window;
    uint64_t check; /* over the rest and the job's salt */
};

_Static_assert(sizeof(struct key) == sizeof(leat_key), "a key fills its public form");

/* A pure decoder. False for bytes that no region of the job with this salt has produced. */
bool key_decode(const leat_key *bytes, uint64_t salt, struct key *key);

#endif
