/* The text behind leat_last_error. */
#ifndef LEAT_RUNTIME_ERROR_H
#define LEAT_RUNTIME_ERROR_H

#include "leat.h"
#include "runtime/compiler.h"

enum { ERROR_TEXT_SIZE = 512 };

/* Sets this thread's last error. No argument may point into that text. */
PRINTF(1) COLD void error_write(const char *format, ...);

/* The same, as an expression whose value is `status`. */
#define error_set(status, ...) (error_write(__VA_ARGS__), (status))

/* For a system call that has just failed: sets the last error and returns -errno. */
COLD int error_from_errno(const char *what);

#endif
