/* Takes a job through its stages: start, run, find the first failure, end.
 *
 * The ranks stay in the front process's group, so the terminal treats them like any other command.
 * The supervisor leaves it, so that it outlives a SIGKILL to that whole group. */
#include "tools/run/job.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tools/run/binding.h"
#include "tools/run/blame.h"
#include "tools/run/process.h"
#include "tools/run/ranks.h"
#include "tools/run/report.h"
#include "tools/run/rounds.h"
#include "tools/run/signals.h"

enum {
    TOGETHER_MS = 100, /* failures this close are taken to share a cause */
    GRACE_MS = 2000,   /* from SIGTERM to SIGKILL */
};
#define NEVER INT64_MAX

struct job {
    const struct options *options;
    struct ranks ranks;
    struct rounds *rounds;
    int signals;
    int relay;
    int blame_record;
    bool failed;
    bool reporting; /* each further failure is reported as it comes */
    bool abandoned; /* the front process has died */
    bool childless;
};

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void report_rank(const struct job *job, int index, const char *consequence)
{
    const struct rank *rank = &job->ranks.each[index];
    char who[48];
    snprintf(who, sizeof who, "rank %d (pid %d)", index, rank->pid);
    report_end(who, rank->wait_status, consequence);
}

static void reap(struct job *job)
{
    pid_t pid;
    for (int wait_status; (pid = waitpid(-1, &wait_status, WNOHANG)) > 0;) {
        int rank = ranks_note_end(&job->ranks, pid, wait_status);
        if (rank < 0)
            continue;
        rounds_leave(job->rounds, rank);
        job->failed |= wait_status != 0;
        if (wait_status != 0 && job->reporting)
            report_rank(job, rank, "");
    }
    job->childless = pid < 0;
}

static void take_signals(struct job *job)
{
    for (struct caught_signal caught; signals_next(job->signals, &caught);) {
        /* We hear the keyboard only during start-up, when later ranks may have missed it. The
         * earlier ones still block it, so for them the two merge. */
        caught.from_keyboard = false;
        if (caught.number == SIGCHLD)
            reap(job);
        else
            ranks_signal(&job->ranks, caught);
    }
}

static void take_relayed(struct job *job)
{
    ssize_t got;
    for (struct caught_signal caught; (got = read(job->relay, &caught, sizeof caught)) > 0;)
        ranks_signal(&job->ranks, caught);
    job->abandoned = got == 0;
}

/* Sleeps until something happens and handles it. Returns false when there is no more time. */
static bool step(struct job *job, int64_t deadline)
{
    int64_t left = deadline - now_ms();
    if (left <= 0 || job->abandoned)
        return false;

    struct pollfd watched[] = {
        {.fd = rounds_fd(job->rounds), .events = POLLIN},
        {.fd = job->signals, .events = POLLIN},
        {.fd = job->relay, .events = POLLIN},
    };
    poll(watched, sizeof watched / sizeof *watched, deadline == NEVER ? -1 : (int)left);
    if (watched[0].revents)
        rounds_serve(job->rounds);
    if (watched[1].revents)
        take_signals(job);
    if (watched[2].revents)
        take_relayed(job);
    return true;
}

static void await_ranks(struct job *job, int64_t deadline)
{
    while (job->ranks.running && step(job, deadline))
        continue;
}

static void leave_process_group(void)
{
    /* A Ctrl-Z that arrived as we left would stop us where the shell's `fg` does not reach. */
    signal(SIGTSTP, SIG_IGN);
    signal(SIGTTIN, SIG_IGN);
    signal(SIGTTOU, SIG_IGN);
    setsid();
}

static bool start(struct job *job)
{
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    job->signals = signals_open();
    if (job->signals < 0)
        goto fail;
    if (!ranks_fork(&job->ranks, job->options->ranks, job->options->command))
        return false;
    if (job->options->bind && !binding_apply(&job->ranks))
        return false;
    job->rounds = rounds_create(&job->ranks);
    if (!job->rounds)
        goto fail;
    job->blame_record = blame_open(&job->ranks);
    if (job->blame_record < 0)
        goto fail;

    leave_process_group();
    /* A name of its own spares the supervisor from `killall leat-run`. */
    prctl(PR_SET_NAME, "leat-supervisor");
    take_signals(job);
    ranks_open_gate(&job->ranks);
    return true;

fail:
    report("cannot start the job: %s", strerror(errno));
    return false;
}

/* Waits for the failures that belong with the first one seen, and returns the rank to blame. */
static int find_first_cause(struct job *job)
{
    int64_t give_up = now_ms() + GRACE_MS;
    do
        await_ranks(job, now_ms() + TOGETHER_MS);
    while (!job->abandoned && now_ms() < give_up && !blame_has_all_evidence(&job->ranks));
    reap(job);
    return blame_first_cause(job->blame_record, &job->ranks);
}

static void keep_going(struct job *job, int culprit)
{
    for (int rank = 0; rank < job->ranks.count; rank++)
        if (rank != culprit && job->ranks.each[rank].wait_status != 0)
            report_rank(job, rank, "");
    job->reporting = true;
    await_ranks(job, NEVER);
}

/* Returns the exit status, when all ranks have ended or the rest should. */
static int run(struct job *job)
{
    while (job->ranks.running && !job->failed && step(job, NEVER))
        continue;
    if (!job->failed)
        return 0;

    int culprit = find_first_cause(job);
    int error = ranks_exec_error(&job->ranks);
    if (error) {
        report("cannot run '%s': %s", job->options->command[0], strerror(error));
        return error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
    }

    bool ending = job->ranks.running && !job->options->keep_going;
    report_rank(job, culprit, ending ? "; ending the job" : "");
    if (job->options->keep_going)
        keep_going(job, culprit);
    return exit_status_of(job->ranks.each[culprit].wait_status);
}

/* Asks the ranks to end, and then each generation that they leave behind. A process thus gets the
 * chance to end its own children first. */
static void ask_to_end(struct job *job)
{
    int64_t deadline = now_ms() + GRACE_MS;
    ranks_signal(&job->ranks, (struct caught_signal){.number = SIGTERM});
    await_ranks(job, deadline);

    while (!job->childless && !job->abandoned && now_ms() < deadline) {
        process_terminate_new_children();
        step(job, deadline);
    }
}

int job_run(const struct options *options, int relay)
{
    struct job job = {.options = options, .relay = relay};

    int status = STATUS_NO_JOB;
    if (start(&job)) {
        status = run(&job);
        ask_to_end(&job);
    }

    /* The ranks first, because they can be found without /proc. */
    ranks_signal(&job.ranks, (struct caught_signal){.number = SIGKILL});
    process_kill_descendants();

    rounds_destroy(job.rounds);
    ranks_free(&job.ranks);
    return status;
}
