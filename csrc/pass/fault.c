/* What a failed check does: it fills the record unless an earlier fault has, and the work-item stops.
 *
 * In a kernel with barriers it cannot simply return. It raises its group's flag and leaves the region; after the region
 * the group looks at the flag and returns together. */
#include "pass/lowering.h"
#include "pass/regions.h"

typedef struct {
    mk_lowering *l;
    mk_builder *b;
    mk_node *report, *flag;
    const mk_node *last_region; /* nothing follows it, so it needs no vote */
    mk_nodes out;
    bool is_serial; /* one thread runs the whole group */
} faulting;

static mk_node *record_word(mk_builder *b, mk_node *record, int word) {
    return MK_MAKE(b, MK_INDEX, record, mk_weak_integer(b, word));
}

static mk_node *the_record(mk_lowering *l) {
    const mk_type *type = mk_pointer_type(l->b->types, &mk_int32,
                                          (mk_qualifiers){.space = MK_SPACE_GLOBAL, .is_volatile = true}, l->b->error);
    return type ? mk_hidden_value(l, MK_SLOT_FAULT_RECORD, 0, 0, type) : NULL;
}

/* Stops the work-item if any has faulted. Its own report comes too late to be kept. */
static mk_node *watch(mk_lowering *l) {
    mk_builder *b = l->b;
    mk_node *zero = mk_zero(b, &mk_int64);
    return mk_when(b, record_word(b, the_record(l), MK_RECORD_TICKET), MK_MAKE(b, MK_FAULT, zero, zero));
}

static mk_node *skip_expressions(void *data, mk_node *node) {
    (void)data;
    return mk_is_statement(node) ? NULL : node;
}

static mk_node *add_watch(void *data, mk_node *node, mk_node *const *children) {
    mk_lowering *l = data;
    mk_builder *b = l->b;
    node = mk_rebuild(b, node, children, node->count);
    if (!node) return NULL;
    if (node->op == MK_PRAGMA && node->traits & MK_HAS_FAULT && mk_is_directive(node, "parallel"))
        return MK_MAKE(b, MK_BLOCK, node, watch(l));
    /* A lane that has stopped gives junk to a shuffle, and junk can bound any loop. */
    bool may_be_stuck = l->root->traits & MK_EXCHANGES_LANES && l->request->target.has_warps;
    if (!mk_is_loop(node) || !(may_be_stuck || (node->traits & MK_COMMUNICATES && !(node->integer & MK_LOOP_COUNTED))))
        return node;
    mk_node *parts[4];
    for (uint32_t i = 0; i < node->count; i++) parts[i] = node->children[i];
    parts[node->op == MK_DO ? 0 : node->count - 1] = MK_MAKE(b, MK_BLOCK, watch(l), mk_body(node));
    return mk_rebuild(b, node, parts, node->count);
}

mk_node *mk_watch_for_faults(mk_lowering *l, mk_node *body) {
    return mk_rewrite(
        l->b, body,
        &(mk_rewriter){
            .before = skip_expressions, .after = add_watch, .data = l, .traits = MK_HAS_LOOP | MK_HAS_PRAGMA});
}

static mk_node *make_reporter(mk_lowering *l) {
    mk_builder *b = l->b;
    mk_node *hidden = the_record(l);
    if (!hidden) return NULL;
    mk_node *record = mk_symbol(b, "record", hidden->type), *ticket = mk_symbol(b, "ticket", &mk_int32),
            *site = mk_symbol(b, "site", &mk_int32);
    mk_node *index = mk_symbol(b, "index", &mk_int64), *extent = mk_symbol(b, "extent", &mk_int64);
    mk_node *wide = mk_cast(b, record, mk_pointer_type(b->types, &mk_int64, hidden->type->qualifiers, b->error));
    mk_node *earlier =
        MK_MAKE(b, MK_ATOMIC_COMPARE_EXCHANGE, record_word(b, record, MK_RECORD_TICKET), mk_weak_integer(b, 0), ticket);
    mk_node *fill = MK_MAKE(b, MK_BLOCK, MK_MAKE(b, MK_ASSIGN, record_word(b, record, MK_RECORD_SITE), site),
                            MK_MAKE(b, MK_ASSIGN, record_word(b, wide, MK_RECORD_INDEX / 2), index),
                            MK_MAKE(b, MK_ASSIGN, record_word(b, wide, MK_RECORD_EXTENT / 2), extent));
    return mk_function(b, MK_FUNCTION, &(mk_attributes){.text = "report_fault", .integer = MK_FUNCTION_LOWERED},
                       MK_NODES(record, ticket, site, index, extent),
                       mk_when(b, MK_MAKE(b, MK_EQ, earlier, mk_weak_integer(b, 0)), fill));
}

static mk_node *lower(faulting *f, mk_node *statement, mk_node *stop);

static mk_node *lower_children(faulting *f, mk_node *statement, mk_node *stop) {
    size_t first = f->out.count;
    for (uint32_t i = 0; i < statement->count; i++) {
        mk_node *child = statement->children[i], *lowered = lower(f, child, stop);
        if (statement->op == MK_BLOCK && child->op != MK_BLOCK && lowered && lowered->op == MK_BLOCK)
            mk_append_children(f->b, &f->out, lowered);
        else
            mk_append(f->b, &f->out, lowered);
    }
    size_t count = f->out.count - first;
    f->out.count = first;
    return f->b->error->status ? NULL : mk_rebuild(f->b, statement, f->out.items + first, count);
}

