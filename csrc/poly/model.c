/* A region's statements and their iterations. Affine loops and conditions shape the sets; anything else is part of a
 * statement, as is the whole life of a variable that would not repay an array of its own. */
#include <stdlib.h>

#include "pass/variables.h"
#include "poly/model.h"

enum { LONGEST_STEP = 1 << 20 };

typedef struct {
    region *r;
    statement around; /* its loops are those of the walk */
} modeller;

static isl_pw_aff *own_dimension(isl_set *space, int depth) {
    return isl_pw_aff_var_on_domain(isl_local_space_from_space(isl_set_get_space(space)), isl_dim_set, (unsigned)depth);
}

/* The counter that a bound follows at a steady distance, but for a clamp. */
static mk_node *followed(region *r, mk_node *bound) {
    if (bound->op == MK_SYMBOL) return mk_map_get(&r->counters, bound).pointer ? bound : NULL;
    bool commutes = bound->op == MK_ADD || bound->op == MK_MIN || bound->op == MK_MAX;
    for (int side = 0; side <= commutes && (commutes || bound->op == MK_SUB); side++)
        if (mk_poly_is_invariant(r, bound->children[!side])) return followed(r, bound->children[side]);
    return NULL;
}

static bool stores_along(const mk_node *code, const mk_node *counter) {
    if (code->op == MK_ASSIGN) return mk_poly_mentions(code->children[0], counter);
    for (uint32_t i = 0; i < code->count && mk_is_statement(code); i++)
        if (stores_along(code->children[i], counter)) return true;
    return false;
}

/* A window such as `j - r, j + r` counts from its centre, so that the centre's loop can go inside it at full length. */
static mk_node *centre_of(region *r, mk_node *range) {
    mk_node *centre = followed(r, range->children[1]);
    return centre && centre == followed(r, range->children[2]) && centre->type == range->children[0]->type &&
                   !stores_along(mk_body(range), range->children[0])
               ? centre
               : NULL;
}

isl_set *mk_poly_enter_loop(region *r, mk_node *node, isl_set *where) {
    isl_size depth = isl_set_dim(where, isl_dim_set);
    if (node->op != MK_RANGE || depth < 0 || depth == MOST_LOOPS || node->children[0]->type->kind != MK_TYPE_SIGNED)
        return NULL;
    int64_t by = node->children[3]->op == MK_CONSTANT ? node->children[3]->integer : 0;
    if (!by || by > LONGEST_STEP || by < -LONGEST_STEP) return NULL;
    int bits[2] = {0};
    isl_set *inside = isl_set_add_dims(COPY(where), isl_dim_set, 1);
    isl_pw_aff *first = mk_poly_affine(r, node->children[1], inside, &bits[0]);
    isl_pw_aff *limit = first ? mk_poly_affine(r, node->children[2], inside, &bits[1]) : NULL;
    loop *counted = limit ? mk_poly_allocate(r->p, 1, sizeof *counted) : NULL;
    if (!counted) {
        isl_pw_aff_free(first);
        isl_pw_aff_free(limit);
        return isl_set_free(inside);
    }
    isl_pw_aff *counter = isl_pw_aff_scale_val(own_dimension(inside, depth), isl_val_int_from_si(r->p->isl, by));
    if (by != 1 && by != -1) counter = isl_pw_aff_add(counter, COPY(first));
    mk_node *origin = by == 1 && r->p->options->is_cpu ? centre_of(r, node) : NULL;
    if (origin) counter = isl_pw_aff_add(counter, mk_poly_affine(r, origin, inside, &(int){0}));
    counter = KEEP(r, counter);
    *counted = (loop){node, depth, MK_MAX(bits[0], bits[1]), origin, counter};
    mk_map_set(&r->counters, node->children[0], counted, r->b->error);
    bool is_inclusive = node->integer & MK_LOOP_INCLUSIVE;
    isl_set *started = (by > 0 ? isl_pw_aff_ge_set : isl_pw_aff_le_set)(COPY(counter), first);
    isl_set *going = (by > 0         ? is_inclusive ? isl_pw_aff_le_set : isl_pw_aff_lt_set
                      : is_inclusive ? isl_pw_aff_ge_set
                                     : isl_pw_aff_gt_set)(COPY(counter), limit);
    return isl_set_coalesce(isl_set_intersect(inside, isl_set_intersect(started, going)));
}

