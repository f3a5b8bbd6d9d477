/* CUDA_VISIBLE_DEVICES: a list of indices or UUID prefixes, which ends at its first bad entry. */
#include "sim.h"

#define UUID_PREFIX "GPU-"
#define NO_GPU (-1)

static bool is_uuid(const char *entry) {
    return !strncmp(entry, UUID_PREFIX, strlen(UUID_PREFIX));
}

static bool uuid_starts_with(int slot, const char *prefix, size_t length) {
    CUuuid uuid = gpu_uuid(slot);
    char text[48] = UUID_PREFIX, *end = text + strlen(text);
    for (int i = 0; i < 16; i++) {
        if (i == 4 || i == 6 || i == 8 || i == 10) *end++ = '-';
        end += sprintf(end, "%02x", (uint8_t)uuid.bytes[i]);
    }
    return !strncmp(text, prefix, length);
}

static int slot_by_uuid(const char *entry) {
    int found = NO_GPU, matches = 0;
    for (int slot = 0; is_uuid(entry) && slot < (int)config.gpus; slot++) {
        if (!uuid_starts_with(slot, entry, strcspn(entry, ","))) continue;
        found = slot;
        matches++;
    }
    return matches == 1 ? found : NO_GPU;
}

/* Whatever follows the digits is ignored. */
static int slot_by_index(const char *entry) {
    char *end;
    long index = strtol(entry, &end, 10);
    return end > entry && index >= 0 && index < (long)config.gpus ? (int)index : NO_GPU;
}

CUresult choose_visible_gpus(void) {
    const char *entry = getenv("CUDA_VISIBLE_DEVICES");
    if (!entry) return CUDA_SUCCESS;
    int (*slot_of)(const char *) = is_uuid(entry) ? slot_by_uuid : slot_by_index;
    uint32_t seen = 0;
    driver.gpu_count = 0;
    for (int slot; (slot = slot_of(entry)) != NO_GPU; entry++) {
        if (seen >> slot & 1) return CUDA_ERROR_INVALID_DEVICE;
        seen |= 1u << slot;
        driver.gpus[driver.gpu_count++].slot = slot;
        if (!(entry = strchr(entry, ','))) break;
    }
    return CUDA_SUCCESS;
}
