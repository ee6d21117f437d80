/* The parts of CUDA's driver API and of NVRTC that are used, declared here so that no toolkit is needed to build.
 * Handles are `void *`, and results and enumerations are `int`. */
#ifndef MK_RUNTIME_CUDA_DRIVER_H
#define MK_RUNTIME_CUDA_DRIVER_H

#include "base/text.h"

enum {
    CUDA_ERROR_INVALID_VALUE = 1,
    CUDA_ERROR_OUT_OF_MEMORY = 2,
    CUDA_ERROR_NOT_READY = 600,
    CUDA_ERROR_ILLEGAL_ADDRESS = 700,

    CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 1,
    CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X = 2,
    CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X = 5,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK = 8,
    CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY = 9,
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75,
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76,
    CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN = 97,

    CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0,
    CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1,
    CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES = 8,

    CU_STREAM_NON_BLOCKING = 1,
    CU_STREAM_CAPTURE_MODE_RELAXED = 2,
    CU_EVENT_DISABLE_TIMING = 2,
    CU_MEMORYTYPE_HOST = 1,
    CU_MEMORYTYPE_DEVICE = 2,
};

/* CUDA_MEMCPY2D, whose two halves are alike. */
typedef struct {
    struct mk_cuda_side {
        size_t x, y;
        int memory_type;
        void *host;
        uint64_t device;
        void *array;
        size_t pitch;
    } from, to;
    size_t width, height;
} mk_cuda_copy;

/* CUDA_KERNEL_NODE_PARAMS_v1 */
typedef struct {
    void *function;
    unsigned grid[3], block[3], shared_bytes;
    void *const *arguments, *const *extra;
} mk_cuda_kernel_node;

/* X(name, the suffix of its symbol, parameters...) */
// clang-format off
#define MK_CUDA_FUNCTIONS(X) \
    X(cuInit, "", unsigned flags) \
    X(cuDriverGetVersion, "", int *version) \
    X(cuGetErrorString, "", int result, const char **text) \
    X(cuDeviceGetCount, "", int *count) \
    X(cuDeviceGet, "", int *device, int ordinal) \
    X(cuDeviceGetName, "", char *name, int size, int device) \
    X(cuDeviceGetAttribute, "", int *value, int attribute, int device) \
    X(cuDeviceTotalMem, "_v2", size_t *bytes, int device) \
    X(cuDevicePrimaryCtxRetain, "", void **context, int device) \
    X(cuCtxPushCurrent, "_v2", void *context) \
    X(cuCtxPopCurrent, "_v2", void **context) \
    X(cuCtxGetDevice, "", int *device) \
    X(cuStreamGetCtx, "", void *stream, void **context) \
    X(cuMemGetAddressRange, "_v2", uint64_t *base, size_t *size, uint64_t address) \
    X(cuCtxSynchronize, "", void) \
    X(cuStreamCreate, "", void **stream, unsigned flags) \
    X(cuStreamDestroy, "_v2", void *stream) \
    X(cuStreamSynchronize, "", void *stream) \
    X(cuStreamBeginCapture, "_v2", void *stream, int mode) \
    X(cuStreamGetCaptureInfo, "_v2", void *stream, int *status, uint64_t *id, void **graph, void *const **last, \
      size_t *last_count) \
    X(cuStreamEndCapture, "", void *stream, void **graph) \
    X(cuGraphInstantiate, "_v2", void **executable, void *graph, void **bad_node, char *log, size_t log_size) \
    X(cuGraphExecKernelNodeSetParams, "", void *executable, void *node, const mk_cuda_kernel_node *parameters) \
    X(cuGraphLaunch, "", void *executable, void *stream) \
    X(cuGraphExecDestroy, "", void *executable) \
    X(cuGraphDestroy, "", void *graph) \
    X(cuMemAlloc, "_v2", uint64_t *address, size_t size) \
    X(cuMemFree, "_v2", uint64_t address) \
    X(cuMemHostAlloc, "", void **host, size_t size, unsigned flags) \
    X(cuMemFreeHost, "", void *host) \
    X(cuMemcpyHtoDAsync, "_v2", uint64_t to, const void *from, size_t size, void *stream) \
    X(cuMemcpyDtoHAsync, "_v2", void *to, uint64_t from, size_t size, void *stream) \
    X(cuMemcpyDtoDAsync, "_v2", uint64_t to, uint64_t from, size_t size, void *stream) \
    X(cuMemcpy2DAsync, "_v2", const mk_cuda_copy *copy, void *stream) \
    X(cuMemsetD8Async, "", uint64_t to, unsigned char value, size_t count, void *stream) \
    X(cuMemsetD16Async, "", uint64_t to, unsigned short value, size_t count, void *stream) \
    X(cuMemsetD32Async, "", uint64_t to, unsigned value, size_t count, void *stream) \
    X(cuEventCreate, "", void **event, unsigned flags) \
    X(cuEventDestroy, "_v2", void *event) \
    X(cuEventRecord, "", void *event, void *stream) \
    X(cuEventQuery, "", void *event) \
    X(cuEventSynchronize, "", void *event) \
    X(cuEventElapsedTime, "", float *milliseconds, void *start, void *end) \
    X(cuModuleLoadData, "", void **module, const void *image) \
    X(cuModuleUnload, "", void *module) \
    X(cuModuleGetFunction, "", void **function, void *module, const char *name) \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor, "", int *, void *, int, size_t) \
    X(cuFuncGetAttribute, "", int *value, int attribute, void *function) \
    X(cuFuncSetAttribute, "", void *function, int attribute, int value) \
    X(cuLaunchKernel, "", void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, \
      unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **arguments, void **extra)

