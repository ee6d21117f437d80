/* The last step of a launch: each slot of the compiled function gets its value, and the command is submitted. */
#include "runtime/fault.h"
#include "runtime/kernel.h"

enum { LOCAL_ALIGNMENT = 128 }; /* the widest vector's */

struct mk_dispatch_room {
    mk_command command;
    mk_launch launch;
    int32_t ticket;
    bool is_whole; /* the device takes the grid in one piece */
    mk_passed *passed;
    mk_region *regions;
    const mk_array **views;
    void **addresses;
    union {
        int32_t narrow;
        int64_t wide;
    } integers[];
};

static int64_t groups_in(const mk_space *space, int dimension) {
    int64_t size = space->global_size[dimension], local = space->local_size[dimension];
    return size <= local ? 1 : (size + local - 1) / local;
}

static bool is_local(const mk_parameter *parameter) {
    return parameter->type->qualifiers.space == MK_SPACE_LOCAL;
}

int64_t mk_slot_integer(const mk_kernel *kernel, const mk_slot *slot, const mk_space *space,
                        const mk_argument *arguments) {
    switch (slot->kind) {
    case MK_SLOT_GLOBAL_SIZE: return space->global_size[slot->dimension];
    case MK_SLOT_LOCAL_SIZE: return space->local_size[slot->dimension];
    case MK_SLOT_NUM_GROUPS: return groups_in(space, slot->dimension);
    case MK_SLOT_ORIGIN: return space->offset[slot->dimension];
    case MK_SLOT_FIRST_GROUP: return 0;
    default: break;
    }
    const mk_parameter *parameter = &kernel->parameters[slot->argument];
    if (is_local(parameter)) return (int64_t)(arguments[slot->argument].local_bytes / parameter->type->element->size);
    const mk_array *array = arguments[slot->argument].array;
    if (slot->kind == MK_SLOT_OFFSET) return array->offset;
    if (slot->kind == MK_SLOT_EXTENT)
        return parameter->type->kind == MK_TYPE_VIEW ? array->shape[slot->dimension] : mk_array_count(array);
    /* The stride of a single row is never multiplied by anything but 0, so it may as well be the cheapest. */
    if (slot->kind == MK_SLOT_STRIDE) return array->shape[slot->dimension] > 1 ? array->strides[slot->dimension] : 1;
    return (int64_t)(mk_array_region(array, false, false).size / array->type->size);
}

static struct mk_dispatch_room *new_room(const mk_kernel *kernel, const mk_callable *callable, const mk_device *device,
                                         mk_error *error) {
    size_t count = callable->slot_count, bytes = 0;
    for (size_t i = 0; i < count; i++) {
        const mk_slot *slot = &callable->slots[i];
        size_t alignment =
            slot->kind == MK_SLOT_VALUE ? kernel->parameters[slot->argument].type->alignment : slot->size;
        bytes = slot->size ? mk_round_up(bytes, alignment) + slot->size : mk_round_up(bytes, 8) + 8;
    }
    if (bytes > device->parameter_bytes) {
        mk_fail(error, "its parameters take %zu bytes, and %s allows %zu: pass some in an array", bytes, device->name,
                device->parameter_bytes);
        return NULL;
    }
    struct mk_dispatch_room *room = mk_allocate(
        sizeof *room + count * (sizeof *room->integers + sizeof(mk_passed) + sizeof(mk_region) + 2 * sizeof(void *)),
        error);
    if (!room) return NULL;
    room->passed = (mk_passed *)(room->integers + count);
    room->regions = (mk_region *)(room->passed + count);
    room->views = (const mk_array **)(room->regions + count);
    room->addresses = (void **)(room->views + count);
    return room;
}

static void pass_integer(mk_callable *callable, size_t index, int64_t value) {
    struct mk_dispatch_room *room = callable->room;
    size_t size = callable->slots[index].size;
    if (size == sizeof(int32_t))
        room->integers[index].narrow = (int32_t)value;
    else
        room->integers[index].wide = value;
    room->passed[index] = (mk_passed){.kind = MK_PASS_VALUE, .size = size, .value = &room->integers[index]};
}