void mk_poly_leave_loop(region *r, const mk_node *node) {
    mk_map_set(&r->counters, node->children[0], NULL, r->b->error);
}

bool mk_poly_depends_on(const region *r, const statement *s, const mk_node *code, int depth) {
    const array *variable = mk_map_get(&r->arrays_by_symbol, code).pointer;
    bool depends = code == s->loops[depth]->node->children[0] || (variable && variable->depth > depth);
    /* With a longer step or an origin, a counter is found from where it starts. */
    for (int i = depth + 1; i < s->depth && !depends; i++) {
        const mk_node *inner = s->loops[i]->node;
        const mk_node *start = llabs(inner->children[3]->integer) > 1 ? inner->children[1] : s->loops[i]->origin;
        depends = code == inner->children[0] && start && mk_poly_depends_on(r, s, start, depth);
    }
    for (uint32_t i = 0; i < code->count && code->op != MK_TABLE && !depends; i++)
        depends = mk_poly_depends_on(r, s, code->children[i], depth);
    return depends;
}

array *mk_poly_array(region *r, mk_node *symbol) {
    array *found = mk_map_get(&r->arrays_by_symbol, symbol).pointer;
    if (found || !symbol || !(found = mk_poly_allocate(r->p, 1, sizeof *found))) return found;
    found->symbol = symbol;
    found->is_cell = mk_map_get(&r->p->cells, symbol).number;
    return MK_PUSH(&r->arrays, r->b->error, found) && mk_map_set(&r->arrays_by_symbol, symbol, found, r->b->error)
               ? found
               : NULL;
}

/* Takes the domain. */
statement *mk_poly_add_statement(region *r, const statement *like, mk_node *code, isl_set *domain) {
    domain = KEEP(r, domain);
    r->has_failed |= r->statements.count == MOST_STATEMENTS;
    statement *s = code && !r->has_failed ? mk_poly_allocate(r->p, 1, sizeof *s) : NULL;
    if (!s) return NULL;
    *s = (statement){(int)r->statements.count, like->position, like->depth, .code = code, .domain = domain};
    for (int i = 0; i < s->depth; i++) s->loops[i] = like->loops[i];
    for (int i = 0; i < s->depth; i++)
        mk_map_set(&r->counters, s->loops[i]->node->children[0], s->loops[i], r->b->error);
    if (!MK_PUSH(&r->statements, r->b->error, s)) return NULL;
    mk_poly_find_accesses(r, s);
    return s;
}

static void add_code(modeller *m, mk_node *code, isl_set *where) {
    m->around.position += 2; /* rename.c puts statements between */
    mk_poly_add_statement(m->r, &m->around, code, COPY(where));
}

static bool subscripts_mention(const mk_node *node, const mk_node *counter) {
    if (node->op == MK_INDEX) return mk_poly_mentions(node, counter);
    for (uint32_t i = 0; i < node->count && node->traits & MK_READS_MEMORY; i++)
        if (subscripts_mention(node->children[i], counter)) return true;
    return false;
}

/* Such a loop does the same to memory again and again, so it stays in order and variables need no room for it. */
static bool only_repeats(const modeller *m, const mk_node *range) {
    mk_map uses = {0};
    mk_survey_memory(mk_body(range), &uses, m->r->b->error);
    bool stores = false;
    for (size_t i = 0; i < uses.capacity; i++)
        stores |= uses.entries[i].key && uses.entries[i].fact.number & MK_STORED_TO &&
                  !mk_map_get(&m->r->p->cells, uses.entries[i].key).number;
    mk_map_free(&uses);
    return stores && !subscripts_mention(mk_body(range), range->children[0]);
}

