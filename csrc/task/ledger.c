/* An access that shares a cell follows the cell's `before`, and joins its group. Any other follows the group too. */
#include "task/ledger.h"

#include <string.h>

#include "runtime/backend.h"

enum { FEW_SHARERS = 2, MOST_COPIED = 4, MANY_CELLS = 256 };

typedef struct mk_cell {
    mk_task *before, **group, *few[FEW_SHARERS];
    size_t count, capacity;
    mk_access_mode mode; /* of the group */
    int group_crew;      /* updates share only on one device */
    unsigned valid;      /* a bit for each crew */
    mk_token *token;
    mk_task **arrivals; /* NULL, or by crew the move that makes it valid there */
} cell;

static cell *new_cell(unsigned valid, mk_error *error) {
    cell *c = mk_reallocate(NULL, sizeof *c, error);
    if (c) *c = (cell){.group = c->few, .capacity = FEW_SHARERS, .valid = valid};
    return c;
}

static void clear_group(cell *c) {
    while (c->count) mk_task_release(c->group[--c->count]);
    if (c->token) mk_token_release(c->token);
    c->token = NULL;
}

static void clear_arrivals(cell *c) {
    if (!c->arrivals) return;
    for (int i = 0; i < MK_MOST_DEVICES; i++) mk_task_release(c->arrivals[i]);
    mk_free((void *)c->arrivals);
    c->arrivals = NULL;
}

static void set_before(cell *c, mk_task *task) {
    mk_task_retain(task);
    mk_task_release(c->before);
    c->before = task;
    clear_group(c);
}

void mk_cell_free(cell *c) {
    set_before(c, NULL);
    clear_arrivals(c);
    if (c->group != c->few) mk_free((void *)c->group);
    mk_free(c);
}

/* For one more. Those that have ended leave first. */
static bool make_room(cell *c, mk_error *error) {
    if (c->count < c->capacity) return true;
    size_t kept = 0;
    for (size_t i = 0; i < c->count; i++)
        if (mk_is_past(c->group[i]))
            mk_task_release(c->group[i]);
        else
            c->group[kept++] = c->group[i];
    c->count = kept;
    if (kept <= c->capacity / 2) return true;
    bool was_few = c->group == c->few;
    mk_task **group =
        (mk_task **)mk_reallocate(was_few ? NULL : (void *)c->group, 2 * c->capacity * sizeof(mk_task *), error);
    if (!group) return false;
    if (was_few) memcpy((void *)group, (void *)c->few, sizeof c->few);
    c->group = group;
    c->capacity *= 2;
    return true;
}

static bool list_group(mk_tasks *tasks, const cell *c, mk_error *error) {
    for (size_t i = 0; i < c->count; i++)
        if (!mk_list_before(tasks, c->group[i], error)) return false;
    return true;
}

/* NULL with no error if they have all ended. */
static mk_task *join_listed(mk_tasks *tasks, mk_error *error) {
    return tasks->before.count ? mk_join(tasks, error) : NULL;
}

cell *mk_cell_copy(cell *c, void *owner, mk_error *error) {
    if (c->count > MOST_COPIED) {
        mk_start_listing(owner);
        mk_task *all = list_group(owner, c, error) ? join_listed(owner, error) : NULL;
        if (error->status) return NULL;
        while (c->count) mk_task_release(c->group[--c->count]);
        if (all) c->group[c->count++] = all;
    }
    cell *copy = new_cell(c->valid, error);
    if (!copy) return NULL;
    copy->before = mk_task_retain(c->before);
    copy->mode = c->mode;
    copy->group_crew = c->group_crew;
    if ((copy->token = c->token)) c->token->references++;
    for (size_t i = 0; i < c->count && make_room(copy, error); i++)
        copy->group[copy->count++] = mk_task_retain(c->group[i]);
    if (c->arrivals && (copy->arrivals = (mk_task **)mk_allocate(MK_MOST_DEVICES * sizeof(mk_task *), error)))
        for (int i = 0; i < MK_MOST_DEVICES; i++) copy->arrivals[i] = mk_task_retain(c->arrivals[i]);
    if (!error->status) return copy;
    mk_cell_free(copy);
    return NULL;
}

