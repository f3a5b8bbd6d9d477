/* Plain device memory and pinned host memory. */
#include <sys/mman.h>

#include "sim.h"

#define SMALL_ALIGNMENT 512

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    ENTER(NEEDS_CONTEXT);
    capacity_update(); /* another process may have written its own /proc/meminfo since */
    if (free_bytes) *free_bytes = capacity_free(driver.current);
    if (total_bytes) *total_bytes = config.memory;
    return CUDA_SUCCESS;
}

static CUresult allocate(CUdeviceptr *address, size_t bytes) {
    REQUIRE(address && bytes > 0);
    TRY(capture_forbid_unsafe());
    uint64_t unit = bytes > GRANULARITY / 2 ? GRANULARITY : SMALL_ALIGNMENT;
    uint64_t start = bytes <= config.memory ? space_place(bytes, unit, 0) : 0;
    Backing *backing = start ? backing_on_gpu(driver.current, ROUND_UP(bytes, unit)) : NULL;
    if (!backing) return CUDA_ERROR_OUT_OF_MEMORY;
    region_add(ALLOCATION, start, bytes, backing, driver.current);
    *address = start;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t bytes) {
    ENTER(NEEDS_CONTEXT);
    return allocate(address, bytes);
}

static CUresult free_region(uint64_t address, RegionKind kind, CUresult unknown) {
    if (!address) return CUDA_SUCCESS;
    Region *region = tree_find(regions, address, 0);
    if (!region || region->kind != kind)
        return refuse(unknown, "no %s starts at %#" PRIx64, region_names[kind], address);
    TRY(capture_forbid_unsafe());
    /* The real driver synchronizes here, but does not promise to. The simulator synchronizes only
     * after it has reported a violation: an unconditional wait would hide races. */
    if (!race_check_idle(region)) queue_finish_context(&region->gpu->primary);
    region_remove(region);
    return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
    ENTER(NEEDS_CONTEXT);
    return free_region(address, ALLOCATION, CUDA_ERROR_INVALID_VALUE);
}

/* The driver's default memory pool, which here caches nothing. Its handle is its GPU's. */

CUresult cuMemAllocAsync(CUdeviceptr *address, size_t bytes, CUstream handle) {
    ENTER(NEEDS_CONTEXT);
    Stream *stream;
    TRY(stream_find(handle, &stream));
    if (stream->capture) return CUDA_ERROR_NOT_SUPPORTED;
    if (bytes || !address) return allocate(address, bytes);
    *address = 0;
    return CUDA_SUCCESS;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream handle) {
    ENTER(NEEDS_CONTEXT);
    Stream *stream;
    TRY(stream_find(handle, &stream));
    if (stream->capture) return CUDA_ERROR_NOT_SUPPORTED;
    queue_finish(stream->tail);
    return free_region(address, ALLOCATION, CUDA_ERROR_INVALID_VALUE);
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, CUdevice device) {
    ENTER(NEEDS_INIT);
    REQUIRE(pool);
    Gpu *gpu;
    TRY(gpu_by_ordinal(device, &gpu));
    *pool = (CUmemoryPool)gpu;
    return CUDA_SUCCESS;
}

static bool is_pool(CUmemoryPool pool) {
    for (int i = 0; i < driver.gpu_count; i++)
        if (pool == (CUmemoryPool)&driver.gpus[i]) return true;
    return false;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void *value) {
    ENTER(NEEDS_INIT);
    REQUIRE(is_pool(pool) && value);
    return attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t bytes_to_keep) {
    ENTER(NEEDS_INIT);
    (void)bytes_to_keep;
    REQUIRE(is_pool(pool));
    return CUDA_SUCCESS;
}

static CUresult allocate_pinned(void **host, size_t bytes) {
    REQUIRE(host && bytes > 0);
    TRY(capture_forbid_unsafe());
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
    if (!capacity_pin(bytes)) {
        munmap(start, bytes);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }
    region_add(PINNED, (uintptr_t)start, bytes, backing_on_host(start, bytes), driver.current);
    *host = start;
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **host, size_t bytes, unsigned int flags) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(flags <=
            (CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED));
    return allocate_pinned(host, bytes);
}

CUresult cuMemAllocHost_v2(void **host, size_t bytes) {
    ENTER(NEEDS_CONTEXT);
    return allocate_pinned(host, bytes);
}

CUresult cuMemFreeHost(void *host) {
    ENTER(NEEDS_CONTEXT);
    return free_region((uintptr_t)host, PINNED, CUDA_ERROR_INVALID_VALUE);
}

CUresult cuMemHostRegister_v2(void *host, size_t bytes, unsigned int flags) {
    ENTER(NEEDS_CONTEXT);
    uint64_t start = (uintptr_t)host;
    REQUIRE(host && bytes > 0 && start < DEVICE_BASE && bytes < DEVICE_BASE - start && flags < 16);
    TRY(capture_forbid_unsafe());
    if (tree_next(regions, start, start + bytes, NULL))
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    region_add(REGISTERED, start, bytes, backing_on_host(host, bytes), driver.current);
    return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *host) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(host);
    return free_region((uintptr_t)host, REGISTERED, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *host, unsigned int flags) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(address && flags == 0);
    const Region *region = tree_at(regions, (uintptr_t)host);
    if (!region || !region->backing->host) return CUDA_ERROR_INVALID_VALUE;
    *address = (uintptr_t)host;
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *base, size_t *bytes, CUdeviceptr address) {
    ENTER(NEEDS_CONTEXT);
    const Range *range = tree_at(regions, address);
    if (!range) return CUDA_ERROR_NOT_FOUND;
    if (base) *base = range->start;
    if (bytes) *bytes = range->end - range->start;
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *value, CUpointer_attribute attribute, CUdeviceptr address) {
    ENTER(NEEDS_INIT);
    REQUIRE(value);
    const Region *region = tree_at(regions, address);
    if (!region) return CUDA_ERROR_INVALID_VALUE;
    switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
        *(unsigned *)value = region->backing->host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
        return CUDA_SUCCESS;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
        *(int *)value = region->gpu->ordinal;
        return CUDA_SUCCESS;
    default: return CUDA_ERROR_NOT_SUPPORTED;
    }
}
