#include "pass/proof.h"

#include <string.h>

/* Far beyond any integer type, and still safe to add to. */
#define FAR ((mk_wide)1 << 100)

static const mk_interval nothing = {1, 0}, anything = {-FAR, FAR};

static bool is_empty(mk_interval a) {
    return a.low > a.high;
}

static bool lies_within(mk_interval a, mk_interval b) {
    return is_empty(a) || (a.low >= b.low && a.high <= b.high);
}

static mk_interval hull(mk_interval a, mk_interval b) {
    if (is_empty(a) || is_empty(b)) return is_empty(a) ? b : a;
    return (mk_interval){MK_MIN(a.low, b.low), MK_MAX(a.high, b.high)};
}

static mk_wide product(mk_wide x, mk_wide y) {
    if (x == (int64_t)x && y == (int64_t)y) return MK_MAX(-FAR, MK_MIN((mk_wide)(int64_t)x * (int64_t)y, FAR));
    if (!x || !y) return 0;
    if ((x < 0 ? -x : x) > FAR / (y < 0 ? -y : y)) return (x < 0) == (y < 0) ? FAR : -FAR;
    return x * y;
}

static mk_interval multiply(mk_interval a, mk_interval b) {
    if (a.low >= 0 && b.low >= 0) return (mk_interval){product(a.low, b.low), product(a.high, b.high)};
    mk_wide p = product(a.low, b.low), q = product(a.low, b.high), r = product(a.high, b.low),
            s = product(a.high, b.high);
    return (mk_interval){MK_MIN(MK_MIN(p, q), MK_MIN(r, s)), MK_MAX(MK_MAX(p, q), MK_MAX(r, s))};
}

static mk_wide magnitude(mk_interval a) {
    return MK_MAX(-a.low, a.high);
}

/* An unchecked division by zero gives 0. */
static mk_interval divide(mk_interval a, mk_interval b) {
    if (b.low < 0) return (mk_interval){-magnitude(a), magnitude(a)};
    mk_wide least = MK_MAX(b.low, 1), most = MK_MAX(b.high, 1);
    mk_interval result = {a.low < 0 ? (a.low - least + 1) / least : a.low / most, a.high / (a.high < 0 ? most : least)};
    return b.low ? result : hull(result, (mk_interval){0, 0});
}

static mk_interval modulo(mk_interval a, mk_interval b) {
    if (a.low >= 0 && b.low >= 0) return (mk_interval){0, MK_MIN(a.high, MK_MAX(b.high - 1, 0))};
    return (mk_interval){MK_MIN(b.low + 1, 0), MK_MAX(b.high - 1, 0)};
}

static mk_interval remainder_of(mk_interval a, mk_interval b) {
    mk_wide most = MK_MAX(magnitude(b) - 1, 0);
    return (mk_interval){MK_MAX(MK_MIN(a.low, 0), -most), MK_MIN(MK_MAX(a.high, 0), most)};
}

/* All that needs no more bits than the operands, with their sign. */
static mk_interval same_bits(mk_interval a, mk_interval b) {
    mk_interval both = hull(a, b);
    mk_wide ones = MK_MAX(~both.low, both.high);
    for (int shift = 1; shift < 128; shift *= 2) ones |= ones >> shift;
    return (mk_interval){both.low < 0 ? ~ones : 0, ones};
}

static mk_interval mask(mk_interval a, mk_interval b) {
    if (a.low < 0 && b.low < 0) return same_bits(a, b);
    return (mk_interval){0, MK_MIN(a.low < 0 ? FAR : a.high, b.low < 0 ? FAR : b.high)};
}

static mk_interval shift_right(mk_interval a, mk_interval count) {
    int least = (int)MK_MAX(0, MK_MIN(count.low, 64)), most = (int)MK_MAX(0, MK_MIN(count.high, 64));
    return (mk_interval){a.low >> (a.low < 0 ? least : most), a.high >> (a.high < 0 ? most : least)};
}

