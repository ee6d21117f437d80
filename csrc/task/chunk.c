/* A replica is a whole storage. Where that would crowd the device, a task gets copies of its views instead, which are
 * made and put back as any other copies are, and have small replicas of their own. */
#include "fuse/assign.h"
#include "fuse/readers.h"
#include "task/order.h"

enum { LARGEST_SHARE = 4 }; /* of a device's memory, for one replica */

bool mk_goes_as_chunk(const mk_task_access *access, const mk_queue *queue) {
    const mk_storage *storage = access->region.storage;
    uint64_t largest = queue->device->largest_allocation;
    if (storage->queue == queue || storage->size <= MK_MIN(largest, queue->device->memory / LARGEST_SHARE))
        return false;
    size_t bytes = (size_t)mk_array_count(access->view) * access->view->type->size;
    return bytes && bytes <= (storage->size > largest ? largest : storage->size / 2);
}

typedef struct {
    mk_array own;
    const mk_array *view, *copy; /* both NULL if the access needs none */
    mk_access_mode mode;
} chunk;

/* One view that is passed twice has one copy. */
static bool open_chunk(chunk *chunks, size_t i, bool is_idle, mk_error *error) {
    chunk *c = &chunks[i];
    for (const chunk *earlier = chunks; earlier < c; earlier++) {
        if (!earlier->view) continue;
        if (mk_is_same_view(earlier->view, c->view))
            c->copy = earlier->copy;
        else if (MK_MAX(earlier->mode, c->mode) != MK_ACCESS_READ && mk_views_collide(earlier->view, c->view))
            return mk_fail(error, "an array too large for the device goes there in parts, so a part that is written "
                                  "cannot overlap another");
    }
    const mk_array *view = c->view;
    if (!c->copy) {
        if (!mk_array_new(&c->own, view->storage->queue, view->type, view->rank, view->shape, error)) return false;
        c->copy = &c->own;
    }
    return (c->mode == MK_ACCESS_OVERWRITE && !is_idle) || mk_array_assign(c->copy, c->view, error);
}

mk_task *mk_submit_in_chunks(mk_tasks *tasks, const mk_task_request *request, const mk_choice *choice,
                             mk_kernel *kernel, const mk_space *space, const mk_argument *arguments, mk_error *error) {
    size_t count = request->access_count, parameters = kernel->parameter_count;
    chunk *chunks = mk_allocate(count * sizeof *chunks + parameters * sizeof *arguments, error);
    if (!chunks) return NULL;
    mk_argument *passed = (mk_argument *)(chunks + count);
    for (size_t k = 0; k < parameters; k++) passed[k] = arguments[k];
    tasks->priority = request->priority;
    bool ok = true;
    for (size_t i = 0; i < count && ok; i++) {
        mk_task_access *access = &request->accesses[i];
        if (!mk_goes_as_chunk(access, choice->queue)) continue;
        chunks[i] = (chunk){.view = access->view, .mode = access->mode};
        const mk_array *copy = open_chunk(chunks, i, mk_space_is_empty(space), error) ? chunks[i].copy : NULL;
        if (!(ok = copy)) break;
        for (size_t k = 0; k < parameters; k++)
            if (mk_takes_array(&kernel->parameters[k]) && passed[k].array == access->view) passed[k].array = copy;
        *access = mk_access_to(copy, access->mode);
    }
    mk_task *task = ok ? mk_submit_whole(tasks, request, choice, kernel, space, passed, error) : NULL;
    tasks->priority = request->priority;
    for (chunk *c = chunks; task && ok && c < chunks + count; c++)
        ok = !c->view || c->mode == MK_ACCESS_READ || mk_array_assign(c->view, c->copy, error);
    /* A second attempt would run the kernel again. */
    if (task && !ok) error->status = MK_FAILED;
    for (chunk *c = chunks; c < chunks + count; c++) mk_array_close(&c->own);
    mk_free(chunks);
    return mk_end_submission(tasks, task, task && ok);
}
