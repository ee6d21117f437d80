/* Normalises statements and inlines calls. */
#include "ast/walk.h"
#include "pass/normalizer.h"

enum {
    DECLARED = MK_VARIABLE_FLAGS_END,
    IS_LEFT = DECLARED << 1, /* of a label */
    LONGEST_ELSE_IF = 32,
    DEEPEST_NESTING = 200, /* clang stops at 256 braces */
};

bool mk_emit(mk_normalizer *n, mk_node *statement) {
    return mk_append(n->b, &n->out, statement);
}

bool mk_spend(mk_normalizer *n, const mk_node *where) {
    if (++n->work <= 2 * (size_t)MK_MAX_NODES) return !n->b->error->status;
    return mk_fail_at(n->b, where,
                      "the kernel is too large once its shared parts are written out: declare a variable for "
                      "the value that several conditionals or calls use");
}

mk_scope mk_open_scope(mk_normalizer *n, const mk_node *where) {
    if (++n->nesting > DEEPEST_NESTING)
        mk_fail_at(n->b, where, "statements, conditionals and calls may nest %d deep at most", DEEPEST_NESTING);
    return (mk_scope){n->out.count, n->held.count};
}

mk_node *mk_close_scope(mk_normalizer *n, mk_scope scope) {
    n->nesting--;
    n->held.count = scope.held;
    return mk_take_block(n->b, &n->out, scope.out);
}

static mk_node *normalize_block(mk_normalizer *n, mk_node *block) {
    mk_scope scope = mk_open_scope(n, block);
    mk_emit_statements(n, block);
    return mk_close_scope(n, scope);
}

/* The symbol that stands for this declaration: the user's own the first time, unless it comes with inlined code, whose
 * caller may have the same symbol as a parameter. */
static mk_node *declare(mk_normalizer *n, mk_node *symbol) {
    int64_t flags = mk_map_get(&n->variables, symbol).number;
    mk_node *own = symbol;
    if (flags & DECLARED || n->frame->is_inlined || (symbol->is_const && n->unconst)) {
        own = mk_qualified_symbol(n->b, symbol->text, symbol->type,
                                  (mk_qualifiers){symbol->space, symbol->is_const && !n->unconst, symbol->is_volatile});
        mk_map_set(&n->frame->renamed, symbol, own, n->b->error);
    }
    return mk_mark(&n->variables, own, (flags & MK_CHANGES) | DECLARED, n->b->error) ? own : NULL;
}

static mk_node *leave(mk_normalizer *n, mk_node *label) {
    return mk_mark(&n->variables, label, IS_LEFT, n->b->error) ? MK_MAKE(n->b, MK_LEAVE, label) : NULL;
}

static bool emit_labeled(mk_normalizer *n, mk_node *label, mk_node *body) {
    if (!(mk_map_get(&n->variables, label).number & IS_LEFT)) return mk_append_children(n->b, &n->out, body);
    return mk_emit(n, MK_MAKE(n->b, MK_LABELED, label, body));
}

static mk_node *bind_argument(mk_normalizer *n, mk_node *parameter, mk_node *argument) {
    if (parameter->type->kind == MK_TYPE_VIEW) return mk_flatten_place(n, argument, true);
    mk_node *value = mk_flatten(n, argument);
    if (!value) return NULL;
    int64_t changes = mk_map_get(&n->variables, parameter).number & MK_CHANGES;
    if (!changes && !mk_unqualified(value)->count) return mk_pin(n, value, parameter->text);
    mk_node *variable = mk_hold(n, value, parameter->text);
    return mk_mark(&n->variables, variable, changes, n->b->error) ? variable : NULL;
}

static bool returns_only_at_end(const mk_node *body) {
    for (uint32_t i = 0; i + 1 < body->count; i++)
        if (body->children[i]->traits & MK_HAS_EXIT) return false;
    return body->count && mk_body(body)->op == MK_RETURN && mk_body(body)->count;
}

static bool emit_statement(mk_normalizer *n, mk_node *statement);

static mk_node *inline_body(mk_normalizer *n, const mk_node *function) {
    mk_builder *b = n->b;
    mk_node *body = mk_body(function);
    if (returns_only_at_end(body)) {
        for (uint32_t i = 0; i + 1 < body->count; i++) emit_statement(n, body->children[i]);
        n->epoch = ++n->last_epoch;
        return mk_flatten_root(n, mk_body(body)->children[0]);
    }
    n->frame->label = mk_symbol(b, "returned", &mk_void);
    if (function->type != &mk_void)
        mk_emit(n, MK_MAKE(b, MK_DECLARE, n->frame->result = mk_symbol(b, function->text, function->type)));
    if (!emit_labeled(n, n->frame->label, normalize_block(n, body))) return NULL;
    return n->frame->result ? n->frame->result : mk_leaf(b, MK_BLOCK, 0);
}

