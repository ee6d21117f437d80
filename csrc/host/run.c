/* Walks a host function's steps. After a failure an expression gives 0 and touches nothing, and its statement stops. */
#include "host/run.h"

#include "ast/host.h"
#include "host/aside.h"
#include "host/steps.h"

#define LARGEST_SPACE ((int64_t)1 << 60)

typedef struct {
    mk_kernel kernel;
    mk_host_program program;
    mk_scalar result;
    mk_queue *queue;
    mk_error *error;
    const mk_node *label; /* that is being left */
    mk_host_delegate delegate;
    bool has_acted, has_waited;
} host;

typedef enum { GOES_ON, BREAKS, CONTINUES, LEAVES, STOPS } flow;

static mk_scalar evaluate(host *h, const mk_host_step *step);
static flow execute(host *h, const mk_host_step *step);

MK_COLD static bool blame(host *h, const mk_node *node) {
    return node->file && mk_error_prefix(h->error, "%s:%d: ", node->file, node->line);
}

MK_COLD static void fault(host *h, const mk_node *node, const char *message) {
    if (!h->error->status && !mk_fail(h->error, "%s", message)) blame(h, node);
}

/* A parameter, a temporary, or a row or element of one, which then lies in `part`. NULL after a failure. */
static const mk_array *find_array(host *h, const mk_host_step *step, mk_array *part) {
    if (step->node->op == MK_SYMBOL) return &step->variable->array;
    const mk_array *whole = find_array(h, step->children, part);
    int64_t origin = step->node->integer, index = evaluate(h, &step->children[1]).integer;
    if (!whole || h->error->status) return NULL;
    if (index < origin || index - origin >= whole->shape[0]) {
        mk_fail(h->error, "index %lld is out of range for '%s' (extent %lld, counted from %d)", (long long)index,
                mk_place_root((mk_node *)step->node)->text, (long long)whole->shape[0], (int)origin);
        blame(h, step->node);
        return NULL;
    }
    *part = *whole;
    mk_array_select(part, 0, index - origin);
    return part;
}

static mk_scalar read_array(host *h, const mk_host_step *step) {
    const mk_node *node = step->node;
    mk_array part;
    mk_scalar value = {0};
    const mk_array *array = find_array(h, node->op == MK_EXTENT ? step->children : step, &part);
    if (!array) return value;
    if (node->op == MK_EXTENT) return (mk_scalar){.integer = array->shape[node->integer]};
    h->has_waited = true;
    return mk_array_get(array, array->offset, &value, h->error) ? mk_scalar_load(&value, node->type) : (mk_scalar){0};
}

static mk_scalar operate(host *h, const mk_host_step *step) {
    const mk_node *node = step->node;
    mk_scalar operands[3] = {0};
    for (uint32_t i = 0; i < node->count; i++) operands[i] = evaluate(h, &step->children[i]);
    if (node->op < MK_FLOOR_DIV || node->op > MK_REM || !mk_is_integer(node->type) || operands[1].integer)
        return mk_scalar_operation(node, operands);
    if (!(node->integer & MK_DIVISION_UNCHECKED))
        fault(h, node,
              node->op == MK_MOD || node->op == MK_REM ? "integer modulo by zero" : "integer division by zero");
    return (mk_scalar){0};
}

static mk_scalar evaluate(host *h, const mk_host_step *step) {
    const mk_node *node = step->node;
    const mk_host_step *children = step->children;
    mk_scalar value;
    switch (node->op) {
    case MK_CONSTANT: return (mk_scalar){.integer = node->integer};
    case MK_SYMBOL: return step->variable->scalar;
    case MK_CAST: return mk_scalar_cast(evaluate(h, children), children->node->type, node->type);
    case MK_BITCAST:
        mk_scalar_store(evaluate(h, children), children->node->type, &value);
        return mk_scalar_load(&value, node->type);
    case MK_SELECT: return evaluate(h, &children[evaluate(h, children).integer ? 1 : 2]);
    case MK_AND:
    case MK_OR:
        value = evaluate(h, children);
        return value.integer == (node->op == MK_OR) ? value : evaluate(h, &children[1]);
    case MK_INDEX:
    case MK_EXTENT: return read_array(h, step);
    default: return operate(h, step);
    }
}

