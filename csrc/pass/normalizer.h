/* Shared by the two halves of the normaliser: normalize.c (statements) and flatten.c (expressions). */
#ifndef MK_PASS_NORMALIZER_H
#define MK_PASS_NORMALIZER_H

#include "pass/normalize.h"
#include "pass/variables.h"

/* A function being normalised or inlined. */
typedef struct {
    mk_map renamed;
    mk_node *result, *label; /* where an inlined return puts its value, and goes */
    size_t first_held;
    bool is_inlined;
} mk_frame;

/* A shared expression whose value is in a variable. */
typedef struct {
    const mk_node *expression;
    mk_node *variable;
    uint32_t epoch; /* 0 if no store can change it */
} mk_held;

typedef struct {
    mk_builder *b;
    mk_inlining inlining;
    mk_map variables; /* symbol -> flags */
    mk_map uses;      /* large expression -> how many parents it has */
    mk_map held_at;   /* expression -> its position in `held`, from 1 */
    mk_map functions; /* function -> its normal form */
    MK_LIST(mk_held) held;
    mk_nodes out, operands;
    mk_frame *frame;
    uint32_t epoch, last_epoch; /* a new epoch starts wherever memory or a variable may change */
    size_t changing_reads;      /* counts the reads so far of what may change */
    size_t work;
    int nesting;
    bool has_speculated;
    bool is_bound; /* an OpenMP directive applies to the next statement, which must keep its plain form */
    int collapsed; /* how many of the loops to come OpenMP collapses with the one around them: nothing may come between
                    */
    bool unconst;  /* the regions of a cooperating kernel part declarations from their values */
} mk_normalizer;

typedef struct {
    size_t out, held;
} mk_scope;

mk_scope mk_open_scope(mk_normalizer *n, const mk_node *where);
/* The BLOCK of what was emitted in the scope. */
mk_node *mk_close_scope(mk_normalizer *n, mk_scope scope);
bool mk_emit(mk_normalizer *n, mk_node *statement);
bool mk_spend(mk_normalizer *n, const mk_node *where);
bool mk_emit_statements(mk_normalizer *n, mk_node *block);
/* Normalises or inlines the callee. An inlined void call gives an empty BLOCK. */
mk_node *mk_flatten_call(mk_normalizer *n, mk_node *call);

bool mk_count_uses(mk_normalizer *n, mk_node *root);
/* The expression's value, after emitting what must run first. It has no effect. */
mk_node *mk_flatten(mk_normalizer *n, mk_node *expression);
/* The same, but the root keeps its effect. For a simple statement too. */
mk_node *mk_flatten_root(mk_normalizer *n, mk_node *node);
/* Keeps a place a place. With `pin`, later effects cannot change which one it is. */
mk_node *mk_flatten_place(mk_normalizer *n, mk_node *place, bool pin);
/* `node` over its flattened operands, with `head` in place of its first child if that is given. */
mk_node *mk_flatten_operands(mk_normalizer *n, mk_node *node, mk_node *head);
/* The value itself if nothing can change it, else a variable that holds it. */
mk_node *mk_pin(mk_normalizer *n, mk_node *value, const char *name);
mk_node *mk_hold(mk_normalizer *n, mk_node *value, const char *name);

#endif
