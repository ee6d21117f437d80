/* A program that links libmoonkern_cblas.so: four threads update the halves of two matrices, one call is wrong, and
 * others lack their arrays or take several parts of one matrix, in a forked child too. */
#include <fenv.h>
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/wait.h>
#include <unistd.h>

enum { ROW_MAJOR = 101, NO_TRANSPOSE = 111, UPPER = 121, LOWER = 122, SIDE = 9, THREADS = 4, CALLS = 200 };

double cblas_dnrm2(int n, const double *x, int step);
void cblas_ssyr(int layout, int uplo, int n, float alpha, const float *x, int incx, float *a, int lda);
void cblas_sgemv(int layout, int trans, int m, int n, float alpha, const float *a, int lda, const float *x, int incx,
                 float beta, float *y, int incy);
void cblas_saxpy(int n, float alpha, const float *x, int incx, float *y, int incy);
void cblas_sswap(int n, float *x, int incx, float *y, int incy);

static float ones[SIDE], matrices[THREADS / 2][SIDE][SIDE];

static void *update(void *argument) {
    intptr_t thread = (intptr_t)argument;
    for (int call = 0; call < CALLS; call++)
        cblas_ssyr(ROW_MAJOR, thread % 2 ? UPPER : LOWER, SIDE, 1, ones, 1, matrices[thread / 2][0], SIDE);
    return NULL;
}

/* Exchanges two columns, and then adds the second and the third to the last. */
static int works_on_parts(void) {
    static float a[SIDE][SIDE];
    for (int i = 0; i < SIDE; i++)
        for (int j = 0; j < SIDE; j++) a[i][j] = (float)(10 * i + j);
    cblas_sswap(SIDE, &a[0][1], SIDE, &a[0][4], SIDE);
    cblas_sgemv(ROW_MAJOR, NO_TRANSPOSE, SIDE, 2, 1, &a[0][1], SIDE, ones, 1, 1, &a[0][SIDE - 1], SIDE);
    for (int i = 0; i < SIDE; i++)
        for (int j = 0; j < SIDE; j++)
            if (a[i][j] != (float)(j == SIDE - 1 ? 30 * i + j + 6 : 10 * i + (j == 1 ? 4 : j == 4 ? 1 : j))) return 0;
    return 1;
}

/* A scalar of 0 is compared with the last call's. */
static int raises_no_flag(void) {
    float y[1];
    feclearexcept(FE_ALL_EXCEPT);
    for (int call = 0; call < 8; call++) cblas_sgemv(ROW_MAJOR, NO_TRANSPOSE, 1, SIDE, 1, ones, SIDE, ones, 1, 0, y, 1);
    return y[0] == SIDE && !fetestexcept(FE_DIVBYZERO);
}

/* A norm squares each element at several scales, and drops those that overflow. */
static int survives_traps(void) {
    enum { TRAPS = FE_OVERFLOW | FE_INVALID | FE_DIVBYZERO };
    double x[25];
    for (int i = 0; i < 25; i++) x[i] = 2;
    feclearexcept(FE_ALL_EXCEPT);
    feenableexcept(TRAPS);
    double norm = cblas_dnrm2(25, x, 1);
    return fedisableexcept(TRAPS) == TRAPS && !fetestexcept(TRAPS) && norm == 10;
}

int main(void) {
    pthread_t threads[THREADS];
    for (int i = 0; i < SIDE; i++) ones[i] = 1;
    for (intptr_t k = 0; k < THREADS; k++) pthread_create(&threads[k], NULL, update, (void *)k);
    for (int k = 0; k < THREADS; k++) pthread_join(threads[k], NULL);
    cblas_sgemv(ROW_MAJOR, NO_TRANSPOSE, 2, SIDE, 1, matrices[0][0], SIDE - 1, ones, 1, 0, ones, 1);
    cblas_saxpy(SIDE, 0, NULL, 1, ones, 1);
    cblas_ssyr(ROW_MAJOR, UPPER, SIDE, 0, NULL, 1, NULL, SIDE);
    cblas_sgemv(ROW_MAJOR, NO_TRANSPOSE, 2, SIDE, 0, NULL, SIDE, NULL, 1, 1, NULL, 1);
    for (int k = 0; k < THREADS / 2; k++)
        for (int i = 0; i < SIDE; i++)
            for (int j = 0; j < SIDE; j++)
                if (matrices[k][i][j] != (i == j ? 2 : 1) * CALLS || ones[j] != 1) return 1;
    int status = 0;
    pid_t child = fork();
    if (child && waitpid(child, &status, 0) != child) return 1;
    return status || !works_on_parts() || !raises_no_flag() || !survives_traps();
}
