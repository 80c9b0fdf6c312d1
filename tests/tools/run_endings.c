/* How a job ends: who is blamed, with what status, and that nothing is left. Every `sleep 100`
 * outlasts the timeout of its test. */
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/tools/command.h"

COMMAND_SUITE(endings);

/* Leaves a grandchild, and a daemon in a session of its own that has a child in turn. */
#define LITTER "sleep 100 & (setsid sh -c \"sleep 100 & echo littered; wait\" &); "

Test(endings, success_is_silent)
{
    struct command *run = command_run("leat-run -n 4 true");
    expect_status(run, 0);
    expect_empty(run->err);
}

Test(endings, a_rank_that_succeeds_early_ends_no_other)
{
    struct command *run =
        command_run("leat-run -n 2 sh -c '[ $LEAT_RANK = 0 ] || { sleep 0.3; echo late; }'");
    expect_status(run, 0);
    expect_in(run->out, "late");
}

Test(endings, a_failure_ends_the_job_with_that_ranks_status)
{
    struct command *run =
        command_run("leat-run -n 4 sh -c '[ $LEAT_RANK = 2 ] && exit 7; exec sleep 100'");
    expect_status(run, 7);
    expect_in(run->err, "rank 2 (pid ");
    expect_in(run->err, "exited with status 7; ending the job");
    expect_times(run->err, "\n", 1);
}

Test(endings, a_killed_rank_gives_128_plus_the_signal)
{
    struct command *run =
        command_run("leat-run -n 3 sh -c '[ $LEAT_RANK = 1 ] && kill -KILL $$; exec sleep 100'");
    expect_status(run, 128 + SIGKILL);
    expect_in(run->err, "rank 1 (pid ");
    expect_in(run->err, "killed by signal 9 (Killed)");
}

Test(endings, survivors_get_sigterm_and_then_sigkill)
{
    struct command *run = command_start("exec leat-run -n 3 sh -c '[ $LEAT_RANK = 0 ] && "
                                        "read line && exit 3; exec fake-rank echo-signals'");
    command_await_output(run, "ready", 2);
    command_type(run, "\n");
    command_finish(run);
    expect_status(run, 3);
    expect_times(run->out, "got 15.", 2);
}

Test(endings, keep_going_spares_the_others_and_reports_every_failure)
{
    struct command *run = command_start("exec leat-run -n 3 --keep-going sh -c 'case $LEAT_RANK in "
                                        "0) read line; sleep 0.3; echo survived; exit 5;; "
                                        "1) exit 4;; esac' 2>&1");
    command_await_output(run, "exited with status 4\n", 1);
    command_type(run, "\n");
    command_finish(run);
    expect_status(run, 4);
    expect_in(run->out, "survived");
    expect_in(run->out, "exited with status 5\n");
    expect_times(run->out, "leat-run:", 2);
}

/* One rank ends, and the other on seeing that. The supervisor is stopped meanwhile, so to it they
 * end together. */
static struct command *end_in_turn(int first_rank, const char *first, const char *second)
{
    return command_run("rm -f a b; mkfifo a b; leat-run -n 2 sh -c '"
                       "if [ $LEAT_RANK = %d ]; then exec 3>a; kill -STOP $PPID; %s; fi; "
                       "read line <a; (read line <b; kill -CONT $PPID) & exec 3>b; %s'",
                       first_rank, first, second);
}

Test(endings, of_ranks_that_exit_together_the_first_is_blamed)
{
    for (int first = 0; first < 2; first++) {
        struct command *run = end_in_turn(first, "exit 3", "exit 1");
        expect_status(run, 3);
        expect_times(run->err, "leat-run:", 1);
    }
}

Test(endings, of_ranks_that_end_together_a_signalled_one_is_blamed)
{
    for (int first = 0; first < 2; first++) {
        expect_status(end_in_turn(first, "exit 1", "kill -KILL $$"), 128 + SIGKILL);
        expect_status(end_in_turn(first, "kill -KILL $$", "exit 1"), 128 + SIGKILL);
    }
}

Test(endings, a_rank_that_aborts_after_another_has_failed_is_not_blamed)
{
    for (int first = 0; first < 2; first++) {
        struct command *run = end_in_turn(first, "exit 7", "ulimit -c 0; kill -ABRT $$");
        expect_status(run, 7);
        expect_in(run->err, first ? "rank 1 (pid " : "rank 0 (pid ");
    }
}

/* On one CPU, the woken survivor tends to overtake the victim. */
Test(endings, a_survivor_that_is_reaped_first_is_not_blamed)
{
    for (int i = 0; i < 30; i++)
        expect_status(command_run("rm -f a; mkfifo a; taskset -c %d leat-run -n 2 sh -c '"
                                  "if [ $LEAT_RANK = %d ]; then exec 3>a; sleep 0.005; exit 3; fi; "
                                  "read line <a; exit 1'",
                                  sched_getcpu(), i % 2),
                      3);
}

static struct command *start_littering(void)
{
    struct command *run =
        command_start("exec leat-run -n 2 sh -c 'echo $PPID; " LITTER
                      "[ $LEAT_RANK = 0 ] || exec sleep 100; read status; exit $status'");
    command_await_output(run, "littered", 2);
    return run;
}

Test(endings, a_job_that_succeeds_leaves_nothing)
{
    struct command *run = command_start("exec leat-run -n 1 sh -c '" LITTER "read line'");
    command_await_output(run, "littered", 1);
    command_type(run, "\n");
    command_finish(run);
    expect_status(run, 0);
}

Test(endings, a_job_that_fails_leaves_nothing)
{
    struct command *run = start_littering();
    command_type(run, "6\n");
    command_finish(run);
    expect_status(run, 6);
}

Test(endings, what_a_rank_leaves_gets_one_sigterm_first)
{
    struct command *run =
        command_start("exec leat-run -n 1 sh -c '(fake-rank echo-signals & wait) & read line'");
    command_await_output(run, "ready", 1);
    command_type(run, "\n");
    command_finish(run);
    expect_times(run->out, "got 15.", 1);
}

Test(endings, killing_the_launcher_leaves_nothing)
{
    struct command *run = start_littering();
    kill(run->pid, SIGKILL);
    command_finish_eventually(run);
    expect_status(run, -SIGKILL);
}

Test(endings, killing_the_launchers_process_group_leaves_nothing)
{
    struct command *run = start_littering();
    kill(-run->pid, SIGKILL);
    command_finish_eventually(run);
    expect_status(run, -SIGKILL);
}

Test(endings, killing_the_supervisor_leaves_nothing)
{
    struct command *run = start_littering();
    pid_t supervisor = atoi(run->out);
    cr_assert_gt(supervisor, 1);
    kill(supervisor, SIGKILL);
    command_finish(run);
    expect_status(run, 128 + SIGKILL);
    expect_in(run->err, "supervisor was killed");
}

Test(endings, killing_the_launcher_during_start_up_leaves_nothing)
{
    for (unsigned delay = 0; delay < 20000; delay += 500) {
        struct command *run = command_start("exec leat-run -n 8 sleep 100");
        usleep(delay);
        kill(run->pid, SIGKILL);
        command_finish_eventually(run);
        expect_status(run, -SIGKILL);
    }
}
