/* net/shm/frames.c: two producers share one bell of a consumer, and every party sleeps whenever it
 * may. A lost wake-up shows as a process that never ends.
 *
 * steps: 5 */
#define RINGS 2
#define THREADS (RINGS + 1)
#define WORDS (4 * RINGS + 1)
#include "memory.pml"

#define CONSUMER RINGS
#define FRAMES(ring) (2 - (ring)) /* a ring holds one, so the first producer finds it full */
#define WRITTEN(ring) (ring)
#define CONSUMED(ring) (RINGS + (ring))
#define DOORBELL(ring) (2 * RINGS + (ring))
#define WANTS_ROOM(ring) (3 * RINGS + (ring))
#define BOARD (4 * RINGS)
#define RUNG 1
#define ASLEEP 2

bool woken[THREADS]; /* a byte waits in its socket */

inline sleep(thread)
{
    atomic { woken[thread]; woken[thread] = false }
}

active [RINGS] proctype producer()
{
    byte me = _pid - THREADS, sent, old;

    ready;
    do
    :: sent == FRAMES(me) -> break
    :: sent < FRAMES(me) ->
        if
        :: LOAD(me, CONSUMED(me)) == sent ->
            sent++;
            store(me, WRITTEN(me), sent);
            fence(me, 1); /* ring_publish */
            if
            :: LOAD(me, DOORBELL(me)) -> /* shm_ring_doorbell */
                exchange(me, DOORBELL(me), 0, old);
                if
                :: old ->
                    exchange(me, BOARD, word[BOARD] | RUNG, old);
                    woken[CONSUMER] = woken[CONSUMER] || (old & ASLEEP)
                :: else
                fi
            :: else
            fi
        :: else -> /* arm_blocked */
            store(me, WANTS_ROOM(me), 1);
            fence(me, 2);
            if
            :: LOAD(me, CONSUMED(me)) != sent -> sleep(me)
            :: else
            fi
        fi;
        old = 0
    od
}

bool retired[RINGS];
byte taken[RINGS];

inline retire(ring)
{
    store(CONSUMER, DOORBELL(ring), 1);
    fence(CONSUMER, 3);
    if
    :: LOAD(CONSUMER, WRITTEN(ring)) > taken[ring] -> store(CONSUMER, DOORBELL(ring), 0)
    :: else -> retired[ring] = true
    fi
}

inline deliver(ring)
{
    taken[ring]++;
    store(CONSUMER, CONSUMED(ring), taken[ring]);
    fence(CONSUMER, 4); /* tell_of_room */
    if
    :: LOAD(CONSUMER, WANTS_ROOM(ring)) ->
        exchange(CONSUMER, WANTS_ROOM(ring), 0, old);
        woken[ring] = woken[ring] || old
    :: else
    fi
}

inline poll()
{
    if
    :: LOAD(CONSUMER, BOARD) -> /* answer_bells */
        exchange(CONSUMER, BOARD, 0, old);
        for (r : 0 .. RINGS - 1) {
            if
            :: (old & RUNG) && retired[r] && !LOAD(CONSUMER, DOORBELL(r)) ->
                store(CONSUMER, DOORBELL(r), 0);
                retired[r] = false
            :: else
            fi
        }
    :: else
    fi;
    for (r : 0 .. RINGS - 1) {
        if
        :: !retired[r] && LOAD(CONSUMER, WRITTEN(r)) > taken[r] -> deliver(r)
        :: else
        fi;
        old = 0
    }
}

active proctype consumer()
{
    byte r, old;

    ready;
    do
    :: poll();
        if
        :: taken[0] == FRAMES(0) && taken[1] == FRAMES(1) -> break
        :: else
        fi;
        for (r : 0 .. RINGS - 1) { /* shm_arm */
            if
            :: !retired[r] -> retire(r)
            :: else
            fi
        }
        if
        :: retired[0] && retired[1] ->
            exchange(CONSUMER, BOARD, (word[BOARD] && WITHOUT != 5 -> word[BOARD] : ASLEEP), old);
            if
            :: !old || WITHOUT == 5 -> sleep(CONSUMER)
            :: else
            fi;
            exchange(CONSUMER, BOARD, word[BOARD] & RUNG, old) /* shm_disarm */
        :: else
        fi;
        old = 0
    od
}
