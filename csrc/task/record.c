#include "task/record.h"

#include <string.h>

#include "base/map.h"
#include "fuse/assign.h"
#include "runtime/backend.h"
#include "runtime/fault.h"
#include "runtime/kept.h"
#include "runtime/window.h"

enum {
    RECENT_STORAGES = 64,
    LEAST_GRAPH = 2,
    LONG_GRAPH =
        128, /* starting a graph costs as much as a few kernels, so a short one is repeated inside a long one */
    LEAST_LONG_RUNS = 4,
};

typedef struct {
    mk_kept *first, *last;
    size_t position; /* of `first` among the listed commands */
} part;

/* Consecutive commands of one queue. A copy between two queues stands alone, with none. */
typedef struct {
    mk_queue *queue;
    size_t first, count;
    void *graph;
} stretch;

struct mk_recording {
    mk_capture capture, *outer;
    mk_context *context;
    MK_LIST(part) parts;
    part retaken, *filling;
    mk_storage *recent[RECENT_STORAGES]; /* made during this capture, and retained */
    size_t recent_count;

    bool is_listed; /* these follow from the parts */
    MK_LIST(const mk_command *) commands;
    MK_LIST(stretch) stretches;
    void *long_graph; /* of the only stretch */
    uint64_t launches;

    bool is_surveyed;           /* and so do these */
    MK_LIST(mk_region) touched; /* one for each storage */
    MK_LIST(struct checks {
        mk_queue *queue;
        mk_fault_sites *sites;
    })
    checks;
};

static bool take(mk_capture *capture, mk_queue *queue, const mk_command *command, mk_error *error) {
    part *own = ((mk_recording *)capture)->filling;
    mk_kept *kept = mk_keep(queue, command, error);
    if (kept) own->last = *(own->first ? &own->last->next : &own->first) = kept;
    return kept;
}

/* Commands run in order, so a temporary that has been let go can serve again, as it would from the pool. */
static mk_storage *reuse(mk_capture *capture, mk_queue *queue, size_t size, bool is_internal) {
    const mk_recording *r = (mk_recording *)capture;
    for (size_t i = 0; i < MK_MIN(r->recent_count, RECENT_STORAGES); i++) {
        mk_storage *storage = r->recent[i];
        if (storage->references == storage->pins + 1 && storage->queue == queue && storage->size == size &&
            storage->is_internal == is_internal)
            return mk_storage_retain(storage);
    }
    return NULL;
}

static void note_new(mk_capture *capture, mk_storage *storage) {
    mk_recording *r = (mk_recording *)capture;
    mk_storage **place = &r->recent[r->recent_count % RECENT_STORAGES];
    if (r->recent_count++ >= RECENT_STORAGES) mk_storage_release(*place);
    *place = mk_storage_retain(storage);
}

static bool start_capture(mk_recording *r, part *filling, mk_error *error) {
    if (!mk_windows_clear(r->context, error)) return false;
    r->filling = filling;
    r->outer = mk_swap_capture(r->context, &r->capture);
    return true;
}

mk_recording *mk_recording_begin(mk_context *context, mk_error *error) {
    mk_recording *r = mk_allocate(sizeof *r, error);
    if (!r) return NULL;
    r->capture = (mk_capture){.take = take, .reuse = reuse, .note_new = note_new};
    r->context = mk_context_retain(context);
    if (MK_PUSH(&r->parts, error, (part){0}) && start_capture(r, r->parts.items, error)) return r;
    mk_recording_free(r);
    return NULL;
}

void mk_recording_end(mk_recording *recording) {
    mk_swap_capture(recording->context, recording->outer);
    for (size_t i = 0; i < MK_MIN(recording->recent_count, RECENT_STORAGES); i++)
        mk_storage_release(recording->recent[i]);
    recording->recent_count = 0;
}

