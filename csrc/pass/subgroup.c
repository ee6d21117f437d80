/* Sub-groups. With warps they are runs of 32 work-items, and all but matches is built on one 32-bit shuffle. Without,
 * the whole group is one sub-group that exchanges through local memory: then whatever is uniform in a sub-group is
 * uniform in the group, so the barriers that this takes are always safe. */
#include <string.h>

#include "pass/lowering.h"

enum { WARP = 32, LARGEST_EMULATED_GROUP = 1024, PARTIAL_SUMS = 16 };

typedef struct {
    mk_lowering *l;
    mk_builder *b;
    mk_nodes statements, declarations;
    mk_node *functions[MK_REDUCE_MAX - MK_SHUFFLE + 1][2][3], *scratch[2][3], *primitive; /* by size, then kind */
    mk_node *matches[WARP + 1];                                                           /* by the number of bits */
} exchanging;

static mk_node *number(mk_builder *b, int64_t value) {
    return mk_weak_integer(b, value);
}

static mk_node *linear(mk_lowering *l, mk_op op) {
    mk_builder *b = l->b;
    mk_node *result = mk_leaf(b, op, l->variant.rank - 1);
    for (int i = l->variant.rank - 2; i >= 0; i--) {
        result = mk_exact(b, MK_MUL, result, mk_leaf(b, MK_LOCAL_SIZE, i));
        if (op == MK_LOCAL_ID) result = mk_exact(b, MK_ADD, result, mk_leaf(b, op, i));
    }
    return result;
}

static mk_node *sub_group_id(mk_lowering *l, mk_op op) {
    mk_builder *b = l->b;
    mk_node *item = linear(l, MK_LOCAL_ID), *items = linear(l, MK_LOCAL_SIZE), *warp = number(b, WARP);
    if (!l->request->target.has_warps)
        return op == MK_SUB_GROUP_LOCAL_ID ? item
               : op == MK_SUB_GROUP_SIZE   ? items
                                           : mk_integer(b, &mk_int32, op == MK_NUM_SUB_GROUPS);
    switch (op) {
    case MK_SUB_GROUP_LOCAL_ID: return MK_MAKE(b, MK_BIT_AND, item, number(b, WARP - 1));
    case MK_SUB_GROUP_ID: return mk_exact(b, MK_QUOT, item, warp);
    case MK_NUM_SUB_GROUPS: return mk_exact(b, MK_QUOT, mk_exact(b, MK_ADD, items, number(b, WARP - 1)), warp);
    default:
        if (l->variant.has_whole_warps) return mk_integer(b, &mk_int32, WARP);
        return MK_MAKE(b, MK_MIN, mk_exact(b, MK_SUB, items, MK_MAKE(b, MK_BIT_AND, item, number(b, -WARP))), warp);
    }
}

static mk_node *replace_id(void *l, mk_node *node) {
    return mk_ops[node->op].rule == MK_RULE_ID ? sub_group_id(l, node->op) : NULL;
}

mk_node *mk_lower_sub_group_ids(mk_lowering *l, mk_node *body) {
    return mk_rewrite(l->b, body, &(mk_rewriter){.before = replace_id, .data = l, .traits = MK_USES_SUB_GROUPS});
}

static void emit(exchanging *e, mk_node *statement) {
    mk_append(e->b, &e->statements, statement);
}

static mk_node *hold(exchanging *e, const char *name, mk_node *value) {
    mk_node *variable = value ? mk_symbol(e->b, name, value->type) : NULL;
    emit(e, MK_MAKE(e->b, MK_DECLARE, variable, value));
    return variable;
}

static mk_node *combine(mk_builder *b, mk_op op, mk_node *total, mk_node *other) {
    return MK_MAKE(b, MK_ASSIGN, total,
                   MK_MAKE(b,
                           op == MK_REDUCE_ADD   ? MK_ADD
                           : op == MK_REDUCE_MIN ? MK_MIN
                                                 : MK_MAX,
                           total, other));
}

