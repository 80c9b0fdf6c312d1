/* The names of errors, and the texts that programs show for them. */
#include <cuda.h>

#define ROW(name, text)                  \
    {                                    \
        CUDA_##name, "CUDA_" #name, text \
    }

static const struct error {
    CUresult code;
    const char *name, *text;
} errors[] = {
    ROW(SUCCESS, "no error"),
    ROW(ERROR_INVALID_VALUE, "invalid argument"),
    ROW(ERROR_OUT_OF_MEMORY, "out of memory"),
    ROW(ERROR_NOT_INITIALIZED, "initialization error"),
    ROW(ERROR_NO_DEVICE, "no CUDA-capable device is detected"),
    ROW(ERROR_INVALID_DEVICE, "invalid device ordinal"),
    ROW(ERROR_INVALID_CONTEXT, "invalid device context"),
    ROW(ERROR_MAP_FAILED, "mapping of buffer object failed"),
    ROW(ERROR_ALREADY_MAPPED, "resource already mapped"),
    ROW(ERROR_ECC_UNCORRECTABLE, "uncorrectable ECC error encountered"),
    ROW(ERROR_PEER_ACCESS_UNSUPPORTED, "peer access is not supported between these two devices"),
    ROW(ERROR_INVALID_HANDLE, "invalid resource handle"),
    ROW(ERROR_ILLEGAL_STATE, "the operation cannot be performed in the present state"),
    ROW(ERROR_NOT_FOUND, "named symbol not found"),
    ROW(ERROR_NOT_READY, "device not ready"),
    ROW(ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered"),
    ROW(ERROR_PEER_ACCESS_ALREADY_ENABLED, "peer access is already enabled"),
    ROW(ERROR_CONTEXT_IS_DESTROYED, "context is destroyed"),
    ROW(ERROR_HOST_MEMORY_ALREADY_REGISTERED,
        "part or all of the requested memory range is already mapped"),
    ROW(ERROR_HOST_MEMORY_NOT_REGISTERED,
        "pointer does not correspond to a registered memory region"),
    ROW(ERROR_MISALIGNED_ADDRESS, "misaligned address"),
    ROW(ERROR_LAUNCH_FAILED, "unspecified launch failure"),
    ROW(ERROR_NOT_PERMITTED, "operation not permitted"),
    ROW(ERROR_NOT_SUPPORTED, "operation not supported"),
    ROW(ERROR_STREAM_CAPTURE_UNSUPPORTED, "operation not permitted when stream is capturing"),
    ROW(ERROR_STREAM_CAPTURE_INVALIDATED,
        "operation failed due to a previous error during capture"),
    ROW(ERROR_STREAM_CAPTURE_IMPLICIT,
        "operation would make the legacy stream depend on a capturing blocking stream"),
    ROW(ERROR_CAPTURED_EVENT,
        "operation not permitted on an event last recorded in a capturing stream"),
    ROW(ERROR_UNKNOWN, "unknown error"),
};

static const struct error *find(CUresult code)
{
    static const struct error none;

    for (size_t i = 0; i < sizeof errors / sizeof *errors; i++)
        if (errors[i].code == code)
            return &errors[i];
    return &none;
}

CUresult cuGetErrorName(CUresult code, const char **name)
{
    *name = find(code)->name;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult code, const char **text)
{
    *text = find(code)->text;
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}
