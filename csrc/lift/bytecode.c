/* The only file that knows Lua 5.4's dump format. Each instruction becomes one flat statement at
 * the same position, with constants and immediates as literals, and with a test and its jump made one. Nothing in the
 * input is trusted: every count, register, constant and jump is checked before a later stage relies on it. */
#include <string.h>

#include "lift/instruction.h"
#include "lift/syntax.h"

enum { TAG_NIL = 0, TAG_FALSE = 1, TAG_TRUE = 17, TAG_INTEGER = 3, TAG_FLOAT = 19, TAG_SHORT = 4, TAG_LONG = 20 };
enum { FIRST_ARITHMETIC_EVENT = 6, ABSOLUTE_LINE = -128, MAX_FUNCTION_NESTING = 200 };

typedef struct {
    lua_pool *pool;
    const char *file;
    const unsigned char *next, *end;
    bool is_damaged;
} reader;

typedef struct {
    const char *name;
    int start, end;
} local_scope;

typedef struct prototype {
    lua_function *function;
    const unsigned char *words, *upvalues; /* four bytes an instruction; in-stack, index and kind an upvalue */
    lua_literal *constants;
    struct prototype *children;
    local_scope *locals;
    const char **upvalue_names;
    int constant_count, child_count, local_count, upvalue_name_count;
} prototype;

typedef struct {
    reader *in;
    const prototype *from;
    lua_statement *statement;
    int pc, active_count, next_local;
    const local_scope *active[MK_MAX_REGISTERS];
} decoder;

static bool require(reader *in, bool condition) {
    in->is_damaged |= !condition;
    return condition;
}

static bool is_reading(const reader *in) {
    return !in->is_damaged && !in->pool->error->status;
}

static const unsigned char *read_bytes(reader *in, size_t count) {
    if (!require(in, count <= (size_t)(in->end - in->next))) return NULL;
    in->next += count;
    return in->next - count;
}

static int read_byte(reader *in) {
    const unsigned char *byte = read_bytes(in, 1);
    return byte ? *byte : 0;
}

static void read_into(reader *in, void *value, size_t size) {
    const unsigned char *bytes = read_bytes(in, size);
    if (bytes) memcpy(value, bytes, size);
}

/* Seven bits a byte, most significant first; the last byte has its top bit set. */
static int read_int(reader *in) {
    int value = 0;
    while (!in->is_damaged && require(in, value < 1 << 24)) {
        int byte = read_byte(in);
        value = value << 7 | (byte & 0x7f);
        if (byte & 0x80) return value;
    }
    return 0;
}

/* Every item takes a byte at least, which bounds what a damaged count can allocate. */
static int read_count(reader *in) {
    int count = read_int(in);
    return require(in, count <= in->end - in->next) ? count : 0;
}

static void *read_list(reader *in, int *count, size_t item_size) {
    *count = read_count(in);
    void *list = mk_lua_allocate(in->pool, (size_t)*count, item_size);
    if (!list) *count = 0;
    return list;
}

static lua_literal read_string(reader *in) {
    int size = read_int(in);
    const char *bytes = size ? (const char *)read_bytes(in, (size_t)size - 1) : NULL;
    if (!bytes) return (lua_literal){0};
    return (lua_literal){LITERAL_STRING, .length = (size_t)size - 1,
                         .string = mk_arena_string(in->pool->arena, bytes, (size_t)size - 1, in->pool->error)};
}

static lua_literal read_constant(reader *in) {
    lua_literal literal = {0};
    int tag = read_byte(in);
    switch (tag) {
    case TAG_NIL: break;
    case TAG_FALSE:
    case TAG_TRUE: literal = (lua_literal){LITERAL_BOOLEAN, .integer = tag == TAG_TRUE}; break;
    case TAG_INTEGER:
    case TAG_FLOAT:
        literal.kind = tag == TAG_FLOAT ? LITERAL_FLOAT : LITERAL_INTEGER;
        read_into(in, &literal.integer, sizeof literal.integer);
        break;
    default: literal = read_string(in); require(in, (tag == TAG_SHORT || tag == TAG_LONG) && literal.kind);
    }
    return literal;
}

