/* Programs under leat-run, on one host and on several. halo3d compares each cell of its field with
 * a serial run, so all that pass have the same field. */
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "tests/support/hosts.h"
#include "tests/support/process.h"
#include "tests/tools/command.h"

COMMAND_SUITE(halo3d);

#define HALO3D "halo3d --size 96 --steps 3"

static void expect_solved(const char *settings, const char *wrapper, int over_shm, int over_tcp)
{
    static char residual[64];
    struct command *run = command_run("LEAT_LOG=debug %s leat-run -n 4 sh -c 'exec %s " HALO3D "'",
                                      settings, wrapper);
    const char *line = strstr(run->out, "residual");

    expect_status(run, 0);
    expect_times(run->out, "matches the serial run", 1);
    expect_times(run->err, "over shm", over_shm);
    expect_times(run->err, "over tcp", over_tcp);
    expect_times(run->err, "warning", 0);
    if (line && !*residual)
        snprintf(residual, sizeof residual, "%.*s", (int)strcspn(line, "\n") + 1, line);
    expect_in(run->out, residual);
}

Test(halo3d, gives_the_same_field_over_shm_and_over_tcp)
{
    expect_solved("LEAT_TRANSPORTS=shm", "", 12, 0);
    expect_solved("LEAT_TRANSPORTS=tcp", "", 0, 12);
    expect_solved("LEAT_TRANSPORTS=tcp LEAT_IO=uv", "", 0, 12);
}

Test(halo3d, gives_the_same_field_on_two_hosts_with_two_ranks_each)
{
    hosts_make(2);
    hosts_plug_all();
    expect_solved("", "on-host 0", 12, 0);
    expect_solved("", "on-host $((LEAT_RANK / 2))", 4, 8);
    expect_solved("LEAT_IO=uv", "on-host $((LEAT_RANK % 2))", 4, 8);
}

/* ---- leat-info ---- */

COMMAND_SUITE(info);

static void expect_io_uring_denied(int error, const char *verdict)
{
    deny_system_call_with(SYS_io_uring_setup, error);

    struct command *run = command_run("leat-info");
    expect_status(run, 0);
    expect_in(run->out, verdict);
    expect_in(run->out, "libuv             available: in use");
    run = command_run("LEAT_IO=uring leat-info");
    expect_status(run, 1);
    expect_in(run->err, "LEAT_IO");
}

Test(info, says_that_io_uring_is_denied_and_why)
{
    expect_io_uring_denied(EPERM, "io_uring          denied: EPERM; by a seccomp filter");
    expect_io_uring_denied(ENOSYS, "io_uring          denied: ENOSYS; by a seccomp filter");
}

Test(info, says_which_of_io_uring_and_libuv_is_in_use)
{
    expect_times(command_run("leat-info")->out, "available: in use", 1);
    expect_in(command_run("LEAT_IO=uv leat-info")->out, "libuv             available: in use");
}

Test(info, lists_the_addresses_best_first_and_says_why_others_are_not_used)
{
    hosts_make(2);
    host_plug(0, "eth0", "10.1.0.1/24 fd01::1/64");
    host_plug(0, "ib0", "10.2.0.1/16");

    struct command *run = command_run("LEAT_TCP_INTERFACES=ib0,::/0 on-host 0 leat-info");
    expect_status(run, 0);
    expect_in(run->out, "best first\n  ib0               10.2.0.1/16\n");
    expect_in(run->out, "  eth0              fd01::1/64\n");
    expect_in(run->out, "10.1.0.1/24: left out by LEAT_TCP_INTERFACES");
    expect_in(run->out, "127.0.0.1/8: within this host only");
    expect_times(run->out, "fe80", 0);
    expect_times(run->out, "none", 0);
    expect_in(command_run("on-host 1 leat-info")->out, "between hosts     none: ");
}
