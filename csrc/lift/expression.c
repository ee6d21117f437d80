/* Expressions. A value may be a node that is not evaluated until it is used, while calls and branches write statements
 * at once. So an operand that is still waiting is held, at its own position, if a later one has effects. */
#include <string.h>

#include "lift/lifter.h"

static const value *literal(lifter *l, const lua_literal *constant) {
    switch (constant->kind) {
    case LITERAL_BOOLEAN: return mk_lift_boolean(l, constant->integer);
    case LITERAL_INTEGER: return mk_lift_integer(l, constant->integer);
    case LITERAL_FLOAT: return mk_lift_float(l, constant->real);
    case LITERAL_STRING: return mk_lift_string(l, constant->string, constant->length);
    default: return &mk_lift_nil;
    }
}

static capture capture_of(lifter *l, const lua_expression *name) {
    const value *callee = l->frame->callee;
    if (name->kind == EXPRESSION_LOCAL) return (capture){.cell = mk_lift_cell(l, name->variable)};
    if (callee->kind == VALUE_CLOSURE) return callee->site->captures[name->index];
    return (capture){.owner = callee->input, .index = name->index};
}

static const value *variable(lifter *l, const lua_expression *name) {
    capture found = capture_of(l, name);
    return found.owner ? mk_lift_upvalue(l, found.owner, found.index, name->name) : mk_lift_read(l, found.cell);
}

static const value *closure(lifter *l, const lua_expression *expression) {
    site *at = mk_lift_site(l, l->context, expression, 0);
    capture *captures = mk_lift_allocate(l, (size_t)expression->count, sizeof *captures);
    if (!at || !captures) return NULL;
    for (int i = 0; i < expression->count; i++) captures[i] = capture_of(l, expression->operands[i]);
    at->function = expression->function;
    at->captures = captures;
    at->loop = l->loop;
    at->last_pass = l->pass;
    return mk_lift_value(l, (value){VALUE_CLOSURE, .site = at});
}

static void reverse(mk_node **first, mk_node **end) {
    for (; first + 1 < end; first++, end--) {
        mk_node *kept = *first;
        *first = end[-1];
        end[-1] = kept;
    }
}

static const value *hold_at(lifter *l, const value *v, size_t position) {
    size_t end = l->statements.count;
    v = mk_lift_hold(l, v, NULL);
    if (l->statements.count == end) return v;
    mk_node **statements = l->statements.items;
    reverse(statements + position, statements + end);
    reverse(statements + end, statements + l->statements.count);
    reverse(statements + position, statements + l->statements.count);
    return v;
}

values mk_lift_evaluate_list(lifter *l, lua_expression *const *expressions, int count, int wanted) {
    bool is_open = count && expressions[count - 1]->is_open;
    int single = is_open ? count - 1 : count;
    struct {
        size_t position;
        unsigned effects;
    } *marks = mk_lift_allocate(l, (size_t)single, sizeof *marks);
    const value **items = mk_lift_allocate(l, (size_t)single, sizeof *items);
    if (!marks || !items) return FAILED_VALUES;
    for (int i = 0; i < single; i++) {
        items[i] = mk_lift_evaluate(l, expressions[i], NULL);
        marks[i].position = l->statements.count;
        marks[i].effects = l->effects;
    }
    if (wanted != ALL_RESULTS) wanted = MK_MAX(wanted - single, 0);
    values rest = is_open ? mk_lift_evaluate_many(l, expressions[single], wanted, NULL) : NO_VALUES;
    for (int i = single - 1; i >= 0; i--)
        if (marks[i].effects != l->effects) items[i] = hold_at(l, items[i], marks[i].position);
    if (rest.count <= 0) return rest.count ? rest : (values){items, single};

    const value **all = mk_lift_allocate(l, (size_t)single + (size_t)rest.count, sizeof *all);
    for (int i = 0; all && i < single + rest.count; i++) all[i] = i < single ? items[i] : rest.items[i - single];
    return all ? (values){all, single + rest.count} : FAILED_VALUES;
}

