/* When each command ran, and for how long, by its device's clock. */
#ifndef MK_RUNTIME_PROFILE_H
#define MK_RUNTIME_PROFILE_H

#include "base/map.h"
#include "runtime/submit.h"

/* The marks around one command of a queue's own stream. */
typedef struct {
    void *start, *end;
} mk_span;

/* It leaves no mark after a failure. */
bool mk_span_run(mk_span *span, mk_queue *queue, const mk_command *command, mk_error *error);
/* Waits for the command, and frees the marks. Unless `origin` is NULL, `since` is from that mark to the start. */
bool mk_span_end(mk_span *span, mk_queue *queue, void *origin, double *seconds, double *since, mk_error *error);
void mk_span_free(mk_span *span, const mk_queue *queue);

typedef struct {
    const char *name;      /* the profile's own */
    const char *kind;      /* "kernel", "transfer" or "host"; static */
    mk_queue *queue;       /* NULL for the host */
    int lane;              /* from 1 for a task; 0 on the queue's own stream */
    double start, seconds; /* from the profile's beginning */
    size_t bytes;
    mk_span span; /* until it is read */
} mk_sample;

/* Starts zeroed but for `began`, which is from mk_now. */
typedef struct mk_profile {
    double began;
    MK_LIST(mk_sample) samples;
    size_t read; /* the samples before this one have their times */
    MK_LIST(struct mk_origin {
        mk_queue *queue;
        void *mark;
        double time;
    })
    origins;
    mk_words names;
} mk_profile;

/* The name, the kind and the bytes. */
mk_sample mk_sample_of(const mk_command *command);
/* Copies the sample's name. */
bool mk_profile_add(mk_profile *profile, mk_sample sample, mk_error *error);
bool mk_profile_run(mk_profile *profile, mk_queue *queue, const mk_command *command, mk_error *error);
/* Waits until every sample has its times. */
bool mk_profile_read(mk_profile *profile, mk_error *error);
void mk_profile_free(mk_profile *profile);

#endif
