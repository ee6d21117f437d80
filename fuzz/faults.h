/* Failures on demand. The linker's --wrap sends the product's calls here, so the product has no hooks. */
#ifndef MK_FUZZ_FAULTS_H
#define MK_FUZZ_FAULTS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

typedef enum {
    FAULT_NONE,
    FAULT_MEMORY, /* the product's malloc and realloc */
    FAULT_LUA,    /* Lua's allocator */
    FAULT_DRIVER, /* OpenCL calls that allocate */
    FAULT_DISK,   /* write and fsync find the disk full */
    FAULT_KILL,   /* the process is killed in one of those, or in rename */
} fault_kind;

/* Fails the calls of a kind from `first` to `last`, counted from 1. With a `first` of 0 none fails, and the calls that
 * come from a stack not seen before are noted. */
void faults_arm(fault_kind kind, long first, long last);
/* Returns how many calls there were. */
long faults_disarm(void);
/* Counts a call, and tells whether it is to fail. */
bool faults_strike(fault_kind kind);
const long *faults_noted(size_t *count);

extern atomic_long live_blocks, live_driver_objects;
extern bool hides_float64;

/* Declares both names, and starts the wrapper's definition. */
#define WRAP(result, name, ...)        \
    result __real_##name(__VA_ARGS__); \
    result __wrap_##name(__VA_ARGS__); \
    result __wrap_##name(__VA_ARGS__)

#endif