/* Cuts a grid that the device cannot take whole. Each piece learns where it starts. */
static bool submit_pieces(mk_callable *callable, mk_queue *queue, mk_error *error) {
    mk_launch piece = callable->room->launch;
    mk_command command = callable->room->command;
    command.launch = &piece;
    const int64_t *most = queue->device->largest_grid, *whole = callable->room->launch.groups;
    if (!callable->runs_in_pieces)
        return mk_fail(error, "it needs {%lld, %lld, %lld} groups, and %s allows {%lld, %lld, %lld}",
                       (long long)whole[0], (long long)whole[1], (long long)whole[2], queue->device->name,
                       (long long)most[0], (long long)most[1], (long long)most[2]);
    for (int64_t first[3] = {0}; first[2] < whole[2];) {
        for (int i = 0; i < 3; i++) piece.groups[i] = MK_MIN(most[i], whole[i] - first[i]);
        for (size_t i = 0; i < callable->slot_count; i++)
            if (callable->slots[i].kind == MK_SLOT_FIRST_GROUP)
                pass_integer(callable, i, first[callable->slots[i].dimension]);
        if (!mk_submit(queue, &command, error)) return false;
        for (int i = 0; (first[i] += piece.groups[i]) >= whole[i] && i < 2; i++) first[i] = 0;
    }
    return true;
}

static bool check_constant_memory(const mk_parameter *parameter, size_t bytes, const mk_device *device,
                                  mk_error *error) {
    return parameter->type->qualifiers.space != MK_SPACE_CONSTANT || device->target.passes_addresses ||
           bytes <= device->constant_memory ||
           mk_fail(error, "parameter '%s' takes %zu bytes of constant memory, and %s has %llu", parameter->name, bytes,
                   device->name, (unsigned long long)device->constant_memory);
}

static int choose_passes(const mk_callable *callable, const mk_device *device, const mk_space *space) {
    int64_t items = space->global_size[0] * space->global_size[1] * space->global_size[2];
    bool pays = mk_passes_pay(items, groups_in(space, space->rank - 1), device->compute_units);
    return callable->takes_passes && pays ? MK_PASSES : 1;
}

/* Fills in all that follows from the space and the arguments' layouts. */
static bool prepare(const mk_kernel *kernel, mk_callable *callable, const mk_device *device, const mk_space *space,
                    const mk_argument *arguments, mk_error *error) {
    struct mk_dispatch_room *room = callable->room;
    size_t region_count = 0, record_argument = 0, local_bytes = callable->reserved_local_memory;
    int passes = choose_passes(callable, device, space);
    for (size_t i = 0; i < callable->slot_count; i++) {
        const mk_slot *slot = &callable->slots[i];
        const mk_parameter *parameter = &kernel->parameters[slot->argument];
        const mk_argument *argument = &arguments[slot->argument];
        switch (slot->kind) {
        case MK_SLOT_VALUE: room->passed[i] = (mk_passed){.kind = MK_PASS_VALUE, .size = slot->size}; break;
        case MK_SLOT_BUFFER:
            room->passed[i] = (mk_passed){.kind = MK_PASS_BUFFER};
            room->regions[region_count] = mk_array_region(argument->array, parameter->is_read, parameter->is_written);
            if (!check_constant_memory(parameter, room->regions[region_count++].size, device, error)) return false;
            break;
        case MK_SLOT_LOCAL:
        case MK_SLOT_LOCAL_OFFSET:
            local_bytes = mk_round_up(local_bytes, slot->kind == MK_SLOT_LOCAL ? 1 : LOCAL_ALIGNMENT);
            if (slot->kind == MK_SLOT_LOCAL)
                room->passed[i] = (mk_passed){.kind = MK_PASS_LOCAL, .size = MK_MAX(argument->local_bytes, 1)};
            else
                pass_integer(callable, i, (int64_t)local_bytes);
            local_bytes += argument->local_bytes;
            break;
        case MK_SLOT_FAULT_RECORD:
            room->passed[record_argument = i] = (mk_passed){.kind = MK_PASS_BUFFER};
            room->regions[region_count++] = (mk_region){NULL, 0, MK_RECORD_WORDS * sizeof(int32_t), true, true};
            break;
        case MK_SLOT_FAULT_TICKET:
            room->passed[i] = (mk_passed){.kind = MK_PASS_VALUE, .size = slot->size, .value = &room->ticket};
            break;
        default: pass_integer(callable, i, mk_slot_integer(kernel, slot, space, arguments));
        }
    }
    if (local_bytes && !mk_check_local_memory(device, local_bytes + callable->entry->static_local_memory, error))
        return false;

    room->launch = (mk_launch){.name = kernel->name,
                               .entry = callable->entry,
                               .arguments = room->passed,
                               .argument_count = callable->slot_count,
                               .addresses = room->addresses,
                               .rank = space->rank,
                               .local_block = device->target.passes_addresses ? local_bytes : 0,
                               .fault_sites = callable->fault_sites,
                               .record_argument = record_argument};
    room->is_whole = true;
    for (int i = 0; i < 3; i++) {
        room->launch.groups[i] =
            i == space->rank - 1 ? (groups_in(space, i) + passes - 1) / passes : groups_in(space, i);
        room->launch.local_size[i] = callable->runs_whole_groups ? 1 : space->local_size[i];
        room->launch.offset[i] = callable->runs_in_pieces ? 0 : space->offset[i];
        room->is_whole &= room->launch.groups[i] <= device->largest_grid[i];
    }
    room->command = (mk_command){.kind = MK_COMMAND_LAUNCH,
                                 .regions = room->regions,
                                 .views = room->views,
                                 .region_count = region_count,
                                 .has_spared_readers = callable->has_spared_readers,
                                 .launch = &room->launch};
    return true;
}

