/* Primary contexts, each thread's stack of them, and peer access. */
#include "sim.h"

static Gpu *top(void) {
    return thread.depth ? thread.contexts[thread.depth - 1] : NULL;
}

CUresult gpu_by_context(CUcontext context, Gpu **gpu) {
    for (size_t i = 0; i < config.gpus; i++) {
        *gpu = &driver.gpus[i];
        if ((CUcontext)*gpu == context) return CUDA_SUCCESS;
    }
    return refuse(CUDA_ERROR_INVALID_CONTEXT, "%p is not a context", (void *)context);
}

CUresult current_gpu(Gpu **gpu) {
    *gpu = top();
    if (!*gpu) return refuse(CUDA_ERROR_INVALID_CONTEXT, "no context is current");
    if (!(*gpu)->retains)
        return refuse(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the current context was released");
    return (*gpu)->sticky;
}

static void reset(Gpu *gpu) {
    queue_finish_gpu(gpu);
    abandon_all(gpu);
    gpu->peers = 0;
    gpu->context_id = 0;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    ENTER(NEEDS_INIT);
    REQUIRE(context);
    Gpu *gpu;
    TRY(gpu_by_ordinal(device, &gpu));
    bool taken =
        config.compute_mode == CU_COMPUTEMODE_EXCLUSIVE_PROCESS && gpu->foreign && !gpu->retains;
    if (taken || config.compute_mode == CU_COMPUTEMODE_PROHIBITED)
        return CUDA_ERROR_DEVICE_UNAVAILABLE;
    TRY(gpu->sticky);
    if (!gpu->legacy) gpu->legacy = stream_new(gpu, false, (uintptr_t)CU_STREAM_LEGACY);
    if (!gpu->context_id) gpu->context_id = driver.calls;
    gpu->retains++;
    *context = (CUcontext)gpu;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device) {
    ENTER(NEEDS_INIT);
    Gpu *gpu;
    TRY(gpu_by_ordinal(device, &gpu));
    if (!gpu->retains) return refuse(CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    if (!--gpu->retains) reset(gpu);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxReset_v2(CUdevice device) {
    ENTER(NEEDS_INIT);
    Gpu *gpu;
    TRY(gpu_by_ordinal(device, &gpu));
    reset(gpu);
    return gpu->retains ? refuse(CUDA_SUCCESS, "the context is still retained") : CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned int *flags, int *active) {
    ENTER(NEEDS_INIT);
    REQUIRE(flags && active);
    Gpu *gpu;
    TRY(gpu_by_ordinal(device, &gpu));
    *flags = gpu->flags;
    *active = gpu->retains > 0;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxSetFlags_v2(CUdevice device, unsigned int flags) {
    ENTER(NEEDS_INIT);
    Gpu *gpu;
    TRY(gpu_by_ordinal(device, &gpu));
    gpu->flags = flags;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    ENTER(NEEDS_INIT);
    REQUIRE(context);
    *context = (CUcontext)top();
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    ENTER(NEEDS_INIT);
    Gpu *gpu = NULL;
    if (context) TRY(gpu_by_context(context, &gpu));
    if (thread.depth) thread.depth--;
    if (gpu) thread.contexts[thread.depth++] = gpu;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
    ENTER(NEEDS_INIT);
    Gpu *gpu;
    TRY(gpu_by_context(context, &gpu));
    if (thread.depth == MAX_CONTEXT_DEPTH)
        return refuse(CUDA_ERROR_OUT_OF_MEMORY, "%d contexts were pushed and not popped",
                      MAX_CONTEXT_DEPTH);
    thread.contexts[thread.depth++] = gpu;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
    ENTER(NEEDS_INIT);
    if (!top()) return refuse(CUDA_ERROR_INVALID_CONTEXT, "no context is current");
    if (context) *context = (CUcontext)top();
    thread.depth--;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    ENTER(NEEDS_INIT);
    REQUIRE(device);
    /* No violation: callers use this to ask whether there is a context. */
    if (!top()) return CUDA_ERROR_INVALID_CONTEXT;
    *device = top()->ordinal;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
    ENTER(NEEDS_INIT);
    REQUIRE(id);
    Gpu *gpu;
    TRY(context ? gpu_by_context(context, &gpu) : current_gpu(&gpu));
    *id = gpu->context_id;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetStreamPriorityRange(int *least, int *greatest) {
    ENTER(NEEDS_CONTEXT);
    if (least) *least = 0;
    if (greatest) *greatest = -5;
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    ENTER(NEEDS_CONTEXT);
    TRY(capture_forbid_context(driver.current));
    if (!driver.ignore_waits) queue_finish_gpu(driver.current);
    return driver.current->sticky;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned int flags) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(flags == 0);
    Gpu *gpu;
    TRY(gpu_by_context(peer, &gpu));
    if (gpu == driver.current)
        return refuse(CUDA_ERROR_INVALID_DEVICE, "a GPU is not its own peer");
    if (driver.current->peers >> gpu->ordinal & 1) return CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
    driver.current->peers |= 1u << gpu->ordinal;
    return CUDA_SUCCESS;
}

CUresult cuCtxDisablePeerAccess(CUcontext peer) {
    ENTER(NEEDS_CONTEXT);
    Gpu *gpu;
    TRY(gpu_by_context(peer, &gpu));
    if (!(driver.current->peers >> gpu->ordinal & 1)) return CUDA_ERROR_PEER_ACCESS_NOT_ENABLED;
    queue_run_all();
    driver.current->peers &= ~(1u << gpu->ordinal);
    return CUDA_SUCCESS;
}