static values call_expression(lifter *l, const lua_expression *expression, int wanted, const char *name) {
    values operands = mk_lift_evaluate_list(l, expression->operands, expression->count, ALL_RESULTS);
    mk_lift_locate(l, expression->line);
    if (operands.count < 1 || !operands.items[0]) return FAILED_VALUES;
    const value *callee = operands.items[0];
    values arguments = {operands.items + 1, operands.count - 1};
    if (callee->kind == VALUE_METHOD && arguments.count) {
        ((const value **)arguments.items)[0] = callee->parts.items[1]; /* the list is this call's own */
        callee = callee->parts.items[0];
    }
    return mk_lift_call(l, callee, (call){NULL, arguments, wanted, expression, name});
}

values mk_lift_evaluate_many(lifter *l, const lua_expression *expression, int wanted, const char *name) {
    if (expression->kind == EXPRESSION_VARARG) return l->frame->varargs;
    if (!mk_lift_descend(l)) return FAILED_VALUES;
    values results = call_expression(l, expression, wanted, name);
    for (; wanted != ALL_RESULTS && results.count > wanted; results.count--)
        mk_lift_discard(l, results.items[results.count - 1]);
    l->depth--;
    return results;
}

static bool is_known(const mk_node *truth) {
    return truth && truth->op == MK_CONSTANT;
}

static const value *truth_value(lifter *l, const lua_expression *expression, const char *name) {
    (void)name;
    return mk_lift_data(l, mk_lift_condition(l, expression), false);
}

typedef const value *evaluator(lifter *l, const lua_expression *expression, const char *name);

static const value *short_circuit(lifter *l, const lua_expression *expression, const value *left, evaluator *right) {
    bool is_or = expression->kind == EXPRESSION_OR;
    mk_node *truth = mk_lift_truth(l, left);
    if (is_known(truth)) {
        if (truth->integer == is_or) return left;
        mk_lift_discard(l, left);
        return right(l, expression->operands[1], NULL);
    }
    branch arms = mk_lift_then(l, truth);
    mk_lift_else(l, &arms, VALUES(is_or ? mk_lift_tested(l, left, true) : right(l, expression->operands[1], NULL)));
    const value *otherwise = is_or ? right(l, expression->operands[1], NULL) : mk_lift_tested(l, left, false);
    return mk_lift_nth(mk_lift_end(l, &arms, VALUES(otherwise), expression), 0);
}

/* `c and a or b` is one choice between a and b, unless a can be false. */
static const value *logic(lifter *l, const lua_expression *expression) {
    const lua_expression *left = expression->operands[0];
    if (expression->kind != EXPRESSION_OR || left->kind != EXPRESSION_AND)
        return short_circuit(l, expression, mk_lift_evaluate(l, left, NULL), mk_lift_evaluate);
    mk_node *condition = mk_lift_condition(l, left->operands[0]);
    if (is_known(condition)) {
        const value *picked = condition->integer ? mk_lift_evaluate(l, left->operands[1], NULL) : &mk_lift_nil;
        return short_circuit(l, expression, picked, mk_lift_evaluate);
    }
    branch arms = mk_lift_then(l, condition);
    const value *then = mk_lift_evaluate(l, left->operands[1], NULL);
    mk_node *truth = mk_lift_truth(l, then);
    bool is_true = is_known(truth) && truth->integer;
    mk_lift_else(l, &arms, VALUES(then));
    const value *otherwise = is_true ? mk_lift_evaluate(l, expression->operands[1], NULL) : mk_lift_boolean(l, false);
    const value *result = mk_lift_nth(mk_lift_end(l, &arms, VALUES(otherwise), left), 0);
    return is_true ? result : short_circuit(l, expression, result, mk_lift_evaluate);
}

