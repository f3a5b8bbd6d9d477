/* A stand-in for NVML, for the first GPU of the simulated driver.
 *
 * Each call reads the file next to the library, whose lines are `init STATUS`,
 * `raise SIGNAL`, `used BYTES`, `compute PID BYTES` and `graphics PID BYTES`.
 * `neighbour PID BYTES` computes on a second GPU, whose UUID is `GPU-neighbour`. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "accel_nvml.h"

static int users, neighbour;

/* The two numbers of the `index`th line that starts with `key`. */
static int entry(const char *key, unsigned index, unsigned long long numbers[2]) {
    Dl_info self;
    char text[4096], word[16];
    dladdr(&users, &self);
    snprintf(text, sizeof text, "%s.state", self.dli_fname);
    FILE *state = fopen(text, "re");
    int found = 0;
    while (!found && fgets(text, sizeof text, state)) {
        int fields = sscanf(text, "%15s %llu %llu", word, &numbers[0], &numbers[1]);
        found = fields > 1 && !strcmp(word, key) && !index--;
    }
    fclose(state);
    return found;
}

static nvmlReturn_t list(const char *key, unsigned *count, nvmlProcessInfo_v2_t *processes) {
    unsigned long long numbers[2];
    unsigned room = *count;
    for (*count = 0; entry(key, *count, numbers); ++*count)
        if (*count < room) processes[*count] = (nvmlProcessInfo_v2_t){numbers[0], numbers[1], ~0u, ~0u};
    return *count > room ? NVML_ERROR_INSUFFICIENT_SIZE : NVML_SUCCESS;
}

nvmlReturn_t nvmlInit_v2(void) {
    unsigned long long status[2];
    if (entry("raise", 0, status)) raise(status[0]);
    if (entry("init", 0, status)) return status[0];
    /* Stricter than the real one, so that a missing shutdown shows. */
    return users++ ? NVML_ERROR_UNKNOWN : NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown(void) { return users-- ? NVML_SUCCESS : NVML_ERROR_UNINITIALIZED; }

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char *uuid, nvmlDevice_t *device) {
    if (!users) return NVML_ERROR_UNINITIALIZED;
    *device = (nvmlDevice_t)&neighbour;
    if (!strcmp(uuid, "GPU-neighbour")) return NVML_SUCCESS;
    *device = (nvmlDevice_t)&users;
    return strcmp(uuid, "GPU-00112233-4455-6677-8899-aabbccddeeff") ? NVML_ERROR_NOT_FOUND : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
    unsigned long long used[2];
    if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
    if (!entry("used", 0, used)) return NVML_ERROR_NOT_SUPPORTED;
    memory->used = used[0];
    return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_v2_t *processes) {
    return list(device == (nvmlDevice_t)&neighbour ? "neighbour" : "compute", count, processes);
}

nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v2(nvmlDevice_t device, unsigned *count, nvmlProcessInfo_v2_t *processes) {
    return list("graphics", count, processes);
}
