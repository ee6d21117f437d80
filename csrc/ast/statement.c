/* Checks of single statements. What needs the whole function (scopes, exits) is in function.c. */
#include <stdlib.h>
#include <string.h>

#include "ast/draft.h"

mk_node *mk_as_block(mk_builder *b, mk_node *statement) {
    return statement && statement->op == MK_BLOCK ? statement : MK_MAKE(b, MK_BLOCK, statement);
}

mk_node *mk_when(mk_builder *b, mk_node *condition, mk_node *body) {
    return MK_MAKE(b, MK_IF, condition, body, mk_leaf(b, MK_BLOCK, 0));
}

/* Whether a `break` of the enclosing loop (label NULL), or a `leave` of the label, stands in this statement. */
static bool exits_to(const mk_node *statement, const mk_node *label) {
    if (!(statement->traits & MK_HAS_EXIT) || !mk_is_statement(statement)) return false;
    if (label ? statement->op == MK_LEAVE && statement->children[0] == label : statement->op == MK_BREAK) return true;
    for (uint32_t i = 0; i < statement->count && (label || !mk_is_loop(statement)); i++)
        if (exits_to(statement->children[i], label)) return true;
    return false;
}

bool mk_never_completes(const mk_node *statement) {
    if (!(statement->traits & (MK_HAS_EXIT | MK_HAS_FAULT | MK_HAS_LOOP))) return false;
    mk_node *const *children = statement->children;
    switch (statement->op) {
    case MK_BREAK:
    case MK_CONTINUE:
    case MK_RETURN:
    case MK_LEAVE:
    case MK_FAULT: return true;
    case MK_IF: return mk_never_completes(children[2]) && mk_never_completes(children[1]);
    case MK_FOR:
    case MK_DO: return children[1]->op == MK_CONSTANT && children[1]->integer && !exits_to(mk_body(statement), NULL);
    case MK_LABELED: return mk_never_completes(children[1]) && !exits_to(children[1], children[0]);
    case MK_BLOCK:
        for (uint32_t i = statement->count; i-- > 0;)
            if (mk_never_completes(children[i])) return true;
        return false;
    default: return false;
    }
}

bool mk_is_directive(const mk_node *pragma, const char *name) {
    return !strncmp(pragma->text, name, strlen(name));
}

bool mk_binds_to_statement(const mk_node *pragma) {
    static const char *const directives[] = {"for", "parallel for", "simd", "taskloop", "atomic"};
    for (size_t i = 0; i < MK_COUNT(directives); i++)
        if (mk_is_directive(pragma, directives[i])) return mk_body(pragma)->count == 1;
    return false;
}

int mk_bound_depth(const mk_node *pragma) {
    const char *clause = strstr(pragma->text, "collapse");
    if (!clause || !mk_binds_to_statement(pragma)) return mk_binds_to_statement(pragma);
    long depth = strtol(clause + strspn(clause, "collapse ("), NULL, 10);
    return depth > 0 && depth < MK_MAX_NESTING ? (int)depth : MK_MAX_NESTING; /* it may be an operand */
}

static bool check_block(mk_builder *b, mk_draft *draft) {
    for (size_t i = 0; i < draft->count; i++) {
        mk_node *statement = draft->children[i] = mk_settle(b, draft->children[i]);
        if (!statement) return false;
        if (statement->op == MK_FUNCTION || statement->op == MK_KERNEL)
            return mk_refuse(b, draft, "'%s' is a function, not a statement: call it", statement->text);
        if (!mk_is_statement(statement) && !mk_is_element(statement->type) && statement->type != &mk_void &&
            statement->op != MK_CALL && statement->op != MK_VERBATIM)
            return mk_refuse(b, draft, "statement %zu is a %s, which does nothing", i + 1, statement->type->name);
    }
    return true;
}

static bool check_declare(mk_builder *b, mk_draft *draft) {
    if (draft->count < 1 || draft->count > 2 || draft->children[0]->op != MK_SYMBOL)
        return mk_refuse(b, draft, "expected a symbol and perhaps its value");
    const mk_node *symbol = draft->children[0];
    if (symbol->type == &mk_void || symbol->type->kind == MK_TYPE_VIEW)
        return mk_refuse(b, draft, "'%s' is a %s, which only a parameter can be", symbol->text, symbol->type->name);
    if (symbol->space == MK_SPACE_LOCAL) draft->traits |= MK_DECLARES_LOCAL_MEMORY;
    if (draft->count == 1) return true;
    if (symbol->space == MK_SPACE_LOCAL)
        return mk_refuse(b, draft, "'%s' is in local memory, which takes no initial value", symbol->text);
    return (draft->children[1] = mk_convert(b, draft->children[1], symbol->type)) ||
           mk_error_prefix(b->error, "declare '%s': ", symbol->text);
}

