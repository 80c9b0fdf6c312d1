/* A keeper is a process that does nothing but keep a host's namespaces alive. */
#ifndef LEAT_TESTS_SUPPORT_KEEPER_H
#define LEAT_TESTS_SUPPORT_KEEPER_H

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

/* With a host's number, the environment variable that holds its keeper's id. */
#define KEEPER_VARIABLE "TEST_HOST_%d"

static inline bool keeper_share(pid_t keeper, const char *kind)
{
    char path[64];

    snprintf(path, sizeof path, "/proc/%d/ns/%s", keeper, kind);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    int result = setns(fd, 0);
    close(fd);
    return result == 0;
}

/* Joining the user namespace is refused, harmlessly, to a process that is in it already. */
static inline bool keeper_join(pid_t keeper)
{
    return (keeper_share(keeper, "user") || errno == EINVAL) && keeper_share(keeper, "net");
}

#endif
