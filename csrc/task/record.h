/* A recording: the commands that some code issues, kept to be run as often as wanted. They are a graph where the back
 * end has those, and a list elsewhere. */
#ifndef MK_TASK_RECORD_H
#define MK_TASK_RECORD_H

#include "runtime/context.h"

/* It keeps its context and its commands' storages alive. */
typedef struct mk_recording mk_recording;

/* Captures the context's commands until mk_recording_end, which must follow. A pending expression that is evaluated or
 * copied meanwhile is recorded too, so see to those first. Recordings nest. */
mk_recording *mk_recording_begin(mk_context *context, mk_error *error);
void mk_recording_end(mk_recording *recording);
/* Takes NULL. Its commands may still be running. */
void mk_recording_free(mk_recording *recording);

/* During another recording, that one takes the commands. */
bool mk_recording_replay(mk_recording *recording, int64_t times, mk_error *error);

/* While recording: the commands from here to the next cut are a part, which can be taken again later. */
bool mk_recording_cut(mk_recording *recording, size_t *part, mk_error *error);
/* Captures commands until mk_recording_end_retake, which with `replaces` puts them in the part's place. */
bool mk_recording_retake(mk_recording *recording, mk_error *error);
void mk_recording_end_retake(mk_recording *recording, size_t part, bool replaces);

#endif
