#include "runtime/callable.h"

#include <string.h>

#include "emit/dialect.h"
#include "emit/emit.h"
#include "runtime/fault.h"
#include "runtime/program.h"

enum { LARGEST_PRIVATE_MEMORY = 256 * 1024 };

static mk_builder builder_for(const mk_queue *queue, const mk_node *tree, mk_error *error) {
    return (mk_builder){.types = &queue->context->types, .error = error, .location = mk_location_of(tree)};
}

uint64_t *mk_survey_claims(mk_proof *proof, const mk_queue *queue, mk_node *tree, mk_variant variant, mk_error *error) {
    mk_builder b = builder_for(queue, tree, error);
    mk_lowered unused = {0};
    bool ok = mk_lower(&b, tree, &(mk_request){MK_LOWER_SURVEY, queue->device->target, variant, proof, NULL}, &unused);
    mk_lowered_free(&unused);
    mk_builder_release(&b);
    return ok ? mk_allocate(mk_proof_words(proof) * sizeof(uint64_t), error) : NULL;
}

/* On other devices a compiler may allow a smaller group than the usual, which the launch would have to know now. */
static bool compiles_later(const mk_queue *queue) {
    const mk_context *context = queue->context;
    return context->capture && context->capture->compiles_later && !context->log &&
           (queue->device->target.is_cpu || queue->device->target.has_warps);
}

static mk_entry *build(mk_builder *b, mk_queue *queue, const mk_node *tree, const mk_lowered *lowered) {
    const mk_target *target = &queue->device->target;
    mk_text text = {0}, name = {0}, options = {0};
    mk_entry *entry = NULL;
    mk_text_add(&options, "-w");
    if (tree->integer & MK_KERNEL_UNCONTRACTED)
        mk_text_format(&options, " %s", mk_dialects[target->dialect].uncontracted_options);
    char *words = mk_text_take(&options, b->error);
    if (words && mk_print_lowered(b, lowered, target, &text, &name)) {
        mk_source source = {tree->text, text.data, words, NULL};
        mk_program *program = compiles_later(queue) ? NULL : mk_program_from(queue, &source, b->error);
        entry = compiles_later(queue) ? mk_promise_entry(queue, &source, mk_text_string(&name), b->error)
                                      : mk_program_entry(program, queue, mk_text_string(&name), b->error);
        mk_program_release(program);
    }
    mk_free(words);
    mk_text_free(&text);
    mk_text_free(&name);
    return entry;
}

static bool adopt(mk_callable *callable, mk_builder *b, mk_queue *queue, const mk_node *tree, mk_lowered *lowered) {
    const mk_device *device = queue->device;
    if (!mk_check_local_memory(device, lowered->local_memory, b->error)) return false;
    if (lowered->private_memory > LARGEST_PRIVATE_MEMORY)
        return mk_fail(b->error, "each work-item needs %zu bytes of private memory, and the limit is %d",
                       lowered->private_memory, LARGEST_PRIVATE_MEMORY);
    if (!(callable->entry = build(b, queue, tree, lowered))) return false;
    callable->largest_group = lowered->runs_whole_groups ? device->largest_group : callable->entry->largest_group;
    if (lowered->largest_group) callable->largest_group = MK_MIN(callable->largest_group, lowered->largest_group);
    callable->slots = lowered->slots.items;
    callable->slot_count = lowered->slots.count;
    lowered->slots.items = NULL;
    callable->reserved_local_memory = lowered->reserved_local_memory;
    callable->runs_whole_groups = lowered->runs_whole_groups;
    callable->takes_passes = lowered->takes_passes;
    return !lowered->sites.count || (callable->fault_sites = mk_fault_sites_new(tree->text, lowered->sites.items,
                                                                                lowered->sites.count, b->error));
}

bool mk_callable_compile(mk_callable *callable, mk_queue *queue, mk_node *tree, mk_variant variant, mk_proof *proof,
                         const uint64_t *failed, mk_error *error) {
    mk_builder b = builder_for(queue, tree, error);
    mk_lowered lowered = {0};
    callable->runs_in_pieces = variant.is_shifted;
    bool ok =
        mk_lower(&b, tree, &(mk_request){MK_LOWER_LAUNCH, queue->device->target, variant, proof, failed}, &lowered) &&
        adopt(callable, &b, queue, tree, &lowered);
    mk_lowered_free(&lowered);
    mk_builder_release(&b);
    return ok;
}

bool mk_callable_compile_general(mk_callable *callable, mk_queue *queue, mk_node *tree, mk_error *error) {
    mk_variant variant = {.rank = 1, .has_offsets = !queue->device->target.passes_addresses, .has_whole_warps = true};
    mk_proof proof = {0};
    uint64_t *failed = mk_survey_claims(&proof, queue, tree, variant, error);
    if (failed) memset(failed, UINT8_MAX, mk_proof_words(&proof) * sizeof *failed);
    bool ok = failed && mk_callable_compile(callable, queue, tree, variant, &proof, failed, error);
    mk_proof_free(&proof);
    mk_free(failed);
    return ok;
}

bool mk_callable_settle(mk_callable *callable, const mk_queue *queue, mk_error *error) {
    mk_entry *promise = callable->entry;
    if (compiles_later(queue) && !mk_promised_entry(promise)) return true;
    mk_entry *entry = mk_keep_promise(promise, error);
    if (!entry) return false;
    mk_entry_retain(callable->entry = entry);
    mk_entry_release(promise);
    if (!callable->runs_whole_groups) callable->largest_group = MK_MIN(callable->largest_group, entry->largest_group);
    return true;
}

void mk_callable_free(mk_callable *callable) {
    mk_entry_release(callable->entry);
    mk_fault_sites_release(callable->fault_sites);
    mk_free((void *)callable->slots);
    mk_free(callable->room);
}
