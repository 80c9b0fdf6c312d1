/* Ends a benchmark that cannot give a true figure. */
#ifndef LEAT_BENCH_FAIL_H
#define LEAT_BENCH_FAIL_H

/* Prints the message and exits with status 1. The launcher then ends the other rank. */
_Noreturn void fail(const char *format, ...) __attribute__((cold, format(printf, 1, 2)));

#endif
