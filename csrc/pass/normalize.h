/* Brings a body to the form that every later pass and the printer rely on:
 *
 * - Expressions are shallow, and linear in size: a large shared one is computed once, into a variable.
 * - Only the root of a statement's expression has an effect, so C's order of evaluation cannot show.
 * - No SEQUENCE is left, and no statement that control cannot reach.
 * - Each symbol is declared once, and each exit is a node of its own.
 * - A RANGE's limit and step cannot change while it runs. */
#ifndef MK_PASS_NORMALIZE_H
#define MK_PASS_NORMALIZE_H

#include "ast/node.h"

typedef struct {
    uint32_t traits; /* a function with any of these is inlined, as is one that takes a view */
    bool eagerly;    /* so is every other, unless verbatim text in it may return */
} mk_inlining;

mk_node *mk_normalize(mk_builder *b, mk_node *body, mk_inlining inlining);

/* A FOR or DO loop as an endless one whose body holds the test and the step. `test` is a BLOCK that runs before the
 * condition. The loop's start is left to the caller. */
mk_node *mk_open_loop(mk_builder *b, const mk_node *loop, mk_node *test, mk_node *condition, mk_node *step,
                      mk_node *body);

static inline bool mk_holds_only_range(const mk_node *statement) {
    return mk_body(statement)->count == 1 && mk_body(statement)->children[0]->op == MK_RANGE;
}

#endif
