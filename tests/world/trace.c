/* LEAT_TRACE. Each test runs its jobs in a folder of its own, and then reads what they left. */
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/world/timeline.h"

#define TRACED "LEAT_TRACE=trace"

static char folder[] = "/tmp/trace-test-XXXXXX";

static void enter_folder(void)
{
    cr_assert(mkdtemp(folder) && chdir(folder) == 0);
}

static void remove_folder(void)
{
    glob_t files = {0};

    if (chdir(folder) == 0 && glob("*", 0, NULL, &files) == 0)
        for (size_t i = 0; i < files.gl_pathc; i++)
            unlink(files.gl_pathv[i]);
    globfree(&files);
    rmdir(folder);
}

TestSuite(trace, .init = enter_folder, .fini = remove_folder);

static bool is(const struct span *span, const char *name)
{
    return strcmp(span->name, name) == 0;
}

static int count_spans(const struct timeline *timeline, const char *name)
{
    int count = 0;

    FOR_EACH_SPAN (span, timeline)
        count += is(span, name);
    return count;
}

static int count_in_file(const char *path, const char *name)
{
    struct timeline timeline = timeline_read(path);
    int count = count_spans(&timeline, name);

    timeline_free(&timeline);
    return count;
}

static void run_traced(int actors, enum layout layout, actor_body *body)
{
    run_job(&(struct plan){.actors = actors, .layout = layout, .settings = {TRACED}}, "job", NULL,
            body);
}

/* ---- Arrows ---- */

/* No two messages of a run have the same length, so a wrong arrow shows. */
static const size_t lengths[] = {1, 20, 1000, 20 * KIB, 200 * KIB};
enum { LENGTHS = LENGTH_OF(lengths), ROUNDS = 4, SENDERS = 2, MESSAGES = ROUNDS * LENGTHS };
enum { LONGEST = 256 * KIB, WITHDRAWN = LONGEST - 1, FIRST_TAG = 100 };

static size_t length_of(int sender, int message)
{
    return lengths[message % LENGTHS] + (size_t)(SENDERS * (message / LENGTHS) + sender - 1);
}

static void await_each(leat_future *futures, int count)
{
    for (int i = 0; i < count; i++)
        CHECK_OK(leat_await(&futures[i]));
}

static void send_rounds(struct actor *me, const char *data)
{
    leat_future sends[MESSAGES], withdrawn;

    /* This one leaves, where there is credit, and is never matched. */
    post_send(me, &withdrawn, me->other, FIRST_TAG + ROUNDS, data, WITHDRAWN);
    settle(me);
    leat_cancel(&withdrawn);
    CHECK_EQ(leat_await(&withdrawn), -ECANCELED);
    for (int i = 0; i < MESSAGES; i++)
        post_send(me, &sends[i], me->other, FIRST_TAG + (uint64_t)(i / LENGTHS), data,
                  length_of(me->index, i));
    settle(me);
    await_each(sends, MESSAGES);
}

/* Round 0 is expected, and the others are taken from storage, the last first. */
static void receive_rounds(struct actor *me, char *data)
{
    leat_future receives[SENDERS * MESSAGES], *next = receives, probe;

    for (int round = 0; round < ROUNDS; round++) {
        uint64_t tag = FIRST_TAG + (uint64_t)((ROUNDS - round) % ROUNDS);
        if (round == 1) {
            settle(me);
            settle(me);
            CHECK_OK(perform(me, leat_prep_probe(&probe, LEAT_ANY_PEER, tag, LEAT_EXACT)));
        }
        for (int i = 0; i < SENDERS * LENGTHS; i++, next++)
            post_recv(me, next, round == 2 ? peer_of(me, 1 + i % SENDERS) : LEAT_ANY_PEER, tag,
                      data + (size_t)(next - receives) * LONGEST, LONGEST);
    }
    await_each(receives, SENDERS * MESSAGES);
}

