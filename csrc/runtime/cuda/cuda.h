/* What the CUDA back end's files share. */
#ifndef MK_RUNTIME_CUDA_CUDA_H
#define MK_RUNTIME_CUDA_CUDA_H

#include <pthread.h>

#include "runtime/backend.h"
#include "runtime/cuda/driver.h"

typedef struct {
    mk_device device;
    int id;
    void *context; /* the primary one, retained for good with the first stream */
    int architecture;
    bool takes_ptx; /* NVRTC does not know the card, so the driver finishes code for an older one */
    char *identity;
} mk_cuda_device;

typedef struct {
    mk_entry_head head;
    const mk_cuda_device *device;
    void *function;
} mk_cuda_entry;

typedef struct {
    const mk_cuda_device *device;
    void *handle;
    bool is_adopted;
} mk_cuda_stream;

/* Every driver call on a device stands between these, so the host's current context stays as it was. */
static inline bool mk_cuda_enter(const mk_cuda_device *device, mk_error *error) {
    return MK_CUDA(error, cuCtxPushCurrent, device->context);
}
static inline bool mk_cuda_leave(bool ok) {
    void *ours;
    mk_cuda.cuCtxPopCurrent(&ours);
    return ok;
}
/* For releasing things, where a failure leaves nothing to do. */
static inline bool mk_cuda_try_enter(const mk_cuda_device *device) {
    return !mk_cuda.cuCtxPushCurrent(device->context);
}

/* device.c */
bool mk_cuda_discover(mk_devices *found, mk_error *error);
const char *mk_cuda_identity(const mk_device *device);
/* In the stream's context. */
mk_cuda_device *mk_cuda_device_of(void *stream, mk_error *error);
void mk_cuda_disown(mk_device *device);
bool mk_cuda_start(const mk_device *device, mk_error *error);

/* build.c */
void *mk_cuda_build(const mk_device *device, const mk_source *source, mk_products *products, mk_error *error);
void *mk_cuda_load_module(const mk_device *device, const mk_source *source, const char *binary, size_t size,
                          mk_error *error);
void mk_cuda_unload(const mk_device *device, void *module);
mk_entry_head *mk_cuda_new_entry(const mk_device *device, void *module, const char *name, mk_error *error);
void mk_cuda_free_entry(mk_entry_head *entry);
bool mk_cuda_check_sizes(const mk_entry *entry, const size_t *sizes, size_t count, mk_error *error);

/* graph.c. Waiting for a whole context is an error while any stream of it is being captured, and ruins the capture. So
 * captures share this lock, and such a wait takes it alone. */
extern pthread_rwlock_t mk_cuda_captures;
void *mk_cuda_new_graph(void *stream, const mk_command *const *commands, size_t count, mk_error *error);
bool mk_cuda_run_graph(void *handle, void *graph, mk_error *error);
bool mk_cuda_change_graph(void *stream, void *graph, size_t index, const mk_launch *launch);
void mk_cuda_free_graph(void *stream, void *graph);

#endif
