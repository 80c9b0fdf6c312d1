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

void background_unbind(pthread_t thread, int avoided)
{
    cpu_set_t cores;

    memset(&cores, 0xff, sizeof cores);
    if (avoided >= 0)
        CPU_CLR((size_t)avoided, &cores);
    pthread_setaffinity_np(thread, sizeof cores, &cores);
}
