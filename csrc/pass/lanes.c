/* Expressions and memory across the lanes of a vector. An idle lane computes on junk, so it must never touch memory or
 * divide; whatever has no vector form of its own is left for the printer to do lane by lane. */
#include "ast/fold.h"
#include "pass/vectorizer.h"

enum { DEEPEST_PLACE = 2 * MK_MAX_TYPE_NESTING };

static mk_lanes give_up(mk_vectorizer *z, mk_node *node) {
    z->gives_up = true;
    return (mk_lanes){node, MK_SAME};
}

static mk_lanes varying(mk_node *node) {
    return (mk_lanes){node, MK_VARYING};
}

const mk_type *mk_lanes_type(mk_vectorizer *z, const mk_type *scalar) {
    mk_builder *b = z->b;
    if (scalar->kind == MK_TYPE_ARRAY)
        return mk_array_type(b->types, mk_lanes_type(z, scalar->element), scalar->length, b->error);
    z->is_wide |= scalar->size == 8;
    z->gives_up |= !mk_is_scalar(scalar);
    z->has_halves |= scalar == &mk_float16;
    if (scalar == &mk_float16) scalar = &mk_float32;
    return mk_vector_type(b->types, scalar == &mk_bool || z->gives_up ? &mk_int32 : scalar, z->lanes, b->error);
}

/* Lanes of float16 are held as float32, and are narrow only in memory and to be rounded. */
static const mk_type *stored_type(mk_vectorizer *z, const mk_type *scalar) {
    return scalar == &mk_float16 ? mk_vector_type(z->b->types, scalar, z->lanes, z->b->error)
                                 : mk_lanes_type(z, scalar);
}

static mk_node *rounded(mk_vectorizer *z, mk_node *vector, const mk_type *scalar) {
    if (scalar != &mk_float16) return vector;
    return mk_cast(z->b, mk_cast(z->b, vector, stored_type(z, scalar)), mk_lanes_type(z, scalar));
}

bool mk_is_same_in_lanes(const mk_vectorizer *z, const mk_node *node) {
    if (node->op == MK_SYMBOL) return mk_map_get(&z->shapes, node).number == MK_SAME;
    for (uint32_t i = 0; i < node->count && node->op != MK_TABLE; i++)
        if (!mk_is_same_in_lanes(z, node->children[i])) return false;
    return true;
}

mk_node *mk_hold_lanes(mk_vectorizer *z, mk_node *value, const char *name) {
    if (!value || !value->count) return value;
    mk_node *variable = mk_symbol(z->b, name, value->type);
    return mk_append(z->b, &z->out, MK_MAKE(z->b, MK_DECLARE, variable, value)) ? variable : NULL;
}

mk_node *mk_as_vector(mk_vectorizer *z, mk_lanes value) {
    mk_builder *b = z->b;
    if (!value.node || value.shape == MK_VARYING) return value.node;
    const mk_type *type = mk_lanes_type(z, value.node->type);
    if (z->gives_up) return NULL;
    if (value.node->type == &mk_float16 && !(value.node = mk_cast(b, value.node, &mk_float32))) return NULL;
    mk_node *same = mk_cast(b, value.node->type == &mk_bool ? mk_fold(b, MK_MAKE(b, MK_NEG, value.node)) : value.node,
                            type),
            *steps[MK_MOST_LANES];
    if (value.shape == MK_SAME) return same;
    for (size_t i = 0; i < z->lanes; i++) steps[i] = mk_weak_integer(b, (int64_t)i);
    return MK_MAKE(b, MK_ADD, same, mk_compose(b, type, steps, z->lanes));
}

static mk_node *vector_of(mk_vectorizer *z, mk_node *node) {
    return mk_as_vector(z, mk_lanes_of(z, node));
}

mk_node *mk_blend(mk_vectorizer *z, mk_node *mask, mk_node *then, mk_node *otherwise) {
    if (!then) return NULL;
    z->bends_integers |= mk_is_integer(then->type->element);
    return MK_MAKE(z->b, MK_BLEND,
                   mk_cast(z->b, mask, mk_lanes_type(z, mk_integer_type(then->type->element->size, true))), then,
                   otherwise);
}

