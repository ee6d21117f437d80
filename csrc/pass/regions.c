/* An exit that only some work-items take cannot skip a barrier, but it can skip regions. It becomes a note, in the
 * work-item's own `skipping` variable, of where it is bound, and the regions on the way there test that. */
#include "pass/regions.h"

#include "pass/lowering.h"
#include "pass/uniform.h"

/* Where exits that leave regions go: the end of the kernel, of a loop's body or of a labeled block. */
typedef struct destination {
    const mk_node *label; /* NULL for the other two */
    int number;
    bool is_pending;
    struct destination *outer;
} destination;

typedef struct {
    mk_builder *b;
    mk_map *facts;
    mk_nodes out;
    destination *innermost;
    mk_node *skipping;
    /* While one region is rewritten: */
    mk_node *region;
    mk_map inner_labels;
    bool is_last; /* nothing follows, so there is nothing to skip */
} cutter;

static bool is_shared_step(const cutter *c, const mk_node *statement) {
    return statement->traits & MK_HAS_BARRIER || mk_map_get(c->facts, statement).number & MK_STEERS;
}

static mk_node *redirect_exit(cutter *c, const mk_node *exit) {
    mk_builder *b = c->b;
    destination *to = c->innermost;
    while (to->outer && (exit->op == MK_RETURN || to->label != (exit->op == MK_LEAVE ? exit->children[0] : NULL)))
        to = to->outer;
    mk_node *leave = MK_MAKE(b, MK_LEAVE, c->region);
    if (c->is_last && to == c->innermost) return leave;
    to->is_pending = true;
    if (!c->skipping)
        mk_mark(c->facts, c->skipping = mk_symbol(b, "skipping", &mk_int32), MK_VARIES | MK_ASSIGNED, b->error);
    return MK_MAKE(b, MK_BLOCK, MK_MAKE(b, MK_ASSIGN, c->skipping, mk_weak_integer(b, to->number)), leave);
}

static mk_node *redirect_exits(cutter *c, mk_node *statement, bool is_in_loop) {
    if (!(statement->traits & MK_HAS_EXIT) || !mk_is_statement(statement)) return statement;
    if (statement->op == MK_LABELED) mk_map_set_number(&c->inner_labels, statement->children[0], 1, c->b->error);
    if (statement->op == MK_LEAVE && mk_map_get(&c->inner_labels, statement->children[0]).number) return statement;
    if (statement->op == MK_BREAK || (statement->op == MK_CONTINUE && is_in_loop)) return statement;
    if (mk_ops[statement->op].traits & MK_HAS_EXIT) return redirect_exit(c, statement);
    size_t first = c->out.count;
    for (uint32_t i = 0; i < statement->count; i++)
        mk_append(c->b, &c->out, redirect_exits(c, statement->children[i], is_in_loop || mk_is_loop(statement)));
    c->out.count = first;
    return c->b->error->status ? NULL : mk_rebuild(c->b, statement, c->out.items + first, statement->count);
}

static void emit_region(cutter *c, mk_node *label, mk_node *statements) {
    mk_append(c->b, &c->out, MK_MAKE_WITH(c->b, MK_LABELED, MK_IS_REGION, label, statements));
}

/* Makes a region of the statements emitted since `first`. */
static void close_region(cutter *c, size_t first, bool is_last) {
    mk_builder *b = c->b;
    if (c->out.count == first) return;
    bool may_skip = false;
    for (const destination *to = c->innermost; to; to = to->outer) may_skip |= to->is_pending;
    mk_node *statements = mk_take_block(b, &c->out, first);
    c->region = mk_symbol(b, "done", &mk_void);
    c->is_last = is_last;
    if (may_skip) mk_append(b, &c->out, mk_when(b, c->skipping, MK_MAKE(b, MK_LEAVE, c->region)));
    if (statements) mk_append_children(b, &c->out, redirect_exits(c, statements, false));
    emit_region(c, c->region, mk_take_block(b, &c->out, first));
}

static void cut_statement(cutter *c, mk_node *statement);

static void cut_statements(cutter *c, const mk_node *block, bool is_last) {
    size_t first = c->out.count;
    for (uint32_t i = 0; block && i < block->count && !c->b->error->status; i++) {
        mk_node *statement = block->children[i];
        if (!is_shared_step(c, statement)) {
            mk_append(c->b, &c->out, statement);
            continue;
        }
        if (statement->op == MK_FOR) mk_append_children(c->b, &c->out, statement->children[0]);
        close_region(c, first, false);
        cut_statement(c, statement);
        first = c->out.count;
    }
    close_region(c, first, is_last);
}

