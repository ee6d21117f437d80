/* It follows the statements that every work-item reaches, through guards of the form `id < n`. Subscripts are taken to
 * be below 2^31, so that casts between wide integers change nothing. */
#include "pass/cover.h"

#include <string.h>

#include "pass/variables.h"

typedef struct {
    const mk_node *kernel;
    mk_map changes, values; /* the second, of variables that keep their first one */
    mk_error *error;
} survey;

static int parameter_of(const survey *s, const mk_node *symbol) {
    for (uint32_t i = 0; i + 1 < s->kernel->count; i++)
        if (s->kernel->children[i] == symbol) return mk_map_get(&s->changes, symbol).number & MK_CHANGES ? -1 : (int)i;
    return -1;
}

static bool is_wide_integer(const mk_type *type) {
    return mk_is_integer(type) && type->size >= sizeof(int32_t);
}

static bool is_small_constant(const mk_node *node) {
    return mk_is_integer_constant(node) && node->integer == (int16_t)node->integer;
}

/* The node without the constants added to it, which go to `offset`. With `keeps_all`, no cast may lose a value. */
static const mk_node *core_of(const survey *s, const mk_node *node, int64_t *offset, bool keeps_all) {
    for (;;) {
        const mk_node *value = mk_map_get(&s->values, node).constant;
        if (value) {
            node = value;
        } else if (node->op == MK_CAST && is_wide_integer(node->type) && is_wide_integer(node->children[0]->type) &&
                   (!keeps_all || (node->type == &mk_int64 && node->children[0]->type != &mk_uint64))) {
            node = node->children[0];
        } else if (!keeps_all && (node->op == MK_ADD || node->op == MK_SUB) && is_wide_integer(node->type) &&
                   is_small_constant(node->children[1])) {
            *offset += node->op == MK_ADD ? node->children[1]->integer : -node->children[1]->integer;
            node = node->children[0];
        } else {
            return node;
        }
    }
}

/* Adds that `low + strictness <= high`, where strictness is 0 or 1. */
static bool add_limit(const survey *s, mk_cover *reach, const mk_node *low, const mk_node *high, int strictness) {
    int64_t offset = 0;
    const mk_node *id = core_of(s, low, &offset, false), *bound = core_of(s, high, &offset, true);
    bool is_extent = bound->op == MK_EXTENT;
    int parameter = parameter_of(s, is_extent ? mk_place_root(bound->children[0]) : bound);
    if (id->op != MK_GLOBAL_ID || parameter < 0 || offset < 0 || !mk_is_integer(bound->type) ||
        reach->limit_count == MK_MOST_LIMITS)
        return false;
    int dimension = is_extent ? (int)bound->integer : -1;
    for (const mk_node *row = bound; is_extent && (row = row->children[0])->op == MK_INDEX;) dimension++;
    reach->limits[reach->limit_count++] =
        (struct mk_limit){(int)id->integer, parameter, dimension, offset + strictness - 1};
    return true;
}

/* Adds limits under which the condition is `truth`. */
static bool assume(const survey *s, mk_cover *reach, const mk_node *condition, bool truth) {
    mk_node *const *sides = condition->children;
    switch (condition->op) {
    case MK_NOT: return assume(s, reach, sides[0], !truth);
    case MK_AND:
    case MK_OR:
        return truth == (condition->op == MK_AND) && assume(s, reach, sides[0], truth) &&
               assume(s, reach, sides[1], truth);
    case MK_LT: return add_limit(s, reach, sides[!truth], sides[truth], truth);
    case MK_LE: return add_limit(s, reach, sides[!truth], sides[truth], !truth);
    case MK_GT: return add_limit(s, reach, sides[truth], sides[!truth], truth);
    case MK_GE: return add_limit(s, reach, sides[truth], sides[!truth], !truth);
    default: return false;
    }
}