static mk_node *inline_call(mk_normalizer *n, const mk_node *call) {
    const mk_node *function = call->children[0];
    mk_frame frame = {.is_inlined = true}, *caller = n->frame;
    for (uint32_t i = 1; i < call->count; i++)
        mk_map_set(&frame.renamed, function->children[i - 1],
                   bind_argument(n, function->children[i - 1], call->children[i]), n->b->error);
    frame.first_held = mk_open_scope(n, call).held;
    n->frame = &frame;
    mk_location location = n->b->location;
    mk_node *value = n->b->error->status ? NULL : inline_body(n, function);
    n->b->location = location;
    n->frame = caller;
    n->nesting--;
    n->held.count = frame.first_held;
    mk_map_free(&frame.renamed);
    return value;
}

static mk_node *normalize_function(mk_normalizer *n, mk_node *function) {
    mk_node *normal = mk_map_get(&n->functions, function).pointer;
    if (normal) return normal;
    mk_frame frame = {.first_held = n->held.count}, *caller = n->frame;
    n->frame = &frame;
    mk_node *body = normalize_block(n, mk_body(function));
    n->frame = caller;
    mk_map_free(&frame.renamed);
    mk_attributes attributes = mk_attributes_of(function);
    attributes.integer |= MK_FUNCTION_LOWERED;
    normal = mk_function(n->b, MK_FUNCTION, &attributes, function->children, function->count - 1, body);
    return mk_map_set(&n->functions, function, normal, n->b->error) ? normal : NULL;
}

mk_node *mk_flatten_call(mk_normalizer *n, mk_node *call) {
    mk_node *function = call->children[0];
    bool inlines =
        function->traits & n->inlining.traits || (n->inlining.eagerly && !(function->traits & MK_MAY_RETURN_VERBATIM));
    for (uint32_t i = 0; i + 1 < function->count; i++) inlines |= function->children[i]->type->kind == MK_TYPE_VIEW;
    /* The callee's statements advance the epoch, but if it has no effect the caller's shared values still hold. */
    uint32_t epoch = n->epoch;
    mk_node *made = inlines ? inline_call(n, call) : normalize_function(n, function);
    n->epoch = inlines && call->traits & MK_HAS_EFFECT ? ++n->last_epoch : epoch;
    return inlines || !made ? made : mk_flatten_operands(n, call, made);
}

typedef struct {
    mk_builder *b;
    mk_node *label;
    bool is_used;
} continuing;

static mk_node *continue_as_leave(void *data, mk_node *node) {
    continuing *c = data;
    c->is_used |= node->op == MK_CONTINUE;
    if (node->op == MK_CONTINUE) return MK_MAKE(c->b, MK_LEAVE, c->label);
    return mk_is_loop(node) || !mk_is_statement(node) ? node : NULL;
}

mk_node *mk_open_loop(mk_builder *b, const mk_node *loop, mk_node *test, mk_node *condition, mk_node *step,
                      mk_node *body) {
    if (!test || !condition || !step || !body) return NULL;
    continuing c = {b, mk_symbol(b, "next", &mk_void), false};
    /* Each `continue` is a node of its own, so each `leave` is too. */
    body = mk_rewrite(b, body, &(mk_rewriter){.before = continue_as_leave, .data = &c, .traits = MK_HAS_EXIT});
    mk_nodes statements = {0};
    for (int part = 0; part < 2; part++) {
        if ((part == 0) == (loop->op == MK_FOR)) {
            mk_append_children(b, &statements, test);
            if (condition->op != MK_CONSTANT || !condition->integer)
                mk_append(b, &statements, mk_when(b, MK_MAKE(b, MK_NOT, condition), mk_leaf(b, MK_BREAK, 0)));
            continue;
        }
        if (c.is_used)
            mk_append(b, &statements, MK_MAKE(b, MK_LABELED, c.label, body));
        else
            mk_append_children(b, &statements, body);
        if (c.is_used || (body && !mk_never_completes(body))) mk_append_children(b, &statements, step);
    }
    mk_node *nothing = mk_leaf(b, MK_BLOCK, 0), *whole = mk_take_block(b, &statements, 0);
    mk_free(statements.items);
    return MK_MAKE_WITH(b, MK_FOR, loop->integer & MK_LOOP_COUNTED, nothing, mk_integer(b, &mk_bool, 1), nothing,
                        whole);
}

