/* One read, write or fsync of a file, made away from the loop: by io_uring, or on libuv's pool. */
#ifndef LEAT_RUNTIME_FILE_CALL_H
#define LEAT_RUNTIME_FILE_CALL_H

#include "runtime/thread_pool.h"
#include "runtime/uring.h"

enum file_verb { FILE_READ, FILE_WRITE, FILE_SYNC };

struct file_call {
    leat_loop *loop;
    enum file_verb verb;
    int fd;
    void *data;
    unsigned length; /* at most INT_MAX */
    int64_t offset;  /* -1: the descriptor's position */
    /* In a round of the loop, with a count or -errno. It may free the call or start it again. */
    void (*done)(struct file_call *call, int result);
    void *owner;

    /* Zero at the start. */
    const char *refusal; /* words for a failure that is not the file's, or NULL */
    bool on_pool;
    struct buffer_loan *loan; /* while the data lies in the ring's fixed buffer of this index */
    uint16_t buffer_index;
    union {
        struct uring_request request;
        struct work work;
    };
};

/* How a higher layer gives calls on the ring their fixed buffers. */
struct buffer_lender {
    /* Gives the call a loan or none, and then runs `resume`, at once or in a later round. */
    void (*lend)(struct file_call *call, void (*resume)(struct file_call *call));
    void (*take_back)(struct file_call *call);
};

/* It fails only for want of resources, and `done` then does not run. */
int file_call_start(struct file_call *call);

/* True if it will be done with -ECANCELED, having had no effect. */
bool file_call_cancel(struct file_call *call);

#endif
