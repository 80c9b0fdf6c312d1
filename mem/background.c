/* A new thread inherits its signal mask and its cores. */
#include "mem/background.h"

#include <sched.h>
#include <signal.h>
#include <string.h>

int background_start(pthread_t *thread, const char *name, void *(*body)(void *arg), void *arg)
{
    sigset_t all, own;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &own);
    int error = pthread_create(thread, NULL, body, arg);
    pthread_sigmask(SIG_SETMASK, &own, NULL);
    if (!error)
        pthread_setname_np(*thread, name);
    return -error;
}

/* The kernel cuts the set down to the process's cpuset. */
void background_unbind(void)
{
    cpu_set_t every;

    memset(&every, 0xff, sizeof every);
    sched_setaffinity(0, sizeof every, &every);
}
