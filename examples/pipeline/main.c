/* Copies a file through the ranks of a job:  leat-run -n 4 pipeline INPUT OUTPUT
 * This file reads the command line, opens the files and compares the checksums. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "examples/pipeline/copy.h"

enum { DEFAULT_PIECE = 256 * 1024, LARGEST_PIECE = 1 << 30, EXIT_USAGE = 2 };

static const char usage[] =
    "Usage: leat-run -n RANKS pipeline [--piece BYTES] INPUT OUTPUT\n"
    "\n"
    "Rank 0 reads INPUT, and the other ranks write it to OUTPUT, which all of them must see.\n"
    "\n"
    "  --piece BYTES   the size of each message, from 1 to 1073741824 (default 262144)\n";

static bool parse(struct copy *copy, int count, char **words)
{
    long piece = DEFAULT_PIECE;

    if (count == 4 && strcmp(words[0], "--piece") == 0) {
        char *end;
        piece = strtol(words[1], &end, 10);
        if (*end || piece < 1 || piece > LARGEST_PIECE)
            return false;
        words += 2;
        count -= 2;
    }
    if (count != 2 || words[0][0] == '-' || words[1][0] == '-')
        return false;
    *copy = (struct copy){.piece = (size_t)piece,
                          .input = {.name = words[0], .fd = -1},
                          .output = {.name = words[1], .fd = -1}};
    return true;
}

static bool complain(const struct file *file, const char *why)
{
    fprintf(stderr, "pipeline: %s: %s\n", file->name, why);
    return false;
}

/* Without O_NONBLOCK, opening a named pipe would wait for its other end. */
static bool open_file(struct file *file, int flags)
{
    file->fd = open(file->name, flags | O_NONBLOCK, 0666);
    if (file->fd < 0)
        return complain(file, strerror(errno));
    return lseek(file->fd, 0, SEEK_CUR) >= 0 || complain(file, "it has no offsets, like a pipe");
}

static bool open_both(struct copy *copy)
{
    struct stat input, output;

    if (!open_file(&copy->input, O_RDONLY))
        return false;
    if (fstat(copy->input.fd, &input) < 0 || !S_ISREG(input.st_mode))
        return complain(&copy->input, "it is not a regular file");
    if (stat(copy->output.name, &output) == 0 && output.st_dev == input.st_dev &&
        output.st_ino == input.st_ino)
        return complain(&copy->output, "it is the input itself");
    return open_file(&copy->output, O_WRONLY | O_CREAT | O_TRUNC);
}

static void add_over_ranks(leat_world *world, uint64_t *values, size_t count)
{
    leat_future f;

    leat_prep_allreduce(&f, values, values, count, LEAT_UINT64, LEAT_SUM);
    must_succeed(leat_await(leat_submit(leat_get_loop(world, 0), &f)), "meeting the other ranks");
}

static bool on_every_rank(leat_world *world, bool succeeded)
{
    uint64_t failures = !succeeded;

    add_over_ranks(world, &failures, 1);
    return failures == 0;
}

static bool run(leat_world *world, struct copy *copy)
{
    bool first = leat_rank(world) == 0;

    if (!on_every_rank(world, !first || open_both(copy)) ||
        !on_every_rank(world, first || open_file(&copy->output, O_WRONLY)))
        return false;
    copy_run(world, copy);

    struct totals input = copy->input.totals;
    uint64_t written[] = {copy->output.totals.bytes, copy->output.totals.checksum};
    add_over_ranks(world, written, 2);
    if (!first)
        return true;
    printf("read     %" PRIu64 " bytes, checksum %016" PRIx64 "\n", input.bytes, input.checksum);
    printf("written  %" PRIu64 " bytes, checksum %016" PRIx64 "\n", written[0], written[1]);
    return (written[0] == input.bytes && written[1] == input.checksum) ||
           complain(&copy->output, "what was written is not what was read");
}

int main(int argc, char **argv)
{
    bool wants_help = argc == 2 && strcmp(argv[1], "--help") == 0;
    int status = wants_help ? EXIT_SUCCESS : EXIT_USAGE;
    leat_world *world;
    struct copy copy;

    must_succeed(leat_init(&world, NULL), "starting");
    if (parse(&copy, argc - 1, argv + 1))
        status = run(world, &copy) ? EXIT_SUCCESS : EXIT_FAILURE;
    else if (leat_rank(world) == 0)
        fputs(usage, wants_help ? stdout : stderr);
    fflush(stdout);
    must_succeed(leat_finalize(world), "finishing");
    return status;
}
