/* The model of regions. One is sealed when no peer may touch it any more: what it held is checked
 * and put aside, and it is blanked. */
#include "tests/sim/program/regions.h"

#include <string.h>

#include "tests/sim/machine/device.h"
#include "tests/sim/machine/space.h"

enum { MOST_REGIONS = 256, ADD_WORD = 0, SWAP_WORD = 8, WORDS_END = 16 };
enum { ALL_RIGHTS = LEAT_REMOTE_READ | LEAT_REMOTE_WRITE | LEAT_REMOTE_ATOMIC };

struct area {
    struct actor *owner;
    unsigned number, rights;
    struct payload payload;
    size_t readable_end, put_end; /* what puts have been given lies between these */
    leat_region *region;
    leat_key key;
    uint32_t window;
    bool usable, doomed;
    uint64_t sealed;              /* a stamp */
    const unsigned char *content; /* as it is, or was when it was sealed */
    struct list puts, swaps;
    /* Each addition has a bit of its own. */
    unsigned next_bit;
    uint64_t added, refused;
};

struct access {
    struct area *area;
    size_t offset;
    int refusal; /* that its arguments earn */
    uint64_t operand, expected, old;
};

static struct area *areas[MOST_REGIONS];
static unsigned area_count;

static struct access *access_of(const struct op *op)
{
    return op->own;
}

static uint64_t word_at(const struct area *area, size_t offset)
{
    uint64_t word;

    memcpy(&word, area->content + offset, sizeof word);
    return word;
}

/* ---- A region's life ---- */

static bool is_loss(int status)
{
    return status == -ECONNRESET || status == -ETIMEDOUT || status == -ESHUTDOWN || status == -EIO;
}

/* A put that has not succeeded may have written any of its bytes. If it lost its peer, a device
 * there may even have read its buffer afterwards. */
static void check_put_range(const struct op *put)
{
    const struct access *access = access_of(put);
    const unsigned char *now = access->area->content + access->offset;
    const unsigned char *before = payload_data(access->area->number) + access->offset;
    const unsigned char *after = payload_data(put->number);

    if (!memcmp(now, after, put->payload.length))
        return;
    CHECK(!put->ended || put->status, "bytes", "what " OP_FORMAT " wrote is not there",
          OP_NAME(put));
    if (access->area->payload.home == HOME_DEVICE && put->ended && is_loss(put->status))
        return;
    for (size_t i = 0; i < put->payload.length; i++)
        CHECK(now[i] == before[i] || now[i] == after[i], "bytes",
              OP_FORMAT " has written bytes that were never its own", OP_NAME(put));
}

static void check_additions(const struct area *area)
{
    uint64_t sum = word_at(area, ADD_WORD);

    CHECK((sum & area->added) == area->added && !(sum & area->refused) && !(sum >> area->next_bit),
          "atomics", "region %u has had an addition lost, or made when it should not be",
          area->number);
}

static void seal(struct area *area)
{
    const unsigned char *first = payload_data(area->number);
    size_t length = area->payload.length;
    unsigned char *content = sim_alloc(length);

    network_close_window(area->window);
    area->content = memcpy(content, area->content, length);
    CHECK(!memcmp(content + WORDS_END, first + WORDS_END, area->readable_end - WORDS_END) &&
              !memcmp(content + area->put_end, first + area->put_end, length - area->put_end),
          "bytes", "region %u has been written where no put went", area->number);
    LIST_FOR_EACH (node, &area->puts)
        check_put_range(CONTAINER_OF(node, struct op, type_node));
    check_additions(area);
    payload_retire(&area->payload, length);
    area->sealed = ++job.stamp;
}

static size_t on_registered(struct op *op)
{
    struct area *area = access_of(op)->area;

    if (op->status)
        return 0;
    area->window = network_open_window(area->region);
    leat_region_key(area->region, &area->key);
    area->usable = true;
    return 0;
}

static size_t on_deregistered(struct op *op)
{
    if (op->status == 0)
        seal(access_of(op)->area);
    return 0;
}

static const struct op_type registration_type = {.name = "registration", .on_end = on_registered};
static const struct op_type deregistration_type = {.name = "deregistration",
                                                   .on_end = on_deregistered};

struct op *registration_make(struct actor *actor)
{
    if (area_count == MOST_REGIONS)
        return NULL;

