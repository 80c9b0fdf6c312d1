/* The signals that leat-run takes from a descriptor instead of dying of them. */
#ifndef LEAT_TOOLS_RUN_SIGNALS_H
#define LEAT_TOOLS_RUN_SIGNALS_H

#include <stdbool.h>

/* Also the message from the front process to the supervisor. */
struct caught_signal {
    int number;
    bool from_keyboard; /* the terminal sent it to the whole process group */
};

/* Blocks SIGCHLD and the signals that ranks should get, and returns a descriptor for them or -1. */
int signals_open(void);
bool signals_next(int fd, struct caught_signal *caught); /* never blocks */

/* Undoes the blocking, in a process that is about to become a rank. */
void signals_restore(void);

#endif
