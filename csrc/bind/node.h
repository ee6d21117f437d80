/* Nodes in Lua. A function of `mk.ast` checks its strings and types, which may raise; then it begins a call, turns its
 * operands into nodes and builds, none of which raises; and ends the call, which pushes the node or raises. */
#ifndef MK_BIND_NODE_H
#define MK_BIND_NODE_H

#include "bind/bind.h"

typedef struct {
    lua_State *L;
    mk_state *state;
    mk_builder *b;
    size_t owned, operands; /* the marks to go back to */
} mk_call;

mk_call mk_begin_call(lua_State *L);
int mk_end_call(mk_call *call, mk_node *node);

/* The node of a node or of a kernel made from one, or NULL. */
mk_node *mk_test_node(lua_State *L, const mk_state *state, int index);
mk_node *mk_check_node(lua_State *L, const mk_state *state, int index);
/* A KERNEL is pushed as a kernel object. That can fail, and then sets `state->error`. */
void mk_push_node(lua_State *L, mk_state *state, mk_node *node);

/* A node, a number or a boolean; or, where `expected` has parts, a table of them. */
mk_node *mk_to_node(mk_call *call, int index, const mk_type *expected);
/* The same, but a Lua boolean is a mistake: it is what `==` on nodes gives. */
mk_node *mk_to_condition(mk_call *call, int index);
/* A node, or a list of statements and of such lists, as a BLOCK. nil is an empty one. */
mk_node *mk_to_block(mk_call *call, int index);
bool mk_add_operand(mk_call *call, mk_node *node);
/* The operands added since the call began. */
mk_node *const *mk_operands(const mk_call *call, size_t *count);
/* Fails with "`what`, got <the value>". */
mk_node *mk_refuse_value(mk_call *call, int index, const char *what);

int mk_node_tostring(lua_State *L);
/* Gives a class's method table all of `mk.ast` to fall back on. */
void mk_inherit_ast(lua_State *L, mk_class class);

/* These add to the table on top of the stack. */
void mk_open_expressions(lua_State *L);
void mk_open_statements(lua_State *L);
void mk_open_host_code(lua_State *L);
void mk_open_inspection(lua_State *L);
/* An operator or built-in applied to the values from `first` on. */
int mk_apply_builtin(lua_State *L, size_t builtin, int first, int count);
int mk_call_function(lua_State *L);

#endif
