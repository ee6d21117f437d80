/* What a launch of a lifted function does to get its parameters (lift_launch.c), as a host function. */
#include <string.h>

#include "ast/fold.h"
#include "ast/host.h"
#include "bind/export.h"
#include "bind/node.h"
#include "bind/value.h"

enum { MOST_HELD_BYTES = 1 << 16 };

typedef struct {
    const mk_lift_source *source;
    const mk_lifted *lifted;
    const mk_reading *readings;
    mk_builder *b;
    mk_map values; /* input or formula -> its node */
    mk_nodes parameters, statements;
} wrapper;

static mk_node *constant_from(mk_builder *b, const mk_type *type, const char *bytes) {
    if (!type) return NULL;
    if (mk_is_scalar(type))
        return mk_build(b, MK_CONSTANT, &(mk_attributes){.type = type, .integer = mk_scalar_load(bytes, type).integer},
                        NULL, 0);
    mk_nodes parts = {0};
    for (size_t i = 0; i < mk_part_count(type); i++)
        mk_append(b, &parts, constant_from(b, mk_part(type, i).type, bytes + mk_part(type, i).offset));
    mk_node *whole = mk_compose(b, type, parts.items, parts.count);
    mk_free(parts.items);
    return whole;
}

/* A temporary that starts with these bytes, unless they are NULL. */
static mk_node *hold(wrapper *w, const char *name, const mk_type *element, int rank, const int64_t *shape,
                     const void *bytes) {
    mk_builder *b = w->b;
    const mk_type *type = mk_view_type(b->types, element, (size_t)rank, false, b->error);
    mk_node *children[MK_MAX_RANK + 2] = {type ? mk_symbol(b, name, type) : NULL};
    size_t count = 1, elements = 1;
    for (int i = 0; i < rank; i++) {
        children[count++] = mk_weak_integer(b, shape[i]);
        elements *= (size_t)shape[i];
    }
    if (bytes && elements) {
        mk_node *data = constant_from(b, mk_array_type(b->types, element, elements, b->error), bytes);
        children[count++] = mk_build(b, MK_TABLE, &(mk_attributes){.text = name}, &data, 1);
    }
    return mk_append(b, &w->statements, mk_build(b, MK_TEMPORARY, NULL, children, count)) ? children[0] : NULL;
}

static mk_node *hold_array(wrapper *w, const mk_input *input, const mk_array *array) {
    mk_error *error = w->b->error;
    size_t size = array->type->size, count = (size_t)mk_array_count(array);
    if (!array->storage) mk_fail(error, "the array '%s' is closed", input->name);
    if (count * size > MOST_HELD_BYTES)
        mk_fail(error, "the array '%s' takes %zu bytes, and an export holds %d at most: make it an argument",
                input->name, count * size, MOST_HELD_BYTES);
    char *bytes = error->status ? NULL : mk_allocate(count * size, error);
    for (size_t i = 0; i < count && !error->status; i++) {
        int64_t offset = array->offset, rest = (int64_t)i;
        for (int k = array->rank; k-- > 0; rest /= array->shape[k])
            offset += rest % array->shape[k] * array->strides[k];
        mk_array_get(array, offset, bytes + i * size, error);
    }
    mk_node *held = error->status ? NULL : hold(w, input->name, array->type, array->rank, array->shape, bytes);
    mk_free(bytes);
    return held;
}

static mk_node *number_node(mk_builder *b, mk_number number, bool is_float) {
    return is_float ? mk_real(b, &mk_float64, number.real) : mk_integer(b, &mk_int64, number.integer);
}

static mk_node *value_of(wrapper *w, const mk_input *input) {
    mk_node *value = mk_map_get(&w->values, input).pointer;
    if (value) return value;
    const mk_reading *reading = &w->readings[input->index];
    const mk_gathered *numbers = reading->gathered;
    _Alignas(128) char bytes[128];
    if (input->rank)
        value = hold(w, input->name, numbers->type, input->rank, numbers->shape, numbers->items);
    else if (input->found.kind == MK_FOUND_ARRAY)
        value = hold_array(w, input, reading->array);
    else if (input->found.kind != MK_FOUND_VALUE)
        value = number_node(w->b, reading->number, input->found.kind != MK_FOUND_INTEGER);
    else if (mk_value_from_lua(w->source->L, w->source->state, reading->index, input->found.type, bytes))
        value = constant_from(w->b, input->found.type, bytes);
    return mk_map_set(&w->values, input, value, w->b->error) ? value : NULL;
}

