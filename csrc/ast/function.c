/* Checks of a whole function or kernel: every symbol is in scope, every exit has a target, and the tree is within the
 * limits. A shared expression is checked once for as long as the declarations that it needs stay in scope. */
#include "ast/draft.h"

typedef struct {
    const mk_node *symbol;
    uint32_t serial;
    bool is_counter;
} declaration;

typedef struct {
    mk_builder *b;
    const mk_draft *function;
    MK_LIST(declaration) scope;
    mk_map needs; /* node -> its innermost declaration: serial << 32 | position in scope, counted from 1 */
    uint32_t serial;
    size_t nodes;
} checker;

/* Where a statement stands. */
typedef struct {
    int nesting;
    bool may_break, may_continue, may_return;
    size_t first_label; /* labels below this position in scope are out of reach */
} setting;

static bool check_statement(checker *c, const mk_node *statement, setting at);

static size_t position_in_scope(const checker *c, const mk_node *node) {
    uint64_t need = (uint64_t)mk_map_get(&c->needs, node).number;
    size_t position = need & UINT32_MAX;
    return position && position <= c->scope.count && c->scope.items[position - 1].serial == need >> 32 ? position : 0;
}

static bool set_need(checker *c, const mk_node *node, size_t position) {
    return mk_map_set_number(&c->needs, node, (int64_t)((uint64_t)c->scope.items[position - 1].serial << 32 | position),
                             c->b->error);
}

static bool declare(checker *c, const mk_node *symbol, const mk_node *where, bool is_counter) {
    if (position_in_scope(c, symbol)) return mk_fail_at(c->b, where, "'%s' is declared twice", symbol->text);
    return MK_PUSH(&c->scope, c->b->error, (declaration){symbol, ++c->serial, is_counter}) &&
           set_need(c, symbol, c->scope.count);
}

static bool count_node(checker *c) {
    return ++c->nodes <= MK_MAX_NODES || mk_fail(c->b->error, "a kernel may hold %d nodes at most", MK_MAX_NODES);
}

static bool check_statements(checker *c, const mk_node *block, setting at) {
    for (uint32_t i = 0; i < block->count; i++)
        if (!check_statement(c, block->children[i], at)) return false;
    return true;
}

static bool check_not_counter(checker *c, const mk_node *writer) {
    size_t position = writer->children[0]->op == MK_SYMBOL ? position_in_scope(c, writer->children[0]) : 0;
    return !position || !c->scope.items[position - 1].is_counter ||
           mk_fail_at(c->b, writer, "'%s' counts a for_range loop, so it cannot be changed", writer->children[0]->text);
}

/* Returns the position of the innermost declaration that the expression needs, or 0 on failure. */
static size_t check_expression(checker *c, const mk_node *node, const mk_node *user, int nesting) {
    if ((!node->count && node->op != MK_SYMBOL) || node->op == MK_TABLE || node->op >= MK_FUNCTION) return 1;
    bool is_remembered = node->op == MK_SYMBOL || node->weight > 8;
    size_t need = is_remembered ? position_in_scope(c, node) : 0;
    if (need) return need;
    if (node->op == MK_SYMBOL) {
        mk_fail_at(c->b, user, "'%s' is not a parameter of '%s' and is not declared here", node->text,
                   c->function->attributes.text);
        return 0;
    }
    if (!count_node(c) || (node->op == MK_ADDRESS && !check_not_counter(c, node))) return 0;
    size_t outer = c->scope.count;
    bool is_sequence = node->op == MK_SEQUENCE;
    if (is_sequence && !check_statements(c, node->children[0], (setting){.nesting = nesting, .first_label = outer}))
        return 0;
    need = is_sequence ? outer : 1;
    for (uint32_t i = is_sequence; i < node->count; i++) {
        size_t own = check_expression(c, node->children[i], node, nesting);
        if (!own) return 0;
        need = MK_MAX(need, MK_MIN(own, outer));
    }
    c->scope.count = outer;
    /* Effects happen at each use, so they count at each use. */
    return !is_remembered || node->traits & MK_HAS_EFFECT || set_need(c, node, need) ? need : 0;
}

static bool check_operands(checker *c, const mk_node *statement, uint32_t first, uint32_t end, setting at) {
    for (uint32_t i = first; i < end; i++)
        if (!check_expression(c, statement->children[i], statement, at.nesting)) return false;
    return true;
}

