/* Typing of operators and math functions: the one place where operands meet and are promoted. */
#include "ast/draft.h"
#include "ast/fold.h"

static const mk_type *promoted(const mk_type *type) {
    return (type == &mk_bool || mk_is_integer(type)) && type->size < 4 ? &mk_int32 : type;
}

static bool never_negative(const mk_node *node) {
    if (mk_is_integer_constant(node)) return mk_constant_value(node) >= 0;
    return node->type->kind != MK_TYPE_SIGNED || mk_ops[node->op].rule == MK_RULE_ID;
}

/* C's usual conversions. With `by_value`, a signed operand that may be negative is never made unsigned: the result is
 * int64, or NULL if the other is a uint64. */
static const mk_type *meet_integers(mk_node *const *operands, size_t count, bool by_value) {
    const mk_type *type = &mk_int32;
    bool may_be_negative = false;
    for (size_t i = 0; i < count; i++) {
        if (operands[i]->weak) continue;
        const mk_type *own = promoted(operands[i]->type);
        if (own->size > type->size || (own->size == type->size && own->kind == MK_TYPE_UNSIGNED)) type = own;
        may_be_negative |= !never_negative(operands[i]);
    }
    if (by_value && may_be_negative && type->kind == MK_TYPE_UNSIGNED) return type->size < 8 ? &mk_int64 : NULL;
    for (size_t i = 0; i < count; i++)
        if (operands[i]->weak && !mk_weak_fits(operands[i], type) &&
            (by_value || !mk_weak_fits(operands[i], &mk_int32)))
            return &mk_int64;
    return type;
}

static const mk_type *meet_scalars(mk_node *const *operands, size_t count, bool by_value, bool as_float) {
    const mk_type *real = NULL;
    bool is_complex = false;
    for (size_t i = 0; i < count; i++) {
        const mk_type *own = operands[i]->type;
        is_complex |= own->kind == MK_TYPE_COMPLEX;
        if (own->kind == MK_TYPE_COMPLEX) own = own->element;
        as_float |= own->kind == MK_TYPE_FLOAT;
        if (own->kind == MK_TYPE_FLOAT && !operands[i]->weak && (!real || own->size > real->size)) real = own;
    }
    if (is_complex) return real == &mk_float64 ? &mk_complex128 : &mk_complex64;
    if (as_float) return real ? real : &mk_float64;
    return meet_integers(operands, count, by_value);
}

static bool refuse_operands(mk_builder *b, const mk_draft *draft, mk_node *const *operands, size_t count,
                            const char *wanted) {
    if (count == 1) return mk_refuse(b, draft, "expected %s, got a %s", wanted, operands[0]->type->name);
    return mk_refuse(b, draft, "expected %s, got a %s and a %s", wanted, operands[0]->type->name,
                     operands[1]->type->name);
}

/* Converts the operands to one type and returns it. Scalars take the type of a vector that they meet. */
static const mk_type *meet(mk_builder *b, const mk_draft *draft, mk_node **operands, size_t count, bool by_value,
                           bool as_float) {
    const mk_type *type = NULL;
    for (size_t i = 0; i < count; i++) {
        const mk_type *own = operands[i]->type;
        if (own->kind > MK_TYPE_VECTOR) return refuse_operands(b, draft, operands, count, "numbers"), NULL;
        if (own->kind != MK_TYPE_VECTOR) continue;
        if (type && type != own) return refuse_operands(b, draft, operands, count, "vectors of one type"), NULL;
        type = own;
    }
    bool is_vector = type;
    if (!type) type = meet_scalars(operands, count, by_value, as_float);
    if (!type) return refuse_operands(b, draft, operands, count, "operands of one signedness (cast one)"), NULL;
    for (size_t i = 0; i < count; i++) {
        /* A complex number times a real one scales each part, which is faster and keeps infinities. */
        bool scales = type->kind == MK_TYPE_COMPLEX && mk_is_scalar(operands[i]->type) &&
                      (draft->op == MK_MUL || (draft->op == MK_DIV && i == 1));
        operands[i] =
            is_vector ? mk_convert(b, operands[i], type) : mk_cast(b, operands[i], scales ? type->element : type);
    }
    return b->error->status ? NULL : type;
}

static const mk_type *truth_type(mk_builder *b, const mk_type *operand) {
    return operand->kind == MK_TYPE_VECTOR ? mk_vector_type(b->types, &mk_bool, operand->length, b->error) : &mk_bool;
}

