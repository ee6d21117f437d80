/* Each reduction as a state with an identity, an associative combination and a last step. */
#include <math.h>

#include "fuse/generator.h"
#include "fuse/operation.h"
#include "fuse/reduction.h"

static const mk_plan_step *step_at(const mk_generator *g, int step) {
    return &g->recipe->steps[step];
}

static bool adds(const mk_plan_step *step) {
    return step->op == MK_REDUCTION_SUM || step->op == MK_REDUCTION_MEAN || step->op == MK_REDUCTION_NORM;
}

bool mk_seeks_least(const mk_plan_step *step) {
    return step->op == MK_REDUCTION_MIN || step->op == MK_REDUCTION_ARGMIN;
}

/* Squares that have no wider type to go to are summed in three ranges, the outer two scaled: Blue's method. */
typedef struct {
    double small, large, small_scale, large_scale;
} ranges;

static const ranges *ranges_for(const mk_generator *g, const mk_plan_step *step) {
    static const ranges narrow = {0x1p-50, 0x1p40, 0x1p88, 0x1p-86}, wide = {0x1p-480, 0x1p480, 0x1p600, 0x1p-600};
    const mk_type *given = step_at(g, step->operands[0])->type, *real = given->element ? given->element : given;
    if (step->op != MK_REDUCTION_NORM || real != step->operand_type) return NULL;
    return real == &mk_float64 ? &wide : &narrow;
}

static mk_node *farthest(mk_builder *b, const mk_type *type, bool is_highest) {
    const mk_type *lane = mk_lane_type(type);
    return mk_cast(
        b,
        lane->kind == MK_TYPE_FLOAT
            ? mk_real(b, lane, is_highest ? INFINITY : -INFINITY)
            : mk_integer(b, lane, (int64_t)(uint64_t)(is_highest ? mk_integer_max(lane) : mk_integer_min(lane))),
        type);
}

mk_tally mk_identity(mk_generator *g, int index) {
    mk_builder *b = g->b;
    const mk_plan_step *step = step_at(g, index);
    const mk_type *type = step->operand_type;
    bool is_complex = type->kind == MK_TYPE_COMPLEX;
    mk_node *zero = mk_zero(b, is_complex && adds(step) ? type->element : type);
    if (adds(step)) return (mk_tally){ranges_for(g, step) ? 3 : 1 + is_complex, {zero, zero, zero}};
    switch (step->op) {
    case MK_REDUCTION_ANY: return (mk_tally){1, {zero}};
    case MK_REDUCTION_PROD:
    case MK_REDUCTION_ALL: return (mk_tally){1, {mk_integer(b, type, 1)}};
    case MK_REDUCTION_FOLD: return (mk_tally){2, {zero, mk_zero(b, &mk_bool)}}; /* and whether it holds anything */
    default:
        return (mk_tally){1 + (step->op >= MK_REDUCTION_ARGMIN),
                          {farthest(b, type, mk_seeks_least(step)), farthest(b, g->index, true)}};
    }
}

static mk_node *square(mk_generator *g, mk_node *x) {
    x = mk_define(g, "term", x);
    return MK_MAKE(g->b, MK_MUL, x, x);
}

static mk_tally squares(mk_generator *g, const mk_plan_step *step, mk_node *x) {
    mk_builder *b = g->b;
    const ranges *r = ranges_for(g, step);
    x = mk_cast(b, x, step->operand_type);
    if (!r) return (mk_tally){1, {square(g, x)}};
    mk_node *size = mk_define(g, "size", MK_MAKE(b, MK_ABS, x)), *zero = mk_zero(b, step->operand_type);
    mk_node *is_small = MK_MAKE(b, MK_LT, size, mk_weak_real(b, r->small)),
            *is_large = MK_MAKE(b, MK_GT, size, mk_weak_real(b, r->large));
    mk_node *small =
        square(g, MK_MAKE(b, MK_MUL, MK_MAKE(b, MK_SELECT, is_small, size, zero), mk_weak_real(b, r->small_scale)));
    mk_node *large =
        square(g, MK_MAKE(b, MK_MUL, MK_MAKE(b, MK_SELECT, is_large, size, zero), mk_weak_real(b, r->large_scale)));
    return (mk_tally){
        3,
        {small, square(g, MK_MAKE(b, MK_SELECT, is_small, zero, MK_MAKE(b, MK_SELECT, is_large, zero, size))), large}};
}

