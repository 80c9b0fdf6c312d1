/* Memory for a body, and contents that show a stale, shifted or missing byte. */
#ifndef LEAT_TESTS_SUPPORT_BUFFERS_H
#define LEAT_TESTS_SUPPORT_BUFFERS_H

#include "tests/support/job.h"

enum home { HEAP, POOL, HOMES };
enum { BLANK = 0xa5 };

/* Lengths that go inline; eagerly; eagerly over TCP, and elsewhere by a rendezvous of one chunk; by
 * a rendezvous everywhere; and by one of many chunks. */
enum { TINY = 24, MEDIUM = 3000, WIDE = 50000, LONG = 135000, HUGE = 1100000 };
static const size_t protocol_lengths[] = {TINY, MEDIUM, WIDE, LONG, HUGE};

/* Zeroed, and valid until after finalize, so that a future in it may be left pending. */
void *borrow(struct actor *me, size_t size);
/* Pool memory is valid until finalize. */
char *buffer_in(struct actor *me, enum home home, size_t size);
void return_loans(struct actor *me);

/* The bytes for one seed are the same at each offset, whatever the length. */
void *fill(void *data, size_t length, uint64_t seed);
bool holds(const void *data, size_t length, uint64_t seed);
void *blank(void *data, size_t length);
bool is_blank(const void *data, size_t length);

/* Sends, or receives and checks, a message that is filled from its tag. */
void send_filled(struct actor *me, int peer, uint64_t tag, size_t length);
void recv_filled(struct actor *me, int peer, uint64_t tag, size_t length);

/* Actor `owner` registers its `data`, and every actor gets the key. NULL on the others. */
leat_region *expose(struct actor *me, int owner, void *data, size_t length, unsigned access,
                    leat_key *key);

/* For two ranks: messages both ways, then a get and a put, from heap and from pool memory. */
void use_everything(struct actor *me);

/* With a callback, so that a second completion would show. */
struct counted {
    leat_future future;
    int completions;
};
void submit_counted(struct actor *me, struct counted *counted);
/* Polls until it has completed, and returns its status. */
int await_counted(struct actor *me, struct counted *counted);

#endif
