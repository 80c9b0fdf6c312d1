/* The benchmarks' tables. Their figures are not judged. */
#include "tests/tools/command.h"

COMMAND_SUITE(bench);

Test(bench, the_table_has_a_row_for_every_test)
{
    static const char *const rows[] = {"\nlatency ", "\nrate ", "\nbandwidth ",
                                       "\nget ",     "\nhalo ", "\nmatch"};
    struct command *run = command_run("leat-run -n 2 --bind leat-bench --quick");
    expect_status(run, 0);
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        expect_in(run->out, rows[i]);
}

Test(bench, the_tests_of_coroutines_and_threads_run)
{
    static const char *const rows[] = {"\nparked ", "\nloops ", "\nsubmit ", "\nsubmit-asleep "};
    struct command *run = command_run("leat-run -n 2 leat-bench --quick --size 100 "
                                      "--test parked,loops,submit,submit-asleep");
    expect_status(run, 0);
    for (size_t i = 0; i < sizeof rows / sizeof *rows; i++)
        expect_in(run->out, rows[i]);
}

Test(bench, the_tests_of_backlogs_give_time_and_memory)
{
    struct command *run =
        command_run("leat-run -n 2 leat-bench --size 5000 --test receives,unexpected,timers");
    expect_status(run, 0);
    expect_in(run->out, "\nunexpected ");
    expect_times(run->err, "each of 5000 ", 3);
}

Test(bench, says_that_it_needs_two_ranks)
{
    struct command *run = command_run("leat-bench --quick");
    cr_expect_gt(run->status, 0);
    expect_in(run->err, "ranks");
}

Test(bench, the_overhead_table_has_a_column_for_every_setup)
{
    static const char *const parts[] = {"the same", "listening",  "connected",
                                        "ticking",  "\nlatency ", "\nmatch "};
    struct command *run = command_run("leat-run -n 3 overhead-bench 1");
    expect_status(run, 0);
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
        expect_in(run->out, parts[i]);
}

Test(bench, every_pattern_for_counting_instructions_passes_its_messages)
{
    static const char *const lines[] = {"instructions-bench short", "instructions-bench eager",
                                        "instructions-bench reversed"};

    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++) {
        struct command *run = command_run("%s", lines[i]);
        expect_status(run, 0);
        expect_in(run->out, "65536");
    }
}

Test(bench, the_overhead_needs_three_ranks)
{
    struct command *run = command_run("leat-run -n 2 overhead-bench");
    cr_expect_gt(run->status, 0);
    expect_in(run->err, "needs 3 ranks");
}
