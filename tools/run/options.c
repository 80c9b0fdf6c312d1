/* Reads the command line, and explains what is wrong with it. */
#include "tools/run/options.h"

#include <getopt.h>
#include <leat.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/run/report.h"

static const char help[] =
    "Usage: leat-run -n N [--bind] [--keep-going] PROGRAM [ARGS...]\n"
    "\n"
    "Starts N ranks of PROGRAM on this host. When the job ends, so does all that it started.\n"
    "\n"
    "  -n N           the number of ranks\n"
    "  --bind         divide the allowed cores among the ranks, and bind each to its share\n"
    "  --keep-going   let the other ranks go on when one fails\n"
    "  -h, --help     print this text\n"
    "  --version      print the version\n"
    "\n"
    "Each rank finds LEAT_RANK and LEAT_RANKS in its environment. Rank 0 gets standard input.\n"
    "SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1 and SIGUSR2 are passed on to every rank.\n"
    "\n"
    "The exit status is that of the rank that ended the job, or 128 plus the signal that killed "
    "it.\n"
    "leat-run's own are 2 for a bad command line, 125 if the job could not be set up, 126 if\n"
    "PROGRAM could not be run, and 127 if it was not found.\n";

static _Noreturn void exit_with_hint(void)
{
    fputs("Try 'leat-run --help'.\n", stderr);
    exit(STATUS_USAGE);
}

static int parse_ranks(const char *text)
{
    char *end;
    long ranks = strtol(text, &end, 10);
    if (*end || ranks < 1 || ranks > LEAT_MAX_RANKS) {
        report("-n needs a number of ranks from 1 to %d, not '%s'", LEAT_MAX_RANKS, text);
        exit_with_hint();
    }
    return (int)ranks;
}

struct options options_parse(int argc, char **argv)
{
    enum { BIND = 256, KEEP_GOING, VERSION };
    static const struct option known[] = {
        {"bind", no_argument, NULL, BIND},
        {"keep-going", no_argument, NULL, KEEP_GOING},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, VERSION},
        {NULL, 0, NULL, 0},
    };
    struct options options = {0};

    /* The '+' leaves PROGRAM's options alone, and the ':' leaves the messages to us. */
    for (int word = optind, option; (option = getopt_long(argc, argv, "+:n:h", known, NULL)) != -1;
         word = optind) {
        switch (option) {
        case 'n':
            options.ranks = parse_ranks(optarg);
            break;
        case BIND:
            options.bind = true;
            break;
        case KEEP_GOING:
            options.keep_going = true;
            break;
        case 'h':
            fputs(help, stdout);
            exit(EXIT_SUCCESS);
        case VERSION:
            puts("leat-run " LEAT_VERSION_STRING);
            exit(EXIT_SUCCESS);
        case ':':
            report("-n needs a number of ranks");
            exit_with_hint();
        default:
            report("unknown option '%s'", argv[word]);
            exit_with_hint();
        }
    }

    if (!options.ranks) {
        report("give the number of ranks with -n, before the program");
        exit_with_hint();
    }
    if (optind >= argc) {
        report("no program to run");
        exit_with_hint();
    }
    options.command = argv + optind;
    return options;
}
