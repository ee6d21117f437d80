/* The host's part of a function. It keeps the values that follow from the parameters alone. Every other variable
 * becomes a cell: an array of one element on the device, which the host reads only to decide where control goes. */
#include "ast/parts.h"
#include "pass/variables.h"
#include "poly/model.h"

static bool host_computes(const mk_node *node, bool may_read) {
    mk_rule rule = mk_ops[node->op].rule;
    bool is_row = mk_is_reference(node->type);
    bool is_known = node->op == MK_CONSTANT || node->op == MK_SYMBOL || node->op == MK_CAST || node->op == MK_SELECT ||
                    node->op == MK_EXTENT || (rule != MK_RULE_OWN && rule < MK_RULE_ID) ||
                    (node->op == MK_INDEX && mk_is_reference(node->children[0]->type) && (is_row || may_read));
    for (uint32_t i = 0; i < node->count && is_known; i++) is_known = host_computes(node->children[i], may_read);
    return is_known && (mk_is_scalar(node->type) || is_row);
}

static void check_all(planner *p, mk_node *body) {
    mk_map uses = {0};
    if (body) mk_survey_memory(body, &uses, p->b->error);
    for (size_t i = 0; i < uses.capacity; i++)
        if (uses.entries[i].key) mk_map_set_number(&p->checked, uses.entries[i].key, true, p->b->error);
    mk_map_free(&uses);
}

static void launch_alone(planner *p, mk_node *body) {
    mk_node *one = mk_poly_number(p, 1);
    check_all(p, body);
    mk_poly_launch(p, body, &(mk_node_space){1, {one}, {one}, {0}, false}, 0);
}

static mk_node *new_cell(planner *p, const char *name, const mk_type *type) {
    mk_node *cell = mk_poly_temporary(p, name, type, (mk_node *[]){mk_poly_number(p, 1)}, 1);
    if (cell) mk_map_set_number(&p->cells, cell, true, p->b->error);
    return MK_MAKE(p->b, MK_INDEX, cell, mk_poly_number(p, 0));
}

static mk_node *on_host(planner *p, mk_node *value) {
    if (host_computes(value, true)) return value;
    mk_node *cell = new_cell(p, "value", value->type);
    launch_alone(p, MK_MAKE(p->b, MK_ASSIGN, cell, value));
    return cell;
}

typedef struct {
    planner *p;
    mk_node *root, *taken, *end;
    mk_nodes exits;
} diverter;

static bool declares_label(const mk_node *node, const mk_node *label) {
    for (uint32_t i = 0; i < node->count && mk_is_statement(node); i++)
        if (declares_label(node->children[i], label)) return true;
    return node->op == MK_LABELED && node->children[0] == label;
}

/* Any `break` has its loop within the root, so only a `leave` can jump out of it. */
static mk_node *divert(void *data, mk_node *node) {
    diverter *d = data;
    mk_builder *b = d->p->b;
    if (node->op != MK_LEAVE || declares_label(d->root, node->children[0]) || !mk_append(b, &d->exits, node))
        return NULL;
    return MK_MAKE(b, MK_BLOCK, MK_MAKE(b, MK_ASSIGN, d->taken, mk_poly_number(d->p, (int64_t)d->exits.count)),
                   MK_MAKE(b, MK_LEAVE, d->end));
}

void mk_poly_run_serially(planner *p, mk_node *code, mk_node *prefers_host, mk_node *waits) {
    mk_builder *b = p->b;
    if (!code) return;
    diverter d = {.p = p, .root = code};
    size_t mark = p->out.count;
    if (waits || mk_poly_escapes(code)) {
        d.taken = new_cell(p, "exit", &mk_int32);
        d.end = mk_symbol(b, "left", &mk_void);
        code = mk_rewrite(b, code, &(mk_rewriter){.before = divert, .data = &d, .traits = MK_HAS_EXIT});
        if (d.exits.count) code = MK_MAKE(b, MK_LABELED, d.end, code);
        code = MK_MAKE(b, MK_BLOCK, MK_MAKE(b, MK_ASSIGN, d.taken, mk_poly_number(p, 0)), code);
    }
    launch_alone(p, code);
    if (prefers_host && !p->options->is_cpu && !b->error->status && code) {
        mk_node *there = p->out.items[--p->out.count];
        mk_node *here = mk_poly_flagged(p, there, MK_LAUNCH_PREFERS_HOST);
        mk_poly_emit(p, prefers_host->op == MK_CONSTANT ? here : MK_MAKE(b, MK_IF, prefers_host, here, there));
    }
    if (waits && !d.exits.count) mk_poly_emit(p, mk_when(b, waits, d.taken));
    for (size_t i = 0; i < d.exits.count; i++)
        mk_poly_emit(p, mk_when(b, MK_MAKE(b, MK_EQ, d.taken, mk_poly_number(p, (int64_t)i + 1)), d.exits.items[i]));
    mk_poly_emit(p, mk_poly_take(p, mark));
    mk_free(d.exits.items);
}