static bool fits_header(const mk_node *block, bool may_declare) {
    for (uint32_t i = 0; i < block->count; i++) {
        const mk_node *statement = block->children[i];
        bool declares = statement->op == MK_DECLARE && may_declare && block->count == 1 &&
                        statement->children[0]->space == MK_SPACE_PRIVATE;
        if (!declares && (statement->op != MK_ASSIGN || statement->children[0]->op == MK_SWIZZLE)) return false;
    }
    return true;
}

/* OpenMP reads a loop's bound once, and takes no statements in the header. NULL if the condition has another form. */
static mk_node *pin_bound(mk_normalizer *n, const mk_node *loop) {
    mk_node *condition = loop->children[1];
    if (condition->op < MK_LT || condition->op > MK_NE || loop->children[0]->count != 1) return NULL;
    const mk_node *start = loop->children[0]->children[0], *counter = condition->children[0];
    if (counter->op == MK_CAST) counter = counter->children[0];
    if (!start->count || start->children[0] != counter) return NULL;
    return mk_pin(n, mk_flatten(n, condition->children[1]), "limit");
}

static bool emit_loop(mk_normalizer *n, mk_node *loop, bool is_bound) {
    mk_builder *b = n->b;
    bool is_for = loop->op == MK_FOR;
    mk_node *limit = is_for && is_bound ? pin_bound(n, loop) : NULL, *given = loop->children[1];
    mk_node *nothing = mk_leaf(b, MK_BLOCK, 0), *start = is_for ? normalize_block(n, loop->children[0]) : nothing;
    mk_node *body = normalize_block(n, mk_body(loop)), *step = is_for ? normalize_block(n, loop->children[2]) : nothing;
    mk_scope scope = mk_open_scope(n, loop);
    n->epoch = ++n->last_epoch;
    mk_node *condition =
        limit ? mk_rebuild(b, given, MK_NODES(mk_flatten(n, given->children[0]), limit)) : mk_flatten(n, given);
    mk_node *test = mk_close_scope(n, scope);
    if (b->error->status) return false;
    bool is_plain = !test->count && fits_header(step, false);
    if (!is_plain || !fits_header(start, true)) {
        mk_append_children(n->b, &n->out, start);
        start = nothing;
    }
    if (!is_plain) return mk_emit(n, mk_open_loop(b, loop, test, condition, step, body));
    return mk_emit(n, is_for ? mk_rebuild(b, loop, MK_NODES(start, condition, step, body))
                             : mk_rebuild(b, loop, MK_NODES(body, condition)));
}

static bool emit_range(mk_normalizer *n, mk_node *loop, bool is_bound) {
    int collapsed = n->collapsed;
    bool is_collapsed = !is_bound && collapsed;
    n->collapsed = 0;
    mk_node *first = mk_flatten(n, loop->children[1]);
    if ((loop->children[2]->traits | loop->children[3]->traits) & (MK_HAS_EFFECT | MK_MAY_FAULT))
        first = mk_pin(n, first, "first");
    mk_node *limit = mk_flatten(n, loop->children[2]);
    if (!is_collapsed) limit = mk_pin(n, limit, "limit");
    mk_node *step = mk_pin(n, mk_flatten(n, loop->children[3]), "stride");
    n->collapsed = mk_holds_only_range(loop) ? collapsed - is_collapsed : 0;
    mk_node *counter = declare(n, loop->children[0]), *body = normalize_block(n, loop->children[4]);
    return mk_emit(n, mk_rebuild(n->b, loop, MK_NODES(counter, first, limit, step, body)));
}

static mk_node *else_if(const mk_node *statement) {
    const mk_node *otherwise = statement->children[2];
    return otherwise->count == 1 && otherwise->children[0]->op == MK_IF ? otherwise->children[0] : NULL;
}

