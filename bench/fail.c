/* Ends a benchmark that cannot give a true figure. */
#include "bench/fail.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void fail(const char *format, ...)
{
    char message[512];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);

    fflush(stdout);
    fprintf(stderr, "%s: %s\n", program_invocation_short_name, message);
    /* A library's exit handlers could wait for the other rank. */
    _Exit(EXIT_FAILURE);
}
