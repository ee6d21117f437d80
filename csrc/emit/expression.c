/* Expressions, with the parentheses that precedence or -Wall asks for, and no cast that C makes by itself. */
#include <math.h>
#include <string.h>

#include "ast/walk.h"
#include "emit/legalize.h"
#include "emit/printer.h"

static bool is_plain_number(const mk_type *type) {
    return mk_is_integer(type) || type == &mk_float32 || type == &mk_float64;
}

static bool is_numeric_cast(const mk_node *node) {
    return node->op == MK_CAST && is_plain_number(node->type) && is_plain_number(node->children[0]->type);
}

static bool is_operator(const mk_printer *p, const mk_node *node) {
    if (!mk_operators[node->op].symbol) return false;
    return p->target ? mk_is_plain_c(node) : node->op != MK_QUOT && node->op != MK_REM && node->op != MK_SAR;
}

static bool is_first_element(const mk_node *node) {
    return node->op == MK_INDEX && node->children[0]->type->kind == MK_TYPE_POINTER &&
           node->children[1]->op == MK_CONSTANT && node->children[1]->integer == node->integer;
}

static int precedence_of(const mk_printer *p, const mk_node *node) {
    if (is_operator(p, node)) return mk_operators[node->op].precedence;
    switch (node->op) {
    case MK_SYMBOL:
    case MK_TABLE:
    case MK_INDEX:
    case MK_FIELD:
    case MK_SWIZZLE:
    case MK_CALL: return MK_POSTFIX;
    case MK_FOREIGN: return node->integer == MK_FOREIGN_CAST ? MK_UNARY : MK_POSTFIX;
    case MK_CONSTANT:
        return (node->type->kind == MK_TYPE_FLOAT ? signbit(node->real) || !isfinite(node->real) : node->integer < 0) ||
                       node->type->size < 4
                   ? MK_UNARY
                   : MK_POSTFIX;
    case MK_SELECT: return MK_CONDITIONAL;
    case MK_VERBATIM:
    case MK_SEQUENCE: return MK_COMMA;
    default: return p->target ? MK_UNARY : MK_POSTFIX;
    }
}

/* An id has whatever type the dialect gives it, so it is cast to `type` unless that is NULL. */
static void print_id(mk_printer *p, const mk_node *id, const mk_type *type, bool is_wide, int precedence) {
    const char *const *forms = p->dialect->ids[id->op - MK_GLOBAL_ID],
                      *text = is_wide && forms[1] ? forms[1] : forms[0];
    if (type == id->type && text == forms[1]) type = NULL;
    bool encloses = forms[1] && (type || precedence > MK_ADDITIVE), casts_inside = type && precedence > MK_UNARY;
    if (casts_inside) mk_put(p, "(");
    if (type) mk_print_cast_to(p, type);
    if (encloses) mk_put(p, "(");
    for (; *text; text++) mk_text_char(&p->out, *text != '$' ? *text : (*++text == 'd' ? "012" : "xyz")[id->integer]);
    if (encloses) mk_put(p, ")");
    if (casts_inside) mk_put(p, ")");
}

static bool keeps_32_bits(const mk_node *cast) {
    return mk_is_integer(cast->type) && cast->type->size <= 4;
}

void mk_print_converted(mk_printer *p, const mk_node *node) {
    bool is_wide = true;
    if (p->target && is_numeric_cast(node) && (mk_is_integer(node->children[0]->type) || node->type == &mk_float64)) {
        is_wide = !keeps_32_bits(node);
        node = node->children[0];
        if (node->op == MK_CAST && mk_is_id(node->children[0]->op) && node->integer) node = node->children[0];
    }
    if (p->target && mk_is_id(node->op))
        print_id(p, node, NULL, is_wide, MK_ASSIGNMENT);
    else if (node->op == MK_CONSTANT)
        mk_print_constant(p, node, true);
    else
        mk_print_expression(p, node, MK_ASSIGNMENT);
}

static bool is_promotion(const mk_node *node) {
    return is_numeric_cast(node) && node->type == &mk_int32 && node->children[0]->type->size < 4;
}

