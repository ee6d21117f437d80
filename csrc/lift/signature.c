/* Makes the KERNEL or FUNCTION, with no more float64 than its results need. Neither step changes a result.
 *
 * Lua numbers are computed in float64. Where such arithmetic depends on nothing but numbers from outside and then meets
 * a narrower float, as `dt / 2` does in `x[i] * (dt / 2)`, it becomes a formula that the launch works out. After that,
 * a parameter, table or variable that is only ever rounded to float32 is a float32 itself. */
#include "ast/fold.h"
#include "ast/walk.h"
#include "lift/lifter.h"

enum {
    MOST_COMPUTED = 16, /* a device may take only 1024 bytes of parameters, and arrays need their share */
    MOST_BY_VALUE = 48,
    MOST_UNIFORM = 4096, /* bounds the work of a launch, and the recursion here */
};

typedef struct {
    mk_node *expression, *symbol;
    int formula;
} computed_parameter;

typedef struct {
    const mk_node *variable, *source;
} copy;

typedef struct {
    lifter *l;
    mk_map uniform;  /* the nodes that a formula can compute */
    mk_map formulas; /* node -> its index + 1 */
    bool has_narrow_floats;
    computed_parameter computed[MOST_COMPUTED];
    int computed_count;
    mk_map wide;     /* the symbols that need all of their float64 */
    mk_map narrowed; /* symbol or table -> its float32 form */
    MK_LIST(copy) copies;
    mk_node *packed;
} signer;

mk_number mk_formula_value(const mk_formula *formula, const mk_number *earlier) {
    if (formula->op == MK_CONSTANT) return formula->constant;
    mk_number x = earlier[formula->operands[0]], y = earlier[formula->operands[1]], z = earlier[formula->operands[2]];
    if (formula->op == MK_CAST) return (mk_number){.real = (double)x.integer};
    if (formula->is_float) return (mk_number){.real = mk_real_operation(formula->op, x.real, y.real, z.real)};
    uint64_t a = (uint64_t)x.integer, b = (uint64_t)y.integer;
    return (mk_number){.integer = (int64_t)(formula->op == MK_ADD ? a + b : formula->op == MK_SUB ? a - b : a * b)};
}

static bool is_narrow(const mk_type *type) {
    return type == &mk_float32 || type == &mk_float16 || type == &mk_complex64;
}

/* The type with float32 for float64, or NULL if it has none. */
static const mk_type *halved(const mk_type *type) {
    return type == &mk_float64 ? &mk_float32 : type == &mk_complex128 ? &mk_complex64 : NULL;
}

static bool is_rounding(const mk_node *node) {
    return node->op == MK_CAST && is_narrow(node->type) && halved(node->children[0]->type);
}

static const mk_input *input_of(signer *s, const mk_node *node) {
    const symbol_facts *facts = node->op == MK_SYMBOL ? mk_lift_facts(s->l, node) : NULL;
    return facts ? facts->input : NULL;
}

static bool has_formula(signer *s, const mk_node *node) {
    mk_rule rule = mk_ops[node->op].rule;
    if (node->op == MK_CONSTANT || input_of(s, node)) return node->type == &mk_int64 || node->type == &mk_float64;
    if (node->op == MK_CAST) return node->type == &mk_float64 && node->children[0]->type == &mk_int64;
    if (rule == MK_RULE_OWN || rule >= MK_RULE_ID) return false;
    return node->children[0]->type == &mk_float64 ||
           (node->type == &mk_int64 && (node->op == MK_ADD || node->op == MK_SUB || node->op == MK_MUL));
}

static bool is_uniform(signer *s, const mk_node *node) {
    if (node->op == MK_EXTENT) return input_of(s, node->children[0]) && !input_of(s, node->children[0])->rank;
    if (!has_formula(s, node)) return false;
    for (uint32_t i = 0; i < node->count; i++)
        if (!mk_map_get(&s->uniform, node->children[i]).number) return false;
    return true;
}

