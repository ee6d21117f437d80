/* The context's thread waits for tasks, and meanwhile runs those of the host. */
#include "runtime/interrupt.h"
#include "runtime/window.h"
#include "task/ledger.h"

enum { HELD_BYTES = 128 << 20 };
static const double GLANCE_SECONDS = 0.05;

/* The work that the call left on its copies must end before the tasks that were waiting for them start. */
static bool settle_copy(mk_storage *storage, mk_error *error) {
    mk_queue *queue = storage->queue;
    bool ok = mk_settle(&(mk_region){storage, 0, storage->size, true, true}, NULL, error) &&
              (storage->last_command <= queue->finished || mk_queue_wait(queue, error));
    if (storage->ledger) mk_ledger_detach(storage);
    return ok;
}

/* During the call its copies are ordinary arrays, with no ledger. */
static void call_host(mk_tasks *tasks, mk_task *task) {
    for (size_t i = 0; i < task->ledger_count; i++) task->ledgers[i]->storage->ledger = NULL;
    int64_t priority = tasks->priority;
    tasks->priority = 0;
    tasks->running_hosts++;
    task->began = mk_now();
    task->host.run(task->host.data, task->host.number, &task->error);
    task->seconds = mk_now() - task->began;
    mk_windows_clear(tasks->context, &task->error);
    for (size_t i = 0; i < task->ledger_count; i++) {
        mk_error error = {0};
        if (!settle_copy(task->ledgers[i]->storage, &error)) mk_fail(&task->error, "%s", mk_error_message(&error));
        mk_error_clear(&error);
        task->ledgers[i]->storage->ledger = task->ledgers[i];
    }
    tasks->running_hosts--;
    tasks->priority = priority;
}

/* The lock is held on entry and on return. */
static void run_host_task(mk_tasks *tasks) {
    mk_task *task = mk_take_ready(&tasks->host);
    pthread_mutex_unlock(&tasks->lock);
    if (!task->cause) call_host(tasks, task);
    mk_reap(tasks);
    pthread_mutex_lock(&tasks->lock);
    mk_complete(tasks, task, NULL);
}

/* A signal's handler cannot wake it, so with `glances` it returns now and then. */
static void sleep_until_news(mk_tasks *tasks, mk_task *task, bool glances) {
    tasks->awaited = task;
    tasks->is_waiting = true;
    tasks->has_news = false;
    pthread_mutex_unlock(&tasks->lock);
    mk_note_core(&tasks->context_core);
    mk_spin_until(&tasks->has_news, MK_WAKING_SECONDS, &tasks->lane_core);
    pthread_mutex_lock(&tasks->lock);
    if (glances && !tasks->has_news) {
        double end = mk_now() + GLANCE_SECONDS;
        pthread_cond_clockwait(&tasks->progress, &tasks->lock, CLOCK_MONOTONIC,
                               &(struct timespec){(time_t)end, (long)((end - (double)(time_t)end) * 1e9)});
    }
    while (!glances && !tasks->has_news) pthread_cond_wait(&tasks->progress, &tasks->lock);
    tasks->is_waiting = false;
    tasks->awaited = NULL;
}

/* With an error to fill, it can be interrupted. */
static bool await(mk_tasks *tasks, mk_task *task, bool runs_hosts, mk_error *error) {
    bool may_stop = error && tasks->context->interruption;
    pthread_mutex_lock(&tasks->lock);
    while ((!task || !task->is_done) && (!may_stop || mk_check_interruption(tasks->context, error))) {
        if (runs_hosts && tasks->host.ready.count)
            run_host_task(tasks);
        else if (tasks->moving)
            sleep_until_news(tasks, task, may_stop);
        else
            break;
    }
    pthread_mutex_unlock(&tasks->lock);
    mk_reap(tasks);
    return !task || task->is_done;
}

bool mk_await(mk_tasks *tasks, mk_task *task, bool runs_hosts) {
    return await(tasks, task, runs_hosts, NULL);
}

static void mark_reported(mk_tasks *tasks, mk_task *failed) {
    if (failed->reported_at) return;
    pthread_mutex_lock(&tasks->lock);
    failed->reported_at = ++tasks->serial;
    pthread_mutex_unlock(&tasks->lock);
    tasks->unreported--;
}

