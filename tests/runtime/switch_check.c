/* Exercises runtime/context.S alone, so that it can be built for another processor. */
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>

#include "runtime/context.h"
#include "tests/runtime/registers.h"

static void *main_context, *side_context;
static uint64_t side_result;

static void expect(int holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "failed: %s\n", what);
    exit(EXIT_FAILURE);
}

static void to_side(void)
{
    context_switch(&main_context, side_context);
}

static void to_main(void)
{
    context_switch(&side_context, main_context);
}

static void side(void *stack)
{
    char *frame = __builtin_frame_address(0);

    expect(frame > (char *)stack && frame < (char *)stack + 65536, "it runs on the given stack");
    expect((uintptr_t)frame % 16 == 0, "the stack is aligned");
    side_result = juggle(2, to_main);
    to_main();
}

int main(void)
{
    static alignas(16) char stack[65536];

    side_context = context_make(stack + sizeof stack, side, stack);
    expect(juggle(1, to_side) == juggle(1, NULL), "the caller's registers survive");
    to_side();
    expect(side_result == juggle(2, NULL), "the coroutine's registers survive");
    return 0;
}