    struct op *op = op_create(actor, &registration_type, sizeof(struct access));
    struct area *area = areas[area_count++] = access_of(op)->area = sim_alloc(sizeof *area);
    size_t length =
        WORDS_END + (chance_one_in(2) ? job.scenario.longest : chance_spread(job.scenario.longest));
    op_make_payload(op, length, false);
    *area = (struct area){.owner = actor, .number = op->number, .payload = op->payload};
    op->payload = (struct payload){0};
    area->rights = chance_one_in(8) ? (unsigned)chance_below(ALL_RIGHTS + 1) : ALL_RIGHTS;
    if (area->payload.home == HOME_DEVICE)
        area->rights &= ~(unsigned)LEAT_REMOTE_ATOMIC;
    area->readable_end = area->put_end = WORDS_END + (length - WORDS_END) / 2;
    area->content = device_bytes(area->payload.base);
    payload_fill(&area->payload, payload_data(area->number));
    memset(device_bytes(area->payload.base), 0, WORDS_END);
    list_init(&area->puts);
    list_init(&area->swaps);
    leat_prep_register(&op->future, area->payload.base, length, area->rights, &area->region);
    return op;
}

/* Mostly one that is still registered. NULL if there is none. */
static struct area *pick_area(const struct rank *owner)
{
    bool stale_too = !owner && chance_one_in(8);
    struct area *picked = NULL;

    for (unsigned i = 0, count = 0; i < area_count; i++)
        if (areas[i]->usable && (!owner || areas[i]->owner->rank == owner) &&
            (stale_too || !areas[i]->doomed) && chance_one_in(++count))
            picked = areas[i];
    return picked;
}

struct op *deregistration_make(struct actor *actor)
{
    struct area *area = pick_area(actor->rank);

    if (!area)
        return NULL;

    struct op *op = op_create(actor, &deregistration_type, sizeof(struct access));
    access_of(op)->area = area;
    area->doomed = true;
    leat_prep_deregister(&op->future, area->region);
    return op;
}

size_t regions_in_pool(const struct actor *actor)
{
    size_t count = 0;

    for (unsigned i = 0; i < area_count; i++)
        count += areas[i]->owner == actor && areas[i]->payload.home == HOME_POOL;
    return count;
}

static void check_untouched(const struct area *area)
{
    CHECK(!area->sealed || payload_is_blank(&area->payload), "ownership",
          "region %u was written after it was deregistered", area->number);
}

void regions_close(const struct rank *rank)
{
    for (unsigned i = 0; i < area_count; i++) {
        struct area *area = areas[i];
        if (area->owner->rank != rank)
            continue;
        if (!area->sealed)
            seal(area);
        check_untouched(area);
        if (area->payload.home == HOME_POOL)
            area->payload.bytes = NULL;
    }
}

void regions_check_untouched(void)
{
    for (unsigned i = 0; i < area_count; i++)
        check_untouched(areas[i]);
}

/* ---- Gets and puts ---- */

static bool access_admits(const struct op *op, int status)
{
    const struct access *access = access_of(op);
    const struct area *area = access->area;

    if (access->refusal)
        return status == access->refusal;
    if (status == -ESTALE)
        return area->doomed || area->sealed;
    return status == 0 && !(area->sealed && area->sealed < op->submitted);
}

static size_t on_got(struct op *op)
{
    const struct access *access = access_of(op);

    CHECK(op->status ||
              payload_holds(&op->payload, payload_data(access->area->number) + access->offset,
                            op->payload.length),
          "bytes", OP_FORMAT " has other bytes than its region", OP_NAME(op));
    return access->refusal ? 0 : op->payload.length;
}

static size_t on_put(struct op *op)
{
    if (op->status == 0)
        check_put_range(op);
    CHECK(payload_holds(&op->payload, payload_data(op->number), op->payload.length), "bytes",
          OP_FORMAT " has had its buffer changed", OP_NAME(op));
    return op->payload.length;
}

static const struct op_type get_type = {.name = "get", .admits = access_admits, .on_end = on_got};
static const struct op_type put_type = {.name = "put", .admits = access_admits, .on_end = on_put};

static struct op *begin_access(struct actor *actor, const struct op_type *type, struct area *area,
                               unsigned right)
{
    struct op *op = op_create(actor, type, sizeof(struct access));

    op->partner = area->owner->rank == actor->rank ? actor : area->owner;
    *access_of(op) = (struct access){.area = area, .refusal = area->rights & right ? 0 : -EACCES};
    TRACE(OP_FORMAT " is of region %u", OP_NAME(op), area->number);
    return op;
}

