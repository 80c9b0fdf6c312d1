/* Streams, and their capture. A stream's storage is never freed, so a late use is recognised. */
#ifndef LEAT_TESTS_GPU_DOUBLE_STREAM_H
#define LEAT_TESTS_GPU_DOUBLE_STREAM_H

#include "tests/gpu/double/call.h"

/* Captured work is counted and dropped: a graph cannot be launched. */
struct CUgraph_st {
    size_t nodes;
    bool invalidated;
    CUstreamCaptureMode mode;
    pthread_t thread;
};

struct CUstream_st {
    uint64_t magic, id;
    CUstream older;
    CUcontext context;
    bool blocking; /* it takes turns with the legacy stream */
    int connection;
    CUgraph capture;

    struct list queue, busy;
    int depth;
};

/* Turns a handle, perhaps a default one, into a stream that may be given work. Passes on an
 * earlier refusal. */
CUresult stream_resolve(CUresult refusal, CUstream *stream);
/* Spoils the capture that the stream is under, if any. */
CUresult capture_forbid(CUstream stream);
CUresult capture_check_unsafe_call(void);

#endif
