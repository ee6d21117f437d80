#include "emit/legalize.h"

#include <assert.h>

#include "ast/fold.h"
#include "ast/parts.h"
#include "ast/walk.h"
#include "base/text.h"
#include "emit/dialect.h"

typedef struct {
    mk_builder *b;
    const mk_target *target;
    const mk_dialect *dialect;
    bool has_one_libm;
    mk_words helpers; /* what an operation is on which types -> its FUNCTION */
} legalizer;

typedef mk_node *body_maker(legalizer *l, const mk_node *node, mk_node *const *parameters);

static mk_node *legalize_tree(legalizer *l, mk_node *root);

bool mk_is_plain_c(const mk_node *node) {
    const mk_type *operand = node->children[0]->type;
    if (operand->kind == MK_TYPE_COMPLEX) return false;
    if (node->op == MK_QUOT || node->op == MK_REM || mk_ops[node->op].rule == MK_RULE_SHIFT) return node->integer;
    return mk_operators[node->op].symbol;
}

static mk_node *make_helper(legalizer *l, const mk_node *node, const char *stem, mk_node *const *operands,
                            body_maker *make_body) {
    static const char *const names[] = {"a", "b", "c"};
    mk_builder *b = l->b;
    mk_node *parameters[3];
    for (uint32_t i = 0; i < node->count; i++) parameters[i] = mk_symbol(b, names[i], operands[i]->type);
    if (b->error->status) return NULL;
    mk_node *body = make_body(l, node, parameters);
    if (body && !mk_is_statement(body)) body = MK_MAKE(b, MK_RETURN, body);
    mk_text name = {0};
    if (node->op == MK_CAST)
        mk_text_format(&name, "%s_from_%s", node->type->name, operands[0]->type->name);
    else
        mk_text_format(
            &name, "%s_%s", stem,
            (node->op == MK_SELECT || mk_ops[node->op].rule == MK_RULE_ATOMIC ? node : operands[0])->type->name);
    mk_attributes attributes = {
        .type = node->type, .text = mk_text_take(&name, b->error), .integer = MK_FUNCTION_LOWERED};
    mk_node *function = mk_function(b, MK_FUNCTION, &attributes, parameters, node->count, legalize_tree(l, body));
    mk_free((char *)attributes.text);
    return function;
}

/* A call that stands for `node`. Its function is made once for each operation, `variant` and list of types. */
static mk_node *call_helper(legalizer *l, const mk_node *node, const char *stem, int64_t variant,
                            mk_node *const *operands, body_maker *make_body) {
    int64_t key[6] = {node->op, variant, (int64_t)(uintptr_t)node->type};
    mk_node *call[4];
    assert(node->count < MK_COUNT(call));
    for (uint32_t i = 0; i < node->count; i++) {
        if (!(call[i + 1] = operands[i])) return NULL;
        key[3 + i] = (int64_t)(uintptr_t)operands[i]->type;
    }
    mk_word *known = mk_words_intern(&l->helpers, (const char *)key, sizeof key, l->b->error);
    if (!known) return NULL;
    if (!known->fact.pointer) known->fact.pointer = make_helper(l, node, stem, operands, make_body);
    call[0] = known->fact.pointer;
    return mk_build(l->b, MK_CALL, NULL, call, node->count + 1);
}

static mk_node *by_parts(legalizer *l, const mk_node *node, mk_node *const *operands) {
    return mk_by_parts(l->b, node, operands);
}

/* ptxas 13.0 takes the 16-bit negative of -32768 for 32768, so 16-bit arithmetic is done in 32 bits and cut unseen. */
static bool avoids_16_bits(const legalizer *l, const mk_type *type) {
    return l->target->uses_ptxas && mk_is_integer(type) && type->size == 2;
}

static bool is_plain_lane(const mk_type *lane) {
    return lane != &mk_float16 && lane != &mk_bool;
}

