/* The parameters of a raw kernel. OpenCL's driver gives each type's name; a name that is not a built-in one, such as a
 * typedef or a struct, is resolved by running a probe that asks the compiler about it. CUDA's are the caller's word. */
#include <stdlib.h>
#include <string.h>

#include "runtime/raw.h"

static const struct {
    const char *name;
    const mk_type *type;
    const char *extension; /* without which the type may not be named */
} scalars[] = {{"char", &mk_int8, NULL},
               {"uchar", &mk_uint8, NULL},
               {"short", &mk_int16, NULL},
               {"ushort", &mk_uint16, NULL},
               {"int", &mk_int32, NULL},
               {"uint", &mk_uint32, NULL},
               {"long", &mk_int64, NULL},
               {"ulong", &mk_uint64, NULL},
               {"float", &mk_float32, NULL},
               {"double", &mk_float64, "cl_khr_fp64"},
               {"half", &mk_float16, "cl_khr_fp16"}};

static const char *const lane_suffixes[] = {"", "2", "3", "4", "8", "16"};

/* A built-in type's code counts from 1 through every scalar with every suffix; 0 stands for any other type. */
enum { SUFFIX_COUNT = MK_COUNT(lane_suffixes), CODE_COUNT = MK_COUNT(scalars) * SUFFIX_COUNT };

static const mk_type *type_of_code(mk_types *types, size_t code, mk_error *error) {
    if (!code || code > CODE_COUNT) return NULL;
    const mk_type *scalar = scalars[(code - 1) / SUFFIX_COUNT].type;
    size_t lanes = strtoul(lane_suffixes[(code - 1) % SUFFIX_COUNT], NULL, 10);
    return lanes ? mk_vector_type(types, scalar, lanes, error) : scalar;
}

static const mk_type *type_named(mk_types *types, const char *name, mk_error *error) {
    for (size_t i = 0; i < CODE_COUNT; i++) {
        const char *scalar = scalars[i / SUFFIX_COUNT].name;
        if (!strncmp(name, scalar, strlen(scalar)) && !strcmp(name + strlen(scalar), lane_suffixes[i % SUFFIX_COUNT]))
            return type_of_code(types, i + 1, error);
    }
    return !strcmp(name, "void") ? &mk_void : !strcmp(name, "bool") ? &mk_bool : NULL;
}

/* One parameter as the driver has it. For a pointer, the last three describe its elements. */
typedef struct {
    const char *name;
    mk_qualifiers qualifiers;
    bool is_pointer;
    const char *spelling;
    const mk_type *type; /* NULL for a struct, and before the probe */
    size_t size;
} reported;

static void write_probe(mk_text *text, const reported *parameters, size_t count) {
    mk_text_add(text, "kernel void mk_probe(global ulong *mk_out) {\n");
    for (size_t i = 0; i < count; i++) {
        if (parameters[i].type) continue;
        mk_text_format(text, "mk_out[%zu] = sizeof(%s);\nmk_out[%zu] = 0\n", 2 * i, parameters[i].spelling, 2 * i + 1);
        for (size_t code = 0; code < CODE_COUNT; code++) {
            const char *extension = scalars[code / SUFFIX_COUNT].extension;
            bool is_storage_only = scalars[code / SUFFIX_COUNT].type == &mk_float16 && code % SUFFIX_COUNT == 0;
            if (is_storage_only) extension = NULL;
            if (extension) mk_text_format(text, "#ifdef %s\n", extension);
            mk_text_format(text, "+ %zu * __builtin_types_compatible_p(%s, %s%s)\n", code + 1, parameters[i].spelling,
                           scalars[code / SUFFIX_COUNT].name, lane_suffixes[code % SUFFIX_COUNT]);
            if (extension) mk_text_add(text, "#endif\n");
        }
        mk_text_add(text, ";\n");
    }
    mk_text_add(text, "}\n");
}