static void assign(host *h, const mk_host_step *place, const mk_host_step *source) {
    if (place->node->op == MK_SYMBOL) {
        place->variable->scalar = evaluate(h, source);
        return;
    }
    mk_array part;
    mk_scalar bytes;
    const mk_array *element = find_array(h, place, &part);
    mk_scalar_store(evaluate(h, source), place->node->type, &bytes);
    if (element && !h->error->status) h->has_acted |= mk_array_set(element, element->offset, &bytes, h->error);
}

static bool read_space(host *h, const mk_host_step *step, mk_space *space) {
    static const char *const names[] = {"global_size", "local_size", "offset"};
    *space = (mk_space){mk_launch_rank(step->node), {1, 1, 1}, {1, 1, 1}, {0}, step->node->integer & MK_LAUNCH_ROUNDS};
    int64_t *const lists[] = {space->global_size, space->local_size, space->offset};
    const mk_host_step *size = step->children + 1;
    for (size_t part = 0; part < MK_COUNT(lists); part++)
        for (int i = 0; i < space->rank; i++)
            if ((uint64_t)(lists[part][i] = evaluate(h, size++).integer) > LARGEST_SPACE)
                return mk_fail(h->error, "%s must be a whole number from 0 to 2^60, got %lld", names[part],
                               (long long)lists[part][i]);
    mk_wide items = 1;
    for (int i = 0; i < space->rank && !mk_space_is_empty(space); i++)
        if ((items *= space->global_size[i]) > LARGEST_SPACE)
            return mk_fail(h->error, "a launch may have 2^60 work-items at most");
    return !h->error->status;
}

static bool read_argument(host *h, const mk_host_step *step, const mk_parameter *parameter, mk_host_variable *room,
                          mk_argument *argument) {
    const mk_type *type = parameter->type;
    if (mk_is_scalar(type)) {
        mk_scalar_store(evaluate(h, step), type, &room->scalar);
        argument->value = &room->scalar;
    } else if (!mk_is_reference(type)) {
        argument->value = step->node->op == MK_SYMBOL ? step->variable->bytes : step->bytes;
    } else if (!mk_takes_array(parameter)) {
        int64_t count = evaluate(h, step).integer;
        if ((uint64_t)count > INT32_MAX)
            return mk_fail(h->error, "no device has local memory for %lld elements", (long long)count);
        argument->local_bytes = (size_t)count * type->element->size;
    } else if ((argument->array = find_array(h, step, &room->array)) && type->kind == MK_TYPE_POINTER &&
               !mk_array_is_contiguous(argument->array)) {
        return mk_fail(h->error, "parameter '%s' takes a contiguous array, and this view is strided", parameter->name);
    }
    return !h->error->status;
}

/* NULL where there is no C compiler, and while recording. */
static mk_queue *hosts_queue(host *h) {
    mk_error error = {0};
    mk_queue *queue =
        h->program.context->capture ? NULL : mk_context_queue(h->program.context, mk_device_find("c", &error), &error);
    mk_error_clear(&error);
    return queue;
}

static bool submit(host *h, const mk_host_step *step, const mk_space *space) {
    const mk_host_launch *launch = step->launch;
    if (step->node->integer & MK_LAUNCH_DELEGATES)
        return h->delegate.run(h->delegate.data, launch->arguments, h->error);
    mk_queue *aside = step->node->integer & MK_LAUNCH_PREFERS_HOST ? hosts_queue(h) : NULL;
    h->has_waited |= aside != NULL;
    return aside ? mk_launch_aside(launch->kernel, aside, space, launch->arguments, launch->copies, h->error)
                 : launch->kernel->launch(launch->kernel, h->queue, space, launch->arguments, h->error);
}

