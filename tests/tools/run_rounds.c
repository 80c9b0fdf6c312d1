/* leat-run's side of world/launch.h. */
#include <signal.h>

#include "tests/tools/command.h"

COMMAND_SUITE(rounds);

#define ABORTED "Software caused connection abort"
#define BAD_REQUEST "Protocol error"

/* Starts a job in which one rank runs a line of its own. */
static struct command *start_with(int ranks, int odd_rank, const char *odd, const char *others)
{
    return command_start("exec leat-run -n %d sh -c "
                         "'if [ $LEAT_RANK = %d ]; then exec %s; else exec %s; fi'",
                         ranks, odd_rank, odd, others);
}

static const char *output_with(int ranks, int odd_rank, const char *odd, const char *others)
{
    struct command *run = start_with(ranks, odd_rank, odd, others);
    command_finish(run);
    expect_status(run, 0);
    return run->out;
}

Test(rounds, every_rank_gets_all_bytes_in_rank_order)
{
    static const int lengths[] = {0, 1, 100, 4096};
    for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++)
        expect_times(command_run("leat-run -n 5 fake-rank join %d", lengths[i])->out, "ok\n", 5);
    expect_times(command_run("leat-run -n 1 fake-rank join")->out, "ok\n", 1);
}

Test(rounds, repeat_for_as_long_as_the_job_lives)
{
    expect_times(command_run("leat-run -n 4 fake-rank join 64 200")->out, "ok\n", 4 * 200);
}

Test(rounds, a_request_may_come_a_byte_at_a_time)
{
    expect_times(output_with(3, 1, "fake-rank dribble", "fake-rank join"), "ok\n", 3);
}

/* The reply is larger than a socket's buffer. */
Test(rounds, a_rank_that_does_not_read_holds_up_no_other)
{
    struct command *run =
        start_with(96, 0, "fake-rank hear-after-input 4096", "fake-rank join 4096");
    command_await_output(run, "ok\n", 95);
    command_type(run, "\n");
    command_finish(run);
    expect_times(run->out, "ok\n", 96);
}

Test(rounds, half_a_request_does_not_stall_the_launcher)
{
    struct command *run = start_with(2, 0, "fake-rank ask-half", "fake-rank join");
    command_await_output(run, "stalled", 1);
    kill(run->pid, SIGTERM);
    command_finish(run);
    expect_status(run, 128 + SIGTERM);
}

Test(rounds, a_rank_that_ends_without_joining_fails_this_round_and_later_ones)
{
    expect_times(output_with(3, 1, "true", "fake-rank join 8 2"), ABORTED " at rank 1\n", 2 * 2);
}

Test(rounds, a_rank_that_ends_in_mid_request_fails_the_round)
{
    expect_times(output_with(3, 2, "fake-rank ask-half", "fake-rank join"), ABORTED " at rank 2",
                 2);
}

Test(rounds, a_rank_whose_child_keeps_its_socket_has_still_ended)
{
    expect_times(output_with(2, 1, "sh -c \"sleep 100 &\"", "fake-rank join"), ABORTED, 1);
}

Test(rounds, a_rank_that_joined_before_it_ended_counts_for_that_round_only)
{
    const char *output = output_with(3, 1, "fake-rank ask-and-leave", "fake-rank join 8 2");
    expect_times(output, "ok\n", 2);
    expect_times(output, ABORTED " at rank 1\n", 2);
}

Test(rounds, a_wrong_magic_number_fails_the_round_for_all)
{
    expect_times(output_with(3, 2, "fake-rank bad-magic", "fake-rank join"),
                 BAD_REQUEST " at rank 2\n", 3);
}

Test(rounds, too_long_a_request_fails_the_round_for_all)
{
    expect_times(output_with(3, 1, "fake-rank too-long", "fake-rank join"),
                 BAD_REQUEST " at rank 1\n", 3);
}

Test(rounds, unequal_lengths_fail_the_round_for_all)
{
    expect_times(output_with(3, 2, "fake-rank join 9", "fake-rank join 8"),
                 BAD_REQUEST " at rank 2\n", 3);
}