mk_node *mk_poly_hosted(planner *p, mk_node *block) {
    size_t mark = p->out.count;
    if (block) mk_poly_host_block(p, block);
    return mk_poly_take(p, mark);
}

mk_node *mk_poly_with_known_bounds(planner *p, mk_node *range) {
    mk_node *parts[5];
    for (int i = 0; i < 5; i++) {
        parts[i] = range->children[i];
        if (i > 0 && i < 4 && !host_computes(parts[i], false))
            parts[i] = mk_poly_variable(p, i == 1 ? "first" : i == 2 ? "limit" : "step", on_host(p, parts[i]));
    }
    return mk_rebuild(p->b, range, parts, 5);
}

void mk_poly_open(planner *p, mk_node *code) {
    mk_builder *b = p->b;
    mk_node *const *parts = code->children;
    if (code->op == MK_IF) {
        mk_node *test = on_host(p, parts[0]), *then = mk_poly_hosted(p, parts[1]);
        mk_poly_emit(p, MK_MAKE(b, MK_IF, test, then, mk_poly_hosted(p, parts[2])));
    } else if (code->op == MK_LABELED) {
        mk_poly_emit(p, MK_MAKE(b, MK_LABELED, parts[0], mk_poly_hosted(p, parts[1])));
    } else {
        mk_poly_emit(p, code->op == MK_BLOCK ? mk_poly_hosted(p, code) : code);
    }
}

static void assign_parts(planner *p, mk_nodes *steps, mk_node *place, mk_node *value) {
    if (!place || !value) return;
    if (value->type->kind != MK_TYPE_ARRAY) mk_append(p->b, steps, MK_MAKE(p->b, MK_ASSIGN, place, value));
    for (size_t i = 0; value->type->kind == MK_TYPE_ARRAY && i < value->type->length; i++)
        assign_parts(p, steps, MK_MAKE(p->b, MK_INDEX, place, mk_poly_number(p, (int64_t)i)),
                     mk_part_of(p->b, value, i));
}

/* What stands for the variable from here on. */
static mk_node *move_to_device(planner *p, mk_node *declaration, mk_nodes *steps) {
    mk_builder *b = p->b;
    mk_node *symbol = declaration->children[0], *children[1 + MK_MAX_TYPE_NESTING], *storage;
    const mk_type *type = symbol->type;
    size_t rank = 0;
    for (; type->kind == MK_TYPE_ARRAY; type = type->element)
        children[++rank] = mk_poly_number(p, (int64_t)type->length);
    if (rank) {
        type = mk_view_type(b->types, type, rank, false, b->error);
        storage = children[0] = type ? mk_symbol(b, symbol->text, type) : NULL;
        mk_poly_emit(p, mk_build(b, MK_TEMPORARY, NULL, children, rank + 1));
    } else {
        storage = new_cell(p, symbol->text, type);
    }
    if (declaration->count == 2 || !rank)
        assign_parts(p, steps, storage, declaration->count == 2 ? declaration->children[1] : mk_zero(b, type));
    return storage;
}

static bool stays_on_host(planner *p, const mk_node *node) {
    if (node->op == MK_DECLARE)
        return node->count == 2 && mk_is_scalar(node->children[0]->type) && host_computes(node->children[1], false) &&
               !(mk_map_get(&p->facts, node->children[0]).number & MK_CHANGES);
    return host_computes(node->op == MK_ASSERT ? node->children[0] : node, false);
}

/* Statements with no loops wait in `steps`, to run as one kernel. */
static void flush(planner *p, mk_nodes *steps) {
    if (steps->count) launch_alone(p, mk_take_block(p->b, steps, 0));
}

void mk_poly_host_block(planner *p, mk_node *block) {
    mk_builder *b = p->b;
    mk_map moved = {0};
    mk_nodes steps = {0};
    for (uint32_t i = 0; i < block->count && !b->error->status; i++) {
        mk_node *node = mk_substitute(b, block->children[i], &moved);
        if (!node) break;
        b->location = mk_location_of(node);
        if (stays_on_host(p, node)) {
            if (node->traits & MK_MAY_FAULT) flush(p, &steps);
            mk_poly_emit(p, node);
        } else if (node->op == MK_DECLARE) {
            mk_map_set(&moved, node->children[0], move_to_device(p, node, &steps), b->error);
        } else if (!(node->traits & MK_HAS_LOOP) && !mk_poly_escapes(node)) {
            mk_append(b, &steps, node);
        } else {
            flush(p, &steps);
            if (node->op == MK_RANGE) node = mk_poly_with_known_bounds(p, node);
            if (node) (mk_is_loop(node) ? mk_poly_region : mk_poly_open)(p, node);
        }
    }
    flush(p, &steps);
    mk_map_free(&moved);
    mk_free(steps.items);
}
