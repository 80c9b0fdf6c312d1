/* Device memory for other processes, by IPC handle, and for other devices, by dmabuf. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/gpu/double/engine.h"
#include "tests/gpu/double/memory.h"

#define DMABUF_MAGIC UINT64_C(0x667562616d64)

struct handle {
    pid_t pid;
    int file;
    off_t offset;
    uint64_t id;
};

/* What the descriptor of a dmabuf holds. */
struct dmabuf {
    uint64_t magic;
    off_t offset; /* in the memory file */
    size_t size;
};

CUresult cuIpcGetMemHandle(CUipcMemHandle *out, CUdeviceptr address)
{
    CALL(CONTEXT);
    const struct block *block = block_at(address);

    if (refusal)
        return refusal;
    if (!block || block->kind != DEVICE)
        return refuse(CUDA_ERROR_INVALID_VALUE, "only memory from cuMemAlloc has a handle");
    if (block->context != current_context())
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "the memory is of another context");
    if (address != block->address)
        breach("a handle is for the base of an allocation");

    struct handle handle = {getpid(), memory_file, block->offset, block->id};
    memset(out, 0, sizeof *out);
    memcpy(out, &handle, sizeof handle);
    return CUDA_SUCCESS;
}

/* An import by this context of the same addresses of the exporter, whatever was there then. */
static struct block *import_over(pid_t exporter, const struct label *label)
{
    LIST_FOR_EACH (node, &blocks) {
        struct block *block = CONTAINER_OF(node, struct block, node);
        if (block->kind == IMPORTED && block->exporter == exporter &&
            block->context == current_context() &&
            block->origin.address < label->address + label->size &&
            label->address < block->origin.address + block->origin.size)
            return block;
    }
    return NULL;
}

static CUresult import(const struct handle *handle, int file, CUdeviceptr *address)
{
    struct label label;

    if (pread(file, &label, sizeof label, handle->offset) != sizeof label || !label.id ||
        label.id != handle->id)
        return refuse(CUDA_ERROR_INVALID_HANDLE, "the memory has been freed, or never existed");
    if (label.device != current_context()->device && !driver.peers)
        return refuse(CUDA_ERROR_PEER_ACCESS_UNSUPPORTED, "the devices are not peers");

    struct block *block = import_over(handle->pid, &label);
    if (block && block->origin.id != label.id)
        return refuse(CUDA_ERROR_ALREADY_MAPPED, "a stale import of those addresses is open");
    if (!block && !(block = block_map(IMPORTED, label.size, file, handle->offset)))
        return CUDA_ERROR_OUT_OF_MEMORY;
    block->origin = label;
    block->device = label.device;
    block->exporter = handle->pid;
    block->opens++;
    *address = block->address;
    return CUDA_SUCCESS;
}

CUresult cuIpcOpenMemHandle(CUdeviceptr *address, CUipcMemHandle in, unsigned flags)
{
    CALL(CONTEXT | UNSAFE);
    struct handle handle;
    char path[64], target[64] = "";

    if (refusal || flags != CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS)
        return refusal ? refusal : CUDA_ERROR_INVALID_VALUE;
    memcpy(&handle, &in, sizeof handle);
    if (handle.pid == getpid())
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "a process cannot open its own handle");
    snprintf(path, sizeof path, "/proc/%d/fd/%d", handle.pid, handle.file);

    /* A handle may be any bytes, and no other file is to be opened for them. */
    bool is_ours = readlink(path, target, sizeof target - 1) > 0 && strstr(target, ":cuda-double ");
    int file = is_ours ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (file < 0)
        return refuse(CUDA_ERROR_INVALID_HANDLE, "the exporter is gone, or never existed");
    refusal = import(&handle, file, address);
    close(file);
    return refusal;
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address)
{
    CALL(CONTEXT | UNSAFE);
    struct block *block = block_at(address);

    if (refusal)
        return refusal;
    if (!block || block->kind != IMPORTED || block->address != address || !block->opens)
        return refuse(CUDA_ERROR_INVALID_VALUE, "no import starts there");
    if (block->context != current_context())
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "another context opened it");
    /* Unmapping waits for the device, as freeing does. */
    if (block->opens == 1)
        refusal = engine_drain(block->context);
    if (--block->opens == 0)
        block_destroy(block);
    return refusal;
}

/* ---- For a network card ---- */

/* Where a range within the pages of an allocation is in the memory file, or -1. */
static off_t offset_for_card(CUdeviceptr address, size_t size)
{
    LIST_FOR_EACH (node, &blocks) {
        struct block *block = CONTAINER_OF(node, struct block, node);
        CUdeviceptr first = block->address - block->address % page_size();
        CUdeviceptr end = round_to_pages(block->address + block->size);
        if (block->kind != DEVICE || address < first || address >= end || size > end - address)
            continue;
        if (!block->sync_memops)
            breach("memory is given to another device without SYNC_MEMOPS");
        return block->offset + (off_t)(page_size() + address - first);
    }
    return -1;
}

CUresult cuMemGetHandleForAddressRange(void *handle, CUdeviceptr address, size_t size,
                                       CUmemRangeHandleType type, unsigned long long flags)
{
    CALL(CONTEXT);
    if (refusal)
        return refusal;
    if (flags || !device_attribute(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED))
        return CUDA_ERROR_NOT_SUPPORTED;

    struct dmabuf dmabuf = {DMABUF_MAGIC, offset_for_card(address, size), size};
    if (type != CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD || dmabuf.offset < 0 || !size ||
        (address | size) % page_size())
        return refuse(CUDA_ERROR_INVALID_VALUE, "not whole pages of memory from cuMemAlloc");

    int fd = memfd_create("cuda-double-dmabuf", MFD_CLOEXEC);
    if (write(fd, &dmabuf, sizeof dmabuf) != sizeof dmabuf)
        breach("cannot make a descriptor");
    *(int *)handle = fd;
    return CUDA_SUCCESS;
}

CUresult cuFlushGPUDirectRDMAWrites(CUflushGPUDirectRDMAWritesTarget target,
                                    CUflushGPUDirectRDMAWritesScope scope)
{
    CALL(CONTEXT);
    (void)target;
    (void)scope;
    if (!refusal && !(device_attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_FLUSH_WRITES_OPTIONS) &
                      CU_FLUSH_GPU_DIRECT_RDMA_WRITES_OPTION_HOST))
        return CUDA_ERROR_NOT_SUPPORTED;
    return refusal;
}

static void *map_for_card(off_t offset, size_t length)
{
    off_t skew = offset % (off_t)page_size();
    char *pages = mmap(NULL, (size_t)skew + length, PROT_READ | PROT_WRITE, MAP_SHARED, memory_file,
                       offset - skew);

    return pages == MAP_FAILED ? NULL : pages + skew;
}

void *control_map_dmabuf(int fd, uint64_t offset, size_t length)
{
    LOCKED;
    struct dmabuf dmabuf;

    if (pread(fd, &dmabuf, sizeof dmabuf, 0) != sizeof dmabuf || dmabuf.magic != DMABUF_MAGIC ||
        offset > dmabuf.size || length > dmabuf.size - offset)
        return NULL;
    return map_for_card(dmabuf.offset + (off_t)offset, length);
}

void *control_map_device(const void *data, size_t length)
{
    LOCKED;
    off_t offset = offset_for_card((uintptr_t)data, length);

    return offset < 0 ? NULL : map_for_card(offset, length);
}

void control_unmap(void *view, size_t length)
{
    size_t skew = (uintptr_t)view % page_size();

    munmap((char *)view - skew, skew + length);
}