bool mk_recording_cut(mk_recording *recording, size_t *number, mk_error *error) {
    if (!MK_PUSH(&recording->parts, error, (part){0})) return false;
    recording->filling = &recording->parts.items[ *number = recording->parts.count - 1];
    return true;
}

static void free_graph(const stretch *s, void **graph) {
    if (*graph) s->queue->device->backend->free_graph(s->queue->stream, *graph);
    *graph = NULL;
}

static void forget_list(mk_recording *r) {
    free_graph(r->stretches.items, &r->long_graph);
    for (size_t i = 0; i < r->stretches.count; i++) free_graph(&r->stretches.items[i], &r->stretches.items[i].graph);
    r->commands.count = r->stretches.count = r->launches = 0;
    r->is_listed = r->is_surveyed = false;
}

void mk_recording_free(mk_recording *recording) {
    if (!recording) return;
    forget_list(recording);
    for (size_t i = 0; i < recording->parts.count; i++) mk_kept_free(recording->parts.items[i].first);
    mk_free(recording->parts.items);
    mk_free(recording->commands.items);
    mk_free(recording->stretches.items);
    mk_free(recording->touched.items);
    mk_free(recording->checks.items);
    mk_context_release(recording->context);
    mk_free(recording);
}

static bool crosses_queues(const mk_command *command) {
    return command->kind == MK_COMMAND_COPY && command->regions[0].storage->queue != command->regions[1].storage->queue;
}

static bool list_command(mk_recording *r, const mk_kept *kept, mk_error *error) {
    mk_queue *queue = crosses_queues(&kept->command) ? NULL : kept->queue;
    bool goes_on = queue && r->stretches.count && r->stretches.items[r->stretches.count - 1].queue == queue;
    if (!goes_on && !MK_PUSH(&r->stretches, error, (stretch){queue, r->commands.count, 0, NULL})) return false;
    r->stretches.items[r->stretches.count - 1].count++;
    r->launches += mk_is_launch(&kept->command);
    return MK_PUSH(&r->commands, error, &kept->command);
}

static bool list_commands(mk_recording *r, mk_error *error) {
    forget_list(r);
    for (part *own = r->parts.items; own < r->parts.items + r->parts.count; own++) {
        own->position = r->commands.count;
        for (const mk_kept *kept = own->first; kept; kept = kept->next)
            if (!list_command(r, kept, error)) return false;
    }
    return r->is_listed = true;
}

/* `seen` has each storage's place, from 1. */
static bool note_region(mk_recording *r, mk_map *seen, const mk_region *region, mk_error *error) {
    mk_fact *place = mk_map_at(seen, region->storage, error);
    if (!place || (!place->number && !MK_PUSH(&r->touched, error, *region))) return false;
    if (!place->number) place->number = (int64_t)r->touched.count;
    mk_region *all = &r->touched.items[place->number - 1];
    size_t end = MK_MAX(all->offset + all->size, region->offset + region->size);
    all->offset = MK_MIN(all->offset, region->offset);
    *all = (mk_region){all->storage, all->offset, end - all->offset, true, all->is_written || region->is_written};
    return true;
}

static bool note_checks(mk_recording *r, mk_map *seen, const mk_kept *kept, mk_error *error) {
    mk_fault_sites *sites = mk_checks_of(kept);
    return !sites || mk_map_get(seen, sites).number ||
           (mk_map_set_number(seen, sites, 1, error) &&
            MK_PUSH(&r->checks, error, (struct checks){kept->queue, sites}));
}

static bool survey(mk_recording *r, mk_error *error) {
    mk_map seen = {0};
    bool ok = true;
    r->touched.count = r->checks.count = 0;
    for (size_t i = 0; i < r->parts.count; i++) {
        for (const mk_kept *kept = r->parts.items[i].first; kept && ok; kept = kept->next) {
            ok = note_checks(r, &seen, kept, error);
            for (size_t k = 0; k < kept->command.region_count && ok; k++)
                ok = note_region(r, &seen, &kept->command.regions[k], error);
        }
    }
    mk_map_free(&seen);
    return r->is_surveyed = ok;
}

