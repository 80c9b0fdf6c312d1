/* One read or write of a pipe, socket or terminal that never blocks and raises no SIGPIPE, whatever
 * the descriptor's flags. Each returns a count or -errno, and -EAGAIN where it would block. */
#ifndef LEAT_RUNTIME_STREAM_CALL_H
#define LEAT_RUNTIME_STREAM_CALL_H

#include <sys/types.h>

#include "runtime/compiler.h"

ssize_t stream_read(int fd, bool is_socket, void *data, size_t length);
ssize_t stream_write(int fd, bool is_socket, const void *data, size_t length);

#endif
