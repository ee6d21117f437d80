/* Turns jumps into structure. The compiler keeps the source's order, so every construct is a range of the code: a loop
 * runs from a statement to the last jump back to it, and an `if` is a branch over a range that nothing else enters.
 * Any other jump is a `break`, a `continue`, or leaves a labeled block that ends at its target.
 *
 * A jump to a place that itself only jumps was redirected by the compiler. So a range is parsed together with where
 * its end leads, and a jump to there is a jump to its end. */
#include "lift/syntax.h"

typedef struct {
    int next, after;
} loop_exits;

typedef struct {
    lua_statement *leave;
    int source, target;
} pending_jump;

typedef struct {
    lua_pool *pool;
    lua_function *function;
    const lua_statement *code;
    const lua_place *places;
    MK_LIST(pending_jump) pending;
    loop_exits loop; /* of the innermost one */
    int depth;
} structurer;

/* A block being built. Each statement's `jump` holds the position where it starts. */
typedef struct {
    lua_statement *first, **tail;
    size_t first_pending;
} sequence;

static bool is_for(const lua_statement *statement) {
    return statement->kind == STATEMENT_FOR || statement->kind == STATEMENT_FOR_IN;
}

static int last_of(lua_place loop) {
    return MK_MAX(loop.loop_end, loop.for_end);
}

static int destination(const structurer *s, int position) {
    if (position >= s->function->code_count) return -1;
    return s->code[position].kind == STATEMENT_JUMP ? s->code[position].jump : position;
}

lua_place *mk_lua_find_loops(lua_pool *pool, const lua_function *function) {
    int count = function->code_count;
    lua_place *places = mk_lua_allocate(pool, (size_t)count, sizeof *places);
    if (!places) return NULL;
    for (int i = 0; i < count; i++) places[i] = (lua_place){count, -1, -1};
    for (int i = 0; i < count; i++) {
        const lua_statement *statement = &function->code[i];
        if (!mk_lua_jumps(statement) || is_for(statement)) continue;
        lua_place *target = &places[statement->jump];
        target->first_source = MK_MIN(target->first_source, i);
        if (statement->jump <= i) *(statement->kind == STATEMENT_FOR_NEXT ? &target->for_end : &target->loop_end) = i;
    }
    /* Loops made with goto may overlap others: the first then grows to hold the second. */
    for (int i = count - 1; i >= 0; i--) {
        int *end = &places[i].loop_end;
        for (int inner = i; inner <= *end; inner++) {
            inner = MK_MAX(inner, inner == i ? places[i].for_end : last_of(places[inner]));
            *end = MK_MAX(*end, inner);
        }
    }
    return places;
}

static lua_statement *new_statement(structurer *s, lua_statement_kind kind, int position) {
    lua_statement *statement = mk_lua_allocate(s->pool, 1, sizeof *statement);
    if (statement) *statement = (lua_statement){kind, s->code[position].line, .jump = position};
    return statement;
}

static void append(sequence *block, lua_statement *statement) {
    if (!statement) return;
    *block->tail = statement;
    block->tail = &statement->next;
}

static lua_statement *new_jump(structurer *s, int source, int target) {
    lua_statement_kind kind = target == s->loop.next    ? STATEMENT_CONTINUE
                              : target == s->loop.after ? STATEMENT_BREAK
                                                        : STATEMENT_LEAVE;
    lua_statement *jump = new_statement(s, kind, source);
    if (kind != STATEMENT_LEAVE || !jump) return jump;
    return MK_PUSH(&s->pending, s->pool->error, (pending_jump){jump, source, target}) ? jump : NULL;
}

/* Ends the jumps to `target` that the block has made so far, by wrapping its statements from the first of them on. */
static void land(structurer *s, sequence *block, int target) {
    lua_statement *label = NULL;
    size_t kept = block->first_pending;
    for (size_t i = kept; i < s->pending.count; i++) {
        pending_jump jump = s->pending.items[i];
        if (jump.target != target) {
            s->pending.items[kept++] = jump;
            continue;
        }
        if (!label && !(label = new_statement(s, STATEMENT_LABELED, jump.source))) return;
        label->jump = MK_MIN(label->jump, jump.source);
        jump.leave->label = label;
    }
    s->pending.count = kept;
    if (!label) return;
    lua_statement **link = &block->first;
    while ((*link)->next && (*link)->next->jump <= label->jump) link = &(*link)->next;
    label->body = *link;
    label->jump = label->body->jump;
    block->tail = link;
    append(block, label);
}

/* Whether the range holds its loops whole, and is entered by no jump before `source`. */
static bool is_enclosed(const structurer *s, int source, int first, int end) {
    for (int i = first; i < end; i++)
        if (s->places[i].first_source < source || last_of(s->places[i]) >= end) return false;
    return true;
}

static bool jumps_into(const structurer *s, int first, int end, int target_end) {
    for (int i = first; i < end; i++)
        if (mk_lua_jumps(&s->code[i]) && s->code[i].jump >= end && s->code[i].jump < target_end) return true;
    return false;
}

/* The position after `source` and up to `end` that leads to the target, or -1. */
static int position_of(int target, int source, int end, int follow) {
    if (target > source && target < end) return target;
    return target == follow || target == end ? end : -1;
}

static lua_statement *parse(structurer *s, int first, int end, int follow, bool starts_loop);

