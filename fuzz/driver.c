/* Stands in front of OpenCL: fails its calls, counts its objects, and can hide a device's float64. */
#include <CL/cl.h>
#include <stdlib.h>
#include <string.h>

#include "faults.h"

atomic_long live_driver_objects;
bool hides_float64;

#define SPREAD(...) __VA_ARGS__

#define CREATES(type, name, parameters, ...)              \
    WRAP(type, name, SPREAD parameters, cl_int *status) { \
        *status = CL_OUT_OF_HOST_MEMORY;                  \
        if (faults_strike(FAULT_DRIVER)) return NULL;     \
        type object = __real_##name(__VA_ARGS__, status); \
        live_driver_objects += object != NULL;            \
        return object;                                    \
    }

#define COUNTS(type, name, change)       \
    WRAP(cl_int, name, type object) {    \
        live_driver_objects += (change); \
        return __real_##name(object);    \
    }

#define FAILS(name, parameters, ...)                                                             \
    WRAP(cl_int, name, SPREAD parameters) {                                                      \
        return faults_strike(FAULT_DRIVER) ? CL_OUT_OF_HOST_MEMORY : __real_##name(__VA_ARGS__); \
    }

#define ENQUEUES(name, parameters, ...)                                                              \
    WRAP(cl_int, name, SPREAD parameters, cl_uint count, const cl_event *awaited, cl_event *event) { \
        if (faults_strike(FAULT_DRIVER)) return CL_MEM_OBJECT_ALLOCATION_FAILURE;                    \
        cl_int status = __real_##name(__VA_ARGS__, count, awaited, event);                           \
        live_driver_objects += event && status == CL_SUCCESS;                                        \
        return status;                                                                               \
    }

typedef cl_command_queue queue;
typedef const size_t *sizes;

CREATES(cl_mem, clCreateBuffer, (cl_context a, cl_mem_flags b, size_t c, void *d), a, b, c, d)
CREATES(queue, clCreateCommandQueue, (cl_context a, cl_device_id b, cl_command_queue_properties c), a, b, c)
CREATES(cl_kernel, clCreateKernel, (cl_program a, const char *b), a, b)
CREATES(cl_program, clCreateProgramWithSource, (cl_context a, cl_uint b, const char **c, sizes d), a, b, c, d)
CREATES(cl_program, clCreateProgramWithBinary,
        (cl_context a, cl_uint b, const cl_device_id *c, sizes d, const unsigned char **e, cl_int *f), a, b, c, d, e, f)

COUNTS(cl_event, clRetainEvent, 1)
COUNTS(cl_event, clReleaseEvent, -1)
COUNTS(cl_mem, clReleaseMemObject, -1)
COUNTS(queue, clReleaseCommandQueue, -1)
COUNTS(cl_kernel, clReleaseKernel, -1)
COUNTS(cl_program, clReleaseProgram, -1)

FAILS(clSetKernelArg, (cl_kernel a, cl_uint b, size_t c, const void *d), a, b, c, d)

ENQUEUES(clEnqueueCopyBuffer, (queue a, cl_mem b, cl_mem c, size_t d, size_t e, size_t f), a, b, c, d, e, f)
ENQUEUES(clEnqueueFillBuffer, (queue a, cl_mem b, const void *c, size_t d, size_t e, size_t f), a, b, c, d, e, f)
ENQUEUES(clEnqueueMarkerWithWaitList, (queue a), a)
ENQUEUES(clEnqueueNDRangeKernel, (queue a, cl_kernel b, cl_uint c, sizes d, sizes e, sizes f), a, b, c, d, e, f)
ENQUEUES(clEnqueueReadBuffer, (queue a, cl_mem b, cl_bool c, size_t d, size_t e, void *f), a, b, c, d, e, f)
ENQUEUES(clEnqueueWriteBuffer, (queue a, cl_mem b, cl_bool c, size_t d, size_t e, void *f), a, b, c, d, e, f)
ENQUEUES(clEnqueueUnmapMemObject, (queue a, cl_mem b, void *c), a, b, c)

#define RECTANGLE \
    (queue a, cl_mem b, cl_bool c, sizes d, sizes e, sizes f, size_t g, size_t h, size_t i, size_t j, void *k)
ENQUEUES(clEnqueueReadBufferRect, RECTANGLE, a, b, c, d, e, f, g, h, i, j, k)
ENQUEUES(clEnqueueWriteBufferRect, RECTANGLE, a, b, c, d, e, f, g, h, i, j, k)

WRAP(void *, clEnqueueMapBuffer, queue a, cl_mem b, cl_bool c, cl_map_flags d, size_t e, size_t f, cl_uint count,
     const cl_event *awaited, cl_event *event, cl_int *status) {
    *status = CL_OUT_OF_HOST_MEMORY;
    if (faults_strike(FAULT_DRIVER)) return NULL;
    void *address = __real_clEnqueueMapBuffer(a, b, c, d, e, f, count, awaited, event, status);
    live_driver_objects += event && address;
    return address;
}

WRAP(cl_int, clCreateKernelsInProgram, cl_program program, cl_uint count, cl_kernel *kernels, cl_uint *found) {
    if (faults_strike(FAULT_DRIVER)) return CL_OUT_OF_HOST_MEMORY;
    cl_int status = __real_clCreateKernelsInProgram(program, count, kernels, found);
    if (status == CL_SUCCESS) live_driver_objects += count;
    return status;
}

static bool names_double(cl_program program) {
    size_t size = 0;
    clGetProgramInfo(program, CL_PROGRAM_SOURCE, 0, NULL, &size);
    char *source = calloc(size + 1, 1);
    if (!source) abort();
    clGetProgramInfo(program, CL_PROGRAM_SOURCE, size, source, NULL);
    bool is_named = strstr(source, "double");
    free(source);
    return is_named;
}

WRAP(cl_int, clBuildProgram, cl_program program, cl_uint a, const cl_device_id *b, const char *c, void *d, void *e) {
    if (hides_float64 && names_double(program)) return CL_BUILD_PROGRAM_FAILURE;
    return faults_strike(FAULT_DRIVER) ? CL_OUT_OF_HOST_MEMORY : __real_clBuildProgram(program, a, b, c, d, e);
}

WRAP(cl_int, clGetDeviceInfo, cl_device_id device, cl_device_info what, size_t size, void *value, size_t *needed) {
    static const char extension[] = "cl_khr_fp64";
    cl_int status = __real_clGetDeviceInfo(device, what, size, value, needed);
    char *name = hides_float64 && what == CL_DEVICE_EXTENSIONS && value ? strstr(value, extension) : NULL;
    if (name) memset(name, ' ', strlen(extension));
    return status;
}
