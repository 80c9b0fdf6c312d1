/* Starting the actors of a job, and watching over them. */
#include "tests/support/job.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "tests/support/buffers.h"
#include "tests/support/hosts.h"
#include "tests/support/stage.h"

enum { PATIENCE_SECONDS = 30 };

/* Where a sweep over counts of actors ends early. Larger jobs take a sanitizer far longer, through
 * the same code. */
#ifdef UNDER_SANITIZER
enum { LONGEST_SWEEP = 5 };
#else
enum { LONGEST_SWEEP = MAX_ACTORS };
#endif

/* For a machine as slow as the RDMA guest. */
static int number_from(const char *variable, int otherwise)
{
    const char *text = getenv(variable);

    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

struct stage *stage;
_Thread_local struct seat *own_seat;

/* Static, since threads that have failed outlive run_job. */
static struct {
    struct plan plan;
    actor_body *body;
    const char *settings[2 * MAX_SETTINGS + 1];
    struct actor actors[MAX_ACTORS];
    int runners; /* the processes or threads that the test itself starts */
    pid_t pids[MAX_ACTORS];
    pthread_t threads[MAX_ACTORS];
} job;

static void act(struct actor *me)
{
    job.body(me);
    meet(me);
}

static int act_as_coroutine(leat_loop *loop, void *actor)
{
    ((struct actor *)actor)->loop = loop;
    act(actor);
    return 0;
}

static void *act_on_own_loop(void *actor)
{
    struct actor *me = actor;

    own_seat = &stage->seats[me->index];
    me->loop = leat_get_loop(me->world, me->index);
    CHECK_OK(leat_acquire(me->loop));
    act(me);
    CHECK_OK(leat_release(me->loop));
    return NULL;
}

static void act_on_loops(struct actor *first)
{
    int count = first->count;

    for (int i = 1; i < count; i++) {
        job.actors[i].world = first->world;
        CHECK_OK(pthread_create(&job.threads[i], NULL, act_on_own_loop, &job.actors[i]));
    }
    act(first);
    for (int i = 1; i < count; i++)
        CHECK_OK(pthread_join(job.threads[i], NULL));
}

static void act_on_one_loop(struct actor *first)
{
    leat_future coroutines[MAX_ACTORS];
    int count = first->count;

    for (int i = 0; i < count; i++) {
        job.actors[i].world = first->world;
        leat_submit(first->loop,
                    leat_prep_coroutine(&coroutines[i], act_as_coroutine, &job.actors[i]));
    }
    for (int i = 0; i < count; i++)
        CHECK_OK(leat_await(&coroutines[i]));
}

static bool someone_died(void)
{
    for (int i = 0; i < MAX_ACTORS; i++)
        if (stage->seats[i].dying)
            return true;
    return false;
}

static void *run_rank(void *actor)
{
    struct actor *me = actor;

    own_seat = &stage->seats[me->index];
    if (!job.plan.bare)
        join(me);
    if (me->layout == AS_LOOPS)
        act_on_loops(me);
    else if (me->layout == AS_ONE_LOOP)
        act_on_one_loop(me);
    else
        act(me);
    if (me->world)
        CHECK_EQ(finalize(me), someone_died() ? -ECONNABORTED : 0);
    if (!stage->forked) {
        own_seat->over = true;
        stage_signal();
    }
    return NULL;
}

static void start_runner(int index)
{
    if (!stage->forked) {
        cr_assert_eq(pthread_create(&job.threads[index], NULL, run_rank, &job.actors[index]), 0);
        return;
    }
    job.pids[index] = fork();
    cr_assert_geq(job.pids[index], 0);
    if (job.pids[index] == 0) {
        if (job.plan.hosts) {
            own_seat = &stage->seats[index];
            host_enter(index * job.plan.hosts / job.plan.actors);
        }
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        run_rank(&job.actors[index]);
        _exit(0);
    }
}

static void blame(const char *format, int first, int second)
{
    int undecided = UNDECIDED;

    if (!atomic_compare_exchange_strong(&stage->verdict, &undecided, FAILED))
        return;

    char *at = stage->message, *end = at + sizeof stage->message;
    at += snprintf(at, (size_t)(end - at), format, first, second);
    for (int i = 0; i < job.plan.actors && at < end; i++) {
        const char *place = stage->seats[i].place;
        at += snprintf(at, (size_t)(end - at), "\n  actor %d [%s] last reached %s", i,
                       stage->seats[i].context, place ? place : "no check");
    }
}

static bool is_over(int index)
{
    struct seat *seat = &stage->seats[index];
    int status;

    if (stage->forked && !seat->over && waitpid(job.pids[index], &status, WNOHANG) > 0) {
        if (status != 0 && !seat->dying)
            blame("actor %d ended with wait status 0x%x", index, status);
        seat->over = true;
        stage_signal();
    }
    return seat->over;
}

static void supervise(void)
{
    int patience = number_from("TEST_PATIENCE", PATIENCE_SECONDS);
    time_t deadline = time(NULL) + patience;

    while (stage->verdict < FAILED) {
        int running = 0;
        for (int i = 0; i < job.runners; i++)
            running += !is_over(i);
        if (!running)
            break;
        if (time(NULL) > deadline)
            blame("%d still running after %d s", running, patience);
        doze(MS);
    }
    for (int i = 0; i < job.runners; i++) {
        if (stage->forked && !stage->seats[i].over) {
            kill(job.pids[i], SIGKILL);
            waitpid(job.pids[i], NULL, 0);
        } else if (!stage->forked && stage->verdict == UNDECIDED) {
            pthread_join(job.threads[i], NULL);
        }
    }
}

static void cast(const char *const *settings)
{
    const struct plan *plan = &job.plan;
    bool ranked = plan->layout == AS_PROCESSES || plan->layout == AS_THREADS;
    int count = 0;

    for (int i = 0; settings && i < MAX_SETTINGS && settings[i]; i++)
        job.settings[count++] = settings[i];
    for (int i = 0; i < MAX_SETTINGS && plan->settings[i]; i++)
        job.settings[count++] = plan->settings[i];
    job.settings[count] = NULL;
    job.runners = ranked ? plan->actors : 1;
    for (int i = 0; i < plan->actors; i++) {
        struct actor *actor = &job.actors[i];
        *actor = (struct actor){
            .index = i,
            .count = plan->actors,
            .layout = plan->layout,
            .config = {.size = sizeof(leat_config),
                       .loops = plan->layout == AS_LOOPS ? plan->actors : plan->loops,
                       .rank = i,
                       .ranks = plan->actors,
                       .allgather = ranked ? stage_allgather : NULL,
                       .allgather_arg = actor,
                       .settings = job.settings},
            .shared = stage->shared,
        };
        actor->other = peer_of(actor, i == 0);
    }
}

/* Returns the descriptor to put back. */
static int divert_log(void)
{
    int saved = dup(STDERR_FILENO);

    stage->log = memfd_create("log", MFD_CLOEXEC);
    cr_assert(saved >= 0 && stage->log >= 0);
    fcntl(stage->log, F_SETFL, O_APPEND);
    dup2(stage->log, STDERR_FILENO);
    return saved;
}

static void replay_log(int saved)
{
    char log[16 * KIB];
    ssize_t length = pread(stage->log, log, sizeof log, 0);

    dup2(saved, STDERR_FILENO);
    close(saved);
    close(stage->log);
    if (length > 0)
        fwrite(log, 1, (size_t)length, stderr);
}

static void make_network(void)
{
    if (job.plan.hosts)
        hosts_make(job.plan.hosts);
    if (job.plan.network)
        job.plan.network();
    else if (job.plan.hosts > 1)
        hosts_plug_all();
}

static void set_stage(const char *const *settings)
{
    stage = mmap(NULL, sizeof *stage, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    cr_assert_neq(stage, MAP_FAILED);
    stage->forked = job.plan.layout == AS_PROCESSES;
    stage->log = -1;
    cast(settings);
}

static void play(void)
{
    int saved = job.plan.logged ? divert_log() : -1;

    for (int i = 0; i < job.runners; i++)
        start_runner(i);
    supervise();
    if (saved >= 0)
        replay_log(saved);
}

static void run_once(const char *label, const char *const *settings)
{
    make_network();
    set_stage(settings);
    play();
    if (stage->verdict == SKIPPED)
        cr_skip_test("%s", stage->message);
    cr_assert(stage->verdict == UNDECIDED, "%s of %d: %s", label, job.plan.actors, stage->message);
    for (int i = 0; i < job.plan.actors; i++)
        return_loans(&job.actors[i]);
    munmap(stage, sizeof *stage);
    stage = NULL;
    if (job.plan.hosts)
        hosts_end();
}

void run_job(const struct plan *plan, const char *label, const char *const *settings,
             actor_body *body)
{
    cr_assert(plan->actors >= 1 && plan->actors <= MAX_ACTORS);
    job.plan = *plan;
    job.body = body;
#ifdef UNDER_TSAN
    if (plan->layout == AS_PROCESSES && !(plan->needs & FORKED) && !plan->hosts)
        job.plan.layout = AS_THREADS;
#endif
    for (int count = plan->fewest ? plan->fewest : plan->actors; count <= plan->actors; count++) {
        job.plan.actors = count;
        run_once(label, settings);
        if (count >= number_from("TEST_LONGEST_SWEEP", LONGEST_SWEEP))
            break;
    }
}

static bool can_share_hosts(const struct trial *a, const struct trial *b)
{
    return a->plan.hosts == b->plan.hosts && a->plan.network == b->plan.network && !a->rewires &&
           !b->rewires;
}

static pid_t start_trial(const struct trial *trial, const struct trial *previous)
{
    cr_assert(trial->plan.actors >= 1 && trial->plan.actors <= MAX_ACTORS);
    job.plan = trial->plan;
    job.plan.layout = AS_PROCESSES;
    job.body = trial->body;
    if (!previous || !can_share_hosts(trial, previous))
        make_network();
    set_stage(trial->settings);

    pid_t supervisor = fork();
    cr_assert_geq(supervisor, 0);
    if (supervisor == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        play();
        _exit(0);
    }
    return supervisor;
}

void run_together(const struct trial *trials, size_t count)
{
    struct stage *stages[MAX_TRIALS];
    pid_t supervisors[MAX_TRIALS];
    const char *skipped = NULL;
    bool failed = false;

    cr_assert_leq(count, MAX_TRIALS);
    for (size_t i = 0; i < count; i++) {
        supervisors[i] = start_trial(&trials[i], i ? &trials[i - 1] : NULL);
        stages[i] = stage;
        stage = NULL;
    }
    for (size_t i = 0; i < count; i++) {
        int status = -1;
        waitpid(supervisors[i], &status, 0);
        bool sound = status == 0 && stages[i]->verdict != FAILED;
        cr_expect(sound, "%s, %s: %s", trials[i].label,
                  trials[i].settings[0] ? trials[i].settings[0] : "as it is", stages[i]->message);
        failed |= !sound;
        if (stages[i]->verdict == SKIPPED)
            skipped = stages[i]->message;
    }
    hosts_end();
    if (skipped && !failed)
        cr_skip_test("%s", skipped);
}