/* Whether C would bring this operand to its type by itself, on meeting another of that type. */
static bool converts_itself(const mk_node *node, bool compares) {
    if (node->op == MK_CONSTANT)
        return mk_is_integer(node->type) && (!compares || node->integer >= 0 || node->type->kind == MK_TYPE_SIGNED);
    if (!is_numeric_cast(node) || mk_is_id(node->children[0]->op)) return false;
    const mk_type *from = node->children[0]->type, *to = node->type;
    if (to->kind == MK_TYPE_FLOAT) return mk_is_integer(from) || from->size < to->size;
    if (!mk_is_integer(from) || (compares && from->kind == MK_TYPE_SIGNED && to->kind == MK_TYPE_UNSIGNED))
        return false;
    return from->size < to->size || (from->size == to->size && to->kind == MK_TYPE_UNSIGNED);
}

static void print_operand(mk_printer *p, const mk_node *node, bool drops_cast, int parent, int least) {
    if (drops_cast && node->op == MK_CAST) node = node->children[0];
    int own = precedence_of(p, node);
    /* These would be right without parentheses, but few readers are sure of it, and compilers warn. */
    bool is_unclear = own < MK_UNARY && ((parent >= MK_BITWISE_OR && parent <= MK_BITWISE_AND && own != parent) ||
                                         parent == MK_SHIFT || (parent == MK_LOGICAL_OR && own == MK_LOGICAL_AND));
    is_unclear |= (parent == MK_EQUALITY || parent == MK_RELATIONAL) &&
                  (own == MK_EQUALITY || own == MK_RELATIONAL || node->op == MK_NOT);
    if (drops_cast && node->op == MK_CONSTANT)
        mk_print_constant(p, node, true);
    else
        mk_print_expression(p, node, is_unclear ? MK_POSTFIX : least);
}

static void print_binary(mk_printer *p, const mk_node *node) {
    const mk_node *left = node->children[0], *right = node->children[1];
    mk_operator op = mk_operators[node->op];
    bool compares = node->type == &mk_bool, is_uneven = op.precedence == MK_SHIFT || left->type != right->type;
    bool drops_right =
        p->target && (is_uneven ? right->op == MK_CONSTANT || is_promotion(right) : converts_itself(right, compares));
    bool drops_left =
        p->target && (is_promotion(left) || (!is_uneven && !drops_right && converts_itself(left, compares)));
    print_operand(p, left, drops_left, op.precedence, op.precedence);
    mk_put(p, " ");
    mk_put(p, op.symbol);
    mk_put(p, " ");
    print_operand(p, right, drops_right, op.precedence, op.precedence + 1);
}

bool mk_print_compound_assignment(mk_printer *p, const mk_node *target, const mk_node *value) {
    if (!p->target || value->count != 2 || mk_ops[value->op].rule >= MK_RULE_ORDER || !is_operator(p, value) ||
        !mk_same(target, value->children[0]))
        return false;
    const mk_node *amount = value->children[1];
    if ((value->op == MK_ADD || value->op == MK_SUB) && mk_is_integer_constant(amount) && amount->integer == 1) {
        mk_put(p, value->op == MK_ADD ? "++" : "--");
        return true;
    }
    mk_text_format(&p->out, " %s= ", mk_operators[value->op].symbol);
    print_operand(p, amount, amount->type == value->type ? converts_itself(amount, false) : amount->op == MK_CONSTANT,
                  0, MK_ASSIGNMENT);
    return true;
}

static void print_unary(mk_printer *p, const mk_node *node) {
    const mk_node *operand = node->children[0];
    mk_put(p, mk_operators[node->op].symbol);
    bool would_double = node->op == MK_NEG && (operand->op == MK_NEG || operand->op == MK_CONSTANT);
    mk_print_expression(p, operand, would_double ? MK_POSTFIX : MK_UNARY);
}

static void print_arguments(mk_printer *p, const mk_node *node, uint32_t first, bool are_converted) {
    mk_put(p, "(");
    for (uint32_t i = first; i < node->count && !mk_is_cut_short(p); i++) {
        if (i > first) mk_put(p, ", ");
        if (are_converted)
            mk_print_converted(p, node->children[i]);
        else
            mk_print_expression(p, node->children[i], MK_ASSIGNMENT);
    }
    mk_put(p, ")");
}

static void print_operation(mk_printer *p, const mk_node *node) {
    const mk_spelling *spelling = p->target ? mk_find_spelling(node, p->target) : NULL;
    if (spelling) {
        mk_print_spelled(p, node, spelling);
        return;
    }
    p->needs |= MK_NEEDS_MATH;
    mk_put(p, mk_ops[node->op].name);
    if (mk_lane_type(node->type) == &mk_float32) mk_put(p, p->dialect->float32_function_suffix);
    if (mk_is_id(node->op))
        mk_text_format(&p->out, "(%d)", (int)node->integer);
    else
        print_arguments(p, node, 0, false);
    if (node->op == MK_EXTENT) mk_text_format(&p->out, "[%d]", (int)node->integer);
}

