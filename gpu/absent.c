/* What a build without the CUDA toolkit has in place of the rest of gpu/. */
#include <stdio.h>

#include "gpu/gpu.h"
#include "leat/cuda.h"
#include "runtime/future.h"

static const char why[] = "this library was built without the CUDA toolkit";

int gpu_open(struct gpu **opened, struct memory *memory, leat_loop *const *loops, int count)
{
    (void)loops, (void)count;
    *opened = NULL;
    memory->kinds.why_only_host = why;
    return 0;
}

void gpu_close(struct gpu *gpu)
{
    (void)gpu;
}

bool gpu_describe(char *text, size_t size)
{
    snprintf(text, size, "%s", why);
    return false;
}

static void refuse_event(struct future *future)
{
    future_end(future, -EOPNOTSUPP, why);
}

leat_future *leat_prep_cuda_event(leat_future *f, cudaEvent_t event)
{
    static const struct operation operation = {.name = "CUDA event", .start = refuse_event};

    (void)event;
    future_prepare(f, &operation);
    return f;
}

int leat_submit_on_stream(leat_loop *loop, leat_future *f, cudaStream_t stream)
{
    int status = future_check_submit(loop, future_of(f), "leat_submit_on_stream");

    (void)stream;
    return status < 0 ? status : future_refuse(loop, future_of(f), -EOPNOTSUPP, why);
}
