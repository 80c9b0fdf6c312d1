/* net/ring.h and net/shm/frames.c: a producer begins and ends bursts as it likes, and may stop in
 * one. Its consumer sleeps whenever it may. doorbell.pml has the board, which is left out here.
 *
 * steps: 4 */
#define THREADS 2
#define WORDS 3
#include "memory.pml"

#define PRODUCER 0
#define CONSUMER 1
#define FRAMES 3
#define WRITTEN 0
#define DOORBELL 1
#define UNFENCED 2

bool woken;

active proctype producer()
{
    byte sent, old;
    bool bursting;

    ready;
    do
    :: sent == FRAMES -> break
    :: sent < FRAMES ->
        if
        :: !bursting -> /* ring_look_ahead */
            store(PRODUCER, UNFENCED, 1);
            fence(PRODUCER, 1);
            bursting = true
        :: true
        fi;
        sent++;
        store(PRODUCER, WRITTEN, sent);
        bursting || DRAINED(PRODUCER); /* ring_publish */
        if
        :: LOAD(PRODUCER, DOORBELL) ->
            exchange(PRODUCER, DOORBELL, 0, old);
            woken = woken || old;
            old = 0
        :: else
        fi;
        if
        :: bursting -> /* ring_end_burst */
            store(PRODUCER, UNFENCED, 0);
            bursting = false
        :: true
        fi
    od
}

/* The flag comes first. */
inline look(step)
{
    if
    :: WITHOUT != step ->
        in_doubt = LOAD(CONSUMER, UNFENCED);
        has_frame = LOAD(CONSUMER, WRITTEN) > taken
    :: else ->
        has_frame = LOAD(CONSUMER, WRITTEN) > taken;
        in_doubt = LOAD(CONSUMER, UNFENCED)
    fi
}

active proctype consumer()
{
    byte taken;
    bool in_doubt, has_frame;

    ready;
    do
    :: taken == FRAMES -> break
    :: taken < FRAMES ->
        store(CONSUMER, DOORBELL, 1); /* retire */
        DRAINED(CONSUMER);
        look(2);
        do
        :: has_frame -> break
        :: !has_frame && woken -> woken = false; break
        :: !has_frame && in_doubt && WITHOUT != 3 -> look(4) /* on_review */
        od;
        store(CONSUMER, DOORBELL, 0);
        taken = LOAD(CONSUMER, WRITTEN)
    od
}
