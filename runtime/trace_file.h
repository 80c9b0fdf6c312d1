/* A file that any number of loops, in any number of processes, append to.
 * Invariant: it holds whole appends only, and the first loop of a run has emptied it. */
#ifndef LEAT_RUNTIME_TRACE_FILE_H
#define LEAT_RUNTIME_TRACE_FILE_H

#include "runtime/compiler.h"

/* Returns a descriptor for descriptor_close, or a status and the last error. */
int trace_file_open(const char *path);

/* Appends all of it or nothing. -EFBIG if the file would grow beyond `limit`. */
int trace_file_append(int fd, const void *data, size_t length, uint64_t limit);

#endif
