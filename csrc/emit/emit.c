/* A whole file: the preamble that it needs, definitions, functions with callees first, and the entry. */
#include "emit/emit.h"

#include <string.h>

#include "emit/legalize.h"
#include "emit/printer.h"
#include "pass/variables.h"

bool mk_listing_target(const char *dialect, mk_target *target) {
    for (mk_dialect_id id = 0; id < MK_DIALECT_COUNT; id++) {
        if (strcmp(dialect, mk_dialects[id].name) != 0) continue;
        *target = (mk_target){.dialect = id,
                              .is_cpu = id == MK_DIALECT_C,
                              .has_float64 = true,
                              .has_int64_atomics = true,
                              .has_warps = id == MK_DIALECT_CUDA,
                              .passes_addresses = id != MK_DIALECT_OPENCL};
        return true;
    }
    return false;
}

static void list_functions(mk_printer *p, const mk_node *node, mk_nodes *functions) {
    if (node->op == MK_FUNCTION && mk_map_get(&p->usage, node).number) return;
    for (uint32_t i = 0; i < node->count; i++) {
        const mk_node *child = node->children[i];
        if (child->op == MK_FUNCTION ? !mk_map_get(&p->names, child).constant : child->traits & MK_HAS_CALL)
            list_functions(p, child, functions);
    }
    if ((node->op == MK_FUNCTION || node->op == MK_KERNEL) && mk_map_set_number(&p->usage, node, 1, p->b->error))
        mk_append(p->b, functions, (mk_node *)node);
}

/* Finds what is read, since compilers warn of the rest. `own` is a variable whose reads only feed itself. */
static void survey(mk_printer *p, const mk_node *node, const mk_node *own, int64_t loops) {
    mk_error *error = p->b->error;
    if (node->op == MK_SYMBOL && node != own) mk_mark(&p->usage, node, MK_IS_READ, error);
    if (node->op == MK_ADDRESS && node->children[0]->op == MK_SYMBOL)
        mk_mark(&p->usage, node->children[0], MK_IS_ADDRESSED, error);
    if (node->op == MK_LABELED) mk_map_set_number(&p->label_depths, node->children[0], loops, error);
    if (node->op == MK_LEAVE && mk_map_get(&p->label_depths, node->children[0]).number != loops)
        mk_mark(&p->usage, node->children[0], MK_IS_LEFT_FROM_LOOP, error);
    if (node->op == MK_ASSIGN) own = mk_variable_of(node->children[0]);
    bool skips_first = node->op == MK_CALL || node->op == MK_DECLARE || node->op == MK_LABELED || node->op == MK_TABLE;
    for (uint32_t i = skips_first; i < node->count; i++) survey(p, node->children[i], own, loops + mk_is_loop(node));
}

/* The `c` device calls every kernel in one way: with the address of each argument. */
static const char *print_entry(mk_printer *p, const mk_node *function, bool takes_range) {
    const char *name = mk_name_at_top(p, NULL, takes_range ? MK_RANGE_ENTRY : "mk_entry", false);
    mk_text_format(&p->out,
                   takes_range ? "\nint64_t %s(void *const *arguments, int64_t first, int64_t end) {\n    return %s("
                               : "\nvoid %s(void *const *arguments) {\n    %s(",
                   name, mk_name_of(p, function));
    for (uint32_t i = 0; i + (takes_range ? 3 : 1) < function->count; i++) {
        mk_put(p, i ? ",\n        *(" : "*(");
        mk_print_declarator(p, function->children[i]->type, "*", false);
        mk_text_format(&p->out, ")arguments[%u]", i);
    }
    mk_put(p, takes_range ? ", first, end);\n}\n" : ");\n}\n");
    return name;
}

static bool check_needs(mk_printer *p) {
    if (p->needs & MK_NEEDS_FLOAT64 && !p->target->has_float64)
        return mk_fail(p->b->error, "it computes in float64, which the device lacks");
    if (p->needs & MK_NEEDS_INT64_ATOMICS && !p->target->has_int64_atomics)
        return mk_fail(p->b->error, "it uses 64-bit atomics, which the device lacks");
    return true;
}

static bool finish(mk_printer *p, mk_text *out) {
    size_t start = out->length;
    for (const mk_preamble_line *line = mk_preamble; line->line && p->target; line++)
        if (line->dialect == p->target->dialect && p->needs & line->need) mk_text_format(out, "%s\n", line->line);
    if (out->length > start) mk_text_char(out, '\n');
    mk_text_append(out, mk_text_string(&p->definitions), p->definitions.length);
    mk_text_append(out, mk_text_string(&p->out), p->out.length);
    if (out->failed || p->out.failed || p->definitions.failed) mk_fail_memory(p->b->error, "not enough memory");
    mk_text_free(&p->out);
    mk_text_free(&p->definitions);
    mk_words_free(&p->words);
    mk_words_free(&p->helpers);
    mk_map_free(&p->names);
    mk_map_free(&p->usage);
    mk_map_free(&p->label_depths);
    mk_free(p->scope.items);
    return !p->b->error->status;
}