static mk_node *source_lane(exchanging *e, mk_op op, mk_node *operand, mk_node *lane, mk_node *size) {
    mk_builder *b = e->b;
    if (op != MK_SHUFFLE)
        operand = MK_MAKE(b, op == MK_SHUFFLE_XOR ? MK_BIT_XOR : op == MK_SHUFFLE_UP ? MK_SUB : MK_ADD, lane, operand);
    mk_node *source = hold(e, "source", operand);
    return MK_MAKE(b, MK_SELECT, MK_MAKE(b, MK_LT, mk_cast(b, source, &mk_uint32), mk_cast(b, size, &mk_uint32)),
                   source, lane);
}

static mk_node *helper(mk_builder *b, const char *name, mk_node *const *parameters, size_t count, mk_node *body) {
    return parameters[0] ? mk_function(b, MK_FUNCTION,
                                       &(mk_attributes){
                                           .text = name, .type = parameters[0]->type, .integer = MK_FUNCTION_LOWERED},
                                       parameters, count, body)
                         : NULL;
}

static mk_node *shuffle_primitive(mk_builder *b) {
    mk_node *word = mk_symbol(b, "word", &mk_uint32), *lane = mk_symbol(b, "lane", &mk_int32),
            *mask = mk_symbol(b, "mask", &mk_uint32);
    const char *text =
        "__asm__ volatile(\"shfl.sync.idx.b32 %0, %0, %1, 31, %2;\" : \"+r\"($1) : \"r\"($2), \"r\"($3));\x1e"
        "$1 = __shfl_sync($3, $1, $2);\x1e";
    mk_node *shuffle =
        mk_build(b, MK_VERBATIM, &(mk_attributes){.type = &mk_void, .text = text}, MK_NODES(word, lane, mask));
    return helper(b, "shuffle_word", MK_NODES(word, lane, mask),
                  MK_MAKE(b, MK_BLOCK, shuffle, MK_MAKE(b, MK_RETURN, word)));
}

static mk_node *warp_shuffle(exchanging *e, mk_node *value, mk_node *lane, mk_node *mask) {
    mk_builder *b = e->b;
    if (!e->primitive) e->primitive = shuffle_primitive(b);
    if (!value) return NULL;
    if (value->type->size == 4)
        return mk_bitcast(b, MK_MAKE(b, MK_CALL, e->primitive, mk_bitcast(b, value, &mk_uint32), lane, mask),
                          value->type);
    mk_node *bits = mk_bitcast(b, value, &mk_uint64), *halves[] = {bits, mk_exact(b, MK_SHR, bits, number(b, 32))};
    for (size_t i = 0; i < 2; i++)
        halves[i] = hold(
            e, i ? "high" : "low",
            mk_cast(b, MK_MAKE(b, MK_CALL, e->primitive, mk_cast(b, halves[i], &mk_uint32), lane, mask), &mk_uint64));
    return mk_bitcast(b, MK_MAKE(b, MK_BIT_OR, halves[0], mk_exact(b, MK_SHL, halves[1], number(b, 32))), value->type);
}

static mk_node *warp_mask(mk_builder *b, mk_node *size) {
    return mk_exact(b, MK_SHR, mk_integer(b, &mk_uint32, -1), mk_exact(b, MK_SUB, number(b, WARP), size));
}

/* A vote for each bit: PTX's own match takes a step for each distinct value. Written in C, a vote takes twice the
 * instructions. */
static mk_node *warp_match(exchanging *e, int64_t bits) {
#define VOTE                                                                                                       \
    " volatile(\"{ .reg .pred p; setp.ne.u32 p, %0, 0; vote.sync.ballot.b32 %0, p, %1; @!p not.b32 %0, %0; }\" : " \
    "\"+r\"($1) : \"r\"($2));\x1e"
    mk_builder *b = e->b;
    size_t first = e->statements.count;
    mk_node *value = mk_symbol(b, "value", &mk_uint32),
            *mask = hold(e, "mask", warp_mask(b, sub_group_id(e->l, MK_SUB_GROUP_SIZE)));
    mk_node *peers = hold(e, "peers", mask), *votes = hold(e, "votes", mask);
    for (int64_t bit = 0; bit < bits; bit++) {
        emit(e,
             MK_MAKE(b, MK_ASSIGN, votes, MK_MAKE(b, MK_BIT_AND, value, mk_integer(b, &mk_uint32, INT64_C(1) << bit))));
        emit(e, mk_build(b, MK_VERBATIM, &(mk_attributes){.type = &mk_void, .text = "__asm__" VOTE "asm" VOTE},
                         MK_NODES(votes, mask)));
        emit(e, MK_MAKE(b, MK_ASSIGN, peers, MK_MAKE(b, MK_BIT_AND, peers, votes)));
    }
    emit(e, MK_MAKE(b, MK_RETURN, peers));
    return helper(b, "match", MK_NODES(value), mk_take_block(b, &e->statements, first));
#undef VOTE
}

