/* Drawing, hashing and reporting. */
#include "tests/sim/machine/run.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/sim/machine/process.h"
#include "tests/support/random.h"

struct run run;

uint64_t chance_below(uint64_t limit)
{
    return random_below(&run.chance, limit);
}

bool chance_one_in(uint64_t odds)
{
    return odds && chance_below(odds) == 0;
}

uint64_t chance_spread(uint64_t most)
{
    uint64_t bits = chance_below(65 - (uint64_t)__builtin_clzll(most | 1));

    return chance_below(min_size(most, UINT64_C(1) << bits) + 1);
}

void run_hash(uint64_t value)
{
    run.hash ^= value;
    run.hash = random_next(&run.hash);
}

static void print_line(const char *format, va_list arguments)
{
    fprintf(stderr, "%.9f ", (double)sim_now() / SECOND);
    if (running && running->rank >= 0)
        fprintf(stderr, "rank %d: ", running->rank);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
}

void run_print(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
}

void run_fail(const char *check, const char *format, ...)
{
    va_list arguments;

    fprintf(stderr, "seed %" PRIu64 " fails the check of %s at ", run.seed, check);
    va_start(arguments, format);
    print_line(format, arguments);
    va_end(arguments);
    if (run.on_failure)
        run.on_failure();
    _exit(CHECK_FAILED);
}
