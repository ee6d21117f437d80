/* The system's C compiler, and the shared objects that it makes. */
#ifndef MK_RUNTIME_C_COMPILER_H
#define MK_RUNTIME_C_COMPILER_H

#include "runtime/backend.h"

/* Finds the compiler, once, and appends what tells it and its flags from any other. */
bool mk_cc_find(mk_text *identity, mk_error *error);
/* These return a handle for dlsym and dlclose. */
void *mk_cc_build(const mk_device *device, const mk_source *source, mk_products *products, mk_error *error);
void *mk_cc_load(const mk_device *device, const mk_source *source, const char *binary, size_t size, mk_error *error);

#endif
