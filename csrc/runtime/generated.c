/* A kernel made from an AST. A launch settles its family (the device, and what mk_variant holds), runs that family's
 * proof if its inputs have changed, and takes the variant that relies on no failed claim, compiling it if need be. */
#include <string.h>

#include "emit/emit.h"
#include "pass/variables.h"
#include "runtime/cache.h"
#include "runtime/callable.h"

enum {
    /* A variant that checks more than it must is worth replacing only for large launches, and only a few times. */
    MANY_ITEMS = 1 << 16,
    TAILORED_VARIANTS = 4,
    MOST_VARIANTS = 8,
};

typedef struct variant {
    struct variant *next;
    mk_callable callable;
    size_t failed_count;
    uint64_t failed[];
} variant;

typedef struct family {
    struct family *next;
    mk_queue *queue;
    mk_variant traits;
    mk_proof proof;
    variant *variants, *current; /* NULL when the proof's inputs have changed */
    size_t variant_count;
    uint64_t *failed;
} family;

typedef struct {
    mk_kernel kernel;
    mk_context *context;
    mk_node *tree;
    family *families;
    mk_cover *covers;  /* by parameter; NULL until it is studied */
    int64_t item_cost; /* 0 until the first launch */
    struct {           /* what the last launch settled, which holds until the space or an argument's layout changes */
        mk_space given, resolved;
        const mk_queue *queue;
        mk_variant traits; /* those that the space decides */
        mk_array *layouts; /* by parameter; for local memory, `offset` has its bytes */
        family *family;    /* NULL once something has changed */
        variant *dispatched;
    } last;
} generated;

static void free_variant(variant *v) {
    mk_callable_free(&v->callable);
    mk_free(v);
}

static void free_family(family *f) {
    for (variant *v = f->variants, *next; v; v = next) {
        next = v->next;
        free_variant(v);
    }
    mk_proof_free(&f->proof);
    mk_free(f->failed);
    mk_free(f);
}

static void destroy(mk_kernel *kernel) {
    generated *g = (generated *)kernel;
    for (family *f = g->families, *next; f; f = next) {
        next = f->next;
        free_family(f);
    }
    mk_release(g->tree);
    mk_context_release(g->context);
    mk_free(kernel->parameters);
    mk_free(g->last.layouts);
    mk_free(g->covers);
    mk_free(g);
}

static mk_builder builder_for(const generated *g, mk_error *error) {
    return (mk_builder){.types = &g->context->types, .error = error, .location = mk_location_of(g->tree)};
}

/* Done at the first launch, since many kernels are only printed. */
MK_COLD static bool learn_accesses(generated *g, mk_error *error) {
    mk_builder b = builder_for(g, error);
    mk_map facts = {0};
    mk_free(g->covers);
    g->covers = mk_allocate(g->kernel.parameter_count * sizeof *g->covers, error);
    if (g->covers && mk_survey_parameters(&b, g->tree, &facts, g->covers))
        g->last.layouts = mk_allocate(g->kernel.parameter_count * sizeof(mk_array), error);
    for (size_t i = 0; i < g->kernel.parameter_count && g->last.layouts && !(g->tree->traits & MK_HAS_VERBATIM); i++) {
        int64_t use = mk_map_get(&facts, g->tree->children[i]).number;
        g->kernel.parameters[i].is_read = use & MK_LOADED_FROM;
        g->kernel.parameters[i].is_written = use & MK_STORED_TO;
    }
    mk_map_free(&facts);
    mk_builder_release(&b);
    return g->last.layouts;
}

static bool study(mk_kernel *kernel, mk_error *error) {
    generated *g = (generated *)kernel;
    return g->last.layouts || learn_accesses(g, error);
}

static bool identify(mk_kernel *kernel, const mk_device *device, mk_error *error) {
    const generated *g = (generated *)kernel;
    mk_builder b = builder_for(g, error);
    mk_text text = {0};
    mk_print_source(&b, g->tree, &device->target, false, &text);
    if (!error->status) kernel->digest = mk_cache_key_of((const char *[]){mk_text_string(&text)}, 1).low;
    mk_text_free(&text);
    mk_builder_release(&b);
    return !error->status;
}

