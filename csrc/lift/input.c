/* Values from outside the kernel. Each path is described once, and keeps its parameter from pass to pass. */
#include <string.h>

#include "lift/lifter.h"

struct outside {
    mk_node *parameter;
    lua_function *function;
    bool is_spread;     /* a list whose items are tried in turn, since they make no array */
    const value *value; /* if it is the same in every pass */
};

static const char *path_name(lifter *l, const mk_input *path) {
    const char *parent = path->parent ? path->parent->name : "";
    bool is_environment = !*parent || !strcmp(parent, "_ENV");
    switch (path->step) {
    case MK_STEP_FIELD: return is_environment ? path->key : mk_lift_format(l, "%s.%s", parent, path->key);
    case MK_STEP_ITEM: return mk_lift_format(l, "%s[%lld]", parent, (long long)path->position);
    case MK_STEP_EACH: return mk_lift_format(l, "%s[]", parent);
    case MK_STEP_PRESENCE: return mk_lift_format(l, "%s has", parent);
    case MK_STEP_LENGTH:
    case MK_STEP_COUNT: return mk_lift_format(l, "#%s", parent);
    case MK_STEP_METATABLE: return mk_lift_format(l, "%s.metatable", parent);
    default: return path->name ? path->name : "";
    }
}

static const char *lasting(lifter *l, const char *bytes, size_t length) {
    return mk_arena_string(&l->lifted->arena, bytes, length, l->b->error);
}

static mk_input *new_input(lifter *l, mk_input path) {
    mk_lifted *lifted = l->lifted;
    mk_error *error = l->b->error;
    if (lifted->inputs.count == MK_MAX_INPUTS)
        return mk_lift_abandon(l, "the kernel reads more than %d values from outside: put them in an array",
                               MK_MAX_INPUTS);
    const char *name = path_name(l, &path);
    mk_input *input = mk_arena_allocate(&lifted->arena, sizeof *input, error);
    struct outside *outside = mk_lift_allocate(l, 1, sizeof *outside);
    if (!input || !outside) return NULL;
    *input = path;
    input->name = lasting(l, name, strlen(name));
    if (path.key) input->key = lasting(l, path.key, strlen(path.key));
    input->index = (int)lifted->inputs.count;
    input->rank = (path.parent ? path.parent->rank : 0) + (path.step == MK_STEP_EACH);
    input->is_specialised = path.parent && path.parent->found.kind == MK_FOUND_LIBRARY;
    if (error->status) return NULL;
    if (!l->request->describe(l->request->data, input, error)) {
        l->is_abandoned = true;
        return NULL;
    }
    mk_found *found = &input->found;
    if (found->kind == MK_FOUND_STRING && !(found->text = lasting(l, found->text, found->length))) return NULL;
    if (found->identity) {
        mk_fact *first = mk_map_at(&l->identities, found->identity, error);
        if (!first) return NULL;
        input->twin = first->constant;
        if (!input->twin) first->constant = input;
    }
    return MK_PUSH(&l->outside, error, outside) && MK_PUSH(&lifted->inputs, error, input) ? input : NULL;
}

/* A key is interned, so its address stands for it. */
static mk_input *find_input(lifter *l, mk_input path) {
    const int64_t key[] = {(int64_t)(intptr_t)path.parent, path.step, path.position, (int64_t)(intptr_t)path.key};
    mk_word *word = mk_words_intern(&l->inputs, (const char *)key, sizeof key, l->b->error);
    if (word && !word->fact.pointer) word->fact.pointer = new_input(l, path);
    return word ? word->fact.pointer : NULL;
}

mk_node *mk_lift_parameter_of(const lifter *l, const mk_input *input) {
    return l->outside.items[input->index]->parameter;
}

