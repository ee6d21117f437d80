#include "runtime/mapping.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/backend.h"

enum {
    SMALLEST_PINNED = 1 << 16, /* drivers stage less than this themselves, and without waiting */
    LARGEST_PINNED = 1 << 28,
    SMALLEST_SKIPPED_GAP = 512,
};

/* The queue keeps one between mappings, since pinning memory costs more than copying it. */
struct mk_staging {
    mk_pinned pinned;
    size_t size;
};

static void free_staging(mk_queue *queue, struct mk_staging *staging) {
    if (staging) queue->device->backend->unpin(queue->stream, staging->pinned);
    mk_free(staging);
}

void mk_staging_free(mk_queue *queue) {
    free_staging(queue, queue->staging);
    queue->staging = NULL;
}

static struct mk_staging *take_staging(mk_queue *queue, size_t size, mk_error *error) {
    struct mk_staging *staging = queue->staging;
    queue->staging = NULL;
    if (staging && staging->size >= size) return staging;
    free_staging(queue, staging);
    staging = mk_allocate(sizeof *staging, error);
    if (!staging) return NULL;
    for (staging->size = SMALLEST_PINNED; staging->size < size;) staging->size *= 2;
    if (queue->device->backend->pin(queue->stream, staging->size, &staging->pinned, error)) return staging;
    mk_free(staging);
    return NULL;
}

static bool submit(mk_mapping *mapping, mk_command command, mk_error *error) {
    command.regions = &mapping->region;
    command.region_count = 1;
    return mk_submit(mapping->region.storage->queue, &command, error);
}

/* Leaves out the gaps along the widest dimension where they outweigh the data, as in one column of a matrix. */
static void skip_gaps(mk_mapping *mapping, const mk_array *array, bool must) {
    int widest = 0;
    size_t pitch = 0;
    for (int i = 0; i < array->rank; i++) {
        if (array->shape[i] == 1 || (size_t)llabs(mapping->strides[i]) <= pitch) continue;
        widest = i;
        pitch = (size_t)llabs(mapping->strides[i]);
    }
    size_t rows = (size_t)array->shape[widest], row_size = mapping->region.size - (rows - 1) * pitch;
    size_t least = must ? row_size + 1 : MK_MAX(2 * row_size, row_size + SMALLEST_SKIPPED_GAP);
    if (pitch < least) return;
    mapping->transfer = (mk_transfer){.row_size = row_size, .rows = rows, .pitch = pitch};
    mapping->strides[widest] = mapping->strides[widest] < 0 ? -(int64_t)row_size : (int64_t)row_size;
}

static bool stage(mk_mapping *mapping, const mk_array *const *views, mk_error *error) {
    mk_transfer *transfer = &mapping->transfer;
    size_t size = transfer->rows * transfer->row_size;
    transfer->is_pinned =
        size >= SMALLEST_PINNED && size <= LARGEST_PINNED && !mapping->region.storage->queue->device->target.is_cpu;
    if (!transfer->is_pinned)
        transfer->host = mk_reallocate(NULL, size, error);
    else if ((mapping->staging = take_staging(mapping->region.storage->queue, size, error)))
        transfer->host = mapping->staging->pinned.host;
    if (!transfer->host) return false;
    return !mapping->region.is_read ||
           submit(mapping, (mk_command){.kind = MK_COMMAND_READ, .views = views, .transfer = transfer}, error);
}

static bool open_mapping(mk_mapping *mapping, const mk_array *array, bool reads, bool writes, mk_error *error) {
    mk_region region = mk_array_region(array, true, writes);
    if (!region.size) return writes || mk_storage_read(array->storage, 0, 0, NULL, error);
    *mapping = (mk_mapping){.region = region, .transfer = {.row_size = region.size, .rows = 1, .pitch = region.size}};
    mk_storage_retain(array->storage)->pins++;
    const mk_queue *queue = array->storage->queue;
    const mk_array *const *views = writes ? NULL : &array; /* a write may take the gaps along */
    for (int i = 0; i < array->rank; i++) mapping->strides[i] = array->strides[i] * (int64_t)array->type->size;

    mk_transfer *transfer = &mapping->transfer;
    mapping->is_in_place = queue->device->target.is_cpu && !queue->context->capture;
    if (!mapping->is_in_place) skip_gaps(mapping, array, queue->context->capture);
    /* What lies between a view's elements goes back with them, so it has to be read first. */
    if (!reads && transfer->rows * transfer->row_size == (size_t)mk_array_count(array) * array->type->size)
        mapping->region.is_read = false;
    /* Host tasks run first, while no staging memory is taken. */
    if (!(queue->context->capture || mk_settle(&mapping->region, views ? array : NULL, error)) ||
        !(array->storage || mk_fail(error, "a host task closed the array")) ||
        !(mapping->is_in_place
              ? submit(mapping, (mk_command){.kind = MK_COMMAND_MAP, .views = views, .mapped = &transfer->host}, error)
              : stage(mapping, views, error))) {
        mk_mapping_close(mapping);
        return false;
    }
    mapping->first = transfer->host;
    for (int i = 0; i < array->rank; i++)
        if (mapping->strides[i] < 0) mapping->first -= (array->shape[i] - 1) * mapping->strides[i];
    return true;
}

