/* Operations on vectors and complex numbers, in terms of their parts. */
#ifndef MK_AST_PARTS_H
#define MK_AST_PARTS_H

#include "ast/node.h"

/* A part of a value, taken from a COMPOSE if it is one. A scalar is every part of itself. */
mk_node *mk_part_of(mk_builder *b, mk_node *value, size_t index);
/* Whether each part of the result depends on just one part of each operand. */
bool mk_works_part_by_part(const mk_node *node);
/* Such a node over other operands, as a COMPOSE. It names each operand many times. */
mk_node *mk_by_parts(mk_builder *b, const mk_node *node, mk_node *const *operands);

#endif
