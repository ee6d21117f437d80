/* What the files that submit tasks share. */
#ifndef MK_TASK_ORDER_H
#define MK_TASK_ORDER_H

#include "task/ledger.h"

extern const mk_task_hooks mk_hooks_for_tasks;

static inline void mk_set_pace(mk_tasks *tasks, mk_task *task, const void *kind, double items) {
    task->pace = mk_pace_of(tasks, kind, task->crew);
    task->items = MK_MAX(items, 1);
    task->cost = mk_expected_seconds(task->pace, task->items);
}

/* Links a task whose accesses have their ledgers, and take place on that crew's device. */
bool mk_add_task(mk_task *task, mk_crew *crew, mk_task_access *accesses, size_t count, mk_error *error);
/* Returns the task, or else releases it. */
mk_task *mk_end_submission(mk_tasks *tasks, mk_task *task, bool ok);

/* The two ways of mk_submit_task. The second, in chunk.c, changes the request's accesses. */
mk_task *mk_submit_whole(mk_tasks *tasks, const mk_task_request *request, const mk_choice *choice, mk_kernel *kernel,
                         const mk_space *space, const mk_argument *arguments, mk_error *error);
mk_task *mk_submit_in_chunks(mk_tasks *tasks, const mk_task_request *request, const mk_choice *choice,
                             mk_kernel *kernel, const mk_space *space, const mk_argument *arguments, mk_error *error);
bool mk_goes_as_chunk(const mk_task_access *access, const mk_queue *queue);

#endif
