/* The translation only assigns. This drops the variables that nothing reads, and declares each of the rest in the
 * innermost block that holds all its mentions, with its first value where that opens its life.
 *
 * Three walks go over the same statements: one finds what is read, one where each variable belongs, one rebuilds. The
 * last two count statements, and name a place by that count. */
#include "lift/lifter.h"

typedef struct assigned_value {
    mk_node *node;
    struct assigned_value *next;
} assigned_value;

typedef struct variable {
    mk_node *symbol;
    assigned_value *values; /* which are read if it is */
    struct block *home;
    size_t first_mention;
    bool starts_assigned;
    struct variable *next;
} variable;

typedef struct block {
    size_t start;
    int depth;
    struct block *outer, *following;
    variable *variables; /* by first mention */
} block;

typedef struct {
    lifter *l;
    mk_map variables;
    mk_nodes unread; /* expressions whose variables are yet to be marked */
    variable *latest;
    block *open, **last_block, *next_block;
    size_t count;
} declarer;

/* NULL for a parameter, a label, and whatever has a declaration already. */
static variable *variable_of(declarer *d, mk_node *node) {
    const symbol_facts *facts = node->op == MK_SYMBOL ? mk_lift_facts(d->l, node) : NULL;
    mk_fact *fact = facts && !facts->is_declared ? mk_map_at(&d->variables, node, d->l->b->error) : NULL;
    if (fact && !fact->pointer && (fact->pointer = mk_lift_allocate(d->l, 1, sizeof(variable))))
        ((variable *)fact->pointer)->symbol = node;
    return fact ? fact->pointer : NULL;
}

static variable *assigned_by(declarer *d, const mk_node *statement) {
    return statement->op == MK_ASSIGN ? variable_of(d, statement->children[0]) : NULL;
}

static bool must_run(const mk_node *expression) {
    return expression->traits & (MK_HAS_EFFECT | MK_MAY_FAULT);
}

static bool is_closed(const mk_node *node) {
    return node->op == MK_FUNCTION || node->op == MK_TABLE;
}

static void mark_reads(declarer *d, mk_node *node) {
    variable *assigned = assigned_by(d, node);
    if (assigned && !mk_lift_facts(d->l, assigned->symbol)->is_read && !must_run(node->children[1])) {
        assigned_value *pending = mk_lift_allocate(d->l, 1, sizeof *pending);
        if (!pending) return;
        *pending = (assigned_value){node->children[1], assigned->values};
        assigned->values = pending;
        return;
    }
    for (uint32_t i = assigned != NULL; i < node->count && !is_closed(node); i++) mark_reads(d, node->children[i]);
    symbol_facts *facts = node->op == MK_SYMBOL ? mk_lift_facts(d->l, node) : NULL;
    if (!facts || facts->is_read) return;
    facts->is_read = true;
    const variable *read = variable_of(d, node);
    for (const assigned_value *v = read ? read->values : NULL; v; v = v->next) mk_append(d->l->b, &d->unread, v->node);
}

/* What is left of a statement: all of it, a value that must still be computed, or nothing. */
static mk_node *remains(declarer *d, mk_node *statement) {
    const variable *assigned = assigned_by(d, statement);
    if (!assigned || mk_lift_facts(d->l, assigned->symbol)->is_read) return statement;
    return must_run(statement->children[1]) ? statement->children[1] : NULL;
}

static void mention(declarer *d, variable *v, bool assigns) {
    if (!v->home) {
        *v = (variable){v->symbol, NULL, d->open, d->count, assigns, d->latest};
        d->latest = v;
        return;
    }
    for (block *around = d->open; around && around != v->home; around = around->outer) {
        if (around->start >= v->first_mention || around->depth > v->home->depth) continue;
        v->home = around;
        return;
    }
}

static void find_homes(declarer *d, mk_node *node) {
    if (node->op == MK_BLOCK) {
        block *inner = mk_lift_allocate(d->l, 1, sizeof *inner);
        if (!inner) return;
        *inner = (block){d->count, d->open ? d->open->depth + 1 : 0, .outer = d->open};
        d->open = *d->last_block = inner;
        d->last_block = &inner->following;
        for (uint32_t i = 0; i < node->count; i++) {
            mk_node *statement = remains(d, node->children[i]);
            d->count++;
            if (statement) find_homes(d, statement);
        }
        d->open = inner->outer;
        return;
    }
    variable *assigned = assigned_by(d, node), *mentioned = assigned ? assigned : variable_of(d, node);
    for (uint32_t i = assigned != NULL; i < node->count && !is_closed(node); i++) find_homes(d, node->children[i]);
    if (mentioned) mention(d, mentioned, assigned);
}

static mk_node *rebuild_block(declarer *d, const mk_node *old);

static mk_node *rebuild_statement(declarer *d, mk_node *statement) {
    mk_node *children[5];
    if (!mk_is_statement(statement) || statement->count > MK_COUNT(children)) return statement;
    for (uint32_t i = 0; i < statement->count; i++) {
        mk_node *child = statement->children[i];
        children[i] = child->op == MK_BLOCK ? rebuild_block(d, child) : child;
    }
    mk_node *rebuilt = mk_rebuild(d->l->b, statement, children, statement->count);
    if (!rebuilt || rebuilt->op != MK_IF || children[1]->count || children[2]->count) return rebuilt;
    return must_run(children[0]) ? children[0] : NULL;
}

static mk_node *rebuild_block(declarer *d, const mk_node *old) {
    mk_builder *b = d->l->b;
    mk_nodes *statements = &d->l->statements;
    size_t first = statements->count;
    const variable *next = d->next_block->variables;
    d->next_block = d->next_block->following;
    for (uint32_t i = 0; i < old->count; i++) {
        mk_location location = mk_location_of(old->children[i]);
        mk_node *statement = remains(d, old->children[i]);
        size_t position = ++d->count;
        if (statement) statement = rebuild_statement(d, statement);
        b->location = location;
        for (; next && next->first_mention <= d->count; next = next->next) {
            if (statement && next->starts_assigned && next->first_mention == position)
                statement = MK_MAKE(b, MK_DECLARE, next->symbol, statement->children[1]);
            else
                mk_append(b, statements, MK_MAKE(b, MK_DECLARE, next->symbol));
        }
        mk_append(b, statements, statement);
    }
    return mk_take_block(b, statements, first);
}

mk_node *mk_lift_declare(lifter *l, mk_node *body) {
    declarer d = {l, .last_block = &d.next_block};
    for (mk_append(l->b, &d.unread, body); d.unread.count;) mark_reads(&d, d.unread.items[--d.unread.count]);
    if (!l->b->error->status) find_homes(&d, body);
    for (variable *v = d.latest, *earlier; v; v = earlier) {
        earlier = v->next;
        v->next = v->home->variables;
        v->home->variables = v;
    }
    d.count = l->statements.count = 0;
    mk_node *declared = l->b->error->status ? NULL : rebuild_block(&d, body);
    mk_free(d.unread.items);
    mk_map_free(&d.variables);
    return declared;
}