/* Keeps this variant's file from the next. Its ranks have it open, and go on writing to it. */
static void set_aside(struct actor *me)
{
    char name[] = "kept-XXXXXX";

    meet(me);
    if (me->index == 0)
        CHECK(close(mkstemp(name)) == 0 && rename("trace", name) == 0);
}

static void check_variants(struct plan plan, actor_body *body,
                           void (*check)(const struct timeline *timeline))
{
    glob_t files;

    plan.settings[0] = TRACED;
    run_variants(&plan, body);
    CHECK_OK(glob("kept-*", 0, NULL, &files));
    for (size_t i = 0; i < files.gl_pathc; i++) {
        struct timeline timeline = timeline_read(files.gl_pathv[i]);
        check(&timeline);
        timeline_free(&timeline);
    }
    globfree(&files);
}

static void exchange_rounds(struct actor *me)
{
    char *data = calloc(me->index == 0 ? SENDERS * MESSAGES : 1, LONGEST);

    CHECK(data);
    if (me->index == 0)
        receive_rounds(me, data);
    else
        send_rounds(me, data);
    set_aside(me);
    free(data);
}

/* Returns how many there are to receives with the tests' own tags. */
static int check_arrows(const struct timeline *timeline)
{
    int count = 0;

    FOR_EACH_SPAN (span, timeline) {
        CHECK(span->end > span->begin);
        if (!is(span, "receive") || span->error[0]) {
            CHECK(!span->from);
            continue;
        }
        CHECK(span->from && is(span->from, "send") && !span->from->error[0]);
        CHECK_EQ(span->from->arrows_out, 1);
        CHECK_EQ(span->from->length, span->length);
        CHECK_EQ(span->from->tag, span->tag);
        count += !strstr(span->what, "collective");
    }
    return count;
}

static void check_rounds(const struct timeline *timeline)
{
    CHECK_EQ(check_arrows(timeline), SENDERS * MESSAGES);
    CHECK_EQ(count_spans(timeline, "probe"), 1);
}

Test(trace, each_receive_has_an_arrow_from_its_own_send)
{
    check_variants((struct plan){.actors = 1 + SENDERS}, exchange_rounds, check_rounds);
}

static void count_handled(void *count, int peer, const void *data, size_t length)
{
    (void)peer, (void)data, (void)length;
    ++*(int *)count;
}

/* Handlers are set in reverse, so they do not run in the order sent. */
static void exchange_active_messages(struct actor *me)
{
    static const char data[LONGEST];
    leat_future sends[LENGTHS];
    int handled = 0;

    for (unsigned i = 0; me->index == 1 && i < LENGTHS; i++)
        leat_submit(me->loop, leat_prep_message(&sends[i], me->other, i, data, lengths[i]));
    settle(me);
    for (unsigned i = LENGTHS; me->index == 0 && i--;)
        CHECK_OK(leat_on_message(me->loop, i, count_handled, &handled));
    while (me->index == 0 && handled < LENGTHS)
        linger(me, MS);
    await_each(sends, me->index == 1 ? LENGTHS : 0);
    set_aside(me);
}

static void check_handlers(const struct timeline *timeline)
{
    int count = 0;
    char name[32];

    FOR_EACH_SPAN (span, timeline) {
        if (!span->from || !is(span->from, "active message"))
            continue;
        snprintf(name, sizeof name, "handler %d", (int)span->from->tag);
        CHECK(is(span, name) && span->end);
        count++;
    }
    CHECK_EQ(count, LENGTHS);
}

Test(trace, an_active_message_has_an_arrow_to_its_handler)
{
    check_variants((struct plan){.actors = 2}, exchange_active_messages, check_handlers);
}

/* Enough to fill each loop's buffer many times, and all fit for the short paths. */
enum { HOPS = 400, RING = 4 };

static void pass_around(struct actor *me)
{
    int next = peer_of(me, (me->index + 1) % me->count);
    int previous = peer_of(me, (me->index + me->count - 1) % me->count);
    leat_future f;

    for (uint64_t tag = 0; tag < HOPS; tag++) {
        post_recv(me, &f, previous, tag, NULL, 0);
        CHECK_OK(leat_send(me->loop, next, tag, NULL, 0));
        CHECK_OK(leat_await(&f));
    }
}

