/* A kernel that cuts a loop into consecutive pieces, each with its own copy of what the loop carries. It is launched
 * once for each of its passes. Pieces merge in order, so a contest has the serial loop's winner. */
#include "poly/carry.h"

enum {
    SUMS,    /* each piece adds up its terms of the running totals */
    OFFSETS, /* one work-item turns those into the values that the pieces start with */
    WORK,
    MERGE, /* in one work-item; a lone piece goes straight on to it */
};
enum {
    LEAST_PIECE_WORK = 20000, /* nanoseconds on a CPU */
    BIN_WORK = 8,             /* that must come with each bin of a piece */
    PIECES_PER_CORE = 4,
    FEWEST_ON_GPU = 8,
    GPU_GROUP = 32,
    PADDING = 32, /* keeps two pieces' bins out of one line of the cache */
};

typedef struct {
    region *r;
    planner *p;
    const step *kernel;
    const grid *grid;
    struct carried *carried;
    mk_node *pieces, *size, *is_cut, *has_won; /* from the host */
    mk_node *piece;
    stand_in stand_ins[MOST_CARRIERS];
} cutter;

#define EACH_CARRIER(k, c) \
    for (carrier * (c) = (k)->carried->items; (c) < (k)->carried->items + (k)->carried->count; (c)++)

static bool runs(const carrier *c) {
    return c->kind == CARRIES_RUNNING_TOTAL || c->kind == CARRIES_CHAIN;
}

static mk_node *kept_for(cutter *k, const carrier *c, mk_node *piece) {
    return MK_MAKE(k->p->b, MK_INDEX, c->kept, piece);
}

static mk_node *place_of(cutter *k, const carrier *c) {
    return mk_poly_place_of(k->r, c->owner, &c->how);
}

static void assign(cutter *k, mk_node *place, mk_node *value) {
    mk_poly_emit(k->p, MK_MAKE(k->p->b, MK_ASSIGN, place, value));
}

/* On a GPU the merge takes as long for a piece as a piece does for an iteration. */
mk_node *mk_poly_useful_pieces(region *r, const step *kernel) {
    mk_builder *b = r->b;
    mk_node *work = mk_poly_work(r, kernel->statements), *each = mk_real(b, &mk_float64, LEAST_PIECE_WORK);
    if (!r->p->options->is_cpu) return MK_MAKE(b, MK_SQRT, work);
    EACH_CARRIER(kernel, c)
    if (c->kind == CARRIES_BINS) each = MK_MAKE(b, MK_ADD, each, mk_poly_size(r, c->array, BIN_WORK));
    return MK_MAKE(b, MK_MIN, MK_MAKE(b, MK_DIV, work, each), mk_weak_real(b, PIECES_PER_CORE * r->p->options->cores));
}

static void cut(cutter *k) {
    planner *p = k->p;
    mk_builder *b = p->b;
    mk_node *one = mk_poly_number(p, 1), *count = k->grid->intervals[0].count;
    mk_node *wanted = mk_poly_variable(
        p, "wanted", mk_poly_compute(p, MK_MIN, mk_cast(b, mk_poly_useful_pieces(k->r, k->kernel), &mk_int64), count));
    wanted = MK_MAKE(b, MK_SELECT, MK_MAKE(b, MK_LT, wanted, mk_poly_number(p, p->options->is_cpu ? 2 : FEWEST_ON_GPU)),
                     one, wanted);
    k->size = mk_poly_variable(p, "share", mk_poly_divide_up(p, count, wanted));
    k->pieces = mk_poly_variable(p, "pieces", mk_poly_divide_up(p, count, k->size));
    k->is_cut = mk_poly_variable(p, "is_cut", MK_MAKE(b, MK_GT, k->pieces, one));
    if (k->carried->contest) k->has_won = mk_poly_temporary(p, "has_won", &mk_bool, &k->pieces, 1);
    EACH_CARRIER(k, c) {
        mk_node *extents[MK_MAX_RANK] = {k->pieces}, *symbol = c->array->symbol;
        int rank = c->kind == CARRIES_BINS ? (int)symbol->type->length : 0;
        for (int i = 0; i < rank; i++)
            extents[i + 1] = MK_MAKE(
                b, MK_SELECT, k->is_cut,
                mk_poly_compute(p, MK_ADD, MK_MAKE_WITH(b, MK_EXTENT, i, symbol), mk_poly_number(p, i ? 0 : PADDING)),
                one);
        c->kept = mk_poly_temporary(p, symbol->text, c->how.place->type, extents, rank + 1);
    }
}

