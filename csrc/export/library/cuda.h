/* CUDA's runtime, with one stream. */

#include <cuda_runtime.h>

typedef char *mk_memory, *cuda_memory;
typedef const void *mk_handle;

static int mk_device_id, mk_callers_device;
static cudaStream_t mk_queue;

static int mk_enter_device(void) {
    mk_callers_device = mk_device_id;
    MK_CHECK(cudaGetDevice(&mk_callers_device));
    MK_CHECK(cudaSetDevice(mk_device_id));
    return 0;
}

static void mk_leave_device(void) {
    if (mk_callers_device != mk_device_id) cudaSetDevice(mk_callers_device);
}

/* For a negative index, the calling thread's current device. */
static int mk_open_device(int index) {
    int count = 0;
    if (cudaGetDeviceCount(&count) || !count) return MK_FAIL(MK_DEVICE_FAILURE, "no CUDA device was found");
    if (index >= count) return MK_FAIL(MK_BAD_ARGUMENT, "there is no such device");
    if (index < 0) MK_CHECK(cudaGetDevice(&index));
    cudaDeviceProp properties;
    MK_CHECK(cudaGetDeviceProperties(&properties, index));
    mk_device_id = index;
    mk_device.has_warps = true;
    mk_device.compute_units = properties.multiProcessorCount;
    mk_device.local_memory = (int64_t)MK_MAX(properties.sharedMemPerBlock, properties.sharedMemPerBlockOptin);
    mk_device.largest_group = properties.maxThreadsPerBlock;
    for (int i = 0; i < 3; i++) {
        mk_device.largest_local_size[i] = properties.maxThreadsDim[i];
        mk_device.largest_grid[i] = properties.maxGridSize[i];
    }
    MK_TRY(mk_enter_device());
    cudaError_t code = cudaStreamCreateWithFlags(&mk_queue, cudaStreamNonBlocking);
    mk_leave_device();
    return mk_check_driver(code, "cudaStreamCreateWithFlags");
}

static void mk_close_device(void) {
    cudaStreamDestroy(mk_queue);
}

static int mk_wait_for_device(void) {
    return mk_check_driver(cudaStreamSynchronize(mk_queue), "cudaStreamSynchronize");
}

static int mk_new_memory(mk_memory *memory, size_t size, char *host) {
    (void)host;
    return mk_check_driver(cudaMalloc((void **)memory, size), "cudaMalloc");
}

static void mk_free_memory(mk_memory memory, bool is_hosts) {
    (void)is_hosts;
    cudaFree(memory);
}

/* The host's bytes may be read at any time until the next wait. */
static int mk_upload(mk_memory memory, size_t offset, size_t size, const char *host) {
    MK_CHECK(cudaMemcpyAsync(memory + offset, host, size, cudaMemcpyHostToDevice, mk_queue));
    return 0;
}

static int mk_download(mk_memory memory, size_t offset, size_t size, char *host) {
    MK_CHECK(cudaMemcpyAsync(host, memory + offset, size, cudaMemcpyDeviceToHost, mk_queue));
    return mk_wait_for_device();
}

static int mk_clear(mk_memory memory, size_t size) {
    return mk_check_driver(cudaMemsetAsync(memory, 0, size, mk_queue), "cudaMemsetAsync");
}

static int mk_load_kernel(const void *code, mk_handle *handle, int64_t *largest_group) {
    cudaFuncAttributes attributes;
    MK_CHECK(cudaFuncGetAttributes(&attributes, code));
    int spare = (int)(mk_device.local_memory - (int64_t)attributes.sharedSizeBytes);
    MK_CHECK(cudaFuncSetAttribute(code, cudaFuncAttributeMaxDynamicSharedMemorySize, spare));
    *handle = code;
    *largest_group = attributes.maxThreadsPerBlock;
    return 0;
}

static void mk_unload_kernel(mk_handle handle) {
    (void)handle;
}

/* A size that does not fit becomes 0, which the driver refuses. */
static inline dim3 mk_dim3(uint64_t x, uint64_t y, uint64_t z) {
    return (x | y | z) > UINT32_MAX ? dim3(0, 0, 0) : dim3((unsigned)x, (unsigned)y, (unsigned)z);
}

static inline mk_memory mk_advance(mk_memory memory, int64_t bytes) {
    return memory + bytes;
}

static int mk_release_buffer(void *buffer) {
    return mk_check_driver(cudaFree(buffer), "cudaFree");
}

static int mk_release_event(void *event) {
    return mk_check_driver(cudaEventDestroy((cudaEvent_t)event), "cudaEventDestroy");
}
