/* Checking and running an op's copy, fill, kernel or callback. */
#include "sim.h"

#define BOUNCE_SIZE (1 << 20)

static bool reachable(const char *call, Place place, uint64_t size, Use use) {
    const char *error = place.via ? space_access_error(place.via, place.address, size, use) : NULL;
    if (error)
        violation("%s: GPU %d cannot %s %" PRIu64 " bytes at %#" PRIx64 ": %s", call,
                  place.via->ordinal, use & WRITE ? "write" : "read", size, place.address,
                  error);
    return !error;
}

CUresult work_check(const Work *work) {
    Use use = work->kind == COPY ? BY_COPY : READ;
    bool valid = reachable(work->call, work->from, work->size, use) &&
                 reachable(work->call, work->to, work->size, use | WRITE);
    return valid ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

bool launch_check(const Launch *launch, uint64_t address, uint64_t size, bool write) {
    Op *op = launch->op;
    if (!op->gpu->sticky &&
        !reachable(op->work.call, (Place){address, op->gpu}, size, write ? WRITE : READ))
        op->gpu->sticky = CUDA_ERROR_ILLEGAL_ADDRESS;
    return !op->gpu->sticky;
}

static void run_copy(Op *op) {
    const Work *work = &op->work;
    void *to = (void *)(uintptr_t)work->to.address;
    const void *from = work->data ? work->data : (void *)(uintptr_t)work->from.address;
    if (!work->from.via && !work->to.via) {
        memmove(to, from, work->size);
    } else if (!work->from.via) {
        space_write(op, work->to.address, work->size, from);
    } else if (!work->to.via) {
        space_read(op, work->from.address, work->size, to);
    } else {
        void *bounce = or_abort(malloc(MIN(work->size, BOUNCE_SIZE)));
        for (uint64_t done = 0; done < work->size; done += BOUNCE_SIZE) {
            uint64_t size = MIN(work->size - done, BOUNCE_SIZE);
            space_read(op, work->from.address + done, size, bounce);
            space_write(op, work->to.address + done, size, bounce);
        }
        free(bounce);
    }
}

static void run_kernel(Op *op) {
    const Work *work = &op->work;
    Launch launch = {.params = work->data, .params_size = work->size, .op = op};
    memcpy(launch.grid, work->grid, sizeof launch.grid);
    memcpy(launch.block, work->block, sizeof launch.block);
    if (work->kernel->run && work->kernel->run(work->kernel->stand_in, &launch)) return;
    violation("%s: its stand-in %s", work->call, work->kernel->run ? "panicked" : "was dropped");
    if (!op->gpu->sticky) op->gpu->sticky = CUDA_ERROR_LAUNCH_FAILED;
}

void work_run(Op *op) {
    const Work *work = &op->work;
    switch (work_check(work) ? FAULT : work->kind) {
    case WAIT: break;
    case COPY: run_copy(op); break;
    case FILL: space_fill(op, work->to.address, work->size, work->pattern); break;
    case KERNEL: run_kernel(op); break;
    case CALLBACK: work->callback(work->user_data); break;
    case FAULT: op->gpu->sticky = CUDA_ERROR_ILLEGAL_ADDRESS; break;
    }
}
