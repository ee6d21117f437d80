/* The Lua module `cublas`, with which tests and benchmarks call cuBLAS as a C program would, on the first CUDA device.
 * Matrices must be column-major. */
#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#define BUFFER_CLASS "cublas.buffer"
#include "peer.h"

static cublasHandle_t handle;

static void check(lua_State *L, int status) {
    if (status) luaL_error(L, "cuBLAS or CUDA failed with status %d", status);
}

static void upload(lua_State *L, buffer *own, const char *bytes) {
    check(L, cudaMalloc(&own->memory, own->size));
    check(L, cudaMemcpy(own->memory, bytes, own->size, cudaMemcpyHostToDevice));
}

static void download(lua_State *L, const buffer *own, void *bytes) {
    check(L, cudaMemcpy(bytes, own->memory, own->size, cudaMemcpyDeviceToHost));
}

static void release(void *memory) {
    cudaFree(memory);
}

static int wait_for_work(lua_State *L) {
    check(L, cudaDeviceSynchronize());
    return 0;
}

#include "cublas_wrappers.h"

static int open_library(lua_State *L) {
    if (!handle) check(L, cublasCreate(&handle));
    push_library(L);
    luaL_setfuncs(L, wrappers, 0);
    return 1;
}

int luaopen_cublas(lua_State *L);

int luaopen_cublas(lua_State *L) {
    return push_module(L, open_library);
}