static bool is_vector_literal(const mk_printer *p, const mk_node *node) {
    return p->target && node->type->kind == MK_TYPE_VECTOR && p->dialect->vectors == MK_VECTORS_BUILT_IN;
}

static void print_parts(mk_printer *p, const mk_node *node) {
    enum { PARTS_IN_A_LINE = 8 };
    if (!node->count) mk_put(p, p->dialect->zero);
    for (uint32_t i = 0; i < node->count && !mk_is_cut_short(p); i++) {
        if (i) mk_put(p, i % PARTS_IN_A_LINE || node->type->kind != MK_TYPE_ARRAY ? ", " : ",\n    ");
        const mk_node *part = node->children[i];
        if (part->op == MK_COMPOSE)
            mk_print_initializer(p, part);
        else if (part->op == MK_CONSTANT)
            mk_print_constant(p, part, true);
        else
            mk_print_expression(p, part, MK_ASSIGNMENT); /* C++ refuses a narrowing between braces */
    }
}

void mk_print_initializer(mk_printer *p, const mk_node *node) {
    if (node->op != MK_COMPOSE || is_vector_literal(p, node)) {
        mk_print_converted(p, node);
        return;
    }
    mk_put(p, "{");
    print_parts(p, node);
    mk_put(p, "}");
}

static void print_compose(mk_printer *p, const mk_node *node) {
    static const char *const vector_literal[] = {"(", ")(", ")"};
    const char *const *around = is_vector_literal(p, node) ? vector_literal : p->dialect->compound;
    mk_put(p, around[0]);
    mk_print_type(p, node->type);
    mk_put(p, around[1]);
    print_parts(p, node);
    mk_put(p, around[2]);
}

static void print_cast(mk_printer *p, const mk_node *node) {
    const mk_node *value = node->children[0];
    if (!p->target) {
        mk_print_type(p, node->type);
        print_arguments(p, node, 0, false);
    } else if (node->type == &mk_float16 || (value->type == &mk_float16 && mk_is_scalar(node->type)) ||
               value->type->kind == MK_TYPE_VECTOR) {
        print_operation(p, node);
    } else if (node->type->kind == MK_TYPE_VECTOR) {
        print_compose(p, node);
    } else if (mk_is_id(value->op)) {
        print_id(p, value, node->type, !keeps_32_bits(node), MK_UNARY);
    } else {
        mk_print_cast_to(p, node->type);
        mk_print_expression(p, value, MK_UNARY);
    }
}

static void print_index(mk_printer *p, const mk_node *node) {
    const mk_node *subscript = node->children[1],
                  *inner = subscript->op == MK_CAST ? subscript->children[0] : subscript;
    mk_print_expression(p, node->children[0], MK_POSTFIX);
    mk_put(p, "[");
    bool keeps_value = mk_is_id(subscript->op) || subscript->op == MK_CONSTANT ||
                       (is_numeric_cast(subscript) && inner->type->size > 1 && converts_itself(subscript, true));
    if (keeps_value)
        mk_print_converted(p, subscript);
    else if (subscript->type == &mk_int8 && p->target)
        mk_print_expression(p, mk_cast(p->b, node->children[1], &mk_int32), MK_COMMA);
    else
        mk_print_expression(p, subscript, MK_COMMA);
    mk_put(p, "]");
}

static void print_member(mk_printer *p, const mk_node *node) {
    const mk_node *whole = node->children[0];
    const mk_type *type = whole->type;
    mk_print_expression(p, whole, MK_POSTFIX);
    if (node->op == MK_SWIZZLE && p->dialect->vectors == MK_VECTORS_EXTENSION) {
        mk_text_format(&p->out, "[%d]", (int)node->integer);
        return;
    }
    mk_put(p, ".");
    mk_put(p, mk_field_name(p, type, node->op == MK_FIELD ? (size_t)node->integer : (size_t)node->integer & 15));
    for (size_t i = 1; node->op == MK_SWIZZLE && i < mk_part_count(node->type); i++)
        mk_put(p, mk_field_name(p, type, (uint64_t)node->integer >> 4 * i & 15) + (type->length > 4));
}

