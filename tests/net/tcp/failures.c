/* Peers that die, links that are cut, and peers that only seem so. Actor 0 is the one that waits.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/clock.h"
#include "tests/net/tcp/fixture.h"

#define TIMEOUT (2 * SECOND)
#define BEYOND_TIMEOUT (TIMEOUT + 1200 * MS)
#define LOADED_MACHINE (2 * SECOND)

enum { BULK = 4 << 20 };

static void plug_with_small_buffers(void)
{
    hosts_plug_all();
    fix_socket_buffers(0, 64 * KIB);
    fix_socket_buffers(1, 64 * KIB);
}

#define TWO_HOSTS(timeout)                                                           \
    {                                                                                \
        .actors = 2, .hosts = 2, .network = plug_with_small_buffers, .logged = true, \
        .settings = {"LEAT_PEER_TIMEOUT=" timeout},                                  \
    }

static void check_took(struct actor *me, const char *what, int64_t start, int64_t limit)
{
    int64_t took = clock_now() - start;

    dprintf(STDOUT_FILENO, "%s, rank %d on %s: %.1f ms\n", what, me->index,
            on_uring(me) ? "io_uring" : "libuv", (double)took / MS);
    CHECK_LE(took, limit + LOADED_MACHINE);
}

/* Returns with some of a long message from actor 0 delivered, and neither actor polling. */
static void begin_transfer(struct actor *me, leat_future *f)
{
    char *data = borrow(me, BULK);

    if (me->index == 0) {
        post_send(me, f, 1, 1, fill(data, BULK, 1), BULK);
    } else if (me->index == 1) {
        post_recv(me, f, 0, 1, blank(data, 8), BULK);
        while (is_blank(data, 8))
            leat_poll(me->loop, 1);
    }
    meet(me);
}

/* Returns with a put from actor 0 stuck, since actor 1 has stopped polling. */
static char *fill_the_window(struct actor *me, leat_future *f)
{
    char *data = fill(borrow(me, BULK), BULK, (uint64_t)me->index);
    leat_key key;

    expose(me, 1, data, BULK, LEAT_REMOTE_WRITE, &key);
    connect_all(me);
    meet_idle(me);
    if (me->index == 0) {
        leat_submit(me->loop, leat_prep_put(f, &key, 0, data, BULK));
        CHECK_EQ(leat_await_for(f, 200 * MS), LEAT_PENDING);
    }
    return data;
}

/* ---- Deaths ---- */

TCP_TEST(killed, a_receiver_in_mid_rendezvous_wakes_the_sender_and_spares_the_rest, .actors = 3,
         .hosts = 3, .network = plug_with_small_buffers, .logged = true)
{
    _Atomic int64_t *death = me->shared;
    leat_future f;

    connect_all(me);
    begin_transfer(me, &f);
    if (me->index == 1) {
        doze(50 * MS);
        *death = clock_now();
        die(me);
    }
    if (me->index == 0) {
        CHECK_EQ(leat_await(&f), -ECONNRESET);
        check_took(me, "killed receiver", *death, SECOND);
        CHECK_ERROR("rank 1");
        send_filled(me, 2, 2, HUGE);
    } else {
        recv_filled(me, 0, 2, HUGE);
    }
}

TCP_TEST(killed, a_sender_in_mid_rendezvous_wakes_the_receiver, .actors = 2, .hosts = 2,
         .network = plug_with_small_buffers, .logged = true)
{
    _Atomic int64_t *death = me->shared;
    leat_future f;

    begin_transfer(me, &f);
    if (me->index == 0) {
        doze(50 * MS);
        *death = clock_now();
        die(me);
    }
    CHECK_EQ(leat_await(&f), -ECONNRESET);
    check_took(me, "killed sender", *death, SECOND);
}

TCP_TEST(killed, before_first_contact_fails_the_first_use, .actors = 2, .hosts = 2, .logged = true)
{
    meet_idle(me);
    if (me->index == 1)
        die(me);
    wait_for_death(1);

    int64_t start = clock_now();
    CHECK_EQ(leat_send(me->loop, 1, 1, NULL, 0), -ECONNRESET);
    check_took(me, "killed before contact", start, SECOND);
}

/* ---- Cut links ---- */

enum cut { UNPLUGGED, SWALLOWED };

static int64_t cut_link(struct actor *me, enum cut cut)
{
    meet_idle(me);
    if (me->index == 0 && cut == UNPLUGGED)
        host_run(1, "ip link set eth0 down");
    else if (me->index == 0)
        host_run(SWITCH, "ip link set eth0-1 nomaster");
    meet_idle(me);
    return clock_now();
}