MK_COLD static family *add_family(generated *g, mk_queue *queue, mk_variant traits, mk_error *error) {
    family *f = mk_allocate(sizeof *f, error);
    if (!f) return NULL;
    *f = (family){.next = g->families, .queue = queue, .traits = traits};
    f->failed = mk_survey_claims(&f->proof, queue, g->tree, traits, error);
    if (f->failed) return g->families = f;
    free_family(f);
    return NULL;
}

static family *find_family(generated *g, mk_queue *queue, mk_variant traits, mk_error *error) {
    for (family *f = g->families; f; f = f->next)
        if (f->queue == queue && !memcmp(&f->traits, &traits, sizeof traits)) return f;
    return add_family(g, queue, traits, error);
}

static size_t count_bits(const uint64_t *words, size_t count) {
    size_t bits = 0;
    for (size_t i = 0; i < count; i++) bits += (size_t)__builtin_popcountll(words[i]);
    return bits;
}

MK_COLD static variant *add_variant(generated *g, family *f, mk_error *error) {
    size_t words = mk_proof_words(&f->proof);
    variant *v = mk_allocate(sizeof *v + words * sizeof *v->failed, error);
    if (!v) return NULL;
    /* Later variants give up every claim that has ever failed, and the last gives up all, so compiling comes to an end.
     */
    for (size_t i = 0; i < words; i++) {
        v->failed[i] = f->variant_count + 1 < MOST_VARIANTS ? f->failed[i] : UINT64_MAX;
        for (const variant *other = f->variants; other && f->variant_count >= TAILORED_VARIANTS; other = other->next)
            v->failed[i] |= other->failed[i];
    }
    v->failed_count = count_bits(v->failed, words);
    if (!mk_callable_compile(&v->callable, f->queue, g->tree, f->traits, &f->proof, v->failed, error)) {
        free_variant(v);
        return NULL;
    }
    v->next = f->variants;
    f->variant_count++;
    return f->variants = v;
}

static variant *choose_variant(generated *g, family *f, const mk_space *space, mk_error *error) {
    size_t words = mk_proof_words(&f->proof);
    mk_proof_run(&f->proof, f->failed);
    mk_proof_reach(&f->proof, f->failed);
    variant *best = NULL;
    for (variant *v = f->variants; v; v = v->next) {
        uint64_t uncovered = 0;
        for (size_t i = 0; i < words; i++) uncovered |= f->failed[i] & ~v->failed[i];
        if (!uncovered && (!best || v->failed_count < best->failed_count)) best = v;
    }
    bool is_large = space->global_size[0] * space->global_size[1] * space->global_size[2] >= MANY_ITEMS;
    if (best && (!best->failed_count || !is_large || f->variant_count >= TAILORED_VARIANTS ||
                 best->failed_count == count_bits(f->failed, words)))
        return best;
    return add_variant(g, f, error);
}

static mk_wide integer_argument(const mk_type *type, const void *value) {
    bool is_signed = type->kind == MK_TYPE_SIGNED;
    switch (type->size) {
    case 1: return is_signed ? *(const int8_t *)value : *(const uint8_t *)value;
    case 2: return is_signed ? *(const int16_t *)value : *(const uint16_t *)value;
    case 4: return is_signed ? (mk_wide) * (const int32_t *)value : (mk_wide) * (const uint32_t *)value;
    default: return is_signed ? (mk_wide) * (const int64_t *)value : (mk_wide) * (const uint64_t *)value;
    }
}

static int64_t extent_of(const mk_kernel *kernel, const mk_argument *arguments, int parameter, int dimension) {
    mk_slot slot = {.kind = MK_SLOT_EXTENT, .argument = parameter, .dimension = dimension};
    return mk_slot_integer(kernel, &slot, NULL, arguments);
}

