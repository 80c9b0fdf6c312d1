/* That the double is as strict as it claims. The suite `cuda` holds for a real GPU too, so running
 * it there checks the double's reading of the manual; the suite `strict` is for the double alone.
 */
#include <criterion/criterion.h>
#include <cuda.h>
#include <cuda_runtime_api.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tests/gpu/double/control.h"
#include "tests/gpu/double/proof/kernels.h"

#define TEXT(name) #name
#define DRIVER(name) ((__typeof__(&name))dlsym(dlopen("libcuda.so.1", RTLD_LAZY), TEXT(name)))
#define EXPECT(call, wanted)                                        \
    do {                                                            \
        int got = (int)(call);                                      \
        cr_assert(got == (int)(wanted), "%s gives %d", #call, got); \
    } while (0)
#define OK(call) EXPECT(call, 0)

enum { WORDS = 500, BYTES = WORDS * sizeof(int64_t), LARGE = 4 << 20 };

static void *on_device(size_t size)
{
    void *data;

    OK(cudaMalloc(&data, size));
    return data;
}

static void *pinned(size_t size)
{
    void *data;

    OK(cudaMallocHost(&data, size));
    return memset(data, 0, size);
}

static cudaStream_t stream_with(unsigned flags)
{
    cudaStream_t stream;

    OK(cudaStreamCreateWithFlags(&stream, flags));
    return stream;
}

/* The stream goes on once the word is 1. */
static _Atomic uint32_t *close_gate(cudaStream_t stream)
{
    void *word = pinned(4);

    OK(DRIVER(cuStreamWaitValue32)(stream, (uintptr_t)word, 1, CU_STREAM_WAIT_VALUE_GEQ));
    return word;
}

Test(cuda, a_kernel_computes_what_the_host_does)
{
    int64_t *words = on_device(BYTES), found[WORDS];

    OK(launch_scramble(words, WORDS, 77, NULL));
    OK(cudaMemcpy(found, words, BYTES, cudaMemcpyDefault));
    for (int i = 0; i < WORDS; i++)
        cr_assert_eq(found[i], scramble(i, 77), "word %d", i);
}

Test(cuda, a_wait_holds_its_stream_and_the_legacy_one_but_no_other)
{
    cudaStream_t gated = stream_with(cudaStreamDefault), apart = stream_with(cudaStreamNonBlocking);
    char *device = on_device(2), *host = pinned(2);

    OK(cudaMemset(device, 7, 2));
    OK(cudaDeviceSynchronize());

    _Atomic uint32_t *gate = close_gate(gated);
    OK(cudaMemcpyAsync(host + 1, device, 1, cudaMemcpyDefault, apart));
    OK(cudaStreamSynchronize(apart));
    OK(cudaMemcpyAsync(host, device, 1, cudaMemcpyDefault, NULL));
    usleep(5000); /* ample time for a copy that is not held */
    EXPECT(cudaStreamQuery(NULL), cudaErrorNotReady);
    cr_assert(host[0] == 0 && host[1] == 7);
    *gate = 1;
    OK(cudaStreamSynchronize(NULL));
    cr_assert_eq(host[0], 7);
}

static void *allocate_without_context(void *result)
{
    CUdeviceptr address;

    *(CUresult *)result = DRIVER(cuMemAlloc)(&address, 1);
    return NULL;
}

Test(cuda, a_new_thread_has_no_context)
{
    pthread_t thread;
    CUresult result;

    on_device(1);
    OK(pthread_create(&thread, NULL, allocate_without_context, &result));
    OK(pthread_join(thread, NULL));
    EXPECT(result, CUDA_ERROR_INVALID_CONTEXT);
}

Test(cuda, bad_ranges_and_pitches_are_refused)
{
    char *to = on_device(LARGE), *from = on_device(LARGE);
    uint32_t pageable = 0;

    cr_assert(cudaMemcpy(to + LARGE - 1, from, 1 << 30, cudaMemcpyDefault));
    cr_assert(cudaMemcpy2DAsync(to, 8, from, 16, 16, 2, cudaMemcpyDefault, NULL));
    cr_assert(DRIVER(cuStreamWaitValue32)(NULL, (uintptr_t)&pageable, 0, 0));
}

static int import_and_fill(int channel)
{
    cudaIpcMemHandle_t handle;
    void *data;

    return read(channel, &handle, sizeof handle) != sizeof handle ||
           cudaIpcOpenMemHandle(&data, handle, cudaIpcMemLazyEnablePeerAccess) ||
           cudaMemset(data, 9, LARGE) || cudaDeviceSynchronize() || cudaIpcCloseMemHandle(data);
}

Test(cuda, a_handle_opens_in_another_process_only_and_pools_have_none)
{
    cudaIpcMemHandle_t handle;
    int channel[2], status;
    void *other;
    char byte;

    OK(pipe(channel));
    pid_t child = fork();
    if (child == 0)
        _exit(close(channel[1]) || import_and_fill(channel[0]));

    char *data = on_device(LARGE);
    OK(cudaIpcGetMemHandle(&handle, data));
    cr_assert(cudaIpcOpenMemHandle(&other, handle, cudaIpcMemLazyEnablePeerAccess));
    EXPECT(write(channel[1], &handle, sizeof handle), sizeof handle);
    cr_assert(waitpid(child, &status, 0) == child && status == 0);
    OK(cudaMemcpy(&byte, data + LARGE - 1, 1, cudaMemcpyDefault));
    cr_assert_eq(byte, 9);
    OK(cudaMallocAsync(&other, LARGE, NULL));
    cr_assert(cudaIpcGetMemHandle(&handle, other));
}

Test(cuda, an_allocation_spoils_a_capture)
{
    cudaStream_t stream = stream_with(cudaStreamNonBlocking);
    cudaGraph_t graph;
    void *data;

    OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    EXPECT(cudaMalloc(&data, 1), cudaErrorStreamCaptureUnsupported);
    EXPECT(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureInvalidated);
}

static void set_flag(void *flag)
{
    *(bool *)flag = true;
}

Test(cuda, a_fault_is_sticky_and_drops_host_functions)
{
    bool ran = false;
    void *data;

    OK(launch_scramble(NULL, 1, 0, NULL));
    cudaLaunchHostFunc(NULL, set_flag, &ran); /* which may see the error already */
    EXPECT(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
    EXPECT(cudaMalloc(&data, 1), cudaErrorIllegalAddress);
    cr_assert_not(ran);
}

/* ---- The double alone ---- */

static const struct cuda_double *need_double(void)
{
    const struct cuda_double *control = cuda_double();

    if (!control)
        cr_skip_test("this is a real GPU");
    return control;
}

static void expect_breach(void (*misdeed)(void), const char *message)
{
    char said[1024] = "";
    int channel[2], status;

    need_double();
    OK(pipe(channel));
    pid_t child = fork();
    if (child == 0) {
        dup2(channel[1], STDERR_FILENO);
        setenv("CUDA_DOUBLE_PATIENCE_MS", "50", 1);
        setenv("CUDA_DOUBLE_DELAY_US", "0", 1);
        misdeed();
        _exit(0);
    }
    close(channel[1]);
    cr_assert(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
    cr_assert(read(channel[0], said, sizeof said - 1) > 0 && strstr(said, message), "%s", said);
}

/* These run in a child, where Criterion's assertions do not work. */
static cudaStream_t stuck_stream(void)
{
    cudaStream_t stream;
    void *word;

    cudaMallocHost(&word, 4);
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    DRIVER(cuStreamWaitValue32)(stream, (uintptr_t)word, 1, CU_STREAM_WAIT_VALUE_EQ);
    return stream;
}

static void free_behind_a_wait(void)
{
    void *data;

    cudaMalloc(&data, 8);
    stuck_stream();
    cudaFree(data);
}

static void load_behind_a_wait(void)
{
    unsetenv("CUDA_MODULE_LOADING");
    stuck_stream();
    launch_scramble(NULL, 1, 0, NULL);
}

static void copy_pageable_behind_a_wait(void)
{
    void *data;

    cudaMalloc(&data, 8);
    cudaMemcpyAsync(data, "pageable", 8, cudaMemcpyDefault, stuck_stream());
}

static void share_a_queue_with_a_wait(void)
{
    cudaStream_t other;
    void *data;

    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", 1);
    cudaMalloc(&data, 8);
    cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
    stuck_stream();
    cudaMemsetAsync(data, 0, 8, other);
    cudaStreamSynchronize(other);
}

Test(strict, calls_that_wait_deadlock_against_a_waiting_stream)
{
    expect_breach(free_behind_a_wait, "cuMemFree: deadlock");
    expect_breach(load_behind_a_wait, "cuModuleLoadData: deadlock");
    expect_breach(copy_pageable_behind_a_wait, "cuMemcpyAsync: deadlock");
    expect_breach(share_a_queue_with_a_wait, "cuStreamSynchronize: deadlock");
}

static void query(void *stream)
{
    cudaStreamQuery(stream);
}

static void call_from_a_host_function(void)
{
    cudaLaunchHostFunc(NULL, query, NULL);
    sleep(30);
}

static void free_what_is_in_use(void)
{
    void *data;

    cudaMallocAsync(&data, 8, NULL);
    cudaMemsetAsync(data, 0, 8, stuck_stream());
    cudaFree(data);
}

/* Exports an allocation, and when told to, replaces it with another and exports that. */
static void export_twice(int channel)
{
    cudaIpcMemHandle_t handle;
    void *data = NULL;

    do {
        cudaFree(data);
        cudaMalloc(&data, 8);
        cudaIpcGetMemHandle(&handle, data);
    } while (write(channel, &handle, sizeof handle) > 0 && read(channel, &handle, 1) > 0);
    _exit(0);
}

static cudaError_t import_next(int channel, void **data)
{
    cudaIpcMemHandle_t handle;

    if (read(channel, &handle, sizeof handle) != sizeof handle)
        _exit(0);
    return cudaIpcOpenMemHandle(data, handle, cudaIpcMemLazyEnablePeerAccess);
}

/* It gets as far as the breach only if the stale import stands in the way of the fresh one. */
static void use_a_stale_import(void)
{
    void *stale, *fresh;
    int ends[2];

    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    if (fork() == 0 && close(ends[0]) == 0)
        export_twice(ends[1]);
    if (import_next(ends[0], &stale) == cudaSuccess && write(ends[0], "", 1) == 1 &&
        import_next(ends[0], &fresh) == cudaErrorAlreadyMapped)
        cudaMemset(stale, 0, 8);
}

Test(strict, undefined_behaviour_aborts)
{
    expect_breach(use_a_stale_import, "has freed its memory");
    expect_breach(call_from_a_host_function, "a host function may not call CUDA");
    expect_breach(free_what_is_in_use, "queued work still uses this memory");
}

static uint64_t buffer_id(void *data)
{
    unsigned long long id;

    OK(DRIVER(cuPointerGetAttribute)(&id, CU_POINTER_ATTRIBUTE_BUFFER_ID, (uintptr_t)data));
    return id;
}

Test(strict, an_address_comes_back_with_a_new_id)
{
    need_double();

    void *first = on_device(LARGE);
    uint64_t id = buffer_id(first);
    OK(cudaFree(first));
    cr_assert_eq(on_device(LARGE), first);
    cr_assert_neq(buffer_id(first), id);
}

Test(strict, a_copy_from_pageable_memory_returns_before_it_has_landed)
{
    const struct cuda_double *control = need_double();
    char *device = on_device(1), byte = 5;

    control->hold(true);
    OK(cudaMemcpy(device, &byte, 1, cudaMemcpyDefault));
    byte = 6;
    EXPECT(control->census().queued, 1);
    control->hold(false);
    OK(cudaMemcpy(&byte, device, 1, cudaMemcpyDefault));
    cr_assert_eq(byte, 5);
}

Test(strict, a_copy_in_three_dimensions_keeps_to_the_largest_pitch)
{
    const struct cuda_double *control = need_double();
    char to[5] = "";
    CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                          .srcHost = ".a..b.....c..d.",
                          .srcXInBytes = 1,
                          .srcPitch = 3,
                          .srcHeight = 3,
                          .dstMemoryType = CU_MEMORYTYPE_DEVICE,
                          .dstDevice = (uintptr_t)on_device(4),
                          .dstPitch = 1,
                          .dstHeight = 2,
                          .WidthInBytes = 1,
                          .Height = 2,
                          .Depth = 2};

    OK(DRIVER(cuMemcpy3DAsync)(&copy, NULL));
    OK(cudaMemcpy(to, (void *)copy.dstDevice, 4, cudaMemcpyDefault));
    cr_assert_str_eq(to, "abcd");
    control->set_attribute(CU_DEVICE_ATTRIBUTE_MAX_PITCH, 2);
    EXPECT(DRIVER(cuMemcpy3DAsync)(&copy, NULL), CUDA_ERROR_INVALID_VALUE);
}

Test(strict, the_host_cannot_touch_device_memory)
{
    int channel[2];

    need_double();
    OK(pipe(channel));
    cr_assert_eq(syscall(SYS_write, channel[1], on_device(8), 8), -1);
    EXPECT(errno, EFAULT);
}

Test(strict, a_kernel_faults_one_word_past_its_allocation)
{
    need_double();
    OK(launch_scramble(on_device(BYTES), WORDS + 1, 0, NULL));
    EXPECT(cudaDeviceSynchronize(), cudaErrorIllegalAddress);
}

Test(strict, calls_are_counted_and_fail_on_request)
{
    const struct cuda_double *control = need_double();
    void *data;

    control->fail("cuMemAlloc", 1, 1, CUDA_ERROR_OUT_OF_MEMORY);
    OK(cudaMalloc(&data, 8));
    EXPECT(cudaMalloc(&data, 8), cudaErrorMemoryAllocation);
    OK(cudaMalloc(&data, 8));
    EXPECT(control->calls("cuMemAlloc"), 3);
    EXPECT(control->census().device, 2);
    control->poison(CUDA_ERROR_ECC_UNCORRECTABLE);
    EXPECT(cudaStreamQuery(NULL), cudaErrorECCUncorrectable);
}

Test(strict, a_dmabuf_is_of_whole_pages_and_stays_with_its_allocation)
{
    const struct cuda_double *control = need_double();
    __typeof__(&cuMemGetHandleForAddressRange) export = DRIVER(cuMemGetHandleForAddressRange);
    char *data = on_device(LARGE), byte;
    unsigned yes = 1;
    int fd;

    OK(DRIVER(cuPointerSetAttribute)(&yes, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, (uintptr_t)data));
    cr_assert(export(&fd, (uintptr_t)data + 8, LARGE / 2, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0));
    OK(export(&fd, (uintptr_t)data, LARGE, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0));

    char *view = control->map_dmabuf(fd, 5000, 1);
    *view = 3;
    OK(cudaMemcpy(&byte, data + 5000, 1, cudaMemcpyDefault));
    cr_assert_eq(byte, 3);
    OK(cudaFree(data));
    cr_assert_eq(on_device(LARGE), data);
    *view = 4;
    OK(cudaMemcpy(&byte, data + 5000, 1, cudaMemcpyDefault));
    cr_assert_neq(byte, 4);
}