static void check_rings(const char *path, int rings, int actors)
{
    struct timeline timeline = timeline_read(path);

    CHECK_EQ(check_arrows(&timeline), rings * actors * HOPS);
    FOR_EACH_SPAN (span, &timeline)
        CHECK(!span->from || strcmp(span->rank, span->from->rank) != 0 ||
              strcmp(span->loop, span->from->loop) != 0);
    timeline_free(&timeline);
}

Test(trace, ranks_that_write_at_once_lose_nothing)
{
    run_traced(RING, AS_PROCESSES, pass_around);
    check_rings("trace", 1, RING);
}

Test(trace, each_loop_has_a_track_of_its_own)
{
    run_traced(2, AS_LOOPS, pass_around);
    check_rings("trace", 1, 2);
}

static void use_three_worlds(struct actor *me)
{
    struct actor twin = *me;

    join(&twin);
    pass_around(&twin);
    pass_around(me);
    CHECK_OK(finalize(&twin));
    CHECK_OK(finalize(me));
    meet_idle(me);
    join(me);
    pass_around(me);
}

Test(trace, worlds_share_the_file_side_by_side_and_one_after_another)
{
    run_traced(2, AS_PROCESSES, use_three_worlds);
    check_rings("trace", 3, 2);
}

static void pass_around_with_a_file_each(struct actor *me)
{
    char setting[32];

    snprintf(setting, sizeof setting, "LEAT_TRACE=part%d", me->index);
    me->config.settings = (const char *const[]){setting, NULL};
    join(me);
    pass_around(me);
}

Test(trace, the_files_of_several_hosts_can_be_concatenated)
{
    run_job(&(struct plan){.actors = 2, .bare = true}, "job", NULL, pass_around_with_a_file_each);
    CHECK_OK(system("cat part1 part0 >whole"));
    check_rings("whole", 1, 2);
}

/* ---- Spans ---- */

static void end_out_of_order(struct actor *me)
{
    leat_future first, second, bad, unstarted, chain;

    leat_submit(me->loop, leat_prep_promise(&first));
    leat_submit(me->loop, leat_prep_timer(&second, LEAT_FOREVER));
    CHECK_OK(leat_fulfil(&first, 7));
    CHECK_OK(leat_cancel(&second));
    leat_prep_send(&bad, 99, 0, NULL, 0);
    leat_prep_fsync(&unstarted, 0);
    CHECK_EQ(perform(me, leat_prep_chain(&chain, (leat_future *[]){&bad, &unstarted}, 2)), -EINVAL);
}

Test(trace, spans_overlap_freely_and_show_how_they_ended)
{
    run_traced(1, AS_PROCESSES, end_out_of_order);

    struct timeline timeline = timeline_read("trace");
    const struct span *spans = timeline.spans;
    CHECK_GE(timeline.span_count, 5);
    CHECK(is(&spans[0], "promise") && spans[0].length == 7 && !spans[0].error[0]);
    CHECK(is(&spans[1], "timer") && strcmp(spans[1].error, leat_strerror(-ECANCELED)) == 0);
    CHECK(spans[1].begin < spans[0].end && spans[0].end < spans[1].end);
    CHECK(is(&spans[2], "chain") && spans[2].end > spans[4].end);
    CHECK(strstr(spans[3].what, "to rank 99") && strstr(spans[3].error, "no such peer"));
    CHECK(is(&spans[4], "fsync") && spans[4].end && spans[4].error[0]);
    CHECK(strncmp(spans[0].rank, "rank 0 ", 7) == 0 && strcmp(spans[0].loop, "loop 0") == 0);
    timeline_free(&timeline);
}

/* ---- The file ---- */

static leat_world *lone_world(const char *setting)
{
    leat_config config = {.size = sizeof config,
                          .settings = (const char *const[]){TRACED, setting, NULL}};
    leat_world *world;

    CHECK_OK(leat_init(&world, &config));
    return world;
}

