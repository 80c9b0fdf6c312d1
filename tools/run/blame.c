/* Decides which failure caused the others.
 *
 * The order of reaping says little: a survivor can notice a death and exit while the kernel is
 * still taking the victim apart. The launch sockets hang up in the true order, and an epoll
 * instance that watches for nothing else keeps that order until it is asked. */
#include "tools/run/blame.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/run/process.h"

int blame_open(const struct ranks *ranks)
{
    int record = epoll_create1(EPOLL_CLOEXEC);
    for (int rank = 0; record >= 0 && rank < ranks->count; rank++) {
        struct epoll_event hang_up = {.events = EPOLLHUP | EPOLLONESHOT,
                                      .data.u32 = (uint32_t)rank};
        if (epoll_ctl(record, EPOLL_CTL_ADD, ranks->each[rank].socket, &hang_up) < 0) {
            close(record);
            return -1;
        }
    }
    return record;
}

bool blame_has_all_evidence(const struct ranks *ranks)
{
    for (int rank = 0; rank < ranks->count; rank++)
        if (ranks->each[rank].running && process_is_exiting(ranks->each[rank].pid))
            return false;
    return true;
}

/* A rank that has lost a peer usually exits or aborts, whereas any other signal usually has a cause
 * of its own. */
static int guilt(const struct rank *rank)
{
    if (WIFSIGNALED(rank->wait_status) && WTERMSIG(rank->wait_status) != SIGABRT)
        return 2;
    return rank->wait_status != 0;
}

int blame_first_cause(int record, const struct ranks *ranks)
{
    int culprit = 0, worst = 0;
    for (struct epoll_event hang_up; epoll_wait(record, &hang_up, 1, 0) == 1;) {
        int rank = (int)hang_up.data.u32;
        if (guilt(&ranks->each[rank]) > worst) {
            culprit = rank;
            worst = guilt(&ranks->each[rank]);
        }
    }
    return culprit;
}
