#include "runtime/foreign.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/backend.h"
#include "runtime/mapping.h"

enum {
    ALIGNMENT = 16, /* that kernels take a buffer to have */
    PART_BYTES = 1 << 20,
};

typedef struct mk_foreign {
    struct mk_foreign *next, **link; /* among its queue's, unless it is a mirror */
    mk_array view;                   /* the first that was wrapped */
    void *space;                     /* the OpenCL buffer, or NULL for memory that has addresses */
    uintptr_t base;                  /* where the storage starts there */
    mk_mapping mirror;               /* `first` is NULL unless the storage is a copy of the host's memory */
    MK_LIST(mk_owner) owners;
} foreign;

/* Where a loan's bytes lie. */
typedef struct {
    void *space;
    uintptr_t first, low, high; /* `high` is past the end */
} extent;

/* Strides that nest are all that is quick to tell from those that overlap. */
static bool check_strides(const mk_array *view, mk_error *error) {
    int64_t span = 1, size;
    for (unsigned done = 0;;) {
        int next = -1;
        for (int i = 0; i < view->rank; i++)
            if (!(done >> i & 1) && view->shape[i] > 1 &&
                (next < 0 || llabs(view->strides[i]) < llabs(view->strides[next])))
                next = i;
        if (next < 0) return true;
        if (llabs(view->strides[next]) < span)
            return mk_fail(error, "the stride of dimension %d may make elements overlap", next + 1);
        if (__builtin_mul_overflow(llabs(view->strides[next]), view->shape[next] - 1, &size) ||
            __builtin_add_overflow(span, size, &span) || __builtin_mul_overflow(span, view->type->size, &size))
            return mk_fail(error, "the strides are too large");
        done |= 1U << next;
    }
}

static bool is_vectorised(const mk_type *type) {
    return type->size <= ALIGNMENT && !(type->size & (type->size - 1));
}

static bool find_extent(extent *e, const mk_array *view, const mk_queue *queue, const mk_loan *loan, mk_error *error) {
    bool is_buffer = loan->is_on_device && !queue->device->target.passes_addresses;
    size_t size = view->type->size, alignment = is_vectorised(view->type) ? size : view->type->alignment;
    *e = (extent){is_buffer ? loan->memory : NULL, .first = (is_buffer ? 0 : (uintptr_t)loan->memory) + loan->offset};
    if (!loan->memory) return mk_fail(error, "the memory is NULL");
    if (e->first % (is_buffer ? size : alignment))
        return mk_fail(error, "an element of %s must be aligned to %zu bytes", view->type->name,
                       is_buffer ? size : alignment);
    e->low = e->first;
    e->high = e->first + size;
    for (int i = 0; i < view->rank; i++)
        *(view->strides[i] < 0 ? &e->low : &e->high) += (uintptr_t)((view->shape[i] - 1) * view->strides[i]) * size;
    return (e->low <= e->first && e->high > e->first) || mk_fail(error, "the strides lead outside the memory");
}

/* The elements' bytes, in a storage that stands for all memory. */
static mk_array as_bytes(const mk_array *view, uintptr_t first) {
    mk_array bytes = *view;
    int64_t size = (int64_t)view->type->size;
    bytes.storage = NULL;
    bytes.type = &mk_uint8;
    bytes.offset = (int64_t)first;
    for (int i = 0; i < view->rank; i++) bytes.strides[i] *= size;
    if (bytes.rank < MK_MAX_RANK) {
        bytes.shape[bytes.rank] = size;
        bytes.strides[bytes.rank++] = 1;
    }
    return bytes;
}

/* Work is ordered by storage, so two must not hold the same element. Sets the one that this view can be a part of. */
static bool find_shared(foreign **shared, const mk_array *view, const mk_queue *queue, const mk_loan *loan,
                        const extent *e, mk_error *error) {
    for (foreign *f = queue->foreign; f; f = f->next) {
        const mk_storage *storage = f->view.storage;
        if (f->space != e->space || e->high <= f->base || f->base + storage->size <= e->low) continue;
        if (f->base <= e->low && e->high <= f->base + storage->size && f->view.type == view->type &&
            (e->first - f->base) % view->type->size == 0 && storage->is_read_only == loan->is_read_only) {
            *shared = f;
            return true;
        }
    }
    for (const foreign *f = queue->foreign; f; f = f->next) {
        mk_array ours = as_bytes(view, e->first),
                 theirs = as_bytes(&f->view, f->base + (uintptr_t)f->view.offset * f->view.type->size);
        if (f->space == e->space && !(loan->is_read_only && f->view.storage->is_read_only) &&
            (f->owners.count > 1 ? f->base < e->high && e->low < f->base + f->view.storage->size
                                 : mk_views_collide(&ours, &theirs)))
            return mk_fail_memory(error, "another array has some of this memory: unwrap that, or take a view of it");
    }
    return true;
}

