/* The seam for kinds of memory. Whatever no other kind recognises is host memory. */
#ifndef LEAT_MEM_KIND_H
#define LEAT_MEM_KIND_H

#include "leat.h"
#include "runtime/compiler.h"

struct kind {
    const char *name;
    leat_memory_kind id;
    bool migrates; /* its pages move between memories, which pinning would prevent */
    bool (*recognises)(const void *data);
};

enum { KIND_COUNT = LEAT_MANAGED + 1 };

struct kinds {
    const struct kind *by_id[KIND_COUNT]; /* NULL for one that this world lacks */
};

extern const struct kind host_kind;

const struct kind *kind_of(const struct kinds *kinds, const void *data);

#endif
