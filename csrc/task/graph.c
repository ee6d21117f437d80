#include "task/graph.h"

#include <string.h>

#include "runtime/backend.h"
#include "runtime/profile.h"
#include "task/ledger.h"

mk_task *mk_task_new(mk_tasks *tasks, mk_task_kind kind, mk_crew *crew, size_t most_ledgers, mk_error *error) {
    mk_task *task = mk_reallocate(NULL, sizeof *task + most_ledgers * sizeof(mk_ledger *), error);
    if (!task) return NULL;
    memset(task, 0, sizeof *task);
    task->references = 1;
    task->kind = kind;
    task->crew = crew;
    task->priority = tasks->priority;
    task->is_timed = task->is_profiled = tasks->context->profile;
    task->edges = task->few_edges;
    return task;
}

void mk_token_release(mk_token *token) {
    if (token && !--token->references) mk_free(token);
}

/* All that it needs only in order to run. */
static void empty(mk_task *task) {
    if (task->trial.lesson) mk_end_trial(task->trial, task->began > 0 && !task->cause ? task->seconds : -1);
    mk_kept_free(task->commands);
    for (mk_move *next; task->moves; task->moves = next) {
        next = task->moves->next;
        mk_free(task->moves);
    }
    if (task->mark && task->crew) task->crew->queue->device->backend->free_mark(task->crew->queue->stream, task->mark);
    if (task->host.forget) task->host.forget(task->host.data, task->host.number);
    if (task->edges != task->few_edges) mk_free(task->edges);
    if (task->tokens.items) {
        while (task->tokens.count) mk_token_release(task->tokens.items[--task->tokens.count]);
        mk_free((void *)task->tokens.items);
        task->tokens = (mk_tokens){0};
    }
    task->commands = NULL;
    task->mark = NULL;
    task->host.forget = NULL;
    task->edges = task->few_edges;
    while (task->ledger_count) mk_ledger_let_go(task->ledgers[--task->ledger_count], task->cause);
}

void mk_task_release(mk_task *task) {
    if (!task || --task->references) return;
    if (!task->is_done) empty(task); /* it was never linked */
    if (task->cause != task) mk_task_release(task->cause);
    if (task->error.status) mk_error_clear(&task->error);
    mk_free(task);
}

static bool goes_first(const struct mk_ready *a, const struct mk_ready *b) {
    return a->priority != b->priority ? a->priority > b->priority : a->serial < b->serial;
}

void mk_put_back(mk_task *task) {
    mk_crew *crew = task->crew;
    struct mk_ready own = {task->priority, task->serial, task}, *heap = crew->ready.items;
    size_t place = crew->ready.count++;
    for (; place && goes_first(&own, &heap[(place - 1) / 2]); place = (place - 1) / 2)
        heap[place] = heap[(place - 1) / 2];
    heap[place] = own;
    if (crew->ready.count == 1) atomic_store_explicit(&crew->has_ready, true, memory_order_relaxed);
}

mk_task *mk_take_ready(mk_crew *crew) {
    struct mk_ready *heap = crew->ready.items, last = heap[--crew->ready.count];
    mk_task *first = heap->task;
    size_t place = 0;
    for (size_t child; (child = 2 * place + 1) < crew->ready.count; place = child) {
        child += child + 1 < crew->ready.count && goes_first(&heap[child + 1], &heap[child]);
        if (!goes_first(&heap[child], &last)) break;
        heap[place] = heap[child];
    }
    heap[place] = last;
    if (!crew->ready.count) atomic_store_explicit(&crew->has_ready, false, memory_order_relaxed);
    return first;
}

static void tell_waiter(mk_tasks *tasks) {
    if (!atomic_load_explicit(&tasks->is_waiting, memory_order_relaxed)) return;
    tasks->has_news = true;
    pthread_cond_signal(&tasks->progress);
}

