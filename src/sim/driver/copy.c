/* Copies and fills, and whether each call blocks. */
#include "sim.h"

typedef enum { ASYNC, SYNC } Timing;

static Place on_device(CUdeviceptr address) {
    return (Place){address, driver.current};
}

static Place anywhere(uint64_t address) {
    bool pageable = address < DEVICE_BASE && !tree_at(regions, address);
    return (Place){address, pageable ? NULL : driver.current};
}

static Place on_host(const void *host) {
    return anywhere((uintptr_t)host);
}

static bool is_host(Place place) {
    return place.address < DEVICE_BASE;
}

static CUresult finish(Stream *stream) {
    queue_finish(stream->tail);
    return stream->handle.gpu->sticky;
}

static CUresult copy(Place to, Place from, uint64_t size, CUstream handle, Timing timing) {
    Stream *stream;
    TRY(stream_find(handle, &stream));
    if (!size) return CUDA_SUCCESS;
    REQUIRE(to.address && from.address);
    Work work = {.kind = COPY, .call = driver.call, .to = to, .from = from, .size = size};
    TRY(work_check(&work));
    if (MAX(to.address, from.address) - MIN(to.address, from.address) < size)
        violation("%s: the source and the destination overlap", driver.call);
    if (stream->capture) return stream_submit(stream, &work);

    TRY(capture_forbid_legacy(stream));
    bool staged = !from.via && !is_host(to);
    if (staged && timing == SYNC) {
        /* The call waits for earlier work, but may return before its own bytes have arrived. */
        queue_join(stream);
        TRY(finish(stream));
    }
    if (staged) work.data = duplicate((void *)(uintptr_t)from.address, size);
    TRY(stream_submit(stream, &work));
    bool pageable = !to.via || !from.via;
    bool waits = !staged && (pageable || (timing == SYNC && (is_host(to) || is_host(from))));
    return waits ? finish(stream) : CUDA_SUCCESS;
}

static CUresult copy_peer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                          CUcontext from_context, uint64_t size, CUstream stream, Timing timing) {
    Place destination = {.address = to}, source = {.address = from};
    TRY(gpu_by_context(to_context, &destination.via));
    TRY(gpu_by_context(from_context, &source.via));
    if (timing == ASYNC) return copy(destination, source, size, stream, timing);

    /* The synchronous copy is ordered with the legacy streams of the source, destination and
     * current contexts. */
    Stream *own = current_context()->default_stream;
    Stream *others[] = {source.via->primary.default_stream,
                        destination.via->primary.default_stream};
    for (int i = 0; i < 2; i++) {
        queue_join(others[i]);
        queue_wait(own, others[i]->tail);
    }
    TRY(copy(destination, source, size, stream, timing));
    for (int i = 0; i < 2; i++) queue_wait(others[i], own->tail);
    return CUDA_SUCCESS;
}

static CUresult fill(CUdeviceptr to, uint32_t pattern, size_t width, size_t count, CUstream handle,
                     Timing timing) {
    Stream *stream;
    TRY(stream_find(handle, &stream));
    if (!count) return CUDA_SUCCESS;
    REQUIRE(to % width == 0 && count <= UINT64_MAX / width);
    Work work = {.kind = FILL,
                 .call = driver.call,
                 .to = on_device(to),
                 .size = count * width,
                 .pattern = pattern};
    TRY(work_check(&work));
    TRY(stream_submit(stream, &work));
    return timing == SYNC && is_host(work.to) ? finish(stream) : CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t bytes) {
    ENTER(NEEDS_CONTEXT);
    return copy(on_device(to), on_host(from), bytes, CU_STREAM_LEGACY, SYNC);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t bytes) {
    ENTER(NEEDS_CONTEXT);
    return copy(on_host(to), on_device(from), bytes, CU_STREAM_LEGACY, SYNC);
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
    ENTER(NEEDS_CONTEXT);
    return copy(on_device(to), on_device(from), bytes, CU_STREAM_LEGACY, SYNC);
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
    ENTER(NEEDS_CONTEXT);
    return copy(anywhere(to), anywhere(from), bytes, CU_STREAM_LEGACY, SYNC);
}

CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                      CUcontext from_context, size_t bytes) {
    ENTER(NEEDS_CONTEXT);
    return copy_peer(to, to_context, from, from_context, bytes, CU_STREAM_LEGACY, SYNC);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    return copy(on_device(to), on_host(from), bytes, stream, ASYNC);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    return copy(on_host(to), on_device(from), bytes, stream, ASYNC);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    return copy(on_device(to), on_device(from), bytes, stream, ASYNC);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    return copy(anywhere(to), anywhere(from), bytes, stream, ASYNC);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t bytes, CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    return copy_peer(to, to_context, from, from_context, bytes, stream, ASYNC);
}

CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t count) {
    ENTER(NEEDS_CONTEXT);
    return fill(to, value * 0x01010101u, 1, count, CU_STREAM_LEGACY, SYNC);
}

CUresult cuMemsetD32_v2(CUdeviceptr to, unsigned int value, size_t count) {
    ENTER(NEEDS_CONTEXT);
    return fill(to, value, 4, count, CU_STREAM_LEGACY, SYNC);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    return fill(to, value * 0x01010101u, 1, count, stream, ASYNC);
}

CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    return fill(to, value * 0x00010001u, 2, count, stream, ASYNC);
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned int value, size_t count, CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    return fill(to, value, 4, count, stream, ASYNC);
}
