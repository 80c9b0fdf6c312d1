/* The rank's side of the protocol in world/launch.h. */
#include "bench/launcher/launcher.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "bench/fail.h"
#include "world/launch.h"

static int launcher_fd = -1;
static int job_ranks;

static int number_in(const char *variable, int fallback)
{
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : fallback;
}

static void write_all(const void *data, size_t size)
{
    if (send(launcher_fd, data, size, MSG_NOSIGNAL) != (ssize_t)size)
        fail("cannot write to leat-run: %s", strerror(errno));
}

static void read_all(void *data, size_t size, void (*idle)(void))
{
    for (size_t done = 0; done < size;) {
        ssize_t got = recv(launcher_fd, (char *)data + done, size - done, MSG_DONTWAIT);
        if (got > 0)
            done += (size_t)got;
        else if (got < 0 && errno == EAGAIN)
            idle();
        else
            fail("leat-run has gone");
    }
}

void launcher_join(int *rank, int *ranks)
{
    launcher_fd = number_in(LAUNCH_SOCKET, -1);
    *rank = number_in(LAUNCH_RANK, 0);
    *ranks = job_ranks = number_in(LAUNCH_RANKS, 1);
}

void launcher_allgather(const void *mine, void *all, size_t each, void (*idle)(void))
{
    if (launcher_fd < 0) {
        memcpy(all, mine, each);
        return;
    }
    struct launch_request request = {.magic = LAUNCH_MAGIC, .length = (uint32_t)each};
    write_all(&request, sizeof request);
    write_all(mine, each);

    struct launch_reply reply;
    read_all(&reply, sizeof reply, idle);
    if (reply.status != 0)
        fail("rank %d did not join: %s", reply.rank, strerror(-reply.status));
    read_all(all, each * (size_t)job_ranks, idle);
}
