/* The cores that the calling thread may use. */
#ifndef LEAT_WORLD_CORES_H
#define LEAT_WORLD_CORES_H

#include <hwloc.h>
#include <stdbool.h>

struct cores {
    hwloc_topology_t topology; /* cut down to the thread's affinity */
    hwloc_bitmap_t affinity;
    int count;
};

/* On failure the last error is set. */
int cores_open(struct cores *cores);
void cores_close(struct cores *cores);

/* Pins the calling thread to that core, counted modulo their number. False if it was refused. */
bool cores_pin(const struct cores *cores, int index);

/* Gives the calling thread the affinity that cores_open found. */
void cores_unpin(const struct cores *cores);

#endif
