/* leat-run's front process: the one that the user sees, signals and may kill.
 *
 * It forks a supervisor, which runs the job, and relays signals to it through a pipe. Each of the
 * two adopts the orphans below it and clears up after the other: the supervisor when the pipe
 * closes, and the front process when the supervisor is killed. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/run/job.h"
#include "tools/run/options.h"
#include "tools/run/process.h"
#include "tools/run/report.h"
#include "tools/run/signals.h"

/* Otherwise one of our own descriptors could become a rank's standard stream. */
static void fill_standard_streams(void)
{
    int fd;
    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);
}

/* A shell leaves a script or a loop on Ctrl-C only if the running command dies of it. */
static void die_of_interrupt(void)
{
    sigset_t interrupt;
    sigemptyset(&interrupt);
    sigaddset(&interrupt, SIGINT);
    sigprocmask(SIG_UNBLOCK, &interrupt, NULL);
    raise(SIGINT);
}

static int attend(pid_t supervisor, int signals, int relay)
{
    bool interrupted = false;
    int wait_status = 0;

    while (waitpid(supervisor, &wait_status, WNOHANG) == 0) {
        poll(&(struct pollfd){.fd = signals, .events = POLLIN}, 1, -1);
        for (struct caught_signal caught = {0}; signals_next(signals, &caught);) {
            interrupted |= caught.from_keyboard && caught.number == SIGINT;
            if (caught.number != SIGCHLD && write(relay, &caught, sizeof caught) < 0)
                break;
        }
    }

    if (WIFSIGNALED(wait_status)) {
        report_end("the job's supervisor", wait_status, "; ending the job");
        process_kill_descendants();
    }
    int status = exit_status_of(wait_status);
    if (interrupted && status == STATUS_SIGNALLED + SIGINT)
        die_of_interrupt();
    return status;
}

int main(int argc, char **argv)
{
    struct options options = options_parse(argc, argv);

    fill_standard_streams();
    /* If our parent ignored SIGCHLD, the kernel would discard the ranks' statuses. */
    signal(SIGCHLD, SIG_DFL);
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    int relay[2];
    if (pipe2(relay, O_CLOEXEC | O_NONBLOCK) < 0)
        goto fail;
    pid_t supervisor = fork();
    if (supervisor < 0)
        goto fail;
    if (supervisor == 0) {
        close(relay[1]);
        return job_run(&options, relay[0]);
    }
    close(relay[0]);

    int signals = signals_open();
    if (signals < 0)
        goto fail;
    return attend(supervisor, signals, relay[1]);

fail:
    report("cannot start the job: %s", strerror(errno));
    return STATUS_NO_JOB;
}
