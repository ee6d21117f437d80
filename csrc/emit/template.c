/* Text with holes: the dialects' spellings, and the verbatim text and pragmas that users write. */
#include <stdlib.h>
#include <string.h>

#include "emit/printer.h"

static const char *helper_name(mk_printer *p, const mk_node *node, const mk_spelling *spelling);

static void print_operand(mk_printer *p, const mk_node *node, uint32_t index) {
    const mk_node *operand = node->children[index];
    if (index == 0 && mk_ops[node->op].rule == MK_RULE_ATOMIC) operand = MK_MAKE(p->b, MK_ADDRESS, node->children[0]);
    if (operand) mk_print_expression(p, operand, operand == node->children[index] ? MK_ASSIGNMENT : MK_UNARY);
}

/* Prints the name of the operation that `text` starts with, on the node's type, and returns what follows. */
static const char *print_sibling(mk_printer *p, const mk_node *node, const char *text) {
    size_t length = strcspn(text, "(");
    mk_op op = 0;
    while (strlen(mk_ops[op].name) != length || strncmp(mk_ops[op].name, text, length) != 0) op++;
    const mk_node *sibling =
        mk_build(p->b, op, NULL, (mk_node *[]){node->children[0], node->children[0]}, (size_t)mk_ops[op].arity);
    if (sibling) mk_put(p, helper_name(p, sibling, mk_find_spelling(sibling, p->target)));
    return text + length;
}

static void print_hole(mk_printer *p, const mk_node *node, char hole) {
    const mk_type *type = node->children[0]->type, *real = type->element ? type->element : type;
    const char *const *compound = p->dialect->compound;
    switch (hole) {
    case 'T': mk_print_type(p, type); break;
    case 'U': mk_print_type(p, mk_integer_type(type->size, false)); break;
    case 'O': mk_print_type(p, node->type); break;
    case 'R': mk_print_type(p, real); break;
    case 'W': mk_text_integer(&p->out, (int64_t)type->size * 8); break;
    case 'L': mk_text_integer(&p->out, (int64_t)type->length); break;
    case 'n': mk_put(p, mk_ops[node->op].name); break;
    case 'f': mk_put(p, real == &mk_float32 ? p->dialect->float32_function_suffix : ""); break;
    case '[':
        mk_put(p, compound[0]);
        mk_print_type(p, type);
        mk_put(p, compound[1]);
        break;
    case ']': mk_put(p, compound[2]); break;
    default: print_operand(p, node, (uint32_t)(hole - '1'));
    }
}

static void expand(mk_printer *p, const mk_node *node, const char *text) {
    while (*text) {
        size_t plain = strcspn(text, "$@\n");
        mk_text_append(&p->out, text, plain);
        text += plain;
        if (*text == '@') {
            text = print_sibling(p, node, text + 1);
        } else if (*text == '$') {
            print_hole(p, node, text[1]);
            text += 2;
        } else if (*text) {
            mk_put(p, "\n    ");
            text++;
        }
    }
}

static void define_helper(mk_printer *p, const mk_node *node, const mk_spelling *spelling, const char *name) {
    static const char *const parameters[] = {"a", "b", "c"};
    mk_text outer = mk_begin_definition(p);
    mk_put(p, p->dialect->helper);
    mk_print_declarator(p, node->type, name, false);
    for (uint32_t i = 0; i < node->count && i < MK_COUNT(parameters); i++) {
        const mk_node *operand = !i && mk_ops[node->op].rule == MK_RULE_ATOMIC
                                     ? MK_MAKE(p->b, MK_ADDRESS, node->children[0])
                                     : node->children[i];
        mk_put(p, i ? ", " : "(");
        if (operand) mk_print_declarator(p, operand->type, parameters[i], false);
    }
    mk_put(p, ") {\n    ");
    expand(p, node, spelling->text);
    mk_put(p, "\n}\n");
    mk_end_definition(p, outer);
}

static const char *helper_name(mk_printer *p, const mk_node *node, const mk_spelling *spelling) {
    const void *key[] = {&mk_ops[node->op], node->children[0]->type, node->children[node->count - 1]->type, node->type};
    mk_word *known = mk_words_intern(&p->helpers, (const char *)key, sizeof key, p->b->error);
    if (!known || known->fact.constant) return known ? known->fact.constant : "";
    mk_text wish = {0};
    mk_text_format(&wish, "%s_%s", *spelling->helper ? spelling->helper : mk_ops[node->op].name,
                   (node->op == MK_BLEND || node->op == MK_LOAD_LANES ? node : node->children[0])->type->name);
    if (node->op == MK_BITCAST) mk_text_format(&wish, "_as_%s", node->type->name);
    const char *name = known->fact.constant = mk_name_at_top(p, NULL, mk_text_string(&wish), false);
    p->out.failed |= wish.failed;
    mk_text_free(&wish);
    p->needs |= spelling->needs;
    define_helper(p, node, spelling, name);
    return name;
}

void mk_print_spelled(mk_printer *p, const mk_node *node, const mk_spelling *spelling) {
    p->needs |= spelling->needs;
    if (!spelling->helper) {
        expand(p, node, spelling->text);
        return;
    }
    mk_put(p, helper_name(p, node, spelling));
    for (uint32_t i = 0; i < node->count; i++) {
        mk_put(p, i ? ", " : "(");
        if (mk_ops[node->op].rule == MK_RULE_ATOMIC)
            print_operand(p, node, i);
        else
            mk_print_converted(p, node->children[i]);
    }
    mk_put(p, ")");
}

/* A verbatim node's text for this dialect; for a tree, the first that it has. */
static const char *verbatim_text(mk_printer *p, const mk_node *node, size_t *length) {
    static const char separator[] = {MK_DIALECT_SEPARATOR, '\0'};
    const char *text = node->text + (p->target ? 0 : strspn(node->text, separator));
    for (mk_dialect_id skipped = 0; p->target && skipped < p->target->dialect && strchr(text, *separator); skipped++)
        text = strchr(text, *separator) + 1;
    *length = strcspn(text, separator);
    if (!*length && p->target) mk_fail_at(p->b, node, "this verbatim node has no text for %s", p->dialect->name);
    /* The text may call anything. */
    p->needs |= memmem(text, *length, "omp_", 4) ? MK_NEEDS_OPENMP : MK_NEEDS_MATH | MK_NEEDS_INTEGERS;
    if (memmem(text, *length, "printf", 6)) p->needs |= MK_NEEDS_PRINTF;
    return text;
}

void mk_print_template(mk_printer *p, const mk_node *node) {
    size_t length = strlen(node->text);
    const char *text = node->op == MK_VERBATIM ? verbatim_text(p, node, &length) : node->text;
    for (const char *end = text + length; text < end;) {
        if (*text != '$' || *++text == '$') {
            mk_text_char(&p->out, *text++);
            continue;
        }
        char *rest;
        mk_print_expression(p, node->children[strtoul(text, &rest, 10) - 1], MK_POSTFIX);
        text = rest;
    }
}
