/* OpenCL's command queues and buffers, and the back end's table. */
#include <string.h>

#include "runtime/opencl/opencl.h"

enum {
    LARGEST_PATTERN = 128,
    MOST_QUEUED = 4096, /* a driver queues commands without limit, and each holds memory */
};

typedef struct {
    mk_cl_device *device;
    cl_command_queue queue;
    int queued; /* commands since the queue was last known to be empty */
    bool is_adopted;
    cl_mem stamp; /* what marks write to; NULL until the first */
} stream;

static cl_command_queue new_queue(const mk_cl_device *device, cl_command_queue_properties properties, mk_error *error) {
    cl_int status;
    cl_command_queue queue = clCreateCommandQueue(device->context, device->id, properties, &status);
    return mk_cl_check(status, "clCreateCommandQueue", error) ? queue : NULL;
}

static void *open_stream(const mk_device *device, mk_error *error) {
    stream *own = mk_cl_start(device, error) ? mk_allocate(sizeof *own, error) : NULL;
    if (!own) return NULL;
    own->device = (mk_cl_device *)device;
    own->queue = new_queue(own->device, 0, error);
    if (own->queue) return own;
    mk_free(own);
    return NULL;
}

static void *adopt(void *native, mk_device **device, mk_error *error) {
    stream *own = mk_allocate(sizeof *own, error);
    if (!own || !(own->device = mk_cl_device_of(native, error))) {
        mk_free(own);
        return NULL;
    }
    clRetainCommandQueue(own->queue = native);
    own->is_adopted = true;
    *device = &own->device->device;
    return own;
}

static void release_queue(const stream *own) {
    if (own->device->is_pocl) mk_pocl_forget_queue(own->queue);
    clReleaseCommandQueue(own->queue);
}

static void close_stream(void *handle) {
    stream *own = handle;
    clFinish(own->queue);
    if (own->stamp) clReleaseMemObject(own->stamp);
    release_queue(own);
    mk_free(own);
}

static bool wait_stream(void *handle, mk_error *error) {
    stream *own = handle;
    own->queued = 0;
    return mk_cl_check(clFinish(own->queue), "clFinish", error);
}

static inline bool count_command(stream *own, cl_int status, const char *call, mk_error *error) {
    if (status != CL_SUCCESS) return mk_cl_check(status, call, error);
    return ++own->queued < MOST_QUEUED || wait_stream(own, error);
}

static bool count_wait(stream *own, cl_int status, const char *call, mk_error *error) {
    own->queued = 0;
    return mk_cl_check(status, call, error);
}

static bool set_argument(mk_cl_entry *entry, size_t index, const mk_passed *passed, mk_error *error) {
    mk_cl_argument now = {.size = passed->size}, *last = &entry->arguments[index];
    const void *value = NULL;
    if (passed->kind == MK_PASS_BUFFER) {
        now = (mk_cl_argument){sizeof(cl_mem), {passed->buffer.address}};
        value = &passed->buffer.handle;
    } else if (passed->kind == MK_PASS_LOCAL) {
        now.size = MK_MAX(now.size, 1); /* none at all is an error */
    } else {
        value = passed->value;
        if (now.size == sizeof(uint32_t))
            memcpy(now.bits, value, sizeof(uint32_t));
        else if (now.size == sizeof(uint64_t))
            memcpy(now.bits, value, sizeof(uint64_t));
        else if (now.size <= sizeof now.bits)
            memcpy(now.bits, value, now.size);
        else
            last->size = 0;
    }
    if (now.size == last->size && now.bits[0] == last->bits[0] && now.bits[1] == last->bits[1]) return true;
    cl_int status = clSetKernelArg(entry->kernel, (cl_uint)index, now.size, value);
    *last = status == CL_SUCCESS ? now : (mk_cl_argument){0};
    return mk_cl_check(status, "clSetKernelArg", error);
}

static bool enqueue_kernel(stream *own, mk_cl_entry *entry, const mk_launch *launch, cl_event *event, mk_error *error) {
    if (launch->argument_count != entry->argument_count)
        return mk_fail(error, "it was compiled with %zu parameters, not %zu", entry->argument_count,
                       launch->argument_count);
    uint64_t releases = own->device->releases;
    if (entry->releases != releases) {
        memset(entry->arguments, 0, entry->argument_count * sizeof *entry->arguments);
        entry->releases = releases;
    }
    for (size_t i = 0; i < launch->argument_count; i++)
        if (!set_argument(entry, i, &launch->arguments[i], error)) return false;
    size_t global[3], local[3], offset[3];
    for (int i = 0; i < 3; i++) {
        local[i] = (size_t)launch->local_size[i];
        global[i] = (size_t)launch->groups[i] * local[i];
        offset[i] = (size_t)launch->offset[i];
    }
    cl_int status =
        clEnqueueNDRangeKernel(own->queue, entry->kernel, (cl_uint)launch->rank,
                               offset[0] | offset[1] | offset[2] ? offset : NULL, global, local, 0, NULL, event);
    return mk_cl_check(status, "clEnqueueNDRangeKernel", error);
}