static void find_uniform(signer *s, mk_node *body) {
    mk_error *error = s->l->b->error;
    mk_nodes nodes = {0};
    mk_list_nodes(body, MK_CHILDREN_FIRST, &nodes, error);
    for (size_t i = 0; i < nodes.count; i++) {
        const mk_node *node = nodes.items[i];
        s->has_narrow_floats |= is_narrow(mk_lane_type(node->type));
        if (s->uniform.count < MOST_UNIFORM && is_uniform(s, node)) mk_map_set_number(&s->uniform, node, true, error);
        if (node->op != MK_ASSIGN || node->children[0]->op != MK_SYMBOL) continue;
        const mk_node *definition = mk_lift_facts(s->l, node->children[0])->definition;
        if (definition && mk_map_get(&s->uniform, definition).number && definition->type != &mk_bool)
            mk_map_set_number(&s->uniform, node->children[0], true, error);
    }
    mk_free(nodes.items);
}

static int formula_of(signer *s, const mk_node *node) {
    const mk_input *input = input_of(s, node->op == MK_EXTENT ? node->children[0] : node);
    if (node->op == MK_SYMBOL && !input) return formula_of(s, mk_lift_facts(s->l, node)->definition);
    int known = (int)mk_map_get(&s->formulas, node).number;
    if (known) return known - 1;
    mk_formula formula = {node->op, .constant.integer = node->integer, .input = input};
    formula.is_float = (node->count && !input ? node->children[0] : node)->type == &mk_float64;
    for (uint32_t i = 0; i < 3 && node->count && !input; i++)
        formula.operands[i] = formula_of(s, node->children[MK_MIN(i, node->count - 1)]);
    mk_lifted *lifted = s->l->lifted;
    if (MK_PUSH(&lifted->formulas, s->l->b->error, formula))
        mk_map_set_number(&s->formulas, node, (int64_t)lifted->formulas.count, s->l->b->error);
    return (int)lifted->formulas.count - 1;
}

static const char *computed_name(signer *s, const mk_node *expression) {
    if (expression->op == MK_SYMBOL) return expression->text;
    const mk_node *leaf = expression;
    while (leaf->count) leaf = leaf->children[leaf->children[0]->op == MK_CONSTANT ? leaf->count - 1 : 0];
    return mk_lift_format(s->l, "%s_%s", leaf->text ? leaf->text : "number", mk_ops[expression->op].name);
}

static mk_node *compute_at_launch(void *data, mk_node *node) {
    signer *s = data;
    bool is_test = node->type == &mk_bool && node->count;
    mk_node *expression = is_rounding(node) ? node->children[0] : is_test ? node : NULL;
    if (!expression || !mk_map_get(&s->uniform, expression).number || input_of(s, expression)) return NULL;
    for (int i = 0; i < s->computed_count; i++)
        if (mk_same(s->computed[i].expression, expression)) return mk_cast(s->l->b, s->computed[i].symbol, node->type);
    if (s->computed_count == MOST_COMPUTED) return NULL;
    mk_node *symbol = mk_lift_symbol(s->l, computed_name(s, expression), is_test ? &mk_bool : &mk_float32,
                                     (symbol_facts){.is_declared = true});
    s->computed[s->computed_count++] = (computed_parameter){expression, symbol, formula_of(s, expression)};
    return mk_cast(s->l->b, symbol, node->type);
}

/* The variable, table or parameter that a float64 is read from, if the kernel is free to choose its type. */
static mk_node *source_of(signer *s, mk_node *node) {
    if (!halved(node->type) || (node->op != MK_SYMBOL && node->op != MK_INDEX)) return NULL;
    mk_node *root = mk_place_root(node);
    const mk_input *input = input_of(s, root);
    return root == node || root->op == MK_TABLE || (input && input->rank) ? root : NULL;
}

static const mk_node rounded_use, exact_use;

/* `use` is one of those two, or the variable that the value is copied to. */
static void find_wide(signer *s, mk_node *node, const mk_node *use) {
    mk_node *source = source_of(s, node);
    if (source && use == &exact_use) mk_map_set_number(&s->wide, source, true, s->l->b->error);
    if (source && use != &exact_use && use != &rounded_use) MK_PUSH(&s->copies, s->l->b->error, (copy){use, source});
    if (node->op == MK_TABLE) return;
    bool copies = (node->op == MK_ASSIGN || node->op == MK_DECLARE) && node->children[0]->op == MK_SYMBOL;
    for (uint32_t i = copies; i < node->count; i++) {
        bool passes_on = node->op == MK_NEG || (node->op == MK_SELECT && i);
        const mk_node *inner = copies                                      ? node->children[0]
                               : is_rounding(node) || node->op == MK_BLOCK ? &rounded_use
                               : passes_on                                 ? use
                                                                           : &exact_use;
        if (node->children[i]->op != MK_FUNCTION) find_wide(s, node->children[i], inner);
    }
}

