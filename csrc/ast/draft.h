/* A node being checked, private to the constructors. Each check converts the children in place and sets the type. */
#ifndef MK_AST_DRAFT_H
#define MK_AST_DRAFT_H

#include "ast/node.h"

typedef struct {
    mk_op op;
    mk_attributes attributes;
    mk_node **children;
    size_t count;
    uint32_t traits;
    mk_node *result; /* set by a check that has made another node instead */
} mk_draft;

bool mk_check_operator(mk_builder *b, mk_draft *draft);   /* operator.c */
bool mk_check_select(mk_builder *b, mk_draft *draft);     /* operator.c */
bool mk_check_cast(mk_builder *b, mk_draft *draft);       /* convert.c */
bool mk_check_expression(mk_builder *b, mk_draft *draft); /* expression.c */
bool mk_check_statement(mk_builder *b, mk_draft *draft);  /* statement.c */
bool mk_check_function(mk_builder *b, mk_draft *draft);   /* function.c */
bool mk_check_launch(mk_builder *b, mk_draft *draft);     /* host.c */
bool mk_check_temporary(mk_builder *b, mk_draft *draft);  /* host.c */
bool mk_check_printf(mk_builder *b, mk_draft *draft);     /* format.c */

/* Fails with the operation's name in front. */
bool mk_refuse(mk_builder *b, const mk_draft *draft, const char *format, ...) MK_FORMATS(3);
/* A weak value that met nothing: int32 if it fits, else int64 or float64. Other nodes pass through. */
mk_node *mk_settle(mk_builder *b, mk_node *value);
bool mk_weak_fits(const mk_node *weak, const mk_type *integer_type);
mk_node *mk_condition(mk_builder *b, mk_node *value);
mk_node *mk_as_block(mk_builder *b, mk_node *statement);
bool mk_check_writable(mk_builder *b, const mk_draft *draft, const mk_node *place);
/* Checks each $N of the draft's text, and settles its first `operands` children. */
bool mk_check_template(mk_builder *b, mk_draft *draft, size_t operands);

#endif
