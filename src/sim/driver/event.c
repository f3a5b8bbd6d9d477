/* Events. A recorded event holds the last op that was queued on its stream. */
#include "sim.h"

#define RESOLVE_EVENT(name, value)      \
    RESOLVE(Event, name, value, EVENT); \
    TRY(name->handle.gpu->sticky)

void event_destroy(Event *event) {
    handle_close(&event->handle);
    op_release(event->op);
    free(event);
}

CUresult cuEventCreate(CUevent *handle, unsigned int flags) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(handle && flags <= (CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING));
    Event *event = NEW(Event);
    event->timed = !(flags & CU_EVENT_DISABLE_TIMING);
    *handle = handle_open(&event->handle, EVENT, driver.current);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy_v2(CUevent handle) {
    ENTER(NEEDS_INIT);
    RESOLVE_EVENT(event, handle);
    event_destroy(event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent handle, CUstream stream_handle) {
    ENTER(NEEDS_INIT);
    RESOLVE_EVENT(event, handle);
    Stream *stream;
    TRY(stream_find(stream_handle, &stream));
    if (stream->handle.gpu != event->handle.gpu)
        return refuse(CUDA_ERROR_INVALID_HANDLE,
                      "the event and the stream belong to different contexts");
    if (stream->capture) return capture_record(stream, event);
    TRY(capture_forbid_legacy(stream));
    queue_join(stream);
    op_release(event->op);
    event->op = op_retain(stream->tail);
    event->recorded = driver.calls;
    event->capture_id = 0;
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream_handle, CUevent handle, unsigned int flags) {
    ENTER(NEEDS_INIT);
    REQUIRE(flags == 0);
    RESOLVE_EVENT(event, handle);
    Stream *stream;
    TRY(stream_find(stream_handle, &stream));
    if (stream->capture || event->capture_id) return capture_wait(stream, event);
    TRY(capture_forbid_legacy(stream));
    if (driver.ignore_waits) return CUDA_SUCCESS;
    queue_join(stream);
    queue_wait(stream, event->op);
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent handle) {
    ENTER(NEEDS_INIT);
    RESOLVE_EVENT(event, handle);
    TRY(capture_forbid_event(event));
    TRY(capture_forbid_unsafe());
    TRY(queue_poll(event->op));
    return event->handle.gpu->sticky;
}

CUresult cuEventSynchronize(CUevent handle) {
    ENTER(NEEDS_INIT);
    RESOLVE_EVENT(event, handle);
    TRY(capture_forbid_event(event));
    TRY(capture_forbid_unsafe());
    if (!driver.ignore_waits) queue_finish(event->op);
    return event->handle.gpu->sticky;
}

/* Simulated time: a microsecond for each driver call. */
static CUresult elapsed(float *milliseconds, CUevent start_handle, CUevent end_handle) {
    REQUIRE(milliseconds);
    RESOLVE_EVENT(start, start_handle);
    RESOLVE_EVENT(end, end_handle);
    TRY(capture_forbid_event(start));
    TRY(capture_forbid_event(end));
    if (!start->timed || !end->timed || !start->recorded || !end->recorded)
        return refuse(CUDA_ERROR_INVALID_HANDLE, "both events must be recorded, with timing");
    TRY(queue_poll(start->op));
    TRY(queue_poll(end->op));
    *milliseconds = (float)(int64_t)(end->recorded - start->recorded) / 1000;
    return CUDA_SUCCESS;
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    ENTER(NEEDS_INIT);
    return elapsed(milliseconds, start, end);
}

EXPORT CUresult cuEventElapsedTime_v2(float *milliseconds, CUevent start, CUevent end) {
    ENTER(NEEDS_INIT);
    return elapsed(milliseconds, start, end);
}
