/* What a lane does with a run of tasks. */
#include <time.h>

#include "runtime/fault.h"
#include "task/lane.h"

static const double SPIN_SECONDS = 500e-6;

void *mk_lane_stream(mk_lane *lane, const mk_device *device, mk_error *error) {
    size_t i = 0;
    while (lane->streams[i].device && lane->streams[i].device != device) i++;
    if (!lane->streams[i].device && (lane->streams[i].stream = device->backend->open(device, error)))
        lane->streams[i].device = device;
    return lane->streams[i].stream;
}

void mk_lane_close(mk_lane *lane) {
    const mk_device *device = lane->crew->queue->device;
    if (lane->record.size) device->backend->release(mk_lane_stream(lane, device, NULL), lane->record.buffer);
    mk_free_staging(lane);
    for (size_t i = 0; i < MK_MOST_DEVICES && lane->streams[i].device; i++)
        lane->streams[i].device->backend->close(lane->streams[i].stream);
}

typedef struct {
    mk_lane *lane;
    const mk_backend *backend;
    void *stream;
    int threads;
    bool has_compiled;
    const mk_fault_sites *checks;
} performance;

/* A GPU's driver waits by spinning, and eight lanes would take eight cores from the host. So this looks now and then,
 * the less often the longer it has waited. */
static bool wait_for_mark(const performance *p, void *mark, mk_error *error) {
    bool blocks = p->lane->crew->queue->device->target.is_cpu, is_reached = false;
    for (double start = mk_now(); p->backend->reach(p->stream, mark, blocks, &is_reached, error) && !is_reached;) {
        double waited = mk_now() - start;
        if (waited > SPIN_SECONDS / 8) nanosleep(&(struct timespec){0, (long)(MK_MIN(waited / 64, 1e-3) * 1e9)}, NULL);
    }
    return !error->status;
}

static bool wait_for_stream(const performance *p, bool is_brief, mk_error *error) {
    void *mark =
        is_brief || p->lane->crew->queue->device->target.is_cpu ? NULL : p->backend->mark(p->stream, false, error);
    if (mark) {
        wait_for_mark(p, mark, error);
        p->backend->free_mark(p->stream, mark);
    }
    return p->backend->wait(p->stream, error);
}

static bool use_record(const performance *p, mk_command command, mk_error *error) {
    command.regions = &(mk_region){&p->lane->record, 0, p->lane->record.size, true, true};
    command.region_count = 1;
    return p->backend->move(p->stream, &command, error);
}

static bool clear_record(const performance *p, mk_error *error) {
    return use_record(p, (mk_command){MK_COMMAND_FILL, .pattern = {&(int32_t){0}, sizeof(int32_t)}}, error);
}

static bool open_record(const performance *p, mk_error *error) {
    mk_storage *record = &p->lane->record;
    if (record->size) return true;
    if (!p->backend->allocate(p->stream, MK_RECORD_WORDS * sizeof(int32_t), &record->buffer, error)) return false;
    record->size = MK_RECORD_WORDS * sizeof(int32_t);
    return clear_record(p, error);
}

static bool read_record(const performance *p, mk_error *error) {
    int32_t words[MK_RECORD_WORDS] = {0};
    mk_transfer transfer = {words, sizeof words, 1, sizeof words, false};
    return use_record(p, (mk_command){MK_COMMAND_READ, .transfer = &transfer}, error) &&
           (!words[MK_RECORD_TICKET] || (clear_record(p, error) && p->backend->wait(p->stream, error) &&
                                         mk_fault_describe(p->checks, words, error)));
}

static bool compile(performance *p, const mk_task *task, mk_error *error) {
    for (const mk_kept *kept = task->commands; kept; kept = kept->next) {
        const mk_launch *launch = &kept->launch;
        if (kept->command.kind != MK_COMMAND_LAUNCH || !launch->entry->is_promise) continue;
        p->has_compiled |= !mk_promised_entry(launch->entry);
        const mk_entry *entry = mk_keep_promise(launch->entry, error);
        if (!entry || !mk_check_group(launch->local_size, entry->largest_group, kept->queue->device, error))
            return mk_error_prefix(error, "kernel '%s': ", launch->name);
    }
    return true;
}