mk_node *mk_first_active(mk_vectorizer *z, mk_node *vector) {
    mk_node *value = mk_extract(z->b, vector, z->lanes - 1);
    for (size_t lane = z->lanes - 1; lane-- > 0;)
        value = MK_MAKE(z->b, MK_SELECT, mk_extract(z->b, z->active, lane), mk_extract(z->b, vector, lane), value);
    return value;
}

static mk_node *compare(mk_vectorizer *z, mk_op op, mk_node *left, mk_node *right) {
    return mk_cast(z->b, MK_MAKE_WITH(z->b, op, 1, left, right), mk_lanes_type(z, &mk_bool));
}

mk_node *mk_vector_place(mk_vectorizer *z, mk_node *place) {
    if (place->op == MK_SYMBOL) return mk_map_get(&z->vectors, place).pointer;
    mk_node *array = place->op == MK_INDEX && place->children[0]->type->kind == MK_TYPE_ARRAY
                         ? mk_vector_place(z, place->children[0])
                         : NULL;
    if (!array) return NULL;
    z->gives_up |= !mk_is_same_in_lanes(z, place->children[1]);
    return MK_MAKE(z->b, MK_INDEX, array, place->children[1]);
}

/* A place in memory, with its subscripts evaluated, outermost first. */
typedef struct {
    mk_node *root, *steps[DEEPEST_PLACE];
    mk_lanes subscripts[DEEPEST_PLACE];
    size_t count;
    bool is_contiguous;
    mk_node *is_scattered; /* a test, if the lanes may turn out contiguous after all */
} access;

static void trace(mk_vectorizer *z, mk_node *place, access *a) {
    if (mk_is_same_in_lanes(z, place)) {
        a->root = place;
        a->is_contiguous = true;
        return;
    }
    if (place->op != MK_INDEX && place->op != MK_FIELD && place->op != MK_SWIZZLE)
        z->gives_up = true;
    else
        trace(z, place->children[0], a);
    if (z->gives_up) return;
    mk_lanes subscript = place->op == MK_INDEX ? mk_lanes_of(z, place->children[1]) : (mk_lanes){0};
    subscript.node = mk_hold_lanes(z, subscript.node, "at");
    a->is_contiguous = !a->count && subscript.shape == MK_CONSECUTIVE && place->type != &mk_bool;
    a->is_scattered = NULL;
    /* A subscript that is clamped or wrapped is consecutive but for the edges. */
    if (!a->count && subscript.shape == MK_VARYING && z->bends_integers && place->type != &mk_bool) {
        mk_node *in_a_row = mk_as_vector(z, (mk_lanes){mk_extract(z->b, subscript.node, 0), MK_CONSECUTIVE});
        a->is_scattered = MK_MAKE(z->b, MK_ANY_SET, compare(z, MK_NE, subscript.node, in_a_row));
        a->is_contiguous = z->has_edges = subscript.node && subscript.node->type->element->size >= 4;
    }
    a->steps[a->count] = place;
    a->subscripts[a->count++] = subscript;
}

static mk_node *place_in_lane(mk_builder *b, const access *a, size_t lane) {
    mk_node *place = a->root;
    for (size_t i = 0; i < a->count; i++) {
        mk_node *subscript = a->subscripts[i].node;
        if (a->subscripts[i].shape == MK_VARYING) subscript = mk_extract(b, subscript, lane);
        if (a->subscripts[i].shape == MK_CONSECUTIVE && lane)
            subscript = MK_MAKE(b, MK_ADD, subscript, mk_weak_integer(b, (int64_t)lane));
        place = mk_rebuild(b, a->steps[i], (mk_node *[]){place, subscript}, a->steps[i]->count);
    }
    return place;
}

/* When a contiguous access must go lane by lane after all; NULL for never. */
static mk_node *is_irregular(mk_vectorizer *z, const access *a) {
    mk_node *some_idle = mk_is_partial(z, 0) ? MK_MAKE(z->b, MK_ANY_SET, MK_MAKE(z->b, MK_BIT_NOT, z->active)) : NULL;
    if (some_idle && a->is_scattered) return MK_MAKE(z->b, MK_OR, some_idle, a->is_scattered);
    return some_idle ? some_idle : a->is_scattered;
}

