/* What a thread does between rounds that found no work: spin briefly, then sleep. */
#ifndef LEAT_RUNTIME_IDLE_H
#define LEAT_RUNTIME_IDLE_H

#include "runtime/settings.h"

/* One stretch without work. Zero it to begin a new one. */
struct idle {
    unsigned rounds;
    int64_t since, next_yield;
};

bool idle_decide(struct idle *idle, const struct settings *settings);

/* Call after each idle round. Most calls do not read the clock. */
static inline bool idle_should_sleep(struct idle *idle, const struct settings *settings)
{
    return ++idle->rounds % 8 == 0 && idle_decide(idle, settings);
}

/* Sleeps until a loop that the thread holds has work or the deadline passes. A thread that holds
 * none sleeps while `word` is 0. It may return early. */
void idle_sleep(struct idle *idle, const struct settings *settings, _Atomic uint32_t *word,
                int64_t deadline);

/* Polls, and sleeps when idle, until `done` or the deadline. Returns whether it is done. The thread
 * must hold a loop, and whatever makes `done` true must give one of its loops work. */
bool idle_poll_until(bool (*done)(void *arg), void *arg, int64_t deadline);

#endif
