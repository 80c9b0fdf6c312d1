/* Taking things away from a test's process. */
#ifndef LEAT_TESTS_MEM_PRIVILEGES_H
#define LEAT_TESTS_MEM_PRIVILEGES_H

#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/runtime/fixture.h"

/* From now on the call fails with EPERM on this thread, and on those that it starts. */
static inline void forbid(unsigned number)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {LENGTH(filter), filter};

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0)
        cr_skip_test("this kernel or sandbox allows no seccomp filter");
}

/* Without its capabilities, root is held to the limit like any user. */
static inline void limit_locked_memory(size_t bytes)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};

    if (setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){bytes, bytes}) < 0)
        cr_skip_test("the locked-memory limit is lower than this test needs");
    require_eq(syscall(SYS_capset, &header, none), 0);
}

#endif
