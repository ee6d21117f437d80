#include "ast/walk.h"

#include <string.h>

typedef struct {
    mk_node *node;
    uint32_t next_child;
} frame;

typedef MK_LIST(frame) frames;

bool mk_list_nodes(mk_node *root, mk_order order, mk_nodes *nodes, mk_error *error) {
    frames stack = {0};
    mk_map seen = {0};
    MK_PUSH(&stack, error, (frame){root, 0});
    while (stack.count && !error->status) {
        frame *top = &stack.items[stack.count - 1];
        if (top->next_child == (order == MK_PARENTS_FIRST ? 0 : top->node->count)) MK_PUSH(nodes, error, top->node);
        if (top->next_child == top->node->count) {
            stack.count--;
            continue;
        }
        mk_node *child = top->node->children[top->next_child++];
        mk_fact *visits = child->references > 1 ? mk_map_at(&seen, child, error) : NULL;
        if (!visits || !visits->number++) MK_PUSH(&stack, error, (frame){child, 0});
    }
    mk_free(stack.items);
    mk_map_free(&seen);
    return !error->status;
}

typedef struct {
    mk_builder *b;
    const mk_rewriter *rules;
    frames stack;
    mk_nodes results; /* the finished children of the nodes on the stack */
    mk_map done;
} rewriting;

static void enter(rewriting *r, mk_node *node) {
    const mk_rewriter *rules = r->rules;
    mk_node *result = rules->traits && !(node->traits & rules->traits) ? node : mk_map_get(&r->done, node).pointer;
    if (!result && rules->before && (result = rules->before(rules->data, node)) && result != node)
        mk_map_set(&r->done, node, result, r->b->error);
    if (result)
        mk_append(r->b, &r->results, result);
    else
        MK_PUSH(&r->stack, r->b->error, (frame){node, 0});
}

static void finish(rewriting *r, mk_node *node) {
    mk_builder *b = r->b;
    bool is_shared = node->references > 1;
    r->results.count -= node->count;
    mk_node *const *children = node->count ? r->results.items + r->results.count : NULL;
    b->location = mk_location_of(node);
    mk_node *result =
        r->rules->after ? r->rules->after(r->rules->data, node, children) : mk_rebuild(b, node, children, node->count);
    if (mk_append(b, &r->results, result) && is_shared && (node->count || result != node))
        mk_map_set(&r->done, node, result, b->error);
}

mk_node *mk_rewrite(mk_builder *b, mk_node *root, const mk_rewriter *rewriter) {
    if (!root) return NULL;
    rewriting r = {.b = b, .rules = rewriter};
    mk_location outer = b->location;
    enter(&r, root);
    while (r.stack.count && !b->error->status) {
        frame *top = &r.stack.items[r.stack.count - 1];
        if (top->next_child < top->node->count)
            enter(&r, top->node->children[top->next_child++]);
        else
            finish(&r, r.stack.items[--r.stack.count].node);
    }
    mk_node *result = b->error->status || !r.results.count ? NULL : r.results.items[0];
    b->location = outer;
    mk_free(r.stack.items);
    mk_free(r.results.items);
    mk_map_free(&r.done);
    return result;
}

static mk_node *look_up(void *replacements, mk_node *node) {
    return mk_map_get(replacements, node).pointer;
}

mk_node *mk_substitute(mk_builder *b, mk_node *root, const mk_map *replacements) {
    return replacements->count ? mk_rewrite(b, root, &(mk_rewriter){.before = look_up, .data = (void *)replacements})
                               : root;
}

static bool same_attributes(const mk_node *left, const mk_node *right) {
    return left->hash == right->hash && left->op == right->op && left->type == right->type &&
           left->count == right->count && left->integer == right->integer && left->space == right->space &&
           left->is_const == right->is_const && left->is_volatile == right->is_volatile && left->weak == right->weak &&
           !left->text == !right->text && (!left->text || !strcmp(left->text, right->text));
}

/* The node that stands for all those already taken to be equal to this one. */
static const mk_node *representative(mk_map *merged, const mk_node *node, mk_error *error) {
    for (const mk_node *next; (next = mk_map_get(merged, node).constant); node = next) {
        const mk_node *further = mk_map_get(merged, next).constant;
        if (further) mk_map_set(merged, node, further, error);
    }
    return node;
}

/* Pairs are merged as they are met, so trees that share their nodes differently still compare in linear time. */
bool mk_equal(const mk_node *left, const mk_node *right, mk_error *error) {
    typedef struct {
        const mk_node *left, *right;
    } pair;
    MK_LIST(pair) pending = {0};
    mk_map merged = {0}, to_right = {0}, to_left = {0};
    bool equal = MK_PUSH(&pending, error, (pair){left, right});
    while (equal && pending.count) {
        pair next = pending.items[--pending.count];
        equal = same_attributes(next.left, next.right);
        if (equal && next.left->op == MK_SYMBOL) {
            const mk_node *partner = mk_map_get(&to_right, next.left).constant;
            equal = partner ? partner == next.right
                            : !mk_map_get(&to_left, next.right).constant &&
                                  mk_map_set(&to_right, next.left, next.right, error) &&
                                  mk_map_set(&to_left, next.right, next.left, error);
        }
        if (!equal || !next.left->count) continue;
        /* A node on the right is keyed by its second word, since it may stand on the left too, with other partners. */
        const mk_node *first = representative(&merged, next.left, error);
        const mk_node *second = representative(&merged, (const void *)&next.right->type, error);
        if (first == second) continue;
        equal = mk_map_set(&merged, first, second, error);
        for (uint32_t i = 0; equal && i < next.left->count; i++)
            equal = MK_PUSH(&pending, error, (pair){next.left->children[i], next.right->children[i]});
    }
    mk_free(pending.items);
    mk_map_free(&merged);
    mk_map_free(&to_right);
    mk_map_free(&to_left);
    return equal;
}

bool mk_same(const mk_node *left, const mk_node *right) {
    enum { HEAVIEST = 256 };
    if (left == right) return true;
    if (left->op == MK_SYMBOL || left->op == MK_FUNCTION || left->weight > HEAVIEST || !same_attributes(left, right))
        return false;
    for (uint32_t i = 0; i < left->count; i++)
        if (!mk_same(left->children[i], right->children[i])) return false;
    return true;
}
