/* How signals and the terminal reach the ranks. */
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#include "tests/tools/command.h"

COMMAND_SUITE(signals);

#define CONTROL_C "\003"

static void end_echoing_ranks(struct command *run)
{
    kill(run->pid, SIGUSR2);
    command_finish(run);
    expect_status(run, 0);
}

Test(signals, each_is_forwarded_once_to_every_rank)
{
    static const int forwarded[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1};
    struct command *run = command_start("exec leat-run -n 3 fake-rank echo-signals");
    command_await_output(run, "ready", 3);

    for (size_t i = 0; i < sizeof forwarded / sizeof *forwarded; i++) {
        char echo[16];
        snprintf(echo, sizeof echo, "got %d.", forwarded[i]);
        kill(run->pid, forwarded[i]);
        command_await_output(run, echo, 3);
    }
    end_echoing_ranks(run);
    expect_times(run->out, "got", 3 * 6);
}

Test(signals, one_that_kills_the_ranks_gives_their_status)
{
    struct command *run = command_start("exec leat-run -n 2 sh -c 'echo ready; exec sleep 100'");
    command_await_output(run, "ready", 2);
    kill(run->pid, SIGTERM);
    command_finish(run);
    expect_status(run, 128 + SIGTERM);
}

Test(signals, control_c_arrives_once)
{
    struct command *run = command_start_on_terminal("exec leat-run -n 2 fake-rank echo-signals");
    command_await_output(run, "ready", 2);

    /* Hold the launcher until the ranks have taken the first, or a second would merge with it. */
    kill(run->pid, SIGSTOP);
    cr_assert_eq(waitpid(run->pid, NULL, WUNTRACED), run->pid);
    command_type(run, CONTROL_C);
    command_await_output(run, "got 2.", 2);
    kill(run->pid, SIGCONT);

    end_echoing_ranks(run);
    expect_times(run->out, "got 2.", 2);
}

Test(signals, control_c_reaches_a_rank_that_left_the_process_group)
{
    struct command *run =
        command_start_on_terminal("exec leat-run -n 2 setsid fake-rank echo-signals");
    command_await_output(run, "ready", 2);
    command_type(run, CONTROL_C);
    command_await_output(run, "got 2.", 2);
    end_echoing_ranks(run);
}

Test(signals, control_c_that_ends_the_job_shows_to_the_calling_shell)
{
    struct command *run = command_start_on_terminal("exec leat-run -n 2 fake-rank idle");
    command_await_output(run, "ready", 2);
    command_type(run, CONTROL_C);
    command_finish(run);
    expect_status(run, -SIGINT);
}

Test(signals, rank_0_may_read_the_terminal)
{
    struct command *run = command_start_on_terminal("exec leat-run -n 2 head -n 1");
    command_type(run, "x\n");
    command_finish(run);
    expect_text(run->out, "x\n");
}

Test(signals, ranks_start_with_what_the_caller_blocked_and_ignored)
{
    struct command *run =
        command_run("trap '' HUP; show='grep ^Sig[BI] /proc/self/status'; set -f; "
                    "$show >direct; leat-run -n 1 $show | diff direct -");
    expect_status(run, 0);
}

Test(signals, a_caller_that_ignores_sigchld_still_gets_the_status)
{
    expect_status(command_run("bash -c \"trap '' CHLD; exec leat-run -n 2 sh -c 'exit 7'\""), 7);
}