static bool overwrites(const mk_kernel *kernel, size_t parameter, const mk_space *space, const mk_argument *arguments) {
    const mk_cover *cover = &((const generated *)kernel)->covers[parameter];
    int64_t needed[3] = {1, 1, 1};
    for (int i = 0; i < cover->rank; i++) needed[cover->ids[i]] = extent_of(kernel, arguments, (int)parameter, i);
    bool covers = cover->rank;
    for (int i = 0; i < 3; i++)
        covers &= !space->offset[i] && space->global_size[i] >= needed[i] && needed[i] <= INT32_MAX / 2;
    for (const struct mk_limit *limit = cover->limits; limit < cover->limits + cover->limit_count; limit++)
        covers &= needed[limit->id] + limit->offset <=
                  (limit->dimension < 0
                       ? integer_argument(kernel->parameters[limit->parameter].type, arguments[limit->parameter].value)
                       : extent_of(kernel, arguments, limit->parameter, limit->dimension));
    return covers;
}

/* Is true if the layout differs from the one that is remembered, which it then replaces. */
static bool update_layout(mk_array *last, const mk_array *array) {
    int64_t difference = (last->rank ^ array->rank) | (last->offset ^ array->offset);
    for (int i = 0; i < array->rank; i++)
        difference |= (last->shape[i] ^ array->shape[i]) | (last->strides[i] ^ array->strides[i]);
    if (difference) *last = *array;
    return difference;
}

static bool overlaps_earlier(const mk_kernel *kernel, const mk_argument *arguments, size_t index) {
    for (size_t i = 0; i < index; i++)
        if (mk_takes_array(&kernel->parameters[i]) &&
            (kernel->parameters[i].is_written || kernel->parameters[index].is_written) &&
            mk_arrays_may_overlap(arguments[i].array, arguments[index].array))
            return true;
    return false;
}

/* Forgets the last family if these arguments may call for another, or for other inputs to its proof. */
static mk_variant examine_arguments(generated *g, const mk_device *device, const mk_argument *arguments) {
    const mk_kernel *kernel = &g->kernel;
    bool has_offsets = false, is_disjoint = true, has_changed = false;
    uint64_t storages_seen = 0; /* a filter, so that unrelated arrays are seldom compared */
    for (size_t i = 0; i < kernel->parameter_count; i++) {
        if (mk_takes_array(&kernel->parameters[i])) {
            uint64_t bit = UINT64_C(1) << ((uintptr_t)arguments[i].array->storage / sizeof(max_align_t) % 64);
            is_disjoint &= !(storages_seen & bit) || !overlaps_earlier(kernel, arguments, i);
            storages_seen |= bit;
            has_offsets |= arguments[i].array->offset != 0;
            has_changed |= update_layout(&g->last.layouts[i], arguments[i].array);
        } else if (kernel->parameters[i].type->kind == MK_TYPE_POINTER) {
            has_changed |= update_layout(&g->last.layouts[i], &(mk_array){.offset = (int64_t)arguments[i].local_bytes});
        }
    }
    if (has_changed || (g->last.family && g->last.family->traits.is_disjoint != is_disjoint)) g->last.family = NULL;
    mk_variant traits = g->last.traits;
    traits.has_offsets = has_offsets && !device->target.passes_addresses;
    traits.is_disjoint = is_disjoint;
    return traits;
}

static variant *find_variant(generated *g, mk_queue *queue, const mk_argument *arguments, mk_error *error) {
    const mk_kernel *kernel = &g->kernel;
    mk_variant traits =
        kernel->is_repeat && g->last.family ? g->last.family->traits : examine_arguments(g, queue->device, arguments);
    bool is_repeat = g->last.family;
    if (!is_repeat) g->last.dispatched = NULL;
    family *f = is_repeat ? g->last.family : (g->last.family = find_family(g, queue, traits, error));
    if (!f) return NULL;
    for (size_t i = 0; i < (is_repeat ? f->proof.value_inputs : f->proof.inputs.count); i++) {
        const mk_slot *slot = &mk_proof_at(&f->proof, f->proof.inputs.items[i])->input;
        mk_wide value = slot->kind == MK_SLOT_VALUE
                            ? integer_argument(kernel->parameters[slot->argument].type, arguments[slot->argument].value)
                            : mk_slot_integer(kernel, slot, &g->last.resolved, arguments);
        if (mk_proof_set_input(&f->proof, i, value)) f->current = NULL;
    }
    variant *v = f->current ? f->current : (f->current = choose_variant(g, f, &g->last.resolved, error));
    if (!v || !v->callable.entry->is_promise) return v;
    g->last.dispatched = NULL;
    return mk_callable_settle(&v->callable, queue, error) ? v : NULL;
}

