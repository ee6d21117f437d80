/* Everything starts uniform, and the walk repeats until nothing more is found to vary. */
#include "pass/uniform.h"

#include <limits.h>

#include "pass/variables.h"

/* Exits are told apart by how far out they go: twice the depth of the statement that they leave, plus 1 for the end of
 * a loop's body. The kernel is at depth 0. */
enum { NO_EXIT = INT_MAX };

typedef struct {
    mk_builder *b;
    mk_map *facts;
    mk_nodes path; /* the statements around the current one */
    int pending;   /* the farthest exit that only some work-items have taken */
    const mk_node *cause;
    bool has_changed, is_final;
} analysis;

bool mk_varies(const mk_map *facts, const mk_node *node) {
    if (node->op == MK_SYMBOL)
        return node->space != MK_SPACE_LOCAL && mk_map_get(facts, node).number & (MK_VARIES | MK_ESCAPES);
    if (node->op == MK_GLOBAL_ID || node->op == MK_LOCAL_ID ||
        (node->traits & MK_USES_SUB_GROUPS && node->op != MK_NUM_SUB_GROUPS && !node->count))
        return true;
    if (mk_ops[node->op].rule == MK_RULE_ATOMIC || mk_ops[node->op].rule == MK_RULE_EXCHANGE) return true;
    for (uint32_t i = node->op == MK_CALL; i < node->count && node->op != MK_TABLE; i++)
        if (mk_varies(facts, node->children[i])) return true;
    return false;
}

static void mark_varying(analysis *a, const mk_node *node) {
    if (!node || mk_map_get(a->facts, node).number & MK_VARIES) return;
    a->has_changed = mk_mark(a->facts, node, MK_VARIES, a->b->error);
}

static int reach_of(const analysis *a, const mk_node *exit) {
    for (size_t depth = a->path.count; depth > 0 && exit->op != MK_RETURN; depth--) {
        const mk_node *outer = a->path.items[depth - 1];
        if (exit->op == MK_LEAVE ? outer->op == MK_LABELED && outer->children[0] == exit->children[0]
                                 : mk_is_loop(outer))
            return 2 * (int)depth + (exit->op == MK_CONTINUE);
    }
    return 0;
}

static void take_exit(analysis *a, const mk_node *exit, const mk_node *branch) {
    int reach = reach_of(a, exit);
    if (branch || a->pending != NO_EXIT) {
        mark_varying(a, exit);
        if (reach < a->pending) a->cause = exit;
        a->pending = MK_MIN(a->pending, reach);
    } else if (a->is_final) {
        mk_mark(a->facts, exit, MK_STEERS, a->b->error);
        for (size_t depth = a->path.count; depth > (size_t)reach / 2; depth--)
            mk_mark(a->facts, a->path.items[depth - 1], MK_STEERS, a->b->error);
    }
}

static void refuse_barrier(analysis *a, const mk_node *barrier, const mk_node *branch) {
    const mk_node *cause = branch ? branch : a->cause;
    mk_fail_at(a->b, barrier,
               "only some work-items of a group may reach this %s, because of the %s on line %d: move it out of that, "
               "and guard the statements around it instead",
               barrier->integer ? "sub-group operation, which on this device takes a barrier" : "barrier",
               cause->op == MK_IF  ? "condition"
               : mk_is_loop(cause) ? "loop"
                                   : "exit",
               cause->line);
}

static void walk(analysis *a, mk_node *statement, const mk_node *branch);

static void walk_loop(analysis *a, mk_node *loop, const mk_node *branch) {
    int reach = 2 * (int)a->path.count, before = a->pending;
    if (loop->op == MK_FOR) walk(a, loop->children[0], branch);
    for (uint32_t i = 1; i < (loop->op == MK_RANGE ? 4U : 2U); i++)
        if (mk_varies(a->facts, loop->children[i])) mark_varying(a, loop);
    if (!branch && mk_map_get(a->facts, loop).number & MK_VARIES) branch = loop;
    if (branch && loop->op == MK_RANGE) mark_varying(a, loop->children[0]);
    walk(a, mk_body(loop), branch);
    if (a->pending == reach + 1) a->pending = before;
    if (a->pending < before) mark_varying(a, loop);
    if (loop->op == MK_FOR) walk(a, loop->children[2], branch);
}

/* `branch` is the statement, if any, through which only some work-items come here. */
static void walk(analysis *a, mk_node *statement, const mk_node *branch) {
    mk_node *const *children = statement->children;
    bool is_partial = branch || a->pending != NO_EXIT;
    if (statement->op == MK_BARRIER && is_partial) refuse_barrier(a, statement, branch);
    if (statement->op == MK_DECLARE || statement->op == MK_ASSIGN) {
        if (is_partial || mk_varies(a->facts, statement)) mark_varying(a, mk_variable_of(children[0]));
        return;
    }
    if (mk_ops[statement->op].traits & MK_HAS_EXIT) take_exit(a, statement, branch);
    bool is_compound = statement->op == MK_BLOCK || statement->op == MK_IF || statement->op == MK_LABELED ||
                       statement->op == MK_PRAGMA || mk_is_loop(statement);
    if (!is_compound || !mk_append(a->b, &a->path, statement)) return;
    int before = a->pending;
    if (statement->op == MK_BLOCK) {
        for (uint32_t i = 0; i < statement->count; i++) walk(a, children[i], branch);
    } else if (statement->op == MK_IF) {
        if (!branch && mk_varies(a->facts, children[0])) branch = statement;
        walk(a, children[1], branch);
        int after_first = a->pending;
        a->pending = before;
        walk(a, children[2], branch);
        a->pending = MK_MIN(a->pending, after_first);
    } else if (mk_is_loop(statement)) {
        walk_loop(a, statement, branch);
    } else {
        walk(a, mk_body(statement), statement->op == MK_PRAGMA ? statement : branch);
    }
    if (a->pending >= 2 * (int)a->path.count--) a->pending = before;
}

bool mk_find_uniform(mk_builder *b, mk_node *body, mk_map *facts) {
    if (!body || !mk_survey_variables(body, facts, b->error)) return false;
    analysis a = {.b = b, .facts = facts, .has_changed = true};
    while (!a.is_final && !b->error->status) {
        a.is_final = !a.has_changed;
        a.has_changed = false;
        a.pending = NO_EXIT;
        walk(&a, body, NULL);
    }
    mk_free(a.path.items);
    return !b->error->status;
}
