#include "fuse/assign.h"

#include <string.h>

#include "fuse/evaluate.h"
#include "runtime/mapping.h"

static bool converts(const mk_type *to, const mk_expression *value, mk_error *error) {
    const mk_type *from = value->array.type;
    if (to == from ||
        (mk_is_scalar(from) && (to->kind == MK_TYPE_FLOAT || (mk_is_integer(to) && from->kind < MK_TYPE_FLOAT))))
        return true;
    mk_builder b = {.types = &value->queue->context->types, .error = error};
    bool ok = mk_convert(&b, mk_symbol(&b, "element", from), to);
    mk_builder_release(&b);
    if (ok) return true;
    mk_error_clear(error);
    return mk_fail(error, "cannot assign an array of %s to one of %s%s", from->name, to->name,
                   !mk_is_scalar(to) || from->kind > MK_TYPE_COMPLEX ? ""
                   : from->kind == MK_TYPE_COMPLEX                   ? ": take its real, imag or abs"
                                                                     : ": convert it with astype");
}

/* As in NumPy, the value may have more dimensions if the first ones have size 1. */
bool mk_check_assignment(const mk_array *target, const mk_expression *value, mk_error *error) {
    const mk_array *from = &value->array;
    bool fits = true;
    for (int i = 0, own = target->rank - from->rank; i < from->rank; i++, own++)
        fits &= from->shape[i] == 1 || (own >= 0 && from->shape[i] == target->shape[own]);
    if (fits) return converts(target->type, value, error);
    mk_text text = {0};
    mk_text_shape(&text, from->rank, from->shape);
    mk_text_add(&text, " elements to a view of ");
    mk_text_shape(&text, target->rank, target->shape);
    mk_fail(error, "cannot assign %s", mk_text_string(&text));
    mk_text_free(&text);
    return false;
}

/* For one type and as many elements. */
static bool copy_through_host(const mk_array *to, const mk_array *from, mk_error *error) {
    if (mk_array_is_contiguous(from)) {
        mk_mapping mapping = {0};
        bool ok = mk_mapping_open(&mapping, from, false, error) && mk_array_write(to, mapping.first, error);
        mk_mapping_close(&mapping);
        return ok;
    }
    void *packed = mk_reallocate(NULL, (size_t)mk_array_count(from) * from->type->size, error);
    bool ok = packed && mk_array_read(from, packed, error) && mk_array_write(to, packed, error);
    mk_free(packed);
    return ok;
}

static bool is_plain_copy(const mk_array *to, const mk_array *from) {
    return to->type == from->type && mk_array_count(to) == mk_array_count(from);
}

/* A recording takes one contiguous range. */
static bool record_copy_across(const mk_array *to, const mk_array *from, mk_error *error) {
    mk_array packed = {0};
    if (!mk_array_is_contiguous(from) && !mk_array_copy(&packed, from, from->storage->queue, error)) return false;
    mk_region target = mk_array_region(to, false, true),
              source = mk_array_region(packed.storage ? &packed : from, true, false);
    bool ok = mk_storage_copy(target.storage, target.offset, source.storage, source.offset, source.size, error);
    mk_array_close(&packed);
    return ok;
}

static bool assign_from_afar(const mk_array *to, const mk_array *from, mk_error *error) {
    bool is_recorded = to->storage->queue->context->capture;
    if (is_plain_copy(to, from) && (!is_recorded || mk_array_is_contiguous(to)))
        return (is_recorded ? record_copy_across : copy_through_host)(to, from, error);
    mk_array near;
    if (!mk_array_copy(&near, from, to->storage->queue, error)) return false;
    bool ok = mk_array_assign(to, &near, error);
    mk_array_close(&near);
    return ok;
}

bool mk_assign(const mk_array *target, mk_expression *value, mk_error *error) {
    if (!value || !mk_check_assignment(target, value, error)) return false;
    if (!mk_array_count(target)) return true;
    const mk_array *from = &value->array;
    if (value->queue != target->storage->queue)
        return mk_evaluate(value, error) && assign_from_afar(target, from, error);
    if (!from->storage || from->storage == target->storage || !is_plain_copy(target, from) ||
        !mk_array_is_contiguous(target) || !mk_array_is_contiguous(from))
        return mk_evaluate_together(&(mk_assignment){target, value}, 1, error);
    mk_region to = mk_array_region(target, false, true);
    return mk_storage_copy(to.storage, to.offset, from->storage, (size_t)from->offset * from->type->size, to.size,
                           error);
}

bool mk_array_assign(const mk_array *to, const mk_array *from, mk_error *error) {
    mk_expression *value = mk_expression_of(from, error);
    bool ok = mk_assign(to, value, error);
    mk_expression_release(value);
    return ok;
}

bool mk_array_copy(mk_array *copy, const mk_array *from, mk_queue *queue, mk_error *error) {
    if (!mk_array_new(copy, queue, from->type, from->rank, from->shape, error)) return false;
    if (mk_array_assign(copy, from, error)) return true;
    mk_array_close(copy);
    return false;
}

bool mk_array_fill(const mk_array *array, const void *value, mk_error *error) {
    size_t size = array->type->size;
    mk_queue *queue = array->storage->queue;
    mk_region region = mk_array_region(array, false, true);
    /* A driver fills with a wide element by many copies, which is quicker than a kernel only while they are short. */
    enum { LONGEST_COPIED = 1 << 20 };
    bool needs_kernel =
        region.size > LONGEST_COPIED && size <= MK_LARGEST_SCALAR && !mk_fill_period(queue, value, size);
    if (region.size == (size_t)mk_array_count(array) * size && !needs_kernel)
        return mk_storage_fill(array->storage, region.offset, region.size, value, size, error);
    mk_array one = {0};
    mk_expression *element = NULL;
    if (size <= MK_LARGEST_SCALAR)
        element = mk_expression_scalar(queue, array->type, value, error);
    else if (mk_array_new(&one, queue, array->type, 1, &(int64_t){1}, error) &&
             mk_storage_write(one.storage, 0, size, value, error))
        element = mk_expression_of(&one, error);
    bool ok = mk_assign(array, element, error);
    mk_expression_release(element);
    mk_array_close(&one);
    return ok;
}
