/* Expressions under known ranges. Where the range allows, an operation becomes C's own (flagged with integer 1) and an
 * int64 becomes an int32; elsewhere it keeps Lua's meaning, which the printer spells out. */
#include "pass/guard.h"

#define LARGEST_SIZE ((mk_wide)1 << 62)

bool mk_holds_between(mk_guard *g, mk_range range, mk_range floor, mk_range ceiling) {
    mk_proof *proof = g->v.proof;
    mk_range between = mk_proof_step(proof, MK_STEP_BETWEEN, range, floor, ceiling, g->b->error);
    const mk_step_info *step = mk_proof_at(proof, between);
    if (!step->varies || mk_is_listing(g->l)) return between && step->bounds.low == 1;
    int32_t claim = mk_proof_claim(proof, between, g->b->error) - 1;
    const uint64_t *failed = g->l->request->failed;
    return claim >= 0 && !(failed && failed[claim / 64] >> claim % 64 & 1);
}

bool mk_holds(mk_guard *g, mk_range range, mk_wide low, mk_wide high) {
    const mk_step_info *step = mk_proof_at(g->v.proof, range);
    if (step->bounds.low >= low && step->bounds.high <= high) return true;
    if (!step->varies || step->looseness == MK_RANGE_OPAQUE || mk_is_listing(g->l)) return false;
    return mk_holds_between(g, range, mk_range_of_value(&g->v, low), mk_range_of_value(&g->v, high));
}

bool mk_fits_int32(mk_guard *g, mk_range range) {
    return g->narrows && mk_holds(g, range, INT32_MIN, INT32_MAX);
}

bool mk_cannot_overflow(mk_guard *g, mk_range exact, const mk_type *type) {
    const mk_step_info *step = mk_proof_at(g->v.proof, exact);
    if (g->literal_depth ||
        (g->l->request->purpose == MK_LOWER_LISTING && step->varies && step->looseness != MK_RANGE_OPAQUE))
        return true;
    return mk_holds(g, exact, mk_integer_min(type), mk_integer_max(type));
}

mk_range mk_input_range(mk_guard *g, mk_slot_kind kind, int argument, int dimension, mk_wide low, mk_wide high) {
    return mk_proof_input(g->v.proof, (mk_slot){kind, argument, dimension, 0}, (mk_interval){low, high}, g->b->error);
}

mk_node *mk_guard_hold(mk_guard *g, mk_node *value, const char *name) {
    if (!value || (!value->count && !(value->traits & MK_READS_MEMORY) &&
                   !(mk_map_get(&g->variables, value).number & MK_ESCAPES)))
        return value;
    mk_node *variable = mk_symbol(g->b, name, value->type);
    return mk_append(g->b, &g->out, MK_MAKE(g->b, MK_DECLARE, variable, value)) ? variable : NULL;
}

void mk_emit_check(mk_guard *g, mk_node *fails, mk_site site, mk_node *index, mk_node *extent) {
    mk_lowered *result = g->l->result;
    if (!MK_PUSH(&result->sites, g->b->error, site)) return;
    mk_append(g->b, &g->out,
              mk_when(g->b, fails, MK_MAKE_WITH(g->b, MK_FAULT, (int64_t)result->sites.count - 1, index, extent)));
}

void mk_emit_plain_check(mk_guard *g, mk_node *fails, const mk_node *where, const char *message) {
    mk_node *zero = mk_zero(g->b, &mk_int64);
    mk_emit_check(g, fails, (mk_site){.kind = MK_SITE_OTHER, .location = mk_location_of(where), .subject = message},
                  zero, zero);
}

/* An int64 that is cheaper in 32 bits if it fits. */
static mk_value narrowed(mk_guard *g, mk_node *node, mk_term term) {
    bool fits = g->narrows && node->type == &mk_int64 && mk_fits_int32(g, mk_range_of(&g->v, term));
    return (mk_value){
        fits ? mk_build(g->b, MK_CAST, &(mk_attributes){.type = &mk_int32, .integer = 1}, &node, 1) : node, term};
}

