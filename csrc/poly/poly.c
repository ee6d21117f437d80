/* A whole function's plan, from the disk cache if it is there. */
#include <dlfcn.h>
#include <isl/options.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "pass/normalize.h"
#include "pass/variables.h"
#include "poly/model.h"
#include "runtime/cache.h"

/* The body as a call, so that inlining it turns returns into jumps and changed parameters into variables. */
static mk_node *called_body(planner *p, mk_node *serial, const int *twins, mk_nodes *parameters) {
    mk_builder *b = p->b;
    uint32_t count = serial->count - 1;
    mk_nodes call = {0};
    mk_attributes attributes = {.type = serial->type, .text = serial->text};
    mk_append(b, &call, mk_function(b, MK_FUNCTION, &attributes, serial->children, count, mk_body(serial)));
    for (uint32_t i = 0; i < count; i++)
        mk_append(b, parameters, mk_symbol(b, serial->children[i]->text, serial->children[i]->type));
    for (uint32_t i = 0; i < count && !b->error->status; i++)
        mk_append(b, &call, parameters->items[twins ? (uint32_t)twins[i] : i]);
    mk_node *body = mk_build(b, MK_CALL, NULL, call.items, call.count);
    mk_free(call.items);
    if (serial->type != &mk_void) {
        const mk_type *type = mk_view_type(b->types, serial->type, 1, false, b->error);
        mk_node *result = type ? mk_symbol(b, "result", type) : NULL;
        mk_append(b, parameters, result);
        body = MK_MAKE(b, MK_ASSIGN, MK_MAKE(b, MK_INDEX, result, mk_poly_number(p, 0)), body);
    }
    return mk_normalize(b, MK_MAKE(b, MK_BLOCK, body), (mk_inlining){.traits = UINT32_MAX, .eagerly = true});
}

/* Pointer arithmetic and verbatim text may touch anything. */
static bool hides_accesses(planner *p, mk_node *body) {
    mk_nodes nodes = {0};
    bool hides = body->traits & (MK_HAS_VERBATIM | MK_TAKES_ADDRESS | MK_HAS_CALL | MK_HAS_PRAGMA);
    mk_list_nodes(body, MK_PARENTS_FIRST, &nodes, p->b->error);
    for (size_t i = 0; i < nodes.count; i++) {
        const mk_node *node = nodes.items[i];
        for (uint32_t k = 0; k < node->count; k++)
            hides |= node->children[k]->type->kind == MK_TYPE_POINTER &&
                     (node->children[k]->op != MK_SYMBOL || k || (node->op != MK_INDEX && node->op != MK_EXTENT));
    }
    mk_free(nodes.items);
    return hides;
}

static mk_node *make_plan(mk_builder *b, mk_node *serial, const int *twins, const mk_poly_options *options,
                          mk_text *explanation) {
    planner p = {b, options, serial->text, .isl = isl_ctx_alloc()};
    if (!p.isl) {
        mk_fail_memory(b->error, "not enough memory");
        return NULL;
    }
    isl_options_set_on_error(p.isl, ISL_ON_ERROR_CONTINUE);
    mk_watch_start(&p.watch, p.isl);
    mk_nodes parameters = {0};
    mk_node *body = called_body(&p, serial, twins, &parameters);
    if (body && hides_accesses(&p, body)) {
        mk_text_add(explanation, "all in order, because of pointer arithmetic, verbatim text or an OpenMP directive\n");
        mk_poly_run_serially(&p, body, NULL, NULL);
    } else if (body && (body = mk_poly_prepare(&p, body))) {
        mk_poly_host_block(&p, body);
        mk_poly_explain(&p, body, explanation);
    }
    b->location = mk_location_of(serial);
    mk_node *function = mk_function(b, MK_FUNCTION, &(mk_attributes){.text = serial->text}, parameters.items,
                                    parameters.count, mk_poly_take(&p, 0));
    mk_free(parameters.items);
    mk_free(p.out.items);
    mk_free(p.notes.items);
    mk_map_free(&p.facts);
    mk_map_free(&p.cells);
    mk_map_free(&p.checked);
    mk_arena_free(&p.arena);
    mk_watch_stop(&p.watch);
    isl_ctx_free(p.isl);
    return function;
}

