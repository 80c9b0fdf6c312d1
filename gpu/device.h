/* A world's devices. The first use of one makes all that could later have to wait for it: the
 * streams, the kernel, and the pinned memory of gates and bounces. */
#ifndef LEAT_GPU_DEVICE_H
#define LEAT_GPU_DEVICE_H

#include "gpu/state.h"

/* Any thread, without the world's lock. A NULL context gives CUDA_ERROR_INVALID_CONTEXT. */
CUresult device_get(struct gpu *gpu, CUcontext context, struct device **device);

/* The same for every device on which the program has a context, before a gate closes. An error is
 * left for the first use to meet. */
void devices_open_all(struct gpu *gpu);

/* For memory that belongs to no device in particular. NULL if the program has no context. */
struct device *device_nearest(struct gpu_loop *loop);

/* The caller's context, or else the one that the CUDA runtime would take. NULL if there is none. */
CUcontext device_default_context(void);
#define NO_CONTEXT "this thread has no CUDA context; call cudaSetDevice first"

/* driver_enter, for a call whose failure needs no words. */
bool device_enter(const struct device *device, struct visit *visit);

/* The first step of closing: waits for the device, or finds that it has been reset. */
void device_drain(struct device *device);
void devices_close(struct gpu *gpu);

#endif
