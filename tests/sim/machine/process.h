/* Simulated time, and the processes that take turns in it.
 *
 * A process is a stack of its own with Leat's thread-local state. It runs in no time at all, until
 * it sleeps or is preempted; time then moves on to whatever is due next. */
#ifndef LEAT_TESTS_SIM_PROCESS_H
#define LEAT_TESTS_SIM_PROCESS_H

#include "runtime/list.h"
#include "runtime/thread.h"
#include "runtime/timer.h"

struct process {
    int rank; /* negative for one that only watches the job */
    void (*body)(struct process *process);
    /* Optional. Runs in the process, whenever another may get a turn. */
    void (*on_pause)(struct process *process);
    bool asleep, dead;

    /* What it has taken from the kernel and the C library. */
    int64_t heap, heap_peak, mapped, descriptors;
    struct list segments;

    struct timer turn;
    struct thread thread;
    void *context;
    const void *stack; /* the one that it is on, which may be a coroutine's */
    size_t stack_size;
};

struct scheduling {
    unsigned preemption_odds;
    int64_t longest_preemption;
    uint64_t most_turns; /* a run that takes more is going round in circles */
};

extern struct scheduling scheduling;
extern struct process *running; /* NULL while a timer fires */

int64_t sim_now(void);
/* Sets the timer, whether or not it is set already. */
void sim_at(struct timer *timer, int64_t time, void (*fire)(struct timer *timer));
void sim_cancel(struct timer *timer);
/* Until nothing is due, ever. */
void sim_run(void);

void process_start(struct process *process, int rank, void (*body)(struct process *process),
                   int64_t delay);
void process_wake(struct process *process);
/* It gets no further turn. */
void process_kill(struct process *process);

/* These are for the running process. Only a sleep can be cut short. */
void process_sleep(int64_t deadline);
void process_pause(int64_t duration);
/* A place where it may lose its core. */
void process_preempt(void);
/* One round of a loop. Enough of them take time, so that a process that spins stops no other. */
void process_spin(void);

#endif
