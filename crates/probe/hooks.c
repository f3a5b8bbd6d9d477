/* Allocators for frameworks.py to plug into PyTorch and CuPy: one that has no memory, and one that
 * passes each request to the driver. */
#include <dlfcn.h>
#include <stddef.h>

static int (*mem_alloc)(void **, size_t), (*mem_free)(void *);
static int (*push)(void *), (*pop)(void **);
static void *context;

/* Returns the driver's status, or -1 if there is no driver. */
int start(void) {
    void *cuda = dlopen("libcuda.so.1", RTLD_NOW);
    if (!cuda) return -1;
    mem_alloc = dlsym(cuda, "cuMemAlloc_v2");
    mem_free = dlsym(cuda, "cuMemFree_v2");
    push = dlsym(cuda, "cuCtxPushCurrent_v2");
    pop = dlsym(cuda, "cuCtxPopCurrent_v2");
    int (*init)(unsigned) = dlsym(cuda, "cuInit");
    int (*retain)(void **, int) = dlsym(cuda, "cuDevicePrimaryCtxRetain");
    int status = init(0);
    return status ? status : retain(&context, 0);
}

/* Each of these names only the leading parameters that it uses. */

void *refuse(void) { return NULL; }

void ignore(void) {}

void *allocate(size_t bytes) {
    void *block = NULL, *popped;
    push(context);
    mem_alloc(&block, bytes);
    pop(&popped);
    return block;
}

void release(void *block) {
    void *popped;
    push(context);
    mem_free(block);
    pop(&popped);
}
