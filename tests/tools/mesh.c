/* The mesh example, which checks its own values. */
#include <stdio.h>
#include <string.h>

#include "tests/tools/command.h"

COMMAND_SUITE(mesh);

struct range {
    int least, most;
};

static struct range range_of(const struct command *run, const char *what)
{
    const char *line = strstr(run->out, what);
    struct range range;
    cr_assert(line && sscanf(line, "%*s %d to %d", &range.least, &range.most) == 2, "%s", run->out);
    return range;
}

static struct command *expect_solved(const char *settings, int ranks, int nodes)
{
    struct command *run =
        command_run("%s leat-run -n %d mesh --nodes %d --steps 9", settings, ranks, nodes);
    expect_status(run, 0);
    expect_times(run->out, "matches the serial run", 1);
    expect_empty(run->err);
    return run;
}

Test(mesh, matches_the_serial_run_with_irregular_neighbours)
{
    struct command *run = expect_solved("", 9, 5000);
    struct range neighbours = range_of(run, "neighbours"), ghosts = range_of(run, "ghosts");
    cr_expect(neighbours.least >= 1 && neighbours.most >= neighbours.least + 2, "%s", run->out);
    cr_expect_lt(ghosts.least, ghosts.most);
}

Test(mesh, matches_the_serial_run_over_tcp)
{
    expect_solved("LEAT_TRANSPORTS=tcp", 4, 5000);
}

Test(mesh, matches_the_serial_run_when_every_message_is_a_rendezvous)
{
    expect_solved("LEAT_EAGER_LIMIT=0", 3, 5000);
}

Test(mesh, matches_the_serial_run_alone_and_with_empty_parts)
{
    cr_expect_eq(range_of(expect_solved("", 1, 500), "neighbours").most, 0);
    cr_expect_eq(range_of(expect_solved("", 5, 3), "nodes").least, 0);
}

Test(mesh, two_swapped_indices_fail_the_check)
{
    struct command *run = command_run("leat-run -n 2 mesh-spoilt --nodes 400 --steps 3");
    expect_status(run, 1);
    expect_in(run->out, "FAILED");
}

Test(mesh, help_and_a_bad_option_are_printed_once)
{
    static const char *const mistakes[][2] = {
        {"--nodes 0", "--nodes needs a number from 1 to 100000000, not '0'"},
        {"--steps", "--steps needs a number"},
        {"--fast", "unknown option '--fast'"},
    };
    for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++) {
        struct command *run = command_run("leat-run -n 2 mesh %s", mistakes[i][0]);
        expect_status(run, 1);
        expect_times(run->err, mistakes[i][1], 1);
    }

    struct command *run = command_run("leat-run -n 2 mesh --help");
    expect_status(run, 0);
    expect_times(run->out, "Usage:", 1);
}