/* A line is the one before plus a signed byte, or else the next of a second list. */
static void read_lines(reader *in, lua_function *function) {
    int count = read_count(in);
    const signed char *steps = (const signed char *)read_bytes(in, (size_t)count);
    int absolute_count = read_count(in);
    int64_t line = function->line;
    require(in, count == 0 || count == function->code_count);
    for (int pc = 0; pc < count && is_reading(in); pc++) {
        if (steps[pc] != ABSOLUTE_LINE)
            line += steps[pc];
        else if (require(in, absolute_count-- > 0 && read_int(in) == pc))
            line = read_int(in);
        if (require(in, line >= 0 && line <= INT32_MAX)) function->code[pc].line = (int)line;
    }
    require(in, absolute_count == 0);
}

static instruction fetch(const decoder *d, int pc) {
    if (pc < 0 || pc >= d->from->function->code_count) return (instruction){.op = OP_NONE};
    uint32_t word;
    memcpy(&word, d->from->words + sizeof word * (size_t)pc, sizeof word);
    return mk_decode_instruction(word);
}

static instruction fetch_expected(decoder *d, int pc, opcode op) {
    instruction found = fetch(d, pc);
    require(d->in, found.op == op);
    return found;
}

static int jump_target(instruction jump, int pc) {
    return pc + 1 + jump.ax - 0xffffff;
}

static bool is_test(instruction i) {
    return i.op >= OP_EQ && i.op <= OP_TESTSET;
}

static lua_expression *make(decoder *d, lua_expression_kind kind, lua_expression *const *operands, int count) {
    return mk_lua_expression(d->in->pool, kind, d->statement->line, operands, count);
}

static lua_expression *operation(decoder *d, lua_expression_kind kind, mk_op op, lua_expression *const *operands,
                                 int count) {
    lua_expression *expression = make(d, kind, operands, count);
    if (expression) expression->op = op;
    return expression;
}

static lua_expression *named(decoder *d, lua_expression_kind kind, int index, int limit, const char *name) {
    lua_expression *expression = require(d->in, index >= 0 && index < limit) ? make(d, kind, NULL, 0) : NULL;
    if (!expression) return NULL;
    expression->index = index;
    expression->name = name && *name != '(' ? name : NULL; /* "(for state)" */
    return expression;
}

static lua_expression *local(decoder *d, int index) {
    return named(d, EXPRESSION_LOCAL, index, d->from->function->register_count,
                 index < d->active_count ? d->active[index]->name : NULL);
}

static lua_expression *upvalue(decoder *d, int index) {
    return named(d, EXPRESSION_UPVALUE, index, d->from->function->upvalue_count,
                 index < d->from->upvalue_name_count ? d->from->upvalue_names[index] : NULL);
}

static lua_expression *literal(decoder *d, lua_literal value) {
    return mk_lua_literal(d->in->pool, value);
}

static lua_expression *number(decoder *d, int value, bool is_float) {
    return literal(d, is_float ? (lua_literal){LITERAL_FLOAT, .real = value}
                               : (lua_literal){LITERAL_INTEGER, .integer = value});
}

static lua_expression *constant(decoder *d, int index) {
    return require(d->in, index < d->from->constant_count) ? literal(d, d->from->constants[index]) : NULL;
}

static lua_expression *last_operand(decoder *d, instruction i) {
    return i.k ? constant(d, i.c) : local(d, i.c);
}

static lua_expression **locals(decoder *d, int first, int count) {
    lua_expression *items[MK_MAX_REGISTERS];
    if (!require(d->in, count >= 0 && count <= MK_MAX_REGISTERS)) return NULL;
    for (int i = 0; i < count; i++) items[i] = local(d, first + i);
    return mk_lua_list(d->in->pool, items, count);
}

static lua_expression *over_locals(decoder *d, lua_expression_kind kind, int first, int count) {
    lua_expression **operands = require(d->in, count > 0) ? locals(d, first, count) : NULL;
    return operands ? make(d, kind, operands, count) : NULL;
}

/* How many registers from `first` an instruction reads. A count of 0 means up to the open values just made, which
 * count as one. */
static int operand_count(decoder *d, int first, int encoded, int bias) {
    if (encoded) return encoded + bias;
    instruction before = fetch(d, d->pc - 1);
    require(d->in, before.op == OP_TAILCALL || ((before.op == OP_CALL || before.op == OP_VARARG) && before.c == 0));
    require(d->in, before.a >= first);
    return before.a - first + 1;
}

static void set(decoder *d, lua_statement_kind kind, lua_expression *const *operands, int count) {
    d->statement->kind = kind;
    d->statement->count = count;
    d->statement->operands = operands ? mk_lua_list(d->in->pool, operands, count) : NULL;
}

