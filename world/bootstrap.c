/* The four ways to start. */
#include "world/bootstrap.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/descriptor.h"
#include "runtime/error.h"
#include "world/hash.h"
#include "world/launch.h"

static int gather_alone(const struct bootstrap *bootstrap, const void *mine, void *all, size_t each)
{
    (void)bootstrap;
    memcpy(all, mine, each);
    return 0;
}

static int gather_by_caller(const struct bootstrap *bootstrap, const void *mine, void *all,
                            size_t each)
{
    const leat_config *config = bootstrap->config;
    int result = config->allgather(config->allgather_arg, mine, all, each);

    if (result == 0)
        return 0;
    return error_set(result < 0 ? result : -EIO, "the allgather function returned %d", result);
}

static bool exchange(int socket, bool sending, void *data, size_t length)
{
    for (char *at = data; length;) {
        ssize_t moved =
            sending ? send(socket, at, length, MSG_NOSIGNAL) : recv(socket, at, length, 0);
        if (moved == 0 || (moved < 0 && errno != EINTR))
            return false;
        if (moved > 0) {
            at += moved;
            length -= (size_t)moved;
        }
    }
    return true;
}

static int gather_by_launcher(const struct bootstrap *bootstrap, const void *mine, void *all,
                              size_t each)
{
    struct launch_request request = {LAUNCH_MAGIC, (uint32_t)each};
    struct launch_reply reply = {0};
    int socket = bootstrap->socket;

    if (!exchange(socket, true, &request, sizeof request) ||
        !exchange(socket, true, (void *)mine, each) ||
        !exchange(socket, false, &reply, sizeof reply) ||
        (reply.status == 0 && !exchange(socket, false, all, each * (size_t)bootstrap->ranks)))
        return error_set(-ECONNRESET, "leat-run has gone");
    if (reply.status == -ECONNABORTED)
        return error_set(reply.status, "rank %d ended without calling leat_init", reply.rank);
    if (reply.status != 0)
        return error_set(-EPROTO, "rank %d and leat-run have different versions of Leat",
                         reply.rank);
    return 0;
}

/* Reads a number that is followed by `end`, and returns what follows that; NULL if it is not so. */
static const char *read_number(const char *text, char end, uint64_t limit, uint64_t *value)
{
    char *rest;

    if (!text || *text < '0' || *text > '9')
        return NULL;
    *value = strtoull(text, &rest, 10);
    return *rest == end && *value <= limit ? rest + (end != 0) : NULL;
}

static int join_launcher(struct bootstrap *bootstrap, const char *socket_text)
{
    uint64_t rank = 0, ranks = 0, socket = 0, inode = 0;
    struct stat file;

    if (!read_number(getenv(LAUNCH_RANKS), 0, LEAT_MAX_RANKS, &ranks) || ranks == 0 ||
        !read_number(getenv(LAUNCH_RANK), 0, ranks - 1, &rank) ||
        !read_number(read_number(socket_text, ':', INT32_MAX, &socket), 0, UINT64_MAX, &inode))
        return error_set(-EINVAL, LAUNCH_RANK ", " LAUNCH_RANKS " and " LAUNCH_SOCKET
                                              " are not as leat-run sets them");
    if (fstat((int)socket, &file) < 0 || !S_ISSOCK(file.st_mode) || file.st_ino != inode)
        return error_set(-EBADF,
                         "descriptor %d from leat-run was not inherited; keep it open in any "
                         "wrapper, or unset " LAUNCH_SOCKET " to run as a job of one rank",
                         (int)socket);
    /* A program that this rank runs must not be able to speak for it. */
    fcntl((int)socket, F_SETFD, FD_CLOEXEC);
    *bootstrap = (struct bootstrap){.rank = (int)rank,
                                    .ranks = (int)ranks,
                                    .allgather = gather_by_launcher,
                                    .socket = (int)socket};
    return 0;
}

#define TO_RUN_ALONE "To run as a job of one rank, start the program with leat-run -n 1"

/* How many ranks another launcher says that it has started, and in which variable; 0 if none does.
 * Slurm comes last, since the others run inside its steps. */