static bool run_once(mk_entry *entry, mk_queue *queue, void *out, size_t size, mk_error *error) {
    mk_storage *storage = mk_storage_new_internal(queue, size, error);
    if (!storage) return false;
    mk_launch launch = {.name = "mk_probe",
                        .entry = entry,
                        .arguments = &(mk_passed){.kind = MK_PASS_BUFFER, .buffer = storage->buffer},
                        .argument_count = 1,
                        .rank = 1,
                        .groups = {1, 1, 1},
                        .local_size = {1, 1, 1}};
    mk_command command = {.kind = MK_COMMAND_LAUNCH,
                          .regions = &(mk_region){storage, 0, size, false, true},
                          .region_count = 1,
                          .launch = &launch};
    bool ok = mk_submit(queue, &command, error) && mk_storage_read(storage, 0, size, out, error);
    mk_storage_release(storage);
    return ok;
}

static bool probe(const mk_raw_program *program, reported *parameters, size_t count, mk_arena *arena, mk_error *error) {
    size_t size = 2 * count * sizeof(uint64_t);
    uint64_t *answers = mk_arena_allocate(arena, size, error);
    if (!answers) return false;
    mk_text text = {0};
    for (size_t i = 0; i < MK_COUNT(scalars); i++)
        if (scalars[i].extension)
            mk_text_format(&text, "#ifdef %s\n#pragma OPENCL EXTENSION %s : enable\n#endif\n", scalars[i].extension,
                           scalars[i].extension);
    write_probe(&text, parameters, count);
    mk_entry *entry = mk_raw_program_extend(program, &text, "mk_probe", error);
    bool ok = entry && run_once(entry, program->queue, answers, size, error);
    mk_entry_release(entry);
    for (size_t i = 0; ok && i < count; i++) {
        if (parameters[i].type) continue;
        parameters[i].size = answers[2 * i];
        parameters[i].type = type_of_code(&program->queue->context->types, answers[2 * i + 1], error);
    }
    return !error->status;
}

static const char *next_line(const char *line) {
    line += strcspn(line, "\n");
    return line + (*line == '\n');
}

/* The line after the kernel's own in the program's notes. */
static const char *find_kernel(const char *notes, const char *name, mk_error *error) {
    mk_text known = {0};
    const char *line = notes;
    for (; *line; line = next_line(line)) {
        size_t length = strcspn(line, "\n");
        if (*line == '\t') continue;
        if (length == strlen(name) && !strncmp(line, name, length)) break;
        mk_text_format(&known, "%s%.*s", known.length ? ", " : "", (int)length, line);
    }
    if (!*line) mk_fail(error, "the program has no such kernel (it has %s)", known.length ? known.data : "none");
    mk_text_free(&known);
    return *line ? next_line(line) : NULL;
}

static bool read_line(mk_types *types, const char *line, reported *parameter, mk_arena *arena, mk_error *error) {
    char *rest = mk_arena_string(arena, line + 1, strcspn(line + 1, "\n"), error);
    if (!rest) return false;
    parameter->name = strsep(&rest, " ");
    const char *space = strsep(&rest, " ");
    for (mk_address_space each = MK_SPACE_PRIVATE; each <= MK_SPACE_CONSTANT; each++)
        if (!strcmp(space, mk_address_space_name(each))) parameter->qualifiers.space = each;
    parameter->qualifiers.is_const = !strcmp(strsep(&rest, " "), "const");
    parameter->is_pointer = strchr(rest, '*');
    if (parameter->is_pointer != (parameter->qualifiers.space != MK_SPACE_PRIVATE) || !strcmp(rest, "sampler_t"))
        return mk_fail(error, "parameter '%s' has the type %s, which cannot be passed", parameter->name, rest);
    rest[strcspn(rest, "*")] = '\0';
    parameter->spelling = rest;
    parameter->type = type_named(types, rest, error);
    parameter->size = parameter->type ? parameter->type->size : 0;
    return !error->status;
}

/* Whether the declared type is a way of seeing the source's own, rather than other numbers in the same room. */
static bool can_stand_for(const mk_type *declared, const mk_type *actual) {
    if (!actual || declared == actual || declared->kind == MK_TYPE_STRUCT) return true;
    const mk_type *lane = declared->element ? declared->element : declared, *actual_lane = mk_lane_type(actual);
    bool is_kept_as_bits = (lane == &mk_bool || lane == &mk_float16) && mk_is_integer(actual_lane);
    return lane == actual_lane || (is_kept_as_bits && lane->size == actual_lane->size);
}

