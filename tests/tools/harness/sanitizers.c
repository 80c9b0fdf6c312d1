/* Makes Criterion and the sanitizers work together. Linked into every test program. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* Criterion overlooks the exit status of a case that has finished, and with it a leak report, but
 * it does notice a signal. */
const char *__asan_default_options(void)
{
    return "abort_on_error=1";
}

const char *__ubsan_default_options(void)
{
    return "abort_on_error=1:print_stacktrace=1";
}

const char *__tsan_default_options(void)
{
    return "abort_on_error=1:halt_on_error=1:atexit_sleep_ms=0";
}

#if defined(UNDER_TSAN) && defined(__x86_64__)
/* Criterion maps its arenas at ARENA_BASE + (rand_r() << ARENA_SHIFT), nearly all of which TSan
 * refuses. Steer it to the range that TSan keeps for the program, below where executables load. */
#define ARENA_BASE UINT64_C(0x200000000000)
#define TSAN_PROGRAM_BASE UINT64_C(0x550000000000)
enum { ARENA_SHIFT = 24, ARENA_SLOTS = 0x4000 };

int rand_r(unsigned *seed)
{
    int (*real)(unsigned *) = (int (*)(unsigned *))dlsym(RTLD_NEXT, "rand_r");
    int value = real(seed);

    Dl_info caller;
    if (!dladdr(__builtin_return_address(0), &caller) || !strstr(caller.dli_fname, "libcriterion"))
        return value;
    return (int)((TSAN_PROGRAM_BASE - ARENA_BASE) >> ARENA_SHIFT) + value % ARENA_SLOTS;
}
#endif
