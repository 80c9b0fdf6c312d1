/* What actors do together, apart from the library that is under test. */
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "tests/support/stage.h"

enum { SETTLING_ROUNDS = 6 };
#define POLL_INTERVAL (MS / 10)

static struct timespec timespec_of(int64_t duration)
{
    return (struct timespec){duration / (1000 * MS), duration % (1000 * MS)};
}

void stage_signal(void)
{
    stage->pulse++;
    syscall(SYS_futex, &stage->pulse, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

void stage_wait(uint32_t pulse, int64_t timeout)
{
    struct timespec limit = timespec_of(timeout);

    syscall(SYS_futex, &stage->pulse, FUTEX_WAIT, pulse, &limit, NULL, 0);
}

static void wait_for_all(struct actor *me, bool polling)
{
    unsigned meeting = ++stage->seats[me->index].meetings;

    stage_signal();
    for (int index = 0; index < me->count;) {
        uint32_t pulse = stage->pulse;
        if (stage->seats[index].meetings >= meeting)
            index++;
        else if (me->layout == AS_ONE_LOOP && me->loop)
            leat_yield(me->loop);
        else if (!polling || leat_poll(me->loop, 0) <= 0)
            stage_wait(pulse, polling ? POLL_INTERVAL : 100 * MS);
    }
}

void meet(struct actor *me)
{
    wait_for_all(me, me->loop != NULL);
}

void meet_idle(struct actor *me)
{
    wait_for_all(me, false);
}

int stage_allgather(void *actor, const void *mine, void *all, size_t each)
{
    struct actor *me = actor;

    CHECK_LE(each, SEAT_BYTES);
    memcpy(stage->seats[me->index].offering, mine, each);
    meet_idle(me);
    for (int index = 0; index < me->count; index++)
        memcpy((char *)all + (size_t)index * each, stage->seats[index].offering, each);
    meet_idle(me);
    return 0;
}

void share(struct actor *me, int from, void *data, size_t length)
{
    CHECK_LE(length, SEAT_BYTES);
    if (me->index == from)
        memcpy(stage->seats[from].offering, data, length);
    meet(me);
    if (me->index != from)
        memcpy(data, stage->seats[from].offering, length);
    meet(me);
}

int peer_of(const struct actor *me, int index)
{
    if (me->layout == AS_ONE_LOOP)
        return 0;
    return me->layout == AS_LOOPS ? leat_peer(0, index) : index;
}

void connect_all(struct actor *me)
{
    const uint64_t tag = UINT64_C(0xc0) << 56;

    for (int distance = 1; distance < me->count; distance++) {
        int from = (me->index + me->count - distance) % me->count;
        leat_future send;
        post_send(me, &send, peer_of(me, (me->index + distance) % me->count), tag, NULL, 0);
        CHECK_OK(leat_recv(me->loop, peer_of(me, from), tag, NULL, 0));
        CHECK_OK(leat_await(&send));
    }
    meet(me);
}

/* Awaiting a timer lets the loop consult the kernel, which a mere poll does only now and then. */
void settle(struct actor *me)
{
    for (int round = 0; round < SETTLING_ROUNDS; round++) {
        meet(me);
        linger(me, MS / 4);
        while (me->layout != AS_ONE_LOOP && leat_poll(me->loop, 0) > 0)
            continue;
    }
    meet(me);
}

void join(struct actor *me)
{
    CHECK_OK(leat_init(&me->world, &me->config));
    me->loop = leat_get_loop(me->world, 0);
}

int finalize(struct actor *me)
{
    int status = leat_finalize(me->world);

    me->world = NULL;
    me->loop = NULL;
    return status;
}

void expect_to_be_killed(struct actor *me)
{
    CHECK(stage->forked);
    stage->seats[me->index].dying = true;
    stage->seats[me->index].meetings = UINT_MAX;
    stage_signal();
}

void die(struct actor *me)
{
    expect_to_be_killed(me);
    for (;;)
        kill(getpid(), SIGKILL);
}

void wait_for_death(int index)
{
    for (uint32_t pulse = stage->pulse; !stage->seats[index].over; pulse = stage->pulse)
        stage_wait(pulse, 100 * MS);
}

uint64_t counter(const struct actor *me, const char *name)
{
    uint64_t value = 0;

    if (leat_counter(me->loop, name, &value) < 0)
        check_fail(HERE, "cannot read the counter %s", name);
    return value;
}

int log_count(const char *text)
{
    char log[16 * KIB];
    ssize_t length = pread(stage->log, log, sizeof log - 1, 0);
    int count = 0;

    if (length < 0)
        check_fail(HERE, "the plan does not keep the log");
    log[length] = '\0';
    for (const char *at = log; (at = strstr(at, text)); at++)
        count++;
    return count;
}

void doze(int64_t duration)
{
    struct timespec left = timespec_of(duration);

    while (nanosleep(&left, &left) < 0 && errno == EINTR)
        continue;
}

void linger(struct actor *me, int64_t duration)
{
    leat_future timer;

    if (perform(me, leat_prep_timer(&timer, duration)) < 0)
        check_fail(HERE, "a timer failed");
}
