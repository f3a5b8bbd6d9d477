/* As much of the CUDA runtime as PyTorch needs to make and copy tensors, on the simulated driver.
 * Preloaded, it takes the place of the real one's functions. Both share their status codes. */
#include <stdio.h>
#include <string.h>

#include "control.h"

#define GPUS 2

extern const Controls accel_sim_controls;
static _Thread_local int current;

static CUresult bind(void) {
    CUcontext context;
    TRY(cuInit(0));
    TRY(cuDevicePrimaryCtxRetain(&context, current));
    return cuCtxSetCurrent(context);
}

#define BOUND(call) \
    TRY(bind());    \
    return call

int cudaGetLastError(void) { return 0; }
int cudaDriverGetVersion(int *version) { return cuDriverGetVersion(version); }
int cudaGetDeviceCount(int *count) { return *count = GPUS, cuInit(0); }
int cudaGetDevice(int *device) { return *device = current, 0; }
int cudaSetDevice(int device) { return current = device, bind(); }
int cudaDeviceSynchronize(void) { BOUND(cuCtxSynchronize()); }
int cudaDeviceCanAccessPeer(int *can, int from, int to) { return cuDeviceCanAccessPeer(can, from, to); }
/* The real one does nothing for mapped pages either. */
int cudaDeviceEnablePeerAccess(void) { return 0; }

int cudaGetDeviceProperties(char *properties) {
    enum { MAJOR_VERSION_OFFSET = 360 };
    memset(properties, 0, MAJOR_VERSION_OFFSET + 8);
    properties[MAJOR_VERSION_OFFSET] = 9;
    return 0;
}

int cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
    BOUND(cuCtxGetStreamPriorityRange(least, greatest));
}

int cudaStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority) {
    BOUND(cuStreamCreateWithPriority(stream, flags, priority));
}

int cudaStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    BOUND(cuStreamIsCapturing(stream, status));
}

int cudaStreamSynchronize(CUstream stream) { BOUND(cuStreamSynchronize(stream)); }
int cudaStreamWaitEvent(CUstream stream, CUevent event) { BOUND(cuStreamWaitEvent(stream, event, 0)); }
int cudaEventCreateWithFlags(CUevent *event, unsigned flags) { BOUND(cuEventCreate(event, flags)); }
int cudaEventRecord(CUevent event, CUstream stream) { BOUND(cuEventRecord(event, stream)); }
int cudaEventRecordWithFlags(CUevent event, CUstream stream) { return cudaEventRecord(event, stream); }
int cudaEventDestroy(CUevent event) { BOUND(cuEventDestroy_v2(event)); }

int cudaMemcpyAsync(void *to, const void *from, size_t bytes, int kind, CUstream stream) {
    enum { TO_DEVICE = 1, TO_HOST = 2 };
    TRY(bind());
    if (kind == TO_DEVICE) return cuMemcpyHtoDAsync_v2((CUdeviceptr)to, from, bytes, stream);
    if (kind == TO_HOST) return cuMemcpyDtoHAsync_v2(to, (CUdeviceptr)from, bytes, stream);
    return cuMemcpyDtoDAsync_v2((CUdeviceptr)to, (CUdeviceptr)from, bytes, stream);
}

static void print_violation(void *count, const char *line) {
    fprintf(stderr, "%s\n", line);
    ++*(int *)count;
}

int count_violations(void) {
    int count = 0;
    accel_sim_controls.report(VIOLATIONS, print_violation, &count);
    return count;
}