/* All of them or none, so that no two tasks wait for each other. */
static bool take_tokens(mk_task *task) {
    for (size_t i = 0; i < task->tokens.count; i++) {
        mk_token *token = task->tokens.items[i];
        if (!token->is_held) continue;
        task->next = NULL;
        token->last_parked = *(token->first_parked ? &token->last_parked->next : &token->first_parked) = task;
        return false;
    }
    for (size_t i = 0; i < task->tokens.count; i++) task->tokens.items[i]->is_held = true;
    return true;
}

static void make_ready(mk_tasks *tasks, mk_task *task, const mk_crew *own) {
    if (!take_tokens(task)) return;
    mk_put_back(task);
    if (task->kind == MK_TASK_HOST) {
        tell_waiter(tasks);
        return;
    }
    tasks->moving++;
    if (task->crew != own) mk_wake(task->crew);
}

static void give_tokens_back(mk_tasks *tasks, const mk_task *task, const mk_crew *own) {
    for (size_t i = 0; i < task->tokens.count; i++) task->tokens.items[i]->is_held = false;
    for (size_t i = 0; i < task->tokens.count; i++) {
        for (mk_token *token = task->tokens.items[i]; !token->is_held && token->first_parked;) {
            mk_task *parked = token->first_parked;
            token->first_parked = parked->next;
            make_ready(tasks, parked, own);
        }
    }
}

/* Of several causes it takes the first, whichever ends first. */
static void pass_failure(mk_task *cause, mk_task *to) {
    if (cause && (!cause->reported_at || to->serial < cause->reported_at) &&
        (!to->cause || cause->serial < to->cause->serial))
        to->cause = cause;
}

void mk_complete(mk_tasks *tasks, mk_task *task, const mk_crew *own) {
    bool was_moving = task->crew && task->crew->queue;
    give_tokens_back(tasks, task, own);
    for (task->next = NULL; task;) { /* with the joins that it ends */
        mk_task *ended = task;
        task = task->next;
        if (ended->error.status) ended->cause = ended;
        for (const struct mk_edge *edge = ended->successors; edge; edge = edge->next) {
            mk_task *after = edge->task;
            pass_failure(ended->cause, after);
            if (--after->waiting || after->is_taken) continue;
            if (after->kind != MK_TASK_JOIN) {
                make_ready(tasks, after, own);
            } else {
                after->next = task;
                task = after;
            }
        }
        ended->next = tasks->finished;
        tasks->finished = ended;
        atomic_store_explicit(&ended->is_done, true, memory_order_release);
        if (ended == tasks->awaited) tell_waiter(tasks);
    }
    if (was_moving && !--tasks->moving) tell_waiter(tasks);
}

bool mk_prepare_link(mk_tasks *tasks, mk_task *task, mk_error *error) {
    mk_crew *crew = task->crew;
    if (tasks->before.count > MK_FEW_EDGES) {
        struct mk_edge *edges = mk_reallocate(NULL, tasks->before.count * sizeof *edges, error);
        if (!edges) return false;
        task->edges = edges;
    }
    /* A failure is listed when its task is reaped, which cannot fail. */
    if (tasks->failures.capacity <= tasks->failures.count + tasks->unreaped &&
        !mk_list_grow((void *)&tasks->failures.items, &tasks->failures.capacity, sizeof(mk_task *), error))
        return false;
    if (!crew || crew->unreaped < crew->ready.capacity) return true;
    pthread_mutex_lock(&tasks->lock);
    bool ok = mk_list_grow(&crew->ready.items, &crew->ready.capacity, sizeof *crew->ready.items, error);
    pthread_mutex_unlock(&tasks->lock);
    return ok;
}

