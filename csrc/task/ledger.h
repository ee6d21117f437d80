/* What tasks do with one storage: for each cell of it, the last task that wrote it, those that have shared it since,
 * and the devices that will hold its latest bytes once those have run. Other devices get replicas, laid out alike. */
#ifndef MK_TASK_LEDGER_H
#define MK_TASK_LEDGER_H

#include "task/graph.h"

typedef struct mk_ledger {
    mk_storage *storage; /* not retained */
    mk_crew *home;
    mk_partition partition;
    mk_storage *replicas[MK_MOST_DEVICES]; /* by crew */
    int replica_count;
    size_t users;     /* unreaped tasks */
    size_t allowance; /* cells that wide accesses may still meet one by one */
    bool has_failed, is_detached;
    struct mk_ledger *next, **link;
} mk_ledger;

/* Fills in the access's ledger, which is made if need be. The region is not empty. */
bool mk_open_ledger(mk_tasks *tasks, mk_task_access *access, mk_error *error);
/* The storage, or its replica on the crew's device, which is made if need be. */
mk_storage *mk_copy_on(mk_ledger *ledger, const mk_crew *crew, mk_error *error);
/* Takes the ledger from its storage, and frees it once no task has it. */
void mk_ledger_detach(mk_storage *storage);
void mk_ledger_free(mk_ledger *ledger);
void mk_ledger_let_go(mk_ledger *ledger, bool has_failed);
/* Whether none of its tasks matters any more. */
static inline bool mk_is_at_rest(const mk_ledger *ledger) {
    return !ledger->users && (!ledger->has_failed || !ledger->home->tasks->unreported);
}

/* Submits the moves that bring the accesses' bytes to the crew's device, and lists the tasks that they must follow.
 * `task` is NULL for the host's own access, which then takes effect with mk_claim. A task's does so with mk_enter,
 * once it is linked. For the host's crew each access is on its storage's own device. */
bool mk_plan_accesses(mk_crew *crew, mk_task_access *accesses, size_t count, mk_task *task, mk_error *error);
void mk_enter(mk_crew *crew, const mk_task_access *accesses, size_t count, mk_task *task);
void mk_claim(mk_crew *crew, const mk_task_access *accesses, size_t count);
/* Lists a fence, if the queue's own stream may still be using the storage. */
bool mk_list_fence(mk_tasks *tasks, const mk_storage *storage, mk_error *error);

/* What an access would meet, with nothing changed. */
typedef struct {
    bool must_wait;
    double wait;                      /* in expected seconds */
    int64_t missing[MK_MOST_DEVICES]; /* bytes, by crew */
    int group_crew;                   /* where the updates run that it could join, or -1 */
} mk_outlook;
/* Adds to the outlook. */
bool mk_look_ahead(mk_tasks *tasks, mk_task_access *access, mk_outlook *outlook, mk_error *error);

/* Brings home all that lies in the crew's replicas, and frees those that no task is about to use. */
void mk_evict_replicas(mk_crew *crew);

#endif
