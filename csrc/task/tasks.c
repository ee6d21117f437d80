/* Submitting a task. Its kernel is launched at once, into a capture, so a lane has only commands to send. */
#include "fuse/assign.h"
#include "task/order.h"

mk_tasks *mk_tasks_of(mk_context *context, mk_error *error) {
    if (context->tasks) return context->tasks;
    mk_tasks *tasks = mk_allocate(sizeof *tasks, error);
    if (!tasks) return NULL;
    tasks->context = context;
    tasks->lock = (pthread_mutex_t)PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
    tasks->progress = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    tasks->host.tasks = tasks;
    context->task_hooks = &mk_hooks_for_tasks;
    return context->tasks = tasks;
}

void mk_tasks_stop(mk_context *context) {
    mk_tasks *tasks = context->tasks;
    if (!tasks) return;
    mk_stop_lanes(tasks);
    mk_cancel_all(tasks);
    while (tasks->ledgers) mk_ledger_free(tasks->ledgers);
    mk_task_release(tasks->checkpoint);
    for (int i = 0; i < tasks->crew_count; i++) {
        mk_task_release(tasks->crews[i]->fence);
        mk_free(tasks->crews[i]->ready.items);
        mk_free(tasks->crews[i]);
    }
    void *const lists[] = {tasks->host.ready.items, (void *)tasks->before.items, (void *)tasks->failures.items,
                           tasks->pieces.items,     tasks->accesses.items,       tasks->views.items,
                           tasks->arguments.items};
    for (size_t i = 0; i < MK_COUNT(lists); i++) mk_free(lists[i]);
    mk_free(tasks);
    context->tasks = NULL;
}

static bool list_fences(mk_tasks *tasks, const mk_task *task, mk_error *error) {
    for (const mk_kept *kept = task->commands; kept; kept = kept->next) {
        for (size_t i = 0; i < kept->command.region_count; i++) {
            const mk_storage *storage = kept->command.regions[i].storage;
            if (!storage->is_fault_record && !mk_list_fence(tasks, storage, error)) return false;
        }
    }
    return true;
}

bool mk_add_task(mk_task *task, mk_crew *crew, mk_task_access *accesses, size_t count, mk_error *error) {
    mk_tasks *tasks = crew->tasks;
    if (!mk_plan_accesses(crew, accesses, count, task, error) || !list_fences(tasks, task, error) ||
        !mk_prepare_link(tasks, task, error))
        return false;
    for (const mk_kept *kept = task->commands; kept; kept = kept->next)
        tasks->context->stats.launches += mk_is_launch(&kept->command);
    mk_link(tasks, task);
    mk_enter(crew, accesses, count, task);
    return true;
}

/* It may submit commands, and so make and drop ledgers. */
static bool announce(const mk_task_request *request, mk_error *error) {
    for (size_t i = 0; i < request->access_count; i++)
        if (!mk_announce(&request->accesses[i].region, error)) return false;
    return true;
}

/* Returns how many are left. */
static size_t drop_empty(const mk_task_request *request) {
    size_t count = 0;
    for (size_t i = 0; i < request->access_count; i++) {
        if (!request->accesses[i].region.size) continue;
        if (count != i) request->accesses[count] = request->accesses[i];
        count++;
    }
    return count;
}

typedef struct {
    mk_capture capture;
    mk_kept **end;
} collector;

static bool collect(mk_capture *capture, mk_queue *queue, const mk_command *command, mk_error *error) {
    collector *own = (collector *)capture;
    if (!(*own->end = mk_keep(queue, command, error))) return false;
    own->end = &(*own->end)->next;
    return true;
}

/* Each has a reference to its storage, so that making room for one replica does not evict another. */
static bool push_view_on(mk_crew *crew, const mk_array *array, mk_error *error) {
    mk_array view = *array;
    mk_task_access access = mk_access_to(array, MK_ACCESS_READ);
    if (!access.region.size)
        view.storage = mk_storage_new(crew->queue, 0, error);
    else if (!mk_open_ledger(crew->tasks, &access, error) || !(view.storage = mk_copy_on(access.ledger, crew, error)))
        return false;
    else
        mk_storage_retain(view.storage);
    if (view.storage && MK_PUSH(&crew->tasks->views, error, view)) return true;
    mk_storage_release(view.storage);
    return false;
}

static bool is_elsewhere(const mk_kernel *kernel, const mk_argument *arguments, size_t i, const mk_crew *crew) {
    return mk_takes_array(&kernel->parameters[i]) && arguments[i].array->storage->queue != crew->queue;
}

/* The arguments, with replicas for the arrays of other devices. */
static const mk_argument *arguments_on(mk_crew *crew, const mk_kernel *kernel, const mk_argument *arguments,
                                       mk_error *error) {
    mk_tasks *tasks = crew->tasks;
    for (size_t i = 0; i < kernel->parameter_count; i++)
        if (is_elsewhere(kernel, arguments, i, crew) && !push_view_on(crew, arguments[i].array, error)) return NULL;
    if (!tasks->views.count) return arguments;
    tasks->arguments.count = 0;
    for (size_t i = 0, next = 0; i < kernel->parameter_count; i++) {
        mk_argument own = arguments[i];
        if (is_elsewhere(kernel, arguments, i, crew)) own.array = &tasks->views.items[next++];
        if (!MK_PUSH(&tasks->arguments, error, own)) return NULL;
    }
    return tasks->arguments.items;
}

