/* A `goto` may enter a loop in the middle, which structured code cannot. Such a jump sets a variable to its target and
 * goes to the loop's top, where a new branch sends it on, one loop at a time; the target clears the variable. */
#include "lift/syntax.h"

typedef struct {
    lua_pool *pool;
    lua_function *function;
    const lua_place *places;
    int *earliest_source; /* of the jumps that enter a loop to get to each position, or -1 */
    lua_variable *entry;
    MK_LIST(lua_statement) code;
    int line;
} redirector;

/* The outermost loop that starts after `source` and holds `target` in its middle, or else the target. */
static int first_stop(const redirector *r, int source, int target) {
    for (int top = source + 1; top < target; top++)
        if (r->places[top].loop_end >= target) return top;
    return target;
}

static bool enters_loop(const redirector *r, int position) {
    const lua_statement *jump = &r->function->code[position];
    return (jump->kind == STATEMENT_JUMP || jump->kind == STATEMENT_BRANCH) &&
           first_stop(r, position, jump->jump) != jump->jump;
}

static lua_expression *local(redirector *r, lua_variable *variable) {
    lua_expression *expression = mk_lua_expression(r->pool, EXPRESSION_LOCAL, r->line, NULL, 0);
    if (expression) expression->variable = variable;
    return expression;
}

static void add_assignment(redirector *r, lua_variable *variable, lua_literal value) {
    lua_statement assignment = {STATEMENT_ASSIGN, r->line, .count = 1, .target_count = 1};
    assignment.operands = mk_lua_list(r->pool, LUA_OPERANDS(mk_lua_literal(r->pool, value)));
    assignment.targets = mk_lua_list(r->pool, LUA_OPERANDS(local(r, variable)));
    variable->definitions++;
    MK_PUSH(&r->code, r->pool->error, assignment);
}

static lua_literal number_of(int target) {
    return (lua_literal){LITERAL_INTEGER, .integer = target};
}

static void add_dispatch(redirector *r, int top) {
    for (int target = top + 1; target <= r->places[top].loop_end; target++) {
        if (r->earliest_source[target] < 0 || r->earliest_source[target] >= top) continue;
        lua_expression *test =
            mk_lua_expression(r->pool, EXPRESSION_COMPARE, r->line,
                              LUA_OPERANDS(local(r, r->entry), mk_lua_literal(r->pool, number_of(target))));
        if (!test) return;
        test->op = MK_EQ;
        lua_statement branch = {STATEMENT_BRANCH, r->line, .count = 1, .jump = first_stop(r, top, target),
                                .sense = true};
        branch.operands = mk_lua_list(r->pool, LUA_OPERANDS(test));
        MK_PUSH(&r->code, r->pool->error, branch);
    }
}

static void start_as_nil(redirector *r, const lua_expression *expression, bool is_read, bool is_inside, bool *seen) {
    for (int i = 0; i < expression->count; i++) start_as_nil(r, expression->operands[i], true, is_inside, seen);
    lua_variable *variable = expression->variable;
    if (!variable || seen[variable->index]) return;
    seen[variable->index] = true;
    if (is_inside && (is_read || variable->definitions > 1)) add_assignment(r, variable, (lua_literal){0});
}

/* Later stages count on a value that is carried round a loop being assigned before that loop too. */
static void add_first_assignments(redirector *r) {
    const lua_function *function = r->function;
    bool *seen = mk_lua_allocate(r->pool, (size_t)function->variable_count, sizeof *seen);
    if (!seen) return;
    for (int i = 0; i < function->parameter_count; i++) seen[function->parameters[i]->variable->index] = true;
    for (int i = 0, entered_until = -1; i < function->code_count; i++) {
        const lua_statement *statement = &function->code[i];
        for (int inner = i + 1; inner <= r->places[i].loop_end; inner++)
            if (r->earliest_source[inner] >= 0 && r->earliest_source[inner] < i)
                entered_until = MK_MAX(entered_until, r->places[i].loop_end);
        for (int k = 0; k < statement->count; k++)
            start_as_nil(r, statement->operands[k], true, i <= entered_until, seen);
        for (int k = 0; k < statement->target_count; k++)
            start_as_nil(r, statement->targets[k], false, i <= entered_until, seen);
    }
    add_assignment(r, r->entry, number_of(0));
}

static void rewrite(redirector *r, int *starts, int *own) {
    const lua_function *function = r->function;
    add_first_assignments(r);
    for (int i = 0; i < function->code_count; i++) {
        lua_statement statement = function->code[i];
        bool enters = enters_loop(r, i);
        r->line = statement.line;
        starts[i] = (int)r->code.count;
        add_dispatch(r, i);
        if (r->earliest_source[i] >= 0) add_assignment(r, r->entry, number_of(0));
        if (enters) {
            add_assignment(r, r->entry, number_of(statement.jump));
            statement.jump = first_stop(r, i, statement.jump);
        }
        own[i] = (int)r->code.count;
        MK_PUSH(&r->code, r->pool->error, statement);
        if (enters && statement.kind == STATEMENT_BRANCH) add_assignment(r, r->entry, number_of(0));
    }
}

bool mk_lua_redirect_entries(lua_pool *pool, lua_function *function) {
    size_t count = (size_t)function->code_count;
    redirector r = {pool, function, mk_lua_find_loops(pool, function), mk_lua_allocate(pool, count, sizeof(int)),
                    .line = function->line};
    if (!r.places || !r.earliest_source) return false;
    bool has_entries = false;
    for (size_t i = 0; i < count; i++) r.earliest_source[i] = -1;
    for (int i = function->code_count - 1; i >= 0; i--) {
        if (!enters_loop(&r, i)) continue;
        r.earliest_source[function->code[i].jump] = i;
        has_entries = true;
    }
    if (!has_entries) return true;

    int *starts = mk_lua_allocate(pool, count, sizeof *starts), *own = mk_lua_allocate(pool, count, sizeof *own);
    if (!starts || !own || !(r.entry = mk_lua_allocate(pool, 1, sizeof *r.entry))) return false;
    *r.entry = (lua_variable){"entry", function->variable_count++, .uses = 1};
    rewrite(&r, starts, own);
    lua_statement *code = pool->error->status ? NULL : mk_lua_allocate(pool, r.code.count, sizeof *code);
    for (size_t i = 0; code && i < r.code.count; i++) {
        code[i] = r.code.items[i];
        if (mk_lua_jumps(&code[i])) code[i].jump = (code[i].kind == STATEMENT_FOR_NEXT ? own : starts)[code[i].jump];
    }
    function->code = code;
    function->code_count = code ? (int)r.code.count : 0;
    mk_free(r.code.items);
    return code;
}
