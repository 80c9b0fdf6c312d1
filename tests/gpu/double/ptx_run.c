/* Runs a kernel's threads. A slot holds a value extended to 64 bits, and is cut to the type of the
 * instruction that reads it. Every access is checked, to the byte, against its allocation. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/gpu/double/engine.h"
#include "tests/gpu/double/memory.h"
#include "tests/gpu/double/ptx.h"

enum { MAX_BLOCKS = 64 };

struct machine {
    struct launch *launch;
    uint64_t *slots;
    struct block *blocks[MAX_BLOCKS]; /* those touched so far, which are kept */
    int block_count;
    CUresult fault;
};

static inline uint64_t cut(uint64_t value, struct type type)
{
    unsigned spare = (64U - type.bits) & 63;

    value <<= spare;
    return type.class == 's' ? (uint64_t)((int64_t)value >> spare) : value >> spare;
}

static double to_real(uint64_t value, struct type type)
{
    union {
        uint64_t bits;
        double wide;
        float narrow;
    } real = {value};

    return type.bits == 32 ? real.narrow : real.wide;
}

static uint64_t from_real(double value, struct type type)
{
    union {
        uint64_t bits;
        double wide;
        float narrow;
    } real = {0};

    if (type.bits == 32)
        real.narrow = (float)value;
    else
        real.wide = value;
    return real.bits;
}

/* ---- Memory ---- */

static char *fault(struct machine *m, CUresult error, uint64_t address)
{
    if (driver.verbose)
        fprintf(stderr, "CUDA double: a kernel faults at %#llx\n", (unsigned long long)address);
    m->fault = error;
    return NULL;
}

static char *reach(struct machine *m, uint64_t address, size_t size)
{
    if (address & (size - 1))
        return fault(m, CUDA_ERROR_MISALIGNED_ADDRESS, address);
    if (address - OWN_BASE < OWN_BYTES)
        return m->launch->own + (address - OWN_BASE);
    for (int i = 0; i < m->block_count; i++) {
        uint64_t offset = address - m->blocks[i]->address;
        if (offset < m->blocks[i]->size && size <= m->blocks[i]->size - offset)
            return m->blocks[i]->view + offset;
    }

    LOCKED;
    struct place place = place_for_device(m->launch->context, address, size);
    if (!place.block)
        return fault(m, CUDA_ERROR_ILLEGAL_ADDRESS, address);
    if (m->block_count == MAX_BLOCKS)
        breach("a kernel touches too many allocations for the double");
    m->blocks[m->block_count++] = place_keep(place).block;
    return place.view;
}

/* Whole words, as the host may be watching them. */
static uint64_t load(const void *view, struct type type)
{
    return cut(type.bits == 64   ? __atomic_load_n((const uint64_t *)view, __ATOMIC_ACQUIRE)
               : type.bits == 32 ? __atomic_load_n((const uint32_t *)view, __ATOMIC_ACQUIRE)
               : type.bits == 16 ? *(const uint16_t *)view
                                 : *(const uint8_t *)view,
               type);
}

static void store(void *view, uint64_t value, struct type type)
{
    if (type.bits == 64)
        __atomic_store_n((uint64_t *)view, value, __ATOMIC_RELEASE);
    else if (type.bits == 32)
        __atomic_store_n((uint32_t *)view, (uint32_t)value, __ATOMIC_RELEASE);
    else
        memcpy(view, &value, type.bits / 8);
}

static void load_or_store(struct machine *m, const struct instruction *in)
{
    size_t each = in->type.bits / 8;
    char *view = reach(m, m->slots[in->base] + (uint64_t)in->offset, each * (size_t)in->count);

    for (int i = 0; view && i < in->count; i++, view += each)
        if (in->operation == OP_ld)
            m->slots[in->operands[i]] = load(view, in->type);
        else
            store(view, m->slots[in->operands[i]], in->type);
}

/* ---- Arithmetic ---- */

static unsigned compare(uint64_t a, uint64_t b, struct type type)
{
    if (type.class == 'f') {
        double x = to_real(a, type), y = to_real(b, type);
        return x < y ? LESS : x > y ? GREATER : x == y ? EQUAL : UNORDERED;
    }
    if (a == b)
        return EQUAL;
    return (type.class == 's' ? (int64_t)a < (int64_t)b : a < b) ? LESS : GREATER;
}

