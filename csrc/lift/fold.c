/* Rebuilds expressions. Flat statements are pushed on a stack in order, and the top two are combined while they can be:
 *
 *   t = e; ... t ...                       the one use of a temporary takes its expression
 *   t = {}; t.k = v                        a constructor takes its entries
 *   branch a; branch b                     `and`, `or` as a condition
 *   branch a carrying t; t = b             `and`, `or` as a value
 *
 * Nothing is combined across a place that something else still jumps to, and nothing changes the order of evaluation.
 * Jumps are compared by where they end up, since the compiler redirects a jump that lands on another. */
#include <string.h>

#include "lift/syntax.h"

enum { MAX_EXPRESSION_DEPTH = 100, MAX_JUMP_CHAIN = 100 };

typedef struct {
    lua_statement statement;
    int start; /* the first instruction that it stands for */
} item;

typedef struct {
    lua_pool *pool;
    lua_function *function;
    int *destinations; /* where control ends up from each instruction, past jumps and what does nothing */
    int *arrivals;     /* how many jumps end up at each instruction */
    int *starts;       /* of each instruction, with the temporaries that it took */
    int next;          /* the destination of falling off the stack's top */
    MK_LIST(item) stack;
} folder;

static bool does_nothing(const lua_statement *statement) {
    return statement->kind == STATEMENT_NOTHING || statement->kind == STATEMENT_CLOSE;
}

static void find_destinations(folder *f) {
    lua_statement *code = f->function->code;
    int count = f->function->code_count, *to = f->destinations;
    for (int pc = count - 1; pc >= 0; pc--) to[pc] = does_nothing(&code[pc]) ? to[pc + 1] : pc;
    for (int pc = 0; pc < count; pc++) {
        if (!mk_lua_jumps(&code[pc]) || code[pc].kind == STATEMENT_FOR_NEXT) continue;
        int target = to[code[pc].jump];
        for (int hop = 0; hop < MAX_JUMP_CHAIN && code[target].kind == STATEMENT_JUMP; hop++)
            target = to[code[target].jump];
        code[pc].jump = target;
        f->arrivals[target] += code[pc].is_reachable;
    }
    for (int pc = 0; pc < count; pc++)
        if (code[to[pc]].kind == STATEMENT_JUMP) to[pc] = code[to[pc]].jump;
}

static lua_statement *top(folder *f) {
    return &f->stack.items[f->stack.count - 1].statement;
}

/* The statement under the top, if control can only reach the top through it. */
static lua_statement *under_top(folder *f) {
    if (f->stack.count < 2 || f->arrivals[f->stack.items[f->stack.count - 1].start]) return NULL;
    return &f->stack.items[f->stack.count - 2].statement;
}

/* The top takes the place of the statement under it. */
static void sink_top(folder *f) {
    f->stack.items[f->stack.count - 2].statement = *top(f);
    f->stack.count--;
}

static lua_variable *only_target(const lua_statement *statement) {
    return statement->target_count == 1 ? statement->targets[0]->variable : NULL;
}

static lua_variable *assigned_variable(const lua_statement *statement) {
    return statement && statement->kind == STATEMENT_ASSIGN ? only_target(statement) : NULL;
}

static bool is_temporary(const lua_variable *variable) {
    return !variable->name && !variable->is_captured && variable->definitions == 1 && variable->uses == 1;
}

static bool is_shallow(const lua_statement *statement) {
    return statement->operands[0]->depth < MAX_EXPRESSION_DEPTH;
}

/* With no variable given: whether it mentions one that a closure assigns. */
static bool mentions(const lua_expression *expression, const lua_variable *variable) {
    if (expression->kind == EXPRESSION_LOCAL)
        return variable ? expression->variable == variable : expression->variable->is_shared;
    for (int i = 0; i < expression->count; i++)
        if (mentions(expression->operands[i], variable)) return true;
    return false;
}

static bool is_ready(folder *f, const lua_expression *operand) {
    const lua_statement *producer = under_top(f);
    const lua_variable *produced = assigned_variable(producer);
    return produced && operand->variable == produced && is_temporary(produced) &&
           (is_shallow(producer) || producer->operands[0]->is_open);
}

