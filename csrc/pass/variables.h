/* What a tree does with its symbols. */
#ifndef MK_PASS_VARIABLES_H
#define MK_PASS_VARIABLES_H

#include "ast/node.h"

enum {
    MK_ASSIGNED = 1 << 0, /* the variable or a part of it, after its declaration */
    MK_ESCAPES = 1 << 1,  /* its address is taken, or verbatim text has it, so anything may change it */
    MK_CHANGES = MK_ASSIGNED | MK_ESCAPES,
    MK_LOADED_FROM = 1 << 2, /* the memory behind a pointer or view */
    MK_STORED_TO = 1 << 3,
    MK_VARIABLE_FLAGS_END = 1 << 4, /* passes may keep flags of their own from here on */
};

/* The variable that a place is or is a part of; NULL if the place lies behind a pointer or view. */
mk_node *mk_variable_of(mk_node *place);
bool mk_mark(mk_map *facts, const mk_node *node, int64_t flags, mk_error *error);

/* Adds MK_ASSIGNED and MK_ESCAPES to `facts`. */
bool mk_survey_variables(mk_node *root, mk_map *facts, mk_error *error);
/* Adds MK_LOADED_FROM and MK_STORED_TO for a normalised body. A pointer that is passed on may be used for either. */
bool mk_survey_memory(mk_node *body, mk_map *facts, mk_error *error);

#endif