static mk_ledger *new_ledger(mk_tasks *tasks, const mk_task_access *access, mk_error *error) {
    mk_storage *storage = access->region.storage;
    mk_crew *home = mk_crew_of(tasks, storage->queue, error);
    mk_ledger *ledger = home ? mk_allocate(sizeof *ledger, error) : NULL;
    cell *whole = ledger ? new_cell(1U << home->index, error) : NULL;
    mk_grid grid;
    mk_choose_grid(&grid, storage->size, access->view);
    if (!whole || !mk_partition_start(&ledger->partition, &grid, whole, error)) {
        mk_free(ledger);
        return NULL;
    }
    ledger->storage = storage;
    ledger->home = home;
    ledger->link = &tasks->ledgers;
    if ((ledger->next = tasks->ledgers)) ledger->next->link = &ledger->next;
    storage->pins++;
    return tasks->ledgers = storage->ledger = ledger;
}

bool mk_open_ledger(mk_tasks *tasks, mk_task_access *access, mk_error *error) {
    mk_ledger *ledger = access->region.storage->ledger;
    return (access->ledger = ledger ? ledger : new_ledger(tasks, access, error));
}

void mk_ledger_detach(mk_storage *storage) {
    mk_ledger *ledger = storage->ledger;
    storage->ledger = NULL;
    ledger->is_detached = true;
    if (!ledger->users) mk_ledger_free(ledger);
}

void mk_ledger_free(mk_ledger *ledger) {
    if (!ledger->is_detached) ledger->storage->ledger = NULL;
    ledger->storage->pins--;
    if ((*ledger->link = ledger->next)) ledger->next->link = ledger->link;
    mk_partition_free(&ledger->partition);
    for (int i = 0; i < MK_MOST_DEVICES && ledger->replica_count; i++) mk_storage_release(ledger->replicas[i]);
    mk_free(ledger);
}

static void hold(mk_ledger *ledger, mk_task *task) {
    for (size_t i = 0; i < task->ledger_count; i++)
        if (task->ledgers[i] == ledger) return;
    task->ledgers[task->ledger_count++] = ledger;
    if (!ledger->users++) mk_storage_retain(ledger->storage);
}

void mk_ledger_let_go(mk_ledger *ledger, bool has_failed) {
    ledger->has_failed |= has_failed;
    if (--ledger->users) return;
    mk_storage *storage = ledger->storage;
    if (ledger->is_detached) mk_ledger_free(ledger);
    mk_storage_release(storage);
}

mk_storage *mk_copy_on(mk_ledger *ledger, const mk_crew *crew, mk_error *error) {
    if (crew == ledger->home) return ledger->storage;
    mk_storage **replica = &ledger->replicas[crew->index];
    if (!*replica && (*replica = mk_storage_new(crew->queue, ledger->storage->size, error))) ledger->replica_count++;
    return *replica;
}

bool mk_list_fence(mk_tasks *tasks, const mk_storage *storage, mk_error *error) {
    mk_queue *queue = storage->queue;
    const mk_backend *backend = queue->device->backend;
    if (storage->last_command <= queue->finished || backend->is_synchronous) return true;
    mk_crew *crew = mk_crew_of(tasks, queue, error);
    if (!crew) return false;
    if (storage->last_command > crew->fenced) {
        size_t listed = tasks->before.count;
        tasks->before.count = 0;
        mk_task *fence = mk_task_new(tasks, MK_TASK_FENCE, crew, 0, error);
        bool ok =
            fence && (fence->mark = backend->mark(queue->stream, false, error)) && mk_prepare_link(tasks, fence, error);
        if (ok) {
            fence->priority = INT64_MAX;
            mk_link(tasks, fence);
            mk_task_release(crew->fence);
            crew->fence = mk_task_retain(fence);
            crew->fenced = queue->commands;
        }
        mk_task_release(fence);
        tasks->before.count = listed;
        if (!ok) return false;
    }
    return mk_list_before(tasks, crew->fence, error);
}

static bool joins_group(const cell *c, mk_access_mode mode, const mk_crew *crew) {
    return c->mode == mode && (mode == MK_ACCESS_READ || c->group_crew == crew->index);
}

/* Makes the cell's group one that this access can join. */
static bool open_group(cell *c, mk_access_mode mode, const mk_crew *crew, mk_error *error) {
    mk_tasks *tasks = crew->tasks;
    if (!joins_group(c, mode, crew)) {
        mk_start_listing(tasks);
        mk_task *all =
            mk_list_before(tasks, c->before, error) && list_group(tasks, c, error) ? join_listed(tasks, error) : NULL;
        if (error->status) return false;
        set_before(c, all);
        mk_task_release(all);
        c->mode = mode;
        c->group_crew = crew->index;
    }
    if (mode == MK_ACCESS_COMMUTATIVE && !c->token && (c->token = mk_allocate(sizeof *c->token, error)))
        c->token->references = 1;
    return !error->status && make_room(c, error);
}

