/* Every future and buffer is new in each round, and is kept until none can be pending. */
#include "tests/faults/mix.h"

#include <sys/mman.h>
#include <unistd.h>

#include "tests/support/buffers.h"
#include "tests/support/random.h"

enum topic { ACTIVE, KEY, GET, PUT, DONE, COLLECTIVE, CHORE, LAP };
enum holding { ON_HEAP, IN_POOL, MAPPED, LAYOUT };
enum { HANDLER = 3, WORD = sizeof(uint64_t) };

struct possession {
    struct possession *next;
    enum holding holding;
    void *data;
    size_t size;
};

/* A buffer whose bytes may lie in blocks with a gap of the same length after each. */
struct parcel {
    char *data;
    size_t length, block;
    const leat_layout *layout;
};

struct pair {
    leat_future out, in, more;
    struct parcel sent, received;
    leat_key key;
    uint64_t old;
    bool has_key;
};

static uint64_t seed_of(const struct mix *mix, unsigned topic, int from, int to)
{
    uint64_t state = mix->seed;

    state = random_next(&state) ^ mix->round;
    state = random_next(&state) ^ ((uint64_t)topic << 48 | (uint64_t)from << 24 | (uint64_t)to);
    return random_next(&state);
}

/* A quarter are long, and the rest are spread evenly over the orders of magnitude. */
static size_t length_of(const struct mix *mix, uint64_t seed)
{
    size_t limit = random_below(&seed, 4) ? mix->longest >> random_below(&seed, 14) : mix->longest;

    return limit - random_below(&seed, limit / 2 + 1);
}

static bool is_called_off(const struct mix *mix)
{
    return mix->called_off && *mix->called_off;
}

static bool judge(const struct mix *mix, int peer, int status)
{
    if (status < 0 && !mix->failed)
        check_fail(HERE, "round %llu, peer %d: %d", (unsigned long long)mix->round, peer, status);
    if (status < 0)
        mix->failed(peer, status);
    return status == 0;
}

static int outcome(const struct mix *mix, leat_future *future)
{
    int status;

    if (mix->step)
        mix->step();
    /* Even once it is called off, since this future may be what names the cause. */
    do
        status = leat_await_for(future, mix->called_off ? 2 * MS : LEAT_FOREVER);
    while (status == LEAT_PENDING && !is_called_off(mix));
    return status;
}

#define SUCCEEDS(mix, peer, future) (check_reach(HERE), judge(mix, peer, outcome(mix, future)))
#define PERFORMS(mix, peer, future) SUCCEEDS(mix, peer, leat_submit((mix)->loop, future))

/* ---- Memory ---- */

static void *keep(struct mix *mix, enum holding holding, void *data, size_t size)
{
    struct possession *possession = malloc(sizeof *possession);

    CHECK(possession && data && data != MAP_FAILED);
    *possession = (struct possession){mix->possessions, holding, data, size};
    mix->possessions = possession;
    return data;
}

static void give_up_all(struct mix *mix, bool finalized)
{
    for (struct possession *next; (next = mix->possessions); free(next)) {
        mix->possessions = next->next;
        if (next->holding == ON_HEAP)
            free(next->data);
        else if (next->holding == MAPPED)
            munmap(next->data, next->size);
        else if (next->holding == LAYOUT)
            leat_layout_free(next->data);
        else if (!finalized)
            leat_free(next->data);
    }
}

static void *zeroed(struct mix *mix, size_t size)
{
    return keep(mix, ON_HEAP, calloc(1, size + 1), size);
}

