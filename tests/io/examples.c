/* The pipeline and with-uv examples, run as a user would. */
#include <stdio.h>

#include "tests/tools/command.h"

COMMAND_SUITE(pipeline);
COMMAND_SUITE(with_uv);

static void make_input(int size)
{
    expect_status(command_run("seq 1000000 | head -c %d >in", size), 0);
}

/* Returns what it printed. An older, longer output must leave no trace. */
static const char *expect_copied(const char *launch, const char *options)
{
    struct command *run = command_run(
        "cat in in >out; echo >>out; %s pipeline %s in out && cmp in out", launch, options);

    expect_status(run, 0);
    expect_empty(run->err);
    return run->out;
}

Test(pipeline, copies_files_of_every_awkward_size)
{
    static const int sizes[] = {0, 1, 999, 1000, 8000, 8001};

    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        char amount[32];
        snprintf(amount, sizeof amount, " %d bytes", sizes[i]);
        make_input(sizes[i]);
        expect_times(expect_copied("", "--piece 1000"), amount, 2);
        expect_times(expect_copied("leat-run -n 3", "--piece 1000"), amount, 2);
    }
}

Test(pipeline, gives_one_checksum_whatever_the_ranks_pieces_engine_and_transport)
{
    char first[200];

    make_input(3000017);
    snprintf(first, sizeof first, "%.199s", expect_copied("", ""));
    expect_times(first, "3000017 bytes, checksum ", 2);
    expect_text(expect_copied("leat-run -n 2", ""), first);
    expect_text(expect_copied("leat-run -n 5", "--piece 30011"), first);
    expect_text(expect_copied("LEAT_IO=uv leat-run -n 3", "--piece 70001"), first);
    expect_text(expect_copied("LEAT_TRANSPORTS=tcp leat-run -n 3", ""), first);
    expect_text(expect_copied("LEAT_TRANSPORTS=tcp LEAT_IO=uv leat-run -n 4", "--piece 9001"),
                first);
    expect_status(command_run("printf 3 | dd of=in conv=notrunc"), 0);
    cr_expect_str_neq(expect_copied("", ""), first);
}

static void expect_refused(const char *arguments, int status, const char *why)
{
    struct command *run = command_run("leat-run -n 3 pipeline %s", arguments);

    expect_status(run, status);
    expect_times(run->err, why, 1);
    expect_empty(run->out);
}

Test(pipeline, explains_bad_arguments_once_and_harms_no_file)
{
    expect_status(command_run("echo precious >in; ln in link; mkfifo fifo"), 0);
    expect_refused("in", 2, "Usage: ");
    expect_refused("--piece 0 in out", 2, "from 1 to 1073741824");
    expect_refused("missing in", 1, "pipeline: missing: No such file");
    expect_refused(". in", 1, "pipeline: .: it is not a regular file");
    expect_refused("fifo in", 1, "pipeline: fifo: it has no offsets");
    expect_refused("in nowhere/out", 1, "pipeline: nowhere/out: No such file");
    expect_refused("in link", 1, "pipeline: link: it is the input itself");
    expect_text(command_run("cat in")->out, "precious\n");
    expect_times(command_run("leat-run -n 2 pipeline --help")->out, "Usage: ", 1);
}

Test(pipeline, fails_when_the_disk_is_full)
{
    make_input(1000000);

    struct command *run = command_run("leat-run -n 3 pipeline in /dev/full");
    expect_status(run, 1);
    expect_in(run->err, "pipeline: /dev/full: write of ");
    expect_in(run->err, "No space left on device");
    expect_empty(run->out);
}

Test(with_uv, hears_every_tick_alone_and_in_a_ring)
{
    struct command *run = command_run("with-uv");
    expect_status(run, 0);
    expect_text(run->out, "rank 0: tick 1 from rank 0\nrank 0: tick 2 from rank 0\n"
                          "rank 0: tick 3 from rank 0\n");

    run = command_run("leat-run -n 3 with-uv");
    expect_status(run, 0);
    expect_times(run->out, "tick", 9);
    expect_in(run->out, "rank 0: tick 3 from rank 2\n");
    expect_empty(run->err);
}