bool mk_norm_has_ranges(const mk_generator *g, int step) {
    return ranges_for(g, step_at(g, step));
}

mk_node *mk_plain_squares(mk_generator *g, int step) {
    mk_node *x = mk_step_value(g, mk_step_operand(step_at(g, step), 0));
    if (!x || x->type->kind != MK_TYPE_COMPLEX) return square(g, x);
    mk_node *real = square(g, mk_extract(g->b, x, 0));
    return MK_MAKE(g->b, MK_ADD, real, square(g, mk_extract(g->b, x, 1)));
}

/* Squares that have underflowed are too small to change a sum in the middle range. */
mk_node *mk_is_plain_sum(mk_generator *g, int step, mk_node *sum) {
    mk_builder *b = g->b;
    const ranges *r = ranges_for(g, step_at(g, step));
    return MK_MAKE(b, MK_AND, MK_MAKE(b, MK_GE, sum, mk_weak_real(b, r->small * r->small)),
                   MK_MAKE(b, MK_LE, sum, mk_weak_real(b, r->large * r->large)));
}

mk_tally mk_tally_of(mk_generator *g, int index) {
    mk_builder *b = g->b;
    const mk_plan_step *step = step_at(g, index);
    mk_node *x = mk_step_value(g, mk_step_operand(step, 0));
    if (!x) return mk_identity(g, index);
    bool is_complex = x->type->kind == MK_TYPE_COMPLEX;
    mk_node *re = is_complex ? mk_extract(b, x, 0) : x, *im = is_complex ? mk_extract(b, x, 1) : NULL;
    switch (step->op) {
    case MK_REDUCTION_NORM: {
        mk_tally first = squares(g, step, re);
        return is_complex ? mk_combine(g, index, first, squares(g, step, im)) : first;
    }
    case MK_REDUCTION_ANY:
    case MK_REDUCTION_ALL: x = x->type == &mk_bool ? x : MK_MAKE(b, MK_NE, x, mk_zero(b, x->type)); break;
    case MK_REDUCTION_FOLD: return (mk_tally){2, {mk_cast(b, x, step->operand_type), mk_integer(b, &mk_bool, true)}};
    default:
        if (is_complex && adds(step)) return (mk_tally){2, {re, im}};
    }
    mk_tally tally = {1, {mk_cast(b, x, step->operand_type)}};
    if (step->op >= MK_REDUCTION_ARGMIN)
        tally.parts[tally.count++] = mk_cast(b, mk_step_value(g, step->operands[1]), g->index);
    return tally;
}

static mk_node *fold_pair(mk_generator *g, const mk_plan_step *step, mk_node *first, mk_node *second) {
    mk_nodes operands = {0};
    mk_append(g->b, &operands, step->function);
    mk_append(g->b, &operands, first);
    mk_append(g->b, &operands, second);
    for (int i = 3; i < step->count; i++) mk_append(g->b, &operands, mk_step_value(g, mk_step_operand(step, i)));
    mk_node *call = mk_build(g->b, MK_CALL, NULL, operands.items, operands.count);
    mk_free(operands.items);
    return call;
}

/* Bools are joined as integers, so that no choice becomes a branch. */
static mk_node *join(mk_builder *b, mk_op op, mk_node *first, mk_node *second) {
    return MK_MAKE(b, op, mk_cast(b, first, &mk_int32), mk_cast(b, second, &mk_int32));
}