/* Runs a program that leaves one receive pending and does not finalize. */
static void run_and_end_by(void (*end)(leat_loop *loop))
{
    pid_t child = fork();

    if (child == 0) {
        static leat_future f;
        leat_loop *loop = leat_get_loop(lone_world(NULL), 0);
        leat_submit(loop, leat_prep_recv(&f, 0, 0x2a, LEAT_EXACT, NULL, 0));
        end(loop);
        raise(SIGKILL);
    }
    CHECK_EQ(waitpid(child, NULL, 0), child);

    struct timeline timeline = timeline_read("trace");
    CHECK_EQ(count_spans(&timeline, "receive"), 1);
    CHECK(strstr(timeline.spans[0].what, "tag 0x2a") && !timeline.spans[0].end);
    timeline_free(&timeline);
}

static void prepare_to_sleep(leat_loop *loop)
{
    while (leat_arm(loop) != 0)
        leat_poll(loop, 0);
}

static void poll_for_long(leat_loop *loop)
{
    leat_poll(loop, 0);
    doze(100 * MS);
    leat_poll(loop, 0);
}

static void fail_a_future(leat_loop *loop)
{
    leat_send(loop, 99, 0, NULL, 0);
}

static void exit_after_a_child_has(leat_loop *loop)
{
    (void)loop;
    if (fork() != 0)
        wait(NULL);
    exit(0);
}

/* Each run also has to replace the one before. */
Test(trace, a_program_that_never_finalizes_leaves_what_it_was_waiting_for)
{
    run_and_end_by(prepare_to_sleep);
    run_and_end_by(poll_for_long);
    run_and_end_by(fail_a_future);
    run_and_end_by(exit_after_a_child_has);
}

static void init_with_a_bad_path_on_one_rank(struct actor *me)
{
    static const struct {
        const char *setting, *cause;
        int status;
    } cases[] = {{"LEAT_TRACE=missing/trace", "LEAT_TRACE=missing/trace: No such file", -ENOENT},
                 {"LEAT_TRACE=.", "LEAT_TRACE=.: Is a directory", -EISDIR},
                 {"LEAT_TRACE=pipe", "not a regular file", -ESPIPE}};

    for (size_t i = 0; i < LENGTH_OF(cases); i++) {
        me->config.settings = (const char *const[]){me->index ? cases[i].setting : TRACED, NULL};
        CHECK_EQ(leat_init(&me->world, &me->config), cases[i].status);
        CHECK_ERROR(me->index ? cases[i].cause : "rank 1");
    }
}

Test(trace, a_file_that_cannot_be_written_fails_init_on_every_rank)
{
    CHECK_OK(mkfifo("pipe", 0600));
    run_job(&(struct plan){.actors = 2, .bare = true}, "job", NULL,
            init_with_a_bad_path_on_one_rank);
}

enum { LIMIT = 100 * KIB };

static void overfill(struct actor *me, const char *warning)
{
    struct stat file;
    leat_future f;

    for (int i = 0; i < 10000; i++) {
        leat_fulfil(leat_prep_promise(&f), 0);
        CHECK_OK(perform(me, &f));
    }
    CHECK_OK(finalize(me));
    CHECK_EQ(log_count(warning), 1);
    CHECK(stat("trace", &file) == 0 && file.st_size <= LIMIT);
    CHECK_GE(count_in_file("trace", "promise"), 100);
}

JOB_TEST(trace, stops_at_its_limit_and_the_job_goes_on, .actors = 1, .logged = true,
         .settings = {TRACED, "LEAT_TRACE_LIMIT=100K"})
{
    overfill(me, "reached LEAT_TRACE_LIMIT");
}

JOB_TEST(trace, a_write_that_is_cut_short_leaves_a_sound_file, .actors = 1, .needs = FORKED,
         .logged = true, .settings = {TRACED})
{
    CHECK_OK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){LIMIT, LIMIT}));
    overfill(me, "ends here");
}
