#include "fuse/generator.h"

#include "ast/walk.h"
#include "fuse/operation.h"
#include "fuse/reduction.h"
#include "pass/lower.h"

void mk_put_code(mk_generator *g, mk_node *statement) {
    mk_append(g->b, &g->out, statement);
}

mk_node *mk_take_code(mk_generator *g, size_t mark) {
    return mk_take_block(g->b, &g->out, mark);
}

mk_node *mk_define(mk_generator *g, const char *name, mk_node *value) {
    mk_node *variable = value ? mk_symbol(g->b, name, value->type) : NULL;
    mk_put_code(g, MK_MAKE(g->b, MK_DECLARE, variable, value));
    return variable;
}

static mk_node *unchecked_symbol(mk_builder *b, const char *name, const mk_type *type) {
    return type ? mk_build(b, MK_SYMBOL, &(mk_attributes){.type = type, .text = name, .integer = MK_SYMBOL_UNCHECKED},
                           NULL, 0)
                : NULL;
}

mk_node *mk_declare_array(mk_generator *g, const char *name, const mk_type *type, int64_t length) {
    mk_builder *b = g->b;
    mk_node *array = unchecked_symbol(b, name, mk_array_type(b->types, type, (size_t)length, b->error));
    mk_put_code(g, MK_MAKE_WITH(b, MK_DECLARE, g->strategy->merge ? 0 : MK_DECLARES_UNSET, array));
    return array;
}

void mk_put_loop(mk_generator *g, size_t mark, mk_node *counter, mk_node *first, mk_node *end, mk_node *step,
                 int64_t flags) {
    mk_builder *b = g->b;
    mk_node *body = mk_take_code(g, mark),
            *advance = MK_MAKE(b, MK_ASSIGN, counter, mk_exact(b, MK_ADD, counter, step));
    mk_put_code(g, MK_MAKE_WITH(b, MK_FOR, flags | MK_LOOP_COUNTED, MK_MAKE(b, MK_DECLARE, counter, first),
                                MK_MAKE(b, MK_LT, counter, end), advance, body));
}

mk_node *mk_index_constant(mk_generator *g, int64_t value) {
    return mk_integer(g->b, g->index, value);
}

/* Made at its first use, so the signature holds just what the code needs. */
static mk_node *parameter(mk_generator *g, mk_binding binding, const mk_type *type, const char *format, ...)
    MK_FORMATS(4);
static mk_node *parameter(mk_generator *g, mk_binding binding, const mk_type *type, const char *format, ...) {
    mk_binding_list *list = binding.kind >= MK_BIND_START ? &g->bindings->integers : &g->bindings->parameters;
    for (const mk_binding *own = list->items; own < list->items + list->count; own++)
        if (own->kind == binding.kind && own->step == binding.step && own->index == binding.index) return own->symbol;
    mk_text name = {0};
    va_list arguments;
    va_start(arguments, format);
    mk_text_vformat(&name, format, arguments);
    va_end(arguments);
    char *text = mk_text_take(&name, g->b->error);
    if (type)
        binding.symbol =
            type->kind == MK_TYPE_POINTER ? unchecked_symbol(g->b, text, type) : mk_symbol(g->b, text, type);
    mk_free(text);
    return binding.symbol && MK_PUSH(list, g->b->error, binding) ? binding.symbol : NULL;
}

mk_node *mk_measure_of(mk_generator *g, mk_measure measure) {
#define X(ID, name) #name,
    static const char *const names[] = {MK_MEASURES(X)};
#undef X
    return parameter(g, (mk_binding){MK_BIND_MEASURE, .index = (int)measure}, g->index, "%s", names[measure]);
}

static const mk_type *pointer_to(mk_generator *g, const mk_type *type, bool is_const) {
    return mk_pointer_type(g->b->types, type, (mk_qualifiers){MK_SPACE_GLOBAL, is_const, false}, g->b->error);
}

/* x1, x2... are the arrays, and so on. */
#define NAME_OF(g, step) stem_of(g, step), ordinal_of(g, step)

