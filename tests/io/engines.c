#include "tests/io/engines.h"

#include <liburing.h>
#include <semaphore.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <termios.h>

enum { POOL_THREADS = 4 };

const char *engine;

static leat_future occupiers[POOL_THREADS];
static sem_t arrived, dismissed;

__attribute__((constructor)) static void use_default_pool(void)
{
    unsetenv("UV_THREADPOOL_SIZE");
}

static bool has_uring(void)
{
    struct io_uring_probe *probe = io_uring_get_probe();
    bool recent = probe && io_uring_opcode_supported(probe, IORING_OP_SEND_ZC);

    if (probe)
        io_uring_free_probe(probe);
    return recent;
}

void with_engine(const char *setting, void (*body)(void))
{
    if (strstr(setting, "uring") && !has_uring())
        cr_skip_test("io_uring is denied here, or older than Linux 6.0");
    engine = setting;
    open_world((struct shape){.loops = 2, .setting = setting});
    body();
    close_world();
}

const char *pattern(void)
{
    static uint32_t words[PATTERN_SIZE / 4];

    if (!words[0])
        for (int i = 0; i < LENGTH(words); i++)
            words[i] = (uint32_t)(i + 1) * 2654435761U;
    return (const char *)words;
}

int new_file(size_t length)
{
    char name[] = "file-XXXXXX";
    int fd = mkstemp(name);

    require(fd >= 0 && unlink(name) == 0);
    require_eq(pwrite(fd, pattern(), length, 0), length);
    return fd;
}

int reopen(int fd, int flags)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return open(path, flags);
}

void evict(int fd)
{
    require_eq(fdatasync(fd), 0);
    require_eq(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED), 0);
}

static struct stream new_named_pipe(void)
{
    char name[32];
    struct stream stream;

    snprintf(name, sizeof name, "pipe-%d", getpid());
    require_eq(mkfifo(name, 0600), 0);
    stream.in = open(name, O_RDONLY | O_NONBLOCK);
    stream.out = open(name, O_WRONLY);
    require(unlink(name) == 0 && fcntl(stream.in, F_SETFL, 0) == 0);
    return stream;
}

static struct stream new_terminal(void)
{
    struct stream stream = {.out = posix_openpt(O_RDWR | O_NOCTTY)};
    struct termios modes;

    if (stream.out < 0)
        cr_skip_test("there are no pseudo-terminals here");
    require_eq(unlockpt(stream.out), 0);
    stream.in = open(ptsname(stream.out), O_RDWR | O_NOCTTY);
    require_eq(tcgetattr(stream.in, &modes), 0);
    cfmakeraw(&modes);
    require_eq(tcsetattr(stream.in, TCSANOW, &modes), 0);
    return stream;
}

struct stream new_stream(enum stream_kind kind)
{
    int ends[2];

    set_context("stream kind %d", kind);
    if (kind == NAMED_PIPE)
        return new_named_pipe();
    if (kind == TERMINAL)
        return new_terminal();
    require_eq(kind == PIPE ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    return (struct stream){ends[0], ends[1]};
}

void close_stream(struct stream stream)
{
    require(close(stream.in) == 0 && close(stream.out) == 0);
}

size_t fill_up(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    size_t total = 0;

    require_eq(fcntl(fd, F_SETFL, flags | O_NONBLOCK), 0);
    for (ssize_t count; (count = write(fd, pattern() + total, 4096)) > 0;)
        total += (size_t)count;
    require_eq(fcntl(fd, F_SETFL, flags), 0);
    return total;
}

int64_t outcome(leat_future *f)
{
    int status = leat_await(f);

    return status < 0 ? status : (int64_t)f->length;
}

int64_t read_now(int fd, void *data, size_t length, int64_t offset)
{
    leat_future f;

    return outcome(leat_submit(loop, leat_prep_read(&f, fd, data, length, offset)));
}

int64_t write_now(int fd, const void *data, size_t length, int64_t offset)
{
    leat_future f;

    return outcome(leat_submit(loop, leat_prep_write(&f, fd, data, length, offset)));
}

static int occupy(void *arg)
{
    (void)arg;
    sem_post(&arrived);
    while (sem_wait(&dismissed) < 0)
        continue;
    return 0;
}

void occupy_pool(void)
{
    require(sem_init(&arrived, 0, 0) == 0 && sem_init(&dismissed, 0, 0) == 0);
    for (int i = 0; i < POOL_THREADS; i++) {
        leat_submit(loop, leat_prep_offload(&occupiers[i], occupy, NULL));
        while (sem_wait(&arrived) < 0)
            continue;
    }
}

void free_pool(void)
{
    for (int i = 0; i < POOL_THREADS; i++)
        sem_post(&dismissed);
    for (int i = 0; i < POOL_THREADS; i++)
        require_eq(leat_await(&occupiers[i]), 0);
}

static void busy_round(void)
{
    leat_future call;

    leat_submit(loop, call_returning(&call, 0));
    while (leat_test(&call) == LEAT_PENDING)
        leat_poll(loop, 0);
}

static bool ends_between_ticks(leat_future *f, void (*release)(void *arg), void *arg)
{
    uint64_t before, after;

    leat_submit(loop, f);
    for (int i = 0; i < 40000; i++)
        busy_round();
    require_eq(leat_counter(loop, "loop.kernel_polls", &before), 0);
    release(arg);
    while (leat_test(f) == LEAT_PENDING)
        busy_round();
    require_eq(leat_counter(loop, "loop.kernel_polls", &after), 0);
    require_eq(f->status, 0);
    return after == before;
}

void require_end_between_ticks(leat_future *f, void (*release)(void *arg), void *arg)
{
    for (int tries = 1; !ends_between_ticks(f, release, arg); tries++)
        require(tries < 200);
}