static void note_store(const survey *s, const mk_cover *reach, const mk_node *place, mk_cover *covers) {
    int ids[3], rank = 0;
    unsigned seen = 0;
    for (; place->op == MK_INDEX && mk_is_reference(place->children[0]->type); place = place->children[0]) {
        int64_t offset = 0;
        const mk_node *id = core_of(s, place->children[1], &offset, false);
        if (id->op != MK_GLOBAL_ID || offset != place->integer || seen >> id->integer & 1) return;
        seen |= 1U << id->integer;
        ids[rank++] = (int)id->integer;
    }
    int parameter = parameter_of(s, place);
    if (parameter < 0 || !rank || covers[parameter].rank) return;
    covers[parameter] = *reach;
    covers[parameter].rank = rank;
    for (int i = 0; i < rank; i++) covers[parameter].ids[i] = ids[rank - 1 - i];
}

static bool follow(survey *s, mk_cover *reach, mk_node *statement, mk_cover *covers);

/* What both branches store alike is stored whatever the condition. */
static void follow_both(survey *s, const mk_cover *reach, const mk_node *branch, mk_cover *covers) {
    size_t count = s->kernel->count - 1;
    mk_cover *first = mk_allocate(2 * count * sizeof *first, s->error), *second = first + count;
    if (!first) return;
    for (int i = 0; i < 2; i++) {
        mk_cover own = *reach;
        follow(s, &own, branch->children[1 + i], i ? second : first);
    }
    for (size_t i = 0; i < count; i++)
        if (!covers[i].rank && first[i].rank && first[i].rank == second[i].rank &&
            first[i].limit_count == reach->limit_count && second[i].limit_count == reach->limit_count &&
            !memcmp(first[i].ids, second[i].ids, sizeof first[i].ids))
            covers[i] = first[i];
    mk_free(first);
}

static bool follow_branch(survey *s, mk_cover *reach, const mk_node *branch, mk_cover *covers) {
    if (branch->children[2]->count) follow_both(s, reach, branch, covers);
    for (int i = 0; i < 2; i++) {
        mk_cover own = *reach;
        if (!assume(s, &own, branch->children[0], !i) || !follow(s, &own, branch->children[1 + i], covers)) continue;
        if (branch->traits & MK_HAS_EXIT) *reach = own;
        return true;
    }
    return !(branch->traits & MK_HAS_EXIT);
}

static bool may_jump_out(const mk_node *node, bool is_in_loop) {
    if (!(node->traits & MK_HAS_EXIT) || !mk_is_statement(node)) return false;
    if (node->op == MK_RETURN || node->op == MK_LEAVE) return true;
    if (node->op == MK_BREAK || node->op == MK_CONTINUE) return !is_in_loop;
    for (uint32_t i = 0; i < node->count; i++)
        if (may_jump_out(node->children[i], is_in_loop || mk_is_loop(node))) return true;
    return false;
}

/* Is true if all the work-items within `reach`, which it may narrow, go on after the statement. */
static bool follow(survey *s, mk_cover *reach, mk_node *statement, mk_cover *covers) {
    mk_node *const *parts = statement->children;
    switch (statement->op) {
    case MK_BLOCK:
        for (uint32_t i = 0; i < statement->count; i++)
            if (!follow(s, reach, parts[i], covers)) return false;
        return true;
    case MK_DECLARE:
        return statement->count < 2 || mk_map_get(&s->changes, parts[0]).number & MK_CHANGES ||
               mk_map_set(&s->values, parts[0], parts[1], s->error);
    case MK_ASSIGN: note_store(s, reach, parts[0], covers); return true;
    case MK_IF: return follow_branch(s, reach, statement, covers);
    case MK_LABELED: return follow(s, reach, parts[1], covers);
    default: return !may_jump_out(statement, false);
    }
}

bool mk_survey_cover(const mk_node *kernel, mk_node *body, mk_cover *covers, mk_error *error) {
    survey s = {kernel, .error = error};
    if (!(kernel->traits & MK_HAS_VERBATIM) && mk_survey_variables(body, &s.changes, error))
        follow(&s, &(mk_cover){0}, body, covers);
    mk_map_free(&s.changes);
    mk_map_free(&s.values);
    return !error->status;
}
