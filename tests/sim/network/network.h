/* The simulated transport. Its fabrics each offer what one real transport does. */
#ifndef LEAT_TESTS_SIM_NETWORK_H
#define LEAT_TESTS_SIM_NETWORK_H

#include "net/net.h"

enum fabric {
    FABRIC_FRAMES, /* nothing that is optional */
    FABRIC_STREAM, /* as TCP: frames are held, lent, written in part and landed in pieces */
    FABRIC_RING,   /* as shm: real rings, with views, copies and tickets */
    FABRIC_DIRECT, /* the same, but its frames take time and find little room */
    FABRIC_RDMA,   /* as verbs */
    FABRICS
};

struct network {
    int ranks, loops, ranks_per_host;
    enum fabric near, far; /* within a host, and between hosts */
    int64_t latency, jitter;
    size_t room_bytes, room_frames; /* in flight on a link, each way */
    unsigned refusal_odds;          /* of whatever a transport may refuse */
    bool views, copies;             /* which direct access there is */

    /* Optional. A world has nothing pending any more, and its pools are about to go. */
    void (*on_close)(int rank);
    /* Optional. A frame has been delivered. */
    void (*on_delivery)(leat_loop *loop);
};

extern struct network network;
extern const char *const fabric_names[FABRICS];

/* Once `network` has been filled in. */
void network_build(void);

/* For each loop of the running process. */
void network_attach(struct net *net);

/* One latency, with its jitter. */
int64_t network_delay(void);

/* The rank's process has died, or its host has. */
void network_bury(int rank);

/* The link between two loops fails, now or when it is made. */
void network_cut(int peer, int other);

/* Lets devices reach a region through its keys, as a domain would. The result closes it again. */
uint32_t network_open_window(leat_region *region);
void network_close_window(uint32_t key);

#endif
