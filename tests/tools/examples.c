/* The examples. halo3d checks its own field, so its exit status is the verdict. */
#include "tests/tools/command.h"

COMMAND_SUITE(hello);
COMMAND_SUITE(halo3d);

Test(hello, greets_itself_without_a_launcher)
{
    struct command *run = command_run("hello");
    expect_status(run, 0);
    expect_text(run->out, "rank 0 of 1: hello from rank 0\n");
    expect_empty(run->err);
}

Test(hello, greets_around_the_ring)
{
    struct command *run = command_run("leat-run -n 3 hello");
    expect_status(run, 0);
    expect_in(run->out, "rank 0 of 3: hello from rank 2\n");
    expect_in(run->out, "rank 1 of 3: hello from rank 0\n");
    expect_in(run->out, "rank 2 of 3: hello from rank 1\n");
    expect_empty(run->err);
}

Test(hello, fails_rather_than_hangs_when_a_rank_never_joins)
{
    struct command *run =
        command_run("leat-run -n 3 --keep-going sh -c '[ $LEAT_RANK = 1 ] || exec hello'");
    expect_status(run, 1);
    expect_times(run->err, "hello: ", 2);
    expect_in(run->err, "rank 1");
}

static void expect_solved(int ranks, int size, const char *cut)
{
    struct command *run = command_run("leat-run -n %d halo3d --size %d --steps 9", ranks, size);
    expect_status(run, 0);
    expect_in(run->out, cut);
    expect_times(run->out, "time per step", 1);
    expect_times(run->out, "waiting", 1);
    expect_times(run->out, "matches the serial run", 1);
    expect_empty(run->err);
}

Test(halo3d, matches_the_serial_run_on_1_rank)
{
    expect_solved(1, 23, "1 x 1 x 1");
}

Test(halo3d, matches_the_serial_run_on_2_ranks)
{
    expect_solved(2, 23, "1 x 1 x 2");
}

Test(halo3d, matches_the_serial_run_on_3_ranks)
{
    expect_solved(3, 23, "1 x 1 x 3");
}

Test(halo3d, matches_the_serial_run_on_4_ranks)
{
    expect_solved(4, 23, "1 x 2 x 2");
}

Test(halo3d, matches_the_serial_run_on_7_ranks)
{
    expect_solved(7, 23, "1 x 1 x 7");
}

Test(halo3d, matches_the_serial_run_on_8_ranks)
{
    expect_solved(8, 23, "2 x 2 x 2");
}

Test(halo3d, matches_the_serial_run_with_26_distinct_neighbours)
{
    expect_solved(27, 10, "3 x 3 x 3");
}

Test(halo3d, matches_the_serial_run_with_large_faces)
{
    expect_solved(2, 128, "1 x 1 x 2");
}

Test(halo3d, matches_the_serial_run_with_thin_or_empty_blocks)
{
    expect_solved(8, 3, "2 x 2 x 2");
    expect_solved(7, 4, "1 x 1 x 7");
    expect_solved(4, 1, "1 x 2 x 2");
}

Test(halo3d, one_wrong_corner_fails_the_check)
{
    struct command *run = command_run("leat-run -n 2 halo3d-spoilt --size 16 --steps 3");
    expect_status(run, 1);
    expect_in(run->out, "FAILED");
}

Test(halo3d, the_check_can_be_skipped)
{
    struct command *run = command_run("halo3d --size 8 --no-check");
    expect_status(run, 0);
    expect_times(run->out, "serial", 0);
}

Test(halo3d, help_is_printed_once)
{
    struct command *run = command_run("leat-run -n 3 halo3d --help");
    expect_status(run, 0);
    expect_times(run->out, "Usage:", 1);
}

Test(halo3d, a_bad_option_is_named_once)
{
    static const char *const mistakes[][2] = {
        {"--size 0", "--size needs a number from 1 to 4096, not '0'"},
        {"--size 99999", "not '99999'"},
        {"--steps many", "not 'many'"},
        {"--steps", "--steps needs a number"},
        {"--fast", "unknown option '--fast'"},
    };
    for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++) {
        struct command *run = command_run("leat-run -n 3 halo3d %s", mistakes[i][0]);
        expect_status(run, 1);
        expect_times(run->err, mistakes[i][1], 1);
    }
}
