/* Random trees of groups under random cancels, fulfils and timeouts, checked against the rules that
 * hold whatever the order of events. */
#include "tests/runtime/fixture.h"

enum { MAX_NODES = 64, MAX_MEMBERS = 4, MAX_DEPTH = 4, SEEDS = 3000 };
enum kind { CALL, TIMER, PROMISE, COROUTINE, ALL, CHAIN, RACE, KINDS };

struct node {
    leat_future future; /* first, so that a member's address is its node's */
    leat_future inner;  /* what a coroutine awaits */
    leat_future *members[MAX_MEMBERS];
    int count;
    const struct node *after; /* the member before it in a chain */
    enum kind kind;
    int result;
    bool has_callback, has_timeout;

    int callbacks, runs;
    bool doomed; /* leat_cancel has said that it will end cancelled */
};

static struct node nodes[MAX_NODES];
static int node_count;
static uint64_t state;
static bool in_callback;

static int pick(int limit)
{
    return (int)random_below(&state, (uint64_t)limit);
}

static bool is_pending(const struct node *node)
{
    return leat_test(&node->future) == LEAT_PENDING;
}

static bool is_cancelled(int status)
{
    return status == -ECANCELED || status == -ETIMEDOUT;
}

static void cancel_one(void)
{
    struct node *node = &nodes[pick(node_count)];
    bool was_pending = is_pending(node);
    int outlook = leat_cancel(&node->future);

    require(outlook == -EALREADY || (was_pending && (outlook == 0 || outlook == LEAT_PENDING)));
    node->doomed |= outlook == 0;
}

static void fulfil_one(void)
{
    struct node *node = &nodes[pick(node_count)];

    if (node->kind == PROMISE)
        leat_fulfil(&node->future, node->result);
    else if (node->kind == COROUTINE && node->runs)
        leat_fulfil(&node->inner, node->result);
}

static void meddle(void)
{
    if (pick(12) == 0)
        cancel_one();
    else
        fulfil_one();
}

static void require_members_complete(const struct node *node)
{
    for (int i = 0; i < node->count; i++) {
        const struct node *member = (const struct node *)node->members[i];
        require(!is_pending(member));
        require_eq(member->callbacks, member->has_callback);
    }
}

static void on_complete(leat_future *f, void *arg)
{
    struct node *node = arg;

    require(!in_callback && f == &node->future && !is_pending(node));
    in_callback = true;
    require_members_complete(node);
    meddle();
    node->callbacks++;
    in_callback = false;
}

static int body(leat_loop *own, void *arg)
{
    struct node *node = arg;

    require(!in_callback && !node->doomed);
    require(!node->after || leat_test(&node->after->future) == 0);
    leat_submit(own, leat_prep_promise(&node->inner));
    node->runs++;
    meddle();
    if (node->kind == COROUTINE)
        return leat_await(&node->inner);
    leat_cancel(&node->inner);
    return node->result;
}

static void prepare(struct node *node)
{
    leat_future *f = &node->future;

    if (node->kind == CALL)
        leat_prep_call(f, body, node);
    else if (node->kind == TIMER)
        leat_prep_timer(f, 0);
    else if (node->kind == PROMISE)
        leat_prep_promise(f);
    else if (node->kind == COROUTINE)
        leat_prep_coroutine(f, body, node);
    else if (node->kind == ALL)
        leat_prep_all(f, node->members, node->count);
    else if (node->kind == CHAIN)
        leat_prep_chain(f, node->members, node->count);
    else
        leat_prep_race(f, node->members, node->count);
    if (node->has_callback)
        leat_then(f, on_complete, node);
    if (node->has_timeout)
        leat_with_timeout(f, 0);
}

static struct node *grow(int depth, const struct node *after)
{
    struct node *node = &nodes[node_count++];
    bool leaf = depth == MAX_DEPTH || node_count > MAX_NODES - MAX_DEPTH * MAX_MEMBERS;

    *node = (struct node){.after = after};
    node->kind = (enum kind)(depth ? pick(leaf ? ALL : KINDS) : ALL + pick(3));
    node->result = pick(8) ? 0 : -EIO;
    node->has_callback = pick(2);
    node->has_timeout = pick(16) == 0;
    if (node->kind >= ALL)
        node->count = node->kind == RACE ? 1 + pick(MAX_MEMBERS) : pick(MAX_MEMBERS + 1);
    for (int i = 0; i < node->count; i++) {
        if (node->kind == CHAIN && i > 0)
            after = (const struct node *)node->members[i - 1];
        node->members[i] = &grow(depth + 1, after)->future;
    }
    prepare(node);
    return node;
}

static void check_group(const struct node *node, int status)
{
    bool all_succeeded = true, from_a_member = false;

    require_members_complete(node);
    for (int i = 0; i < node->count; i++) {
        int member = leat_test(node->members[i]);
        all_succeeded &= member == 0;
        from_a_member |= member == status;
        if (node->kind == RACE && status == -ECANCELED)
            require(is_cancelled(member) || member == -EIO);
    }
    if (is_cancelled(status))
        require(!node->count || !all_succeeded);
    else if (node->kind == RACE)
        require_eq(leat_test(node->members[node->future.tag]), status);
    else
        require(status == 0 ? all_succeeded : from_a_member);
}

static void check(const struct node *node)
{
    int status = leat_test(&node->future);

    require(!is_pending(node));
    require_eq(node->callbacks, node->has_callback);
    require(node->runs <= 1);
    require(!node->doomed || is_cancelled(status));
    if (node->kind >= ALL)
        check_group(node, status);
    else if (!is_cancelled(status))
        require_eq(status, node->kind == TIMER ? 0 : node->result);
    if (node->kind == CALL)
        require_eq(node->runs, !is_cancelled(status));
}

static void play(leat_loop *home)
{
    for (int i = 0; i < node_count; i++) {
        nodes[i].callbacks = nodes[i].runs = 0;
        nodes[i].doomed = false;
    }
    leat_submit(home, &nodes[0].future);
    leat_acquire(home);
    while (is_pending(&nodes[0])) {
        if (pick(2))
            meddle();
        else
            require(leat_poll(home, 1 + pick(4)) >= 0);
    }
    require_eq(leat_pending(home), 0);
    for (int i = 0; i < node_count; i++)
        check(&nodes[i]);
    require_eq(leat_release(home), 0);
}

/* The second play is a resubmission. */
static void play_every_seed(bool through_inbox)
{
    for (int seed = 0; seed < SEEDS; seed++) {
        set_context("seed %d", seed);
        state = (uint64_t)seed;
        node_count = 0;
        grow(0, NULL);
        for (int i = 0; i < 2; i++) {
            if (!through_inbox)
                require_eq(leat_acquire(spare), 0);
            play(spare);
        }
    }
}

WorldTest(group_trees, every_node_completes_once_and_by_the_rules, .loops = 2)
{
    play_every_seed(false);
}

WorldTest(group_trees, the_same_holds_when_submitted_to_an_unheld_loop, .loops = 2)
{
    play_every_seed(true);
}