static mk_node *parameter(lifter *l, mk_input *input, const mk_type *element, int rank) {
    mk_node **symbol = &l->outside.items[input->index]->parameter;
    if (*symbol) return *symbol;
    const mk_type *type =
        rank ? mk_view_type(l->b->types, element, (size_t)rank, input->rank || l->request->result, l->b->error)
             : element;
    const char *name = *input->name ? input->name : "captured";
    if (input->step == MK_STEP_LENGTH) name = mk_lift_format(l, "%s length", name);
    if (input->step == MK_STEP_COUNT) name = mk_lift_format(l, "%s count", name);
    return *symbol = mk_lift_symbol(l, name, type, (symbol_facts){.input = input, .is_declared = true});
}

static mk_node *subscripted(lifter *l, mk_node *array, const mk_input *path, values subscripts) {
    if (!path->rank) return array;
    array = subscripted(l, array, path->parent, subscripts);
    if (path->step != MK_STEP_EACH) return array;
    return MK_MAKE_WITH(l->b, MK_INDEX, path->found.first, array, subscripts.items[path->rank - 1]->node);
}

static mk_node *number_of(lifter *l, mk_input *input, values subscripts) {
    const mk_found *found = &input->found;
    const mk_type *type = found->kind == MK_FOUND_FLOAT     ? &mk_float64
                          : found->kind == MK_FOUND_BOOLEAN ? &mk_bool
                                                            : &mk_int64;
    if (!input->rank && (input->is_specialised || type == &mk_bool))
        return type == &mk_float64 ? mk_real(l->b, type, found->number.real)
                                   : mk_integer(l->b, type, found->number.integer);
    return subscripted(l, parameter(l, input, type, input->rank), input, subscripts);
}

/* Items that make no array can still be reached one by one, if the loops that pick them are unrolled. A subscript such
 * as `step % 2 + 1` would compile again for every step, so it is made constant only as a last resort. */
static bool demand_subscripts(lifter *l, values subscripts, bool is_last_resort) {
    for (int i = 0; i < subscripts.count; i++) {
        mk_node *subscript = subscripts.items[i]->node;
        if ((is_last_resort || !mk_lift_is_unbounded(l, subscript)) && mk_lift_demand_constant(l, subscript, true))
            return true;
    }
    return false;
}

static const mk_input *outermost_items(const mk_input *input) {
    while (input->parent->rank) input = input->parent;
    return input;
}

static bool can_spread(const mk_input *items) {
    return items->found.first <= items->found.last && items->found.last - items->found.first < MOST_OPTIONS;
}

/* Or else by trying each item of the outermost list. */
static void spread(lifter *l, const mk_input *input) {
    l->outside.items[outermost_items(input)->parent->index]->is_spread = true;
    mk_lift_start_over(l);
}

/* Vectors and complex numbers in a list are gathered part by part. */
static mk_node *composed(lifter *l, mk_input *input, values subscripts) {
    const mk_type *type = input->found.type;
    if (!input->rank) return parameter(l, input, type, 0);
    mk_node *parts[MK_MAX_LANES];
    for (size_t i = 0; i < mk_part_count(type); i++) {
        mk_input *part = find_input(l, (mk_input){MK_STEP_ITEM, input, .position = (int64_t)i + 1});
        parts[i] = part ? mk_cast(l->b, number_of(l, part, subscripts), type->element) : NULL;
    }
    return mk_compose(l->b, type, parts, mk_part_count(type));
}

