/* Streams, the legacy and per-thread ones included. */
#include "sim.h"

/* Keyed by thread and GPU. */
static Range *thread_streams;

Stream *stream_new(Gpu *gpu, bool blocking, uint64_t shown_as) {
    static uint64_t last_id;
    Stream *stream = NEW(Stream);
    *stream =
        (Stream){.handle.gpu = gpu, .id = ++last_id, .shown_as = shown_as, .blocking = blocking};
    return stream;
}

static Stream *thread_stream(Gpu *gpu) {
    Stream *stream = tree_find(thread_streams, thread.id, (uint64_t)gpu->ordinal);
    if (stream) return stream;
    stream = stream_new(gpu, true, (uintptr_t)CU_STREAM_PER_THREAD);
    stream->handle.node =
        (Range){.start = thread.id, .end = thread.id + 1, .tag = (uint64_t)gpu->ordinal};
    tree_insert(&thread_streams, &stream->handle.node);
    return stream;
}

CUresult stream_find(CUstream handle, Stream **stream) {
    if ((uintptr_t)handle > (uintptr_t)CU_STREAM_PER_THREAD) {
        *stream = handle_find((uintptr_t)handle, STREAM);
        return *stream ? (*stream)->handle.gpu->sticky : CUDA_ERROR_INVALID_HANDLE;
    }
    Gpu *gpu;
    TRY(current_gpu(&gpu));
    *stream = handle == CU_STREAM_PER_THREAD ? thread_stream(gpu) : gpu->legacy;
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
    Stream *stream = stream_new(driver.current, flags != CU_STREAM_NON_BLOCKING, 0);
    *handle = handle_open(&stream->handle, STREAM, driver.current);
    stream->shown_as = (uintptr_t)*handle;
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *handle, unsigned int flags) {
    ENTER(NEEDS_CONTEXT);
    return create(handle, flags);
}

CUresult cuStreamCreateWithPriority(CUstream *handle, unsigned int flags, int priority) {
    ENTER(NEEDS_CONTEXT);
    (void)priority; /* only a hint, which gives no order */
    return create(handle, flags);
}

CUresult cuStreamDestroy_v2(CUstream handle) {
    ENTER(NEEDS_INIT);
    RESOLVE(Stream, stream, handle, STREAM);
    TRY(stream->handle.gpu->sticky);
    stream_destroy(stream);
    return CUDA_SUCCESS;
}

static CUresult find_for_waiting(CUstream handle, Stream **stream) {
    TRY(stream_find(handle, stream));
    TRY(capture_forbid_stream(*stream));
    TRY(capture_forbid_legacy(*stream));
    TRY(capture_forbid_unsafe());
    if (*stream == (*stream)->handle.gpu->legacy) queue_join(*stream);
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
    *context = (CUcontext)stream->handle.gpu;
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
