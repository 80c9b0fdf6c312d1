/* Kernels run from the very PTX that a GPU would compile, one thread after another. That suits
 * kernels whose threads do not cooperate; shared memory, barriers and calls are breaches. */
#ifndef LEAT_TESTS_GPU_DOUBLE_PTX_H
#define LEAT_TESTS_GPU_DOUBLE_PTX_H

#include "tests/gpu/double/call.h"

enum { MAX_OPERANDS = 5, MAX_PARAMETERS = 32, OWN_BYTES = 8192 };
/* A thread's parameters, then its local memory, are at this address. */
#define OWN_BASE (UINT64_C(1) << 62)

/* clang-format off */
#define OPERATIONS(X) \
    X(mov) X(cvta) X(cvt) X(ld) X(st) X(setp) X(selp) X(bra) X(ret) X(exit) X(trap) X(membar) \
    X(fence) X(nanosleep) X(add) X(sub) X(mul) X(mad) X(fma) X(div) X(rem) X(rcp) X(sqrt) X(neg) \
    X(abs) X(min) X(max) X(and) X(or) X(xor) X(not) X(shl) X(shr) X(bfe) X(bfi) X(exch) X(atom) \
    X(red)
/* clang-format on */
#define AS_ENUMERATOR(name) OP_##name,
enum operation { OPERATIONS(AS_ENUMERATOR) };

enum { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

/* The first slots: three each of the indices, then the clock, then a predicate that is true. */
enum { TID = 0, NTID = 3, CTAID = 6, NCTAID = 9, CLOCK = 12, ALWAYS, FIRST_FREE_SLOT };

struct type {
    char class; /* 'u', 's' or 'f' */
    unsigned char bits;
};

/* Registers, constants, labels and variables are all slots, which differ in their first value. */
struct instruction {
    enum operation operation, combination; /* the second is what an atomic does */
    struct type type, source;              /* the second is what a conversion reads */
    bool high, wide, negated;
    char rounding;     /* to a whole number: 'n', 'z', 'm' or 'p' */
    unsigned outcomes; /* of a comparison, that make it true */
    int guard, count, operands[MAX_OPERANDS];
    int vector, lanes; /* the operands between braces: the first, and how many */
    int base;          /* the address between brackets is this slot plus `offset` */
    int64_t offset;
};

struct kernel {
    struct instruction *code;
    int length;
    uint64_t *slots;
    int slot_count;
    struct {
        size_t offset, size;
    } parameters[MAX_PARAMETERS];
    int parameter_count;
    size_t own_bytes;
};

struct launch {
    const struct kernel *kernel;
    CUcontext context;
    unsigned grid[3], block[3];
    _Alignas(16) char own[OWN_BYTES];
};

/* False if the text has no entry of that name. */
bool ptx_parse(const char *text, const char *name, struct kernel *kernel);
/* Without the lock. */
CUresult ptx_run(struct launch *launch);

#endif