static void set_locals(decoder *d, lua_statement_kind kind, int first, int count) {
    set(d, kind, locals(d, first, count), count);
}

static void set_targets(decoder *d, int first, int count) {
    d->statement->targets = locals(d, first, count);
    d->statement->target_count = count;
}

static void assign_many(decoder *d, int first, int count, lua_expression *value) {
    set(d, STATEMENT_ASSIGN, LUA_OPERANDS(value));
    set_targets(d, first, count);
}

static void assign(decoder *d, int target, lua_expression *value) {
    assign_many(d, target, 1, value);
}

static void assign_results(decoder *d, int first, int encoded, lua_expression *value) {
    if (value) value->is_open = encoded == 0;
    assign_many(d, first, encoded ? encoded - 1 : 1, value);
}

/* The fallback that follows each binary operation has the operator and operands as they were written. */
static void decode_arithmetic(decoder *d, int target) {
    static const mk_op events[] = {MK_ADD,       MK_SUB,     MK_MUL,    MK_MOD,     MK_POW, MK_DIV,
                                   MK_FLOOR_DIV, MK_BIT_AND, MK_BIT_OR, MK_BIT_XOR, MK_SHL, MK_SHR};
    instruction i = fetch(d, d->pc + 1);
    size_t event = (size_t)(i.c - FIRST_ARITHMETIC_EVENT);
    if (!require(d->in, i.op >= OP_MMBIN && i.op <= OP_MMBINK && event < MK_COUNT(events))) return;
    lua_expression *a = local(d, i.a);
    lua_expression *b = i.op == OP_MMBIN    ? local(d, i.b)
                        : i.op == OP_MMBINI ? number(d, i.b - 127, false)
                                            : constant(d, i.b);
    bool flipped = i.k && i.op != OP_MMBIN;
    assign(d, target,
           operation(d, EXPRESSION_ARITHMETIC, events[event], LUA_OPERANDS(flipped ? b : a, flipped ? a : b)));
}

static lua_expression *tested_value(decoder *d, instruction i) {
    static const mk_op comparisons[] = {MK_EQ, MK_LT, MK_LE, MK_EQ, MK_EQ, MK_LT, MK_LE, MK_GT, MK_GE};
    if (i.op >= OP_TEST) return local(d, i.op == OP_TEST ? i.a : i.b);
    lua_expression *other = i.op <= OP_LE    ? local(d, i.b)
                            : i.op == OP_EQK ? constant(d, i.b)
                                             : number(d, i.b - 127, i.c);
    return operation(d, EXPRESSION_COMPARE, comparisons[i.op - OP_EQ], LUA_OPERANDS(local(d, i.a), other));
}

/* A condition that is wanted as a value jumps to one of a pair of instructions that load false and true. Such a jump
 * becomes one that carries its boolean past the pair, as TESTSET carries any other value. */
static void decode_test(decoder *d, instruction i) {
    lua_pool *pool = d->in->pool;
    lua_statement *statement = d->statement;
    lua_expression *value = tested_value(d, i);
    statement->sense = i.k;
    statement->jump = jump_target(fetch_expected(d, d->pc + 1, OP_JMP), d->pc + 1);
    bool loads_true = fetch(d, statement->jump - 1).op == OP_LFALSESKIP;
    instruction pair = fetch(d, statement->jump - loads_true);
    if (i.op == OP_TESTSET) {
        set_targets(d, i.a, 1);
    } else if (pair.op == OP_LFALSESKIP) {
        value = mk_lua_condition(pool, mk_lua_condition(pool, value, false), i.k != loads_true);
        statement->sense = loads_true;
        statement->jump += 2 - loads_true;
        set_targets(d, pair.a, 1);
    }
    set(d, STATEMENT_BRANCH, LUA_OPERANDS(value));
}

static void decode_closure(decoder *d, instruction i) {
    if (!require(d->in, i.bx < d->from->child_count)) return;
    const prototype *child = &d->from->children[i.bx];
    lua_expression *captures[MK_MAX_REGISTERS];
    for (int u = 0; u < child->function->upvalue_count; u++) {
        const unsigned char *place = child->upvalues + 3 * (size_t)u;
        bool is_local = place[0];
        int index = place[1];
        captures[u] = is_local ? local(d, index) : upvalue(d, index);
        if (captures[u] && !is_local) d->from->function->assigns_upvalue[index] |= child->function->assigns_upvalue[u];
    }
    lua_expression *closure = make(d, EXPRESSION_CLOSURE, captures, child->function->upvalue_count);
    if (closure) closure->function = child->function;
    assign(d, i.a, closure);
}

