/* CUDA source to modules, through NVRTC, and modules to functions. */
#include <stdio.h>
#include <string.h>

#include "runtime/cuda/cuda.h"

static bool check_nvrtc(int result, const char *call, mk_error *error) {
    return !result || mk_fail(error, "%s failed with %s", call, mk_cuda.nvrtcGetErrorString(result));
}
#define NVRTC(error, name, ...) check_nvrtc(mk_cuda.name(__VA_ARGS__), #name, error)

/* Appends one of a program's products, which NVRTC gives out by a pair of calls. */
static bool fetch(void *program, int (*measure)(void *, size_t *), int (*copy)(void *, char *), mk_text *out,
                  mk_error *error) {
    size_t size = 0;
    char *bytes = check_nvrtc(measure(program, &size), "NVRTC", error) ? mk_allocate(size + 1, error) : NULL;
    bool ok = bytes && check_nvrtc(copy(program, bytes), "NVRTC", error);
    if (ok) mk_text_append(out, bytes, size);
    mk_free(bytes);
    return ok && (!out->failed || mk_fail_memory(error, "not enough memory"));
}

static bool run_compiler(const mk_cuda_device *own, void *program, const mk_source *source, mk_error *error) {
    char architecture[48];
    snprintf(architecture, sizeof architecture, "--gpu-architecture=%s_%d", own->takes_ptx ? "compute" : "sm",
             own->architecture);
    mk_text text = {0};
    mk_text_format(&text, "--include-path=%s/include", mk_cuda.toolkit);
    char *headers = mk_text_take(&text, error);
    mk_command_line words = {0};
    mk_arena arena = {0};
    bool ok = headers && MK_PUSH(&words, error, architecture) &&
              mk_split_options(source->options, &words, &arena, error) && MK_PUSH(&words, error, headers);
    int result = ok ? mk_cuda.nvrtcCompileProgram(program, (int)words.count, words.items) : 0;
    mk_free(headers);
    mk_free(words.items);
    mk_arena_free(&arena);
    if (!result) return ok;
    if (fetch(program, mk_cuda.nvrtcGetProgramLogSize, mk_cuda.nvrtcGetProgramLog, &text, error))
        mk_fail_compile(error, source, *mk_text_string(&text) ? text.data : mk_cuda.nvrtcGetErrorString(result));
    mk_text_free(&text);
    return false;
}

static bool compile(const mk_cuda_device *own, void *program, const mk_source *source, mk_products *products,
                    mk_error *error) {
    const char *wanted = source->cuda_kernel, *symbol = "";
    if (wanted && !NVRTC(error, nvrtcAddNameExpression, program, wanted)) return false;
    if (!run_compiler(own, program, source, error)) return false;
    if (wanted && !NVRTC(error, nvrtcGetLoweredName, program, wanted, &symbol)) return false;
    mk_text_add(&products->notes, symbol);
    return own->takes_ptx ? fetch(program, mk_cuda.nvrtcGetPTXSize, mk_cuda.nvrtcGetPTX, &products->binary, error)
                          : fetch(program, mk_cuda.nvrtcGetCUBINSize, mk_cuda.nvrtcGetCUBIN, &products->binary, error);
}

void *mk_cuda_build(const mk_device *device, const mk_source *source, mk_products *products, mk_error *error) {
    void *program;
    if (!NVRTC(error, nvrtcCreateProgram, &program, source->text, "kernel.cu", 0, NULL, NULL)) return NULL;
    bool ok = compile((const mk_cuda_device *)device, program, source, products, error);
    mk_cuda.nvrtcDestroyProgram(&program);
    return ok ? mk_cuda_load_module(device, source, mk_text_string(&products->binary), products->binary.length, error)
              : NULL;
}

/* The driver may go back to the image when it loads a function lazily, and reads it as aligned ELF. */
typedef struct {
    void *handle;
    _Alignas(max_align_t) char image[];
} loaded_module;