static bool launch_kernel(void *handle, const mk_launch *launch, mk_error *error) {
    mk_cl_entry *entry = (mk_cl_entry *)launch->entry;
    stream *own = handle;
    mk_pocl_turn turn = {0};
    cl_event event = NULL;
    if (own->device->is_pocl && !mk_pocl_take_turn(&turn, own->queue, launch, error)) return false;
    pthread_mutex_lock(&entry->lock);
    bool ok = enqueue_kernel(own, entry, launch, turn.epoch ? &event : NULL, error);
    pthread_mutex_unlock(&entry->lock);
    if (turn.epoch) mk_pocl_end_turn(&turn, event);
    return ok && count_command(own, CL_SUCCESS, "", error);
}

static bool fill(stream *own, cl_mem buffer, size_t offset, size_t size, const void *pattern, size_t pattern_size,
                 mk_error *error) {
    /* Some drivers copy the pattern one repeat at a time, or read it as an aligned vector. */
    enum { WIDE = 16, LONG_FILL = 1 << 17 };
    if (size > LONG_FILL && pattern_size > 1 && (offset | size) % WIDE) {
        size_t head = -offset % WIDE, tail = (offset + size) % WIDE;
        return fill(own, buffer, offset, head, pattern, pattern_size, error) &&
               fill(own, buffer, offset + head, size - head - tail, pattern, pattern_size, error) &&
               fill(own, buffer, offset + size - tail, tail, pattern, pattern_size, error);
    }
    _Alignas(LARGEST_PATTERN) char wide[LARGEST_PATTERN];
    memcpy(wide, pattern, pattern_size);
    for (; pattern_size < WIDE && (offset | size) % (2 * pattern_size) == 0; pattern_size *= 2)
        memcpy(wide + pattern_size, wide, pattern_size);
    enum { LARGEST_FILL = 1 << 30 }; /* NVIDIA's driver never ends a fill of 4 GB or more */
    bool ok = true;
    for (size_t done = 0; ok && done < size; done += LARGEST_FILL) {
        cl_int status = clEnqueueFillBuffer(own->queue, buffer, wide, pattern_size, offset + done,
                                            MK_MIN(size - done, LARGEST_FILL), 0, NULL, NULL);
        ok = count_command(own, status, "clEnqueueFillBuffer", error);
    }
    return ok;
}

/* NVIDIA's driver wants a rectangle's rows, as it counts them from the buffer's start, to lie whole within the buffer.
 * So columns that cross the end of such a row go in a rectangle of their own, and the last row is left to the caller.
 */
static bool transfer_rectangles(stream *own, const mk_region *region, const mk_transfer *transfer, bool writes,
                                mk_error *error) {
    cl_mem buffer = region->storage->buffer.handle;
    size_t size = transfer->row_size, pitch = transfer->pitch;
    cl_int status = CL_SUCCESS;
    for (size_t done = 0, width; done < size && status == CL_SUCCESS; done += width) {
        size_t at = region->offset + done;
        width = MK_MIN(size - done, pitch - at % pitch);
        size_t origin[3] = {at % pitch, at / pitch, 0}, on_host[3] = {done}, extent[3] = {width, transfer->rows - 1, 1};
        status = writes ? clEnqueueWriteBufferRect(own->queue, buffer, CL_TRUE, origin, on_host, extent, pitch, 0, size,
                                                   0, transfer->host, 0, NULL, NULL)
                        : clEnqueueReadBufferRect(own->queue, buffer, CL_TRUE, origin, on_host, extent, pitch, 0, size,
                                                  0, transfer->host, 0, NULL, NULL);
    }
    return count_wait(own, status, writes ? "clEnqueueWriteBufferRect" : "clEnqueueReadBufferRect", error);
}