static mk_node *cut_block(cutter *c, const mk_node *block) {
    size_t first = c->out.count;
    cut_statements(c, block, false);
    return mk_take_block(c->b, &c->out, first);
}

/* Cuts a block at whose end some exits arrive. */
static mk_node *cut_to_destination(cutter *c, const mk_node *block, const mk_node *label) {
    mk_builder *b = c->b;
    destination end = {label, c->innermost ? c->innermost->number + 1 : 1, false, c->innermost};
    size_t first = c->out.count;
    c->innermost = &end;
    cut_statements(c, block, true);
    c->innermost = end.outer;
    if (end.is_pending && end.outer) {
        mk_node *arrived = MK_MAKE(b, MK_EQ, c->skipping, mk_weak_integer(b, end.number));
        emit_region(c, mk_symbol(b, "done", &mk_void),
                    mk_when(b, arrived, MK_MAKE(b, MK_ASSIGN, c->skipping, mk_weak_integer(b, 0))));
    }
    return mk_take_block(b, &c->out, first);
}

static bool is_uniform_step(const cutter *c, const mk_node *step) {
    for (uint32_t i = 0; i < step->count; i++) {
        const mk_node *variable = mk_variable_of(step->children[i]->children[0]);
        if (!variable || variable->space != MK_SPACE_PRIVATE || mk_varies(c->facts, variable)) return false;
    }
    return true;
}

static mk_node *cut_loop(cutter *c, mk_node *loop) {
    mk_builder *b = c->b;
    mk_node *nothing = mk_leaf(b, MK_BLOCK, 0), *body = cut_to_destination(c, mk_body(loop), NULL);
    if (loop->op == MK_DO) return mk_rebuild(b, loop, MK_NODES(body, loop->children[1]));
    if (is_uniform_step(c, loop->children[2]))
        return mk_rebuild(b, loop, MK_NODES(nothing, loop->children[1], loop->children[2], body));
    return mk_open_loop(b, loop, nothing, loop->children[1], cut_block(c, loop->children[2]), body);
}

static void cut_statement(cutter *c, mk_node *statement) {
    mk_builder *b = c->b;
    mk_node *const *children = statement->children;
    if (statement->op == MK_BLOCK) {
        statement = cut_block(c, statement);
    } else if (statement->op == MK_IF) {
        /* The second branch then tests for exits that only the first can take, which is harmless. */
        mk_node *then = cut_block(c, children[1]), *otherwise = cut_block(c, children[2]);
        statement = mk_rebuild(b, statement, MK_NODES(children[0], then, otherwise));
    } else if (statement->op == MK_LABELED) {
        statement = mk_rebuild(b, statement, MK_NODES(children[0], cut_to_destination(c, children[1], children[0])));
    } else if (mk_is_loop(statement)) {
        statement = cut_loop(c, statement);
    }
    mk_append(b, &c->out, statement);
}

static mk_node *finish(cutter *c, mk_node *body) {
    if (c->skipping) emit_region(c, mk_symbol(c->b, "done", &mk_void), MK_MAKE(c->b, MK_DECLARE, c->skipping));
    mk_append_children(c->b, &c->out, body);
    body = mk_take_block(c->b, &c->out, 0);
    mk_free(c->out.items);
    mk_map_free(&c->inner_labels);
    return body;
}

mk_node *mk_cut_regions(mk_builder *b, mk_node *body, mk_map *facts) {
    cutter c = {.b = b, .facts = facts};
    return finish(&c, cut_to_destination(&c, body, NULL));
}

mk_node *mk_single_region(mk_builder *b, mk_node *body) {
    destination end = {0};
    cutter c = {.b = b, .innermost = &end};
    mk_append_children(b, &c.out, body);
    close_region(&c, 0, true);
    return finish(&c, mk_take_block(b, &c.out, 0));
}

bool mk_initialize(mk_builder *b, mk_nodes *out, mk_node *place, mk_node *value) {
    if (!place) return false;
    if (place->type->kind != MK_TYPE_ARRAY)
        return mk_append(b, out, MK_MAKE(b, MK_ASSIGN, place, value ? value : mk_zero(b, place->type)));
    if (value && value->count) {
        for (uint32_t i = 0; i < value->count; i++) mk_initialize(b, out, mk_extract(b, place, i), value->children[i]);
        return !b->error->status;
    }
    size_t first = out->count;
    mk_node *counter = mk_symbol(b, "element", &mk_int32);
    mk_initialize(b, out, MK_MAKE(b, MK_INDEX, place, counter), NULL);
    mk_node *body = mk_take_block(b, out, first);
    return mk_append(
        b, out,
        mk_counting_loop(b, counter, mk_weak_integer(b, 0), mk_weak_integer(b, (int64_t)place->type->length), body, 0));
}
