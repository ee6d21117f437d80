/* Every state shares one handle for each device, which is given its stream and its workspace at each call. */
#include "runtime/cuda/cublas.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "runtime/cuda/cuda.h"

enum {
    OLDEST_VERSION = 11,
    WORKSPACE_SIZE = 32 << 20, /* what NVIDIA recommends for Hopper, and more than for earlier cards */

    CUBLAS_STATUS_ALLOC_FAILED = 3,
    CUBLAS_GEMM_DEFAULT = -1,
    CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION = 16,
    CUBLAS_COMPUTE_32F = 68,
    CUBLAS_COMPUTE_32F_PEDANTIC = 69,
    CUBLAS_COMPUTE_64F = 70,
    CUBLAS_COMPUTE_32F_FAST_TF32 = 77,
    CUDA_R_32F = 0,
    CUDA_R_64F = 1,
    CUDA_R_16F = 2,
    CUDA_C_32F = 4,
    CUDA_C_64F = 5,
};

/* X(name, parameters...). A device's address is passed as the integer that it is. */
// clang-format off
#define FUNCTIONS(X) \
    X(cublasCreate_v2, void **handle) \
    X(cublasDestroy_v2, void *handle) \
    X(cublasSetMathMode, void *handle, int mode) \
    X(cublasSetStream_v2, void *handle, void *stream) \
    X(cublasSetWorkspace_v2, void *handle, uint64_t workspace, size_t size) \
    X(cublasGemmStridedBatchedEx, void *handle, int a_operation, int b_operation, int m, int n, int k, \
      const void *alpha, uint64_t a, int a_type, int a_leading, long long a_step, uint64_t b, int b_type, \
      int b_leading, long long b_step, const void *beta, uint64_t c, int c_type, int c_leading, long long c_step, \
      int count, int arithmetic, int algorithm)
// clang-format on

static struct {
#define X(name, ...) int (*name)(__VA_ARGS__);
    FUNCTIONS(X)
#undef X
    bool is_loaded;
} cublas;

typedef struct started {
    const mk_cuda_device *device;
    void *handle;
    struct started *next;
} started;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* of all that is here, and of each handle's settings */
static started *all_started;

static bool check(int status, const char *call, mk_error *error) {
    return !status || (status == CUBLAS_STATUS_ALLOC_FAILED ? mk_fail_memory
                                                            : mk_fail)(error, "%s failed with status %d", call, status);
}
#define CUBLAS(error, name, ...) check(cublas.name(__VA_ARGS__), #name, error)

static bool resolve(void *library, const char *symbol, void *function) {
    void *address = dlsym(library, symbol);
    memcpy(function, &address, sizeof address);
    return address;
}

/* The newest one that the driver can run. */
static void load(void) {
    for (int major = mk_cuda.driver_version / 1000; major >= OLDEST_VERSION && !cublas.is_loaded; major--) {
        char path[PATH_MAX];
        if (snprintf(path, sizeof path, "%s/lib64/libcublas.so.%d", mk_cuda.toolkit, major) >= PATH_MAX) continue;
        const int mode = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE;
        void *library = dlopen(strrchr(path, '/') + 1, mode);
        if (!library) library = dlopen(path, mode);
#define X(name, ...) &&resolve(library, #name, (void *)&cublas.name)
        cublas.is_loaded = library FUNCTIONS(X);
#undef X
    }
}

/* With the lock held. */
static const started *start(const mk_cuda_device *device, mk_error *error) {
    for (const started *own = all_started; own; own = own->next)
        if (own->device == device) return own;
    load();
    if (!cublas.is_loaded) {
        mk_fail(error, "libcublas was not found; install it, or set CUDA_HOME to its toolkit");
        return NULL;
    }
    started *own = mk_allocate(sizeof *own, error);
    if (!own || !mk_cuda_enter(device, error) ||
        !mk_cuda_leave(
            CUBLAS(error, cublasCreate_v2, &own->handle) &&
            CUBLAS(error, cublasSetMathMode, own->handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION))) {
        mk_free(own);
        return NULL;
    }
    own->device = device;
    own->next = all_started;
    return all_started = own;
}

void mk_cublas_forget(const mk_device *device) {
    pthread_mutex_lock(&lock);
    started **link = &all_started;
    while (*link && &(*link)->device->device != device) link = &(*link)->next;
    started *own = *link;
    if (own) *link = own->next;
    pthread_mutex_unlock(&lock);
    if (!own) return;
    pthread_rwlock_wrlock(&mk_cuda_captures); /* it waits for the context */
    if (mk_cuda_try_enter(own->device)) mk_cuda_leave(cublas.cublasDestroy_v2(own->handle));
    pthread_rwlock_unlock(&mk_cuda_captures);
    mk_free(own);
}

