#include "pass/values.h"

void mk_values_free(mk_values *v) {
    mk_free(v->terms.items);
    mk_free(v->cells.items);
    mk_free(v->trail.items);
    mk_words_free(&v->numbers);
    mk_map_free(&v->variables);
}

static const mk_term_info *info(const mk_values *v, mk_term term) {
    static const mk_term_info none = {.op = MK_SYMBOL, .type = &mk_void};
    return term ? &v->terms.items[term - 1] : &none;
}

static int32_t new_cell(mk_values *v, const mk_type *variable_type) {
    return MK_PUSH(&v->cells, v->error, (struct mk_cell){.variable_type = variable_type}) ? (int32_t)v->cells.count : 0;
}

static int32_t content(const mk_values *v, int32_t cell) {
    return cell ? v->cells.items[cell - 1].content : 0;
}

static void set_cell(mk_values *v, int32_t cell, int32_t value) {
    if (!cell || !MK_PUSH(&v->trail, v->error, (mk_change){.cell = cell, .content = content(v, cell)})) return;
    v->cells.items[cell - 1].content = value;
    v->clock += !v->cells.items[cell - 1].variable_type;
}

void mk_undo(mk_values *v, size_t mark) {
    while (v->trail.count > mark) {
        const mk_change *change = &v->trail.items[--v->trail.count];
        v->cells.items[change->cell - 1].content = change->content;
    }
}

mk_range mk_range_of_value(mk_values *v, mk_wide value) {
    return mk_proof_constant(v->proof, value, value, MK_RANGE_FIRM, v->error);
}

mk_range mk_range_of_type(mk_values *v, const mk_type *type) {
    return mk_proof_constant(v->proof, mk_integer_min(type), mk_integer_max(type),
                             type->size < 4 ? MK_RANGE_FIRM : MK_RANGE_OPAQUE, v->error);
}

mk_range mk_range_step(mk_values *v, mk_step_op op, mk_range a, mk_range b) {
    return mk_proof_step(v->proof, op, a, b, 0, v->error);
}

static bool is_tracked(const mk_type *type) {
    return type == &mk_bool || mk_is_integer(type);
}

static mk_term add_term(mk_values *v, mk_term_info term) {
    term.clock = v->clock;
    return MK_PUSH(&v->terms, v->error, term) ? (mk_term)v->terms.count : 0;
}

mk_term mk_term_within(mk_values *v, const mk_type *type, mk_range range) {
    if (!is_tracked(type)) return 0;
    return add_term(
        v, (mk_term_info){.op = MK_SYMBOL, .type = type, .fact = new_cell(v, NULL), .range = range, .exact = range});
}

mk_term mk_term_unknown(mk_values *v, const mk_type *type) {
    return is_tracked(type) ? mk_term_within(v, type, mk_range_of_type(v, type)) : 0;
}

static int32_t number_for(mk_values *v, const mk_type *type, int64_t kind, int64_t first, int64_t second) {
    int64_t key[] = {(int64_t)(uintptr_t)type, kind, first, second};
    mk_word *word = mk_words_intern(&v->numbers, (const char *)key, sizeof key, v->error);
    if (word && !word->fact.number) word->fact.number = new_cell(v, NULL);
    return word ? (int32_t)word->fact.number : 0;
}

mk_term mk_term_named(mk_values *v, const mk_type *type, int64_t kind, int64_t key, mk_range range) {
    return add_term(v, (mk_term_info){.op = MK_SYMBOL,
                                      .type = type,
                                      .fact = number_for(v, type, -1 - kind, key, 0),
                                      .range = range,
                                      .exact = range});
}

static mk_range shift_right_range(mk_values *v, const mk_type *type, mk_range value, mk_range count) {
    if (mk_proof_at(v->proof, count)->bounds.low < 0) return mk_range_of_type(v, type);
    mk_range bits = mk_range_step(v, MK_STEP_WRAP, value, mk_range_of_type(v, mk_integer_type(type->size, false)));
    return mk_range_step(v, MK_STEP_SAR, bits, count);
}

static mk_range exact_range(mk_values *v, mk_op op, const mk_type *type, mk_range left, mk_range right) {
    static const mk_step_op steps[MK_OP_COUNT] = {
        [MK_ADD] = MK_STEP_ADD,    [MK_SUB] = MK_STEP_SUB, [MK_MUL] = MK_STEP_MUL,     [MK_FLOOR_DIV] = MK_STEP_DIV,
        [MK_QUOT] = MK_STEP_DIV,   [MK_MOD] = MK_STEP_MOD, [MK_REM] = MK_STEP_REM,     [MK_MIN] = MK_STEP_MIN,
        [MK_MAX] = MK_STEP_MAX,    [MK_ABS] = MK_STEP_ABS, [MK_BIT_AND] = MK_STEP_AND, [MK_BIT_OR] = MK_STEP_OR,
        [MK_BIT_XOR] = MK_STEP_OR, [MK_SHL] = MK_STEP_SHL, [MK_SAR] = MK_STEP_SAR};
    if (type == &mk_bool) return mk_range_of_type(v, type);
    if (op == MK_SAR && type->kind == MK_TYPE_UNSIGNED) /* a clamped count leaves the top bit */
        right = mk_range_step(v, MK_STEP_MIN, right, mk_range_of_value(v, (mk_wide)type->size * 8 - 1));
    if (steps[op]) return mk_range_step(v, steps[op], left, right);
    switch (op) {
    case MK_CAST: return left;
    case MK_NEG: return mk_range_step(v, MK_STEP_SUB, mk_range_of_value(v, 0), left);
    case MK_BIT_NOT: return mk_range_step(v, MK_STEP_SUB, mk_range_of_value(v, -1), left);
    case MK_SHR: return shift_right_range(v, type, left, right);
    case MK_POPCOUNT:
    case MK_CLZ: return mk_proof_constant(v->proof, 0, 64, MK_RANGE_FIRM, v->error);
    default: return mk_range_of_type(v, type);
    }
}

