#include "host/steps.h"

#include "ast/host.h"
#include "pass/normalize.h"

typedef struct {
    mk_host_program *program;
    mk_builder b;
    mk_map known; /* symbol -> its variable; KERNEL -> what launches it */
} planner;

static void *allocate(planner *p, size_t size) {
    return mk_arena_allocate(&p->program->arena, size, p->b.error);
}

static mk_host_variable *variable_of(planner *p, const mk_node *symbol) {
    mk_fact *known = mk_map_at(&p->known, symbol, p->b.error);
    if (known && !known->pointer) known->pointer = allocate(p, sizeof(mk_host_variable));
    return known ? known->pointer : NULL;
}

static mk_kernel *kernel_of(planner *p, mk_node *tree) {
    mk_kernel *kernel = mk_map_get(&p->known, tree).pointer;
    if (kernel || !(kernel = mk_generated_kernel(p->program->context, tree, p->b.error))) return kernel;
    if (MK_PUSH(&p->program->kernels, p->b.error, kernel))
        return mk_map_set(&p->known, tree, kernel, p->b.error) ? kernel : NULL;
    kernel->destroy(kernel);
    return NULL;
}

static bool plan_launch(planner *p, mk_host_step *step) {
    size_t count = step->node->children[0]->count - 1;
    if (!(step->launch = allocate(p, sizeof *step->launch))) return false;
    *step->launch =
        (mk_host_launch){kernel_of(p, step->node->children[0]), allocate(p, count * sizeof(mk_argument)),
                         allocate(p, count * sizeof(mk_host_variable)), allocate(p, count * sizeof(mk_array))};
    return !p->b.error->status;
}

static bool plan_bytes(planner *p, mk_host_step *step, const mk_node *data) {
    char *room = allocate(p, data->type->size + data->type->alignment);
    if (!room) return false;
    room += -(uintptr_t)room & (data->type->alignment - 1);
    mk_constant_bytes(data, room);
    return (step->bytes = room);
}

static bool can_run(const mk_node *node) {
    const mk_type *operand = node->count ? node->children[0]->type : node->type;
    switch (node->op) {
    case MK_SYMBOL:
    case MK_CONSTANT:
    case MK_EXTENT:
    case MK_ASSERT:
    case MK_COMMENT:
    case MK_LAUNCH:
    case MK_TEMPORARY: return true;
    case MK_INDEX: return mk_is_reference(operand) && (mk_is_scalar(node->type) || node->type->kind == MK_TYPE_VIEW);
    case MK_DECLARE:
    case MK_ASSIGN: return mk_is_scalar(operand);
    default:
        if (mk_is_statement(node)) return node->op <= MK_LEAVE;
        bool computes = node->op == MK_CAST || node->op == MK_BITCAST || node->op == MK_SELECT ||
                        (mk_ops[node->op].rule != MK_RULE_OWN && mk_ops[node->op].rule < MK_RULE_ID);
        return computes && mk_is_scalar(node->type) && mk_is_scalar(operand);
    }
}

static bool plan(planner *p, mk_host_step *step, const mk_node *node) {
    step->node = node;
    if (node->op == MK_KERNEL) return true;
    if (node->op == MK_TABLE) return plan_bytes(p, step, node->children[0]);
    if (node->op == MK_COMPOSE && mk_is_constant_data(node)) return plan_bytes(p, step, node);
    if (node->op == MK_FOREIGN || (node->op == MK_DECLARE && node->children[0]->type->kind == MK_TYPE_FOREIGN))
        return mk_fail_at(&p->b, node, "'%s' calls a driver, so it can only be exported", p->program->function->text);
    if (!can_run(node))
        return mk_fail_at(&p->b, node,
                          "'%s' runs on the host, which computes only with scalars: put this '%s' in a kernel",
                          p->program->function->text, mk_ops[node->op].name);
    if (node->op == MK_SYMBOL) return (step->variable = variable_of(p, node));
    if (node->op == MK_LAUNCH && !plan_launch(p, step)) return false;
    if (!(step->children = allocate(p, node->count * sizeof *step))) return false;
    for (uint32_t i = 0; i < node->count; i++)
        if (!plan(p, &step->children[i], node->children[i])) return false;
    return true;
}

bool mk_host_program_make(mk_host_program *program, mk_context *context, mk_node *function, mk_error *error) {
    planner p = {program, {.types = &context->types, .error = error, .location = mk_location_of(function)}, {0}};
    program->context = mk_context_retain(context);
    program->function = mk_retain(function);
    if (function->type != &mk_void && !mk_is_scalar(function->type))
        mk_fail(error, "'%s' runs on the host, so it returns a scalar or nothing", function->text);
    program->body = mk_retain(mk_normalize(&p.b, mk_body(function), (mk_inlining){.eagerly = true}));
    program->parameters = allocate(&p, function->count * sizeof(mk_host_variable *));
    for (uint32_t i = 0; i + 1 < function->count && !error->status; i++)
        program->parameters[i] = variable_of(&p, function->children[i]);
    if (!error->status) plan(&p, &program->root, program->body);
    mk_map_free(&p.known);
    mk_builder_release(&p.b);
    return !error->status;
}

void mk_host_program_free(mk_host_program *program) {
    for (size_t i = 0; i < program->kernels.count; i++) program->kernels.items[i]->destroy(program->kernels.items[i]);
    mk_free(program->kernels.items);
    mk_arena_free(&program->arena);
    mk_release(program->body);
    mk_release(program->function);
    mk_context_release(program->context);
}
