/* Finding and pinning to cores, by hwloc. */
#include "world/cores.h"

#include <errno.h>

#include "runtime/error.h"

static int core_depth(const struct cores *cores)
{
    return hwloc_get_type_or_below_depth(cores->topology, HWLOC_OBJ_CORE);
}

int cores_open(struct cores *cores)
{
    if (hwloc_topology_init(&cores->topology) < 0)
        return error_from_errno("hwloc_topology_init");
    cores->affinity = hwloc_bitmap_alloc();
    if (!cores->affinity || hwloc_topology_load(cores->topology) < 0 ||
        hwloc_get_cpubind(cores->topology, cores->affinity, HWLOC_CPUBIND_THREAD) < 0 ||
        hwloc_topology_restrict(cores->topology, cores->affinity,
                                HWLOC_RESTRICT_FLAG_REMOVE_CPULESS) < 0) {
        int status = error_from_errno("hwloc cannot tell which cores this thread may use");
        cores_close(cores);
        return status;
    }
    cores->count = (int)hwloc_get_nbobjs_by_depth(cores->topology, core_depth(cores));
    return 0;
}

void cores_close(struct cores *cores)
{
    hwloc_bitmap_free(cores->affinity);
    hwloc_topology_destroy(cores->topology);
}

bool cores_pin(const struct cores *cores, int index)
{
    hwloc_obj_t core = hwloc_get_obj_by_depth(cores->topology, core_depth(cores),
                                              (unsigned)(index % cores->count));

    return core && hwloc_set_cpubind(cores->topology, core->cpuset, HWLOC_CPUBIND_THREAD) == 0;
}

void cores_unpin(const struct cores *cores)
{
    hwloc_set_cpubind(cores->topology, cores->affinity, HWLOC_CPUBIND_THREAD);
}
