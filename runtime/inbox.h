/* The lock-free way for other threads to hand a loop a task.
 *
 * The head of the stack also says whether the loop is asleep, so a post is one compare-and-swap.
 * A poster touches the inbox after that only if it found the loop asleep, and the holder counts
 * those posters, so that the inbox outlives them. */
#ifndef LEAT_RUNTIME_INBOX_H
#define LEAT_RUNTIME_INBOX_H

#include "runtime/task.h"

struct inbox {
    _Atomic(struct task *) head; /* newest first */
    int event_fd;
    uint64_t wakes_owed;
    _Atomic uint64_t wakes_done;
};

int inbox_open(struct inbox *inbox);
void inbox_close(struct inbox *inbox);

/* Any thread, and safe in a signal handler. The task must not run users' code. */
void inbox_post(struct inbox *inbox, struct task *task);

/* Makes the descriptor fire. Any thread that knows the inbox to be alive. */
void inbox_ring(struct inbox *inbox);

/* False while there are tasks, and while it is armed. */
static inline bool inbox_quiet(struct inbox *inbox)
{
    return !load_relaxed(&inbox->head);
}

/* Runs the tasks in the order posted and returns how many. The inbox must not be armed. */
int inbox_drain(struct inbox *inbox);

/* Asks the next post to ring; false if there are tasks already. */
bool inbox_arm(struct inbox *inbox);
void inbox_disarm(struct inbox *inbox);

#endif