static const char *stem_of(const mk_generator *g, int step) {
    static const char *const stems[] = {
        [MK_EXPRESSION_ARRAY] = "x",           [MK_EXPRESSION_WHOLE] = "array",        [MK_EXPRESSION_SCALAR] = "a",
        [MK_EXPRESSION_POSITION] = "position", [MK_EXPRESSION_REDUCTION] = "partials", [MK_PLAN_STORE] = "out"};
    return stems[g->recipe->steps[step].kind];
}

static int ordinal_of(const mk_generator *g, int step) {
    int ordinal = 0;
    for (int i = 0; i <= step; i++) ordinal += g->recipe->steps[i].kind == g->recipe->steps[step].kind;
    return ordinal;
}

static mk_node *leaf_parameter(mk_generator *g, int index) {
    const mk_plan_step *step = &g->recipe->steps[index];
    mk_builder *b = g->b;
    mk_binding binding = {MK_BIND_LEAF, .step = index};
    const mk_type *type = step->type;
    if (step->kind == MK_EXPRESSION_WHOLE) type = mk_view_type(b->types, type, step->op, true, b->error);
    if (mk_step_is_view(step)) {
        binding.kind = step->kind == MK_EXPRESSION_POSITION ? MK_BIND_START : MK_BIND_VIEW;
        /* gcc vectorises no loop that loads a bool. */
        if (type == &mk_bool && step->kind == MK_EXPRESSION_ARRAY && g->target->is_cpu) type = &mk_uint8;
        type = binding.kind == MK_BIND_START ? g->index : pointer_to(g, type, step->kind != MK_PLAN_STORE);
    }
    return parameter(g, binding, type, "%s%d", NAME_OF(g, index));
}

mk_node *mk_stride_of(mk_generator *g, int step, int dimension) {
    if (!dimension && g->recipe->steps[step].stride) return mk_index_constant(g, g->recipe->steps[step].stride);
    return parameter(g, (mk_binding){MK_BIND_STRIDE, step, dimension, NULL}, g->index, "%s%d_stride%d",
                     NAME_OF(g, step), dimension);
}

/* Leaves the quotient in `number`, and returns the remainder. Neither is negative, and unsigned division is quicker. */
static mk_node *divide(mk_generator *g, mk_node **number, mk_node *by, const char *name) {
    mk_builder *b = g->b;
    const mk_type *bits = mk_integer_type(g->index->size, false);
    mk_node *whole = *number;
    *number = mk_define(g, "outer",
                        mk_cast(b, mk_exact(b, MK_QUOT, mk_cast(b, whole, bits), mk_cast(b, by, bits)), g->index));
    return mk_define(g, name, mk_exact(b, MK_SUB, whole, mk_exact(b, MK_MUL, *number, by)));
}

/* Splits a number that counts through some dimensions into a coordinate for each. */
static void split_number(mk_generator *g, mk_node *number, int first, int rank, mk_node **coordinates) {
    for (int i = 0; i < rank - 1; i++) {
        mk_node *extent =
            parameter(g, (mk_binding){MK_BIND_EXTENT, .index = first + i}, g->index, "extent%d", first + i);
        coordinates[i] = divide(g, &number, extent, "coordinate");
    }
    coordinates[rank - 1] = number;
}

static mk_node *moved_to(mk_generator *g, int step, mk_node *cursor, int first, int rank, mk_node *const *coordinates,
                         const char *suffix) {
    for (int i = 0; i < rank; i++) {
        mk_node *term = mk_exact(g->b, MK_MUL, coordinates[i], mk_stride_of(g, step, first + i));
        cursor = cursor ? mk_exact(g->b, MK_ADD, cursor, term) : term;
    }
    mk_text name = {0};
    mk_text_format(&name, "%s%d_%s", NAME_OF(g, step), suffix);
    mk_node *variable = mk_define(g, name.failed ? suffix : name.data, cursor);
    mk_text_free(&name);
    return variable;
}

mk_node *mk_view_at_row(mk_generator *g, int step, mk_node *row) {
    mk_node *coordinates[MK_MOST_AXES];
    split_number(g, row, 1, g->recipe->row_rank, coordinates);
    return moved_to(g, step, NULL, 1, g->recipe->row_rank, coordinates, "row");
}

/* A place that is unsigned is added with wrapping. That keeps compilers from widening each term to 64 bits by itself.
 */