static bool is_native_vector_operation(const legalizer *l, const mk_node *node) {
    const mk_type *operand = node->children[0]->type, *lane = node->type->element;
    mk_op op = node->op;
    bool is_built_in = l->dialect->vectors == MK_VECTORS_BUILT_IN;
    if (op == MK_SWIZZLE || mk_is_scalar(operand)) return is_built_in;
    if (op == MK_CAST && l->target->is_cpu && operand->length == 8 && lane->kind == MK_TYPE_FLOAT &&
        operand->element->kind == MK_TYPE_FLOAT && lane->size + operand->element->size == 6)
        return true; /* F16C converts eight lanes between float16 and float32 */
    if (l->dialect->vectors == MK_VECTORS_AS_STRUCTS || !is_plain_lane(lane) || !is_plain_lane(operand->element))
        return false;
    if (op == MK_SELECT || avoids_16_bits(l, lane)) return false;
    if (op == MK_CAST) return node->integer || lane->kind == MK_TYPE_FLOAT || mk_is_integer(operand->element);
    if (node->integer || (op >= MK_NEG && op <= MK_DIV) || (op >= MK_BIT_NOT && op <= MK_BIT_XOR)) return true;
    if (lane->kind != MK_TYPE_FLOAT) return l->target->is_cpu && (op == MK_MIN || op == MK_MAX);
    return op == MK_FLOOR_DIV || (op >= MK_FMIN && op <= MK_REMAINDER && (is_built_in || op != MK_RSQRT)) ||
           (op == MK_ABS && is_built_in);
}

static mk_node *saturate(legalizer *l, const mk_node *node, mk_node *const *operands) {
    mk_builder *b = l->b;
    const mk_type *to = node->type;
    mk_node *a = operands[0], *least = mk_integer(b, to, (int64_t)mk_integer_min(to));
    mk_node *inside = mk_build(b, MK_CAST, &(mk_attributes){.type = to, .integer = 1}, &a, 1);
    if (to->kind == MK_TYPE_SIGNED) least = MK_MAKE(b, MK_SELECT, MK_MAKE(b, MK_ISNAN, a), mk_zero(b, to), least);
    mk_node *below_top =
        MK_MAKE(b, MK_SELECT, MK_MAKE(b, MK_GT, a, mk_weak_real(b, (double)mk_integer_min(to))), inside, least);
    mk_node *is_above = MK_MAKE(b, MK_GE, a, mk_weak_real(b, (double)(mk_integer_max(to) + 1)));
    return MK_MAKE(b, MK_SELECT, is_above, mk_integer(b, to, (int64_t)(uint64_t)mk_integer_max(to)), below_top);
}

/* NVIDIA's compilers turn a 64-bit integer that is cut to 32 bits and widened again into one `cvt.s64.s32` on 64-bit
 * registers. Where ptxas 13.0 recomputes that instruction to save a register, it copies only 16 bits. So the cut is
 * hidden from them behind a move, which ptxas drops. */
static mk_node *low_word(legalizer *l, const mk_node *node, mk_node *const *operands) {
    mk_builder *b = l->b;
    mk_node *low = mk_symbol(b, "low", node->type);
    const char *text = "__asm__(\"mov.b32 %0, %1;\" : \"=r\"($1) : \"r\"((int)$2));\x1e"
                       "asm(\"mov.b32 %0, %1;\" : \"=r\"($1) : \"r\"((int)$2));\x1e";
    mk_attributes move = {.type = &mk_void, .text = text};
    return MK_MAKE(b, MK_BLOCK, MK_MAKE(b, MK_DECLARE, low),
                   mk_build(b, MK_VERBATIM, &move, MK_NODES(low, operands[0])), MK_MAKE(b, MK_RETURN, low));
}

static mk_node *legalize_node(legalizer *l, mk_node *node);

static mk_node *legal_cast(legalizer *l, mk_node *value, const mk_type *type) {
    return value && value->type == type ? value : legalize_node(l, mk_cast(l->b, value, type));
}

