/* Makes Criterion and the sanitizers work together. Linked into every test program. */
#include <criterion/criterion.h>
#include <criterion/hooks.h>
#include <dlfcn.h>
#include <stdbool.h>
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

/* Each case has a process of its own. Hooks run in the one that starts them, whose leaks could only
 * be Criterion's. */
static bool is_runner;

ReportHook(POST_ALL)(struct criterion_global_stats *stats)
{
    (void)stats;
    is_runner = true;
}

int __lsan_is_turned_off(void)
{
    return is_runner;
}

/* Criterion starts libgit2, to print differences, and Debian's build of that parses every root
 * certificate: twice for each case, which under a sanitizer takes longer than most cases do. */
int mbedtls_x509_crt_parse_file(void *chain, const char *path)
{
    (void)chain;
    (void)path;
    return 0;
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