static void spread_wide(signer *s) {
    for (bool changed = true; changed && !s->l->b->error->status;) {
        changed = false;
        for (size_t i = s->copies.count; i-- > 0;) {
            copy c = s->copies.items[i];
            if (mk_map_get(&s->wide, c.variable).number && !mk_map_get(&s->wide, c.source).number)
                changed = mk_map_set_number(&s->wide, c.source, true, s->l->b->error);
        }
    }
}

/* A symbol or a table of constants with float32 for its float64, if that loses nothing; or the same one. */
static mk_node *narrowed(signer *s, mk_node *node) {
    mk_builder *b = s->l->b;
    const mk_type *type = node->type;
    const mk_input *input = input_of(s, node);
    bool is_table = node->op == MK_TABLE || (input && input->rank);
    if (!halved(is_table ? type->element : type) || mk_map_get(&s->wide, node).number) return node;
    mk_fact *known = mk_map_at(&s->narrowed, node, b->error);
    if (!known || known->pointer) return known ? known->pointer : NULL;
    type = !is_table              ? halved(type)
           : node->op == MK_TABLE ? mk_array_type(b->types, &mk_float32, type->length, b->error)
                                  : mk_view_type(b->types, &mk_float32, type->length, true, b->error);
    if (!type) return NULL;
    if (node->op == MK_SYMBOL) return known->pointer = mk_symbol(b, node->text, type);
    mk_node *data = mk_compose(b, type, node->children[0]->children, node->children[0]->count);
    return known->pointer = mk_rebuild(b, node, &data, 1);
}

static mk_node *round_to_float32(mk_builder *b, mk_node *node) {
    mk_node *const *parts = node->children;
    if (node->op == MK_CAST && parts[0]->type == halved(node->type)) return parts[0];
    if (node->op == MK_NEG) return MK_MAKE(b, MK_NEG, round_to_float32(b, parts[0]));
    if (node->op != MK_SELECT) return mk_cast(b, node, halved(node->type));
    mk_node *then = round_to_float32(b, parts[1]);
    return MK_MAKE(b, MK_SELECT, parts[0], then, round_to_float32(b, parts[2]));
}

static mk_node *keep_functions(void *data, mk_node *node) {
    return node->op == MK_FUNCTION ? node : node->op == MK_TABLE ? narrowed(data, node) : NULL;
}

/* A narrowed source is widened again where it is read, and the rounding that follows takes that away. */
static mk_node *narrow_node(void *data, mk_node *node, mk_node *const *children) {
    signer *s = data;
    mk_builder *b = s->l->b;
    b->location = mk_location_of(node);
    if (is_rounding(node) && node->type == halved(children[0]->type)) return round_to_float32(b, children[0]);
    if ((node->op == MK_ASSIGN || node->op == MK_DECLARE) && children[0]->op == MK_CAST) {
        mk_node *parts[] = {children[0]->children[0], node->count > 1 ? round_to_float32(b, children[1]) : NULL};
        return mk_rebuild(b, node, parts, node->count);
    }
    if (node->op == MK_BLOCK) {
        size_t first = s->l->statements.count;
        for (uint32_t i = 0; i < node->count; i++)
            mk_append(b, &s->l->statements, children[i]->op == MK_CAST ? children[i]->children[0] : children[i]);
        return mk_take_block(b, &s->l->statements, first);
    }
    mk_node *rebuilt = node->op == MK_SYMBOL ? narrowed(s, node) : mk_rebuild(b, node, children, node->count);
    return halved(node->type) ? mk_cast(b, rebuilt, node->type) : rebuilt;
}

static void add_parameter(signer *s, mk_nodes *symbols, mk_node *symbol, mk_lifted_parameter parameter) {
    if (!mk_append(s->l->b, symbols, symbol)) return;
    parameter.type = symbol->type;
    MK_PUSH(&s->l->lifted->parameters, s->l->b->error, parameter);
}