static double calculate_real(enum operation operation, bool narrow, double a, double b, double c)
{
    switch (operation) {
    case OP_add:
        return a + b;
    case OP_sub:
        return a - b;
    case OP_mul:
        return a * b;
    case OP_mad:
    case OP_fma:
        return narrow ? fmaf((float)a, (float)b, (float)c) : fma(a, b, c);
    case OP_div:
        return a / b;
    case OP_rcp:
        return 1 / a;
    case OP_sqrt:
        return sqrt(a);
    case OP_neg:
        return -a;
    case OP_abs:
        return fabs(a);
    case OP_min:
        return fmin(a, b);
    case OP_max:
        return fmax(a, b);
    default:
        breach("the double lacks PTX operation %d on reals", operation);
    }
}

static uint64_t multiply(const struct instruction *in, uint64_t a, uint64_t b)
{
    if (!in->high)
        return a * b;
    if (in->type.class == 's')
        return (uint64_t)((__int128)(int64_t)a * (int64_t)b >> in->type.bits);
    return (uint64_t)((unsigned __int128)a * b >> in->type.bits);
}

static uint64_t divide(uint64_t a, uint64_t b, struct type type)
{
    if (!b)
        return UINT64_MAX;
    return type.class == 's' ? (uint64_t)((__int128)(int64_t)a / (int64_t)b) : a / b;
}

static uint64_t shift_right(uint64_t a, uint32_t count, struct type type)
{
    if (type.class == 's')
        return (uint64_t)((int64_t)a >> (count < 64 ? count : 63));
    return count < 64 ? a >> count : 0;
}

static uint64_t insert_bits(uint64_t field, uint64_t into, uint8_t position, uint8_t length)
{
    uint64_t mask = length < 64 ? (UINT64_C(1) << length) - 1 : UINT64_MAX;

    return position < 64 ? (into & ~(mask << position)) | (field & mask) << position : into;
}

static uint64_t calculate(enum operation operation, const struct instruction *in, uint64_t first,
                          uint64_t second, uint64_t c, uint64_t d)
{
    struct type type = in->type;
    uint64_t a = cut(first, type), b = cut(second, type);

    if (type.class == 'f')
        return from_real(calculate_real(operation, type.bits == 32, to_real(a, type),
                                        to_real(b, type), to_real(c, type)),
                         type);
    switch (operation) {
    case OP_add:
        return a + b;
    case OP_sub:
        return a - b;
    case OP_mul:
        return multiply(in, a, b);
    case OP_mad:
        return multiply(in, a, b) + c;
    case OP_div:
        return divide(a, b, type);
    case OP_rem:
        return a - divide(a, b, type) * b;
    case OP_neg:
        return -a;
    case OP_abs:
        return (int64_t)a < 0 ? -a : a;
    case OP_min:
        return compare(a, b, type) == LESS ? a : b;
    case OP_max:
        return compare(a, b, type) == LESS ? b : a;
    case OP_and:
        return a & b;
    case OP_or:
        return a | b;
    case OP_xor:
        return a ^ b;
    case OP_not:
        return cut(~a, type);
    case OP_shl:
        return (uint32_t)second < 64 ? a << (uint32_t)second : 0;
    case OP_shr:
        return shift_right(a, (uint32_t)second, type);
    case OP_bfe:
        return cut(shift_right(a, (uint8_t)second, type), (struct type){type.class, (uint8_t)c});
    case OP_bfi:
        return insert_bits(a, b, (uint8_t)c, (uint8_t)d);
    case OP_exch:
        return b;
    default:
        breach("the double lacks PTX operation %d on integers", operation);
    }
}

static double round_as(char rounding, double value)
{
    switch (rounding) {
    case 'n':
        return nearbyint(value);
    case 'z':
        return trunc(value);
    case 'm':
        return floor(value);
    case 'p':
        return ceil(value);
    default:
        return value;
    }
}

static uint64_t convert(const struct instruction *in, uint64_t value)
{
    struct type to = in->type, from = in->source;

    value = cut(value, from);
    if (from.class != 'f' && to.class != 'f')
        return cut(value, to);
    if (from.class != 'f')
        return from_real(from.class == 's' ? (double)(int64_t)value : (double)value, to);

    double real = round_as(in->rounding, to_real(value, from));
    if (to.class == 'f')
        return from_real(real, to);
    return cut(real < 0 ? (uint64_t)(int64_t)real : (uint64_t)real, to);
}

