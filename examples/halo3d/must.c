/* Turns a failure into a message and an exit. */
#include "examples/halo3d/must.h"

#include <leat.h>
#include <stdio.h>
#include <stdlib.h>

void fail(const char *why)
{
    fprintf(stderr, PROGRAM ": %s\n", why);
    exit(EXIT_FAILURE);
}

void must_succeed(int status)
{
    if (status < 0)
        fail(leat_last_error());
}

void *must_allocate(void *memory)
{
    if (!memory)
        fail("out of memory; try a smaller --size");
    return memory;
}