bool mk_mapping_open(mk_mapping *mapping, const mk_array *array, bool writes, mk_error *error) {
    return open_mapping(mapping, array, !writes, writes, error);
}

bool mk_mapping_open_to_update(mk_mapping *mapping, const mk_array *array, mk_error *error) {
    return open_mapping(mapping, array, true, true, error);
}

static bool finish(mk_mapping *mapping, bool commits, mk_error *error) {
    mk_storage *storage = mapping->region.storage;
    if (!storage) return true;
    mk_queue *queue = storage->queue;
    mk_transfer *transfer = &mapping->transfer;
    bool ok = true;
    if (mapping->is_in_place) {
        if (transfer->host)
            ok = submit(mapping, (mk_command){.kind = MK_COMMAND_UNMAP, .mapped = &transfer->host}, error);
    } else {
        if (commits) ok = submit(mapping, (mk_command){.kind = MK_COMMAND_WRITE, .transfer = transfer}, error);
        if (mapping->staging) {
            mk_staging_free(queue);
            queue->staging = mapping->staging;
        } else {
            mk_free(transfer->host);
        }
    }
    *mapping = (mk_mapping){0};
    storage->pins--;
    mk_storage_release(storage);
    return ok;
}

bool mk_mapping_commit(mk_mapping *mapping, mk_error *error) {
    return finish(mapping, true, error);
}

void mk_mapping_close(mk_mapping *mapping) {
    mk_error ignored = {0}; /* a device that cannot unmap fails its next command too */
    finish(mapping, false, &ignored);
    mk_error_clear(&ignored);
}

static inline void copy_each(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count,
                             size_t size) {
    for (int64_t i = 0; i < count; i++) memcpy(to + i * to_step, from + i * from_step, size);
}

/* The usual sizes are spelled out so that each copy compiles to one move. */
void mk_copy_row(char *to, int64_t to_step, const char *from, int64_t from_step, int64_t count, size_t size) {
    if (to_step == (int64_t)size && from_step == (int64_t)size) {
        memcpy(to, from, (size_t)count * size);
        return;
    }
    switch (size) {
    case 1: copy_each(to, to_step, from, from_step, count, 1); break;
    case 2: copy_each(to, to_step, from, from_step, count, 2); break;
    case 4: copy_each(to, to_step, from, from_step, count, 4); break;
    case 8: copy_each(to, to_step, from, from_step, count, 8); break;
    default: copy_each(to, to_step, from, from_step, count, size);
    }
}

/* Moves the elements from `dimension` down between the mapping and `packed`, and returns the end of those. */
static char *exchange(const mk_mapping *mapping, const mk_array *array, int dimension, char *mapped, char *packed,
                      bool unpacks) {
    int64_t count = array->shape[dimension], stride = mapping->strides[dimension], size = (int64_t)array->type->size;
    if (dimension < array->rank - 1) {
        for (int64_t i = 0; i < count; i++)
            packed = exchange(mapping, array, dimension + 1, mapped + i * stride, packed, unpacks);
        return packed;
    }
    if (unpacks)
        mk_copy_row(mapped, stride, packed, size, count, (size_t)size);
    else
        mk_copy_row(packed, size, mapped, stride, count, (size_t)size);
    return packed + count * size;
}

void mk_pack_mapped(const mk_mapping *mapping, const mk_array *array, char *packed, bool unpacks) {
    if (mapping->first) exchange(mapping, array, 0, mapping->first, packed, unpacks);
}

static bool transfer_packed(const mk_array *array, char *packed, bool writes, mk_error *error) {
    if (mk_array_is_contiguous(array)) {
        mk_region region = mk_array_region(array, !writes, writes);
        return writes ? mk_storage_write(array->storage, region.offset, region.size, packed, error)
                      : mk_storage_read(array->storage, region.offset, region.size, packed, error);
    }
    mk_mapping mapping = {0};
    if (!mk_mapping_open(&mapping, array, writes, error)) return false;
    mk_pack_mapped(&mapping, array, packed, writes);
    return finish(&mapping, writes, error);
}

bool mk_array_read(const mk_array *array, void *out, mk_error *error) {
    return transfer_packed(array, out, false, error);
}

bool mk_array_write(const mk_array *array, const void *bytes, mk_error *error) {
    return transfer_packed(array, (char *)bytes, true, error);
}
