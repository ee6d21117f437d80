/* OpenCL passes whole buffers, so a view that starts inside one needs help: a wrapper kernel that adds the offsets, or
 * where that cannot work, a copy of the view in a buffer of its own. */
#include "runtime/raw.h"

#include <string.h>

#include "runtime/backend.h"
#include "runtime/cache.h"

typedef struct {
    mk_kernel kernel;
    mk_raw_program *program;
    const char **spellings;
    mk_callable plain, wrapped; /* the second has no entry until a view needs it */
    mk_argument *staged_arguments;
    mk_array *staged_arrays; /* closed between launches */
    mk_space last_space;
    mk_arena arena;
} raw_kernel;

static bool is_opencl(const mk_queue *queue) {
    return queue->device->target.dialect == MK_DIALECT_OPENCL;
}

mk_raw_program *mk_raw_program_new(mk_queue *queue, const char *text, const char *options, mk_error *error) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    if (queue->device->target.dialect == MK_DIALECT_C) {
        mk_fail(error, "a program's text runs on an OpenCL or CUDA device, not on %s", queue->device->selector);
        return NULL;
    }
    mk_raw_program *program = mk_allocate(sizeof *program, error);
    if (!program) return NULL;
    *program = (mk_raw_program){.references = 1, .queue = queue};
    mk_context_retain(queue->context);
    if (!strncmp(text, byte_order_mark, strlen(byte_order_mark))) text += strlen(byte_order_mark);
    mk_text all = {0};
    mk_text_format(&all, "%s%s", is_opencl(queue) ? MK_DESCRIBE_KERNELS " " : "", options);
    if (all.failed) mk_fail_memory(error, "not enough memory");
    program->source = (mk_source){.name = "the program",
                                  .text = mk_arena_string(&program->arena, text, strlen(text), error),
                                  .options = mk_arena_string(&program->arena, mk_text_string(&all), all.length, error)};
    mk_text_free(&all);
    if (!error->status) program->program = mk_program_from(queue, &program->source, error);
    if (!program->program) {
        mk_raw_program_release(program);
        return NULL;
    }
    if (queue->device->backend->admit_raw_source) queue->device->backend->admit_raw_source();
    return program;
}

void mk_raw_program_release(mk_raw_program *program) {
    if (!program || --program->references) return;
    mk_program_release(program->program);
    mk_arena_free(&program->arena);
    mk_context_release(program->queue->context);
    mk_free(program);
}

mk_entry *mk_raw_program_extend(const mk_raw_program *program, mk_text *more, const char *name, mk_error *error) {
    mk_text text = {.failed = more->failed};
    mk_text_format(&text, "%s\n\n%s", program->source.text, mk_text_string(more));
    mk_text_free(more);
    char *whole = mk_text_take(&text, error);
    mk_program *extended = whole ? mk_program_get(program->queue, name, whole, program->source.options, error) : NULL;
    mk_free(whole);
    mk_entry *entry = mk_program_entry(extended, program->queue, name, error);
    mk_program_release(extended);
    return entry;
}

static bool plan_slots(raw_kernel *raw, mk_callable *callable, bool with_offsets, mk_error *error) {
    mk_slot *slots = mk_arena_allocate(&raw->arena, 2 * raw->kernel.parameter_count * sizeof *slots, error);
    if (!slots) return false;
    size_t count = 0;
    for (int i = 0; (size_t)i < raw->kernel.parameter_count; i++) {
        const mk_parameter *parameter = &raw->kernel.parameters[i];
        if (!mk_is_reference(parameter->type))
            slots[count++] = (mk_slot){.kind = MK_SLOT_VALUE, .argument = i, .size = parameter->type->size};
        else
            slots[count++] =
                (mk_slot){.kind = mk_takes_array(parameter) ? MK_SLOT_BUFFER : MK_SLOT_LOCAL, .argument = i};
        if (with_offsets && mk_takes_array(parameter))
            slots[count++] = (mk_slot){.kind = MK_SLOT_OFFSET, .argument = i, .size = sizeof(int64_t)};
    }
    callable->slots = slots;
    callable->slot_count = count;
    return true;
}

