/* Real jobs whose ranks are killed. */
#include <signal.h>

#include "tests/tools/command.h"

COMMAND_SUITE(killed);

/* The job would never end by itself. `victims` is a shell pattern for rank numbers. */
static struct command *kill_after(int microseconds, const char *victims, const char *options)
{
    return command_run("leat-run -n 4 %s sh -c 'case $LEAT_RANK in %s) "
                       "(sleep 0.%06d; kill -KILL $$) & esac; "
                       "exec halo3d --size 16 --steps 1000000000'",
                       options, victims, microseconds);
}

static void expect_no_files(void)
{
    expect_empty(command_run("ls -A; ls -A /dev/shm | grep -i leat")->out);
}

Test(killed, ranks_in_start_up_leave_nothing_and_the_next_run_works)
{
    for (int delay = 0; delay < 200000; delay += 300 + delay / 3) {
        expect_status(kill_after(delay, "1", ""), 128 + SIGKILL);
        expect_status(kill_after(delay, "*", ""), 128 + SIGKILL);
    }
    expect_no_files();
    expect_status(command_run("leat-run -n 4 halo3d --size 8 --steps 2"), 0);
}

Test(killed, the_victim_is_blamed_and_not_those_who_lost_it)
{
    struct command *run = kill_after(300000, "2", "");
    expect_status(run, 128 + SIGKILL);
    expect_times(run->err, "leat-run: ", 1);
    expect_in(run->err, "leat-run: rank 2 ");
}

Test(killed, survivors_end_by_themselves_whenever_the_death_comes)
{
    for (int delay = 0; delay < 400000; delay += 300 + delay / 2) {
        struct command *run = kill_after(delay, "2", "--keep-going");
        expect_status(run, 128 + SIGKILL);
        expect_times(run->err, "exited with status 1\n", 3);
    }
}
