/* Input for a decoder, placed so that reading past its end faults. */
#ifndef LEAT_TESTS_SUPPORT_GUARD_H
#define LEAT_TESTS_SUPPORT_GUARD_H

#include <string.h>
#include <sys/mman.h>

/* Returns a copy, which lasts until the next. */
static inline void *against_guard(const void *bytes, size_t length)
{
    const size_t half = (size_t)256 * 1024;
    static char *area;

    if (!area) {
        area = mmap(NULL, 2 * half, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        mprotect(area, half, PROT_READ | PROT_WRITE);
    }
    return memcpy(area + half - length, bytes, length);
}

#endif
