/* Choosing the machine, the settings, the program and the faults. Each seed leaves some things out
 * altogether and has much of others, which reaches further than an even mix would. */
#include "tests/sim/program/scenario.h"

#include <malloc.h>

#include "tests/sim/machine/device.h"
#include "tests/sim/machine/kernel.h"
#include "tests/sim/machine/space.h"
#include "tests/sim/network/ranks.h"
#include "tests/sim/program/collectives.h"
#include "tests/sim/program/director.h"

enum { MOST_TURNS = 4000000, DESCRIPTORS = 1024 };

/* Roughly what the payloads of a job may add up to, which keeps a seed cheap. */
enum { BYTES_PER_JOB = 24 * 1024 * 1024, MOVES_PER_JOB = 800 };

#define PICK_TEXT(...) CHANCE_PICK(char *, __VA_ARGS__)

/* Long transfers of every kind and shape in small pieces, which an even draw would seldom have. */
static bool in_bulk;

static void choose_network(void)
{
    network.ranks = CHANCE_PICK(int, 1, 2, 2, 2, 2, 3, 3, 4, 5, MOST_RANKS);
    network.loops = CHANCE_PICK(int, 1, 1, MOST_LOOPS);
    network.ranks_per_host = CHANCE_PICK(int, 1, 2, MOST_RANKS, MOST_RANKS);
    network.near = CHANCE_PICK(enum fabric, FABRIC_FRAMES, FABRIC_STREAM, FABRIC_RING, FABRIC_RING,
                               FABRIC_DIRECT, FABRIC_DIRECT, FABRIC_RDMA);
    network.far = CHANCE_PICK(enum fabric, FABRIC_FRAMES, FABRIC_STREAM, FABRIC_STREAM, FABRIC_RDMA,
                              FABRIC_RDMA);
    network.latency = CHANCE_PICK(int64_t, 100, MICROSECOND, 20 * MICROSECOND);
    network.jitter = CHANCE_PICK(int64_t, 0, 10 * MICROSECOND, MILLISECOND);
    network.room_bytes = CHANCE_PICK(size_t, 1024, 16 * 1024, 1024 * 1024);
    network.room_frames = CHANCE_PICK(size_t, 1, 4, 512);
    network.refusal_odds = CHANCE_PICK(unsigned, 0, 3, 16);
    network.views = !chance_one_in(6);
    network.copies = !chance_one_in(3);
    if (in_bulk) {
        network.ranks = 2;
        network.near = CHANCE_PICK(enum fabric, FABRIC_DIRECT, FABRIC_RDMA);
        network.far = FABRIC_RDMA;
    }
    network_build();
    TRACE("%d ranks of %d loops, %d to a host; %s within a host and %s between", network.ranks,
          network.loops, network.ranks_per_host, fabric_names[network.near],
          fabric_names[network.far]);
}

static void choose_machine(void)
{
    scheduling.preemption_odds = CHANCE_PICK(unsigned, 0, 2, 4, 32);
    scheduling.longest_preemption = CHANCE_PICK(int64_t, 20 * MICROSECOND, MILLISECOND);
    scheduling.most_turns = MOST_TURNS;
    device.present = in_bulk || chance_one_in(2);
    device.shares = !chance_one_in(3);
    device.shares_stages = chance_one_in(2);
    device.longest_copy = CHANCE_PICK(int64_t, MICROSECOND, 200 * MICROSECOND);
    device.refusal_odds = CHANCE_PICK(unsigned, 0, 4);
    device.failure_odds = CHANCE_PICK(unsigned, 0, 0, 0, 8, 64);
    device_build(network.ranks, network.loops);
    /* An imported stage stands for a mapping that would outlive its owner's. */
    space_is_strict = !(device.present && device.shares_stages);
    kernel_boot(DESCRIPTORS);
    mallopt(M_PERTURB, BLANK ^ 0xff);
}