mk_node *mk_view_element(mk_generator *g, int index, mk_node *cursor, mk_node *at) {
    mk_builder *b = g->b;
    const mk_plan_step *step = &g->recipe->steps[index];
    if (step->access != MK_ACCESS_SAME && at) {
        bool is_exact = at->type->kind == MK_TYPE_SIGNED;
        /* In 32 bits, LLVM loses sight of a stride that is a power of two. */
        if (step->stride) at = mk_cast(b, at, &mk_int64);
        if (at && step->access >= MK_ACCESS_STRIDED)
            at = MK_MAKE_WITH(b, MK_MUL, is_exact, at, mk_cast(b, mk_stride_of(g, index, 0), at->type));
        cursor = is_exact ? mk_exact(b, MK_ADD, cursor, at) : mk_cast(b, MK_MAKE(b, MK_ADD, cursor, at), g->index);
    }
    if (step->kind != MK_EXPRESSION_POSITION) return MK_MAKE(b, MK_INDEX, leaf_parameter(g, index), cursor);
    return mk_cast(b, mk_exact(b, MK_ADD, leaf_parameter(g, index), cursor), &mk_int64);
}

/* Where the width is kept, a row is as many rows as there are lanes. */
static mk_node *row_lane(const mk_generator *g) {
    return g->recipe->reduces_width ? NULL : g->lane;
}

static mk_node *in_lane(mk_generator *g, mk_node *variable) {
    return variable && variable->type->kind == MK_TYPE_ARRAY ? MK_MAKE(g->b, MK_INDEX, variable, g->lane) : variable;
}

static mk_node *compute(mk_generator *g, int index) {
    const mk_plan_step *step = &g->recipe->steps[index];
    const struct mk_step_code *code = &g->code[index];
    if (step->kind == MK_EXPRESSION_REDUCTION)
        return mk_finish(g, index, mk_tally_at(g, code->total.sums, row_lane(g)));
    if (code->loaded) return mk_cast(g->b, in_lane(g, code->loaded), step->type);
    if (mk_step_is_view(step))
        return mk_cast(g->b, mk_view_element(g, index, step->is_full ? code->cursor : code->row, g->at), step->type);
    mk_nodes operands = {0};
    if (step->function) mk_append(g->b, &operands, step->function);
    for (int i = 0; i < step->count; i++) mk_append(g->b, &operands, mk_step_value(g, mk_step_operand(step, i)));
    mk_node *value = g->b->error->status ? NULL
                     : step->function
                         ? mk_build(g->b, MK_CALL, NULL, operands.items, operands.count)
                         : mk_element(g->b, step->op, step->type, step->operand_type, operands.items, operands.count);
    mk_free(operands.items);
    return value;
}

mk_node *mk_step_value(mk_generator *g, int index) {
    const mk_plan_step *step = &g->recipe->steps[index];
    struct mk_step_code *code = &g->code[index];
    if (code->held) return in_lane(g, code->held);
    if (step->kind == MK_EXPRESSION_SCALAR || step->kind == MK_EXPRESSION_WHOLE) return leaf_parameter(g, index);
    if (code->value || g->b->error->status) return code->value;
    mk_node *value = compute(g, index);
    return code->value =
               value && value->count
                   ? mk_define(g, step->kind == MK_EXPRESSION_REDUCTION ? mk_reduction_names[step->op] : "t", value)
                   : value;
}

void mk_forget_values(mk_generator *g) {
    for (int i = 0; i < g->recipe->step_count; i++) g->code[i].value = NULL;
}

void mk_enter_depth(mk_generator *g, int stage, mk_node *depth) {
    const mk_recipe *recipe = g->recipe;
    mk_node *coordinates[MK_MOST_AXES];
    int first = 1 + recipe->row_rank;
    if (depth) split_number(g, depth, first, recipe->depth_rank, coordinates);
    for (int i = 0; i < recipe->step_count; i++) g->code[i].is_needed = false;
    for (int i = recipe->step_count - 1; i >= 0; i--) {
        const mk_plan_step *step = &recipe->steps[i];
        g->code[i].is_needed =
            (g->code[i].is_needed && step->is_full) || mk_reduces_in(step, stage) || mk_stores_in(recipe, step, stage);
        bool is_fold = step->kind == MK_EXPRESSION_REDUCTION && step->op == MK_REDUCTION_FOLD;
        for (int k = 0; g->code[i].is_needed && k < (is_fold ? 1 : step->count); k++)
            g->code[mk_step_operand(step, k)].is_needed = true;
    }
    for (int i = 0; i < recipe->step_count; i++) {
        const mk_plan_step *step = &recipe->steps[i];
        struct mk_step_code *code = &g->code[i];
        code->loaded = NULL;
        if (!code->is_needed || !mk_step_is_view(step)) continue;
        code->cursor = depth ? moved_to(g, i, code->row, first, recipe->depth_rank, coordinates, "here") : code->row;
        if (step->access == MK_ACCESS_SAME && step->kind == MK_EXPRESSION_ARRAY)
            code->loaded = mk_define(g, "common", mk_view_element(g, i, code->cursor, NULL));
    }
}

