/* What became of each of the source's loops, in words. */
#include <stdio.h>
#include <string.h>

#include "emit/emit.h"
#include "poly/carry.h"
#include "poly/product.h"

/* A loop is rebuilt as its variables move, but keeps its counter or at least its line. */
static bool is_same_loop(const mk_node *a, const mk_node *b) {
    return a->op == MK_RANGE ? b->op == MK_RANGE && a->children[0] == b->children[0]
                             : b->op != MK_RANGE && a->line == b->line;
}

static void add_note(planner *p, const mk_node *which, const char *text, enum note_kind kind) {
    const char *cause = strstr(text, ", because ");
    size_t length = cause ? (size_t)(cause - text) + 1 : SIZE_MAX; /* one cause is enough */
    for (size_t i = 0; i < p->notes.count; i++)
        if (is_same_loop(p->notes.items[i].loop, which) && !strncmp(p->notes.items[i].text, text, length)) return;
    if ((text = mk_arena_string(&p->arena, text, strlen(text), p->b->error)))
        MK_PUSH(&p->notes, p->b->error, (note){which, text, kind});
}

static void note_text(planner *p, const mk_node *which, mk_text *text) {
    if (text->failed) mk_fail_memory(p->b->error, "not enough memory");
    add_note(p, which, mk_text_string(text), NOTE_FATE);
}

void mk_poly_note(planner *p, const mk_node *which, const char *format, ...) {
    mk_text text = {0};
    va_list arguments;
    va_start(arguments, format);
    mk_text_vformat(&text, format, arguments);
    va_end(arguments);
    note_text(p, which, &text);
    mk_text_free(&text);
}

void mk_poly_give_reason(planner *p, const mk_node *which, const char *reason) {
    add_note(p, which, reason, NOTE_REASON);
}

void mk_poly_note_swaps(planner *p, const mk_node *which, int period) {
    char text[64];
    snprintf(text, sizeof text, "takes %d steps at a time, as it swaps arrays", period);
    add_note(p, which, text, NOTE_REWRITE);
}

static void add_place(region *r, mk_text *text, const access *a) {
    if (a->array->is_cell) {
        mk_text_add(text, a->array->symbol->text);
        return;
    }
    mk_print_tree(r->b, a->place, text);
    while (text->length && strchr(";\n", text->data[text->length - 1])) mk_text_truncate(text, text->length - 1);
}

static void add_access(region *r, mk_text *text, const statement *s, const access *a) {
    mk_text_add(text, a->is_write ? "the write of " : "the read of ");
    add_place(r, text, a);
    mk_text_format(text, " on line %d",
                   a->place->op == MK_SYMBOL || a->place->line <= s->code->line ? s->code->line : a->place->line);
}

static void note_dimension(region *r, const step *s, const dimension *d, const char *what, bool is_reduction) {
    mk_text text = {0};
    mk_text_add(&text, what);
    if (d->link && (d->reduces || is_reduction)) {
        mk_text_add(&text, ", as a reduction into ");
        add_place(r, &text, d->link->from);
    } else if (d->link) {
        mk_text_add(&text, ", because ");
        add_access(r, &text, d->link->source, d->link->from);
        mk_text_add(&text, " must come before ");
        add_access(r, &text, d->link->sink, d->link->to);
    }
    if (d->source) note_text(r->p, d->source->node, &text);
    for (int i = 0; i < s->statements.count && !d->source; i++) {
        const statement *own = s->statements.items[i];
        for (int k = 0; k < own->depth; k++)
            if (isl_aff_involves_dims(d->functions[own->index], isl_dim_in, (unsigned)k, 1) == isl_bool_true)
                note_text(r->p, own->loops[k]->node, &text);
    }
    mk_text_free(&text);
}

static void note_pieces(region *r, const step *kernel) {
    mk_text text = {0};
    mk_text_add(&text, "parallel, in pieces that each have their own ");
    for (int i = 0; i < kernel->carried->count; i++) {
        const carrier *c = &kernel->carried->items[i];
        if (i) mk_text_add(&text, i + 1 < kernel->carried->count ? ", " : " and ");
        add_place(r, &text,
                  &(access){(array *)c->array, .place = c->kind == CARRIES_BINS ? c->array->symbol : c->how.place});
    }
    note_text(r->p, kernel->parallel[0]->source->node, &text);
    mk_text_free(&text);
}

