/* Jobs over the double of libibverbs, with a process for each rank. */
#ifndef LEAT_TESTS_NET_ON_DOUBLE_FIXTURE_H
#define LEAT_TESTS_NET_ON_DOUBLE_FIXTURE_H

#include "tests/net/fake_verbs/fake_verbs.h"
#include "tests/support/buffers.h"

enum { IN_RC = 1, IN_DC = 2, IN_BOTH = IN_RC | IN_DC };
enum { READ_WRITE = LEAT_REMOTE_READ | LEAT_REMOTE_WRITE };

/* DC has one initiator unless the plan says otherwise, so that all peers share it. */
static inline void run_modes(unsigned modes, struct plan plan, actor_body *body)
{
    static const char *const rc[] = {"LEAT_TRANSPORTS=verbs", NULL};
    static const char *const dc[] = {"LEAT_TRANSPORTS=verbs", "LEAT_VERBS_MODE=dc",
                                     "LEAT_VERBS_DC_INITIATORS=1", NULL};

    plan.needs |= FORKED;
    if (modes & IN_RC)
        run_job(&plan, "rc", rc, body);
    if (modes & IN_DC)
        run_job(&plan, "dc", dc, body);
}

#define DOUBLE_TEST(suite, name, modes, ...)                                 \
    static actor_body suite##_##name##_body;                                 \
    Test(suite, name)                                                        \
    {                                                                        \
        run_modes(modes, (struct plan){__VA_ARGS__}, suite##_##name##_body); \
    }                                                                        \
    static void suite##_##name##_body(struct actor *me)

/* For a job in which links have failed, which finalize may or may not take for a death. */
static inline void leave_anyhow(struct actor *me)
{
    meet(me);
    finalize(me);
    CHECK_EQ(fake_verbs_count().queue_pairs, 0);
    CHECK_EQ(fake_verbs_count().regions, 0);
    CHECK_EQ(fake_verbs_count().address_handles, 0);
}

#endif
