/* Ranges of integers as a small program over a launch's sizes and arguments.
 *
 * Lowering describes each integer by a step of this program, and asks whether it stays within bounds. If that holds for
 * every launch it is settled at once. Otherwise it becomes a claim: each launch runs the program, and picks the variant
 * of the kernel that relies only on claims that hold. Steps are shared, so the same question is the same claim. */
#ifndef MK_PASS_PROOF_H
#define MK_PASS_PROOF_H

#include "pass/interval.h"
#include "pass/target.h"

/* A step. 0 is the empty range, which is what a failed allocation gives too. */
typedef int32_t mk_range;

/* X(ID, name, operands...): interval.h has each as mk_interval_<name>. The arithmetic is exact, with no wrapping.
 * Division covers both floor and truncation, and OR covers exclusive or. */
// clang-format off
#define MK_STEP_OPS(X) \
    X(ADD, add, a, b) X(SUB, sub, a, b) X(MUL, mul, a, b) X(DIV, div, a, b) X(MOD, mod, a, b) X(REM, rem, a, b) \
    X(MIN, min, a, b) X(MAX, max, a, b) X(ABS, abs, a) X(AND, and, a, b) X(OR, or, a, b) X(SHL, shl, a, b) \
    X(SAR, sar, a, b) X(UNION, union, a, b) X(INTERSECT, intersect, a, b) X(WRAP, wrap, a, b) \
    X(AT_MOST, at_most, a) X(AT_LEAST, at_least, a) X(EXCLUDE, exclude, a, b) X(STRIDE, stride, a, b, c) \
    X(IF_FITS, if_fits, a, b, c)
// clang-format on

typedef enum {
    MK_STEP_CONSTANT,
    MK_STEP_INPUT,
    MK_STEP_HYPOTHESIS, /* see mk_proof_suppose */
    MK_STEP_BETWEEN,    /* a claim: [1, 1] if mk_interval_is_between */
#define X(ID, name, ...) MK_STEP_##ID,
    MK_STEP_OPS(X)
#undef X
} mk_step_op;

/* How little a range is likely to say, which decides whether a claim about it is worth a variant. */
typedef enum { MK_RANGE_FIRM, MK_RANGE_CARRIED /* round a loop */, MK_RANGE_OPAQUE /* from data */ } mk_looseness;

typedef struct {
    mk_interval bounds; /* over all launches */
    mk_step_op op;
    mk_range operands[3];
    mk_slot input;
    int32_t claim; /* from 1 */
    int widened;   /* the sides that a hypothesis has given up in this run */
    mk_looseness looseness;
    bool varies; /* from launch to launch */
} mk_step_info;

/* Starts zeroed. */
typedef struct {
    MK_LIST(mk_step_info) steps;
    mk_words known;
    MK_LIST(mk_range) claims, inputs, hypotheses, program;
    MK_LIST(mk_range) variables; /* all that each int64 variable ever holds, in order of declaration */
    mk_interval *values;
    size_t value_inputs; /* the integer arguments come first among the inputs */
    struct mk_given {    /* by input */
        mk_wide value;
        bool has_changed, is_reached; /* since the last run; its interval is wider than the value */
    } * given;
    unsigned runs, next_reach;
    bool is_sealed;
} mk_proof;

void mk_proof_free(mk_proof *proof);

mk_range mk_proof_constant(mk_proof *proof, mk_wide low, mk_wide high, mk_looseness looseness, mk_error *error);
mk_range mk_proof_input(mk_proof *proof, mk_slot slot, mk_interval bounds, mk_error *error);
/* Operands that the step does not take are 0. */
mk_range mk_proof_step(mk_proof *proof, mk_step_op op, mk_range a, mk_range b, mk_range c, mk_error *error);
/* A variable at the head of a loop. Each launch supposes that it never goes below `entry`, and that it never goes
 * above, and widens to `whole` on each side where its value at the end of an iteration contradicts that. */
mk_range mk_proof_suppose(mk_proof *proof, int32_t serial, mk_range entry, mk_range whole, mk_error *error);
void mk_proof_carry(mk_proof *proof, mk_range hypothesis, mk_range at_end);

static inline const mk_step_info *mk_proof_at(const mk_proof *proof, mk_range range) {
    static const mk_step_info empty = {.bounds = {1, 0}};
    return range ? &proof->steps.items[range - 1] : &empty;
}

/* Makes a BETWEEN step a claim, unless the proof is sealed, and returns its number, or 0. */
int32_t mk_proof_claim(mk_proof *proof, mk_range between, mk_error *error);
/* Ends the taking of claims, and prepares the program that decides them. */
bool mk_proof_seal(mk_proof *proof, mk_error *error);

/* Sets the input that `proof->inputs` lists at `index`, and is true if the last run did not cover the value. */
static inline bool mk_proof_set_input(mk_proof *proof, size_t index, mk_wide value) {
    mk_interval *interval = &proof->values[proof->inputs.items[index]];
    struct mk_given *given = &proof->given[index];
    bool is_covered = given->is_reached ? interval->low <= value && value <= interval->high
                                        : interval->low == value && interval->high == value;
    given->value = value;
    if (is_covered) return false;
    *interval = (mk_interval){value, value};
    return given->has_changed = true;
}
/* Sets bit `claim - 1` of `failed` for each claim that does not hold, and clears the others. Allocates nothing. */
void mk_proof_run(mk_proof *proof, uint64_t *failed);
/* After a run. Where inputs keep changing, as a loop's counter does, it covers the values around them too, if no other
 * claim fails there. */
void mk_proof_reach(mk_proof *proof, const uint64_t *failed);

static inline size_t mk_proof_words(const mk_proof *proof) {
    return proof->claims.count / 64 + 1;
}

#endif
