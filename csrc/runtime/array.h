/* An array is a strided view of a storage. The struct is a plain value: whoever keeps one holds a reference to the
 * storage, and the functions that derive views take none. Dimensions and indices count from 0 here. */
#ifndef MK_RUNTIME_ARRAY_H
#define MK_RUNTIME_ARRAY_H

#include "base/text.h"
#include "runtime/submit.h"

typedef struct mk_array {
    mk_storage *storage;                              /* NULL once closed */
    const mk_type *type;                              /* of an element */
    int rank;                                         /* 1 to MK_MAX_RANK */
    int64_t offset;                                   /* of element [0]...[0]; this and the strides count elements */
    int64_t shape[MK_MAX_RANK], strides[MK_MAX_RANK]; /* a stride may be negative */
} mk_array;

static inline int64_t mk_array_count(const mk_array *array) {
    int64_t count = 1;
    for (int i = 0; i < array->rank; i++) count *= array->shape[i];
    return count;
}

/* Whether the elements lie row by row with no gaps. */
static inline bool mk_array_is_contiguous(const mk_array *array) {
    int64_t count = 1;
    bool is_packed = true;
    for (int i = array->rank - 1; i >= 0; i--) {
        is_packed &= array->shape[i] == 1 || array->strides[i] == count;
        count *= array->shape[i];
    }
    return is_packed || !count;
}

/* The bytes from the view's lowest element to the end of its highest. */
static inline mk_region mk_array_region(const mk_array *array, bool is_read, bool is_written) {
    int64_t lowest = array->offset, highest = array->offset;
    for (int i = 0; i < array->rank; i++) {
        if (!array->shape[i]) return (mk_region){array->storage, 0, 0, is_read, is_written};
        *(array->strides[i] < 0 ? &lowest : &highest) += (array->shape[i] - 1) * array->strides[i];
    }
    size_t size = array->type->size;
    return (mk_region){array->storage, (size_t)lowest * size, (size_t)(highest - lowest + 1) * size, is_read,
                       is_written};
}

static inline bool mk_is_same_view(const mk_array *a, const mk_array *b) {
    bool is_same = a->storage == b->storage && a->type == b->type && a->offset == b->offset && a->rank == b->rank;
    for (int i = 0; i < a->rank && is_same; i++) is_same = a->shape[i] == b->shape[i] && a->strides[i] == b->strides[i];
    return is_same;
}

/* False only if they surely share no element. */
static inline bool mk_arrays_may_overlap(const mk_array *a, const mk_array *b) {
    if (a->storage != b->storage) return false;
    mk_region first = mk_array_region(a, false, false), second = mk_array_region(b, false, false);
    return first.offset < second.offset + second.size && second.offset < first.offset + first.size;
}
/* The same, but it sees that views interleave, as a matrix's columns do. */
bool mk_views_collide(const mk_array *a, const mk_array *b);

/* The bytes that a shape holds. Fails where its strides would wrap, even if it is empty. */
bool mk_shape_size(const mk_type *type, int rank, const int64_t *shape, size_t *size, mk_error *error);
/* A contiguous array on a new storage, with undefined contents. `array` is untouched by a failure. */
bool mk_array_new(mk_array *array, mk_queue *queue, const mk_type *type, int rank, const int64_t *shape,
                  mk_error *error);
/* The same view, for the caller to close. A host task that runs during a read may close the original. */
static inline mk_array mk_array_hold(const mk_array *array) {
    mk_storage_retain(array->storage);
    return *array;
}
/* Releases the storage, if the array still has one. */
void mk_array_close(mk_array *array);

/* These change a view in place, and trust their arguments. */
void mk_array_pack_strides(mk_array *array);
void mk_array_slice(mk_array *array, int dimension, int64_t first, int64_t count, int64_t step);
/* Drops the dimension. The rank may reach 0, which leaves `offset` naming one element. */
void mk_array_select(mk_array *array, int dimension, int64_t index);
void mk_array_permute(mk_array *array, const int *order);
/* Drops the dimensions of size 1, but never the last one left. */
void mk_array_squeeze(mk_array *array);
/* To a shape of as many elements. False, with nothing changed, if no strides can express it. */
bool mk_array_reshape(mk_array *array, int rank, const int64_t *shape);

/* "2x3" */
void mk_text_shape(mk_text *text, int rank, const int64_t *shape);

/* window.c: one element, at an offset in elements from the storage's start. Neighbours share one transfer. */
bool mk_array_get(const mk_array *array, int64_t offset, void *out, mk_error *error);
bool mk_array_set(const mk_array *array, int64_t offset, const void *value, mk_error *error);

#endif