static mk_lanes load(mk_vectorizer *z, mk_node *place) {
    mk_builder *b = z->b;
    access a = {0};
    const mk_type *type = mk_lanes_type(z, place->type);
    trace(z, place, &a);
    if (z->gives_up) return give_up(z, place);
    bool is_partial = mk_is_partial(z, 0);
    mk_node *whole = NULL, *irregular = is_irregular(z, &a), *parts[MK_MOST_LANES];
    if (a.is_contiguous)
        whole = mk_cast(b,
                        mk_build(b, MK_LOAD_LANES, &(mk_attributes){.type = stored_type(z, place->type)},
                                 MK_NODES(MK_MAKE(b, MK_ADDRESS, place_in_lane(b, &a, 0)))),
                        type);
    if (whole && !irregular) return varying(whole);
    size_t first = z->out.count;
    /* An idle lane repeats an active one's load, since a branch for each lane would be mispredicted. */
    for (size_t i = 0; i < a.count && is_partial; i++) {
        if (a.subscripts[i].shape == MK_SAME) continue;
        mk_node *own = mk_hold_lanes(z, mk_as_vector(z, a.subscripts[i]), "at");
        mk_node *safe = own ? mk_blend(z, z->active, own, mk_cast(b, mk_first_active(z, own), own->type)) : NULL;
        a.subscripts[i] = varying(mk_hold_lanes(z, safe, "safe"));
    }
    for (size_t i = 0; i < z->lanes; i++) parts[i] = place_in_lane(b, &a, i);
    mk_node *gathered = mk_cast(b, mk_compose(b, stored_type(z, place->type), parts, z->lanes), type);
    if (place->type == &mk_bool) gathered = MK_MAKE(b, MK_NEG, gathered);
    if (!whole) return varying(gathered);
    mk_node *loaded = mk_symbol(b, "loaded", type);
    mk_append(b, &z->out, MK_MAKE(b, MK_ASSIGN, loaded, gathered));
    mk_node *by_lane = mk_take_block(b, &z->out, first);
    mk_append(b, &z->out, MK_MAKE(b, MK_DECLARE, loaded));
    mk_append(b, &z->out, MK_MAKE(b, MK_IF, irregular, by_lane, MK_MAKE(b, MK_ASSIGN, loaded, whole)));
    return varying(loaded);
}

void mk_store_lanes(mk_vectorizer *z, mk_node *place, mk_node *value) {
    mk_builder *b = z->b;
    access a = {0};
    trace(z, place, &a);
    value = vector_of(z, value);
    if (place->type == &mk_float16 && !z->gives_up) value = mk_cast(b, value, stored_type(z, place->type));
    value = mk_hold_lanes(z, value, "lanes");
    if (z->gives_up) return;
    bool is_partial = mk_is_partial(z, 0), is_contiguous = a.is_contiguous && a.count;
    mk_node *irregular = is_irregular(z, &a);
    mk_node *whole = is_contiguous ? MK_MAKE(b, MK_STORE_LANES, value, MK_MAKE(b, MK_ADDRESS, place_in_lane(b, &a, 0)))
                                   : NULL,
            *parts[MK_MOST_LANES];
    for (size_t i = 0; i < z->lanes && (irregular || !whole); i++) {
        parts[i] = MK_MAKE(b, MK_ASSIGN, place_in_lane(b, &a, i), mk_cast(b, mk_extract(b, value, i), place->type));
        if (is_partial) parts[i] = mk_when(b, mk_extract(b, z->active, i), parts[i]);
    }
    mk_node *scattered = irregular || !whole ? mk_build(b, MK_BLOCK, NULL, parts, z->lanes) : NULL;
    mk_append(b, &z->out,
              whole && scattered ? MK_MAKE(b, MK_IF, irregular, scattered, whole)
              : whole            ? whole
                                 : scattered);
}