/* The type of the value, or of the pointer's elements. */
static const mk_type *reconcile(const reported *parameter, const mk_type *declared, mk_error *error) {
    const char *star = parameter->is_pointer ? "*" : "";
    if (!declared) {
        if (!parameter->type)
            mk_fail(error, "parameter '%s' has the type %s%s: declare it with mk.struct in the list of types",
                    parameter->name, parameter->spelling, star);
        return parameter->type;
    }
    const mk_type *element = declared->kind == MK_TYPE_POINTER ? declared->element : declared;
    bool is_void = parameter->type == &mk_void;
    if (parameter->is_pointer != (declared->kind == MK_TYPE_POINTER) || !mk_is_element(element) ||
        !(is_void || can_stand_for(element, parameter->type)))
        mk_fail(error, "parameter '%s' has the type %s%s, but is declared as %s", parameter->name, parameter->spelling,
                star, declared->name);
    else if (!is_void && element->size != parameter->size)
        mk_fail(error, "parameter '%s': %s takes %zu bytes, but the declared %s takes %zu", parameter->name,
                parameter->spelling, parameter->size, element->name, element->size);
    return error->status ? NULL : element;
}

static mk_parameter parameter_of(const char *name, const mk_type *type) {
    bool is_pointer = type->kind == MK_TYPE_POINTER;
    return (mk_parameter){name, type, is_pointer, is_pointer && !type->qualifiers.is_const, 0};
}

bool mk_read_prototype(const mk_raw_program *program, mk_kernel *kernel, mk_declaration declared,
                       const char ***spellings, mk_arena *arena, mk_error *error) {
    mk_types *types = &program->queue->context->types;
    const char *first = find_kernel(mk_program_notes(program->program), kernel->name, error), *line = first;
    if (!first) return false;
    size_t count = 0;
    for (; *line == '\t'; line = next_line(line)) count++;
    if (declared.count > count)
        return mk_fail(error, "it has %zu parameters, but %zu are declared", count, declared.count);
    reported *parameters = mk_arena_allocate(arena, count * sizeof *parameters, error);
    kernel->parameters = mk_arena_allocate(arena, count * sizeof *kernel->parameters, error);
    *spellings = mk_arena_allocate(arena, count * sizeof **spellings, error);
    if (error->status) return false;

    bool needs_probe = false;
    line = first;
    for (size_t i = 0; i < count; i++, line = next_line(line)) {
        if (!read_line(types, line, &parameters[i], arena, error)) return false;
        needs_probe |= !parameters[i].type;
    }
    if (needs_probe && !probe(program, parameters, count, arena, error)) return false;
    for (size_t i = 0; i < count; i++) {
        const mk_type *type = reconcile(&parameters[i], i < declared.count ? declared.types[i] : NULL, error);
        if (type && parameters[i].is_pointer) type = mk_pointer_type(types, type, parameters[i].qualifiers, error);
        if (!type) return false;
        kernel->parameters[i] = parameter_of(parameters[i].name, type);
        (*spellings)[i] = parameters[i].spelling;
    }
    kernel->parameter_count = count;
    return true;
}

bool mk_declare_prototype(mk_kernel *kernel, mk_declaration declared, mk_arena *arena, mk_error *error) {
    if (!declared.types)
        return mk_fail(error, "CUDA does not report parameter types: list them, as in :kernel(name, {\"int32\", "
                              "\"const float32*\"})");
    kernel->parameters = mk_arena_allocate(arena, declared.count * sizeof *kernel->parameters, error);
    bool has_local = false;
    for (size_t i = 0; i < declared.count && !error->status; i++) {
        const mk_type *type = declared.types[i];
        if (!type) return mk_fail(error, "parameter %zu has no declared type", i + 1);
        if (!mk_is_element(type) && (type->kind != MK_TYPE_POINTER || type->qualifiers.space == MK_SPACE_PRIVATE))
            return mk_fail(error, "parameter %zu cannot be a %s", i + 1, type->name);
        if (type->qualifiers.space == MK_SPACE_LOCAL && has_local)
            return mk_fail(error, "CUDA has one block of dynamic shared memory, so declare one local pointer");
        has_local |= type->qualifiers.space == MK_SPACE_LOCAL;
        mk_text name = {0};
        mk_text_format(&name, "#%zu", i + 1);
        kernel->parameters[i] = parameter_of(mk_arena_string(arena, mk_text_string(&name), name.length, error), type);
        mk_text_free(&name);
    }
    kernel->parameter_count = declared.count;
    return !error->status;
}
