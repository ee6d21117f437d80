/* Matrix products through cuBLAS, which is loaded when it is first asked for. */
#ifndef MK_RUNTIME_CUDA_CUBLAS_H
#define MK_RUNTIME_CUDA_CUBLAS_H

#include "runtime/array.h"

/* A batch of column-major matrices that starts at an array's first element. */
typedef struct {
    int operation; /* 0 as it lies, 1 transposed, 2 conjugated too */
    int leading;
    int64_t step; /* from one matrix to the next */
} mk_cublas_matrix;

/* `c = alpha a b + beta c`, with the matrices in that order. */
typedef struct {
    int m, n, k, count;
    mk_cublas_matrix matrices[3];
    double alpha[2], beta[2];
    bool allows_tf32;
} mk_cublas_product;

/* Fails if the device is not CUDA's, or if cuBLAS is missing or does not start on it. */
bool mk_cublas_start(mk_queue *queue, mk_error *error);
/* The arrays have one float or complex type and a started device, and the matrices lie within them. */
bool mk_cublas_multiply(const mk_cublas_product *product, const mk_array arrays[static 3], mk_error *error);
/* Ends what was started for a device that is about to be freed. */
void mk_cublas_forget(const mk_device *device);

#endif