static void unpack(signer *s, mk_node *symbol, const mk_input *input) {
    lifter *l = s->l;
    mk_builder *b = l->b;
    if (l->lifted->packed.count == MK_MAX_GATHERED)
        mk_lift_abandon(l, "the kernel reads more than %d numbers from outside: put them in an array", MK_MAX_GATHERED);
    const mk_type *array = mk_view_type(b->types, &mk_int64, 1, true, b->error);
    if (array && !s->packed) s->packed = mk_symbol(b, "numbers", array);
    mk_node *bits = MK_MAKE(b, MK_INDEX, s->packed, mk_weak_integer(b, (int64_t)l->lifted->packed.count));
    bits = mk_bitcast(b, mk_cast(b, bits, mk_integer_type(symbol->type->size, true)), symbol->type);
    if (mk_append(b, &l->statements, MK_MAKE(b, MK_DECLARE, symbol, bits)))
        MK_PUSH(&l->lifted->packed, b->error, (mk_lifted_parameter){MK_FROM_INPUT, input, .type = symbol->type});
}

static mk_node *with_parameters(signer *s, mk_node *body) {
    lifter *l = s->l;
    mk_nodes symbols = {0};
    int by_value = 0;
    l->statements.count = 0;
    for (size_t i = 0; i < l->lifted->inputs.count; i++) {
        const mk_input *input = l->lifted->inputs.items[i];
        mk_node *symbol = mk_lift_parameter_of(l, input);
        if (!symbol || (input->step != MK_STEP_ARGUMENT && !mk_lift_facts(l, symbol)->is_read)) continue;
        if (s->has_narrow_floats && !(symbol = narrowed(s, symbol))) break;
        if (mk_is_scalar(symbol->type) && input->found.kind != MK_FOUND_ELEMENT && ++by_value > MOST_BY_VALUE)
            unpack(s, symbol, input);
        else
            add_parameter(s, &symbols, symbol, (mk_lifted_parameter){MK_FROM_INPUT, .input = input});
    }
    for (const computed_parameter *c = s->computed; c < s->computed + s->computed_count; c++)
        if (c->symbol && mk_lift_facts(l, c->symbol)->is_read)
            add_parameter(s, &symbols, c->symbol, (mk_lifted_parameter){MK_FROM_FORMULA, .formula = c->formula});
    if (s->packed) {
        add_parameter(s, &symbols, s->packed, (mk_lifted_parameter){.from = MK_FROM_PACKED});
        mk_append_children(l->b, &l->statements, body);
        body = mk_take_block(l->b, &l->statements, 0);
    }
    for (size_t i = 0; i < l->result_arrays.count; i++) mk_append(l->b, &symbols, l->result_arrays.items[i]);
    mk_attributes attributes = {.type = l->result,
                                .text = mk_lift_identifier(l, l->request->name),
                                .integer = l->request->is_unchecked ? MK_KERNEL_UNCHECKED : 0};
    mk_node *kernel = mk_function(l->b, l->request->result ? MK_FUNCTION : MK_KERNEL, &attributes, symbols.items,
                                  symbols.count, body);
    mk_free(symbols.items);
    return kernel;
}

mk_node *mk_lift_kernel(lifter *l, mk_node *body) {
    signer s = {l, .computed_count = 0};
    mk_location start = l->b->location;
    if (body) find_uniform(&s, body);
    if (s.has_narrow_floats) body = mk_rewrite(l->b, body, &(mk_rewriter){.before = compute_at_launch, .data = &s});
    body = mk_lift_declare(l, body);
    if (body && s.has_narrow_floats) {
        find_wide(&s, body, &exact_use);
        spread_wide(&s);
        body = mk_rewrite(l->b, body, &(mk_rewriter){keep_functions, narrow_node, .data = &s});
    }
    l->b->location = start;
    mk_node *kernel = body ? with_parameters(&s, body) : NULL;
    mk_map_free(&s.uniform);
    mk_map_free(&s.formulas);
    mk_map_free(&s.wide);
    mk_map_free(&s.narrowed);
    mk_free(s.copies.items);
    return kernel;
}
