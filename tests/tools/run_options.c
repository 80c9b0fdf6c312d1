/* leat-run's command line. */
#include "tests/tools/command.h"

COMMAND_SUITE(options);

Test(options, help_names_every_option)
{
    struct command *run = command_run("leat-run --help");
    expect_status(run, 0);
    expect_in(run->out, "-n N [--bind] [--keep-going] PROGRAM");
    expect_empty(run->err);
}

Test(options, version_is_the_projects)
{
    struct command *run = command_run("leat-run --version");
    expect_status(run, 0);
    expect_in(run->out, "leat-run " LEAT_VERSION_STRING "\n");
}

Test(options, a_mistake_is_named_and_starts_nothing)
{
    static const char *const mistakes[][2] = {
        {"", "-n"},
        {"echo started", "-n"},
        {"-n", "-n needs a number"},
        {"-n 2", "no program"},
        {"-n 0 echo started", "not '0'"},
        {"-n -1 echo started", "not '-1'"},
        {"-n '' echo started", "not ''"},
        {"-n 2x echo started", "not '2x'"},
        {"-n 99999999999999999999 echo started", "from 1 to 4194304"},
        {"-n 2 --fast echo started", "'--fast'"},
        {"-n 2 --bind=core echo started", "'--bind=core'"},
        {"-xy -n 2 echo started", "'-xy'"},
    };
    for (size_t i = 0; i < sizeof mistakes / sizeof *mistakes; i++) {
        struct command *run = command_run("leat-run %s", mistakes[i][0]);
        expect_status(run, 2);
        expect_in(run->err, mistakes[i][1]);
        expect_empty(run->out);
    }
}

Test(options, words_after_the_program_are_the_programs)
{
    struct command *run = command_run("leat-run -n 1 printf '[%%s]' -n 5 --help 'a b' ''");
    expect_status(run, 0);
    expect_in(run->out, "[-n][5][--help][a b][]");
}

Test(options, a_missing_program_gives_one_message)
{
    for (int keep_going = 0; keep_going <= 1; keep_going++) {
        struct command *run =
            command_run("leat-run -n 16 %s no-such-program", keep_going ? "--keep-going" : "");
        expect_status(run, 127);
        expect_in(run->err, "cannot run 'no-such-program': No such file");
        expect_times(run->err, "\n", 1);
    }
}

Test(options, a_program_that_is_not_executable_gives_one_message)
{
    struct command *run = command_run("touch data; leat-run -n 4 ./data");
    expect_status(run, 126);
    expect_in(run->err, "cannot run './data': Permission denied");
    expect_times(run->err, "\n", 1);
}
