/* The order of the passes. */
#include "pass/lowering.h"
#include "pass/regions.h"
#include "pass/uniform.h"

static const mk_inlining all_calls = {.traits = MK_USES_IDS | MK_COOPERATES, .eagerly = true};

bool mk_loops_over_items(const mk_node *kernel, const mk_target *target) {
    /* Verbatim text may ask an OpenCL driver for ids. */
    return kernel->op == MK_KERNEL && target->is_cpu &&
           (target->dialect == MK_DIALECT_C || !(kernel->traits & MK_HAS_VERBATIM));
}

bool mk_check_kernel(mk_builder *b, mk_node *kernel) {
    mk_map facts = {0};
    bool fine =
        !(kernel->traits & MK_HAS_BARRIER) || mk_find_uniform(b, mk_normalize(b, mk_body(kernel), all_calls), &facts);
    mk_map_free(&facts);
    return fine;
}

bool mk_survey_parameters(mk_builder *b, mk_node *kernel, mk_map *facts, mk_cover *covers) {
    mk_node *body = mk_normalize(b, mk_body(kernel), all_calls);
    return body && mk_survey_memory(body, facts, b->error) &&
           (!covers || mk_survey_cover(kernel, body, covers, b->error));
}

static int highest_dimension(const mk_node *node) {
    if (!(node->traits & MK_USES_IDS)) return 0;
    int highest = node->count ? 0 : node->op <= MK_LOCAL_SIZE ? (int)node->integer : 2;
    for (uint32_t i = 0; i < node->count; i++) {
        int own = highest_dimension(node->children[i]);
        highest = MK_MAX(highest, own);
    }
    return highest;
}

static size_t private_bytes(const mk_node *statement) {
    if (statement->op == MK_DECLARE) {
        const mk_node *symbol = statement->children[0];
        return symbol->space == MK_SPACE_PRIVATE && !mk_is_scalar(symbol->type) ? symbol->type->size : 0;
    }
    size_t bytes = 0;
    for (uint32_t i = 0; i < statement->count && mk_is_statement(statement); i++)
        bytes += private_bytes(statement->children[i]);
    return bytes;
}

/* Work-items that share a thread cannot share a parameter that they change. */
static mk_node *copy_changed_parameters(mk_lowering *l, mk_node *body) {
    mk_builder *b = l->b;
    mk_map facts = {0}, copies = {0};
    mk_nodes statements = {0};
    if (body) mk_survey_variables(body, &facts, b->error);
    for (uint32_t i = 0; i + 1 < l->root->count; i++) {
        mk_node *parameter = l->root->children[i];
        if (!(mk_map_get(&facts, parameter).number & MK_CHANGES)) continue;
        mk_node *copy = mk_symbol(b, parameter->text, parameter->type);
        mk_append(b, &statements, MK_MAKE(b, MK_DECLARE, copy, parameter));
        mk_map_set(&copies, parameter, copy, b->error);
    }
    if (copies.count && mk_append_children(b, &statements, mk_substitute(b, body, &copies)))
        body = mk_take_block(b, &statements, 0);
    mk_map_free(&facts);
    mk_map_free(&copies);
    mk_free(statements.items);
    return body;
}

static mk_node *first_form(mk_lowering *l, bool loops_over_items) {
    mk_inlining inlining = all_calls;
    if (l->request->purpose == MK_LOWER_LISTING)
        inlining = (mk_inlining){.traits = MK_DECLARES_LOCAL_MEMORY | MK_USES_SUB_GROUPS | MK_USES_EXTENTS |
                                           (loops_over_items ? MK_USES_IDS | MK_HAS_BARRIER : 0)};
    mk_node *body = mk_normalize(l->b, mk_body(l->root), inlining);
    if (body && mk_is_listing(l)) {
        /* Functions that stay functions may ask for any dimension. */
        bool is_open = body->traits & MK_EXCHANGES_LANES || (body->traits & MK_HAS_CALL && !loops_over_items);
        l->variant = (mk_variant){.rank = (uint8_t)(is_open ? 3 : highest_dimension(body) + 1),
                                  .is_masked = loops_over_items && !(body->traits & MK_COOPERATES)};
    }
    return mk_guard_body(l, mk_lower_sub_group_ids(l, body));
}

static bool has_groups(const mk_lowering *l) {
    return !mk_is_listing(l) || l->root->traits & (MK_COOPERATES | MK_KNOWS_ITS_GROUP);
}

