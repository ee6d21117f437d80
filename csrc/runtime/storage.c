/* Sizes are rounded up to one of four classes in each doubling, and released storages wait in a list for their class.
 * The idle ones are bounded, and go once they are stale; one too large to be kept is allocated at its exact size. */
#include "runtime/storage.h"

#include <inttypes.h>
#include <malloc.h>

#include "runtime/backend.h"
#include "runtime/foreign.h"
#include "runtime/window.h"

enum {
    SMALLEST_SHIFT = 8,
    STEP_BITS = 2,
    CLASS_COUNT = (64 - SMALLEST_SHIFT) << STEP_BITS,
    LEAST_WEIGHT = 1 << 14, /* what a small buffer counts for, so that their number is bounded too */
};

struct mk_pool {
    uint64_t held; /* bytes taken from the driver, idle or not */
    uint64_t idle_weight, idle_limit;
    double swept_at;
    uint64_t swept_commands; /* the queue's, at that time */
    mk_storage *idle[CLASS_COUNT];
};

static size_t class_of(size_t size) {
    if (size <= 1 << SMALLEST_SHIFT) return 0;
    int doubling = 63 - __builtin_clzll(size - 1);
    size_t step = ((size - 1) >> (doubling - STEP_BITS)) - (1 << STEP_BITS);
    return ((size_t)(doubling - SMALLEST_SHIFT) << STEP_BITS) + step + 1;
}

static size_t class_size(size_t class) {
    size_t steps = 1 << STEP_BITS;
    return (steps + class % steps) << (class / steps + SMALLEST_SHIFT - STEP_BITS);
}

static bool is_pooled(const struct mk_pool *pool, size_t size) {
    return size && size <= pool->idle_limit && class_size(class_of(size)) <= pool->idle_limit;
}

static size_t capacity_for(const struct mk_pool *pool, size_t size) {
    return is_pooled(pool, size) ? class_size(class_of(size)) : size;
}

static size_t weight_of(size_t class) {
    return MK_MAX(class_size(class), LEAST_WEIGHT);
}

static void destroy(mk_storage *storage) {
    mk_queue *queue = storage->queue;
    if (storage->size) queue->device->backend->release(queue->stream, storage->buffer);
    queue->pool->held -= capacity_for(queue->pool, storage->size);
    mk_free(storage);
}

static mk_storage *take_idle(struct mk_pool *pool, mk_storage **link) {
    mk_storage *storage = *link;
    *link = storage->next_idle;
    pool->idle_weight -= weight_of(class_of(storage->size));
    return storage;
}

/* Frees idle storages, largest first, until they weigh no more than `limit`. */
static void trim(struct mk_pool *pool, uint64_t limit) {
    for (size_t class = CLASS_COUNT; pool->idle_weight > limit; class --)
        while (pool->idle[class - 1] && pool->idle_weight > limit) destroy(take_idle(pool, &pool->idle[class - 1]));
}

/* As sizes change, each class would come to keep the most that it ever needed. So before the pool grows, it frees now
 * and then what has not been used since the last time. */
static void sweep(const mk_queue *queue) {
    enum { STALE_SECONDS = 2, WORTH_RETURNING = 1 << 20 };
    struct mk_pool *pool = queue->pool;
    double now = mk_now();
    if (now - pool->swept_at < STALE_SECONDS) return;
    uint64_t held = pool->held;
    for (size_t class = 0; class < CLASS_COUNT; class ++)
        for (mk_storage **link = &pool->idle[class]; *link;)
            if ((*link)->last_command <= pool->swept_commands)
                destroy(take_idle(pool, link));
            else
                link = &(*link)->next_idle;
    /* malloc would keep the pages of what lies inside its heap. */
    if (queue->device->target.is_cpu && held - pool->held >= WORTH_RETURNING) malloc_trim(0);
    pool->swept_at = now;
    pool->swept_commands = queue->commands;
}

void mk_pool_free(mk_queue *queue) {
    if (queue->pool) trim(queue->pool, 0);
    mk_free(queue->pool);
    queue->pool = NULL;
}

static bool start_pool(mk_queue *queue, mk_error *error) {
    const mk_device *device = queue->device;
    queue->pool = mk_allocate(sizeof *queue->pool, error);
    if (!queue->pool) return false;
    /* A CPU's idle memory is missed by the rest of the machine. */
    uint64_t share = device->target.is_cpu ? MK_MIN(device->memory / 8, UINT64_C(1) << 30) : device->memory / 8;
    if (queue->context->memory_quota) share = MK_MIN(share, queue->context->memory_quota / 2);
    queue->pool->idle_limit = MK_MIN(share, device->largest_allocation);
    return true;
}

/* CPU drivers promise memory that they do not have, so the total is checked here. */
static bool try_allocate(mk_queue *queue, size_t size, mk_buffer *buffer, mk_error *error) {
    if (queue->pool->held + size > queue->device->memory)
        return mk_fail_memory(error, "arrays already take %" PRIu64 " of its %" PRIu64, queue->pool->held,
                              queue->device->memory);
    if (!queue->device->backend->allocate(queue->stream, size, buffer, error)) return false;
    queue->pool->held += size;
    return true;
}