static size_t length_up_to(size_t most)
{
    return chance_one_in(4) ? chance_below(most + 1) : chance_spread(most);
}

struct op *access_make(struct actor *actor)
{
    struct area *area = pick_area(NULL);
    bool put = chance_one_in(2);

    if (!area)
        return NULL;

    struct op *op = put ? begin_access(actor, &put_type, area, LEAT_REMOTE_WRITE)
                        : begin_access(actor, &get_type, area, LEAT_REMOTE_READ);
    struct access *access = access_of(op);
    size_t room = put ? area->payload.length - area->put_end : area->readable_end - WORDS_END;
    size_t length = length_up_to(room);
    access->offset = put ? area->put_end : WORDS_END + chance_below(room - length + 1);
    if (!access->refusal && chance_one_in(32)) {
        access->offset = area->payload.length - length + 1;
        access->refusal = -ERANGE;
    }
    op_make_payload(op, length, true);
    if (!put) {
        leat_prep_get(&op->future, &area->key, access->offset, op->payload.base, length);
        return op;
    }
    if (!access->refusal) {
        area->put_end += length;
        list_append(&area->puts, &op->type_node);
    }
    payload_fill(&op->payload, payload_data(op->number));
    leat_prep_put(&op->future, &area->key, access->offset, op->payload.base, length);
    return op;
}

/* ---- Atomics ---- */

/* `expected` holds the additions that had succeeded before this one was made. */
static size_t on_added(struct op *op)
{
    const struct access *access = access_of(op);
    struct area *area = access->area;

    if (op->status == 0) {
        CHECK((access->old & access->expected) == access->expected &&
                  !(access->old & (access->operand | ~word_at(area, ADD_WORD))),
              "atomics", OP_FORMAT " gives what its word never held", OP_NAME(op));
        area->added |= access->operand;
    } else if (op_was_cancelled(op) || op->status == -ESTALE || op->status == -EACCES) {
        area->refused |= access->operand;
    }
    check_additions(area);
    return 0;
}

static bool has_swapped(const struct op *op)
{
    return op->ended && op->status == 0 && access_of(op)->old == access_of(op)->expected;
}

/* Every swap writes a value of its own, so no two can replace the same one. */
static size_t on_swapped(struct op *op)
{
    const struct access *access = access_of(op);
    bool was_written = op->status || access->old == 0;

    LIST_FOR_EACH (node, &access->area->swaps) {
        const struct op *other = CONTAINER_OF(node, struct op, type_node);
        if (other == op)
            continue;
        was_written |= access_of(other)->operand == access->old;
        CHECK(!has_swapped(op) || !has_swapped(other) || access_of(other)->old != access->old,
              "atomics", OP_FORMAT " and " OP_FORMAT " replace the same value", OP_NAME(op),
              OP_NAME(other));
    }
    CHECK(was_written && (!has_swapped(op) || word_at(access->area, SWAP_WORD) != access->old),
          "atomics", OP_FORMAT " gives what its word never held, or still holds", OP_NAME(op));
    return 0;
}

static const struct op_type add_type = {
    .name = "addition", .admits = access_admits, .on_end = on_added};
static const struct op_type swap_type = {
    .name = "swap", .admits = access_admits, .on_end = on_swapped};

struct op *atomic_make(struct actor *actor)
{
    struct area *area = pick_area(NULL);

    if (!area)
        return NULL;

    bool add = area->next_bit < 63 && chance_one_in(2);
    struct op *op = begin_access(actor, add ? &add_type : &swap_type, area, LEAT_REMOTE_ATOMIC);
    struct access *access = access_of(op);
    access->old = UINT64_MAX;
    if (add) {
        access->operand = UINT64_C(1) << area->next_bit++;
        access->expected = area->added;
        leat_prep_fetch_add(&op->future, &area->key, ADD_WORD, access->operand, &access->old);
    } else {
        access->operand = op->number;
        access->expected = word_at(area, SWAP_WORD);
        list_append(&area->swaps, &op->type_node);
        leat_prep_compare_swap(&op->future, &area->key, SWAP_WORD, access->expected,
                               access->operand, &access->old);
    }
    return op;
}