bool mk_cublas_start(mk_queue *queue, mk_error *error) {
    if (queue->device->backend != &mk_cuda_backend) return mk_fail(error, "cuBLAS needs a CUDA device");
    pthread_mutex_lock(&lock);
    bool ok = start((const mk_cuda_device *)queue->device, error);
    pthread_mutex_unlock(&lock);
    return ok;
}

typedef struct {
    mk_cublas_product product;
    uint64_t addresses[3], workspace;
    int type, arithmetic;
} arguments;

static bool enqueue(void *handle, void *stream, const arguments *given, mk_error *error) {
    const mk_cublas_product *p = &given->product;
    const mk_cublas_matrix *a = &p->matrices[0], *b = &p->matrices[1], *c = &p->matrices[2];
    const float narrow[2][2] = {{(float)p->alpha[0], (float)p->alpha[1]}, {(float)p->beta[0], (float)p->beta[1]}};
    bool is_wide = given->arithmetic == CUBLAS_COMPUTE_64F;
    /* cuBLAS reads a complex scalar as one aligned vector. */
    _Alignas(16) char alpha[sizeof p->alpha], beta[sizeof p->beta];
    memcpy(alpha, is_wide ? (const void *)p->alpha : narrow[0], is_wide ? sizeof p->alpha : sizeof narrow[0]);
    memcpy(beta, is_wide ? (const void *)p->beta : narrow[1], is_wide ? sizeof p->beta : sizeof narrow[1]);
    /* Setting the stream drops the workspace. */
    return CUBLAS(error, cublasSetStream_v2, handle, stream) &&
           CUBLAS(error, cublasSetWorkspace_v2, handle, given->workspace, WORKSPACE_SIZE) &&
           CUBLAS(error, cublasGemmStridedBatchedEx, handle, a->operation, b->operation, p->m, p->n, p->k, alpha,
                  given->addresses[0], given->type, a->leading, a->step, given->addresses[1], given->type, b->leading,
                  b->step, beta, given->addresses[2], given->type, c->leading, c->step, p->count, given->arithmetic,
                  CUBLAS_GEMM_DEFAULT);
}

static bool run(void *stream, const void *given, mk_error *error) {
    const mk_cuda_stream *on = stream;
    pthread_mutex_lock(&lock);
    const started *own = start(on->device, error);
    bool ok = own && mk_cuda_enter(own->device, error) && mk_cuda_leave(enqueue(own->handle, on->handle, given, error));
    pthread_mutex_unlock(&lock);
    return ok;
}

/* Only pedantic arithmetic is safe from the environment variables that turn on TF32 or emulation. */
static void choose_types(arguments *given, const mk_type *type) {
    bool is_complex = type->kind == MK_TYPE_COMPLEX;
    size_t real_size = is_complex ? type->size / 2 : type->size;
    if (real_size == sizeof(double)) {
        given->type = is_complex ? CUDA_C_64F : CUDA_R_64F;
        given->arithmetic = CUBLAS_COMPUTE_64F;
    } else if (real_size == sizeof(float)) {
        given->type = is_complex ? CUDA_C_32F : CUDA_R_32F;
        given->arithmetic = given->product.allows_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F_PEDANTIC;
    } else {
        given->type = CUDA_R_16F;
        given->arithmetic = CUBLAS_COMPUTE_32F;
    }
}

bool mk_cublas_multiply(const mk_cublas_product *product, const mk_array arrays[static 3], mk_error *error) {
    mk_queue *queue = arrays[2].storage->queue;
    bool reads_result = product->beta[0] != 0 || product->beta[1] != 0;
    mk_region regions[4];
    for (int i = 0; i < 3; i++) regions[i] = mk_array_region(&arrays[i], i < 2 || reads_result, i == 2);
    /* This may give the result another buffer, so it comes before the addresses are taken. */
    if (!mk_spare_readers(&regions[2], !reads_result && mk_array_is_contiguous(&arrays[2]), error)) return false;
    mk_storage *workspace = mk_storage_new_internal(queue, WORKSPACE_SIZE, error);
    if (!workspace) return false;
    regions[3] = (mk_region){workspace, 0, WORKSPACE_SIZE, false, true};

    arguments given = {.product = *product, .workspace = workspace->buffer.address};
    for (int i = 0; i < 3; i++)
        given.addresses[i] = arrays[i].storage->buffer.address + (uint64_t)arrays[i].offset * arrays[i].type->size;
    choose_types(&given, arrays[2].type);
    mk_command command = {.kind = MK_COMMAND_CALL,
                          .regions = regions,
                          .region_count = MK_COUNT(regions),
                          .has_spared_readers = true,
                          .call = &(mk_library_call){"cuBLAS's gemm", run, &given, sizeof given}};
    bool ok = mk_submit(queue, &command, error);
    mk_storage_release(workspace);
    return ok;
}