static void launch_kernel(host *h, const mk_host_step *step) {
    const mk_host_launch *launch = step->launch;
    mk_kernel *kernel = launch->kernel;
    const mk_host_step *arguments = step->children + (mk_launch_arguments(step->node) - step->node->children);
    mk_space space;
    bool is_ready = read_space(h, step, &space);
    for (size_t i = 0; i < kernel->parameter_count && is_ready; i++)
        is_ready = read_argument(h, &arguments[i], &kernel->parameters[i], &launch->values[i], &launch->arguments[i]);
    if (is_ready && submit(h, step, &space))
        h->has_acted = true;
    else if (!mk_error_prefix(h->error, "kernel '%s': ", kernel->name))
        blame(h, step->node);
}

static bool make_temporary(host *h, const mk_host_step *step) {
    const mk_node *symbol = step->node->children[0];
    const mk_host_step *table = &step->children[step->node->count - 1];
    mk_array *array = &step->children->variable->array;
    int64_t shape[MK_MAX_RANK];
    int rank = (int)symbol->type->length;
    for (int i = 0; i < rank; i++)
        if ((shape[i] = evaluate(h, &step->children[i + 1]).integer) < 0)
            return mk_fail(h->error, "'%s' cannot have an extent of %lld", symbol->text, (long long)shape[i]);
    if (h->error->status || !mk_array_new(array, h->queue, symbol->type->element, rank, shape, h->error)) return false;
    size_t size = (size_t)mk_array_count(array) * array->type->size;
    if (table->node->op == MK_TABLE) return mk_storage_write(array->storage, 0, size, table->bytes, h->error);
    return step->node->integer == MK_DECLARES_UNSET || mk_storage_fill(array->storage, 0, size, "", 1, h->error);
}

static flow execute_block(host *h, const mk_host_step *block) {
    flow outcome = GOES_ON;
    for (uint32_t i = 0; i < block->node->count && outcome == GOES_ON; i++) outcome = execute(h, &block->children[i]);
    for (uint32_t i = 0; i < block->node->count; i++)
        if (block->node->children[i]->op == MK_TEMPORARY) mk_array_close(&block->children[i].children->variable->array);
    return outcome;
}

static bool goes_round(flow outcome) {
    return outcome == GOES_ON || outcome == CONTINUES;
}

static flow execute_loop(host *h, const mk_host_step *loop) {
    const mk_host_step *parts = loop->children;
    bool is_for = loop->node->op == MK_FOR;
    flow outcome = execute_block(h, parts); /* the start, or the first round */
    while (goes_round(outcome) && evaluate(h, &parts[1]).integer && !h->error->status)
        if (goes_round(outcome = execute_block(h, is_for ? &parts[3] : parts)) && is_for)
            outcome = execute_block(h, &parts[2]);
    return outcome < LEAVES ? GOES_ON : outcome;
}

static flow execute_range(host *h, const mk_host_step *loop) {
    mk_wide bounds[3];
    for (int i = 0; i < 3; i++)
        bounds[i] = mk_scalar_widen(evaluate(h, &loop->children[i + 1]), loop->node->children[0]->type);
    mk_wide step = bounds[2], end = bounds[1] + (loop->node->integer & MK_LOOP_INCLUSIVE ? (step > 0 ? 1 : -1) : 0);
    if (!step) fault(h, loop->node, "'for' step is zero");
    flow outcome = h->error->status ? STOPS : GOES_ON;
    for (mk_wide counter = bounds[0]; goes_round(outcome) && (step > 0 ? counter < end : counter > end);
         counter += step) {
        loop->children->variable->scalar.integer = (int64_t)(uint64_t)counter;
        outcome = execute_block(h, &loop->children[4]);
    }
    return outcome < LEAVES ? GOES_ON : outcome;
}

