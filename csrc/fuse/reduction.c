#include "fuse/reduction.h"

#include "fuse/operation.h"

const char *const mk_reduction_names[] = {"sum", "prod", "mean",   "norm",   "any",   "all",
                                          "min", "max",  "argmin", "argmax", "reduce"};

/* Counts from 1, row by row, over the reduced dimensions alone. */
static mk_expression *positions(const mk_expression *operand, unsigned dimensions, mk_error *error) {
    mk_array layout = operand->array;
    int64_t stride = layout.offset = 1;
    for (int i = layout.rank - 1; i >= 0; i--) {
        layout.strides[i] = dimensions >> i & 1 ? stride : 0;
        if (dimensions >> i & 1) stride *= MK_MAX(layout.shape[i], 1);
    }
    return mk_expression_position(operand->queue, &layout, error);
}

static mk_expression *reduction(mk_reduction_op op, const mk_type *type, const mk_type *accumulated, mk_node *function,
                                mk_expression *const *operands, size_t count, unsigned dimensions, mk_error *error) {
    mk_expression *e =
        mk_expression_over(MK_EXPRESSION_REDUCTION, mk_reduction_names[op], type, operands, count, error);
    if (!e) return NULL;
    e->op = (uint8_t)op;
    e->reduced = (uint8_t)dimensions;
    e->operand_type = accumulated;
    for (int i = 0; i < e->array.rank; i++)
        if (dimensions >> i & 1) e->array.shape[i] = 1;
    if (function) e->function = mk_retain(function);
    mk_expression_note_reduction(e);
    return e;
}

static const mk_type *result_type(mk_reduction_op op, const mk_type *type) {
    bool is_exact = type->kind < MK_TYPE_FLOAT;
    switch (op) {
    case MK_REDUCTION_SUM:
    case MK_REDUCTION_PROD: return !is_exact ? type : type->kind == MK_TYPE_UNSIGNED ? &mk_uint64 : &mk_int64;
    case MK_REDUCTION_MEAN: return is_exact ? &mk_float64 : type;
    case MK_REDUCTION_NORM: return is_exact ? &mk_float64 : type->kind == MK_TYPE_COMPLEX ? type->element : type;
    case MK_REDUCTION_ANY:
    case MK_REDUCTION_ALL: return &mk_bool;
    case MK_REDUCTION_MIN:
    case MK_REDUCTION_MAX: return type;
    default: return &mk_int64;
    }
}

static const mk_type *accumulated_type(mk_reduction_op op, const mk_expression *operand, mk_error *error) {
    const mk_type *type = op >= MK_REDUCTION_MIN ? operand->array.type : result_type(op, operand->array.type);
    if (op == MK_REDUCTION_NORM && operand->queue->device->target.has_float64) return &mk_float64;
    if (type->kind == MK_TYPE_VECTOR && type->element == &mk_float16)
        return mk_vector_type(&operand->queue->context->types, &mk_float32, type->length, error);
    return type == &mk_float16 ? &mk_float32 : type == &mk_bool ? &mk_uint8 : type;
}

static bool takes(mk_reduction_op op, const mk_type *type) {
    if (type->kind == MK_TYPE_COMPLEX) return op < MK_REDUCTION_MIN;
    if (type->kind != MK_TYPE_VECTOR) return mk_is_scalar(type);
    if (op == MK_REDUCTION_MEAN) return type->element->kind == MK_TYPE_FLOAT;
    return type->element != &mk_bool && (op <= MK_REDUCTION_PROD || op == MK_REDUCTION_MIN || op == MK_REDUCTION_MAX);
}

mk_expression *mk_reduce(mk_reduction_op op, mk_expression *operand, unsigned dimensions, mk_error *error) {
    if (!operand) return NULL;
    const mk_type *type = operand->array.type;
    mk_operand count = {.kind = MK_TYPE_SIGNED, .integer = 1};
    for (int i = 0; i < operand->array.rank; i++)
        if (dimensions >> i & 1) count.integer *= operand->array.shape[i];
    if (!takes(op, type)) mk_fail(error, "%s is not defined for an array of %s", mk_reduction_names[op], type->name);
    if (op >= MK_REDUCTION_MIN && !count.integer)
        mk_fail(error, "%s of no elements is not defined", mk_reduction_names[op]);
    const mk_type *accumulated = error->status ? NULL : accumulated_type(op, operand, error);
    if (!accumulated) return NULL;
    mk_expression *operands[] = {operand, NULL};
    bool has_second = op == MK_REDUCTION_MEAN || op >= MK_REDUCTION_ARGMIN;
    if (has_second)
        operands[1] = op == MK_REDUCTION_MEAN
                          ? mk_operand_as(&count, accumulated->element ? accumulated->element : accumulated,
                                          operand->queue, error)
                          : positions(operand, dimensions, error);
    mk_expression *e =
        reduction(op, result_type(op, type), accumulated, NULL, operands, 1 + has_second, dimensions, error);
    mk_expression_release(operands[1]);
    return e;
}

mk_expression *mk_fold_with(mk_node *function, mk_expression *const *arguments, unsigned dimensions, mk_error *error) {
    size_t count = function->count;
    mk_expression **operands = mk_allocate(count * sizeof *operands, error);
    if (!operands) return NULL;
    operands[0] = arguments[0];
    operands[1] = positions(arguments[0], dimensions, error);
    for (size_t i = 2; i < count; i++) operands[i] = arguments[i - 1];
    mk_expression *e =
        reduction(MK_REDUCTION_FOLD, function->type, function->type, function, operands, count, dimensions, error);
    mk_expression_release(operands[1]);
    mk_free(operands);
    return e;
}

mk_expression *mk_drop_dimensions(mk_expression *operand, unsigned dimensions, mk_error *error) {
    if (!operand) return NULL;
    int8_t axes[MK_MAX_RANK], rank = 0;
    for (int i = 0; i < operand->array.rank; i++) axes[i] = (int8_t)(dimensions >> i & 1 ? MK_NO_DIMENSION : rank++);
    return mk_expression_axes(operand, MK_MAX(rank, 1), axes, error);
}
