/* Learning a local size from the launches that a program makes anyway: each tries one candidate, and is timed. */
#ifndef MK_RUNTIME_LEARN_H
#define MK_RUNTIME_LEARN_H

#include "runtime/kernel.h"

/* A candidate whose time is wanted. It is valid for as long as the context. */
typedef struct {
    struct mk_lesson *lesson; /* NULL if none is */
    int candidate;
} mk_trial;

/* Launches once, with the local sizes that the space leaves open filled in. With a `trial`, the caller times that. */
bool mk_launch_learning(mk_kernel *kernel, mk_queue *queue, const mk_space *space, const mk_argument *arguments,
                        mk_trial *trial, mk_error *error);
/* A negative time gives the trial up. */
void mk_end_trial(mk_trial trial, double seconds);
void mk_lessons_free(mk_queue *queue);

#endif
