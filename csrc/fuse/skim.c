/* Some reductions cost a CPU several times what it takes to read their elements. So a line's whole blocks are first
 * skimmed with less work, and the full loop runs only on the rest and where it must: for a position, in the block that
 * holds the extreme; for a norm, from the first block whose plain sum of squares is out of range. Short integers
 * are summed in the narrowest lanes that hold a block's total. */
#include "fuse/generator.h"
#include "fuse/operation.h"
#include "fuse/reduction.h"

enum { BLOCK = 1024, LANES = 64, MIDDLE_RANGE = 1 };

static const mk_type *summary_type(const mk_generator *g, int index) {
    const mk_plan_step *step = &g->recipe->steps[index];
    const mk_type *given = g->recipe->steps[mk_step_operand(step, 0)].type;
    if (step->op != MK_REDUCTION_SUM) return step->operand_type;
    return given == &mk_bool ? &mk_int16 : mk_is_integer(given) && given->size <= 2 ? &mk_int32 : step->operand_type;
}

/* LLVM does better with a plain extreme's full loop. */
static bool gains(const mk_generator *g, int index) {
    const mk_plan_step *step = &g->recipe->steps[index];
    if (step->op == MK_REDUCTION_MIN || step->op == MK_REDUCTION_MAX)
        return g->target->dialect == MK_DIALECT_C && mk_is_scalar(step->operand_type);
    if (step->op == MK_REDUCTION_SUM) return summary_type(g, index) != step->operand_type;
    return step->op == MK_REDUCTION_ARGMIN || step->op == MK_REDUCTION_ARGMAX || mk_norm_has_ranges(g, index);
}

/* The step, if the loop serves one such reduction and nothing else; or -1. */
static int skimmed_step(mk_generator *g, int stage) {
    int found = -1;
    for (int i = 0; i < g->recipe->step_count; i++) {
        const mk_plan_step *step = &g->recipe->steps[i];
        if (mk_stores_in(g->recipe, step, stage)) return -1;
        if (!mk_reduces_in(step, stage)) continue;
        if (found >= 0 || !gains(g, i)) return -1;
        found = i;
    }
    return found;
}

/* Combines a term into the total of the lane that is open. */
static void take_in(mk_generator *g, int step, mk_node *totals, mk_node *term) {
    mk_builder *b = g->b;
    const mk_plan_step *reduction = &g->recipe->steps[step];
    const mk_type *type = summary_type(g, step);
    int op = reduction->op <= MK_REDUCTION_NORM ? MK_ADD : mk_seeks_least(reduction) ? MK_MIN : MK_MAX;
    mk_node *total = MK_MAKE(b, MK_INDEX, totals, g->lane), *pair[2];
    pair[0] = mk_define(g, "earlier", total);
    pair[1] = mk_define(g, "later", mk_cast(b, term, type));
    mk_put_code(g, MK_MAKE(b, MK_ASSIGN, total, mk_element(b, op, type, NULL, pair, 2)));
}

static size_t open_lanes(mk_generator *g) {
    g->lane = mk_symbol(g->b, "k", &mk_int32);
    return g->out.count;
}

static void close_lanes(mk_generator *g, size_t mark, int64_t count, int64_t flags) {
    mk_builder *b = g->b;
    mk_put_loop(g, mark, g->lane, mk_weak_integer(b, 0), mk_weak_integer(b, count), mk_weak_integer(b, 1), flags);
}

static void read_block(mk_generator *g, int step, int stage, mk_node *block, mk_node *totals) {
    mk_builder *b = g->b;
    const mk_plan_step *reduction = &g->recipe->steps[step];
    mk_node *first = mk_symbol(b, "i", g->index);
    size_t outer = g->out.count;
    mk_prefetch_batch(g, stage, first);
    size_t mark = open_lanes(g);
    g->at = mk_exact(b, MK_ADD, first, g->lane);
    take_in(g, step, totals,
            reduction->op == MK_REDUCTION_NORM ? mk_plain_squares(g, step)
                                               : mk_step_value(g, mk_step_operand(reduction, 0)));
    mk_forget_values(g);
    close_lanes(g, mark, LANES, mk_independent_flags(g));
    mk_put_loop(g, outer, first, block, mk_exact(b, MK_ADD, block, mk_index_constant(g, BLOCK)),
                mk_index_constant(g, LANES), 0);
}

