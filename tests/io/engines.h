/* Tests that run once on io_uring and once on libuv, and the descriptors that they use. */
#ifndef LEAT_TESTS_IO_ENGINES_H
#define LEAT_TESTS_IO_ENGINES_H

#include <fcntl.h>
#include <unistd.h>

#include "tests/runtime/fixture.h"

/* The setting in use. */
extern const char *engine;

/* Runs the body in a world of two loops, or skips it where io_uring is asked for and denied. */
void with_engine(const char *setting, void (*body)(void));

#define EngineTest(suite, name)                              \
    static void suite##_##name##_body(void);                 \
    Test(suite, name##_on_uring)                             \
    {                                                        \
        with_engine("LEAT_IO=uring", suite##_##name##_body); \
    }                                                        \
    Test(suite, name##_on_uv)                                \
    {                                                        \
        with_engine("LEAT_IO=uv", suite##_##name##_body);    \
    }                                                        \
    static void suite##_##name##_body(void)

/* Bytes that differ from place to place, valid for the rest of the test. */
enum { PATTERN_SIZE = 4 * 1024 * 1024 };
const char *pattern(void);

/* A nameless file in the working directory, holding that much of the pattern, at position 0. */
int new_file(size_t length);
/* The same file again, with other flags. */
int reopen(int fd, int flags);
/* Drops it from the page cache, so that a read has to wait. */
void evict(int fd);

struct stream {
    int in, out;
};

enum stream_kind { PIPE, NAMED_PIPE, SOCKET, TERMINAL, STREAM_KINDS };
struct stream new_stream(enum stream_kind kind);
void close_stream(struct stream stream);
/* Writes until it would block, and returns how much that took. */
size_t fill_up(int fd);

/* Awaits, and gives the length or the failure. */
int64_t outcome(leat_future *f);
int64_t read_now(int fd, void *data, size_t length, int64_t offset);
int64_t write_now(int fd, const void *data, size_t length, int64_t offset);

/* On a loop that is never idle, lets the future wait long and then calls `release`. In one of many
 * tries it must end before the loop next looks at its descriptors. */
void require_end_between_ticks(leat_future *f, void (*release)(void *arg), void *arg);

/* Keeps every thread of libuv's pool busy between the two calls. */
void occupy_pool(void);
void free_pool(void);

#endif