static mk_node *warp_function(exchanging *e, const mk_node *node) {
    mk_builder *b = e->b;
    size_t first = e->statements.count;
    mk_node *parameters[] = {mk_symbol(b, "value", node->type), mk_symbol(b, "operand", &mk_int32)},
            *value = parameters[0];
    mk_node *lane = hold(e, "lane", sub_group_id(e->l, MK_SUB_GROUP_LOCAL_ID)),
            *size = hold(e, "size", sub_group_id(e->l, MK_SUB_GROUP_SIZE));
    mk_node *mask = hold(e, "mask", warp_mask(b, size));
    mk_node *source = number(b, 0); /* a reduction gathers in lane 0, so every lane gets the same rounding */
    if (node->count == 2) source = hold(e, "from", source_lane(e, node->op, parameters[1], lane, size));
    for (int distance = WARP / 2; distance && node->count == 1; distance /= 2) {
        mk_node *partner = hold(e, "partner", MK_MAKE(b, MK_BIT_XOR, lane, number(b, distance)));
        mk_node *add = combine(b, node->op, value, hold(e, "other", warp_shuffle(e, value, partner, mask)));
        emit(e, e->l->variant.has_whole_warps ? add : mk_when(b, MK_MAKE(b, MK_LT, partner, size), add));
    }
    emit(e, MK_MAKE(b, MK_RETURN, warp_shuffle(e, value, source, mask)));
    return helper(b, mk_ops[node->op].name + strlen("sub_group_"), parameters, node->count,
                  mk_take_block(b, &e->statements, first));
}

/* total = total op scratch[first] op scratch[first + step] ..., below the limit. */
static mk_node *combine_run(exchanging *e, mk_op op, mk_node *total, mk_node *scratch, mk_node *const bounds[3]) {
    mk_builder *b = e->b;
    mk_node *k = mk_symbol(b, "k", &mk_int32);
    return MK_MAKE_WITH(b, MK_FOR, MK_LOOP_COUNTED, MK_MAKE(b, MK_DECLARE, k, bounds[0]),
                        MK_MAKE(b, MK_LT, k, bounds[1]), MK_MAKE(b, MK_ASSIGN, k, mk_exact(b, MK_ADD, k, bounds[2])),
                        combine(b, op, total, MK_MAKE(b, MK_INDEX, scratch, k)));
}

static mk_node *match_in(exchanging *e, mk_node *scratch, mk_node *lane, mk_node *size, int64_t bits) {
    mk_builder *b = e->b;
    mk_node *run = MK_MAKE(b, MK_BIT_AND, lane, number(b, -WARP)), *k = mk_symbol(b, "k", &mk_int32);
    mk_node *peers = hold(e, "peers", mk_integer(b, &mk_uint32, 0));
    mk_node *difference = MK_MAKE(b, MK_BIT_XOR, MK_MAKE(b, MK_INDEX, scratch, lane),
                                  MK_MAKE(b, MK_INDEX, scratch, mk_exact(b, MK_ADD, run, k)));
    mk_node *is_same = MK_MAKE(b, MK_EQ, mk_exact(b, MK_SHL, difference, number(b, WARP - bits)), number(b, 0));
    mk_node *add = MK_MAKE(b, MK_ASSIGN, peers,
                           MK_MAKE(b, MK_BIT_OR, peers, mk_exact(b, MK_SHL, mk_cast(b, is_same, &mk_uint32), k)));
    mk_node *count = MK_MAKE(b, MK_MIN, mk_exact(b, MK_SUB, size, run), number(b, WARP));
    emit(e, mk_counting_loop(b, k, number(b, 0), count, add, 0));
    return peers;
}

