/* Reporting the first failure of a job. */
#include "tests/support/check.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "tests/support/stage.h"

/* A thread cannot be unwound, so it stays where it is until the test's process ends. */
static _Noreturn void conclude(enum verdict verdict, const char *message)
{
    int undecided = UNDECIDED;

    if (!stage && !criterion_current_test) { /* a program that is a rank of leat-run's */
        fprintf(stderr, "%s\n", message);
        _exit(EXIT_FAILURE);
    }
    if (!stage) {
        if (verdict == SKIPPED)
            cr_skip_test("%s", message);
        cr_assert_fail("%s", message);
        abort();
    }
    if (atomic_compare_exchange_strong(&stage->verdict, &undecided, BEING_WRITTEN)) {
        snprintf(stage->message, sizeof stage->message, "%s", message);
        stage->verdict = verdict;
        stage_signal();
    }
    for (;;)
        pause();
}

void check_context(const char *format, ...)
{
    va_list arguments;

    if (!own_seat)
        return;
    va_start(arguments, format);
    vsnprintf(own_seat->context, sizeof own_seat->context, format, arguments);
    va_end(arguments);
}

void check_skip(const char *reason)
{
    conclude(SKIPPED, reason);
}

void check_reach(const char *place)
{
    if (own_seat)
        atomic_store_explicit(&own_seat->place, place, memory_order_relaxed);
}

void check_fail(const char *place, const char *format, ...)
{
    char what[768], message[sizeof stage->message];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(what, sizeof what, format, arguments);
    va_end(arguments);
    snprintf(message, sizeof message, "%s: actor %d [%s]: %s (last error: %s)", place,
             own_seat ? (int)(own_seat - stage->seats) : -1, own_seat ? own_seat->context : "",
             what, leat_last_error());
    conclude(FAILED, message);
}

void check_in(const char *place, const char *text, int64_t actual, int64_t low, int64_t high)
{
    if (actual < low)
        check_fail(place, "%s is %" PRId64 ", expected %s%" PRId64, text, actual,
                   low == high ? "" : "at least ", low);
    if (actual > high)
        check_fail(place, "%s is %" PRId64 ", expected %s%" PRId64, text, actual,
                   low == high ? "" : "at most ", high);
}

void check_equal(const char *place, const char *text, int64_t actual, int64_t expected)
{
    check_in(place, text, actual, expected, expected);
}

void check_error(const char *place, const char *text)
{
    if (!strstr(leat_last_error(), text))
        check_fail(place, "the last error does not say \"%s\"", text);
}