/* Clears a piece's bins, or adds them to the array's. */
static void emit_for_bins(cutter *k, const carrier *c, mk_node *own, mk_node *shared, int axis, bool merges) {
    planner *p = k->p;
    mk_builder *b = p->b;
    if (axis == (int)c->array->symbol->type->length) {
        mk_poly_emit(p, merges ? mk_poly_combine(p, &c->how, shared, own)
                               : MK_MAKE(b, MK_ASSIGN, own, mk_poly_identity(p, &c->how)));
        return;
    }
    size_t mark = p->out.count;
    mk_node *bin = mk_symbol(b, "bin", &mk_int64);
    emit_for_bins(k, c, MK_MAKE(b, MK_INDEX, own, bin), MK_MAKE(b, MK_INDEX, shared, bin), axis + 1, merges);
    mk_poly_repeat(p, mark, bin, MK_MAKE_WITH(b, MK_EXTENT, axis, c->array->symbol), MK_LOOP_IN_RANGE);
}

typedef struct {
    cutter *k;
    const carrier *bins;
} binning;

static mk_node *own_bin(mk_builder *b, mk_node *place, mk_node *row) {
    return place->op == MK_INDEX
               ? mk_rebuild(b, place, MK_NODES(own_bin(b, place->children[0], row), place->children[1]))
               : row;
}

static mk_node *in_own_bins(void *data, mk_node *node) {
    const binning *at = data;
    planner *p = at->k->p;
    mk_node *symbol = at->bins->array->symbol, *place = node->op == MK_ASSIGN ? node->children[0] : node;
    if (place->op != MK_INDEX || mk_is_reference(place->type) || mk_place_root(place) != symbol) return NULL;
    if (place == node) return own_bin(p->b, place, kept_for(at->k, at->bins, at->k->piece));
    /* The array's own element is named for its checks. */
    mk_node *value = mk_rewrite(p->b, node->children[1], &(mk_rewriter){.before = in_own_bins, .data = data});
    return MK_MAKE(p->b, MK_BLOCK, place, mk_rebuild(p->b, node, MK_NODES(in_own_bins(data, place), value)));
}

/* The loop over this work-item's piece, with other code for the statements if that is not NULL. */
static mk_node *piece_of_loop(cutter *k, mk_node *const *codes) {
    region *r = k->r;
    size_t mark = k->p->out.count;
    scope entered = mk_poly_enter(r, k->kernel->statements);
    for (int i = 0; i < entered.statements.count && codes; i++)
        entered.statements.items[i]->code = codes[entered.statements.items[i]->index];
    r->stand_ins = k->stand_ins;
    r->stand_in_count = k->carried->count;
    if (!mk_poly_has_failed(r)) mk_poly_take_block(r, k->kernel, k->grid, 0, k->piece, k->size);
    mk_poly_emit_steps(r, k->kernel->body);
    r->stand_in_count = 0;
    mk_poly_leave(r, entered);
    return mk_poly_take(k->p, mark);
}

static void start_piece(cutter *k, int pass) {
    planner *p = k->p;
    EACH_CARRIER(k, c) {
        if (c->kind == CARRIES_BINS) continue;
        mk_node *start = c->kind == CARRIES_KEY     ? place_of(k, c)
                         : c->kind == CARRIES_PRIZE ? mk_zero(p->b, c->how.place->type)
                         : runs(c) && pass == WORK
                             ? MK_MAKE(p->b, MK_SELECT, k->is_cut, kept_for(k, c, k->piece), place_of(k, c))
                             : mk_poly_identity(p, &c->how);
        k->stand_ins[c - k->carried->items] =
            (stand_in){c->how.place, mk_poly_variable(p, c->array->symbol->text, start)};
    }
}