#define MK_NVRTC_FUNCTIONS(X) \
    X(nvrtcVersion, "", int *major, int *minor) \
    X(nvrtcGetNumSupportedArchs, "", int *count) \
    X(nvrtcGetSupportedArchs, "", int *architectures) \
    X(nvrtcCreateProgram, "", void **program, const char *text, const char *name, int header_count, \
      const char *const *headers, const char *const *header_names) \
    X(nvrtcDestroyProgram, "", void **program) \
    X(nvrtcAddNameExpression, "", void *program, const char *expression) \
    X(nvrtcGetLoweredName, "", void *program, const char *expression, const char **symbol) \
    X(nvrtcCompileProgram, "", void *program, int option_count, const char *const *options) \
    X(nvrtcGetProgramLogSize, "", void *program, size_t *size) \
    X(nvrtcGetProgramLog, "", void *program, char *log) \
    X(nvrtcGetCUBINSize, "", void *program, size_t *size) \
    X(nvrtcGetCUBIN, "", void *program, char *cubin) \
    X(nvrtcGetPTXSize, "", void *program, size_t *size) \
    X(nvrtcGetPTX, "", void *program, char *ptx)
// clang-format on

typedef struct {
#define X(name, suffix, ...) int (*name)(__VA_ARGS__);
    MK_CUDA_FUNCTIONS(X)
    MK_NVRTC_FUNCTIONS(X)
#undef X
    int (*cuFuncGetParamInfo)(void *function, size_t index, size_t *offset, size_t *size); /* NULL before CUDA 12.4 */
    const char *(*nvrtcGetErrorString)(int result);
    int driver_version;
    const char *toolkit; /* the folder where a toolkit would be, for its headers */
} mk_cuda_api;

/* Filled once, by mk_cuda_load. The libraries are never unloaded. */
extern mk_cuda_api mk_cuda;
bool mk_cuda_load(mk_error *error);

/* Fails for a driver result that is not 0, and returns false. */
bool mk_cuda_fail(int result, const char *call, mk_error *error);
static inline bool mk_cuda_check(int result, const char *call, mk_error *error) {
    return !result || mk_cuda_fail(result, call, error);
}
#define MK_CUDA(error, name, ...) mk_cuda_check(mk_cuda.name(__VA_ARGS__), #name, error)

#endif
