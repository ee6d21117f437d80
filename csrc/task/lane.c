/* A lane takes a run of tasks, sends it to its stream, and waits for the stream. A run is one task, unless the tasks
 * are known to be so brief that the wait would cost more than they do. */
#include "task/lane.h"

#include <math.h>

#include "base/thread.h"

enum { GPU_LANES = 8 };
static const double RUN_SECONDS = 200e-6, GATHERING_SECONDS = 20e-6;

static double brief_seconds(const mk_task *task) {
    bool is_plain = task->kind == MK_TASK_COMMANDS && !task->cause && !task->tokens.count && !task->is_profiled;
    double rate = is_plain ? atomic_load_explicit(&task->pace->seconds_per_item, memory_order_relaxed) : 0;
    return rate > 0 ? rate * task->items : INFINITY;
}

/* Then what follows it must not start until its record has been read. */
static bool makes_checks(const mk_task *task) {
    for (const mk_kept *kept = task->commands; kept; kept = kept->next)
        if (mk_checks_of(kept)) return true;
    return false;
}

/* One that waits only for tasks of this run, since the stream keeps their order. */
static mk_task *successor_in(uint64_t run, const mk_task *task, double seconds_left) {
    const mk_crew *crew = task->crew;
    mk_task *found = NULL;
    for (const struct mk_edge *edge = task->successors; edge; edge = edge->next) {
        mk_task *after = edge->task;
        after->covered = after->run == run ? after->covered + 1 : 1;
        after->run = run;
        if (after->covered == after->waiting && after->crew == crew && brief_seconds(after) <= seconds_left &&
            (!crew->ready.count || after->priority >= crew->ready.items->priority))
            found = after;
    }
    return found;
}

static mk_task *take_run(mk_crew *crew) {
    mk_tasks *tasks = crew->tasks;
    /* An estimate may be wrong, so independent tasks are not hoarded while there are lanes for them. */
    size_t share = crew->ready.count / (2 * (size_t)crew->most_active);
    mk_task *first = mk_take_ready(crew), *last = first;
    uint64_t run = ++tasks->runs;
    double left = RUN_SECONDS - brief_seconds(first);
    for (int length = 1; left > 0 && length < MK_LONGEST_RUN && !makes_checks(last); length++) {
        mk_task *next = successor_in(run, last, left);
        if (next) {
            next->is_taken = true;
            tasks->moving++;
        } else if (share && brief_seconds(crew->ready.items->task) <= left) {
            next = mk_take_ready(crew);
            share--;
        } else {
            break;
        }
        left -= brief_seconds(next);
        last = last->next = next;
    }
    last->next = NULL;
    return first;
}

static void end_run(mk_crew *crew, mk_task *run, mk_task *unstarted) {
    for (mk_task *task = unstarted; task; task = task->next) {
        if (task->is_taken)
            crew->tasks->moving--;
        else
            mk_put_back(task);
        task->is_taken = false;
    }
    for (mk_task *next; run != unstarted; run = next) {
        next = run->next;
        mk_complete(crew->tasks, run, crew);
    }
}

static bool has_work(const mk_crew *crew) {
    return crew->ready.count && crew->active < crew->most_active;
}

/* One idle lane spins for a while, which spares the next submission a system call. After brief tasks it first lets a
 * few gather, since handing them over singly costs more than they do. */
static void rest(mk_crew *crew, bool gathers) {
    mk_tasks *tasks = crew->tasks;
    if (!crew->is_seeking && !crew->ready.count) {
        crew->is_seeking = true;
        pthread_mutex_unlock(&tasks->lock);
        if (gathers) mk_spin_until(&tasks->is_waiting, GATHERING_SECONDS, &tasks->context_core);
        mk_spin_until(&crew->has_ready, MK_WAKING_SECONDS, &tasks->context_core);
        pthread_mutex_lock(&tasks->lock);
        crew->is_seeking = false;
        if (has_work(crew) || tasks->is_stopping) return;
    }
    crew->sleeping++;
    pthread_cond_wait(&crew->wake, &tasks->lock);
    crew->sleeping--;
    crew->is_seeking = false;
}

