/* The unified address space: what lies at each address, and which GPU may touch it. */
#include <sys/mman.h>

#include "sim.h"

#define DEVICE_END (UINT64_C(1) << 62)

Range *regions, *reservations;

const char *const region_names[] = {
    [ALLOCATION] = "allocation",
    [MAPPING] = "mapping",
    [PINNED] = "pinned memory",
    [REGISTERED] = "registered memory",
};

/* Addresses are reused only at the caller's hint, so a stale address stays invalid. */
uint64_t space_place(uint64_t size, uint64_t alignment, uint64_t hint) {
    static uint64_t next = DEVICE_BASE;
    if (size > DEVICE_BASE || alignment > DEVICE_BASE) return 0;
    bool hinted = hint >= DEVICE_BASE && hint <= DEVICE_END - size && hint % alignment == 0 &&
                  !tree_next(reservations, hint, hint + size, NULL) &&
                  !tree_next(regions, hint, hint + size, NULL);
    uint64_t address = hinted ? hint : ROUND_UP(next, alignment);
    if (address > DEVICE_END - size) return 0;
    next = MAX(next, address + size);
    return address;
}

void region_add(RegionKind kind, uint64_t address, uint64_t size, Backing *backing, Gpu *gpu) {
    Region *region = NEW(Region);
    *region = (Region){.node = {.start = address, .end = address + size},
                       .kind = kind,
                       .gpu = gpu,
                       .backing = backing};
    tree_insert(&regions, &region->node);
}

void region_remove(Region *region) {
    if (region->kind == PINNED) {
        munmap(region->backing->host, region->backing->size);
        capacity_unpin(region->backing->size);
    }
    tree_remove(&regions, &region->node);
    backing_release(region->backing);
    free(region);
}

const char *space_access_error(const Gpu *gpu, uint64_t address, uint64_t size, Use use) {
    if (size > UINT64_MAX - address) return "the range wraps around";
    for (uint64_t at = address, end = address + size; at < end;) {
        const Region *region = tree_at(regions, at);
        if (!region) return "the memory is not allocated or not mapped";
        if (region->kind == MAPPING) {
            uint32_t allowed = use & WRITE ? region->writers : region->readers;
            if (!(allowed >> gpu->ordinal & 1))
                return "cuMemSetAccess has not granted it to this GPU";
        } else if (at != address || region->node.end < end) {
            return "the range runs past the end of its allocation";
        } else if (region->kind == ALLOCATION && region->gpu != gpu && !(use & BY_COPY)) {
            /* A copy needs no peer access, because the driver stages it through the host. */
            if (!(gpu->peers >> region->gpu->ordinal & 1)) return "peer access is not enabled";
        }
        at = region->node.end;
    }
    return NULL;
}

/* The part of a range that lies in one region. */
typedef struct {
    Backing *backing;
    uint64_t offset, size;
} Piece;

static Piece touch(Op *op, uint64_t address, uint64_t size, bool write) {
    const Region *region = tree_at(regions, address);
    size = MIN(size, region->node.end - address);
    race_note(op, region, address, size, write);
    return (Piece){region->backing, address - region->node.start, size};
}

void space_read(Op *op, uint64_t address, uint64_t size, void *to) {
    for (uint64_t done = 0; done < size;) {
        Piece piece = touch(op, address + done, size - done, false);
        backing_read(piece.backing, piece.offset, piece.size, (uint8_t *)to + done);
        done += piece.size;
    }
}

void space_write(Op *op, uint64_t address, uint64_t size, const void *from) {
    for (uint64_t done = 0; done < size;) {
        Piece piece = touch(op, address + done, size - done, true);
        backing_write(piece.backing, piece.offset, piece.size, (const uint8_t *)from + done);
        done += piece.size;
    }
}

void space_fill(Op *op, uint64_t address, uint64_t size, uint32_t pattern) {
    for (uint64_t done = 0; done < size;) {
        Piece piece = touch(op, address + done, size - done, true);
        backing_fill(piece.backing, piece.offset, piece.size, pattern);
        done += piece.size;
    }
}