static bool transfer_rows(stream *own, const mk_region *region, const mk_transfer *transfer, bool writes,
                          mk_error *error) {
    if (transfer->rows > 1 && !transfer_rectangles(own, region, transfer, writes, error)) return false;
    cl_mem buffer = region->storage->buffer.handle;
    size_t size = transfer->row_size, offset = region->offset + (transfer->rows - 1) * transfer->pitch;
    void *host = (char *)transfer->host + (transfer->rows - 1) * size;
    if (writes && size <= LARGEST_PATTERN && !(size & (size - 1)) && offset % size == 0)
        return fill(own, buffer, offset, size, host, size, error); /* which takes its bytes without waiting */
    cl_int status = writes ? clEnqueueWriteBuffer(own->queue, buffer, CL_TRUE, offset, size, host, 0, NULL, NULL)
                           : clEnqueueReadBuffer(own->queue, buffer, CL_TRUE, offset, size, host, 0, NULL, NULL);
    return count_wait(own, status, writes ? "clEnqueueWriteBuffer" : "clEnqueueReadBuffer", error);
}

static void *map(stream *own, cl_mem buffer, size_t offset, size_t size, cl_map_flags flags, mk_error *error) {
    cl_int status;
    void *host = clEnqueueMapBuffer(own->queue, buffer, CL_TRUE, flags, offset, size, 0, NULL, NULL, &status);
    return count_wait(own, status, "clEnqueueMapBuffer", error) ? host : NULL;
}

static bool move(void *handle, const mk_command *command, mk_error *error) {
    stream *own = handle;
    const mk_region *region = command->regions;
    cl_mem buffer = region->storage->buffer.handle;
    switch (command->kind) {
    case MK_COMMAND_COPY:
        return count_command(own,
                             clEnqueueCopyBuffer(own->queue, region[1].storage->buffer.handle, buffer, region[1].offset,
                                                 region->offset, region->size, 0, NULL, NULL),
                             "clEnqueueCopyBuffer", error);
    case MK_COMMAND_FILL:
        return fill(own, buffer, region->offset, region->size, command->pattern.bytes, command->pattern.size, error);
    case MK_COMMAND_MAP: {
        cl_map_flags flags = CL_MAP_READ | (region->is_written ? CL_MAP_WRITE : 0);
        *command->mapped = map(own, buffer, region->offset, region->size,
                               region->is_read ? flags : CL_MAP_WRITE_INVALIDATE_REGION, error);
        return *command->mapped;
    }
    case MK_COMMAND_UNMAP:
        return count_command(own, clEnqueueUnmapMemObject(own->queue, buffer, *command->mapped, 0, NULL, NULL),
                             "clEnqueueUnmapMemObject", error);
    default: return transfer_rows(own, region, command->transfer, command->kind == MK_COMMAND_WRITE, error);
    }
}

static cl_mem new_buffer(const stream *own, cl_mem_flags flags, size_t size, mk_error *error) {
    cl_int status;
    cl_mem buffer = clCreateBuffer(own->device->context, CL_MEM_READ_WRITE | flags, size, NULL, &status);
    return mk_cl_check(status, "clCreateBuffer", error) ? buffer : NULL;
}

static void release(void *handle, mk_buffer buffer) {
    ((stream *)handle)->device->releases++;
    clReleaseMemObject(buffer.handle);
}

/* A GPU's driver finds the memory at first use, so that use is made here, where a failure can be retried. */
static bool allocate(void *handle, size_t size, mk_buffer *buffer, mk_error *error) {
    stream *own = handle;
    buffer->handle = new_buffer(own, 0, size, error);
    if (!buffer->handle) return false;
    if (own->device->device.target.is_cpu || fill(own, buffer->handle, 0, 1, "", 1, error)) return true;
    release(own, *buffer);
    return false;
}

static bool borrow(void *handle, mk_buffer *buffer, size_t size, bool is_on_device, mk_error *error) {
    const stream *own = handle;
    cl_int status;
    if (!is_on_device) {
        buffer->handle = clCreateBuffer(own->device->context, CL_MEM_READ_WRITE | CL_MEM_USE_HOST_PTR, size,
                                        buffer->handle, &status);
        return mk_cl_check(status, "clCreateBuffer", error);
    }
    cl_context context = NULL;
    size_t capacity = 0;
    status = clGetMemObjectInfo(buffer->handle, CL_MEM_CONTEXT, sizeof(cl_context), (void *)&context, NULL);
    if (!status) status = clGetMemObjectInfo(buffer->handle, CL_MEM_SIZE, sizeof capacity, &capacity, NULL);
    if (!mk_cl_check(status, "clGetMemObjectInfo", error)) return false;
    if (context != own->device->context)
        return mk_fail(error, "the buffer is of another OpenCL context than the device");
    if (size > capacity) return mk_fail(error, "the view needs %zu bytes, and the buffer has %zu", size, capacity);
    return mk_cl_check(clRetainMemObject(buffer->handle), "clRetainMemObject", error);
}