void *mk_cuda_load_module(const mk_device *device, const mk_source *source, const char *binary, size_t size,
                          mk_error *error) {
    loaded_module *module = mk_allocate(sizeof *module + size + 1, error);
    if (!module) return NULL;
    memcpy(module->image, binary, size);
    if (mk_cuda_enter((const mk_cuda_device *)device, error) &&
        mk_cuda_leave(MK_CUDA(error, cuModuleLoadData, &module->handle, module->image)))
        return module;
    mk_error_prefix(error, "cannot load %s: ", source->name);
    mk_free(module);
    return NULL;
}

/* Its kernels may still be running, in any state's stream. */
void mk_cuda_unload(const mk_device *device, void *module) {
    if (mk_cuda_try_enter((const mk_cuda_device *)device)) {
        pthread_rwlock_wrlock(&mk_cuda_captures);
        mk_cuda.cuCtxSynchronize();
        mk_cuda.cuModuleUnload(((loaded_module *)module)->handle);
        pthread_rwlock_unlock(&mk_cuda_captures);
        mk_cuda_leave(true);
    }
    mk_free(module);
}

/* Dynamic shared memory above 48 KB has to be asked for. Every state shares the function, so each asks for it all. */
static bool find_function(mk_cuda_entry *entry, const mk_device *device, const loaded_module *module, const char *name,
                          mk_error *error) {
    enum { USUAL_GROUP = 256 };
    int threads, shared, groups;
    if (!MK_CUDA(error, cuModuleGetFunction, &entry->function, module->handle, name) ||
        !MK_CUDA(error, cuOccupancyMaxActiveBlocksPerMultiprocessor, &groups, entry->function, USUAL_GROUP, 0) ||
        !MK_CUDA(error, cuFuncGetAttribute, &threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, entry->function) ||
        !MK_CUDA(error, cuFuncGetAttribute, &shared, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, entry->function))
        return false;
    entry->head.entry = (mk_entry){.largest_group = threads,
                                   .static_local_memory = (size_t)shared,
                                   .resident_items = (int64_t)groups * USUAL_GROUP};
    return MK_CUDA(error, cuFuncSetAttribute, entry->function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                   (int)device->local_memory - shared);
}

mk_entry_head *mk_cuda_new_entry(const mk_device *device, void *module, const char *name, mk_error *error) {
    mk_cuda_entry *entry = mk_allocate(sizeof *entry, error);
    if (!entry) return NULL;
    entry->device = (const mk_cuda_device *)device;
    if (mk_cuda_enter(entry->device, error) && mk_cuda_leave(find_function(entry, device, module, name, error)))
        return &entry->head;
    mk_free(entry);
    return NULL;
}

void mk_cuda_free_entry(mk_entry_head *entry) {
    mk_free(entry);
}

static bool compare_sizes(void *function, const size_t *sizes, size_t count, mk_error *error) {
    size_t actual = 0, offset, size;
    int result;
    for (; !(result = mk_cuda.cuFuncGetParamInfo(function, actual, &offset, &size)); actual++)
        if (actual < count && size != sizes[actual])
            return mk_fail(error, "parameter %zu takes %zu bytes, but its declared type has %zu", actual + 1, size,
                           sizes[actual]);
    if (result != CUDA_ERROR_INVALID_VALUE) return mk_cuda_fail(result, "cuFuncGetParamInfo", error);
    return actual == count || mk_fail(error, "it has %zu parameters, but %zu are declared", actual, count);
}

bool mk_cuda_check_sizes(const mk_entry *entry, const size_t *sizes, size_t count, mk_error *error) {
    const mk_cuda_entry *own = (const mk_cuda_entry *)entry;
    if (!mk_cuda.cuFuncGetParamInfo) return true;
    return mk_cuda_enter(own->device, error) && mk_cuda_leave(compare_sizes(own->function, sizes, count, error));
}
