/* What one Lua state holds of the runtime: its types, its counters, and one in-order queue for each device that it has
 * used. A context and everything in it belong to one thread at a time. */
#ifndef MK_RUNTIME_CONTEXT_H
#define MK_RUNTIME_CONTEXT_H

#include <signal.h>

#include "base/map.h"
#include "runtime/device.h"

typedef struct mk_context mk_context;
struct mk_region;
struct mk_command;
struct mk_storage;
struct mk_array;

/* Lives as long as its context. */
typedef struct mk_queue {
    const mk_device *device;
    mk_context *context;
    struct mk_faults *faults;    /* fault.c */
    void *stream;                /* the back end's own queue */
    struct mk_pool *pool;        /* storage.c */
    struct mk_windows *windows;  /* window.c */
    struct mk_staging *staging;  /* mapping.c */
    struct mk_foreign *foreign;  /* foreign.c */
    bool is_adopted;             /* its stream is the host's, and its device its own */
    mk_words lessons;            /* learn.c */
    uint64_t commands, finished; /* how many it has been given, and how many of them are known to have ended */
    struct mk_queue *next;
} mk_queue;

/* Takes launches, calls, copies and fills in place of their queues. Nothing can be read or waited for meanwhile. */
typedef struct mk_capture {
    bool (*take)(struct mk_capture *capture, mk_queue *queue, const struct mk_command *command, mk_error *error);
    /* These may be NULL. The first gives a new reference to a storage that only its commands still have, or NULL. */
    struct mk_storage *(*reuse)(struct mk_capture *capture, mk_queue *queue, size_t size, bool is_internal);
    void (*note_new)(struct mk_capture *capture, struct mk_storage *storage);
    bool is_prepared;    /* it has seen to the pending expressions and the windows */
    bool compiles_later; /* it takes launches whose entries are promises */
} mk_capture;

/* How the rest of the runtime keeps program order with tasks. Where these wait, host tasks may run. */
typedef struct {
    /* For a launch, a call, a copy or a fill on a storage with a ledger. It may make a task of it. */
    bool (*route)(mk_queue *queue, const struct mk_command *command, bool *is_taken, mk_error *error);
    /* Waits for the tasks that come before this access, and brings its bytes to the storage's own device. It fails with
     * theirs. `view` is NULL, or the elements of the region that matter. */
    bool (*settle)(const struct mk_region *region, const struct mk_array *view, mk_error *error);
    /* Whether no unfinished task uses the region in a way that `settle` would wait for. */
    bool (*is_settled)(const struct mk_region *region);
    bool (*finish)(mk_context *context, bool reports, mk_error *error);
    void (*free_memory)(mk_queue *queue);
    void (*forget)(struct mk_storage *storage);
} mk_task_hooks;

struct mk_context {
    size_t references;
    mk_types types;
    mk_queue *queues, *default_queue; /* NULL until a device is needed */
    struct {
        uint64_t launches, bytes;
        _Atomic uint64_t compiles; /* tasks compile on threads of their own */
    } stats;
    uint64_t foreign_bytes; /* of those bytes, the host's own */
    uint64_t memory_quota;  /* for the rest; 0 if there is none */
    bool forbids_c;
    uintptr_t changed_arrays;                         /* how many have been closed or given another buffer */
    void (*log)(void *log_data, const char *message); /* NULL: nothing is logged or timed */
    void *log_data;
    const volatile sig_atomic_t *interruption; /* NULL, or see interrupt.h */
    /* For the tuner: what the pool kept of a right result must not hide a wrong one. */
    bool spoils_new_memory;
    mk_capture *capture;
    struct mk_tasks *tasks;          /* NULL until the first, and once they are stopped */
    const mk_task_hooks *task_hooks; /* set with them */
    struct mk_profile *profile;      /* while one is taken */
    struct mk_fusion *fusion;        /* NULL until an array expression is made; then these two are set */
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
/* A queue over one of the host's: see mk_backend. */
mk_queue *mk_context_adopt(mk_context *context, const mk_backend *backend, void *native, mk_error *error);
bool mk_may_use(const mk_context *context, const mk_device *device);
bool mk_check_may_use(const mk_context *context, const mk_device *device, mk_error *error);
/* As mk_device_find, but the context's own devices have selectors too. */
const mk_device *mk_context_find(const mk_context *context, const char *selector, mk_error *error);
mk_queue *mk_context_default_queue(mk_context *context, mk_error *error);

/* These wait for all work so far, and fail with the first fault that a kernel met. The first leaves out tasks. */
bool mk_queue_wait(mk_queue *queue, mk_error *error);
bool mk_context_wait(mk_context *context, mk_error *error);
/* Leaves their failures for a later wait. During a capture it fails, naming the `deed`. */
bool mk_context_finish_tasks(mk_context *context, const char *deed, mk_error *error);

/* Sets the capture, or with NULL suspends it, and returns the one before. */
static inline mk_capture *mk_swap_capture(mk_context *context, mk_capture *capture) {
    mk_capture *previous = context->capture;
    context->capture = capture;
    return previous;
}
static inline bool mk_refuse_in_capture(const mk_context *context, const char *deed, mk_error *error) {
    return !context->capture || mk_fail(error, "%s is not possible while recording, since nothing has run yet", deed);
}

void mk_log(const mk_context *context, const char *format, ...) MK_FORMATS(2);
/* Seconds on a steady clock. */
double mk_now(void);

#endif
