#ifndef MK_PASS_SIMPLIFY_H
#define MK_PASS_SIMPLIFY_H

#include "ast/node.h"

/* Folds constants and drops what has no bearing on the result. No value, effect or fault changes: `x + 0.0` stays, for
 * the sake of -0.0, and so does `x[i] * 0`, whose subscript may be bad. */
mk_node *mk_simplify(mk_builder *b, mk_node *root);

#endif