/* A tiled loop's last value is a whole number of steps from its first, which is what keeps `tile + item` in range. */
static mk_interval stride(mk_interval values, mk_interval first, mk_interval step) {
    if (is_empty(step)) return nothing;
    if (first.low != first.high || step.low != step.high) return values;
    if (step.low > 0) return (mk_interval){values.low, values.high - (values.high - first.low) % step.low};
    return (mk_interval){values.low + (first.low - values.low) % -step.low, values.high};
}

static mk_interval apply_to_values(mk_step_op op, mk_interval a, mk_interval b) {
    switch (op) {
    case MK_STEP_ADD: return (mk_interval){a.low + b.low, a.high + b.high};
    case MK_STEP_SUB: return (mk_interval){a.low - b.high, a.high - b.low};
    case MK_STEP_MUL: return multiply(a, b);
    case MK_STEP_DIV: return divide(a, b);
    case MK_STEP_MOD: return modulo(a, b);
    case MK_STEP_REM: return remainder_of(a, b);
    case MK_STEP_MIN: return (mk_interval){MK_MIN(a.low, b.low), MK_MIN(a.high, b.high)};
    case MK_STEP_MAX: return (mk_interval){MK_MAX(a.low, b.low), MK_MAX(a.high, b.high)};
    case MK_STEP_AND: return mask(a, b);
    case MK_STEP_OR: return same_bits(a, b);
    case MK_STEP_SHL:
        return b.low < 0 || b.high > 63
                   ? anything
                   : multiply(a, (mk_interval){(mk_wide)1 << (int)b.low, (mk_wide)1 << (int)b.high});
    case MK_STEP_SAR: return shift_right(a, b);
    case MK_STEP_INTERSECT: return (mk_interval){MK_MAX(a.low, b.low), MK_MIN(a.high, b.high)};
    case MK_STEP_WRAP: return lies_within(a, b) ? a : b;
    default: /* EXCLUDE */
        return b.low == b.high ? (mk_interval){a.low + (a.low == b.low), a.high - (a.high == b.low)} : a;
    }
}

static mk_interval apply(mk_step_op op, mk_interval a, mk_interval b, mk_interval c) {
    if (op == MK_STEP_UNION) return hull(a, b);
    if (op == MK_STEP_BETWEEN)
        return (mk_interval){is_empty(a) || (!is_empty(b) && !is_empty(c) && a.low >= b.high && a.high <= c.low), 1};
    if (is_empty(a)) return nothing;
    switch (op) {
    case MK_STEP_ABS: return (mk_interval){MK_MAX(MK_MAX(a.low, -a.high), 0), magnitude(a)};
    case MK_STEP_AT_MOST: return (mk_interval){-FAR, a.high};
    case MK_STEP_AT_LEAST: return (mk_interval){a.low, FAR};
    case MK_STEP_STRIDE: return stride(a, b, c);
    case MK_STEP_IF_FITS: return lies_within(b, c) ? a : anything;
    default: return is_empty(b) ? nothing : apply_to_values(op, a, b);
    }
}

void mk_proof_free(mk_proof *proof) {
    void *blocks[] = {proof->steps.items,   proof->claims.items,    proof->inputs.items, proof->hypotheses.items,
                      proof->program.items, proof->variables.items, proof->values};
    for (size_t i = 0; i < MK_COUNT(blocks); i++) mk_free(blocks[i]);
    mk_words_free(&proof->known);
    *proof = (mk_proof){0};
}

static mk_range intern(mk_proof *proof, const int64_t key[5], const mk_step *step, mk_error *error) {
    mk_word *word = mk_words_intern(&proof->known, (const char *)key, 5 * sizeof *key, error);
    if (word && !word->fact.number && MK_PUSH(&proof->steps, error, *step))
        word->fact.number = (int64_t)proof->steps.count;
    return word ? (mk_range)word->fact.number : 0;
}

mk_range mk_proof_constant(mk_proof *proof, mk_wide low, mk_wide high, mk_looseness looseness, mk_error *error) {
    if (low > high) return 0;
    int64_t key[] = {-1 - (int64_t)looseness, (int64_t)low, (int64_t)(low >> 64), (int64_t)high, (int64_t)(high >> 64)};
    return intern(proof, key, &(mk_step){.bounds = {low, high}, .looseness = looseness}, error);
}

