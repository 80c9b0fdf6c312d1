/* Buffers from malloc. They start on a page, so that no library is luckier than another. */
#ifndef LEAT_BENCH_HEAP_H
#define LEAT_BENCH_HEAP_H

#include <stdlib.h>

#include "bench/fail.h"

enum { BUFFER_ALIGNMENT = 4096 };

static inline void *heap_alloc(size_t size)
{
    void *data;
    if (posix_memalign(&data, BUFFER_ALIGNMENT, size) != 0)
        fail("cannot allocate %zu bytes", size);
    return data;
}

#endif
