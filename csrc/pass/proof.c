#include "pass/proof.h"

#include <string.h>

static mk_interval apply(mk_step_op op, mk_interval a, mk_interval b, mk_interval c) {
    switch (op) {
#define X(ID, name, ...) \
    case MK_STEP_##ID: return mk_interval_##name(__VA_ARGS__);
        MK_STEP_OPS(X)
#undef X
    default: return mk_interval_from(mk_interval_is_between(a, b, c), 1);
    }
}

void mk_proof_free(mk_proof *proof) {
    void *blocks[] = {proof->steps.items,   proof->claims.items,    proof->inputs.items, proof->hypotheses.items,
                      proof->program.items, proof->variables.items, proof->values,       proof->given};
    for (size_t i = 0; i < MK_COUNT(blocks); i++) mk_free(blocks[i]);
    mk_words_free(&proof->known);
    *proof = (mk_proof){0};
}

static mk_range intern(mk_proof *proof, const int64_t key[5], const mk_step_info *step, mk_error *error) {
    mk_word *word = mk_words_intern(&proof->known, (const char *)key, 5 * sizeof *key, error);
    if (word && !word->fact.number && MK_PUSH(&proof->steps, error, *step))
        word->fact.number = (int64_t)proof->steps.count;
    return word ? (mk_range)word->fact.number : 0;
}

mk_range mk_proof_constant(mk_proof *proof, mk_wide low, mk_wide high, mk_looseness looseness, mk_error *error) {
    if (low > high) return 0;
    int64_t key[] = {-1 - (int64_t)looseness, (int64_t)low, (int64_t)(low >> 64), (int64_t)high, (int64_t)(high >> 64)};
    return intern(proof, key, &(mk_step_info){.bounds = {low, high}, .looseness = looseness}, error);
}

mk_range mk_proof_input(mk_proof *proof, mk_slot slot, mk_interval bounds, mk_error *error) {
    int64_t key[5] = {MK_STEP_INPUT, slot.kind, slot.argument, slot.dimension};
    return intern(proof, key, &(mk_step_info){.bounds = bounds, .op = MK_STEP_INPUT, .input = slot, .varies = true},
                  error);
}

static mk_looseness looseness_of(mk_step_op op, const mk_step_info *a, const mk_step_info *b) {
    enum { LARGEST_FACTOR = 1 << 20 }; /* a larger constant is a hash's, not an index's */
    switch (op) {
    case MK_STEP_MUL:
    case MK_STEP_SHL:
        if (a->looseness || b->looseness) return MK_RANGE_OPAQUE;
        if (a->varies == b->varies) return MK_RANGE_FIRM;
        return mk_interval_magnitude((a->varies ? b : a)->bounds) > LARGEST_FACTOR ? MK_RANGE_OPAQUE : MK_RANGE_FIRM;
    case MK_STEP_MOD:
    case MK_STEP_REM: return b->looseness;
    case MK_STEP_MIN:
    case MK_STEP_MAX:
    case MK_STEP_AND:
    case MK_STEP_INTERSECT: return MK_MIN(a->looseness, b->looseness);
    case MK_STEP_WRAP:
    case MK_STEP_STRIDE:
    case MK_STEP_IF_FITS: return a->looseness;
    default: return MK_MAX(a->looseness, b->looseness);
    }
}

mk_range mk_proof_step(mk_proof *proof, mk_step_op op, mk_range a, mk_range b, mk_range c, mk_error *error) {
    const mk_step_info *first = mk_proof_at(proof, a), *second = mk_proof_at(proof, b), *third = mk_proof_at(proof, c);
    bool narrows = op == MK_STEP_WRAP || op == MK_STEP_INTERSECT;
    if (narrows && !second->varies && mk_interval_lies_within(first->bounds, second->bounds)) return a;
    if (op == MK_STEP_IF_FITS && mk_interval_lies_within(second->bounds, third->bounds)) return a;
    if ((op == MK_STEP_UNION || op == MK_STEP_INTERSECT) && a == b) return a;
    mk_step_info step = {.bounds = apply(op, first->bounds, second->bounds, third->bounds),
                         .op = op,
                         .operands = {a, b, c},
                         .looseness = looseness_of(op, first, second),
                         .varies = first->varies || second->varies || third->varies};
    if (!step.varies || step.bounds.low >= step.bounds.high) {
        bool overflowed = op == MK_STEP_WRAP && step.bounds.low != step.bounds.high;
        return mk_proof_constant(proof, step.bounds.low, step.bounds.high,
                                 overflowed ? MK_RANGE_OPAQUE : step.looseness, error);
    }
    return intern(proof, (int64_t[5]){op, a, b, c}, &step, error);
}

mk_range mk_proof_suppose(mk_proof *proof, int32_t serial, mk_range entry, mk_range whole, mk_error *error) {
    mk_step_info step = {.bounds = mk_proof_at(proof, whole)->bounds,
                         .op = MK_STEP_HYPOTHESIS,
                         .operands = {entry, whole},
                         .looseness = MK_MAX(mk_proof_at(proof, entry)->looseness, MK_RANGE_CARRIED),
                         .varies = true};
    return intern(proof, (int64_t[5]){MK_STEP_HYPOTHESIS, serial, entry, whole}, &step, error);
}

