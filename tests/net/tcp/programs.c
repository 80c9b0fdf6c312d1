/* Programs under leat-run, on one host and on several. */
#include "tests/support/hosts.h"
#include "tests/tools/command.h"

COMMAND_SUITE(programs);

Test(programs, hosts_see_only_their_own_interfaces)
{
    hosts_make(2);
    hosts_plug_all();
    host_plug(1, "ib0", "fd01::2/64");

    struct command *run = command_run("on-host 0 on-host 1 cat /proc/net/dev");
    expect_status(run, 0);
    expect_times(run->out, ":", 3);
    expect_in(run->out, "ib0:");
}
