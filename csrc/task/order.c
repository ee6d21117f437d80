/* The context's hooks, by which other work keeps program order with tasks. A command on a storage that tasks are using
 * becomes a task itself, on its own device. The host's own accesses wait. */
#include "task/order.h"

#include "runtime/fault.h"

static mk_access_mode mode_of(const mk_region *region, bool has_gaps) {
    return !region->is_written ? MK_ACCESS_READ : region->is_read || has_gaps ? MK_ACCESS_WRITE : MK_ACCESS_OVERWRITE;
}

/* Drops the ledgers that have nothing more to tell. Is true if tasks still matter to any storage. */
static bool review_ledgers(const mk_command *command, bool *has_replicas) {
    bool is_busy = false;
    for (size_t i = 0; i < command->region_count; i++) {
        mk_storage *storage = command->regions[i].storage;
        if (!storage->ledger) continue;
        if (!mk_is_at_rest(storage->ledger))
            is_busy = true;
        else if (storage->ledger->replica_count)
            *has_replicas = true;
        else
            mk_ledger_detach(storage);
    }
    return is_busy;
}

/* Of those with a ledger, or with `all` of every storage. `fresh` gains the bytes of those that no task was using. */
static bool list_accesses(mk_tasks *tasks, const mk_command *command, bool all, size_t *fresh, mk_error *error) {
    tasks->accesses.count = 0;
    for (size_t i = 0; i < command->region_count; i++) {
        const mk_region *region = &command->regions[i];
        if (!region->size || region->storage->is_fault_record || (!all && !region->storage->ledger)) continue;
        if (all && !region->storage->ledger) *fresh += region->storage->size;
        mk_task_access access = {*region, command->views ? command->views[i] : NULL,
                                 .mode = mode_of(region, mk_is_launch(command))};
        if (!mk_open_ledger(tasks, &access, error) || !MK_PUSH(&tasks->accesses, error, access)) return false;
    }
    return true;
}

static void describe_pace(mk_tasks *tasks, mk_task *task, const mk_command *command) {
    enum { BYTES_PER_ITEM = 32 };
    static const char kinds[MK_COMMAND_READ] = {0};
    const void *kind = &kinds[command->kind];
    double items = 1;
    if (command->kind == MK_COMMAND_LAUNCH) {
        kind = command->launch->entry;
        for (int i = 0; i < 3; i++) items *= (double)command->launch->groups[i];
    } else {
        for (size_t i = 0; i < command->region_count; i++) items += (double)command->regions[i].size / BYTES_PER_ITEM;
    }
    mk_set_pace(tasks, task, kind, items);
}

static bool defer(mk_crew *crew, const mk_command *command, mk_error *error) {
    mk_tasks *tasks = crew->tasks;
    size_t weight = 64 << 10; /* so that a loop of launches runs only some thousands ahead */
    mk_task *task = mk_task_new(tasks, MK_TASK_COMMANDS, crew, command->region_count, error);
    bool ok = task && list_accesses(tasks, command, true, &weight, error) &&
              (task->commands = mk_keep(crew->queue, command, error));
    if (ok) describe_pace(tasks, task, command);
    ok = ok && mk_add_task(task, crew, tasks->accesses.items, tasks->accesses.count, error);
    if (ok) mk_throttle(tasks, task, weight, false);
    mk_task_release(task);
    return ok;
}

static bool route(mk_queue *queue, const mk_command *command, bool *is_taken, mk_error *error) {
    mk_tasks *tasks = queue->context->tasks;
    mk_reap(tasks);
    bool has_replicas = false, is_busy = review_ledgers(command, &has_replicas);
    if (!is_busy && !has_replicas) return true;
    mk_crew *crew = mk_crew_of(tasks, queue, error);
    if (!crew) return false;
    if (!is_busy) {
        if (!list_accesses(tasks, command, false, NULL, error) ||
            !mk_plan_accesses(crew, tasks->accesses.items, tasks->accesses.count, NULL, error))
            return false;
        if (!tasks->before.count) {
            mk_claim(crew, tasks->accesses.items, tasks->accesses.count);
            return true;
        }
    }
    return *is_taken = defer(crew, command, error);
}

static bool settle(const mk_region *region, const mk_array *view, mk_error *error) {
    mk_storage *storage = region->storage;
    mk_tasks *tasks = storage->queue->context->tasks;
    mk_reap(tasks);
    /* A host task that runs meanwhile may submit more. */
    while (region->size && storage->ledger) {
        if (mk_is_at_rest(storage->ledger) && !storage->ledger->replica_count) {
            mk_ledger_detach(storage);
            break;
        }
        /* A write that is given up half way must leave the rest as it was. */
        mk_task_access access = {*region, view, mode_of(region, true), .ledger = storage->ledger};
        if (!mk_plan_accesses(access.ledger->home, &access, 1, NULL, error)) return false;
        if (!tasks->before.count) {
            mk_claim(access.ledger->home, &access, 1);
            break;
        }
        mk_task *all = mk_join(tasks, error);
        bool ok = all && mk_wait_for_end(tasks, all, error) && (mk_is_past(all) || mk_report(tasks, all, error));
        mk_task_release(all);
        if (!ok) return false;
    }
    return true;
}

/* For a write, the bytes must be at home too. */
static bool is_settled(const mk_region *region) {
    mk_tasks *tasks = region->storage->queue->context->tasks;
    mk_reap(tasks);
    mk_task_access access = {*region, NULL, mode_of(region, true), .ledger = region->storage->ledger};
    if (!region->size || !access.ledger || (mk_is_at_rest(access.ledger) && !access.ledger->replica_count)) return true;
    mk_outlook outlook = {0};
    mk_error error = {0};
    bool has_looked = mk_look_ahead(tasks, &access, &outlook, &error);
    mk_error_clear(&error);
    return has_looked && !outlook.must_wait && !(region->is_written && outlook.missing[access.ledger->home->index]);
}

static void free_memory(mk_queue *queue) {
    mk_tasks *tasks = queue->context->tasks;
    mk_await(tasks, NULL, false);
    for (int i = 0; i < tasks->crew_count; i++)
        if (tasks->crews[i]->queue == queue) mk_evict_replicas(tasks->crews[i]);
}

const mk_task_hooks mk_hooks_for_tasks = {route, settle, is_settled, mk_finish_tasks, free_memory, mk_ledger_detach};

static uint64_t commands_ended(const mk_queue *queue) {
    const mk_tasks *tasks = queue->context->tasks;
    for (int i = 0; tasks && i < tasks->crew_count && !mk_has_watched_checks(queue); i++) {
        const mk_crew *crew = tasks->crews[i];
        if (crew->queue == queue && mk_is_past(crew->fence)) return MK_MAX(queue->finished, crew->fenced);
    }
    return queue->finished;
}

bool mk_wait_for_view(const mk_array *view, mk_error *error) {
    mk_array held = mk_array_hold(view);
    mk_queue *queue = held.storage->queue;
    mk_region region = mk_array_region(&held, true, false);
    bool ok = mk_refuse_in_capture(queue->context, "waiting", error) && mk_settle(&region, &held, error) &&
              (held.storage->last_write <= commands_ended(queue) || mk_queue_wait(queue, error));
    mk_storage_release(held.storage);
    return ok;
}