static void print_table(mk_printer *p, const mk_node *table) {
    if (p->target && !mk_map_get(&p->names, table).constant) {
        const char *name = mk_name_at_top(p, table, table->text, true);
        mk_text outer = mk_begin_definition(p);
        mk_put(p, p->dialect->variable_spaces[MK_SPACE_CONSTANT]);
        if (!*p->dialect->pointer_spaces[MK_SPACE_CONSTANT]) mk_put(p, "const "); /* as its pointers are printed */
        mk_print_declarator(p, table->type, name, true);
        mk_put(p, " = ");
        p->is_in_table = true;
        mk_print_initializer(p, table->children[0]);
        p->is_in_table = false;
        mk_put(p, ";\n");
        mk_end_definition(p, outer);
    }
    mk_put(p, mk_name_of(p, table));
}

static void define_list(mk_printer *p, const mk_node *list) {
    mk_word *known = mk_words_intern(&p->helpers, list->text, strlen(list->text), p->b->error);
    if (!p->target || !known || known->fact.number++) return;
    mk_text outer = mk_begin_definition(p);
    mk_text_format(&p->out, "static const char *const %s[] = {\n    ", list->text);
    for (uint32_t i = 0; i < list->count; i++) {
        mk_print_expression(p, list->children[i], MK_ASSIGNMENT);
        mk_put(p, ",\n    ");
    }
    mk_put(p, "NULL,\n};\n");
    mk_end_definition(p, outer);
}

static void print_foreign(mk_printer *p, const mk_node *node) {
    if (node->integer == MK_FOREIGN_STRING) {
        mk_put(p, "\"");
        mk_print_string(p, node->text, strlen(node->text));
        mk_put(p, "\"");
        return;
    }
    if (node->integer == MK_FOREIGN_LIST) define_list(p, node);
    if (node->integer == MK_FOREIGN_MEMBER) {
        mk_print_expression(p, node->children[0], MK_POSTFIX);
        mk_put(p, ".");
    }
    mk_put(p, node->text);
    if (node->integer == MK_FOREIGN_CAST) mk_print_expression(p, node->children[0], MK_UNARY);
    if (node->integer == MK_FOREIGN_QUERY || node->integer == MK_FOREIGN_ACTION) print_arguments(p, node, 0, false);
}

static void print_bare(mk_printer *p, const mk_node *node) {
    mk_node *const *children = node->children;
    switch (node->op) {
    case MK_CONSTANT: mk_print_constant(p, node, false); break;
    case MK_SYMBOL: mk_put(p, mk_name_of(p, node)); break;
    case MK_TABLE: print_table(p, node); break;
    case MK_CAST: print_cast(p, node); break;
    case MK_INDEX: print_index(p, node); break;
    case MK_FIELD:
    case MK_SWIZZLE: print_member(p, node); break;
    case MK_COMPOSE: print_compose(p, node); break;
    case MK_FOREIGN: print_foreign(p, node); break;
    case MK_VERBATIM: mk_print_template(p, node); break;
    case MK_ADDRESS:
        if (!is_first_element(children[0])) mk_put(p, "&");
        mk_print_expression(p, is_first_element(children[0]) ? children[0]->children[0] : children[0], MK_UNARY);
        break;
    case MK_CALL:
        mk_put(p, mk_name_of(p, children[0]));
        print_arguments(p, node, 1, true);
        break;
    case MK_SELECT:
        mk_print_expression(p, children[0], MK_LOGICAL_OR);
        mk_put(p, " ? ");
        mk_print_expression(p, children[1], MK_LOGICAL_OR);
        mk_put(p, " : ");
        mk_print_expression(p, children[2], MK_CONDITIONAL);
        break;
    case MK_SEQUENCE:
        mk_print_inline_statements(p, children[0]);
        mk_put(p, ", ");
        mk_print_expression(p, children[1], MK_ASSIGNMENT);
        break;
    default: (!is_operator(p, node) ? print_operation : node->count == 1 ? print_unary : print_binary)(p, node);
    }
}

void mk_print_expression(mk_printer *p, const mk_node *node, int precedence) {
    if (!node || mk_is_cut_short(p)) return;
    if (p->target && mk_is_id(node->op)) {
        print_id(p, node, node->type, true, precedence);
        return;
    }
    bool encloses = precedence_of(p, node) < precedence;
    if (encloses) mk_put(p, "(");
    p->depth++;
    print_bare(p, node);
    p->depth--;
    if (encloses) mk_put(p, ")");
}
