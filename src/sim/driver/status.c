/* The names of the statuses that the simulator gives, and of those that tests often inject. */
#include "sim.h"

#define STATUS(name, text) {CUDA_##name, "CUDA_" #name, text}

static const struct {
    CUresult status;
    const char *name, *text;
} statuses[] = {
    STATUS(SUCCESS, "success"),
    STATUS(ERROR_INVALID_VALUE, "invalid value"),
    STATUS(ERROR_OUT_OF_MEMORY, "out of memory"),
    STATUS(ERROR_NOT_INITIALIZED, "not initialized"),
    STATUS(ERROR_DEINITIALIZED, "deinitialized"),
    STATUS(ERROR_STUB_LIBRARY, "stub library"),
    STATUS(ERROR_DEVICE_UNAVAILABLE, "device unavailable"),
    STATUS(ERROR_NO_DEVICE, "no device"),
    STATUS(ERROR_INVALID_DEVICE, "invalid device"),
    STATUS(ERROR_INVALID_IMAGE, "invalid image"),
    STATUS(ERROR_INVALID_CONTEXT, "invalid context"),
    STATUS(ERROR_PEER_ACCESS_UNSUPPORTED, "peer access unsupported"),
    STATUS(ERROR_INVALID_PTX, "invalid ptx"),
    STATUS(ERROR_JIT_COMPILER_NOT_FOUND, "jit compiler not found"),
    STATUS(ERROR_OPERATING_SYSTEM, "operating system"),
    STATUS(ERROR_INVALID_HANDLE, "invalid handle"),
    STATUS(ERROR_ILLEGAL_STATE, "illegal state"),
    STATUS(ERROR_NOT_FOUND, "not found"),
    STATUS(ERROR_NOT_READY, "not ready"),
    STATUS(ERROR_ILLEGAL_ADDRESS, "illegal address"),
    STATUS(ERROR_PEER_ACCESS_ALREADY_ENABLED, "peer access already enabled"),
    STATUS(ERROR_PEER_ACCESS_NOT_ENABLED, "peer access not enabled"),
    STATUS(ERROR_CONTEXT_IS_DESTROYED, "context is destroyed"),
    STATUS(ERROR_HOST_MEMORY_ALREADY_REGISTERED, "host memory already registered"),
    STATUS(ERROR_HOST_MEMORY_NOT_REGISTERED, "host memory not registered"),
    STATUS(ERROR_LAUNCH_FAILED, "launch failed"),
    STATUS(ERROR_NOT_SUPPORTED, "not supported"),
    STATUS(ERROR_SYSTEM_NOT_READY, "system not ready"),
    STATUS(ERROR_SYSTEM_DRIVER_MISMATCH, "system driver mismatch"),
    STATUS(ERROR_STREAM_CAPTURE_UNSUPPORTED, "stream capture unsupported"),
    STATUS(ERROR_STREAM_CAPTURE_INVALIDATED, "stream capture invalidated"),
    STATUS(ERROR_STREAM_CAPTURE_MERGE, "stream capture merge"),
    STATUS(ERROR_STREAM_CAPTURE_UNMATCHED, "stream capture unmatched"),
    STATUS(ERROR_STREAM_CAPTURE_UNJOINED, "stream capture unjoined"),
    STATUS(ERROR_STREAM_CAPTURE_ISOLATION, "stream capture isolation"),
    STATUS(ERROR_STREAM_CAPTURE_IMPLICIT, "stream capture implicit"),
    STATUS(ERROR_CAPTURED_EVENT, "captured event"),
    STATUS(ERROR_STREAM_CAPTURE_WRONG_THREAD, "stream capture wrong thread"),
    STATUS(ERROR_UNKNOWN, "unknown"),
};

static CUresult describe(CUresult status, const char **out, bool by_name) {
    REQUIRE(out);
    *out = NULL;
    for (size_t i = 0; i < sizeof statuses / sizeof *statuses; i++)
        if (statuses[i].status == status) *out = by_name ? statuses[i].name : statuses[i].text;
    return *out ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult status, const char **name) {
    ENTER(NEEDS_NOTHING);
    return describe(status, name, true);
}

CUresult cuGetErrorString(CUresult status, const char **text) {
    ENTER(NEEDS_NOTHING);
    return describe(status, text, false);
}
