#include "tests/gpu/double/stream.h"

#include <stdlib.h>

#include "tests/gpu/double/engine.h"

#define STREAM_MAGIC UINT64_C(0x6d6165727473)

static CUstream newest;
static int captures;
static _Thread_local CUstream per_thread[MAX_DEVICES];
static _Thread_local CUstreamCaptureMode thread_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

static CUstream make_stream(bool blocking)
{
    CUstream stream = allocate(sizeof *stream);

    *stream = (struct CUstream_st){
        .magic = STREAM_MAGIC,
        .id = new_id(),
        .older = newest,
        .context = current_context(),
        .blocking = blocking,
        .connection =
            driver.connections ? current_context()->streams_made++ % driver.connections : 0,
    };
    list_init(&stream->queue);
    return newest = stream;
}

static CUresult look_up(CUresult refusal, CUstream *stream)
{
    CUcontext context = current_context();

    if (refusal)
        return refusal;
    if (*stream && *stream != CU_STREAM_LEGACY && *stream != CU_STREAM_PER_THREAD) {
        if ((*stream)->magic != STREAM_MAGIC)
            breach("that is not a stream, or it has been destroyed");
        return CUDA_SUCCESS;
    }
    if (!context)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "a default stream needs a current context");

    CUstream *slot =
        *stream == CU_STREAM_PER_THREAD ? &per_thread[context->device] : &context->legacy;
    if (!*slot)
        *slot = make_stream(true);
    *stream = *slot;
    return CUDA_SUCCESS;
}

/* The capture that a use of this stream would have to wait for. */
static CUgraph implicit_capture(CUstream stream)
{
    if (!captures || stream != stream->context->legacy)
        return NULL;
    for (CUstream other = newest; other; other = other->older)
        if (other->capture && other->blocking && other->context == stream->context)
            return other->capture;
    return NULL;
}

CUresult stream_resolve(CUresult refusal, CUstream *stream)
{
    if ((refusal = look_up(refusal, stream)))
        return refusal;

    CUgraph implicit = implicit_capture(*stream);
    if (implicit) {
        implicit->invalidated = true;
        return refuse(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, "a blocking stream is being captured");
    }
    if ((*stream)->capture && (*stream)->capture->invalidated)
        return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority)
{
    CALL(CONTEXT);
    (void)priority; /* a hint */
    if (refusal || flags > CU_STREAM_NON_BLOCKING)
        return refusal ? refusal : CUDA_ERROR_INVALID_VALUE;
    *stream = make_stream(flags == CU_STREAM_DEFAULT);
    driver.census.streams++;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream)
{
    CALL(STARTED);
    CUstream handle = stream;

    if ((refusal = look_up(refusal, &stream)) || stream != handle)
        return refusal ? refusal : CUDA_ERROR_INVALID_HANDLE;
    stream->magic = 0;
    driver.census.streams--;
    return driver.sticky;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context)
{
    CALL(STARTED);
    if (!(refusal = look_up(refusal, &stream)))
        *context = stream->context;
    return refusal;
}

CUresult cuStreamGetId(CUstream stream, unsigned long long *id)
{
    CALL(STARTED);
    if (!(refusal = look_up(refusal, &stream)))
        *id = stream->id;
    return refusal;
}

CUresult cuStreamQuery(CUstream stream)
{
    CALL(CONTEXT | UNSAFE);
    if ((refusal = stream_resolve(refusal, &stream)) || (refusal = capture_forbid(stream)))
        return refusal;
    return stream->depth ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    CALL(CONTEXT | UNSAFE);
    if ((refusal = stream_resolve(refusal, &stream)) || (refusal = capture_forbid(stream)))
        return refusal;
    return engine_drain_stream(stream);
}

/* ---- Capture ---- */

CUresult capture_forbid(CUstream stream)
{
    if (!stream->capture)
        return CUDA_SUCCESS;
    stream->capture->invalidated = true;
    return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a stream is being captured");
}

static bool binds_this_thread(CUgraph capture)
{
    if (pthread_equal(capture->thread, pthread_self()))
        return capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           thread_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

CUresult capture_check_unsafe_call(void)
{
    if (!captures || thread_mode == CU_STREAM_CAPTURE_MODE_RELAXED)
        return CUDA_SUCCESS;
    for (CUstream stream = newest; stream; stream = stream->older)
        if (stream->capture && binds_this_thread(stream->capture))
            return capture_forbid(stream);
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    CALL(STARTED);
    CUstreamCaptureMode before = thread_mode;

    if (refusal)
        return refusal;
    thread_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
    CALL(CONTEXT);
    if ((refusal = look_up(refusal, &stream)))
        return refusal;
    if (stream == stream->context->legacy)
        return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "that is the legacy stream");
    if (stream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    stream->capture = allocate(sizeof *stream->capture);
    *stream->capture = (struct CUgraph_st){.mode = mode, .thread = pthread_self()};
    captures++;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    CALL(CONTEXT);
    if ((refusal = look_up(refusal, &stream)) || !stream->capture)
        return refusal ? refusal : CUDA_ERROR_ILLEGAL_STATE;
    *graph = stream->capture;
    stream->capture = NULL;
    captures--;
    if (!(*graph)->invalidated)
        return CUDA_SUCCESS;
    free(*graph);
    *graph = NULL;
    return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    CALL(HEALTHY);
    if ((refusal = look_up(refusal, &stream)))
        return refusal;
    if (implicit_capture(stream))
        return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    *status = !stream->capture               ? CU_STREAM_CAPTURE_STATUS_NONE
              : stream->capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                             : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    return CUDA_SUCCESS;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count)
{
    CALL(STARTED);
    if (nodes)
        breach("the double only counts a graph's nodes");
    *count = graph->nodes;
    return refusal;
}

CUresult cuGraphDestroy(CUgraph graph)
{
    CALL(STARTED);
    if (!refusal)
        free(graph);
    return refusal;
}
