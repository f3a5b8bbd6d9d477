/* Modules and kernels. A module holds only the names of its PTX entries, and a launch runs the Rust
 * closure (the stand-in) that is registered under the name. */
#include <ctype.h>
#include <dlfcn.h>

#include "sim.h"

#define MAX_SHARED_BYTES (48 << 10)

typedef struct Entry {
    Handle handle;
    char *name;
    struct Entry *next;
} Entry;

typedef struct {
    Handle handle;
    Entry *entries;
} Module;

/* Never freed, since queued work and graphs point to it. */
typedef struct StandIn {
    Kernel kernel;
    char label[128];
    struct StandIn *next;
} StandIn;

static StandIn *stand_ins;

void kernel_add(const Kernel *kernel) {
    LOCK;
    StandIn *stand_in = NEW(StandIn);
    *stand_in = (StandIn){.kernel = *kernel, .next = stand_ins};
    snprintf(stand_in->label, sizeof stand_in->label, "kernel %s", kernel->name);
    stand_ins = stand_in;
}

static StandIn *disable_all(void) {
    LOCK;
    for (StandIn *each = stand_ins; each; each = each->next) each->kernel.run = NULL;
    return stand_ins;
}

/* Frees the closures outside the lock, since dropping one may call the driver. */
void kernel_forget_all(void) {
    for (StandIn *each = disable_all(); each; each = each->next)
        each->kernel.release(each->kernel.stand_in);
}

/* A copy of the text with its comments blanked. */
static char *without_comments(const char *ptx) {
    char *text = or_abort(strdup(ptx));
    for (char *at = text; (at = strchr(at, '/')); at++) {
        char *close = at[1] == '*' ? strstr(at + 2, "*/") : NULL;
        if (close) memset(at, ' ', (size_t)(close + 2 - at));
        else if (at[1] == '/') memset(at, ' ', strcspn(at, "\n"));
    }
    return text;
}

static const char *skip_space(const char *text) {
    while (isspace((unsigned char)*text)) text++;
    return text;
}

static size_t name_length(const char *text) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || (text[length] && strchr("_$%", text[length])))
        length++;
    return length;
}

static const char *syntax_error(const char *text) {
    if (strncmp(skip_space(text), ".version", strlen(".version")))
        return "it does not start with .version";
    if (!strstr(text, ".target")) return "it has no .target";
    long depth = 0;
    for (; *text && depth >= 0; text++) depth += (*text == '{') - (*text == '}');
    return depth ? "its braces do not match" : NULL;
}

/* The real driver opens its PTX compiler by bare name, so the library must be on the loader's path
 * or already loaded. dlopen takes the loader's lock, so call this before taking ours. */
static bool find_compiler(void) {
    if (!HAS(SEPARATE_COMPILER)) return true;
    void *library = dlopen("libnvidia-ptxjitcompiler.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library) return false;
    /* The test machine may have NVIDIA's real compiler, which must not count as found. */
    bool is_stand_in = dlsym(library, "accel_sim_ptx_compiler");
    if (!is_stand_in) dlclose(library);
    return is_stand_in;
}

static CUresult load(CUmodule *handle, const char *ptx, char *log, size_t log_size) {
    REQUIRE(handle && ptx);
    char *text = without_comments(ptx);
    const char *error = syntax_error(text);
    if (error) {
        if (log)
            snprintf(log, log_size, "simulated ptxas, line 1; fatal : the text is not PTX: %s",
                     error);
        free(text);
        return CUDA_ERROR_INVALID_PTX;
    }
    Module *module = NEW(Module);
    for (const char *at = text; (at = strstr(at, ".entry"));) {
        at = skip_space(at + strlen(".entry"));
        Entry *entry = NEW(Entry);
        *entry = (Entry){.name = or_abort(strndup(at, name_length(at))), .next = module->entries};
        handle_open(&entry->handle, ENTRY, driver.current);
        module->entries = entry;
    }
    *handle = handle_open(&module->handle, MODULE, driver.current);
    free(text);
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    bool has_compiler = find_compiler();
    ENTER(NEEDS_CONTEXT);
    if (!has_compiler) return CUDA_ERROR_JIT_COMPILER_NOT_FOUND;
    return load(module, image, NULL, 0);
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned int option_count,
                            CUjit_option *options, void **values) {
    bool has_compiler = find_compiler();
    ENTER(NEEDS_CONTEXT);
    if (!has_compiler) return CUDA_ERROR_JIT_COMPILER_NOT_FOUND;
    REQUIRE(option_count == 0 || (options && values));
    char *log = NULL;
    void **log_size = NULL;
    for (unsigned i = 0; i < option_count; i++) {
        if (options[i] == CU_JIT_ERROR_LOG_BUFFER) log = values[i];
        if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES) log_size = &values[i];
    }
    size_t capacity = log && log_size ? (unsigned)(uintptr_t)*log_size : 0;
    if (!capacity) return load(module, image, NULL, 0);
    *log = '\0';
    CUresult status = load(module, image, log, capacity);
    *log_size = (void *)(uintptr_t)strlen(log);
    return status;
}

