/* Runs a shell line as a user would, with the built programs on the PATH, and captures its output.
 * The test adopts whatever the line leaves behind, and fails if there is anything. */
#ifndef LEAT_TESTS_TOOLS_COMMAND_H
#define LEAT_TESTS_TOOLS_COMMAND_H

#include <criterion/criterion.h>
#include <sys/types.h>

struct command {
    pid_t pid;  /* also its session and its process group */
    int input;  /* its standard input; on a terminal, the keyboard */
    int status; /* once finished: the exit status, or minus the signal that killed it */
    int out_fd, err_fd;
    char line[2048];
    char out[1 << 16], err[1 << 16];
};

/* Gives each case of the suite an empty working directory, which is also its TMPDIR. */
#define COMMAND_SUITE(name) TestSuite(name, .init = command_set_up, .fini = command_tear_down)
void command_set_up(void);
void command_tear_down(void);

/* There is one command at a time: each start ends the life of the previous result. */
__attribute__((format(printf, 1, 2))) struct command *command_start(const char *format, ...);
struct command *command_start_on_terminal(const char *line);
__attribute__((format(printf, 1, 2))) struct command *command_run(const char *format, ...);

void command_type(struct command *command, const char *text);
void command_await_output(struct command *command, const char *text, int times);
void command_finish(struct command *command);
/* For a command that was killed, so that its clearing up comes after its end. */
void command_finish_eventually(struct command *command);

int occurrences(const char *text, const char *part);

/* A miss fails the case, shows the text, and lets the case go on. */
void expect_status(const struct command *command, int expected);
void expect_times(const char *text, const char *part, int times);
void expect_in(const char *text, const char *part);
void expect_text(const char *text, const char *expected);
void expect_empty(const char *text);

#endif