static bool borrow(foreign *f, mk_array *view, mk_queue *queue, const mk_loan *loan, const extent *e, mk_error *error) {
    f->space = e->space;
    f->base = e->space ? 0 : e->low - (is_vectorised(view->type) ? e->low % ALIGNMENT : 0);
    mk_storage *storage = mk_allocate(sizeof *storage, error);
    if (!storage) return false;
    *storage = (mk_storage){.references = 1, .queue = queue, .buffer = {.address = f->base}, .size = e->high - f->base};
    if (e->space) storage->buffer.handle = e->space;
    const mk_backend *backend = queue->device->backend;
    if (backend->borrow &&
        !backend->borrow(queue->stream, &storage->buffer, storage->size, loan->is_on_device, error)) {
        mk_free(storage);
        return false;
    }
    storage->pins = 1;
    storage->is_shared = true;
    storage->last_command = ++queue->commands; /* the host may have queued work on it */
    mk_context_retain(queue->context)->stats.bytes += storage->size;
    queue->context->foreign_bytes += storage->size;
    view->storage = storage;
    view->offset = (int64_t)((e->first - f->base) / view->type->size);
    f->link = &queue->foreign;
    if ((f->next = queue->foreign)) f->next->link = &f->next;
    queue->foreign = f;
    return true;
}

/* Memory with gaps passes through a buffer that the cache holds: fresh pages would cost more than the transfer. */
static bool copy_in_parts(mk_mapping theirs, mk_array view, char *buffer, bool sends, mk_error *error) {
    if ((size_t)mk_array_count(&view) > MK_MAX(PART_BYTES / view.type->size, 1)) {
        int outer = 0;
        while (view.shape[outer] == 1) outer++;
        mk_array rest = view;
        int64_t half = view.shape[outer] / 2;
        mk_array_slice(&rest, outer, half, view.shape[outer] - half, 1);
        mk_array_slice(&view, outer, 0, half, 1);
        if (!copy_in_parts(theirs, view, buffer, sends, error)) return false;
        theirs.first += half * theirs.strides[outer];
        return copy_in_parts(theirs, rest, buffer, sends, error);
    }
    if (!sends && !mk_array_read(&view, buffer, error)) return false;
    mk_pack_mapped(&theirs, &view, buffer, !sends);
    return !sends || mk_array_write(&view, buffer, error);
}

static bool copy_mirror(const foreign *f, bool sends, mk_error *error) {
    const mk_array *view = &f->view;
    const mk_queue *queue = view->storage->queue;
    bool is_packed = true, ok;
    for (int i = 0; i < view->rank; i++)
        is_packed &= view->shape[i] == 1 || f->mirror.strides[i] == view->strides[i] * (int64_t)view->type->size;
    if (!is_packed) {
        char *buffer = mk_reallocate(NULL, MK_MIN(view->storage->size, MK_MAX(PART_BYTES, view->type->size)), error);
        ok = buffer && copy_in_parts(f->mirror, *view, buffer, sends, error);
        mk_free(buffer);
    } else if (sends) { /* if the host has page-locked its memory, CUDA reads it until the wait */
        ok = mk_array_write(view, f->mirror.first, error) && queue->device->backend->wait(queue->stream, error);
    } else {
        ok = mk_array_read(view, f->mirror.first, error);
    }
    if (ok) view->storage->has_changed = false;
    return ok;
}

static bool mirror(foreign *f, mk_array *view, mk_queue *queue, const mk_loan *loan, mk_error *error) {
    f->mirror.first = (char *)loan->memory + loan->offset;
    for (int i = 0; i < view->rank; i++) f->mirror.strides[i] = view->strides[i] * (int64_t)view->type->size;
    if (!mk_array_new(&f->view, queue, view->type, view->rank, view->shape, error)) return false;
    if (mk_array_count(view) && !copy_mirror(f, true, error)) {
        mk_array_close(&f->view);
        return false;
    }
    *view = f->view;
    return true;
}

