/* Constants, casts and the implicit conversions. A cast of a constant is a constant. */
#include <math.h>

#include "ast/draft.h"
#include "ast/fold.h"
#include "base/text.h"

static mk_node *constant(mk_builder *b, mk_attributes attributes) {
    return mk_build(b, MK_CONSTANT, &attributes, NULL, 0);
}

static int64_t wrap(int64_t value, const mk_type *type) {
    if (type == &mk_bool) return value != 0;
    unsigned spare = 64 - 8 * (unsigned)type->size;
    uint64_t high = (uint64_t)value << spare;
    return type->kind == MK_TYPE_SIGNED ? (int64_t)high >> spare : (int64_t)(high >> spare);
}

static mk_scalar from_real(double value, const mk_type *to) {
    if (to == &mk_bool) return (mk_scalar){.integer = value != 0};
    if (mk_is_integer(to)) {
        mk_wide whole = isnan(value) ? 0 : (mk_wide)fmax(-0x1p64, fmin(value, 0x1p64));
        return (mk_scalar){.integer = (int64_t)(uint64_t)MK_MAX(mk_integer_min(to), MK_MIN(whole, mk_integer_max(to)))};
    }
    if (to == &mk_float32) value = (float)value;
    if (to == &mk_float16) value = mk_float16_value(mk_float16_bits(value));
    return (mk_scalar){.real = isnan(value) ? NAN : value};
}

mk_scalar mk_scalar_cast(mk_scalar scalar, const mk_type *from, const mk_type *to) {
    if (from->kind == MK_TYPE_FLOAT) return from_real(scalar.real, to);
    if (to->kind != MK_TYPE_FLOAT) return (mk_scalar){.integer = wrap(scalar.integer, to)};
    /* Rounded once: going through a double first could round twice. */
    uint64_t whole = (uint64_t)scalar.integer;
    if (from == &mk_uint64) return from_real(to == &mk_float32 ? (double)(float)whole : (double)whole, to);
    return from_real(to == &mk_float32 ? (double)(float)scalar.integer : (double)scalar.integer, to);
}

static mk_node *cast_scalar(mk_builder *b, mk_scalar value, const mk_type *from, const mk_type *to) {
    return constant(b, (mk_attributes){.type = to, .integer = mk_scalar_cast(value, from, to).integer});
}

mk_node *mk_integer(mk_builder *b, const mk_type *type, int64_t value) {
    if (!mk_is_scalar(type)) return mk_cast(b, mk_weak_integer(b, value), type);
    return cast_scalar(b, (mk_scalar){.integer = value}, &mk_int64, type);
}

mk_node *mk_real(mk_builder *b, const mk_type *type, double value) {
    if (!mk_is_scalar(type)) return mk_cast(b, mk_weak_real(b, value), type);
    return cast_scalar(b, (mk_scalar){.real = value}, &mk_float64, type);
}

mk_node *mk_weak_integer(mk_builder *b, int64_t value) {
    return constant(b, (mk_attributes){.type = &mk_int64, .integer = value, .weak = true});
}

mk_node *mk_weak_real(mk_builder *b, double value) {
    return constant(b, (mk_attributes){.type = &mk_float64, .real = isnan(value) ? NAN : value, .weak = true});
}

mk_node *mk_zero(mk_builder *b, const mk_type *type) {
    if (!type) return NULL;
    return mk_is_scalar(type) ? mk_integer(b, type, 0) : mk_compose(b, type, NULL, 0);
}

mk_node *mk_cast(mk_builder *b, mk_node *value, const mk_type *type) {
    if (value && value->type == type && !value->weak) return value;
    return mk_build(b, MK_CAST, &(mk_attributes){.type = type}, &value, 1);
}

mk_node *mk_bitcast(mk_builder *b, mk_node *value, const mk_type *type) {
    return mk_build(b, MK_BITCAST, &(mk_attributes){.type = type}, &value, 1);
}

/* Applies a conversion to both sides of a choice between Lua numbers. */
static mk_node *convert_sides(mk_builder *b, mk_node *choice, const mk_type *type,
                              mk_node *(*convert)(mk_builder *, mk_node *, const mk_type *)) {
    mk_node *first = convert(b, choice->children[1], type);
    return MK_MAKE(b, MK_SELECT, choice->children[0], first, convert(b, choice->children[2], type));
}

static bool keeps_qualifiers(const mk_type *from, const mk_type *to) {
    return from->qualifiers.space == to->qualifiers.space && from->qualifiers.is_const <= to->qualifiers.is_const;
}

static mk_node *decay(mk_builder *b, mk_node *array) {
    return MK_MAKE(b, MK_ADDRESS, mk_extract(b, array, 0));
}

