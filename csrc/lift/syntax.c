/* Constructors for the tree of syntax.h, and the order of its stages. */
#include "lift/syntax.h"

void *mk_lua_allocate(lua_pool *pool, size_t count, size_t size) {
    return mk_arena_allocate(pool->arena, count * size, pool->error);
}

lua_expression **mk_lua_list(lua_pool *pool, lua_expression *const *items, int count) {
    lua_expression **list = mk_lua_allocate(pool, (size_t)count, sizeof *list);
    for (int i = 0; list && i < count; i++)
        if (!(list[i] = items[i])) return NULL;
    return list;
}

lua_expression *mk_lua_expression(lua_pool *pool, lua_expression_kind kind, int line, lua_expression *const *operands,
                                  int count) {
    lua_expression *expression = mk_lua_allocate(pool, 1, sizeof *expression);
    if (!expression) return NULL;
    *expression = (lua_expression){.kind = kind, .line = line, .count = count};
    if (count && !(expression->operands = mk_lua_list(pool, operands, count))) return NULL;
    for (int i = 0; i < count; i++) expression->depth = MK_MAX(expression->depth, operands[i]->depth + 1);
    return expression;
}

lua_expression *mk_lua_literal(lua_pool *pool, lua_literal literal) {
    lua_expression *expression = mk_lua_expression(pool, EXPRESSION_LITERAL, 0, NULL, 0);
    if (expression) expression->literal = literal;
    return expression;
}

lua_expression *mk_lua_condition(lua_pool *pool, lua_expression *operand, bool sense) {
    if (!operand || sense) return operand;
    if (operand->kind == EXPRESSION_NOT && mk_lua_is_boolean(operand->operands[0])) return operand->operands[0];
    return mk_lua_expression(pool, EXPRESSION_NOT, operand->line, LUA_OPERANDS(operand));
}

bool mk_lua_is_boolean(const lua_expression *expression) {
    if (expression->kind == EXPRESSION_AND || expression->kind == EXPRESSION_OR)
        return mk_lua_is_boolean(expression->operands[0]) && mk_lua_is_boolean(expression->operands[1]);
    return expression->kind == EXPRESSION_COMPARE || expression->kind == EXPRESSION_NOT;
}

bool mk_lua_locate(mk_error *error, const char *file, int line) {
    return line > 0 ? mk_error_prefix(error, "%s:%d: ", file, line) : mk_error_prefix(error, "%s:?: ", file);
}

bool mk_lua_recover(lua_pool *pool, lua_function *function) {
    return function->body || (mk_lua_find_webs(pool, function) && mk_lua_fold(pool, function) &&
                              mk_lua_redirect_entries(pool, function) && mk_lua_structure(pool, function));
}