static mk_range id_range(mk_guard *g, mk_op op, int dimension) {
    mk_values *v = &g->v;
    bool is_local = op == MK_LOCAL_ID || op == MK_LOCAL_SIZE, counts_groups = op == MK_GROUP_ID || op == MK_NUM_GROUPS;
    mk_slot_kind kind = is_local ? MK_SLOT_LOCAL_SIZE : counts_groups ? MK_SLOT_NUM_GROUPS : MK_SLOT_GLOBAL_SIZE;
    mk_range size = mk_input_range(g, kind, 0, dimension, 1, is_local ? UINT16_MAX : LARGEST_SIZE);
    if (op == MK_GLOBAL_SIZE || op == MK_LOCAL_SIZE || op == MK_NUM_GROUPS) return size;
    mk_range ids = mk_range_step(v, MK_STEP_UNION, mk_range_of_value(v, 0),
                                 mk_range_step(v, MK_STEP_SUB, size, mk_range_of_value(v, 1)));
    if (op != MK_GLOBAL_ID || !g->l->variant.is_shifted) return ids;
    return mk_range_step(v, MK_STEP_ADD, ids, mk_input_range(g, MK_SLOT_ORIGIN, 0, dimension, 0, LARGEST_SIZE));
}

static mk_value guard_leaf(mk_guard *g, mk_node *node) {
    mk_values *v = &g->v;
    if (mk_is_integer_constant(node)) {
        mk_value value = {node, mk_term_named(v, node->type, MK_CONSTANT, node->integer,
                                              mk_range_of_value(v, mk_constant_value(node)))};
        return narrowed(g, node, value.term);
    }
    if (mk_ops[node->op].rule == MK_RULE_ID) {
        mk_node *constant = mk_id_beyond_rank(g->l, node);
        if (constant) return guard_leaf(g, constant);
        return narrowed(
            g, node, mk_term_named(v, node->type, node->op, node->integer, id_range(g, node->op, (int)node->integer)));
    }
    if (node->op != MK_SYMBOL) return (mk_value){node, mk_term_unknown(v, node->type)};
    mk_node *narrow = mk_map_get(&g->narrowed, node).pointer;
    mk_term term = mk_variable_term(v, node);
    return narrow ? (mk_value){narrow, term} : narrowed(g, node, term);
}

mk_node *mk_guard_exactly(mk_guard *g, mk_node *node) {
    /* A variable may be a place, which a cast would spoil. */
    if (node->op == MK_SYMBOL && !mk_map_get(&g->narrowed, node).pointer) return node;
    mk_node *value = mk_guard_value(g, node).node;
    return node->type == &mk_int64 ? mk_cast(g->b, value, &mk_int64) : value;
}

mk_node *mk_guard_operands(mk_guard *g, mk_node *node) {
    size_t first = g->operands.count;
    for (uint32_t i = 0; i < node->count; i++) {
        mk_node *child = node->children[i];
        if (!mk_append(g->b, &g->operands,
                       child->op == MK_FUNCTION ? mk_guard_function(g, child) : mk_guard_exactly(g, child)))
            break;
    }
    g->operands.count = first;
    return g->b->error->status ? NULL : mk_rebuild(g->b, node, g->operands.items + first, node->count);
}

mk_value mk_guard_enclosed(mk_guard *g, mk_node *node) {
    size_t first = g->out.count;
    mk_value value = mk_guard_value(g, node);
    if (g->out.count > first) value.node = MK_MAKE(g->b, MK_SEQUENCE, mk_take_block(g->b, &g->out, first), value.node);
    return value;
}

static mk_value guard_conditional(mk_guard *g, mk_node *node) {
    mk_values *v = &g->v;
    mk_value values[3] = {mk_guard_value(g, node->children[0])};
    mk_range range = 0;
    for (uint32_t i = 1; i < node->count; i++) {
        size_t mark = v->trail.count;
        mk_assume(v, values[0].term, i == 1 && node->op != MK_OR);
        values[i] = mk_guard_enclosed(g, node->children[i]);
        if (mk_is_integer(node->type)) range = mk_range_step(v, MK_STEP_UNION, range, mk_range_of(v, values[i].term));
        mk_undo(v, mark);
    }
    mk_node *result =
        mk_rebuild(g->b, node, (mk_node *[]){values[0].node, values[1].node, values[2].node}, node->count);
    if (node->op != MK_SELECT)
        return (mk_value){result, mk_term_operation(v, node->op, node->type, values[0].term, values[1].term)};
    return (mk_value){result, mk_is_integer(node->type) ? mk_term_within(v, node->type, range)
                                                        : mk_term_unknown(v, node->type)};
}

