/* Matching as plainly as it can be said: two lists, searched from the oldest entry. */
#ifndef LEAT_TESTS_NET_REFERENCE_H
#define LEAT_TESTS_NET_REFERENCE_H

#include <stdbool.h>
#include <stdint.h>

enum { REFERENCE_ENTRIES = 1024, NO_ENTRY = -1 };

/* A request, or a message, which has no use for the mask. */
struct envelope {
    int peer;
    uint64_t tag, mask;
    bool waiting;
};

/* Entries are never reused, so an index gives both identity and age. */
struct envelopes {
    struct envelope at[REFERENCE_ENTRIES];
    int count;
};

int reference_add(struct envelopes *list, struct envelope envelope);
int reference_find_request(const struct envelopes *requests, const struct envelope *message);
int reference_find_message(const struct envelopes *messages, const struct envelope *request);
/* A random entry that is waiting, or NO_ENTRY. */
int reference_pick(const struct envelopes *list, uint64_t *random);

/* From a space small enough that matches are common. The top bit is never set. */
uint64_t reference_tag(uint64_t *random);
/* One of the first `variety` masks, of 16. The top bit is always set. */
uint64_t reference_mask(uint64_t *random, unsigned variety);

#endif
