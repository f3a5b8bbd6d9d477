/* The entry code of every driver call: locking, call counts, injected failures and fork checks. */
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sim.h"

/* image.rs patches this in each copy of the library's file. It is volatile so that the compiler
 * does not constant-fold the zeros. */
const volatile Config config = {.marker = "accel-sim-setup"};

Driver driver;
_Thread_local Thread thread;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static bool init_tried, forked, obeys_environment;

int lock(void) {
    return pthread_mutex_lock(&mutex);
}

void unlock(int *guard) {
    (void)guard;
    pthread_mutex_unlock(&mutex);
}

static void before_fork(void) {
    lock();
}

static void in_parent(void) {
    unlock(NULL);
}

static void in_child(void) {
    forked = init_tried;
    unlock(NULL);
}

__attribute__((constructor)) static void load(void) {
    for (int i = 0; i < MAX_GPUS; i++)
        driver.gpus[i] = (Gpu){.ordinal = i, .slot = i, .primary.gpu = &driver.gpus[i]};
    driver.gpu_count = (int)config.gpus;
    /* The process that built the `Sim` ignores CUDA_VISIBLE_DEVICES, so a shell cannot change a
     * test. */
    obeys_environment = (uint64_t)getpid() != config.creator;
    capacity_init();
    void *shared =
        mmap(NULL, sizeof(uint64_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    driver.calls_after_fork = or_abort(shared == MAP_FAILED ? NULL : shared);
    pthread_atfork(before_fork, in_parent, in_child);
}

CUresult enter(Function *function, Needs needs) {
    static uint64_t threads;
    if (!thread.id) thread.id = ++threads;
    driver.call = function->name;
    driver.calls++;
    function->calls++;

    if (forked) {
        __atomic_fetch_add(driver.calls_after_fork, 1, __ATOMIC_RELAXED);
        return CUDA_ERROR_NOT_INITIALIZED;
    }
    if (driver.shut_down) return CUDA_ERROR_DEINITIALIZED;
    if (config.init_error == CUDA_ERROR_STUB_LIBRARY) return CUDA_ERROR_STUB_LIBRARY;
    if (driver.calls_until_failure && !--driver.calls_until_failure) {
        driver.injected = function->name;
        TRY(driver.failure);
    }
    TRY(function->failure);

    if (needs != NEEDS_NOTHING && !driver.initialized) return CUDA_ERROR_NOT_INITIALIZED;
    return needs == NEEDS_CONTEXT ? current_gpu(&driver.current) : CUDA_SUCCESS;
}

CUresult cuInit(unsigned int flags) {
    ENTER(NEEDS_NOTHING);
    REQUIRE(flags == 0);
    init_tried = true;
    TRY((CUresult)config.init_error);
    if (obeys_environment && !driver.initialized) TRY(choose_visible_gpus());
    if (!driver.gpu_count) return CUDA_ERROR_NO_DEVICE;
    driver.initialized = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
    ENTER(NEEDS_NOTHING);
    REQUIRE(version);
    *version = (int)config.driver_version;
    return CUDA_SUCCESS;
}
