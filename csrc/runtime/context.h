/* What one Lua state holds of the runtime: its types, its counters, and one in-order queue for each device that it has
 * used. A context and everything in it belong to one thread at a time. */
#ifndef MK_RUNTIME_CONTEXT_H
#define MK_RUNTIME_CONTEXT_H

#include "runtime/device.h"

typedef struct mk_context mk_context;
struct mk_region;

/* Lives as long as its context. */
typedef struct mk_queue {
    const mk_device *device;
    mk_context *context;
    struct mk_faults *faults;   /* fault.c */
    void *stream;               /* the back end's own queue */
    struct mk_pool *pool;       /* storage.c */
    struct mk_windows *windows; /* window.c */
    struct mk_staging *staging; /* mapping.c */
    struct mk_queue *next;
} mk_queue;

struct mk_context {
    size_t references;
    mk_types types;
    mk_queue *queues, *default_queue; /* NULL until a device is needed */
    struct {
        uint64_t launches, compiles, bytes;
    } stats;
    uintptr_t changed_arrays;                         /* how many have been closed or given another buffer */
    void (*log)(void *log_data, const char *message); /* NULL: nothing is logged or timed */
    void *log_data;
    /* For the tuner: what the pool kept of a right result must not hide a wrong one. */
    bool spoils_new_memory;
    struct mk_fusion *fusion; /* NULL until an array expression is made; then these two are set */
    void (*end_fusion)(mk_context *context);
    /* Before a write to a storage that has readers. `overwrites`: none of the region's old bytes are needed. */
    bool (*spare_readers)(const struct mk_region *region, bool overwrites, mk_error *error);
};

mk_context *mk_context_new(mk_error *error);
mk_context *mk_context_retain(mk_context *context);
/* The last release waits for the queues. */
void mk_context_release(mk_context *context);

/* The context's queue on a device, made at first use. Passes a NULL device through. */
mk_queue *mk_context_queue(mk_context *context, const mk_device *device, mk_error *error);
mk_queue *mk_context_default_queue(mk_context *context, mk_error *error);

/* These wait for all work so far, and fail with the first fault that a kernel met. */
bool mk_queue_wait(mk_queue *queue, mk_error *error);
bool mk_context_wait(mk_context *context, mk_error *error);

void mk_log(const mk_context *context, const char *format, ...) MK_FORMATS(2);
/* Seconds on a steady clock. */
double mk_now(void);

#endif
