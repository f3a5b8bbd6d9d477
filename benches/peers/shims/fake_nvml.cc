// PyTorch's allocator asks NVML whether the GPU is on a fabric and, when memory runs out, who else
// uses it. This libnvidia-ml.so.1 knows of no fabric and no process.

constexpr int kSuccess = 0;
constexpr int kNotSupported = 3;

extern "C" {

int nvmlInit_v2() { return kSuccess; }

int nvmlDeviceGetHandleByPciBusId_v2(const char*, void** device) {
    static char the_device;
    *device = &the_device;
    return kSuccess;
}

int nvmlDeviceGetComputeRunningProcesses(void*, unsigned* count, void*) {
    *count = 0;
    return kSuccess;
}

// The caller presets its answer to "not supported".
int nvmlDeviceGetGpuFabricInfoV(void*, void*) { return kSuccess; }

// Looked up, and never called.
int nvmlDeviceGetNvLinkRemoteDeviceType() { return kNotSupported; }
int nvmlDeviceGetNvLinkRemotePciInfo_v2() { return kNotSupported; }
int nvmlSystemGetCudaDriverVersion_v2() { return kNotSupported; }
}
