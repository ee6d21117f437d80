#include <CL/cl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "floor.h"

static cl_context context;
static cl_command_queue queue;
static cl_kernel kernel;
static cl_mem x, y, spare;
static size_t spare_size;

static void check(cl_int status) {
    if (status == CL_SUCCESS) return;
    fprintf(stderr, "OpenCL floor: error %d\n", status);
    exit(EXIT_FAILURE);
}

static cl_device_id find_device(const char *wanted) {
    enum { MOST = 16 };
    cl_platform_id platforms[MOST];
    cl_uint platform_count;
    check(clGetPlatformIDs(MOST, platforms, &platform_count));
    for (cl_uint p = 0; p < platform_count && p < MOST; p++) {
        cl_device_id devices[MOST];
        cl_uint count;
        if (clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, MOST, devices, &count) != CL_SUCCESS) continue;
        for (cl_uint d = 0; d < count && d < MOST; d++) {
            char name[1024];
            check(clGetDeviceInfo(devices[d], CL_DEVICE_NAME, sizeof name, name, NULL));
            if (strstr(name, wanted)) return devices[d];
        }
    }
    check(CL_DEVICE_NOT_FOUND);
    return NULL;
}

static cl_mem new_buffer(size_t size, void *contents) {
    cl_int status;
    cl_mem buffer = clCreateBuffer(context, contents ? CL_MEM_COPY_HOST_PTR : 0, size, contents, &status);
    check(status);
    return buffer;
}

void floor_open(const char *device_name, const char *folder) {
    (void)folder;
    const char *source = "kernel void saxpy(int n, float a, global const float *x, global float *y) {\n"
                         "    int i = get_global_id(0);\n"
                         "    if (i < n) y[i] = a * x[i] + y[i];\n"
                         "}\n";
    cl_int status;
    cl_device_id device = find_device(device_name);
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(status);
    queue = clCreateCommandQueue(context, device, 0, &status);
    check(status);
    cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
    check(status);
    check(clBuildProgram(program, 1, &device, "", NULL, NULL));
    kernel = clCreateKernel(program, "saxpy", &status);
    check(status);
    float values[FLOOR_ITEMS] = {0};
    y = new_buffer(sizeof values, values);
    for (int i = 0; i < FLOOR_ITEMS; i++) values[i] = 1;
    x = new_buffer(sizeof values, values);
}

void floor_launch(float a) {
    int n = FLOOR_ITEMS;
    size_t size = FLOOR_ITEMS;
    check(clSetKernelArg(kernel, 0, sizeof n, &n));
    check(clSetKernelArg(kernel, 1, sizeof a, &a));
    check(clSetKernelArg(kernel, 2, sizeof(cl_mem), &x));
    check(clSetKernelArg(kernel, 3, sizeof(cl_mem), &y));
    check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &size, &size, 0, NULL, NULL));
}

void floor_wait(void) {
    check(clFinish(queue));
}

float floor_first_y(void) {
    float value;
    check(clEnqueueReadBuffer(queue, y, CL_TRUE, 0, sizeof value, &value, 0, NULL, NULL));
    return value;
}

void floor_upload(const void *bytes, size_t size) {
    if (size > spare_size) {
        if (spare) check(clReleaseMemObject(spare));
        spare = new_buffer(spare_size = size, NULL);
    }
    check(clEnqueueWriteBuffer(queue, spare, CL_TRUE, 0, size, bytes, 0, NULL, NULL));
    floor_wait();
}

void floor_download(void *bytes, size_t size) {
    check(clEnqueueReadBuffer(queue, spare, CL_TRUE, 0, size, bytes, 0, NULL, NULL));
}