/* An offset counts elements, so it cannot be added to a void pointer. */
static bool has_sized_elements(const raw_kernel *raw, size_t index) {
    return strcmp(raw->spellings[index], "void") != 0;
}

static void write_wrapper(mk_text *text, const raw_kernel *raw) {
    const int64_t *required = raw->plain.entry->required_local_size;
    if (required[0])
        mk_text_format(text, "__attribute__((reqd_work_group_size(%d, %d, %d)))\n", (int)required[0], (int)required[1],
                       (int)required[2]);
    mk_text_add(text, "kernel void mk_with_offsets(");
    for (size_t i = 0; i < raw->kernel.parameter_count; i++) {
        const mk_parameter *parameter = &raw->kernel.parameters[i];
        mk_text_add(text, i ? ", " : "");
        if (mk_is_reference(parameter->type))
            mk_text_format(text, "%s %s *mk_%zu", mk_address_space_name(parameter->type->qualifiers.space),
                           raw->spellings[i], i);
        else
            mk_text_format(text, "%s mk_%zu", raw->spellings[i], i);
        if (mk_takes_array(parameter)) mk_text_format(text, ", long mk_offset_%zu", i);
    }
    mk_text_format(text, ") {\n    %s(", raw->kernel.name);
    for (size_t i = 0; i < raw->kernel.parameter_count; i++) {
        mk_text_format(text, "%smk_%zu", i ? ", " : "", i);
        if (mk_takes_array(&raw->kernel.parameters[i]) && has_sized_elements(raw, i))
            mk_text_format(text, " + mk_offset_%zu", i);
    }
    mk_text_add(text, ");\n}\n");
}

static bool make_wrapper(raw_kernel *raw, mk_error *error) {
    if (!raw->wrapped.slots && !plan_slots(raw, &raw->wrapped, true, error)) return false;
    mk_text text = {0};
    write_wrapper(&text, raw);
    raw->wrapped.entry = mk_raw_program_extend(raw->program, &text, "mk_with_offsets", error);
    return raw->wrapped.entry;
}

static bool run(raw_kernel *raw, mk_callable *callable, const mk_space *space, const mk_argument *arguments,
                mk_error *error) {
    mk_queue *queue = raw->program->queue;
    callable->is_prepared =
        raw->kernel.is_repeat && arguments != raw->staged_arguments && mk_is_same_space(space, &raw->last_space);
    if (callable->is_prepared) return mk_dispatch(&raw->kernel, callable, queue, space, arguments, error);
    mk_space resolved = raw->last_space = *space;
    mk_group_rules rules = {.largest_group = callable->entry->largest_group,
                            .required_local_size = callable->entry->required_local_size};
    if (!mk_space_resolve(&resolved, queue->device, &rules, error)) return false;
    return mk_space_is_empty(space) || mk_dispatch(&raw->kernel, callable, queue, &resolved, arguments, error);
}

/* The driver measures a whole buffer against its limit on constant memory. */
static bool exceeds_constant_memory(const mk_parameter *parameter, const mk_array *array) {
    return parameter->type->qualifiers.space == MK_SPACE_CONSTANT &&
           array->storage->size > array->storage->queue->device->constant_memory;
}

static bool starts_inside(const mk_array *array) {
    return array->offset && mk_array_count(array);
}

static bool is_same_range(const mk_array *a, const mk_array *b) {
    return a->storage == b->storage && a->offset == b->offset && mk_array_count(a) == mk_array_count(b);
}