/* What a block's elements come to, from a total for each lane. Constant counts let the totals stay in registers. */
static mk_node *summarise(mk_generator *g, int step, int stage, mk_node *block) {
    mk_builder *b = g->b;
    mk_node *totals = mk_declare_array(g, "summary", summary_type(g, step), LANES);
    size_t mark = open_lanes(g);
    mk_node *identity = mk_cast(b, mk_identity(g, step).parts[0], summary_type(g, step));
    mk_put_code(g, MK_MAKE(b, MK_ASSIGN, MK_MAKE(b, MK_INDEX, totals, g->lane), identity));
    close_lanes(g, mark, LANES, MK_LOOP_INDEPENDENT);
    read_block(g, step, stage, block, totals);
    /* gcc would write a short loop out as scalar code with branches. */
    int64_t stays_rolled = g->target->dialect == MK_DIALECT_C;
    for (int64_t half = LANES / 2; half; half /= 2) {
        mark = open_lanes(g);
        take_in(g, step, totals, MK_MAKE(b, MK_INDEX, totals, mk_exact(b, MK_ADD, g->lane, mk_weak_integer(b, half))));
        close_lanes(g, mark, half, mk_independent_flags(g) | stays_rolled);
    }
    return mk_define(g, "of_block", MK_MAKE(b, MK_INDEX, totals, mk_weak_integer(b, 0)));
}

/* Positions rise or fall steadily along a line, so that of a block's first element settles a tie between blocks. */
static void keep_best_block(mk_generator *g, int step, mk_tally best, mk_node *summary, mk_node *block, mk_skim skim) {
    mk_builder *b = g->b;
    g->at = block;
    mk_node *position =
        mk_define(g, "position", mk_cast(b, mk_step_value(g, g->recipe->steps[step].operands[1]), g->index));
    mk_forget_values(g);
    mk_assign_tally(g, best, mk_combine(g, step, best, (mk_tally){2, {summary, position}}));
    mk_node *after = mk_exact(b, MK_ADD, block, mk_index_constant(g, BLOCK));
    mk_node *choose =
        MK_MAKE(b, MK_BLOCK, MK_MAKE(b, MK_ASSIGN, skim.first, block), MK_MAKE(b, MK_ASSIGN, skim.pause, after));
    mk_put_code(g, mk_when(b, MK_MAKE(b, MK_EQ, best.parts[1], position), choose));
    mk_put_code(g, MK_MAKE(b, MK_ASSIGN, skim.resumption, after));
}

static void add_block(mk_generator *g, int step, mk_node *summary, mk_node *block, mk_skim skim) {
    mk_builder *b = g->b;
    mk_tally tally = mk_identity(g, step);
    bool is_norm = g->recipe->steps[step].op == MK_REDUCTION_NORM;
    if (is_norm)
        mk_put_code(g, mk_when(b, MK_MAKE(b, MK_NOT, mk_is_plain_sum(g, step, summary)), mk_leaf(b, MK_BREAK, 0)));
    tally.parts[is_norm ? MIDDLE_RANGE : 0] = mk_cast(b, summary, g->recipe->steps[step].operand_type);
    mk_accumulate(g, step, &g->code[step].inner, mk_weak_integer(b, 0), tally);
    mk_put_code(g, MK_MAKE(b, MK_ASSIGN, skim.first, mk_exact(b, MK_ADD, block, mk_index_constant(g, BLOCK))));
}

mk_skim mk_skim_line(mk_generator *g, int stage) {
    mk_builder *b = g->b;
    int step = skimmed_step(g, stage);
    if (step < 0) return (mk_skim){.first = g->width_first};
    bool seeks_position = g->recipe->steps[step].op >= MK_REDUCTION_ARGMIN;
    mk_skim skim = {.first = mk_define(g, "first_unsettled", g->width_first)};
    mk_tally best = {0};
    if (seeks_position) {
        skim.pause = mk_define(g, "pause", g->width_first);
        skim.resumption = mk_define(g, "resumption", g->width_first);
    }
    size_t start = g->out.count;
    if (seeks_position) mk_assign_tally(g, best = mk_declare_tally(g, step, "best", 0), mk_identity(g, step));
    size_t mark = g->out.count;
    mk_node *block = mk_symbol(b, "block", g->index), *summary = summarise(g, step, stage, block);
    if (seeks_position)
        keep_best_block(g, step, best, summary, block, skim);
    else
        add_block(g, step, summary, block, skim);
    mk_put_loop(g, mark, block, g->width_first, mk_exact(b, MK_SUB, g->width_end, mk_index_constant(g, BLOCK - 1)),
                mk_index_constant(g, BLOCK), 0);
    /* A lone block would be read twice. */
    mk_node *length = mk_exact(b, MK_SUB, g->width_end, g->width_first);
    mk_node *pays = MK_MAKE(b, MK_GE, length, mk_index_constant(g, seeks_position ? 2 * BLOCK : BLOCK));
    mk_put_code(g, mk_when(b, pays, mk_take_code(g, start)));
    return skim;
}
