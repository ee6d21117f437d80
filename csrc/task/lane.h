/* A lane: one thread of a crew, with what it needs on the devices. */
#ifndef MK_TASK_LANE_H
#define MK_TASK_LANE_H

#include "runtime/backend.h"
#include "task/graph.h"

/* All but the thread are made at first use. */
typedef struct mk_lane {
    mk_crew *crew;
    int number; /* from 1 */
    pthread_t thread;
    struct {
        const mk_device *device;
        void *stream;
    } streams[MK_MOST_DEVICES];
    mk_pinned staging;
    mk_storage record; /* of faults; only its buffer and size are set */
} mk_lane;

/* perform.c. These run without the lock. */
void *mk_lane_stream(mk_lane *lane, const mk_device *device, mk_error *error);
/* Runs the tasks that `next` links, and waits for them. Returns the first that it did not start, because the one before
 * failed, or NULL. */
mk_task *mk_perform(mk_lane *lane, mk_task *run, int threads);
void mk_lane_close(mk_lane *lane);

/* move.c. It has ended on return. */
bool mk_perform_moves(mk_lane *lane, const mk_move *moves, mk_error *error);
void mk_free_staging(mk_lane *lane);

#endif
