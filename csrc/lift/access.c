/* Subscripts, fields and lengths, of whatever has them. */
#include <string.h>

#include "lift/lifter.h"

bool mk_lift_is_container(const value *v) {
    if (v->kind == VALUE_DATA) return !mk_is_scalar(v->node->type);
    return v->kind == VALUE_PLACE || mk_lift_is_table(v);
}

static void *refuse_container(lifter *l, const char *use, const value *v) {
    if (v->kind == VALUE_STRING)
        return mk_lift_refuse(l, "a kernel cannot work on strings: put their bytes in an array");
    bool is_element = v->kind == VALUE_DATA && !v->input;
    return mk_lift_refuse(l, "attempt to %s %s%s", use, mk_lift_describe(l, v),
                          is_element ? ": has the array fewer dimensions than this?" : "");
}

mk_node *mk_lift_element(lifter *l, mk_node *place, const value *key) {
    if (!place || !key) return NULL;
    if (place->type->kind != MK_TYPE_STRUCT)
        return MK_MAKE_WITH(l->b, MK_INDEX, 1, place, mk_lift_to_integer(l, key, "index an array with"));
    if (key->kind != VALUE_STRING)
        return mk_lift_refuse(l, "a struct is indexed by a field's name, got %s", mk_lift_describe(l, key));
    int field = mk_find_field(place->type, key->string->string);
    if (field < 0) return mk_lift_refuse(l, "the struct has no field '%s'", key->string->string);
    return mk_extract(l->b, place, (size_t)field);
}

static const value *index_place(lifter *l, const value *place, const value *key) {
    if (key->kind == VALUE_STRING && place->node->type->kind != MK_TYPE_STRUCT) {
        const builtin *method = mk_lift_find_builtin(mk_lift_format(l, "array:%s", key->string->string));
        if (method) return mk_lift_value(l, (value){VALUE_BUILTIN, .builtin = method});
        return mk_lift_refuse(l, "an array in a kernel has the methods size, shape and dtype, and no '%s'",
                              key->string->string);
    }
    const value *part = mk_lift_load(l, mk_lift_element(l, place->node, key));
    if (!part || part->kind != VALUE_PLACE || !place->is_copy) return part;
    return mk_lift_value(l, (value){VALUE_PLACE, .is_copy = true, .node = part->node});
}

static const value *index_data(lifter *l, const value *v, const value *key);

static values lane_at(lifter *l, const value *position, const void *v) {
    return mk_lift_one(l, index_data(l, v, position));
}

/* A lane that is known only at run time is one of a chain of tests. */
static const value *pick_lane(lifter *l, const value *v, const value *key) {
    int count = (int)mk_part_count(v->node->type);
    key = mk_lift_data(l, mk_lift_to_integer(l, key, "index a vector with"), false);
    if (!key || mk_lift_demand_constant(l, key->node, false)) return NULL;
    if (!(v = mk_lift_hold(l, v, "lanes")) || !(key = mk_lift_hold(l, key, "lane"))) return NULL;
    mk_lift_assert(l, mk_lift_is_between(l, key, 1, mk_lift_integer(l, count)),
                   mk_lift_format(l, "the lane's number is outside 1..%d", count));
    return mk_lift_nth(mk_lift_each_position(l, key, 1, count, lane_at, v), 0);
}

static const value *index_data(lifter *l, const value *v, const value *key) {
    const mk_type *type = v->node->type;
    if (type->kind == MK_TYPE_STRUCT) {
        int field = key->kind == VALUE_STRING ? mk_find_field(type, key->string->string) : -1;
        bool stays_place = field >= 0 && type->fields[field].type->kind >= MK_TYPE_STRUCT;
        mk_node *whole = stays_place ? mk_lift_hold_node(l, v->node, NULL) : v->node;
        return whole ? index_place(l, &(value){VALUE_PLACE, .is_copy = true, .node = whole}, key) : NULL;
    }
    mk_node *part;
    int64_t lane;
    if (key->kind == VALUE_STRING)
        part = mk_member(l->b, v->node, key->string->string);
    else if (!mk_lift_is_constant(key))
        return pick_lane(l, v, key);
    else if (!mk_lift_constant(l, key, "the number of a vector's lane", &lane))
        return NULL;
    else if (lane < 1 || lane > (int64_t)mk_part_count(type))
        return mk_lift_refuse(l, "index %lld is outside 1..%zu", (long long)lane, mk_part_count(type));
    else
        part = mk_extract(l->b, v->node, (size_t)lane - 1);
    return v->is_weak ? mk_lift_data(l, part, true) : mk_lift_load(l, part);
}

