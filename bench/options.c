/* Reads the command line, and describes it. */
#include "bench/options.h"

#include <errno.h>
#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEFAULT_MILLISECONDS = 100, QUICK_MILLISECONDS = 1, MAX_MILLISECONDS = 3600 * 1000 };

const char *const memory_names[MEMORY_KINDS] = {[MEMORY_POOL] = "pool", [MEMORY_MALLOC] = "malloc"};

/* NULL past the last. */
static const struct test *test_at(size_t index)
{
    static const struct test *const common[] = {
        &latency_test, &rate_test, &bandwidth_test, &get_test, &halo_test, &match_test,
    };
    size_t count = sizeof common / sizeof common[0];
    return index < count ? common[index] : backend_tests[index - count];
}

__attribute__((format(printf, 2, 3))) static bool reject(struct options *options,
                                                         const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(options->error, sizeof options->error, format, args);
    va_end(args);
    return false;
}

static bool add_size(struct options *options, size_t size)
{
    for (int i = 0; i < options->size_count; i++) {
        if (options->sizes[i] == size)
            return true;
    }
    if (options->size_count == MAX_SIZES)
        return reject(options, "more than %d sizes", MAX_SIZES);
    options->sizes[options->size_count++] = size;
    return true;
}

static bool take_size(struct options *options, char *text)
{
    size_t size = size_parse(text);
    if (size == 0)
        return reject(options, "'%s' is not a size from 1 to 1G, such as 8, 4K or 2MiB", text);
    return add_size(options, size);
}

static bool take_sweep(struct options *options, char *text)
{
    char *colon = strchr(text, ':');
    if (!colon)
        return reject(options, "--sweep takes MIN:MAX, such as 1:64M, not '%s'", text);
    *colon = '\0';
    size_t min = size_parse(text), max = size_parse(colon + 1);
    *colon = ':';
    if (min == 0 || max == 0)
        return reject(options, "--sweep takes two sizes from 1 to 1G, not '%s'", text);

    size_t size = 1;
    while (size < min)
        size *= 2;
    if (size > max)
        return reject(options, "there is no power of two in the sweep '%s'", text);
    for (; size <= max; size *= 2) {
        if (!add_size(options, size))
            return false;
    }
    return true;
}

static void add_test(struct options *options, const struct test *test)
{
    for (int i = 0; i < options->test_count; i++) {
        if (options->tests[i] == test)
            return;
    }
    options->tests[options->test_count++] = test;
}

static bool take_test(struct options *options, char *name)
{
    for (size_t i = 0; test_at(i); i++) {
        if (strcmp(name, test_at(i)->name) == 0) {
            add_test(options, test_at(i));
            return true;
        }
    }
    return reject(options, "there is no test called '%s'", name);
}

static bool take_memory(struct options *options, char *name)
{
    for (unsigned memory = 0; memory < MEMORY_KINDS; memory++) {
        if (strcmp(name, memory_names[memory]) == 0) {
            options->memories |= 1U << memory;
            return true;
        }
    }
    return reject(options, "memory is pool or malloc, not '%s'", name);
}

static bool take_time(struct options *options, const char *text)
{
    char *end;
    long milliseconds = strtol(text, &end, 10);
    if (*end != '\0' || milliseconds < 1 || milliseconds > MAX_MILLISECONDS)
        return reject(options, "--time takes 1 to %d milliseconds, not '%s'", MAX_MILLISECONDS,
                      text);
    options->duration = (double)milliseconds * 1e-3;
    return true;
}

static bool take_list(struct options *options, char *list, bool (*take)(struct options *, char *))
{
    while (list) {
        if (!take(options, strsep(&list, ",")))
            return false;
    }
    return true;
}

static bool take_option(struct options *options, int letter, char *value, const char *as_typed)
{
    switch (letter) {
    case 't':
        return take_list(options, value, take_test);
    case 's':
        return take_list(options, value, take_size);
    case 'w':
        return take_sweep(options, value);
    case 'm':
        return take_list(options, value, take_memory);
    case 'd':
        return take_time(options, value);
    case 'q':
        options->duration = QUICK_MILLISECONDS * 1e-3;
        return true;
    case 'j':
        options->json = true;
        return true;
    case 'h':
        options->help = true;
        return true;
    case ':':
        return reject(options, "%s needs a value", as_typed);
    default:
        return reject(options, "unknown option '%s'", as_typed);
    }
}

/* Sizes too large for a test are left out, but a test that was named must get some row. */
static bool check_sizes(struct options *options)
{
    for (int i = 0; i < options->test_count; i++) {
        const struct test *test = options->tests[i];
        bool has_row = options->size_count == 0;
        for (int j = 0; j < options->size_count; j++)
            has_row |= options->sizes[j] <= test->max_size;
        if (!has_row)
            return reject(options, "%s takes sizes up to %s", test->name,
                          test_size_format(test, test->max_size).text);
    }
    return true;
}

bool options_parse(struct options *options, int argc, char **argv)
{
    static const struct option known[] = {
        {"test", required_argument, NULL, 't'},
        {"size", required_argument, NULL, 's'},
        {"sweep", required_argument, NULL, 'w'},
        {"memory", required_argument, NULL, 'm'},
        {"time", required_argument, NULL, 'd'},
        {"quick", no_argument, NULL, 'q'},
        {"json", no_argument, NULL, 'j'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    *options = (struct options){.duration = DEFAULT_MILLISECONDS * 1e-3};
    for (;;) {
        const char *as_typed = argv[optind];
        int letter = getopt_long(argc, argv, "+:h", known, NULL);
        if (letter == -1)
            break;
        if (!take_option(options, letter, optarg, as_typed))
            return false;
    }
    if (optind < argc)
        return reject(options, "unexpected argument '%s'; name tests with --test", argv[optind]);

    if (options->test_count > 0)
        return check_sizes(options);
    for (size_t i = 0; test_at(i); i++) {
        if (!test_at(i)->only_if_named)
            add_test(options, test_at(i));
    }
    return true;
}

void options_print_help(void)
{
    printf("Usage: %s %s [OPTION]...\n"
           "Measures %s between two ranks, and checks the data that it moves.\n\n"
           "  --test LIST      the tests to run, separated by commas (default: all)\n"
           "  --size LIST      message sizes, such as 8,4K,1MiB (default: each test's own)\n"
           "  --sweep MIN:MAX  every power of two in the range, such as 1:64M\n"
           "  --memory LIST    pool, malloc or pool,malloc (default: pool; both for bandwidth)\n"
           "  --time MS        milliseconds of timed runs for each row (default: %d)\n"
           "  --quick          --time %d: shows that everything works, with rough figures\n"
           "  --json           print JSON, not a table\n\n"
           "Tests, each with the largest size that it runs:\n",
           backend_launcher, program_invocation_short_name, backend_library, DEFAULT_MILLISECONDS,
           QUICK_MILLISECONDS);
    for (size_t i = 0; test_at(i); i++) {
        const struct test *test = test_at(i);
        printf("  %-17s %7s  %s\n", test->name, test_size_format(test, test->max_size).text,
               test->summary);
    }
}