/* `a > b` is compiled as `b < a`, with `a` still computed first. */
static void restore_comparison(folder *f, lua_expression *comparison) {
    lua_expression **operands = comparison->operands, *left = operands[0], *right = operands[1];
    if (!is_ready(f, left) || right->kind != EXPRESSION_LOCAL) return;
    /* Against a variable the order is lost, but a literal or a length is more often written on the right. */
    lua_expression_kind kind = under_top(f)->operands[0]->kind;
    if (!is_temporary(right->variable) && kind != EXPRESSION_LITERAL && kind != EXPRESSION_LENGTH) return;
    if (comparison->op != MK_EQ) comparison->op = comparison->op == MK_LT ? MK_GT : MK_GE;
    operands[0] = right;
    operands[1] = left;
}

static void take(folder *f, lua_expression **operand) {
    *operand = under_top(f)->operands[0];
    (*operand)->is_taken = true;
    sink_top(f);
}

/* `upvalue[key]` reads the upvalue once it has the key. */
static void take_captured_table(folder *f, lua_expression *subscript) {
    if (!is_ready(f, subscript->operands[0]) || under_top(f)->operands[0]->kind != EXPRESSION_UPVALUE) return;
    take(f, subscript->operands);
    subscript->index = 1;
}

/* The last operand was computed last, so its producer is nearest. Gives the operands' depth. */
static int take_operands(folder *f, lua_expression **operands, int count) {
    int depth = 0;
    /* But a literal on the left is loaded last. */
    if (count && is_ready(f, operands[0]) && under_top(f)->operands[0]->kind == EXPRESSION_LITERAL) take(f, operands);
    for (int i = count - 1; i >= 0; i--) {
        lua_expression *operand = operands[i];
        if (is_ready(f, operand)) {
            take(f, &operands[i]);
        } else if (operand->count) {
            if (operand->kind == EXPRESSION_COMPARE) restore_comparison(f, operand);
            if (operand->kind == EXPRESSION_INDEX) take_captured_table(f, operand);
            operand->depth = 1 + take_operands(f, operand->operands, operand->count);
        }
        depth = MK_MAX(depth, operands[i]->depth);
    }
    return depth;
}

static void take_temporaries(folder *f) {
    const lua_statement *statement = top(f);
    /* A call in a temporary may assign a local that this instruction reads afterwards. */
    for (int i = 0; i < statement->count; i++)
        if (mentions(statement->operands[i], NULL)) return;
    take_operands(f, statement->operands, statement->count);
}

static bool add_entry(folder *f, lua_expression *table, lua_expression *key, lua_expression *value) {
    bool is_full = (table->count & (table->count - 1)) == 0;
    if (is_full) {
        lua_expression **larger = mk_lua_allocate(f->pool, (size_t)MK_MAX(2 * table->count, 2), sizeof *larger);
        if (!larger) return false;
        for (int i = 0; i < table->count; i++) larger[i] = table->operands[i];
        table->operands = larger;
    }
    if (!key) return false;
    table->operands[table->count++] = key;
    table->operands[table->count++] = value;
    table->depth = MK_MAX(table->depth, MK_MAX(key->depth, value->depth) + 1);
    f->stack.count--;
    return true;
}

/* The variable that a table is built in. No closure can have seen it yet. */
static lua_variable *constructed_variable(const lua_statement *statement) {
    lua_variable *owner = assigned_variable(statement);
    return owner && statement->operands[0]->kind == EXPRESSION_TABLE && !statement->operands[0]->is_taken ? owner
                                                                                                          : NULL;
}

static bool combine_constructor(folder *f, const lua_statement *first, const lua_statement *second) {
    lua_variable *owner = constructed_variable(first), *listed = assigned_variable(second);
    if (!owner) return false;
    lua_expression *table = first->operands[0];
    if (listed && listed->list == owner && is_temporary(listed) && is_shallow(second)) {
        listed->list = NULL;
        lua_literal position = {LITERAL_INTEGER, .integer = listed->list_position};
        return add_entry(f, table, mk_lua_literal(f->pool, position), second->operands[0]);
    }
    if (second->kind != STATEMENT_STORE || second->operands[0]->variable != owner || !table->index) return false;
    for (int i = 1; i <= 2; i++) {
        const lua_expression *operand = second->operands[i];
        if (mentions(operand, owner) || operand->depth >= MAX_EXPRESSION_DEPTH) return false;
    }
    /* The room is rounded up, so this may be a store that follows the constructor. With a literal key it is the same.
     */
    if (second->operands[1]->kind != EXPRESSION_LITERAL && owner->name) return false;
    table->index--;
    owner->uses--;
    return add_entry(f, table, second->operands[1], second->operands[2]);
}