static void add_parameter(wrapper *w, const mk_input *input) {
    mk_builder *b = w->b;
    const mk_found *found = &input->found;
    const mk_type *type = found->kind == MK_FOUND_INTEGER ? &mk_int64
                          : found->kind == MK_FOUND_FLOAT ? &mk_float64
                          : found->kind == MK_FOUND_VALUE ? found->type
                          : found->kind == MK_FOUND_ARRAY
                              ? mk_view_type(b->types, found->type, (size_t)found->rank, false, b->error)
                              : NULL;
    mk_node *symbol = type ? mk_symbol(b, input->name, type) : NULL;
    if (!symbol || !mk_append(b, &w->parameters, symbol) || !mk_map_set(&w->values, input, symbol, b->error)) return;
    if (!input->is_specialised || !mk_is_scalar(type)) return;
    mk_text text = {0};
    mk_text_format(&text, "'%s' must be as it was in the export, since the code depends on it", input->name);
    mk_attributes message = {.text = mk_text_take(&text, b->error)};
    mk_node *is_same = MK_MAKE(b, MK_EQ, symbol, number_node(b, found->number, type == &mk_float64));
    mk_append(b, &w->statements, mk_build(b, MK_ASSERT, &message, &is_same, 1));
    mk_free((char *)message.text);
}

static mk_node *formula_node(wrapper *w, int index) {
    mk_builder *b = w->b;
    const mk_formula *formula = &w->lifted->formulas.items[index];
    mk_node *value = mk_map_get(&w->values, formula).pointer, *operands[3] = {0};
    if (value) return value;
    if (formula->op == MK_CONSTANT) return number_node(b, formula->constant, formula->is_float);
    if (formula->op == MK_EXTENT)
        return MK_MAKE_WITH(b, MK_EXTENT, formula->constant.integer, value_of(w, formula->input));
    if (formula->input) return value_of(w, formula->input);
    int count = mk_ops[formula->op].arity;
    for (int i = 0; i < count; i++) operands[i] = formula_node(w, formula->operands[i]);
    value = formula->op == MK_CAST ? operands[0] : mk_build(b, formula->op, NULL, operands, (size_t)count);
    value = mk_cast(b, value, formula->is_float ? &mk_float64 : &mk_int64);
    return mk_map_set(&w->values, formula, value, b->error) ? value : NULL;
}

static mk_node *pack_numbers(wrapper *w) {
    mk_builder *b = w->b;
    mk_node *array = hold(w, "numbers", &mk_int64, 1, &(int64_t){(int64_t)w->lifted->packed.count}, NULL);
    for (size_t i = 0; i < w->lifted->packed.count; i++) {
        const mk_lifted_parameter *packed = &w->lifted->packed.items[i];
        mk_node *bits = mk_bitcast(b, mk_cast(b, value_of(w, packed->input), packed->type),
                                   mk_integer_type(packed->type->size, false));
        mk_append(b, &w->statements,
                  MK_MAKE(b, MK_ASSIGN, MK_MAKE(b, MK_INDEX, array, mk_weak_integer(b, (int64_t)i)), bits));
    }
    return array;
}

static mk_node *argument_for(wrapper *w, const mk_lifted_parameter *parameter) {
    if (parameter->from == MK_FROM_PACKED) return pack_numbers(w);
    mk_node *value =
        parameter->from == MK_FROM_FORMULA ? formula_node(w, parameter->formula) : value_of(w, parameter->input);
    return mk_is_reference(parameter->type) ? value : mk_cast(w->b, value, parameter->type);
}

static mk_node *wrap(wrapper *w, mk_node *inner, mk_nodes *call) {
    mk_builder *b = w->b;
    for (size_t i = 0; i < w->lifted->inputs.count; i++)
        if (w->lifted->inputs.items[i]->step == MK_STEP_ARGUMENT) add_parameter(w, w->lifted->inputs.items[i]);
    mk_append(b, call, inner);
    for (size_t i = 0; i < w->lifted->parameters.count; i++)
        mk_append(b, call, argument_for(w, &w->lifted->parameters.items[i]));
    if (b->error->status) return NULL;
    mk_node_space empty = {.rank = 1, .global_size = {mk_weak_integer(b, 0)}};
    mk_node *last = inner->op == MK_KERNEL ? mk_launch_node(b, inner, &empty, call->items + 1, call->count - 1)
                                           : mk_build(b, MK_CALL, NULL, call->items, call->count);
    mk_append(b, &w->statements, inner->type == &mk_void ? last : MK_MAKE(b, MK_RETURN, last));
    return mk_function(b, MK_FUNCTION, &(mk_attributes){.text = inner->text, .type = inner->type}, w->parameters.items,
                       w->parameters.count, mk_take_block(b, &w->statements, 0));
}

void mk_push_with_lua_signature(const mk_lift_source *source, const mk_lifted *lifted, const mk_reading *readings,
                                mk_node *inner) {
    mk_call call = mk_begin_call(source->L);
    wrapper w = {.source = source, .lifted = lifted, .readings = readings, .b = call.b};
    mk_nodes arguments = {0};
    mk_node *function = wrap(&w, inner, &arguments);
    mk_map_free(&w.values);
    mk_free(w.parameters.items);
    mk_free(w.statements.items);
    mk_free(arguments.items);
    mk_end_call(&call, function);
}
