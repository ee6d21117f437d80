/* From a recipe to a kernel's tree. generator.c has the outline of a row, which is the same everywhere; gpu.c and cpu.c
 * place rows and run the loops over their points; reducer.c has the arithmetic of each reduction. */
#ifndef MK_FUSE_GENERATOR_H
#define MK_FUSE_GENERATOR_H

#include "fuse/schedule.h"

/* Where a parameter gets its value. */
typedef struct {
    enum {
        MK_BIND_VIEW,     /* step */
        MK_BIND_LEAF,     /* step: a scalar or a whole array */
        MK_BIND_PARTIALS, /* step */
        MK_BIND_START,    /* step: the first position. This and the rest are integers */
        MK_BIND_STRIDE,   /* step, index: the dimension */
        MK_BIND_EXTENT,   /* index: the dimension */
        MK_BIND_MEASURE,  /* index */
    } kind;
    int step, index;
    mk_node *symbol;
} mk_binding;

/* The integers travel as the fields of one struct, which is the last parameter: drivers take time for each one. */
typedef MK_LIST(mk_binding) mk_binding_list;
typedef struct {
    mk_binding_list parameters, integers;
} mk_bindings;

void mk_bindings_free(mk_bindings *bindings);

/* The KERNEL, whose parameters are those of `bindings`. The caller frees those. */
mk_node *mk_generate(mk_builder *b, const mk_recipe *recipe, const mk_target *target, mk_grain *grain,
                     mk_bindings *bindings);

/* A reduction's state. */
enum { MK_MOST_TALLY_PARTS = 3 };
typedef struct {
    int count;
    mk_node *parts[MK_MOST_TALLY_PARTS];
} mk_tally;

/* Variables for a state, or arrays of them. A sum's carries hold what rounding has lost. */
typedef struct {
    mk_tally sums, carries;
} mk_accumulator;

typedef struct mk_generator mk_generator;

typedef struct {
    void (*choose_grain)(mk_generator *g);
    /* Sets the fields that place a work-item, and calls mk_generate_row for each of its rows. */
    void (*place_rows)(mk_generator *g);
    /* These enclose code for each point of the width that the work-item holds, and set `lane` and `at`. With
     * `may_repeat`, lanes past the end may run too, at the last point. */
    size_t (*open_lanes)(mk_generator *g, bool may_repeat);
    void (*close_lanes)(mk_generator *g, size_t mark);
    /* One loop over the row's points, for the reductions that end at `stage + 1` and the stores if it is the last. */
    void (*loop)(mk_generator *g, int stage);
    /* Combines a reduction's totals among the work-items of a row. Optional. */
    void (*merge)(mk_generator *g, int step);
} mk_strategy;

extern const mk_strategy mk_gpu_strategy, mk_cpu_strategy;

struct mk_generator {
    mk_builder *b;
    const mk_recipe *recipe;
    const mk_target *target;
    const mk_strategy *strategy;
    mk_grain *grain;
    const mk_type *index; /* of offsets and counts */
    mk_bindings *bindings;
    mk_nodes out, shared;
    struct mk_step_code {
        bool is_held, is_needed;
        mk_node *held;         /* a row's value, or an array of one for each lane */
        mk_node *value;        /* at this point */
        mk_node *row, *cursor; /* a view's offset at the row's start, and at this depth */
        mk_node *loaded;       /* a view's element if the lanes share it, or else an array with each lane's value */
        mk_tally terms;        /* gpu.c: arrays that take a batch's elements before they are reduced */
        mk_node *tile;         /* cpu.c */
        mk_accumulator total, inner;
    } * code;

    mk_node *row, *row_block, *width_part, *depth_part, *width_first, *width_end, *depth_first, *depth_end;
    mk_node *is_active; /* NULL for always */
    mk_node *rank;      /* among the work-items that reduce one row together; NULL if there is just one */
    mk_node *leave;     /* the statement that ends the row */
    mk_node *lane, *at; /* in the work-item's arrays, and along the width */
    mk_node *start;     /* the batch's first point */
    mk_node *item, *along, *items_along, *items_down, *batch_end, *own_point, *is_vector, *is_present; /* gpu.c */
    mk_node *count, *tile_row;                                                                         /* cpu.c */
};

/* generator.c */
void mk_put_code(mk_generator *g, mk_node *statement);
mk_node *mk_take_code(mk_generator *g, size_t mark);
mk_node *mk_define(mk_generator *g, const char *name, mk_node *value);
/* An array whose subscripts are not checked. On a CPU it starts undefined. */
mk_node *mk_declare_array(mk_generator *g, const char *name, const mk_type *type, int64_t length);
/* for (counter = first; counter < end; counter += step) around the code since `mark`. */
void mk_put_loop(mk_generator *g, size_t mark, mk_node *counter, mk_node *first, mk_node *end, mk_node *step,
                 int64_t flags);
