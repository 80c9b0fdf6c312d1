/* Formats and writes log lines. */
#include "runtime/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static uint64_t level_of(const struct log *log)
{
    const struct setting *setting = &setting_table[0];
    uint64_t level = LOG_WARN;

    if (log)
        return log->level;
    setting_parse(setting, setting_text(setting, NULL), &level);
    return level;
}

void write_line(int fd, const char *prefix, const char *format, va_list arguments)
{
    int saved_errno = errno;
    char message[640], line[768];

    vsnprintf(message, sizeof message, format, arguments);
    int length = snprintf(line, sizeof line, "%.100s%s\n", prefix, message);
    while (write(fd, line, (size_t)length) < 0 && errno == EINTR)
        continue;
    errno = saved_errno;
}

void log_write(const struct log *log, enum log_level level, const char *format, ...)
{
    static const char *const labels[] = {"", "error", "warning", "info", "debug"};
    char where[48] = "", prefix[80];
    va_list arguments;

    if (level > level_of(log))
        return;
    if (log && log->rank >= 0)
        snprintf(where, sizeof where, log->loop ? " rank %d loop %d" : " rank %d", log->rank,
                 log->loop);
    snprintf(prefix, sizeof prefix, "leat%s: %s: ", where, labels[level]);
    va_start(arguments, format);
    write_line(STDERR_FILENO, prefix, format, arguments);
    va_end(arguments);
}
