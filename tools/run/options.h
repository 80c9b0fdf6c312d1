/* leat-run's command line. */
#ifndef LEAT_TOOLS_RUN_OPTIONS_H
#define LEAT_TOOLS_RUN_OPTIONS_H

#include <stdbool.h>

struct options {
    int ranks;
    bool bind;
    bool keep_going;
    char **command; /* the program, its arguments and NULL */
};

/* Exits after --help, --version or a mistake. */
struct options options_parse(int argc, char **argv);

#endif