static void check_fails_in_time(struct actor *me, leat_future *f, int status, const char *what,
                                int64_t since)
{
    CHECK_EQ(leat_await(f), status);
    CHECK_ERROR(status == -ECONNRESET ? "LEAT_PEER_TIMEOUT" : "LEAT_TCP_INTERFACES");
    check_took(me, what, since, TIMEOUT);
    CHECK_EQ(finalize(me), -ECONNABORTED);
    CHECK_LE(clock_now() - since, TIMEOUT + 2 * LOADED_MACHINE);
}

static void cut_when_idle(struct actor *me, enum cut cut)
{
    leat_future f;

    connect_all(me);
    post_recv(me, &f, me->other, 1, NULL, 0);
    linger(me, 100 * MS);
    check_fails_in_time(me, &f, -ECONNRESET, "idle", cut_link(me, cut));
}

static void cut_in_mid_transfer(struct actor *me, enum cut cut)
{
    leat_future f;

    begin_transfer(me, &f);
    check_fails_in_time(me, &f, -ECONNRESET, "in mid-transfer", cut_link(me, cut));
}

/* The longer the window has been full, the more rarely the kernel probes it. */
static void cut_with_a_full_window(struct actor *me, enum cut cut)
{
    leat_future f;

    fill_the_window(me, &f);
    if (me->index == 0)
        CHECK_EQ(leat_await_for(&f, cut == SWALLOWED ? 1500 * MS : 0), LEAT_PENDING);

    int64_t since = cut_link(me, cut);
    if (me->index == 1)
        post_recv(me, &f, 0, 1, NULL, 0);
    check_fails_in_time(me, &f, -ECONNRESET, "full window", since);
}

static void cut_before_contact(struct actor *me, enum cut cut)
{
    leat_future f;
    int64_t since = cut_link(me, cut);

    post_send(me, &f, me->other, 1, NULL, 0);
    check_fails_in_time(me, &f, -EHOSTUNREACH, "never reached", since);
}

#define BOTH_CUTS(name)                            \
    static void name##_unplugged(struct actor *me) \
    {                                              \
        name(me, UNPLUGGED);                       \
    }                                              \
    static void name##_swallowed(struct actor *me) \
    {                                              \
        name(me, SWALLOWED);                       \
    }
BOTH_CUTS(cut_when_idle)
BOTH_CUTS(cut_in_mid_transfer)
BOTH_CUTS(cut_with_a_full_window)
BOTH_CUTS(cut_before_contact)

/* ---- Peers that are alive ---- */

/* Returns on actor 1 once it has been away for longer than the timeout, and at once on actor 0. */
static void keep_away(struct actor *me)
{
    meet_idle(me);
    if (me->index == 1)
        doze(BEYOND_TIMEOUT);
}

static void check_all_is_well(struct actor *me)
{
    use_everything(me);
    CHECK_EQ(counter(me, "net.peers_lost"), 0);
}

static void busy_before_contact(struct actor *me)
{
    keep_away(me);
    check_all_is_well(me);
}

static void busy_after_dialling(struct actor *me)
{
    leat_future f;

    if (me->index == 1)
        post_send(me, &f, 0, 99, NULL, 0);
    keep_away(me);
    CHECK_OK(me->index == 1 ? leat_await(&f) : leat_recv(me->loop, LEAT_ANY_PEER, 99, NULL, 0));
    check_all_is_well(me);
}

static void busy_when_idle(struct actor *me)
{
    connect_all(me);
    keep_away(me);
    check_all_is_well(me);
}

static void both_busy(struct actor *me)
{
    leat_future f;

    begin_transfer(me, &f);
    doze(BEYOND_TIMEOUT);
    CHECK_OK(leat_await(&f));
    check_all_is_well(me);
}

static void stopped_with_a_full_window(struct actor *me)
{
    pid_t pid = getpid();
    leat_future f;

    share(me, 1, &pid, sizeof pid);
    char *data = fill_the_window(me, &f);
    if (me->index == 0) {
        CHECK_OK(kill(pid, SIGSTOP));
        CHECK_EQ(leat_await_for(&f, BEYOND_TIMEOUT), LEAT_PENDING);
        check_idles(me);
        CHECK_OK(kill(pid, SIGCONT));
    }
    meet_idle(me);
    if (me->index == 0)
        CHECK_OK(leat_await(&f));
    meet(me);
    CHECK(holds(data, BULK, 0));
    check_all_is_well(me);
}

