/* Lines on standard error, each in one write so that ranks do not interleave. */
#ifndef LEAT_RUNTIME_LOG_H
#define LEAT_RUNTIME_LOG_H

#include <stdarg.h>

#include "runtime/settings.h"

struct log {
    uint64_t level;
    int rank; /* negative while not known */
    int loop;
};

/* With a NULL `log`, for calls that belong to no world, the environment gives the level. */
PRINTF(3) COLD void log_write(const struct log *log, enum log_level level, const char *format, ...);

/* Writes one line, cut short if need be, and keeps errno. */
__attribute__((format(printf, 3, 0))) void write_line(int fd, const char *prefix,
                                                      const char *format, va_list arguments);

#endif