static mk_tally better(mk_generator *g, const mk_plan_step *step, mk_tally first, mk_tally second) {
    mk_builder *b = g->b;
    mk_node *x = first.parts[0], *y = second.parts[0];
    mk_node *is_beyond = MK_MAKE(b, mk_seeks_least(step) ? MK_LT : MK_GT, y, x), *is_level = MK_MAKE(b, MK_EQ, y, x);
    if (step->operand_type->kind == MK_TYPE_FLOAT) {
        mk_node *is_nan = MK_MAKE(b, MK_NE, y, y);
        is_beyond = join(b, MK_BIT_OR, is_beyond, join(b, MK_BIT_AND, is_nan, MK_MAKE(b, MK_EQ, x, x)));
        is_level = join(b, MK_BIT_OR, is_level, is_nan);
    }
    mk_node *is_earlier = join(b, MK_BIT_AND, is_level, MK_MAKE(b, MK_LT, second.parts[1], first.parts[1]));
    mk_node *wins =
        mk_define(g, "wins", MK_MAKE(b, MK_NE, join(b, MK_BIT_OR, is_beyond, is_earlier), mk_weak_integer(b, 0)));
    return (mk_tally){
        2, {MK_MAKE(b, MK_SELECT, wins, y, x), MK_MAKE(b, MK_SELECT, wins, second.parts[1], first.parts[1])}};
}

static mk_tally held(mk_generator *g, const char *name, mk_tally tally) {
    for (int i = 0; i < tally.count; i++)
        if (tally.parts[i] && tally.parts[i]->count) tally.parts[i] = mk_define(g, name, tally.parts[i]);
    return tally;
}

mk_tally mk_combine(mk_generator *g, int index, mk_tally first, mk_tally second) {
    static const mk_op plain[] = {
        [MK_REDUCTION_SUM] = MK_ADD,  [MK_REDUCTION_PROD] = MK_MUL,   [MK_REDUCTION_MEAN] = MK_ADD,
        [MK_REDUCTION_NORM] = MK_ADD, [MK_REDUCTION_ANY] = MK_BIT_OR, [MK_REDUCTION_ALL] = MK_BIT_AND,
        [MK_REDUCTION_MIN] = MK_MIN,  [MK_REDUCTION_MAX] = MK_MAX};
    mk_builder *b = g->b;
    const mk_plan_step *step = step_at(g, index);
    if (step->op >= MK_REDUCTION_MIN) {
        first = held(g, "earlier", first);
        second = held(g, "later", second);
    }
    if (step->op == MK_REDUCTION_FOLD) {
        mk_node *x = first.parts[0], *y = second.parts[0];
        mk_node *with_second = MK_MAKE(b, MK_SELECT, first.parts[1], fold_pair(g, step, x, y), y);
        return (mk_tally){2,
                          {MK_MAKE(b, MK_SELECT, second.parts[1], with_second, x),
                           MK_MAKE(b, MK_OR, first.parts[1], second.parts[1])}};
    }
    if (step->op >= MK_REDUCTION_ARGMIN) return better(g, step, first, second);
    for (int i = 0; i < first.count && first.parts[i]; i++)
        first.parts[i] = mk_element(b, plain[step->op], first.parts[i]->type, NULL,
                                    (mk_node *[]){first.parts[i], second.parts[i]}, 2);
    return first;
}

static mk_tally combine_halves(mk_generator *g, int step, mk_tally terms, int64_t first, int64_t count) {
    if (count == 1) return mk_tally_at(g, terms, mk_weak_integer(g->b, first));
    mk_tally lower = combine_halves(g, step, terms, first, count / 2);
    return mk_combine(g, step, lower, combine_halves(g, step, terms, first + count / 2, count / 2));
}