static void put_store(mk_generator *g, int index, mk_node *cursor) {
    const mk_plan_step *step = &g->recipe->steps[index];
    mk_node *loaded = g->code[index].loaded, *value = mk_cast(g->b, mk_step_value(g, step->operands[0]), step->type);
    mk_put_code(
        g, MK_MAKE(g->b, MK_ASSIGN, loaded ? in_lane(g, loaded) : mk_view_element(g, index, cursor, g->at), value));
}

void mk_put_point(mk_generator *g, int stage) {
    const mk_recipe *recipe = g->recipe;
    for (int i = 0; i < recipe->step_count; i++) {
        const struct mk_step_code *code = &g->code[i];
        if (mk_stores_in(recipe, &recipe->steps[i], stage)) mk_step_value(g, recipe->steps[i].operands[0]);
        if (!mk_reduces_in(&recipe->steps[i], stage)) continue;
        if (code->terms.count) {
            mk_assign_tally(g, mk_tally_at(g, code->terms, g->lane), mk_tally_of(g, i));
            continue;
        }
        const mk_accumulator *into = code->inner.sums.count ? &code->inner : &code->total;
        const mk_node *sum = into->sums.parts[0];
        mk_accumulate(g, i, into, sum && sum->type->kind == MK_TYPE_ARRAY ? g->lane : NULL, mk_tally_of(g, i));
    }
    /* Only now, since one output may be what another's value reads. */
    for (int i = 0; i < recipe->step_count; i++)
        if (mk_stores_in(recipe, &recipe->steps[i], stage)) put_store(g, i, g->code[i].cursor);
    mk_forget_values(g);
}

static size_t open_row(mk_generator *g, bool may_repeat) {
    return g->recipe->reduces_width ? g->out.count : g->strategy->open_lanes(g, may_repeat);
}

static void close_row(mk_generator *g, size_t mark) {
    if (!g->recipe->reduces_width) g->strategy->close_lanes(g, mark);
    mk_forget_values(g);
}

static void put_only_if(mk_generator *g, size_t mark, mk_node *condition) {
    if (condition && g->out.count > mark) mk_put_code(g, mk_when(g->b, condition, mk_take_code(g, mark)));
}

static bool is_row_value(const mk_plan_step *step) {
    return !step->is_full && step->kind != MK_EXPRESSION_SCALAR && step->kind != MK_EXPRESSION_WHOLE &&
           step->kind < MK_PLAN_STORE;
}

/* A row's value is held if anything needs it outside the code of its own stage. */
static void find_held(mk_generator *g) {
    const mk_recipe *recipe = g->recipe;
    for (const mk_plan_step *user = recipe->steps; user < recipe->steps + recipe->step_count; user++)
        for (int i = 0; i < user->count; i++) {
            const mk_plan_step *step = &recipe->steps[mk_step_operand(user, i)];
            g->code[step - recipe->steps].is_held |=
                is_row_value(step) && (!is_row_value(user) || user->stage != step->stage);
        }
}