/* Leans to the right, so that `c and a or ...` stays in one piece, and drops the `or false` that ends a comparison. */
static lua_expression *logic(folder *f, bool is_or, lua_expression *left, lua_expression *right) {
    lua_expression_kind kind = is_or ? EXPRESSION_OR : EXPRESSION_AND;
    if (!left || !right) return NULL;
    if (left->kind == kind) return logic(f, is_or, left->operands[0], logic(f, is_or, left->operands[1], right));
    bool is_false =
        right->kind == EXPRESSION_LITERAL && right->literal.kind == LITERAL_BOOLEAN && !right->literal.integer;
    if (is_or && is_false && mk_lua_is_boolean(left)) return left;
    return mk_lua_expression(f->pool, kind, left->line, LUA_OPERANDS(left, right));
}

static bool absorb_branch(folder *f, const lua_statement *branch, bool is_or, lua_expression *left) {
    lua_statement *second = top(f);
    lua_expression *combined = logic(f, is_or, left, second->operands[0]);
    if (!combined) return false;
    second->operands[0] = combined;
    second->drops_tested = false;
    if (branch->target_count) only_target(branch)->definitions--;
    f->arrivals[branch->jump]--;
    sink_top(f);
    return true;
}

static bool combine_branch(folder *f, const lua_statement *first, const lua_statement *second) {
    bool is_branch = second->kind == STATEMENT_BRANCH;
    if (first->kind != STATEMENT_BRANCH || !(is_branch || assigned_variable(second))) return false;
    if (!is_shallow(first) || !is_shallow(second) || second->operands[0]->is_open) return false;
    lua_expression *tested = first->operands[0];
    bool skips = first->jump == f->next, same_target = only_target(first) == only_target(second);
    if (!is_branch) return skips && same_target && absorb_branch(f, first, first->sense, tested);
    bool together = first->jump == second->jump && same_target;
    if (first->target_count)
        return together && first->sense == second->sense && absorb_branch(f, first, first->sense, tested);
    if (!together && !skips) return false;
    bool is_or = together == second->sense;
    return absorb_branch(f, first, is_or, mk_lua_condition(f->pool, tested, first->sense == is_or));
}

/* When the value is in the right register already, the compiler only tests it. */
static bool combine_test(folder *f, const lua_statement *first, lua_statement *second) {
    lua_variable *variable = assigned_variable(first);
    if (!variable || second->kind != STATEMENT_BRANCH || !second->drops_tested || second->target_count) return false;
    if (second->operands[0]->variable != variable || variable->is_captured || first->operands[0]->is_open) return false;
    second->operands = first->operands;
    second->targets = first->targets;
    second->target_count = 1;
    variable->uses--;
    sink_top(f);
    return true;
}

/* `t = a or t` has no code for its last operand. */
static bool complete_value(folder *f, lua_statement *branch) {
    if (branch->kind != STATEMENT_BRANCH || !branch->target_count || branch->jump != f->next) return false;
    if (!branch->drops_tested && only_target(branch)->definitions > 1) { /* otherwise nothing needs the old value */
        lua_expression *value = logic(f, branch->sense, branch->operands[0], branch->targets[0]);
        if (!value) return false;
        branch->operands[0] = value;
        only_target(branch)->uses++;
    }
    branch->kind = STATEMENT_ASSIGN;
    f->arrivals[branch->jump]--;
    return true;
}

static void combine(folder *f) {
    while (f->stack.count) {
        lua_statement *first = under_top(f), *second = top(f);
        bool combined = first && (combine_constructor(f, first, second) || combine_test(f, first, second) ||
                                  combine_branch(f, first, second));
        if (!combined && !complete_value(f, second)) return;
    }
}

