/* leat_init. Each rank first builds its own part, listeners included, and then takes part in one
 * allgather even if that failed. So no rank waits for one that has given up, and afterwards a
 * refused connection can only mean a death. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "net/net.h"
#include "runtime/error.h"
#include "world/bootstrap.h"
#include "world/world.h"

/* What each rank tells the others. */
struct card {
    uint32_t version;
    int32_t status;
    int32_t rank, loops;
    struct address address;
    uint64_t token[2]; /* rank 0's is the job's, and so is its salt */
    uint64_t key_salt;
    uint64_t unexpected_limit, announce_limit;
};

static int read_config(const leat_config *given, leat_config *config)
{
    *config = (leat_config){0};
    if (!given)
        return 0;
    if (given->size < sizeof *config)
        return error_set(-EINVAL, "the config's size is %zu; set it to sizeof(leat_config)",
                         given->size);
    *config = *given;
    return 0;
}

static uint64_t usable_transports(const struct settings *settings)
{
    uint64_t built = 0;

    for (const struct transport_ops *const *ops = world_transports; *ops; ops++)
        built |= (*ops)->bit;
    return built & settings->transports;
}

static int open_loop(leat_world *world, int index)
{
    int status = loop_create(&world->loops[index], &world->settings, world->job.rank, index);

    if (status < 0)
        return status;

    leat_loop *loop = world->loops[index];
    thread_take(loop);
    loop->pool = pool_create(&world->memory, loop);
    if (!loop->pool)
        return error_set(-ENOMEM, "no memory for a pool");
    return net_open(loop, &world->job, world_transports);
}

static int build_own_part(leat_world *world, const leat_config *config, struct card *card)
{
    struct job *job = &world->job;
    uint64_t random[4];
    int status = settings_load(&world->settings, config->settings);

    if (status < 0)
        return status;
    if (config->loops < 0 || config->loops > LEAT_MAX_LOOPS)
        return error_set(-EINVAL, "the config asks for %d loops; it may ask for 0 to %d",
                         config->loops, LEAT_MAX_LOOPS);
    if (getrandom(random, sizeof random, 0) != sizeof random)
        return error_from_errno("getrandom");
    job->loops = config->loops ? config->loops : 1;
    job->self = (struct address){bootstrap_host(), random[0], usable_transports(&world->settings)};
    if (job->self.transports == TRANSPORT_SELF && (job->ranks > 1 || job->loops > 1))
        return error_set(-EHOSTUNREACH,
                         "LEAT_TRANSPORTS allows no transport that this build has, so loops "
                         "could not reach each other; add shm");

    status = memory_open(&world->memory, &world->settings, job->rank);
    world->memory_is_open = status == 0;
    for (int index = 0; status == 0 && index < job->loops; index++)
        status = open_loop(world, index);

    card->loops = job->loops;
    card->address = job->self;
    card->token[0] = random[1];
    card->token[1] = random[2];
    card->key_salt = random[3];
    card->unexpected_limit = world->settings.unexpected_limit;
    card->announce_limit = world->settings.announce_limit;
    return status;
}

static int check_card(const struct card *card, int rank, const struct card *first)
{
    if (card->version != WIRE_VERSION || card->rank != rank)
        return error_set(-EPROTO,
                         "rank %d has another version of Leat, or the allgather mixed up the ranks",
                         rank);
    if (card->status < 0)
        return error_set(card->status, "it failed on rank %d: %s", rank,
                         leat_strerror(card->status));
    if (card->loops != first->loops)
        return error_set(-EINVAL, "rank %d asks for %d loops and rank 0 for %d; they must agree",
                         rank, card->loops, first->loops);
    if (card->address.host != first->address.host)
        return error_set(-EHOSTUNREACH,
                         "ranks 0 and %d are on different hosts or network namespaces, and this "
                         "build has only the shm transport",
                         rank);
    return 0;
}

static int join(leat_world *world, const struct card *cards)
{
    struct job *job = &world->job;

    job->unexpected_limit = job->announce_limit = UINT64_MAX;
    for (int rank = 0; rank < job->ranks; rank++) {
        const struct card *card = &cards[rank];
        int status = check_card(card, rank, &cards[0]);
        if (status < 0)
            return status;
        job->addresses[rank] = card->address;
        job->unexpected_limit = min_size(job->unexpected_limit, card->unexpected_limit);
        job->announce_limit = min_size(job->announce_limit, card->announce_limit);
        world->local_rank += rank < job->rank && card->address.host == job->self.host;
    }
    memcpy(job->token, cards[0].token, sizeof job->token);
    world->memory.key_salt = cards[0].key_salt;
    for (int index = 0; index < job->loops; index++) {
        net_join(world->loops[index]->net);
        if (index > 0)
            thread_give_up(world->loops[index]);
    }
    log_write(&world->loops[0]->log, LOG_INFO, "Leat %s: a job of %d ranks with %d loops each",
              leat_version(), job->ranks, job->loops);
    return 0;
}

static int start(leat_world *world, const leat_config *config, const struct bootstrap *bootstrap,
                 struct card *cards)
{
    struct card card = {.version = WIRE_VERSION, .rank = bootstrap->rank};
    char own_error[ERROR_TEXT_SIZE];

    world->job.rank = bootstrap->rank;
    world->job.ranks = bootstrap->ranks;
    card.status = build_own_part(world, config, &card);
    snprintf(own_error, sizeof own_error, "%s", leat_last_error());

    int status = bootstrap->allgather(bootstrap, &card, cards, sizeof card);
    if (card.status < 0)
        return error_set(card.status, "%s", own_error);
    return status < 0 ? status : join(world, cards);
}

static int create(leat_world **created, const leat_config *given)
{
    leat_config config;
    struct bootstrap bootstrap;
    int status = read_config(given, &config);

    if (status < 0 || (status = bootstrap_choose(&bootstrap, &config)) < 0)
        return status;

    leat_world *world = calloc(1, sizeof *world);
    if (!world)
        return error_set(-ENOMEM, "out of memory");
    struct card *cards = calloc((size_t)bootstrap.ranks, sizeof *cards);
    world->job.addresses = calloc((size_t)bootstrap.ranks, sizeof *world->job.addresses);
    status = cards && world->job.addresses ? start(world, &config, &bootstrap, cards)
                                           : error_set(-ENOMEM, "out of memory");
    free(cards);
    if (status < 0)
        world_destroy(world);
    else
        *created = world;
    return status;
}

int leat_init(leat_world **world, const leat_config *config)
{
    char cause[ERROR_TEXT_SIZE];

    if (!world)
        return error_set(-EINVAL, "leat_init: the pointer for the world is NULL");
    *world = NULL;
    if (this_thread.polling)
        return error_set(-EDEADLK, "leat_init: not allowed inside a callback or coroutine");

    int status = create(world, config);
    if (status == 0)
        return 0;
    snprintf(cause, sizeof cause, "%s", leat_last_error());
    return error_set(status, "leat_init: %s", cause);
}
