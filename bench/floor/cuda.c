#include <cuda.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "floor.h"

static CUstream stream;
static CUfunction kernel;
static CUdeviceptr x, y, spare;
static size_t spare_size;

static void check(CUresult status) {
    if (status == CUDA_SUCCESS) return;
    fprintf(stderr, "CUDA floor: error %d\n", (int)status);
    exit(EXIT_FAILURE);
}

/* Running out of devices is an error of the driver's. */
static CUdevice find_device(const char *wanted) {
    for (int ordinal = 0;; ordinal++) {
        CUdevice device;
        char name[256];
        check(cuDeviceGet(&device, ordinal));
        check(cuDeviceGetName(name, sizeof name, device));
        if (strstr(name, wanted)) return device;
    }
}

static CUdeviceptr new_vector(float value) {
    float values[FLOOR_ITEMS];
    for (int i = 0; i < FLOOR_ITEMS; i++) values[i] = value;
    CUdeviceptr vector;
    check(cuMemAlloc(&vector, sizeof values));
    check(cuMemcpyHtoDAsync(vector, values, sizeof values, stream));
    floor_wait();
    return vector;
}

void floor_open(const char *device_name, const char *folder) {
    CUcontext context;
    CUmodule module;
    char path[4096];
    check(cuInit(0));
    check(cuDevicePrimaryCtxRetain(&context, find_device(device_name)));
    check(cuCtxSetCurrent(context));
    check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    snprintf(path, sizeof path, "%s/saxpy.fatbin", folder);
    check(cuModuleLoad(&module, path));
    check(cuModuleGetFunction(&kernel, module, "saxpy"));
    x = new_vector(1);
    y = new_vector(0);
}

void floor_launch(float a) {
    int n = FLOOR_ITEMS;
    void *arguments[] = {&n, &a, &x, &y};
    check(cuLaunchKernel(kernel, 1, 1, 1, FLOOR_ITEMS, 1, 1, 0, stream, arguments, NULL));
}

void floor_wait(void) {
    check(cuStreamSynchronize(stream));
}

float floor_first_y(void) {
    float value;
    check(cuMemcpyDtoHAsync(&value, y, sizeof value, stream));
    floor_wait();
    return value;
}

void floor_upload(const void *bytes, size_t size) {
    if (size > spare_size) {
        if (spare) check(cuMemFree(spare));
        check(cuMemAlloc(&spare, spare_size = size));
    }
    check(cuMemcpyHtoDAsync(spare, bytes, size, stream));
    floor_wait();
}

void floor_download(void *bytes, size_t size) {
    check(cuMemcpyDtoHAsync(bytes, spare, size, stream));
    floor_wait();
}
