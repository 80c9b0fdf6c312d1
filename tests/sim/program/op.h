/* A future and its record. Whatever the operation, this checks that it ends once, with a status for
 * which there is a reason, and that nothing touches it or its buffer afterwards. */
#ifndef LEAT_TESTS_SIM_OP_H
#define LEAT_TESTS_SIM_OP_H

#include <errno.h>

#include "tests/sim/program/job.h"

struct op;

struct op_type {
    const char *name;
    bool cancels_cleanly; /* leat_cancel's answer is a promise */
    /* Optional. Whether a status of the operation's own is right. */
    bool (*admits)(const struct op *op, int status);
    /* Optional. Checks its effect, and returns how many bytes of its buffer it may have used. */
    size_t (*on_end)(struct op *op);
    /* Optional. Whether it may be pending with the job at rest, uncancelled and its peer there. */
    bool (*may_wait)(const struct op *op);
};

enum group_rule { GROUP_ALL, GROUP_CHAIN, GROUP_RACE, GROUP_COROUTINE };

struct op {
    leat_future future;
    const struct op_type *type;
    unsigned number;
    struct actor *actor;
    struct actor *partner; /* NULL for none, or any */
    struct payload payload;
    struct list node, watched_node, type_node;

    uint64_t submitted, cancelled, ended; /* stamps, or 0 */
    int status;
    int cancel_answer;
    int64_t deadline; /* the earliest at which it may time out, or 0 */
    int64_t end_time;
    bool has_callback, awaited, wiped;
    void (*then)(struct op *op); /* optional; runs in its callback */

    struct op *group, *before; /* the second is the member before it, in a chain */
    enum group_rule rule;
    bool decided; /* a race or a chain that will cancel the rest of its members */

    void *own; /* its type's */
};

/* With a callback, on the running process. */
struct op *op_create(struct actor *actor, const struct op_type *type, size_t own_size);

/* A buffer of a random kind, and perhaps shape. */
void op_make_payload(struct op *op, size_t length, bool may_shape);
/* After preparing: a callback or not, and what the buffer needs. */
void op_refine(struct op *op);
void op_maybe_time_out(struct op *op);

/* Around a submit. A group's members get both as well. */
void op_will_submit(struct op *op);
void op_did_submit(struct op *op);
void op_submit(struct op *op);
void op_cancel(struct op *op);

/* Whether it started when it was submitted, as all but the later members of a chain do. */
bool op_is_in_order(const struct op *op);
bool op_has_started(const struct op *op);
/* Whether a cancel or a timeout of its own or of its group's may have reached it. */
bool op_may_be_cancelled(const struct op *op);

static inline bool op_was_cancelled(const struct op *op)
{
    return op->ended && (op->status == -ECANCELED || op->status == -ETIMEDOUT);
}

/* Notices the ends of the actor's futures that have no callback. */
void ops_reap(struct actor *actor);
/* With the job at rest. */
void ops_check_waiting(const struct actor *actor);
void ops_check_untouched(const struct actor *actor);
/* How many pool blocks they hold. */
size_t ops_in_pool(const struct actor *actor);
/* By their own process: frees the pool blocks of those that have ended. */
void ops_free_payloads(const struct actor *actor);

#define OP_FORMAT "%s %u"
#define OP_NAME(op) (op)->type->name, (op)->number

#endif