static const value *value_of(lifter *l, mk_input *input, values subscripts) {
    const mk_found *found = &input->found;
    value v = {.input = input};
    switch (found->kind) {
    case MK_FOUND_NIL: v.kind = VALUE_NIL; break;
    case MK_FOUND_TOO_MANY:
        return mk_lift_refuse(l, "'%s' is indexed at run time, so it may hold %d numbers at most: pass an array",
                              input->name, MK_MAX_GATHERED);
    case MK_FOUND_MIXED:
        if (!demand_subscripts(l, subscripts, !can_spread(outermost_items(input)))) spread(l, input);
        return NULL;
    case MK_FOUND_NOTHING:
        if (demand_subscripts(l, subscripts, false)) return NULL;
        /* fall through */
    case MK_FOUND_BOOLEAN:
    case MK_FOUND_INTEGER:
    case MK_FOUND_FLOAT:
    case MK_FOUND_VALUE:
        v.kind = VALUE_DATA;
        v.node = found->kind == MK_FOUND_VALUE ? composed(l, input, subscripts) : number_of(l, input, subscripts);
        v.is_weak = v.node && (v.node->type == &mk_float64 || v.node->type == &mk_complex128);
        break;
    case MK_FOUND_ELEMENT: { /* it differs between work-items, so nothing may take it for a number from outside */
        mk_node **symbol = &l->outside.items[input->index]->parameter;
        if (!*symbol) *symbol = mk_lift_symbol(l, input->name, found->type, (symbol_facts){.is_declared = true});
        return mk_lift_load(l, *symbol);
    }
    case MK_FOUND_ARRAY:
        v.kind = VALUE_PLACE;
        v.node = parameter(l, input, found->type, found->rank);
        break;
    case MK_FOUND_STRING: {
        const value *string = mk_lift_string(l, found->text, found->length);
        if (!string) return NULL;
        v.kind = VALUE_STRING;
        v.string = string->string;
        break;
    }
    case MK_FOUND_TYPE:
        v.kind = VALUE_TYPE;
        v.type = found->type;
        break;
    case MK_FOUND_TABLE:
    case MK_FOUND_LIBRARY:
        v.kind = VALUE_OUTSIDE;
        v.parts = subscripts;
        break;
    case MK_FOUND_FUNCTION: v.kind = VALUE_FUNCTION; break;
    case MK_FOUND_BUILTIN:
        v.builtin = mk_lift_find_builtin(found->text);
        v.kind = v.builtin ? VALUE_BUILTIN : VALUE_OTHER;
        break;
    case MK_FOUND_OTHER: v.kind = VALUE_OTHER; break;
    }
    return (v.kind == VALUE_DATA || v.kind == VALUE_PLACE) && !v.node ? NULL : mk_lift_value(l, v);
}

static mk_input *presence_of(lifter *l, const mk_input *items) {
    return find_input(l, (mk_input){MK_STEP_PRESENCE, items, .position = 0});
}

static const value *item_or_nil(lifter *l, mk_input *items, values subscripts) {
    mk_input *presence = presence_of(l, items);
    if (!presence) return NULL;
    branch arms = mk_lift_then(l, number_of(l, presence, subscripts));
    mk_lift_else(l, &arms, VALUES(value_of(l, items, subscripts)));
    return mk_lift_nth(mk_lift_end(l, &arms, VALUES(&mk_lift_nil), NULL), 0);
}

static const value *reach(lifter *l, mk_input path, values subscripts) {
    mk_input *input = subscripts.count < 0 ? NULL : find_input(l, path);
    if (!input) return NULL;
    if (input->twin) input = l->lifted->inputs.items[input->twin->index];
    struct outside *outside = l->outside.items[input->index];
    if (outside->value) return outside->value;
    if (input->found.has_gaps) return item_or_nil(l, input, subscripts);
    const value *v = value_of(l, input, subscripts);
    if (v && !input->rank && v->kind != VALUE_DATA) outside->value = v;
    return v;
}

const value *mk_lift_input(lifter *l, const value *parent, mk_input path) {
    path.parent = parent ? parent->input : NULL;
    return reach(l, path, parent ? parent->parts : NO_VALUES);
}

const value *mk_lift_upvalue(lifter *l, const mk_input *function, int index, const char *name) {
    return reach(l, (mk_input){MK_STEP_UPVALUE, function, index + 1, .name = name}, NO_VALUES);
}

static mk_input *items_of(lifter *l, const mk_input *list) {
    return find_input(l, (mk_input){MK_STEP_EACH, list, .position = 0});
}

