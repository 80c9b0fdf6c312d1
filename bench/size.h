/* Sizes as people write them. */
#ifndef LEAT_BENCH_SIZE_H
#define LEAT_BENCH_SIZE_H

#include <stddef.h>

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

struct size_text {
    char text[32];
};

/* Takes 4096, 4K and 4KiB, in any letter case, up to 1 GiB. Returns 0 for anything else. */
size_t size_parse(const char *text);
/* Uses the largest unit that divides the size. */
struct size_text size_format(size_t size);
struct size_text count_format(size_t count);

#endif
