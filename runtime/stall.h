/* LEAT_STALL_WARNING: saying what an await that has lasted too long is waiting for. */
#ifndef LEAT_RUNTIME_STALL_H
#define LEAT_RUNTIME_STALL_H

#include "leat.h"
#include "runtime/compiler.h"

/* The part in each loop, which keeps a thousand stalled coroutines from filling the log. */
struct stall_reports {
    int64_t period_end;
    unsigned count; /* in this period */
};

/* By the thread that awaits. `who` is static text, such as "a thread". */
COLD void stall_report(leat_future *const *futures, int count, const char *who);

#endif