/* The file that holds this code stands for its version. */
static mk_cache_key key_of(mk_node *serial, const int *twins, const mk_poly_options *options, mk_error *error) {
    static const char marker;
    Dl_info place;
    struct stat status = {0};
    if (!dladdr(&marker, &place) || stat(place.dli_fname, &status) != 0) stat("/proc/self/exe", &status);
    mk_text text = {0};
    mk_poly_write_tree(serial, &text, error);
    XXH128_hash_t tree = XXH3_128bits(text.data, text.length);
    mk_text_truncate(&text, 0);
    mk_text_format(&text, "%llx %llx %lld %lld.%ld %d %d %d %d %d %d %d", (unsigned long long)tree.high64,
                   (unsigned long long)tree.low64, (long long)status.st_size, (long long)status.st_mtim.tv_sec,
                   status.st_mtim.tv_nsec, options->dialect, options->is_cpu, options->cores, options->tile,
                   options->may_reorder, options->may_delegate, options->may_overlap);
    for (uint32_t i = 0; i + 1 < serial->count; i++) mk_text_format(&text, " %d", twins ? twins[i] : (int)i);
    if (text.failed) mk_fail_memory(error, "not enough memory");
    mk_cache_key key = mk_cache_key_of((const char *[]){"parallel", mk_text_string(&text)}, 2);
    mk_text_free(&text);
    return key;
}

bool mk_parallelize(mk_poly_plan *plan, mk_node *serial, const int *twins, const mk_poly_options *options,
                    mk_types *types, mk_error *error) {
    if (serial->traits & (MK_USES_IDS | MK_COOPERATES | MK_RUNS_ON_HOST))
        return mk_fail(error, "it must be serial code, with no work-items' ids, barriers, shared memory or launches");
    mk_builder b = {.types = types, .error = error, .location = mk_location_of(serial)};
    mk_cache_key key = key_of(serial, twins, options, error);
    mk_text text = {0}; /* the explanation, a NUL and the tree */
    mk_node *function = NULL;
    if (!error->status && (plan->was_stored = mk_cache_read(key, &text))) {
        size_t length = strlen(text.data) + 1;
        function = mk_poly_read_tree(&b, text.data + length, text.length - length);
    } else if (!error->status && (function = make_plan(&b, serial, twins, options, &text))) {
        mk_text_append(&text, "", 1);
        if (mk_poly_write_tree(function, &text, error) && mk_cache_prepare(key))
            mk_cache_write(key, text.data, text.length);
    }
    if (function && !error->status) {
        plan->function = mk_retain(function);
        plan->explanation = mk_duplicate(text.data, error);
    }
    mk_text_free(&text);
    mk_builder_release(&b);
    return !error->status;
}

mk_node *mk_poly_returning(mk_builder *b, mk_node *function, size_t count) {
    if (function->count == count + 1) return function;
    mk_node *result = function->children[count], *zero = mk_weak_integer(b, 0);
    if (function->count > count + 2 || !mk_is_scalar(result->type->element))
        return mk_fail_at(b, function,
                          "as C, '%s' can return one number, which is never nil: store the rest in an array",
                          function->text);
    mk_node *body =
        MK_MAKE(b, MK_BLOCK, MK_MAKE_WITH(b, MK_TEMPORARY, MK_DECLARES_UNSET, result, mk_weak_integer(b, 1)),
                mk_body(function), MK_MAKE(b, MK_RETURN, MK_MAKE(b, MK_INDEX, result, zero)));
    mk_attributes attributes = {.type = result->type->element, .text = function->text};
    return mk_function(b, MK_FUNCTION, &attributes, function->children, count, body);
}

void mk_poly_plan_free(mk_poly_plan *plan) {
    mk_release(plan->function);
    mk_free(plan->explanation);
    *plan = (mk_poly_plan){0};
}