static mk_lanes lanes_of_conditional(mk_vectorizer *z, mk_node *node) {
    mk_builder *b = z->b;
    mk_node *condition = node->children[0], *decided = mk_integer(b, &mk_bool, node->op == MK_OR);
    mk_node *then = node->op == MK_OR ? decided : node->children[1],
            *otherwise = node->op == MK_AND ? decided : node->children[node->count - 1];
    if (!decided || condition->type != &mk_bool) return give_up(z, node);
    if ((then->traits | otherwise->traits) & (MK_READS_MEMORY | MK_MAY_FAULT))
        return mk_branch_to_value(z, condition, then, otherwise);
    mk_lanes test = mk_lanes_of(z, condition);
    if (node->op != MK_SELECT)
        return varying(MK_MAKE(b, node->op == MK_AND ? MK_BIT_AND : MK_BIT_OR, mk_as_vector(z, test),
                               vector_of(z, node->children[1])));
    then = vector_of(z, then);
    otherwise = vector_of(z, otherwise);
    return varying(test.shape == MK_SAME ? MK_MAKE(b, MK_SELECT, test.node, then, otherwise)
                                         : mk_blend(z, test.node, then, otherwise));
}

static mk_node *cast_lanes(mk_builder *b, mk_node *vector, const mk_type *type, bool is_known_to_fit) {
    return mk_build(b, MK_CAST, &(mk_attributes){.type = type, .integer = is_known_to_fit}, &vector, 1);
}

/* Lanes that do not fit are zeroed before the conversion, and replaced after it. */
static mk_node *saturate(mk_vectorizer *z, mk_node *value, const mk_type *to) {
    mk_builder *b = z->b;
    const mk_type *type = mk_lanes_type(z, to);
    if (!(value = mk_hold_lanes(z, value, "real"))) return NULL;
    mk_node *is_low = mk_hold_lanes(z, compare(z, MK_LE, value, mk_weak_real(b, (double)mk_integer_min(to))), "is_low");
    mk_node *top = mk_weak_real(b, (double)(mk_integer_max(to) + 1));
    mk_node *fits = MK_MAKE(b, MK_BIT_AND, MK_MAKE(b, MK_BIT_NOT, is_low), compare(z, MK_LT, value, top));
    mk_node *inside = cast_lanes(b, mk_blend(z, fits, value, mk_zero(b, value->type)), type, true);
    inside = mk_blend(z, is_low, mk_cast(b, mk_integer(b, to, (int64_t)mk_integer_min(to)), type), inside);
    return mk_blend(z, compare(z, MK_GE, value, top),
                    mk_cast(b, mk_integer(b, to, (int64_t)(uint64_t)mk_integer_max(to)), type), inside);
}

static mk_lanes lanes_of_cast(mk_vectorizer *z, mk_node *node) {
    mk_builder *b = z->b;
    const mk_type *from = node->children[0]->type, *to = node->type, *type = mk_lanes_type(z, to);
    mk_lanes operand = mk_lanes_of(z, node->children[0]);
    if (operand.shape == MK_CONSECUTIVE && to->kind == MK_TYPE_SIGNED && (node->integer || to->size > from->size))
        return (mk_lanes){mk_cast(b, operand.node, to), MK_CONSECUTIVE};
    mk_node *vector = mk_as_vector(z, operand);
    z->gives_up |= to == &mk_float16 && from == &mk_float64; /* it would round twice */
    if (z->gives_up) return give_up(z, node);
    if (to == &mk_bool) return varying(compare(z, MK_NE, vector, mk_weak_integer(b, 0)));
    if (from->kind == MK_TYPE_FLOAT && mk_is_integer(to)) return varying(saturate(z, vector, to));
    return varying(rounded(z, mk_cast(b, from == &mk_bool ? MK_MAKE(b, MK_NEG, vector) : vector, type), to));
}

static mk_node *shift(mk_vectorizer *z, const mk_node *node, mk_node *value, mk_node *count) {
    mk_builder *b = z->b;
    const mk_type *type = value->type,
                  *bits = node->op == MK_SAR ? type : mk_lanes_type(z, mk_integer_type(node->type->size, false));
    if (node->integer) return mk_cast(b, mk_exact(b, node->op, mk_cast(b, value, bits), mk_cast(b, count, bits)), type);
    z->gives_up |= node->children[1]->type != node->type;
    return z->gives_up ? NULL : MK_MAKE(b, node->op, value, count);
}

