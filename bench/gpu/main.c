/* gpu-bench: device messages beside their baselines, on device 0. Under `leat-run -n 2` the sides
 * are two processes, and alone they are two threads. Each benchmark has worlds of its own. */
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench/gpu/side.h"
#include "bench/size.h"

static const char usage[] =
    "Usage: [leat-run -n 2] gpu-bench [--face SIZE] [--message SIZE] [--ms MILLISECONDS]\n"
    "\n"
    "  --face SIZE        of each of a halo step's six faces (default 64K)\n"
    "  --message SIZE     of a long message (default 64M)\n"
    "  --ms MILLISECONDS  spent timing each figure (default 1000)\n";

static const struct benchmark {
    const char *name, *baseline;
    struct result (*measure)(struct side *side);
    bool is_halo, is_staged;
} benchmarks[] = {
    {"halo step", "synchronize, then send", measure_halo, .is_halo = true},
    {"message", "device-to-device copy", measure_direct, .is_staged = false},
    {"message, no IPC", "pinned copy", measure_staged, .is_staged = true},
};

struct options {
    size_t face, message;
    long milliseconds;
};

struct run {
    const struct benchmark *benchmark;
    const struct options *options;
    leat_world *world; /* of both threads, if they are loops */
    pthread_barrier_t barrier;
    const void *gathered[2];

    /* Side 0's. */
    struct result result;
    uint64_t staged;
};

struct seat {
    struct run *run;
    int index;
};

static size_t size_of(const struct run *run)
{
    return run->benchmark->is_halo ? run->options->face : run->options->message;
}

static void play(struct run *run, int index, leat_loop *loop, int other)
{
    struct side side = {.index = index,
                        .other = other,
                        .loop = loop,
                        .size = size_of(run),
                        .seconds = (double)run->options->milliseconds / 1000};

    require_cuda(cudaSetDevice(0));
    require_cuda(cudaStreamCreateWithFlags(&side.stream, cudaStreamNonBlocking));

    struct result result = run->benchmark->measure(&side);
    require_cuda(cudaStreamDestroy(side.stream));
    if (index == 0) {
        run->result = result;
        require(leat_counter(loop, "net.bytes_staged", &run->staged));
    }
}

static void play_as_rank(struct run *run, leat_config config)
{
    static const char *const no_ipc[] = {"LEAT_CUDA_IMPORTS=0", NULL};
    leat_world *world;

    config.size = sizeof config;
    config.settings = run->benchmark->is_staged ? no_ipc : NULL;
    require(leat_init(&world, &config));
    play(run, leat_rank(world), leat_get_loop(world, 0), !leat_rank(world));
    require(leat_finalize(world));
}

static int gather_from_threads(void *arg, const void *mine, void *all, size_t each)
{
    struct seat *seat = arg;

    seat->run->gathered[seat->index] = mine;
    pthread_barrier_wait(&seat->run->barrier);
    for (size_t i = 0; i < 2; i++)
        memcpy((char *)all + i * each, seat->run->gathered[i], each);
    pthread_barrier_wait(&seat->run->barrier);
    return 0;
}

static void *play_as_thread(void *arg)
{
    struct seat *seat = arg;

    if (!seat->run->world) {
        play_as_rank(seat->run, (leat_config){.rank = seat->index,
                                              .ranks = 2,
                                              .allgather = gather_from_threads,
                                              .allgather_arg = seat});
        return NULL;
    }

    leat_loop *loop = leat_get_loop(seat->run->world, seat->index);
    if (seat->index)
        require(leat_acquire(loop));
    play(seat->run, seat->index, loop, leat_peer(0, !seat->index));
    if (seat->index)
        require(leat_release(loop));
    return NULL;
}

/* The loops of one world never stage a message, so for that each thread is a rank. */
static void play_in_one_process(struct run *run)
{
    struct seat seats[] = {{run, 0}, {run, 1}};
    pthread_t second;

    if (!run->benchmark->is_staged)
        require(leat_init(&run->world, &(leat_config){.size = sizeof(leat_config), .loops = 2}));
    pthread_barrier_init(&run->barrier, NULL, 2);
    if (pthread_create(&second, NULL, play_as_thread, &seats[1]))
        fail("cannot start a thread");
    play_as_thread(&seats[0]);
    pthread_join(second, NULL);
    pthread_barrier_destroy(&run->barrier);
    if (run->world)
        require(leat_finalize(run->world));
}

/* Returns what every row begins with, so that not even one quoted alone passes for a GPU's. */
static const char *print_heading(int ranks)
{
    struct cudaDeviceProp properties;

    require_cuda(cudaGetDeviceProperties(&properties, 0));

    const char *mark = strstr(properties.name, "not a GPU") ? "NOT A GPU  " : "";
    printf("Leat %s on %s, two %s\n\n", leat_version(), properties.name,
           ranks == 2 ? "processes" : "loops in one process");
    printf("%s%-15s %8s  %-6s %14s %14s %7s  %s\n", mark, "test", "size", "path", "Leat",
           "baseline", "speed", "the baseline is");
    return mark;
}

static void print_figure(const struct run *run, double seconds)
{
    if (run->benchmark->is_halo)
        printf(" %9.1f us  ", seconds * 1e6);
    else
        printf(" %9.2f GB/s", (double)size_of(run) / seconds * 1e-9);
}

static void print_row(const struct run *run, const char *mark)
{
    printf("%s%-15s %8s  %-6s", mark, run->benchmark->name, size_format(size_of(run)).text,
           run->staged ? "staged" : "direct");
    print_figure(run, run->result.leat);
    print_figure(run, run->result.baseline);
    printf(" %6.2fx  %s\n", run->result.baseline / run->result.leat, run->benchmark->baseline);
    fflush(stdout);
}

static bool parse(struct options *options, char **words)
{
    for (; words[0] && words[1]; words += 2) {
        char *rest = NULL;
        if (strcmp(words[0], "--face") == 0)
            options->face = size_parse(words[1]);
        else if (strcmp(words[0], "--message") == 0)
            options->message = size_parse(words[1]);
        else if (strcmp(words[0], "--ms") == 0)
            options->milliseconds = strtol(words[1], &rest, 10);
        else
            return false;
        if (rest && (*rest || options->milliseconds < 1))
            return false;
    }
    return !words[0] && options->face && options->message &&
           (options->face | options->message) % sizeof(uint64_t) == 0;
}

int main(int argc, char **argv)
{
    struct options options = {.face = 64 * KIB, .message = 64 * MIB, .milliseconds = 1000};
    leat_world *world;

    setenv("CUDA_MODULE_LOADING", "EAGER", 1);
    require(leat_init(&world, NULL));

    int rank = leat_rank(world), ranks = leat_ranks(world);
    bool wants_help = argc == 2 && strcmp(argv[1], "--help") == 0;
    bool runs = ranks <= 2 && parse(&options, argv + (argc > 0));
    if (!runs && rank == 0)
        fprintf(wants_help ? stdout : stderr, "%s\nA size is a multiple of 8, up to 1G.\n", usage);
    require(leat_finalize(world));
    if (!runs)
        return wants_help ? EXIT_SUCCESS : EXIT_FAILURE;

    const char *mark = rank == 0 ? print_heading(ranks) : NULL;
    for (size_t i = 0; i < sizeof benchmarks / sizeof *benchmarks; i++) {
        struct run run = {.benchmark = &benchmarks[i], .options = &options};
        if (ranks == 2)
            play_as_rank(&run, (leat_config){0});
        else
            play_in_one_process(&run);
        if (rank == 0)
            print_row(&run, mark);
    }
    return EXIT_SUCCESS;
}