static bool has_element_for_each(const modeller *m, const mk_node *node, int outermost) {
    bool has_all = node->op == MK_INDEX;
    for (int i = outermost; i < m->around.depth && has_all; i++)
        has_all = mk_poly_mentions(node, m->around.loops[i]->node->children[0]);
    for (uint32_t i = 0; i < node->count && !has_all && node->op != MK_TABLE; i++)
        has_all = has_element_for_each(m, node->children[i], outermost);
    return has_all;
}

/* A variable may become an array if some array of the user's is as large. */
static bool may_expand(const modeller *m, const mk_node *symbol, const mk_node *block) {
    int outermost = 0;
    while (outermost < m->around.depth && only_repeats(m, m->around.loops[outermost]->node)) outermost++;
    return mk_is_element(symbol->type) && m->around.depth <= MK_MAX_RANK &&
           (outermost == m->around.depth || has_element_for_each(m, block, outermost));
}

/* The last of the block's statements that must stay with this one. */
static uint32_t tied_until(const modeller *m, const mk_node *block, uint32_t position) {
    const mk_node *declaration = block->children[position];
    if (declaration->op != MK_DECLARE) return position;
    uint32_t last = block->count - 1;
    while (last > position && !mk_poly_mentions(block->children[last], declaration->children[0])) last--;
    bool has_loop = false;
    for (uint32_t i = position; i <= last; i++) has_loop |= block->children[i]->traits & MK_HAS_LOOP;
    return has_loop && may_expand(m, declaration->children[0], block) ? position : last;
}

/* The loops that a place changes with. */
static unsigned loops_of(const modeller *m, const mk_node *place) {
    unsigned loops = 0;
    for (int i = 0; i < m->around.depth; i++) loops |= (unsigned)mk_poly_depends_on(m->r, &m->around, place, i) << i;
    return loops;
}

/* Reductions along the same loops that do not touch each other's totals are one statement, and take one pass. Those
 * with two parallel loops stay apart, since each may be a product. */
static bool reduce_together(const modeller *m, const mk_node *block, uint32_t first, uint32_t next) {
    mk_node *place = mk_poly_reduced_place(block->children[next]);
    unsigned loops = place ? loops_of(m, place) : 0;
    bool may = place && !(loops & (loops - 1)) && loops + 1 != 1U << m->around.depth;
    for (uint32_t i = first; i < next && may; i++) {
        const mk_node *earlier = block->children[i];
        mk_node *other = mk_poly_reduced_place(earlier);
        may = !mk_is_statement(earlier) ||
              (other && loops_of(m, other) == loops && !mk_poly_mentions(earlier, mk_place_root(place)) &&
               !mk_poly_mentions(block->children[next], mk_place_root(other)));
    }
    return may;
}

static mk_node *as_assignment(modeller *m, mk_node *declaration) {
    mk_builder *b = m->r->b;
    mk_node *symbol = declaration->children[0];
    array *variable = mk_poly_array(m->r, symbol);
    if (!variable) return NULL;
    variable->is_variable = true;
    variable->depth = m->around.depth;
    for (int i = 0; i < variable->depth; i++) variable->loops[i] = m->around.loops[i];
    b->location = mk_location_of(declaration);
    return MK_MAKE(b, MK_ASSIGN, symbol, declaration->count == 2 ? declaration->children[1] : mk_zero(b, symbol->type));
}

static void model_statement(modeller *m, mk_node *node, isl_set *where);

static void give_reasons(planner *p, const mk_node *node, const char *reason) {
    if (mk_is_loop(node)) mk_poly_give_reason(p, node, reason);
    for (uint32_t i = 0; i < node->count && node->traits & MK_HAS_LOOP && !mk_is_loop(node); i++)
        give_reasons(p, node->children[i], reason);
}