static int64_t group_size(const mk_space *space) {
    return space->local_size[0] * space->local_size[1] * space->local_size[2];
}

static bool resolve(generated *g, const mk_queue *queue, const mk_space *given, int64_t largest_group,
                    mk_error *error) {
    uint32_t uses = g->tree->traits;
    if (!g->item_cost) g->item_cost = mk_item_cost(g->tree);
    mk_group_rules rules = {
        .may_mask = !(uses & MK_COOPERATES), .item_cost = g->item_cost, .largest_group = largest_group};
    mk_space space = *given;
    if (!mk_space_resolve(&space, queue->device, &rules, error)) return false;
    mk_variant traits = {.rank = (uint8_t)space.rank,
                         .is_masked = rules.may_mask,
                         .has_whole_warps = uses & MK_USES_SUB_GROUPS && queue->device->target.has_warps &&
                                            group_size(&space) % 32 == 0};
    for (int i = 0; i < space.rank; i++)
        traits.is_shifted |=
            space.offset[i] || (space.global_size[i] - 1) / space.local_size[i] >= queue->device->largest_grid[i];
    g->last.given = *given;
    g->last.resolved = space;
    g->last.queue = queue;
    g->last.traits = traits;
    g->last.family = NULL;
    return true;
}

static bool launch(mk_kernel *kernel, mk_queue *queue, const mk_space *space, const mk_argument *arguments,
                   mk_error *error) {
    generated *g = (generated *)kernel;
    if ((queue != g->last.queue || !mk_is_same_space(space, &g->last.given)) &&
        !resolve(g, queue, space, queue->device->largest_group, error))
        return false;
    if (mk_space_is_empty(space)) return true;
    if (!study(kernel, error)) return false;
    variant *v;
    /* Only the compiler knows how many work-items fit, and fewer may call for another variant. */
    while ((v = find_variant(g, queue, arguments, error)) && group_size(&g->last.resolved) > v->callable.largest_group)
        if (!resolve(g, queue, space, v->callable.largest_group, error)) return false;
    if (!v) return false;
    v->callable.is_prepared = v == g->last.dispatched;
    g->last.dispatched = mk_dispatch(kernel, &v->callable, queue, &g->last.resolved, arguments, error) ? v : NULL;
    return g->last.dispatched;
}

mk_kernel *mk_generated_kernel(mk_context *context, mk_node *tree, mk_error *error) {
    generated *g = tree ? mk_allocate(sizeof *g, error) : NULL;
    if (!g) return NULL;
    size_t count = tree->count - 1;
    *g = (generated){.kernel = {.name = tree->text,
                                .parameters = mk_allocate(count * sizeof(mk_parameter), error),
                                .parameter_count = count,
                                .launch = launch,
                                .study = study,
                                .overwrites = overwrites,
                                .identify = identify,
                                .takes_any_group = !(tree->traits & MK_COOPERATES),
                                .destroy = destroy},
                     .context = mk_context_retain(context),
                     .tree = mk_retain(tree)};
    mk_builder b = builder_for(g, error);
    bool is_valid = g->kernel.parameters && mk_check_kernel(&b, tree);
    mk_builder_release(&b);
    if (!is_valid) {
        destroy(&g->kernel);
        return NULL;
    }
    for (size_t i = 0; i < count; i++) {
        const mk_node *parameter = tree->children[i];
        g->kernel.parameters[i] =
            (mk_parameter){parameter->text, parameter->type, true, !parameter->type->qualifiers.is_const, 0};
    }
    return &g->kernel;
}