typedef struct {
    values (*action)(lifter *l, const value *container, const void *access);
    const value *container, *key, *stored;
    const void *syntax;
    bool may_miss;
} access;

static values or_inherited(lifter *l, const value *found, const void *data) {
    const access *a = data;
    if (!mk_lift_is_nil(found)) return mk_lift_one(l, found);
    const value *fallback = mk_lift_metamethod(l, a->container, "__index");
    if (!fallback || mk_lift_is_container(fallback))
        return mk_lift_one(l, mk_lift_index(l, fallback, a->key, a->syntax));
    values results = mk_lift_call(l, fallback, (call){NULL, VALUES(a->container, a->key), 1, a->syntax, NULL});
    return mk_lift_one(l, mk_lift_nth(results, 0));
}

static bool inherits(lifter *l, const value *v) {
    const value *fallback = mk_lift_metamethod(l, v, "__index");
    return !fallback || !mk_lift_is_nil(fallback);
}

static const value *index_table(lifter *l, const access *a) {
    if (a->container->kind == VALUE_OUTSIDE) return mk_lift_outside_index(l, a->container, a->key);
    const value *found = mk_lift_table_index(l, a->container->table, a->key);
    if (!found || !mk_lift_may_be(found, mk_lift_is_nil) || !inherits(l, a->container)) return found;
    return mk_lift_nth(mk_lift_distribute(l, mk_lift_options(&found), or_inherited, a), 0);
}

void mk_lift_note_test(lifter *l, const value *tested) {
    if (!tested->lookup || tested->lookup->may_miss) return;
    tested->lookup->may_miss = true;
    mk_lift_start_over(l);
}

static const value *item_if_any(lifter *l, access a) {
    a.key = mk_lift_hold(l, mk_lift_data(l, mk_lift_to_integer(l, a.key, "index a table with"), false), "position");
    if (!a.key) return NULL;
    mk_node *is_inside = a.container->kind == VALUE_TABLE ? mk_lift_table_covers(l, a.container->table, a.key)
                                                          : mk_lift_outside_covers(l, a.container, a.key);
    if (is_inside && mk_lift_is_sure(l, is_inside, false)) return &mk_lift_nil;
    branch arms = mk_lift_then(l, is_inside);
    mk_lift_else(l, &arms, VALUES(index_table(l, &a)));
    return mk_lift_nth(mk_lift_end(l, &arms, VALUES(&mk_lift_nil), NULL), 0);
}

static bool is_varying_number(const value *v) {
    return mk_lift_is_number(v) && !mk_lift_is_constant(v);
}

static values index_option(lifter *l, const value *v, const void *data) {
    access a = *(const access *)data;
    a.container = v;
    if (!mk_lift_is_container(v)) return mk_lift_one(l, refuse_container(l, "index", v));
    return mk_lift_one(l, v->kind == VALUE_PLACE                                      ? index_place(l, v, a.key)
                          : v->kind == VALUE_DATA                                     ? index_data(l, v, a.key)
                          : a.may_miss && is_varying_number(a.key) && !inherits(l, v) ? item_if_any(l, a)
                                                                                      : index_table(l, &a));
}

static values with_key(lifter *l, const value *key, const void *data) {
    access a = *(const access *)data;
    a.key = key;
    return mk_lift_distribute(l, mk_lift_options(&a.container), a.action, &a);
}

static bool is_key(const value *v) {
    return v->kind == VALUE_STRING || mk_lift_is_number(v);
}

/* Does the access on whichever container, and with whichever key, the two values hold. */
static const value *perform(lifter *l, access a, const char *use) {
    a.container = mk_lift_narrow(l, a.container, mk_lift_is_container, use);
    a.key = mk_lift_narrow(l, a.key, is_key, "index with");
    if (!a.container || !a.key || !mk_lift_descend(l)) return NULL;
    if (a.container->kind == VALUE_CHOICE || a.key->kind == VALUE_CHOICE)
        a.stored = mk_lift_hold(l, a.stored, "stored");
    values results = mk_lift_distribute(l, mk_lift_options(&a.key), with_key, &a);
    l->depth--;
    return mk_lift_nth(results, 0);
}