static bool push(folder *f, lua_statement statement, int pc) {
    if (!MK_PUSH(&f->stack, f->pool->error, (item){statement, pc})) return false;
    take_temporaries(f);
    f->starts[pc] = f->stack.items[f->stack.count - 1].start;
    combine(f);
    return true;
}

/* Only the items that the constructor could not take remain. */
static bool push_fill(folder *f, lua_statement fill, int pc) {
    int kept = 1;
    for (int i = 1; i < fill.count; i += 2) {
        if (!fill.operands[i + 1]->variable->list) continue;
        fill.operands[kept++] = fill.operands[i];
        fill.operands[kept++] = fill.operands[i + 1];
    }
    fill.count = kept;
    if (kept > 1 || f->arrivals[pc]) return push(f, fill, pc);
    fill.operands[0]->variable->uses--;
    combine(f);
    return true;
}

static bool push_instruction(folder *f, int pc) {
    lua_statement statement = f->function->code[pc];
    int after = f->destinations[MK_MIN(pc + 1, f->function->code_count - 1)];
    f->next = after;
    if (statement.kind == STATEMENT_FILL) return push_fill(f, statement, pc);
    if (statement.kind == STATEMENT_FOR_NEXT) statement.jump = f->starts[statement.jump];
    lua_expression_kind kind = statement.kind == STATEMENT_ASSIGN ? statement.operands[0]->kind : EXPRESSION_CALL;
    if (kind == EXPRESSION_CALL || kind == EXPRESSION_VARARG) return push(f, statement, pc);

    /* One value, then nils. Only the first of these can be jumped to, so the others start at no instruction. */
    int count = statement.target_count, nowhere = f->function->code_count;
    statement.target_count = 1;
    for (int i = 0; i < count; i++, statement.targets++) {
        f->next = i == count - 1 ? after : nowhere;
        if (i) statement.operands = mk_lua_list(f->pool, LUA_OPERANDS(mk_lua_literal(f->pool, (lua_literal){0})));
        if (!statement.operands || !push(f, statement, i ? nowhere : pc)) return false;
    }
    return true;
}

static lua_expression *new_local(folder *f, int line, int uses) {
    lua_expression *local = mk_lua_expression(f->pool, EXPRESSION_LOCAL, line, NULL, 0);
    if (!local || !(local->variable = mk_lua_allocate(f->pool, 1, sizeof *local->variable))) return NULL;
    *local->variable = (lua_variable){.index = f->function->variable_count++, .definitions = 1, .uses = uses};
    return local;
}

/* How many statements from `first` on belong to its constructor, with the temporaries that kept them out of it. */
static size_t constructor_length(const folder *f, size_t first) {
    const lua_variable *owner = only_target(&f->stack.items[first].statement);
    size_t length = 1;
    for (size_t i = first + 1; i < f->stack.count && !f->arrivals[f->stack.items[i].start]; i++) {
        const lua_statement *next = &f->stack.items[i].statement;
        bool is_store = next->kind == STATEMENT_STORE || next->kind == STATEMENT_FILL;
        const lua_variable *assigned = assigned_variable(next);
        bool belongs = is_store ? next->operands[0]->variable == owner : assigned && is_temporary(assigned);
        if (!belongs) break;
        for (int k = is_store; k < next->count; k++)
            if (mentions(next->operands[k], owner)) return length;
        if (is_store) length = i - first + 1;
    }
    return length;
}

/* A variable that is assigned again keeps a copy of its table, so the table must be complete first:
 * `v = {}; v.k = e` becomes `t = {}; t.k = e; v = t`. */
static void finish_constructor(folder *f, size_t first) {
    lua_statement made = f->stack.items[first].statement;
    const lua_variable *owner = constructed_variable(&made);
    size_t length = owner && (owner->definitions > 1 || owner->is_shared) ? constructor_length(f, first) : 1;
    if (length == 1) return;
    lua_expression *table = new_local(f, made.line, (int)length);
    lua_expression **alone = mk_lua_list(f->pool, LUA_OPERANDS(table));
    if (!table || !alone || !MK_PUSH(&f->stack, f->pool->error, (item){0})) return;
    table->name = table->variable->name = owner->name;
    item *items = f->stack.items + first;
    memmove(items + length + 1, items + length, (f->stack.count - 1 - first - length) * sizeof *items);
    made.operands = items[0].statement.targets = alone;
    items[length] = (item){made, f->function->code_count};
    for (size_t i = 1; i < length; i++)
        if (items[i].statement.kind != STATEMENT_ASSIGN) items[i].statement.operands[0] = table;
}

