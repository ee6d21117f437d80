/* A task goes where it should end soonest: after the device's backlog or its own predecessors, whichever is later, then
 * the moves that it needs, then its own time as last seen there. */
#include "task/order.h"

static const double SECONDS_PER_MOVE = 20e-6, BYTES_PER_SECOND = 10e9;
static const double LEAST_GUESS = 200e-6, GUESS_PER_ITEM = 2e-9, GPU_GAIN = 8;

mk_pace *mk_pace_of(mk_tasks *tasks, const void *kind, const mk_crew *crew) {
    uint64_t hash = ((uintptr_t)kind + (uint64_t)crew->index) * UINT64_C(0x9e3779b97f4a7c15);
    mk_pace *pace = &tasks->paces[(hash >> 32) % MK_COUNT(tasks->paces)];
    if (pace->kind == kind && pace->crew == crew) return pace;
    pace->kind = kind;
    pace->crew = crew;
    atomic_store_explicit(&pace->seconds_per_item, 0, memory_order_relaxed);
    return pace;
}

/* A guess is high enough that new work spreads, and so gets measured on each device. */
double mk_expected_seconds(const mk_pace *pace, double items) {
    double rate = atomic_load_explicit(&pace->seconds_per_item, memory_order_relaxed);
    if (rate > 0) return rate * items;
    return MK_MAX(LEAST_GUESS, items * GUESS_PER_ITEM) / (pace->crew->queue->device->target.is_cpu ? 1 : GPU_GAIN);
}

static bool holds_arrays(const mk_queue *queue, const mk_task_request *request) {
    for (size_t i = 0; i < request->access_count; i++)
        if (request->accesses[i].region.storage->size > queue->device->largest_allocation &&
            !mk_goes_as_chunk(&request->accesses[i], queue))
            return false;
    return true;
}

const mk_choice *mk_place(mk_tasks *tasks, const mk_task_request *request, const mk_space *space, mk_choice *choices,
                          size_t count, mk_error *error) {
    if (count == 1) return choices;
    mk_reap(tasks);
    for (size_t i = 0; i < count; i++)
        if (!mk_crew_of(tasks, choices[i].queue, error)) return NULL;
    mk_outlook outlook = {.group_crew = -1};
    for (mk_task_access *access = request->accesses; access < request->accesses + request->access_count; access++)
        if (access->region.size &&
            !(mk_open_ledger(tasks, access, error) && mk_look_ahead(tasks, access, &outlook, error)))
            return NULL;
    const mk_choice *best = NULL;
    double soonest = 0;
    for (mk_choice *choice = choices; choice < choices + count; choice++) {
        const mk_crew *crew = mk_crew_of(tasks, choice->queue, error);
        if (crew->index == outlook.group_crew) return choice;
        double missing = (double)outlook.missing[crew->index], backlog = crew->planned - crew->completed;
        choice->delay =
            MK_MAX(outlook.wait - backlog, 0) + (missing > 0 ? SECONDS_PER_MOVE + missing / BYTES_PER_SECOND : 0);
        double end =
            backlog + choice->delay + mk_expected_seconds(mk_pace_of(tasks, choice->kind, crew), mk_items_in(space));
        if (!holds_arrays(choice->queue, request) || (best && end >= soonest)) continue;
        best = choice;
        soonest = end;
    }
    return best ? best : choices;
}