static lua_statement *new_if(structurer *s, int position, bool when_taken) {
    const lua_statement *branch = &s->code[position];
    lua_statement *statement = new_statement(s, STATEMENT_IF, position);
    if (!statement) return NULL;
    lua_expression *condition = mk_lua_condition(s->pool, branch->operands[0], branch->sense == when_taken);
    statement->count = 1;
    statement->operands = mk_lua_list(s->pool, LUA_OPERANDS(condition));
    return statement;
}

/* These three give the position after what they parsed. */
static int parse_branch(structurer *s, sequence *block, int position, int end, int follow) {
    int target = s->code[position].jump, first = position + 1;
    int middle = target == s->loop.after && follow != target ? -1 : position_of(target, position, end, follow);
    bool is_if = middle >= 0 && is_enclosed(s, position, first, middle);
    lua_statement *statement = new_if(s, position, !is_if);
    if (!statement) return end;
    append(block, statement);
    if (!is_if) {
        statement->body = new_jump(s, position, target);
        return first;
    }
    bool skips_else = middle > first && middle < end && s->code[middle - 1].kind == STATEMENT_JUMP;
    int join = skips_else ? s->code[middle - 1].jump : -1;
    int last = skips_else ? position_of(join, middle, end, follow) : -1;
    if (last < 0 || !is_enclosed(s, position, first, middle - 1) || !is_enclosed(s, position, middle, last) ||
        jumps_into(s, first, middle, last)) {
        statement->body = parse(s, first, middle, target, false);
        return middle;
    }
    statement->body = parse(s, first, middle - 1, join, false);
    statement->otherwise = parse(s, middle, last, join, false);
    return last;
}

static int parse_for(structurer *s, sequence *block, int position) {
    int last = MK_MAX(s->places[position].for_end, position), exit = destination(s, last + 1);
    lua_statement *loop = new_statement(s, STATEMENT_FOR, position);
    if (!loop) return last + 1;
    *loop = s->code[position];
    loop->jump = position;
    loop_exits outer = s->loop;
    s->loop = (loop_exits){last, exit};
    loop->body = parse(s, position + 1, last, last, false);
    s->loop = outer;
    append(block, loop);
    return last + 1;
}

static int parse_loop(structurer *s, sequence *block, int position) {
    int last = s->places[position].loop_end;
    const lua_statement *closer = &s->code[last];
    bool repeats = (closer->kind == STATEMENT_JUMP || closer->kind == STATEMENT_BRANCH) && closer->jump == position;
    bool is_while = repeats && closer->kind == STATEMENT_JUMP;
    lua_statement *loop = new_statement(s, STATEMENT_LOOP, position);
    if (!loop) return last + 1;
    loop_exits outer = s->loop;
    s->loop = (loop_exits){position, destination(s, last + 1)};

    sequence body = {.tail = &body.first, .first_pending = s->pending.count};
    body.first = parse(s, position, last + !repeats, is_while ? position : repeats ? last : s->loop.after, true);
    while (*body.tail) body.tail = &(*body.tail)->next;
    if (!is_while) {
        lua_statement *exit = new_statement(s, STATEMENT_BREAK, last), *until = repeats ? new_if(s, last, false) : NULL;
        if (until) until->body = exit;
        append(&body, repeats ? until : exit);
    }
    land(s, &body, position);
    loop->body = body.first;
    s->loop = outer;
    append(block, loop);
    return last + 1;
}

/* Only bytecode that no compiler wrote gets this. */
static const char TANGLED[] = "the function's jumps cross its `for` loops";

static bool refuse(structurer *s, int position, const char *message) {
    if (s->pool->error->status) return false;
    mk_fail(s->pool->error, "%s", message);
    return mk_lua_locate(s->pool->error, s->function->file, s->code[position].line);
}

/* Falling off the range's end leads to `follow`. */
static lua_statement *parse(structurer *s, int first, int end, int follow, bool starts_loop) {
    sequence block = {.tail = &block.first, .first_pending = s->pending.count};
    if (++s->depth > MK_MAX_SYNTAX_DEPTH) refuse(s, first, "blocks and `elseif`s nest too deeply: split the function");
    for (int i = first; i < end && !s->pool->error->status;) {
        const lua_statement *flat = &s->code[i];
        land(s, &block, i);
        int loop_end = starts_loop && i == first ? -1 : s->places[i].loop_end;
        if (loop_end >= end || s->places[i].for_end >= end) {
            refuse(s, i, TANGLED);
        } else if (loop_end >= 0) {
            i = parse_loop(s, &block, i);
        } else if (is_for(flat)) {
            i = parse_for(s, &block, i);
        } else if (flat->kind == STATEMENT_BRANCH) {
            i = parse_branch(s, &block, i, end, follow);
        } else if (flat->kind == STATEMENT_JUMP) {
            if (flat->jump != (i + 1 < end ? i + 1 : follow)) append(&block, new_jump(s, i, flat->jump));
            i++;
        } else {
            lua_statement *copy = flat->kind < STATEMENT_NOTHING ? new_statement(s, flat->kind, i) : NULL;
            if (copy) {
                *copy = *flat;
                copy->jump = i;
            }
            append(&block, copy);
            i++;
        }
    }
    if (!s->pool->error->status) land(s, &block, follow);
    s->depth--;
    return block.first;
}

bool mk_lua_structure(lua_pool *pool, lua_function *function) {
    structurer s = {pool, function, function->code, .loop = {-1, -1}};
    if (!(s.places = mk_lua_find_loops(pool, function))) return false;
    lua_statement *body = parse(&s, 0, function->code_count, -1, false);
    if (s.pending.count) refuse(&s, s.pending.items[0].source, TANGLED);
    mk_free(s.pending.items);
    function->body = pool->error->status ? NULL : body;
    return function->body;
}