static void name_task(const mk_task *task, const char *words, mk_error *error) {
    if (task->where.file)
        mk_error_prefix(error, "the task submitted at %s:%d %s", task->where.file, task->where.line, words);
    else
        mk_error_prefix(error, "a task %s", words);
}

bool mk_report(mk_tasks *tasks, const mk_task *task, mk_error *error) {
    mk_task *cause = task->cause;
    if (!cause) return true;
    mark_reported(tasks, cause);
    mk_fail(error, "%s", mk_error_message(&cause->error));
    name_task(cause, "failed: ", error);
    if (cause != task && task->where.file) name_task(task, "did not run, since ", error);
    return false;
}

/* A host task that waits for everything cannot mean itself or what follows it, and others' failures are not its own. */
bool mk_finish_tasks(mk_context *context, bool reports, mk_error *error) {
    mk_tasks *tasks = context->tasks;
    await(tasks, NULL, !tasks->running_hosts, error);
    if (error->status) return false;
    if (!reports || tasks->running_hosts || !tasks->unreported) return true;
    mk_task *first = NULL;
    size_t others = tasks->unreported - 1;
    for (size_t i = 0; i < tasks->failures.count; i++) {
        mk_task *failed = tasks->failures.items[i];
        if (!failed->reported_at && (!first || failed->serial < first->serial)) first = failed;
        mark_reported(tasks, failed);
    }
    if (first) mk_report(tasks, first, error);
    return others && mk_error_prefix(error, "%zu tasks failed; first, ", others + 1);
}

/* Whether much memory is taken by waiting tasks, and by arrays that only they still have. */
static bool is_crowded(mk_tasks *tasks) {
    mk_reap(tasks);
    size_t bytes = tasks->unreaped * MK_TASK_WEIGHT;
    for (const mk_ledger *ledger = tasks->ledgers; ledger; ledger = ledger->next)
        if (ledger->users && ledger->storage->references == ledger->storage->pins) bytes += ledger->storage->size;
    return bytes >= HELD_BYTES;
}

void mk_throttle(mk_tasks *tasks, mk_task *task, size_t weight, bool only_if_crowded) {
    if ((tasks->weight += weight) < HELD_BYTES) return;
    mk_task *earlier = tasks->checkpoint;
    bool runs_hosts = task->kind == MK_TASK_HOST && !tasks->running_hosts;
    tasks->checkpoint = mk_task_retain(task);
    tasks->weight = 0;
    if (earlier && (runs_hosts || !earlier->follows_host) && (!only_if_crowded || is_crowded(tasks)))
        mk_await(tasks, earlier, runs_hosts);
    mk_task_release(earlier);
}

/* A host task may close the task's handle, here and below. */
bool mk_task_poll(mk_tasks *tasks, mk_task *task) {
    mk_task_retain(task);
    if (tasks->host.unreaped && !tasks->context->capture && !tasks->running_hosts) {
        pthread_mutex_lock(&tasks->lock);
        for (size_t count = tasks->host.ready.count; count && tasks->host.ready.count && !task->is_done; count--)
            run_host_task(tasks);
        pthread_mutex_unlock(&tasks->lock);
    }
    bool is_done = task->is_done;
    mk_reap(tasks);
    mk_task_release(task);
    return is_done;
}

bool mk_wait_for_end(mk_tasks *tasks, mk_task *task, mk_error *error) {
    return mk_refuse_in_capture(tasks->context, "waiting", error) &&
           (await(tasks, task, task->follows_host, error) ||
            mk_fail(error, "a host task cannot wait for what comes after it: pass it the array as an argument"));
}

bool mk_task_wait(mk_tasks *tasks, mk_task *task, mk_error *error) {
    bool ok = mk_wait_for_end(tasks, mk_task_retain(task), error) && mk_report(tasks, task, error);
    mk_task_release(task);
    return ok;
}

void mk_run_host_tasks(mk_context *context) {
    mk_tasks *tasks = context->tasks;
    if (!tasks || !tasks->host.unreaped || tasks->running_hosts || context->capture) return;
    mk_await(tasks, NULL, true);
}

double mk_task_seconds(const mk_task *task) {
    return task->seconds;
}

mk_queue *mk_task_queue(const mk_task *task) {
    return task->crew->queue;
}
