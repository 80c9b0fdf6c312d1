/* The processes of a job, from fork to their exit status. */
#ifndef LEAT_TOOLS_RUN_RANKS_H
#define LEAT_TOOLS_RUN_RANKS_H

#include <stdbool.h>
#include <sys/types.h>

#include "tools/run/signals.h"

struct rank {
    pid_t pid;
    int socket; /* our end of its launch socket */
    bool running;
    int wait_status; /* 0 while it runs */
};

struct ranks {
    struct rank *each;
    int count;
    int running;
    pid_t group;     /* the process group that they start in, which is the front process's */
    int gate;        /* they wait to run the program until this closes */
    int exec_errors; /* one errno value from each that could not run it */
};

/* Forks the ranks and holds them at the gate. Reports its own failure. */
bool ranks_fork(struct ranks *ranks, int count, char **command);
void ranks_open_gate(struct ranks *ranks);
void ranks_free(struct ranks *ranks);

/* Notes that a child has been reaped, and returns its rank, or -1 for an adopted one. */
int ranks_note_end(struct ranks *ranks, pid_t pid, int wait_status);
void ranks_signal(const struct ranks *ranks, struct caught_signal caught);
int ranks_exec_error(const struct ranks *ranks); /* an errno value, or 0 */

#endif
