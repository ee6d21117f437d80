/* Arithmetic and conversions. Every integer is an int64, as in Lua. A float that comes from literals, Lua numbers and
 * integers alone is weak: it is computed in float64, as Lua would, and takes the type of any other float that it meets.
 * Each conversion is made here, so the AST's own promotions never apply. */
#include "lift/lifter.h"

number_form mk_lift_form(const value *v) {
    return (number_form){v->node->type, v->is_weak};
}

static const mk_type *real_type(const mk_type *type) {
    return type->kind == MK_TYPE_VECTOR || type->kind == MK_TYPE_COMPLEX ? type->element : type;
}

/* The higher of two wins: integers by size, then weak floats, then floats by size. */
static size_t precedence(number_form form) {
    const mk_type *real = real_type(form.type);
    if (real->kind != MK_TYPE_FLOAT) return 2 * real->size + (real->kind == MK_TYPE_UNSIGNED);
    return form.is_weak ? 32 : 32 + real->size;
}

static bool is_numeric(const mk_type *type) {
    return mk_lane_type(type) != &mk_bool && type->kind != MK_TYPE_STRUCT;
}

static bool meet_forms(lifter *l, number_form *form, number_form other) {
    if (form->type == other.type) {
        form->is_weak &= other.is_weak;
        return true;
    }
    if (!is_numeric(form->type) || !is_numeric(other.type)) return false;
    number_form higher = precedence(other) > precedence(*form) ? other : *form;
    const mk_type *real = real_type(higher.type);
    const mk_type *shaped = form->type->kind >= other.type->kind ? form->type : other.type;
    const mk_type *plain = shaped == form->type ? other.type : form->type;
    if (shaped->kind == MK_TYPE_COMPLEX) higher.type = real == &mk_float64 ? &mk_complex128 : &mk_complex64;
    if (shaped->kind == MK_TYPE_VECTOR) {
        if (mk_is_scalar(plain) && (plain == &mk_int64 || shaped->element->kind == MK_TYPE_FLOAT))
            real = shaped->element; /* a scalar takes the lanes' type */
        else if (!mk_is_scalar(plain) && (plain->kind != MK_TYPE_VECTOR || plain->length != shaped->length))
            return false;
        higher = (number_form){mk_vector_type(l->b->types, real, shaped->length, l->b->error), false};
    }
    if (higher.type) *form = higher;
    return higher.type;
}

bool mk_lift_meet(lifter *l, number_form *form, const value *other) {
    return meet_forms(l, form, mk_lift_form(other));
}

mk_node *mk_lift_unrounded(mk_node *integer) {
    mk_node *real = integer->op == MK_CAST && integer->type == &mk_int64 ? integer->children[0] : NULL;
    return real && (real->op == MK_FLOOR || real->op == MK_CEIL) ? real : NULL;
}

mk_node *mk_lift_cast(lifter *l, mk_node *node, const mk_type *type) {
    mk_builder *b = l->b;
    if (!node || !type || node->type == type) return type ? node : NULL;
    mk_node *const *parts = node->children, *real = mk_lift_unrounded(node);
    /* Lua keeps as a float what is too large for an integer. Adding zero drops the sign of -0. */
    if (real && real_type(type)->kind == MK_TYPE_FLOAT)
        return mk_cast(b, MK_MAKE(b, MK_ADD, real, mk_zero(b, real->type)), type);
    if (node->op == MK_SELECT && parts[1]->op == MK_CONSTANT && parts[2]->op == MK_CONSTANT && mk_is_scalar(type))
        return MK_MAKE(b, MK_SELECT, parts[0], mk_cast(b, parts[1], type), mk_cast(b, parts[2], type));
    if (node->op == MK_COMPOSE && node->count && node->type->kind == MK_TYPE_COMPLEX && type->kind == MK_TYPE_COMPLEX)
        return mk_compose(b, type, MK_NODES(mk_cast(b, parts[0], type->element), mk_cast(b, parts[1], type->element)));
    /* Widening an integer on its way to another type changes nothing, unless it reads a uint64 as signed. */
    if (node->op == MK_CAST && node->type == &mk_int64 && mk_is_integer(parts[0]->type) &&
        (parts[0]->type != &mk_uint64 || mk_is_integer(type)))
        node = parts[0];
    return mk_cast(b, node, type);
}

static const value *as_number(lifter *l, const value *v, const char *use) {
    v = mk_lift_narrow(l, v, mk_lift_is_number, use);
    if (!v || mk_lift_is_number(v)) return v;
    const char *advice = v->kind == VALUE_PLACE    ? ": subscript it"
                         : mk_lift_is_boolean(v)   ? ": write `c and 1 or 0`"
                         : v->kind == VALUE_STRING ? ": a kernel takes numbers, not strings"
                                                   : "";
    return mk_lift_refuse(l, "attempt to %s %s%s", use, mk_lift_describe(l, v), advice);
}

