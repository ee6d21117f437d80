/* A box goes between two devices through the lane's staging memory, a few megabytes at a time. */
#include "task/lane.h"

enum { STAGING_BYTES = 4 << 20 };

static const mk_device *own_device(const mk_lane *lane) {
    return lane->crew->queue->device;
}

static bool open_staging(mk_lane *lane, mk_error *error) {
    const mk_device *device = own_device(lane);
    if (lane->staging.host) return true;
    if (device->target.is_cpu) return (lane->staging.host = mk_reallocate(NULL, STAGING_BYTES, error));
    void *stream = mk_lane_stream(lane, device, error);
    if (stream && device->backend->pin(stream, STAGING_BYTES, &lane->staging, error)) return true;
    lane->staging.host = NULL;
    return false;
}

void mk_free_staging(mk_lane *lane) {
    const mk_device *device = own_device(lane);
    if (device->target.is_cpu)
        mk_free(lane->staging.host);
    else if (lane->staging.host)
        device->backend->unpin(mk_lane_stream(lane, device, NULL), lane->staging);
}

static bool transfer(mk_lane *lane, mk_storage *storage, size_t offset, mk_transfer rows, bool writes,
                     mk_error *error) {
    const mk_device *device = storage->queue->device;
    void *stream = mk_lane_stream(lane, device, error);
    rows.is_pinned = device == own_device(lane) && !device->target.is_cpu;
    mk_region region = {storage, offset, (rows.rows - 1) * rows.pitch + rows.row_size, !writes, writes};
    mk_command command = {writes ? MK_COMMAND_WRITE : MK_COMMAND_READ, &region, 1, .transfer = &rows};
    return stream && device->backend->move(stream, &command, error);
}

static bool move_rows(mk_lane *lane, const mk_move *move, size_t offset, size_t row_size, size_t rows, size_t pitch,
                      mk_error *error) {
    size_t width = MK_MIN(row_size, STAGING_BYTES), height = STAGING_BYTES / MK_MAX(width, 1);
    for (size_t row = 0; row < rows; row += height) {
        for (size_t column = 0; column < row_size; column += width) {
            mk_transfer part = {lane->staging.host, MK_MIN(width, row_size - column), MK_MIN(height, rows - row), pitch,
                                false};
            size_t at = offset + row * pitch + column;
            if (!transfer(lane, move->from, at, part, false, error) || !transfer(lane, move->to, at, part, true, error))
                return false;
        }
    }
    return true;
}

static bool move_level(mk_lane *lane, const mk_move *move, int level, size_t offset, mk_error *error) {
    const mk_box *box = &move->box;
    size_t pitch = (size_t)move->grid.pitches[level], count = (size_t)(box->high[level] - box->low[level]);
    offset += (size_t)box->low[level] * pitch;
    if (mk_box_is_full_from(box, &move->grid, level + 1))
        return move_rows(lane, move, offset, count * pitch, 1, count * pitch, error);
    if (mk_box_is_full_from(box, &move->grid, level + 2)) {
        size_t inner = (size_t)move->grid.pitches[level + 1];
        return move_rows(lane, move, offset + (size_t)box->low[level + 1] * inner,
                         (size_t)(box->high[level + 1] - box->low[level + 1]) * inner, count, pitch, error);
    }
    for (size_t i = 0; i < count; i++)
        if (!move_level(lane, move, level + 1, offset + i * pitch, error)) return false;
    return true;
}

bool mk_perform_moves(mk_lane *lane, const mk_move *moves, mk_error *error) {
    for (const mk_move *move = moves; move; move = move->next) {
        const mk_device *target = move->to->queue->device;
        if (!open_staging(lane, error) || !move_level(lane, move, 0, 0, error) ||
            !target->backend->wait(mk_lane_stream(lane, target, error), error))
            return mk_error_prefix(error, "moving an array to %s: ", target->selector);
    }
    return true;
}
