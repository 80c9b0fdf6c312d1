/* The command line. */
#ifndef LEAT_BENCH_OPTIONS_H
#define LEAT_BENCH_OPTIONS_H

#include "bench/backend.h"
#include "bench/test.h"

enum { MAX_TESTS = 64, MAX_SIZES = 64 };

extern const char *const memory_names[MEMORY_KINDS];

struct options {
    const struct test *tests[MAX_TESTS]; /* without repeats, as are the sizes */
    int test_count;
    size_t sizes[MAX_SIZES];
    int size_count;    /* 0: each test's own */
    unsigned memories; /* bits numbered by enum memory; 0: each test's own */
    double duration;   /* seconds for each row */
    bool json;
    bool help;
    char error[256];
};

/* Prints nothing, since every rank calls it. On false, `error` says what is wrong. */
bool options_parse(struct options *options, int argc, char **argv);
void options_print_help(void);

#endif
