/* The ABI that a program compiled against the last release relies on. This file compiles and links
 * only if today's header and library keep it. api.c checks the library against the header. */
#include "accel_device.h"

#define KEPT(what, condition) _Static_assert(condition, #what " has changed since the release")
#define HAS_TYPE(value, type) _Generic(value, type: 1, default: 0)

#define CONSTANT(name, value) KEPT(name, name == value)
#define FIELD(record, name, type, offset) \
    KEPT(record.name, HAS_TYPE(((record *)0)->name, type) && offsetof(record, name) == offset)
/* The variable makes the linker look for the symbol. */
#define FUNCTION(result, name, ...)                          \
    KEPT(name, HAS_TYPE(&name, result(*)(__VA_ARGS__))); \
    __typeof__(&name) address_of_##name = &name

KEPT(accel_status, HAS_TYPE((accel_status)0, int32_t));
CONSTANT(ACCEL_OK, 0);
CONSTANT(ACCEL_OUT_OF_MEMORY, 1);
CONSTANT(ACCEL_INVALID_ARGUMENT, 2);
CONSTANT(ACCEL_INVALID_ADDRESS, 3);
CONSTANT(ACCEL_UNAVAILABLE, 4);
CONSTANT(ACCEL_UNSUPPORTED, 5);
CONSTANT(ACCEL_DRIVER_ERROR, 6);
CONSTANT(ACCEL_FORKED, 7);
CONSTANT(ACCEL_INTERNAL_ERROR, 8);

/* Both structs may grow at their ends. */
FIELD(accel_device, id, const char *, 0);
FIELD(accel_device, name, const char *, 8);
FIELD(accel_device, uuid, const char *, 16);
FIELD(accel_device, pci_address, const char *, 24);
FIELD(accel_device, memory_bytes, uint64_t, 32);

FIELD(accel_stats, in_use, uint64_t, 0);
FIELD(accel_stats, peak_in_use, uint64_t, 8);
FIELD(accel_stats, reserved, uint64_t, 16);
FIELD(accel_stats, peak_reserved, uint64_t, 24);
FIELD(accel_stats, limit, uint64_t, 32);
FIELD(accel_stats, largest_free, uint64_t, 40);
FIELD(accel_stats, live_blocks, uint64_t, 48);
FIELD(accel_stats, pages_moved, uint64_t, 56);

FUNCTION(const char *, accel_last_error, void);
FUNCTION(accel_status, accel_list_devices, const struct accel_device *const **, size_t *);
FUNCTION(accel_status, accel_pool_open, const char *, accel_pool **);
FUNCTION(accel_status, accel_alloc, struct accel_pool *, size_t, void *, void **);
FUNCTION(accel_status, accel_free, accel_pool *, void *);
FUNCTION(accel_status, accel_record_stream, accel_pool *, void *, void *);
FUNCTION(accel_status, accel_trim, accel_pool *, uint64_t *);
FUNCTION(accel_status, accel_read_stats, accel_pool *, struct accel_stats *, size_t);
FUNCTION(void *, accel_torch_alloc, size_t, int, void *);
FUNCTION(void, accel_torch_free, void *, size_t, int, void *);
FUNCTION(void, accel_torch_record_stream, void *, void *);

int main(void) { return 0; }
