/* The runtime's part of leat_dump. */
#ifndef LEAT_RUNTIME_DUMP_H
#define LEAT_RUNTIME_DUMP_H

#include "leat.h"
#include "runtime/compiler.h"

/* Lists of what is pending stop at this many lines. */
enum { DUMP_LIMIT = 1000 };

PRINTF(2) void dump_line(int fd, const char *format, ...);

struct future;

/* Why it is pending. */
const char *dump_waits_for(const struct future *future);

void dump_futures(leat_loop *loop, int fd);
void dump_counters(const leat_loop *loop, int fd);

#endif