/* A long `else if` chain as a flat run of tests that each leave a block. */
static bool emit_chain(mk_normalizer *n, mk_node *link) {
    mk_node *label = mk_symbol(n->b, "has_matched", &mk_void);
    mk_scope chain = mk_open_scope(n, link);
    for (;; link = else_if(link)) {
        n->epoch = ++n->last_epoch;
        mk_node *condition = mk_flatten(n, link->children[0]);
        mk_scope branch = mk_open_scope(n, link);
        if (mk_emit_statements(n, link->children[1]) &&
            (n->out.count == branch.out || !mk_never_completes(n->out.items[n->out.count - 1])))
            mk_emit(n, leave(n, label));
        mk_node *body = mk_close_scope(n, branch);
        if (!mk_emit(n, mk_when(n->b, condition, body)) || !else_if(link)) break;
    }
    mk_emit_statements(n, link->children[2]);
    return emit_labeled(n, label, mk_close_scope(n, chain));
}

static bool emit_if(mk_normalizer *n, mk_node *statement) {
    int links = 0;
    for (const mk_node *link = else_if(statement); link && links < LONGEST_ELSE_IF; link = else_if(link)) links++;
    if (links == LONGEST_ELSE_IF) return emit_chain(n, statement);
    mk_node *condition = mk_flatten(n, statement->children[0]);
    if (condition && condition->op == MK_CONSTANT)
        return emit_statement(n, statement->children[condition->integer ? 1 : 2]);
    mk_node *then = normalize_block(n, statement->children[1]), *otherwise = normalize_block(n, statement->children[2]);
    return mk_emit(n, mk_rebuild(n->b, statement, MK_NODES(condition, then, otherwise)));
}

static bool emit_return(mk_normalizer *n, const mk_node *statement) {
    mk_node *value = statement->count ? mk_flatten_root(n, statement->children[0]) : NULL;
    if (!n->frame->label) return mk_emit(n, mk_build(n->b, MK_RETURN, NULL, &value, statement->count));
    return (!statement->count || mk_emit(n, MK_MAKE(n->b, MK_ASSIGN, n->frame->result, value))) &&
           mk_emit(n, leave(n, n->frame->label));
}

static bool emit_pragma(mk_normalizer *n, mk_node *statement) {
    mk_node *pragma = mk_flatten_operands(n, statement, NULL);
    n->is_bound = mk_binds_to_statement(statement);
    n->collapsed = n->is_bound && mk_holds_only_range(statement) ? mk_bound_depth(statement) - 1 : 0;
    mk_node *body = normalize_block(n, mk_body(statement));
    if (!pragma || !body) return false;
    if (body->count > 1 && mk_binds_to_statement(statement)) {
        mk_append_children(n->b, &n->out, body);
        body = n->b->error->status ? NULL : n->out.items[--n->out.count];
    }
    size_t first = n->operands.count;
    for (uint32_t i = 0; i < pragma->count; i++)
        mk_append(n->b, &n->operands, i + 1 < pragma->count ? pragma->children[i] : body);
    n->operands.count = first;
    return !n->b->error->status && mk_emit(n, mk_rebuild(n->b, pragma, n->operands.items + first, pragma->count));
}

/* `omp atomic` takes only `place = place op value`, with the very same place on both sides and no cast around it. */
static bool emit_atomic_update(mk_normalizer *n, mk_node *statement) {
    mk_builder *b = n->b;
    mk_node *place = statement->children[0], *operation = statement->children[1];
    bool is_widened = operation->op == MK_CAST && mk_is_integer(place->type) && place->type->size >= 4 &&
                      mk_is_integer(operation->children[0]->type);
    if (is_widened) operation = operation->children[0];
    mk_op op = operation->op;
    bool keeps_low_bits = (op >= MK_ADD && op <= MK_MUL) || (op >= MK_BIT_AND && op <= MK_BIT_XOR);
    const mk_node *old = keeps_low_bits || op == MK_DIV ? operation->children[0] : NULL;
    if (old && is_widened && old->op == MK_CAST) old = old->children[0];
    if (!old || !mk_same(old, place)) return mk_emit(n, mk_flatten_root(n, statement));
    place = mk_flatten_place(n, place, true);
    mk_node *value = mk_flatten(n, operation->children[1]);
    if (is_widened) value = mk_cast(b, value, statement->children[0]->type);
    return mk_emit(n, MK_MAKE(b, MK_ASSIGN, place, mk_rebuild(b, operation, MK_NODES(place, value))));
}

