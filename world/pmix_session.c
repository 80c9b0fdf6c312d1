/* A process that exits with a world open does not disconnect, so its launcher sees a failure. */
#include "world/pmix_session.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "runtime/descriptor.h"
#include "runtime/error.h"
#include "world/hash.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pid_t owner; /* read before the lock is taken, which a fork may have copied held */

static struct {
    bool connected, exiting;
    int status; /* if negative, why it will never be connected */
    char cause[ERROR_TEXT_SIZE];
    struct placement placement;
    unsigned next_world, open_worlds;
} session;

bool pmix_session_is_offered(void)
{
    return getenv("PMIX_RANK") && getenv("PMIX_NAMESPACE");
}

static int refuse_second_process(void)
{
    return error_set(-EBUSY, "another process, probably this one's parent, is that rank already");
}

/* A rank's children inherit its variables, and PMIx would let them speak for it. So the rank holds
 * a socket's name, and never listens on it, for as long as it lives. */
static int claim_rank(void)
{
    static const char *const variables[] = {"PMIX_SERVER_URI2", "PMIX_NAMESPACE", "PMIX_RANK"};
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    uint64_t hash = HASH_START;

    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *text = getenv(variables[i]);
        if (text)
            hash = hash_add(hash, text, strlen(text) + 1);
    }
    snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "leat-rank-%u-%016llx", getuid(),
             (unsigned long long)hash);

    descriptor_begin();
    int fd = descriptor_adopt(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (fd < 0)
        return error_set(fd, "socket: %s", leat_strerror(fd));
    if (bind(fd, (struct sockaddr *)&name, sizeof name) == 0)
        return fd;

    int status = errno == EADDRINUSE ? refuse_second_process() : error_from_errno("bind");
    descriptor_close(fd);
    return status;
}

static void disconnect_if_done(void)
{
    if (!session.connected || !session.exiting || session.open_worlds)
        return;
    pmix_library_disconnect();
    session.connected = false;
    session.status = -ESHUTDOWN;
    strcpy(session.cause, "the process is exiting, and has left its launcher");
}

/* A later exit handler may yet finalize a world. */
static void on_process_exit(void)
{
    if (owner != getpid())
        return;
    pthread_mutex_lock(&lock);
    session.exiting = true;
    disconnect_if_done();
    pthread_mutex_unlock(&lock);
}

/* PMIx starts a thread, which must not take the program's signals. */
static int connect_without_signals(void)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int status = pmix_library_connect(&session.placement);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return status;
}

static int open_session(void)
{
    const char *version;

    if (session.status < 0)
        return error_set(session.status, "%s", session.cause);

    int status = pmix_library_load(&version), claim = status < 0 ? status : claim_rank();
    if (claim < 0)
        return claim;
    status = connect_without_signals();
    if (status < 0) {
        /* PMIx counts the failed attempt, and would call a second one a success. */
        session.status = status;
        snprintf(session.cause, sizeof session.cause, "%s", leat_last_error());
        descriptor_close(claim);
        return status;
    }
    owner = getpid();
    session.connected = true;
    atexit(on_process_exit);
    return 0;
}

int pmix_session_enter(struct seat *seat)
{
    if (owner && owner != getpid())
        return refuse_second_process();
    pthread_mutex_lock(&lock);

    int status = session.connected ? 0 : open_session();
    if (status == 0) {
        seat->placement = session.placement;
        snprintf(seat->key, sizeof seat->key, "leat.world.%u", session.next_world++);
        seat->salt = hash_add(session.placement.job, seat->key, strlen(seat->key));
        session.open_worlds++;
    }
    pthread_mutex_unlock(&lock);
    return status;
}

void pmix_session_leave(void)
{
    pthread_mutex_lock(&lock);
    session.open_worlds--;
    disconnect_if_done();
    pthread_mutex_unlock(&lock);
}