static mk_value guard_cast(mk_guard *g, mk_node *node) {
    mk_value operand = mk_guard_value(g, node->children[0]);
    if (!operand.node) return operand;
    const mk_type *from = operand.node->type;
    mk_term term = node->type == &mk_bool ? mk_term_unknown(&g->v, node->type)
                                          : mk_term_operation(&g->v, MK_CAST, node->type, operand.term, 0);
    bool stays_narrow = g->narrows && node->type == &mk_int64 &&
                        (from == &mk_int32 || ((mk_is_integer(from) || from == &mk_bool) && from->size < 4));
    if (operand.node == node->children[0] && !stays_narrow) return (mk_value){node, term};
    return (mk_value){mk_cast(g->b, operand.node, stays_narrow ? &mk_int32 : node->type), term};
}

static mk_value guard_comparison(mk_guard *g, mk_node *node) {
    mk_value left = mk_guard_value(g, node->children[0]), right = mk_guard_value(g, node->children[1]);
    return (mk_value){mk_rebuild(g->b, node, MK_NODES(left.node, right.node)),
                      mk_term_operation(&g->v, node->op, &mk_bool, left.term, right.term)};
}

static mk_node *check_divisor(mk_guard *g, const mk_node *node, mk_node *divisor) {
    mk_builder *b = g->b;
    divisor = mk_guard_hold(g, divisor, "divisor");
    mk_node *is_zero = MK_MAKE(b, MK_EQ, divisor, mk_weak_integer(b, 0));
    bool is_modulo = node->op == MK_MOD || node->op == MK_REM;
    mk_emit_plain_check(g, mk_call_builtin(b, "any", &is_zero, 1), node,
                        is_modulo ? "integer modulo by zero" : "integer division by zero");
    return divisor;
}

static mk_node *divide(mk_guard *g, const mk_node *node, mk_value left, mk_value right) {
    if (!right.node) return NULL;
    mk_builder *b = g->b;
    mk_wide most = mk_integer_max(node->type);
    bool is_modulo = node->op == MK_MOD || node->op == MK_REM, truncates = node->op == MK_QUOT || node->op == MK_REM;
    bool divisor_is_positive = mk_holds(g, mk_range_of(&g->v, right.term), 1, most);
    truncates = truncates || mk_holds(g, mk_range_of(&g->v, left.term), 0, most);
    if (divisor_is_positive && truncates) return mk_exact(b, is_modulo ? MK_REM : MK_QUOT, left.node, right.node);
    int64_t constant = right.node->op == MK_CONSTANT ? right.node->integer : 0;
    if (constant > 0 && !(constant & (constant - 1)))
        return is_modulo ? MK_MAKE(b, MK_BIT_AND, left.node, mk_weak_integer(b, constant - 1))
                         : mk_exact(b, MK_SAR, left.node, mk_weak_integer(b, __builtin_ctzll((uint64_t)constant)));
    if (g->checks && !divisor_is_positive && !constant) right.node = check_divisor(g, node, right.node);
    return MK_MAKE(b, node->op, left.node, right.node);
}

static mk_node *shift(mk_guard *g, const mk_node *node, mk_value left, mk_value right, bool fits) {
    mk_builder *b = g->b;
    mk_range count = mk_range_of(&g->v, right.term);
    bool within_width = mk_holds(g, count, 0, (mk_wide)node->type->size * 8 - 1);
    bool within_32 = g->narrows && mk_holds(g, count, 0, 31);
    /* Zeros and copies of the sign are the same above a value that is not negative. */
    bool keeps_sign = node->op == MK_SAR || mk_holds(g, mk_range_of(&g->v, left.term), 0, mk_integer_max(node->type));
    if (!(fits && within_32 && keeps_sign)) left.node = mk_cast(b, left.node, node->type);
    mk_op op = node->op == MK_SHR && keeps_sign && (within_width || within_32) ? MK_SAR : node->op;
    return MK_MAKE_WITH(b, op, within_width || within_32, left.node, right.node);
}