/* Guards met since the term was made may have narrowed its operands, so it is worked out again, `depth` levels down. */
static mk_range current_range(mk_values *v, mk_term term, int depth) {
    mk_term_info own = *info(v, term);
    if (own.left && own.clock != v->clock && own.type != &mk_bool && depth) {
        mk_range left = current_range(v, own.left, depth - 1), right = current_range(v, own.right, depth - 1);
        mk_range exact = exact_range(v, own.op, own.type, left, right);
        if (exact != own.exact)
            own.range = mk_range_step(v, MK_STEP_INTERSECT, own.range,
                                      mk_range_step(v, MK_STEP_WRAP, exact, mk_range_of_type(v, own.type)));
    }
    mk_range fact = content(v, own.fact);
    if (!fact) return own.range;
    const mk_step_info *step = mk_proof_at(v->proof, fact);
    return step->op == MK_STEP_INTERSECT && step->operands[0] == own.range
               ? fact
               : mk_range_step(v, MK_STEP_INTERSECT, own.range, fact);
}

mk_range mk_range_of(mk_values *v, mk_term term) {
    return current_range(v, term, 3);
}

mk_range mk_exact_range_of(const mk_values *v, mk_term term) {
    return info(v, term)->exact;
}

mk_term mk_term_operation(mk_values *v, mk_op op, const mk_type *type, mk_term left, mk_term right) {
    if (!is_tracked(type)) return 0;
    if (!left || (mk_ops[op].arity == 2 && !right)) return mk_term_unknown(v, type);
    if (type == &mk_bool)
        return add_term(
            v,
            (mk_term_info){.op = op, .type = type, .left = left, .right = right, .range = mk_range_of_type(v, type)});
    mk_range first = mk_range_of(v, left), second = mk_range_of(v, right);
    mk_range exact = exact_range(v, op, type, first, second),
             range = mk_range_step(v, MK_STEP_WRAP, exact, mk_range_of_type(v, type));
    const mk_type *from = info(v, left)->type;
    if (op == MK_CAST && from != &mk_bool && mk_integer_min(from) >= mk_integer_min(type) &&
        mk_integer_max(from) <= mk_integer_max(type))
        return left;
    int32_t first_number = info(v, left)->fact, second_number = info(v, right)->fact;
    int32_t fact = first_number && (second_number || !right) ? number_for(v, type, op, first_number, second_number)
                                                             : new_cell(v, NULL);
    return add_term(
        v, (mk_term_info){
               .op = op, .type = type, .left = left, .right = right, .fact = fact, .range = range, .exact = exact});
}

bool mk_is_followed(const mk_values *v, const mk_node *symbol) {
    return content(v, (int32_t)mk_map_get(&v->variables, symbol).number);
}

mk_term mk_variable_term(mk_values *v, const mk_node *symbol) {
    mk_term term = content(v, (int32_t)mk_map_get(&v->variables, symbol).number);
    return term ? term : mk_term_unknown(v, symbol->type);
}

void mk_set_variable(mk_values *v, const mk_node *symbol, mk_term term) {
    mk_fact *cell = term ? mk_map_at(&v->variables, symbol, v->error) : NULL;
    if (cell && !cell->number) cell->number = new_cell(v, symbol->type);
    if (cell) set_cell(v, (int32_t)cell->number, term);
}

static void narrow(mk_values *v, mk_term term, mk_range range, int depth) {
    mk_term_info own = *info(v, term);
    if (!term || own.type == &mk_bool || v->is_frugal) return;
    mk_range before = mk_range_of(v, term);
    const mk_step_info *known = mk_proof_at(v->proof, before);
    if (!known->varies && known->bounds.low >= known->bounds.high) return;
    set_cell(v, own.fact, mk_range_step(v, MK_STEP_INTERSECT, before, range));
    if (!depth || (own.op != MK_ADD && own.op != MK_SUB && own.op != MK_CAST)) return;
    /* Unless it wrapped, the result's bounds bound its operands. */
    mk_range exact =
        mk_proof_step(v->proof, MK_STEP_IF_FITS, range, own.exact, mk_range_of_type(v, own.type), v->error);
    if (own.op == MK_CAST) {
        narrow(v, own.left, exact, depth - 1);
        return;
    }
    mk_range left = mk_range_of(v, own.left), right = mk_range_of(v, own.right);
    narrow(v, own.left, mk_range_step(v, own.op == MK_ADD ? MK_STEP_SUB : MK_STEP_ADD, exact, right), depth - 1);
    narrow(v, own.right,
           own.op == MK_ADD ? mk_range_step(v, MK_STEP_SUB, exact, left) : mk_range_step(v, MK_STEP_SUB, left, exact),
           depth - 1);
}