/* No CPU divides vectors of integers, but float64 holds the whole part of any quotient of integers that it holds. */
static mk_node *divide_as_reals(mk_vectorizer *z, mk_op op, mk_node *dividend, mk_node *divisor) {
    mk_builder *b = z->b;
    const mk_type *reals = mk_vector_type(b->types, &mk_float64, z->lanes, b->error);
    mk_node *zero = mk_weak_integer(b, 0);
    dividend = mk_hold_lanes(z, dividend, "dividend");
    divisor = mk_hold_lanes(z, divisor, "divisor");
    /* Over 0 or -1 the quotient is the product. */
    mk_node *is_special = mk_hold_lanes(
        z,
        compare(z, MK_EQ,
                MK_MAKE(b, MK_BIT_AND, MK_MAKE(b, MK_ADD, divisor, mk_weak_integer(b, 1)), mk_weak_integer(b, -2)),
                zero),
        "is_special");
    if (!dividend || !is_special) return NULL;
    const mk_type *type = dividend->type;
    mk_node *safe = mk_hold_lanes(z, mk_blend(z, is_special, mk_cast(b, mk_weak_integer(b, 1), type), divisor), "safe");
    mk_node *whole = mk_hold_lanes(
        z, cast_lanes(b, MK_MAKE(b, MK_DIV, mk_cast(b, dividend, reals), mk_cast(b, safe, reals)), type, true),
        "whole");
    mk_node *rest = mk_hold_lanes(z, MK_MAKE(b, MK_SUB, dividend, MK_MAKE(b, MK_MUL, whole, safe)), "rest");
    mk_node *went_up = mk_cast(b,
                               MK_MAKE(b, MK_BIT_AND, compare(z, MK_NE, rest, zero),
                                       compare(z, MK_LT, MK_MAKE(b, MK_BIT_XOR, rest, safe), zero)),
                               type);
    if (op == MK_MOD || op == MK_REM)
        return op == MK_REM ? rest : MK_MAKE(b, MK_ADD, rest, MK_MAKE(b, MK_BIT_AND, went_up, safe));
    return mk_blend(z, is_special, MK_MAKE(b, MK_MUL, dividend, divisor),
                    op == MK_QUOT ? whole : MK_MAKE(b, MK_ADD, whole, went_up));
}

/* Lanes of int64 go one by one if any has more than 52 bits. */
static mk_node *divide(mk_vectorizer *z, mk_op op, mk_node *dividend, mk_node *divisor) {
    mk_builder *b = z->b;
    z->gives_up |= !z->has_float64;
    if (z->gives_up) return NULL;
    const mk_type *type = dividend->type;
    if (type->element == &mk_int32) return divide_as_reals(z, op, dividend, divisor);
    const mk_type *wide = mk_lanes_type(z, &mk_int64);
    dividend = mk_hold_lanes(z, mk_cast(b, dividend, wide), "dividend");
    divisor = mk_hold_lanes(z, mk_cast(b, divisor, wide), "divisor");
    if (type != wide) return mk_cast(b, divide_as_reals(z, op, dividend, divisor), type);
    mk_node *half = mk_weak_integer(b, INT64_C(1) << 52), *result = mk_symbol(b, "divided", wide);
    mk_node *bits = MK_MAKE(b, MK_BIT_OR, MK_MAKE(b, MK_ADD, dividend, half), MK_MAKE(b, MK_ADD, divisor, half));
    mk_node *is_long =
        compare(z, MK_NE, MK_MAKE(b, MK_BIT_AND, bits, mk_weak_integer(b, -(INT64_C(1) << 53))), mk_weak_integer(b, 0));
    mk_append(b, &z->out, MK_MAKE(b, MK_DECLARE, result));
    size_t first = z->out.count;
    mk_append(b, &z->out, MK_MAKE(b, MK_ASSIGN, result, divide_as_reals(z, op, dividend, divisor)));
    mk_node *together = mk_take_block(b, &z->out, first);
    mk_append(b, &z->out,
              MK_MAKE(b, MK_IF, MK_MAKE(b, MK_ANY_SET, is_long),
                      MK_MAKE(b, MK_ASSIGN, result, MK_MAKE(b, op, dividend, divisor)), together));
    return result;
}

/* Whether an integer of 64 bits plainly has none of the high 32 set. */
static bool is_low_half(const mk_node *node) {
    if (node->op == MK_CONSTANT) return (uint64_t)node->integer <= UINT32_MAX;
    if (node->op == MK_CAST) return node->type->size == 8 && node->children[0]->type == &mk_uint32;
    return node->op == MK_BIT_AND && (is_low_half(node->children[0]) || is_low_half(node->children[1]));
}