static bool capture_launch(mk_task *task, mk_kernel *kernel, const mk_space *space, const mk_argument *arguments,
                           bool learns, mk_error *error) {
    mk_context *context = task->crew->tasks->context;
    collector own = {{.take = collect, .is_prepared = true, .compiles_later = !learns}, &task->commands};
    kernel->is_repeat = false;
    kernel->last.queue = NULL;
    mk_swap_capture(context, &own.capture);
    mk_queue *queue = task->crew->queue;
    bool ok = learns ? mk_launch_learning(kernel, queue, space, arguments, &task->trial, error)
                     : kernel->launch(kernel, queue, space, arguments, error);
    task->is_timed |= task->trial.lesson != NULL;
    mk_swap_capture(context, NULL);
    return ok;
}

static mk_task *start_task(mk_tasks *tasks, mk_task_kind kind, mk_crew *crew, const mk_task_request *request,
                           mk_error *error) {
    mk_task *task = mk_task_new(tasks, kind, crew, request->access_count, error);
    if (!task) return NULL;
    task->where = request->where;
    task->is_timed |= request->is_timed;
    return task;
}

mk_task *mk_end_submission(mk_tasks *tasks, mk_task *task, bool ok) {
    tasks->priority = 0;
    if (ok) return task;
    mk_task_release(task);
    return NULL;
}

mk_task *mk_submit_whole(mk_tasks *tasks, const mk_task_request *request, const mk_choice *choice, mk_kernel *kernel,
                         const mk_space *space, const mk_argument *arguments, mk_error *error) {
    enum { REAPING_PERIOD = 16 };
    if (++tasks->submissions % REAPING_PERIOD == 0) mk_reap(tasks);
    mk_crew *crew = mk_crew_of(tasks, choice->queue, error);
    if (!crew) return NULL;
    tasks->priority = request->priority;
    mk_task *task = start_task(tasks, MK_TASK_COMMANDS, crew, request, error);
    bool ok = task && announce(request, error);
    if (ok && kernel->parameter_count) ok = (arguments = arguments_on(crew, kernel, arguments, error));
    ok = ok && capture_launch(task, kernel, space, arguments, request->learns, error);
    /* A launch of nothing overwrites nothing. */
    size_t count = ok && task->commands ? drop_empty(request) : 0, weight = MK_TASK_WEIGHT;
    for (mk_task_access *access = request->accesses; ok && access < request->accesses + count; access++) {
        mk_storage *copy = mk_open_ledger(tasks, access, error) ? mk_copy_on(access->ledger, crew, error) : NULL;
        /* One that is only listed needs its replica kept as well. */
        ok = copy && (copy == access->region.storage || push_view_on(crew, access->view, error));
        if (ok && !access->ledger->users) weight += copy->size;
    }
    if (ok) mk_set_pace(tasks, task, choice->kind, mk_items_in(space));
    if (ok) task->cost += choice->delay;
    ok = ok && mk_add_task(task, crew, request->accesses, count, error);
    while (tasks->views.count) mk_storage_release(tasks->views.items[--tasks->views.count].storage);
    if (ok) mk_throttle(tasks, task, weight, true);
    return mk_end_submission(tasks, task, ok);
}

mk_task *mk_submit_task(mk_tasks *tasks, const mk_task_request *request, const mk_choice *choice, mk_kernel *kernel,
                        const mk_space *space, const mk_argument *arguments, mk_error *error) {
    bool has_chunk = false;
    for (size_t i = 0; i < request->access_count; i++)
        has_chunk |= mk_goes_as_chunk(&request->accesses[i], choice->queue);
    return (has_chunk ? mk_submit_in_chunks : mk_submit_whole)(tasks, request, choice, kernel, space, arguments, error);
}

static bool add_host_task(mk_tasks *tasks, mk_task *task, mk_array *const *copies, size_t count, mk_error *error) {
    tasks->accesses.count = 0;
    for (size_t i = 0; i < count; i++) {
        mk_task_access access = mk_access_to(copies[i], MK_ACCESS_WRITE);
        if (access.region.size && !(mk_open_ledger(tasks, &access, error) && MK_PUSH(&tasks->accesses, error, access)))
            return false;
    }
    return mk_add_task(task, &tasks->host, tasks->accesses.items, tasks->accesses.count, error);
}

mk_task *mk_submit_host_task(mk_tasks *tasks, const mk_task_request *request, mk_host_call call,
                             mk_array *const *copies, mk_error *error) {
    tasks->priority = request->priority;
    mk_task *task = start_task(tasks, MK_TASK_HOST, &tasks->host, request, error);
    if (!task) {
        call.forget(call.data, call.number);
        return mk_end_submission(tasks, NULL, false);
    }
    task->host = call;
    /* Or each host task that waits for one of its own would run the next inside that wait. */
    if (tasks->running_hosts) task->priority = INT64_MAX;
    bool ok = true;
    enum { CALL_WEIGHT = 4 * MK_TASK_WEIGHT, COPY_WEIGHT = 8 * MK_TASK_WEIGHT };
    size_t weight = CALL_WEIGHT;
    for (size_t i = 0; i < request->access_count && ok; i++) {
        const mk_array *view = request->accesses[i].view;
        ok = mk_array_copy(copies[i], view, view->storage->queue, error);
        weight += ok ? copies[i]->storage->size + COPY_WEIGHT : 0;
    }
    ok = ok && add_host_task(tasks, task, copies, request->access_count, error);
    for (size_t i = 0; i < request->access_count && ok; i++)
        if (request->accesses[i].mode != MK_ACCESS_READ)
            ok = mk_array_assign(request->accesses[i].view, copies[i], error);
    task = mk_end_submission(tasks, task, ok);
    if (task) mk_throttle(tasks, task, weight, false);
    return task;
}