/* The host's memory is nearest to every device. */
static mk_crew *source_for(const mk_tasks *tasks, const cell *c) {
    mk_crew *source = NULL;
    for (int i = 0; i < tasks->crew_count; i++)
        if (c->valid >> i & 1 && (!source || tasks->crews[i]->queue->device->target.is_cpu)) source = tasks->crews[i];
    return source;
}

static mk_task *arrival_at(const cell *c, const mk_crew *crew) {
    return c->arrivals ? c->arrivals[crew->index] : NULL;
}

/* Gives the task a move of the piece, and lists what that must follow. */
static bool add_move(mk_task *task, mk_ledger *ledger, const mk_piece *piece, const mk_crew *to, mk_error *error) {
    mk_tasks *tasks = to->tasks;
    const mk_crew *from = source_for(tasks, piece->cell);
    mk_move *move = mk_reallocate(NULL, sizeof *move, error);
    if (!move) return false;
    *move = (mk_move){task->moves, mk_copy_on(ledger, to, error), mk_copy_on(ledger, from, error),
                      ledger->partition.grid, piece->box};
    task->moves = move;
    return move->to && move->from && mk_list_before(tasks, arrival_at(piece->cell, from), error) &&
           mk_list_fence(tasks, move->to, error) && mk_list_fence(tasks, move->from, error);
}

/* A move reads its cell. A GPU's lane runs it, since that has the pinned memory. */
static bool bring(mk_ledger *ledger, const mk_piece *piece, mk_crew *to, mk_error *error) {
    mk_tasks *tasks = to->tasks;
    cell *c = piece->cell;
    if (!open_group(c, MK_ACCESS_READ, to, error) ||
        (!c->arrivals && !(c->arrivals = (mk_task **)mk_allocate(MK_MOST_DEVICES * sizeof(mk_task *), error))))
        return false;
    mk_crew *from = source_for(tasks, c);
    bool is_pushed = to->queue->device->target.is_cpu && !from->queue->device->target.is_cpu;
    mk_task *task = mk_task_new(tasks, MK_TASK_MOVE, is_pushed ? from : to, 1, error);
    mk_start_listing(tasks);
    if (!task || !mk_list_before(tasks, c->before, error) || !add_move(task, ledger, piece, to, error) ||
        !mk_prepare_link(tasks, task, error)) {
        mk_task_release(task);
        return false;
    }
    hold(ledger, task);
    c->group[c->count++] = c->arrivals[to->index] = mk_task_retain(task);
    c->valid |= 1U << to->index;
    mk_link(tasks, task);
    return true;
}

/* A storage that is one cell can take the pitches of whichever view comes to cut it. */
static bool change_grid(mk_tasks *tasks, const mk_task_access *access, mk_error *error) {
    mk_partition *partition = &access->ledger->partition, fresh;
    mk_grid grid;
    mk_choose_grid(&grid, access->region.storage->size, access->view);
    if (grid.depth == partition->grid.depth &&
        !memcmp(grid.pitches, partition->grid.pitches, (size_t)grid.depth * sizeof *grid.pitches))
        return true;
    tasks->pieces.count = 0;
    if (!mk_partition_find(partition, &access->box, NULL, &tasks->pieces, error)) return false;
    cell *copy = mk_cell_copy(tasks->pieces.items->cell, tasks, error);
    if (!copy || !mk_partition_start(&fresh, &grid, copy, error)) return false;
    mk_partition_free(partition);
    *partition = fresh;
    return true;
}

static mk_task_access access_to_all(mk_ledger *ledger) {
    return (mk_task_access){{ledger->storage, 0, ledger->storage->size, true, false}, .ledger = ledger};
}

/* Is true if the box is exact. */
static bool locate(mk_task_access *access) {
    bool is_exact = mk_box_around(&access->box, &access->ledger->partition.grid, &access->region, access->view);
    access->needs_data = !is_exact || access->mode != MK_ACCESS_OVERWRITE;
    return is_exact;
}

