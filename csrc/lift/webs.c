/* Turns registers into variables. A variable is a web: the assignments that reach a common use. That needs no debug
 * information, and lets one Lua local hold an integer here and a float there.
 *
 * Liveness is computed first. Then one walk down the code carries each register's current web, and joins the webs of
 * live registers wherever paths meet. A register that a closure has captured is live until its scope closes, and
 * assigning it continues its web. */
#include <string.h>

#include "lift/syntax.h"

typedef struct {
    uint64_t words[MK_MAX_REGISTERS / 64];
} register_set;

typedef struct {
    register_set read, written, captured; /* by the statement itself */
    register_set open;                    /* captured earlier and still in scope */
    register_set live;                    /* on entry */
    bool is_target;
    lua_variable **webs; /* of the live registers, at a jump's target */
} point;

typedef struct {
    lua_pool *pool;
    lua_function *function;
    point *points;
    lua_variable *current[MK_MAX_REGISTERS];
} web_finder;

static bool has(const register_set *set, int index) {
    return set->words[index / 64] >> index % 64 & 1;
}

static void add(register_set *set, int index) {
    set->words[index / 64] |= (uint64_t)1 << index % 64;
}

/* Adds `more` without `except`, and says whether that changed the set. */
static bool add_all(register_set *set, const register_set *more, const register_set *except) {
    uint64_t added = 0;
    for (size_t i = 0; i < MK_COUNT(set->words); i++) {
        uint64_t bits = more->words[i] & ~(except ? except->words[i] : 0);
        added |= bits & ~set->words[i];
        set->words[i] |= bits;
    }
    return added;
}

static void note_reads(point *at, const lua_expression *expression, bool captures) {
    if (expression->kind == EXPRESSION_LOCAL) add(captures ? &at->captured : &at->read, expression->index);
    for (int i = 0; i < expression->count; i++)
        note_reads(at, expression->operands[i], expression->kind == EXPRESSION_CLOSURE);
}

/* At a label that ends its block, Lua 5.4.4 closes only the registers above the block's last local, which misses those
 * of the scopes that a `goto` left earlier. The ends of those scopes lie between the two. */
static void close_skipped_scopes(lua_statement *code, int jump) {
    lua_statement *label = &code[code[jump].jump];
    if (label->kind != STATEMENT_CLOSE) return;
    for (int pc = jump + 1; pc < code[jump].jump; pc++) {
        bool jumps_back = code[pc + 1].kind == STATEMENT_JUMP && code[pc + 1].jump <= jump;
        if (code[pc].kind == STATEMENT_CLOSE && !jumps_back)
            label->first_closed = MK_MIN(label->first_closed, code[pc].first_closed);
    }
}

/* Also finds what is reachable. */
static void find_open_registers(web_finder *w) {
    lua_statement *code = w->function->code;
    code[0].is_reachable = true;
    for (bool changed = true; changed;) {
        changed = false;
        for (int pc = 0; pc < w->function->code_count; pc++) {
            if (!code[pc].is_reachable) continue;
            point *at = &w->points[pc];
            register_set open = at->open;
            add_all(&open, &at->captured, NULL);
            int successors[] = {mk_lua_falls_through(&code[pc]) ? pc + 1 : -1,
                                mk_lua_jumps(&code[pc]) ? code[pc].jump : -1};
            for (size_t i = 0; i < MK_COUNT(successors); i++) {
                int next = successors[i];
                if (next < 0) continue;
                register_set closed = {0};
                if (code[next].kind == STATEMENT_CLOSE)
                    for (int r = code[next].first_closed; r < MK_MAX_REGISTERS; r++) add(&closed, r);
                bool grew = add_all(&w->points[next].open, &open, &closed) || !code[next].is_reachable;
                code[next].is_reachable = true;
                changed |= grew && next <= pc;
            }
        }
    }
}

static void find_live_registers(web_finder *w) {
    const lua_statement *code = w->function->code;
    for (bool changed = true; changed;) {
        changed = false;
        for (int pc = w->function->code_count - 1; pc >= 0; pc--) {
            if (!code[pc].is_reachable) continue;
            point *at = &w->points[pc];
            bool writes_on_jump = code[pc].kind == STATEMENT_BRANCH, grew = add_all(&at->live, &at->read, NULL);
            grew |= add_all(&at->live, &at->open, NULL);
            grew |=
                add_all(&at->live, &at->captured, &at->written); /* a recursive function captures its own register */
            if (mk_lua_falls_through(&code[pc]))
                grew |= add_all(&at->live, &at[1].live, writes_on_jump ? NULL : &at->written);
            if (mk_lua_jumps(&code[pc]))
                grew |= add_all(&at->live, &w->points[code[pc].jump].live, writes_on_jump ? &at->written : NULL);
            changed |= grew && at->is_target;
        }
    }
}

static lua_variable *representative(lua_variable *variable) {
    for (; variable->merged; variable = variable->merged)
        if (variable->merged->merged) variable->merged = variable->merged->merged;
    return variable;
}

static lua_variable *new_web(web_finder *w) {
    lua_variable *variable = mk_lua_allocate(w->pool, 1, sizeof *variable);
    if (variable) variable->index = -1;
    return variable;
}

static lua_variable *current_web(web_finder *w, int index) {
    if (!w->current[index]) w->current[index] = new_web(w);
    return w->current[index];
}

