/* A text file that several processes add to. Readers take no lock, and see each addition whole or not at all. */
#ifndef MK_TUNE_JOURNAL_H
#define MK_TUNE_JOURNAL_H

#include "base/text.h"

/* Adds lines, after `heading` if the file is new. It makes the folders, and a file named .lock beside it. */
bool mk_journal_add(const char *path, const char *heading, const char *lines, mk_error *error);
/* Opens a file in the same folder, and makes both if need be. Gives -1 with errno set if it cannot. */
int mk_open_beside(const char *path, const char *own_name);

#endif