static mk_node *legalize_cast(legalizer *l, mk_node *node) {
    mk_node *value = node->children[0];
    const mk_type *from = value->type, *to = node->type;
    bool is_direct = (from == &mk_float16 && to == &mk_float32) || (to == &mk_float16 && from->kind == MK_TYPE_FLOAT);
    if ((from == &mk_float16 || to == &mk_float16) && !is_direct)
        return legal_cast(l, legal_cast(l, value, &mk_float32), to);
    if (to == &mk_bool) return MK_MAKE(l->b, MK_NE, value, mk_weak_integer(l->b, 0));
    if (from == &mk_bool && to->kind == MK_TYPE_FLOAT && l->target->dialect == MK_DIALECT_C)
        return mk_cast(l->b, mk_cast(l->b, value, &mk_int32), to); /* gcc vectorises no direct conversion */
    if (from->kind == MK_TYPE_FLOAT && mk_is_integer(to) && !node->integer)
        return call_helper(l, node, NULL, 0, node->children, saturate);
    /* The inner cast of two changes nothing if the outer keeps no more bits than it did. */
    if (value->op == MK_CAST && mk_is_integer(to) && mk_is_integer(from) && mk_is_integer(value->children[0]->type) &&
        to->size <= from->size)
        return legal_cast(l, value->children[0], to);
    bool cuts = mk_is_integer(from) && from->size == 8 && mk_is_integer(to) && to->size == 4;
    if (cuts && l->target->uses_ptxas && !mk_is_id(value->op))
        return call_helper(l, node, NULL, 0, node->children, low_word);
    if (avoids_16_bits(l, to) && mk_is_integer(from) && from->size > 2 && value->op != MK_CONSTANT) {
        const mk_node word = {.op = MK_CAST, .type = &mk_int32, .count = 1};
        return mk_cast(l->b, call_helper(l, &word, NULL, 0, node->children, low_word), to);
    }
    return node;
}

/* gcc converts lane by lane unless the width at most doubles or halves, so small integers go through the sizes between.
 */
static mk_node *legalize_vector_cast(legalizer *l, mk_node *node) {
    mk_builder *b = l->b;
    mk_node *value = node->children[0];
    const mk_type *from = value->type->element, *to = node->type->element, *between = NULL;
    if (mk_is_integer(from) && mk_is_integer(to) && value->op == MK_CAST &&
        value->children[0]->type->size == value->type->size && value->children[0]->type->kind == MK_TYPE_VECTOR &&
        mk_is_integer(value->children[0]->type->element) && to->size == from->size)
        return mk_cast(b, value->children[0], node->type);
    if (l->dialect->vectors != MK_VECTORS_EXTENSION) return node;
    if (mk_is_integer(from) && (to->size > 2 * from->size || (from->size < 4 && to->kind == MK_TYPE_FLOAT)))
        between = mk_integer_type(2 * from->size, from->kind == MK_TYPE_SIGNED || to->kind == MK_TYPE_FLOAT);
    else if (mk_is_integer(to) && (from->size > 2 * to->size || (to->size < 4 && from->kind == MK_TYPE_FLOAT)))
        between = mk_integer_type(2 * to->size, true);
    if (!between) return node;
    mk_attributes first = {.type = mk_vector_type(b->types, between, node->type->length, b->error),
                           .integer = node->integer};
    return legal_cast(l, legalize_node(l, mk_build(b, MK_CAST, &first, &value, 1)), node->type);
}

static mk_node *in_type(legalizer *l, const mk_node *node, const mk_type *type) {
    if (!type) return NULL;
    mk_node *operands[3] = {0};
    bool shifts = mk_ops[node->op].rule == MK_RULE_SHIFT;
    for (uint32_t i = 0; i < node->count; i++)
        operands[i] = shifts && i ? node->children[i] : legal_cast(l, node->children[i], type);
    mk_node *result =
        legalize_node(l, mk_build(l->b, node->op, &(mk_attributes){.integer = node->integer}, operands, node->count));
    return legal_cast(l, result, node->type);
}

static mk_node *as_it_is(legalizer *l, const mk_node *node, mk_node *const *operands) {
    return mk_build(l->b, node->op, NULL, operands, node->count);
}

static mk_node *small_power(legalizer *l, const mk_node *node, mk_node *const *operands) {
    if (node->integer == 1) return operands[0];
    mk_node *square = MK_MAKE(l->b, MK_MUL, operands[0], operands[0]);
    return node->integer == 2 ? square : MK_MAKE(l->b, MK_MUL, square, node->integer == 3 ? operands[0] : square);
}

static mk_node *call_power(legalizer *l, int exponent, mk_node *base) {
    static const char *const stems[] = {"same", "square", "cube", "fourth_power"};
    const mk_node shape = {.op = MK_POW, .type = base->type, .integer = exponent, .count = 1};
    return call_helper(l, &shape, stems[exponent - 1], exponent, &base, small_power);
}

