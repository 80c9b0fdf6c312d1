/* A program built with --default-stream per-thread. The macro comes after CUDA's header, whose own
 * calls would otherwise take names that the double lacks. */
#include <cuda_runtime_api.h>

#define CUDA_API_PER_THREAD_DEFAULT_STREAM 1
#include "tests/gpu/fixture.h"

LONE_TEST(streams, null_is_the_stream_of_the_thread_where_the_program_is_built_so)
{
    cudaStream_t blocking;
    leat_future f, beside;

    CUDA(cudaStreamCreate(&blocking));
    CHECK_OK(leat_submit_on_stream(me->loop, leat_prep_promise(&f), NULL));
    CHECK_EQ(cudaStreamQuery(cudaStreamPerThread), cudaErrorNotReady);
    CHECK_OK(leat_submit_on_stream(me->loop, leat_prep_timer(&beside, 0), blocking));
    CHECK_OK(leat_await(&beside));
    CHECK_OK(leat_cancel(&f));
}
