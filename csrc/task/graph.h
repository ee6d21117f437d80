/* The graph of tasks, and the crews of threads that run them.
 *
 * The context's thread makes each task, links it after those that it must follow, and frees it. A task whose
 * predecessors have ended is ready, and one of its crew's lanes takes it: a thread with a stream of its own. One lock
 * guards the edges and the ready lists. Reference counts, storages and ledgers belong to the context's thread alone. */
#ifndef MK_TASK_GRAPH_H
#define MK_TASK_GRAPH_H

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "runtime/kept.h"
#include "runtime/learn.h"
#include "task/partition.h"
#include "task/tasks.h"

enum { MK_FEW_EDGES = 3, MK_MOST_LANES = 64, MK_LONGEST_RUN = 256 };
enum { MK_TASK_WEIGHT = 512 }; /* about the bytes of a task that waits */

/* A box that goes from one copy of a storage to another. */
typedef struct mk_move {
    struct mk_move *next;
    mk_storage *to, *from; /* a ledger keeps them */
    mk_grid grid;
    mk_box box;
} mk_move;

/* What commutative tasks take turns to hold. */
typedef struct {
    size_t references;
    bool is_held;
    mk_task *first_parked, *last_parked;
} mk_token;
typedef MK_LIST(mk_token *) mk_tokens;

/* What a kind of task has been seen to take on a crew. */
typedef struct {
    const void *kind;
    const struct mk_crew *crew;
    _Atomic double seconds_per_item; /* 0 if that is not known */
} mk_pace;

typedef enum {
    MK_TASK_COMMANDS, /* its `moves` restore what it was to overwrite, if it fails or is left out */
    MK_TASK_MOVE,     /* runs even after a failure, which it passes on */
    MK_TASK_FENCE,    /* ends when the queue's own stream has passed `mark` */
    MK_TASK_JOIN,     /* does nothing, and has no crew */
    MK_TASK_HOST,
} mk_task_kind;

struct mk_task {
    size_t references;
    mk_task_kind kind;
    bool is_timed, is_profiled;
    bool follows_host; /* it may be waiting for a host task */
    atomic_bool is_done;
    bool is_taken; /* by a lane, ahead of being ready */
    struct mk_crew *crew;
    int64_t priority;
    uint64_t serial, listed; /* `listed`: the last list of predecessors that had it */

    size_t waiting; /* for this many predecessors */
    size_t covered; /* and this many of them are in `run` */
    uint64_t run;
    struct mk_edge {
        mk_task *task;
        struct mk_edge *next;
    } * successors, *edges, few_edges[MK_FEW_EDGES];
    mk_task *next; /* in a run, at a token, or among the finished */
    mk_tokens tokens;

    mk_kept *commands;
    mk_move *moves;
    void *mark;
    mk_host_call host;

    mk_trial trial;
    mk_pace *pace;
    double items, cost, ends_at; /* the last is its crew's `planned` after it */
    double began, seconds;
    int lane;

    mk_location where;
    mk_error error;
    mk_task *cause;       /* the task that failed, which may be itself; or NULL */
    uint64_t reported_at; /* tasks from this serial on take no notice of its failure; 0 until it is reported */

    size_t ledger_count;
    struct mk_ledger *ledgers[]; /* it keeps their storages alive until it is reaped */
};

/* The tasks of one device, or with no queue those of the host. */
typedef struct mk_crew {
    mk_tasks *tasks;
    mk_queue *queue;
    int index;

    MK_LIST(struct mk_ready {
        int64_t priority;
        uint64_t serial;
        mk_task *task;
    })
    ready; /* a heap, with room for all that are unreaped */
    atomic_bool has_ready;
    int most_active, active, sleeping, lane_count;
    bool is_seeking; /* a lane is spinning, waking or starting, so no other need be woken */
    pthread_cond_t wake;
    struct mk_lane *lanes[MK_MOST_LANES];

    size_t unreaped;           /* from here on, the context's thread's */
    double planned, completed; /* the tasks' costs so far */
    mk_task *fence;
    uint64_t fenced; /* the queue's commands before that fence */
} mk_crew;

typedef MK_LIST(mk_task *) mk_task_list;

struct mk_tasks {
    mk_context *context;
    pthread_mutex_t lock;
    pthread_cond_t progress;
    size_t moving; /* the devices' tasks that are ready or running */
    mk_task *finished, *awaited;
    atomic_bool has_news; /* for a thread that waits */
    atomic_bool is_waiting;
    atomic_int context_core, lane_core; /* where the context's thread and a lane last ran */
    bool is_stopping;
    uint64_t runs;
    mk_crew host, *crews[MK_MOST_DEVICES];
    int crew_count;

