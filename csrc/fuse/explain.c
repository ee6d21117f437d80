/* What an expression's kernels would be, for a reader. */
#include "emit/emit.h"
#include "fuse/evaluate.h"
#include "fuse/generator.h"
#include "fuse/operation.h"
#include "fuse/product.h"
#include "fuse/reduction.h"

typedef struct {
    mk_text *out;
    const mk_target *target;
    int kernels;
} report;

static const char *name_of(const mk_plan_step *step) {
    if (step->kind == MK_EXPRESSION_REDUCTION) return mk_reduction_names[step->op];
    if (step->kind == MK_EXPRESSION_CALL) return "map";
    if (step->kind == MK_EXPRESSION_PRODUCT) return "matmul";
    if (step->kind != MK_EXPRESSION_OPERATION) return NULL;
    for (const mk_operation *operation = mk_operations; operation->name; operation++)
        if (operation->op == (step->op >= MK_ELEMENT_SMALL_POWER ? MK_POW : step->op)) return operation->name;
    return "astype";
}

static void add_count(mk_text *out, const char *before, int count, const char *noun) {
    mk_text_format(out, "%s%d %s%s", before, count, noun, count == 1 ? "" : "s");
}

static void start_line(report *r, const char *words) {
    mk_text_format(r->out, "%skernel %d: %s", r->kernels ? "\n" : "", r->kernels + 1, words);
    r->kernels++;
}

static bool add_line(void *data, const mk_plan *plan, mk_error *error) {
    enum { MOST_NAMED = 24 };
    report *r = data;
    const mk_recipe *recipe = &plan->recipe;
    int64_t shape[MK_MOST_AXES];
    int arrays = 0, numbers = 0, operations = 0;
    for (int i = 0; i < plan->rank; i++) shape[i] = plan->extents[plan->rank - 1 - i];
    if (plan->product && plan->method->count > 1) start_line(r, "sums slices of a matmul's depth");
    start_line(r, "over ");
    mk_text_shape(r->out, plan->rank, shape);
    for (const mk_plan_step *step = recipe->steps; step < recipe->steps + recipe->step_count; step++) {
        arrays += step->kind <= MK_EXPRESSION_WHOLE;
        numbers += step->kind == MK_EXPRESSION_SCALAR;
        if (!name_of(step) || ++operations > MOST_NAMED) continue;
        mk_text_format(r->out, "%s%s", operations == 1 ? ", computes " : " ", name_of(step));
    }
    if (operations > MOST_NAMED) mk_text_format(r->out, " and %d more", operations - MOST_NAMED);
    add_count(r->out, ", reads ", arrays, "array");
    add_count(r->out, " and ", numbers, "number");
    for (size_t i = 0; i < plan->output_count; i++) {
        const mk_array *array = &plan->outputs[i].array;
        mk_text_add(r->out, i ? " and " : ", writes ");
        mk_text_shape(r->out, array->rank, array->shape);
        mk_text_format(r->out, " %s", array->type->name);
    }
    return !r->out->failed || mk_fail_memory(error, "not enough memory");
}

bool mk_explain(mk_expression *e, mk_text *out, mk_error *error) {
    report r = {.out = out};
    bool ok = mk_rehearse(e, &(mk_audience){add_line, &r}, error);
    if (!r.kernels) mk_text_add(out, "nothing to compute");
    return ok;
}

static bool add_kernel(report *r, mk_builder *b, mk_node *kernel) {
    if (r->kernels++) mk_text_format(r->out, "\n/* Kernel %d, a file of its own */\n\n", r->kernels);
    return kernel && mk_print_source(b, kernel, r->target, false, r->out);
}

static bool add_source(void *data, const mk_plan *plan, mk_error *error) {
    report *r = data;
    mk_builder b = {.types = &plan->recipe.queue->context->types, .error = error};
    mk_grain grain;
    mk_bindings bindings = {0};
    bool ok = plan->product || add_kernel(r, &b, mk_generate(&b, &plan->recipe, r->target, &grain, &bindings));
    for (size_t i = 0; plan->product && i < plan->method->count && ok; i++)
        ok = add_kernel(r, &b, plan->method->launches[i].tree);
    mk_bindings_free(&bindings);
    mk_builder_release(&b);
    return ok;
}

bool mk_expression_source(mk_expression *e, const mk_target *target, mk_text *out, mk_error *error) {
    const mk_target *own = &e->queue->device->target;
    report r = {.out = out, .target = own->dialect == target->dialect ? own : target};
    return mk_rehearse(e, &(mk_audience){add_source, &r}, error);
}