static mk_node *for_the_device(mk_lowering *l, mk_node *body, bool loops_over_items, mk_node *const groups[3]) {
    mk_builder *b = l->b;
    if (body->traits & MK_HAS_FAULT) body = mk_watch_for_faults(l, body);
    body = mk_lower_exchanges(l, body);
    if (loops_over_items) body = copy_changed_parameters(l, mk_relax_local_atomics(l, body));
    if (body && body->traits & (MK_HAS_SEQUENCE | MK_HAS_FAULT)) body = mk_normalize(b, body, (mk_inlining){0});
    if (!body) return NULL;

    /* A warp's lanes cannot wait at a barrier for one that is in a shuffle; there, those that have left are not
     * counted. */
    bool may_just_return = l->request->target.has_warps && l->root->traits & MK_EXCHANGES_LANES;
    bool has_barriers = body->traits & MK_HAS_BARRIER,
         cuts = has_barriers && (loops_over_items || (body->traits & MK_HAS_FAULT && !may_just_return));
    mk_map varying = {0};
    if (loops_over_items) body = mk_place_local_memory(l, body);
    if (cuts || (has_barriers && l->root->traits & MK_EXCHANGES_LANES && !l->request->target.has_warps))
        mk_find_uniform(b, body, &varying);
    if (cuts)
        body = mk_cut_regions(b, body, &varying);
    else if (loops_over_items)
        body = mk_single_region(b, body);
    if (loops_over_items) body = mk_vectorize_loops(l, body);
    body = mk_lower_faults(l, body, cuts || loops_over_items);
    if (!loops_over_items)
        body = mk_lower_ids(l, mk_place_local_memory(l, body));
    else if (has_groups(l))
        body = mk_loop_over_items(l, body, cuts ? &varying : NULL, groups);
    else
        body = mk_loop_over_space(l, body);
    mk_map_free(&varying);
    return body;
}

/* LLVM loads constants under a mask, and while that is empty their page is never mapped. Each such load then takes the
 * processor a hundred cycles. */
static mk_node *touch_constants(mk_builder *b) {
    mk_attributes read = {.type = &mk_void, .text = "(void)*(volatile __constant char *)\"map this page\";\x1e\x1e"};
    return mk_build(b, MK_VERBATIM, &read, NULL, 0);
}

static mk_node *finish(mk_lowering *l, mk_node *body, bool loops_over_items) {
    static const char *const names[] = {"group0", "group1", "group2"};
    mk_builder *b = l->b;
    bool is_c = l->request->target.dialect == MK_DIALECT_C;
    mk_node *groups[3] = {0};
    for (int i = 0; i < mk_rank(l) && loops_over_items; i++) {
        groups[i] = is_c ? mk_symbol(b, names[i], &mk_int64) : mk_leaf(b, MK_GROUP_ID, i);
        if (is_c) mk_hidden_value(l, MK_SLOT_GLOBAL_SIZE, 0, i, &mk_int64);
    }
    l->result->private_memory = private_bytes(body);
    l->result->runs_whole_groups = loops_over_items;
    /* The driver's groups have one work-item, so this never returns. But no loop after it looks uniform. */
    if (loops_over_items && l->request->target.adds_barriers)
        mk_append(b, &l->prologue, mk_when(b, mk_leaf(b, MK_LOCAL_ID, 0), mk_leaf(b, MK_RETURN, 0)));
    body = for_the_device(l, body, loops_over_items, groups);

    mk_nodes parameters = {0};
    mk_make_signature(l, body, &parameters);
    if (loops_over_items && !is_c && !mk_is_listing(l)) mk_append(b, &l->prologue, touch_constants(b));
    if (l->prologue.count && mk_append_children(b, &l->prologue, body)) body = mk_take_block(b, &l->prologue, 0);
    mk_attributes attributes = {.text = l->root->text,
                                .type = l->root->type,
                                .integer = MK_FUNCTION_LOWERED | (l->root->integer & MK_KERNEL_UNCONTRACTED)};
    b->location = mk_location_of(l->root);
    mk_node *function = loops_over_items && is_c && has_groups(l)
                            ? mk_loop_over_groups(l, &attributes, &parameters, body, groups)
                            : mk_function(b, l->root->op, &attributes, parameters.items, parameters.count, body);
    mk_free(parameters.items);
    return function;
}

bool mk_lower(mk_builder *b, mk_node *root, const mk_request *request, mk_lowered *lowered) {
    mk_lowering l = {.b = b, .root = root, .request = request, .variant = request->variant, .result = lowered};
    uint32_t needs_kernel = MK_DECLARES_LOCAL_MEMORY | MK_USES_SUB_GROUPS |
                            (request->target.dialect == MK_DIALECT_C ? MK_USES_IDS | MK_HAS_BARRIER : 0);
    if (root->op == MK_FUNCTION && root->traits & needs_kernel)
        return mk_fail(b->error, "'%s' works with its group, so it is printed only as part of a kernel", root->text);
    for (uint32_t i = 0; i + 1 < root->count; i++)
        if (mk_is_reference(root->children[i]->type))
            mk_map_set_number(&l.arguments, root->children[i], i + 1, b->error);
    bool loops_over_items = mk_loops_over_items(root, &request->target);
    mk_location outer = b->location;
    mk_node *body = first_form(&l, loops_over_items);
    if (body && request->purpose == MK_LOWER_SURVEY)
        mk_proof_seal(request->proof, b->error);
    else if (body)
        lowered->function = finish(&l, body, loops_over_items);
    b->location = outer;
    mk_map_free(&l.arguments);
    mk_words_free(&l.hidden_by_slot);
    mk_free(l.hidden.items);
    mk_free(l.prologue.items);
    return !b->error->status;
}

void mk_lowered_free(mk_lowered *lowered) {
    mk_free(lowered->slots.items);
    mk_free(lowered->sites.items);
    mk_map_free(&lowered->restricted);
    *lowered = (mk_lowered){0};
}
