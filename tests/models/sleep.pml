/* runtime/inbox.c and runtime/waiter.c: another thread submits two futures in turn and awaits each,
 * while the holder sleeps whenever it may. A lost wake-up shows as a process that never ends.
 *
 * steps: 4 */
#define THREADS 2
#define WORDS 5
#include "memory.pml"

#define HOLDER 0
#define WAITER 1
#define FUTURES 2

#define HEAD 0
#define COMPLETED 1
#define EVER 2
#define COUNT 3
#define WOKEN 4

#define POSTED 1
#define ASLEEP 2

bool rung, locked;

inline lock(thread)
{
    atomic { DRAINED(thread) && !locked; locked = true }
}

inline unlock(thread)
{
    atomic { DRAINED(thread); locked = false }
}

active proctype holder()
{
    byte done, old;

    ready;
    do
    :: done == FUTURES -> break
    :: done < FUTURES ->
        exchange(HOLDER, HEAD, 0, old); /* inbox_drain */
        if
        :: old == POSTED ->
            done++;
            store(HOLDER, COMPLETED, done); /* future_store_status, which has no fence */
            if
            :: LOAD(HOLDER, EVER) -> /* waiters_notify */
                fence(HOLDER, 1);
                if
                :: LOAD(HOLDER, COUNT) ->
                    lock(HOLDER);
                    exchange(HOLDER, WOKEN, 1, old);
                    unlock(HOLDER)
                :: else
                fi
            :: else
            fi
        :: else -> /* inbox_arm */
            exchange(HOLDER, HEAD, (word[HEAD] -> word[HEAD] : ASLEEP), old);
            if
            :: !old || WITHOUT == 2 -> atomic { rung; rung = false }
            :: else
            fi;
            exchange(HOLDER, HEAD, (word[HEAD] == ASLEEP -> 0 : word[HEAD]), old)
        fi
    od
}

active proctype waiter()
{
    byte submitted, old;

    ready;
    for (submitted : 1 .. FUTURES) {
        exchange(WAITER, HEAD, POSTED, old); /* inbox_post */
        rung = rung || old == ASLEEP;

        exchange(WAITER, WOKEN, 0, old); /* waiter_want_wake */
        lock(WAITER);
        if
        :: !LOAD(WAITER, EVER) -> /* list_link; membarrier fences the holder from outside */
            exchange(WAITER, EVER, 1, old);
            fence(HOLDER, 3)
        :: else
        fi;
        exchange(WAITER, COUNT, 1, old);
        unlock(WAITER);
        do
        :: LOAD(WAITER, COMPLETED) == submitted && WITHOUT != 4 -> break
        :: else ->
            word[WOKEN]; /* the futex */
            exchange(WAITER, WOKEN, 0, old);
            if
            :: LOAD(WAITER, COMPLETED) == submitted -> break
            :: else
            fi
        od;
        lock(WAITER); /* unlist_link */
        exchange(WAITER, COUNT, 0, old);
        unlock(WAITER)
    }
}
