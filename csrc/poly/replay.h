/* A call that makes many launches is recorded when it is repeated, and replayed from then on. */
#ifndef MK_POLY_REPLAY_H
#define MK_POLY_REPLAY_H

#include "runtime/kernel.h"
#include "task/record.h"

/* Starts zeroed. The recording keeps its arrays' memory. */
typedef struct {
    mk_text call, latest; /* the arguments, as bytes */
    bool is_worth_it;
    mk_recording *recording;
} mk_replay;

/* Launches a host function, or replays it. */
bool mk_replay_launch(mk_replay *replay, mk_kernel *function, mk_queue *queue, const mk_space *space,
                      const mk_argument *arguments, mk_error *error);
void mk_replay_forget(mk_replay *replay);

#endif