/* Gives argument `index` a buffer of its own, or the one that an earlier argument with the same elements has. */
static bool stage(raw_kernel *raw, const mk_argument *arguments, size_t index, mk_error *error) {
    const mk_parameter *parameters = raw->kernel.parameters;
    const mk_array *array = arguments[index].array;
    for (size_t i = 0; i < raw->kernel.parameter_count; i++) {
        if (i == index || !mk_takes_array(&parameters[i])) continue;
        if (is_same_range(array, arguments[i].array) && starts_inside(array)) {
            if (i > index) continue;
            raw->staged_arguments[index] = raw->staged_arguments[i];
            return true;
        }
        if (mk_arrays_may_overlap(array, arguments[i].array) &&
            (parameters[i].is_written || parameters[index].is_written))
            return mk_fail(error,
                           "'%s' and '%s' overlap and one is written, but this kernel gets a copy of a view that "
                           "starts inside its array: pass a :copy() of one",
                           parameters[MK_MIN(i, index)].name, parameters[MK_MAX(i, index)].name);
    }
    mk_array *copy = &raw->staged_arrays[index];
    mk_region region = mk_array_region(array, true, false);
    raw->staged_arguments[index].array = copy;
    return mk_array_new(copy, array->storage->queue, array->type, array->rank, array->shape, error) &&
           mk_storage_copy(copy->storage, 0, array->storage, region.offset, region.size, error);
}

static bool run_staged(raw_kernel *raw, const mk_space *space, const mk_argument *arguments, mk_error *error) {
    const mk_parameter *parameters = raw->kernel.parameters;
    size_t count = raw->kernel.parameter_count;
    bool ok = true;
    for (size_t i = 0; i < count && ok; i++) {
        raw->staged_arguments[i] = arguments[i];
        if (mk_takes_array(&parameters[i]) &&
            (starts_inside(arguments[i].array) || exceeds_constant_memory(&parameters[i], arguments[i].array)))
            ok = stage(raw, arguments, i, error);
    }
    ok = ok && run(raw, &raw->plain, space, raw->staged_arguments, error);
    for (size_t i = 0; i < count && ok; i++) {
        const mk_array *array = arguments[i].array, *staged = raw->staged_arguments[i].array;
        if (!parameters[i].is_written || !mk_takes_array(&parameters[i]) || staged == array) continue;
        mk_region region = mk_array_region(array, false, true);
        ok = mk_storage_copy(array->storage, region.offset, staged->storage, 0, region.size, error);
    }
    for (size_t i = 0; i < count; i++) mk_array_close(&raw->staged_arrays[i]);
    return ok;
}

/* OpenCL leaves open what becomes of it when another kernel calls this one, and PoCL loses it. A single byte is let
 * pass on NVIDIA's driver, which may count one for a kernel that declares nothing. */
static bool declares_local_memory(const raw_kernel *raw) {
    return raw->plain.entry->static_local_memory > (raw->program->queue->device->target.has_warps ? 1 : 0);
}

/* With no arrays to place it, a kernel runs on its program's device, whatever the default is. */
static bool launch_raw(mk_kernel *kernel, mk_queue *queue, const mk_space *space, const mk_argument *arguments,
                       mk_error *error) {
    raw_kernel *raw = (raw_kernel *)kernel;
    const mk_device *device = raw->program->queue->device;
    bool has_offsets = false, needs_copies = false;
    for (size_t i = 0; i < kernel->parameter_count; i++) {
        const mk_parameter *parameter = &kernel->parameters[i];
        if (!mk_takes_array(parameter)) continue;
        if (queue != raw->program->queue)
            return mk_fail(error, "it was compiled for %s, but '%s' is on %s", device->selector, parameter->name,
                           queue->device->selector);
        if (device->target.passes_addresses) continue;
        bool is_inside = starts_inside(arguments[i].array);
        has_offsets |= is_inside;
        needs_copies |=
            exceeds_constant_memory(parameter, arguments[i].array) || (is_inside && !has_sized_elements(raw, i));
    }
    if (device->target.passes_addresses && (space->offset[0] || space->offset[1] || space->offset[2]))
        return mk_fail(error, "CUDA source has no global offset: pass it as an argument");
    if (needs_copies || (has_offsets && declares_local_memory(raw))) return run_staged(raw, space, arguments, error);
    if (has_offsets && !raw->wrapped.entry && !make_wrapper(raw, error)) return false;
    return run(raw, has_offsets ? &raw->wrapped : &raw->plain, space, arguments, error);
}

