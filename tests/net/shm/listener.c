/* Connections that are not a peer's. Each rank makes them to its own listener, which it finds among
 * its own descriptors. */
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "tests/support/buffers.h"
#include "tests/support/process.h"

static int visit_own_listener(void)
{
    for (int fd = 0; fd < 256; fd++) {
        struct sockaddr_un name = {0};
        socklen_t length = sizeof name, size = sizeof(int);
        int listening = 0;
        if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listening, &size) < 0 || !listening ||
            getsockname(fd, (struct sockaddr *)&name, &length) < 0 || name.sun_family != AF_UNIX ||
            memcmp(name.sun_path, "\0leat-", 6) != 0)
            continue;
        int visitor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
        CHECK_OK(connect(visitor, (struct sockaddr *)&name, length));
        return visitor;
    }
    check_fail(HERE, "this rank has no listener");
}

static void wait_to_be_dropped(struct actor *me, int visitor)
{
    struct pollfd watch = {.fd = visitor, .events = POLLRDHUP};

    while (poll(&watch, 1, 0) == 0)
        linger(me, MS / 10);
    close(visitor);
}

static void check_traffic_goes_on(struct actor *me)
{
    connect_all(me);
    CHECK_EQ(counter(me, "net.peers"), 1);
    CHECK_EQ(counter(me, "net.peers_lost"), 0);
}

JOB_TEST(listener, junk_of_any_length_is_dropped, .actors = 2, .needs = FORKED)
{
    int before = count_descriptors();
    char junk[200];

    for (size_t length = 1; length < sizeof junk; length += 5) {
        int visitor = visit_own_listener();
        CHECK_EQ(send(visitor, fill(junk, length, length), length, MSG_NOSIGNAL), length);
        wait_to_be_dropped(me, visitor);
    }
    CHECK_EQ(count_descriptors(), before);
    meet(me);
    check_traffic_goes_on(me);
}

static void send_with_descriptors(int visitor, void *junk, size_t length, size_t count)
{
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(4 * sizeof(int))];
    } control = {.header = {CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    struct iovec vector = {junk, length};
    struct msghdr message = {.msg_iov = &vector,
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = CMSG_SPACE(count * sizeof(int))};
    int fds[4];

    CHECK(pipe(fds) == 0 && pipe(fds + 2) == 0);
    memcpy(control.bytes + CMSG_LEN(0), fds, sizeof fds);
    CHECK_EQ(sendmsg(visitor, &message, MSG_NOSIGNAL), length);
    for (int i = 0; i < 4; i++)
        close(fds[i]);
}

JOB_TEST(listener, junk_with_descriptors_is_dropped_and_leaks_none, .actors = 2, .needs = FORKED,
         .logged = true)
{
    int before = count_descriptors();
    char junk[200];

    for (size_t count = 1; count <= 4; count++) {
        for (size_t length = 8; length < sizeof junk; length += 48) {
            int visitor = visit_own_listener();
            send_with_descriptors(visitor, fill(junk, length, length), length, count);
            wait_to_be_dropped(me, visitor);
        }
    }
    CHECK_EQ(count_descriptors(), before);
    CHECK_EQ(log_count("warning"), 0);
    meet(me);
    check_traffic_goes_on(me);
}

JOB_TEST(listener, one_that_closes_at_once_is_forgotten, .actors = 2, .needs = FORKED)
{
    int before = count_descriptors();

    for (int i = 0; i < 20; i++)
        close(visit_own_listener());
    settle(me);
    CHECK_EQ(count_descriptors(), before);
    meet(me);
    check_traffic_goes_on(me);
}

JOB_TEST(listener, a_silent_one_holds_up_neither_traffic_nor_finalize, .actors = 2, .needs = FORKED)
{
    struct pollfd watch = {.fd = visit_own_listener(), .events = POLLRDHUP};

    settle(me);
    check_traffic_goes_on(me);
    CHECK_OK(finalize(me));
    CHECK_EQ(poll(&watch, 1, 0), 1);
}