/* Fills in where the values and arrays are. */
static void point(mk_callable *callable, const mk_device *device, const mk_argument *arguments, mk_storage *record) {
    struct mk_dispatch_room *room = callable->room;
    mk_region *region = room->regions;
    void **address = room->addresses;
    for (size_t i = 0; i < callable->slot_count; i++) {
        const mk_slot *slot = &callable->slots[i];
        mk_passed *passed = &room->passed[i];
        if (slot->kind == MK_SLOT_VALUE) passed->value = arguments[slot->argument].value;
        if (record && slot->kind == MK_SLOT_FAULT_RECORD) passed->buffer = (region++->storage = record)->buffer;
        if (slot->kind == MK_SLOT_BUFFER) {
            const mk_array *array = room->views[region - room->regions] = arguments[slot->argument].array;
            passed->buffer = (region++->storage = array->storage)->buffer;
            if (device->target.passes_addresses) passed->buffer.address += (uint64_t)array->offset * array->type->size;
        }
        if (passed->kind != MK_PASS_LOCAL)
            *address++ = passed->kind == MK_PASS_BUFFER ? &passed->buffer : (void *)passed->value;
    }
}

bool mk_dispatch(const mk_kernel *kernel, mk_callable *callable, mk_queue *queue, const mk_space *space,
                 const mk_argument *arguments, mk_error *error) {
    if (!callable->room) callable->room = new_room(kernel, callable, queue->device, error);
    struct mk_dispatch_room *room = callable->room;
    if (!room) return false;
    mk_storage *record =
        callable->fault_sites ? mk_fault_watch(queue, callable->fault_sites, &room->ticket, error) : NULL;
    if (callable->fault_sites && !record) return false;
    if (!callable->is_prepared && !prepare(kernel, callable, queue->device, space, arguments, error)) return false;
    if (!callable->is_prepared || !kernel->is_repeat) point(callable, queue->device, arguments, record);
    return room->is_whole ? mk_submit(queue, &room->command, error) : submit_pieces(callable, queue, error);
}

bool mk_check_local_memory(const mk_device *device, size_t bytes, mk_error *error) {
    return bytes <= device->local_memory || mk_fail(error, "it needs %zu bytes of local memory, and %s has %llu", bytes,
                                                    device->name, (unsigned long long)device->local_memory);
}
