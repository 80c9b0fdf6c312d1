/* What a test can ask of the double of libibverbs and libmlx5, and learn from it.
 *
 * The process that loads the double makes a fabric, which its descendants share. A program that is
 * not linked with the double gets it by LD_PRELOAD. A breach of the manual's rules aborts, with a
 * line on standard error that starts with "fake verbs:". */
#ifndef LEAT_TESTS_NET_FAKE_VERBS_H
#define LEAT_TESTS_NET_FAKE_VERBS_H

#include <infiniband/verbs.h>
#include <stdbool.h>

enum { FAKE_MAX_DEVICES = 4 };

/* The adapters as this process sees them. Set it before opening one; children inherit it. */
struct fake_verbs_model {
    int devices;         /* fake0 and so on: 2, or FAKE_VERBS_DEVICES */
    bool ethernet;       /* RoCE in place of InfiniBand: FAKE_VERBS_ETHERNET=1 */
    bool foreign;        /* not mlx5, and so without DC */
    bool no_paging;      /* no on-demand paging */
    bool no_dc_paging;   /* on-demand paging for RC alone */
    bool no_dmabuf;      /* ibv_reg_dmabuf_mr is not supported */
    bool few_keys;       /* a new region takes the first free slot, which has only four keys */
    size_t locked_limit; /* bytes that may be pinned; 0 for any number */
    uint32_t max_message;
    enum ibv_mtu mtu;
    bool peer_memory;       /* a module lets ibv_reg_mr take the CUDA double's device memory */
    const char *unpinnable; /* to pin this byte is a breach */
    /* Asked at each call that fake_verbs_refuse could name. Returns 0, or the errno to fail with.
     */
    int (*judge)(const char *call);
};

extern struct fake_verbs_model fake_verbs_model;

/* Of this process. */
struct fake_verbs_counts {
    uint64_t queue_pairs, regions, address_handles, pinned_bytes; /* at the moment */
    uint64_t queue_pairs_made, resets;
    uint64_t pins, on_demand_regions, dmabuf_regions, peer_regions, prefetches;
    uint64_t not_ready;                    /* its sends that found no receive posted */
    uint64_t rdma_bytes[FAKE_MAX_DEVICES]; /* that its reads and writes have moved */
};

struct fake_verbs_counts fake_verbs_count(void);

/* Fails one of the requests of this process. */
struct fake_verbs_fault {
    enum ibv_wc_status status;
    bool rdma;  /* a read or a write; otherwise a send */
    int spared; /* so many such requests succeed first */
};

void fake_verbs_inject(struct fake_verbs_fault fault);
/* After `spared` more successes, the call of that name fails once with that errno. It is one that
 * makes an object, or ibv_modify_qp. Returns whether the refusal that this replaces was still to
 * come. */
bool fake_verbs_refuse(const char *call, int spared, int error);
/* While it is held, requests to this process wait, as if for a very slow link. */
void fake_verbs_hold(bool held);
/* Of this process alone, as if it had a host of its own. */
void fake_verbs_set_port(int device, bool up);

#endif
