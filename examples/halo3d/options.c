/* Reads the command line, and explains what is wrong with it. */
#include "examples/halo3d/options.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "examples/halo3d/must.h"

enum { MAX_SIZE = 4096, MAX_STEPS = 1000000000 };

static const char usage[] =
    "Usage: leat-run -n RANKS " PROGRAM " [--size CELLS] [--steps STEPS] [--no-check]\n"
    "\n"
    "  --size CELLS    cells along each side of the cube (default 64)\n"
    "  --steps STEPS   time steps (default 100)\n"
    "  --no-check      skip the serial run, for which rank 0 holds the whole cube\n";

/* `words` are the option and its value. */
static bool parse_count(char **words, int max, int *count, bool speak)
{
    const char *text = words[1] ? words[1] : "";
    char *end;
    long value = strtol(text, &end, 10);
    if (*end || value < 1 || value > max) {
        if (speak)
            fprintf(stderr, PROGRAM ": %s needs a number from 1 to %d, not '%s'\n", words[0], max,
                    text);
        return false;
    }
    *count = (int)value;
    return true;
}

enum request options_parse(struct options *options, char **words, bool speak)
{
    *options = (struct options){.size = 64, .steps = 100, .check = true};

    for (; *words; words++) {
        if (strcmp(*words, "--size") == 0) {
            if (!parse_count(words++, MAX_SIZE, &options->size, speak))
                return REQUEST_INVALID;
        } else if (strcmp(*words, "--steps") == 0) {
            if (!parse_count(words++, MAX_STEPS, &options->steps, speak))
                return REQUEST_INVALID;
        } else if (strcmp(*words, "--no-check") == 0) {
            options->check = false;
        } else if (strcmp(*words, "--help") == 0 || strcmp(*words, "-h") == 0) {
            if (speak)
                fputs(usage, stdout);
            return REQUEST_HELP;
        } else {
            if (speak)
                fprintf(stderr, PROGRAM ": unknown option '%s'\n%s", *words, usage);
            return REQUEST_INVALID;
        }
    }
    return REQUEST_RUN;
}
