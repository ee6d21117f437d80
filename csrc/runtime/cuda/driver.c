#include "runtime/cuda/driver.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

mk_cuda_api mk_cuda;

typedef struct {
    const char *symbol;
    size_t offset;
} import;

#define X(name, suffix, ...) {#name suffix, offsetof(mk_cuda_api, name)},
static const import driver_imports[] = {MK_CUDA_FUNCTIONS(X)};
static const import nvrtc_imports[] = {MK_NVRTC_FUNCTIONS(X) X(nvrtcGetErrorString, "", int)};
static const import parameter_import[] = {X(cuFuncGetParamInfo, "", void)};
#undef X

/* The first symbol that the library lacks, or NULL. */
static const char *resolve(void *library, const import *imports, size_t count) {
    for (size_t i = 0; i < count; i++) {
        void *address = dlsym(library, imports[i].symbol);
        if (!address) return imports[i].symbol;
        memcpy((char *)&mk_cuda + imports[i].offset, &address, sizeof address);
    }
    return NULL;
}

static void *open_library(const char *name) {
    return dlopen(name, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
}

/* The newest one whose code the driver can run: none of a later major version than its own. */
static void *open_nvrtc(void *unused) {
    (void)unused;
    enum { OLDEST = 11 };
    for (int major = mk_cuda.driver_version / 1000; major >= OLDEST; major--) {
        char path[PATH_MAX];
        int length = snprintf(path, sizeof path, "%s/lib64/libnvrtc.so.%d%s", mk_cuda.toolkit, major,
                              major == OLDEST ? ".2" : "");
        if (length >= PATH_MAX) continue;
        void *library = open_library(strrchr(path, '/') + 1);
        if (library || (library = open_library(path))) return library;
    }
    return NULL;
}

bool mk_cuda_load(mk_error *error) {
    void *driver = open_library("libcuda.so.1");
    if (!driver)
        return mk_fail(error, "libcuda.so.1 was not found; CUDA needs an NVIDIA GPU with its driver installed");
    const char *missing = resolve(driver, driver_imports, MK_COUNT(driver_imports));
    if (missing) return mk_fail(error, "the NVIDIA driver has no %s; install one for CUDA 11.3 or later", missing);
    resolve(driver, parameter_import, 1);
    if (!MK_CUDA(error, cuDriverGetVersion, &mk_cuda.driver_version)) return false;

    const char *home = secure_getenv("CUDA_HOME");
    mk_cuda.toolkit = home && *home ? mk_duplicate(home, error) : "/usr/local/cuda";
    if (!mk_cuda.toolkit) return false;
    /* Loading NVRTC takes milliseconds, which the driver's far slower start hides. */
    pthread_t loader;
    if (pthread_create(&loader, NULL, open_nvrtc, NULL) != 0) return mk_fail(error, "cannot start a thread");
    bool has_started = MK_CUDA(error, cuInit, 0);
    void *nvrtc;
    pthread_join(loader, &nvrtc);
    if (!has_started) return false;
    if (!nvrtc)
        return mk_fail(error, "libnvrtc was not found; install the CUDA %d toolkit's NVRTC, or set CUDA_HOME to it",
                       mk_cuda.driver_version / 1000);
    missing = resolve(nvrtc, nvrtc_imports, MK_COUNT(nvrtc_imports));
    return !missing || mk_fail(error, "libnvrtc has no %s; install version 11.2 or later", missing);
}

bool mk_cuda_fail(int result, const char *call, mk_error *error) {
    const char *text = NULL;
    mk_cuda.cuGetErrorString(result, &text);
    return (result == CUDA_ERROR_OUT_OF_MEMORY ? mk_fail_memory : mk_fail)(
        error, "%s failed: %s (%d)%s", call, text ? text : "a driver error", result,
        result == CUDA_ERROR_ILLEGAL_ADDRESS ? "; this process cannot use the CUDA device again" : "");
}