/* `outer` are the subscripts that lead to the list. Its length says nothing if it has gaps. */
static const value *last_position(lifter *l, mk_input *items, values outer) {
    items->is_specialised |= l->outside.items[items->parent->index]->is_spread;
    if (items->is_specialised) return mk_lift_integer(l, items->found.last);
    if (!items->found.has_gaps) return reach(l, (mk_input){MK_STEP_LENGTH, items->parent, .position = 0}, outer);
    mk_input *presence = presence_of(l, items);
    mk_node *array = presence ? parameter(l, presence, &mk_bool, items->rank) : NULL;
    const value *count = mk_lift_data(l, MK_MAKE_WITH(l->b, MK_EXTENT, items->rank - 1, array), false);
    return items->found.first == 1
               ? count
               : mk_lift_compute(l, MK_SUB, VALUES(count, mk_lift_integer(l, 1 - items->found.first)));
}

static mk_node *covers(lifter *l, const mk_input *list, values outer, const value *position) {
    mk_input *items = items_of(l, list);
    if (items && items->found.kind == MK_FOUND_NOTHING) return mk_integer(l->b, &mk_bool, false);
    return items ? mk_lift_is_between(l, position, items->found.first, last_position(l, items, outer)) : NULL;
}

mk_node *mk_lift_outside_covers(lifter *l, const value *list, const value *position) {
    return covers(l, list->input, list->parts, position);
}

static void check_position(lifter *l, const mk_input *list, values outer, const value *position) {
    mk_lift_assert(l, covers(l, list, outer, position),
                   mk_lift_format(l, "the index is outside the table '%s'", list->name));
}

static values item_at(lifter *l, const value *position, const void *list) {
    return mk_lift_one(l, mk_lift_outside_index(l, list, position));
}

static const value *try_each_item(lifter *l, const value *list, mk_node *subscript) {
    const mk_input *items = items_of(l, list->input);
    const value *position = mk_lift_hold(l, mk_lift_data(l, subscript, false), "position");
    if (!items || !position) return NULL;
    int64_t first = items->found.first, last = items->found.last;
    if (!can_spread(items))
        return mk_lift_refuse(l,
                              "'%s' is indexed at run time and is not a regular table of numbers, so it may span %d "
                              "positions at most: use an array",
                              list->input->name, MOST_OPTIONS);
    check_position(l, list->input, NO_VALUES, position);
    return mk_lift_nth(mk_lift_each_position(l, position, first, (int)(last - first + 1), item_at, list), 0);
}

const value *mk_lift_outside_index(lifter *l, const value *outside, const value *key) {
    if (key->kind == VALUE_STRING) {
        if (strlen(key->string->string) != key->string->length) return mk_lift_refuse(l, "a key holds a NUL byte");
        return mk_lift_input(l, outside, (mk_input){MK_STEP_FIELD, .key = key->string->string});
    }
    mk_node *subscript = mk_lift_to_integer(l, key, "index a table with");
    if (!subscript) return NULL;
    if (subscript->op == MK_CONSTANT)
        return mk_lift_input(l, outside, (mk_input){MK_STEP_ITEM, .position = subscript->integer});
    if (l->outside.items[outside->input->index]->is_spread) return try_each_item(l, outside, subscript);
    int rank = outside->parts.count;
    if (rank == MK_MAX_RANK) return mk_lift_refuse(l, "a table takes %d subscripts at run time at most", MK_MAX_RANK);
    const value *subscripts[MK_MAX_RANK];
    for (int i = 0; i < rank; i++) subscripts[i] = outside->parts.items[i];
    if (!(subscripts[rank] = mk_lift_data(l, subscript, false))) return NULL;
    return reach(l, (mk_input){MK_STEP_EACH, outside->input, .position = 0},
                 mk_lift_list(l, (values){subscripts, rank + 1}));
}

void mk_lift_check_item(lifter *l, const value *item) {
    values outer = {item->parts.items, item->parts.count - 1};
    check_position(l, item->input->parent, outer, item->parts.items[outer.count]);
}

lua_function *mk_lift_function_of(lifter *l, const mk_input *input) {
    lua_function **function = &l->outside.items[input->index]->function;
    const mk_found *found = &input->found;
    const char *file = *function ? NULL : mk_intern_file(l->b, found->file);
    if (file && !(*function = mk_lua_read(&l->pool, found->text, found->length, file))) l->is_abandoned = true;
    return *function;
}