static void decode_for(decoder *d, instruction i) {
    bool is_numeric = i.op == OP_FORPREP;
    int next = d->pc + 1 + i.bx, last = next + !is_numeric;
    instruction step = fetch_expected(d, next, is_numeric ? OP_FORLOOP : OP_TFORCALL);
    require(d->in, last - fetch_expected(d, last, is_numeric ? OP_FORLOOP : OP_TFORLOOP).bx == d->pc);
    set_locals(d, is_numeric ? STATEMENT_FOR : STATEMENT_FOR_IN, i.a, is_numeric ? 3 : 4);
    set_targets(d, i.a + d->statement->count, is_numeric ? 1 : step.c);
    require(d->in, d->statement->target_count > 0);
    d->statement->jump = last + 1;
    /* A counter that nothing reads has no use to be named by. Its scope is the next to start. */
    if (is_reading(d->in) && d->next_local < d->from->local_count)
        d->statement->targets[0]->name = d->from->locals[d->next_local].name;
}

static void decode_for_next(decoder *d, instruction i) {
    bool is_numeric = i.op == OP_FORLOOP;
    int last = d->pc + !is_numeric, start = last - fetch(d, last).bx;
    require(d->in, start + 1 + fetch_expected(d, start, is_numeric ? OP_FORPREP : OP_TFORPREP).bx == d->pc);
    d->statement->kind = STATEMENT_FOR_NEXT;
    d->statement->jump = start;
}

static void decode_new_table(decoder *d, instruction i) {
    lua_expression *table = make(d, EXPRESSION_TABLE, NULL, 0);
    if (table && i.b) table->index = 1 << MK_MIN(i.b - 1, 30);
    assign(d, i.a, table);
}

static void decode_list(decoder *d, instruction i) {
    int count = operand_count(d, i.a + 1, i.b, 0);
    int64_t filled = i.c + (i.k ? (int64_t)fetch_expected(d, d->pc + 1, OP_EXTRAARG).ax << 8 : 0);
    lua_expression *operands[2 * MK_MAX_REGISTERS + 1] = {local(d, i.a)};
    int length = 1;
    for (int item = 1; item <= count; item++) {
        operands[length++] = literal(d, (lua_literal){LITERAL_INTEGER, .integer = filled + item});
        operands[length++] = local(d, i.a + item);
    }
    set(d, STATEMENT_FILL, operands, length);
}

static lua_expression *indexed(decoder *d, lua_expression *table, lua_expression *key) {
    return make(d, EXPRESSION_INDEX, LUA_OPERANDS(table, key));
}

static void store(decoder *d, instruction i, lua_expression *table, lua_expression *key) {
    set(d, STATEMENT_STORE, LUA_OPERANDS(table, key, last_operand(d, i)));
}