/* The exponent, if it is a constant 2, 3 or 4. */
static int small_exponent(const mk_node *exponent) {
    bool is_real = exponent->op == MK_COMPOSE && exponent->type->kind == MK_TYPE_COMPLEX && exponent->count &&
                   exponent->children[1]->op == MK_CONSTANT && exponent->children[1]->real == 0;
    if (is_real || (exponent->op == MK_CAST && exponent->type->kind == MK_TYPE_VECTOR))
        exponent = exponent->children[0];
    return exponent->op == MK_CONSTANT && (exponent->real == 2 || exponent->real == 3 || exponent->real == 4)
               ? (int)exponent->real
               : 0;
}

static mk_node *exchange_loop(legalizer *l, const mk_node *node, mk_node *const *operands) {
    mk_builder *b = l->b;
    const mk_type *type = node->type, *bits = mk_integer_type(type->size, false);
    mk_node *zero = mk_weak_integer(b, 0),
            *pointer =
                mk_cast(b, operands[0], mk_pointer_type(b->types, bits, operands[0]->type->qualifiers, b->error));
    mk_node *place = MK_MAKE(b, MK_INDEX, pointer, zero), *value = operands[1];
    if (node->op == MK_ATOMIC_COMPARE_EXCHANGE)
        return mk_bitcast(b, MK_MAKE(b, node->op, place, mk_bitcast(b, value, bits), mk_bitcast(b, operands[2], bits)),
                          type);
    mk_node *expected = mk_symbol(b, "expected", bits), *seen = mk_symbol(b, "seen", bits),
            *old = mk_bitcast(b, seen, type);
    mk_node *desired = mk_bitcast(b, mk_atomic_result(b, node->op, old, operands + 1), bits);
    mk_node *attempt =
        MK_MAKE(b, MK_BLOCK, MK_MAKE(b, MK_ASSIGN, expected, seen),
                MK_MAKE(b, MK_ASSIGN, seen, MK_MAKE(b, MK_ATOMIC_COMPARE_EXCHANGE, place, expected, desired)));
    return MK_MAKE(b, MK_BLOCK, MK_MAKE(b, MK_DECLARE, seen, place), MK_MAKE(b, MK_DECLARE, expected),
                   MK_MAKE(b, MK_DO, attempt, MK_MAKE(b, MK_NE, seen, expected)), MK_MAKE(b, MK_RETURN, old));
}

static mk_node *legalize_atomic(legalizer *l, mk_node *node) {
    static const char *const stems[] = {"fetch_add", "fetch_sub", "fetch_min", "fetch_max",       "fetch_and",
                                        "fetch_or",  "fetch_xor", "exchange",  "compare_exchange"};
    assert(node->op >= MK_ATOMIC_ADD && node->op <= MK_ATOMIC_COMPARE_EXCHANGE);
    mk_builder *b = l->b;
    mk_node *operands[] = {MK_MAKE(b, MK_ADDRESS, node->children[0]), node->children[1],
                           node->children[node->count - 1]};
    if (!operands[0]) return NULL;
    mk_qualifiers qualifiers = operands[0]->type->qualifiers;
    if (qualifiers.is_volatile) { /* CUDA's atomics take no volatile pointer */
        qualifiers.is_volatile = false;
        operands[0] = mk_cast(b, operands[0], mk_pointer_type(b->types, node->type, qualifiers, b->error));
        return legalize_node(l, mk_rebuild(b, node, operands, node->count));
    }
    if (node->op == MK_ATOMIC_SUB)
        return legalize_node(l, MK_MAKE(b, MK_ATOMIC_ADD, node->children[0],
                                        legalize_node(l, mk_fold(b, MK_MAKE(b, MK_NEG, operands[1])))));
    return mk_find_spelling(node, l->target)
               ? node
               : call_helper(l, node, stems[node->op - MK_ATOMIC_ADD], 0, operands, exchange_loop);
}

/* The least or the greatest value that a compiler can see an integer to have. */
static mk_wide plain_bound(const mk_node *node, bool is_greatest) {
    if (node->op == MK_CONSTANT) return mk_constant_value(node);
    const mk_type *type = node->type, *from = node->op == MK_CAST ? node->children[0]->type : type;
    if ((from == &mk_bool || mk_is_integer(from)) && mk_integer_min(from) >= mk_integer_min(type) &&
        mk_integer_max(from) <= mk_integer_max(type))
        type = from;
    return is_greatest ? mk_integer_max(type) : mk_integer_min(type);
}

