/* Counting the closed gates. The count rises only under the write lock. */
#include "gpu/calm.h"

#include <pthread.h>

static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static _Atomic uint64_t closed, era;

uint64_t weather_begin(void)
{
    pthread_rwlock_rdlock(&lock);
    return atomic_load(&closed) ? atomic_load(&era) : 0;
}

void weather_end(void)
{
    pthread_rwlock_unlock(&lock);
}

bool calm_begin(void)
{
    if (!weather_begin())
        return true;
    weather_end();
    return false;
}

/* The lock is not held while the gate is queued: a full stream makes that wait for the loops. */
void calm_gate_closing(void)
{
    pthread_rwlock_wrlock(&lock);
    atomic_fetch_add(&era, 1);
    atomic_fetch_add(&closed, 1);
    pthread_rwlock_unlock(&lock);
}

void calm_gate_closed(void)
{
    atomic_fetch_add(&era, 1);
}

bool calm_gate_opened(void)
{
    return atomic_fetch_sub(&closed, 1) == 1;
}
