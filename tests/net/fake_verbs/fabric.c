/* The shared mapping, its lock and tables, and the thread that stands for a process's adapters. */
#include "tests/net/fake_verbs/fabric.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "tests/support/random.h"

/* The thread stays awake for some ticks after the last request, so that few posts have to wake it.
 */
enum { TICK_NS = 1000000, IDLE_TICKS = 8 };

struct fabric *fabric;
int self;
struct fake_verbs_model fake_verbs_model = {
    .devices = 2, .max_message = 1U << 30, .mtu = IBV_MTU_4096};

static struct {
    pthread_mutex_t lock;
    pthread_t thread;
    int contexts;
    bool stopping; /* under the fabric's lock */
} adapter = {.lock = PTHREAD_MUTEX_INITIALIZER};

static struct {
    const char *call;
    int spared, error;
} refused;

void breach(const char *format, ...)
{
    char text[256];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "fake verbs: %s\n", text);
    abort();
}

int64_t now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static void become_a_stranger(void)
{
    self = 0;
    adapter.contexts = 0;
    pthread_mutex_init(&adapter.lock, NULL);
}

static void map_fabric(int fd)
{
    fabric = mmap(NULL, sizeof *fabric, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, fd, 0);
    REQUIRE(fabric != MAP_FAILED, "cannot map the fabric: %s", strerror(errno));
    madvise(fabric, sizeof *fabric, MADV_DONTDUMP);
}

static void make_fabric(void)
{
    int fd = memfd_create("fake-verbs", MFD_CLOEXEC);
    pthread_mutexattr_t attributes;
    char path[64];

    REQUIRE(fd >= 0 && ftruncate(fd, sizeof *fabric) == 0, "no fabric: %s", strerror(errno));
    map_fabric(fd);
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&fabric->lock, &attributes);
    fabric->random = first_seed();
    snprintf(path, sizeof path, "/proc/%d/fd/%d", getpid(), fd);
    setenv("FAKE_VERBS_FABRIC", path, 1);
}

/* An exec closes the maker's descriptor, and its number may then be another file's. */
static bool join_fabric(const char *path)
{
    struct stat file;

    if (!path || stat(path, &file) != 0 || file.st_size != sizeof *fabric)
        return false;

    int fd = open(path, O_RDWR | O_CLOEXEC);
    map_fabric(fd);
    close(fd);
    return true;
}

__attribute__((constructor)) static void load(void)
{
    const char *devices = getenv("FAKE_VERBS_DEVICES");

    if (!join_fabric(getenv("FAKE_VERBS_FABRIC")))
        make_fabric();
    if (devices)
        fake_verbs_model.devices = atoi(devices);
    fake_verbs_model.ethernet = getenv("FAKE_VERBS_ETHERNET");
    pthread_atfork(NULL, NULL, become_a_stranger);
}

void enter(void)
{
    if (pthread_mutex_lock(&fabric->lock) == EOWNERDEAD)
        pthread_mutex_consistent(&fabric->lock);
    if (self)
        return;
    struct process *process = TAKE(processes);
    self = INDEX_IN(processes, process);
    *process = (struct process){.slot.owner = self, .pid = getpid(), .probe = (uintptr_t)&self};
    /* Where Yama rules, peers could not otherwise reach this process's memory. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
}

int leave(int result)
{
    pthread_mutex_unlock(&fabric->lock);
    return result;
}

void *leave_with(int error)
{
    errno = leave(error);
    return NULL;
}

void *leave_made(void *object)
{
    leave(0);
    return object;
}

/* Slots are taken in turn, so that a destroyed object is recognised for as long as possible. Those
 * of a process that has ended are free, once its end has been noticed. */
int take_slot(void *table, size_t size, int count, int *last)
{
    for (int i = 0; i < 2 * count; i++) {
        *last = *last % (count - 1) + 1;
        struct slot *slot = (struct slot *)((char *)table + *last * size);
        if (!slot->owner || (i >= count && kill(fabric->processes[slot->owner].pid, 0) != 0)) {
            *slot = (struct slot){.owner = self, .lives = slot->lives + 1};
            return *last;
        }
    }
    breach("more than %d objects of one type", count);
}

void *own_slot(const void *pointer, size_t offset, const char *type)
{
    REQUIRE((uintptr_t)pointer - (uintptr_t)fabric < sizeof *fabric, "%p is no %s", pointer, type);
    struct slot *slot = (struct slot *)((char *)pointer - offset);
    REQUIRE(slot->owner == self, "use of a %s that is destroyed, or another process's", type);
    return slot;
}

void free_slot(struct slot *slot, const char *call)
{
    REQUIRE(!slot->users, "%s while %d other objects depend on it", call, slot->users);
    REQUIRE(!slot->events, "%s would block on %u unacknowledged events", call, slot->events);
    slot->owner = 0;
}

struct fake_verbs_counts *counts_of(const struct slot *slot)
{
    return &fabric->processes[slot->owner].counts;
}

void adapter_wake(int process)
{
    _Atomic uint32_t *bell = &fabric->processes[process].bell;

    fabric->processes[process].ticking = true;
    ++*bell;
    syscall(SYS_futex, bell, FUTEX_WAKE, 1, NULL, NULL, 0);
}

static void *run_adapter(void *unused)
{
    int idle = 0;

    enter();
    for (struct process *process = &fabric->processes[self]; !adapter.stopping; enter()) {
        idle = wire_run(RETRY) ? 0 : idle + 1;
        mailboxes_catch_up();

        uint32_t rung = process->bell;
        bool ticking = process->ticking = idle < IDLE_TICKS;
        leave(0);
        syscall(SYS_futex, &process->bell, FUTEX_WAIT, rung,
                ticking ? &(struct timespec){.tv_nsec = TICK_NS} : NULL, NULL, 0);
        if (!ticking)
            idle = 0;
    }
    adapter.stopping = false;
    return leave_made(unused);
}

void adapter_start(void)
{
    sigset_t all, saved;

    pthread_mutex_lock(&adapter.lock);
    if (adapter.contexts++ == 0) {
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &saved);
        REQUIRE(!pthread_create(&adapter.thread, NULL, run_adapter, NULL), "no thread to be had");
        pthread_sigmask(SIG_SETMASK, &saved, NULL);
    }
    pthread_mutex_unlock(&adapter.lock);
}

void adapter_stop(void)
{
    pthread_mutex_lock(&adapter.lock);
    if (--adapter.contexts == 0) {
        enter();
        adapter.stopping = true;
        adapter_wake(self);
        leave(0);
        pthread_join(adapter.thread, NULL);
    }
    pthread_mutex_unlock(&adapter.lock);
}

int refusal(const char *call)
{
    if (fake_verbs_model.judge)
        return fake_verbs_model.judge(call);
    if (!refused.call || strcmp(refused.call, call) != 0 || refused.spared-- > 0)
        return 0;
    refused.call = NULL;
    return refused.error;
}

bool fake_verbs_refuse(const char *call, int spared, int error)
{
    enter();
    bool unspent = refused.call;
    refused.call = call;
    refused.spared = spared;
    refused.error = error;
    return leave(unspent);
}

struct fake_verbs_counts fake_verbs_count(void)
{
    enter();
    struct fake_verbs_counts counts = fabric->processes[self].counts;
    leave(0);
    return counts;
}

void fake_verbs_inject(struct fake_verbs_fault fault)
{
    enter();
    fabric->processes[self].fault = fault;
    leave(0);
}

void fake_verbs_hold(bool held)
{
    enter();
    fabric->processes[self].held = held;
    leave(0);
}
