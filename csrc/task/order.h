/* What tasks.c and order.c share. */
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

#endif
