/* An array's values as text for people. */
#ifndef MK_RUNTIME_DISPLAY_H
#define MK_RUNTIME_DISPLAY_H

#include "runtime/array.h"

/* Appends the values in aligned columns, with the middle of a large array left out. It reads only those shown, which
 * waits and may fail with a kernel's fault. */
bool mk_text_values(mk_text *text, const mk_array *array, mk_error *error);

#endif
