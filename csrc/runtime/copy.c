#include "runtime/copy.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/kernel.h"
#include "runtime/mapping.h"

/* These kernels belong to the context, so the references that they take to it are not counted while it lives. */
struct mk_copy_kernel {
    const mk_type *to, *from;
    int rank;
    mk_kernel *kernel;
    struct mk_copy_kernel *next;
};

void mk_copy_kernels_free(mk_context *context) {
    while (context->copy_kernels) {
        struct mk_copy_kernel *own = context->copy_kernels;
        context->copy_kernels = own->next;
        context->references = 2; /* the kernel's, and one that keeps its release from being the last */
        own->kernel->destroy(own->kernel);
        mk_free(own);
    }
}

/* to[i][j]... = from[i][j]..., where the third id counts through all but the last two dimensions. */
static mk_node *build_tree(mk_builder *b, const mk_type *to_type, const mk_type *from_type, int rank) {
    const mk_type *to_view = mk_view_type(b->types, to_type, (size_t)rank, false, b->error);
    const mk_type *from_view = mk_view_type(b->types, from_type, (size_t)rank, true, b->error);
    if (!to_view || !from_view) return NULL;
    mk_node *to = mk_symbol(b, "to", to_view), *from = mk_symbol(b, "from", from_view), *subscripts[MK_MAX_RANK];
    mk_node *outer = mk_leaf(b, MK_GLOBAL_ID, 2);
    for (int i = rank - 1; i >= 0; i--) {
        if (i >= rank - 2) {
            subscripts[i] = mk_leaf(b, MK_GLOBAL_ID, rank - 1 - i);
        } else if (i) {
            mk_node *extent = MK_MAKE_WITH(b, MK_EXTENT, i, to);
            subscripts[i] = MK_MAKE(b, MK_REM, outer, extent);
            outer = MK_MAKE(b, MK_QUOT, outer, extent);
        } else {
            subscripts[i] = outer;
        }
    }
    mk_node *target = to, *value = from;
    for (int i = 0; i < rank; i++) {
        target = MK_MAKE(b, MK_INDEX, target, subscripts[i]);
        value = MK_MAKE(b, MK_INDEX, value, subscripts[i]);
    }
    mk_node *body = MK_MAKE(b, MK_ASSIGN, target, value);
    return mk_function(b, MK_KERNEL, &(mk_attributes){.text = "copy_view", .integer = MK_KERNEL_UNCHECKED},
                       MK_NODES(to, from), body);
}

static mk_kernel *kernel_for(mk_context *context, const mk_type *to, const mk_type *from, int rank, mk_error *error) {
    for (struct mk_copy_kernel *own = context->copy_kernels; own; own = own->next)
        if (own->to == to && own->from == from && own->rank == rank) return own->kernel;
    mk_builder b = {.types = &context->types, .error = error};
    struct mk_copy_kernel *own = mk_allocate(sizeof *own, error);
    mk_node *tree = own ? build_tree(&b, to, from, rank) : NULL;
    mk_kernel *kernel = tree ? mk_generated_kernel(context, tree, error) : NULL;
    mk_builder_release(&b);
    if (!kernel) {
        mk_free(own);
        return NULL;
    }
    *own = (struct mk_copy_kernel){to, from, rank, kernel, context->copy_kernels};
    context->copy_kernels = own;
    context->references--;
    return kernel;
}

/* Gives both views the fewest dimensions that pair the same elements, ordered so that `to` is written forwards. */
static void simplify(mk_array *to, mk_array *from) {
    mk_array_squeeze(to);
    mk_array_squeeze(from);
    int order[MK_MAX_RANK] = {0};
    for (int i = 0; i < to->rank; i++) {
        if (to->strides[i] < 0) {
            mk_array_slice(to, i, to->shape[i] - 1, to->shape[i], -1);
            mk_array_slice(from, i, from->shape[i] - 1, from->shape[i], -1);
        }
        int place = i;
        for (; place && to->strides[order[place - 1]] < to->strides[i]; place--) order[place] = order[place - 1];
        order[place] = i;
    }
    mk_array_permute(to, order);
    mk_array_permute(from, order);
    for (int i = to->rank - 1; i > 0; i--) {
        int64_t inner = to->shape[i];
        if (to->strides[i - 1] != to->strides[i] * inner || from->strides[i - 1] != from->strides[i] * inner) continue;
        to->shape[i] = from->shape[i] = inner * to->shape[i - 1];
        mk_array_select(to, i - 1, 0);
        mk_array_select(from, i - 1, 0);
    }
}

