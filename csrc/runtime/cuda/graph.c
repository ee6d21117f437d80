/* Commands as one CUDA graph. It is captured from a stream of its own, which takes a library's calls too. */
#include "runtime/cuda/cuda.h"

typedef struct {
    void *graph, *executable;
    void *nodes[]; /* each launch's */
} captured;

pthread_rwlock_t mk_cuda_captures = PTHREAD_RWLOCK_INITIALIZER;

static void destroy(captured *own) {
    /* The driver keeps what a running graph needs. */
    if (own->executable) mk_cuda.cuGraphExecDestroy(own->executable);
    if (own->graph) mk_cuda.cuGraphDestroy(own->graph);
    mk_free(own);
}

static bool note_last_node(const mk_cuda_stream *stream, void **node, mk_error *error) {
    int status;
    void *const *last;
    size_t count;
    if (!MK_CUDA(error, cuStreamGetCaptureInfo, stream->handle, &status, NULL, NULL, &last, &count)) return false;
    *node = count == 1 ? *last : NULL;
    return true;
}

static bool capture(captured *own, mk_cuda_stream *stream, const mk_command *const *commands, size_t count,
                    mk_error *error) {
    if (!MK_CUDA(error, cuStreamBeginCapture, stream->handle, CU_STREAM_CAPTURE_MODE_RELAXED)) return false;
    bool ok = true;
    for (size_t i = 0; i < count && ok; i++)
        ok = mk_run_command(&mk_cuda_backend, stream, commands[i], error) &&
             note_last_node(stream, &own->nodes[i], error);
    return MK_CUDA(error, cuStreamEndCapture, stream->handle, &own->graph) && ok &&
           MK_CUDA(error, cuGraphInstantiate, &own->executable, own->graph, NULL, NULL, 0);
}

void *mk_cuda_new_graph(void *stream, const mk_command *const *commands, size_t count, mk_error *error) {
    const mk_cuda_device *device = ((mk_cuda_stream *)stream)->device;
    mk_cuda_stream *scratch = mk_cuda_backend.open(&device->device, error);
    if (!scratch) return NULL;
    captured *own = mk_allocate(sizeof *own + count * sizeof *own->nodes, error);
    pthread_rwlock_rdlock(&mk_cuda_captures);
    bool ok = own && mk_cuda_enter(device, error) && mk_cuda_leave(capture(own, scratch, commands, count, error));
    pthread_rwlock_unlock(&mk_cuda_captures);
    if (own && !ok) {
        mk_cuda_free_graph(stream, own);
        own = NULL;
    }
    mk_cuda_backend.close(scratch);
    return own;
}

bool mk_cuda_run_graph(void *handle, void *graph, mk_error *error) {
    const mk_cuda_stream *stream = handle;
    return mk_cuda_enter(stream->device, error) &&
           mk_cuda_leave(MK_CUDA(error, cuGraphLaunch, ((captured *)graph)->executable, stream->handle));
}

bool mk_cuda_change_graph(void *stream, void *graph, size_t index, const mk_launch *launch) {
    const captured *own = graph;
    mk_cuda_kernel_node node = {.function = ((const mk_cuda_entry *)launch->entry)->function,
                                .shared_bytes = (unsigned)launch->local_block,
                                .arguments = launch->addresses};
    for (int i = 0; i < 3; i++) {
        node.grid[i] = (unsigned)launch->groups[i];
        node.block[i] = (unsigned)launch->local_size[i];
    }
    return own->nodes[index] && mk_cuda_try_enter(((mk_cuda_stream *)stream)->device) &&
           mk_cuda_leave(!mk_cuda.cuGraphExecKernelNodeSetParams(own->executable, own->nodes[index], &node));
}

void mk_cuda_free_graph(void *stream, void *graph) {
    bool has_entered = mk_cuda_try_enter(((mk_cuda_stream *)stream)->device);
    destroy(graph);
    if (has_entered) mk_cuda_leave(true);
}