mk_range mk_proof_input(mk_proof *proof, mk_slot slot, mk_interval bounds, mk_error *error) {
    int64_t key[5] = {MK_STEP_INPUT, slot.kind, slot.argument, slot.dimension};
    return intern(proof, key, &(mk_step){.bounds = bounds, .op = MK_STEP_INPUT, .input = slot, .varies = true}, error);
}

static mk_looseness looseness_of(mk_step_op op, const mk_step *a, const mk_step *b) {
    enum { LARGEST_FACTOR = 1 << 20 }; /* a larger constant is a hash's, not an index's */
    switch (op) {
    case MK_STEP_MUL:
    case MK_STEP_SHL:
        if (a->looseness || b->looseness) return MK_RANGE_OPAQUE;
        if (a->varies == b->varies) return MK_RANGE_FIRM;
        return magnitude((a->varies ? b : a)->bounds) > LARGEST_FACTOR ? MK_RANGE_OPAQUE : MK_RANGE_FIRM;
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
    const mk_step *first = mk_proof_at(proof, a), *second = mk_proof_at(proof, b), *third = mk_proof_at(proof, c);
    bool narrows = op == MK_STEP_WRAP || op == MK_STEP_INTERSECT;
    if (narrows && !second->varies && lies_within(first->bounds, second->bounds)) return a;
    if (op == MK_STEP_IF_FITS && lies_within(second->bounds, third->bounds)) return a;
    if ((op == MK_STEP_UNION || op == MK_STEP_INTERSECT) && a == b) return a;
    mk_step step = {.bounds = apply(op, first->bounds, second->bounds, third->bounds),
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
    mk_step step = {.bounds = mk_proof_at(proof, whole)->bounds,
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
    mk_step *step = &proof->steps.items[between - 1];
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
        const mk_step *step = mk_proof_at(proof, range);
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
    mk_free(pending.items);
    mk_free(is_needed);
    return !error->status;
}

enum { FALLS = 1, RISES = 2, MOST_ROUNDS = 8 };

static void run_program(mk_proof *proof) {
    mk_interval *values = proof->values;
    for (size_t i = 0; i < proof->program.count; i++) {
        mk_range range = proof->program.items[i];
        const mk_step *step = &proof->steps.items[range - 1];
        mk_interval a = values[step->operands[0]], b = values[step->operands[1]];
        if (step->op != MK_STEP_HYPOTHESIS)
            values[range] = apply(step->op, a, b, values[step->operands[2]]);
        else
            values[range] = is_empty(a) ? nothing
                                        : (mk_interval){step->widened & FALLS ? b.low : a.low,
                                                        step->widened & RISES ? b.high : a.high};
    }
}

/* Widens each hypothesis that its loop contradicts, and is true if there was one. */
static bool widen(mk_proof *proof, bool all) {
    bool changed = false;
    for (size_t i = 0; i < proof->hypotheses.count; i++) {
        mk_range range = proof->hypotheses.items[i];
        mk_step *step = &proof->steps.items[range - 1];
        mk_interval supposed = proof->values[range], found = proof->values[step->operands[2]];
        int sides = is_empty(found) || is_empty(supposed)
                        ? 0
                        : (found.low < supposed.low ? FALLS : 0) | (found.high > supposed.high ? RISES : 0);
        if (all) sides = FALLS | RISES;
        changed |= (sides & ~step->widened) != 0;
        step->widened |= sides;
    }
    return changed;
}

void mk_proof_run(mk_proof *proof, uint64_t *failed) {
    for (size_t i = 0; i < proof->hypotheses.count; i++) proof->steps.items[proof->hypotheses.items[i] - 1].widened = 0;
    int round = 0;
    do run_program(proof);
    while (widen(proof, ++round > MOST_ROUNDS));
    memset(failed, 0, mk_proof_words(proof) * sizeof *failed);
    for (size_t i = 0; i < proof->claims.count; i++)
        if (!proof->values[proof->claims.items[i]].low) failed[i / 64] |= UINT64_C(1) << i % 64;
}
