/* Repeatable random numbers. */
#ifndef LEAT_TESTS_SUPPORT_RANDOM_H
#define LEAT_TESTS_SUPPORT_RANDOM_H

#include <stdint.h>
#include <stdlib.h>

/* SplitMix64. */
static inline uint64_t random_next(uint64_t *state)
{
    uint64_t bits = *state += UINT64_C(0x9e3779b97f4a7c15);

    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return bits ^ bits >> 31;
}

static inline size_t random_below(uint64_t *state, size_t limit)
{
    return random_next(state) % limit;
}

/* TEST_SEED in the environment replays a failure, or explores further. */
static inline uint64_t first_seed(void)
{
    const char *text = getenv("TEST_SEED");

    return text ? strtoull(text, NULL, 0) : 1;
}

#endif