static bool allocate(mk_queue *queue, size_t size, mk_buffer *buffer, mk_error *error) {
    const mk_device *device = queue->device;
    if (size > device->largest_allocation)
        return mk_fail(error, "cannot allocate %zu bytes on %s: its largest allocation is %" PRIu64, size,
                       device->selector, device->largest_allocation);
    size_t capacity = capacity_for(queue->pool, size);
    mk_error first = {0};
    sweep(queue);
    if (try_allocate(queue, capacity, buffer, &first)) return true;
    mk_error_clear(&first);
    if (queue->context->tasks) queue->context->task_hooks->free_memory(queue);
    /* Two back ends may share one card, or the host's memory. */
    for (mk_queue *other = queue->context->queues; other; other = other->next)
        if (other->pool) trim(other->pool, 0);
    return try_allocate(queue, capacity, buffer, error) ||
           mk_error_prefix(error, "cannot allocate %zu bytes on %s: ", size, device->selector);
}

static mk_storage *take_from_pool(mk_queue *queue, size_t size, mk_error *error) {
    if (!queue->pool && !start_pool(queue, error)) return NULL;
    mk_storage *storage;
    if (is_pooled(queue->pool, size) && queue->pool->idle[class_of(size)]) {
        storage = take_idle(queue->pool, &queue->pool->idle[class_of(size)]);
    } else {
        storage = mk_allocate(sizeof *storage, error);
        if (!storage || (size && !allocate(queue, size, &storage->buffer, error))) {
            mk_free(storage);
            return NULL;
        }
        storage->last_command = ++queue->commands;
    }
    *storage = (mk_storage){.references = 1,
                            .queue = queue,
                            .buffer = storage->buffer,
                            .size = size,
                            .last_command = storage->last_command};
    return storage;
}

static bool is_within_quota(const mk_context *context, size_t size) {
    return !context->memory_quota ||
           size <= context->memory_quota - MK_MIN(context->memory_quota, context->stats.bytes - context->foreign_bytes);
}

static bool check_quota(mk_queue *queue, size_t size, mk_error *error) {
    const mk_context *context = queue->context;
    if (is_within_quota(context, size)) return true;
    if (context->tasks) context->task_hooks->free_memory(queue);
    return is_within_quota(context, size) ||
           mk_fail_memory(error,
                          "cannot allocate %zu bytes: arrays already take %" PRIu64
                          " of this application's quota of %" PRIu64,
                          size, context->stats.bytes - context->foreign_bytes, context->memory_quota);
}

static mk_storage *new_storage(mk_queue *queue, size_t size, bool is_internal, mk_error *error) {
    mk_capture *capture = queue->context->capture;
    mk_storage *storage = capture && capture->reuse ? capture->reuse(capture, queue, size, is_internal) : NULL;
    if (storage || !(is_internal || check_quota(queue, size, error)) || !(storage = take_from_pool(queue, size, error)))
        return storage;
    storage->is_internal = is_internal;
    if (!is_internal) mk_context_retain(queue->context)->stats.bytes += size;
    if (capture && capture->note_new) capture->note_new(capture, storage);
    return storage;
}

mk_storage *mk_storage_new_internal(mk_queue *queue, size_t size, mk_error *error) {
    return new_storage(queue, size, true, error);
}

mk_storage *mk_storage_new(mk_queue *queue, size_t size, mk_error *error) {
    mk_storage *storage = new_storage(queue, size, false, error);
    if (!storage || !queue->context->spoils_new_memory ||
        mk_storage_fill(storage, 0, size, &(uint8_t){UINT8_MAX}, 1, error))
        return storage;
    mk_storage_release(storage);
    return NULL;
}

static void retire(mk_storage *storage) {
    struct mk_pool *pool = storage->queue->pool;
    if (!is_pooled(pool, storage->size)) {
        destroy(storage);
        return;
    }
    size_t class = class_of(storage->size);
    trim(pool, pool->idle_limit - MK_MIN(weight_of(class), pool->idle_limit));
    storage->next_idle = pool->idle[class];
    pool->idle[class] = storage;
    pool->idle_weight += weight_of(class);
}

void mk_storage_release(mk_storage *storage) {
    if (!storage || --storage->references) return;
    mk_context *context = storage->queue->context;
    bool holds_context = !storage->is_internal;
    if (holds_context) context->stats.bytes -= storage->size;
    mk_windows_forget(storage);
    if (storage->ledger) context->task_hooks->forget(storage);
    if (!storage->foreign || mk_foreign_end(storage))
        retire(storage);
    else
        mk_free(storage);
    if (holds_context) mk_context_release(context);
}

static bool copy_whole(mk_storage *to, mk_storage *from, mk_error *error) {
    mk_region ends[] = {{to, 0, to->size, false, true}, {from, 0, to->size, true, false}};
    return mk_submit(to->queue, &(mk_command){MK_COMMAND_COPY, ends, MK_COUNT(ends), .has_spared_readers = true},
                     error);
}

static bool exchange_by_copies(mk_storage *first, mk_storage *second, mk_error *error) {
    mk_storage *third = mk_storage_new(first->queue, first->size, error);
    bool ok = third && copy_whole(third, first, error) && copy_whole(first, second, error) &&
              copy_whole(second, third, error);
    mk_storage_release(third);
    return ok;
}

bool mk_storage_exchange(mk_storage *first, mk_storage *second, mk_error *error) {
    if (mk_storage_is_pinned(first) || mk_storage_is_pinned(second)) return exchange_by_copies(first, second, error);
    mk_queue *queue = first->queue;
    mk_region both[] = {{first, 0, first->size, true, true}, {second, 0, second->size, true, true}};
    if (queue->windows && !mk_windows_settle(queue, &(mk_command){.regions = both, .region_count = 2}, error))
        return false;
    mk_buffer buffer = first->buffer;
    first->buffer = second->buffer;
    second->buffer = buffer;
    first->last_command = second->last_command = MK_MAX(first->last_command, second->last_command);
    first->has_changed = true;
    first->last_write = second->last_write = first->last_command;
    queue->context->changed_arrays++;
    return true;
}
