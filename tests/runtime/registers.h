/* A computation that keeps more values alive across a call than there are callee-saved registers,
 * so that an optimizing compiler puts one in each. */
#ifndef LEAT_TESTS_RUNTIME_REGISTERS_H
#define LEAT_TESTS_RUNTIME_REGISTERS_H

#include <stdint.h>

#define EACH_VALUE(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12)
#define LOAD_VALUE(n)             \
    uint64_t whole##n = wholes++; \
    double real##n = reals++;
#define FOLD_VALUE(n)                \
    wholes = wholes * 31 + whole##n; \
    reals = reals + real##n;

/* The result depends on the seed, and not on `pause`. The volatile accesses keep the compiler from
 * moving either half across the call. */
static __attribute__((noinline, unused)) uint64_t juggle(uint64_t seed,
                                                         void (*volatile pause)(void))
{
    volatile uint64_t wholes = seed * 1000;
    volatile double reals = (double)wholes;
    EACH_VALUE(LOAD_VALUE)

    if (pause)
        pause();
    EACH_VALUE(FOLD_VALUE)
    return wholes + (uint64_t)reals;
}

#endif
