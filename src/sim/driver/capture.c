/* Stream capture, and the calls that it forbids. */
#include "sim.h"

struct Capture {
    uint64_t id, thread;
    CUstreamCaptureMode mode;
    bool invalidated;
    Gpu *gpu;
    Script script;
    Handle *graph; /* allocated at the start, but invalid until the capture ends */
    Stream **streams; /* by lane; NULL once destroyed */
    Capture *next;
};

static Capture *captures;

#define FOR_CAPTURES(capture) for (Capture *capture = captures; capture; capture = capture->next)

static CUresult invalidate(Capture *capture, CUresult status, const char *reason) {
    if (capture) capture->invalidated = true;
    return refuse(status, "%s", reason);
}

static Capture *capture_of(const Event *event) {
    FOR_CAPTURES(capture)
        if (capture->id == event->capture_id) return capture;
    return NULL;
}

/* If `stream` is the legacy stream, returns a capture with a blocking stream, which work on
 * `stream` would implicitly join. */
static Capture *implicitly_joined(const Stream *stream) {
    FOR_CAPTURES(capture) {
        if (stream != capture->gpu->primary.default_stream) continue;
        for (size_t lane = 0; lane < capture->script.lanes; lane++)
            if (capture->streams[lane] && capture->streams[lane]->blocking) return capture;
    }
    return NULL;
}

CUresult capture_forbid_unsafe(void) {
    CUresult status = CUDA_SUCCESS;
    if (thread.capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return status;
    FOR_CAPTURES(capture) {
        bool own = capture->thread == thread.id && capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
        bool global = capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
                      thread.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
        if (own || global)
            status = invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                "forbidden during a capture, outside the relaxed mode");
    }
    return status;
}

CUresult capture_forbid_stream(const Stream *stream) {
    if (!stream->capture) return CUDA_SUCCESS;
    return invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                      "forbidden on a stream in a capture");
}

CUresult capture_forbid_legacy(const Stream *stream) {
    Capture *capture = implicitly_joined(stream);
    if (!capture) return CUDA_SUCCESS;
    return invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                      "the legacy stream is unusable while a blocking stream is in a capture");
}

CUresult capture_forbid_event(const Event *event) {
    if (!event->capture_id) return CUDA_SUCCESS;
    return invalidate(capture_of(event), CUDA_ERROR_CAPTURED_EVENT,
                      "the event was recorded in a capture");
}

CUresult capture_forbid_context(const Context *context) {
    CUresult status = CUDA_SUCCESS;
    FOR_CAPTURES(capture) {
        if (context_covers(context, capture->streams[0]))
            status = invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                "a stream of the context is in a capture");
    }
    return status;
}

static void add_lane(Capture *capture, Stream *stream) {
    stream->capture = capture;
    stream->lane = capture->script.lanes++;
    capture->streams =
        or_abort(realloc(capture->streams, capture->script.lanes * sizeof *capture->streams));
    capture->streams[stream->lane] = stream;
}

static CUresult add_step(Stream *stream, Step step) {
    if (stream->capture->invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    step.lane = stream->lane;
    script_append(&stream->capture->script, step);
    return CUDA_SUCCESS;
}

CUresult capture_work(Stream *stream, const Work *work) {
    return add_step(stream, (Step){.kind = DO, .work = *work});
}

CUresult capture_record(Stream *stream, Event *event) {
    TRY(add_step(stream, (Step){.kind = MARK}));
    event->capture_id = stream->capture->id;
    event->mark = stream->capture->script.length - 1;
    return CUDA_SUCCESS;
}

CUresult capture_wait(Stream *stream, const Event *event) {
    if (!event->capture_id && !event->recorded) return CUDA_SUCCESS;
    if (!event->capture_id)
        return invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION,
                          "the event was recorded outside the capture");
    Capture *capture = capture_of(event);
    if (!capture)
        return refuse(CUDA_ERROR_INVALID_VALUE,
                      "the event was recorded in a capture that has ended");
    if (stream == stream->handle.gpu->primary.default_stream)
        return invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                          "the legacy stream cannot join a capture");
    if (stream->capture && stream->capture != capture) {
        capture->invalidated = true;
        return invalidate(stream->capture, CUDA_ERROR_STREAM_CAPTURE_MERGE,
                          "this would merge two captures");
    }
    if (!stream->capture) add_lane(capture, stream);
    return add_step(stream, (Step){.kind = AWAIT, .mark = event->mark});
}

