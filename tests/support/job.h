/* Runs one test body on several actors at once. An actor is a rank, or a loop of one rank.
 * The first failed check on any of them fails the test, and no process outlives it. */
#ifndef LEAT_TESTS_SUPPORT_JOB_H
#define LEAT_TESTS_SUPPORT_JOB_H

#include <criterion/criterion.h>
#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "leat.h"
#include "tests/support/check.h"

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)
#define MS INT64_C(1000000)
#define LENGTH_OF(array) (sizeof(array) / sizeof *(array))

enum { MAX_ACTORS = 16, MAX_SETTINGS = 8, MAX_TRIALS = 48, SHARED_BYTES = 1 << 20 };

enum layout {
    AS_PROCESSES, /* ranks; under TSan, which cannot see across processes, threads stand in */
    AS_THREADS,   /* ranks, each with a world of its own in this process */
    AS_LOOPS,     /* the loops of one world, a thread each */
    AS_ONE_LOOP,  /* coroutines on one loop, so that every actor's peer is that loop */
};

/* What a test may need of the way in which it is run. */
enum trait {
    APART = 1,  /* each actor has a loop of its own */
    RANKS = 2,  /* each actor is a rank */
    FORKED = 4, /* each actor is a process */
    ROOMY = 8,  /* the budgets let short sends complete before their receive */
};

struct actor {
    int index, count;
    int other; /* the peer of actor 1 for actor 0, and of actor 0 for the rest */
    enum layout layout;
    leat_world *world;
    leat_loop *loop;
    leat_config config; /* joins this job; good for any number of worlds */
    void *shared;       /* SHARED_BYTES that all actors see, zero at first */
    struct loan *loans;
};

typedef void actor_body(struct actor *me);

struct plan {
    int actors;
    int fewest; /* if given, the body runs with every count from here to `actors` */
    int loops;  /* of each rank */
    enum layout layout;
    unsigned needs;
    const char *settings[MAX_SETTINGS];
    int hosts; /* if given, the actors are processes, spread in order over so many of hosts.h */
    void (*network)(void); /* wires them before the job; by default, hosts_plug_all if several */
    bool bare;             /* the body makes its own worlds */
    bool logged;           /* standard error is kept for log_count */
};

/* Each actor gets a world, runs the body, meets the others and finalizes. The plan's settings win
 * over `settings`, which may be NULL. `label` names the run in a failure. */
void run_job(const struct plan *plan, const char *label, const char *const *settings,
             actor_body *body);

struct trial {
    const char *label;
    struct plan plan;
    const char *settings[MAX_SETTINGS];
    actor_body *body;
    bool rewires; /* the body changes its hosts' network, so no other trial may share them */
};

/* Runs the jobs at the same time, each with processes for actors. */
void run_together(const struct trial *trials, size_t count);

/* Runs the job once for each row of the table in variants.c that has what the plan needs. */
void run_variants(const struct plan *plan, actor_body *body);

/* Each is followed by the body, which sees `me`. The last arguments are the fields of a plan. */
#define JOB_TEST(suite, name, ...)                                                \
    static actor_body suite##_##name##_body;                                      \
    Test(suite, name)                                                             \
    {                                                                             \
        run_job(&(struct plan){__VA_ARGS__}, "job", NULL, suite##_##name##_body); \
    }                                                                             \
    static void suite##_##name##_body(struct actor *me)

#define CONFORMANCE(suite, name, ...)                                     \
    static actor_body suite##_##name##_body;                              \
    Test(suite, name)                                                     \
    {                                                                     \
        run_variants(&(struct plan){__VA_ARGS__}, suite##_##name##_body); \
    }                                                                     \
    static void suite##_##name##_body(struct actor *me)

/* ---- For a body ---- */

int peer_of(const struct actor *me, int index);

/* A barrier among the actors that are left. It sends no message, and polls while it waits. */
void meet(struct actor *me);
/* The same without polling, except AS_ONE_LOOP, where waiting is polling. */
void meet_idle(struct actor *me);
/* Meets, and gives every actor the bytes of actor `from`. */
void share(struct actor *me, int from, void *data, size_t length);
/* Has every pair of actors exchange a message. */
void connect_all(struct actor *me);
/* Polls and meets until whatever was in flight has had time to arrive and be answered. */
void settle(struct actor *me);

/* For a bare plan: makes the world from me->config. */
void join(struct actor *me);
/* Finalizes now, without meeting, and returns the status. */
int finalize(struct actor *me);

/* By SIGKILL. The others must then get -ECONNABORTED from finalize. */
_Noreturn void die(struct actor *me);
/* For an actor that another is about to kill. It takes part in no more meetings. */
void expect_to_be_killed(struct actor *me);
/* Without polling. */
void wait_for_death(int index);

uint64_t counter(const struct actor *me, const char *name);
/* How often the text occurs in what all actors have logged. */
int log_count(const char *text);
/* Sleeps without polling. */
void doze(int64_t duration);
/* Awaits a timer. */
void linger(struct actor *me, int64_t duration);

static inline leat_future *post_send(struct actor *me, leat_future *f, int peer, uint64_t tag,
                                     const void *data, size_t length)
{
    return leat_submit(me->loop, leat_prep_send(f, peer, tag, data, length));
}

static inline leat_future *post_recv(struct actor *me, leat_future *f, int peer, uint64_t tag,
                                     void *data, size_t capacity)
{
    return leat_submit(me->loop, leat_prep_recv(f, peer, tag, LEAT_EXACT, data, capacity));
}

/* Submits a prepared future and awaits it. */
static inline int perform(struct actor *me, leat_future *f)
{
    return leat_await(leat_submit(me->loop, f));
}

#endif