bool mk_check_cast(mk_builder *b, mk_draft *draft) {
    mk_node **value = &draft->children[0];
    const mk_type *from = (*value)->type, *to = draft->attributes.type;
    if (from == to && !(*value)->weak) return (draft->result = *value);
    if (mk_is_scalar(from) && mk_is_scalar(to)) {
        if ((*value)->op == MK_CONSTANT)
            draft->result = cast_scalar(b, (mk_scalar){.integer = (*value)->integer}, from, to);
        else if ((*value)->weak)
            draft->result = convert_sides(b, *value, to, mk_cast);
        return true;
    }
    if (mk_is_scalar(from) && to->kind == MK_TYPE_VECTOR) return (*value = mk_cast(b, *value, to->element));
    if (mk_is_scalar(from) && to->kind == MK_TYPE_COMPLEX)
        return (draft->result = mk_compose(b, to, MK_NODES(mk_cast(b, *value, to->element), mk_zero(b, to->element))));
    if (from->kind == MK_TYPE_ARRAY && to->kind == MK_TYPE_POINTER)
        return (draft->result = mk_cast(b, decay(b, *value), to));
    if (from->kind == to->kind && (to->kind == MK_TYPE_COMPLEX || to->kind == MK_TYPE_VECTOR) &&
        from->length == to->length)
        return true;
    if (from->kind == MK_TYPE_POINTER && to->kind == MK_TYPE_POINTER)
        return keeps_qualifiers(from, to) ||
               mk_refuse(b, draft, "a %s cannot become a %s: a pointer keeps its address space and its const",
                         from->name, to->name);
    if (from->kind == MK_TYPE_POINTER && mk_is_integer(to) && to->size == 8) return true;
    return mk_refuse(b, draft, "a %s cannot become a %s%s", from->name, to->name,
                     from->kind == MK_TYPE_COMPLEX ? ": take its .re, .im or abs" : "");
}

bool mk_weak_fits(const mk_node *weak, const mk_type *integer_type) {
    if (weak->op == MK_SELECT)
        return mk_weak_fits(weak->children[1], integer_type) && mk_weak_fits(weak->children[2], integer_type);
    /* Lua spells the upper half of uint64 as negative integers. */
    return integer_type->size == 8 ||
           (weak->integer >= mk_integer_min(integer_type) && weak->integer <= mk_integer_max(integer_type));
}

mk_node *mk_settle(mk_builder *b, mk_node *value) {
    if (!value || !value->weak) return value;
    return mk_cast(b, value, value->type == &mk_int64 && mk_weak_fits(value, &mk_int32) ? &mk_int32 : value->type);
}

mk_node *mk_condition(mk_builder *b, mk_node *value) {
    if (!value || !mk_has_value(value)) return mk_convert(b, value, &mk_bool);
    if (mk_lane_type(value->type) == &mk_bool) return value;
    if (mk_is_integer(mk_lane_type(value->type))) return MK_MAKE(b, MK_NE, value, mk_weak_integer(b, 0));
    mk_fail(b->error, "a condition must be a bool or an integer, got a %s: compare it", value->type->name);
    return NULL;
}

static mk_node *convert_literal(mk_builder *b, mk_node *value, const mk_type *type) {
    if (value->op == MK_SELECT) return convert_sides(b, value, type, mk_convert);
    mk_node *result = mk_cast(b, value, type);
    if (!result || type->kind == MK_TYPE_FLOAT) return result;
    bool is_real = value->type == &mk_float64;
    if (is_real ? (double)mk_constant_value(result) == value->real && value->real < (double)(mk_integer_max(type) + 1)
                : mk_weak_fits(value, type))
        return result;
    mk_text text = {0};
    if (is_real)
        mk_text_real(&text, value->real, false);
    else
        mk_text_integer(&text, value->integer);
    mk_fail(b->error, "%s is not a value of type %s", mk_text_string(&text), type->name);
    mk_text_free(&text);
    return NULL;
}

/* C cannot copy an array, so a copy names each element. */
static mk_node *copy_elements(mk_builder *b, mk_node *array) {
    enum { LARGEST_COPY = 4096 };
    if (array->traits & MK_HAS_EFFECT || array->type->size > LARGEST_COPY) {
        mk_fail(b->error, "this %s cannot be copied whole: copy its elements in a loop", array->type->name);
        return NULL;
    }
    mk_nodes parts = {0};
    for (size_t i = 0; i < array->type->length; i++) mk_append(b, &parts, mk_extract(b, array, i));
    mk_node *copy = mk_compose(b, array->type, parts.items, parts.count);
    mk_free(parts.items);
    return copy;
}

mk_node *mk_convert(mk_builder *b, mk_node *value, const mk_type *type) {
    if (!value || !type) return NULL;
    const mk_type *from = value->type;
    const char *advice = "";
    if (!mk_has_value(value)) {
        mk_fail(b->error, "expected a %s, got a %s, which has no value", type->name, mk_ops[value->op].name);
        return NULL;
    }
    if (from == type && from->kind == MK_TYPE_ARRAY && value->op != MK_COMPOSE) return copy_elements(b, value);
    if (from == type && !value->weak) return value;
    if (mk_is_scalar(from) && mk_is_scalar(type)) {
        if (value->weak) return convert_literal(b, value, type);
        if (from->kind == MK_TYPE_BOOL || type->kind == MK_TYPE_FLOAT || (mk_is_integer(from) && mk_is_integer(type)))
            return mk_cast(b, value, type);
        advice = type == &mk_bool ? ": compare it" : ": it needs a cast";
    } else if (mk_is_scalar(from) && (type->kind == MK_TYPE_VECTOR || type->kind == MK_TYPE_COMPLEX)) {
        return mk_cast(b, mk_convert(b, value, type->element), type);
    } else if (from->kind == MK_TYPE_COMPLEX && type->kind == MK_TYPE_COMPLEX) {
        return mk_cast(b, value, type);
    } else if (from->kind == MK_TYPE_ARRAY && type->kind == MK_TYPE_POINTER) {
        return mk_convert(b, decay(b, value), type);
    } else if (mk_is_reference(from) && from->kind == type->kind && from->element == type->element &&
               from->length == type->length && keeps_qualifiers(from, type)) {
        return from->kind == MK_TYPE_VIEW ? value : mk_cast(b, value, type);
    }
    mk_fail(b->error, "expected a %s, got a %s%s", type->name, from->name, advice);
    return NULL;
}
