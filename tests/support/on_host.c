/* on-host N COMMAND...: becomes the command, on a host of the running test. */
#include <stdlib.h>

#include "tests/support/keeper.h"

int main(int argc, char **argv)
{
    char variable[32];

    if (argc < 3) {
        fputs("usage: on-host N COMMAND...\n", stderr);
        return 2;
    }
    snprintf(variable, sizeof variable, KEEPER_VARIABLE, (int)strtol(argv[1], NULL, 10));
    const char *keeper = getenv(variable);
    if (!keeper || !keeper_join((pid_t)strtol(keeper, NULL, 10))) {
        fprintf(stderr, "on-host: cannot enter host %s\n", argv[1]);
        return 125;
    }
    execvp(argv[2], argv + 2);
    perror(argv[2]);
    return 127;
}
