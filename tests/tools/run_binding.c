/* leat-run --bind. hwloc is shown a made-up machine of CPUs 0 and 1, so that the right answer is
 * the same on every host, while the binding itself is real. */
#include <sched.h>
#include <stdlib.h>

#include "tests/tools/command.h"

COMMAND_SUITE(binding);

static const char two_cores[] = "core:2 pu:1";
static const char one_core_of_two_threads[] = "core:1 pu:2";

/* `expected` has a line for each rank: its number and its CPUs. */
static void expect_placement(const char *machine, const char *cpus, const char *options,
                             const char *expected)
{
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0 || !CPU_ISSET(0, &allowed) ||
        !CPU_ISSET(1, &allowed))
        cr_skip_test("CPUs 0 and 1 are not both allowed");

    setenv("HWLOC_SYNTHETIC", machine, 1);
    setenv("HWLOC_THISSYSTEM", "1", 1);
    struct command *run =
        command_run("taskset -c %s leat-run %s sh -c "
                    "'echo $LEAT_RANK $(sed -n s/^Cpus_allowed_list://p /proc/$$/status)' | sort",
                    cpus, options);
    expect_empty(run->err);
    expect_text(run->out, expected);
}

Test(binding, ranks_are_not_bound_unless_asked)
{
    expect_placement(two_cores, "0,1", "-n 2", "0 0-1\n1 0-1\n");
}

Test(binding, each_rank_gets_a_core_of_its_own)
{
    expect_placement(two_cores, "0,1", "-n 2 --bind", "0 0\n1 1\n");
}

Test(binding, fewer_ranks_than_cores_share_out_all_of_them)
{
    expect_placement(two_cores, "0,1", "-n 1 --bind", "0 0-1\n");
}

Test(binding, more_ranks_than_cores_wrap_around)
{
    expect_placement(two_cores, "0,1", "-n 5 --bind", "0 0\n1 1\n2 0\n3 1\n4 0\n");
}

Test(binding, a_core_comes_with_all_its_threads)
{
    expect_placement(one_core_of_two_threads, "0,1", "-n 2 --bind", "0 0-1\n1 0-1\n");
}

Test(binding, only_allowed_cpus_are_used)
{
    expect_placement(two_cores, "1", "-n 2 --bind", "0 1\n1 1\n");
    expect_placement(one_core_of_two_threads, "1", "-n 1 --bind", "0 1\n");
}

Test(binding, the_real_machine_can_be_divided)
{
    struct command *run = command_run("leat-run -n 3 --bind fake-rank join");
    expect_status(run, 0);
    expect_times(run->out, "ok\n", 3);
}
