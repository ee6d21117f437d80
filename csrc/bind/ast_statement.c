/* The builders of statements, functions and kernels in `mk.ast`. */
#include <string.h>

#include "ast/format.h"
#include "bind/node.h"

static int end_with_operands(mk_call *call, mk_op op, const mk_attributes *attributes) {
    size_t count;
    mk_node *const *children = mk_operands(call, &count);
    return mk_end_call(call, mk_build(call->b, op, attributes, children, count));
}

static void refuse_extra(lua_State *L, int most, const char *name) {
    if (lua_gettop(L) > most)
        mk_raise_format(L, "%s takes %d arguments at most, got %d (statements go in a list)", name, most,
                        lua_gettop(L));
}

static int block(lua_State *L) {
    refuse_extra(L, 1, "block");
    mk_call call = mk_begin_call(L);
    return mk_end_call(&call, mk_to_block(&call, 1));
}

static int store(lua_State *L, mk_op op) {
    refuse_extra(L, 2, mk_ops[op].name);
    mk_call call = mk_begin_call(L);
    bool has_value = op == MK_ASSIGN || lua_gettop(L) > 1;
    mk_node *target = mk_to_node(&call, 1, NULL);
    if (mk_add_operand(&call, target) && has_value) mk_add_operand(&call, mk_to_node(&call, 2, target->type));
    return end_with_operands(&call, op, NULL);
}

static int declare(lua_State *L) {
    return store(L, MK_DECLARE);
}

static int assign(lua_State *L) {
    return store(L, MK_ASSIGN);
}

/* when(condition, body, [condition, body]..., [otherwise]) */
static int when(lua_State *L) {
    int count = MK_MAX(lua_gettop(L), 2);
    if (lua_isnoneornil(L, 2)) return mk_raise_format(L, "when takes a condition and a body");
    mk_call call = mk_begin_call(L);
    mk_node *rest = count % 2 ? mk_to_block(&call, count) : mk_leaf(call.b, MK_BLOCK, 0);
    for (int i = count / 2 * 2 - 1; i >= 1 && rest; i -= 2) {
        mk_node *condition = mk_to_condition(&call, i);
        rest = MK_MAKE(call.b, MK_IF, condition, mk_to_block(&call, i + 1), rest);
    }
    return mk_end_call(&call, rest);
}

static int for_loop(lua_State *L) {
    refuse_extra(L, 4, "for_loop");
    lua_settop(L, 4);
    mk_call call = mk_begin_call(L);
    for (int i = 1; i <= 4; i++)
        mk_add_operand(&call, i != 2            ? mk_to_block(&call, i)
                              : lua_isnil(L, i) ? mk_integer(call.b, &mk_bool, 1)
                                                : mk_to_condition(&call, i));
    return end_with_operands(&call, MK_FOR, NULL);
}

static int while_loop(lua_State *L) {
    refuse_extra(L, 2, "while_loop");
    mk_call call = mk_begin_call(L);
    mk_node *nothing = mk_leaf(call.b, MK_BLOCK, 0), *condition = mk_to_condition(&call, 1);
    return mk_end_call(&call, MK_MAKE(call.b, MK_FOR, nothing, condition, nothing, mk_to_block(&call, 2)));
}

static int do_while(lua_State *L) {
    refuse_extra(L, 2, "do_while");
    mk_call call = mk_begin_call(L);
    mk_node *body = mk_to_block(&call, 1);
    return mk_end_call(&call, MK_MAKE(call.b, MK_DO, body, mk_to_condition(&call, 2)));
}

/* for_range(counter, first, limit, [step], body) */
static int for_range(lua_State *L) {
    refuse_extra(L, 5, "for_range");
    int body = MK_MAX(lua_gettop(L), 4);
    mk_call call = mk_begin_call(L);
    for (int i = 1; i <= 4; i++)
        mk_add_operand(&call, i < body ? mk_to_node(&call, i, NULL) : mk_weak_integer(call.b, 1));
    mk_add_operand(&call, mk_to_block(&call, body));
    return end_with_operands(&call, MK_RANGE, NULL);
}

