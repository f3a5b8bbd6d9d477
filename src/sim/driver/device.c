/* Device enumeration and attributes. */
#include "sim.h"

#define FIRST_PCI_BUS 0x10

CUresult gpu_by_ordinal(int ordinal, Gpu **gpu) {
    if (ordinal < 0 || ordinal >= driver.gpu_count) return CUDA_ERROR_INVALID_DEVICE;
    *gpu = &driver.gpus[ordinal];
    return CUDA_SUCCESS;
}

static CUresult check_ordinal(int ordinal) {
    Gpu *gpu;
    return gpu_by_ordinal(ordinal, &gpu);
}

static int pci_bus(CUdevice device) {
    return FIRST_PCI_BUS + driver.gpus[device].slot;
}

CUuuid gpu_uuid(int slot) {
    CUuuid uuid;
    for (int i = 0; i < 16; i++) uuid.bytes[i] = (char)(i ? 0x11 * i : slot);
    return uuid;
}

CUresult cuDeviceGetCount(int *count) {
    ENTER(NEEDS_INIT);
    REQUIRE(count);
    *count = driver.gpu_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER(NEEDS_INIT);
    REQUIRE(device);
    TRY(check_ordinal(ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int capacity, CUdevice device) {
    ENTER(NEEDS_INIT);
    REQUIRE(name && capacity > 0);
    TRY(check_ordinal(device));
    const Config copy = config;
    snprintf(name, (size_t)capacity, "%s", copy.name);
    return CUDA_SUCCESS;
}

static int attribute_value(CUdevice_attribute attribute, CUdevice device) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return 1024;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return 32;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return (int)config.multiprocessors;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return (int)config.major;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return (int)config.minor;
    case CU_DEVICE_ATTRIBUTE_INTEGRATED: return HAS(INTEGRATED);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_MODE: return (int)config.compute_mode;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID: return pci_bus(device);
    case CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED:
        return (int)config.virtual_memory;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED:
        return config.virtual_memory && !HAS(NO_RDMA);
    case CU_DEVICE_ATTRIBUTE_NUMA_CONFIG:
        return HAS(NUMA_NODE) ? CU_DEVICE_NUMA_CONFIG_NUMA_NODE : CU_DEVICE_NUMA_CONFIG_NONE;
    case CU_DEVICE_ATTRIBUTE_NUMA_ID: return HAS(NUMA_NODE) ? 1 + driver.gpus[device].slot : -1;
    case CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID: return HAS(NUMA_NODE) ? 0 : -1;
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED: return 1;
    default: return 0;
    }
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    ENTER(NEEDS_INIT);
    REQUIRE(value);
    TRY(check_ordinal(device));
    if (attribute < 1 || attribute > CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID)
        return CUDA_ERROR_INVALID_VALUE;
    *value = attribute_value(attribute, device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem_v2(size_t *bytes, CUdevice device) {
    ENTER(NEEDS_INIT);
    REQUIRE(bytes);
    TRY(check_ordinal(device));
    *bytes = config.memory;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
    ENTER(NEEDS_INIT);
    REQUIRE(uuid);
    TRY(check_ordinal(device));
    *uuid = gpu_uuid(driver.gpus[device].slot);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *address, int capacity, CUdevice device) {
    ENTER(NEEDS_INIT);
    REQUIRE(address && capacity > 0);
    TRY(check_ordinal(device));
    /* The real driver gives the address in upper case, unlike sysfs. */
    snprintf(address, (size_t)capacity, "0000:%02X:00.0", pci_bus(device));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetByPCIBusId(CUdevice *device, const char *address) {
    ENTER(NEEDS_INIT);
    REQUIRE(device && address);
    unsigned domain, bus, slot;
    if (sscanf(address, "%x:%2x:%x", &domain, &bus, &slot) != 3) return CUDA_ERROR_INVALID_VALUE;
    for (int ordinal = 0; ordinal < driver.gpu_count; ordinal++) {
        if (domain || slot || (int)bus != pci_bus(ordinal)) continue;
        *device = ordinal;
        return CUDA_SUCCESS;
    }
    return CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceCanAccessPeer(int *can_access, CUdevice device, CUdevice peer) {
    ENTER(NEEDS_INIT);
    REQUIRE(can_access);
    TRY(check_ordinal(device));
    TRY(check_ordinal(peer));
    *can_access = device != peer && !HAS(NO_PEER_ACCESS);
    return CUDA_SUCCESS;
}