static bool copy_across(const mk_command *command, mk_error *error) {
    mk_array ends[2];
    for (int i = 0; i < 2; i++) {
        const mk_region *region = &command->regions[i];
        ends[i] = (mk_array){region->storage, &mk_uint8, 1, (int64_t)region->offset, {(int64_t)region->size}, {1}};
    }
    return mk_array_assign(&ends[0], &ends[1], error);
}

static bool submit_stretch(const mk_recording *r, const stretch *s, mk_error *error) {
    bool ok = true;
    for (size_t i = s->first; i < s->first + s->count && ok; i++) ok = mk_submit(s->queue, r->commands.items[i], error);
    return ok;
}

static bool run_stretch(const mk_recording *r, stretch *s, mk_error *error) {
    const mk_backend *backend = s->queue->device->backend;
    const mk_command *const *commands = r->commands.items + s->first;
    void *stream = s->queue->stream;
    if (backend->new_graph && s->count >= LEAST_GRAPH)
        return (s->graph || (s->graph = backend->new_graph(stream, commands, s->count, error))) &&
               backend->run_graph(stream, s->graph, error);
    bool ok = true;
    for (size_t i = 0; i < s->count && ok; i++) ok = mk_run_command(backend, stream, commands[i], error);
    return ok;
}

static bool make_long_graph(mk_recording *r, size_t repeats, mk_error *error) {
    const mk_command *commands[LONG_GRAPH];
    for (size_t i = 0; i < repeats * r->commands.count; i++) commands[i] = r->commands.items[i % r->commands.count];
    const mk_queue *queue = r->stretches.items->queue;
    r->long_graph = queue->device->backend->new_graph(queue->stream, commands, repeats * r->commands.count, error);
    return r->long_graph;
}

/* Leaves fewer `times` than one long graph holds, if it takes any. */
static bool run_long_graphs(mk_recording *r, int64_t *times, mk_error *error) {
    const mk_queue *queue = r->stretches.count == 1 ? r->stretches.items->queue : NULL;
    int64_t repeats = queue && queue->device->backend->new_graph ? LONG_GRAPH / (int64_t)r->commands.count : 0;
    if (repeats < 2 || (!r->long_graph && *times < LEAST_LONG_RUNS * repeats)) return true;
    bool ok = r->long_graph || make_long_graph(r, (size_t)repeats, error);
    for (; ok && *times >= repeats; *times -= repeats)
        ok = queue->device->backend->run_graph(queue->stream, r->long_graph, error);
    return ok;
}

/* Whether each command has to be seen by something: a capture, a clock, or the tasks that it must follow. */
static bool goes_singly(const mk_recording *r) {
    const mk_context *context = r->context;
    bool must = context->capture || context->profile || context->log;
    for (size_t i = 0; i < r->touched.count && context->tasks && !must; i++)
        must = r->touched.items[i].storage->ledger && !context->task_hooks->is_settled(&r->touched.items[i]);
    return must;
}

static bool announce(const mk_recording *r, mk_error *error) {
    for (size_t i = 0; i < r->touched.count; i++)
        if (!mk_announce(&r->touched.items[i], error)) return false;
    return true;
}

static bool watch_checks(const mk_recording *r, mk_error *error) {
    int32_t ticket;
    for (size_t i = 0; i < r->checks.count; i++)
        if (!mk_fault_watch(r->checks.items[i].queue, r->checks.items[i].sites, &ticket, error)) return false;
    return true;
}

static void stamp(const mk_recording *r) {
    for (const mk_region *region = r->touched.items; region < r->touched.items + r->touched.count; region++)
        mk_stamp(region, ++region->storage->queue->commands);
}