static mk_node *settle_comparison(mk_builder *b, mk_node *node) {
    const mk_node *left = node->children[0], *right = node->children[1];
    mk_wide least = plain_bound(left, false) - plain_bound(right, true),
            most = plain_bound(left, true) - plain_bound(right, false);
    mk_op op = node->op;
    bool if_less = op == MK_LT || op == MK_LE || op == MK_NE, if_greater = op == MK_GT || op == MK_GE || op == MK_NE,
         if_equal = op == MK_LE || op == MK_GE || op == MK_EQ;
    if (mk_same(left, right)) return mk_integer(b, &mk_bool, if_equal);
    if (most < 0 || (most == 0 && if_equal == if_less)) return mk_integer(b, &mk_bool, if_less);
    if (least > 0 || (least == 0 && if_equal == if_greater)) return mk_integer(b, &mk_bool, if_greater);
    return node;
}

/* Compilers warn of constants that overflow, and of comparisons whose outcome is plain, so both are worked out here. */
static mk_node *legalize_integers(legalizer *l, mk_node *node) {
    mk_builder *b = l->b;
    mk_node *folded = mk_fold(b, node);
    if (folded != node) return folded;
    mk_node *left = node->children[0], *right = node->children[node->count - 1];
    mk_op op = node->op;
    bool is_signed = left->type->kind == MK_TYPE_SIGNED, shifts = mk_ops[op].rule == MK_RULE_SHIFT;
    if (avoids_16_bits(l, node->type) && (op <= MK_REM || op == MK_ABS))
        return in_type(l, node, mk_integer_type(4, is_signed));
    if (is_signed && ((op <= MK_MUL && !node->integer) || (shifts && op != MK_SAR && node->integer)))
        return in_type(l, node, mk_integer_type(left->type->size, false));
    if (shifts && !node->integer && right->type != &mk_int64) return MK_MAKE(b, op, left, mk_cast(b, right, &mk_int64));
    if (!is_signed && (op == MK_FLOOR_DIV || op == MK_MOD))
        return MK_MAKE(b, op == MK_MOD ? MK_REM : MK_QUOT, left, right);
    if (!is_signed && op == MK_ABS) return left;
    return node->type == &mk_bool ? settle_comparison(b, node) : node;
}

/* `v.xy = w` where a swizzle is not a place. */
static mk_node *assign_lanes(legalizer *l, const mk_node *target, mk_node *value) {
    mk_builder *b = l->b;
    mk_node *statements[MK_MAX_LANES + 2], *pointer = MK_MAKE(b, MK_ADDRESS, target->children[0]);
    mk_node *lanes = mk_symbol(b, "lanes", target->type),
            *vector = pointer ? mk_symbol(b, "vector", pointer->type) : NULL;
    statements[0] = MK_MAKE(b, MK_DECLARE, lanes, value);
    statements[1] = MK_MAKE(b, MK_DECLARE, vector, pointer);
    for (size_t i = 0; i < target->type->length; i++) {
        mk_node *whole = MK_MAKE(b, MK_INDEX, vector, mk_weak_integer(b, 0));
        statements[i + 2] = MK_MAKE(b, MK_ASSIGN, mk_extract(b, whole, (uint64_t)target->integer >> 4 * i & 15),
                                    mk_extract(b, lanes, i));
    }
    return mk_build(b, MK_BLOCK, NULL, statements, target->type->length + 2);
}

/* glibc's functions differ in their last bits from one vector width to another, and from the scalar ones. An expression
 * must have one value wherever it is computed, so it calls those of one width alone. */
enum { LIBM_VECTOR_BYTES = 32 };

static bool has_other_width(const legalizer *l, const mk_node *node) {
    const mk_type *lane = mk_lane_type(node->type);
    return l->has_one_libm && node->op >= MK_POW && node->op <= MK_ERFC && node->type->size != LIBM_VECTOR_BYTES &&
           (lane == &mk_float32 || lane == &mk_float64);
}

