/* Reading /proc, and setting limits. */
#include "tests/support/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

static int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    int count = 0;

    CHECK(folder);
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}

int count_descriptors(void)
{
    return count_entries("/proc/self/fd");
}

int count_threads(void)
{
    return count_entries("/proc/self/task");
}

int count_mappings(const char *text)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[512];
    int count = 0;

    CHECK(maps);
    while (fgets(line, sizeof line, maps))
        count += strstr(line, text) != NULL;
    fclose(maps);
    return count;
}

static void set_descriptor_limit(rlim_t soft)
{
    struct rlimit limit;

    CHECK_OK(getrlimit(RLIMIT_NOFILE, &limit));
    limit.rlim_cur = soft < limit.rlim_max ? soft : limit.rlim_max;
    CHECK_OK(setrlimit(RLIMIT_NOFILE, &limit));
}

void limit_descriptors(int spare)
{
    int fd = 0;

    while (fcntl(fd, F_GETFD) >= 0 || spare-- > 0)
        fd++;
    set_descriptor_limit((rlim_t)fd);
}

void unlimit_descriptors(void)
{
    set_descriptor_limit(1024);
}

void deny_system_call_with(unsigned number, int error)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (unsigned)error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {LENGTH_OF(filter), filter};

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0)
        check_skip("this kernel or sandbox allows no seccomp filter");
}

void deny_system_call(unsigned number)
{
    deny_system_call_with(number, EPERM);
}

void require_peer_access(struct actor *me)
{
    char byte = 0;
    struct iovec here = {&byte, 1};
    struct {
        pid_t pid;
        struct iovec there;
    } target = {getpid(), here};

    share(me, 0, &target, sizeof target);
    if (me->index == 1 && process_vm_readv(target.pid, &here, 1, &target.there, 1, 0) != 1)
        check_skip("process_vm_readv between sibling processes is not permitted here");
    meet(me);
}
