/* Starts each rank in the surroundings that it is promised, and keeps track of it. */
#include "tools/run/ranks.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tools/run/report.h"
#include "world/launch.h"

enum {
    SPARE_DESCRIPTORS = 24,
    DESCRIPTORS_PER_PEER = 4, /* a generous guess at what the library needs in a rank */
};

/* What a child needs in order to become a rank. */
struct birth {
    char **command;
    int ranks;
    pid_t supervisor;
    int gate[2];
    int exec_errors[2];
};

/* The supervisor needs one descriptor for each rank, and the ranks inherit its limit. */
static bool raise_descriptor_limit(int ranks)
{
    rlim_t needed = SPARE_DESCRIPTORS + (rlim_t)ranks;
    rlim_t wanted = SPARE_DESCRIPTORS + (rlim_t)ranks * DESCRIPTORS_PER_PEER;

    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0 || limit.rlim_cur >= wanted)
        return true;
    if (limit.rlim_max < needed) {
        report("%d ranks need %ju descriptors, but the hard limit (ulimit -Hn) is %ju", ranks,
               (uintmax_t)needed, (uintmax_t)limit.rlim_max);
        return false;
    }
    limit.rlim_cur = wanted < limit.rlim_max ? wanted : limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    return true;
}

/* Returns a descriptor for the socket that survives exec. A high number is out of the way of a
 * wrapper script's redirections. Linux also releases a dying process's descriptors from the highest
 * down, so we see this one hang up before any peer can learn of the death. */
static int move_high(int socket)
{
    long limit = sysconf(_SC_OPEN_MAX);
    int lowest = (int)(limit < FD_SETSIZE ? limit : FD_SETSIZE) - SPARE_DESCRIPTORS;
    int fd = fcntl(socket, F_DUPFD, lowest);
    return fd >= 0 ? fd : dup(socket);
}

static bool export_identity(int rank, int ranks, int socket)
{
    struct stat identity;
    int fd = move_high(socket);
    if (fd < 0 || fstat(fd, &identity) < 0)
        return false;

    char rank_text[16], ranks_text[16], socket_text[48];
    snprintf(rank_text, sizeof rank_text, "%d", rank);
    snprintf(ranks_text, sizeof ranks_text, "%d", ranks);
    snprintf(socket_text, sizeof socket_text, "%d:%ju", fd, (uintmax_t)identity.st_ino);
    return setenv(LAUNCH_RANK, rank_text, 1) == 0 && setenv(LAUNCH_RANKS, ranks_text, 1) == 0 &&
           setenv(LAUNCH_SOCKET, socket_text, 1) == 0;
}

static bool empty_standard_input(void)
{
    int fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    return fd >= 0 && dup2(fd, STDIN_FILENO) >= 0;
}

static _Noreturn void become_rank(const struct birth *birth, int rank, int socket)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* Under Yama this lets the supervisor's descendants, the other ranks, read our memory.
     * Without Yama it fails, and is not needed. */
    prctl(PR_SET_PTRACER, birth->supervisor);

    char nothing;
    close(birth->gate[1]);
    if (read(birth->gate[0], &nothing, 1) != 0 || getppid() != birth->supervisor)
        _exit(STATUS_NO_JOB);

    if (export_identity(rank, birth->ranks, socket) && (rank == 0 || empty_standard_input())) {
        signals_restore();
        execvp(birth->command[0], birth->command);
    }

    /* Every rank is likely to fail alike, so the supervisor says it once for all. */
    int error = errno;
    bool told = write(birth->exec_errors[1], &error, sizeof error) > 0;
    _exit(told && error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN);
}

static bool fork_next(struct ranks *ranks, const struct birth *birth)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return false;
    pid_t pid = fork();
    if (pid < 0)
        return false;
    if (pid == 0)
        become_rank(birth, ranks->count, ends[1]);

    close(ends[1]);
    ranks->each[ranks->count++] = (struct rank){.pid = pid, .socket = ends[0], .running = true};
    ranks->running++;
    return true;
}

bool ranks_fork(struct ranks *ranks, int count, char **command)
{
    if (!raise_descriptor_limit(count))
        return false;

    struct birth birth = {.command = command, .ranks = count, .supervisor = getpid()};
    ranks->each = calloc((size_t)count, sizeof *ranks->each);
    if (!ranks->each || pipe2(birth.gate, O_CLOEXEC) < 0 ||
        pipe2(birth.exec_errors, O_CLOEXEC | O_NONBLOCK) < 0) {
        report("cannot start the job: %s", strerror(errno));
        return false;
    }
    ranks->group = getpgrp();
    ranks->gate = birth.gate[1];
    ranks->exec_errors = birth.exec_errors[0];

    while (ranks->count < count) {
        if (!fork_next(ranks, &birth)) {
            report("cannot start rank %d: %s%s", ranks->count, strerror(errno),
                   errno == EAGAIN ? "; see the limit on processes (ulimit -u)" : "");
            return false;
        }
    }
    close(birth.gate[0]);
    close(birth.exec_errors[1]);
    return true;
}

void ranks_open_gate(struct ranks *ranks)
{
    close(ranks->gate);
}

void ranks_free(struct ranks *ranks)
{
    free(ranks->each);
}

int ranks_note_end(struct ranks *ranks, pid_t pid, int wait_status)
{
    for (int index = 0; index < ranks->count; index++) {
        struct rank *rank = &ranks->each[index];
        if (rank->running && rank->pid == pid) {
            rank->running = false;
            rank->wait_status = wait_status;
            ranks->running--;
            return index;
        }
    }
    return -1;
}

void ranks_signal(const struct ranks *ranks, struct caught_signal caught)
{
    for (const struct rank *rank = ranks->each; rank < ranks->each + ranks->count; rank++) {
        bool has_it = caught.from_keyboard && getpgid(rank->pid) == ranks->group;
        if (rank->running && !has_it)
            kill(rank->pid, caught.number);
    }
}

int ranks_exec_error(const struct ranks *ranks)
{
    int error;
    return read(ranks->exec_errors, &error, sizeof error) == sizeof error ? error : 0;
}
