/* Traversals. Each visits a shared node once, keeps its own stack, and goes into the functions that a tree calls. */
#ifndef MK_AST_WALK_H
#define MK_AST_WALK_H

#include "ast/node.h"

typedef enum { MK_PARENTS_FIRST, MK_CHILDREN_FIRST } mk_order;

/* Appends each distinct node of the tree to `nodes`, left to right. They are borrowed from the tree. */
bool mk_list_nodes(mk_node *root, mk_order order, mk_nodes *nodes, mk_error *error);

typedef struct {
    /* What stands for `node`, or NULL to go on into it. Optional. */
    mk_node *(*before)(void *data, mk_node *node);
    /* What stands for `node`, given its new children. Optional: the default is mk_rebuild. */
    mk_node *(*after)(void *data, mk_node *node, mk_node *const *children);
    void *data;
    uint32_t traits; /* if not 0, trees that have none of these stay as they are */
} mk_rewriter;

/* Rebuilds the tree from its leaves up; what was shared stays shared. Stops at the builder's first error. */
mk_node *mk_rewrite(mk_builder *b, mk_node *root, const mk_rewriter *rewriter);
/* Replaces each node that the map holds, without looking into the replacements. */
mk_node *mk_substitute(mk_builder *b, mk_node *root, const mk_map *replacements);

/* Structural equality, ignoring locations. Two symbols match if they agree in name and type and stand for each other
 * throughout. False, too, when memory ran out. */
bool mk_equal(const mk_node *left, const mk_node *right, mk_error *error);
/* Whether two small expressions are the same computation on the very same symbols. It may miss large ones. */
bool mk_same(const mk_node *left, const mk_node *right);

#endif