static void choose_settings(void)
{
    const char *settings[12] = {run.tracing ? "LEAT_LOG=warn" : "LEAT_LOG=off",
                                "LEAT_ADDRESS_TIMEOUT=2s"};
    int count = 2;

    settings[count++] = PICK_TEXT("LEAT_SPIN=0", "LEAT_SPIN=0", "LEAT_SPIN=10us");
    settings[count++] =
        PICK_TEXT("LEAT_EAGER_LIMIT=0", "LEAT_EAGER_LIMIT=100", "LEAT_EAGER_LIMIT=2K",
                  "LEAT_EAGER_LIMIT=32K", "LEAT_EAGER_LIMIT=128K");
    settings[count++] = PICK_TEXT("LEAT_POOL_EAGER_LIMIT=0", "LEAT_POOL_EAGER_LIMIT=4K",
                                  "LEAT_POOL_EAGER_LIMIT=4K");
    settings[count++] = PICK_TEXT("LEAT_UNEXPECTED_LIMIT=0", "LEAT_UNEXPECTED_LIMIT=4K",
                                  "LEAT_UNEXPECTED_LIMIT=100K", "LEAT_UNEXPECTED_LIMIT=64M",
                                  "LEAT_UNEXPECTED_LIMIT=64M");
    settings[count++] = PICK_TEXT("LEAT_ANNOUNCE_LIMIT=0", "LEAT_ANNOUNCE_LIMIT=1K",
                                  "LEAT_ANNOUNCE_LIMIT=8K", "LEAT_ANNOUNCE_LIMIT=16M");
    settings[count++] = PICK_TEXT("LEAT_ACTIVE_LIMIT=0", "LEAT_ACTIVE_LIMIT=40K",
                                  "LEAT_ACTIVE_LIMIT=256M", "LEAT_ACTIVE_LIMIT=256M");
    settings[count++] = in_bulk || chance_one_in(2) ? "LEAT_COPY_CHUNK=4K" : "LEAT_COPY_CHUNK=128K";
    settings[count++] =
        PICK_TEXT("LEAT_SENDER_HELP=on", "LEAT_SENDER_HELP=on", "LEAT_SENDER_HELP=off");
    settings[count++] = PICK_TEXT("LEAT_HEAP_IDLE_LIMIT=0", "LEAT_HEAP_IDLE_LIMIT=256M",
                                  "LEAT_HEAP_IDLE_LIMIT=256M", "LEAT_HEAP_IDLE_LIMIT=256M",
                                  "LEAT_HEAP_IDLE_LIMIT=256M", "LEAT_HEAP_IDLE_LIMIT=256M");
    for (int i = 2; i < count; i++)
        TRACE("%s", settings[i]);
    ranks.has_directory = chance_one_in(2);
    ranks.longest_lookup = CHANCE_PICK(int64_t, 10 * MICROSECOND, 10 * MILLISECOND);
    ranks_build(settings);
}

static void choose_program(void)
{
    static const unsigned usual[PLAY_KINDS] = {
        [PLAY_SEND] = 32,   [PLAY_RECEIVE] = 32,  [PLAY_PROBE] = 6,    [PLAY_MESSAGE] = 12,
        [PLAY_ACCESS] = 20, [PLAY_ATOMIC] = 8,    [PLAY_TIMER] = 1,    [PLAY_GROUP] = 6,
        [PLAY_CANCEL] = 10, [PLAY_COROUTINE] = 2, [PLAY_REGISTER] = 4, [PLAY_DEREGISTER] = 3,
        [PLAY_HANDLER] = 2, [PLAY_BURST] = 1};
    struct scenario *scenario = &job.scenario;

    scenario->epochs = 1 + (int)chance_below(MOST_EPOCHS);
    scenario->abrupt = chance_one_in(3);
    scenario->longest =
        in_bulk ? 140000 : CHANCE_PICK(size_t, 64, 3000, 20000, 20000, 70000, 300000);
    scenario->moves = (unsigned)(min_size(MOVES_PER_JOB, BYTES_PER_JOB / scenario->longest) /
                                 (size_t)(network.ranks * network.loops * scenario->epochs));
    scenario->moves = 4 + (unsigned)chance_below(scenario->moves + 1);
    for (int kind = 0; kind < PLAY_KINDS; kind++)
        scenario->weights[kind] = usual[kind] * CHANCE_PICK(unsigned, 0, 1, 1, 1, 3);
    scenario->weights[PLAY_SEND]++;
    scenario->collectives = (unsigned)chance_below(MOST_COLLECTIVES + 1);
    scenario->tags = CHANCE_PICK(unsigned, 1, 3, 8);
    scenario->pool_odds = CHANCE_PICK(unsigned, 0, 1, 2, 2);
    scenario->device_odds = in_bulk ? 2 : device.present ? CHANCE_PICK(unsigned, 1, 2, 4) : 0;
    scenario->shape_odds = in_bulk ? 2 : CHANCE_PICK(unsigned, 0, 2, 4);
    scenario->timeout_odds = CHANCE_PICK(unsigned, 0, 4, 16);
    scenario->longest_wait =
        CHANCE_PICK(int64_t, 10 * MICROSECOND, 200 * MICROSECOND, 5 * MILLISECOND);
}

static struct faults choose_faults(void)
{
    struct faults faults = {0};

    if (network.ranks == 1 || chance_one_in(2))
        return faults;
    faults.kills = CHANCE_PICK(unsigned, 0, 0, 1, 1, 2);
    faults.cuts = CHANCE_PICK(unsigned, 0, 1, 3);
    faults.missing_address = ranks.has_directory && chance_one_in(4);
    return faults;
}

void scenario_run(void)
{
    in_bulk = chance_one_in(6);
    choose_network();
    choose_machine();
    choose_settings();
    choose_program();
    director_run(choose_faults());
}
