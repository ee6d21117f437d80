/* Ranges of integers as a small program over a launch's sizes and arguments.
 *
 * Lowering describes each integer by a step of this program, and asks whether it stays within bounds. If that holds for
 * every launch it is settled at once. Otherwise it becomes a claim: each launch runs the program, and picks the variant
 * of the kernel that relies only on claims that hold. Steps are shared, so the same question is the same claim. */
#ifndef MK_PASS_PROOF_H
#define MK_PASS_PROOF_H

#include "pass/target.h"

/* A step. 0 is the empty range, which is what a failed allocation gives too. */
typedef int32_t mk_range;

typedef struct {
    mk_wide low, high; /* inclusive; empty if low > high */
} mk_interval;

typedef enum {
    MK_STEP_CONSTANT,
    MK_STEP_INPUT,
    MK_STEP_HYPOTHESIS, /* see mk_proof_suppose */
    /* Exact integer arithmetic, with no wrapping. Division covers both floor and truncation. */
    MK_STEP_ADD,
    MK_STEP_SUB,
    MK_STEP_MUL,
    MK_STEP_DIV,
    MK_STEP_MOD,
    MK_STEP_REM,
    MK_STEP_MIN,
    MK_STEP_MAX,
    MK_STEP_ABS,
    MK_STEP_AND,
    MK_STEP_OR, /* and exclusive or */
    MK_STEP_SHL,
    MK_STEP_SAR,
    MK_STEP_UNION,
    MK_STEP_INTERSECT,
    MK_STEP_WRAP,     /* the first if it lies within the second, else all of the second */
    MK_STEP_AT_MOST,  /* all that is no more than something in the first */
    MK_STEP_AT_LEAST, /* and no less */
    MK_STEP_EXCLUDE,  /* the first, without the second if that is one value */
    MK_STEP_STRIDE,   /* those of the first that steps of the third reach from the second */
    MK_STEP_IF_FITS,  /* the first if the second lies within the third, else anything */
    MK_STEP_BETWEEN, /* a claim: [1, 1] if the first is no less than all of the second and no more than all of the third
                      */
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
} mk_step;

/* Starts zeroed. */
typedef struct {
    MK_LIST(mk_step) steps;
    mk_words known;
    MK_LIST(mk_range) claims, inputs, hypotheses, program;
    MK_LIST(mk_range) variables; /* all that each int64 variable ever holds, in order of declaration */
    mk_interval *values;
    size_t value_inputs; /* the integer arguments come first among the inputs */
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

static inline const mk_step *mk_proof_at(const mk_proof *proof, mk_range range) {
    static const mk_step empty = {.bounds = {1, 0}};
    return range ? &proof->steps.items[range - 1] : &empty;
}

/* Makes a BETWEEN step a claim, unless the proof is sealed, and returns its number, or 0. */
int32_t mk_proof_claim(mk_proof *proof, mk_range between, mk_error *error);
/* Ends the taking of claims, and prepares the program that decides them. */
bool mk_proof_seal(mk_proof *proof, mk_error *error);

/* Sets the input that `proof->inputs` lists at `index`, and is true if that changed it. */
static inline bool mk_proof_set_input(mk_proof *proof, size_t index, mk_wide value) {
    mk_interval *interval = &proof->values[proof->inputs.items[index]];
    bool changed = interval->low != value || interval->high != value;
    *interval = (mk_interval){value, value};
    return changed;
}
/* Sets bit `claim - 1` of `failed` for each claim that does not hold, and clears the others. Allocates nothing. */
void mk_proof_run(mk_proof *proof, uint64_t *failed);

static inline size_t mk_proof_words(const mk_proof *proof) {
    return proof->claims.count / 64 + 1;
}

#endif