/* `(old = place, place = old + 1, old)` as `place = place + 1`, which fits in a loop's header. Else the node itself. */
static mk_node *without_old_value(mk_builder *b, mk_node *node) {
    if (node->op != MK_SEQUENCE || node->children[0]->count != 2) return node;
    mk_node *saves = node->children[0]->children[0], *stores = node->children[0]->children[1];
    if (saves->op != MK_DECLARE || saves->count != 2 || saves->children[0] != node->children[1] ||
        stores->op != MK_ASSIGN || stores->children[0] != saves->children[1] || stores->children[0]->op != MK_SYMBOL)
        return node;
    mk_node *place = stores->children[0], *sum = stores->children[1];
    if (sum->op != MK_ADD || sum->children[0] != saves->children[0] || sum->children[1]->op != MK_CONSTANT) return node;
    return MK_MAKE(b, MK_ASSIGN, place, MK_MAKE(b, MK_ADD, place, sum->children[1]));
}

static bool emit_simple(mk_normalizer *n, mk_node *statement) {
    if (!(statement = without_old_value(n->b, statement))) return false;
    if (statement->op == MK_PRINTF && !*statement->text) return true; /* compilers warn of an empty format */
    mk_node *flat = mk_flatten_root(n, statement);
    if (!flat) return false;
    /* An unused value still faults. */
    return !(mk_is_statement(statement) || flat->traits & (MK_HAS_EFFECT | MK_MAY_FAULT)) || mk_emit(n, flat);
}

static bool emit_statement(mk_normalizer *n, mk_node *statement) {
    mk_builder *b = n->b;
    mk_node *const *children = statement->children;
    if (!mk_spend(n, statement)) return false;
    n->epoch = ++n->last_epoch;
    b->location = mk_location_of(statement);
    bool is_bound = n->is_bound;
    n->is_bound = false;
    switch (statement->op) {
    case MK_BLOCK: /* verbatim text may declare names of its own */
        return statement->traits & MK_HAS_VERBATIM ? mk_emit(n, normalize_block(n, statement))
                                                   : mk_append_children(n->b, &n->out, normalize_block(n, statement));
    case MK_DECLARE: {
        mk_node *value = statement->count == 2 ? mk_flatten_root(n, children[1]) : NULL;
        return mk_emit(n, mk_rebuild(b, statement, (mk_node *[]){declare(n, children[0]), value}, statement->count));
    }
    case MK_TEMPORARY: return mk_emit(n, mk_flatten_operands(n, statement, declare(n, children[0])));
    case MK_LAUNCH: return mk_emit(n, mk_flatten_operands(n, statement, children[0]));
    case MK_ASSIGN: return is_bound ? emit_atomic_update(n, statement) : emit_simple(n, statement);
    case MK_IF: return emit_if(n, statement);
    case MK_FOR:
    case MK_DO: return emit_loop(n, statement, is_bound);
    case MK_RANGE: return emit_range(n, statement, is_bound);
    case MK_BREAK:
    case MK_CONTINUE: return mk_emit(n, mk_leaf(b, statement->op, 0));
    case MK_RETURN: return emit_return(n, statement);
    case MK_LEAVE: return mk_emit(n, leave(n, mk_flatten_place(n, children[0], false)));
    case MK_LABELED: {
        mk_node *label = declare(n, children[0]);
        return emit_labeled(n, label, normalize_block(n, children[1]));
    }
    case MK_PRAGMA: return emit_pragma(n, statement);
    default: return emit_simple(n, statement);
    }
}

bool mk_emit_statements(mk_normalizer *n, mk_node *block) {
    for (uint32_t i = 0; i < block->count; i++) {
        size_t before = n->out.count;
        if (!emit_statement(n, block->children[i])) return false;
        if (n->out.count > before && i + 1 < block->count && mk_never_completes(n->out.items[n->out.count - 1])) break;
    }
    n->epoch = ++n->last_epoch;
    return !n->b->error->status;
}

mk_node *mk_normalize(mk_builder *b, mk_node *body, mk_inlining inlining) {
    if (!body) return NULL;
    mk_frame frame = {0};
    mk_normalizer n = {.b = b, .inlining = inlining, .frame = &frame, .unconst = body->traits & MK_COOPERATES};
    mk_location outer = b->location;
    mk_node *normal =
        mk_survey_variables(body, &n.variables, b->error) && mk_count_uses(&n, body) ? normalize_block(&n, body) : NULL;
    b->location = outer;
    mk_map *maps[] = {&frame.renamed, &n.variables, &n.uses, &n.held_at, &n.functions};
    for (size_t i = 0; i < MK_COUNT(maps); i++) mk_map_free(maps[i]);
    mk_free(n.held.items);
    mk_free(n.out.items);
    mk_free(n.operands.items);
    return normal;
}