static void finish_piece(cutter *k) {
    EACH_CARRIER(k, c)
    if (c->kind != CARRIES_BINS) assign(k, kept_for(k, c, k->piece), k->stand_ins[c - k->carried->items].variable);
}

static void emit_sums(cutter *k) {
    start_piece(k, SUMS);
    mk_poly_emit(k->p, piece_of_loop(k, k->carried->sums));
    finish_piece(k);
}

static void emit_offsets(cutter *k) {
    planner *p = k->p;
    EACH_CARRIER(k, c) {
        if (!runs(c)) continue;
        mk_node *total = mk_poly_variable(p, "total", place_of(k, c)), *piece = mk_symbol(p->b, "piece", &mk_int64);
        size_t mark = p->out.count;
        mk_node *sum = mk_poly_variable(p, "sum", kept_for(k, c, piece));
        assign(k, kept_for(k, c, piece), total);
        mk_poly_emit(p, mk_poly_combine(p, &c->how, total, sum));
        mk_poly_repeat(p, mark, piece, k->pieces, GPU_UNROLLED);
    }
}

static void emit_work(cutter *k) {
    planner *p = k->p;
    mk_builder *b = p->b;
    mk_node *codes[MOST_STATEMENTS], *contest = k->carried->contest;
    mk_node *has_won = contest ? mk_poly_variable(p, "has_won", mk_zero(b, &mk_bool)) : NULL;
    for (int i = 0; i < k->kernel->statements.count; i++) {
        const statement *s = k->kernel->statements.items[i];
        mk_node **code = &codes[s->index];
        *code = s->code;
        if (contest)
            *code = mk_poly_replace(p, s->code, contest->children[1],
                                    MK_MAKE(b, MK_BLOCK, contest->children[1],
                                            MK_MAKE(b, MK_ASSIGN, has_won, mk_integer(b, &mk_bool, true))));
        if (k->carried->sums && k->carried->items->kind == CARRIES_CHAIN)
            *code = MK_MAKE(b, MK_BLOCK, k->carried->sums[s->index],
                            MK_MAKE(b, MK_ASSIGN, s->code->children[0], k->carried->items->how.place));
    }
    start_piece(k, WORK);
    mk_node *plain = piece_of_loop(k, codes), *binned = plain;
    size_t mark = p->out.count;
    EACH_CARRIER(k, c) {
        if (c->kind != CARRIES_BINS) continue;
        emit_for_bins(k, c, kept_for(k, c, k->piece), c->array->symbol, 0, false);
        binned = mk_rewrite(b, binned, &(mk_rewriter){.before = in_own_bins, .data = &(binning){k, c}});
    }
    mk_poly_emit(p, binned);
    if (binned != plain) mk_poly_emit(p, MK_MAKE(b, MK_IF, k->is_cut, mk_poly_take(p, mark), plain));
    finish_piece(k);
    if (contest) assign(k, MK_MAKE(b, MK_INDEX, k->has_won, k->piece), has_won);
}