/* Nothing may jump out of an OpenMP block, or out of the loops that it shares among threads. */
static mk_node *lower_in_pragma(faulting *f, mk_node *statement, bool binds) {
    mk_builder *b = f->b;
    mk_node *body = mk_body(statement), *label = mk_symbol(b, "stopped", &mk_void);
    if (binds && body->count == 1 && body->children[0]->op == MK_FOR)
        body = lower_in_pragma(f, body->children[0], binds);
    else
        body = MK_MAKE(b, MK_LABELED, label, lower(f, body, MK_MAKE(b, MK_LEAVE, label)));
    size_t first = f->out.count;
    if (!mk_append_children(b, &f->out, statement)) return NULL;
    f->out.items[f->out.count - 1] = body;
    f->out.count = first;
    return mk_rebuild(b, statement, f->out.items + first, statement->count);
}

static mk_node *the_flag(faulting *f) {
    if (!f->flag)
        f->flag = mk_qualified_symbol(f->b, "group_faulted", &mk_int32,
                                      (mk_qualifiers){.space = f->is_serial ? MK_SPACE_PRIVATE : MK_SPACE_LOCAL});
    return f->flag;
}

/* Where the driver runs the work-items, a region's declarations go in front of it, so that later ones see them. */
static mk_node *hoist_declarations(faulting *f, const mk_node *statements) {
    mk_builder *b = f->b;
    for (uint32_t i = 0; i < statements->count; i++)
        if (statements->children[i]->op == MK_DECLARE)
            mk_append(b, &f->out, MK_MAKE(b, MK_DECLARE, statements->children[i]->children[0]));
    size_t first = f->out.count;
    for (uint32_t i = 0; i < statements->count; i++) {
        mk_node *statement = statements->children[i];
        if (statement->op != MK_DECLARE)
            mk_append(b, &f->out, statement);
        else if (statement->count == 2)
            mk_initialize(b, &f->out, statement->children[0], statement->children[1]);
    }
    return mk_take_block(b, &f->out, first);
}

static mk_node *lower_region(faulting *f, mk_node *region, bool is_last) {
    mk_builder *b = f->b;
    mk_node *label = region->children[0], *statements = region->children[1], *stop = MK_MAKE(b, MK_LEAVE, label);
    bool votes = region->traits & MK_HAS_FAULT && !is_last;
    if (votes) stop = MK_MAKE(b, MK_BLOCK, MK_MAKE(b, MK_ASSIGN, the_flag(f), mk_weak_integer(b, 1)), stop);
    size_t first = f->out.count;
    if (!(statements = lower(f, statements, stop))) return NULL;
    if (!f->is_serial) statements = hoist_declarations(f, statements);
    mk_append(b, &f->out, MK_MAKE_WITH(b, MK_LABELED, f->is_serial ? MK_IS_REGION : 0, label, statements));
    if (votes && f->is_serial) mk_append(b, &f->out, mk_when(b, f->flag, mk_leaf(b, MK_RETURN, 0)));
    if (votes && !f->is_serial) {
        /* The second barrier keeps a fault in the next region from reaching only the slower readers. */
        mk_node *stops = mk_symbol(b, "stops", &mk_int32), *barrier = mk_leaf(b, MK_BARRIER, 0);
        mk_append_children(b, &f->out,
                           MK_MAKE(b, MK_BLOCK, barrier, MK_MAKE(b, MK_DECLARE, stops, f->flag), barrier,
                                   mk_when(b, stops, mk_leaf(b, MK_RETURN, 0))));
    }
    return mk_take_block(b, &f->out, first);
}

/* `stop` is NULL outside the regions of a body that has them. */
static mk_node *lower(faulting *f, mk_node *statement, mk_node *stop) {
    mk_builder *b = f->b;
    if (!mk_is_statement(statement) || (stop && !(statement->traits & MK_HAS_FAULT))) return statement;
    if (mk_is_region(statement)) return lower_region(f, statement, statement == f->last_region);
    if (statement->op == MK_PRAGMA) return lower_in_pragma(f, statement, mk_binds_to_statement(statement));
    if (statement->op != MK_FAULT) return lower_children(f, statement, stop);
    if (!f->report) f->report = make_reporter(f->l);
    mk_node *ticket = mk_hidden_value(f->l, MK_SLOT_FAULT_TICKET, 0, 0, &mk_int32),
            *site = mk_weak_integer(b, statement->integer);
    mk_node *report =
        MK_MAKE(b, MK_CALL, f->report, the_record(f->l), ticket, site, statement->children[0], statement->children[1]);
    return stop && stop->op == MK_BLOCK ? MK_MAKE(b, MK_BLOCK, report, stop->children[0], stop->children[1])
                                        : MK_MAKE(b, MK_BLOCK, report, stop);
}

mk_node *mk_lower_faults(mk_lowering *l, mk_node *body, bool has_regions) {
    if (!body || !(body->traits & MK_HAS_FAULT)) return body;
    mk_builder *b = l->b;
    faulting f = {
        .l = l, .b = b, .last_region = mk_body(body), .is_serial = mk_loops_over_items(l->root, &l->request->target)};
    body = lower(&f, body, has_regions ? NULL : mk_leaf(b, MK_RETURN, 0));
    if (f.flag) {
        mk_append(b, &f.out, MK_MAKE(b, MK_DECLARE, f.flag));
        if (!f.is_serial)
            mk_append_children(
                b, &f.out,
                MK_MAKE(b, MK_BLOCK, MK_MAKE(b, MK_ASSIGN, f.flag, mk_weak_integer(b, 0)), mk_leaf(b, MK_BARRIER, 0)));
        mk_append_children(b, &f.out, body);
        body = mk_take_block(b, &f.out, 0);
    }
    mk_free(f.out.items);
    return body;
}
