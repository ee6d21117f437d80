/* Finds the devices of every OpenCL platform. */
#include <pthread.h>
#include <string.h>

#include "runtime/opencl/opencl.h"

static const char *status_name(cl_int status) {
#define NAME(status) \
    case status: return #status
    switch (status) {
        NAME(CL_DEVICE_NOT_AVAILABLE);
        NAME(CL_COMPILER_NOT_AVAILABLE);
        NAME(CL_MEM_OBJECT_ALLOCATION_FAILURE);
        NAME(CL_OUT_OF_RESOURCES);
        NAME(CL_OUT_OF_HOST_MEMORY);
        NAME(CL_BUILD_PROGRAM_FAILURE);
        NAME(CL_MAP_FAILURE);
        NAME(CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST);
        NAME(CL_INVALID_VALUE);
        NAME(CL_INVALID_COMMAND_QUEUE);
        NAME(CL_INVALID_MEM_OBJECT);
        NAME(CL_INVALID_BINARY);
        NAME(CL_INVALID_BUILD_OPTIONS);
        NAME(CL_INVALID_PROGRAM_EXECUTABLE);
        NAME(CL_INVALID_KERNEL_NAME);
        NAME(CL_INVALID_ARG_INDEX);
        NAME(CL_INVALID_ARG_VALUE);
        NAME(CL_INVALID_ARG_SIZE);
        NAME(CL_INVALID_KERNEL_ARGS);
        NAME(CL_INVALID_WORK_GROUP_SIZE);
        NAME(CL_INVALID_WORK_ITEM_SIZE);
        NAME(CL_INVALID_GLOBAL_OFFSET);
        NAME(CL_INVALID_OPERATION);
        NAME(CL_INVALID_BUFFER_SIZE);
        NAME(CL_INVALID_GLOBAL_WORK_SIZE);
    default: return "a driver error";
    }
#undef NAME
}

bool mk_cl_check(cl_int status, const char *call, mk_error *error) {
    if (status == CL_SUCCESS) return true;
    bool lacks_memory = status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY;
    return (lacks_memory ? mk_fail_memory : mk_fail)(error, "%s failed with %s (%d)", call, status_name(status),
                                                     status);
}

/* Zero where the driver has no answer. It may fill fewer bytes than these, which are the low ones. */
static uint64_t number(cl_device_id id, cl_device_info what) {
    uint64_t value = 0;
    clGetDeviceInfo(id, what, sizeof value, &value, NULL);
    return value;
}

/* NULL only when memory ran out. */
static char *string(cl_device_id id, cl_device_info what, mk_error *error) {
    size_t size = 0;
    clGetDeviceInfo(id, what, 0, NULL, &size);
    char *value = mk_allocate(size + 1, error);
    if (value) clGetDeviceInfo(id, what, size, value, NULL);
    return value;
}