static mk_node *at_libm_width(legalizer *l, const mk_node *node, mk_node *const *operands) {
    mk_builder *b = l->b;
    const mk_type *lane = mk_lane_type(node->type);
    size_t width = LIBM_VECTOR_BYTES / lane->size, length = lane == node->type ? 1 : node->type->length;
    const mk_type *type = mk_vector_type(b->types, lane, width, b->error);
    mk_node *widened[2], *lanes[MK_MAX_LANES], *result = type ? mk_symbol(b, "lanes", type) : NULL;
    for (uint32_t i = 0; i < node->count; i++) {
        for (size_t k = 0; k < width; k++) lanes[k] = length > 1 ? mk_extract(b, operands[i], k % length) : operands[i];
        widened[i] = mk_compose(b, type, lanes, width);
    }
    for (size_t k = 0; k < length; k++) lanes[k] = mk_extract(b, result, k);
    return MK_MAKE(b, MK_BLOCK, MK_MAKE(b, MK_DECLARE, result, mk_build(b, node->op, NULL, widened, node->count)),
                   MK_MAKE(b, MK_RETURN, length > 1 ? mk_compose(b, node->type, lanes, length) : lanes[0]));
}

static bool works_by_parts(const legalizer *l, const mk_node *node) {
    return mk_works_part_by_part(node) &&
           (node->type->kind == MK_TYPE_COMPLEX || !is_native_vector_operation(l, node) ||
            (has_other_width(l, node) && node->type->size > LIBM_VECTOR_BYTES));
}

/* Whether the lanes are `p[k]`, `p[k + 1]` and so on. gcc may load those one by one. */
static bool is_run_in_memory(const legalizer *l, const mk_node *vector) {
    const mk_type *type = vector->type;
    if (l->dialect->vectors != MK_VECTORS_EXTENSION || type->kind != MK_TYPE_VECTOR || type->length < 4 ||
        vector->count != type->length || type->element == &mk_bool)
        return false;
    for (uint32_t i = 0; i < vector->count; i++) {
        const mk_node *lane = vector->children[i], *first = vector->children[0];
        if (lane->op != MK_INDEX || lane->children[1]->op != MK_CONSTANT) return false;
        const mk_node *pointer = lane->children[0];
        if (pointer != first->children[0] || pointer->op != MK_SYMBOL || pointer->type->kind != MK_TYPE_POINTER ||
            pointer->type->qualifiers.is_volatile || lane->children[1]->integer - first->children[1]->integer != i)
            return false;
    }
    return true;
}

static mk_node *legalize_node(legalizer *l, mk_node *node) {
    if (!node || !node->count || mk_is_statement(node)) return node;
    mk_builder *b = l->b;
    if (node->op == MK_COMPOSE && is_run_in_memory(l, node))
        return mk_build(b, MK_LOAD_LANES, &(mk_attributes){.type = node->type},
                        MK_NODES(MK_MAKE(b, MK_ADDRESS, node->children[0])));
    mk_rule rule = mk_ops[node->op].rule;
    const mk_type *operand = node->children[0]->type;
    if (works_by_parts(l, node)) {
        if (node->count == 1 && !node->children[0]->count && node->op != MK_NEG &&
            (node->op == MK_SWIZZLE || mk_is_scalar(operand)))
            return by_parts(l, node, node->children);
        return call_helper(l, node, mk_ops[node->op].name, node->integer, node->children, by_parts);
    }
    if (node->op == MK_CAST && mk_is_scalar(node->type)) return legalize_cast(l, node);
    if (node->op == MK_CAST && operand->kind == MK_TYPE_VECTOR) return legalize_vector_cast(l, node);
    if (rule == MK_RULE_ATOMIC) return legalize_atomic(l, node);
    if (rule == MK_RULE_OWN || operand->kind == MK_TYPE_POINTER || node->type->kind == MK_TYPE_POINTER) return node;
    if (mk_is_integer(operand)) return legalize_integers(l, node);
    if (mk_lane_type(operand)->kind == MK_TYPE_SIGNED && node->op <= MK_MUL)
        return in_type(
            l, node,
            mk_vector_type(b->types, mk_integer_type(operand->element->size, false), operand->length, b->error));
    if (operand == &mk_float16) return in_type(l, node, &mk_float32);
    if (operand == &mk_bool && node->op >= MK_BIT_AND && node->op <= MK_BIT_XOR)
        return mk_build(b,
                        node->op == MK_BIT_AND  ? MK_AND
                        : node->op == MK_BIT_OR ? MK_OR
                                                : MK_NE,
                        NULL, node->children, 2);
    if (node->op == MK_FLOOR_DIV)
        return MK_MAKE(b, MK_FLOOR, legalize_node(l, mk_build(b, MK_DIV, NULL, node->children, 2)));
    if (node->op == MK_DIV && node->children[1]->op == MK_CONSTANT &&
        node->children[1]->real == 0) /* NVRTC would warn */
        return call_helper(l, node, "div", 0, node->children, as_it_is);
    int exponent = node->op == MK_POW ? small_exponent(node->children[1]) : 0;
    if (exponent) return call_power(l, exponent, node->children[0]);
    return has_other_width(l, node) ? call_helper(l, node, mk_ops[node->op].name, 0, node->children, at_libm_width)
                                    : node;
}

