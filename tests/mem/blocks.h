/* Blocks of pool memory that show when something else has written to them. */
#ifndef LEAT_TESTS_MEM_BLOCKS_H
#define LEAT_TESTS_MEM_BLOCKS_H

#include "tests/runtime/fixture.h"

struct block {
    unsigned char *data;
    size_t size;
    unsigned char mark;
};

/* Blocks are 64-aligned, so two that overlap share a marked byte. */
static inline struct block take_block(leat_loop *from, size_t size, unsigned char mark)
{
    struct block block = {leat_alloc(from, size, LEAT_HOST), size, mark};

    require(block.data);
    require_eq((uintptr_t)block.data % 64, 0);
    for (size_t i = 0; i < size; i += 64)
        block.data[i] = mark;
    if (size)
        block.data[size - 1] = mark;
    return block;
}

static inline void return_block(struct block *block)
{
    for (size_t i = 0; i < block->size; i += 64)
        require_eq(block->data[i], block->mark);
    if (block->size)
        require_eq(block->data[block->size - 1], block->mark);
    leat_free(block->data);
    *block = (struct block){0};
}

/* Every order of magnitude up to 2^bits is as likely as any other. */
static inline size_t random_size(uint64_t *state, unsigned bits)
{
    return random_below(state, UINT64_C(2) << random_below(state, bits));
}

#endif
