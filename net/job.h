/* What every loop of a world knows about the job. Fixed once init has returned, but for what a
 * directory learns. */
#ifndef LEAT_NET_JOB_H
#define LEAT_NET_JOB_H

#include "runtime/inbox.h"
#include "runtime/peer.h"

enum { WIRE_VERSION = 2, MAX_CONTACT_LENGTH = 4096 };

/* Who a rank is. */
struct identity {
    uint64_t host;       /* equal for ranks that share a kernel and a network namespace */
    uint64_t name;       /* random; its listeners are named after it */
    uint64_t token[2];   /* random, and known only to the job: whoever dials it must show it */
    uint64_t transports; /* the TRANSPORT_* bits that it has open */
};

/* How to reach a rank. */
struct address {
    struct identity identity;
    const uint8_t
        *contact; /* a section for each transport that listens; checked only when it is used */
    size_t contact_length;
};

/* In a contact, each section follows its transport's bit and its length, in two bytes. */
enum { SECTION_HEAD = 3 };

struct section {
    const uint8_t *start;
    size_t length;
};

/* A pure decoder. Empty if there is no such section, or no address. */
static inline struct section address_section(const struct address *address, unsigned bit)
{
    for (size_t at = 0; address && at + SECTION_HEAD <= address->contact_length;) {
        const uint8_t *head = address->contact + at;
        size_t length = head[1] + 256U * head[2];
        at += SECTION_HEAD + length;
        if (head[0] == bit && at <= address->contact_length)
            return (struct section){head + SECTION_HEAD, length};
    }
    return (struct section){0};
}

/* One loop's request for an address. */
struct lookup {
    int rank;
    struct inbox *inbox;
    struct task task; /* the directory posts it, once and from any thread, after setting the rest */
    int status;       /* 0: `find` now has the address */
    const char *cause; /* otherwise static text that says why not */
    void *record;      /* the directory's */
};

/* Addresses that are fetched on demand. Any thread may call these, and none of them blocks. */
struct directory {
    /* NULL until it has been fetched. Afterwards it is valid for as long as the directory. */
    const struct address *(*find)(struct directory *directory, int rank);
    /* On failure it will post nothing. The loop keeps the time, and withdraws what takes longer
     * than LEAT_ADDRESS_TIMEOUT. */
    int (*fetch)(struct directory *directory, struct lookup *lookup);
    /* False if it has been posted. Either way, the directory is done with it and with its inbox. */
    bool (*withdraw)(struct directory *directory, struct lookup *lookup);
    /* At finalize, when no lookup is waiting. This one may block. */
    void (*close)(struct directory *directory);
};

struct job {
    int rank, ranks, loops;
    bool one_host;
    uint64_t unexpected_limit, announce_limit;
    struct address self;
    struct address *addresses;   /* by rank, unless there is a directory */
    struct directory *directory; /* never asked about this rank */
};

static inline bool job_has_peer(const struct job *job, int peer)
{
    return peer >= 0 && peer_rank(peer) < job->ranks && peer_loop(peer) < job->loops;
}

/* NULL if it has yet to be fetched. */
static inline const struct address *job_address(const struct job *job, int peer)
{
    if (peer_rank(peer) == job->rank)
        return &job->self;
    return job->directory ? job->directory->find(job->directory, peer_rank(peer))
                          : &job->addresses[peer_rank(peer)];
}

static inline bool job_admits(const struct job *job, const uint64_t token[2])
{
    const uint64_t *own = job->self.identity.token;

    return ((token[0] ^ own[0]) | (token[1] ^ own[1])) == 0;
}

#endif
