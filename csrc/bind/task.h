/* What the files of mk.task share. */
#ifndef MK_BIND_TASK_H
#define MK_BIND_TASK_H

#include "bind/array.h"
#include "task/tasks.h"

/* The stack of mk.task. */
enum { MK_TASK_WORK = 1, MK_TASK_SPACE, MK_TASK_FIRST_ARGUMENT };

/* task_options.c. What a task's space says beside its sizes. */
typedef struct {
    int64_t priority;
    mk_queue *queues[MK_MOST_DEVICES];
    size_t queue_count;
    int lists; /* the stack index of a table that has each listed array, followed by its mk_access_mode; or 0 */
    size_t listed_count;
} mk_task_options;

extern const char *const mk_task_keys[];
/* It may push the lists. */
void mk_check_task_options(lua_State *L, mk_state *state, mk_task_options *options);
/* Gives the accesses the modes that the lists name, and adds those to other arrays, for which there is room. With
 * `knows_writes`, it refuses a list that denies one. */
size_t mk_apply_lists(lua_State *L, const mk_task_options *options, mk_task_access *accesses, size_t count,
                      bool knows_writes);

/* task.c. Pushes a handle for the caller to fill, unless the result goes unused: then it is NULL. */
mk_task **mk_push_task_handle(lua_State *L, mk_state *state);
int mk_return_task(lua_State *L, mk_task **handle, mk_task *task);

/* host_task.c */
int mk_submit_lua_function(lua_State *L, mk_state *state);
/* Runs the tasks that are left, and warns of a failure that nothing has reported. */
void mk_finish_at_close(lua_State *L, mk_state *state);
void mk_open_host_tasks(lua_State *L);

#endif