void module_destroy(Handle *handle) {
    Module *module = (Module *)handle;
    for (Entry *entry; (entry = module->entries); free(entry)) {
        module->entries = entry->next;
        handle_close(&entry->handle);
        free(entry->name);
    }
    handle_close(handle);
    free(module);
}

CUresult cuModuleUnload(CUmodule handle) {
    ENTER(NEEDS_CONTEXT);
    RESOLVE(Handle, module, handle, MODULE);
    module_destroy(module);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule handle, const char *name) {
    ENTER(NEEDS_CONTEXT);
    REQUIRE(function && name);
    RESOLVE(Module, module, handle, MODULE);
    const Entry *entry = module->entries;
    while (entry && strcmp(entry->name, name)) entry = entry->next;
    if (!entry) return CUDA_ERROR_NOT_FOUND;
    *function = (CUfunction)(uintptr_t)entry->handle.node.start;
    return CUDA_SUCCESS;
}

static bool valid_shape(const uint32_t grid[3], const uint32_t block[3]) {
    static const uint32_t max_grid[3] = {INT32_MAX, 65535, 65535}, max_block[3] = {1024, 1024, 64};
    for (int axis = 0; axis < 3; axis++)
        if (!grid[axis] || grid[axis] > max_grid[axis] || !block[axis] ||
            block[axis] > max_block[axis])
            return false;
    return block[0] * block[1] * block[2] <= 1024;
}

/* The parameters are read at the launch, not when the kernel runs. */
static CUresult pack_params(Work *work, void **arguments) {
    const Kernel *kernel = work->kernel;
    for (size_t i = 0; i < kernel->param_count; i++) {
        REQUIRE(arguments && arguments[i]);
        work->size += kernel->param_sizes[i];
    }
    uint8_t *at = work->data = or_abort(malloc(work->size + 1));
    for (size_t i = 0; i < kernel->param_count; at += kernel->param_sizes[i++])
        memcpy(at, arguments[i], kernel->param_sizes[i]);
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned int grid_x, unsigned int grid_y,
                        unsigned int grid_z, unsigned int block_x, unsigned int block_y,
                        unsigned int block_z, unsigned int shared_bytes, CUstream stream_handle,
                        void **arguments, void **extra) {
    ENTER(NEEDS_CONTEXT);
    RESOLVE(Entry, entry, function, ENTRY);
    Stream *stream;
    TRY(stream_find(stream_handle, &stream));
    if (entry->handle.gpu != stream->handle.gpu)
        return refuse(CUDA_ERROR_INVALID_HANDLE,
                      "the function and the stream belong to different contexts");
    Work work = {
        .kind = KERNEL, .grid = {grid_x, grid_y, grid_z}, .block = {block_x, block_y, block_z}};
    if (!valid_shape(work.grid, work.block) || shared_bytes > MAX_SHARED_BYTES)
        return CUDA_ERROR_INVALID_VALUE;

    const StandIn *stand_in = stand_ins;
    while (stand_in && !(stand_in->kernel.run && !strcmp(stand_in->kernel.name, entry->name)))
        stand_in = stand_in->next;
    if (!stand_in || extra) return CUDA_ERROR_NOT_SUPPORTED;
    work.kernel = &stand_in->kernel;
    work.call = stand_in->label;
    TRY(pack_params(&work, arguments));
    return stream_submit(stream, &work);
}