void mk_narrow_term(mk_values *v, mk_term term, mk_range range) {
    narrow(v, term, range, 2);
}

/* left + gap <= right */
static void assume_order(mk_values *v, mk_term left, mk_term right, int gap) {
    mk_range low = mk_range_of(v, left), high = mk_range_of(v, right);
    if (gap) {
        low = mk_range_step(v, MK_STEP_ADD, low, mk_range_of_value(v, gap));
        high = mk_range_step(v, MK_STEP_SUB, high, mk_range_of_value(v, gap));
    }
    mk_narrow_term(v, left, mk_range_step(v, MK_STEP_AT_MOST, high, 0));
    mk_narrow_term(v, right, mk_range_step(v, MK_STEP_AT_LEAST, low, 0));
}

static void assume_equality(mk_values *v, mk_term left, mk_term right, bool equal) {
    mk_range first = mk_range_of(v, left), second = mk_range_of(v, right);
    mk_narrow_term(v, left, equal ? second : mk_range_step(v, MK_STEP_EXCLUDE, first, second));
    mk_narrow_term(v, right, equal ? first : mk_range_step(v, MK_STEP_EXCLUDE, second, first));
}

static void assume(mk_values *v, mk_term condition, bool truth, int *fuel) {
    mk_term_info own = *info(v, condition);
    if (--*fuel < 0 || !own.left) return;
    bool is_less = (own.op == MK_LT || own.op == MK_LE) == truth;
    switch (own.op) {
    case MK_NOT: assume(v, own.left, !truth, fuel); break;
    case MK_AND:
    case MK_OR:
        if (truth != (own.op == MK_AND)) break;
        assume(v, own.left, truth, fuel);
        assume(v, own.right, truth, fuel);
        break;
    case MK_LT:
    case MK_LE:
    case MK_GT:
    case MK_GE:
        assume_order(v, is_less ? own.left : own.right, is_less ? own.right : own.left,
                     (own.op == MK_LT || own.op == MK_GT) == truth);
        break;
    case MK_EQ:
    case MK_NE: assume_equality(v, own.left, own.right, (own.op == MK_EQ) == truth); break;
    default: break;
    }
}

void mk_assume(mk_values *v, mk_term condition, bool truth) {
    int fuel = 32;
    if (!v->is_frugal) assume(v, condition, truth, &fuel);
}

void mk_arrive(mk_values *v, mk_merge *merge) {
    if (v->is_unreachable) return;
    v->is_unreachable = true;
    v->stamp++;
    for (size_t i = 0; i < merge->changes.count; i++) {
        mk_change *change = &merge->changes.items[i];
        struct mk_cell now = v->cells.items[change->cell - 1];
        v->cells.items[change->cell - 1].stamp = v->stamp;
        if (now.variable_type)
            change->range = mk_range_step(v, MK_STEP_UNION, change->range, mk_range_of(v, now.content));
        if (change->content != now.content) change->content = 0;
    }
    for (size_t i = merge->mark; i < v->trail.count && !v->is_frugal; i++) {
        mk_change first = v->trail.items[i];
        struct mk_cell now = v->cells.items[first.cell - 1];
        v->cells.items[first.cell - 1].stamp = v->stamp;
        /* A variable that was unset at the mark is declared inside, and a fact must hold on every path. */
        if (now.stamp == v->stamp || (now.variable_type ? !first.content : merge->arrivals > 0)) continue;
        mk_range range = now.variable_type ? mk_range_of(v, now.content) : 0;
        MK_PUSH(&merge->changes, v->error,
                (mk_change){first.cell, merge->arrivals ? 0 : now.content, range, merge->arrivals > 0});
    }
    merge->arrivals++;
}

void mk_resume(mk_values *v, mk_merge *merge) {
    mk_undo(v, merge->mark);
    v->is_unreachable = !merge->arrivals;
    /* Ranges at the mark are read before any fact is put back. */
    for (size_t i = 0; i < merge->changes.count; i++) {
        mk_change *change = &merge->changes.items[i];
        if (change->content || !v->cells.items[change->cell - 1].variable_type) continue;
        mk_term entry = content(v, change->cell);
        mk_range range =
            change->keeps_entry ? mk_range_step(v, MK_STEP_UNION, change->range, mk_range_of(v, entry)) : change->range;
        change->content = mk_term_within(v, v->cells.items[change->cell - 1].variable_type, range);
    }
    for (size_t i = 0; i < merge->changes.count; i++)
        if (merge->changes.items[i].content) set_cell(v, merge->changes.items[i].cell, merge->changes.items[i].content);
    mk_free(merge->changes.items);
    *merge = (mk_merge){.mark = merge->mark};
}
