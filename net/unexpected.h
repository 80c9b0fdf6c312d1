/* Messages that arrived before a receive for them, and what they cost their sender. */
#ifndef LEAT_NET_UNEXPECTED_H
#define LEAT_NET_UNEXPECTED_H

#include "net/rendezvous.h"

struct unexpected {
    struct match_message match;
    struct endpoint *endpoint;
    uint8_t lane;
    bool announced;
    struct announcement announcement; /* of a whole message, only its length and number */
    struct list announcement_node;
    char bytes[]; /* the message, or the announcement's grant */
};

static inline const struct grant *unexpected_grant(const struct unexpected *message)
{
    return (const struct grant *)message->bytes;
}

/* These two fail the endpoint if they cannot store it. */
void unexpected_store(struct endpoint *endpoint, struct frame frame, uint32_t number,
                      const void *bytes);
void unexpected_store_announcement(struct endpoint *endpoint, struct frame frame,
                                   const struct announcement *announcement,
                                   const struct grant *grant);

/* Forgets it, and lets its sender have the credit back. */
void unexpected_drop(struct unexpected *message);

/* The stored announcement of that transfer, or NULL. */
struct unexpected *unexpected_find(const struct endpoint *endpoint, uint64_t transfer);

/* For a failed peer. An announcement stays only to mark the gap before a whole message, which would
 * otherwise be received in its place. */
void unexpected_drop_announcements(struct endpoint *endpoint);
void unexpected_dump(const struct net *net, int fd);

#endif
