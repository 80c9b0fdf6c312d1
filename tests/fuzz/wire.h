/* A transport whose other end is the fuzzer. */
#ifndef LEAT_TESTS_FUZZ_WIRE_H
#define LEAT_TESTS_FUZZ_WIRE_H

#include "net/endpoint.h"

enum { OFFERS_VIEW = 1, OFFERS_COPY = 2, OFFERS_RDMA = 4, WIRE_NUMBERS = 8, WIRE_POSTS = 64 };

extern struct wire {
    struct link link;
    bool connected, full;
    uint64_t numbers[WIRE_NUMBERS]; /* of the transfers that frames have named lately */
    unsigned number_count;
    struct rdma *posts[WIRE_POSTS];
    unsigned post_count;
} wire;

/* As if that peer had dialled. */
void wire_connect(leat_loop *loop, int peer, unsigned offers);

/* Ends the oldest RDMA, if there is one. */
bool wire_complete(int status);

#endif