/* Adds pitches to the grid, if the view is then a box. */
static bool refine_grid(mk_tasks *tasks, const mk_task_access *access, mk_error *error) {
    mk_partition *partition = &access->ledger->partition;
    mk_grid grid = partition->grid;
    mk_box box;
    do {
        if (!mk_refine_grid(&grid, access->view)) return true;
    } while (!mk_box_around(&box, &grid, &access->region, access->view));
    for (mk_grid next = partition->grid; next.depth < grid.depth;)
        if (!mk_refine_grid(&next, access->view) || !mk_partition_refine(partition, &next, tasks, error)) return false;
    return true;
}

static bool find_boxes(mk_tasks *tasks, mk_task_access *accesses, size_t count, mk_error *error) {
    bool has_changed_grid = false;
    for (mk_task_access *a = accesses; a < accesses + count; a++) {
        if (locate(a) || !a->view) continue;
        if (!(a->ledger->partition.cell_count > 1 ? refine_grid : change_grid)(tasks, a, error)) return false;
        has_changed_grid = true;
    }
    for (mk_task_access *a = accesses; has_changed_grid && a < accesses + count; a++) locate(a);
    return true;
}

#define EACH_PIECE(tasks, access)                                               \
    for (const mk_piece *piece = (tasks)->pieces.items + (access)->first_piece; \
         piece < (tasks)->pieces.items + (access)->end_piece; piece++)

/* Appends its pieces, which with `cuts` are whole cells. */
static bool find_pieces_of(mk_tasks *tasks, mk_task_access *access, bool cuts, mk_error *error) {
    access->first_piece = tasks->pieces.count;
    bool ok = mk_partition_find(&access->ledger->partition, &access->box, cuts ? tasks : NULL, &tasks->pieces, error);
    access->end_piece = tasks->pieces.count;
    return ok;
}

static bool is_valid_on(const cell *c, const mk_crew *crew) {
    return c->valid >> crew->index & 1;
}

static mk_crew *crew_for(mk_crew *crew, const mk_task_access *access) {
    return crew->queue ? crew : access->ledger->home;
}

static bool bring_all(mk_crew *crew, const mk_task_access *access, mk_error *error) {
    EACH_PIECE(crew->tasks, access) {
        if (!is_valid_on(piece->cell, crew) && !bring(access->ledger, piece, crew, error)) return false;
    }
    return true;
}

static bool list_for_reader(mk_tasks *tasks, const cell *c, mk_error *error) {
    for (int i = 0; c->arrivals && i < tasks->crew_count; i++)
        if (!mk_list_before(tasks, c->arrivals[i], error)) return false;
    return mk_list_before(tasks, c->before, error) && (c->mode == MK_ACCESS_READ || list_group(tasks, c, error));
}

static mk_task *join_cells(mk_tasks *tasks, const mk_task_access *access,
                           bool (*list)(mk_tasks *, const cell *, mk_error *), mk_error *error) {
    mk_start_listing(tasks);
    EACH_PIECE(tasks, access) {
        if (!list(tasks, piece->cell, error)) return NULL;
    }
    return join_listed(tasks, error);
}

/* Merges the access's cells, and gives each the tasks of all. One device at least has them all. */
static bool coarsen(mk_tasks *tasks, const mk_task_access *access, mk_error *error) {
    mk_task *writers = join_cells(tasks, access, list_for_reader, error);
    mk_task *sharers = error->status ? NULL : join_cells(tasks, access, list_group, error);
    if (!error->status) {
        unsigned valid = ~0U;
        EACH_PIECE(tasks, access) valid &= piece->cell->valid;
        EACH_PIECE(tasks, access) {
            cell *c = piece->cell;
            set_before(c, writers);
            clear_arrivals(c);
            c->valid = valid;
            c->mode = MK_ACCESS_READ;
            if (sharers) c->group[c->count++] = mk_task_retain(sharers);
        }
        mk_partition_merge(&access->ledger->partition, &access->box);
    }
    mk_task_release(writers);
    mk_task_release(sharers);
    return !error->status;
}

/* Many readers of a finely cut part would each meet every cell. */
static bool is_shared_finely(const mk_tasks *tasks, const mk_task_access *access) {
    const cell *first = tasks->pieces.items[access->first_piece].cell;
    bool is_new = mk_box_is_full_from(&access->box, &access->ledger->partition.grid, 1);
    EACH_PIECE(tasks, access) {
        if (piece->cell->valid != first->valid) return false;
        is_new |= piece->cell->before != first->before;
    }
    return is_new && access->mode < MK_ACCESS_WRITE;
}

