/* A product's method: found by its layouts and its epilogue, or planned, and then run. */
#include <string.h>

#include "fuse/product.h"

enum { MOST_METHODS = 1024 }; /* then all are dropped */

void mk_forget_methods(mk_multiplier *multiplier) {
    mk_words_free(&multiplier->methods);
    mk_arena_free(&multiplier->arena);
}

static int64_t *add_layout(int64_t *key, const mk_array *array) {
    *key++ = (int64_t)array->rank * 16 + (array->offset * (int64_t)array->type->size & 15);
    for (int i = 0; i < array->rank; i++) {
        *key++ = array->shape[i];
        *key++ = array->strides[i];
    }
    return key;
}

static mk_word *find_word(mk_multiplier *multiplier, const mk_plan *plan, mk_error *error) {
    int64_t key[2 + (2 + MK_MOST_EPILOGUE_VIEWS) * (2 + 2 * MK_MAX_RANK) +
                MK_MOST_EPILOGUE_STEPS * sizeof(mk_plan_step) / sizeof(int64_t)],
        *end = key;
    *end++ = (intptr_t)plan->recipe.queue;
    *end++ = plan->recipe.step_count;
    memcpy(end, plan->recipe.steps, plan->recipe.step_count * sizeof(mk_plan_step));
    end += plan->recipe.step_count * sizeof(mk_plan_step) / sizeof *end;
    for (int i = 0; i < 2; i++) end = add_layout(end, &plan->product->operands[i]->array);
    for (const mk_view *view = plan->views; view < plan->views + plan->view_count; view++) {
        mk_array array = mk_over_product(plan, view);
        *end++ = view->array->rank;
        end = add_layout(end, &array);
    }
    if (multiplier->methods.count > MOST_METHODS) mk_forget_methods(multiplier);
    return mk_words_intern(&multiplier->methods, (const char *)key, (size_t)(end - key) * sizeof *key, error);
}

/* What runs outside the core may evaluate expressions of its own, and must not take this plan's memory for that. */
static void set_plan_aside(mk_fusion *fusion, mk_plan *instead) {
    if (instead) mk_free(fusion->plan);
    fusion->plan = instead;
}

bool mk_find_product_method(mk_fusion *fusion, mk_plan *plan, mk_error *error) {
    static const mk_product_method nothing;
    mk_multiplier *multiplier = fusion->multiplier;
    plan->method = &nothing;
    if (!mk_array_count(&plan->product->array)) return true;
    mk_word *word = find_word(multiplier, plan, error);
    if (word && !word->fact.pointer) {
        mk_product_method *method = mk_arena_allocate(&multiplier->arena, sizeof *method, error);
        set_plan_aside(fusion, NULL);
        if (method && multiplier->plan(multiplier, plan, method, error)) word->fact.pointer = method;
        set_plan_aside(fusion, plan);
    }
    if (!word || !(plan->method = word->fact.pointer)) return false;
    if (!plan->method->count && !mk_is_bare_product(plan)) plan->needs = plan->product;
    return true;
}

typedef struct {
    mk_array result, scratch, partials;
} launch_arrays;

static void pass_step(const mk_plan *plan, int index, mk_argument *argument) {
    const mk_plan_step *step = &plan->recipe.steps[index];
    if (step->kind == MK_EXPRESSION_SCALAR)
        memcpy((void *)argument->value, mk_scalar_bytes(plan->sources[index].leaf), step->type->size);
    else if (step->kind == MK_EXPRESSION_POSITION)
        *(int64_t *)argument->value = plan->sources[index].view->array->offset;
    else
        argument->array = plan->sources[index].view->array;
}

static bool launch(const mk_plan *plan, const mk_product_launch *own, launch_arrays *arrays, mk_error *error) {
    mk_kernel *kernel = *own->kernel;
    mk_queue *queue = plan->recipe.queue;
    if (!kernel) return mk_fail(error, "moonkern is closed");
    for (size_t i = 0; i < kernel->parameter_count; i++) {
        mk_argument_source source = own->sources[i];
        mk_argument *argument = &own->arguments[i];
        switch (source.kind) {
        case MK_FROM_PLANNER: break;
        case MK_FROM_FACTOR: argument->array = &plan->product->operands[source.number]->array; break;
        case MK_FROM_RESULT: argument->array = &arrays->result; break;
        case MK_FROM_STEP: pass_step(plan, (int)source.number, argument); break;
        default: {
            mk_array *array = source.kind == MK_FROM_SCRATCH ? &arrays->scratch : &arrays->partials;
            const mk_type *type = kernel->parameters[i].type->element;
            if (!array->storage && !mk_array_new(array, queue, type, 1, &source.number, error)) return false;
            argument->array = array;
        }
        }
    }
    kernel->is_repeat = false;
    kernel->last.queue = NULL;
    return kernel->launch(kernel, queue, &own->space, own->arguments, error);
}

bool mk_launch_product(mk_fusion *fusion, const mk_plan *plan, mk_error *error) {
    const mk_product_method *method = plan->method;
    launch_arrays arrays;
    arrays.result = mk_result_of_bare_product(plan);
    arrays.scratch.storage = arrays.partials.storage = NULL;
    bool ok = true;
    fusion->has_spared_readers = true;
    for (size_t i = 0; i < method->count && ok; i++) {
        ok = launch(plan, &method->launches[i], &arrays, error);
        mk_array_close(&arrays.scratch);
    }
    mk_array_close(&arrays.partials);
    if (!method->count) {
        set_plan_aside(fusion, NULL);
        ok = fusion->multiplier->call_library(fusion->multiplier, plan, &arrays.result, error);
        set_plan_aside(fusion, (mk_plan *)plan);
    }
    fusion->has_spared_readers = false;
    return ok || mk_error_prefix(error, "cannot run matmul on %s: ", plan->recipe.queue->device->selector);
}