static uint64_t count_launched(const char **variable)
{
    static const char *const variables[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                                            "MV2_COMM_WORLD_SIZE", "MPI_LOCALNRANKS",
                                            "SLURM_STEP_NUM_TASKS"};
    uint64_t count;

    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        *variable = variables[i];
        if (read_number(getenv(*variable), 0, UINT64_MAX, &count))
            return count;
    }
    return 0;
}

static int join_pmix(struct bootstrap *bootstrap)
{
    char cause[ERROR_TEXT_SIZE];
    struct seat seat;
    int status = pmix_session_enter(&seat);

    if (status == 0) {
        *bootstrap = (struct bootstrap){
            .rank = seat.placement.rank, .ranks = seat.placement.ranks, .seat = seat};
        return 0;
    }
    snprintf(cause, sizeof cause, "%s", leat_last_error());
    return error_set(status,
                     "PMIX_RANK makes this process a rank of a job that it cannot join: "
                     "%s. " TO_RUN_ALONE,
                     cause);
}

/* A process that is one of several must not pass for a whole job. */
static int join_other_launcher(struct bootstrap *bootstrap)
{
    const char *variable;
    uint64_t launched = count_launched(&variable);

    if (pmix_session_is_offered()) {
        int status = join_pmix(bootstrap);
        if (status == 0 || launched != 1)
            return status;
    } else if (launched > 1) {
        return error_set(-ENOTSUP,
                         "%s=%llu makes this process one of several ranks, but its launcher offers "
                         "no PMIx; use srun --mpi=pmix, Open MPI's mpirun or leat-run, or call "
                         "leat_init_mpi. " TO_RUN_ALONE,
                         variable, (unsigned long long)launched);
    }
    *bootstrap = (struct bootstrap){.ranks = 1, .allgather = gather_alone};
    return 0;
}

int bootstrap_choose(struct bootstrap *bootstrap, const leat_config *config)
{
    const char *socket_text = getenv(LAUNCH_SOCKET);

    if (config->allgather) {
        if (config->ranks < 1 || config->ranks > LEAT_MAX_RANKS || config->rank < 0 ||
            config->rank >= config->ranks)
            return error_set(-EINVAL, "the config says rank %d of %d, which cannot be",
                             config->rank, config->ranks);
        *bootstrap = (struct bootstrap){.rank = config->rank,
                                        .ranks = config->ranks,
                                        .allgather = gather_by_caller,
                                        .config = config};
        return 0;
    }
    if (socket_text && *socket_text)
        return join_launcher(bootstrap, socket_text);
    return join_other_launcher(bootstrap);
}

/* Pages that nothing touches until a rank has no memory for an allgather. If they do not suffice it
 * stays away, and to the others it is then a rank that has not called leat_init. */
static void gather_in_reserve(const struct bootstrap *bootstrap, const void *mine, size_t each)
{
    static uint64_t reserve[1 << 19];
    static atomic_flag taken = ATOMIC_FLAG_INIT;

    if (each * (size_t)bootstrap->ranks > sizeof reserve || atomic_flag_test_and_set(&taken))
        return;
    bootstrap->allgather(bootstrap, mine, reserve, each);
    atomic_flag_clear(&taken);
}

int bootstrap_gather(const struct bootstrap *bootstrap, int status, const void *mine, void *all,
                     size_t each)
{
    char own_error[ERROR_TEXT_SIZE];

    if (status == 0)
        return bootstrap->allgather(bootstrap, mine, all, each);
    snprintf(own_error, sizeof own_error, "%s", leat_last_error());
    if (all)
        bootstrap->allgather(bootstrap, mine, all, each);
    else
        gather_in_reserve(bootstrap, mine, each);
    return error_set(status, "%s", own_error);
}

int bootstrap_host(uint64_t *host)
{
    struct {
        char boot[64];
        uint64_t network;
    } facts = {0};
    struct stat network;
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);

    /* The host's name would make this rank a stranger to those that could read the file. */
    if (fd < 0 && is_shortage(-errno))
        return error_from_errno("cannot read the host's boot id");
    if (fd < 0 || read(fd, facts.boot, sizeof facts.boot) <= 0)
        gethostname(facts.boot, sizeof facts.boot);
    if (fd >= 0)
        close(fd);
    if (stat("/proc/self/ns/net", &network) == 0)
        facts.network = network.st_ino;
    *host = hash_add(HASH_START, &facts, sizeof facts);
    return 0;
}