static mk_node *operate(mk_vectorizer *z, const mk_node *node, mk_node **operands) {
    mk_builder *b = z->b;
    mk_op op = node->op;
    mk_rule rule = mk_ops[op].rule;
    const mk_type *type = mk_lanes_type(z, node->type);
    if (op == MK_NOT) return MK_MAKE(b, MK_BIT_NOT, operands[0]);
    if (op == MK_BITCAST) return mk_bitcast(b, operands[0], type);
    if (rule == MK_RULE_ORDER || rule == MK_RULE_EQUALITY) return compare(z, op, operands[0], operands[1]);
    if (rule == MK_RULE_SHIFT) return shift(z, node, operands[0], operands[1]);
    if (op == MK_MIN || op == MK_MAX) {
        for (size_t i = 0; i < 2; i++) operands[i] = mk_hold_lanes(z, operands[i], "operand");
        return mk_blend(z, compare(z, op == MK_MIN ? MK_LT : MK_GT, operands[1], operands[0]), operands[1],
                        operands[0]);
    }
    /* gcc would multiply the high halves too. */
    if (op == MK_MUL && z->is_for_gcc && type->size == 32 && mk_is_integer(node->type) && node->type->size == 8 &&
        is_low_half(node->children[0]) && is_low_half(node->children[1]))
        return MK_MAKE(b, MK_MUL_LOW, operands[0], operands[1]);
    z->bends_integers |= op == MK_MOD || op == MK_REM || op == MK_BIT_AND;
    /* Only a constant divisor is safe in the idle lanes too. */
    bool divides_plainly = (op == MK_QUOT || op == MK_REM) && node->integer && node->children[1]->op == MK_CONSTANT;
    bool divides = op >= MK_FLOOR_DIV && op <= MK_REM && mk_is_integer(node->type);
    bool by_variable = divides && node->children[1]->op != MK_CONSTANT;
    if (divides &&
        (node->type == &mk_int32 ? !divides_plainly : by_variable && z->has_float64 && node->type != &mk_uint64)) {
        z->divides |= by_variable;
        return divide(z, op, operands[0], operands[1]);
    }
    mk_node *result = mk_build(b, op, &(mk_attributes){.integer = divides_plainly}, operands, node->count);
    return rule == MK_RULE_CLASSIFY ? MK_MAKE(b, MK_NEG, mk_cast(b, result, type)) : rounded(z, result, node->type);
}

mk_lanes mk_lanes_of(mk_vectorizer *z, mk_node *node) {
    if (z->gives_up || z->b->error->status || mk_is_same_in_lanes(z, node)) return (mk_lanes){node, MK_SAME};
    mk_node *own = mk_vector_place(z, node);
    if (own) return varying(own);
    switch (node->op) {
    case MK_SYMBOL: return (mk_lanes){node, MK_CONSECUTIVE};
    case MK_INDEX:
    case MK_FIELD:
    case MK_SWIZZLE: return load(z, node);
    case MK_SELECT:
    case MK_AND:
    case MK_OR: return lanes_of_conditional(z, node);
    case MK_CAST: return lanes_of_cast(z, node);
    default: break;
    }
    bool keeps_bits = node->op == MK_BITCAST && node->type != &mk_float16 && node->children[0]->type != &mk_float16;
    if (mk_ops[node->op].rule == MK_RULE_OWN && !keeps_bits) return give_up(z, node);
    mk_lanes operands[3] = {0};
    for (uint32_t i = 0; i < node->count; i++) operands[i] = mk_lanes_of(z, node->children[i]);
    bool moves = (node->op == MK_ADD || (node->op == MK_SUB && operands[1].shape == MK_SAME)) &&
                 (node->integer || node->type == &mk_int64);
    if (moves && operands[0].shape + operands[1].shape == MK_CONSECUTIVE)
        return (mk_lanes){
            MK_MAKE_WITH(z->b, node->op, !mk_is_partial(z, 0) && node->integer, operands[0].node, operands[1].node),
            MK_CONSECUTIVE};
    mk_node *vectors[3] = {0};
    for (uint32_t i = 0; i < node->count; i++)
        if (!(vectors[i] = mk_as_vector(z, operands[i]))) return give_up(z, node);
    return varying(vectors[0] ? operate(z, node, vectors) : NULL);
}
