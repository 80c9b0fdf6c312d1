/* Coroutines' stacks, and what survives a switch between them. */
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "tests/runtime/fixture.h"
#include "tests/runtime/registers.h"

/* Writes to every kilobyte of at least that much stack. */
static __attribute__((noinline)) int descend(size_t bytes)
{
    volatile unsigned char frame[KIB];

    frame[0] = 1;
    frame[KIB - 1] = bytes > KIB ? (unsigned char)descend(bytes - KIB) : 1;
    return frame[0] & frame[KIB - 1];
}

static int use_stack(leat_loop *own, void *bytes)
{
    (void)own;
    return descend((size_t)bytes);
}

WorldTest(stack, is_as_large_as_the_setting_says, .setting = "LEAT_STACK_SIZE=4M")
{
    leat_future f;

    require_eq(run(leat_prep_coroutine(&f, use_stack, NUMBER(2 * MIB))), 0);
}

static char *stack_start;

static void exit_with_depth(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)context;
    _exit((int)((size_t)(stack_start - (char *)info->si_addr) / (16 * KIB)));
}

static int overflow(leat_loop *own, void *arg)
{
    (void)arg;
    stack_start = __builtin_frame_address(0);
    leat_yield(own);
    return descend(64 * MIB);
}

/* Later stacks are mapped just below the first, so only a guard can stop it in time. */
static void overflow_above_other_stacks(void *arg)
{
    static char signal_stack[256 * KIB];
    struct sigaction action = {.sa_sigaction = exit_with_depth,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK};
    leat_future f, others[4], gates[4];

    (void)arg;
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, NULL);
    sigaction(SIGSEGV, &action, NULL);
    open_world((struct shape){.setting = "LEAT_STACK_SIZE=1M"});
    leat_submit(loop, leat_prep_coroutine(&f, overflow, NULL));
    for (int i = 0; i < LENGTH(others); i++)
        leat_submit(loop, leat_prep_coroutine(&others[i], await_body, new_promise(&gates[i])));
    leat_await(&f);
}

Test(stack, an_overflow_faults_at_the_end_of_the_stack)
{
    int kibibytes = 16 * in_child(overflow_above_other_stacks, NULL);

    cr_assert(kibibytes >= 1008 && kibibytes <= 1024, "it faulted after %d KiB", kibibytes);
}

static void run_with_little_address_space(void *arg)
{
    FILE *file = fopen("/proc/self/statm", "r");
    unsigned long pages;
    leat_future f;

    (void)arg;
    open_world((struct shape){.setting = "LEAT_STACK_SIZE=1G"});
    require(file && fscanf(file, "%lu", &pages) == 1 && fclose(file) == 0);

    rlim_t limit = pages * (rlim_t)getpagesize() + 256 * MIB;
    require_eq(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}), 0);
    require_eq(run(leat_prep_coroutine(&f, use_stack, NULL)), -ENOMEM);
    require_error("LEAT_STACK_SIZE");
    close_world();
}

Test(stack, one_that_cannot_be_mapped_ends_the_coroutine_with_the_remedy)
{
    require_eq(in_child(run_with_little_address_space, NULL), 0);
}

WorldTest(stack, is_reused_by_the_next_coroutine)
{
    leat_future f;

    for (int i = 0; i < 100; i++)
        require_eq(run(leat_prep_coroutine(&f, use_stack, NUMBER(8 * KIB))), 0);
    require_eq(counter("coroutine.starts"), 100);
    require_eq(counter("coroutine.stacks_created"), 1);
}

static int keep_locals_while_parked(leat_loop *own, void *gate)
{
    void *volatile locals[64];

    (void)own;
    for (int i = 0; i < LENGTH(locals); i++)
        locals[i] = gate;
    require_eq(leat_await(gate), 0);
    for (int i = 0; i < LENGTH(locals); i++)
        require(locals[i] == gate);
    return 0;
}

WorldTest(stack, thousands_of_parked_coroutines_each_have_their_own)
{
    enum { COUNT = 5000 };
    static leat_future f[COUNT], gates[COUNT];

    for (int i = 0; i < COUNT; i++) {
        leat_prep_coroutine(&f[i], keep_locals_while_parked, new_promise(&gates[i]));
        leat_submit(loop, &f[i]);
    }
    settle();
    require_eq(counter("coroutine.starts"), COUNT);
    for (int i = 0; i < COUNT; i++)
        leat_fulfil(&gates[i * 7 % COUNT], 0);
    for (int i = 0; i < COUNT; i++)
        require_eq(leat_await(&f[i]), 0);
}

static int format_a_double(leat_loop *own, void *text)
{
    (void)own;
    require_eq((uintptr_t)__builtin_frame_address(0) % 16, 0);
    return snprintf(text, 8, "%.2f", (double)leat_ranks(world) / 4);
}

WorldTest(stack, is_aligned_as_the_abi_asks)
{
    leat_future f;
    char text[8];

    require_eq(run(leat_prep_coroutine(&f, format_a_double, text)), 0);
    require_text(text, "0.25");
}

static void yield(void)
{
    leat_yield(loop);
}

static int juggle_while_yielding(leat_loop *own, void *seed)
{
    (void)own;
    require(juggle((uintptr_t)seed, yield) == juggle((uintptr_t)seed, NULL));
    return 0;
}

WorldTest(stack, integer_and_floating_point_values_survive_a_switch)
{
    leat_future f[3];

    for (int i = 0; i < LENGTH(f); i++)
        leat_submit(loop, leat_prep_coroutine(&f[i], juggle_while_yielding, NUMBER(i + 1)));
    juggle_while_yielding(loop, NUMBER(99));
    for (int i = 0; i < LENGTH(f); i++)
        require_eq(leat_await(&f[i]), 0);
}
