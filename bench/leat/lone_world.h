/* A world of one rank beside the job's, for a test that needs settings of its own. */
#ifndef LEAT_BENCH_LEAT_LONE_WORLD_H
#define LEAT_BENCH_LEAT_LONE_WORLD_H

#include <string.h>

#include "bench/backend.h"

static inline int gather_alone(void *arg, const void *mine, void *all, size_t each)
{
    (void)arg;
    memcpy(all, mine, each);
    return 0;
}

/* Reads of a page or more count as long in it. `setting` may be NULL. */
static inline leat_world *lone_world_of(int loops, const char *setting)
{
    const char *settings[] = {"LEAT_FIXED_IO_MIN=4K", setting, NULL};
    leat_config config = {.size = sizeof config,
                          .loops = loops,
                          .ranks = 1,
                          .allgather = gather_alone,
                          .settings = settings};
    leat_world *world;

    require(leat_init(&world, &config), "init");
    return world;
}

static inline leat_world *lone_world(const char *setting)
{
    return lone_world_of(1, setting);
}

#endif
