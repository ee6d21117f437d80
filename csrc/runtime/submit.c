#include "runtime/submit.h"

#include <inttypes.h>
#include <string.h>

#include "runtime/backend.h"
#include "runtime/fault.h"
#include "runtime/interrupt.h"
#include "runtime/profile.h"
#include "runtime/window.h"

static void log_launch(const mk_queue *queue, const mk_launch *launch, double seconds) {
    const int64_t *groups = launch->groups, *local = launch->local_size;
    mk_log(queue->context,
           "launch %s on %s: %" PRId64 "x%" PRId64 "x%" PRId64 " groups of %" PRId64 "x%" PRId64 "x%" PRId64
           ", %.1f us",
           launch->name, queue->device->selector, groups[0], groups[1], groups[2], local[0], local[1], local[2],
           seconds * 1e6);
}

static bool run_logged(mk_queue *queue, const mk_command *command, mk_error *error) {
    const mk_backend *backend = queue->device->backend;
    if (command->kind == MK_COMMAND_CALL)
        mk_log(queue->context, "call %s on %s", command->call->name, queue->device->selector);
    if (command->kind != MK_COMMAND_LAUNCH) return mk_run_command(backend, queue->stream, command, error);
    mk_span span = {0};
    double seconds;
    bool ok = mk_span_run(&span, queue, command, error) && mk_span_end(&span, queue, NULL, &seconds, NULL, error);
    if (ok) log_launch(queue, command->launch, seconds);
    return ok;
}

static bool shows_results(const mk_command *command) {
    return (command->kind == MK_COMMAND_READ || command->kind == MK_COMMAND_MAP) && !command->regions->is_written &&
           !command->regions->storage->is_internal;
}

static bool note_write(const mk_region *region, mk_error *error) {
    region->storage->has_changed = true;
    return !region->storage->is_read_only || mk_fail(error, "the application has lent this array only to be read");
}

static bool prepare_writes(const mk_command *command, mk_error *error) {
    if (command->kind == MK_COMMAND_UNMAP) return true;
    for (const mk_region *region = command->regions; region < command->regions + command->region_count; region++) {
        if (!region->is_written) continue;
        bool has_gaps = mk_is_launch(command) || (command->kind == MK_COMMAND_WRITE && command->transfer->rows > 1);
        if (!note_write(region, error) ||
            (!command->has_spared_readers && !mk_spare_readers(region, !region->is_read && !has_gaps, error)))
            return false;
    }
    return true;
}

bool mk_announce(const mk_region *region, mk_error *error) {
    mk_queue *queue = region->storage->queue;
    return (!region->is_written || (note_write(region, error) && mk_spare_readers(region, false, error))) &&
           (!queue->windows ||
            mk_windows_settle(queue, &(mk_command){MK_COMMAND_LAUNCH, .regions = region, .region_count = 1}, error));
}

static bool is_on_host(const mk_command *command) {
    return command->kind >= MK_COMMAND_READ;
}

static bool run(mk_queue *queue, const mk_command *command, mk_error *error) {
    mk_context *context = queue->context;
    if (!(context->profile ? mk_profile_run(context->profile, queue, command, error)
          : context->log   ? run_logged(queue, command, error)
                           : mk_run_command(queue->device->backend, queue->stream, command, error)))
        return false;
    context->stats.launches += mk_is_launch(command);
    return !shows_results(command) || mk_fault_collect(queue, error);
}

/* A write that has to wait its turn goes to a storage of its own at once, and is copied from there. */
static bool write_later(mk_queue *queue, const mk_command *command, mk_error *error) {
    const mk_region *region = command->regions;
    const mk_transfer *transfer = command->transfer;
    if (!region->size) return true;
    size_t size = transfer->row_size;
    mk_capture *capture = mk_swap_capture(queue->context, NULL);
    mk_storage *held = mk_storage_new(queue, transfer->rows * size, error);
    bool ok = held && mk_storage_write(held, 0, held->size, transfer->host, error);
    mk_swap_capture(queue->context, capture);
    for (size_t row = 0; ok && row < transfer->rows; row++) {
        mk_region ends[] = {{region->storage, region->offset + row * transfer->pitch, size, false, true},
                            {held, row * size, size, true, false}};
        ok = mk_submit(queue, &(mk_command){MK_COMMAND_COPY, ends, MK_COUNT(ends), .has_spared_readers = true}, error);
    }
    mk_storage_release(held);
    return ok;
}

/* For a command that is captured, or that has a storage in common with tasks. */
static bool divert(mk_queue *queue, const mk_command *command, bool *is_taken, mk_error *error) {
    mk_context *context = queue->context;
    const mk_region *region = command->regions;
    if (command->kind == MK_COMMAND_UNMAP || (command->kind != MK_COMMAND_LAUNCH && region->storage->is_fault_record))
        return true;
    if (!is_on_host(command))
        return context->capture ? (*is_taken = context->capture->take(context->capture, queue, command, error))
                                : context->task_hooks->route(queue, command, is_taken, error);
    if (command->kind == MK_COMMAND_WRITE && (context->capture || !context->task_hooks->is_settled(region)))
        return *is_taken = write_later(queue, command, error);
    return mk_refuse_in_capture(context, "reading a result", error) &&
           mk_settle(region, command->views ? *command->views : NULL, error);
}

static bool has_ledger(const mk_command *command) {
    for (size_t i = 0; i < command->region_count; i++)
        if (command->regions[i].storage->ledger) return true;
    return false;
}

bool mk_submit(mk_queue *queue, const mk_command *command, mk_error *error) {
    const mk_context *context = queue->context;
    if (!context->capture || !context->capture->is_prepared) {
        if (!prepare_writes(command, error)) return false;
        if (queue->windows && !mk_windows_settle(queue, command, error)) return false;
    }
    if (context->capture || has_ledger(command)) {
        bool is_taken = false;
        if (!divert(queue, command, &is_taken, error)) return false;
        if (is_taken) return true;
    }
    if (context->interruption && !mk_poll_before(queue, command, error)) return false;
    queue->commands++;
    for (size_t i = 0; i < command->region_count; i++) mk_stamp(&command->regions[i], queue->commands);
    return run(queue, command, error);
}

static bool transfer(mk_storage *storage, size_t offset, size_t size, void *host, bool writes, mk_error *error) {
    mk_command command = {.kind = writes ? MK_COMMAND_WRITE : MK_COMMAND_READ,
                          .regions = &(mk_region){storage, offset, size, !writes, writes},
                          .region_count = 1,
                          .transfer = &(mk_transfer){.host = host, .row_size = size, .rows = 1, .pitch = size}};
    bool ok = mk_submit(mk_storage_retain(storage)->queue, &command, error);
    mk_storage_release(storage);
    return ok;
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

size_t mk_fill_period(const mk_queue *queue, const void *pattern, size_t size) {
    for (size_t period = 1; period <= queue->device->backend->largest_pattern; period *= 2)
        if (size % period == 0 && memcmp(pattern, (const char *)pattern + period, size - period) == 0) return period;
    return 0;
}

bool mk_storage_fill(mk_storage *storage, size_t offset, size_t size, const void *pattern, size_t pattern_size,
                     mk_error *error) {
    if (!size) return true;
    size_t period = mk_fill_period(storage->queue, pattern, pattern_size);
    if (!period || offset % period) return fill_by_doubling(storage, offset, size, pattern, pattern_size, error);
    mk_command command = {.kind = MK_COMMAND_FILL,
                          .regions = &(mk_region){storage, offset, size, false, true},
                          .region_count = 1,
                          .pattern = {pattern, period}};
    return mk_submit(storage->queue, &command, error);
}
