/* Writes leat-run's messages, each in one piece, since the ranks write to the same stream. */
#include "tools/run/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

void report(const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "leat-run: %s\n", text);
}

void report_end(const char *who, int wait_status, const char *consequence)
{
    if (WIFSIGNALED(wait_status))
        report("%s was killed by signal %d (%s%s)%s", who, WTERMSIG(wait_status),
               strsignal(WTERMSIG(wait_status)), WCOREDUMP(wait_status) ? ", core dumped" : "",
               consequence);
    else
        report("%s exited with status %d%s", who, WEXITSTATUS(wait_status), consequence);
}

int exit_status_of(int wait_status)
{
    return WIFSIGNALED(wait_status) ? STATUS_SIGNALLED + WTERMSIG(wait_status)
                                    : WEXITSTATUS(wait_status);
}