static void decode(decoder *d) {
    instruction i = fetch(d, d->pc), before = fetch(d, d->pc - 1);
    lua_statement *statement = d->statement;
    statement->kind = STATEMENT_NOTHING;
    if (mk_is_binary(i.op)) {
        decode_arithmetic(d, i.a);
        return;
    }
    if (is_test(i)) {
        decode_test(d, i);
        return;
    }
    switch (i.op) {
    case OP_MOVE: assign(d, i.a, local(d, i.b)); break;
    case OP_LOADI:
    case OP_LOADF: assign(d, i.a, number(d, i.bx - 0xffff, i.op == OP_LOADF)); break;
    case OP_LOADK: assign(d, i.a, constant(d, i.bx)); break;
    case OP_LOADKX: assign(d, i.a, constant(d, fetch_expected(d, d->pc + 1, OP_EXTRAARG).ax)); break;
    case OP_LFALSESKIP:
        fetch_expected(d, d->pc + 1, OP_LOADTRUE);
        if (!is_test(fetch(d, d->pc - 2))) break; /* only jumps came here, and they now pass the pair */
        /* fall through */
    case OP_LOADFALSE:
    case OP_LOADTRUE:
        if (before.op != OP_LFALSESKIP)
            assign(d, i.a, literal(d, (lua_literal){LITERAL_BOOLEAN, .integer = i.op == OP_LOADTRUE}));
        break;
    case OP_LOADNIL: assign_many(d, i.a, i.b + 1, literal(d, (lua_literal){0})); break;
    case OP_GETUPVAL: assign(d, i.a, upvalue(d, i.b)); break;
    case OP_SETUPVAL:
        set(d, STATEMENT_SET_UPVALUE, LUA_OPERANDS(upvalue(d, i.b), local(d, i.a)));
        if (statement->operands) d->from->function->assigns_upvalue[i.b] = true;
        break;
    case OP_GETTABUP: assign(d, i.a, indexed(d, upvalue(d, i.b), constant(d, i.c))); break;
    case OP_GETTABLE: assign(d, i.a, indexed(d, local(d, i.b), local(d, i.c))); break;
    case OP_GETI: assign(d, i.a, indexed(d, local(d, i.b), number(d, i.c, false))); break;
    case OP_GETFIELD: assign(d, i.a, indexed(d, local(d, i.b), constant(d, i.c))); break;
    case OP_SETTABUP: store(d, i, upvalue(d, i.a), constant(d, i.b)); break;
    case OP_SETTABLE: store(d, i, local(d, i.a), local(d, i.b)); break;
    case OP_SETI: store(d, i, local(d, i.a), number(d, i.b, false)); break;
    case OP_SETFIELD: store(d, i, local(d, i.a), constant(d, i.b)); break;
    case OP_NEWTABLE: decode_new_table(d, i); break;
    case OP_SELF:
        assign_many(d, i.a, 2, make(d, EXPRESSION_METHOD, LUA_OPERANDS(local(d, i.b), last_operand(d, i))));
        break;
    case OP_UNM:
    case OP_BNOT:
        assign(d, i.a,
               operation(d, EXPRESSION_ARITHMETIC, i.op == OP_UNM ? MK_NEG : MK_BIT_NOT, LUA_OPERANDS(local(d, i.b))));
        break;
    case OP_NOT: assign(d, i.a, over_locals(d, EXPRESSION_NOT, i.b, 1)); break;
    case OP_LEN: assign(d, i.a, over_locals(d, EXPRESSION_LENGTH, i.b, 1)); break;
    case OP_CONCAT: assign(d, i.a, over_locals(d, EXPRESSION_CONCAT, i.a, i.b)); break;
    case OP_CLOSE:
        statement->kind = STATEMENT_CLOSE;
        statement->first_closed = i.a;
        break;
    case OP_TBC:
        mk_fail(d->in->pool->error, "a kernel cannot have <close> variables: use a plain local");
        mk_lua_locate(d->in->pool->error, d->in->file, statement->line);
        break;
    case OP_JMP:
        if (is_test(before) || fetch(d, d->pc + 1).op == OP_LFALSESKIP) break;
        statement->kind = STATEMENT_JUMP;
        statement->jump = jump_target(i, d->pc);
        break;
    case OP_CALL:
    case OP_TAILCALL:
        assign_results(d, i.a, i.op == OP_CALL ? i.c : 0,
                       over_locals(d, EXPRESSION_CALL, i.a, operand_count(d, i.a, i.b, 0)));
        break;
    case OP_RETURN: set_locals(d, STATEMENT_RETURN, i.a, operand_count(d, i.a, i.b, -1)); break;
    case OP_RETURN0:
    case OP_RETURN1: set_locals(d, STATEMENT_RETURN, i.a, i.op == OP_RETURN1); break;
    case OP_FORPREP:
    case OP_TFORPREP: decode_for(d, i); break;
    case OP_FORLOOP:
    case OP_TFORCALL: decode_for_next(d, i); break;
    case OP_SETLIST: decode_list(d, i); break;
    case OP_CLOSURE: decode_closure(d, i); break;
    case OP_VARARG: assign_results(d, i.a, i.c, make(d, EXPRESSION_VARARG, NULL, 0)); break;
    default: require(d->in, i.op != OP_NONE); /* the rest belong to the instruction before them */
    }
}

/* The locals in scope fill the registers from 0, in the order of their declarations. */
static void update_scopes(decoder *d) {
    while (d->active_count && d->active[d->active_count - 1]->end <= d->pc) d->active_count--;
    for (; d->next_local < d->from->local_count; d->next_local++) {
        const local_scope *scope = &d->from->locals[d->next_local];
        if (scope->start > d->pc) break;
        if (scope->end > d->pc && require(d->in, d->active_count < MK_MAX_REGISTERS))
            d->active[d->active_count++] = scope;
    }
}