/* The root, which has its name, after the functions that it calls and that have none yet. */
static void print_with_callees(mk_printer *p, const mk_node *root, const char *prefix) {
    if (root->integer & MK_KERNEL_UNCONTRACTED) p->needs |= MK_NEEDS_NO_CONTRACTION;
    mk_nodes functions = {0};
    mk_map_free(&p->usage);
    list_functions(p, root, &functions);
    for (size_t i = 0; i + 1 < functions.count; i++)
        mk_name_at_top(p, functions.items[i], functions.items[i]->text, true);
    for (size_t i = 0; i < functions.count; i++) {
        const mk_node *function = functions.items[i];
        mk_map_free(&p->usage);
        survey(p, mk_body(function), NULL, 0);
        if (p->out.length) mk_put(p, "\n");
        mk_print_function(p, function,
                          function == root                           ? prefix
                          : function->integer & MK_FUNCTION_OUTLINED ? p->dialect->outlined
                                                                     : p->dialect->helper);
    }
    mk_free(functions.items);
}

bool mk_print_lowered(mk_builder *b, const mk_lowered *lowered, const mk_target *target, mk_text *out, mk_text *entry) {
    const mk_dialect *dialect = &mk_dialects[target->dialect];
    mk_printer p = {
        .b = b, .dialect = dialect, .target = target, .restricted = &lowered->restricted, .prefixes_file_scope = entry};
    mk_node *root = mk_legalize(b, lowered->function, target);
    if (!root) return false;
    const char *name = mk_name_at_top(&p, root, root->text, true);
    const char *kernel = target->packs_items && lowered->runs_whole_groups ? dialect->vector_kernel : dialect->kernel;
    print_with_callees(&p, root, root->op == MK_KERNEL ? kernel : entry ? dialect->helper : dialect->exported);
    if (entry) mk_text_add(entry, root->op == MK_KERNEL ? name : print_entry(&p, root, lowered->takes_range));
    p.out.failed |= entry && entry->failed;
    check_needs(&p);
    return finish(&p, out);
}

bool mk_print_unit(mk_builder *b, const mk_unit *unit, const mk_target *target, mk_text *out) {
    bool stands_alone = target->dialect == MK_DIALECT_OPENCL;
    mk_printer p = {.b = b,
                    .dialect = &mk_dialects[target->dialect],
                    .target = target,
                    .restricted = unit->restricted,
                    .prefixes_file_scope = true,
                    .marks_unused = !stands_alone && !unit->only_declares};
    for (const char *const *name = unit->taken; *name; name++) mk_name_exactly(&p, NULL, *name);
    for (size_t i = 0; i < unit->count; i++) mk_name_exactly(&p, NULL, unit->functions[i]->text);
    mk_legalize_all(b, unit->functions, unit->count, target);
    for (size_t i = 0; i < unit->count && !b->error->status; i++) {
        const mk_node *function = unit->functions[i];
        mk_name_exactly(&p, function, function->text);
        if (!unit->only_declares) {
            print_with_callees(&p, function, unit->prefixes[i]);
            continue;
        }
        mk_print_prototype(&p, function, unit->prefixes[i]);
        mk_put(&p, ";\n");
        mk_end_scope(&p, 0);
    }
    if (!stands_alone) p.needs &= MK_NEEDS_OPENMP | MK_NEEDS_WIDE_VECTORS | MK_NEEDS_INDEPENDENCE;
    return finish(&p, out);
}

bool mk_print_source(mk_builder *b, mk_node *root, const mk_target *target, bool with_checks, mk_text *out) {
    mk_request request = {.purpose = with_checks ? MK_LOWER_CHECKED_LISTING : MK_LOWER_LISTING, .target = *target};
    mk_lowered lowered = {0};
    bool fine = mk_lower(b, root, &request, &lowered) && mk_print_lowered(b, &lowered, target, out, NULL);
    mk_lowered_free(&lowered);
    return fine;
}

bool mk_print_tree(mk_builder *b, mk_node *root, mk_text *out) {
    mk_printer p = {.b = b, .dialect = &mk_tree_dialect};
    if (root->op == MK_FUNCTION || root->op == MK_KERNEL)
        mk_print_function(&p, root, root->op == MK_KERNEL ? p.dialect->kernel : "");
    else if (mk_is_statement(root))
        mk_print_statement(&p, root);
    else
        mk_print_expression(&p, root, MK_COMMA);
    if (mk_is_statement(root) && p.out.length) mk_text_truncate(&p.out, p.out.length - 1);
    return finish(&p, out);
}