static void read_limits(mk_device *device, cl_device_id id) {
    device->compute_units = (int)number(id, CL_DEVICE_MAX_COMPUTE_UNITS);
    device->memory = number(id, CL_DEVICE_GLOBAL_MEM_SIZE);
    device->largest_allocation = number(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
    device->local_memory = number(id, CL_DEVICE_LOCAL_MEM_SIZE);
    device->constant_memory = number(id, CL_DEVICE_MAX_CONSTANT_BUFFER_SIZE);
    device->parameter_bytes = number(id, CL_DEVICE_MAX_PARAMETER_SIZE);
    device->largest_group = (int64_t)number(id, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    size_t sizes[16] = {1, 1, 1};
    clGetDeviceInfo(id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof sizes, sizes, NULL);
    for (int i = 0; i < 3; i++) {
        device->largest_local_size[i] = (int64_t)sizes[i];
        /* OpenCL states no limit, but drivers count groups in 32 bits and NVIDIA's has CUDA's grid beneath it. */
        device->largest_grid[i] = i && device->target.has_warps ? UINT16_MAX : INT32_MAX;
    }
}

/* A driver lacks the calls of later versions than its own, and the loader would jump to NULL for one. */
static bool is_usable(cl_device_id id) {
    char version[1024] = "";
    clGetDeviceInfo(id, CL_DEVICE_VERSION, sizeof version - 1, version, NULL);
    return strverscmp(version, "OpenCL 1.2") >= 0 && number(id, CL_DEVICE_ENDIAN_LITTLE) &&
           number(id, CL_DEVICE_AVAILABLE) && number(id, CL_DEVICE_COMPILER_AVAILABLE);
}

static bool describe(mk_cl_device *own, mk_error *error) {
    static const cl_device_info naming[] = {CL_DEVICE_NAME, CL_DEVICE_VENDOR, CL_DEVICE_VERSION, CL_DRIVER_VERSION};
    char platform[256] = "", version[1024] = "";
    clGetPlatformInfo(own->platform, CL_PLATFORM_NAME, sizeof platform - 1, platform, NULL);
    clGetPlatformInfo(own->platform, CL_PLATFORM_VERSION, sizeof version - 1, version, NULL);
    char *extensions = string(own->id, CL_DEVICE_EXTENSIONS, error);
    if (!extensions) return false;
    cl_device_type type = number(own->id, CL_DEVICE_TYPE);
    own->is_pocl = !strcmp(platform, "Portable Computing Language");
    const char *pocl = strstr(version, "PoCL ");
    bool is_nvidia = !strcmp(platform, "NVIDIA CUDA");
    own->device.target = (mk_target){.dialect = MK_DIALECT_OPENCL,
                                     .is_cpu = (type & CL_DEVICE_TYPE_CPU) && !(type & CL_DEVICE_TYPE_GPU),
                                     .has_float64 = strstr(extensions, "cl_khr_fp64"),
                                     .has_int64_atomics = strstr(extensions, "cl_khr_int64_base_atomics"),
                                     .has_warps = is_nvidia,
                                     .uses_ptxas = is_nvidia,
                                     .adds_barriers = pocl && strverscmp(pocl, "PoCL 6") >= 0,
                                     .packs_items = !strcmp(platform, "Intel(R) OpenCL")};
    mk_free(extensions);
    read_limits(&own->device, own->id);
    bool rounds = number(own->id, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT;
    own->flags = rounds ? "-cl-fp32-correctly-rounded-divide-sqrt" : "";

    mk_text identity = {0};
    mk_text_format(&identity, "opencl\n%s\n%s\n%s", platform, version, own->flags);
    for (size_t i = 0; i < MK_COUNT(naming); i++) {
        char *part = string(own->id, naming[i], error);
        if (part) mk_text_format(&identity, "\n%s", part);
        if (part && naming[i] == CL_DEVICE_NAME) strncat(own->device.name, part, sizeof own->device.name - 1);
        mk_free(part);
    }
    own->identity = mk_text_take(&identity, error);
    return !error->status;
}

enum { MOST_LISTED = 64 }; /* platforms, and devices on one */

static bool add_devices(cl_platform_id platform, mk_devices *found, mk_error *error) {
    cl_device_id ids[MOST_LISTED];
    cl_uint count = 0;
    if (clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, MOST_LISTED, ids, &count) != CL_SUCCESS) return true;
    for (cl_uint i = 0; i < MK_MIN(count, MOST_LISTED); i++) {
        if (!is_usable(ids[i])) continue;
        mk_cl_device *own = mk_allocate(sizeof *own, error);
        if (!own) return false;
        own->platform = platform;
        own->id = ids[i];
        if (describe(own, error) && MK_PUSH(found, error, &own->device)) continue;
        mk_free(own->identity);
        mk_free(own);
        return false;
    }
    return true;
}

bool mk_cl_discover(mk_devices *found, mk_error *error) {
    mk_signals signals;
    mk_save_signals(&signals);
    cl_platform_id platforms[MOST_LISTED];
    cl_uint count = 0;
    bool ok = clGetPlatformIDs(MOST_LISTED, platforms, &count) == CL_SUCCESS;
    for (cl_uint i = 0; ok && i < MK_MIN(count, MOST_LISTED); i++) ok = add_devices(platforms[i], found, error);
    mk_keep_division_handler(&signals);
    mk_restore_signals(&signals);
    return found->count ||
           mk_fail(error, "no OpenCL device was found; install your GPU's OpenCL driver (1.2 or later), or PoCL to "
                          "run on the CPU (Debian: pocl-opencl-icd)");
}

mk_cl_device *mk_cl_device_of(cl_command_queue queue, mk_error *error) {
    mk_cl_device *own = mk_allocate(sizeof *own, error);
    if (!own) return NULL;
    cl_command_queue_properties properties = 0;
    cl_int status = clGetCommandQueueInfo(queue, CL_QUEUE_CONTEXT, sizeof(cl_context), (void *)&own->context, NULL);
    if (!status) status = clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), (void *)&own->id, NULL);
    if (!status) status = clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
    if (!status)
        status = clGetDeviceInfo(own->id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), (void *)&own->platform, NULL);
    if (!status && !is_usable(own->id)) mk_fail(error, "the device must have OpenCL 1.2 and a compiler");
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE) mk_fail(error, "the queue must run its commands in order");
    if (mk_cl_check(status, "asking about the queue", error) && !error->status && describe(own, error)) {
        clRetainContext(own->context);
        return own;
    }
    mk_free(own->identity);
    mk_free(own);
    return NULL;
}

void mk_cl_disown(mk_device *device) {
    mk_cl_device *own = (mk_cl_device *)device;
    clReleaseContext(own->context);
    mk_free(own->identity);
    mk_free(own);
}

const char *mk_cl_identity(const mk_device *device) {
    return ((const mk_cl_device *)device)->identity;
}

bool mk_cl_start(const mk_device *device, mk_error *error) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    mk_cl_device *own = (mk_cl_device *)device;
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)own->platform, 0};
    cl_int status = CL_SUCCESS;
    pthread_mutex_lock(&lock);
    if (!own->context) {
        mk_signals signals;
        mk_save_signals(&signals);
        own->context = clCreateContext(properties, 1, &own->id, NULL, NULL, &status);
        mk_restore_signals(&signals);
    }
    pthread_mutex_unlock(&lock);
    return mk_cl_check(status, "clCreateContext", error);
}
