/* Finds NVIDIA's cards. No context is made until one is used. */
#include <pthread.h>

#include "runtime/cuda/cublas.h"
#include "runtime/cuda/cuda.h"

static int attribute(const mk_cuda_device *own, int which) {
    int value = 0;
    mk_cuda.cuDeviceGetAttribute(&value, which, own->id);
    return value;
}

static bool choose_architecture(mk_cuda_device *own, mk_error *error) {
    int card = attribute(own, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
               attribute(own, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    int count = 0;
    mk_cuda.nvrtcGetNumSupportedArchs(&count);
    int *known = mk_allocate((size_t)count * sizeof *known, error);
    if (!known) return false;
    mk_cuda.nvrtcGetSupportedArchs(known);
    for (int i = 0; i < count; i++)
        if (known[i] <= card) own->architecture = MK_MAX(own->architecture, known[i]);
    mk_free(known);
    own->takes_ptx = own->architecture != card;
    return own->architecture ||
           mk_fail(error, "this NVRTC no longer compiles for the %s; install an older one", own->device.name);
}

static void read_limits(mk_cuda_device *own, size_t memory) {
    mk_device *device = &own->device;
    device->target = (mk_target){.dialect = MK_DIALECT_CUDA,
                                 .has_float64 = true,
                                 .has_int64_atomics = true,
                                 .has_warps = true,
                                 .uses_ptxas = true,
                                 .passes_addresses = true};
    device->compute_units = attribute(own, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    device->memory = device->largest_allocation = memory;
    device->local_memory = (uint64_t)MK_MAX(attribute(own, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK),
                                            attribute(own, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN));
    device->constant_memory = (uint64_t)attribute(own, CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY);
    device->parameter_bytes = 4096;
    device->largest_group = attribute(own, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    for (int i = 0; i < 3; i++) {
        device->largest_local_size[i] = attribute(own, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X + i);
        device->largest_grid[i] = attribute(own, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X + i);
    }
}

static bool describe(mk_cuda_device *own, int ordinal, mk_error *error) {
    size_t memory;
    if (!MK_CUDA(error, cuDeviceGet, &own->id, ordinal) ||
        !MK_CUDA(error, cuDeviceGetName, own->device.name, (int)sizeof own->device.name, own->id) ||
        !MK_CUDA(error, cuDeviceTotalMem, &memory, own->id) || !choose_architecture(own, error))
        return false;
    read_limits(own, memory);
    int major = 0, minor = 0;
    mk_cuda.nvrtcVersion(&major, &minor);
    mk_text identity = {0};
    mk_text_format(&identity, "cuda %s sm_%d, driver %d, nvrtc %d.%d", own->device.name, own->architecture,
                   mk_cuda.driver_version, major, minor);
    own->identity = mk_text_take(&identity, error);
    return own->identity;
}

bool mk_cuda_discover(mk_devices *found, mk_error *error) {
    int count = 0;
    if (!mk_cuda_load(error) || !MK_CUDA(error, cuDeviceGetCount, &count)) return false;
    for (int i = 0; i < count; i++) {
        mk_cuda_device *own = mk_allocate(sizeof *own, error);
        if (!own || (describe(own, i, error) && MK_PUSH(found, error, &own->device))) continue;
        mk_free(own->identity);
        mk_free(own);
    }
    return found->count || mk_fail(error, "the NVIDIA driver sees no GPU");
}

mk_cuda_device *mk_cuda_device_of(void *stream, mk_error *error) {
    mk_cuda_device *own = mk_device_find("cuda", error) ? mk_allocate(sizeof *own, error) : NULL;
    if (!own) return NULL;
    int id = 0;
    if (MK_CUDA(error, cuStreamGetCtx, stream, &own->context) && mk_cuda_enter(own, error) &&
        mk_cuda_leave(MK_CUDA(error, cuCtxGetDevice, &id))) {
        for (int other; !mk_cuda.cuDeviceGet(&other, own->device.ordinal) && other != id;) own->device.ordinal++;
        if (describe(own, own->device.ordinal, error)) return own;
    }
    mk_free(own);
    return NULL;
}

void mk_cuda_disown(mk_device *device) {
    mk_cublas_forget(device);
    mk_free(((mk_cuda_device *)device)->identity);
    mk_free(device);
}

const char *mk_cuda_identity(const mk_device *device) {
    return ((const mk_cuda_device *)device)->identity;
}

bool mk_cuda_start(const mk_device *device, mk_error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    mk_cuda_device *own = (mk_cuda_device *)device;
    pthread_mutex_lock(&lock);
    bool ok = own->context || MK_CUDA(error, cuDevicePrimaryCtxRetain, &own->context, own->id);
    pthread_mutex_unlock(&lock);
    return ok;
}