/* NVIDIA's OpenCL compiler drops the padding of three-lane vectors from constant data, so none may be there. */
static bool mislays(const legalizer *l, const mk_type *type) {
    if (l->target->dialect != MK_DIALECT_OPENCL || !l->target->has_warps) return false;
    for (size_t i = 0; type->kind == MK_TYPE_STRUCT && i < type->length; i++)
        if (mislays(l, type->fields[i].type)) return true;
    return type->kind == MK_TYPE_ARRAY ? mislays(l, type->element) : type->kind == MK_TYPE_VECTOR && type->length == 3;
}

static mk_node *table_as_words(legalizer *l, const mk_node *table) {
    mk_builder *b = l->b;
    const mk_type *row = mk_vector_type(b->types, &mk_uint64, MK_MAX_LANES, b->error); /* as aligned as any type */
    size_t rows = row ? mk_round_up(table->type->size, row->size) / row->size : 0;
    int64_t *words = mk_allocate(rows * MK_MAX_LANES * sizeof *words, b->error);
    mk_nodes parts = {0};
    if (words) mk_constant_bytes(table->children[0], words);
    for (size_t i = 0; i < rows && words; i++) {
        mk_node *lanes[MK_MAX_LANES];
        for (size_t lane = 0; lane < MK_MAX_LANES; lane++)
            lanes[lane] = mk_integer(b, &mk_uint64, words[i * MK_MAX_LANES + lane]);
        mk_append(b, &parts, mk_compose(b, row, lanes, MK_MAX_LANES));
    }
    mk_node *data = mk_compose(b, mk_array_type(b->types, row, rows, b->error), parts.items, parts.count);
    mk_free(words);
    mk_free(parts.items);
    data = mk_build(b, MK_TABLE, &(mk_attributes){.text = table->text}, &data, 1);
    return MK_MAKE(
        b, MK_INDEX,
        mk_cast(b, data, mk_pointer_type(b->types, table->type, mk_attributes_of(table).qualifiers, b->error)),
        mk_weak_integer(b, 0));
}

/* A call is no constant. */
static mk_node *hide_constants(legalizer *l, const mk_node *aggregate, mk_node *const *given) {
    mk_nodes parts = {0};
    for (uint32_t i = 0; i < aggregate->count; i++) {
        bool hides = given[i]->type->kind == MK_TYPE_VECTOR && given[i]->type->length == 3;
        mk_append(l->b, &parts, hides ? call_power(l, 1, given[i]) : given[i]);
    }
    mk_node *hidden = mk_compose(l->b, aggregate->type, parts.items, parts.count);
    mk_free(parts.items);
    return hidden;
}

/* C++ copies no volatile struct, which is what vectors and complex numbers are there too. */
static bool is_uncopyable(const legalizer *l, const mk_node *node) {
    mk_qualifiers place;
    return l->dialect->vectors == MK_VECTORS_AS_STRUCTS && mk_is_element(node->type) && !mk_is_scalar(node->type) &&
           node->op != MK_SWIZZLE && mk_is_place(node, &place) && place.is_volatile;
}

static void copy_scalars(mk_builder *b, mk_nodes *statements, mk_node *to, mk_node *from) {
    if (!to || !from) return;
    if (mk_is_scalar(to->type)) mk_append(b, statements, MK_MAKE(b, MK_ASSIGN, to, from));
    for (size_t i = 0; i < mk_part_count(to->type) && !b->error->status; i++)
        copy_scalars(b, statements, mk_extract(b, to, i), mk_extract(b, from, i));
}

