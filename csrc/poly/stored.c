/* Trees as bytes, for this build alone: each node follows its children and names them by position. */
#include <string.h>

#include "poly/model.h"

typedef struct {
    int64_t integer;
    uint32_t count;
    int32_t line;
    uint8_t op, space, is_const, is_volatile, weak, has_text, has_file, unused;
} record;

static void add_string(mk_text *out, const char *string) {
    if (string) mk_text_append(out, string, strlen(string) + 1);
}

bool mk_poly_write_tree(mk_node *root, mk_text *out, mk_error *error) {
    mk_nodes nodes = {0};
    mk_map positions = {0};
    mk_list_nodes(root, MK_CHILDREN_FIRST, &nodes, error);
    for (size_t i = 0; i < nodes.count; i++) {
        const mk_node *node = nodes.items[i];
        record fields = {node->integer,
                         node->count,
                         node->line,
                         node->op,
                         node->space,
                         node->is_const,
                         node->is_volatile,
                         node->weak,
                         node->text != NULL,
                         node->file != NULL,
                         0};
        mk_text_append(out, (const char *)&fields, sizeof fields);
        add_string(out, node->type->name);
        add_string(out, node->text);
        add_string(out, node->file);
        for (uint32_t k = 0; k < node->count; k++) {
            uint32_t position = (uint32_t)mk_map_get(&positions, node->children[k]).number;
            mk_text_append(out, (const char *)&position, sizeof position);
        }
        mk_map_set_number(&positions, node, (int64_t)i, error);
    }
    mk_free(nodes.items);
    mk_map_free(&positions);
    return !error->status && (!out->failed || mk_fail_memory(error, "not enough memory"));
}

static const char *take_string(const char **next) {
    const char *string = *next;
    *next += strlen(string) + 1;
    return string;
}

/* The cache has checked that these are the bytes that were written. */
mk_node *mk_poly_read_tree(mk_builder *b, const char *bytes, size_t size) {
    mk_nodes nodes = {0}, children = {0};
    for (const char *end = bytes + size; bytes < end && !b->error->status;) {
        record fields;
        memcpy(&fields, bytes, sizeof fields);
        bytes += sizeof fields;
        const char *type = take_string(&bytes);
        mk_attributes attributes = {strcmp(type, mk_void.name) ? mk_parse_type(b->types, type, NULL, b->error)
                                                               : &mk_void,
                                    {fields.integer},
                                    fields.has_text ? take_string(&bytes) : NULL,
                                    {fields.space, fields.is_const, fields.is_volatile},
                                    fields.weak};
        b->location = (mk_location){fields.has_file ? mk_intern_file(b, take_string(&bytes)) : NULL, fields.line};
        children.count = 0;
        for (uint32_t i = 0, position; i < fields.count; i++, bytes += sizeof position) {
            memcpy(&position, bytes, sizeof position);
            mk_append(b, &children, position < nodes.count ? nodes.items[position] : NULL);
        }
        mk_append(b, &nodes, mk_build(b, fields.op, &attributes, children.items, children.count));
    }
    mk_node *root = nodes.count && !b->error->status ? nodes.items[nodes.count - 1] : NULL;
    mk_free(nodes.items);
    mk_free(children.items);
    return root;
}
