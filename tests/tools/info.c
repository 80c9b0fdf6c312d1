/* leat-info. */
#include <leat.h>

#include "tests/tools/command.h"

COMMAND_SUITE(info);

Test(info, names_the_version_and_the_transports)
{
    struct command *run = command_run("leat-info");
    expect_status(run, 0);
    expect_in(run->out, leat_version());
    expect_in(run->out, "shm");
    expect_empty(run->err);
}

Test(info, lists_the_settings)
{
    struct command *run = command_run("leat-info --settings");
    expect_status(run, 0);
    expect_in(run->out, "LEAT_LOG");
    expect_in(run->out, "LEAT_SPIN");
    expect_in(run->out, "LEAT_TRANSPORTS");
}

Test(info, a_bad_value_fails_and_names_the_setting)
{
    struct command *run = command_run("LEAT_SPIN=fast leat-info 2>&1");
    cr_expect_gt(run->status, 0);
    expect_in(run->out, "LEAT_SPIN");
    expect_in(run->out, "fast");
}

Test(info, inconsistent_values_fail_and_name_both_settings)
{
    static const char *const commands[] = {"LEAT_HEAP_TINY_LIMIT=1M leat-info",
                                           "LEAT_HEAP_TINY_LIMIT=1M leat-info --settings"};
    for (size_t i = 0; i < sizeof commands / sizeof *commands; i++) {
        struct command *run = command_run(commands[i]);
        cr_expect_gt(run->status, 0);
        expect_in(run->err, "LEAT_HEAP_TINY_LIMIT=1M is above LEAT_HEAP_SMALL_LIMIT=4K");
    }
}

Test(info, an_unknown_name_draws_a_warning)
{
    struct command *run = command_run("LEAT_SPINN=0 leat-info");
    expect_status(run, 0);
    expect_in(run->err, "LEAT_SPINN");
}

Test(info, an_unknown_option_fails)
{
    struct command *run = command_run("leat-info --fast");
    cr_expect_gt(run->status, 0);
    cr_expect_neq(run->err[0], '\0');
}

Test(info, says_what_is_pinned_or_why_not)
{
    struct command *run = command_run("LEAT_FIXED_IO=off LEAT_RCACHE=off leat-info");
    expect_in(run->out, "switched off by LEAT_FIXED_IO");
    expect_in(run->out, "switched off by LEAT_RCACHE");

    run = command_run("LEAT_FIXED_IO=on leat-info");
    if (!strstr(run->out, "pins up to"))
        cr_skip_test("io_uring cannot be used here");
    expect_in(run->out, "pinned; with LEAT_MIGRATABLE, staged");
    run = command_run("LEAT_FIXED_IO=on LEAT_REG_MIGRATABLE_KINDS=host leat-info");
    expect_in(run->out, "staged; with LEAT_MIGRATABLE, staged");
}