static bool check_body(checker *c, const mk_node *block, setting at) {
    if (++at.nesting > MK_MAX_NESTING)
        return mk_fail_at(c->b, block, "statements may nest %d deep at most", MK_MAX_NESTING);
    size_t outer = c->scope.count;
    bool fine = check_statements(c, block, at);
    c->scope.count = outer;
    return fine;
}

static bool check_exit(checker *c, const mk_node *statement, setting at) {
    if (statement->op == MK_LEAVE)
        return position_in_scope(c, statement->children[0]) > at.first_label ||
               mk_fail_at(c->b, statement, "this leave is not inside the block labeled '%s'",
                          statement->children[0]->text);
    if (statement->op == MK_RETURN)
        return at.may_return ? check_operands(c, statement, 0, statement->count, at)
                             : (bool)mk_fail_at(c->b, statement,
                                                "a return cannot leave a comma, a loop's header or an OpenMP block");
    return (statement->op == MK_BREAK ? at.may_break : at.may_continue) ||
           mk_fail_at(c->b, statement, "there is no loop here that a %s can leave",
                      statement->op == MK_BREAK ? "break" : "continue");
}

static bool check_loop(checker *c, const mk_node *loop, setting at, bool may_break) {
    mk_node *const *children = loop->children;
    size_t outer = c->scope.count;
    setting header = {.nesting = at.nesting, .first_label = outer};
    at.may_break = may_break;
    at.may_continue = true;
    bool fine = loop->op == MK_RANGE ? check_operands(c, loop, 1, 4, at) && declare(c, children[0], loop, true)
                                     : (loop->op == MK_DO || check_statements(c, children[0], header)) &&
                                           check_operands(c, loop, 1, 2, at) &&
                                           (loop->op == MK_DO || check_body(c, children[2], header));
    fine = fine && check_body(c, mk_body(loop), at);
    c->scope.count = outer;
    return fine;
}

static bool check_statement(checker *c, const mk_node *statement, setting at) {
    mk_node *const *children = statement->children;
    if (!count_node(c)) return false;
    switch (statement->op) {
    case MK_BLOCK: return check_body(c, statement, at);
    case MK_DECLARE:
    case MK_TEMPORARY:
        return check_operands(c, statement, 1, statement->count, at) && declare(c, children[0], statement, false);
    case MK_ASSIGN: return check_operands(c, statement, 0, 2, at) && check_not_counter(c, statement);
    case MK_IF:
        if (!check_operands(c, statement, 0, 1, at) || !check_body(c, children[1], at)) return false;
        if (children[2]->count == 1 && children[2]->children[0]->op == MK_IF)
            return check_statement(c, children[2]->children[0], at);
        return check_body(c, children[2], at);
    case MK_FOR:
    case MK_DO:
    case MK_RANGE: return check_loop(c, statement, at, true);
    case MK_BREAK:
    case MK_CONTINUE:
    case MK_RETURN:
    case MK_LEAVE: return check_exit(c, statement, at);
    case MK_LABELED:
        if (!declare(c, children[0], statement, false) || !check_body(c, children[1], at)) return false;
        c->scope.count--;
        return true;
    case MK_PRAGMA: {
        const mk_node *body = mk_body(statement);
        setting inside = {.nesting = at.nesting, .first_label = c->scope.count};
        if (!check_operands(c, statement, 0, statement->count - 1, at)) return false;
        return body->count == 1 && mk_is_loop(body->children[0]) ? check_loop(c, body->children[0], inside, false)
                                                                 : check_body(c, body, inside);
    }
    default:
        if (mk_is_statement(statement)) return check_operands(c, statement, 0, statement->count, at);
        return check_expression(c, statement, statement, at.nesting);
    }
}

