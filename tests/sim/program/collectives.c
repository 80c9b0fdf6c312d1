/* What each collective must give. */
#include "tests/sim/program/collectives.h"

#include <string.h>

#include "tests/sim/machine/device.h"
#include "tests/sim/machine/space.h"

struct plan {
    enum collective_kind kind;
    int root;
    size_t length; /* of one rank's part */
    const unsigned char *result;
};

static struct plan plans[MOST_EPOCHS * MOST_COLLECTIVES];

static const unsigned char *part_of(const struct plan *plan, int rank)
{
    return payload_data((unsigned)(plan - plans)) + (size_t)rank * plan->length;
}

static const unsigned char *sum_of_parts(const struct plan *plan)
{
    uint64_t *sums = sim_alloc(plan->length + 1), word;

    for (int rank = 0; rank < network.ranks; rank++) {
        for (size_t i = 0; i < plan->length / sizeof word; i++) {
            memcpy(&word, part_of(plan, rank) + i * sizeof word, sizeof word);
            sums[i] += word;
        }
    }
    return (unsigned char *)sums;
}

void collectives_plan(void)
{
    for (struct plan *plan = plans; plan < plans + COUNT_OF(plans); plan++) {
        plan->kind = CHANCE_PICK(enum collective_kind, BARRIER, BROADCAST, ALLGATHER, ALLREDUCE);
        plan->root = (int)chance_below((uint64_t)network.ranks);
        plan->length = chance_spread(job.scenario.longest / (size_t)network.ranks);
        if (plan->kind == ALLREDUCE)
            plan->length -= plan->length % sizeof(uint64_t);
        plan->result = plan->kind == ALLREDUCE ? sum_of_parts(plan) : part_of(plan, 0);
    }
}

static const struct plan **plan_of(const struct op *op)
{
    return op->own;
}

static bool some_device_has_failed(void)
{
    for (int rank = 0; rank < network.ranks; rank++)
        if (device_has_failed(rank))
            return true;
    return false;
}

static bool admits(const struct op *op, int status)
{
    if (status == -ECONNABORTED)
        return job.faulty || job.finalizing || some_device_has_failed();
    return status == 0 && !op->actor->collective_failed;
}

static size_t on_end(struct op *op)
{
    const struct plan *plan = *plan_of(op);

    op->actor->collective_failed |= op->status != 0;
    if (op->status)
        return op->payload.length;
    CHECK(payload_holds(&op->payload, plan->result, op->payload.length), "bytes",
          OP_FORMAT " has the wrong result", OP_NAME(op));
    for (int rank = 0; plan->kind == BARRIER && rank < network.ranks; rank++)
        CHECK(job.ranks[rank].actors[peer_loop(op->actor->peer)].collectives > plan - plans,
              "order", OP_FORMAT " is over before rank %d has come to it", OP_NAME(op), rank);
    return op->payload.length;
}

static const struct op_type collective_type = {
    .name = "collective", .admits = admits, .on_end = on_end};

struct op *collective_make(struct actor *actor)
{
    const struct plan *plan = &plans[actor->collectives++];
    struct op *op = op_create(actor, &collective_type, sizeof(const struct plan *));
    const unsigned char *mine = part_of(plan, actor_rank(actor));
    leat_future *f = &op->future;

    *plan_of(op) = plan;
    op->has_callback = true; /* so that they are seen to end in order */
    if (plan->kind == BARRIER) {
        leat_prep_barrier(f);
        return op;
    }
    op_make_payload(op, plan->length * (plan->kind == ALLGATHER ? (size_t)network.ranks : 1),
                    false);

    char *out = op->payload.base;
    if (plan->kind == BROADCAST) {
        if (plan->root == actor_rank(actor))
            payload_fill(&op->payload, plan->result);
        leat_prep_broadcast(f, plan->root, out, plan->length);
    } else if (plan->kind == ALLGATHER) {
        leat_prep_allgather(f, mine, out, plan->length);
    } else {
        payload_fill(&op->payload, mine);
        leat_prep_allreduce(f, out, out, plan->length / sizeof(uint64_t), LEAT_UINT64, LEAT_SUM);
    }
    return op;
}
