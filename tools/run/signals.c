/* Turns signals into something to read. Handlers and ignored signals stay as they were, so the
 * ranks inherit what leat-run did, as from nohup. */
#include "tools/run/signals.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

static sigset_t inherited_mask;

int signals_open(void)
{
    static const int taken[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < sizeof taken / sizeof *taken; i++)
        sigaddset(&set, taken[i]);

    /* Nobody reading our messages is no reason to abandon the job. */
    sigset_t blocked = set;
    sigaddset(&blocked, SIGPIPE);
    sigprocmask(SIG_BLOCK, &blocked, &inherited_mask);

    return signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
}

bool signals_next(int fd, struct caught_signal *caught)
{
    struct signalfd_siginfo info;
    if (read(fd, &info, sizeof info) != sizeof info)
        return false;

    int number = (int)info.ssi_signo;
    caught->number = number;
    caught->from_keyboard = info.ssi_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
    return true;
}

void signals_restore(void)
{
    sigprocmask(SIG_SETMASK, &inherited_mask, NULL);
}