/* Converts each returned value to the function's result. */
static mk_node *convert_returns(mk_builder *b, mk_node *statement, const mk_draft *function) {
    const mk_type *result = function->attributes.type;
    if (!(statement->traits & MK_HAS_EXIT) || !mk_is_statement(statement)) return statement;
    if (statement->op == MK_RETURN && statement->count != (result != &mk_void))
        return mk_fail_at(b, statement, "'%s' returns %s%s", function->attributes.text,
                          result == &mk_void ? "nothing" : "a ", result == &mk_void ? "" : result->name);
    mk_nodes children = {0};
    for (uint32_t i = 0; i < statement->count; i++) {
        mk_node *child = statement->children[i];
        mk_append(b, &children,
                  statement->op == MK_RETURN ? mk_convert(b, child, result) : convert_returns(b, child, function));
    }
    mk_node *converted = b->error->status ? NULL : mk_rebuild(b, statement, children.items, children.count);
    if (!converted && statement->op == MK_RETURN)
        mk_error_prefix(b->error, "the result of '%s': ", function->attributes.text);
    mk_free(children.items);
    return converted;
}

static bool check_parameter(checker *c, const mk_node *parameter, size_t index) {
    const char *name = c->function->attributes.text;
    if (parameter->op != MK_SYMBOL)
        return mk_fail(c->b->error, "parameter %zu of '%s' must be a symbol, got a %s", index + 1, name,
                       mk_ops[parameter->op].name);
    const mk_type *type = parameter->type;
    bool is_private_pointer = type->kind == MK_TYPE_POINTER && type->qualifiers.space == MK_SPACE_PRIVATE;
    if (parameter->space != MK_SPACE_PRIVATE ||
        !(mk_is_element(type) || mk_is_reference(type) || type->kind == MK_TYPE_FOREIGN))
        return mk_fail(c->b->error, "parameter '%s' of '%s' must be a value, a pointer or an array reference",
                       parameter->text, name);
    if (c->function->op == MK_KERNEL && (is_private_pointer || type->kind == MK_TYPE_FOREIGN ||
                                         (mk_is_reference(type) && !mk_is_element(type->element))))
        return mk_fail(c->b->error, "parameter '%s' of kernel '%s' cannot be a %s", parameter->text, name, type->name);
    return declare(c, parameter, parameter, false);
}

bool mk_check_function(mk_builder *b, mk_draft *draft) {
    if (!draft->attributes.type || draft->op == MK_KERNEL) draft->attributes.type = &mk_void;
    const mk_type *result = draft->attributes.type;
    if (!draft->count) return mk_refuse(b, draft, "expected a body");
    if (result != &mk_void && !mk_is_element(result) && result->kind != MK_TYPE_POINTER &&
        result->kind != MK_TYPE_FOREIGN)
        return mk_fail(b->error, "'%s' cannot return a %s", draft->attributes.text, result->name);
    mk_node **body = &draft->children[draft->count - 1];
    if (!(*body = mk_as_block(b, *body))) return false;

    if (draft->attributes.integer & MK_FUNCTION_LOWERED) return true;
    if ((*body)->traits & MK_RUNS_ON_HOST && draft->op == MK_KERNEL)
        return mk_fail(b->error, "kernel '%s' holds host code, which belongs in a function", draft->attributes.text);
    if ((*body)->traits & MK_RUNS_ON_HOST && (*body)->traits & (MK_USES_IDS | MK_COOPERATES))
        return mk_fail(b->error, "'%s' runs on the host, where there are no work-items, barriers or local memory",
                       draft->attributes.text);

    checker c = {.b = b, .function = draft};
    bool fine = MK_PUSH(&c.scope, b->error, (declaration){NULL, ++c.serial, false}); /* what closed expressions need */
    for (size_t i = 0; fine && i + 1 < draft->count; i++) fine = check_parameter(&c, draft->children[i], i);
    fine = fine && check_statements(&c, *body, (setting){.may_return = true});
    mk_free(c.scope.items);
    mk_map_free(&c.needs);
    if (!fine || !(*body = convert_returns(b, *body, draft))) return false;
    return result == &mk_void || mk_never_completes(*body) || (*body)->traits & MK_MAY_RETURN_VERBATIM ||
           mk_fail(b->error, "'%s' can reach its end without returning a %s", draft->attributes.text, result->name);
}

mk_node *mk_function(mk_builder *b, mk_op op, const mk_attributes *attributes, mk_node *const *parameters, size_t count,
                     mk_node *body) {
    mk_nodes children = {0};
    bool complete = true;
    for (size_t i = 0; i <= count && complete; i++)
        complete = mk_append(b, &children, i < count ? parameters[i] : body);
    mk_node *function = complete ? mk_build(b, op, attributes, children.items, children.count) : NULL;
    mk_free(children.items);
    return function;
}