void mk_proof_carry(mk_proof *proof, mk_range hypothesis, mk_range at_end) {
    if (hypothesis) proof->steps.items[hypothesis - 1].operands[2] = at_end;
}

int32_t mk_proof_claim(mk_proof *proof, mk_range between, mk_error *error) {
    if (!between) return 0;
    mk_step_info *step = &proof->steps.items[between - 1];
    if (!step->claim && !proof->is_sealed && MK_PUSH(&proof->claims, error, between))
        step->claim = (int32_t)proof->claims.count;
    return step->claim;
}

bool mk_proof_seal(mk_proof *proof, mk_error *error) {
    size_t count = proof->steps.count;
    proof->is_sealed = true;
    proof->values = mk_allocate((count + 1) * sizeof *proof->values, error);
    bool *is_needed = mk_allocate(count + 1, error);
    MK_LIST(mk_range) pending = {0};
    for (size_t i = 0; i < proof->claims.count; i++) MK_PUSH(&pending, error, proof->claims.items[i]);
    while (pending.count && !error->status) {
        mk_range range = pending.items[--pending.count];
        if (is_needed[range]) continue;
        is_needed[range] = true;
        for (size_t i = 0; i < 3; i++) MK_PUSH(&pending, error, mk_proof_at(proof, range)->operands[i]);
    }
    for (mk_range range = 0; (size_t)range <= count && !error->status; range++) {
        const mk_step_info *step = mk_proof_at(proof, range);
        proof->values[range] = step->bounds;
        if (!is_needed[range] || !step->varies) continue;
        if (step->op == MK_STEP_INPUT)
            MK_PUSH(&proof->inputs, error, range);
        else
            MK_PUSH(&proof->program, error, range);
        if (step->op == MK_STEP_INPUT && step->input.kind == MK_SLOT_VALUE && !error->status) {
            proof->inputs.items[proof->inputs.count - 1] = proof->inputs.items[proof->value_inputs];
            proof->inputs.items[proof->value_inputs++] = range;
        }
        if (step->op == MK_STEP_HYPOTHESIS) MK_PUSH(&proof->hypotheses, error, range);
    }
    proof->given = mk_allocate((proof->inputs.count + 1) * sizeof *proof->given, error);
    mk_free(pending.items);
    mk_free(is_needed);
    return !error->status;
}

static void run_program(mk_proof *proof) {
    mk_interval *values = proof->values;
    for (size_t i = 0; i < proof->program.count; i++) {
        mk_range range = proof->program.items[i];
        const mk_step_info *step = &proof->steps.items[range - 1];
        mk_interval a = values[step->operands[0]], b = values[step->operands[1]];
        values[range] = step->op == MK_STEP_HYPOTHESIS ? mk_interval_suppose(a, b, step->widened)
                                                       : apply(step->op, a, b, values[step->operands[2]]);
    }
}

/* Widens each hypothesis that its loop contradicts, and is true if there was one. */
static bool widen(mk_proof *proof, int rounds) {
    bool changed = false;
    for (size_t i = 0; i < proof->hypotheses.count; i++) {
        mk_range range = proof->hypotheses.items[i];
        mk_step_info *step = &proof->steps.items[range - 1];
        changed |= mk_interval_widen(&step->widened, proof->values[range], proof->values[step->operands[2]], rounds);
    }
    return changed;
}

static void evaluate(mk_proof *proof) {
    for (size_t i = 0; i < proof->hypotheses.count; i++) proof->steps.items[proof->hypotheses.items[i] - 1].widened = 0;
    int round = 0;
    do run_program(proof);
    while (widen(proof, ++round));
}

static void take_given_values(mk_proof *proof) {
    for (size_t i = 0; i < proof->inputs.count; i++)
        if (proof->given[i].is_reached)
            proof->values[proof->inputs.items[i]] = (mk_interval){proof->given[i].value, proof->given[i].value};
}

void mk_proof_run(mk_proof *proof, uint64_t *failed) {
    take_given_values(proof);
    evaluate(proof);
    memset(failed, 0, mk_proof_words(proof) * sizeof *failed);
    for (size_t i = 0; i < proof->claims.count; i++)
        if (!proof->values[proof->claims.items[i]].low) failed[i / 64] |= UINT64_C(1) << i % 64;
}

void mk_proof_reach(mk_proof *proof, const uint64_t *failed) {
    enum { FIRST_REACH = 8 };
    bool tries = ++proof->runs >= FIRST_REACH + proof->next_reach;
    for (size_t i = 0; i < proof->inputs.count; i++) {
        struct mk_given *given = &proof->given[i];
        mk_interval bounds = mk_proof_at(proof, proof->inputs.items[i])->bounds;
        mk_wide value = given->value, margin = (value < 0 ? -value : value) / 4;
        given->is_reached = tries && (given->has_changed || given->is_reached);
        given->has_changed = false;
        if (given->is_reached)
            proof->values[proof->inputs.items[i]] =
                (mk_interval){MK_MAX(value - margin, bounds.low), MK_MIN(value + margin, bounds.high)};
    }
    if (!tries) return;
    evaluate(proof);
    bool holds = true;
    for (size_t i = 0; i < proof->claims.count; i++)
        holds &= proof->values[proof->claims.items[i]].low || failed[i / 64] >> i % 64 & 1;
    if (holds) return;
    take_given_values(proof);
    proof->next_reach = proof->runs + proof->runs / 4;
}
