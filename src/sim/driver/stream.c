/* Streams, the legacy and per-thread ones included. */
#include "sim.h"

/* Keyed by thread and GPU. */
static Range *thread_streams;

Stream *stream_new(Context *context, bool blocking, uint64_t shown_as) {
    static uint64_t last_id;
    Stream *stream = NEW(Stream);
    *stream = (Stream){.handle.gpu = context->gpu,
                       .context = context,
                       .id = ++last_id,
                       .shown_as = shown_as,
                       .blocking = blocking};
    return stream;
}

CUstream stream_open(Context *context, bool blocking) {
    Stream *stream = stream_new(context, blocking && !context->green, 0);
    CUstream handle = handle_open(&stream->handle, STREAM, context->gpu);
    stream->shown_as = (uintptr_t)handle;
    return handle;
}

static Stream *thread_stream(Gpu *gpu) {
    Stream *stream = tree_find(thread_streams, thread.id, (uint64_t)gpu->ordinal);
    if (stream) return stream;
    stream = stream_new(&gpu->primary, true, (uintptr_t)CU_STREAM_PER_THREAD);
    stream->handle.node =
        (Range){.start = thread.id, .end = thread.id + 1, .tag = (uint64_t)gpu->ordinal};
    tree_insert(&thread_streams, &stream->handle.node);
    return stream;
}

static CUresult find_created(CUstream handle, Stream **stream) {
    *stream = handle_find((uintptr_t)handle, STREAM);
    if (!*stream)
        return handle_was_stream((uintptr_t)handle) ? CUDA_ERROR_CONTEXT_IS_DESTROYED
                                                    : CUDA_ERROR_INVALID_HANDLE;
    if ((*stream)->context->destroyed)
        return refuse(CUDA_ERROR_CONTEXT_IS_DESTROYED, "the stream's green context was destroyed");
    return (*stream)->handle.gpu->sticky;
}

CUresult stream_find(CUstream handle, Stream **stream) {
    if ((uintptr_t)handle > (uintptr_t)CU_STREAM_PER_THREAD) return find_created(handle, stream);
    Gpu *gpu;
    TRY(current_gpu(&gpu));
    const Context *context = current_context();
    if (handle != CU_STREAM_PER_THREAD) *stream = context->default_stream;
    else if (!context->green) *stream = thread_stream(gpu);
    else return refuse(CUDA_ERROR_INVALID_HANDLE, "a green context has no per-thread stream");
    return CUDA_SUCCESS;
}

CUresult stream_submit(Stream *stream, Work *work) {
    CUresult status = stream->capture ? capture_work(stream, work) : capture_forbid_legacy(stream);
    if (status) {
        free(work->data);
    } else if (!stream->capture) {
        queue_join(stream);
        queue_push(stream, work);
    }
    return status;
}

void stream_destroy(Stream *stream) {
    capture_leave(stream);
    handle_close(&stream->handle);
    stream->destroyed = true; /* its last op frees it */
    if (!stream->head) free(stream);
}

static CUresult create(CUstream *handle, unsigned int flags) {
    REQUIRE(handle && flags <= CU_STREAM_NON_BLOCKING);
    *handle = stream_open(current_context(), flags != CU_STREAM_NON_BLOCKING);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *handle, unsigned int flags) {
    ENTER(NEEDS_CONTEXT);
    return create(handle, flags);
}

CUresult cuStreamCreateWithPriority(CUstream *handle, unsigned int flags, int priority) {
    ENTER(NEEDS_CONTEXT);
    (void)priority; /* a priority is only a hint, and orders nothing */
    return create(handle, flags);
}

CUresult cuStreamDestroy_v2(CUstream handle) {
    ENTER(NEEDS_INIT);
    Stream *stream;
    TRY(find_created(handle, &stream));
    stream_destroy(stream);
    return CUDA_SUCCESS;
}

static CUresult find_for_waiting(CUstream handle, Stream **stream) {
    TRY(stream_find(handle, stream));
    TRY(capture_forbid_stream(*stream));
    TRY(capture_forbid_legacy(*stream));
    TRY(capture_forbid_unsafe());
    if (*stream == (*stream)->handle.gpu->primary.default_stream) queue_join(*stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamQuery(CUstream handle) {
    ENTER(NEEDS_INIT);
    Stream *stream;
    TRY(find_for_waiting(handle, &stream));
    TRY(queue_poll(stream->tail));
    return stream->handle.gpu->sticky;
}

CUresult cuStreamSynchronize(CUstream handle) {
    ENTER(NEEDS_INIT);
    Stream *stream;
    TRY(find_for_waiting(handle, &stream));
    if (!driver.ignore_waits) queue_finish(stream->tail);
    return stream->handle.gpu->sticky;
}

CUresult cuStreamGetCtx(CUstream handle, CUcontext *context) {
    ENTER(NEEDS_INIT);
    REQUIRE(context);
    Stream *stream;
    TRY(stream_find(handle, &stream));
    if (stream->context->green && config.driver_version < 13000) return CUDA_ERROR_NOT_SUPPORTED;
    *context = (CUcontext)stream->context;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetFlags(CUstream handle, unsigned int *flags) {
    ENTER(NEEDS_INIT);
    REQUIRE(flags);
    Stream *stream;
    TRY(stream_find(handle, &stream));
    bool is_legacy = stream == stream->handle.gpu->primary.default_stream;
    *flags = stream->blocking || is_legacy ? 0 : CU_STREAM_NON_BLOCKING;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetId(CUstream handle, unsigned long long *id) {
    ENTER(NEEDS_INIT);
    REQUIRE(id);
    Stream *stream;
    TRY(stream_find(handle, &stream));
    *id = stream->id;
    return CUDA_SUCCESS;
}

CUresult cuLaunchHostFunc(CUstream handle, CUhostFn function, void *user_data) {
    ENTER(NEEDS_INIT);
    REQUIRE(function);
    Stream *stream;
    TRY(stream_find(handle, &stream));
    return stream_submit(stream, &(Work){.kind = CALLBACK,
                                         .call = driver.call,
                                         .callback = function,
                                         .user_data = user_data});
}
