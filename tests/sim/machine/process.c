/* The scheduler: one heap of timers, of which some give a process its turn. */
#include "tests/sim/machine/process.h"

#include <stdlib.h>

#include "runtime/context.h"
#include "runtime/sanitizer.h"
#include "tests/sim/machine/run.h"
#include "tests/sim/machine/space.h"

enum { STACK_SIZE = 256 * 1024, ROUNDS_PER_PAUSE = 128 };
#define ROUND_TIME 20

struct scheduling scheduling;
struct process *running;

static int64_t now = SECOND;
static struct timer_heap timers;
static void *scheduler_context;
static const void *scheduler_stack;
static size_t scheduler_stack_size;

int64_t sim_now(void)
{
    return now;
}

void sim_cancel(struct timer *timer)
{
    timer_stop(&timers, timer);
}

void sim_at(struct timer *timer, int64_t time, void (*fire)(struct timer *timer))
{
    sim_cancel(timer);
    if (time != NEVER)
        timer_start(&timers, timer, time > now ? time : now, fire);
}

void sim_run(void)
{
    while (timers.root) {
        now = timer_next(&timers);
        timer_expire(&timers, now, 1);
    }
}

static void take_turn(struct timer *timer)
{
    static uint64_t turns;
    struct process *process = CONTAINER_OF(timer, struct process, turn);
    void *fake_stack = NULL;

    running = process;
    CHECK(++turns < scheduling.most_turns, "progress", "the job is busy and gets nowhere");
    run_hash((uint64_t)now ^ (uint64_t)process->rank << 48);
    process->asleep = false;
    this_thread = process->thread;
    asan_start_switch(&fake_stack, process->stack, process->stack_size);
    context_switch(&scheduler_context, process->context);
    asan_finish_switch(fake_stack, &process->stack, &process->stack_size);
    process->thread = this_thread;
    this_thread = (struct thread){0};
    running = NULL;
}

static void end_turn(void)
{
    void *fake_stack = NULL;

    asan_start_switch(&fake_stack, scheduler_stack, scheduler_stack_size);
    context_switch(&running->context, scheduler_context);
    asan_finish_switch(fake_stack, NULL, NULL);
}

static void enter(void *arg)
{
    struct process *process = arg;

    asan_finish_switch(NULL, &scheduler_stack, &scheduler_stack_size);
    process->body(process);
    free(this_thread.error);
    CHECK(process->rank < 0 || (!process->heap && !process->mapped && !process->descriptors),
          "leaks", "it leaves %lld bytes of heap, %lld mapped bytes and %lld descriptors",
          (long long)process->heap, (long long)process->mapped, (long long)process->descriptors);
    end_turn();
}

void process_start(struct process *process, int rank, void (*body)(struct process *process),
                   int64_t delay)
{
    char *stack = space_take(STACK_SIZE);

    process->rank = rank;
    process->body = body;
    process->stack = stack;
    process->stack_size = STACK_SIZE;
    process->context = context_make(stack + STACK_SIZE, enter, process);
    process->thread.registered = true; /* no real thread will exit on its behalf */
    list_init(&process->segments);
    sim_at(&process->turn, now + delay, take_turn);
}

void process_wake(struct process *process)
{
    if (!process->asleep || process->dead)
        return;
    process->asleep = false;
    sim_at(&process->turn, now, take_turn);
}

void process_kill(struct process *process)
{
    process->dead = true;
    sim_cancel(&process->turn);
}

static void wait_until(int64_t time)
{
    if (running->on_pause)
        running->on_pause(running);
    if (!running->dead && !timer_running(&running->turn)) /* that may have killed or woken it */
        sim_at(&running->turn, time, take_turn);
    end_turn();
}

void process_sleep(int64_t deadline)
{
    running->asleep = true;
    wait_until(deadline);
}

void process_pause(int64_t duration)
{
    wait_until(now + duration);
}

void process_preempt(void)
{
    if (!chance_one_in(scheduling.preemption_odds))
        return;

    int64_t longest = chance_one_in(16) ? scheduling.longest_preemption : 4 * MICROSECOND;
    process_pause((int64_t)chance_spread((uint64_t)longest));
}

void process_spin(void)
{
    static unsigned rounds;

    if (++rounds % ROUNDS_PER_PAUSE == 0)
        process_pause(ROUNDS_PER_PAUSE * ROUND_TIME);
}