/* A position outside a table is a fault that names it, unless the kernel is ready for nil, as in `costs[k] or 0`. */
const value *mk_lift_index(lifter *l, const value *container, const value *key, const void *syntax) {
    bool picks = syntax && container && key && mk_lift_may_be(container, mk_lift_is_table) &&
                 mk_lift_may_be(key, is_varying_number);
    site *at = picks ? mk_lift_site(l, l->context, syntax, -1) : NULL;
    const value *item = perform(l, (access){index_option, container, key, NULL, syntax, at && at->may_miss}, "index");
    if (!item || !at) return item;
    value marked = *item;
    marked.lookup = at;
    return mk_lift_value(l, marked);
}

const value *mk_lift_field(lifter *l, const value *container, const char *name) {
    return mk_lift_index(l, container, mk_lift_string(l, name, strlen(name)), NULL);
}

void mk_lift_note_store(lifter *l, const value *stored) {
    l->effects++;
    l->aliases +=
        stored && (stored->kind == VALUE_TABLE || stored->kind == VALUE_CHOICE || stored->kind == VALUE_CLOSURE);
}

void mk_lift_refuse_outside(lifter *l, const char *name) {
    mk_lift_refuse(l,
                   "a kernel cannot assign to %s, which lives outside it: use a local, or store the result in an array",
                   name && *name ? mk_lift_format(l, "'%s'", name) : "a captured variable or table");
}

static values store_option(lifter *l, const value *v, const void *data) {
    const access *a = data;
    if (!mk_lift_is_container(v)) {
        refuse_container(l, "index", v);
    } else if (v->kind == VALUE_PLACE) {
        mk_lift_store_in_place(l, v, a->key, a->stored);
    } else if (v->kind == VALUE_TABLE) {
        mk_lift_table_store(l, v->table, a->key, a->stored);
    } else if (v->kind == VALUE_OUTSIDE) {
        bool is_global = !strcmp(v->input->name, "_ENV") && a->key->kind == VALUE_STRING;
        mk_lift_refuse_outside(l, is_global ? a->key->string->string : v->input->name);
    } else {
        mk_lift_refuse(l, "%s cannot be changed in part: make a new one", mk_lift_describe(l, v));
    }
    return NO_VALUES;
}

void mk_lift_store(lifter *l, const value *container, const value *key, const value *v) {
    mk_lift_note_store(l, v);
    perform(l, (access){store_option, container, key, v, .syntax = NULL}, "index");
}

static const value *length_of(lifter *l, const value *v, const void *syntax) {
    const value *result;
    if (v->kind == VALUE_OUTSIDE) return mk_lift_input(l, v, (mk_input){.step = MK_STEP_LENGTH});
    if (v->kind == VALUE_TABLE)
        return mk_lift_overload(l, "__len", VALUES(v), syntax, &result)
                   ? result
                   : mk_lift_integer(l, mk_lift_table_length(l, v->table));
    if (!mk_lift_is_container(v) || v->node->type->kind == MK_TYPE_STRUCT)
        return refuse_container(l, "get the length of", v);
    if (v->node->type->kind == MK_TYPE_VIEW) return mk_lift_data(l, MK_MAKE(l->b, MK_EXTENT, v->node), false);
    mk_lift_discard(l, v);
    return mk_lift_integer(l, (int64_t)mk_part_count(v->node->type));
}

static values length_option(lifter *l, const value *v, const void *data) {
    return mk_lift_one(l, length_of(l, v, ((const access *)data)->syntax));
}

const value *mk_lift_length(lifter *l, const value *container, const void *syntax) {
    return perform(l, (access){length_option, container, &mk_lift_nil, .syntax = syntax}, "get the length of");
}

static values count_option(lifter *l, const value *v, const void *unused) {
    (void)unused;
    if (v->kind == VALUE_OUTSIDE) return mk_lift_one(l, mk_lift_input(l, v, (mk_input){.step = MK_STEP_COUNT}));
    return mk_lift_one(l, v->kind == VALUE_TABLE ? mk_lift_integer(l, mk_lift_table_length(l, v->table))
                                                 : length_of(l, v, NULL));
}

const value *mk_lift_count(lifter *l, const value *container) {
    return perform(l, (access){count_option, container, &mk_lift_nil, .syntax = NULL}, "call ipairs on");
}