static int unroll(lua_State *L) {
    enum { MOST_COPIES = 1024 };
    const mk_node *loop = mk_check_node(L, mk_state_of(L), 1);
    lua_Integer count = lua_isnoneornil(L, 2) ? MK_UNROLL_FULLY : lua_tointeger(L, 2);
    if (!mk_is_loop(loop)) return mk_raise_format(L, "unroll takes a loop, got a %s", mk_ops[loop->op].name);
    if (!lua_isnoneornil(L, 2) && (!lua_isinteger(L, 2) || count < 1 || count > MOST_COPIES))
        return mk_raise_format(L, "unroll takes a count from 1 to %d, got %s", MOST_COPIES, mk_describe(L, 2));
    mk_call call = mk_begin_call(L);
    call.b->location = mk_location_of(loop);
    mk_attributes attributes = {.integer = (loop->integer & ~MK_UNROLL_MASK) | count};
    return mk_end_call(&call, mk_build(call.b, loop->op, &attributes, loop->children, loop->count));
}

/* A statement that takes its arguments as they come: the operation is the second upvalue. */
static int plain_statement(lua_State *L) {
    mk_call call = mk_begin_call(L);
    for (int i = 1, last = lua_gettop(L); i <= last; i++) mk_add_operand(&call, mk_to_node(&call, i, NULL));
    return end_with_operands(&call, (mk_op)lua_tointeger(L, lua_upvalueindex(2)), NULL);
}

static int labeled(lua_State *L) {
    refuse_extra(L, 2, "labeled");
    mk_call call = mk_begin_call(L);
    mk_node *label = mk_to_node(&call, 1, NULL);
    return mk_end_call(&call, MK_MAKE(call.b, MK_LABELED, label, mk_to_block(&call, 2)));
}

static int comment(lua_State *L) {
    mk_attributes attributes = {.text = mk_check_text(L, 1, "a comment")};
    mk_call call = mk_begin_call(L);
    return end_with_operands(&call, MK_COMMENT, &attributes);
}

static int assertion(lua_State *L) {
    mk_attributes attributes = {.text = lua_isnoneornil(L, 2) ? "assertion failed!"
                                                              : mk_check_text(L, 2, "an assertion's message")};
    mk_call call = mk_begin_call(L);
    mk_add_operand(&call, mk_to_condition(&call, 1));
    return end_with_operands(&call, MK_ASSERT, &attributes);
}

/* Pushes the format with its %s conversions filled in as text, and C's length letters dropped. */
static void push_format(lua_State *L, int last) {
    const char *format = mk_check_text(L, 1, "a format"), *letter;
    luaL_Buffer buffer;
    luaL_buffinit(L, &buffer);
    for (int argument = 2; (letter = mk_next_conversion(format)); argument++) {
        luaL_addlstring(&buffer, format, (size_t)(letter - format));
        bool is_bare = letter[-1] == '%';
        letter += strspn(letter, "lhz");
        if (argument <= last && (*letter == 's') != (lua_type(L, argument) == LUA_TSTRING))
            mk_raise_format(L, "printf: %%s takes a Lua string, and no other conversion does (value %d)", argument - 1);
        if (*letter == 's' && is_bare && argument <= last) {
            luaL_buffsub(&buffer, 1);
            luaL_addgsub(&buffer, mk_check_text(L, argument, "a string to print"), "%", "%%");
        } else if (*letter) {
            luaL_addchar(&buffer, *letter);
        }
        format = letter + (*letter != '\0');
    }
    luaL_addstring(&buffer, format);
    luaL_pushresult(&buffer);
}

