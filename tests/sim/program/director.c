/* The ranks' lives, and the process that watches them. */
#include "tests/sim/program/director.h"

#include "tests/sim/machine/device.h"
#include "tests/sim/network/ranks.h"
#include "tests/sim/program/audit.h"
#include "tests/sim/program/collectives.h"
#include "tests/sim/program/messages.h"
#include "tests/sim/program/play.h"
#include "tests/sim/program/regions.h"
#include "world/world.h"

enum { MOST_FAULTS = 8, ACTIVITY_PER_MOVE = 4 };
#define LATEST_START (20 * MILLISECOND)

/* It strikes once so much has happened in its phase, wherever some rank then pauses. */
struct fault {
    bool kills, has_struck;
    int phase;
    uint64_t activity;
};

struct sim_job job;

static struct fault faults[MOST_FAULTS];
static unsigned fault_count;
static int phase;                 /* how many times the job has come to rest */
static uint64_t earlier_activity; /* of the phases before this */
static bool one_never_came;       /* to finalize */

static struct rank *rank_of(struct process *process)
{
    return CONTAINER_OF(process, struct rank, process);
}

static bool is_live(const struct rank *rank)
{
    return !rank->absent && rank->state != RANK_GONE;
}

/* ---- Faults ---- */

static void kill_rank(struct rank *rank)
{
    if (!is_live(rank) || rank->state == RANK_UNBORN)
        return;
    TRACE("rank %d is killed", rank->process.rank);
    run_count(TALLY_KILLS);
    job.faulty = rank->absent = true;
    one_never_came |= rank->state != RANK_FINALIZING;
    process_kill(&rank->process);
    network_bury(rank->process.rank);
}

static void cut_link(struct actor *a, struct actor *b)
{
    if (a == b)
        return;
    TRACE("the link from %s to %s is cut", peer_name(a->peer).text, peer_name(b->peer).text);
    run_count(TALLY_CUTS);
    job.faulty = a->cut[actor_index(b)] = b->cut[actor_index(a)] = true;
    network_cut(a->peer, b->peer);
}

/* That of its newest op that is pending, if it has one. */
static struct actor *pick_partner(struct actor *actor)
{
    for (struct list *node = actor->ops.previous; node != &actor->ops; node = node->previous) {
        const struct op *op = CONTAINER_OF(node, struct op, node);
        if (!op->ended && op->partner && op->partner != actor)
            return op->partner;
    }
    return actor_pick(actor);
}

static void strike(struct fault *fault, struct rank *paused)
{
    struct actor *here = &paused->actors[chance_below((uint64_t)network.loops)];
    struct actor *there = chance_one_in(4) ? actor_pick(here) : pick_partner(here);

    fault->has_struck = true;
    if (fault->kills)
        kill_rank(chance_one_in(2) ? paused : there->rank);
    else if (chance_one_in(2))
        cut_link(here, there);
    else
        cut_link(there, here);
}

static void withhold_address(void)
{
    struct rank *rank = &job.ranks[chance_below((uint64_t)network.ranks)];
    int number = (int)(rank - job.ranks);

    ranks.listings[number] = CHANCE_PICK(enum listing, LISTING_MISSING, LISTING_REFUSED);
    one_never_came = rank->absent = chance_one_in(2);
    job.faulty = rank->unlisted = true;
    run_count(TALLY_MISSING);
    TRACE("the address of rank %d is missing%s", number, rank->absent ? ", as is the rank" : "");
}

static void plan_faults(struct faults wanted)
{
    const struct scenario *scenario = &job.scenario;
    int phases = scenario->abrupt ? scenario->epochs : scenario->epochs + 3;
    uint64_t most = (uint64_t)job.actor_count * scenario->moves * ACTIVITY_PER_MOVE;

    for (; fault_count < wanted.kills + wanted.cuts; fault_count++) {
        struct fault *fault = &faults[fault_count];
        fault->kills = fault_count < wanted.kills;
        fault->phase = (int)chance_below((uint64_t)(chance_one_in(3) ? phases : scenario->epochs));
        fault->activity =
            fault->phase < scenario->epochs ? chance_below(most) : chance_spread(most);
    }
    if (wanted.missing_address)
        withhold_address();
}

/* ---- A rank ---- */

static void on_pause(struct process *process)
{
    struct rank *rank = rank_of(process);

    for (int i = 0; i < network.loops; i++)
        ops_reap(&rank->actors[i]);
    for (struct fault *fault = faults; fault < faults + fault_count; fault++)
        if (fault->phase == phase && !fault->has_struck &&
            run.activity - earlier_activity >= fault->activity)
            strike(fault, rank);
}

static void on_lost(void *arg, int peer, int status)
{
    struct actor *actor = arg, *lost = actor_of(peer);

    CHECK(actors_are_parted(actor, lost) && status != -EPROTO, "connections",
          "%s is reported lost with no reason: %s", peer_name(peer).text, leat_strerror(status));
    CHECK(!actor->reported_lost[actor_index(lost)], "connections", "%s is reported lost twice",
          peer_name(peer).text);
    actor->reported_lost[actor_index(lost)] = true;
}

/* Serves its loops until the director has checked the job. */
static void rest(struct rank *rank)
{
    bool by_itself = chance_one_in(2);

    rank->state = RANK_RESTING;
    while (rank->state == RANK_RESTING) {
        if (by_itself)
            ranks_poll_or_sleep(rank->world);
        else
            leat_run(rank->actors[0].loop);
    }
    for (int i = 0; i < network.loops; i++)
        ops_free_payloads(&rank->actors[i]);
}