const value *mk_lift_scalar(lifter *l, const value *v, const char *use) {
    v = as_number(l, v, use);
    if (!v || mk_is_scalar(v->node->type)) return v;
    return mk_lift_refuse(l, "attempt to %s %s: take one of its parts", use, mk_lift_describe(l, v));
}

mk_node *mk_lift_is_whole(lifter *l, mk_node *real) {
    mk_builder *b = l->b;
    if (real && real->type == &mk_float16) real = mk_cast(b, real, &mk_float32);
    if (!real) return NULL;
    mk_node *back = mk_cast(b, mk_cast(b, real, &mk_int64), real->type), *limit = mk_real(b, real->type, 0x1p63);
    return mk_lift_and(l, mk_lift_fold(l, MK_MAKE(b, MK_EQ, back, real)),
                       mk_lift_fold(l, MK_MAKE(b, MK_LT, real, limit)));
}

mk_node *mk_lift_to_integer(lifter *l, const value *v, const char *use) {
    if (!(v = mk_lift_scalar(l, v, use))) return NULL;
    if (v->node->type == &mk_int64) return v->node;
    mk_node *real = mk_lift_hold_node(l, v->node, "whole");
    mk_lift_assert(l, mk_lift_is_whole(l, real), "number has no integer representation");
    return mk_cast(l->b, real, &mk_int64);
}

bool mk_lift_constant(lifter *l, const value *v, const char *what, int64_t *integer) {
    if (v && !mk_lift_is_number(v)) mk_lift_refuse(l, "%s must be an integer, got %s", what, mk_lift_describe(l, v));
    if (!v || !mk_lift_is_number(v)) return false;
    if (!mk_lift_is_constant(v)) {
        if (!mk_lift_demand_constant(l, v->node, true))
            mk_lift_refuse(l,
                           "%s must be known before the launch: use a literal, a captured number or a number "
                           "argument",
                           what);
        return false;
    }
    mk_node *is_whole = v->node->type == &mk_int64 ? NULL : mk_lift_is_whole(l, v->node);
    if (is_whole && !is_whole->integer) return mk_lift_refuse(l, "%s must be an integer, got a fraction", what);
    const mk_node *whole = mk_cast(l->b, v->node, &mk_int64);
    if (whole) *integer = whole->integer;
    return whole;
}

static const char *use_of(lifter *l, mk_op op) {
    if (op >= MK_BIT_NOT && op <= MK_SHR) return "perform a bitwise operation on";
    bool is_operator = op <= MK_MOD || op == MK_POW;
    return is_operator ? "perform arithmetic on" : mk_lift_format(l, "apply %s to", mk_ops[op].name);
}

static const value *operand_for(lifter *l, mk_op op, const value *v) {
    mk_rule rule = mk_ops[op].rule;
    if (v && !mk_lift_is_number(v)) v = as_number(l, v, use_of(l, op));
    bool needs_integer = rule == MK_RULE_INTEGER || rule == MK_RULE_SHIFT;
    if (!v || !needs_integer || v->node->type->kind != MK_TYPE_FLOAT) return v;
    return mk_lift_data(l, mk_lift_to_integer(l, v, use_of(l, op)), false);
}

const value *mk_lift_compute(lifter *l, mk_op op, values given) {
    const value *operands[3];
    mk_node *nodes[3];
    if (given.count < 1 || given.count > (int)MK_COUNT(operands)) return NULL;
    for (int i = 0; i < given.count; i++)
        if (!(operands[i] = operand_for(l, op, given.items[i]))) return NULL;
    number_form form = mk_lift_form(operands[0]);
    for (int i = 1; i < given.count; i++)
        if (!mk_lift_meet(l, &form, operands[i]))
            return mk_lift_refuse(l, "%s and %s do not go together", mk_lift_describe(l, operands[0]),
                                  mk_lift_describe(l, operands[i]));
    mk_rule rule = mk_ops[op].rule;
    if (rule == MK_RULE_FLOAT || rule == MK_RULE_ANALYTIC || rule == MK_RULE_CLASSIFY)
        meet_forms(l, &form, (number_form){&mk_float64, true});
    for (int i = 0; i < given.count; i++) {
        mk_node *node = operands[i]->node;
        nodes[i] = mk_lift_cast(l, node, mk_is_scalar(node->type) ? real_type(form.type) : form.type);
    }
    mk_node *result = mk_build(l->b, op, NULL, nodes, (size_t)given.count);
    return mk_lift_data(l, result, form.is_weak && rule != MK_RULE_CLASSIFY);
}

static bool is_operand(const value *v) {
    return mk_lift_is_table(v) || mk_lift_is_number(v);
}

bool mk_lift_overload(lifter *l, const char *event, values operands, const void *syntax, const value **result) {
    for (int i = 0; i < operands.count; i++) {
        const value *v = operands.items[i];
        const value *handler = mk_lift_is_table(v) ? mk_lift_metamethod(l, v, event) : &mk_lift_nil;
        if (handler && mk_lift_is_nil(handler)) continue;
        *result = mk_lift_nth(mk_lift_call(l, handler, (call){NULL, operands, 1, syntax, NULL}), 0);
        return true;
    }
    return false;
}

