/* OpenCL 1.2, with one queue that runs in order. */

#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#include <CL/cl.h>

typedef cl_mem mk_memory;
typedef cl_kernel mk_handle;

static cl_device_id mk_device_id;
static cl_context mk_context;
static cl_command_queue mk_queue;

/* The device at that position, counted over all platforms; for a negative one the first GPU, or else the first. */
static int mk_find_device(int index) {
    cl_platform_id platforms[64];
    cl_device_id devices[64];
    cl_uint platform_count = 0, count = 0;
    if (clGetPlatformIDs(64, platforms, &platform_count)) platform_count = 0;
    for (cl_uint i = 0, found; i < MK_MIN(platform_count, 64) && count < 64; i++)
        if (!clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 64 - count, devices + count, &found))
            count = MK_MIN(count + found, 64);
    for (cl_uint i = 0; i < count && index < 0; i++) {
        cl_device_type type;
        MK_CHECK(clGetDeviceInfo(devices[i], CL_DEVICE_TYPE, sizeof type, &type, NULL));
        if (type & CL_DEVICE_TYPE_GPU) index = (int)i;
    }
    if (!count) return MK_FAIL(MK_DEVICE_FAILURE, "no OpenCL device was found");
    if (index >= (int)count) return MK_FAIL(MK_BAD_ARGUMENT, "there is no such device");
    mk_device_id = devices[MK_MAX(index, 0)];
    return 0;
}

static int mk_open_device(int index) {
    MK_TRY(mk_find_device(index));
    cl_platform_id platform;
    cl_device_type type;
    cl_uint units;
    cl_ulong local_memory;
    size_t largest_group, sizes[16];
    char name[256] = "";
    MK_CHECK(clGetDeviceInfo(mk_device_id, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL));
    MK_CHECK(clGetDeviceInfo(mk_device_id, CL_DEVICE_TYPE, sizeof type, &type, NULL));
    MK_CHECK(clGetDeviceInfo(mk_device_id, CL_DEVICE_MAX_COMPUTE_UNITS, sizeof units, &units, NULL));
    MK_CHECK(clGetDeviceInfo(mk_device_id, CL_DEVICE_LOCAL_MEM_SIZE, sizeof local_memory, &local_memory, NULL));
    MK_CHECK(clGetDeviceInfo(mk_device_id, CL_DEVICE_MAX_WORK_GROUP_SIZE, sizeof largest_group, &largest_group, NULL));
    MK_CHECK(clGetDeviceInfo(mk_device_id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof sizes, sizes, NULL));
    MK_CHECK(clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name, name, NULL));
    mk_device.is_cpu = (type & CL_DEVICE_TYPE_CPU) && !(type & CL_DEVICE_TYPE_GPU);
    mk_device.has_warps = !strcmp(name, "NVIDIA CUDA");
    mk_device.compute_units = units;
    mk_device.local_memory = (int64_t)local_memory;
    mk_device.largest_group = (int64_t)largest_group;
    for (int i = 0; i < 3; i++) {
        mk_device.largest_local_size[i] = (int64_t)sizes[i];
        mk_device.largest_grid[i] = i && mk_device.has_warps ? UINT16_MAX : INT32_MAX;
    }
    cl_context_properties properties[] = {CL_CONTEXT_PLATFORM, (cl_context_properties)platform, 0};
    cl_int code;
    mk_context = clCreateContext(properties, 1, &mk_device_id, NULL, NULL, &code);
    MK_TRY(mk_check_driver(code, "clCreateContext"));
    mk_queue = clCreateCommandQueue(mk_context, mk_device_id, 0, &code);
    if (code) clReleaseContext(mk_context);
    return mk_check_driver(code, "clCreateCommandQueue");
}

static void mk_close_device(void) {
    clReleaseCommandQueue(mk_queue);
    clReleaseContext(mk_context);
}

static int mk_enter_device(void) {
    return 0;
}

static void mk_leave_device(void) {}

static int mk_wait_for_device(void) {
    return mk_check_driver(clFinish(mk_queue), "clFinish");
}