static bool send(performance *p, mk_kept *kept, mk_error *error) {
    if (kept->command.kind != MK_COMMAND_LAUNCH) return mk_run_command(p->backend, p->stream, &kept->command, error);
    mk_launch launch = kept->launch;
    launch.threads = p->threads;
    if (launch.entry->is_promise) launch.entry = mk_promised_entry(launch.entry);
    if (launch.fault_sites) {
        if (!open_record(p, error)) return false;
        mk_kept_report_to(kept, &p->lane->record);
        p->checks = launch.fault_sites;
    }
    return p->backend->launch(p->stream, &launch, error) || mk_error_prefix(error, "kernel '%s': ", launch.name);
}

/* A timed task leaves the mark at its end in `mark`. It starts at the one before, or at a mark that goes in `starts`.
 */
static bool send_task(performance *p, mk_task *task, bool follows_mark, void **start) {
    mk_error *error = &task->error;
    if (!compile(p, task, error)) return false;
    bool has_marks = task->is_timed && !p->backend->is_synchronous;
    if (task->is_timed) task->began = mk_now();
    if (has_marks && !follows_mark && !(*start = p->backend->mark(p->stream, true, error))) return false;
    for (mk_kept *kept = task->commands; kept; kept = kept->next)
        if (!send(p, kept, error)) return false;
    if (task->is_timed && !has_marks) task->seconds = mk_now() - task->began;
    return !has_marks || (task->mark = p->backend->mark(p->stream, true, error));
}

static void read_times(const performance *p, mk_task *run, void *const *starts, size_t count) {
    void *previous = NULL;
    for (mk_task *task = run; count--; task = task->next, starts++) {
        if (task->mark && !task->error.status)
            p->backend->elapsed(p->stream, *starts ? *starts : previous, task->mark, &task->seconds, &task->error);
        if (*starts) p->backend->free_mark(p->stream, *starts);
        if (previous) p->backend->free_mark(p->stream, previous);
        previous = task->mark;
        task->mark = NULL;
    }
    if (previous) p->backend->free_mark(p->stream, previous);
}

/* The run's time is shared out as it was expected to be. */
static void learn(const mk_task *run, double seconds) {
    double rates[MK_LONGEST_RUN], expected = 0;
    size_t i = 0;
    for (const mk_task *task = run; task; task = task->next, i++) {
        rates[i] = run->next ? atomic_load_explicit(&task->pace->seconds_per_item, memory_order_relaxed) : 1;
        expected += rates[i] * task->items;
    }
    for (i = 0; run && expected > 0; run = run->next, i++)
        atomic_store_explicit(&run->pace->seconds_per_item, rates[i] * seconds / expected, memory_order_relaxed);
}

static mk_task *perform_commands(performance *p, mk_task *run) {
    void *starts[MK_LONGEST_RUN], **start = starts;
    double began = mk_now(), rate = atomic_load_explicit(&run->pace->seconds_per_item, memory_order_relaxed);
    mk_task *last = NULL, *end = run;
    bool ok = true;
    for (; end && ok; last = end, end = end->next, start++) {
        *start = NULL;
        end->lane = p->lane->number;
        ok = send_task(p, end, last && last->mark, start);
    }
    mk_error lost = {0};
    if (!wait_for_stream(p, rate > 0 && rate * run->items < SPIN_SECONDS, &lost))
        for (mk_task *task = run; task != end; task = task->next) mk_fail(&task->error, "%s", mk_error_message(&lost));
    if (ok && !lost.status && !p->has_compiled) learn(run, mk_now() - began);
    if (p->checks && !lost.status) read_record(p, &last->error);
    mk_error_clear(&lost);
    read_times(p, run, starts, (size_t)(start - starts));
    return end;
}

mk_task *mk_perform(mk_lane *lane, mk_task *run, int threads) {
    const mk_device *device = lane->crew->queue->device;
    performance p = {lane, device->backend, mk_lane_stream(lane, device, &run->error), threads, false, NULL};
    mk_task *end = run->next;
    if (!p.stream) return end;
    if (run->kind == MK_TASK_FENCE) {
        wait_for_mark(&p, run->mark, &run->error);
    } else if (run->kind == MK_TASK_MOVE) {
        run->lane = lane->number;
        run->began = mk_now();
        mk_perform_moves(lane, run->moves, &run->error);
        run->seconds = mk_now() - run->began;
    } else {
        if (!run->cause) end = perform_commands(&p, run);
        for (mk_task *task = run; task != end; task = task->next)
            if (task->cause || task->error.status) mk_perform_moves(lane, task->moves, &task->error);
    }
    return end;
}