/* A plain {re, im} is a complex number to another complex number. */
static const value *beside(lifter *l, const value *v, const value *other) {
    if (!mk_lift_is_table(v) || other->kind != VALUE_DATA || other->node->type->kind != MK_TYPE_COMPLEX) return v;
    return mk_lift_data(l, mk_lift_convert(l, v, other->node->type), other->is_weak);
}

const value *mk_lift_arithmetic(lifter *l, mk_op op, values given, const void *syntax) {
    const value *left = mk_lift_narrow(l, given.items[0], is_operand, use_of(l, op)), *result;
    const value *right = given.count == 1 ? left : mk_lift_narrow(l, given.items[1], is_operand, use_of(l, op));
    if (!left || !right) return NULL;
    if (mk_lift_is_table(left) || mk_lift_is_table(right)) {
        const char *event = op == MK_NEG ? "__unm" : mk_lift_format(l, "__%s", mk_ops[op].name);
        if (mk_lift_overload(l, event, VALUES(left, right), syntax, &result)) return result;
    }
    /* Lua squares by multiplying. */
    if (op == MK_POW && mk_lift_is_constant(right) && mk_lift_is_number(left) && mk_is_scalar(left->node->type) &&
        (right->is_weak ? right->node->real == 2 : right->node->type == &mk_int64 && right->node->integer == 2)) {
        if (left->node->type == &mk_int64) left = mk_lift_data(l, mk_lift_cast(l, left->node, &mk_float64), true);
        left = mk_lift_hold(l, left, "base");
        return mk_lift_compute(l, MK_MUL, VALUES(left, left));
    }
    const value *operands[] = {beside(l, left, right), beside(l, right, left)};
    return mk_lift_compute(l, op, (values){operands, given.count == 1 ? 1 : 2});
}

static mk_node *convert_table(lifter *l, const value *v, const mk_type *type) {
    size_t count = mk_part_count(type);
    mk_node **parts = mk_lift_allocate(l, count, sizeof *parts);
    if (!parts || !(v = mk_lift_hold(l, v, NULL))) return NULL;
    if (v->kind == VALUE_TABLE && (size_t)v->table->count > count)
        return mk_lift_refuse(l, "expected a table of %zu values for a %s, got %d", count, type->name, v->table->count);
    for (size_t i = 0; i < count; i++) {
        mk_field field = mk_part(type, i);
        const value *part = type->fields ? mk_lift_field(l, v, field.name) : &mk_lift_nil;
        if (part && mk_lift_is_nil(part)) part = mk_lift_index(l, v, mk_lift_integer(l, (int64_t)i + 1), NULL);
        if (part && mk_lift_is_nil(part))
            return type->fields ? mk_lift_refuse(l, "the table has no field '%s'", field.name)
                                : mk_lift_refuse(l, "expected a table of %zu values for a %s", count, type->name);
        if (!(parts[i] = mk_lift_convert(l, part, field.type))) return NULL;
    }
    return mk_compose(l->b, type, parts, count);
}

static bool is_aggregate(const value *v) {
    return is_operand(v) || mk_lift_is_container(v);
}

static values convert_option(lifter *l, const value *option, const void *type) {
    return mk_lift_one(l, mk_lift_data(l, mk_lift_convert(l, option, type), false));
}

mk_node *mk_lift_convert(lifter *l, const value *v, const mk_type *type) {
    v = mk_lift_narrow(l, v,
                       type == &mk_bool     ? mk_lift_is_boolean
                       : mk_is_scalar(type) ? mk_lift_is_number
                                            : is_aggregate,
                       "store");
    if (v && v->kind == VALUE_CHOICE && mk_part_count(type))
        v = mk_lift_nth(mk_lift_distribute(l, v->parts, convert_option, type), 0);
    if (!v) return NULL;
    if (mk_lift_is_table(v) && mk_part_count(type)) return convert_table(l, v, type);
    const mk_type *from = v->kind == VALUE_DATA || v->kind == VALUE_PLACE ? v->node->type : &mk_void;
    if (from == type) return v->node;
    bool fits_shape = mk_is_scalar(from) || (from->kind == type->kind && from->length == type->length);
    if (!mk_lift_is_number(v) || !is_numeric(from) || !is_numeric(type) || type->kind > MK_TYPE_VECTOR || !fits_shape)
        return mk_lift_refuse(l, "cannot store %s as %s%s", mk_lift_describe(l, v), type->name,
                              from == &mk_bool ? ": write `c and 1 or 0`" : "");
    if (mk_is_integer(real_type(type)) && !mk_is_integer(real_type(from)))
        return mk_lift_refuse(l, "cannot store a float as %s: use math.floor or mk.cast", type->name);
    return mk_lift_cast(l, v->node, type);
}
