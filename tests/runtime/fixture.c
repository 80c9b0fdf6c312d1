#include "tests/runtime/fixture.h"

#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

leat_world *world;
leat_loop *loop, *spare;
char trace[256];

static char context[128];
static int real_stderr = -1;

/* The caller's own settings must not change a verdict. */
__attribute__((constructor)) static void forget_settings(void)
{
    for (char **entry = environ; *entry;) {
        char name[128];
        if (sscanf(*entry, "%127[^=]", name) == 1 && strncmp(name, "LEAT_", 5) == 0 &&
            getenv(name) && unsetenv(name) == 0)
            entry = environ;
        else
            entry++;
    }
}

void set_context(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(context, sizeof context, format, arguments);
    va_end(arguments);
}

void fail_at(const char *file, int line, const char *format, ...)
{
    int fd = real_stderr < 0 ? STDERR_FILENO : real_stderr;
    va_list arguments;

    dprintf(fd, "%s:%d: failed: ", file, line);
    va_start(arguments, format);
    vdprintf(fd, format, arguments);
    va_end(arguments);
    dprintf(fd, "\n  last error: %s\n  %s\n", leat_last_error(), context);
    _exit(EXIT_FAILURE);
}

void check_equal(const char *file, int line, const char *what, int64_t actual, int64_t expected)
{
    if (actual != expected)
        fail_at(file, line, "%s is %lld (%s), not %lld (%s)", what, (long long)actual,
                leat_strerror((int)actual), (long long)expected, leat_strerror((int)expected));
}

void check_text(const char *file, int line, const char *actual, const char *expected)
{
    if (strcmp(actual, expected) != 0)
        fail_at(file, line, "got \"%s\", not \"%s\"", actual, expected);
}

void check_part(const char *file, int line, const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_at(file, line, "\"%s\" is not in \"%s\"", part, text);
}

void open_world(struct shape shape)
{
    const char *settings[] = {shape.setting, NULL};
    leat_config config = {.size = sizeof config, .loops = shape.loops, .settings = settings};

    require_eq(leat_init(&world, &config), 0);
    loop = leat_get_loop(world, 0);
    spare = shape.loops > 1 ? leat_get_loop(world, 1) : NULL;
}

void close_world(void)
{
    for (int i = 0; i < leat_loops(world); i++)
        require_eq(leat_pending(leat_get_loop(world, i)), 0);
    require_eq(leat_finalize(world), 0);
}

int run(leat_future *f)
{
    return leat_await(leat_submit(loop, f));
}

void settle(void)
{
    int did;

    while ((did = leat_poll(loop, 0)) != 0)
        require(did > 0);
}

int poll_until_done(leat_future *f)
{
    while (leat_test(f) == LEAT_PENDING)
        require(leat_poll(loop, 0) >= 0);
    return leat_test(f);
}

uint64_t counter(const char *name)
{
    uint64_t value = 0;

    require_eq(leat_counter(loop, name, &value), 0);
    return value;
}

static int return_number(leat_loop *own, void *number)
{
    (void)own;
    return (int)(intptr_t)number;
}

leat_future *call_returning(leat_future *f, int result)
{
    return leat_prep_call(f, return_number, NUMBER(result));
}

leat_future *new_promise(leat_future *f)
{
    return leat_submit(loop, leat_prep_promise(f));
}

static void add_to_tally(leat_future *f, void *arg)
{
    struct tally *tally = arg;

    tally->calls++;
    tally->status = f->status;
}

leat_future *tallied(leat_future *f, struct tally *tally)
{
    *tally = (struct tally){.status = LEAT_PENDING};
    return leat_then(f, add_to_tally, tally);
}

void note(char letter)
{
    size_t length = strlen(trace);

    require(length + 1 < sizeof trace);
    trace[length] = letter;
}

static void note_callback(leat_future *f, void *letter)
{
    (void)f;
    note((char)(intptr_t)letter);
}

leat_future *then_note(leat_future *f, char letter)
{
    return leat_then(f, note_callback, NUMBER(letter));
}

static int note_body(leat_loop *own, void *letter)
{
    (void)own;
    note((char)(intptr_t)letter);
    return 0;
}

leat_future *call_noting(leat_future *f, char letter)
{
    return leat_prep_call(f, note_body, NUMBER(letter));
}

int await_body(leat_loop *own, void *future)
{
    (void)own;
    return leat_await(future);
}

void stop_loop(leat_future *f, void *stopped)
{
    (void)f;
    leat_stop(stopped);
}

int64_t now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 * MS + time.tv_nsec;
}

void nap(int64_t time)
{
    struct timespec left = {time / (1000 * MS), time % (1000 * MS)};

    while (nanosleep(&left, &left) < 0)
        continue;
}

void let_others_sleep(void)
{
    nap(10 * MS);
}

struct launch {
    void (*body)(void *arg);
    void *arg;
};

static void *thread_main(void *arg)
{
    struct launch launch = *(struct launch *)arg;

    free(arg);
    launch.body(launch.arg);
    return NULL;
}

pthread_t start_thread(void (*body)(void *arg), void *arg)
{
    struct launch *launch = malloc(sizeof *launch);
    pthread_t thread;

    require(launch);
    *launch = (struct launch){body, arg};
    require_eq(pthread_create(&thread, NULL, thread_main, launch), 0);
    return thread;
}

void join(pthread_t thread)
{
    require_eq(pthread_join(thread, NULL), 0);
}

void on_another_thread(void (*body)(void *arg), void *arg)
{
    join(start_thread(body, arg));
}

int in_child(void (*body)(void *arg), void *arg)
{
    pid_t child = fork();
    int status;

    require(child >= 0);
    if (child == 0) {
        /* An expected crash should leave neither a core file nor a sanitizer's report. */
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(SIGSEGV, SIG_DFL);
        body(arg);
        _exit(0);
    }
    require_eq(waitpid(child, &status, 0), child);
    return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

bool readable(int fd, int64_t patience)
{
    return poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)(patience / MS)) == 1;
}

void capture_log(void)
{
    int file = memfd_create("log", MFD_CLOEXEC);

    real_stderr = dup(STDERR_FILENO);
    require(file >= 0 && real_stderr >= 0 && dup2(file, STDERR_FILENO) >= 0);
    close(file);
}

const char *captured_log(void)
{
    static char text[64 * 1024];
    ssize_t length = pread(STDERR_FILENO, text, sizeof text - 1, 0);

    require(length >= 0 && dup2(real_stderr, STDERR_FILENO) >= 0);
    close(real_stderr);
    real_stderr = -1;
    text[length] = '\0';
    return text;
}

/* SplitMix64. */
uint64_t random_below(uint64_t *state, uint64_t limit)
{
    uint64_t value = *state += UINT64_C(0x9e3779b97f4a7c15);

    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return (value ^ value >> 31) % limit;
}
