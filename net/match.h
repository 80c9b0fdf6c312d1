/* Tag matching, with nothing else in it.
 *
 * A pattern is a mask together with whether the peer is named. Each of the first few patterns has
 * hash tables of its own, for its requests and for all stored messages as that pattern sees them.
 * Further patterns share a list. Invariant: no posted request matches a stored message. */
#ifndef LEAT_NET_MATCH_H
#define LEAT_NET_MATCH_H

#include "net/queues.h"

enum { MATCH_PATTERNS = 6, MATCH_UNHASHED = MATCH_PATTERNS };

struct match_request {
    uint64_t tag, mask;
    int32_t peer; /* or LEAT_ANY_PEER */
    uint32_t pattern;
    uint64_t order;
    struct list node;
};

struct match_message {
    uint64_t tag;
    int32_t peer;
    struct list arrival;
    struct list nodes[MATCH_PATTERNS];
};

struct match_pattern {
    uint64_t mask;
    int32_t wildcard; /* all ones, as LEAT_ANY_PEER is, or 0: to be ORed into a peer */
    struct queues requests, messages;
};

struct matcher {
    unsigned pattern_count;
    uint64_t order;
    struct list unhashed; /* requests, in the order posted */
    struct list arrivals; /* messages, in the order stored */
    struct match_pattern patterns[MATCH_PATTERNS];
};

void match_init(struct matcher *matcher);
void match_destroy(struct matcher *matcher);

/* The oldest stored message that the request matches, or NULL. */
struct match_message *match_find_message(struct matcher *matcher, struct match_request *request);

/* Directly after match_find_message found none. False when memory is out. */
bool match_post(struct matcher *matcher, struct match_request *request);
void match_unpost(struct matcher *matcher, struct match_request *request);

/* The oldest posted request that such a message matches, or NULL. */
struct match_request *match_find_request(const struct matcher *matcher, int peer, uint64_t tag);

/* False when memory is out. */
bool match_store(struct matcher *matcher, struct match_message *message);
void match_unstore(struct matcher *matcher, struct match_message *message);

#endif
