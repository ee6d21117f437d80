/* CUDA's streams and memory, and the back end's table. */
#include <string.h>

#include "runtime/cuda/cuda.h"

typedef mk_cuda_stream stream;

/* One driver call with the stream's context current. */
#define IN_CONTEXT(own, error, ...) (mk_cuda_enter((own)->device, error) && mk_cuda_leave(MK_CUDA(error, __VA_ARGS__)))

static void *open_stream(const mk_device *device, mk_error *error) {
    stream *own = mk_cuda_start(device, error) ? mk_allocate(sizeof *own, error) : NULL;
    if (!own) return NULL;
    own->device = (const mk_cuda_device *)device;
    if (IN_CONTEXT(own, error, cuStreamCreate, &own->handle, CU_STREAM_NON_BLOCKING)) return own;
    mk_free(own);
    return NULL;
}

static void *adopt(void *native, mk_device **device, mk_error *error) {
    stream *own = mk_allocate(sizeof *own, error);
    mk_cuda_device *found = own ? mk_cuda_device_of(native, error) : NULL;
    if (!found) {
        mk_free(own);
        return NULL;
    }
    *own = (stream){found, native, true};
    *device = &found->device;
    return own;
}

static void close_stream(void *handle) {
    stream *own = handle;
    if (mk_cuda_try_enter(own->device)) {
        mk_cuda.cuStreamSynchronize(own->handle);
        if (!own->is_adopted) mk_cuda.cuStreamDestroy(own->handle);
        mk_cuda_leave(true);
    }
    mk_free(own);
}

static bool wait_stream(void *handle, mk_error *error) {
    stream *own = handle;
    return IN_CONTEXT(own, error, cuStreamSynchronize, own->handle);
}

static bool launch_kernel(void *handle, const mk_launch *launch, mk_error *error) {
    stream *own = handle;
    const int64_t *grid = launch->groups, *block = launch->local_size;
    return IN_CONTEXT(own, error, cuLaunchKernel, ((const mk_cuda_entry *)launch->entry)->function, (unsigned)grid[0],
                      (unsigned)grid[1], (unsigned)grid[2], (unsigned)block[0], (unsigned)block[1], (unsigned)block[2],
                      (unsigned)launch->local_block, own->handle, (void **)launch->addresses, NULL);
}

static bool fill(const stream *own, uint64_t address, size_t size, const void *pattern, size_t pattern_size,
                 mk_error *error) {
    union {
        uint8_t byte;
        uint16_t half;
        uint32_t word;
    } value;
    memcpy(&value, pattern, pattern_size);
    switch (pattern_size) {
    case 1: return MK_CUDA(error, cuMemsetD8Async, address, value.byte, size, own->handle);
    case 2: return MK_CUDA(error, cuMemsetD16Async, address, value.half, size / 2, own->handle);
    default: return MK_CUDA(error, cuMemsetD32Async, address, value.word, size / 4, own->handle);
    }
}

static bool queue_rows(const stream *own, uint64_t address, const mk_transfer *transfer, bool writes, mk_error *error) {
    size_t size = transfer->row_size;
    if (transfer->rows > 1 && transfer->pitch <= INT32_MAX) { /* the largest pitch that the driver takes */
        struct mk_cuda_side host = {.memory_type = CU_MEMORYTYPE_HOST, .host = transfer->host, .pitch = size};
        struct mk_cuda_side card = {.memory_type = CU_MEMORYTYPE_DEVICE, .device = address, .pitch = transfer->pitch};
        mk_cuda_copy copy = {writes ? host : card, writes ? card : host, size, transfer->rows};
        return MK_CUDA(error, cuMemcpy2DAsync, &copy, own->handle);
    }
    char *host = transfer->host;
    for (size_t row = 0; row < transfer->rows; row++, host += size, address += transfer->pitch)
        if (!(writes ? MK_CUDA(error, cuMemcpyHtoDAsync, address, host, size, own->handle)
                     : MK_CUDA(error, cuMemcpyDtoHAsync, host, address, size, own->handle)))
            return false;
    return true;
}

static uint64_t address_of(const mk_region *region) {
    return region->storage->buffer.address + region->offset;
}

static bool move_in_context(const stream *own, const mk_command *command, mk_error *error) {
    uint64_t address = address_of(command->regions);
    size_t size = command->regions->size;
    if (command->kind == MK_COMMAND_COPY)
        return MK_CUDA(error, cuMemcpyDtoDAsync, address, address_of(&command->regions[1]), size, own->handle);
    if (command->kind == MK_COMMAND_FILL)
        return fill(own, address, size, command->pattern.bytes, command->pattern.size, error);
    bool writes = command->kind == MK_COMMAND_WRITE;
    if (!queue_rows(own, address, command->transfer, writes, error)) return false;
    /* The driver has taken its copy of pageable memory by the time it returns. */
    return (writes && !command->transfer->is_pinned) || MK_CUDA(error, cuStreamSynchronize, own->handle);
}