static bool check_pointers(mk_builder *b, mk_draft *draft) {
    mk_node **operands = draft->children;
    const mk_type *left = operands[0]->type, *right = operands[1]->type;
    mk_rule rule = mk_ops[draft->op].rule;
    if (left->kind == right->kind) {
        if (left->element == right->element && left->qualifiers.space == right->qualifiers.space &&
            left->element != &mk_void && (draft->op == MK_SUB || rule == MK_RULE_ORDER || rule == MK_RULE_EQUALITY))
            return (draft->attributes.type = draft->op == MK_SUB ? &mk_int64 : &mk_bool);
    } else {
        size_t pointer = right->kind == MK_TYPE_POINTER;
        draft->attributes.type = operands[pointer]->type;
        if (mk_is_integer(operands[!pointer]->type) && draft->attributes.type->element != &mk_void &&
            (draft->op == MK_ADD || (draft->op == MK_SUB && pointer == 0)))
            return (operands[!pointer] = mk_settle(b, operands[!pointer])) != NULL;
    }
    return refuse_operands(b, draft, operands, 2, "numbers (subscript a pointer to read it)");
}

static bool check_shift(mk_builder *b, mk_draft *draft) {
    mk_node **operands = draft->children;
    for (size_t i = 0; i < 2; i++)
        if (!mk_is_integer(mk_lane_type(operands[i]->type)) && operands[i]->type != &mk_bool)
            return refuse_operands(b, draft, operands, 2, "integers");
    if (operands[0]->type->kind == MK_TYPE_VECTOR || operands[1]->type->kind == MK_TYPE_VECTOR)
        return (draft->attributes.type = meet(b, draft, operands, 2, false, false));
    draft->attributes.type = promoted(operands[0]->type);
    operands[0] = mk_cast(b, operands[0], draft->attributes.type);
    mk_node *count = mk_settle(b, operands[1]);
    return count && (operands[1] = mk_cast(b, count, promoted(count->type) == &mk_int32 ? &mk_int32 : &mk_int64));
}

static bool check_logic(mk_builder *b, mk_draft *draft) {
    for (size_t i = 0; i < draft->count; i++)
        if (!(draft->children[i] = mk_condition(b, draft->children[i]))) return false;
    draft->attributes.type = draft->children[0]->type;
    return draft->children[draft->count - 1]->type == draft->attributes.type ||
           refuse_operands(b, draft, draft->children, 2, "conditions of one shape");
}

/* No type holds both a negative integer and any uint64, so the sign is tested first. */
static bool compare_across_signs(mk_builder *b, mk_draft *draft) {
    size_t side = draft->children[0]->type == &mk_uint64;
    mk_node *value = draft->children[side], *operands[] = {draft->children[0], draft->children[1]};
    if ((operands[0]->traits | operands[1]->traits) & MK_HAS_EFFECT)
        return refuse_operands(b, draft, operands, 2, "operands of one signedness (cast one)");
    operands[side] = mk_cast(b, value, &mk_uint64);
    bool is_less = draft->op == MK_LT || draft->op == MK_LE;
    bool holds_if_negative = draft->op == MK_NE || (draft->op != MK_EQ && is_less == (side == 0));
    mk_node *sign = MK_MAKE(b, holds_if_negative ? MK_LT : MK_GE, value, mk_weak_integer(b, 0));
    return (draft->result =
                MK_MAKE(b, holds_if_negative ? MK_OR : MK_AND, sign, mk_build(b, draft->op, NULL, operands, 2)));
}

static bool all_are(const mk_draft *draft, bool (*test)(const mk_node *)) {
    for (size_t i = 0; i < draft->count; i++)
        if (!test(draft->children[i])) return false;
    return true;
}

static bool is_bool(const mk_node *node) {
    return mk_lane_type(node->type) == &mk_bool;
}

static bool is_integer(const mk_node *node) {
    return mk_is_integer(node->type);
}

static bool is_literal(const mk_node *node) {
    return node->weak && node->op == MK_CONSTANT;
}

/* What the rule demands of the operands' common lane type, or NULL if it has that. */
static const char *unmet_demand(mk_rule rule, const mk_type *lane) {
    if (lane == &mk_bool) return "numbers";
    switch (rule) {
    case MK_RULE_INTEGER: return mk_is_integer(lane) ? NULL : "integers";
    case MK_RULE_REAL:
    case MK_RULE_ORDER: return lane->kind != MK_TYPE_COMPLEX ? NULL : "real numbers";
    case MK_RULE_FLOAT:
    case MK_RULE_CLASSIFY: return lane->kind == MK_TYPE_FLOAT ? NULL : "floats";
    case MK_RULE_ANALYTIC: return !mk_is_integer(lane) ? NULL : "floats";
    default: return NULL;
    }
}

