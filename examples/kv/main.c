/* A key-value store with a shard on each core:  leat-run -n 2 kv --loops 2
 * This file reads the command line, starts the shards and adds up what their clients saw. */
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "examples/kv/kv.h"

enum { MAX_CLIENTS = 10000, EXIT_USAGE = 2 };

static const char usage[] =
    "Usage: leat-run -n RANKS kv [--loops N] [--clients N]\n"
    "\n"
    "  --loops N     shards of each rank, a thread each, from 1 to 512 (default 2)\n"
    "  --clients N   coroutines of each shard, from 1 to 10000 (default 1000)\n";

void must_succeed(int64_t status)
{
    if (status < 0) {
        fprintf(stderr, "kv: %s\n", leat_last_error());
        _Exit(EXIT_FAILURE); /* several threads may fail at once, which exit does not allow */
    }
}

void *must_allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);

    if (!memory) {
        fputs("kv: out of memory\n", stderr);
        _Exit(EXIT_FAILURE);
    }
    return memory;
}

uint64_t hash(uint64_t number)
{
    for (int i = 0; i < 2; i++)
        number = (number ^ number >> 32) * UINT64_C(0x9e3779b97f4a7c15);
    return number ^ number >> 32;
}

static int run_shard(leat_loop *loop, void *shards)
{
    struct shard *shard = (struct shard *)shards + leat_loop_index(loop);
    leat_future server;

    leat_submit(loop, leat_prep_coroutine(&server, serve, shard));
    must_succeed(run_clients(loop, shard));
    return leat_await(&server);
}

static bool run(leat_world *world, int clients)
{
    int loops = leat_loops(world), count = loops * leat_ranks(world);
    struct shard *shards = must_allocate((size_t)loops, sizeof *shards);
    uint64_t totals[TALLIES] = {0};
    leat_future sum;

    for (int i = 0; i < loops; i++)
        shards[i] = (struct shard){world, leat_rank(world) * loops + i, count, clients, {0}};
    must_succeed(leat_run_per_core(world, run_shard, shards));
    for (int i = 0; i < loops; i++)
        for (int tally = 0; tally < TALLIES; tally++)
            totals[tally] += shards[i].tallies[tally];
    free(shards);

    leat_prep_allreduce(&sum, totals, totals, TALLIES, LEAT_UINT64, LEAT_SUM);
    must_succeed(leat_await(leat_submit(leat_get_loop(world, 0), &sum)));
    if (leat_rank(world) != 0)
        return true;
    printf("%d shards with %d clients each\n", count, clients);
    printf("races won by the second replica: %" PRIu64 "\n", totals[SECOND_REPLICA_WINS]);
    printf("requests repeated after a timeout: %" PRIu64 "\n", totals[TIMEOUTS]);
    printf("%" PRIu64 " answers, %" PRIu64 " wrong\n", totals[ANSWERS], totals[WRONG_ANSWERS]);
    return totals[WRONG_ANSWERS] == 0;
}

static bool parse_number(const char *text, int most, int *number)
{
    char *end = NULL;
    long value = text ? strtol(text, &end, 10) : 0;

    if (value < 1 || value > most || *end)
        return false;
    *number = (int)value;
    return true;
}

static bool parse(char **words, int *loops, int *clients)
{
    for (; *words; words += 2)
        if (!(strcmp(*words, "--loops") == 0 && parse_number(words[1], LEAT_MAX_LOOPS, loops)) &&
            !(strcmp(*words, "--clients") == 0 && parse_number(words[1], MAX_CLIENTS, clients)))
            return false;
    return true;
}

int main(int argc, char **argv)
{
    bool wants_help = argc == 2 && strcmp(argv[1], "--help") == 0;
    int status = wants_help ? EXIT_SUCCESS : EXIT_USAGE, clients = 1000;
    leat_config config = {.size = sizeof config, .loops = 2};
    bool understood = parse(argv + 1, &config.loops, &clients);
    leat_world *world;

    must_succeed(leat_init(&world, &config));
    if (understood)
        status = run(world, clients) ? EXIT_SUCCESS : EXIT_FAILURE;
    else if (leat_rank(world) == 0)
        fputs(usage, wants_help ? stdout : stderr);
    fflush(stdout);
    must_succeed(leat_finalize(world));
    return status;
}