/* Types of one size share a kernel, which also keeps every NaN's bits and needs no float64 on the device. */
static const mk_type *bits_type(mk_types *types, const mk_type *type, mk_error *error) {
    if (type->size > sizeof(uint64_t) * 2 || (type->size & (type->size - 1))) return type;
    return type->size > sizeof(uint64_t) ? mk_vector_type(types, &mk_uint32, 4, error)
                                         : mk_integer_type(type->size, false);
}

static bool launch_copy(mk_array to, mk_array from, mk_error *error) {
    mk_queue *queue = to.storage->queue;
    if (to.type == from.type && !(to.type = from.type = bits_type(&queue->context->types, to.type, error)))
        return false;
    mk_kernel *kernel = kernel_for(queue->context, to.type, from.type, to.rank, error);
    mk_space space = {.rank = MK_MIN(to.rank, 3), .global_size = {1, 1, 1}, .local_size = {1, 1, 1}};
    for (int i = 0; i < to.rank; i++) {
        space.global_size[MK_MIN(i, 2)] *= to.shape[to.rank - 1 - i];
        space.local_size[MK_MIN(i, 2)] = 0;
    }
    return kernel && kernel->launch(kernel, queue, &space, (mk_argument[]){{.array = &to}, {.array = &from}}, error);
}

/* On one queue, between views that share nothing. */
static bool copy_apart(mk_array to, mk_array from, mk_error *error) {
    simplify(&to, &from);
    if (to.type != from.type || !mk_array_is_contiguous(&to) || !mk_array_is_contiguous(&from))
        return launch_copy(to, from, error);
    mk_region target = mk_array_region(&to, false, true), source = mk_array_region(&from, true, false);
    return mk_storage_copy(to.storage, target.offset, from.storage, source.offset, target.size, error);
}

/* Between devices, for one type. */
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

static bool check_assignable(const mk_array *to, const mk_array *from, mk_error *error) {
    if (to->rank != from->rank || memcmp(to->shape, from->shape, (size_t)to->rank * sizeof *to->shape) != 0) {
        mk_text text = {0};
        mk_text_shape(&text, from->rank, from->shape);
        mk_text_add(&text, " elements to a view of ");
        mk_text_shape(&text, to->rank, to->shape);
        mk_fail(error, "cannot assign %s", mk_text_string(&text));
        mk_text_free(&text);
        return false;
    }
    if (to->type == from->type) return true;
    mk_builder b = {.types = &to->storage->queue->context->types, .error = error};
    bool converts = mk_convert(&b, mk_symbol(&b, "element", from->type), to->type);
    mk_builder_release(&b);
    return converts ||
           mk_error_prefix(error, "cannot assign an array of %s to one of %s: ", from->type->name, to->type->name);
}

bool mk_array_assign(const mk_array *to, const mk_array *from, mk_error *error) {
    if (!check_assignable(to, from, error)) return false;
    if (!mk_array_count(to)) return true;
    mk_queue *queue = to->storage->queue;
    bool is_remote = from->storage->queue != queue;
    if (is_remote && to->type == from->type) return copy_through_host(to, from, error);
    if (!is_remote && !mk_arrays_may_overlap(to, from)) return copy_apart(*to, *from, error);
    mk_array held;
    if (!mk_array_copy(&held, from, queue, error)) return false;
    bool ok = copy_apart(*to, held, error);
    mk_array_close(&held);
    return ok;
}

bool mk_array_copy(mk_array *copy, const mk_array *from, mk_queue *queue, mk_error *error) {
    if (!mk_array_new(copy, queue, from->type, from->rank, from->shape, error)) return false;
    if (mk_array_assign(copy, from, error)) return true;
    mk_array_close(copy);
    return false;
}

bool mk_array_fill(const mk_array *array, const void *value, mk_error *error) {
    if (!mk_array_count(array)) return true;
    size_t size = array->type->size;
    mk_array to = *array, repeated = *array;
    memset(repeated.strides, 0, sizeof repeated.strides);
    repeated.offset = 0;
    simplify(&to, &repeated);
    if (mk_array_is_contiguous(&to)) {
        mk_region region = mk_array_region(&to, false, true);
        return mk_storage_fill(to.storage, region.offset, region.size, value, size, error);
    }
    repeated.storage = mk_storage_new(to.storage->queue, size, error);
    bool ok = repeated.storage && mk_storage_write(repeated.storage, 0, size, value, error) &&
              launch_copy(to, repeated, error);
    mk_array_close(&repeated);
    return ok;
}
