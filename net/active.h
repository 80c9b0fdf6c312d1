/* The receiving end of active messages. They travel in a lane of their own, tagged with their
 * handler's number, and are stored like any message that has no receive. */
#ifndef LEAT_NET_ACTIVE_H
#define LEAT_NET_ACTIVE_H

#include "net/queues.h"
#include "runtime/source.h"

enum { HANDLERS = 256 };

struct endpoint;

struct handler {
    leat_handler *function;
    void *arg;
    struct list waiting; /* mailboxes, while there is no function */
};

struct active {
    struct source source;     /* added when the first handler is set */
    struct list ready;        /* mailboxes that the source will serve */
    struct queues mailboxes;  /* by sender and handler */
    struct handler *handlers; /* made on first use */
    size_t claimed;           /* bytes of buffers that were made for an announced length */
};

void active_init(struct active *active);
void active_destroy(struct active *active, leat_loop *loop);

/* A message has been stored. It runs no handler, and fails the endpoint if it cannot cope. */
void active_on_stored(struct endpoint *endpoint, uint64_t handler);

/* Warns of the messages that wait for a handler to be set. `fate` ends each line. */
void active_warn_of_unset(const struct active *active, const leat_loop *loop, const char *fate);

#endif