/* Columns after rows would make a cell of each element. */
static bool cuts_across(const mk_task_access *access, size_t earlier_cells) {
    enum { LEAST_SHARE = 8 };
    size_t cells = access->ledger->partition.cell_count;
    return cells >= earlier_cells + MANY_CELLS && (access->end_piece - access->first_piece) * LEAST_SHARE >= cells;
}

static bool coarsen_storage(mk_crew *crew, mk_ledger *ledger, mk_error *error) {
    mk_task_access all = access_to_all(ledger);
    locate(&all);
    return find_pieces_of(crew->tasks, &all, false, error) && bring_all(crew, &all, error) &&
           coarsen(crew->tasks, &all, error);
}

/* Merging loses the order of parts, so it is put off while the narrow accesses so far pay for the wide ones. */
static bool is_too_wide(const mk_task_access *access) {
    enum { EARNED = 8 };
    mk_ledger *ledger = access->ledger;
    size_t met = access->end_piece - access->first_piece;
    if (met < MANY_CELLS)
        ledger->allowance = MK_MIN(ledger->allowance + EARNED, EARNED * ledger->partition.cell_count);
    else if (met <= ledger->allowance)
        ledger->allowance -= met;
    else
        return true;
    return false;
}

static bool find_pieces(mk_crew *crew, mk_task_access *accesses, size_t count, mk_error *error) {
    mk_tasks *tasks = crew->tasks;
    if (!find_boxes(tasks, accesses, count, error)) return false;
    for (bool is_stale = true, may_coarsen = true; is_stale; may_coarsen = false) {
        is_stale = false;
        tasks->pieces.count = 0;
        for (mk_task_access *a = accesses; a < accesses + count; a++) {
            size_t cells = a->ledger->partition.cell_count;
            if (!find_pieces_of(tasks, a, true, error)) return false;
            if (may_coarsen && is_too_wide(a)) {
                is_stale = true;
                if (cuts_across(a, cells) ? !coarsen_storage(crew_for(crew, a), a->ledger, error)
                                          : is_shared_finely(tasks, a) && !coarsen(tasks, a, error))
                    return false;
            }
            /* A cut for one access may part a cell that an earlier one has found. */
            for (const mk_task_access *earlier = accesses; a->ledger->partition.cell_count != cells && earlier < a;
                 earlier++)
                is_stale |= earlier->ledger == a->ledger;
        }
    }
    return true;
}

/* One that is listed twice does no harm. */
static bool need_token(mk_task *task, mk_token *token, mk_error *error) {
    if (task->tokens.count && task->tokens.items[task->tokens.count - 1] == token) return true;
    return MK_PUSH(&task->tokens, error, token) && ++token->references;
}

static bool list_for_piece(mk_crew *crew, const mk_task_access *access, const mk_piece *piece, mk_task *task,
                           mk_error *error) {
    mk_tasks *tasks = crew->tasks;
    cell *c = piece->cell;
    bool shares = joins_group(c, access->mode, crew);
    return mk_list_before(tasks, c->before, error) && (shares || list_group(tasks, c, error)) &&
           mk_list_before(tasks, arrival_at(c, crew), error) &&
           (!task || !shares || !c->token || need_token(task, c->token, error)) &&
           (!task || is_valid_on(c, crew) || add_move(task, access->ledger, piece, crew, error));
}

bool mk_plan_accesses(mk_crew *crew, mk_task_access *accesses, size_t count, mk_task *task, mk_error *error) {
    mk_tasks *tasks = crew->tasks;
    if (!find_pieces(crew, accesses, count, error)) return false;
    for (const mk_task_access *a = accesses; a < accesses + count; a++)
        if (a->needs_data && a->ledger->replica_count && !bring_all(crew_for(crew, a), a, error)) return false;
    for (const mk_task_access *a = accesses; task && a < accesses + count; a++) {
        if (a->mode >= MK_ACCESS_WRITE) continue;
        EACH_PIECE(tasks, a) {
            if (!open_group(piece->cell, a->mode, crew, error)) return false;
        }
    }
    mk_start_listing(tasks);
    for (const mk_task_access *a = accesses; a < accesses + count; a++) {
        EACH_PIECE(tasks, a) {
            if (!list_for_piece(crew_for(crew, a), a, piece, task, error)) return false;
        }
    }
    return true;
}