static int print_formatted(lua_State *L) {
    int last = lua_gettop(L);
    push_format(L, last);
    mk_attributes attributes = {.text = lua_tostring(L, -1)};
    mk_call call = mk_begin_call(L);
    for (int i = 2; i <= last; i++)
        if (lua_type(L, i) != LUA_TSTRING) mk_add_operand(&call, mk_to_node(&call, i, NULL));
    return end_with_operands(&call, MK_PRINTF, &attributes);
}

/* omp(directive, body, operands...) */
static int openmp(lua_State *L) {
    mk_attributes attributes = {.text = mk_check_text(L, 1, "an OpenMP directive")};
    if (!*attributes.text || *attributes.text == ' ' || strpbrk(attributes.text, "\r\n\\"))
        return mk_raise_format(L,
                               "an OpenMP directive is one line that starts with its name, such as \"parallel for\"");
    mk_call call = mk_begin_call(L);
    for (int i = 3, last = lua_gettop(L); i <= last; i++) mk_add_operand(&call, mk_to_node(&call, i, NULL));
    mk_add_operand(&call, mk_to_block(&call, 2));
    return end_with_operands(&call, MK_PRAGMA, &attributes);
}

static int routine(lua_State *L, mk_op op, mk_attributes attributes, int body) {
    attributes.text = mk_check_text(L, 1, op == MK_KERNEL ? "a kernel's name" : "a function's name");
    if (!lua_istable(L, 2))
        return mk_raise_format(L, "'%s' takes a list of parameters, got %s", attributes.text, mk_describe(L, 2));
    if (lua_isnoneornil(L, body)) return mk_raise_format(L, "'%s' has no body", attributes.text);
    mk_call call = mk_begin_call(L);
    mk_node *statements = mk_to_block(&call, body);
    lua_Integer count = 0;
    for (lua_pushnil(L); lua_next(L, 2); lua_pop(L, 1)) count++;
    for (lua_Integer i = 1; i <= count && statements; i++) {
        lua_rawgeti(L, 2, i);
        mk_node *parameter = mk_test_node(L, call.state, -1);
        if (!mk_add_operand(&call,
                            parameter ? parameter : mk_refuse_value(&call, -1, "each parameter must be a symbol")))
            break;
        lua_pop(L, 1);
    }
    mk_add_operand(&call, statements);
    return end_with_operands(&call, op, &attributes);
}

static int new_function(lua_State *L) {
    refuse_extra(L, 4, "func");
    return routine(L, MK_FUNCTION, (mk_attributes){.type = mk_check_type(L, mk_state_of(L), 3, NULL)}, 4);
}

static int new_kernel(lua_State *L) {
    refuse_extra(L, 4, "kernel");
    mk_check_options(L, 4, "a kernel's options", (const char *const[]){"checked", NULL});
    return routine(L, MK_KERNEL,
                   (mk_attributes){.integer = mk_check_flag(L, 4, "checked", true) ? 0 : MK_KERNEL_UNCHECKED}, 3);
}

void mk_open_statements(lua_State *L) {
    static const luaL_Reg functions[] = {{"block", block},
                                         {"declare", declare},
                                         {"assign", assign},
                                         {"when", when},
                                         {"for_loop", for_loop},
                                         {"while_loop", while_loop},
                                         {"do_while", do_while},
                                         {"for_range", for_range},
                                         {"unroll", unroll},
                                         {"labeled", labeled},
                                         {"comment", comment},
                                         {"assert", assertion},
                                         {"printf", print_formatted},
                                         {"omp", openmp},
                                         {"func", new_function},
                                         {"kernel", new_kernel},
                                         {NULL, NULL}};
    static const mk_op plain[] = {MK_BREAK, MK_CONTINUE, MK_RETURN, MK_LEAVE, MK_BARRIER, MK_FENCE, MK_TEMPORARY};
    mk_define_functions(L, functions);
    for (size_t i = 0; i < MK_COUNT(plain); i++) {
        lua_pushvalue(L, 1);
        lua_pushinteger(L, plain[i]);
        lua_pushcclosure(L, plain_statement, 2);
        lua_setfield(L, -2, mk_ops[plain[i]].name);
    }
}
