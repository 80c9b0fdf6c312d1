/* leat-sim. Each run has a process of its own, so that it starts from the same state whatever came
 * before it, and a crash is a finding like any other. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/settings.h"
#include "tests/sim/machine/run.h"
#include "tests/sim/program/payload.h"
#include "tests/sim/program/scenario.h"
#include "tests/sim/scale.h"

/* A seed that is still running after this has found a loop with no way out. */
enum { SEED_CPU_SECONDS = 120, MOST_FAILURES = 20 };

static const char usage[] =
    "Usage: leat-sim seeds FIRST COUNT       runs those seeds\n"
    "       leat-sim trace SEED              runs one, and shows all that happens\n"
    "       leat-sim halo RANKS [FAULT]      a 26-neighbour exchange with collectives\n"
    "       leat-sim pencil RANKS [FAULT]    transposes along the rows and columns of a grid\n"
    "RANKS is a power of two from 64 to 65536. FAULT is `missing` or `killed`.\n";

#define TALLY_NAME(id, name) name,
static const char *const tally_names[] = {TALLIES(TALLY_NAME)};

/* On success the run's record is left in `result`. */
static bool run_seed(uint64_t seed, struct run *result)
{
    pid_t child = fork();
    int status;

    if (child == 0) {
        setrlimit(RLIMIT_CPU, &(struct rlimit){SEED_CPU_SECONDS, SEED_CPU_SECONDS + 1});
        run.seed = run.chance = seed;
        scenario_run();
        *result = run;
        _exit(0);
    }
    if (child < 0 || waitpid(child, &status, 0) < 0) {
        perror("leat-sim");
        exit(2);
    }
    if (WIFSIGNALED(status))
        fprintf(stderr, "seed %" PRIu64 " crashes: %s\n", seed, strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status) != 0 && WEXITSTATUS(status) != CHECK_FAILED)
        fprintf(stderr, "seed %" PRIu64 " is stopped by a sanitizer\n", seed);
    return status == 0;
}

static int run_seeds(uint64_t first, uint64_t count)
{
    struct run *result =
        mmap(NULL, sizeof *result, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    uint64_t totals[TALLY_COUNT] = {0}, hash = 0, done = 0;
    int failures = 0;

    if (result == MAP_FAILED)
        return 2;
    for (; done < count && failures < MOST_FAILURES; done++) {
        if (!run_seed(first + done, result)) {
            failures++;
            continue;
        }
        hash = hash * 31 + result->hash;
        for (int i = 0; i < TALLY_COUNT; i++)
            totals[i] += result->tallies[i];
    }
    for (int i = 0; i < TALLY_COUNT; i++)
        printf("%12" PRIu64 " %s\n", totals[i], tally_names[i]);
    printf("%" PRIu64 " seeds from %" PRIu64 ": %d failed, hash %016" PRIx64 "\n", done, first,
           failures, hash);
    return failures != 0;
}

static bool read_number(const char *text, uint64_t *number)
{
    char *end;

    *number = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end;
}

/* A run depends on its seed alone. */
static void forget_settings(void)
{
    for (const struct setting *setting = setting_table; setting->name; setting++)
        unsetenv(setting->name);
}

int main(int argc, char **argv)
{
    uint64_t number, count;
    struct scale scale;

    forget_settings();
    payload_prepare();
    if (argc >= 3 && argc <= 4 && read_number(argv[2], &number)) {
        if (!strcmp(argv[1], "seeds") && argc == 4 && read_number(argv[3], &count))
            return run_seeds(number, count);
        if (!strcmp(argv[1], "trace") && argc == 3) {
            run = (struct run){.seed = number, .chance = number, .tracing = true};
            scenario_run();
            printf("seed %" PRIu64 " passes, hash %016" PRIx64 "\n", number, run.hash);
            fflush(stdout);
            _exit(0);
        }
        if (scale_choose(&scale, argv[1], number, argv[3])) {
            scale_run(&scale);
            fflush(stdout);
            _exit(0);
        }
    }
    fputs(usage, stderr);
    return 2;
}
