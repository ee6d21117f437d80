/* Values: making them, their truth, and fixing one in variables so that it can be used later. */
#include "lift/lifter.h"

#include "ast/fold.h"

const value mk_lift_nil = {.kind = VALUE_NIL};

const value *mk_lift_value(lifter *l, value fields) {
    value *v = fields.parts.count < 0 ? NULL : mk_lift_allocate(l, 1, sizeof *v);
    if (v) *v = fields;
    return v;
}

mk_node *mk_lift_fold(lifter *l, mk_node *node) {
    return node && node->count ? mk_fold(l->b, node) : node;
}

const value *mk_lift_data(lifter *l, mk_node *node, bool is_weak) {
    node = mk_lift_fold(l, node);
    return node ? mk_lift_value(l, (value){VALUE_DATA, is_weak, .node = node}) : NULL;
}

const value *mk_lift_integer(lifter *l, int64_t integer) {
    return mk_lift_data(l, mk_integer(l->b, &mk_int64, integer), false);
}

const value *mk_lift_float(lifter *l, double real) {
    return mk_lift_data(l, mk_real(l->b, &mk_float64, real), true);
}

const value *mk_lift_boolean(lifter *l, bool truth) {
    return mk_lift_data(l, mk_integer(l->b, &mk_bool, truth), false);
}

const value *mk_lift_string(lifter *l, const char *bytes, size_t length) {
    const mk_word *string = mk_words_intern(&l->strings, bytes, length, l->b->error);
    return string ? mk_lift_value(l, (value){VALUE_STRING, .string = string}) : NULL;
}

const value *mk_lift_load(lifter *l, mk_node *node) {
    if (!node) return NULL;
    if (node->type->kind >= MK_TYPE_STRUCT) return mk_lift_value(l, (value){VALUE_PLACE, .node = node});
    return mk_lift_data(l, mk_is_integer(node->type) ? mk_cast(l->b, node, &mk_int64) : node, false);
}

values mk_lift_list(lifter *l, values items) {
    if (items.count <= 0) return items;
    const value **copy = mk_lift_allocate(l, (size_t)items.count, sizeof *copy);
    for (int i = 0; copy && i < items.count; i++) copy[i] = items.items[i];
    return copy ? (values){copy, items.count} : FAILED_VALUES;
}

values mk_lift_one(lifter *l, const value *v) {
    return mk_lift_list(l, VALUES(v));
}

const value *mk_lift_nth(values list, int index) {
    return list.count < 0 ? NULL : index < list.count ? list.items[index] : &mk_lift_nil;
}

values mk_lift_options(const value *const *v) {
    return (*v)->kind == VALUE_CHOICE ? (*v)->parts : (values){v, 1};
}

static const char *describe_type(lifter *l, const mk_type *type, bool is_weak) {
    if (type == &mk_bool) return "a boolean";
    if (type == &mk_int64) return "an integer";
    if (type == &mk_float64 && is_weak) return "a float";
    if (type->kind == MK_TYPE_STRUCT) return "a struct";
    if (type->kind == MK_TYPE_ARRAY || type->kind == MK_TYPE_VIEW) return "an array";
    return mk_lift_format(l, "%s %s", *type->name == 'i' ? "an" : "a", type->name);
}

static const char *describe_kind(lifter *l, const value *v) {
    switch (v->kind) {
    case VALUE_NIL: return "a nil value";
    case VALUE_DATA:
    case VALUE_PLACE: return describe_type(l, v->node->type, v->is_weak);
    case VALUE_STRING: return "a string";
    case VALUE_TYPE: return "a type";
    case VALUE_TABLE:
    case VALUE_OUTSIDE: return "a table";
    case VALUE_CHOICE:
        return mk_lift_format(l, "what may be %s or %s", describe_kind(l, v->parts.items[0]),
                              describe_kind(l, v->parts.items[1]));
    case VALUE_OTHER: return v->input->found.text;
    default: return "a function";
    }
}

const char *mk_lift_describe(lifter *l, const value *v) {
    const char *kind = describe_kind(l, v);
    const mk_input *input = v->input;
    if (!input || !*input->name || input->step == MK_STEP_KERNEL) return kind;
    if (input->step != MK_STEP_ARGUMENT) return mk_lift_format(l, "%s ('%s')", kind, input->name);
    return mk_lift_format(l, "%s (parameter '%s'%s)", kind, input->name,
                          input->position > l->request->argument_count ? ", which was not given" : "");
}

bool mk_lift_is_constant(const value *v) {
    return v->kind == VALUE_DATA && v->node->op == MK_CONSTANT;
}