static void put_row_values(mk_generator *g, int stage) {
    const mk_recipe *recipe = g->recipe;
    mk_nodes variables = {0};
    for (int i = 0; i < recipe->step_count; i++) {
        const mk_plan_step *step = &recipe->steps[i];
        g->code[i].loaded = NULL;
        if (!g->code[i].is_held || step->stage != stage) continue;
        const char *name = step->kind == MK_EXPRESSION_REDUCTION ? mk_reduction_names[step->op] : "of_row";
        mk_append(g->b, &variables,
                  recipe->reduces_width ? mk_define(g, name, mk_zero(g->b, step->type))
                                        : mk_declare_array(g, name, step->type, g->grain->batch));
    }
    if (variables.count && !g->b->error->status) {
        size_t start = g->out.count, mark = open_row(g, false), next = 0;
        for (int i = 0; i < recipe->step_count; i++) {
            if (!g->code[i].is_held || recipe->steps[i].stage != stage) continue;
            mk_node *value = mk_step_value(g, i);
            mk_put_code(g, MK_MAKE(g->b, MK_ASSIGN, in_lane(g, g->code[i].held = variables.items[next++]), value));
        }
        close_row(g, mark);
        put_only_if(g, start, g->is_active);
    }
    mk_free(variables.items);
}

static mk_node *own_part(mk_generator *g) {
    if (!g->recipe->reduces_width) return g->depth_part;
    return mk_exact(g->b, MK_ADD, mk_exact(g->b, MK_MUL, g->depth_part, mk_measure_of(g, MK_MEASURE_WIDTH_PARTS)),
                    g->width_part);
}

static mk_node *partial_result(mk_generator *g, int step, mk_node *part) {
    mk_builder *b = g->b;
    mk_node *partials = parameter(g, (mk_binding){MK_BIND_PARTIALS, .step = step},
                                  pointer_to(g, mk_state_type(g, step), false), "%s%d", NAME_OF(g, step));
    mk_node *at = mk_exact(b, MK_ADD, mk_exact(b, MK_MUL, g->row, mk_measure_of(g, MK_MEASURE_PARTIALS)), part);
    if (!g->recipe->reduces_width)
        at = mk_exact(b, MK_ADD, mk_exact(b, MK_MUL, at, mk_measure_of(g, MK_MEASURE_WIDTH)),
                      mk_cast(b, g->at, g->index));
    return MK_MAKE(b, MK_INDEX, partials, at);
}

static void gather_partials(mk_generator *g, int stage) {
    mk_builder *b = g->b;
    size_t start = g->out.count;
    mk_node *part = mk_symbol(b, "part", g->index), *first = mk_index_constant(g, 0),
            *end = mk_measure_of(g, MK_MEASURE_PARTIALS);
    if (g->rank) {
        mk_node *run = mk_measure_of(g, MK_MEASURE_PARTIAL_RUN);
        first = mk_define(g, "first_part", mk_exact(b, MK_MUL, g->rank, run));
        end = mk_define(g, "end_part", MK_MAKE(b, MK_MIN, mk_exact(b, MK_ADD, first, run), end));
    }
    size_t loop = g->out.count, mark = open_row(g, true);
    for (int i = 0; i < g->recipe->step_count; i++)
        if (mk_reduces_in(&g->recipe->steps[i], stage))
            mk_accumulate(g, i, &g->code[i].total, row_lane(g), mk_unpack_tally(g, partial_result(g, i, part)));
    close_row(g, mark);
    mk_put_loop(g, loop, part, first, end, mk_index_constant(g, 1), 1);
    put_only_if(g, start, g->is_active);
}

static void put_by_leader(mk_generator *g, size_t mark) {
    put_only_if(g, mark,
                g->rank ? MK_MAKE(g->b, MK_AND, g->is_active, MK_MAKE(g->b, MK_EQ, g->rank, mk_index_constant(g, 0)))
                        : NULL);
}

static void leave_partials(mk_generator *g, int stage) {
    size_t start = g->out.count, mark = open_row(g, false);
    for (int i = 0; i < g->recipe->step_count; i++) {
        if (!mk_reduces_in(&g->recipe->steps[i], stage)) continue;
        mk_node *state = mk_pack_tally(g, i, mk_tally_at(g, g->code[i].total.sums, row_lane(g)));
        mk_put_code(g, MK_MAKE(g->b, MK_ASSIGN, partial_result(g, i, own_part(g)), state));
    }
    close_row(g, mark);
    put_by_leader(g, start);
    mk_put_code(g, g->leave);
    put_only_if(g, start, MK_MAKE(g->b, MK_EQ, mk_measure_of(g, MK_MEASURE_PHASE), mk_index_constant(g, stage)));
}