mk_node *mk_index_constant(mk_generator *g, int64_t value);
mk_node *mk_measure_of(mk_generator *g, mk_measure measure);
/* Splits the group's number, and finds its spans. */
void mk_place_group(mk_generator *g);
/* Dimension 0 is the width. */
mk_node *mk_stride_of(mk_generator *g, int step, int dimension);
/* A view's offset at a row. */
mk_node *mk_view_at_row(mk_generator *g, int step, mk_node *row);
void mk_generate_row(mk_generator *g);
/* Marks the steps that a loop needs, moves their views to a depth (NULL without reductions), and loads what lanes
 * share. */
void mk_enter_depth(mk_generator *g, int stage, mk_node *depth);
/* An element of a view, by its place along the width. */
mk_node *mk_view_element(mk_generator *g, int step, mk_node *cursor, mk_node *at);
/* As a uint64. */
static inline mk_node *mk_address_of(mk_generator *g, mk_node *element) {
    return mk_cast(g->b, MK_MAKE(g->b, MK_ADDRESS, element), &mk_uint64);
}
/* A step's value at this point, computed if it has not been. */
mk_node *mk_step_value(mk_generator *g, int step);
void mk_forget_values(mk_generator *g);
/* Adds this point to each reduction of the loop, and stores it: in a view's `loaded`
 * array if it has one. */
void mk_put_point(mk_generator *g, int stage);

/* cpu.c */
/* Of a loop over lanes. */
int64_t mk_independent_flags(const mk_generator *g);
void mk_prefetch_batch(mk_generator *g, int stage, mk_node *first);

/* skim.c, for CPUs. The loop over a line starts at `first`. If it comes to `pause`, it goes on from `resumption`. */
typedef struct {
    mk_node *first, *pause, *resumption;
} mk_skim;
mk_skim mk_skim_line(mk_generator *g, int stage);

/* merge.c, for GPUs. */
void mk_unroll_lanes(mk_generator *g, size_t mark);
int64_t mk_largest_merged_group(mk_generator *g);
void mk_merge_totals(mk_generator *g, int step);

static inline bool mk_reduces_in(const mk_plan_step *step, int stage) {
    return step->kind == MK_EXPRESSION_REDUCTION && step->stage == stage + 1;
}
static inline bool mk_stores_in(const mk_recipe *recipe, const mk_plan_step *step, int stage) {
    return step->kind == MK_PLAN_STORE && step->is_full && stage == recipe->last_loop;
}

/* reducer.c. A `lane` is NULL for an accumulator of variables. */
bool mk_seeks_least(const mk_plan_step *step);
mk_tally mk_identity(mk_generator *g, int step);
/* Of the element at this point. */
mk_tally mk_tally_of(mk_generator *g, int step);
/* Whether it is a norm whose squares need scaling; then this point's without that, and whether a sum of such is sound.
 */
bool mk_norm_has_ranges(const mk_generator *g, int step);
mk_node *mk_plain_squares(mk_generator *g, int step);
mk_node *mk_is_plain_sum(mk_generator *g, int step, mk_node *sum);
/* The first comes before the second. Each may be named many times. */
mk_tally mk_combine(mk_generator *g, int step, mk_tally first, mk_tally second);
mk_node *mk_finish(mk_generator *g, int step, mk_tally tally);
/* `lanes` is 0 for variables. */
mk_tally mk_declare_tally(mk_generator *g, int step, const char *name, int64_t lanes);
mk_accumulator mk_declare_accumulator(mk_generator *g, int step, int64_t lanes);
/* Of a few terms, in arrays. */
mk_tally mk_combine_lanes(mk_generator *g, int step, mk_tally terms, int64_t lanes);
void mk_clear_accumulator(mk_generator *g, int step, const mk_accumulator *accumulator, mk_node *lane);
void mk_accumulate(mk_generator *g, int step, const mk_accumulator *accumulator, mk_node *lane, mk_tally tally);
mk_tally mk_tally_at(mk_generator *g, mk_tally places, mk_node *lane);
void mk_assign_tally(mk_generator *g, mk_tally places, mk_tally values);
/* A state as one struct, for memory. */
const mk_type *mk_state_type(mk_generator *g, int step);
mk_node *mk_pack_tally(mk_generator *g, int step, mk_tally tally);
mk_tally mk_unpack_tally(mk_generator *g, mk_node *state);

#endif
