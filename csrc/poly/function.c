#include "poly/function.h"

#include <string.h>

#include "pass/lower.h"
#include "pass/variables.h"
#include "poly/replay.h"

enum { TYPICAL_CPU_CORES = 8, TYPICAL_GPU_CORES = 100 };

typedef struct variant {
    struct variant *next;
    mk_poly_options options;
    mk_poly_plan plan;
    mk_kernel *host;
    int twins[];
} variant;

typedef struct {
    mk_array array;
    const mk_type *type;
    void *bytes;
} result;

typedef struct {
    mk_kernel kernel;
    mk_context *context;
    mk_node *tree;
    mk_poly_options options;
    mk_host_delegate delegate;
    variant *variants;
    size_t result_count;
    result *results;
    int *twins;
    mk_argument *arguments; /* the results' too */
    mk_array *held;
    mk_replay replay;
    bool is_running;
    mk_arena arena;
} parallel;

static bool is_same_view(const mk_array *a, const mk_array *b) {
    size_t bytes = (size_t)a->rank * sizeof(int64_t);
    return a->type == b->type && a->rank == b->rank && a->offset == b->offset && !memcmp(a->shape, b->shape, bytes) &&
           !memcmp(a->strides, b->strides, bytes);
}

static const mk_array *array_at(const parallel *f, const mk_argument *arguments, size_t index) {
    return arguments && index < f->kernel.parameter_count && mk_takes_array(&f->kernel.parameters[index])
               ? arguments[index].array
               : NULL;
}

/* Returns whether an array that is written overlaps one that is not its twin. */
static bool find_twins(parallel *f, const mk_argument *arguments) {
    const mk_parameter *parameters = f->kernel.parameters;
    size_t count = f->kernel.parameter_count + f->result_count;
    bool overlap = false;
    for (size_t i = 0; i < count; i++) f->twins[i] = (int)i;
    for (size_t i = 0; i < count; i++) {
        const mk_array *written = parameters[i].is_written ? array_at(f, arguments, i) : NULL;
        for (size_t k = 0; written && k < count; k++) {
            const mk_array *other = array_at(f, arguments, k);
            if (k == i || !other || !mk_arrays_may_overlap(written, other)) continue;
            overlap |= parameters[i].type != parameters[k].type || !is_same_view(written, other);
            f->twins[k] = f->twins[i];
        }
    }
    for (size_t i = 0; i < count && overlap; i++) f->twins[i] = (int)i;
    return overlap;
}

static variant *find_variant(parallel *f, const mk_device *device, const mk_target *target,
                             const mk_argument *arguments, mk_error *error) {
    mk_poly_options options = f->options;
    options.may_delegate &= !target;
    options.dialect = (target ? target : &device->target)->dialect;
    options.is_cpu = (target ? target : &device->target)->is_cpu;
    options.cores = !target ? device->compute_units : options.is_cpu ? TYPICAL_CPU_CORES : TYPICAL_GPU_CORES;
    options.may_overlap = find_twins(f, arguments);
    size_t bytes = (f->kernel.parameter_count + f->result_count) * sizeof *f->twins;
    for (variant *v = f->variants; v; v = v->next)
        if (!memcmp(&v->options, &options, sizeof options) && !memcmp(v->twins, f->twins, bytes)) return v;
    variant *v = mk_allocate(sizeof *v + bytes, error);
    if (!v) return NULL;
    *v = (variant){.next = f->variants, .options = options};
    memcpy(v->twins, f->twins, bytes);
    double start = mk_now();
    if (!mk_parallelize(&v->plan, f->tree, v->twins, &options, &f->context->types, error)) {
        mk_poly_plan_free(&v->plan);
        mk_free(v);
        return NULL;
    }
    if (f->context->log)
        mk_log(f->context, "%s %s in %d ms", v->plan.was_stored ? "loaded the plan of" : "scheduled", f->kernel.name,
               (int)((mk_now() - start) * 1e3));
    return f->variants = v;
}

const mk_poly_plan *mk_parallel_plan(mk_kernel *function, const mk_device *device, const mk_target *target,
                                     const mk_argument *arguments, mk_error *error) {
    const variant *v = find_variant((parallel *)function, device, target, arguments, error);
    return v ? &v->plan : NULL;
}

static bool run(parallel *f, variant *v, mk_queue *queue, const mk_space *space, mk_error *error) {
    size_t count = f->kernel.parameter_count;
    for (size_t i = 0; i < f->result_count; i++) {
        mk_array *array = &f->results[i].array;
        if (array->storage && array->storage->queue != queue) mk_array_close(array);
        if (!array->storage && !mk_array_new(array, queue, f->results[i].type, 1, &(int64_t){1}, error)) return false;
        f->arguments[count + i].array = &f->results[i].array;
    }
    mk_host_delegate_to(v->host, f->delegate);
    if (!mk_replay_launch(&f->replay, v->host, queue, space, f->arguments, error)) return false;
    for (size_t i = 0; i < f->result_count; i++)
        if (!mk_storage_read(f->results[i].array.storage, 0, f->results[i].type->size, f->results[i].bytes, error))
            return false;
    return true;
}

