/* Reading a loop's pending futures and counters. */
#include "runtime/dump.h"

#include <inttypes.h>
#include <stdarg.h>

#include <string.h>

#include "runtime/error.h"
#include "runtime/future.h"

#define COUNTER_NAME(id, name) name,
static const char *const counter_names[COUNTER_COUNT] = {COUNTERS(COUNTER_NAME)};

void dump_line(int fd, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    write_line(fd, "", format, arguments);
    va_end(arguments);
}

const char *dump_waits_for(const struct future *future)
{
    if (future->phase == FUTURE_CLAIMED)
        return "its turn in a group";
    return future->reason ? future->reason : future->operation->waits_for;
}

void dump_futures(leat_loop *loop, int fd)
{
    const struct table *futures = loop_futures(loop);
    uint32_t count = 0;
    char what[200];

    dump_line(fd, "pending futures: %zu", leat_pending(loop));
    for (uint32_t slot = 0; slot < futures->size; slot++) {
        const struct future *future = table_get(futures, slot);
        if (!future || count++ >= DUMP_LIMIT)
            continue;
        future_describe(future, what, sizeof what);
        dump_line(fd, "  %p %s: waits for %s%s", (const void *)future, what, dump_waits_for(future),
                  future->cancel_status ? "; a cancel was requested" : "");
    }
    if (count > DUMP_LIMIT)
        dump_line(fd, "  and %" PRIu32 " more", count - DUMP_LIMIT);
    dump_line(fd, "continuations ready to run: %zu", loop->ready.count);
}

void dump_counters(const leat_loop *loop, int fd)
{
    dump_line(fd, "counters:");
    for (int i = 0; i < COUNTER_COUNT; i++)
        dump_line(fd, "  %-26s %" PRIu64 "", counter_names[i], loop->counters[i]);
}

int leat_counter(leat_loop *loop, const char *name, uint64_t *value)
{
    int status = loop_check_holder(loop, "leat_counter");

    if (status < 0)
        return status;
    if (!name || !value)
        return error_set(-EINVAL, "leat_counter: the name or the value is NULL");
    for (int i = 0; i < COUNTER_COUNT; i++) {
        if (strcmp(name, counter_names[i]) == 0) {
            *value = loop->counters[i];
            return 0;
        }
    }
    return error_set(-ENOENT, "leat_counter: there is no counter %.100s; leat_dump lists them",
                     name);
}
