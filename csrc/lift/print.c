/* `print`, with Lua's spelling of each value. A device's printf has no strings, so a value with two spellings (true or
 * false; 2.0 or 2.5) branches between formats. A line is one printf, which keeps it whole among other work-items'
 * lines, unless it has too many such values. */
#include <string.h>

#include "lift/lifter.h"

enum { MOST_BRANCHING = 4, MOST_PRINTED = 32 };

typedef struct {
    values rest;
    const char *format;
    mk_node *operands[MOST_PRINTED];
    size_t count;
} line;

typedef MK_LIST(const value *) pieces;

static void print_rest(lifter *l, line so_far);

static void print_as(lifter *l, line so_far, const char *format, mk_node *operand) {
    so_far.format = mk_lift_format(l, "%s%s", so_far.format, format);
    if (operand) so_far.operands[so_far.count++] = operand;
    print_rest(l, so_far);
}

static void print_either(lifter *l, const line *so_far, mk_node *condition, const char *then, const char *otherwise,
                         mk_node *operand) {
    if (condition && condition->op == MK_CONSTANT) {
        print_as(l, *so_far, condition->integer ? then : otherwise, operand);
        return;
    }
    branch arms = mk_lift_then(l, condition);
    print_as(l, *so_far, then, operand);
    mk_lift_else(l, &arms, NO_VALUES);
    print_as(l, *so_far, otherwise, operand);
    mk_lift_end(l, &arms, NO_VALUES, NULL);
}

static const char *escaped(lifter *l, const char *text) {
    char *format = mk_lift_allocate(l, 2 * strlen(text) + 1, 1), *end = format;
    for (; format && *text; text++)
        if ((*end++ = *text) == '%') *end++ = '%';
    return format ? format : "";
}

static mk_node *looks_whole(lifter *l, const value *real) {
    const value *magnitude = mk_lift_compute(l, MK_ABS, VALUES(real));
    mk_node *is_short = mk_lift_compare(l, MK_LT, magnitude, mk_lift_float(l, 1e14), NULL);
    return mk_lift_and(l, is_short, mk_lift_compare(l, MK_EQ, mk_lift_compute(l, MK_TRUNC, VALUES(real)), real, NULL));
}

static values print_option(lifter *l, const value *v, const void *data) {
    const line *so_far = data;
    if (v->kind == VALUE_STRING || v->kind == VALUE_NIL)
        print_as(l, *so_far, v->kind == VALUE_NIL ? "nil" : escaped(l, v->string->string), NULL);
    else if (v->kind != VALUE_DATA || !mk_is_scalar(v->node->type))
        mk_lift_refuse(l, "a kernel cannot print %s: print its elements", mk_lift_describe(l, v));
    else if (v->node->type == &mk_bool)
        print_either(l, so_far, v->node, "true", "false", NULL);
    else if (v->node->type == &mk_int64)
        print_as(l, *so_far, "%d", v->node);
    else
        print_either(l, so_far, looks_whole(l, v), "%.1f", "%.14g", v->node);
    return NO_VALUES;
}

static void print_rest(lifter *l, line so_far) {
    if (!so_far.rest.count) {
        mk_lift_emit(l,
                     mk_build(l->b, MK_PRINTF, &(mk_attributes){.text = so_far.format}, so_far.operands, so_far.count));
        return;
    }
    const value *const *next = so_far.rest.items++;
    so_far.rest.count--;
    if (*next && mk_lift_descend(l)) {
        mk_lift_distribute(l, mk_lift_options(next), print_option, &so_far);
        l->depth--;
    }
}

static void add_text(lifter *l, pieces *list, const char *text) {
    const value *piece = mk_lift_string(l, text, strlen(text));
    MK_PUSH(list, l->b->error, piece);
}

static void add_value(lifter *l, pieces *list, const value *v) {
    if (!v || !mk_lift_is_number(v) || mk_is_scalar(v->node->type)) {
        MK_PUSH(list, l->b->error, v);
        return;
    }
    const mk_type *type = v->node->type;
    add_text(l, list, mk_lift_format(l, "%s(", type->kind == MK_TYPE_VECTOR ? type->name : ""));
    for (size_t i = 0; i < mk_part_count(type); i++) {
        add_value(l, list, mk_lift_load(l, mk_extract(l->b, v->node, i)));
        add_text(l, list, i + 1 < mk_part_count(type) ? ", " : ")");
    }
}

static bool branches(const value *v) {
    return v && (v->kind == VALUE_CHOICE || (v->kind == VALUE_DATA && v->node->type != &mk_int64));
}

values mk_lift_print(lifter *l, const call *c) {
    pieces list = {0};
    for (int i = 0; i < c->arguments.count; i++) {
        if (i) add_text(l, &list, "\t");
        add_value(l, &list, mk_lift_hold(l, c->arguments.items[i], "printed"));
    }
    add_text(l, &list, "\n");
    for (size_t first = 0, end = 0; first < list.count; first = end) {
        for (int branching = 0; end < list.count && end - first < MOST_PRINTED; end++)
            if ((branching += branches(list.items[end])) > MOST_BRANCHING) break;
        print_rest(l, (line){{list.items + first, (int)(end - first)}, "", .count = 0});
    }
    mk_free(list.items);
    return NO_VALUES;
}