/* Whether lane 0 has waited for the work of all the others. */
static bool all_joined(const Script *script) {
    size_t *awaited = or_abort(calloc(script->lanes, sizeof *awaited)); /* steps, by lane */
    awaited[0] = script->length;
    bool joined = true;
    for (size_t i = script->length; i--;) {
        const Step *step = &script->steps[i];
        if (i >= awaited[step->lane]) {
            joined &= step->kind != DO;
        } else if (step->kind == AWAIT) {
            size_t lane = script->steps[step->mark].lane;
            awaited[lane] = MAX(awaited[lane], step->mark);
        }
    }
    free(awaited);
    return joined;
}

static CUgraph graph_of(const Capture *capture) {
    return (CUgraph)(uintptr_t)capture->graph->node.start;
}

/* Ends the capture and stores its graph in `*graph`. A NULL `graph` discards it. */
static void end(Capture *capture, CUgraph *graph) {
    graph_open(capture->graph, capture->script);
    if (graph) *graph = graph_of(capture);
    else graph_destroy(capture->graph);
    for (size_t lane = 0; lane < capture->script.lanes; lane++)
        if (capture->streams[lane]) capture->streams[lane]->capture = NULL;
    Capture **link = &captures;
    while (*link != capture) link = &(*link)->next;
    *link = capture->next;
    free(capture->streams);
    free(capture);
}

void capture_leave(Stream *stream) {
    if (!stream->capture) return;
    stream->capture->streams[stream->lane] = NULL;
    if (stream->lane) return;
    violation("%s: the stream's capture was never ended", driver.call);
    end(stream->capture, NULL);
}

CUresult cuStreamBeginCapture_v2(CUstream handle, CUstreamCaptureMode mode) {
    ENTER(NEEDS_INIT);
    REQUIRE(mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
    Stream *stream;
    TRY(stream_find(handle, &stream));
    if (stream == stream->handle.gpu->primary.default_stream)
        return refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                      "the legacy stream cannot be captured");
    if (stream->capture)
        return refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is already in a capture");
    Capture *capture = NEW(Capture);
    *capture = (Capture){.id = driver.calls,
                         .thread = thread.id,
                         .mode = mode,
                         .gpu = stream->handle.gpu,
                         .graph = graph_new(stream->handle.gpu),
                         .next = captures};
    captures = capture;
    add_lane(capture, stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph *graph) {
    ENTER(NEEDS_INIT);
    Stream *stream;
    TRY(stream_find(handle, &stream));
    if (graph) *graph = NULL;
    Capture *capture = stream->capture;
    if (!capture) return refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream is not in a capture");
    if (stream->lane)
        return invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED,
                          "another stream began the capture");

    CUresult status = CUDA_SUCCESS;
    if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture->thread != thread.id)
        status = refuse(CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD, "another thread began the capture");
    else if (capture->invalidated) status = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
    else if (!all_joined(&capture->script))
        status = refuse(CUDA_ERROR_STREAM_CAPTURE_UNJOINED,
                        "a stream was forked from the capture and not joined");
    end(capture, status ? NULL : graph);
    return status;
}

static CUresult describe(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id,
                         CUgraph *graph) {
    REQUIRE(status);
    Stream *stream;
    TRY(stream_find(handle, &stream));
    if (implicitly_joined(stream)) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    const Capture *capture = stream->capture;
    *status = !capture               ? CU_STREAM_CAPTURE_STATUS_NONE
              : capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                     : CU_STREAM_CAPTURE_STATUS_ACTIVE;
    if (id && capture) *id = capture->id;
    if (graph && *status == CU_STREAM_CAPTURE_STATUS_ACTIVE) *graph = graph_of(capture);
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus *status) {
    ENTER(NEEDS_INIT);
    return describe(handle, status, NULL, NULL);
}

CUresult cuStreamGetCaptureInfo_v2(CUstream handle, CUstreamCaptureStatus *status, cuuint64_t *id,
                                   CUgraph *graph, const CUgraphNode **dependencies,
                                   size_t *dependency_count) {
    ENTER(NEEDS_INIT);
    if (dependencies || dependency_count) return CUDA_ERROR_NOT_SUPPORTED;
    return describe(handle, status, id, graph);
}

EXPORT CUresult cuStreamGetCaptureInfo_v3(CUstream handle, CUstreamCaptureStatus *status,
                                          cuuint64_t *id, CUgraph *graph,
                                          const CUgraphNode **dependencies, const void **edges,
                                          size_t *dependency_count) {
    ENTER(NEEDS_INIT);
    if (dependencies || edges || dependency_count) return CUDA_ERROR_NOT_SUPPORTED;
    return describe(handle, status, id, graph);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    ENTER(NEEDS_INIT);
    REQUIRE(mode && *mode <= CU_STREAM_CAPTURE_MODE_RELAXED);
    CUstreamCaptureMode previous = thread.capture_mode;
    thread.capture_mode = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}
