/* Tasks: launches that the runtime orders by the regions that they use, and runs on several streams and devices. Other
 * commands keep program order with them, through the context's hooks. */
#ifndef MK_TASK_TASKS_H
#define MK_TASK_TASKS_H

#include "runtime/kernel.h"
#include "task/box.h"

enum { MK_MOST_DEVICES = 16 };

typedef struct mk_tasks mk_tasks;
typedef struct mk_task mk_task;

typedef enum {
    MK_ACCESS_READ,
    MK_ACCESS_CONCURRENT,  /* may run beside others of its kind */
    MK_ACCESS_COMMUTATIVE, /* with others of its kind, one at a time in any order */
    MK_ACCESS_WRITE,
    MK_ACCESS_OVERWRITE, /* every element, and needs none of the old ones */
} mk_access_mode;

typedef struct {
    mk_region region;
    const mk_array *view; /* NULL: all of the region */
    mk_access_mode mode;
    bool is_listed;  /* for the caller */
    bool needs_data; /* from here on they are filled in */
    struct mk_ledger *ledger;
    mk_box box;
    size_t first_piece, end_piece;
} mk_task_access;

static inline mk_task_access mk_access_to(const mk_array *view, mk_access_mode mode) {
    return (mk_task_access){mk_array_region(view, true, mode != MK_ACCESS_READ), view, .mode = mode};
}

typedef struct {
    mk_task_access *accesses;
    size_t access_count;
    int64_t priority; /* of those that are ready, the highest goes first */
    mk_location where;
    bool is_timed;
    bool learns; /* see runtime/learn.h */
} mk_task_request;

/* The context's tasks, started if need be. Stop them before the context's owner lets go of it: those that have not
 * started are dropped, so finish them first. */
mk_tasks *mk_tasks_of(mk_context *context, mk_error *error);
void mk_tasks_stop(mk_context *context);
/* Sets how many of a device's tasks may run at once, unless `count` is 0. Returns how many could before, or 0. */
int mk_set_queue_count(mk_tasks *tasks, mk_queue *queue, int64_t count, mk_error *error);

/* `kind` stands for the kernel: tasks of one kind on one device are expected to take the same time for each item. */
typedef struct {
    mk_queue *queue;
    const void *kind;
    double delay; /* mk_place sets it: how long the device should stand idle for the task, in seconds */
} mk_choice;

/* The choice on which the task should end soonest, or NULL. */
const mk_choice *mk_place(mk_tasks *tasks, const mk_task_request *request, const mk_space *space, mk_choice *choices,
                          size_t count, mk_error *error);
/* The accesses cover the arrays among the arguments, which may be on any device. Returns a new reference. */
mk_task *mk_submit_task(mk_tasks *tasks, const mk_task_request *request, const mk_choice *choice, mk_kernel *kernel,
                        const mk_space *space, const mk_argument *arguments, mk_error *error);

/* The context's thread calls `run` during a wait. `forget` is called in the end, whether or not it ran. */
typedef struct {
    bool (*run)(void *data, int number, mk_error *error);
    void (*forget)(void *data, int number);
    void *data;
    int number;
} mk_host_call;

/* The call gets `copies` of the accesses' views, which this makes and the caller closes. Those that are written go back
 * if it succeeds. */
mk_task *mk_submit_host_task(mk_tasks *tasks, const mk_task_request *request, mk_host_call call,
                             mk_array *const *copies, mk_error *error);

void mk_task_release(mk_task *task); /* takes NULL, and is safe after the tasks have stopped */
/* These two run host tasks. The second fails if the task did, or was left out. */
bool mk_task_poll(mk_tasks *tasks, mk_task *task);
bool mk_task_wait(mk_tasks *tasks, mk_task *task, mk_error *error);
double mk_task_seconds(const mk_task *task);  /* of one that is timed and has ended */
mk_queue *mk_task_queue(const mk_task *task); /* NULL for a host task */

/* Waits for all that writes the view, and brings it to its own device. Host tasks may run. */
bool mk_wait_for_view(const mk_array *view, mk_error *error);
/* Before work that may wait midway and cannot be entered twice. If any host task is left, it waits for all tasks. */
void mk_run_host_tasks(mk_context *context);

#endif