/* A GPU has one instruction for an extreme that passes over NaN, and one that looks for NaN in two terms. */
mk_tally mk_combine_lanes(mk_generator *g, int index, mk_tally terms, int64_t lanes) {
    mk_builder *b = g->b;
    const mk_plan_step *step = step_at(g, index);
    if (step->op < MK_REDUCTION_MIN || step->op > MK_REDUCTION_ARGMAX || step->operand_type->kind != MK_TYPE_FLOAT)
        return combine_halves(g, index, terms, 0, lanes);
    mk_node *extreme = NULL, *has_nan = NULL;
    for (size_t i = 0; i < (size_t)lanes; i++) {
        mk_node *term = mk_extract(b, terms.parts[0], i), *is_nan = MK_MAKE(b, MK_NE, term, term);
        extreme = i ? MK_MAKE(b, mk_seeks_least(step) ? MK_FMIN : MK_FMAX, extreme, term) : term;
        has_nan = i ? join(b, MK_BIT_OR, has_nan, is_nan) : is_nan;
    }
    extreme = mk_define(g, "extreme", extreme);
    extreme = mk_define(g, "extreme", MK_MAKE(b, MK_SELECT, has_nan, mk_real(b, step->operand_type, NAN), extreme));
    if (terms.count == 1) return (mk_tally){1, {extreme}};
    mk_node *position = mk_extract(b, terms.parts[1], (size_t)lanes - 1);
    for (size_t i = (size_t)lanes - 1; i-- > 0;) {
        mk_node *term = mk_extract(b, terms.parts[0], i);
        mk_node *matches = join(b, MK_BIT_OR, MK_MAKE(b, MK_EQ, term, extreme), MK_MAKE(b, MK_NE, term, term));
        position = MK_MAKE(b, MK_SELECT, matches, mk_extract(b, terms.parts[1], i), position);
    }
    return (mk_tally){2, {extreme, position}};
}

static mk_node *root_of_squares(mk_generator *g, const mk_plan_step *step, mk_tally tally) {
    mk_builder *b = g->b;
    const ranges *r = ranges_for(g, step);
    for (int i = 0; i < tally.count; i++) tally.parts[i] = mk_define(g, "root", MK_MAKE(b, MK_SQRT, tally.parts[i]));
    if (!r) return tally.parts[0];
    mk_node *lesser =
        MK_MAKE(b, MK_HYPOT, MK_MAKE(b, MK_DIV, tally.parts[0], mk_weak_real(b, r->small_scale)), tally.parts[1]);
    return MK_MAKE(b, MK_SELECT, MK_MAKE(b, MK_ISNAN, tally.parts[1]), tally.parts[1],
                   MK_MAKE(b, MK_HYPOT, lesser, MK_MAKE(b, MK_DIV, tally.parts[2], mk_weak_real(b, r->large_scale))));
}

mk_node *mk_finish(mk_generator *g, int index, mk_tally tally) {
    mk_builder *b = g->b;
    const mk_plan_step *step = step_at(g, index);
    mk_node *result = tally.parts[step->op == MK_REDUCTION_ARGMIN || step->op == MK_REDUCTION_ARGMAX];
    if (step->op == MK_REDUCTION_NORM) result = root_of_squares(g, step, tally);
    if (adds(step) && tally.count == 2) result = mk_compose(b, step->operand_type, tally.parts, 2);
    if (step->op == MK_REDUCTION_MEAN) result = MK_MAKE(b, MK_DIV, result, mk_step_value(g, step->operands[1]));
    if (step->op == MK_REDUCTION_FOLD) {
        mk_node *initial = mk_step_value(g, mk_step_operand(step, 2));
        result = MK_MAKE(b, MK_SELECT, tally.parts[1], fold_pair(g, step, initial, result), initial);
    }
    return mk_cast(b, result, step->type);
}

mk_tally mk_declare_tally(mk_generator *g, int step, const char *name, int64_t lanes) {
    mk_tally tally = mk_identity(g, step);
    for (int i = 0; i < tally.count && tally.parts[i]; i++) {
        const mk_type *type = tally.parts[i]->type;
        tally.parts[i] = lanes ? mk_declare_array(g, name, type, lanes) : mk_symbol(g->b, name, type);
        if (!lanes) mk_put_code(g, MK_MAKE_WITH(g->b, MK_DECLARE, MK_DECLARES_UNSET, tally.parts[i]));
    }
    return tally;
}

