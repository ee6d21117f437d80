/* Keeps laziness from showing: before memory is written, the pending expressions that read it are moved to a copy. Some
 * of them are garbage that the collector has yet to find, so the copy is the cheapest that will do. */
#ifndef MK_FUSE_READERS_H
#define MK_FUSE_READERS_H

#include "fuse/expression.h"

/* Whether writing a view into a new buffer, and copying the rest of the storage there, beats copying all of it. */
bool mk_is_most_of_storage(const mk_array *view);

/* Moves the readers of a view, but for those marked as spared in the traversal `serial`. It may run kernels. With
 * `detour`, it may instead set that: then the view must be written on a new storage, for mk_take_detour. */
bool mk_spare_view(const mk_array *view, uint64_t serial, bool *detour, mk_error *error);
/* Copies the rest of the view's storage to `fresh`. They then change places, and the readers stay with the old
 * contents. */
bool mk_take_detour(const mk_array *view, mk_storage *fresh, mk_error *error);
/* The context's `spare_readers`. */
bool mk_spare_region(const mk_region *region, bool overwrites, mk_error *error);

#endif
