#include "runtime/submit.h"

#include <inttypes.h>
#include <string.h>

#include "runtime/backend.h"
#include "runtime/event.h"
#include "runtime/fault.h"
#include "runtime/window.h"

static void log_launch(const mk_queue *queue, const mk_launch *launch, double seconds) {
    const int64_t *groups = launch->groups, *local = launch->local_size;
    mk_log(queue->context,
           "launch %s on %s: %" PRId64 "x%" PRId64 "x%" PRId64 " groups of %" PRId64 "x%" PRId64 "x%" PRId64
           ", %.1f us",
           launch->name, queue->device->selector, groups[0], groups[1], groups[2], local[0], local[1], local[2],
           seconds * 1e6);
}

static bool launch_timed(mk_queue *queue, const mk_launch *launch, mk_error *error) {
    mk_event start = {0}, end = {0};
    double seconds;
    bool ok = mk_event_record(&start, queue, error) && queue->device->backend->launch(queue->stream, launch, error) &&
              mk_event_record(&end, queue, error) && mk_event_since(&end, &start, &seconds, error);
    if (ok) log_launch(queue, launch, seconds);
    mk_event_close(&start);
    mk_event_close(&end);
    return ok;
}

static bool shows_results(const mk_command *command) {
    return (command->kind == MK_COMMAND_READ || command->kind == MK_COMMAND_MAP) && !command->regions->is_written &&
           !command->regions->storage->is_internal;
}

static bool spare_readers(const mk_command *command, mk_error *error) {
    if (command->has_spared_readers || command->kind == MK_COMMAND_UNMAP) return true;
    for (const mk_region *region = command->regions; region < command->regions + command->region_count; region++) {
        bool has_gaps = command->kind == MK_COMMAND_LAUNCH || command->kind == MK_COMMAND_CALL ||
                        (command->kind == MK_COMMAND_WRITE && command->transfer->rows > 1);
        if (region->is_written && !mk_spare_readers(region, !region->is_read && !has_gaps, error)) return false;
    }
    return true;
}

static bool run_call(mk_queue *queue, const mk_library_call *call, mk_error *error) {
    if (!call->run(queue->stream, call->arguments, error)) return false;
    if (queue->context->log) mk_log(queue->context, "call %s on %s", call->name, queue->device->selector);
    queue->context->stats.launches++;
    return true;
}

bool mk_submit(mk_queue *queue, const mk_command *command, mk_error *error) {
    const mk_backend *backend = queue->device->backend;
    if (!spare_readers(command, error)) return false;
    if (queue->windows && !mk_windows_settle(queue, command, error)) return false;
    if (command->kind == MK_COMMAND_CALL) return run_call(queue, command->call, error);
    if (command->kind != MK_COMMAND_LAUNCH) {
        if (command->regions->size && !backend->move(queue->stream, command, error)) return false;
        return !shows_results(command) || mk_fault_collect(queue, error);
    }
    if (!(queue->context->log ? launch_timed(queue, command->launch, error)
                              : backend->launch(queue->stream, command->launch, error)))
        return false;
    queue->context->stats.launches++;
    return true;
}

static bool transfer(mk_storage *storage, size_t offset, size_t size, void *host, bool writes, mk_error *error) {
    mk_command command = {.kind = writes ? MK_COMMAND_WRITE : MK_COMMAND_READ,
                          .regions = &(mk_region){storage, offset, size, !writes, writes},
                          .region_count = 1,
                          .transfer = &(mk_transfer){.host = host, .row_size = size, .rows = 1, .pitch = size}};
    return mk_submit(storage->queue, &command, error);
}

bool mk_storage_read(mk_storage *storage, size_t offset, size_t size, void *out, mk_error *error) {
    return transfer(storage, offset, size, out, false, error);
}

bool mk_storage_write(mk_storage *storage, size_t offset, size_t size, const void *bytes, mk_error *error) {
    return transfer(storage, offset, size, (void *)bytes, true, error);
}

bool mk_storage_copy(mk_storage *to, size_t to_offset, mk_storage *from, size_t from_offset, size_t size,
                     mk_error *error) {
    mk_region regions[] = {{to, to_offset, size, false, true}, {from, from_offset, size, true, false}};
    return mk_submit(to->queue, &(mk_command){.kind = MK_COMMAND_COPY, .regions = regions, .region_count = 2}, error);
}

/* For patterns that no driver takes: writes a few, then keeps doubling them on the device. */
static bool fill_by_doubling(mk_storage *storage, size_t offset, size_t size, const char *pattern, size_t pattern_size,
                             mk_error *error) {
    char seed[1 << 14];
    size_t done = pattern_size;
    if (pattern_size <= sizeof seed) {
        for (done = 0; done + pattern_size <= MK_MIN(size, sizeof seed); done += pattern_size)
            memcpy(seed + done, pattern, pattern_size);
        pattern = seed;
    }
    bool ok = mk_storage_write(storage, offset, done, pattern, error);
    for (; ok && done < size; done *= 2)
        ok = mk_storage_copy(storage, offset + done, storage, offset, MK_MIN(done, size - done), error);
    return ok;
}

bool mk_storage_fill(mk_storage *storage, size_t offset, size_t size, const void *pattern, size_t pattern_size,
                     mk_error *error) {
    if (!size) return true;
    const char *bytes = pattern;
    size_t period = 1, largest = storage->queue->device->backend->largest_pattern;
    while (period <= largest && (pattern_size % period || memcmp(bytes, bytes + period, pattern_size - period) != 0))
        period *= 2;
    if (period > largest || offset % period) return fill_by_doubling(storage, offset, size, bytes, pattern_size, error);
    mk_command command = {.kind = MK_COMMAND_FILL,
                          .regions = &(mk_region){storage, offset, size, false, true},
                          .region_count = 1,
                          .pattern = {pattern, period}};
    return mk_submit(storage->queue, &command, error);
}