static void destroy_raw(mk_kernel *kernel) {
    raw_kernel *raw = (raw_kernel *)kernel;
    mk_entry_release(raw->plain.entry);
    mk_entry_release(raw->wrapped.entry);
    mk_free(raw->plain.room);
    mk_free(raw->wrapped.room);
    mk_arena_free(&raw->arena);
    mk_raw_program_release(raw->program);
    mk_free(raw);
}

/* Only an extern "C" kernel has its own name for a symbol. Any other is compiled again, for the compiler to say. */
static mk_entry *find_cuda_entry(const mk_raw_program *program, const char *name, mk_error *error) {
    mk_error absent = {0};
    mk_entry *entry = mk_program_entry(program->program, program->queue, name, &absent);
    mk_error_clear(&absent);
    if (entry) return entry;
    mk_source source = program->source;
    source.name = "its name";
    source.cuda_kernel = name;
    mk_program *named = mk_program_from(program->queue, &source, error);
    if (!named) {
        mk_error_prefix(error, "the program has no such kernel, since ");
        return NULL;
    }
    entry = mk_program_entry(named, program->queue, mk_program_notes(named), error);
    mk_program_release(named);
    return entry;
}

static bool check_declared_sizes(raw_kernel *raw, mk_error *error) {
    size_t count = 0, *sizes = mk_arena_allocate(&raw->arena, raw->kernel.parameter_count * sizeof *sizes, error);
    if (!sizes) return false;
    for (size_t i = 0; i < raw->kernel.parameter_count; i++)
        if (raw->kernel.parameters[i].type->qualifiers.space != MK_SPACE_LOCAL)
            sizes[count++] = raw->kernel.parameters[i].type->size;
    return raw->program->queue->device->backend->check_sizes(raw->plain.entry, sizes, count, error);
}

static bool prepare(raw_kernel *raw, mk_declaration declared, mk_error *error) {
    const mk_raw_program *program = raw->program;
    mk_kernel *kernel = &raw->kernel;
    if (is_opencl(program->queue)) {
        if (!mk_read_prototype(program, kernel, declared, &raw->spellings, &raw->arena, error)) return false;
        raw->plain.entry = mk_program_entry(program->program, program->queue, kernel->name, error);
        raw->staged_arguments = mk_arena_allocate(&raw->arena, kernel->parameter_count * sizeof(mk_argument), error);
        raw->staged_arrays = mk_arena_allocate(&raw->arena, kernel->parameter_count * sizeof(mk_array), error);
    } else if (mk_declare_prototype(kernel, declared, &raw->arena, error)) {
        raw->plain.entry = find_cuda_entry(program, kernel->name, error);
        if (raw->plain.entry) check_declared_sizes(raw, error);
    }
    /* Some drivers end the process on a kernel that declares more than the device has. */
    return raw->plain.entry && !error->status &&
           mk_check_local_memory(program->queue->device, raw->plain.entry->static_local_memory, error) &&
           plan_slots(raw, &raw->plain, false, error);
}

mk_kernel *mk_raw_kernel(mk_raw_program *program, const char *name, mk_declaration declared, mk_error *error) {
    raw_kernel *raw = mk_allocate(sizeof *raw, error);
    if (!raw) return NULL;
    program->references++;
    raw->program = program;
    raw->kernel = (mk_kernel){
        .name = mk_arena_string(&raw->arena, name, strlen(name), error),
        .launch = launch_raw,
        .destroy = destroy_raw,
        .only_queue = program->queue,
        .digest = mk_cache_key_of((const char *[]){program->source.text, program->source.options, name}, 3).low};
    if (raw->kernel.name && prepare(raw, declared, error)) return &raw->kernel;
    destroy_raw(&raw->kernel);
    mk_error_prefix(error, "kernel '%s': ", name);
    return NULL;
}
