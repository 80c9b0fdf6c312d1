/* Assertions that work on any process, thread or coroutine of a job, which Criterion's do not.
 * Outside a job they are Criterion's. */
#ifndef LEAT_TESTS_SUPPORT_CHECK_H
#define LEAT_TESTS_SUPPORT_CHECK_H

#include <stdint.h>

#define CHECK_TEXT(number) #number
#define CHECK_PLACE(line) __FILE__ ":" CHECK_TEXT(line)
#define HERE CHECK_PLACE(__LINE__)

/* Each notes its place before it evaluates anything, so that a hang is reported with a line. */
#define CHECK(condition) \
    (check_reach(HERE), (condition) ? (void)0 : check_fail(HERE, "%s is false", #condition))
#define CHECK_EQ(actual, expected) \
    (check_reach(HERE), check_equal(HERE, #actual, (int64_t)(actual), (int64_t)(expected)))
#define CHECK_LE(actual, limit) CHECK_IN(actual, INT64_MIN, limit)
#define CHECK_GE(actual, limit) CHECK_IN(actual, limit, INT64_MAX)
#define CHECK_IN(actual, low, high) \
    (check_reach(HERE), check_in(HERE, #actual, (int64_t)(actual), (int64_t)(low), (int64_t)(high)))
#define CHECK_OK(status) CHECK_EQ(status, 0)
/* That leat_last_error contains the text. */
#define CHECK_ERROR(text) check_error(HERE, text)

/* What this thread is trying, such as a length or a seed. It is shown with a failure or a hang. */
__attribute__((format(printf, 1, 2))) void check_context(const char *format, ...);
/* Ends the job and skips the test. */
_Noreturn void check_skip(const char *reason);

void check_reach(const char *place);
__attribute__((format(printf, 2, 3))) _Noreturn void check_fail(const char *place,
                                                                const char *format, ...);
void check_equal(const char *place, const char *text, int64_t actual, int64_t expected);
void check_in(const char *place, const char *text, int64_t actual, int64_t low, int64_t high);
void check_error(const char *place, const char *text);

#endif
