/* Start-up and memory of bench/backend.h, on a TCP connection over loopback. */
#include "bench/backend.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "bench/heap.h"
#include "bench/launcher/launcher.h"

const char backend_library[] = "bare sockets on Linux";
const char backend_launcher[] = "leat-run -n 2 --bind";
const struct test *const backend_tests[] = {NULL};

struct backend backend = {.socket = -1};

static int require(int result, const char *what)
{
    if (result < 0)
        fail("%s: %s", what, strerror(errno));
    return result;
}

static void idle(void)
{
    sched_yield();
}

/* Rank 0 listens, and rank 1 dials. */
static int connect_ranks(int rank)
{
    struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr_in both[2];
    socklen_t length = sizeof own;
    int fd = require(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
    require(bind(fd, (struct sockaddr *)&own, length), "bind");
    require(getsockname(fd, (struct sockaddr *)&own, &length), "getsockname");
    if (rank == 0)
        require(listen(fd, 1), "listen");
    launcher_allgather(&own, both, sizeof own, idle);
    if (rank == 1) {
        require(connect(fd, (struct sockaddr *)&both[0], length), "connect");
        return fd;
    }
    int connection = require(accept4(fd, NULL, NULL, SOCK_CLOEXEC), "accept");
    close(fd);
    return connection;
}

const char *backend_version(void)
{
    static struct utsname kernel;
    require(uname(&kernel), "uname");
    return kernel.release;
}

void backend_start(int *rank, int *ranks)
{
    launcher_join(rank, ranks);
    if (*ranks != 2)
        return;
    backend.socket = connect_ranks(*rank);
    require(setsockopt(backend.socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)),
            "TCP_NODELAY");
}

void backend_stop(void)
{
    if (backend.socket < 0)
        return;
    backend_send(TAG_CONTROL, NULL, 0);
    backend_recv(TAG_CONTROL, NULL, 0);
    close(backend.socket);
}

void *backend_alloc(size_t size)
{
    return heap_alloc(size);
}

void backend_free(void *data)
{
    free(data);
}

void *backend_region_create(size_t size, enum memory memory)
{
    (void)size;
    (void)memory;
    refuse();
}

void backend_region_destroy(void)
{
    refuse();
}

void backend_region_written(void)
{
    refuse();
}
