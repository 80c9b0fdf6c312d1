/* Switching stacks. A context is the stack pointer of a suspended call to context_switch.
 * The floating-point modes belong to the thread and are not switched. */
#ifndef LEAT_RUNTIME_CONTEXT_H
#define LEAT_RUNTIME_CONTEXT_H

/* Returns a context that calls entry(arg) on the stack below `top`, which is 16-aligned.
 * `entry` must not return. */
void *context_make(void *top, void (*entry)(void *arg), void *arg);

void context_switch(void **save, void *to);

#endif