/* With `host`, the device works in that memory. */
static int mk_new_memory(mk_memory *memory, size_t size, char *host) {
    cl_int code;
    *memory = clCreateBuffer(mk_context, CL_MEM_READ_WRITE | (host ? CL_MEM_USE_HOST_PTR : 0), size, host, &code);
    return mk_check_driver(code, "clCreateBuffer");
}

static void mk_free_memory(mk_memory memory, bool is_hosts) {
    (void)is_hosts;
    clReleaseMemObject(memory);
}

/* The host's bytes may be read at any time until the next wait. */
static int mk_upload(mk_memory memory, size_t offset, size_t size, const char *host) {
    MK_CHECK(clEnqueueWriteBuffer(mk_queue, memory, CL_FALSE, offset, size, host, 0, NULL, NULL));
    return 0;
}

static int mk_download(mk_memory memory, size_t offset, size_t size, char *host) {
    MK_CHECK(clEnqueueReadBuffer(mk_queue, memory, CL_TRUE, offset, size, host, 0, NULL, NULL));
    return 0;
}

static int mk_clear(mk_memory memory, size_t size) {
    const cl_uint zero = 0;
    MK_CHECK(
        clEnqueueFillBuffer(mk_queue, memory, &zero, size % sizeof zero ? 1 : sizeof zero, 0, size, 0, NULL, NULL));
    return 0;
}

static int mk_build_kernel(cl_program program, const char *name, mk_handle *handle) {
    cl_device_fp_config rounding;
    MK_CHECK(clGetDeviceInfo(mk_device_id, CL_DEVICE_SINGLE_FP_CONFIG, sizeof rounding, &rounding, NULL));
    const char *options =
        rounding & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT ? "-w -cl-fp32-correctly-rounded-divide-sqrt" : "-w";
    cl_int code = clBuildProgram(program, 1, &mk_device_id, options, NULL, NULL);
    if (code) {
        size_t size = 0;
        clGetProgramBuildInfo(program, mk_device_id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
        char *messages = (char *)calloc(size + 1, 1);
        if (messages) clGetProgramBuildInfo(program, mk_device_id, CL_PROGRAM_BUILD_LOG, size, messages, NULL);
        mk_report("clBuildProgram failed with error %d: %s", code, messages ? messages : "");
        free(messages);
        return MK_DEVICE_FAILURE;
    }
    *handle = clCreateKernel(program, name, &code);
    return mk_check_driver(code, "clCreateKernel");
}

/* `code` lists the kernel's name, then the lines of its source. */
static int mk_load_kernel(const void *code, mk_handle *handle, int64_t *largest_group) {
    const char **lines = (const char **)code;
    cl_uint count = 0;
    while (lines[count + 1]) count++;
    cl_int created;
    cl_program program = clCreateProgramWithSource(mk_context, count, lines + 1, NULL, &created);
    MK_TRY(mk_check_driver(created, "clCreateProgramWithSource"));
    int status = mk_build_kernel(program, lines[0], handle);
    clReleaseProgram(program);
    MK_TRY(status);
    size_t size = 0;
    cl_int asked = clGetKernelWorkGroupInfo(*handle, mk_device_id, CL_KERNEL_WORK_GROUP_SIZE, sizeof size, &size, NULL);
    if (asked) clReleaseKernel(*handle);
    *largest_group = (int64_t)size;
    return mk_check_driver(asked, "clGetKernelWorkGroupInfo");
}

static void mk_unload_kernel(mk_handle handle) {
    clReleaseKernel(handle);
}

static inline size_t mk_local_bytes(int64_t count, int64_t element_size) {
    return (size_t)MK_MAX(count, 1) * (size_t)element_size;
}

static int mk_release_buffer(void *buffer) {
    return mk_check_driver(clReleaseMemObject((cl_mem)buffer), "clReleaseMemObject");
}

static int mk_release_event(void *event) {
    return mk_check_driver(clReleaseEvent((cl_event)event), "clReleaseEvent");
}
