/* The command line. */
#ifndef HALO3D_OPTIONS_H
#define HALO3D_OPTIONS_H

#include <stdbool.h>

struct options {
    int size;
    int steps;
    bool check;
};

enum request { REQUEST_RUN, REQUEST_HELP, REQUEST_INVALID };

/* Every rank reads the same words, so only one should `speak`. */
enum request options_parse(struct options *options, char **words, bool speak);

#endif
