/* Diffusion on an unstructured mesh, on any number of ranks:  leat-run -n 5 mesh
 *
 * This file is the time loop. exchange.c is the exchange, by index lists. */
#include <string.h>
#include <time.h>

#include "examples/mesh/check.h"
#include "examples/mesh/exchange.h"
#include "examples/mesh/must.h"

enum { MAX_COUNT = 100000000 };

static const char usage[] = "Usage: leat-run -n RANKS mesh [--nodes NODES] [--steps STEPS]\n"
                            "The defaults are 40000 nodes and 100 steps.\n";

struct options {
    int nodes, steps;
};

/* Steps go from one of two states to the other, so each has an exchange of its own. */
struct state {
    double *values;
    struct exchange exchange;
};

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static bool touches_a_ghost(const struct part *part, const struct node *node)
{
    for (int i = 0; i < node->degree; i++)
        if (node->adjacent[i] >= part->owned)
            return true;
    return false;
}

static void sweep(const struct part *part, bool border, const double *now, double *next)
{
    for (int i = 0; i < part->owned; i++) {
        const struct node *node = &part->nodes[i];
        if (touches_a_ghost(part, node) == border)
            next[i] = diffuse(now, i, node->adjacent, node->degree);
    }
}

/* The inner nodes need no ghosts, so they go while the messages travel. */
static void step(leat_loop *loop, const struct part *part, struct state *now, struct state *next)
{
    leat_submit(loop, &now->exchange.all);
    sweep(part, false, now->values, next->values);
    must_succeed(leat_await(&now->exchange.all));
    sweep(part, true, now->values, next->values);
}

/* Prints the least and the most that any rank has of something. */
static void print_range(leat_world *world, const char *what, int count)
{
    int32_t ends[2] = {-count, count};
    leat_future most;
    leat_prep_allreduce(&most, ends, ends, 2, LEAT_INT32, LEAT_MAX);
    must_succeed(leat_await(leat_submit(leat_get_loop(world, 0), &most)));
    if (leat_rank(world) == 0)
        printf("%-14s %d to %d for a rank\n", what, -ends[0], ends[1]);
}

static bool run(leat_world *world, struct options options)
{
    leat_loop *loop = leat_get_loop(world, 0);
    struct mesh mesh = mesh_create(options.nodes, leat_ranks(world));
    struct part part = part_create(&mesh, leat_rank(world));
    struct state states[2];
    for (int i = 0; i < 2; i++) {
        states[i].values = new_array(part.count, sizeof(double));
        exchange_create(&states[i].exchange, &part, mesh.parts, states[i].values);
    }
    for (int i = 0; i < part.owned; i++)
        states[0].values[i] = mesh_first_value(part.nodes[i].global);
    print_range(world, "nodes", part.owned);
    print_range(world, "ghosts", part.count - part.owned);
    print_range(world, "neighbours", states[0].exchange.neighbours);

    double start = seconds();
    for (int i = 0; i < options.steps; i++)
        step(loop, &part, &states[i % 2], &states[1 - i % 2]);
    if (leat_rank(world) == 0)
        printf("time per step  %.1f us\n", (seconds() - start) / options.steps * 1e6);
    bool right = check_result(world, &mesh, &part, states[options.steps % 2].values, options.steps);

    for (int i = 0; i < 2; i++) {
        exchange_destroy(&states[i].exchange);
        free(states[i].values);
    }
    part_destroy(&part);
    return right;
}

/* Every rank reads the same words, so only one should `speak`. */
static bool parse(struct options *options, char **words, bool speak)
{
    for (; *words; words += 2) {
        int *count = strcmp(*words, "--nodes") == 0   ? &options->nodes
                     : strcmp(*words, "--steps") == 0 ? &options->steps
                                                      : NULL;
        const char *text = words[1] ? words[1] : "";
        char *end;
        long value = strtol(text, &end, 10);
        if (count && !*end && value >= 1 && value <= MAX_COUNT) {
            *count = (int)value;
            continue;
        }
        if (speak && count)
            fprintf(stderr, "mesh: %s needs a number from 1 to %d, not '%s'\n", *words, MAX_COUNT,
                    text);
        else if (speak)
            fprintf(stderr, "mesh: unknown option '%s'\n%s", *words, usage);
        return false;
    }
    return true;
}

int main(int argc, char **argv)
{
    struct options options = {.nodes = 40000, .steps = 100};
    leat_world *world;
    must_succeed(leat_init(&world, NULL));

    bool speak = leat_rank(world) == 0, succeeded = true;
    if (argc != 2 || strcmp(argv[1], "--help") != 0)
        succeeded = parse(&options, argv + (argc > 0), speak) && run(world, options);
    else if (speak)
        fputs(usage, stdout);

    must_succeed(leat_finalize(world));
    return succeeded ? EXIT_SUCCESS : EXIT_FAILURE;
}
