/* Opening a world, and its directory. */
#include "tests/sim/network/ranks.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "net/self/self.h"
#include "tests/sim/machine/device.h"
#include "tests/sim/machine/run.h"
#include "tests/sim/machine/space.h"
#include "tests/sim/network/network.h"
#include "world/world.h"

#define RETRY MILLISECOND

struct book {
    struct directory directory;
    size_t questions;
    unsigned char known[]; /* a bit for each rank */
};

struct question {
    struct book *book;
    struct lookup *lookup;
    struct timer timer;
};

struct ranks ranks;

static struct address *addresses;

/* ---- The directory ---- */

static struct book *book_of(struct directory *directory)
{
    return CONTAINER_OF(directory, struct book, directory);
}

static const struct address *find(struct directory *directory, int rank)
{
    return book_of(directory)->known[rank / 8] & 1U << rank % 8 ? &addresses[rank] : NULL;
}

static void forget(struct question *question)
{
    question->lookup->record = NULL;
    question->book->questions--;
    sim_cancel(&question->timer);
    sim_free(question);
}

static void answer(struct timer *timer)
{
    struct question *question = CONTAINER_OF(timer, struct question, timer);
    struct lookup *lookup = question->lookup;

    switch (ranks.listings[lookup->rank]) {
    case LISTING_NOT_YET:
        sim_at(timer, sim_now() + RETRY, answer);
        return;
    case LISTING_MISSING:
        return;
    case LISTING_REFUSED:
        lookup->status = -EHOSTUNREACH;
        lookup->cause = "the simulator refused the address";
        break;
    case LISTING_THERE:
        lookup->status = 0;
        question->book->known[lookup->rank / 8] |= (unsigned char)(1U << lookup->rank % 8);
        break;
    }
    forget(question);
    run_count(TALLY_LOOKUPS);
    inbox_post(lookup->inbox, &lookup->task);
}

static int fetch(struct directory *directory, struct lookup *lookup)
{
    struct question *question = lookup->record = sim_alloc(sizeof *question);

    *question = (struct question){.book = book_of(directory), .lookup = lookup};
    question->book->questions++;
    run.activity++;
    sim_at(&question->timer,
           sim_now() + network.latency + (int64_t)chance_spread((uint64_t)ranks.longest_lookup),
           answer);
    return 0;
}

static bool withdraw(struct directory *directory, struct lookup *lookup)
{
    (void)directory;
    if (!lookup->record)
        return false;
    forget(lookup->record);
    return true;
}

static void close_book(struct directory *directory)
{
    CHECK(!book_of(directory)->questions, "leaks", "an address is still being fetched");
    sim_free(book_of(directory));
}

static void find_addresses(struct job *job)
{
    if (ranks.has_directory) {
        struct book *book = sim_alloc(sizeof *book + (size_t)job->ranks / 8 + 1);
        book->directory = (struct directory){
            .find = find, .fetch = fetch, .withdraw = withdraw, .close = close_book};
        job->directory = &book->directory;
        return;
    }
    job->addresses = calloc((size_t)job->ranks, sizeof *job->addresses);
    for (int rank = 0; rank < job->ranks; rank++)
        job->addresses[rank] = addresses[rank];
}

/* ---- Worlds ---- */

void ranks_build(const char *const *settings)
{
    CHECK(settings_load(&ranks.settings, settings) == 0, "the simulator", "%s", leat_last_error());
    ranks.listings = sim_alloc((size_t)network.ranks * sizeof *ranks.listings);
    addresses = sim_alloc((size_t)network.ranks * sizeof *addresses);
    for (int rank = 0; rank < network.ranks; rank++)
        addresses[rank].identity =
            (struct identity){.host = (uint64_t)(rank / network.ranks_per_host),
                              .name = (uint64_t)rank,
                              .transports = ranks.settings.transports};
}

static void must(int status)
{
    CHECK(status == 0, "start-up", "%s", leat_last_error());
}

static void open_loop(leat_world *world, int index)
{
    struct transport *self;

    must(loop_create(&world->loops[index], &world->settings, world->job.rank, index));

    leat_loop *loop = world->loops[index];
    thread_take(loop);
    loop->pool = pool_create(&world->memory, loop);
    must(net_open(loop, &world->job));
    must(net_add_transport(loop->net, &self_transport, &self));
    network_attach(loop->net);
    device_attach(loop, &world->memory.kinds);
    net_join(loop->net);
}

leat_world *ranks_open_world(void)
{
    leat_world *world = calloc(1, sizeof *world);
    int rank = running->rank;

    world->settings = ranks.settings;
    world->job = (struct job){.rank = rank,
                              .ranks = network.ranks,
                              .loops = network.loops,
                              .one_host = network.ranks <= network.ranks_per_host,
                              .unexpected_limit = ranks.settings.unexpected_limit,
                              .announce_limit = ranks.settings.announce_limit,
                              .self = addresses[rank]};
    find_addresses(&world->job);
    must(memory_open(&world->memory, &world->settings, rank));
    world->memory_is_open = true;
    world->memory.key_salt = run.seed;
    for (int index = 0; index < network.loops; index++)
        open_loop(world, index);
    if (ranks.listings[rank] == LISTING_NOT_YET)
        ranks.listings[rank] = LISTING_THERE;
    return world;
}

void ranks_poll_or_sleep(leat_world *world)
{
    struct pollfd fds[LEAT_MAX_LOOPS];
    int did = 0;

    for (int index = 0; index < network.loops; index++)
        did += leat_poll(world->loops[index], 0);
    for (int index = 0; index < network.loops; index++) {
        if (did || leat_arm(world->loops[index]) < 0)
            return;
        fds[index] = (struct pollfd){.fd = leat_loop_fd(world->loops[index]), .events = POLLIN};
    }
    ppoll(fds, (nfds_t)network.loops, NULL, NULL);
}
