/* Green contexts. accel-device only receives their streams, so accel_cuda.h does not declare the
 * calls that create them. The simulator cannot split a GPU: each green context has every SM. */
#include "sim.h"

#define RESOURCE_TYPE_SM 1
#define GREEN_CTX_DEFAULT_STREAM 1
#define FIRST_VERSION 12040

/* CUdevResource. The bytes between the type and the count are private to the driver. */
typedef struct {
    unsigned type;
    int ordinal;
    uint8_t unused[88];
    unsigned multiprocessors, more[11];
} Resource;

_Static_assert(offsetof(Resource, multiprocessors) == 96 && sizeof(Resource) == 144, "its ABI");

/* Never freed, since streams and threads may still point to it. */
typedef struct Green {
    Handle handle;
    Context context;
    struct Green *next;
} Green;

static Green *greens;

#define RESOLVE_GREEN(name, value)                        \
    Green *name = handle_find((uintptr_t)(value), GREEN); \
    if (!name) return CUDA_ERROR_INVALID_CONTEXT

Context *green_find(CUcontext context) {
    for (Green *green = greens; green; green = green->next)
        if ((CUcontext)&green->context == context) return &green->context;
    return NULL;
}

EXPORT CUresult cuDeviceGetDevResource(CUdevice device, Resource *resource, unsigned type) {
    ENTER(NEEDS_INIT);
    if (config.driver_version < FIRST_VERSION) return CUDA_ERROR_NOT_SUPPORTED;
    REQUIRE(resource);
    if (type != RESOURCE_TYPE_SM) return CUDA_ERROR_INVALID_RESOURCE_TYPE;
    Gpu *gpu;
    TRY(gpu_by_ordinal(device, &gpu));
    *resource = (Resource){
        .type = type, .ordinal = gpu->ordinal, .multiprocessors = (unsigned)config.multiprocessors};
    return CUDA_SUCCESS;
}

/* A descriptor is the address of its GPU. */
EXPORT CUresult cuDevResourceGenerateDesc(void **descriptor, Resource *resources, unsigned count) {
    ENTER(NEEDS_INIT);
    REQUIRE(descriptor && resources && count == 1 && resources->type == RESOURCE_TYPE_SM);
    Gpu *gpu;
    TRY(gpu_by_ordinal(resources->ordinal, &gpu));
    *descriptor = gpu;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuGreenCtxCreate(void **handle, void *descriptor, CUdevice device, unsigned flags) {
    ENTER(NEEDS_INIT);
    Gpu *gpu;
    TRY(gpu_by_ordinal(device, &gpu));
    REQUIRE(handle && descriptor == gpu && flags == GREEN_CTX_DEFAULT_STREAM);
    TRY(primary_retain(gpu));
    Green *green = NEW(Green);
    Context *context = &green->context;
    *context = (Context){.gpu = gpu, .id = ++driver.last_context_id, .green = true};
    context->default_stream = stream_new(context, false, (uintptr_t)CU_STREAM_LEGACY);
    green->next = greens;
    greens = green;
    *handle = handle_open(&green->handle, GREEN, NULL);
    return CUDA_SUCCESS;
}

/* The context's streams stay allocated, but every call on them fails. */
EXPORT CUresult cuGreenCtxDestroy(void *handle) {
    ENTER(NEEDS_INIT);
    RESOLVE_GREEN(green, handle);
    handle_close(&green->handle);
    green->context.destroyed = true;
    return primary_release(green->context.gpu);
}

EXPORT CUresult cuCtxFromGreenCtx(CUcontext *context, void *handle) {
    ENTER(NEEDS_INIT);
    REQUIRE(context);
    RESOLVE_GREEN(green, handle);
    *context = (CUcontext)&green->context;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuGreenCtxStreamCreate(CUstream *stream, void *handle, unsigned flags,
                                       int priority) {
    ENTER(NEEDS_INIT);
    (void)priority;
    REQUIRE(stream && flags == CU_STREAM_NON_BLOCKING);
    RESOLVE_GREEN(green, handle);
    TRY(green->context.gpu->sticky);
    *stream = stream_open(&green->context, false);
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx_v2(CUstream handle, CUcontext *primary, CUgreenCtx *green_handle) {
    ENTER(NEEDS_INIT);
    Stream *stream;
    TRY(stream_find(handle, &stream));
    if (primary) *primary = (CUcontext)&stream->handle.gpu->primary;
    if (green_handle) *green_handle = NULL;
    for (Green *green = greens; green && green_handle; green = green->next)
        if (&green->context == stream->context) *green_handle = (CUgreenCtx)green->handle.node.start;
    return CUDA_SUCCESS;
}