static void model_block(modeller *m, mk_node *block, isl_set *where) {
    region *r = m->r;
    planner *p = r->p;
    for (uint32_t first = 0, last = 0; first < block->count && !mk_poly_has_failed(r); first = ++last) {
        size_t mark = p->out.count;
        for (uint32_t i = first; i <= last; i++) {
            mk_node *node = block->children[i];
            uint32_t tied = tied_until(m, block, i);
            bool is_used_later = false;
            for (uint32_t k = i + 1; k < block->count && node->op == MK_DECLARE && tied == i; k++)
                is_used_later |= mk_poly_mentions(block->children[k], node->children[0]);
            last = MK_MAX(last, tied);
            if (i == last && i + 1 < block->count && reduce_together(m, block, first, i + 1)) last++;
            if (mk_is_statement(node) || !mk_poly_check_ahead(r, node, where))
                mk_poly_emit(p, is_used_later ? as_assignment(m, node) : node);
        }
        mk_node *group = mk_poly_take(p, mark);
        if (group && group->count == 1 && group->children[0]->op != MK_DECLARE) {
            model_statement(m, group->children[0], where);
        } else if (group && group->count) {
            give_reasons(p, group, "it shares a variable with the statements around it");
            add_code(m, group, where);
        }
    }
}

static bool model_loop(modeller *m, mk_node *node, isl_set *where) {
    region *r = m->r;
    if (mk_poly_escapes(mk_body(node)) || node->op != MK_RANGE) {
        mk_poly_give_reason(r->p, node, node->op == MK_RANGE ? "it may end early" : "it is not a counted loop");
        return false;
    }
    isl_set *inside = mk_poly_enter_loop(r, node, where);
    bool is_affine =
        inside && mk_poly_check_ahead(r, node->children[1], where) && mk_poly_check_ahead(r, node->children[2], where);
    if (is_affine) {
        m->around.loops[m->around.depth++] = mk_map_get(&r->counters, node->children[0]).constant;
        if (!mk_poly_has_failed(r)) model_block(m, mk_body(node), inside);
        m->around.depth--;
    } else {
        mk_poly_give_reason(r->p, node, "its bounds or step are not affine");
    }
    mk_poly_leave_loop(r, node);
    isl_set_free(inside);
    return is_affine;
}

static bool model_branch(modeller *m, mk_node *node, isl_set *where) {
    isl_set *taken = mk_poly_condition(m->r, node->children[0], where);
    bool is_affine = taken && mk_poly_check_ahead(m->r, node->children[0], where);
    if (is_affine) {
        model_block(m, node->children[1], taken);
        taken = isl_set_coalesce(isl_set_subtract(COPY(where), taken));
        model_block(m, node->children[2], taken);
    } else {
        give_reasons(m->r->p, node, "it is under a condition that is not affine");
    }
    isl_set_free(taken);
    return is_affine;
}

static void model_statement(modeller *m, mk_node *node, isl_set *where) {
    if (mk_poly_no_points(COPY(where))) return;
    if (!(mk_is_loop(node) ? model_loop(m, node, where) : node->op == MK_IF && model_branch(m, node, where)))
        add_code(m, node, where);
}

void mk_poly_model(region *r, mk_node *root, int position) {
    mk_nodes nodes = {0};
    mk_list_nodes(root, MK_PARENTS_FIRST, &nodes, r->b->error);
    for (size_t i = 0; i < nodes.count; i++)
        if (nodes.items[i]->op == MK_DECLARE || nodes.items[i]->op == MK_RANGE)
            mk_map_set_number(&r->inner, nodes.items[i]->children[0], true, r->b->error);
    mk_free(nodes.items);
    mk_survey_memory(root, &r->written, r->b->error);
    isl_set *once = KEEP(r, isl_set_universe(isl_space_set_alloc(r->p->isl, 0, 0)));
    model_statement(&(modeller){r, {.position = position}}, root, once);
}