static bool arrive(web_finder *w, point *at) {
    int count = w->function->register_count;
    if (!at->webs && !(at->webs = mk_lua_allocate(w->pool, (size_t)count, sizeof *at->webs))) return false;
    for (int r = 0; r < count; r++) {
        if (!has(&at->live, r)) continue;
        if (!current_web(w, r)) return false;
        if (!at->webs[r]) at->webs[r] = w->current[r];
        lua_variable *mine = representative(w->current[r]), *theirs = representative(at->webs[r]);
        if (mine != theirs) mine->merged = theirs;
    }
    return true;
}

static void bind_reads(web_finder *w, lua_expression *expression) {
    if (expression->kind == EXPRESSION_LOCAL) expression->variable = current_web(w, expression->index);
    for (int i = 0; i < expression->count; i++) bind_reads(w, expression->operands[i]);
}

static void bind_targets(web_finder *w, const point *at, lua_expression **targets, int count) {
    for (int i = 0; i < count; i++) {
        int index = targets[i]->index;
        if (!at || !has(&at->open, index)) w->current[index] = NULL;
        targets[i]->variable = current_web(w, index);
    }
}

static bool walk_statement(web_finder *w, lua_statement *statement, point *at) {
    point *target = &w->points[statement->jump];
    bool is_closure = statement->kind == STATEMENT_ASSIGN && statement->operands[0]->kind == EXPRESSION_CLOSURE;
    if (is_closure) bind_targets(w, at, statement->targets, 1);
    for (int i = 0; i < statement->count; i++) bind_reads(w, statement->operands[i]);
    if (statement->kind != STATEMENT_BRANCH) {
        if (mk_lua_jumps(statement) && !arrive(w, target)) return false;
        if (!is_closure) bind_targets(w, at, statement->targets, statement->target_count);
        return true;
    }
    if (!statement->target_count) {
        const lua_expression *tested = statement->operands[0];
        statement->drops_tested =
            tested->kind == EXPRESSION_LOCAL && has(&target->live, tested->index) && !has(&at[1].live, tested->index);
        return arrive(w, target);
    }
    lua_variable **slot = &w->current[statement->targets[0]->index], *kept = *slot;
    bind_targets(w, at, statement->targets, 1);
    bool arrived = arrive(w, target);
    *slot = kept;
    return arrived;
}

static bool walk(web_finder *w) {
    lua_function *function = w->function;
    bind_targets(w, NULL, function->parameters, function->parameter_count);
    bool falls_in = true;
    for (int pc = 0; pc < function->code_count; pc++) {
        lua_statement *statement = &function->code[pc];
        point *at = &w->points[pc];
        if (!statement->is_reachable) continue;
        if (at->is_target) {
            if (!falls_in) memset(w->current, 0, sizeof w->current);
            for (int r = 0; !falls_in && at->webs && r < function->register_count; r++) w->current[r] = at->webs[r];
            if (!arrive(w, at)) return false;
        }
        if (!walk_statement(w, statement, at)) return false;
        falls_in = mk_lua_falls_through(statement);
    }
    return !w->pool->error->status;
}

static lua_variable *settle(lua_function *function, lua_expression *local) {
    lua_variable *variable = local->variable = representative(local->variable);
    if (variable->index < 0) variable->index = function->variable_count++;
    return variable;
}

/* A web is named by its uses: at an assignment, the register may still be another local's or no local's. */
static void count_uses(lua_function *function, lua_expression *expression) {
    if (expression->kind == EXPRESSION_LOCAL) {
        lua_variable *variable = settle(function, expression);
        variable->uses++;
        if (!variable->name) variable->name = expression->name;
    }
    for (int i = 0; i < expression->count; i++) {
        lua_expression *operand = expression->operands[i];
        count_uses(function, operand);
        if (expression->kind != EXPRESSION_CLOSURE || operand->kind != EXPRESSION_LOCAL) continue;
        operand->variable->is_captured = true;
        operand->variable->is_shared |= expression->function->assigns_upvalue[i];
    }
}

static void count_all(lua_function *function) {
    for (int i = 0; i < function->parameter_count; i++) {
        lua_variable *variable = settle(function, function->parameters[i]);
        variable->definitions++;
        variable->name = function->parameters[i]->name;
    }
    for (int pc = 0; pc < function->code_count; pc++) {
        lua_statement *statement = &function->code[pc];
        if (!statement->is_reachable) continue;
        for (int i = 0; i < statement->count; i++) count_uses(function, statement->operands[i]);
        for (int i = 0; i < statement->target_count; i++) settle(function, statement->targets[i])->definitions++;
        for (int i = 2; statement->kind == STATEMENT_FILL && i < statement->count; i += 2) {
            statement->operands[i]->variable->list = statement->operands[0]->variable;
            statement->operands[i]->variable->list_position = statement->operands[i - 1]->literal.integer;
        }
    }
}

bool mk_lua_find_webs(lua_pool *pool, lua_function *function) {
    web_finder w = {.pool = pool, .function = function};
    w.points = mk_allocate((size_t)function->code_count * sizeof *w.points, pool->error);
    if (!w.points) return false;
    for (int pc = 0; pc < function->code_count; pc++) {
        const lua_statement *statement = &function->code[pc];
        for (int i = 0; i < statement->count; i++) note_reads(&w.points[pc], statement->operands[i], false);
        for (int i = 0; i < statement->target_count; i++) add(&w.points[pc].written, statement->targets[i]->index);
        if (mk_lua_jumps(statement)) w.points[statement->jump].is_target = true;
        if (statement->kind == STATEMENT_JUMP) close_skipped_scopes(function->code, pc);
    }
    find_open_registers(&w);
    find_live_registers(&w);
    bool found = walk(&w);
    if (found) count_all(function);
    mk_free(w.points);
    return found;
}
