/* A loop that passes to another thread. */
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <time.h>

#include "runtime/clock.h"
#include "tests/net/tcp/fixture.h"

#define AWAY (2 * SECOND)

static int sleep_in_child(void *is_away)
{
    atomic_store((_Atomic bool *)is_away, true);
    return nanosleep(&(struct timespec){.tv_sec = AWAY / SECOND}, NULL);
}

/* Like a read from a slow disk, the wait for such a child is one that nothing interrupts. */
static void *poll_and_go_away(void *arg)
{
    static char stack[64 * KIB];
    struct actor *me = arg;

    CHECK_OK(leat_acquire(me->loop));
    linger(me, 20 * MS);
    leat_release(me->loop);
    waitpid(clone(sleep_in_child, stack + sizeof stack, CLONE_VFORK | SIGCHLD, me->shared), NULL,
            0);
    return NULL;
}

TCP_TEST(handover, the_new_holder_does_not_wait_for_the_old, .actors = 2,
         .settings = {"LEAT_IO=auto"})
{
    _Atomic bool *is_away = me->shared;
    pthread_t old;

    connect_all(me);
    if (me->index == 1) {
        meet_idle(me);
        send_filled(me, 0, 1, TINY);
        return;
    }
    leat_release(me->loop);
    CHECK_OK(pthread_create(&old, NULL, poll_and_go_away, me));
    while (!*is_away)
        doze(MS);
    CHECK_OK(leat_acquire(me->loop));
    linger(me, 20 * MS);
    meet_idle(me);

    int64_t start = clock_now();
    recv_filled(me, 1, 1, TINY);
    CHECK_LE(clock_now() - start, AWAY / 2);
    CHECK_OK(pthread_join(old, NULL));
}
