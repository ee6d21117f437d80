/* Which values and exits may differ between the work-items of a group. */
#ifndef MK_PASS_UNIFORM_H
#define MK_PASS_UNIFORM_H

#include "ast/node.h"

enum {
    MK_VARIES = 1 << 8, /* a variable, or an exit that only some work-items may take */
    MK_STEERS = 1 << 9, /* a statement that the whole group leaves together, by an exit inside it */
};

/* Fills `facts` for a normalised body, and fails at a barrier that only some work-items may reach. */
bool mk_find_uniform(mk_builder *b, mk_node *body, mk_map *facts);
bool mk_varies(const mk_map *facts, const mk_node *expression);

#endif