    uint64_t serial, listing, submissions; /* from here on, the context's thread's */
    size_t unreaped, unreported;
    int running_hosts;
    mk_task_list before;   /* the predecessors of the next task to be linked */
    mk_task_list failures; /* kept while any task may name one as its cause */
    struct mk_ledger *ledgers;
    mk_pieces pieces;
    MK_LIST(mk_task_access) accesses;
    MK_LIST(mk_array) views;
    MK_LIST(mk_argument) arguments;
    mk_task *checkpoint; /* see mk_throttle */
    size_t weight;
    int64_t priority; /* of the commands that become tasks just now */
    mk_pace paces[512];
};

/* graph.c, for the context's thread. */
mk_task *mk_task_new(mk_tasks *tasks, mk_task_kind kind, mk_crew *crew, size_t most_ledgers, mk_error *error);
static inline mk_task *mk_task_retain(mk_task *task) {
    if (task) task->references++;
    return task;
}
/* Whether a task that comes after it now need not know of it. Takes NULL. */
static inline bool mk_is_past(const mk_task *task) {
    return !task || (task->is_done && (!task->cause || task->cause->reported_at));
}
static inline void mk_start_listing(mk_tasks *tasks) {
    tasks->before.count = 0;
    tasks->listing++;
}
static inline bool mk_list_before(mk_tasks *tasks, mk_task *task, mk_error *error) {
    if (mk_is_past(task) || task->listed == tasks->listing) return true;
    task->listed = tasks->listing;
    return MK_PUSH(&tasks->before, error, task);
}
/* Makes the room that linking needs, for the predecessors that are listed. */
bool mk_prepare_link(mk_tasks *tasks, mk_task *task, mk_error *error);
void mk_link(mk_tasks *tasks, mk_task *task);
/* A new reference to a task that ends when those that are listed have. */
mk_task *mk_join(mk_tasks *tasks, mk_error *error);
/* Lets go of what the finished tasks hold. */
void mk_reap(mk_tasks *tasks);
void mk_token_release(mk_token *token); /* takes NULL */
/* Ends every task without running it. The lanes have stopped. */
void mk_cancel_all(mk_tasks *tasks);

/* graph.c, with the lock held. A lane passes its own crew, which it sees to by itself. */
mk_task *mk_take_ready(mk_crew *crew);
void mk_put_back(mk_task *task);
void mk_complete(mk_tasks *tasks, mk_task *task, const mk_crew *own);

/* wait.c. Waits for a task that the caller holds, or with NULL for all that can end. Is false if the task cannot. */
bool mk_await(mk_tasks *tasks, mk_task *task, bool runs_hosts);
/* The same, with the host tasks that it needs. */
bool mk_wait_for_end(mk_tasks *tasks, mk_task *task, mk_error *error);
/* Fails with the cause of a task that has ended, if it has one. */
bool mk_report(mk_tasks *tasks, const mk_task *task, mk_error *error);
bool mk_finish_tasks(mk_context *context, bool reports, mk_error *error);
/* Keeps the memory that waiting tasks hold on to bounded, by waiting for earlier ones. `weight` is the most bytes
 * that this task may add to it. */
void mk_throttle(mk_tasks *tasks, mk_task *task, size_t weight, bool only_if_crowded);

/* lane.c. The device's crew, made with its first lane if need be. */
mk_crew *mk_crew_of(mk_tasks *tasks, mk_queue *queue, mk_error *error);
void mk_wake(mk_crew *crew); /* with the lock held */
void mk_stop_lanes(mk_tasks *tasks);

/* place.c */
mk_pace *mk_pace_of(mk_tasks *tasks, const void *kind, const mk_crew *crew);
double mk_expected_seconds(const mk_pace *pace, double items);

static inline void mk_relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
}

#define MK_WAKING_SECONDS 50e-6 /* about what sleeping and being woken takes */

static inline void mk_note_core(atomic_int *core) {
    int now = sched_getcpu();
    if (atomic_load_explicit(core, memory_order_relaxed) != now) atomic_store_explicit(core, now, memory_order_relaxed);
}

/* Not on the core of the thread that is to set the flag, which it would only hold up. */
static inline void mk_spin_until(const atomic_bool *flag, double longest, const atomic_int *setters_core) {
    if (sched_getcpu() == atomic_load_explicit(setters_core, memory_order_relaxed)) return;
    for (double start = mk_now(); !atomic_load_explicit(flag, memory_order_relaxed) && mk_now() - start < longest;)
        for (int i = 0; i < 8; i++) mk_relax();
}

#endif
