#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "floor.h"

static float x[FLOOR_ITEMS], y[FLOOR_ITEMS];
static void *spare;
static size_t spare_size;

/* Volatile, so that the call is a real one with a size unknown to the compiler. */
static volatile int item_count = FLOOR_ITEMS;

static void saxpy(int n, float a, const float *restrict from, float *restrict to) {
    enum { WORTH_THREADS = 1 << 15 };
    if (n < WORTH_THREADS) { /* even `parallel if (0)` would build a team */
#pragma omp simd
        for (int i = 0; i < n; i++) to[i] = a * from[i] + to[i];
    } else {
#pragma omp parallel for simd
        for (int i = 0; i < n; i++) to[i] = a * from[i] + to[i];
    }
}

void floor_open(const char *device_name, const char *folder) {
    (void)device_name;
    (void)folder;
    for (int i = 0; i < FLOOR_ITEMS; i++) x[i] = 1;
}

void floor_launch(float a) {
    saxpy(item_count, a, x, y);
}

void floor_wait(void) {}

float floor_first_y(void) {
    return y[0];
}

void floor_upload(const void *bytes, size_t size) {
    if (size > spare_size) {
        free(spare);
        spare = malloc(spare_size = size);
    }
    if (!spare) {
        fputs("C floor: not enough memory\n", stderr);
        exit(EXIT_FAILURE);
    }
    memcpy(spare, bytes, size);
}

void floor_download(void *bytes, size_t size) {
    memcpy(bytes, spare, size);
}
