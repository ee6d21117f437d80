#include "fuse/launch.h"

#include <string.h>

#include "fuse/generator.h"
#include "runtime/callable.h"

enum { MOST_KERNELS = 1024 }; /* then all are dropped: the compile cache brings back those still in use */

typedef struct {
    mk_node *tree; /* it keeps alive the functions whose addresses are in the key */
    mk_kernel kernel;
    mk_callable callable;
    mk_grain grain;
    mk_bindings bindings;
    mk_argument *arguments;
    mk_array *partials; /* by parameter */
    mk_arena arena;
} fused_kernel;

static void free_kernel(fused_kernel *k) {
    if (!k) return;
    mk_callable_free(&k->callable);
    mk_release(k->tree);
    mk_bindings_free(&k->bindings);
    mk_arena_free(&k->arena);
    mk_free(k);
}

void mk_forget_kernels(mk_fusion *fusion) {
    for (size_t i = 0; i < fusion->kernels.capacity; i++)
        if (fusion->kernels.words[i]) free_kernel(fusion->kernels.words[i]->fact.pointer);
    mk_words_free(&fusion->kernels);
    memset(fusion->recent, 0, sizeof fusion->recent);
}

/* Everything that a launch needs, so that none allocates. */
static bool make_room(fused_kernel *k, const mk_recipe *recipe, mk_error *error) {
    size_t count = k->tree->count - 1;
    k->kernel = (mk_kernel){.name = k->tree->text,
                            .parameter_count = count,
                            .parameters = mk_arena_allocate(&k->arena, count * sizeof(mk_parameter), error)};
    k->arguments = mk_arena_allocate(&k->arena, count * sizeof *k->arguments, error);
    if (recipe->stages) k->partials = mk_arena_allocate(&k->arena, count * sizeof *k->partials, error);
    for (size_t i = 0; i < count && !error->status; i++) {
        const mk_node *symbol = k->tree->children[i];
        const mk_type *type = symbol->type;
        bool is_written = mk_is_reference(type) && !type->qualifiers.is_const;
        k->kernel.parameters[i] = (mk_parameter){
            symbol->text, type, !is_written || k->bindings.parameters.items[i].kind == MK_BIND_PARTIALS, is_written, 0};
        char *room = mk_is_reference(type) ? NULL : mk_arena_allocate(&k->arena, type->size + type->alignment, error);
        if (room) k->arguments[i].value = room + (-(uintptr_t)room & (type->alignment - 1));
    }
    return !error->status;
}

MK_COLD static fused_kernel *compile(const mk_recipe *recipe, mk_error *error) {
    mk_queue *queue = recipe->queue;
    fused_kernel *k = mk_allocate(sizeof *k, error);
    if (!k) return NULL;
    mk_builder b = {.types = &queue->context->types, .error = error};
    k->tree = mk_retain(mk_generate(&b, recipe, &queue->device->target, &k->grain, &k->bindings));
    mk_builder_release(&b);
    k->callable.has_spared_readers = true;
    if (k->tree && make_room(k, recipe, error) && mk_callable_compile_general(&k->callable, queue, k->tree, error)) {
        while (k->grain.largest_group > k->callable.largest_group) k->grain.largest_group /= 2;
        k->grain.resident = k->callable.entry->resident_items;
        return k;
    }
    free_kernel(k);
    mk_error_prefix(error, "cannot run the expression on %s: ", queue->device->selector);
    return NULL;
}

static fused_kernel *kernel_for(mk_fusion *fusion, const mk_recipe *recipe, mk_error *error) {
    size_t size = offsetof(mk_recipe, steps) + recipe->step_count * sizeof *recipe->steps;
    mk_word **recent = &fusion->recent[recipe->step_count % MK_COUNT(fusion->recent)], *word = *recent;
    if (!word || word->length != size || memcmp(word->string, recipe, size) != 0) {
        if (fusion->kernels.count > MOST_KERNELS) mk_forget_kernels(fusion);
        word = *recent = mk_words_intern(&fusion->kernels, (const char *)recipe, size, error);
    }
    if (word && !word->fact.pointer) word->fact.pointer = compile(recipe, error);
    return word ? word->fact.pointer : NULL;
}

