/* Accounting of free memory.
 *
 * Most GPUs have their own memory. An integrated GPU shares the host's, so pinned memory counts
 * against it too. Where Linux manages the memory, the page cache fills part of it: the driver does
 * not report that part as free, but an allocation reclaims it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <libgen.h>
#include <unistd.h>

#include "sim.h"

/* Linux stops responding with less memory than this. The reserve scales down on a small host. */
#define HOST_RESERVE MIN(UINT64_C(256) << 20, config.memory / 32)

static uint64_t pinned;
static char *meminfo_path;

/* The library's folder is the root of `Sim::system`. */
static char *find_meminfo(void) {
    Dl_info self;
    char *library = dladdr(&pinned, &self) ? realpath(self.dli_fname, NULL) : NULL, *path;
    if (!library || asprintf(&path, "%s/proc/meminfo", dirname(library)) < 0) path = NULL;
    free(library);
    return path;
}

void capacity_init(void) {
    uint64_t eighths = HAS(NUMA_NODE) ? 5 : HAS(INTEGRATED) ? 2 : 0;
    for (int i = 0; i < MAX_GPUS; i++) driver.gpus[i].page_cache = config.memory / 8 * eighths;
    if (HAS(INTEGRATED)) meminfo_path = find_meminfo();
    capacity_update();
}

static uint64_t saturating_sub(uint64_t left, uint64_t taken) {
    return left - MIN(left, taken);
}

uint64_t capacity_available(const Gpu *gpu) {
    if (!HAS(INTEGRATED)) return saturating_sub(config.memory - gpu->used, gpu->foreign);
    uint64_t left = config.memory - pinned;
    for (int i = 0; i < driver.gpu_count; i++)
        left = saturating_sub(saturating_sub(left, driver.gpus[i].used), driver.gpus[i].foreign);
    return left;
}

uint64_t capacity_free(const Gpu *gpu) {
    return capacity_available(gpu) - gpu->page_cache;
}

/* The new text has the old one's length and overwrites it in place, so a reader never finds the
 * file empty. */
static void write_meminfo(const Gpu *gpu) {
    int file = open(meminfo_path, O_WRONLY | O_CLOEXEC);
    if (file < 0) return; /* the `Sim` was dropped, or the library was copied elsewhere */
    dprintf(file,
            "MemTotal:     %17" PRIu64 " kB\nMemFree:      %17" PRIu64 " kB\n"
            "MemAvailable: %17" PRIu64 " kB\nCached:       %17" PRIu64 " kB\n",
            config.memory >> 10, capacity_free(gpu) >> 10, capacity_available(gpu) >> 10,
            gpu->page_cache >> 10);
    close(file);
}

void capacity_update(void) {
    for (Gpu *gpu = driver.gpus; gpu < driver.gpus + driver.gpu_count; gpu++)
        gpu->page_cache = MIN(gpu->page_cache, capacity_available(gpu));
    if (meminfo_path) write_meminfo(&driver.gpus[0]);
}

static bool take(const Gpu *gpu, uint64_t *account, uint64_t size) {
    uint64_t available = capacity_available(gpu);
    if (size > available) return false;
    if (HAS(INTEGRATED) && available - size < HOST_RESERVE)
        violation("%s: this leaves the host %" PRIu64 " bytes, which hangs the machine",
                  driver.call, available - size);
    *account += size;
    capacity_update();
    return true;
}

bool capacity_take(Gpu *gpu, uint64_t size) {
    return take(gpu, &gpu->used, size);
}

void capacity_give(Gpu *gpu, uint64_t size) {
    gpu->used -= size;
    capacity_update();
}

bool capacity_pin(uint64_t size) {
    return !HAS(INTEGRATED) || take(driver.current, &pinned, size);
}

void capacity_unpin(uint64_t size) {
    if (!HAS(INTEGRATED)) return;
    pinned -= size;
    capacity_update();
}