static void *memory_of(struct mix *mix, size_t size, uint64_t seed)
{
    enum holding holding = (enum holding)random_below(&seed, LAYOUT);

    if (holding == MAPPED)
        return keep(
            mix, MAPPED,
            mmap(NULL, size + 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
            size + 1);
    if (holding == IN_POOL) {
        void *data = leat_alloc(mix->loop, size, LEAT_HOST);
        if (judge(mix, NO_PEER, data ? 0 : -ENOMEM))
            return keep(mix, IN_POOL, data, size);
    }
    return zeroed(mix, size);
}

static leat_layout *layout_of(struct mix *mix, size_t block, size_t count, bool indexed)
{
    size_t *offsets = zeroed(mix, count * sizeof *offsets);
    leat_layout *layout;

    for (size_t i = 0; i < count; i++)
        offsets[i] = 2 * block * i;

    int status = indexed ? leat_layout_indexed(&layout, block, count, offsets)
                         : leat_layout_strided(&layout, block, 1, &count,
                                               &(ptrdiff_t){2 * (ptrdiff_t)block});
    return judge(mix, NO_PEER, status) ? keep(mix, LAYOUT, layout, 0) : NULL;
}

/* Blank, in a place and a shape that differ from the other end's. */
static struct parcel empty_parcel(struct mix *mix, uint64_t seed)
{
    struct parcel parcel = {.length = length_of(mix, seed)};
    uint64_t own = seed + (uint64_t)mix->rank + 1;
    size_t block = (size_t)24 << random_below(&own, 8), count = parcel.length / block + 1;

    if (random_below(&own, 3) == 0)
        parcel.layout = layout_of(mix, block, count, random_below(&own, 2));
    parcel.block = parcel.layout ? block : parcel.length + 1;

    size_t extent = parcel.layout ? 2 * block * count : parcel.length + 1;
    parcel.data = blank(memory_of(mix, extent, own), extent);
    return parcel;
}

static size_t block_length(const struct parcel *parcel, size_t at)
{
    return parcel->length - at < parcel->block ? parcel->length - at : parcel->block;
}

static struct parcel full_parcel(struct mix *mix, uint64_t seed)
{
    struct parcel parcel = empty_parcel(mix, seed);
    const char *packed = fill(zeroed(mix, parcel.length), parcel.length, seed);

    for (size_t at = 0; at < parcel.length; at += parcel.block)
        memcpy(parcel.data + 2 * at, packed + at, block_length(&parcel, at));
    return parcel;
}

static void check_parcel(struct mix *mix, const struct parcel *parcel, uint64_t seed)
{
    char *packed = zeroed(mix, parcel->length);

    for (size_t at = 0; at < parcel->length; at += parcel->block) {
        size_t length = block_length(parcel, at);
        memcpy(packed + at, parcel->data + 2 * at, length);
        CHECK(is_blank(parcel->data + 2 * at + length, parcel->layout ? parcel->block : 1));
    }
    CHECK(holds(packed, parcel->length, seed));
}

static void post_shaped(struct mix *mix, leat_future *future, const struct parcel *parcel)
{
    leat_submit(mix->loop, leat_with_layout(future, parcel->layout));
}

/* ---- Between pairs ---- */

#define FOR_EACH_PEER(peer, mix)                                             \
    for (int peer = ((mix)->rank + 1) % (mix)->ranks; (peer) != (mix)->rank; \
         (peer) = ((peer) + 1) % (mix)->ranks)

static struct pair *new_pairs(struct mix *mix)
{
    return zeroed(mix, (size_t)mix->ranks * sizeof(struct pair));
}

static void exchange_messages(struct mix *mix, unsigned topic)
{
    struct pair *pairs = new_pairs(mix);

    FOR_EACH_PEER(peer, mix)
    {
        struct parcel *sent = &pairs[peer].sent;
        *sent = full_parcel(mix, seed_of(mix, topic, mix->rank, peer));
        post_shaped(mix, leat_prep_send(&pairs[peer].out, peer, topic, sent->data, sent->length),
                    sent);
    }
    if (seed_of(mix, topic, mix->rank, mix->rank) % 2) /* so that some come unexpected */
        leat_poll(mix->loop, 0);
    FOR_EACH_PEER(peer, mix)
    {
        struct parcel *room = &pairs[peer].received;
        *room = empty_parcel(mix, seed_of(mix, topic, peer, mix->rank));
        post_shaped(
            mix, leat_prep_recv(&pairs[peer].in, peer, topic, LEAT_EXACT, room->data, room->length),
            room);
    }
    FOR_EACH_PEER(peer, mix)
    {
        SUCCEEDS(mix, peer, &pairs[peer].out);
        if (!SUCCEEDS(mix, peer, &pairs[peer].in))
            continue;
        CHECK_EQ(pairs[peer].in.length, pairs[peer].received.length);
        check_parcel(mix, &pairs[peer].received, seed_of(mix, topic, peer, mix->rank));
    }
}

/* It may run in a later round, so the message begins with its seed. */
static void handle(void *arg, int peer, const void *data, size_t length)
{
    struct mix *mix = arg;
    const uint64_t *seed = data;

    CHECK_IN(peer, 0, mix->ranks - 1);
    CHECK_GE(length, WORD);
    CHECK_EQ(length - WORD, length_of(mix, *seed));
    CHECK(holds(seed + 1, length - WORD, *seed));
    mix->handled++;
}

static void send_active_messages(struct mix *mix)
{
    struct pair *pairs = new_pairs(mix);

    FOR_EACH_PEER(peer, mix)
    {
        uint64_t seed = seed_of(mix, ACTIVE, mix->rank, peer);
        size_t length = length_of(mix, seed);
        uint64_t *data = memory_of(mix, WORD + length, seed);
        *data = seed;
        fill(data + 1, length, seed);
        leat_submit(mix->loop,
                    leat_prep_message(&pairs[peer].out, peer, HANDLER, data, WORD + length));
    }
    FOR_EACH_PEER(peer, mix)
    SUCCEEDS(mix, peer, &pairs[peer].out);
}

/* Sends the key to every peer. The result says whose keys have come. */
static struct pair *swap_keys(struct mix *mix, enum topic topic, const leat_key *key)
{
    struct pair *pairs = new_pairs(mix);

    FOR_EACH_PEER(peer, mix)
    {
        struct pair *pair = &pairs[peer];
        leat_submit(mix->loop, leat_prep_send(&pair->out, peer, topic, key, sizeof *key));
        leat_submit(mix->loop,
                    leat_prep_recv(&pair->in, peer, topic, LEAT_EXACT, &pair->key, sizeof *key));
    }
    FOR_EACH_PEER(peer, mix)
    {
        SUCCEEDS(mix, peer, &pairs[peer].out);
        pairs[peer].has_key = SUCCEEDS(mix, peer, &pairs[peer].in);
    }
    return pairs;
}

/* A region is a counter, what peers get, and a slot for each of them to put. */
static size_t slot_offset(const struct mix *mix, int rank)
{
    return WORD + mix->longest * (size_t)(rank + 1);
}

static void access_peers(struct mix *mix, const struct pair *owners)
{
    struct pair *pairs = new_pairs(mix);

    FOR_EACH_PEER(peer, mix)
    {
        struct pair *pair = &pairs[peer];
        const leat_key *key = &owners[peer].key;
        if (!owners[peer].has_key)
            continue;
        pair->received = empty_parcel(mix, seed_of(mix, GET, peer, 0));
        pair->sent = full_parcel(mix, seed_of(mix, PUT, mix->rank, peer));
        leat_prep_get(&pair->in, key, WORD, pair->received.data, pair->received.length);
        leat_prep_put(&pair->out, key, slot_offset(mix, mix->rank), pair->sent.data,
                      pair->sent.length);
        post_shaped(mix, &pair->in, &pair->received);
        post_shaped(mix, &pair->out, &pair->sent);
        leat_submit(mix->loop, leat_prep_fetch_add(&pair->more, key, 0, 1, &pair->old));
    }
    FOR_EACH_PEER(peer, mix)
    {
        if (!owners[peer].has_key)
            continue;
        SUCCEEDS(mix, peer, &pairs[peer].out);
        if (SUCCEEDS(mix, peer, &pairs[peer].in))
            check_parcel(mix, &pairs[peer].received, seed_of(mix, GET, peer, 0));
        if (SUCCEEDS(mix, peer, &pairs[peer].more))
            CHECK_IN(pairs[peer].old, 0, mix->ranks - 2);
    }
}

static void check_region(struct mix *mix, const char *data, const struct pair *finished)
{
    int count = 0;

    FOR_EACH_PEER(peer, mix)
    {
        uint64_t seed = seed_of(mix, PUT, peer, mix->rank);
        if (!finished[peer].has_key)
            continue;
        CHECK(holds(data + slot_offset(mix, peer), length_of(mix, seed), seed));
        count++;
    }
    CHECK_IN(*(const uint64_t *)data, count, mix->ranks - 1);
}

static void exchange_memory(struct mix *mix)
{
    const unsigned access = LEAT_REMOTE_READ | LEAT_REMOTE_WRITE | LEAT_REMOTE_ATOMIC;
    uint64_t seed = seed_of(mix, GET, mix->rank, 0);
    size_t size = slot_offset(mix, mix->ranks);
    char *data = memset(memory_of(mix, size, seed), 0, WORD);
    leat_region **region = zeroed(mix, sizeof(leat_region *));
    struct pair *own = zeroed(mix, sizeof *own);

    fill(data + WORD, length_of(mix, seed), seed);
    if (!PERFORMS(mix, NO_PEER, leat_prep_register(&own->in, data, size, access, region)))
        return;
    leat_region_key(*region, &own->key);
    access_peers(mix, swap_keys(mix, KEY, &own->key));
    if (is_called_off(mix))
        return;

    const struct pair *finished = swap_keys(mix, DONE, &own->key);
    if (PERFORMS(mix, NO_PEER, leat_prep_deregister(&own->out, *region)))
        check_region(mix, data, finished);
}

/* ---- Among all ---- */

static void broadcast(struct mix *mix, leat_future *future, uint64_t seed)
{
    size_t length = length_of(mix, seed);
    int root = (int)(seed % (uint64_t)mix->ranks);
    void *data = fill(memory_of(mix, length, seed), length, mix->rank == root ? seed : 0);

    if (PERFORMS(mix, EVERY_PEER, leat_prep_broadcast(future, root, data, length)))
        CHECK(holds(data, length, seed));
}

static void allgather(struct mix *mix, leat_future *future, uint64_t seed)
{
    size_t each = length_of(mix, seed) / (size_t)mix->ranks;
    void *mine = fill(zeroed(mix, each), each, seed + (uint64_t)mix->rank);
    char *all = memory_of(mix, each * (size_t)mix->ranks, seed);

    if (!PERFORMS(mix, EVERY_PEER, leat_prep_allgather(future, mine, all, each)))
        return;
    for (int rank = 0; rank < mix->ranks; rank++)
        CHECK(holds(all + each * (size_t)rank, each, seed + (uint64_t)rank));
}

static void allreduce(struct mix *mix, leat_future *future, uint64_t seed)
{
    size_t count = length_of(mix, seed) / WORD;
    uint64_t *words = memory_of(mix, count * WORD, seed), ranks = (uint64_t)mix->ranks;

    for (size_t i = 0; i < count; i++)
        words[i] = seed + i * (uint64_t)mix->rank;
    leat_prep_allreduce(future, words, words, count, LEAT_UINT64, LEAT_SUM);
    if (!PERFORMS(mix, EVERY_PEER, future))
        return;
    for (size_t i = 0; i < count; i++)
        CHECK(words[i] == seed * ranks + i * (ranks * (ranks - 1) / 2));
}

static void run_collectives(struct mix *mix)
{
    leat_future *futures = zeroed(mix, 4 * sizeof *futures);

    broadcast(mix, &futures[0], seed_of(mix, COLLECTIVE, 0, 0));
    allgather(mix, &futures[1], seed_of(mix, COLLECTIVE, 0, 1));
    allreduce(mix, &futures[2], seed_of(mix, COLLECTIVE, 0, 2));
    PERFORMS(mix, EVERY_PEER, leat_prep_barrier(&futures[3]));
}

/* ---- Alone ---- */

static int nap(leat_loop *loop, void *timer)
{
    return leat_await(leat_submit(loop, leat_prep_timer(timer, MS / 100)));
}

static int do_nothing(void *unused)
{
    (void)unused;
    return 0;
}

/* The bytes pass through a copy, a file and a message to this very loop. */
static void do_chores(struct mix *mix)
{
    enum { COPY, WRITE, READ, OFFLOAD, COROUTINE, STEPS };
    uint64_t seed = seed_of(mix, CHORE, mix->rank, 0);
    size_t length = length_of(mix, seed);
    struct {
        leat_future each[STEPS], *members[STEPS], timer, chain, send, receive, futile;
    } *all = zeroed(mix, sizeof *all);
    char *data[4];

    for (size_t i = 0; i < LENGTH_OF(data); i++)
        data[i] = fill(memory_of(mix, length, seed + i), length, seed + i);
    for (int i = 0; i < STEPS; i++)
        all->members[i] = &all->each[i];
    leat_prep_copy(&all->each[COPY], data[1], data[0], length);
    leat_prep_write(&all->each[WRITE], mix->file, data[1], length, 0);
    leat_prep_read(&all->each[READ], mix->file, data[2], length, 0);
    leat_prep_offload(&all->each[OFFLOAD], do_nothing, NULL);
    leat_prep_coroutine(&all->each[COROUTINE], nap, &all->timer);
    leat_prep_send(&all->send, mix->rank, CHORE, data[2], length);
    leat_prep_recv(&all->receive, LEAT_ANY_PEER, CHORE, LEAT_EXACT, data[3], length);
    leat_prep_chain(&all->chain, all->members, STEPS);
    if (!PERFORMS(mix, NO_PEER, &all->chain))
        return;
    leat_submit(mix->loop, &all->receive);
    if (PERFORMS(mix, NO_PEER, &all->send) && SUCCEEDS(mix, NO_PEER, &all->receive))
        CHECK(holds(data[3], length, seed));

    leat_prep_recv(&all->futile, LEAT_ANY_PEER, UINT64_MAX, LEAT_EXACT, NULL, 0);
    int status = outcome(mix, leat_submit(mix->loop, leat_with_timeout(&all->futile, MS / 100)));
    CHECK(status != 0);
    judge(mix, NO_PEER, status == -ETIMEDOUT ? 0 : status);
}

void mix_begin(struct mix *mix)
{
    mix->loop = leat_get_loop(mix->world, 0);
    mix->rank = leat_rank(mix->world);
    mix->ranks = leat_ranks(mix->world);
    mix->file = memfd_create("mix", MFD_CLOEXEC);
    CHECK_GE(mix->file, 0);
    judge(mix, NO_PEER, leat_on_message(mix->loop, HANDLER, handle, mix));
}

void mix_round(struct mix *mix)
{
    for (int lap = 0; lap < mix->laps && !is_called_off(mix); lap++)
        exchange_messages(mix, LAP + (unsigned)lap);
    if (!is_called_off(mix))
        send_active_messages(mix);
    if (!is_called_off(mix))
        exchange_memory(mix);
    if (!is_called_off(mix))
        run_collectives(mix);
    if (!is_called_off(mix) && mix->chores)
        do_chores(mix);
    if (!is_called_off(mix))
        give_up_all(mix, false);
    mix->round++;
}

void mix_end(struct mix *mix)
{
    give_up_all(mix, true);
    close(mix->file);
}
