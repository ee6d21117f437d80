/* The C that exported files draw on: the files of library/, and the headers that they share with the runtime.
 *
 * Each is a run of paragraphs, with no blank line inside a definition. A paragraph defines the names, starting with mk_
 * or MK_, that no earlier one mentions outside a comment. A file carries those that its code needs, and those that
 * include a system header. All of it is both C99 and C++. */
#ifndef MK_EXPORT_LIBRARY_H
#define MK_EXPORT_LIBRARY_H

#include "ast/node.h"

/* The dialect's files in order, then NULL. */
const char *mk_library_file(mk_dialect_id dialect, size_t index);

#endif
