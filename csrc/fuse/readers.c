#include "fuse/readers.h"

#include <stdlib.h>

#include "fuse/assign.h"

enum {
    SMALL_STORAGE = 1 << 20, /* one copy of it takes less time than the commands for its parts */
    BYTES_PER_READER = 256,  /* copied in the time that passing one takes */
    FEW_READERS = 32,
    BYTES_PER_COMMAND = 1 << 14,
};

static size_t bytes_in(const mk_array *view) {
    return (size_t)mk_array_count(view) * view->type->size;
}

bool mk_is_most_of_storage(const mk_array *view) {
    return bytes_in(view) > view->storage->size / 2;
}

static void move_reader(mk_expression *reader, mk_storage *to) {
    mk_array array = reader->array;
    array.storage = mk_storage_retain(to);
    mk_expression_settle(reader, &array);
}

static bool is_at_risk(const mk_expression *reader, const mk_array *view, uint64_t serial) {
    return !(serial && reader->visit.serial == serial && reader->visit.is_spared) &&
           mk_views_collide(&reader->array, view);
}

/* All of them, since the copy is made anyway. */
static bool move_readers_to_copy(mk_storage *storage, mk_error *error) {
    mk_storage *copy = mk_storage_new(storage->queue, storage->size, error);
    bool ok = copy && mk_storage_copy(copy, 0, storage, 0, storage->size, error);
    while (ok && storage->readers) move_reader(storage->readers, copy);
    mk_storage_release(copy);
    storage->readers_passed = 0;
    return ok;
}

static bool keeps_strides(const mk_expression *reader) {
    return reader->kind == MK_EXPRESSION_WHOLE && reader->op == MK_KEEPS_STRIDES;
}

/* With the gaps, and as aligned as it was. */
static bool copy_as_it_lies(mk_array *copy, const mk_array *view, mk_error *error) {
    enum { ALIGNMENT = 256 };
    mk_region from = mk_array_region(view, true, false);
    size_t lead = from.offset % ALIGNMENT;
    *copy = *view;
    copy->offset -= (int64_t)((from.offset - lead) / view->type->size);
    if (!(copy->storage = mk_storage_new(from.storage->queue, lead + from.size, error))) return false;
    if (mk_storage_copy(copy->storage, lead, from.storage, from.offset, from.size, error)) return true;
    mk_array_close(copy);
    return false;
}

static bool give_own_copy(mk_expression *reader, mk_error *error) {
    mk_array copy;
    if (!(keeps_strides(reader) ? copy_as_it_lies(&copy, &reader->array, error)
                                : mk_array_copy(&copy, &reader->array, reader->queue, error)))
        return false;
    mk_expression_settle(reader, &copy);
    return true;
}

/* What a copy of the reader's own costs, in bytes of a plain copy. */
static size_t cost_alone(const mk_expression *reader) {
    const mk_array *view = &reader->array;
    return (keeps_strides(reader) ? mk_array_region(view, true, false).size : bytes_in(view)) + BYTES_PER_COMMAND;
}

bool mk_spare_view(const mk_array *view, uint64_t serial, bool *detour, mk_error *error) {
    mk_storage *storage = view->storage;
    size_t passed = 0, cost = 0, most = storage->size / 4 + BYTES_PER_COMMAND;
    bool has_large = false;
    for (mk_expression *reader = storage->readers; reader; reader = reader->next) {
        bool is_hit = is_at_risk(reader, view, serial), is_large = is_hit && cost_alone(reader) > most;
        /* Copying runs a traversal of its own, which ends this one's marks. */
        reader->visit.is_spared = !is_hit || is_large;
        passed += !is_hit;
        cost += is_hit && !is_large ? cost_alone(reader) : 0;
        has_large |= is_large;
    }
    /* Small readers part from large ones, which they may long outlive. */
    bool go_alone = cost && cost <= most && (!has_large || storage->size / 2 > BYTES_PER_COMMAND);
    for (mk_expression *reader = storage->readers, *next; go_alone && reader; reader = next) {
        next = reader->next;
        if (!reader->visit.is_spared && !give_own_copy(reader, error)) return false;
    }
    bool needs_all = has_large || cost > most;
    if (needs_all && detour && !mk_storage_is_pinned(storage) &&
        (bytes_in(view) == storage->size || (storage->size > SMALL_STORAGE && mk_is_most_of_storage(view))))
        return *detour = true;
    bool is_crowded = passed > FEW_READERS && (storage->readers_passed += passed) > storage->size / BYTES_PER_READER;
    return !(needs_all || is_crowded) || move_readers_to_copy(storage, error);
}

/* The view's dimensions, forwards, from the widest stride down. */
static mk_array in_memory_order(mk_array view) {
    int order[MK_MAX_RANK] = {0};
    mk_array_squeeze(&view);
    for (int i = 0; i < view.rank; i++) {
        if (view.strides[i] < 0) mk_array_slice(&view, i, view.shape[i] - 1, view.shape[i], -1);
        int place = i;
        for (; place && view.strides[order[place - 1]] < view.strides[i]; place--) order[place] = order[place - 1];
        order[place] = i;
    }
    mk_array_permute(&view, order);
    return view;
}

static bool copy_part(mk_array part, mk_storage *to, mk_error *error) {
    mk_array target = part;
    target.storage = to;
    return mk_array_assign(&target, &part, error);
}

/* What lies before the view, after it, and between its neighbours along each dimension. */
static bool copy_around(const mk_array *given, mk_storage *to, mk_error *error) {
    mk_array view = in_memory_order(*given);
    mk_region region = mk_array_region(&view, true, false);
    size_t end = region.offset + region.size;
    bool ok = mk_storage_copy(to, 0, view.storage, 0, region.offset, error) &&
              mk_storage_copy(to, end, view.storage, end, to->size - end, error);
    int64_t span = 1;
    for (int i = view.rank - 1; ok && i >= 0; span += (view.shape[i] - 1) * view.strides[i], i--) {
        if (view.strides[i] <= span) continue;
        mk_array gaps = view;
        gaps.offset += span;
        gaps.shape[i]--;
        gaps.rank = i + 1;
        if (view.strides[i] - span > 1) {
            gaps.shape[gaps.rank] = view.strides[i] - span;
            gaps.strides[gaps.rank++] = 1;
        }
        ok = copy_part(gaps, to, error);
    }
    return ok;
}

bool mk_take_detour(const mk_array *view, mk_storage *fresh, mk_error *error) {
    mk_storage *storage = view->storage;
    if (bytes_in(view) < storage->size && !copy_around(view, fresh, error)) return false;
    if (!mk_storage_exchange(storage, fresh, error)) return false;
    while (storage->readers) move_reader(storage->readers, fresh);
    return true;
}

bool mk_spare_region(const mk_region *region, bool overwrites, mk_error *error) {
    mk_storage *storage = region->storage;
    if (storage->queue->context->fusion->has_spared_readers) return true;
    const mk_type *type = storage->readers->array.type;
    size_t first = region->offset / type->size, end = (region->offset + region->size + type->size - 1) / type->size;
    mk_array view = {storage, type, 1, (int64_t)first, {(int64_t)(end - first)}, {1}};
    bool detours = false, is_whole = overwrites && region->size == storage->size;
    if (!mk_spare_view(&view, 0, is_whole ? &detours : NULL, error)) return false;
    mk_storage *fresh = detours ? mk_storage_new(storage->queue, storage->size, error) : NULL;
    bool ok = !detours || (fresh && mk_take_detour(&view, fresh, error));
    mk_storage_release(fresh);
    return ok;
}
