#include "fuse/product.h"

#include <inttypes.h>

#include "fuse/evaluate.h"
#include "fuse/operation.h"

/* Counted from the last dimension, which is 1. A dimension that it lacks has size 1. */
static int64_t size_from_end(const mk_array *array, int place) {
    return place <= array->rank ? array->shape[array->rank - place] : 1;
}

static int64_t depth_of_second(const mk_array *b) {
    return size_from_end(b, MK_MIN(b->rank, 2));
}

MK_COLD static bool refuse_shapes(const mk_array *a, const mk_array *b, mk_error *error) {
    bool has_depth = size_from_end(a, 1) == depth_of_second(b);
    mk_text text = {0};
    mk_text_shape(&text, a->rank, a->shape);
    mk_text_add(&text, has_depth ? " and " : " by ");
    mk_text_shape(&text, b->rank, b->shape);
    if (has_depth)
        mk_fail(error, "matmul: the batches of %s do not broadcast", mk_text_string(&text));
    else
        mk_fail(error, "matmul: cannot multiply %s, since %" PRId64 " is not %" PRId64, mk_text_string(&text),
                size_from_end(a, 1), depth_of_second(b));
    mk_text_free(&text);
    return false;
}

static bool check_factors(const mk_expression *first, const mk_expression *second, mk_error *error) {
    const mk_array *a = &first->array, *b = &second->array;
    if (first->queue != second->queue)
        return mk_fail(error, "matmul: the arrays are on %s and %s; move one with :to(device)",
                       first->queue->device->selector, second->queue->device->selector);
    const mk_type *odd = a->type->kind > MK_TYPE_COMPLEX ? a->type : b->type;
    if (odd->kind > MK_TYPE_COMPLEX) return mk_fail(error, "matmul: expected numbers, got an array of %s", odd->name);
    bool fits = size_from_end(a, 1) == depth_of_second(b);
    for (int place = 3; place <= MK_MIN(a->rank, b->rank); place++) {
        int64_t left = size_from_end(a, place), right = size_from_end(b, place);
        fits &= left == right || left == 1 || right == 1;
    }
    return fits || refuse_shapes(a, b, error);
}

/* A vector becomes a row or a column. */
static mk_expression *as_factor(mk_expression *given, const mk_type *type, bool is_row, mk_error *error) {
    mk_expression *e = given->array.type == type ? mk_expression_retain(given) : mk_expression_cast(given, type, error),
                  *factor = NULL;
    if (e && (e->kind == MK_EXPRESSION_ARRAY || mk_evaluate(e, error))) {
        mk_array matrix = e->array;
        int64_t length = matrix.shape[0];
        if (matrix.rank == 1) mk_array_reshape(&matrix, 2, (int64_t[]){is_row ? 1 : length, is_row ? length : 1});
        if ((factor = mk_expression_whole(&matrix, error))) factor->op = MK_KEEPS_STRIDES;
    }
    mk_expression_release(e);
    return factor;
}

mk_array mk_product_outline(const mk_expression *product) {
    const mk_array *a = &product->operands[0]->array, *b = &product->operands[1]->array;
    mk_array outline = {.type = a->type, .rank = MK_MAX(a->rank, b->rank)};
    for (int place = 1; place <= outline.rank; place++) {
        bool is_second = place == 1 || (place > 2 && size_from_end(a, place) == 1);
        outline.shape[outline.rank - place] = size_from_end(is_second ? b : a, place);
    }
    return outline;
}

static bool give_shape(mk_expression *product, mk_error *error) {
    mk_array outline = mk_product_outline(product), *array = &product->array;
    for (int i = 0; i < outline.rank; i++)
        if (!mk_product_lacks(product, outline.rank - i) || (i == outline.rank - 1 && !array->rank))
            array->shape[array->rank++] = outline.shape[i];
    size_t size;
    return mk_shape_size(array->type, array->rank, array->shape, &size, error);
}

mk_expression *mk_multiply(mk_expression *a, mk_expression *b, mk_error *error) {
    if (!a || !b || !check_factors(a, b, error)) return NULL;
    const mk_type *type = mk_common_type((mk_operand[]){{.expression = a}, {.expression = b}}, 2);
    mk_expression *factors[2] = {as_factor(a, type, true, error)};
    if (factors[0]) factors[1] = as_factor(b, type, false, error);
    mk_expression *e = mk_expression_over(MK_EXPRESSION_PRODUCT, "matmul", type, factors, 2, error);
    mk_expression_release(factors[0]);
    mk_expression_release(factors[1]);
    if (!e) return NULL;
    e->op = (a->array.rank == 1 ? MK_LACKS_ROWS : 0) | (b->array.rank == 1 ? MK_LACKS_COLUMNS : 0);
    if (give_shape(e, error)) return mk_expression_watch_if_small(e);
    mk_expression_release(e);
    return NULL;
}

bool mk_evaluate_products(mk_fusion *fusion, mk_error *error) {
    bool ok = true;
    for (mk_expression *e = fusion ? fusion->made : NULL; e && ok; e = e->next_made)
        ok = !e->references || e->kind != MK_EXPRESSION_PRODUCT || mk_evaluate(e, error);
    return ok;
}