static flow execute(host *h, const mk_host_step *step) {
    const mk_node *node = step->node;
    const mk_host_step *children = step->children;
    flow outcome = GOES_ON;
    bool holds;
    switch (node->op) {
    case MK_BLOCK: return execute_block(h, step);
    case MK_DECLARE: children->variable->scalar = node->count > 1 ? evaluate(h, &children[1]) : (mk_scalar){0}; break;
    case MK_ASSIGN: assign(h, children, &children[1]); break;
    case MK_IF:
        holds = evaluate(h, children).integer;
        return h->error->status ? STOPS : execute_block(h, &children[holds ? 1 : 2]);
    case MK_FOR:
    case MK_DO: outcome = execute_loop(h, step); break;
    case MK_RANGE: return execute_range(h, step);
    case MK_BREAK: return BREAKS;
    case MK_CONTINUE: return CONTINUES;
    case MK_RETURN:
        if (node->count) mk_scalar_store(evaluate(h, children), children->node->type, &h->result);
        return STOPS;
    case MK_LABELED:
        outcome = execute_block(h, &children[1]);
        return outcome == LEAVES && h->label == node->children[0] ? GOES_ON : outcome;
    case MK_LEAVE: h->label = node->children[0]; return LEAVES;
    case MK_ASSERT:
        if (!evaluate(h, children).integer) fault(h, node, node->text);
        break;
    case MK_COMMENT: break;
    case MK_LAUNCH: launch_kernel(h, step); break;
    case MK_TEMPORARY:
        if (!make_temporary(h, step)) blame(h, node);
        break;
    default: evaluate(h, step);
    }
    return h->error->status ? STOPS : outcome;
}

static bool run(mk_kernel *kernel, mk_queue *queue, const mk_space *space, const mk_argument *arguments,
                mk_error *error) {
    (void)space;
    host *h = (host *)kernel;
    for (size_t i = 0; i < kernel->parameter_count; i++) {
        const mk_type *type = kernel->parameters[i].type;
        mk_host_variable *variable = h->program.parameters[i];
        if (mk_is_scalar(type))
            variable->scalar = mk_scalar_load(arguments[i].value, type);
        else if (mk_is_reference(type))
            variable->array = *arguments[i].array;
        else
            variable->bytes = arguments[i].value;
        if (type->kind == MK_TYPE_POINTER)
            mk_array_reshape(&variable->array, 1, &(int64_t){mk_array_count(&variable->array)});
    }
    h->queue = queue;
    h->error = error;
    h->has_acted = h->has_waited = false;
    execute_block(h, &h->program.root);
    /* A second attempt would repeat what is already done. */
    if (error->status == MK_OUT_OF_MEMORY && h->has_acted) error->status = MK_FAILED;
    return !error->status;
}

static void destroy(mk_kernel *kernel) {
    mk_host_program_free(&((host *)kernel)->program);
    mk_free(kernel);
}

mk_kernel *mk_host_function(mk_context *context, mk_node *function, mk_error *error) {
    host *h = function ? mk_allocate(sizeof *h, error) : NULL;
    if (!h) return NULL;
    size_t count = function->count - 1;
    mk_parameter *parameters = mk_host_program_make(&h->program, context, function, error)
                                   ? mk_arena_allocate(&h->program.arena, count * sizeof *parameters, error)
                                   : NULL;
    h->kernel = (mk_kernel){
        .name = function->text, .parameters = parameters, .parameter_count = count, .launch = run, .destroy = destroy};
    for (size_t i = 0; i < count && parameters; i++) {
        const mk_type *type = function->children[i]->type;
        parameters[i] = (mk_parameter){.name = function->children[i]->text,
                                       .type = type,
                                       .is_read = true,
                                       .is_written = !type->qualifiers.is_const};
        if (mk_is_reference(type) && !mk_takes_array(&parameters[i]))
            mk_fail(error, "'%s' runs on the host, which has no local memory", function->text);
    }
    if (!error->status) return &h->kernel;
    destroy(&h->kernel);
    return NULL;
}

void mk_host_delegate_to(mk_kernel *function, mk_host_delegate delegate) {
    ((host *)function)->delegate = delegate;
}

bool mk_host_has_waited(const mk_kernel *function) {
    return ((const host *)function)->has_waited;
}

const void *mk_host_result(const mk_kernel *function, const mk_type **type) {
    const host *h = (const host *)function;
    *type = h->program.function->type;
    return &h->result;
}
