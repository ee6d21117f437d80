/* mk.map and mk.reduce: a Lua function inside an expression. It is lifted as a kernel is, and what it reads from
 * outside becomes further operands, so that is read now and kept safe from later writes. */
#include <assert.h>

#include "bind/expression.h"
#include "bind/record.h"
#include "bind/value.h"
#include "fuse/reduction.h"

enum { FUNCTION = 1, MOST_ARGUMENTS = 48 };

/* A built-in, such as math.max, has no bytecode, so it is called from a function that has. */
static void check_function(lua_State *L, mk_state *state, const char *name) {
    if (!lua_isfunction(L, FUNCTION))
        mk_raise_format(L, "mk.%s takes a function first, got %s", name, mk_describe(L, FUNCTION));
    if (mk_bytecode_hash(&(mk_lift_source){L, state, .function = FUNCTION}, FUNCTION)) return;
    static const char caller[] = "local fn = ... return function(...) return fn(...) end";
    if (luaL_loadbuffer(L, caller, sizeof caller - 1, "=built-in") != LUA_OK) lua_error(L);
    lua_pushvalue(L, FUNCTION);
    lua_call(L, 1, 1);
    lua_replace(L, FUNCTION);
}

static mk_specialisation *specialise(mk_lift_source *source, mk_lift_request request) {
    lua_State *L = source->L;
    lua_pushvalue(L, FUNCTION);
    source->function = lua_gettop(L);
    source->takes_elements = true;
    request.argument_count = source->argument_count;
    request.describe = mk_describe_input;
    request.data = source;
    mk_name_luassert(L, source->state);
    mk_push_family(source, request.name, false);
    mk_specialisation *s = mk_specialise(&request, source->function + 1, NULL);
    if (s->lifted.tree->traits & (MK_USES_IDS | MK_COOPERATES | MK_COMMUNICATES))
        mk_raise_format(
            L, "%s: the function sees only its elements: work-items, shared memory and print belong in mk.kernel",
            request.name);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    return s;
}

typedef MK_LIST(mk_expression *) operand_list;

static void release_all(operand_list *operands) {
    for (size_t i = 0; i < operands->count; i++) mk_expression_release(operands->items[i]);
    mk_free(operands->items);
}

/* One for each of the lifted function's parameters. */
static bool list_operands(const mk_lift_source *source, mk_specialisation *s, mk_queue *queue, operand_list *operands) {
    mk_error *error = &source->state->error;
    bool ok = mk_fill_specialisation(source, s, queue);
    for (size_t i = 0; ok && i < s->lifted.parameters.count; i++) {
        const mk_lifted_parameter *parameter = &s->lifted.parameters.items[i];
        const mk_input *input = parameter->input;
        mk_expression *e =
            input && input->found.kind == MK_FOUND_ELEMENT
                ? mk_expression_in(source->state, lua_touserdata(source->L, s->readings[input->index].index))
            : parameter->type->kind == MK_TYPE_VIEW
                ? mk_expression_whole(s->arguments[i].array, error)
                : mk_expression_scalar(queue, parameter->type, s->arguments[i].value, error);
        if (!(ok = e && MK_PUSH(operands, error, e))) mk_expression_release(e);
    }
    return ok;
}

int mk_map_function(lua_State *L) {
    mk_state *state = mk_state_of(L);
    int top = lua_gettop(L);
    if (top > MOST_ARGUMENTS) return mk_raise_format(L, "mk.map takes %d operands at most", MOST_ARGUMENTS - 1);
    check_function(L, state, "map");
    mk_call call;
    mk_find_call(L, state, &call);
    mk_queue *queue = NULL;
    const mk_type *floats = NULL; /* what a result that is a bare Lua float becomes */
    uint64_t temporaries = 0;
    for (int i = 2; i <= top; i++) {
        if (!mk_test_array_object(L, state, i)) continue;
        mk_array_object *object = mk_check_array_object(L, state, i);
        const mk_type *type = mk_outline_of(object)->type, *real = type->element ? type->element : type;
        if (real->kind == MK_TYPE_FLOAT && (!floats || real->size > floats->size)) floats = real;
        queue = mk_queue_of(object);
        temporaries |= (uint64_t)mk_prepare_operand(L, state, &call, object) << (i - 1);
    }
    if (!queue) return mk_raise_format(L, "mk.map takes at least one array after the function");
    bool is_recorded = mk_is_recording(state), has_scalar = is_recorded && mk_has_changing_argument(L, state, 2, false);
    if (is_recorded) mk_push_mapped_arguments(L, state, 2, top);
    mk_lift_source source = {L, state, .first_argument = 2, .argument_count = top - 1, .renews_scalars = true};
    mk_specialisation *s = specialise(&source, (mk_lift_request){"map", .result = floats ? floats : &mk_float64});
    unsigned use = s->uses;
    mk_make_room(L, state, &call, queue, temporaries);
    operand_list operands = {0};
    if (s->uses != use) mk_fail(&state->error, "map: a finaliser mapped the same function meanwhile");
    mk_expression *e = !state->error.status && list_operands(&source, s, queue, &operands)
                           ? mk_expression_call(s->lifted.tree, operands.items, operands.count, &state->error)
                           : NULL;
    release_all(&operands);
    mk_return_expression(L, state, &call, e, temporaries);
    if (is_recorded && (has_scalar || mk_reads_outside_numbers(s)))
        mk_record_mapped(L, state, e, top + 1, source.function + 2);
    return 1;
}