/* The contest again, among the pieces' winners. */
static void emit_final(cutter *k, mk_node *piece) {
    region *r = k->r;
    mk_builder *b = r->b;
    const statement *owner = NULL;
    stand_in winners[MOST_CARRIERS] = {0};
    size_t mark = k->p->out.count;
    EACH_CARRIER(k, c) {
        if (c->kind != CARRIES_KEY && c->kind != CARRIES_PRIZE) continue;
        owner = c->owner;
        winners[c - k->carried->items] = (stand_in){c->how.place, kept_for(k, c, piece)};
        assign(k, place_of(k, c), kept_for(k, c, piece));
    }
    mk_node *sides[2], *comparison = k->carried->comparison;
    int old = k->carried->old_side;
    sides[old] = mk_poly_at_first_point(r, owner, comparison->children[old]);
    r->stand_ins = winners;
    r->stand_in_count = k->carried->count;
    sides[!old] = mk_poly_at_first_point(r, owner, comparison->children[old]);
    r->stand_in_count = 0;
    mk_poly_only_if(k->p, mark,
                    MK_MAKE(b, MK_AND, MK_MAKE(b, MK_INDEX, k->has_won, piece), mk_rebuild(b, comparison, sides, 2)));
}

static void emit_merge(cutter *k) {
    planner *p = k->p;
    mk_node *piece = mk_symbol(p->b, "piece", &mk_int64);
    EACH_CARRIER(k, c)
    if (c->kind == CARRIES_RUNNING_TOTAL)
        assign(k, place_of(k, c), kept_for(k, c, mk_poly_compute(p, MK_SUB, k->pieces, mk_poly_number(p, 1))));
    size_t mark = p->out.count;
    EACH_CARRIER(k, c) {
        size_t own = p->out.count;
        if (c->kind == CARRIES_TOTAL)
            mk_poly_emit(p, mk_poly_combine(p, &c->how, place_of(k, c), kept_for(k, c, piece)));
        if (c->kind != CARRIES_BINS) continue;
        emit_for_bins(k, c, kept_for(k, c, piece), c->array->symbol, 0, true);
        mk_poly_only_if(p, own, k->is_cut);
    }
    if (k->carried->contest) emit_final(k, piece);
    if (p->out.count > mark) mk_poly_repeat(p, mark, piece, k->pieces, 0);
}

static mk_node *is_pass(planner *p, mk_node *pass, int which) {
    return mk_poly_compute(p, MK_EQ, pass, mk_poly_number(p, which));
}

void mk_poly_emit_pieces(region *r, const step *kernel, const grid *g) {
    planner *p = r->p;
    mk_builder *b = r->b;
    cutter k = {r, p, kernel, g, .carried = kernel->carried};
    size_t all = p->out.count;
    cut(&k);
    size_t body = p->out.count;
    mk_node *pass = mk_symbol(b, "pass", &mk_int64), *one = mk_poly_number(p, 1), *work = mk_poly_number(p, WORK);
    k.piece = mk_leaf(b, MK_GLOBAL_ID, 0);
    static void (*const emitters[])(cutter *) = {emit_sums, emit_offsets, emit_work, emit_merge};
    int first = k.carried->sums ? SUMS : WORK;
    for (int which = first; which <= MERGE && !mk_poly_has_failed(r); which++) {
        size_t mark = p->out.count;
        emitters[which](&k);
        mk_node *is_due = is_pass(p, pass, which);
        mk_poly_only_if(p, mark, which == MERGE ? MK_MAKE(b, MK_OR, is_due, MK_MAKE(b, MK_NOT, k.is_cut)) : is_due);
    }
    mk_node *items =
        MK_MAKE(b, MK_SELECT, MK_MAKE(b, MK_OR, is_pass(p, pass, SUMS), is_pass(p, pass, WORK)), k.pieces, one);
    mk_poly_launch(p, mk_poly_take(p, body),
                   &(mk_node_space){1, {items}, {p->options->is_cpu ? one : mk_poly_number(p, GPU_GROUP)}, {0}, false},
                   0);
    mk_poly_emit(p, MK_MAKE_WITH(b, MK_RANGE, MK_LOOP_INCLUSIVE, pass,
                                 MK_MAKE(b, MK_SELECT, k.is_cut, mk_poly_number(p, first), work),
                                 MK_MAKE(b, MK_SELECT, k.is_cut, mk_poly_number(p, MERGE), work), one,
                                 mk_poly_take(p, body)));
    mk_poly_only_if(p, all, mk_poly_any(r, COPY(g->values[0])));
}