static bool check_numbers(mk_builder *b, mk_draft *draft) {
    mk_rule rule = mk_ops[draft->op].rule;
    bool compares = rule == MK_RULE_ORDER || rule == MK_RULE_EQUALITY;
    if (compares && all_are(draft, is_integer) && !meet_integers(draft->children, 2, true))
        return compare_across_signs(b, draft);
    bool divides = draft->op >= MK_FLOOR_DIV && draft->op <= MK_REM;
    bool as_float = rule == MK_RULE_FLOAT || rule == MK_RULE_ANALYTIC || rule == MK_RULE_CLASSIFY;
    mk_node *given[] = {draft->children[0], draft->children[draft->count > 1]};
    const mk_type *type = meet(b, draft, draft->children, draft->count, compares || rule == MK_RULE_REAL, as_float);
    if (!type) return false;
    const char *demand = unmet_demand(rule, mk_lane_type(type));
    if (demand) return refuse_operands(b, draft, given, draft->count, demand);

    if (draft->op == MK_CONJ && type->kind != MK_TYPE_COMPLEX) draft->result = draft->children[0];
    if (divides && mk_is_integer(mk_lane_type(type))) {
        const mk_node *divisor = draft->children[1]->op == MK_CAST && type->kind == MK_TYPE_VECTOR
                                     ? draft->children[1]->children[0]
                                     : draft->children[1];
        if (divisor->op != MK_CONSTANT || divisor->integer == 0) draft->traits |= MK_MAY_FAULT;
    }
    if (compares && draft->attributes.integer)
        type = mk_vector_type(b->types, mk_integer_type(type->element->size, true), type->length, b->error);
    else if (compares || rule == MK_RULE_CLASSIFY)
        type = truth_type(b, type);
    if (!type) return false;
    if (rule == MK_RULE_MAGNITUDE && type->kind == MK_TYPE_COMPLEX) type = type->element;
    return (draft->attributes.type = type);
}

/* Lua numbers among themselves are computed as Lua would, and stay weak. */
static bool fold_literals(mk_builder *b, mk_draft *draft) {
    mk_node *operands[3];
    for (size_t i = 0; i < draft->count; i++) operands[i] = mk_cast(b, draft->children[i], draft->children[i]->type);
    mk_node *typed = mk_build(b, draft->op, NULL, operands, draft->count), *value = mk_fold(b, typed);
    if (!value || value->op != MK_CONSTANT || value->type == &mk_bool) return (draft->result = value);
    return (draft->result =
                value->type == &mk_int64 ? mk_weak_integer(b, value->integer) : mk_weak_real(b, value->real));
}

bool mk_check_operator(mk_builder *b, mk_draft *draft) {
    mk_node **operands = draft->children;
    mk_rule rule = mk_ops[draft->op].rule;
    draft->attributes.weak = false;
    if (rule == MK_RULE_LOGIC) return check_logic(b, draft);
    if (all_are(draft, is_literal)) return fold_literals(b, draft);
    if (draft->count == 2 && (operands[0]->type->kind == MK_TYPE_POINTER || operands[1]->type->kind == MK_TYPE_POINTER))
        return check_pointers(b, draft);
    if (rule == MK_RULE_SHIFT) return check_shift(b, draft);
    if (all_are(draft, is_bool) && ((draft->op >= MK_BIT_NOT && draft->op <= MK_BIT_XOR) || rule == MK_RULE_EQUALITY)) {
        if (draft->op == MK_BIT_NOT) draft->op = MK_NOT;
        return check_logic(b, draft);
    }
    return check_numbers(b, draft);
}

bool mk_check_select(mk_builder *b, mk_draft *draft) {
    enum { HEAVIEST_WEAK_CHOICE = 1024 }; /* each conversion of a weak choice visits all of it */
    mk_node *condition = draft->children[0] = mk_condition(b, draft->children[0]), **sides = draft->children + 1;
    if (!condition) return false;
    const mk_type *type = sides[0]->type;
    bool by_lane = condition->type->kind == MK_TYPE_VECTOR;
    draft->attributes.weak = sides[0]->weak && sides[1]->weak && !by_lane &&
                             (uint64_t)sides[0]->weight + sides[1]->weight <= HEAVIEST_WEAK_CHOICE;
    if (draft->attributes.weak) return (draft->attributes.type = type == sides[1]->type ? type : &mk_float64);
    if (type->kind == MK_TYPE_POINTER && sides[1]->type->kind == MK_TYPE_POINTER) {
        if (sides[1]->type->qualifiers.is_const) type = sides[1]->type;
        for (size_t i = 0; i < 2; i++) sides[i] = mk_convert(b, sides[i], type);
    } else if (type != sides[1]->type || sides[0]->weak || sides[1]->weak || !mk_is_element(type)) {
        type = meet(b, draft, sides, 2, true, false);
    }
    if (!type || b->error->status) return false;
    if (by_lane && mk_is_scalar(type)) {
        type = mk_vector_type(b->types, type, condition->type->length, b->error);
        for (size_t i = 0; i < 2; i++) sides[i] = mk_cast(b, sides[i], type);
    } else if (by_lane && (type->kind != MK_TYPE_VECTOR || type->length != condition->type->length)) {
        return mk_refuse(b, draft, "a %s cannot choose between values of type %s", condition->type->name, type->name);
    }
    return (draft->attributes.type = type);
}
