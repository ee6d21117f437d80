/* Writes a user's file so that a failure, a kill or a power cut leaves either all of the old one or all of the new. */
#ifndef MK_RUNTIME_REPLACE_H
#define MK_RUNTIME_REPLACE_H

#include <limits.h>

#include "base/text.h"

/* Starts zeroed. */
typedef struct {
    bool is_open;
    int descriptor;
    char target[PATH_MAX];    /* with links followed */
    char temporary[PATH_MAX]; /* beside the target; empty if there is none to remove */
    int64_t written, flushed;
} mk_replacement;

/* The new file gets the old one's permissions. A pipe or a device cannot be replaced, and is written to directly. */
bool mk_replacement_open(mk_replacement *file, const char *path, mk_error *error);
bool mk_replacement_write(mk_replacement *file, const char *bytes, size_t size, mk_error *error);
/* The part of a commit that a full disk can fail. Of files that belong together, finish all before committing any. */
bool mk_replacement_finish(mk_replacement *file, mk_error *error);
bool mk_replacement_commit(mk_replacement *file, mk_error *error);
/* Always needed. Without a commit, it removes what was written. */
void mk_replacement_close(mk_replacement *file);
/* All of that at once. */
bool mk_replace_file(const char *path, const char *bytes, size_t size, mk_error *error);

#endif
