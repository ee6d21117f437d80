/* The printer's state, shared by its parts: names.c, types.c, expression.c, statement.c and emit.c. */
#ifndef MK_EMIT_PRINTER_H
#define MK_EMIT_PRINTER_H

#include "base/text.h"
#include "emit/dialect.h"

typedef struct {
    mk_builder *b;
    const mk_dialect *dialect;
    const mk_target *target; /* NULL for a tree as it was built */
    const mk_map *restricted;
    mk_text out;
    mk_text definitions; /* types, tables and helpers, each before its first use */
    unsigned needs;
    bool prefixes_file_scope, marks_unused;

    mk_words words;            /* name -> in scope or not, and the next number to try */
    MK_LIST(mk_word *) scope;  /* the names that end with their block */
    mk_map names;              /* symbol, function, table, type or field -> its name */
    mk_words helpers;          /* spelling and types -> its name */
    mk_map usage;              /* symbol or label -> MK_IS_ flags, in the current function */
    const mk_node *next_label; /* leaving it is `continue` */
    mk_map label_depths;       /* label -> the loops around it */
    int indent, depth;
    bool follows_pragma, is_in_table;
} mk_printer;

enum { MK_IS_READ = 1, MK_IS_ADDRESSED = 2 /* by a pointer or a goto */, MK_IS_LEFT_FROM_LOOP = 4 };

static inline void mk_put(mk_printer *p, const char *text) {
    mk_text_add(&p->out, text);
}

/* Gives `key` a name that is free and as close to `wish` as may be. */
const char *mk_name_local(mk_printer *p, const void *key, const char *wish);
const char *mk_name_at_top(mk_printer *p, const void *key, const char *wish, bool is_users);
/* Keeps a name from everything else, and gives it to `key` unless that is NULL. */
void mk_name_exactly(mk_printer *p, const void *key, const char *name);
const char *mk_name_of(const mk_printer *p, const mk_node *node);
void mk_name_fields(mk_printer *p, const mk_type *type);
void mk_end_scope(mk_printer *p, size_t mark);

/* Prints into `definitions` until the matching end. They nest, and the inner comes first. */
mk_text mk_begin_definition(mk_printer *p);
void mk_end_definition(mk_printer *p, mk_text outer);

/* "const float *x[4]", or with an empty name a type for a cast. A stored bool is one byte in every dialect. */
void mk_print_declarator(mk_printer *p, const mk_type *type, const char *name, bool is_stored);
void mk_print_type(mk_printer *p, const mk_type *type);
void mk_print_cast_to(mk_printer *p, const mk_type *type);
const char *mk_field_name(mk_printer *p, const mk_type *type, size_t index);

/* In parentheses if it binds more loosely than `precedence`. */
void mk_print_expression(mk_printer *p, const mk_node *node, int precedence);
/* Where C converts by itself, as in an assignment. */
void mk_print_converted(mk_printer *p, const mk_node *node);
void mk_print_initializer(mk_printer *p, const mk_node *node);
/* Prints what follows the target, as in ` += 2`, if the value has that form. */
bool mk_print_compound_assignment(mk_printer *p, const mk_node *target, const mk_node *value);
void mk_print_constant(mk_printer *p, const mk_node *node, bool is_converted);
void mk_print_string(mk_printer *p, const char *text, size_t length);
/* A VERBATIM's or PRAGMA's text with its operands. */
void mk_print_template(mk_printer *p, const mk_node *node);
void mk_print_spelled(mk_printer *p, const mk_node *node, const mk_spelling *spelling);

void mk_print_statement(mk_printer *p, const mk_node *statement);
void mk_print_inline_statements(mk_printer *p, const mk_node *block);
/* Brings the parameters into scope. */
void mk_print_prototype(mk_printer *p, const mk_node *function, const char *prefix);
void mk_print_function(mk_printer *p, const mk_node *function, const char *prefix);
/* Whether a tree as it was built has had its share of text. */
bool mk_is_cut_short(mk_printer *p);

#endif
