/* Violations and leaks, as lines of text. */
#include <stdarg.h>

#include "sim.h"

#define LINE_SIZE 400
#define MAX_LINES 1000

typedef struct {
    char *lines[MAX_LINES];
    size_t count;
} Log;

static Log violations, abandoned;

void *or_abort(void *allocation) {
    if (allocation) return allocation;
    fputs("simulated CUDA driver: out of host memory\n", stderr);
    abort();
}

void *duplicate(const void *bytes, size_t size) {
    return memcpy(or_abort(malloc(MAX(size, 1))), bytes, size);
}

static void log_add(void *sink, const char *line) {
    Log *log = sink;
    if (log->count < MAX_LINES) log->lines[log->count++] = or_abort(strdup(line));
}

static void log_emit(const Log *log, Emit emit, void *sink) {
    for (size_t i = 0; i < log->count; i++) emit(sink, log->lines[i]);
}

void violation(const char *format, ...) {
    char line[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    log_add(&violations, line);
}

CUresult refuse(CUresult status, const char *format, ...) {
    char reason[LINE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    violation("%s: %s", driver.call, reason);
    return status;
}

void report_violations(Emit emit, void *sink) {
    log_emit(&violations, emit, sink);
}

static void emit_range(const char *name, const Range *range, Emit emit, void *sink) {
    char line[LINE_SIZE];
    snprintf(line, sizeof line, "%s of %" PRIu64 " bytes at %#" PRIx64, name,
             range->end - range->start, range->start);
    emit(sink, line);
}

static void emit_handle(const Handle *handle, Emit emit, void *sink) {
    if (handle->kind == ENTRY) return; /* part of its module */
    char line[LINE_SIZE];
    snprintf(line, sizeof line, "%s %#" PRIx64, handle_names[handle->kind], handle->node.start);
    emit(sink, line);
}

void report_leaks(Emit emit, void *sink) {
    log_emit(&abandoned, emit, sink);
    FOR_OVERLAPS(Handle, handle, handles, 0, UINT64_MAX) emit_handle(handle, emit, sink);
    FOR_OVERLAPS(Region, region, regions, 0, UINT64_MAX)
        emit_range(region_names[region->kind], &region->node, emit, sink);
    FOR_OVERLAPS(Range, range, reservations, 0, UINT64_MAX)
        emit_range("reservation", range, emit, sink);
}

void abandon_all(Gpu *gpu) {
    /* A module's entries have lower handles than the module, so closing them does not disturb this
     * loop. */
    FOR_OVERLAPS(Handle, handle, handles, 0, UINT64_MAX) {
        if (handle->gpu != gpu) continue;
        emit_handle(handle, log_add, &abandoned);
        if (handle->kind == STREAM) stream_destroy((Stream *)handle);
        else if (handle->kind == EVENT) event_destroy((Event *)handle);
        else if (handle->kind == MODULE) module_destroy(handle);
        else if (handle->kind == GRAPH || handle->kind == EXECUTABLE) graph_destroy(handle);
    }
    FOR_OVERLAPS(Region, region, regions, 0, UINT64_MAX) {
        if (region->gpu != gpu || region->kind == MAPPING) continue;
        emit_range(region_names[region->kind], &region->node, log_add, &abandoned);
        region_remove(region);
    }
}