static void drain(struct rank *rank)
{
    for (int i = 0; i < network.loops; i++)
        play_drain(&rank->actors[i]);
    rest(rank);
    for (int i = 0; i < network.loops; i++)
        play_stop_draining(&rank->actors[i]);
    rest(rank);
}

/* Inside finalize, just before the pools go. */
static void on_close(int number)
{
    struct rank *rank = &job.ranks[number];

    for (struct actor *actor = rank->actors; actor < rank->actors + network.loops; actor++) {
        ops_reap(actor);
        LIST_FOR_EACH (node, &actor->ops) {
            const struct op *op = CONTAINER_OF(node, struct op, node);
            CHECK(op->ended, "completions", OP_FORMAT " has outlived finalize", OP_NAME(op));
        }
        ops_check_untouched(actor);
        ops_free_payloads(actor);
        device_detach(actor->loop);
        actor->loop = NULL;
    }
    regions_close(rank);
}

static void finalize(struct rank *rank)
{
    TRACE("finalizes");
    rank->state = RANK_FINALIZING;
    job.finalizing = true;

    int status = leat_finalize(rank->world);
    TRACE("has finalized: %d", status);
    CHECK(status == 0 ? !one_never_came : status == -ECONNABORTED && job.faulty, "statuses",
          "leat_finalize returns %d", status);
    run_hash((uint64_t)status);
    run.activity++;
    rank->state = RANK_GONE;
}

static void live(struct process *process)
{
    struct rank *rank = rank_of(process);
    const struct scenario *scenario = &job.scenario;

    rank->world = ranks_open_world();
    rank->state = RANK_PLAYING;
    process->on_pause = on_pause;
    for (int i = 0; i < network.loops; i++) {
        struct actor *actor = &rank->actors[i];
        actor->loop = leat_get_loop(rank->world, i);
        leat_on_peer_lost(actor->loop, on_lost, actor);
        for (unsigned handler = 0; handler < HANDLERS_IN_USE; handler++)
            handler_set(actor, handler, !chance_one_in(6));
    }
    for (int epoch = 0; epoch < scenario->epochs; epoch++) {
        play_epoch(rank, epoch);
        if (!scenario->abrupt || epoch < scenario->epochs - 1)
            rest(rank);
    }
    if (!scenario->abrupt)
        drain(rank);
    finalize(rank);
}

/* ---- The director ---- */

static void check_at_rest(const struct actor *actor)
{
    ops_check_waiting(actor);
    ops_check_untouched(actor);
    messages_check_order(actor);
    messages_check_handled(actor);
    audit_credits(actor);
    if (phase == job.scenario.epochs + 1)
        audit_emptiness(actor, ops_in_pool(actor) + regions_in_pool(actor));
}

/* Returns how many ranks go on. */
static int check_and_release(void)
{
    int count = 0;

    for (const struct rank *rank = job.ranks; rank < job.ranks + network.ranks; rank++)
        CHECK(!is_live(rank) || rank->state == RANK_RESTING, "progress", "rank %d hangs in %s",
              rank->process.rank, rank->state == RANK_FINALIZING ? "finalize" : "an await");
    TRACE("the job is at rest");
    for (const struct actor *actor = job.actors; actor < job.actors + job.actor_count; actor++)
        if (is_live(actor->rank))
            check_at_rest(actor);
    phase++;
    earlier_activity = run.activity;
    for (struct rank *rank = job.ranks; rank < job.ranks + network.ranks; rank++) {
        if (!is_live(rank))
            continue;
        rank->state = RANK_PLAYING;
        leat_stop(rank->actors[0].loop);
        count++;
    }
    return count;
}

static void direct(struct process *process)
{
    (void)process;
    do {
        for (uint64_t seen = run.activity + 1; seen != run.activity; process_pause(STILLNESS))
            seen = run.activity;
    } while (check_and_release());
    for (const struct actor *actor = job.actors; actor < job.actors + job.actor_count; actor++) {
        if (actor->rank->absent)
            continue;
        ops_check_untouched(actor);
        messages_check_order(actor);
    }
    regions_check_untouched();
}

static void dump_loops(void)
{
    run.on_failure = NULL;
    scheduling.preemption_odds = 0;
    for (const struct actor *actor = job.actors; actor < job.actors + job.actor_count; actor++)
        if (actor->loop && is_live(actor->rank))
            leat_dump(actor->loop, STDERR_FILENO);
}

static void cast_actors(void)
{
    job.actor_count = network.ranks * network.loops;
    for (int i = 0; i < job.actor_count; i++) {
        struct actor *actor = &job.actors[i];
        actor->rank = &job.ranks[i / network.loops];
        actor->rank->actors = &job.actors[i - i % network.loops];
        actor->peer = leat_peer(i / network.loops, i % network.loops);
        list_init(&actor->ops);
        list_init(&actor->watched);
        list_init(&actor->inbound);
        list_init(&actor->requests);
    }
}

void director_run(struct faults wanted)
{
    static struct process director;

    cast_actors();
    collectives_plan();
    plan_faults(wanted);
    network.on_close = on_close;
    network.on_delivery = audit_budgets;
    run.on_failure = run.tracing ? dump_loops : NULL;
    for (int i = 0; i < network.ranks; i++)
        if (!job.ranks[i].absent)
            process_start(&job.ranks[i].process, i, live, (int64_t)chance_spread(LATEST_START));
    process_start(&director, -1, direct, 0);
    sim_run();
}
