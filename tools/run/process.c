/* Reads the process tree from /proc.
 * Invariant: only our own children are signalled. Their ids stay theirs until we reap them, so a
 * signal cannot reach a stranger. */
#include "tools/run/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <search.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/run/report.h"

enum { KERNEL_PF_EXITING = 4 };

struct process_stat {
    pid_t parent;
    unsigned flags;
};

/* A /proc that was mounted for another PID namespace gives ids that mean nothing here. */
static bool proc_is_ours(void)
{
    char self[16] = "";
    return readlink("/proc/self", self, sizeof self - 1) > 0 && atoi(self) == getpid();
}

static bool read_stat(pid_t pid, struct process_stat *stat)
{
    char path[32], line[256];
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t length = read(fd, line, sizeof line - 1);
    close(fd);
    if (length <= 0)
        return false;
    line[length] = '\0';

    /* The name may hold any character, but no later field holds a parenthesis. */
    const char *fields = strrchr(line, ')');
    return fields &&
           sscanf(fields, ") %*c %d %*d %*d %*d %*d %u", &stat->parent, &stat->flags) == 2;
}

bool process_is_exiting(pid_t pid)
{
    struct process_stat stat;
    return proc_is_ours() && read_stat(pid, &stat) && (stat.flags & KERNEL_PF_EXITING);
}

/* Returns for how many children `act` succeeded. */
static int for_each_child(bool (*act)(pid_t child))
{
    DIR *proc = proc_is_ours() ? opendir("/proc") : NULL;
    if (!proc)
        return 0;

    pid_t self = getpid();
    int reached = 0;
    for (const struct dirent *entry; (entry = readdir(proc));) {
        pid_t pid = atoi(entry->d_name);
        struct process_stat stat;
        if (pid > 0 && read_stat(pid, &stat) && stat.parent == self && act(pid))
            reached++;
    }
    closedir(proc);
    return reached;
}

static int compare_ids(const void *a, const void *b)
{
    return (a > b) - (a < b);
}

/* Only once, because many programs take a second SIGTERM as an order to skip their clean-up. */
static bool terminate_once(pid_t child)
{
    static void *told;
    const void *id = (const void *)(intptr_t)child;
    if (tfind(id, &told, compare_ids))
        return false;
    tsearch(id, &told, compare_ids);
    return kill(child, SIGTERM) == 0;
}

void process_terminate_new_children(void)
{
    for_each_child(terminate_once);
}

static bool kill_child(pid_t child)
{
    return kill(child, SIGKILL) == 0;
}

void process_kill_descendants(void)
{
    /* Each pass kills one generation, and so adopts the next. */
    for (pid_t reaped; (reaped = waitpid(-1, NULL, WNOHANG)) >= 0;) {
        if (reaped > 0)
            continue;
        int killed = for_each_child(kill_child);
        if (!killed) {
            report("some of the job's processes are left: another user owns them, or /proc does "
                   "not show them");
            return;
        }
        while (killed-- > 0)
            wait(NULL);
    }
}
