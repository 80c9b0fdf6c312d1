/* Device memory shared with the other processes of a host. */
#ifndef LEAT_GPU_IPC_H
#define LEAT_GPU_IPC_H

#include "gpu/state.h"

/* For `struct kind_ops`. Releasing anything but an import does nothing. */
bool ipc_share(leat_loop *loop, struct range range, struct share *share);
void *ipc_import(leat_loop *loop, int peer, const struct share *share, size_t length);
void ipc_release(leat_loop *loop, void *imported);

/* The device that has imported the address, or NULL. */
struct device *ipc_device(struct gpu *gpu, const void *data);

/* A chore. */
void ipc_open_wanted(struct gpu_loop *loop);

void ipc_close(struct gpu *gpu);

#endif
