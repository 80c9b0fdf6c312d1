/* Finds and ends the processes below this one, which must be a subreaper. */
#ifndef LEAT_TOOLS_RUN_PROCESS_H
#define LEAT_TOOLS_RUN_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

/* True from the moment that a process starts to exit, which can be long before it can be reaped. */
bool process_is_exiting(pid_t pid);

/* Sends SIGTERM to each child, adopted ones too, that has not had it from an earlier call. */
void process_terminate_new_children(void);

/* Returns once all that may be killed have been reaped. */
void process_kill_descendants(void);

#endif
