/* The two ways in which events reach a loop: sources, polled in every round, and descriptors, which
 * are looked at only now and then while spinning but wake a sleeping loop at once. */
#ifndef LEAT_RUNTIME_SOURCE_H
#define LEAT_RUNTIME_SOURCE_H

#include "leat.h"
#include "runtime/compiler.h"

struct source;

struct source_ops {
    bool is_light; /* its poll runs no users' code, and so may run on a coroutine's stack */
    /* Handles at most `budget` events and returns how many. With none, it only reads memory. */
    int (*poll)(struct source *source, int budget);
    /* Makes the next event fire a watched descriptor. False if there is an event already. */
    bool (*arm)(struct source *source);
    /* Optional. Follows arming, whatever came of it, before the next poll. */
    void (*disarm)(struct source *source);
    /* Optional. The holder is about to give up the loop. */
    void (*leave)(struct source *source);
    /* Optional. Called for a source that is still there when its loop is destroyed. */
    void (*destroy)(struct source *source);
};

struct source {
    const struct source_ops *ops;
    struct source *next;
    struct source *next_alert; /* the next that is not resting */
    bool resting;
};

void source_add(leat_loop *loop, struct source *source, const struct source_ops *ops);

/* The loop's first source of that kind, or NULL. */
struct source *source_find(const leat_loop *loop, const struct source_ops *ops);

/* A source that is removed during a round may be polled once more in that round. */
void source_remove(leat_loop *loop, struct source *source);

/* A resting source is polled only in every few dozen rounds, and whenever descriptors are looked
 * at. So one that is seldom used does not slow the others. */
void source_rest(leat_loop *loop, struct source *source, bool resting);

/* `ready` runs while the descriptor is readable or hung up. */
struct watch {
    void (*ready)(struct watch *watch);
};

/* With a NULL watch, the descriptor only ends sleep. */
int watch_add(leat_loop *loop, int fd, struct watch *watch);
/* The same, but `ready` also runs while it is writable. */
int watch_add_writable(leat_loop *loop, int fd, struct watch *watch);
/* Takes that back. It allocates nothing, and so cannot fail. */
void watch_input_only(leat_loop *loop, int fd, struct watch *watch);
/* The watch does not run again, even if it was due in this round, and may be freed. */
void watch_remove(leat_loop *loop, int fd, const struct watch *watch);

/* Runs the watches that are ready now, and returns how many. */
int watch_poll(leat_loop *loop);

#endif