bool mk_lift_is_boolean(const value *v) {
    return v->kind == VALUE_DATA && v->node->type == &mk_bool;
}

bool mk_lift_is_number(const value *v) {
    return v->kind == VALUE_DATA && v->node->type != &mk_bool && v->node->type->kind != MK_TYPE_STRUCT;
}

bool mk_lift_is_nil(const value *v) {
    return v->kind == VALUE_NIL;
}

bool mk_lift_may_be(const value *v, bool (*test)(const value *)) {
    values options = mk_lift_options(&v);
    for (int i = 0; i < options.count; i++)
        if (test(options.items[i])) return true;
    return false;
}

bool mk_lift_is_table(const value *v) {
    return v->kind == VALUE_TABLE || v->kind == VALUE_OUTSIDE;
}

/* The comparison that holds when this one does not, or the node's own op if there is none. */
static mk_op opposite(const mk_node *node) {
    static const mk_op opposites[] = {MK_GE, MK_GT, MK_LE, MK_LT, MK_NE, MK_EQ};
    if (node->op < MK_LT || node->op > MK_NE) return node->op;
    return node->op >= MK_EQ || mk_is_integer(node->children[0]->type) ? opposites[node->op - MK_LT] : node->op;
}

/* How many more `!` the text has once it is negated. */
static int negation_cost(const mk_node *node) {
    enum { LARGEST_REWORDED = 64 };
    if ((node->op != MK_AND && node->op != MK_OR) || node->weight > LARGEST_REWORDED)
        return node->op == MK_NOT ? -1 : opposite(node) == node->op;
    int both = negation_cost(node->children[0]) + negation_cost(node->children[1]);
    return MK_MIN(both, 1);
}

mk_node *mk_lift_not(lifter *l, mk_node *condition) {
    if (!condition) return NULL;
    mk_node *const *operands = condition->children;
    if (condition->op == MK_NOT) return operands[0];
    if (negation_cost(condition) > 0) return mk_fold(l->b, MK_MAKE(l->b, MK_NOT, condition));
    if (opposite(condition) != condition->op) return mk_build(l->b, opposite(condition), NULL, operands, 2);
    mk_node *left = mk_lift_not(l, operands[0]);
    return MK_MAKE(l->b, condition->op == MK_AND ? MK_OR : MK_AND, left, mk_lift_not(l, operands[1]));
}

mk_node *mk_lift_select(lifter *l, mk_node *condition, mk_node *then, mk_node *otherwise) {
    if (!condition || !then || !otherwise) return NULL;
    if (condition->op == MK_CONSTANT) return condition->integer ? then : otherwise;
    bool knows_then = then->op == MK_CONSTANT, knows_otherwise = otherwise->op == MK_CONSTANT;
    bool knows_both = knows_then && knows_otherwise, are_equal = knows_both && then->integer == otherwise->integer;
    if (are_equal && !(condition->traits & MK_MAY_FAULT)) return then;
    if (then->type != &mk_bool || !(knows_then || knows_otherwise))
        return MK_MAKE(l->b, MK_SELECT, condition, then, otherwise);
    if (knows_both && !are_equal) return then->integer ? condition : mk_lift_not(l, condition);
    mk_node *known = knows_otherwise ? otherwise : then, *other = knows_otherwise ? then : otherwise;
    bool negates = (known->integer != 0) == knows_otherwise;
    return MK_MAKE(l->b, known->integer ? MK_OR : MK_AND, negates ? mk_lift_not(l, condition) : condition, other);
}

mk_node *mk_lift_and(lifter *l, mk_node *left, mk_node *right) {
    return mk_lift_select(l, left, right, mk_integer(l->b, &mk_bool, false));
}

static bool may_be_true(const value *v) {
    return v->kind != VALUE_NIL && !(mk_lift_is_boolean(v) && mk_lift_is_constant(v) && !v->node->integer);
}

static bool may_be_false(const value *v) {
    return v->kind == VALUE_NIL || (mk_lift_is_boolean(v) && !(mk_lift_is_constant(v) && v->node->integer));
}

mk_node *mk_lift_truth(lifter *l, const value *v) {
    if (!v) return NULL;
    mk_lift_note_test(l, v);
    if (mk_lift_is_boolean(v)) return v->node;
    if (v->kind != VALUE_CHOICE) return mk_integer(l->b, &mk_bool, v->kind != VALUE_NIL);
    mk_node *truth = mk_lift_truth(l, v->parts.items[0]);
    for (int i = 1; i < v->parts.count; i++)
        truth = mk_lift_select(l, v->parts.items[i]->when, mk_lift_truth(l, v->parts.items[i]), truth);
    return truth;
}