static bool is_shared_out(const step *kernel, const dimension *d) {
    for (int i = 0; i < kernel->parallel_count; i++)
        if (d->source && kernel->parallel[i]->source == d->source) return true;
    return false;
}

/* What became of those says little about their loops. */
static bool only_starts_variables(const step *s) {
    for (int i = 0; i < s->statements.count; i++) {
        const statement *own = s->statements.items[i];
        if (own->accesses.count != 1 || !own->accesses.items->array->is_variable) return false;
    }
    return true;
}

static void note_steps(region *r, const step *first, const step *kernel) {
    for (const step *s = first; s; s = s->next) {
        const dimension *d = s->dimension;
        if (only_starts_variables(s)) continue;
        if (kernel &&
            (kernel->mapping == MAPS_TILES ? !s->is_vector : kernel->carried && d && is_shared_out(kernel, d))) {
            note_steps(r, s->body, kernel);
            continue;
        }
        if (s->carried) note_pieces(r, s);
        for (int i = 0; i < s->parallel_count && !s->carried; i++)
            note_dimension(r, s, s->parallel[i],
                           s->mapping == MAPS_TILES   ? "in a wavefront of tiles"
                           : !s->product              ? "parallel"
                           : s->product->is_delegated ? "parallel, in a matrix product that gemm takes if it is large"
                                                      : "parallel, in tiles that share their operands",
                           false);
        if (s->product) {
            note_dimension(r, s, s->product->axes[DEPTH],
                           s->product->axes[DEPTH]->reduces ? "in registers" : "in order in registers", false);
            continue;
        }
        if (s->kind == STEP_LOOP && !kernel)
            note_dimension(r, s, d,
                           d->reduces  ? "on the host"
                           : d->source ? "in order on the host"
                                       : "skewed into a wavefront on the host",
                           false);
        else if (s->kind == STEP_LOOP && (d->reduces || (d->link && kernel->mapping == MAPS_REDUCTION)))
            note_dimension(r, s, d,
                           kernel->mapping == MAPS_REDUCTION ? "parallel"
                           : s->is_vector                    ? "in vectors"
                                                             : "in each work-item",
                           true);
        else if (s->kind == STEP_LOOP && d->link)
            note_dimension(r, s, d, kernel->mapping == MAPS_SERIALLY ? "serial" : "in order in each work-item", false);
        else if (s->kind == STEP_LOOP && (s->is_vector || !is_shared_out(kernel, d)))
            note_dimension(r, s, d, s->is_vector ? "in vectors" : "in each work-item", false);
        note_steps(r, s->body, s->kind == STEP_KERNEL ? s : kernel);
    }
}

void mk_poly_note_steps(region *r, const step *first) {
    note_steps(r, first, NULL);
}

static void add_notes(planner *p, const mk_node *which, mk_text *out, int depth) {
    const char *separator = ": ", *reason = NULL;
    bool has_fate = false;
    for (size_t i = 0; i < p->notes.count; i++) {
        const note *n = &p->notes.items[i];
        if (!is_same_loop(n->loop, which)) continue;
        if (n->kind == NOTE_REASON) {
            reason = n->text;
            continue;
        }
        mk_text_format(out, "%s%s", separator, n->text);
        separator = "; ";
        has_fate |= n->kind == NOTE_FATE;
    }
    if (!has_fate && reason) mk_text_format(out, "%sin order, because %s", separator, reason);
    if (*separator == ':' && !reason) mk_text_add(out, depth ? ": follows the loops around it" : ": runs once at most");
}

static void explain(planner *p, const mk_node *node, mk_text *out, int depth) {
    size_t start = out->length;
    if (mk_is_loop(node)) {
        mk_text_format(out, "%s:%d: %*s", node->file ? node->file : "?", node->line, 2 * depth, "");
        mk_text_format(out, node->op == MK_RANGE ? "for %s" : "loop%s",
                       node->op == MK_RANGE ? node->children[0]->text : "");
        add_notes(p, node, out, depth++);
        mk_text_char(out, '\n');
    }
    for (uint32_t i = 0; i < node->count && node->traits & MK_HAS_LOOP; i++) explain(p, node->children[i], out, depth);
    /* Copies of a loop that fared alike are shown once. */
    size_t length = out->length - start;
    if (mk_is_loop(node) && !out->failed && length <= start &&
        !memcmp(out->data + start - length, out->data + start, length))
        mk_text_truncate(out, start);
}

void mk_poly_explain(planner *p, mk_node *body, mk_text *out) {
    if (body) explain(p, body, out, 0);
}
