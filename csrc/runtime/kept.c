#include "runtime/kept.h"

#include <string.h>

#include "runtime/fault.h"
#include "runtime/program.h"

enum { WIDEST_ALIGNMENT = 128 };

static size_t alignment_for(size_t size) {
    return size ? MK_MIN(size & -size, WIDEST_ALIGNMENT) : 1;
}

/* With room to align them. */
static size_t bytes_for(size_t size) {
    return size + alignment_for(size) - 1;
}

static void *append(char **next, const void *bytes, size_t size) {
    char *place = *next + (-(uintptr_t)*next & (alignment_for(size) - 1));
    *next = place + size;
    if (size == sizeof(uint64_t)) return memcpy(place, bytes, sizeof(uint64_t));
    return size == sizeof(uint32_t) ? memcpy(place, bytes, sizeof(uint32_t)) : memcpy(place, bytes, size);
}

static size_t bytes_beside(const mk_command *command) {
    if (command->kind == MK_COMMAND_CALL) return bytes_for(command->call->size);
    if (command->kind == MK_COMMAND_FILL) return bytes_for(command->pattern.size);
    if (command->kind != MK_COMMAND_LAUNCH) return 0;
    const mk_launch *launch = command->launch;
    size_t bytes = launch->argument_count * (sizeof(mk_passed) + sizeof(void *)) + strlen(launch->name) + 1;
    for (size_t i = 0; i < launch->argument_count; i++)
        if (launch->arguments[i].kind == MK_PASS_VALUE) bytes += bytes_for(launch->arguments[i].size);
    return bytes;
}

static void keep_launch(mk_kept *kept, const mk_launch *launch, char *next) {
    mk_passed *passed = (mk_passed *)next;
    void **address = (void **)(passed + launch->argument_count);
    next = (char *)(address + launch->argument_count);
    kept->launch = *launch;
    kept->launch.arguments = passed;
    kept->launch.addresses = address;
    for (const mk_passed *given = launch->arguments; given < launch->arguments + launch->argument_count; passed++) {
        *passed = *given++;
        if (passed->kind == MK_PASS_VALUE) passed->value = *address++ = append(&next, passed->value, passed->size);
        if (passed->kind == MK_PASS_BUFFER) *address++ = &passed->buffer;
    }
    kept->launch.name = memcpy(next, launch->name, strlen(launch->name) + 1);
    kept->command.launch = &kept->launch;
    mk_entry_retain(launch->entry);
    if (launch->fault_sites) mk_fault_sites_retain(launch->fault_sites);
}

mk_kept *mk_keep(mk_queue *queue, const mk_command *command, mk_error *error) {
    mk_kept *kept =
        mk_reallocate(NULL, sizeof *kept + command->region_count * sizeof(mk_region) + bytes_beside(command), error);
    if (!kept) return NULL;
    mk_region *regions = (mk_region *)(kept + 1);
    char *next = (char *)(regions + command->region_count);
    for (size_t i = 0; i < command->region_count; i++) {
        regions[i] = command->regions[i];
        mk_storage_retain(regions[i].storage)->pins++;
    }
    kept->next = NULL;
    kept->queue = queue;
    kept->command = *command;
    kept->command.regions = regions;
    kept->command.views = NULL;
    kept->command.has_spared_readers = false;
    if (command->kind == MK_COMMAND_LAUNCH) {
        keep_launch(kept, command->launch, next);
    } else if (command->kind == MK_COMMAND_CALL) {
        kept->call = *command->call;
        kept->call.arguments = append(&next, kept->call.arguments, kept->call.size);
        kept->command.call = &kept->call;
    } else if (command->kind == MK_COMMAND_FILL) {
        kept->command.pattern.bytes = append(&next, command->pattern.bytes, command->pattern.size);
    }
    return kept;
}

void mk_kept_free(mk_kept *kept) {
    for (mk_kept *next; kept; kept = next) {
        next = kept->next;
        if (kept->command.kind == MK_COMMAND_LAUNCH) {
            mk_entry_release(kept->launch.entry);
            mk_fault_sites_release(kept->launch.fault_sites);
        }
        for (size_t i = 0; i < kept->command.region_count; i++) {
            kept->command.regions[i].storage->pins--;
            mk_storage_release(kept->command.regions[i].storage);
        }
        mk_free(kept);
    }
}

void mk_kept_report_to(mk_kept *kept, const mk_storage *record) {
    ((mk_passed *)kept->launch.arguments)[kept->launch.record_argument].buffer = record->buffer;
}
