/* A computation that keeps more values alive across a call than there are callee-saved registers,
 * so that an optimizing compiler puts one in each. */
#ifndef LEAT_TESTS_RUNTIME_REGISTERS_H
#define LEAT_TESTS_RUNTIME_REGISTERS_H

#include <stdint.h>

#define EACH_VALUE(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12)
#define DECLARE_VALUE(n)                \
    uint64_t whole##n = seed * (n + 3); \
    double real##n = (double)seed + n;
#define STIR_VALUE(n)                                 \
    whole##n = whole##n * (2 * n + 3) + (sum & 7);    \
    real##n = real##n / 2 + (double)(whole##n & 255); \
    sum = sum * 31 + whole##n + (uint64_t)(real##n * 1024);

/* The result depends on the seed, and not on `pause`. */
static __attribute__((noinline, unused)) uint64_t juggle(uint64_t seed,
                                                         void (*volatile pause)(void))
{
    uint64_t sum = 0;
    EACH_VALUE(DECLARE_VALUE)

    for (volatile int round = 0; round < 8; round++) {
        if (pause)
            pause();
        EACH_VALUE(STIR_VALUE)
    }
    return sum;
}

#endif
