/* What a thread knows about itself: the loops that it holds and what it is running. */
#ifndef LEAT_RUNTIME_THREAD_H
#define LEAT_RUNTIME_THREAD_H

#include "leat.h"
#include "runtime/compiler.h"

struct thread {
    leat_loop *held;             /* linked by next_held */
    struct coroutine *coroutine; /* the one that is running, if any */
    bool polling;                /* true inside every callback and coroutine */
    bool keeps_borrowed;         /* may hold a borrowed loop */
    bool registered;

    bool waited_long; /* these four steer how long it spins; see idle.c */
    int crowding;
    long switches;
    int64_t crowded_until;

    bool error_lost;
    char *error;
};

/* Small, so that the fast TLS model still works when the library is loaded by dlopen. */
extern _Thread_local struct thread this_thread __attribute__((tls_model("initial-exec")));

/* Arranges for the thread's loops and error text to be given up when it exits. */
void thread_register(struct thread *thread);

/* Becomes the holder if the loop is free. */
bool thread_take(leat_loop *loop);
/* The same, until thread_return_borrowed. */
bool thread_borrow(leat_loop *loop);
void thread_give_up(leat_loop *loop);

/* Passes a loop to one particular thread, with no waiter taking it in between. The caller must
 * order the two calls. */
void thread_pass_on(leat_loop *loop);
void thread_pick_up(leat_loop *loop, bool borrowed);

/* Gives up the borrowed loops, but for those with unfinished coroutines. */
void thread_return_borrowed(void);

/* A round on every loop that the thread holds, or a few if there is one loop and it is idle.
 * Returns how much it did. */
int thread_poll(void);

#endif
