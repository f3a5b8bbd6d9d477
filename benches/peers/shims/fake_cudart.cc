// As much of libcudart.so.13 as PyTorch's allocator calls, for one thread, with no memory behind
// it. Functions are bound lazily, so a call of any other stops the process with its name.

#include "fake_cudart.h"

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <string_view>
#include <unordered_map>
#include <utility>

namespace {

constexpr uint64_t kGranularity = 2 << 20;

struct Memory {
    int device;
    uint64_t bytes;
};

Ledger ledgers[fake::kDevices];
int current_device;
cudaError_t last_error;
uint64_t next_address = uint64_t{1} << 57;
// Keyed by address, which also serves as the handle.
std::unordered_map<uint64_t, Memory> memories;

uint64_t reserve(uint64_t bytes) {
    return std::exchange(next_address, next_address + (bytes / kGranularity + 1) * kGranularity);
}

// Returns zero if the device is full.
uint64_t create(uint64_t bytes) {
    if (!ledgers[current_device].take(bytes)) return 0;
    uint64_t address = reserve(bytes);
    memories[address] = {current_device, bytes};
    return address;
}

void release(uint64_t address) {
    if (auto node = memories.extract(address)) {
        ledgers[node.mapped().device].give_back(node.mapped().bytes);
    }
}

// The driver's functions below name only the leading parameters that they use.

CUresult mem_address_reserve(CUdeviceptr* address, size_t bytes) {
    *address = reserve(bytes);
    return CUDA_SUCCESS;
}

CUresult mem_create(CUmemGenericAllocationHandle* handle, size_t bytes) {
    *handle = create(bytes);
    return *handle ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult mem_release(CUmemGenericAllocationHandle handle) {
    release(handle);
    return CUDA_SUCCESS;
}

template <auto kValue>
CUresult answer(decltype(kValue)* out) {
    *out = kValue;
    return CUDA_SUCCESS;
}

CUresult succeed() { return CUDA_SUCCESS; }

CUresult refuse() { return CUDA_ERROR_NOT_SUPPORTED; }

void* driver_function(std::string_view name) {
    static const std::unordered_map<std::string_view, void*> functions = {
        {"cuCtxGetCurrent", (void*)answer<uintptr_t{1}>},
        {"cuDeviceGet", (void*)answer<0>},
        {"cuDeviceGetAttribute", (void*)answer<0>},
        {"cuMemAddressFree", (void*)succeed},
        {"cuMemAddressReserve", (void*)mem_address_reserve},
        {"cuMemCreate", (void*)mem_create},
        {"cuMemGetAllocationGranularity", (void*)answer<kGranularity>},
        {"cuMemMap", (void*)succeed},
        {"cuMemRelease", (void*)mem_release},
        {"cuMemSetAccess", (void*)succeed},
        {"cuMemUnmap", (void*)succeed},
    };
    auto found = functions.find(name);
    return found == functions.end() ? (void*)refuse : found->second;
}

template <class T>
cudaError_t reply(T* out, std::type_identity_t<T> value) {
    if (out) *out = value;
    return cudaSuccess;
}

}  // namespace

Ledger& fake::ledger(int device) { return ledgers[device]; }

// These have C linkage from their declarations in the runtime's header.

cudaError_t cudaMalloc(void** block, size_t bytes) {
    *block = reinterpret_cast<void*>(create(bytes));
    return *block ? cudaSuccess : last_error = cudaErrorMemoryAllocation;
}

cudaError_t cudaFree(void* block) {
    release(reinterpret_cast<uint64_t>(block));
    return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
    const Ledger& ledger = ledgers[current_device];
    *free = ledger.limit - ledger.reserved;
    return reply(total, ledger.limit);
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int) {
    *properties = {};
    properties->major = 9;
    // PyTorch reads this once, to size a segment's address range. The ledger enforces the limit.
    properties->totalGlobalMem = uint64_t{1} << 40;
    return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult* status) {
    *function = driver_function(name);
    return reply(status, cudaDriverEntryPointSuccess);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
    *least = 0;
    return reply(greatest, -5);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus* status) {
    return reply(status, cudaStreamCaptureStatusNone);
}

cudaError_t cudaSetDevice(int device) { return reply(&current_device, device); }
cudaError_t cudaGetDevice(int* device) { return reply(device, current_device); }
cudaError_t cudaGetDeviceCount(int* count) { return reply(count, fake::kDevices); }
cudaError_t cudaDriverGetVersion(int* version) { return reply(version, CUDA_VERSION); }
cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
const char* cudaGetErrorName(cudaError_t) { return "an error of the fake runtime"; }
const char* cudaGetErrorString(cudaError_t error) { return cudaGetErrorName(error); }
cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaSuccess; }
cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode*) { return cudaSuccess; }
