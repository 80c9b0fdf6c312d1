/* What leat-run tells its user: messages and exit statuses. */
#ifndef LEAT_TOOLS_RUN_REPORT_H
#define LEAT_TOOLS_RUN_REPORT_H

/* The shell's conventions. */
enum {
    STATUS_USAGE = 2,
    STATUS_NO_JOB = 125,
    STATUS_CANNOT_RUN = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNALLED = 128,
};

__attribute__((format(printf, 1, 2))) void report(const char *format, ...);

/* Says how a process ended. `wait_status` is what waitpid gave. */
void report_end(const char *who, int wait_status, const char *consequence);

int exit_status_of(int wait_status);

#endif
