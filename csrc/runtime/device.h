/* Devices, and the launches that they take. Devices are shared by every state and never freed, but for those made over
 * a host's queue; a back end's driver is first touched when its devices are asked for. */
#ifndef MK_RUNTIME_DEVICE_H
#define MK_RUNTIME_DEVICE_H

#include "pass/target.h"

typedef struct mk_backend mk_backend;

typedef struct {
    const mk_backend *backend;
    char selector[24]; /* "opencl:1": counted from 1 within the back end */
    char name[256];
    int ordinal; /* within the back end, from 0 */
    mk_target target;
    int compute_units;
    uint64_t memory, largest_allocation, local_memory, constant_memory;
    size_t parameter_bytes;
    int64_t largest_group, largest_local_size[3], largest_grid[3]; /* the grid counts groups */
} mk_device;

/* Device memory, as the back end knows it. */
typedef union {
    void *handle;
    uint64_t address;
} mk_buffer;

/* One argument of a compiled function. */
typedef struct {
    enum { MK_PASS_VALUE, MK_PASS_BUFFER, MK_PASS_LOCAL } kind;
    size_t size;       /* bytes of a value or of local memory */
    const void *value; /* aligned for its type */
    mk_buffer buffer;  /* zero for an empty array; where the target passes addresses, that of the first element */
} mk_passed;

/* A compiled function, private to one context. */
typedef struct {
    int64_t largest_group;
    int64_t required_local_size[3]; /* zeros unless the source demands one */
    size_t static_local_memory;
    int64_t resident_items; /* that one compute unit runs at once, in groups of 256; 0 if unknown */
    bool is_promise;        /* see mk_promise_entry */
} mk_entry;

/* On the `c` back end an entry is `void name(void *const *arguments)`, given the address of each argument's value, and
 * the rest of the launch but `threads` is ignored: the function holds its own loops. MK_RANGE_ENTRY differs. */
typedef struct {
    const char *name; /* for messages and the log */
    mk_entry *entry;
    const mk_passed *arguments;
    size_t argument_count;
    void *const *addresses; /* of the arguments' values, where the target passes addresses; local memory has none */
    int rank;
    int64_t groups[3], local_size[3]; /* 1 beyond the rank */
    int64_t offset[3];                /* the driver's own global offset, which only raw OpenCL source uses */
    size_t local_block;               /* bytes of dynamic shared memory, where the target passes addresses */
    int threads; /* if not 0, the most that `c` uses for this launch and the calling thread's later ones */
    struct mk_fault_sites *fault_sites; /* NULL if it makes no checks */
    size_t record_argument;             /* then, the one that they report to */
} mk_launch;

typedef MK_LIST(const mk_device *) mk_devices;

/* The devices of every back end, counted from 0, then NULL. */
const mk_device *mk_device_at(size_t index);
/* "opencl", "cuda", "c", "opencl:2" or part of a name. Naming a back end starts no other. */
const mk_device *mk_device_find(const char *selector, mk_error *error);
/* MOONKERN_DEVICE, else the first of: a CUDA GPU, an OpenCL GPU, an OpenCL CPU, `c`. */
const mk_device *mk_device_preferred(mk_error *error);

#endif