mk_node *mk_lift_condition(lifter *l, const lua_expression *expression) {
    if (!mk_lift_descend(l)) return NULL;
    const value *v;
    if (expression->kind == EXPRESSION_NOT)
        v = mk_lift_data(l, mk_lift_not(l, mk_lift_condition(l, expression->operands[0])), false);
    else if (expression->kind == EXPRESSION_AND || expression->kind == EXPRESSION_OR)
        v = short_circuit(l, expression, truth_value(l, expression->operands[0], NULL), truth_value);
    else
        v = mk_lift_evaluate(l, expression, NULL);
    if (v && !mk_lift_is_boolean(v)) mk_lift_discard(l, v);
    l->depth--;
    return mk_lift_truth(l, v);
}

/* Only for the names of types, and for messages. */
static const value *concatenation(lifter *l, values operands) {
    const char *joined = "";
    for (int i = 0; i < operands.count; i++) {
        const value *v = operands.items[i];
        if (!v) return NULL;
        if (v->kind != VALUE_STRING || strlen(v->string->string) != v->string->length)
            return mk_lift_refuse(l, "a kernel cannot build strings: give `print` the values one by one, or store "
                                     "them in an array and format them on the host");
        joined = mk_lift_format(l, "%.200s%.200s", joined, v->string->string);
    }
    return mk_lift_string(l, joined, strlen(joined));
}

static const value *operation(lifter *l, const lua_expression *expression, const char *name) {
    bool is_reversed = expression->kind == EXPRESSION_INDEX && expression->index;
    lua_expression *const *written = expression->operands;
    values operands = is_reversed ? mk_lift_evaluate_list(l, LUA_OPERANDS(written[1], written[0]), ALL_RESULTS)
                                  : mk_lift_evaluate_list(l, written, expression->count, ALL_RESULTS);
    const value *first = mk_lift_nth(operands, is_reversed), *second = mk_lift_nth(operands, !is_reversed);
    mk_lift_locate(l, expression->line);
    if (operands.count < 0) return NULL;
    switch (expression->kind) {
    case EXPRESSION_INDEX: return mk_lift_index(l, first, second, expression);
    case EXPRESSION_METHOD:
        if (first && first->kind != VALUE_PLACE) first = mk_lift_hold(l, first, "self");
        if (!(second = mk_lift_index(l, first, second, expression))) return NULL;
        return mk_lift_value(l, (value){VALUE_METHOD, .parts = mk_lift_list(l, VALUES(second, first))});
    case EXPRESSION_ARITHMETIC: return mk_lift_arithmetic(l, expression->op, operands, expression);
    case EXPRESSION_COMPARE:
        return mk_lift_data(l, mk_lift_compare(l, expression->op, first, second, expression), false);
    case EXPRESSION_LENGTH: return mk_lift_length(l, first, expression);
    case EXPRESSION_CONCAT: return concatenation(l, operands);
    case EXPRESSION_TESTED: return mk_lift_tested(l, first, expression->index);
    default: break;
    }
    const value *made = mk_lift_new_table(l, mk_lift_site(l, l->context, expression, 0), name, expression->index);
    mk_lift_fill(l, made, operands, expression->count);
    return made;
}

static const value *evaluate(lifter *l, const lua_expression *expression, const char *name) {
    switch (expression->kind) {
    case EXPRESSION_LITERAL: return literal(l, &expression->literal);
    case EXPRESSION_LOCAL:
    case EXPRESSION_UPVALUE: return variable(l, expression);
    case EXPRESSION_VARARG:
    case EXPRESSION_CALL: return mk_lift_nth(mk_lift_evaluate_many(l, expression, 1, name), 0);
    case EXPRESSION_NOT: return truth_value(l, expression, name);
    case EXPRESSION_AND:
    case EXPRESSION_OR: return logic(l, expression);
    case EXPRESSION_CLOSURE: return closure(l, expression);
    default: return operation(l, expression, name);
    }
}

const value *mk_lift_evaluate(lifter *l, const lua_expression *expression, const char *name) {
    if (!mk_lift_descend(l)) return NULL;
    const value *v = evaluate(l, expression, name);
    /* Code that depends on a NULL is left out, so this must never be the last pass unless it fails. */
    if (!v && !l->must_repeat) mk_lift_refuse(l, "this expression has no value");
    l->depth--;
    return v;
}