static bool pin(void *handle, size_t size, mk_pinned *pinned, mk_error *error) {
    pinned->buffer.handle = new_buffer(handle, CL_MEM_ALLOC_HOST_PTR, size, error);
    if (!pinned->buffer.handle) return false;
    pinned->host = map(handle, pinned->buffer.handle, 0, size, CL_MAP_READ | CL_MAP_WRITE, error);
    if (!pinned->host) release(handle, pinned->buffer);
    return pinned->host;
}

static void unpin(void *handle, mk_pinned pinned) {
    clEnqueueUnmapMemObject(((stream *)handle)->queue, pinned.buffer.handle, pinned.host, 0, NULL, NULL);
    release(handle, pinned.buffer);
}

/* A queue that keeps times may do so for every command, so it replaces the plain one only when a time is wanted. */
static bool start_timing(stream *own, mk_error *error) {
    cl_command_queue_properties properties = 0;
    clGetCommandQueueInfo(own->queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL);
    if (!(properties & CL_QUEUE_PROFILING_ENABLE)) {
        if (own->is_adopted)
            return mk_fail(error, "timing needs the application's queue to have CL_QUEUE_PROFILING_ENABLE");
        cl_command_queue queue =
            wait_stream(own, error) ? new_queue(own->device, CL_QUEUE_PROFILING_ENABLE, error) : NULL;
        if (!queue) return false;
        release_queue(own);
        own->queue = queue;
    }
    own->stamp = new_buffer(own, 0, sizeof(cl_int), error);
    return own->stamp;
}

/* A timed one is a real command, since drivers differ on the time of a bare marker. */
static void *new_mark(void *handle, bool is_timed, mk_error *error) {
    stream *own = handle;
    if (is_timed && !own->stamp && !start_timing(own, error)) return NULL;
    cl_event event = NULL;
    cl_int status = is_timed ? clEnqueueFillBuffer(own->queue, own->stamp, &(cl_int){0}, sizeof(cl_int), 0,
                                                   sizeof(cl_int), 0, NULL, &event)
                             : clEnqueueMarkerWithWaitList(own->queue, 0, NULL, &event);
    if (count_command(own, status, "queueing a mark", error) && mk_cl_check(clFlush(own->queue), "clFlush", error))
        return event;
    if (event) clReleaseEvent(event);
    return NULL;
}

static bool reach(void *handle, void *mark, bool blocks, bool *is_reached, mk_error *error) {
    (void)handle;
    cl_event event = mark;
    cl_int state = CL_COMPLETE;
    cl_int status = blocks ? clWaitForEvents(1, &event)
                           : clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof state, &state, NULL);
    *is_reached = state == CL_COMPLETE;
    return mk_cl_check(state < 0 ? state : status, "waiting for an event", error);
}

static bool elapsed(void *handle, void *start, void *end, double *seconds, mk_error *error) {
    (void)handle;
    cl_ulong first = 0, last = 0;
    /* With several threads, NVIDIA's clFinish may return before the events have their times. */
    cl_int status = clWaitForEvents(2, (cl_event[]){start, end});
    if (!status) status = clGetEventProfilingInfo(start, CL_PROFILING_COMMAND_END, sizeof first, &first, NULL);
    if (!status) status = clGetEventProfilingInfo(end, CL_PROFILING_COMMAND_END, sizeof last, &last, NULL);
    *seconds = (double)(int64_t)(last - first) * 1e-9;
    return mk_cl_check(status, "clGetEventProfilingInfo", error);
}

static void free_mark(void *handle, void *mark) {
    (void)handle;
    clReleaseEvent(mark);
}

const mk_backend mk_opencl_backend = {
    .name = "opencl",
    .largest_pattern = LARGEST_PATTERN,
    .discover = mk_cl_discover,
    .identity = mk_cl_identity,
    .open = open_stream,
    .close = close_stream,
    .adopt = adopt,
    .disown = mk_cl_disown,
    .wait = wait_stream,
    .launch = launch_kernel,
    .move = move,
    .allocate = allocate,
    .release = release,
    .borrow = borrow,
    .return_borrowed = release,
    .pin = pin,
    .unpin = unpin,
    .mark = new_mark,
    .reach = reach,
    .elapsed = elapsed,
    .free_mark = free_mark,
    .build = mk_cl_build,
    .load = mk_cl_load,
    .unload = mk_cl_unload,
    .new_entry = mk_cl_new_entry,
    .free_entry = mk_cl_free_entry,
    .admit_raw_source = mk_cl_admit_raw_source,
};