static void decode_function(reader *in, const prototype *from) {
    lua_function *function = from->function;
    decoder d = {.in = in, .from = from};
    for (; d.pc < function->code_count && is_reading(in); d.pc++) {
        d.statement = &function->code[d.pc];
        update_scopes(&d);
        decode(&d);
        require(in, d.statement->jump >= 0 && d.statement->jump < function->code_count);
    }
    if (!is_reading(in) || !require(in, d.statement && d.statement->kind == STATEMENT_RETURN)) return;
    function->parameters = locals(&d, 0, function->parameter_count);
    for (int i = 0; function->parameters && i < function->parameter_count; i++)
        function->parameters[i]->name = i < from->local_count ? from->locals[i].name : NULL;
}

static void read_function(reader *in, prototype *to, int nesting) {
    lua_function *function = to->function = mk_lua_allocate(in->pool, 1, sizeof *function);
    if (!function || !require(in, nesting <= MAX_FUNCTION_NESTING)) return;
    int source_size = read_int(in);
    read_bytes(in, (size_t)MK_MAX(source_size - 1, 0));
    function->file = in->file;
    function->line = read_int(in);
    read_int(in); /* the last line */
    function->parameter_count = read_byte(in);
    function->is_vararg = read_byte(in);
    function->register_count = read_byte(in);

    function->code_count = read_count(in);
    if (function->code_count > MK_MAX_INSTRUCTIONS) {
        mk_fail(in->pool->error, "this function has %d instructions, and the limit is %d: split it",
                function->code_count, MK_MAX_INSTRUCTIONS);
        mk_lua_locate(in->pool->error, in->file, function->line);
        return;
    }
    to->words = read_bytes(in, 4 * (size_t)function->code_count);
    function->code = mk_lua_allocate(in->pool, (size_t)function->code_count, sizeof *function->code);
    to->constants = read_list(in, &to->constant_count, sizeof *to->constants);
    for (int i = 0; i < to->constant_count; i++) to->constants[i] = read_constant(in);
    function->assigns_upvalue = read_list(in, &function->upvalue_count, sizeof(bool));
    require(in, function->upvalue_count < MK_MAX_REGISTERS);
    to->upvalues = read_bytes(in, 3 * (size_t)function->upvalue_count);
    to->children = read_list(in, &to->child_count, sizeof *to->children);
    for (int i = 0; i < to->child_count && is_reading(in); i++) read_function(in, &to->children[i], nesting + 1);
    if (!is_reading(in)) return;

    read_lines(in, function);
    to->locals = read_list(in, &to->local_count, sizeof *to->locals);
    for (int i = 0; i < to->local_count; i++) {
        to->locals[i].name = read_string(in).string;
        to->locals[i].start = read_int(in);
        to->locals[i].end = read_int(in);
    }
    to->upvalue_names = read_list(in, &to->upvalue_name_count, sizeof *to->upvalue_names);
    for (int i = 0; i < to->upvalue_name_count; i++) to->upvalue_names[i] = read_string(in).string;
    decode_function(in, to);
}

static bool read_header(reader *in) {
    static const char expected[] = "\x1bLua\x54\0\x19\x93\r\n\x1a\n\4\x8\x8";
    const unsigned char *header = read_bytes(in, sizeof expected - 1);
    int64_t integer = 0;
    double real = 0;
    read_into(in, &integer, sizeof integer);
    read_into(in, &real, sizeof real);
    read_byte(in); /* the number of upvalues, which the function repeats */
    return header && memcmp(header, expected, sizeof expected - 1) == 0 && integer == 0x5678 && real == 370.5;
}

lua_function *mk_lua_read(lua_pool *pool, const char *dump, size_t size, const char *file) {
    reader in = {pool, file, (const unsigned char *)dump, (const unsigned char *)dump + size, false};
    prototype top = {0};
    if (!read_header(&in)) {
        mk_fail(pool->error, "%s: kernels need the bytecode of Lua 5.4, with 64-bit integers and floats", file);
        return NULL;
    }
    read_function(&in, &top, 0);
    if (in.is_damaged || in.next != in.end) mk_fail(pool->error, "%s: the function's bytecode is damaged", file);
    return pool->error->status ? NULL : top.function;
}
