/* The Lua module `clblast`, with which tests and benchmarks call CLBlast. Increments must be positive. */
#include <clblast_c.h>
#include <string.h>

#define BUFFER_CLASS "clblast.buffer"
#include "peer.h"

/* Those of the device that was opened last. */
static cl_context context;
static cl_command_queue queue;
static cl_mem result_memory;

static void check(lua_State *L, int status) {
    if (status) luaL_error(L, "CLBlast or OpenCL failed with status %d", status);
}

static void upload(lua_State *L, buffer *own, const char *bytes) {
    cl_int status;
    own->memory = clCreateBuffer(context, CL_MEM_COPY_HOST_PTR, own->size, (void *)bytes, &status);
    check(L, status);
}

static void download(lua_State *L, const buffer *own, void *bytes) {
    check(L, clEnqueueReadBuffer(queue, own->memory, CL_TRUE, 0, own->size, bytes, 0, NULL, NULL));
}

static void release(void *memory) {
    clReleaseMemObject(memory);
}

static int wait_for_work(lua_State *L) {
    check(L, clFinish(queue));
    return 0;
}

#include "clblast_wrappers.h"

static cl_device_id find_device(const char *wanted) {
    enum { MOST = 16 };
    cl_platform_id platforms[MOST];
    cl_uint platform_count = 0;
    clGetPlatformIDs(MOST, platforms, &platform_count);
    for (cl_uint p = 0; p < platform_count && p < MOST; p++) {
        cl_device_id devices[MOST];
        cl_uint count = 0;
        clGetDeviceIDs(platforms[p], CL_DEVICE_TYPE_ALL, MOST, devices, &count);
        for (cl_uint d = 0; d < count && d < MOST; d++) {
            char name[256] = "";
            clGetDeviceInfo(devices[d], CL_DEVICE_NAME, sizeof name, name, NULL);
            if (strstr(name, wanted)) return devices[d];
        }
    }
    return NULL;
}

/* (an OpenCL device's name) */
static int open_library(lua_State *L) {
    cl_device_id device = find_device(luaL_checkstring(L, 1));
    if (!device) return luaL_error(L, "OpenCL has no device named %s", lua_tostring(L, 1));
    cl_int status;
    context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
    check(L, status);
    queue = clCreateCommandQueue(context, device, 0, &status);
    check(L, status);
    result_memory = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof(cl_double2), NULL, &status);
    check(L, status);
    push_library(L);
    luaL_setfuncs(L, wrappers, 0);
    return 1;
}

int luaopen_clblast(lua_State *L);

int luaopen_clblast(lua_State *L) {
    return push_module(L, open_library);
}
