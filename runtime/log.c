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

void log_write(const struct log *log, enum log_level level, const char *format, ...)
{
    static const char *const labels[] = {"", "error", "warning", "info", "debug"};
    int saved_errno = errno;
    char where[48] = "", message[640], line[768];
    va_list arguments;

    if (level > level_of(log))
        return;
    if (log && log->rank >= 0)
        snprintf(where, sizeof where, log->loop ? " rank %d loop %d" : " rank %d", log->rank,
                 log->loop);
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    int length = snprintf(line, sizeof line, "leat%s: %s: %s\n", where, labels[level], message);
    while (write(STDERR_FILENO, line, (size_t)length) < 0 && errno == EINTR)
        continue;
    errno = saved_errno;
}
