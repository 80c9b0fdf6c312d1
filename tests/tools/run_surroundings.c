/* What a rank finds when it starts: its identity, streams and limits. */
#include "tests/tools/command.h"

COMMAND_SUITE(surroundings);

Test(surroundings, each_rank_knows_its_number_and_the_size_of_the_job)
{
    struct command *run =
        command_run("LEAT_RANK=9 leat-run -n 3 sh -c 'echo $LEAT_RANK/$LEAT_RANKS' | sort");
    expect_text(run->out, "0/3\n1/3\n2/3\n");
    expect_empty(run->err);
}

Test(surroundings, only_rank_0_reads_standard_input)
{
    struct command *run = command_run(
        "echo words | leat-run -n 3 sh -c 'echo $LEAT_RANK $(readlink /proc/$$/fd/0) $(cat)'");
    expect_times(run->out, "0 pipe:", 1);
    expect_times(run->out, "] words\n", 1);
    expect_times(run->out, " /dev/null\n", 2);
}

Test(surroundings, closed_standard_streams_do_no_harm)
{
    expect_status(command_run("leat-run -n 2 sh -c 'cat && fake-rank join' <&- >&- 2>&-"), 0);
}

Test(surroundings, a_rank_inherits_one_descriptor_besides_its_streams)
{
    struct command *run = command_run("leat-run -n 3 sh -c 'ls /proc/$$/fd; true'");
    expect_times(run->out, "\n", 3 * 4);
}

Test(surroundings, a_wrapper_scripts_redirections_spare_the_socket)
{
    struct command *run = command_run(
        "leat-run -n 2 sh -c 'exec 3>&1 4>&1 5>&1 6>&1 7>&1 8>&1 9>&1; fake-rank join'");
    expect_times(run->out, "ok\n", 2);
}

Test(surroundings, a_rank_may_start_a_job_of_its_own)
{
    struct command *run =
        command_run("leat-run -n 2 sh -c 'leat-run -n 3 fake-rank join && fake-rank join'");
    expect_status(run, 0);
    expect_times(run->out, "ok\n", 2 * 3 + 2);
}

Test(surroundings, ranks_may_read_each_others_memory)
{
    struct command *run = command_run("leat-run -n 2 fake-rank read-neighbour");
    if (occurrences(run->out, "unavailable"))
        cr_skip_test("process_vm_readv is denied here");
    expect_times(run->out, "read\n", 2);
}

Test(surroundings, the_soft_descriptor_limit_rises_when_the_job_needs_it)
{
    struct command *run = command_run("ulimit -Sn 32; leat-run -n 48 fake-rank join");
    expect_status(run, 0);
    expect_times(run->out, "ok\n", 48);
}

Test(surroundings, a_sufficient_descriptor_limit_stays)
{
    expect_times(command_run("ulimit -Sn 200; leat-run -n 2 sh -c 'ulimit -Sn'")->out, "200\n", 2);
}

Test(surroundings, too_low_a_hard_descriptor_limit_is_named)
{
    struct command *run = command_run("ulimit -n 32; leat-run -n 48 echo started");
    expect_status(run, 125);
    expect_in(run->err, "(ulimit -Hn) is 32");
    expect_empty(run->out);
}
