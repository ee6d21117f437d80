/* What the OpenCL back end's files share. */
#ifndef MK_RUNTIME_OPENCL_OPENCL_H
#define MK_RUNTIME_OPENCL_OPENCL_H

#include <CL/cl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "runtime/backend.h"

typedef struct {
    mk_device device;
    cl_platform_id platform;
    cl_device_id id;
    cl_context context; /* shared by every state; made with the first queue */
    const char *flags;  /* given to every build */
    char *identity;
    bool is_pocl;
    _Atomic uint64_t releases; /* of buffers: a new one may have the handle of one released before it */
} mk_cl_device;

/* What a kernel's argument was last set to. */
typedef struct {
    size_t size; /* 0 if that is not known */
    uint64_t bits[2];
} mk_cl_argument;

typedef struct {
    mk_entry_head head;
    cl_kernel kernel;
    pthread_mutex_t lock; /* from setting the arguments to queueing the kernel */
    uint64_t releases;    /* its device's count, when the arguments were set */
    size_t argument_count;
    mk_cl_argument arguments[];
} mk_cl_entry;

/* True for CL_SUCCESS; otherwise fails, naming the call and the status. */
bool mk_cl_check(cl_int status, const char *call, mk_error *error);

/* device.c */
bool mk_cl_discover(mk_devices *found, mk_error *error);
const char *mk_cl_identity(const mk_device *device);
/* In the queue's context, which it retains. */
mk_cl_device *mk_cl_device_of(cl_command_queue queue, mk_error *error);
void mk_cl_disown(mk_device *device);
bool mk_cl_start(const mk_device *device, mk_error *error);

/* signals.c */
enum { MK_SIGNAL_LIMIT = 32 };

typedef struct {
    struct sigaction actions[MK_SIGNAL_LIMIT];
    stack_t stack;
} mk_signals;

void mk_save_signals(mk_signals *saved);
void mk_restore_signals(const mk_signals *saved);
void mk_keep_division_handler(const mk_signals *saved); /* if a driver has installed one since */
void mk_cl_admit_raw_source(void);

/* pocl.c. A launch on PoCL is queued during a turn, whose end takes its event, or NULL if it failed. */
typedef struct {
    struct mk_pocl_epoch *epoch;
    size_t place;
    bool leads;
} mk_pocl_turn;

bool mk_pocl_take_turn(mk_pocl_turn *turn, cl_command_queue queue, const mk_launch *launch, mk_error *error);
void mk_pocl_end_turn(const mk_pocl_turn *turn, cl_event event);
void mk_pocl_forget_queue(cl_command_queue queue); /* which is empty */

/* build.c */
void *mk_cl_build(const mk_device *device, const mk_source *source, mk_products *products, mk_error *error);
void *mk_cl_load(const mk_device *device, const mk_source *source, const char *binary, size_t size, mk_error *error);
void mk_cl_unload(const mk_device *device, void *module);
mk_entry_head *mk_cl_new_entry(const mk_device *device, void *module, const char *name, mk_error *error);
void mk_cl_free_entry(mk_entry_head *entry);

#endif