/* Splits a word into its lanes, or joins them. */
static void move_lanes(uint64_t *slots, const struct instruction *in)
{
    struct type lane = {'u', (unsigned char)(in->type.bits / in->lanes)};
    uint64_t word = in->vector ? 0 : slots[in->operands[in->lanes]];

    for (int i = 0; i < in->lanes; i++)
        if (in->vector)
            word |= cut(slots[in->operands[1 + i]], lane) << i * lane.bits;
        else
            slots[in->operands[i]] = word >> i * lane.bits;
    if (in->vector)
        slots[in->operands[0]] = word;
}

/* Atomic among kernels, which run one at a time. */
static void combine(struct machine *m, const struct instruction *in)
{
    char *view = reach(m, m->slots[in->base] + (uint64_t)in->offset, in->type.bits / 8);

    if (!view)
        return;

    uint64_t old = load(view, in->type), given = m->slots[in->operands[in->count - 1]];
    store(view, calculate(in->combination, in, old, given, 0, 0), in->type);
    if (in->operation == OP_atom)
        m->slots[in->operands[0]] = old;
}

/* ---- Threads ---- */

static void run_thread(struct machine *m)
{
    const struct kernel *kernel = m->launch->kernel;
    const struct instruction *code = kernel->code, *end = code + kernel->length;
    uint64_t *slots = m->slots;

    for (const struct instruction *next = code; next < end && !m->fault;) {
        const struct instruction *in = next++;
        if ((slots[in->guard] & 1) == in->negated)
            continue;

        uint64_t *result = &slots[in->operands[0]];
        uint64_t a = slots[in->operands[1]], b = slots[in->operands[2]], c = slots[in->operands[3]];
        switch (in->operation) {
        case OP_mov:
            if (in->lanes)
                move_lanes(slots, in);
            else
                *result = in->operands[1] == CLOCK ? (uint64_t)engine_now() : a;
            break;
        case OP_cvta:
            *result = a;
            break;
        case OP_cvt:
            *result = convert(in, a);
            break;
        case OP_ld:
        case OP_st:
            load_or_store(m, in);
            break;
        case OP_atom:
        case OP_red:
            combine(m, in);
            break;
        case OP_setp:
            *result = (compare(cut(a, in->type), cut(b, in->type), in->type) & in->outcomes) != 0;
            break;
        case OP_selp:
            *result = c & 1 ? a : b;
            break;
        case OP_bra:
            next = code + *result;
            break;
        case OP_ret:
        case OP_exit:
            return;
        case OP_trap:
            m->fault = CUDA_ERROR_LAUNCH_FAILED;
            break;
        case OP_membar:
        case OP_fence:
        case OP_nanosleep:
            break;
        default:
            *result = calculate(in->operation, in, a, b, c, slots[in->operands[4]]);
        }
    }
}

/* Counts three slots down, since the order of threads is undefined. False after the last. */
static bool count_down(uint64_t *index, const uint64_t *size)
{
    for (int axis = 0; axis < 3; axis++) {
        if (index[axis]--)
            return true;
        index[axis] = size[axis] - 1;
    }
    return false;
}

CUresult ptx_run(struct launch *launch)
{
    size_t bytes = (size_t)launch->kernel->slot_count * sizeof(uint64_t);
    uint64_t *slots = memcpy(allocate(bytes), launch->kernel->slots, bytes);
    struct machine m = {.launch = launch, .slots = slots};

    for (int axis = 0; axis < 3; axis++) {
        slots[TID + axis] = (slots[NTID + axis] = launch->block[axis]) - 1;
        slots[CTAID + axis] = (slots[NCTAID + axis] = launch->grid[axis]) - 1;
    }
    do
        run_thread(&m);
    while (!m.fault &&
           (count_down(slots + TID, slots + NTID) || count_down(slots + CTAID, slots + NCTAID)));
    free(slots);

    LOCKED;
    for (int i = 0; i < m.block_count; i++)
        place_drop((struct place){.block = m.blocks[i]});
    return m.fault;
}
