/* Trees as text. */
#ifndef MK_EMIT_EMIT_H
#define MK_EMIT_EMIT_H

#include "base/text.h"
#include "pass/lower.h"

/* False for a name that is not "opencl", "cuda" or "c". The target is a typical device of that dialect. */
bool mk_listing_target(const char *dialect, mk_target *target);

/* Appends a complete source file. With `entry`, the text is for a launch, and that gets the function's name. */
bool mk_print_lowered(mk_builder *b, const mk_lowered *lowered, const mk_target *target, mk_text *out, mk_text *entry);
/* Lowers and prints a KERNEL or FUNCTION for a reader. */
bool mk_print_source(mk_builder *b, mk_node *root, const mk_target *target, bool with_checks, mk_text *out);
/* One part of an exported file: lowered functions that share their types and helpers. */
typedef struct {
    mk_node **functions;         /* each keeps its name; printing replaces them */
    const char *const *prefixes; /* for each, such as "static " */
    size_t count;
    const mk_map *restricted;
    const char *const *taken; /* the names that the rest of the file has, then NULL */
    bool only_declares;
} mk_unit;

/* Leaves the preamble to the caller, except for OpenCL. Unused parameters are marked MK_UNUSED, except there. */
bool mk_print_unit(mk_builder *b, const mk_unit *unit, const mk_target *target, mk_text *out);
/* Any node as it was built, in C's notation with moonkern's names. A large one is cut short. */
bool mk_print_tree(mk_builder *b, mk_node *root, mk_text *out);
bool mk_print_graphviz(mk_builder *b, mk_node *root, mk_text *out);

#endif
