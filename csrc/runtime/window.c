/* A window covers one aligned page of a storage. Reading loads the page. Writing does not, since that would wait for
 * the device: a window that is not loaded gathers one run of adjacent writes. */
#include "runtime/window.h"

#include <string.h>

#include "runtime/array.h"
#include "runtime/fault.h"

enum { PAGE = 1 << 14, WINDOW_COUNT = 8 };

typedef struct {
    mk_storage *storage; /* NULL when unused; not retained */
    size_t start;
    size_t dirty_begin, dirty_end; /* within the page: written here and not yet on the device */
    bool is_loaded;
} window;

struct mk_windows {
    unsigned used; /* a bit for each window that has a storage */
    int next_victim;
    window windows[WINDOW_COUNT];
    char pages[WINDOW_COUNT][PAGE];
};

static void drop(struct mk_windows *all, int slot) {
    all->windows[slot] = (window){0};
    all->used &= ~(1U << slot);
}

/* The window is out of use during its own write, which therefore does not settle it again. */
static bool flush(struct mk_windows *all, int slot, mk_error *error) {
    window own = all->windows[slot];
    if (own.dirty_begin == own.dirty_end) return true;
    drop(all, slot);
    size_t size = own.dirty_end - own.dirty_begin;
    mk_command command = {.kind = MK_COMMAND_WRITE,
                          .regions = &(mk_region){own.storage, own.start + own.dirty_begin, size, false, true},
                          .region_count = 1,
                          .has_spared_readers = true, /* those that came since are to see it */
                          .transfer = &(mk_transfer){all->pages[slot] + own.dirty_begin, size, 1, size, false}};
    bool ok = mk_submit(own.storage->queue, &command, error);
    if (ok) own.dirty_begin = own.dirty_end = 0;
    all->windows[slot] = own;
    all->used |= 1U << slot;
    return ok;
}

static bool evict(struct mk_windows *all, int slot, mk_error *error) {
    if (!flush(all, slot, error)) return false;
    drop(all, slot);
    return true;
}

/* Pointer arithmetic can take a kernel outside its view, so a launch counts as touching the whole storage. */
static bool touches(const mk_command *command, const mk_region *region, const window *own) {
    if (region->storage != own->storage) return false;
    return command->kind == MK_COMMAND_LAUNCH ||
           (region->offset < own->start + PAGE && own->start < region->offset + region->size);
}

bool mk_windows_settle(mk_queue *queue, const mk_command *command, mk_error *error) {
    struct mk_windows *all = queue->windows;
    for (unsigned rest = all->used; rest; rest &= rest - 1) {
        int slot = __builtin_ctz(rest);
        for (size_t i = 0; i < command->region_count && all->windows[slot].storage; i++) {
            const mk_region *region = &command->regions[i];
            if (!touches(command, region, &all->windows[slot])) continue;
            if (!(region->is_written ? evict(all, slot, error) : flush(all, slot, error))) return false;
        }
    }
    return true;
}

bool mk_windows_clear(mk_context *context, mk_error *error) {
    for (mk_queue *queue = context->queues; queue; queue = queue->next)
        while (queue->windows && queue->windows->used)
            if (!evict(queue->windows, __builtin_ctz(queue->windows->used), error)) return false;
    return true;
}

void mk_windows_forget(const mk_storage *storage) {
    struct mk_windows *all = storage->queue->windows;
    for (unsigned rest = all ? all->used : 0; rest; rest &= rest - 1)
        if (all->windows[__builtin_ctz(rest)].storage == storage) drop(all, __builtin_ctz(rest));
}

void mk_windows_free(mk_queue *queue) {
    mk_free(queue->windows);
    queue->windows = NULL;
}

/* The window on this page, which is made if there is none; -1 on failure. */
static int claim(mk_storage *storage, size_t start, mk_error *error) {
    mk_queue *queue = storage->queue;
    if (!queue->windows && !(queue->windows = mk_allocate(sizeof *queue->windows, error))) return -1;
    struct mk_windows *all = queue->windows;
    for (int slot = 0; slot < WINDOW_COUNT; slot++)
        if (all->windows[slot].storage == storage && all->windows[slot].start == start) return slot;
    int slot = __builtin_ctz(~all->used);
    if (slot == WINDOW_COUNT) {
        slot = all->next_victim;
        all->next_victim = (slot + 1) % WINDOW_COUNT;
        if (!evict(all, slot, error)) return -1;
    }
    all->windows[slot] = (window){.storage = storage, .start = start};
    all->used |= 1U << slot;
    return slot;
}

static bool read_piece(mk_storage *storage, size_t at, size_t size, char *out, mk_error *error) {
    size_t start = at - at % PAGE;
    int slot = claim(storage, start, error);
    if (slot < 0) return false;
    struct mk_windows *all = storage->queue->windows;
    if (!all->windows[slot].is_loaded) {
        if (!mk_storage_read(storage, start, MK_MIN(storage->size - start, PAGE), all->pages[slot], error))
            return false;
        all->windows[slot].is_loaded = true;
    }
    memcpy(out, all->pages[slot] + at % PAGE, size);
    return true;
}

static bool write_piece(mk_storage *storage, size_t at, size_t size, const char *bytes, mk_error *error) {
    size_t begin = at % PAGE, end = begin + size;
    int slot = claim(storage, at - begin, error);
    if (slot < 0) return false;
    struct mk_windows *all = storage->queue->windows;
    window *own = &all->windows[slot];
    bool leaves_gap = begin > own->dirty_end || end < own->dirty_begin;
    if (leaves_gap && !own->is_loaded && !flush(all, slot, error)) return false;
    own->dirty_begin = own->dirty_begin == own->dirty_end ? begin : MK_MIN(own->dirty_begin, begin);
    own->dirty_end = MK_MAX(own->dirty_end, end);
    memcpy(all->pages[slot] + begin, bytes, size);
    return true;
}

/* Loading a page must not wait for tasks that write its other elements. */
static bool awaits_tasks(mk_storage *storage, size_t at, size_t size) {
    size_t start = at - at % PAGE, end = MK_MIN(mk_round_up(at + size, PAGE), storage->size);
    return storage->ledger &&
           !storage->queue->context->task_hooks->is_settled(&(mk_region){storage, start, end - start, true, false});
}

/* An element may lie across pages. */
static bool access_element(const mk_array *array, int64_t offset, char *host, bool writes, mk_error *error) {
    size_t at = (size_t)offset * array->type->size;
    if (array->storage->queue->context->capture || array->storage->is_shared || (writes && array->storage->foreign) ||
        (!writes && awaits_tasks(array->storage, at, array->type->size)))
        return writes ? mk_storage_write(array->storage, at, array->type->size, host, error)
                      : mk_storage_read(array->storage, at, array->type->size, host, error);
    for (size_t left = array->type->size; left;) {
        size_t size = MK_MIN(left, PAGE - at % PAGE);
        if (!(writes ? write_piece(array->storage, at, size, host, error)
                     : read_piece(array->storage, at, size, host, error)))
            return false;
        at += size;
        host += size;
        left -= size;
    }
    return true;
}

bool mk_array_get(const mk_array *array, int64_t offset, void *out, mk_error *error) {
    mk_queue *queue = array->storage->queue;
    return access_element(array, offset, out, false, error) && mk_fault_collect(queue, error);
}

bool mk_array_set(const mk_array *array, int64_t offset, const void *value, mk_error *error) {
    mk_region region = {array->storage, (size_t)offset * array->type->size, array->type->size, false, true};
    return mk_spare_readers(&region, false, error) && access_element(array, offset, (char *)value, true, error);
}
