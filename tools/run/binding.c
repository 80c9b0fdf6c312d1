/* Gives each rank a run of neighbouring cores, with all their hardware threads. With more ranks
 * than cores, each gets one core and the ranks wrap around. */
#include "tools/run/binding.h"

#include <errno.h>
#include <hwloc.h>
#include <stdint.h>
#include <string.h>

#include "tools/run/report.h"

/* hwloc heeds cgroups by itself, but not an affinity such as taskset's. */
static bool load_allowed(hwloc_topology_t topology, hwloc_cpuset_t scratch)
{
    return hwloc_topology_load(topology) == 0 && hwloc_get_cpubind(topology, scratch, 0) == 0 &&
           hwloc_topology_restrict(topology, scratch, 0) == 0;
}

static void find_share(hwloc_topology_t topology, unsigned rank, unsigned ranks,
                       hwloc_cpuset_t share)
{
    int depth = hwloc_get_type_or_below_depth(topology, HWLOC_OBJ_CORE);
    uint64_t cores = hwloc_get_nbobjs_by_depth(topology, depth);
    uint64_t first = ranks > cores ? rank % cores : rank * cores / ranks;
    uint64_t end = ranks > cores ? first + 1 : (rank + 1) * cores / ranks;

    hwloc_bitmap_zero(share);
    for (uint64_t core = first; core < end; core++)
        hwloc_bitmap_or(share, share,
                        hwloc_get_obj_by_depth(topology, depth, (unsigned)core)->cpuset);
}

bool binding_apply(const struct ranks *ranks)
{
    hwloc_topology_t topology;
    if (hwloc_topology_init(&topology) < 0) {
        report("--bind: cannot start hwloc: %s", strerror(errno));
        return false;
    }

    hwloc_cpuset_t share = hwloc_bitmap_alloc();
    bool bound = share && load_allowed(topology, share);
    if (!bound)
        report("--bind: cannot find the allowed cores: %s", strerror(errno));

    for (int rank = 0; bound && rank < ranks->count; rank++) {
        find_share(topology, (unsigned)rank, (unsigned)ranks->count, share);
        bound = hwloc_set_proc_cpubind(topology, ranks->each[rank].pid, share, 0) == 0;
        if (!bound)
            report("--bind: cannot bind rank %d: %s", rank, strerror(errno));
    }

    hwloc_bitmap_free(share);
    hwloc_topology_destroy(topology);
    return bound;
}