/* As in a kernel, an integer has 64 bits. */
static const mk_type *folded_type(lua_State *L, int initial, mk_expression *x) {
    const mk_type *type = x->array.type;
    mk_operand operands[2] = {{.expression = x}};
    if (type->kind <= MK_TYPE_COMPLEX && mk_read_weak_operand(L, initial, type->kind == MK_TYPE_COMPLEX, &operands[1]))
        type = mk_common_type(operands, 2);
    return mk_is_integer(type) ? &mk_int64 : type;
}

int mk_fold_function(lua_State *L) {
    enum { INITIAL = 2, ARRAY, DIMENSIONS, OPTIONS, ELEMENTS };
    mk_state *state = mk_state_of(L);
    lua_settop(L, OPTIONS);
    check_function(L, state, "reduce");
    if (lua_isnil(L, ARRAY)) return mk_raise_format(L, "mk.reduce takes a function, an initial value and an array");
    mk_array_object *object = mk_check_array_object(L, state, ARRAY);
    mk_queue *queue = mk_queue_of(object);
    mk_array outline = *mk_outline_of(object);
    mk_reduction_request request = mk_check_reduction(L, DIMENSIONS, &outline);
    const mk_type *type = folded_type(L, INITIAL, &(mk_expression){.array = outline});
    char initial[MK_LARGEST_SCALAR];
    if (type->size > sizeof initial)
        return mk_raise_format(L, "reduce: an element may take %zu bytes at most, and %s takes %zu", sizeof initial,
                               type->name, type->size);
    if (!mk_value_from_lua(L, state, INITIAL, type, initial)) {
        mk_error_prefix(&state->error, "reduce: the initial value: ");
        return mk_raise(L);
    }
    mk_call call;
    mk_find_call(L, state, &call);
    uint64_t temporaries = (uint64_t)mk_prepare_operand(L, state, &call, object) << (ARRAY - 1);

    /* The function is lifted for two elements of the folded type, which a closed array can stand for. */
    mk_push_closed_array(L, state)->type = type;
    lua_pushvalue(L, ELEMENTS);
    bool is_recorded = mk_is_recording(state) && !request.gives_value;
    if (is_recorded) mk_push_mapped_arguments(L, state, ELEMENTS, ELEMENTS + 1);
    mk_lift_source source = {L, state, .first_argument = ELEMENTS, .argument_count = 2, .renews_scalars = true};
    mk_specialisation *s = specialise(&source, (mk_lift_request){"reduce", .result = type, .converts_result = true});
    unsigned use = s->uses;
    mk_make_room_for_reduction(L, state, &call, request, queue, temporaries);
    s->readings[1].index = s->readings[2].index = ARRAY;
    operand_list operands = {0};
    mk_expression *e = NULL;
    if (s->uses != use) mk_fail(&state->error, "reduce: a finaliser reduced with the same function meanwhile");
    if (!state->error.status && list_operands(&source, s, queue, &operands)) {
        assert(operands.count >= 2);
        mk_expression_release(operands.items[1]);
        if ((operands.items[1] = mk_expression_scalar(queue, type, initial, &state->error)))
            e = mk_fold_with(s->lifted.tree, operands.items, request.dimensions, &state->error);
    }
    release_all(&operands);
    mk_return_reduction(L, state, &call, request, e, temporaries);
    if (is_recorded && mk_reads_outside_numbers(s)) mk_record_mapped(L, state, e, ELEMENTS + 2, source.function + 2);
    return 1;
}