static bool check_assign(mk_builder *b, mk_draft *draft) {
    mk_node *place = draft->children[0], *root = mk_place_root(place);
    if (!mk_check_writable(b, draft, place)) return false;
    if (place->type->kind == MK_TYPE_ARRAY)
        return mk_refuse(b, draft, "a %s is assigned element by element", place->type->name);
    if (root->op != MK_SYMBOL || root->space == MK_SPACE_LOCAL || (root != place && mk_is_reference(root->type)))
        draft->traits |= MK_HAS_OUTER_EFFECT;
    return (draft->children[1] = mk_convert(b, draft->children[1], place->type)) ||
           mk_error_prefix(b->error, "assign: ");
}

static bool check_range(mk_builder *b, mk_draft *draft) {
    const mk_node *counter = draft->children[0];
    if (counter->op != MK_SYMBOL || !mk_is_integer(counter->type) || counter->type->size < 4 ||
        counter->space != MK_SPACE_PRIVATE || counter->is_const)
        return mk_refuse(b, draft, "the counter must be a plain symbol of a 32-bit or 64-bit integer type");
    const mk_node *step = draft->children[3];
    if (counter->type->kind == MK_TYPE_UNSIGNED && mk_is_integer_constant(step) && mk_constant_value(step) < 0)
        return mk_refuse(b, draft, "'%s' is unsigned, so it cannot count down", counter->text);
    for (size_t i = 1; i <= 3; i++)
        if (!(draft->children[i] = mk_convert(b, draft->children[i], counter->type)))
            return mk_error_prefix(b->error, "for_range of '%s': ", counter->text);
    if (draft->children[3]->op != MK_CONSTANT || !draft->children[3]->integer) draft->traits |= MK_MAY_FAULT;
    return (draft->children[4] = mk_as_block(b, draft->children[4]));
}

/* Child `condition` becomes a bool and every other a block. */
static bool check_control(mk_builder *b, mk_draft *draft, size_t condition) {
    for (size_t i = 0; i < draft->count; i++)
        if (!(draft->children[i] = (i == condition ? mk_condition : mk_as_block)(b, draft->children[i]))) return false;
    return draft->children[condition]->type == &mk_bool ||
           mk_refuse(b, draft, "the condition is a vector: take its `any` or `all`");
}

static bool check_label(mk_builder *b, mk_draft *draft) {
    if (draft->children[0]->op != MK_SYMBOL || draft->children[0]->type != &mk_void)
        return mk_refuse(b, draft, "expected a label");
    return draft->op == MK_LEAVE || (draft->children[1] = mk_as_block(b, draft->children[1]));
}

bool mk_check_statement(mk_builder *b, mk_draft *draft) {
    if (draft->op == MK_FUNCTION || draft->op == MK_KERNEL) return mk_check_function(b, draft);
    draft->attributes.type = &mk_void;
    if ((draft->op == MK_FOR || draft->op == MK_RANGE) && draft->attributes.integer & MK_LOOP_INDEPENDENT)
        draft->traits |= MK_HAS_INDEPENDENT_LOOP;
    switch (draft->op) {
    case MK_BLOCK: return check_block(b, draft);
    case MK_DECLARE: return check_declare(b, draft);
    case MK_ASSIGN: return check_assign(b, draft);
    case MK_IF:
    case MK_ASSERT: return check_control(b, draft, 0);
    case MK_FOR:
    case MK_DO: return check_control(b, draft, 1);
    case MK_RANGE: return check_range(b, draft);
    case MK_LABELED:
    case MK_LEAVE: return check_label(b, draft);
    case MK_PRINTF: return mk_check_printf(b, draft);
    case MK_LAUNCH: return mk_check_launch(b, draft);
    case MK_TEMPORARY: return mk_check_temporary(b, draft);
    case MK_RETURN:
        return draft->count <= 1 || mk_refuse(b, draft, "a function returns one value: use a struct for more");
    case MK_FAULT:
        for (size_t i = 0; i < draft->count; i++) draft->children[i] = mk_cast(b, draft->children[i], &mk_int64);
        return true;
    case MK_PRAGMA:
        if (!draft->count) return mk_refuse(b, draft, "expected a body");
        draft->children[draft->count - 1] = mk_as_block(b, draft->children[draft->count - 1]);
        return mk_check_template(b, draft, draft->count - 1);
    default: return true;
    }
}
