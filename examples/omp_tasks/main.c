/* A tiled Cholesky factorisation in OpenMP tasks:  OMP_NUM_THREADS=2 leat-run -n 3 omp-tasks
 * This file reads the command line and judges the residual. */
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "examples/omp_tasks/cholesky.h"

enum { LARGEST = 1024, EXIT_USAGE = 2 };
#define TOLERANCE 1e-12

static const char usage[] = "Usage: leat-run -n RANKS omp-tasks [--tiles N] [--width N]\n"
                            "\n"
                            "  --tiles N   along a side of the matrix, 1 to 1024 (default 16)\n"
                            "  --width N   cells along a side of a tile, 1 to 1024 (default 64)\n";

static _Noreturn void fail(const char *why)
{
    fprintf(stderr, "omp-tasks: %s\n", why);
    _Exit(EXIT_FAILURE); /* several threads may fail at once, which exit does not allow */
}

void must_succeed(int status)
{
    if (status < 0)
        fail(leat_last_error());
}

void *must_have(void *memory)
{
    if (!memory)
        fail("out of memory");
    return memory;
}

static bool run(leat_loop *loop, struct matrix *matrix)
{
    matrix->cells = must_have(leat_alloc(loop, tile_count(matrix) * tile_bytes(matrix), LEAT_HOST));
    matrix_fill(matrix);
    cholesky(matrix, loop);
    double residual = matrix_residual(matrix, loop);
    leat_free(matrix->cells);

    if (matrix->rank != 0)
        return true;
    printf("order %d on %d ranks: residual %.1e, %s\n", matrix->tiles * matrix->width,
           matrix->ranks, residual, residual < TOLERANCE ? "passed" : "FAILED");
    return residual < TOLERANCE;
}

static bool parse_number(const char *text, int *number)
{
    char *end = NULL;
    long value = text ? strtol(text, &end, 10) : 0;

    if (value < 1 || value > LARGEST || *end)
        return false;
    *number = (int)value;
    return true;
}

static bool parse(char **words, struct matrix *matrix)
{
    for (; *words; words += 2)
        if (!(strcmp(*words, "--tiles") == 0 && parse_number(words[1], &matrix->tiles)) &&
            !(strcmp(*words, "--width") == 0 && parse_number(words[1], &matrix->width)))
            return false;
    return true;
}

int main(int argc, char **argv)
{
    bool wants_help = argc == 2 && strcmp(argv[1], "--help") == 0;
    int status = wants_help ? EXIT_SUCCESS : EXIT_USAGE;
    leat_world *world;

    must_succeed(leat_init(&world, NULL));
    struct matrix matrix = {
        .tiles = 16, .width = 64, .rank = leat_rank(world), .ranks = leat_ranks(world)};
    if (parse(argv + 1, &matrix))
        status = run(leat_get_loop(world, 0), &matrix) ? EXIT_SUCCESS : EXIT_FAILURE;
    else if (matrix.rank == 0)
        fputs(usage, wants_help ? stdout : stderr);
    fflush(stdout);
    must_succeed(leat_finalize(world));
    return status;
}