static void put_stage(mk_generator *g, int stage) {
    const mk_recipe *recipe = g->recipe;
    for (int i = 0; i < recipe->step_count; i++)
        if (mk_reduces_in(&recipe->steps[i], stage))
            g->code[i].total = mk_declare_accumulator(g, i, recipe->reduces_width ? 0 : g->grain->batch);
    size_t mark = open_row(g, true);
    for (int i = 0; i < recipe->step_count; i++)
        if (mk_reduces_in(&recipe->steps[i], stage)) mk_clear_accumulator(g, i, &g->code[i].total, row_lane(g));
    close_row(g, mark);

    mark = g->out.count;
    g->strategy->loop(g, stage);
    mk_node *over_points = mk_take_code(g, mark);
    gather_partials(g, stage);
    mk_node *is_due = MK_MAKE(g->b, MK_LE, mk_measure_of(g, MK_MEASURE_PHASE), mk_index_constant(g, stage));
    mk_put_code(g, MK_MAKE(g->b, MK_IF, is_due, over_points, mk_take_code(g, mark)));
    for (int i = 0; i < recipe->step_count && g->strategy->merge; i++)
        if (mk_reduces_in(&recipe->steps[i], stage)) g->strategy->merge(g, i);
    leave_partials(g, stage);
}

static void put_row_stores(mk_generator *g) {
    const mk_recipe *recipe = g->recipe;
    bool has_any = false;
    for (int i = 0; i < recipe->step_count; i++)
        has_any |= recipe->steps[i].kind == MK_PLAN_STORE && !recipe->steps[i].is_full;
    if (!has_any) return;
    size_t start = g->out.count, mark = open_row(g, false);
    for (int i = 0; i < recipe->step_count; i++)
        if (recipe->steps[i].kind == MK_PLAN_STORE && !recipe->steps[i].is_full) put_store(g, i, g->code[i].row);
    close_row(g, mark);
    put_by_leader(g, start);
    if (recipe->last_loop == recipe->stages)
        put_only_if(g, start, MK_MAKE(g->b, MK_EQ, own_part(g), mk_index_constant(g, 0)));
}

void mk_generate_row(mk_generator *g) {
    const mk_recipe *recipe = g->recipe;
    mk_node *coordinates[MK_MOST_AXES];
    split_number(g, g->row, 1, recipe->row_rank, coordinates);
    for (int i = 0; i < recipe->step_count; i++)
        if (mk_step_is_view(&recipe->steps[i]))
            g->code[i].row = moved_to(g, i, NULL, 1, recipe->row_rank, coordinates, "row");
    for (int stage = 0; stage < recipe->stages; stage++) {
        put_row_values(g, stage);
        put_stage(g, stage);
    }
    put_row_values(g, recipe->stages);
    put_row_stores(g);
    if (recipe->last_loop == recipe->stages) g->strategy->loop(g, recipe->stages);
}

/* Takes the part's number off the group's, and gives the span that it covers. */
static mk_node *place_part(mk_generator *g, mk_node **group, mk_measure extent, mk_node **first, mk_node **end) {
    static const char *const names[][3] = {{"width_part", "width_first", "width_end"},
                                           {"depth_part", "depth_first", "depth_end"}};
    const char *const *name = names[extent == MK_MEASURE_DEPTH];
    mk_builder *b = g->b;
    mk_node *span = mk_measure_of(g, extent + 1), *parts = mk_measure_of(g, extent + 2);
    mk_node *part = divide(g, group, parts, name[0]);
    *first = mk_define(g, name[1], mk_exact(b, MK_MUL, part, span));
    *end = mk_define(g, name[2], MK_MAKE(b, MK_MIN, mk_exact(b, MK_ADD, *first, span), mk_measure_of(g, extent)));
    return part;
}

void mk_place_group(mk_generator *g) {
    mk_node *group = mk_define(g, "group", mk_cast(g->b, mk_leaf(g->b, MK_GROUP_ID, 0), g->index));
    g->width_part = place_part(g, &group, MK_MEASURE_WIDTH, &g->width_first, &g->width_end);
    if (g->recipe->stages) g->depth_part = place_part(g, &group, MK_MEASURE_DEPTH, &g->depth_first, &g->depth_end);
    g->row_block = group;
}

