/* The monotonic clock, in nanoseconds. */
#ifndef LEAT_RUNTIME_CLOCK_H
#define LEAT_RUNTIME_CLOCK_H

#include <stdint.h>
#include <time.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)
#define NEVER INT64_MAX

static inline int64_t clock_read(clockid_t clock)
{
    struct timespec time;

    clock_gettime(clock, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static inline int64_t clock_now(void)
{
    return clock_read(CLOCK_MONOTONIC);
}

/* The time of the last kernel tick. Reading it only reads memory. */
static inline int64_t clock_coarse(void)
{
    return clock_read(CLOCK_MONOTONIC_COARSE);
}

/* The deadline `delay` from now. A negative delay has run out already. */
static inline int64_t clock_after(int64_t delay)
{
    if (delay == NEVER)
        return NEVER;
    int64_t now = clock_now();
    if (delay <= 0)
        return now;
    return delay < NEVER - now ? now + delay : NEVER;
}

static inline struct timespec clock_timespec(int64_t time)
{
    return (struct timespec){.tv_sec = time / SECOND, .tv_nsec = time % SECOND};
}

#endif
