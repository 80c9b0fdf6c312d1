/* What the two ends of a line tell each other first, and which rails they then pair. Both ends come
 * to the same pairs, so there is nothing to negotiate. These functions are pure. */
#ifndef LEAT_NET_VERBS_OFFER_H
#define LEAT_NET_VERBS_OFFER_H

#include "mem/place.h"
#include "runtime/interface_list.h"

enum { OFFER_GIDS = 8, SHORTEST_CONTROL = 64, SHORTEST_EAGER = 1024 };

/* The two pools of receive buffers. */
enum pool_id { POOL_CONTROL, POOL_EAGER, POOLS };

enum gid_type { GID_INFINIBAND, GID_ROCE_V1, GID_ROCE_V2 };

struct gid {
    uint8_t raw[16];
    uint8_t type;
    uint8_t prefix; /* how many of those bits name the subnet */
    uint16_t index; /* in its owner's table */
};

struct rail_offer {
    uint8_t number; /* its place in a window's keys */
    uint8_t mtu;    /* an ibv_mtu */
    uint8_t reads;  /* that it serves at once */
    uint8_t gid_count;
    uint8_t needs_grh;
    uint8_t unused;
    uint16_t lid;
    uint32_t rate; /* in Gbit/s */
    /* A byte to read after a write, which pushes that through to memory. */
    uint32_t fence_key;
    uint64_t fence_address;
    struct gid gids[OFFER_GIDS];
};

struct offer {
    uint32_t mode;
    uint32_t link;         /* for the packets that come to the sender */
    uint32_t sizes[POOLS]; /* of its receive buffers */
    uint64_t rail_count;
    struct rail_offer rails[MAX_RAILS]; /* nearest first */
};

struct pairing {
    const struct rail_offer *mine, *theirs;
    const struct gid *my_gid, *their_gid;
};

bool offer_is_sound(const struct offer *offer);

/* Returns how many pairs there are. The first carries messages. Exactly one end `leads`, and its
 * order of rails decides between pairs that are as good. */
int offer_pair(const struct offer *mine, const struct offer *theirs, bool leads,
               struct pairing pairs[MAX_RAILS]);

/* As IPv4 if it is that in IPv6 form. */
struct ip gid_ip(const struct gid *gid);
bool gid_is_link_local(const struct gid *gid);
bool gids_share_subnet(const struct gid *a, const struct gid *b);

#endif
