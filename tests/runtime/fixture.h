/* A world of one rank for each test, and the small tools that the runtime and memory tests share.
 */
#ifndef LEAT_TESTS_RUNTIME_FIXTURE_H
#define LEAT_TESTS_RUNTIME_FIXTURE_H

#include <criterion/criterion.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "leat.h"

#define US INT64_C(1000)
#define MS INT64_C(1000000)
#define HOUR (3600000 * MS)
#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define NUMBER(value) ((void *)(intptr_t)(value))

/* The members and the count of a group, alive until the end of the enclosing block. */
#define MEMBERS(...) (leat_future *[]){__VA_ARGS__}, LENGTH(((leat_future *[]){__VA_ARGS__}))

/* ---- Checks. Unlike cr_assert, which jumps, they may fail on any thread and any stack. ---- */

#define require(condition) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, "%s", #condition))
#define require_eq(actual, expected) \
    check_equal(__FILE__, __LINE__, #actual, (int64_t)(actual), (int64_t)(expected))
#define require_text(actual, expected) check_text(__FILE__, __LINE__, actual, expected)
#define require_in(text, part) check_part(__FILE__, __LINE__, text, part)
#define require_error(part) require_in(leat_last_error(), part)

_Noreturn void fail_at(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void check_equal(const char *file, int line, const char *what, int64_t actual, int64_t expected);
void check_text(const char *file, int line, const char *actual, const char *expected);
void check_part(const char *file, int line, const char *text, const char *part);

/* Adds to the message of any later failure, such as the seed in use. */
void set_context(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* ---- The world ---- */

struct shape {
    int loops;
    const char *setting;
};

extern leat_world *world;
extern leat_loop *loop;  /* loop 0, held by the test's thread */
extern leat_loop *spare; /* loop 1, unheld, if there is one */

void open_world(struct shape shape);
void close_world(void); /* requires that nothing is pending */

/* A test inside a world; further arguments initialize its shape. The world is not closed in a
 * .fini, where Criterion would not count a failure. */
#define WorldTest(suite, name, ...)              \
    static void suite##_##name##_body(void);     \
    Test(suite, name)                            \
    {                                            \
        open_world((struct shape){__VA_ARGS__}); \
        suite##_##name##_body();                 \
        close_world();                           \
    }                                            \
    static void suite##_##name##_body(void)

/* ---- Futures, on `loop` ---- */

int run(leat_future *f); /* submits and awaits */
void settle(void);       /* polls until a round does nothing */
int poll_until_done(leat_future *f);
uint64_t counter(const char *name);

leat_future *call_returning(leat_future *f, int result); /* prepared */
leat_future *new_promise(leat_future *f);                /* submitted */

struct tally {
    int calls, status;
};

leat_future *tallied(leat_future *f, struct tally *tally);

/* The letters noted so far, which show the order of events. */
extern char trace[256];
void note(char letter);
leat_future *then_note(leat_future *f, char letter);
leat_future *call_noting(leat_future *f, char letter);

int await_body(leat_loop *own, void *future);
void stop_loop(leat_future *f, void *stopped);

/* ---- Surroundings ---- */

int64_t now(void);
void nap(int64_t time);

/* Long enough for another thread to reach its sleep. No test's verdict depends on that. */
void let_others_sleep(void);

pthread_t start_thread(void (*body)(void *arg), void *arg);
void join(pthread_t thread);
void on_another_thread(void (*body)(void *arg), void *arg);

/* Runs `body` in a forked child, and returns its exit status or the negated fatal signal. */
int in_child(void (*body)(void *arg), void *arg);

bool readable(int fd, int64_t patience);

/* What is written to standard error between the two calls. */
void capture_log(void);
const char *captured_log(void);

/* The same sequence for the same seed, on every machine. */
uint64_t random_below(uint64_t *state, uint64_t limit);

#endif