static bool move(void *handle, const mk_command *command, mk_error *error) {
    stream *own = handle;
    return mk_cuda_enter(own->device, error) && mk_cuda_leave(move_in_context(own, command, error));
}

static bool allocate(void *handle, size_t size, mk_buffer *buffer, mk_error *error) {
    return IN_CONTEXT((stream *)handle, error, cuMemAlloc, &buffer->address, size);
}

static void release(void *handle, mk_buffer buffer) {
    stream *own = handle;
    if (!mk_cuda_try_enter(own->device)) return;
    mk_cuda.cuStreamSynchronize(own->handle);
    mk_cuda.cuMemFree(buffer.address);
    mk_cuda_leave(true);
}

static bool borrow(void *handle, mk_buffer *buffer, size_t size, bool is_on_device, mk_error *error) {
    (void)is_on_device;
    uint64_t base;
    size_t length;
    return (IN_CONTEXT((stream *)handle, error, cuMemGetAddressRange, &base, &length, buffer->address) &&
            IN_CONTEXT((stream *)handle, error, cuMemGetAddressRange, &base, &length, buffer->address + size - 1)) ||
           mk_error_prefix(error, "the view does not lie in CUDA's memory: ");
}

static bool pin(void *handle, size_t size, mk_pinned *pinned, mk_error *error) {
    return IN_CONTEXT((stream *)handle, error, cuMemHostAlloc, &pinned->host, size, 0);
}

static void unpin(void *handle, mk_pinned pinned) {
    if (!mk_cuda_try_enter(((stream *)handle)->device)) return;
    mk_cuda.cuMemFreeHost(pinned.host);
    mk_cuda_leave(true);
}

static void free_mark(void *handle, void *mark) {
    if (!mk_cuda_try_enter(((stream *)handle)->device)) return;
    mk_cuda.cuEventDestroy(mark);
    mk_cuda_leave(true);
}

static void *new_mark(void *handle, bool is_timed, mk_error *error) {
    stream *own = handle;
    void *event = NULL;
    if (!IN_CONTEXT(own, error, cuEventCreate, &event, is_timed ? 0 : CU_EVENT_DISABLE_TIMING)) return NULL;
    if (IN_CONTEXT(own, error, cuEventRecord, event, own->handle)) return event;
    free_mark(own, event);
    return NULL;
}

static bool reach(void *handle, void *mark, bool blocks, bool *is_reached, mk_error *error) {
    if (!mk_cuda_enter(((stream *)handle)->device, error)) return false;
    int result = blocks ? mk_cuda.cuEventSynchronize(mark) : mk_cuda.cuEventQuery(mark);
    *is_reached = !result;
    return mk_cuda_leave(result == CUDA_ERROR_NOT_READY || mk_cuda_check(result, "waiting for an event", error));
}

static bool elapsed(void *handle, void *start, void *end, double *seconds, mk_error *error) {
    float milliseconds = 0;
    bool ok = IN_CONTEXT((stream *)handle, error, cuEventElapsedTime, &milliseconds, start, end);
    *seconds = milliseconds * 1e-3;
    return ok;
}

const mk_backend mk_cuda_backend = {
    .name = "cuda",
    .largest_pattern = sizeof(uint32_t),
    .discover = mk_cuda_discover,
    .identity = mk_cuda_identity,
    .open = open_stream,
    .close = close_stream,
    .adopt = adopt,
    .disown = mk_cuda_disown,
    .wait = wait_stream,
    .launch = launch_kernel,
    .move = move,
    .allocate = allocate,
    .release = release,
    .borrow = borrow,
    .pin = pin,
    .unpin = unpin,
    .mark = new_mark,
    .reach = reach,
    .elapsed = elapsed,
    .free_mark = free_mark,
    .new_graph = mk_cuda_new_graph,
    .run_graph = mk_cuda_run_graph,
    .change_graph = mk_cuda_change_graph,
    .free_graph = mk_cuda_free_graph,
    .build = mk_cuda_build,
    .load = mk_cuda_load_module,
    .unload = mk_cuda_unload,
    .new_entry = mk_cuda_new_entry,
    .free_entry = mk_cuda_free_entry,
    .check_sizes = mk_cuda_check_sizes,
};