bool mk_recording_replay(mk_recording *recording, int64_t times, mk_error *error) {
    mk_recording *r = recording;
    if (!times) return true;
    if ((!r->is_listed && !list_commands(r, error)) || (!r->is_surveyed && !survey(r, error)) || !announce(r, error))
        return false;
    bool is_single = goes_singly(r), ok = watch_checks(r, error);
    if (!is_single) {
        for (size_t i = 0; i < r->touched.count && ok; i++) ok = mk_settle(&r->touched.items[i], NULL, error);
        if (!ok) return false;
        stamp(r);
        r->context->stats.launches += r->launches * (uint64_t)times;
        ok = run_long_graphs(r, &times, error);
    }
    for (; ok && times && r->stretches.count; times--) {
        for (stretch *s = r->stretches.items; ok && s < r->stretches.items + r->stretches.count; s++) {
            if (s->queue)
                ok = is_single ? submit_stretch(r, s, error) : run_stretch(r, s, error);
            else /* it reads, which ends the watch for faults */
                ok = copy_across(r->commands.items[s->first], error) && watch_checks(r, error);
        }
    }
    if (!is_single && r->stretches.count > 1) stamp(r);
    return ok;
}

bool mk_recording_retake(mk_recording *recording, mk_error *error) {
    recording->retaken = (part){0};
    return start_capture(recording, &recording->retaken, error);
}

static bool is_same_launch(const mk_launch *a, const mk_launch *b) {
    bool is_same = a->entry == b->entry && a->local_block == b->local_block &&
                   !memcmp(a->groups, b->groups, sizeof a->groups) &&
                   !memcmp(a->local_size, b->local_size, sizeof a->local_size);
    for (size_t i = 0; i < a->argument_count && is_same; i++) {
        const mk_passed *first = &a->arguments[i], *second = &b->arguments[i];
        is_same = first->kind == MK_PASS_VALUE ? !memcmp(first->value, second->value, first->size)
                                               : first->buffer.address == second->buffer.address;
    }
    return is_same;
}

static bool has_same_regions(const mk_command *a, const mk_command *b) {
    bool is_same = a->region_count == b->region_count;
    for (size_t i = 0; i < a->region_count && is_same; i++) {
        const mk_region *first = &a->regions[i], *second = &b->regions[i];
        is_same = first->storage == second->storage && first->offset == second->offset && first->size == second->size &&
                  first->is_written == second->is_written;
    }
    return is_same;
}

static stretch *stretch_at(const mk_recording *r, size_t position) {
    size_t low = 0;
    for (size_t high = r->stretches.count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *(r->stretches.items[middle].first <= position ? &low : &high) = middle;
    }
    return &r->stretches.items[low];
}

/* False if the list has to be made again. */
static bool replace_listed(mk_recording *r, size_t position, const mk_kept *old, const mk_kept *fresh) {
    for (; old && fresh; old = old->next, fresh = fresh->next, position++) {
        if (old->command.kind != MK_COMMAND_LAUNCH || fresh->command.kind != MK_COMMAND_LAUNCH ||
            old->queue != fresh->queue)
            return false;
        r->commands.items[position] = &fresh->command;
        r->is_surveyed &= mk_checks_of(old) == mk_checks_of(fresh) && has_same_regions(&old->command, &fresh->command);
        stretch *s = stretch_at(r, position);
        if ((!s->graph && !r->long_graph) || is_same_launch(&old->launch, &fresh->launch)) continue;
        free_graph(s, &r->long_graph);
        if (s->graph &&
            !s->queue->device->backend->change_graph(s->queue->stream, s->graph, position - s->first, &fresh->launch))
            free_graph(s, &s->graph);
    }
    return !old && !fresh;
}

void mk_recording_end_retake(mk_recording *recording, size_t number, bool replaces) {
    mk_recording_end(recording);
    mk_kept *dropped = recording->retaken.first;
    if (replaces) {
        part *own = &recording->parts.items[number];
        if (recording->is_listed && !replace_listed(recording, own->position, own->first, dropped))
            forget_list(recording);
        dropped = own->first;
        own->first = recording->retaken.first;
    }
    mk_kept_free(dropped);
}