/* Loads from a pointer, or with a second operand stores through it. */
static mk_node *volatile_access(legalizer *l, const mk_node *node, mk_node *const *operands) {
    mk_builder *b = l->b;
    mk_nodes statements = {0};
    mk_node *place = MK_MAKE(b, MK_INDEX, operands[0], mk_weak_integer(b, 0));
    if (node->op == MK_ASSIGN) {
        copy_scalars(b, &statements, place, operands[1]);
    } else {
        mk_node *copy = mk_symbol(b, "copy", node->type);
        mk_append(b, &statements, MK_MAKE(b, MK_DECLARE, copy));
        copy_scalars(b, &statements, copy, place);
        mk_append(b, &statements, MK_MAKE(b, MK_RETURN, copy));
    }
    mk_node *body = mk_take_block(b, &statements, 0);
    mk_free(statements.items);
    return body;
}

static bool needs_value(const legalizer *l, const mk_node *node, uint32_t index) {
    if (node->op == MK_VERBATIM || node->op == MK_PRAGMA) return false;
    if (node->op == MK_SWIZZLE) return works_by_parts(l, node);
    return index || (node->op != MK_ASSIGN && node->op != MK_DECLARE && node->op != MK_ADDRESS && node->op != MK_FIELD);
}

static mk_node *copy_volatile_parts(legalizer *l, mk_node *node) {
    if (!node || !(node->traits & MK_COMMUNICATES) || node->op == MK_FUNCTION || node->op == MK_KERNEL) return node;
    mk_builder *b = l->b;
    mk_nodes operands = {0};
    for (uint32_t i = 0; i < node->count; i++) {
        mk_node *operand = node->children[i];
        if (needs_value(l, node, i) && is_uncopyable(l, operand))
            operand = call_helper(l, &(mk_node){.op = MK_INDEX, .type = operand->type, .count = 1}, "load", 0,
                                  (mk_node *[]){MK_MAKE(b, MK_ADDRESS, operand)}, volatile_access);
        mk_append(b, &operands, operand);
    }
    node = b->error->status ? NULL : mk_rebuild(b, node, operands.items, operands.count);
    mk_free(operands.items);
    if (!node || node->op != MK_ASSIGN || !is_uncopyable(l, node->children[0])) return node;
    return call_helper(l, &(mk_node){.op = MK_ASSIGN, .type = &mk_void, .count = 2}, "store", 0,
                       (mk_node *[]){MK_MAKE(b, MK_ADDRESS, node->children[0]), node->children[1]}, volatile_access);
}

static mk_node *before(void *data, mk_node *node) {
    legalizer *l = data;
    if (node->op == MK_TABLE && mislays(l, node->type)) return table_as_words(l, node);
    if (!node->count || node->op == MK_TABLE) return node;
    const mk_node *target = node->op == MK_ASSIGN ? node->children[0] : NULL;
    if (!target || target->op != MK_SWIZZLE || !works_by_parts(l, target)) return NULL;
    return legalize_tree(l, assign_lanes(l, target, node->children[1]));
}

static mk_node *after(void *data, mk_node *node, mk_node *const *children) {
    legalizer *l = data;
    if (node->op == MK_COMPOSE && node->type->kind != MK_TYPE_VECTOR && mislays(l, node->type))
        return hide_constants(l, node, children);
    return legalize_node(l, copy_volatile_parts(l, mk_rebuild(l->b, node, children, node->count)));
}

static mk_node *legalize_tree(legalizer *l, mk_node *root) {
    return mk_rewrite(l->b, root, &(mk_rewriter){.before = before, .after = after, .data = l});
}

void mk_legalize_all(mk_builder *b, mk_node **functions, size_t count, const mk_target *target) {
    legalizer l = {.b = b, .target = target, .dialect = &mk_dialects[target->dialect]};
    for (mk_node **function = functions; function < functions + count && *function; function++) {
        l.has_one_libm = target->dialect == MK_DIALECT_C && (*function)->integer & MK_KERNEL_UNCONTRACTED;
        *function = legalize_tree(&l, *function);
    }
    mk_words_free(&l.helpers);
}

mk_node *mk_legalize(mk_builder *b, mk_node *function, const mk_target *target) {
    mk_legalize_all(b, &function, 1, target);
    return function;
}