bool mk_wrap(mk_array *view, mk_queue *queue, const mk_loan *loan, mk_error *error) {
    size_t size;
    if (!mk_shape_size(view->type, view->rank, view->shape, &size, error)) return false;
    bool is_copied = !size || (!loan->is_on_device && !queue->device->target.is_cpu);
    extent e = {0};
    foreign *f = NULL;
    if (size && !(check_strides(view, error) && find_extent(&e, view, queue, loan, error))) return false;
    if (!is_copied && !find_shared(&f, view, queue, loan, &e, error)) return false;
    if (f) {
        if (!MK_PUSH(&f->owners, error, loan->owner)) return false;
        view->storage = mk_storage_retain(f->view.storage);
        view->offset = (int64_t)((e.first - f->base) / view->type->size);
        return true;
    }
    if (!(f = mk_allocate(sizeof *f, error))) return false;
    if (!MK_PUSH(&f->owners, error, loan->owner) ||
        !(is_copied ? mirror(f, view, queue, loan, error) : borrow(f, view, queue, loan, &e, error))) {
        mk_free(f->owners.items);
        mk_free(f);
        return false;
    }
    f->view = *view;
    view->storage->foreign = f;
    view->storage->is_read_only = loan->is_read_only;
    return true;
}

bool mk_foreign_end(mk_storage *storage) {
    foreign *f = storage->foreign;
    mk_queue *queue = storage->queue;
    const mk_backend *backend = queue->device->backend;
    bool is_own = !f->link;
    if (!is_own) {
        mk_error ignored = {0}; /* a device that fails uses the memory no more */
        if (storage->last_command > queue->finished) backend->wait(queue->stream, &ignored);
        mk_error_clear(&ignored);
        if (backend->return_borrowed) backend->return_borrowed(queue->stream, storage->buffer);
        if ((*f->link = f->next)) f->next->link = f->link;
        queue->context->foreign_bytes -= storage->size;
    }
    for (const mk_owner *owner = f->owners.items; owner < f->owners.items + f->owners.count; owner++)
        if (owner->release) owner->release(owner->data);
    mk_free(f->owners.items);
    mk_free(f);
    storage->foreign = NULL;
    return is_own;
}

/* Mapping it is what makes an OpenCL driver bring the host's memory up to date. */
static bool bring_home(const foreign *f, mk_error *error) {
    mk_storage *storage = f->view.storage;
    mk_mapping mapping = {0};
    if (!mk_settle(&(mk_region){storage, 0, storage->size, true, true}, NULL, error)) return false;
    if (!f->link) return mk_mirror_fetch(&f->view, error);
    bool ok = storage->queue->device->target.is_cpu ? mk_mapping_open(&mapping, &f->view, false, error)
                                                    : mk_queue_wait(storage->queue, error);
    mk_mapping_close(&mapping);
    return ok;
}

bool mk_unwrap(const mk_array *view, mk_error *error) {
    mk_storage *storage = view->storage;
    if (!storage->foreign) return mk_fail(error, "the array is over no memory of the host's");
    if (!bring_home(storage->foreign, error)) return false;
    if (!storage->foreign->link) return mk_foreign_end(storage);
    if (storage->references == 1) return true;
    if (storage->pins > 1 + (storage->ledger != NULL))
        return mk_fail(error, "a recording, a DLPack tensor or an acquired view still uses the memory");
    mk_storage *other = mk_storage_new(storage->queue, storage->size, error);
    if (!other || !mk_storage_copy(other, 0, storage, 0, storage->size, error) ||
        !mk_settle(&(mk_region){other, 0, other->size, true, true}, NULL, error)) {
        mk_storage_release(other);
        return false;
    }
    mk_buffer own = other->buffer;
    other->buffer = storage->buffer;
    other->foreign = storage->foreign;
    storage->buffer = own;
    storage->foreign = NULL;
    storage->is_shared = false;
    storage->pins--;
    storage->queue->context->changed_arrays++;
    mk_storage_release(other);
    return true;
}

char *mk_mirrored_memory(const mk_array *view, int64_t strides[static MK_MAX_RANK]) {
    const foreign *f = view->storage->foreign;
    if (!f || f->link || !mk_is_same_view(view, &f->view)) return NULL;
    memcpy(strides, f->mirror.strides, sizeof f->mirror.strides);
    return f->mirror.first;
}

bool mk_mirror_fetch(const mk_array *view, mk_error *error) {
    const mk_storage *storage = view->storage;
    return !storage->has_changed || !storage->size || copy_mirror(storage->foreign, false, error);
}

bool mk_mirror_send(const mk_array *view, mk_error *error) {
    return !view->storage->size || copy_mirror(view->storage->foreign, true, error);
}
