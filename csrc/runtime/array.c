#include "runtime/array.h"

#include <stdlib.h>
#include <string.h>

void mk_array_pack_strides(mk_array *array) {
    int64_t stride = 1;
    for (int i = array->rank - 1; i >= 0; i--) {
        array->strides[i] = stride;
        stride *= MK_MAX(array->shape[i], 1);
    }
}

bool mk_shape_size(const mk_type *type, int rank, const int64_t *shape, size_t *size, mk_error *error) {
    int64_t product = (int64_t)type->size;
    bool is_empty = false, wraps = false;
    for (int i = 0; i < rank; i++) {
        is_empty |= !shape[i];
        wraps |= __builtin_mul_overflow(product, MK_MAX(shape[i], 1), &product);
    }
    *size = is_empty ? 0 : (size_t)product;
    if (!wraps) return true;
    mk_text text = {0};
    mk_text_shape(&text, rank, shape);
    mk_fail(error, "the shape %s is too large for any array of %s", mk_text_string(&text), type->name);
    mk_text_free(&text);
    return false;
}

bool mk_array_new(mk_array *array, mk_queue *queue, const mk_type *type, int rank, const int64_t *shape,
                  mk_error *error) {
    size_t size;
    if (!mk_shape_size(type, rank, shape, &size, error)) return false;
    mk_array made = {.storage = mk_storage_new(queue, size, error), .type = type, .rank = rank};
    if (!made.storage) return false;
    memcpy(made.shape, shape, (size_t)rank * sizeof *shape);
    mk_array_pack_strides(&made);
    *array = made;
    return true;
}

void mk_array_close(mk_array *array) {
    if (array->storage) array->storage->queue->context->changed_arrays++;
    mk_storage *storage = array->storage;
    array->storage = NULL;
    mk_storage_release(storage);
}

/* An empty view keeps the offset it had, and a step that is never taken is ignored, so neither can wrap. */
void mk_array_slice(mk_array *array, int dimension, int64_t first, int64_t count, int64_t step) {
    array->shape[dimension] = count;
    if (mk_array_count(array)) array->offset += first * array->strides[dimension];
    if (count > 1) array->strides[dimension] *= step;
}

void mk_array_select(mk_array *array, int dimension, int64_t index) {
    mk_array_slice(array, dimension, index, 1, 1);
    array->rank--;
    for (int i = dimension; i < array->rank; i++) {
        array->shape[i] = array->shape[i + 1];
        array->strides[i] = array->strides[i + 1];
    }
}

void mk_array_permute(mk_array *array, const int *order) {
    mk_array old = *array;
    for (int i = 0; i < array->rank; i++) {
        array->shape[i] = old.shape[order[i]];
        array->strides[i] = old.strides[order[i]];
    }
}

void mk_array_squeeze(mk_array *array) {
    for (int i = array->rank - 1; i >= 0; i--)
        if (array->shape[i] == 1 && array->rank > 1) mk_array_select(array, i, 0);
}

/* From the last dimension back, each run of old dimensions that steps evenly must be used up by whole new ones. */
static bool restride(mk_array *array, mk_array old) {
    mk_array_squeeze(&old);
    int next = old.rank - 1;
    int64_t left = 1, stride = 1; /* of the run in use: its elements not yet covered, and their step */
    for (int i = array->rank - 1; i >= 0; i--) {
        for (; left % array->shape[i]; left *= old.shape[next--]) {
            if (left == 1) stride = old.strides[next];
            if (old.strides[next] != stride * left) return false;
        }
        array->strides[i] = stride;
        stride *= array->shape[i];
        left /= array->shape[i];
    }
    return true;
}

bool mk_array_reshape(mk_array *array, int rank, const int64_t *shape) {
    mk_array view = {.storage = array->storage, .type = array->type, .rank = rank, .offset = array->offset};
    memcpy(view.shape, shape, (size_t)rank * sizeof *shape);
    if (mk_array_is_contiguous(array))
        mk_array_pack_strides(&view);
    else if (!restride(&view, *array))
        return false;
    *array = view;
    return true;
}

void mk_text_shape(mk_text *text, int rank, const int64_t *shape) {
    for (int i = 0; i < rank; i++) {
        if (i) mk_text_char(text, 'x');
        mk_text_integer(text, shape[i]);
    }
}

/* The elements' offsets modulo a period lie in [*first, *first + result). */
static int64_t footprint(const mk_array *view, int64_t period, int64_t *first) {
    int64_t length = 1;
    *first = view->offset;
    for (int i = 0; i < view->rank; i++) {
        if (view->strides[i] % period == 0) continue;
        length += (view->shape[i] - 1) * llabs(view->strides[i]);
        if (view->strides[i] < 0) *first += (view->shape[i] - 1) * view->strides[i];
    }
    return length;
}

bool mk_views_collide(const mk_array *a, const mk_array *b) {
    if (!mk_arrays_may_overlap(a, b)) return false;
    for (int i = 0; i < a->rank && a->type == b->type; i++) {
        int64_t period = llabs(a->strides[i]), a_first, b_first;
        if (period < 2) continue;
        int64_t a_length = footprint(a, period, &a_first), b_length = footprint(b, period, &b_first);
        int64_t distance = ((b_first - a_first) % period + period) % period;
        if (distance >= a_length && distance + b_length <= period) return false;
    }
    return true;
}