/* A task that uses a cell in two ways counts as writing it. */
static void enter_cell(cell *c, mk_access_mode mode, const mk_crew *crew, mk_task *task) {
    if (c->before == task) return;
    if (!joins_group(c, mode, crew))
        set_before(c, task);
    else if (!c->count || c->group[c->count - 1] != task)
        c->group[c->count++] = mk_task_retain(task);
}

/* Other updates of the group still follow the move that brought its bytes. */
static void make_only_copy(cell *c, const mk_crew *crew) {
    c->valid = 1U << crew->index;
    clear_arrivals(c);
}

static void merge_written(const mk_task_access *accesses, size_t count) {
    for (const mk_task_access *a = accesses; a < accesses + count; a++)
        if (a->mode >= MK_ACCESS_WRITE && a->end_piece > a->first_piece + 1)
            mk_partition_merge(&a->ledger->partition, &a->box);
}

void mk_enter(mk_crew *crew, const mk_task_access *accesses, size_t count, mk_task *task) {
    for (const mk_task_access *a = accesses; a < accesses + count; a++) {
        hold(a->ledger, task);
        EACH_PIECE(crew->tasks, a) {
            enter_cell(piece->cell, a->mode, crew, task);
            if (a->mode != MK_ACCESS_READ) make_only_copy(piece->cell, crew_for(crew, a));
        }
    }
    merge_written(accesses, count);
}

void mk_claim(mk_crew *crew, const mk_task_access *accesses, size_t count) {
    for (const mk_task_access *a = accesses; a < accesses + count; a++) {
        if (a->mode == MK_ACCESS_READ) continue;
        EACH_PIECE(crew->tasks, a) {
            set_before(piece->cell, NULL);
            make_only_copy(piece->cell, crew);
        }
    }
    merge_written(accesses, count);
}

static void expect(mk_outlook *outlook, const mk_task *task) {
    if (mk_is_past(task)) return;
    outlook->must_wait = true;
    if (task->crew) outlook->wait = MK_MAX(outlook->wait, task->ends_at - task->crew->completed);
}

bool mk_look_ahead(mk_tasks *tasks, mk_task_access *access, mk_outlook *outlook, mk_error *error) {
    locate(access);
    tasks->pieces.count = 0;
    if (!find_pieces_of(tasks, access, false, error)) return false;
    EACH_PIECE(tasks, access) {
        const cell *c = piece->cell;
        expect(outlook, c->before);
        /* The latest is likely to end last. */
        for (size_t i = c->count; i > 0 && c->mode != access->mode; i--) {
            expect(outlook, c->group[i - 1]);
            if (outlook->must_wait) break;
        }
        if (c->count && c->mode == access->mode && c->mode != MK_ACCESS_READ) outlook->group_crew = c->group_crew;
        for (int i = 0; i < tasks->crew_count && access->needs_data; i++)
            if (!(c->valid >> i & 1))
                outlook->missing[i] += mk_box_volume(&piece->box, &access->ledger->partition.grid);
    }
    return true;
}

static void evict(mk_ledger *ledger, mk_crew *crew) {
    mk_tasks *tasks = crew->tasks;
    mk_error error = {0}; /* a replica that cannot go home stays */
    mk_task_access all = access_to_all(ledger);
    size_t failures = tasks->failures.count;
    if (mk_plan_accesses(ledger->home, &all, 1, NULL, &error) && mk_await(tasks, NULL, false) && !ledger->users &&
        tasks->failures.count <= failures && find_pieces(ledger->home, &all, 1, &error)) {
        EACH_PIECE(tasks, &all) {
            piece->cell->valid &= ~(1U << crew->index);
            clear_arrivals(piece->cell);
        }
        mk_storage_release(ledger->replicas[crew->index]);
        ledger->replicas[crew->index] = NULL;
        ledger->replica_count--;
    }
    mk_error_clear(&error);
}

void mk_evict_replicas(mk_crew *crew) {
    for (mk_ledger *ledger = crew->tasks->ledgers; ledger;) {
        mk_storage *storage = mk_storage_retain(ledger->storage);
        const mk_storage *replica = ledger->replicas[crew->index];
        if (replica && replica->references == 1 && !ledger->users) evict(ledger, crew);
        ledger = ledger->next;
        mk_storage_release(storage);
    }
}