static mk_value guard_integer_operation(mk_guard *g, mk_node *node) {
    mk_builder *b = g->b;
    mk_op op = node->op;
    mk_value left = mk_guard_value(g, node->children[0]),
             right = node->count == 2 ? mk_guard_value(g, node->children[1]) : (mk_value){left.node, 0};
    if (!left.node || !right.node) return (mk_value){0};
    mk_term term = mk_term_operation(&g->v, op, node->type, left.term, right.term);
    if (node->integer) { /* its builder has vouched for it */
        mk_node *operands[] = {mk_cast(b, left.node, node->type),
                               mk_cast(b, right.node, node->children[node->count - 1]->type)};
        return (mk_value){mk_build(b, op, &(mk_attributes){.integer = node->integer == 1}, operands, node->count),
                          term};
    }
    mk_range exact = mk_exact_range_of(&g->v, term);
    bool is_shift = mk_ops[op].rule == MK_RULE_SHIFT,
         counts_bits = op == MK_POPCOUNT || op == MK_CLZ || op == MK_MUL_HI;
    bool stays_in_range =
        op == MK_MIN || op == MK_MAX || op == MK_MOD || op == MK_REM || (op >= MK_BIT_NOT && op <= MK_BIT_XOR);
    bool fits = node->type == &mk_int64 && left.node->type == &mk_int32 &&
                (is_shift || right.node->type == &mk_int32) && !counts_bits &&
                (stays_in_range || mk_fits_int32(g, exact));
    if (is_shift) return (mk_value){shift(g, node, left, right, fits), term};
    if (!fits) {
        left.node = mk_cast(b, left.node, node->type);
        right.node = mk_cast(b, right.node, node->type);
    }
    if (op >= MK_FLOOR_DIV && op <= MK_REM) return (mk_value){divide(g, node, left, right), term};
    /* Wrapping costs nothing in 64 bits, so there a launch makes no claim against it. */
    bool is_exact = op <= MK_MUL && node->type->kind == MK_TYPE_SIGNED &&
                    (fits || ((!g->narrows || node->type != &mk_int64 || g->literal_depth) &&
                              mk_cannot_overflow(g, exact, node->type)));
    return (mk_value){
        mk_build(b, op, &(mk_attributes){.integer = is_exact}, (mk_node *[]){left.node, right.node}, node->count),
        term};
}

static mk_node *guard_vector_division(mk_guard *g, mk_node *node) {
    mk_node *left = mk_guard_exactly(g, node->children[0]), *right = mk_guard_exactly(g, node->children[1]);
    const mk_node *lane = node->children[1]->op == MK_CAST ? node->children[1]->children[0] : NULL;
    if (g->checks && node->integer != MK_DIVISION_UNCHECKED && !(lane && lane->op == MK_CONSTANT && lane->integer))
        right = check_divisor(g, node, right);
    return MK_MAKE(g->b, node->op, left, right);
}

static mk_node *guard_other(mk_guard *g, mk_node *node) {
    if (node->op == MK_INDEX) return mk_guard_subscript(g, node, true);
    if (node->op == MK_ADDRESS && node->children[0]->op == MK_INDEX) /* one past the end is a fine address */
        return mk_rebuild(g->b, node, MK_NODES(mk_guard_subscript(g, node->children[0], false)));
    if (node->op >= MK_FLOOR_DIV && node->op <= MK_REM && mk_is_integer(mk_lane_type(node->type)))
        return guard_vector_division(g, node);
    /* Verbatim text may guard its operands in ways that cannot be seen. */
    bool checks = g->checks;
    if (node->op == MK_VERBATIM) g->checks = false;
    mk_node *result = mk_guard_operands(g, node);
    g->checks = checks;
    return result;
}

mk_value mk_guard_value(mk_guard *g, mk_node *node) {
    if (g->b->error->status) return (mk_value){0};
    if (!node->count || node->op == MK_TABLE) return guard_leaf(g, node);
    mk_rule rule = mk_ops[node->op].rule;
    const mk_type *first = node->children[0]->type;
    if (node->op == MK_CAST) return guard_cast(g, node);
    if (node->op == MK_EXTENT) return mk_guard_extent(g, node);
    if ((node->op == MK_SELECT || node->op == MK_AND || node->op == MK_OR) && first == &mk_bool)
        return guard_conditional(g, node);
    if (node->op == MK_NOT && first == &mk_bool) {
        mk_value operand = mk_guard_value(g, node->children[0]);
        return (mk_value){mk_rebuild(g->b, node, &operand.node, 1),
                          mk_term_operation(&g->v, MK_NOT, first, operand.term, 0)};
    }
    if (rule != MK_RULE_OWN && rule < MK_RULE_ID && mk_is_integer(first) &&
        node->children[node->count - 1]->type->kind != MK_TYPE_POINTER)
        return node->type == &mk_bool ? guard_comparison(g, node) : guard_integer_operation(g, node);
    mk_node *result = guard_other(g, node);
    return (mk_value){result, mk_term_unknown(&g->v, node->type)};
}