static void *serve(void *data) {
    mk_lane *lane = data;
    mk_crew *crew = lane->crew;
    mk_tasks *tasks = crew->tasks;
    pthread_mutex_lock(&tasks->lock);
    crew->is_seeking = false;
    for (bool was_brief = false; !tasks->is_stopping;) {
        if (!has_work(crew)) {
            rest(crew, was_brief);
            continue;
        }
        mk_task *run = take_run(crew);
        mk_note_core(&tasks->lane_core);
        was_brief = brief_seconds(run) < GATHERING_SECONDS / 4;
        size_t rivals = (size_t)++crew->active + crew->ready.count;
        int threads = crew->queue->device->compute_units / (int)MK_MIN(rivals, (size_t)crew->most_active);
        mk_wake(crew);
        pthread_mutex_unlock(&tasks->lock);
        mk_task *unstarted = mk_perform(lane, run, MK_MAX(threads, 1));
        pthread_mutex_lock(&tasks->lock);
        crew->active--;
        end_run(crew, run, unstarted);
    }
    pthread_mutex_unlock(&tasks->lock);
    mk_lane_close(lane);
    return NULL;
}

static bool start_lane(mk_crew *crew, mk_error *error) {
    mk_lane *lane = mk_allocate(sizeof *lane, error);
    if (!lane) return false;
    *lane = (mk_lane){crew, .number = crew->lane_count + 1};
    if (!mk_start_thread(&lane->thread, serve, lane)) {
        mk_free(lane);
        return mk_fail(error, "cannot start a thread for tasks");
    }
    crew->lanes[crew->lane_count++] = lane;
    return crew->is_seeking = true;
}

void mk_wake(mk_crew *crew) {
    if (crew->is_seeking || !has_work(crew) || crew->tasks->is_stopping) return;
    if (crew->sleeping) {
        crew->is_seeking = true;
        pthread_cond_signal(&crew->wake);
    } else if (crew->lane_count < crew->most_active) {
        mk_error error = {0}; /* the lanes that there are will do */
        start_lane(crew, &error);
        mk_error_clear(&error);
    }
}

MK_COLD static mk_crew *new_crew(mk_tasks *tasks, mk_queue *queue, mk_error *error) {
    if (tasks->crew_count == MK_MOST_DEVICES) {
        mk_fail(error, "tasks may use %d devices at most", MK_MOST_DEVICES);
        return NULL;
    }
    mk_crew *crew = mk_allocate(sizeof *crew, error);
    if (!crew) return NULL;
    const mk_device *device = queue->device;
    int lanes = device->target.is_cpu ? MK_MAX(2, MK_MIN(device->compute_units, MK_MOST_LANES)) : GPU_LANES;
    *crew = (mk_crew){tasks, queue, tasks->crew_count, .most_active = lanes, .wake = PTHREAD_COND_INITIALIZER};
    pthread_mutex_lock(&tasks->lock);
    bool has_started = start_lane(crew, error);
    pthread_mutex_unlock(&tasks->lock);
    if (has_started) return tasks->crews[tasks->crew_count++] = crew;
    mk_free(crew);
    return NULL;
}

mk_crew *mk_crew_of(mk_tasks *tasks, mk_queue *queue, mk_error *error) {
    for (int i = 0; i < tasks->crew_count; i++)
        if (tasks->crews[i]->queue == queue) return tasks->crews[i];
    return new_crew(tasks, queue, error);
}

int mk_set_queue_count(mk_tasks *tasks, mk_queue *queue, int64_t count, mk_error *error) {
    if (count < 0 || count > MK_MOST_LANES) return mk_fail(error, "a device has 1 to %d queues", MK_MOST_LANES);
    mk_crew *crew = mk_crew_of(tasks, queue, error);
    if (!crew) return 0;
    pthread_mutex_lock(&tasks->lock);
    int before = crew->most_active;
    if (count) crew->most_active = (int)count;
    mk_wake(crew);
    pthread_mutex_unlock(&tasks->lock);
    return before;
}

void mk_stop_lanes(mk_tasks *tasks) {
    pthread_mutex_lock(&tasks->lock);
    tasks->is_stopping = true;
    for (int i = 0; i < tasks->crew_count; i++) pthread_cond_broadcast(&tasks->crews[i]->wake);
    pthread_mutex_unlock(&tasks->lock);
    for (int i = 0; i < tasks->crew_count; i++) {
        for (int k = 0; k < tasks->crews[i]->lane_count; k++) {
            pthread_join(tasks->crews[i]->lanes[k]->thread, NULL);
            mk_free(tasks->crews[i]->lanes[k]);
        }
    }
}