/* Each has a put stuck in its socket, and only one comes back in time to notice a silence. */
static void busy_with_both_windows_full(struct actor *me)
{
    char *mine = borrow(me, BULK), *data = fill(borrow(me, BULK), BULK, 1);
    leat_future f;
    leat_key keys[2];

    for (int owner = 0; owner < 2; owner++)
        expose(me, owner, mine, BULK, LEAT_REMOTE_WRITE, &keys[owner]);
    connect_all(me);
    meet_idle(me);
    leat_submit(me->loop, leat_prep_put(&f, &keys[me->other], 0, data, BULK));
    leat_poll(me->loop, 1);
    doze(me->index == 0 ? 700 * MS : BEYOND_TIMEOUT);
    CHECK_OK(leat_await(&f));
    meet(me);
    CHECK(holds(mine, BULK, 1));
}

/* With a full window, the signs of life are the probes of the busy side. */
static void busy_with_a_longer_timeout_of_its_own(struct actor *me)
{
    leat_future f;

    setenv("LEAT_PEER_TIMEOUT", me->index == 0 ? "2s" : "600s", 1);
    join(me);
    fill_the_window(me, &f);
    if (me->index == 0)
        CHECK_EQ(leat_await_for(&f, BEYOND_TIMEOUT), LEAT_PENDING);
    meet_idle(me);
    if (me->index == 0)
        CHECK_OK(leat_await(&f));
}

/* The dial connects only when the dialler is away, so that it is dropped as a silent stranger. */
static void busy_before_its_hello(struct actor *me)
{
    leat_future f;

    cut_link(me, SWALLOWED);
    if (me->index == 1) {
        post_send(me, &f, 0, 1, NULL, 0);
        host_run(SWITCH, "ip link set eth0-1 master eth0");
        meet_idle(me);
        CHECK_OK(leat_await(&f));
        return;
    }
    while (!find_sockets(CONNECTED, NULL))
        linger(me, 10 * MS);
    for (int i = 0, port = own_port(); i < 70; i++)
        visit(port);
    while (!counter(me, "tcp.strangers"))
        linger(me, 10 * MS);
    meet(me);
    recv_filled(me, LEAT_ANY_PEER, 1, 0);
}

static void cut_for_a_moment(struct actor *me)
{
    leat_future f;

    begin_transfer(me, &f);
    cut_link(me, UNPLUGGED);
    if (me->index == 0) {
        CHECK_EQ(leat_await_for(&f, SECOND), LEAT_PENDING);
        host_run(1, "ip link set eth0 up");
    }
    CHECK_OK(leat_await(&f));
    check_all_is_well(me);
}

#define BUSY(name)                           \
    {                                        \
#name, TWO_HOSTS("2s"), .body = name \
    }
#define CUT(name)                                             \
    {                                                         \
#name, TWO_HOSTS("2s"), .body = name, .rewires = true \
    }

/* Few tests, since each case does little but wait. */
Test(silence, of_a_link_fails_its_futures_within_the_timeout)
{
    static const struct trial trials[] = {
        CUT(cut_with_a_full_window_swallowed), CUT(cut_with_a_full_window_unplugged),
        CUT(cut_when_idle_swallowed),          CUT(cut_when_idle_unplugged),
        CUT(cut_in_mid_transfer_swallowed),    CUT(cut_in_mid_transfer_unplugged),
        CUT(cut_before_contact_swallowed),     CUT(cut_before_contact_unplugged),
    };

    run_over_tcp(trials, LENGTH_OF(trials));
}

Test(silence, of_a_live_peer_is_no_death)
{
    static const struct trial trials[] = {
        BUSY(stopped_with_a_full_window),
        {"busy_with_a_longer_timeout_of_its_own",
         {.actors = 2, .hosts = 2, .network = plug_with_small_buffers, .bare = true},
         .body = busy_with_a_longer_timeout_of_its_own},
        BUSY(busy_with_both_windows_full),
        BUSY(busy_before_contact),
        BUSY(busy_after_dialling),
        BUSY(busy_when_idle),
        BUSY(both_busy),
        {"busy_before_its_hello", TWO_HOSTS("30s"), .body = busy_before_its_hello, .rewires = true},
        {"cut_for_a_moment", TWO_HOSTS("30s"), .body = cut_for_a_moment, .rewires = true},
    };

    run_over_tcp(trials, LENGTH_OF(trials));
}