static int64_t number_for(const mk_binding *binding, const mk_plan *plan, const mk_schedule *schedule) {
    switch (binding->kind) {
    case MK_BIND_START: return plan->sources[binding->step].view->array->offset;
    case MK_BIND_STRIDE: return plan->sources[binding->step].view->strides[plan->dimensions[binding->index].axis];
    case MK_BIND_EXTENT: return plan->dimensions[binding->index].extent;
    default: return schedule->measures[binding->index];
    }
}

static bool dispatch(fused_kernel *k, const mk_plan *plan, const mk_schedule *schedule, mk_error *error) {
    for (size_t i = 0; i < k->bindings.parameters.count; i++) {
        const mk_binding *binding = &k->bindings.parameters.items[i];
        mk_argument *argument = &k->arguments[i];
        if (binding->kind == MK_BIND_VIEW) {
            argument->array = plan->sources[binding->step].view->array;
        } else if (binding->kind == MK_BIND_LEAF) {
            mk_expression *leaf = plan->sources[binding->step].leaf;
            if (leaf->array.storage)
                argument->array = &leaf->array;
            else
                memcpy((void *)argument->value, mk_scalar_bytes(leaf), leaf->array.type->size);
        } else {
            /* Any buffer will do for a pointer that goes unused. */
            argument->array = k->partials[i].storage ? &k->partials[i] : &plan->outputs->array;
        }
    }
    void *integers = (void *)k->arguments[k->bindings.parameters.count].value;
    for (size_t i = 0; i < k->bindings.integers.count; i++) {
        int64_t value = number_for(&k->bindings.integers.items[i], plan, schedule);
        if (plan->recipe.is_wide)
            ((int64_t *)integers)[i] = value;
        else
            ((int32_t *)integers)[i] = (int32_t)value;
    }
    int64_t groups =
        schedule->row_blocks * schedule->measures[MK_MEASURE_WIDTH_PARTS] * schedule->measures[MK_MEASURE_DEPTH_PARTS];
    mk_space space = {1, {groups * schedule->group_size, 1, 1}, {schedule->group_size, 1, 1}, {0}, false};
    return mk_dispatch(&k->kernel, &k->callable, plan->recipe.queue, &space, k->arguments, error);
}

static bool run_in_phases(fused_kernel *k, const mk_plan *plan, mk_schedule *schedule, mk_error *error) {
    const mk_recipe *recipe = &plan->recipe;
    int64_t *measures = schedule->measures;
    int64_t count = measures[MK_MEASURE_ROWS] * measures[MK_MEASURE_PARTIALS] *
                    (recipe->reduces_width ? 1 : measures[MK_MEASURE_WIDTH]);
    bool ok = true;
    for (size_t i = 0; i < k->bindings.parameters.count && ok; i++)
        if (k->bindings.parameters.items[i].kind == MK_BIND_PARTIALS)
            ok = mk_array_new(&k->partials[i], recipe->queue, k->bindings.parameters.items[i].symbol->type->element, 1,
                              &count, error);
    for (int phase = 0; phase <= recipe->stages && ok; phase++) {
        measures[MK_MEASURE_PHASE] = phase;
        if (phase > recipe->last_loop) { /* only the rows' values are left */
            measures[MK_MEASURE_DEPTH_PARTS] = 1;
            if (recipe->reduces_width) measures[MK_MEASURE_WIDTH_PARTS] = 1;
        }
        ok = dispatch(k, plan, schedule, error);
    }
    for (size_t i = 0; i < k->bindings.parameters.count; i++) mk_array_close(&k->partials[i]);
    return ok;
}

bool mk_launch_plan(mk_fusion *fusion, const mk_plan *plan, mk_error *error) {
    fused_kernel *k = kernel_for(fusion, &plan->recipe, error);
    if (!k) return false;
    mk_schedule schedule;
    mk_make_schedule(&schedule, plan, &k->grain);
    return schedule.measures[MK_MEASURE_PARTIALS] > 1 ? run_in_phases(k, plan, &schedule, error)
                                                      : dispatch(k, plan, &schedule, error);
}
