/* Whole files. These are false with errno set. */
#ifndef MK_RUNTIME_FILE_H
#define MK_RUNTIME_FILE_H

#include "base/text.h"

/* Appends the file to the text. */
bool mk_read_file(const char *path, mk_text *text);
/* Closes the descriptor, and passes the failure to open it through. */
bool mk_write_and_close(int descriptor, const char *bytes, size_t size);

#endif