static int64_t cost_of(const mk_recipe *recipe) {
    enum { LIBM_CALL = 24, HEAVIEST_CALL = 1000 };
    int64_t cost = 0;
    for (const mk_plan_step *step = recipe->steps; step < recipe->steps + recipe->step_count; step++) {
        bool is_heavy = step->kind == MK_EXPRESSION_OPERATION && mk_is_costly_operation(step->op);
        if (step->function) cost += MK_MIN(mk_item_cost(step->function), HEAVIEST_CALL);
        cost += is_heavy ? LIBM_CALL * (step->type->kind == MK_TYPE_COMPLEX ? 4 : 1) : 1;
    }
    return cost;
}

static mk_node *with_integers_in_struct(mk_generator *g, mk_node *body, mk_nodes *parameters) {
    mk_builder *b = g->b;
    const mk_binding_list *integers = &g->bindings->integers;
    mk_field *fields = body ? mk_allocate(integers->count * sizeof *fields, b->error) : NULL;
    if (!fields) return NULL;
    for (size_t i = 0; i < integers->count; i++) fields[i] = (mk_field){integers->items[i].symbol->text, g->index, 0};
    const mk_type *type = mk_struct_type(b->types, "geometry", fields, integers->count, b->error);
    mk_node *whole = type ? mk_symbol(b, "g", type) : NULL;
    mk_map replacements = {0};
    for (size_t i = 0; i < integers->count; i++)
        mk_map_set(&replacements, integers->items[i].symbol, mk_extract(b, whole, i), b->error);
    body = mk_append(b, parameters, whole) ? mk_substitute(b, body, &replacements) : NULL;
    mk_map_free(&replacements);
    mk_free(fields);
    return body;
}

void mk_bindings_free(mk_bindings *bindings) {
    mk_free(bindings->parameters.items);
    mk_free(bindings->integers.items);
}

static mk_node *finish_kernel(mk_generator *g) {
    mk_text name = {0};
    mk_nodes parameters = {0};
    mk_text_add(&name, "fused");
    for (int i = 0, named = 0; i < g->recipe->step_count && named < 3; i++)
        if (g->recipe->steps[i].kind == MK_EXPRESSION_REDUCTION && ++named)
            mk_text_format(&name, "_%s", mk_reduction_names[g->recipe->steps[i].op]);
    for (size_t i = 0; i < g->bindings->parameters.count; i++)
        mk_append(g->b, &parameters, g->bindings->parameters.items[i].symbol);
    mk_append_children(g->b, &g->shared, with_integers_in_struct(g, mk_take_code(g, 0), &parameters));
    mk_attributes attributes = {.text = mk_text_take(&name, g->b->error), .integer = MK_KERNEL_UNCONTRACTED};
    mk_node *kernel = mk_function(g->b, MK_KERNEL, &attributes, parameters.items, parameters.count,
                                  mk_take_block(g->b, &g->shared, 0));
    mk_free((char *)attributes.text);
    mk_free(parameters.items);
    return kernel;
}

mk_node *mk_generate(mk_builder *b, const mk_recipe *recipe, const mk_target *target, mk_grain *grain,
                     mk_bindings *bindings) {
    mk_generator g = {.b = b,
                      .recipe = recipe,
                      .target = target,
                      .grain = grain,
                      .bindings = bindings,
                      .strategy = target->is_cpu ? &mk_cpu_strategy : &mk_gpu_strategy,
                      .index = recipe->is_wide ? &mk_int64 : &mk_int32,
                      .code = mk_allocate(recipe->step_count * sizeof *g.code, b->error)};
    if (!g.code) return NULL;
    *grain = (mk_grain){.cost = cost_of(recipe)};
    for (int i = 0; i < recipe->step_count; i++) {
        grain->has_across |= recipe->steps[i].access == MK_ACCESS_ACROSS;
        /* The user's arrays and numbers lead the signature, in the order in which they were written. */
        if (recipe->steps[i].kind <= MK_EXPRESSION_SCALAR || recipe->steps[i].kind == MK_PLAN_STORE)
            leaf_parameter(&g, i);
    }
    find_held(&g);
    g.strategy->choose_grain(&g);
    g.strategy->place_rows(&g);
    mk_node *kernel = finish_kernel(&g);
    mk_free(g.code);
    mk_free(g.out.items);
    mk_free(g.shared.items);
    return kernel;
}