mk_accumulator mk_declare_accumulator(mk_generator *g, int index, int64_t lanes) {
    const mk_plan_step *step = step_at(g, index);
    mk_accumulator accumulator = {.sums = mk_declare_tally(g, index, "total", lanes)};
    bool is_widened =
        step->op == MK_REDUCTION_NORM && step->type != step->operand_type && step->operand_type == &mk_float64;
    if (adds(step) && mk_lane_type(step->operand_type)->kind >= MK_TYPE_FLOAT && !is_widened)
        accumulator.carries = mk_declare_tally(g, index, "carry", lanes);
    return accumulator;
}

mk_tally mk_tally_at(mk_generator *g, mk_tally places, mk_node *lane) {
    for (int i = 0; i < places.count && lane; i++) places.parts[i] = MK_MAKE(g->b, MK_INDEX, places.parts[i], lane);
    return places;
}

void mk_assign_tally(mk_generator *g, mk_tally places, mk_tally values) {
    if (places.count > 1) values = held(g, "next", values);
    for (int i = 0; i < places.count; i++) mk_put_code(g, MK_MAKE(g->b, MK_ASSIGN, places.parts[i], values.parts[i]));
}

void mk_clear_accumulator(mk_generator *g, int step, const mk_accumulator *accumulator, mk_node *lane) {
    mk_assign_tally(g, mk_tally_at(g, accumulator->sums, lane), mk_identity(g, step));
    mk_assign_tally(g, mk_tally_at(g, accumulator->carries, lane), mk_identity(g, step));
}

/* Kahan's summation. An infinite sum carries nothing, or it would turn into NaN. */
void mk_accumulate(mk_generator *g, int step, const mk_accumulator *accumulator, mk_node *lane, mk_tally tally) {
    mk_builder *b = g->b;
    mk_tally sums = mk_tally_at(g, accumulator->sums, lane), carries = mk_tally_at(g, accumulator->carries, lane);
    if (!carries.count) mk_assign_tally(g, sums, mk_combine(g, step, sums, tally));
    for (int i = 0; i < carries.count && !b->error->status; i++) {
        mk_node *term = mk_define(g, "term", MK_MAKE(b, MK_SUB, tally.parts[i], carries.parts[i]));
        mk_node *sum = mk_define(g, "sum", MK_MAKE(b, MK_ADD, sums.parts[i], term));
        mk_node *lost = mk_define(g, "lost", MK_MAKE(b, MK_SUB, MK_MAKE(b, MK_SUB, sum, sums.parts[i]), term));
        mk_node *is_finite = MK_MAKE(b, MK_LT, MK_MAKE(b, MK_ABS, lost), mk_weak_real(b, INFINITY));
        mk_put_code(g, MK_MAKE(b, MK_ASSIGN, carries.parts[i],
                               MK_MAKE(b, MK_SELECT, is_finite, lost, mk_zero(b, carries.parts[i]->type))));
        mk_put_code(g, MK_MAKE(b, MK_ASSIGN, sums.parts[i], sum));
    }
}

const mk_type *mk_state_type(mk_generator *g, int step) {
    static const char *const names[] = {"first", "second", "third"};
    mk_tally tally = mk_identity(g, step);
    mk_field fields[MK_MOST_TALLY_PARTS];
    if (g->b->error->status) return NULL;
    for (int i = 0; i < tally.count; i++) fields[i] = (mk_field){names[i], tally.parts[i]->type, 0};
    return mk_struct_type(g->b->types, "state", fields, (size_t)tally.count, g->b->error);
}

mk_node *mk_pack_tally(mk_generator *g, int step, mk_tally tally) {
    const mk_type *type = mk_state_type(g, step);
    return type ? mk_compose(g->b, type, tally.parts, (size_t)tally.count) : NULL;
}

mk_tally mk_unpack_tally(mk_generator *g, mk_node *state) {
    mk_tally tally = {.count = state ? (int)state->type->length : 0};
    for (int i = 0; i < tally.count; i++) tally.parts[i] = mk_define(g, "other", mk_extract(g->b, state, (size_t)i));
    return tally;
}