/* A delegate may run finalisers, which may close the arguments. */
static bool launch(mk_kernel *kernel, mk_queue *queue, const mk_space *space, const mk_argument *arguments,
                   mk_error *error) {
    parallel *f = (parallel *)kernel;
    if (f->is_running) return mk_fail(error, "it is already running");
    if (f->result_count && !mk_refuse_in_capture(f->context, "returning its results", error)) return false;
    variant *v = find_variant(f, queue->device, NULL, arguments, error);
    if (!v || !(v->host || (v->host = mk_host_function(f->context, v->plan.function, error)))) return false;
    for (size_t i = 0; i < kernel->parameter_count; i++) {
        f->arguments[i] = arguments[i];
        if (!mk_takes_array(&kernel->parameters[i])) continue;
        f->held[i] = *arguments[i].array;
        mk_storage_retain(f->held[i].storage);
    }
    f->is_running = true;
    bool has_run = run(f, v, queue, space, error);
    f->is_running = false;
    for (size_t i = 0; i < kernel->parameter_count; i++) mk_array_close(&f->held[i]);
    for (size_t i = 0; i < f->result_count && !f->replay.is_worth_it; i++) mk_array_close(&f->results[i].array);
    return has_run;
}

void mk_parallel_forget(mk_kernel *function) {
    parallel *f = (parallel *)function;
    if (f->is_running) return;
    mk_replay_forget(&f->replay);
    for (size_t i = 0; i < f->result_count && f->results; i++) mk_array_close(&f->results[i].array);
}

static void destroy(mk_kernel *kernel) {
    parallel *f = (parallel *)kernel;
    mk_parallel_forget(kernel);
    for (variant *v = f->variants, *next; v; v = next) {
        next = v->next;
        if (v->host) v->host->destroy(v->host);
        mk_poly_plan_free(&v->plan);
        mk_free(v);
    }
    mk_release(f->tree);
    mk_context_release(f->context);
    mk_arena_free(&f->arena);
    mk_free(f);
}

static bool describe(parallel *f, mk_error *error) {
    mk_node *tree = f->tree;
    size_t count = f->kernel.parameter_count;
    mk_builder b = {.types = &f->context->types, .error = error};
    mk_map uses = {0};
    mk_survey_parameters(&b, tree, &uses, NULL);
    for (size_t i = 0; i < count; i++) {
        const mk_node *symbol = tree->children[i];
        bool is_written = tree->traits & MK_HAS_VERBATIM || mk_map_get(&uses, symbol).number & MK_STORED_TO;
        f->kernel.parameters[i] =
            (mk_parameter){.name = symbol->text, .type = symbol->type, .is_read = true, .is_written = is_written};
    }
    for (size_t i = 0; i < f->result_count; i++) {
        f->results[i].type = tree->type != &mk_void ? tree->type : tree->children[count + i]->type->element;
        f->results[i].bytes = mk_arena_allocate(&f->arena, f->results[i].type->size, error);
    }
    mk_map_free(&uses);
    mk_builder_release(&b);
    return !error->status;
}

mk_kernel *mk_parallel_function(mk_context *context, mk_node *tree, size_t result_count, const mk_poly_options *options,
                                mk_error *error) {
    parallel *f = mk_allocate(sizeof *f, error);
    if (!f) return NULL;
    size_t count = tree->count - 1 - result_count;
    *f = (parallel){{.name = tree->text, .parameter_count = count, .launch = launch, .destroy = destroy},
                    mk_context_retain(context),
                    mk_retain(tree),
                    *options,
                    .result_count = result_count + (tree->type != &mk_void)};
    f->kernel.parameters = mk_arena_allocate(&f->arena, tree->count * sizeof(mk_parameter), error);
    f->results = mk_arena_allocate(&f->arena, tree->count * sizeof *f->results, error);
    f->twins = mk_arena_allocate(&f->arena, tree->count * sizeof *f->twins, error);
    f->arguments = mk_arena_allocate(&f->arena, tree->count * sizeof *f->arguments, error);
    f->held = mk_arena_allocate(&f->arena, tree->count * sizeof *f->held, error);
    if (!error->status && describe(f, error)) return &f->kernel;
    destroy(&f->kernel);
    return NULL;
}

void mk_parallel_delegate_to(mk_kernel *function, mk_host_delegate delegate) {
    ((parallel *)function)->delegate = delegate;
}

const void *mk_parallel_result(const mk_kernel *function, size_t index, const mk_type **type) {
    const parallel *f = (const parallel *)function;
    if (index >= f->result_count) return NULL;
    *type = f->results[index].type;
    return f->results[index].bytes;
}