const value *mk_lift_narrow(lifter *l, const value *v, bool (*keeps)(const value *), const char *use) {
    if (!v || v->kind != VALUE_CHOICE) return v;
    const value **kept = mk_lift_allocate(l, (size_t)v->parts.count, sizeof *kept);
    int count = 0;
    for (int i = 0; kept && i < v->parts.count; i++)
        if (keeps(v->parts.items[i])) kept[count++] = v->parts.items[i];
    if (count == 0 || count == v->parts.count) return v;
    for (int i = 0; use && i < v->parts.count; i++) {
        const value *option = v->parts.items[i];
        if (keeps(option)) continue;
        const char *message = mk_lift_format(l, "attempt to %s %s", use, describe_kind(l, option));
        mk_lift_assert(l, mk_lift_not(l, option->when), message);
    }
    return count == 1 ? kept[0] : mk_lift_value(l, (value){VALUE_CHOICE, .parts = {kept, count}});
}

const value *mk_lift_tested(lifter *l, const value *v, bool truth) {
    v = mk_lift_narrow(l, v, truth ? may_be_true : may_be_false, NULL);
    return v && mk_lift_is_boolean(v) ? mk_lift_boolean(l, truth) : v;
}

mk_node *mk_lift_hold_node(lifter *l, mk_node *node, const char *name) {
    if (!node || node->op == MK_CONSTANT) return node;
    if (node->op == MK_SYMBOL && !mk_lift_facts(l, node)->is_mutable) return node;
    mk_node *symbol = mk_lift_symbol(l, name, node->type, (symbol_facts){.definition = node});
    mk_lift_emit(l, MK_MAKE(l->b, MK_ASSIGN, symbol, node));
    return symbol;
}

static const value *hold_storage_table(lifter *l, const table *storage, const char *name) {
    const value *copy = mk_lift_new_table(l, NULL, name, 0);
    if (!copy) return NULL;
    copy->table->is_frozen = true;
    copy->table->metatable = storage->metatable;
    for (int i = 0; i < storage->count; i++) {
        table_entry *entry = mk_lift_entry(l, copy->table, storage->entries[i].key);
        if (entry) mk_lift_assign(l, &entry->cell, storage->entries[i].cell.value);
    }
    return copy;
}

const value *mk_lift_hold(lifter *l, const value *v, const char *name) {
    if (!v) return NULL;
    value held = *v;
    if (v->kind == VALUE_TABLE) return v->table->is_storage ? hold_storage_table(l, v->table, name) : v;
    if (v->kind == VALUE_DATA) {
        if ((held.node = mk_lift_hold_node(l, v->node, name)) == v->node) return v;
        return held.node ? mk_lift_value(l, held) : NULL;
    }
    if (v->kind == VALUE_PLACE) return mk_lift_hold_place(l, v, name);
    if (!v->parts.count) return v;
    const value **parts = mk_lift_allocate(l, (size_t)v->parts.count, sizeof *parts);
    for (int i = 0; parts && i < v->parts.count; i++) {
        const value *part = v->parts.items[i];
        if (v->kind != VALUE_CHOICE) {
            if (!(parts[i] = mk_lift_hold(l, part, name))) return NULL;
            continue;
        }
        /* An option that does not hold must not be read, so a place is neither checked nor copied here. */
        value option = *part;
        if (part->kind == VALUE_PLACE)
            option.node = mk_lift_hold_subscripts(l, part->node, name);
        else if ((part = mk_lift_hold(l, part, name)))
            option = *part;
        option.when = mk_lift_hold_node(l, v->parts.items[i]->when, mk_lift_format(l, "%s_is", name ? name : "t"));
        if (!part || !option.when || !(parts[i] = mk_lift_value(l, option))) return NULL;
    }
    held.parts.items = parts;
    return parts ? mk_lift_value(l, held) : NULL;
}

void mk_lift_discard(lifter *l, const value *v) {
    if (v && v->kind == VALUE_OUTSIDE && v->input->step == MK_STEP_EACH && !v->when) mk_lift_check_item(l, v);
    if (!v || v->is_held || (v->kind != VALUE_DATA && v->kind != VALUE_PLACE)) return;
    mk_node *node = v->node;
    if (!(node->traits & MK_MAY_FAULT)) return;
    while (node->type->kind == MK_TYPE_ARRAY && (node = mk_extract(l->b, node, 0))) continue;
    mk_lift_emit(l, node && node->type->kind == MK_TYPE_VIEW ? MK_MAKE(l->b, MK_EXTENT, node) : node);
}