void mk_link(mk_tasks *tasks, mk_task *task) {
    mk_crew *crew = task->crew;
    mk_task_retain(task)->serial = ++tasks->serial;
    task->follows_host = task->kind == MK_TASK_HOST;
    tasks->unreaped++;
    mk_note_core(&tasks->context_core);
    if (crew) {
        crew->unreaped++;
        task->ends_at = crew->planned += task->cost;
    }
    pthread_mutex_lock(&tasks->lock);
    for (size_t i = 0; i < tasks->before.count; i++) {
        mk_task *before = tasks->before.items[i];
        if (before->is_done) {
            pass_failure(before->cause, task);
            continue;
        }
        struct mk_edge *edge = &task->edges[task->waiting++];
        *edge = (struct mk_edge){task, before->successors};
        before->successors = edge;
        task->follows_host |= before->follows_host;
    }
    if (!task->waiting && crew) make_ready(tasks, task, NULL);
    if (!task->waiting && !crew) mk_complete(tasks, task, NULL);
    pthread_mutex_unlock(&tasks->lock);
}

mk_task *mk_join(mk_tasks *tasks, mk_error *error) {
    if (tasks->before.count == 1) return mk_task_retain(*tasks->before.items);
    mk_task *join = mk_task_new(tasks, MK_TASK_JOIN, NULL, 0, error);
    if (!join || !mk_prepare_link(tasks, join, error)) {
        mk_task_release(join);
        return NULL;
    }
    mk_link(tasks, join);
    return join;
}

/* A profile that has no room for a task does without it. */
static void add_sample(mk_profile *profile, const mk_task *task) {
    mk_sample sample = {"Lua function", "host", .bytes = 0};
    if (task->kind == MK_TASK_MOVE)
        sample = (mk_sample){task->moves->to->queue == task->crew->queue ? "move in" : "move out", "transfer",
                             .bytes = (size_t)mk_box_volume(&task->moves->box, &task->moves->grid)};
    const mk_kept *named = task->commands;
    while (named && named->next && !mk_is_launch(&named->command)) named = named->next;
    if (named) sample = mk_sample_of(&named->command);
    if (!named && task->kind != MK_TASK_MOVE && task->kind != MK_TASK_HOST) return;
    sample.queue = task->crew->queue;
    sample.lane = task->lane;
    sample.start = task->began - profile->began;
    sample.seconds = task->seconds;
    mk_error ignored = {0};
    mk_profile_add(profile, sample, &ignored);
    mk_error_clear(&ignored);
}

static void reap_one(mk_tasks *tasks, mk_task *task) {
    if (task->is_profiled && task->began > 0 && tasks->context->profile) add_sample(tasks->context->profile, task);
    if (task->cause) mk_task_retain(task->cause);
    if (task->cause == task) {
        tasks->failures.items[tasks->failures.count++] = task;
        tasks->unreported += !task->reported_at;
    }
    mk_crew *crew = task->crew;
    if (crew) crew->completed = --crew->unreaped ? crew->completed + task->cost : crew->planned;
    tasks->unreaped--;
    empty(task);
    mk_task_release(task);
}

void mk_reap(mk_tasks *tasks) {
    if (tasks->unreaped) {
        pthread_mutex_lock(&tasks->lock);
        mk_task *task = tasks->finished;
        tasks->finished = NULL;
        pthread_mutex_unlock(&tasks->lock);
        for (mk_task *next; task; task = next) {
            next = task->next;
            reap_one(tasks, task);
        }
    }
    while (!tasks->unreaped && !tasks->unreported && tasks->failures.count)
        mk_task_release(tasks->failures.items[--tasks->failures.count]);
}

void mk_cancel_all(mk_tasks *tasks) {
    for (bool has_found = true; has_found;) {
        has_found = false;
        for (int i = 0; i <= tasks->crew_count; i++) {
            mk_crew *crew = i ? tasks->crews[i - 1] : &tasks->host;
            for (; crew->ready.count; has_found = true) mk_complete(tasks, mk_take_ready(crew), NULL);
        }
    }
    mk_reap(tasks);
    while (tasks->failures.count) mk_task_release(tasks->failures.items[--tasks->failures.count]);
}