static bool carries_value(const lua_statement *statement) {
    return statement->kind == STATEMENT_BRANCH && statement->target_count;
}

static int spelled_length(const lua_statement *statement) {
    return !carries_value(statement) ? 1 : statement->drops_tested ? 2 : 4;
}

/* Spells a branch that still carries a value with plain statements, at `position` of the new code. */
static bool spell_out(folder *f, lua_statement branch, lua_statement *out, int position) {
    lua_expression *held = branch.drops_tested ? branch.targets[0] : new_local(f, branch.line, 2);
    if (!held) return false;
    for (int i = 0; i < spelled_length(&branch); i++) out[i] = branch;
    out[0].kind = STATEMENT_ASSIGN;
    out[0].targets = out[1].operands = mk_lua_list(f->pool, LUA_OPERANDS(held));
    out[1].target_count = 0;
    if (branch.drops_tested) return out[0].targets;

    lua_expression *tested = mk_lua_expression(f->pool, EXPRESSION_TESTED, branch.line, LUA_OPERANDS(held));
    if (!tested) return false;
    tested->index = branch.sense;
    out[1].sense = !branch.sense;
    out[1].jump = position + 4;
    out[2].kind = STATEMENT_ASSIGN;
    out[2].operands = mk_lua_list(f->pool, LUA_OPERANDS(tested));
    out[3].kind = STATEMENT_JUMP;
    return !f->pool->error->status;
}

/* Makes the stack the function's code. A dead jump may have lost its target, and then does nothing. */
static bool replace_code(folder *f) {
    int *positions = f->destinations, count = 0;
    for (int pc = 0; pc <= f->function->code_count; pc++) positions[pc] = -1;
    for (size_t i = 0; i < f->stack.count; i++) {
        positions[f->stack.items[i].start] = count;
        count += spelled_length(&f->stack.items[i].statement);
    }
    lua_statement *code = mk_lua_allocate(f->pool, (size_t)count, sizeof *code);
    if (!code) return false;
    int position = 0;
    for (size_t i = 0; i < f->stack.count; i++) {
        lua_statement statement = f->stack.items[i].statement;
        if (mk_lua_jumps(&statement) && (statement.jump = positions[statement.jump]) < 0)
            statement.kind = STATEMENT_NOTHING;
        code[position] = statement;
        if (carries_value(&statement) && !spell_out(f, statement, &code[position], position)) return false;
        position += spelled_length(&statement);
    }
    f->function->code = code;
    f->function->code_count = count;
    return true;
}

bool mk_lua_fold(lua_pool *pool, lua_function *function) {
    size_t count = (size_t)function->code_count + 1;
    folder f = {pool, function, .destinations = mk_lua_allocate(pool, count, sizeof(int)),
                .arrivals = mk_lua_allocate(pool, count, sizeof(int)),
                .starts = mk_lua_allocate(pool, count, sizeof(int))};
    if (!f.destinations || !f.arrivals || !f.starts) return false;
    find_destinations(&f);
    for (int pc = 0; pc < function->code_count && !pool->error->status; pc++) {
        const lua_statement *statement = &function->code[pc];
        /* Dead jumps stay: they still show where an `if` or a loop ended. */
        bool is_kept = statement->kind == STATEMENT_JUMP ||
                       (statement->kind == STATEMENT_FOR_NEXT && function->code[statement->jump].is_reachable);
        if (is_kept || (statement->is_reachable && !does_nothing(statement))) push_instruction(&f, pc);
    }
    for (size_t i = 0; i < f.stack.count && !pool->error->status; i++) finish_constructor(&f, i);
    bool folded = !pool->error->status && replace_code(&f);
    mk_free(f.stack.items);
    return folded;
}
