/* Starts, watches and reaps the shell lines of the tests. CTest's timeout bounds every wait. */
#include "tests/tools/command.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static struct command current;
static char scratch[] = "/tmp/tools-test-XXXXXX";

void command_set_up(void)
{
    char path[8192];
    snprintf(path, sizeof path, "%s:%s:%s", LEAT_BIN_DIR, LEAT_TEST_BIN_DIR, getenv("PATH"));
    cr_assert(mkdtemp(scratch) && chdir(scratch) == 0);
    setenv("PATH", path, 1);
    setenv("TMPDIR", scratch, 1);
    setenv("LC_ALL", "C", 1);
    cr_assert_eq(prctl(PR_SET_CHILD_SUBREAPER, 1), 0);
}

static int remove_entry(const char *path, const struct stat *stat, int type, struct FTW *place)
{
    (void)stat, (void)type, (void)place;
    return remove(path);
}

void command_tear_down(void)
{
    nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

/* A session leader that opens a terminal makes it its own. */
static _Noreturn void become_shell(int input, const char *terminal)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setsid();
    dup2(terminal ? open(terminal, O_RDWR) : input, STDIN_FILENO);
    dup2(current.out_fd, STDOUT_FILENO);
    dup2(current.err_fd, STDERR_FILENO);

    /* Pass on nothing of Criterion's or CTest's. */
    for (int fd = STDERR_FILENO + 1; fd < 256; fd++)
        close(fd);
    for (int number = 1; number < SIGSYS; number++)
        signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);

    execl("/bin/sh", "sh", "-c", current.line, (char *)NULL);
    _exit(127);
}

static int open_capture(void)
{
    int fd = memfd_create("capture", MFD_CLOEXEC);
    cr_assert(fd >= 0 && fcntl(fd, F_SETFL, O_APPEND) == 0);
    return fd;
}

static void start(int input, const char *terminal)
{
    current.out_fd = open_capture();
    current.err_fd = open_capture();
    current.pid = fork();
    if (current.pid == 0)
        become_shell(input, terminal);
    cr_assert_gt(current.pid, 0);
}

static struct command *start_on_pipe(const char *format, va_list arguments)
{
    int input[2] = {-1, -1};
    int length = vsnprintf(current.line, sizeof current.line, format, arguments);
    cr_assert_lt(length, (int)sizeof current.line);
    cr_assert_eq(pipe2(input, O_CLOEXEC), 0);
    start(input[0], NULL);
    close(input[0]);
    current.input = input[1];
    return &current;
}

struct command *command_start(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct command *command = start_on_pipe(format, arguments);
    va_end(arguments);
    return command;
}

struct command *command_start_on_terminal(const char *line)
{
    current.input = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (current.input < 0)
        cr_skip_test("no pseudo-terminals here");
    cr_assert(grantpt(current.input) == 0 && unlockpt(current.input) == 0);
    snprintf(current.line, sizeof current.line, "%s", line);
    start(-1, ptsname(current.input));
    return &current;
}

struct command *command_run(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct command *command = start_on_pipe(format, arguments);
    va_end(arguments);
    command_finish(command);
    return command;
}

void command_type(struct command *command, const char *text)
{
    cr_assert_eq(write(command->input, text, strlen(text)), (ssize_t)strlen(text));
}

static void read_capture(int fd, char *text, size_t capacity)
{
    ssize_t length = pread(fd, text, capacity - 1, 0);
    text[length > 0 ? length : 0] = '\0';
}

static void read_output(struct command *command)
{
    read_capture(command->out_fd, command->out, sizeof command->out);
    read_capture(command->err_fd, command->err, sizeof command->err);
}

static bool has_ended(pid_t pid)
{
    siginfo_t info = {0};
    waitid(P_PID, (id_t)pid, &info, WEXITED | WNOHANG | WNOWAIT);
    return info.si_pid != 0;
}

void command_await_output(struct command *command, const char *text, int times)
{
    for (;;) {
        bool ended = has_ended(command->pid);
        read_output(command);
        if (occurrences(command->out, text) >= times)
            return;
        cr_assert(!ended, "it ended without %d of '%s':\n%s%s", times, text, command->out,
                  command->err);
        usleep(2000);
    }
}

static void reap(struct command *command)
{
    int status = 0;
    while (waitpid(command->pid, &status, 0) < 0)
        cr_assert_eq(errno, EINTR);
    command->status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
    read_output(command);
    close(command->input);
    close(command->out_fd);
    close(command->err_fd);
}

void command_finish(struct command *command)
{
    reap(command);
    cr_assert_lt(waitpid(-1, NULL, WNOHANG), 0, "a process outlived the command\n%s", command->err);
}

void command_finish_eventually(struct command *command)
{
    reap(command);
    while (wait(NULL) > 0 || errno == EINTR)
        continue;
}

int occurrences(const char *text, const char *part)
{
    int count = 0;
    for (; (text = strstr(text, part)); text += strlen(part))
        count++;
    return count;
}

void expect_status(const struct command *command, int expected)
{
    cr_expect_eq(command->status, expected, "%s\ngave status %d, not %d:\n%s%s", command->line,
                 command->status, expected, command->out, command->err);
}

void expect_times(const char *text, const char *part, int times)
{
    cr_expect_eq(occurrences(text, part), times, "%s\nshould give %d of '%s', but gave:\n%s",
                 current.line, times, part, text);
}

void expect_in(const char *text, const char *part)
{
    cr_expect_gt(occurrences(text, part), 0, "%s\nshould give '%s', but gave:\n%s", current.line,
                 part, text);
}

void expect_text(const char *text, const char *expected)
{
    cr_expect_eq(strcmp(text, expected), 0, "%s\nshould give just '%s', but gave:\n%s",
                 current.line, expected, text);
}

void expect_empty(const char *text)
{
    expect_text(text, "");
}