static mk_node *through_local_memory(exchanging *e, const mk_node *node, mk_node *const *operands, mk_node *scratch) {
    mk_builder *b = e->b;
    size_t first = e->statements.count;
    mk_node *barrier = mk_leaf(b, MK_BARRIER, 1), *size = sub_group_id(e->l, MK_SUB_GROUP_SIZE);
    mk_node *lane = hold(e, "lane", sub_group_id(e->l, MK_SUB_GROUP_LOCAL_ID)),
            *own = MK_MAKE(b, MK_INDEX, scratch, lane), *source = number(b, 0);
    emit(e, MK_MAKE(b, MK_ASSIGN, own, operands[0]));
    emit(e, barrier);
    mk_node *peers = node->op == MK_MATCH ? match_in(e, scratch, lane, size, node->children[1]->integer) : NULL;
    if (node->count == 2) {
        if (!peers) source = source_lane(e, node->op, operands[1], lane, size);
    } else {
        mk_node *stride = number(b, PARTIAL_SUMS), *partials = MK_MAKE(b, MK_MIN, size, stride);
        emit(e, mk_when(b, MK_MAKE(b, MK_LT, lane, stride),
                        combine_run(e, node->op, own, scratch,
                                    (mk_node *[]){mk_exact(b, MK_ADD, lane, stride), size, stride})));
        emit(e, barrier);
        emit(e, mk_when(b, MK_MAKE(b, MK_EQ, lane, source),
                        combine_run(e, node->op, own, scratch, (mk_node *[]){number(b, 1), partials, number(b, 1)})));
        emit(e, barrier);
    }
    mk_node *result = peers ? peers : hold(e, "exchanged", MK_MAKE(b, MK_INDEX, scratch, source));
    emit(e, barrier);
    return MK_MAKE(b, MK_SEQUENCE, mk_take_block(b, &e->statements, first), result);
}

static mk_node *replace_exchange(void *data, mk_node *node, mk_node *const *children) {
    exchanging *e = data;
    mk_builder *b = e->b;
    if (mk_ops[node->op].rule != MK_RULE_EXCHANGE) return mk_rebuild(b, node, children, node->count);
    size_t size = node->type->size == 8, kind = node->type->kind - MK_TYPE_SIGNED;
    if (e->l->request->target.has_warps && node->op == MK_MATCH) {
        int64_t bits = node->children[1]->integer;
        if (!e->matches[bits]) e->matches[bits] = warp_match(e, bits);
        return MK_MAKE(b, MK_CALL, e->matches[bits], children[0]);
    }
    if (e->l->request->target.has_warps) {
        mk_node **function = &e->functions[node->op - MK_SHUFFLE][size][kind];
        if (!*function) *function = warp_function(e, node);
        return mk_build(b, MK_CALL, NULL, (mk_node *[]){*function, children[0], children[node->count - 1]},
                        node->count + 1);
    }
    mk_node **scratch = &e->scratch[size][kind];
    if (!*scratch) {
        *scratch =
            mk_qualified_symbol(b, "lanes", mk_array_type(b->types, node->type, LARGEST_EMULATED_GROUP, b->error),
                                (mk_qualifiers){.space = MK_SPACE_LOCAL});
        mk_append(b, &e->declarations, MK_MAKE(b, MK_DECLARE, *scratch));
        e->l->result->largest_group = LARGEST_EMULATED_GROUP;
    }
    return through_local_memory(e, node, children, *scratch);
}

mk_node *mk_lower_exchanges(mk_lowering *l, mk_node *body) {
    if (!body || !(body->traits & MK_EXCHANGES_LANES)) return body;
    exchanging e = {.l = l, .b = l->b};
    mk_append_children(
        l->b, &e.declarations,
        mk_rewrite(l->b, body, &(mk_rewriter){.after = replace_exchange, .data = &e, .traits = MK_EXCHANGES_LANES}));
    body = mk_take_block(l->b, &e.declarations, 0);
    mk_free(e.statements.items);
    mk_free(e.declarations.items);
    return body;
}
