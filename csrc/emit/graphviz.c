/* A tree in Graphviz's language: one box for each distinct node, so sharing shows. */
#include "ast/walk.h"
#include "emit/emit.h"

static void add_escaped(mk_text *out, const char *text) {
    enum { LONGEST_LABEL = 80 };
    for (size_t i = 0; text[i] && (i < LONGEST_LABEL || (text[i] & 0xc0) == 0x80); i++) {
        if (text[i] == '"' || text[i] == '\\') mk_text_char(out, '\\');
        if (text[i] == '&')
            mk_text_add(out, "&amp;");
        else
            mk_text_char(out, (unsigned char)text[i] < ' ' ? ' ' : text[i]);
    }
}

static void add_label(mk_builder *b, mk_node *node, mk_text *out) {
    mk_text label = {0};
    if (node->count || mk_is_statement(node))
        mk_text_format(&label, "%s%s%s", mk_ops[node->op].name, node->text ? " " : "", node->text ? node->text : "");
    else
        mk_print_tree(b, node, &label);
    if (node->op == MK_FIELD) mk_text_format(&label, " %s", node->children[0]->type->fields[node->integer].name);
    add_escaped(out, mk_text_string(&label));
    out->failed |= label.failed;
    out->failed |= label.failed;
    mk_text_free(&label);
    if (node->type == &mk_void) return;
    mk_text_add(out, "\\n");
    add_escaped(out, node->type->name);
}

bool mk_print_graphviz(mk_builder *b, mk_node *root, mk_text *out) {
    mk_nodes nodes = {0};
    mk_map numbers = {0};
    mk_list_nodes(root, MK_CHILDREN_FIRST, &nodes, b->error);
    mk_text_add(out, "digraph ast {\n    ordering = out;\n");
    for (size_t i = 0; i < nodes.count && mk_map_set_number(&numbers, nodes.items[i], (int64_t)i, b->error); i++) {
        mk_node *node = nodes.items[i];
        mk_text_format(out, "    n%zu [shape = %s, label = \"", i, mk_is_statement(node) ? "box" : "ellipse");
        add_label(b, node, out);
        mk_text_add(out, "\"];\n");
        for (uint32_t j = 0; j < node->count; j++)
            mk_text_format(out, "    n%zu -> n%lld;\n", i, (long long)mk_map_get(&numbers, node->children[j]).number);
    }
    mk_text_add(out, "}\n");
    mk_free(nodes.items);
    mk_map_free(&numbers);
    return !b->error->status;
}
