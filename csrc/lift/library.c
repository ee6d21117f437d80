/* The parts of Lua's basic library that make sense on a device, the methods of arrays, and advice on the rest. */
#include <limits.h>
#include <string.h>

#include "lift/lifter.h"

values mk_lift_bad_argument(lifter *l, const call *c, int index, const char *expected) {
    mk_lift_refuse(l, "argument %d of %s must be %s, got %s", index + 1, c->builtin->name, expected,
                   mk_lift_describe(l, mk_lift_nth(c->arguments, index)));
    return FAILED_VALUES;
}

static const value *text(lifter *l, const char *string) {
    return mk_lift_string(l, string, strlen(string));
}

typedef struct {
    mk_node *condition;
    const char *message;
} requirement;

/* A fault carries only text, so any other message is described. */
static values require(lifter *l, const value *message, const void *data) {
    const requirement *needed = data;
    mk_lift_assert(l, needed->condition,
                   message->kind == VALUE_STRING ? message->string->string
                   : mk_lift_is_nil(message)
                       ? needed->message
                       : mk_lift_format(l, "%s (with %s)", needed->message, mk_lift_describe(l, message)));
    return NO_VALUES;
}

static void raise_unless(lifter *l, mk_node *condition, const value *message, const char *otherwise) {
    mk_lift_distribute(l, mk_lift_options(&message), require, &(requirement){condition, otherwise});
    if (condition && condition->op == MK_CONSTANT && !condition->integer) l->is_reachable = false;
}

static values assertion(lifter *l, const call *c) {
    const value *tested = c->arguments.items[0];
    if (!mk_lift_is_boolean(tested)) tested = mk_lift_hold(l, tested, NULL);
    raise_unless(l, mk_lift_truth(l, tested), mk_lift_nth(c->arguments, 1), "assertion failed!");
    values results = mk_lift_list(l, c->arguments);
    if (results.count > 0) ((const value **)results.items)[0] = mk_lift_tested(l, tested, true);
    return results;
}

static values raise_error(lifter *l, const call *c) {
    int64_t level = 1;
    if (!mk_lift_is_nil(mk_lift_nth(c->arguments, 1)) &&
        !mk_lift_constant(l, c->arguments.items[1], "an error's level", &level))
        return FAILED_VALUES;
    for (const frame *f = l->frame; level > 1 && f->caller; f = f->caller, level--) l->b->location = f->called_from;
    raise_unless(l, mk_integer(l->b, &mk_bool, false), mk_lift_nth(c->arguments, 0), "error");
    return NO_VALUES;
}

static values step_outside_for(lifter *l, const call *c) {
    (void)c;
    mk_lift_refuse(l, "the iterator of ipairs works only in a `for` loop");
    return FAILED_VALUES;
}

const builtin mk_lift_ipairs_iterator = {"ipairs", step_outside_for, 0, INT_MAX, 0};

static values ipairs(lifter *l, const call *c) {
    const value *iterator = mk_lift_value(l, (value){VALUE_BUILTIN, .builtin = &mk_lift_ipairs_iterator});
    return mk_lift_list(l, VALUES(iterator, c->arguments.items[0], mk_lift_integer(l, 0)));
}

static values select_values(lifter *l, const call *c) {
    const value *selector = c->arguments.items[0];
    int count = c->arguments.count - 1;
    int64_t first;
    if (selector->kind == VALUE_STRING && !strcmp(selector->string->string, "#"))
        return mk_lift_one(l, mk_lift_integer(l, count));
    if (!mk_lift_constant(l, selector, "the first argument of select", &first)) return FAILED_VALUES;
    if (first < 0) first += count + 1;
    if (first < 1) return mk_lift_bad_argument(l, c, 0, "in range");
    return first > count ? NO_VALUES : (values){c->arguments.items + first, count - (int)first + 1};
}

static values type_name(lifter *l, const value *v, const void *unused) {
    (void)unused;
    const char *name = "userdata";
    if (v->kind == VALUE_NIL) name = "nil";
    if (v->kind == VALUE_STRING) name = "string";
    if (v->kind == VALUE_DATA) name = mk_lift_is_boolean(v) ? "boolean" : "number";
    if (mk_lift_is_container(v) && !(v->kind == VALUE_PLACE && v->node->type->kind == MK_TYPE_VIEW)) name = "table";
    if (v->kind == VALUE_FUNCTION || v->kind == VALUE_CLOSURE || v->kind == VALUE_BUILTIN) name = "function";
    if (v->kind == VALUE_OTHER && v->input->found.kind == MK_FOUND_BUILTIN) name = "function";
    mk_lift_discard(l, v);
    return mk_lift_one(l, text(l, name));
}

static values type_of(lifter *l, const call *c) {
    mk_lift_note_test(l, c->arguments.items[0]);
    return mk_lift_distribute(l, mk_lift_options(c->arguments.items), type_name, NULL);
}

static values to_number(lifter *l, const call *c) {
    return mk_lift_one(l, mk_lift_scalar(l, c->arguments.items[0], "call tonumber on"));
}

static values set_metatable(lifter *l, const call *c) {
    const value *v = c->arguments.items[0], *metatable = c->arguments.items[1];
    if (v->kind != VALUE_TABLE || v->table->is_frozen || v->table->region != l->region)
        return mk_lift_bad_argument(l, c, 0, "a table that was just made");
    if (!mk_lift_is_nil(metatable) && (metatable->kind != VALUE_OUTSIDE || metatable->parts.count))
        return mk_lift_bad_argument(l, c, 1, "a table from outside the kernel");
    v->table->metatable = metatable;
    return mk_lift_one(l, v);
}

static values get_metatable(lifter *l, const call *c) {
    const value *v = c->arguments.items[0];
    if (v->kind == VALUE_OUTSIDE) return mk_lift_one(l, mk_lift_input(l, v, (mk_input){.step = MK_STEP_METATABLE}));
    if (v->kind == VALUE_TABLE) return mk_lift_one(l, v->table->metatable);
    bool has_none = mk_lift_is_nil(v) || (v->kind == VALUE_DATA && mk_is_scalar(v->node->type));
    return has_none ? mk_lift_one(l, &mk_lift_nil) : mk_lift_bad_argument(l, c, 0, "a table");
}

static values unpack(lifter *l, const call *c) {
    enum { MOST_UNPACKED = 256 };
    const value *list = mk_lift_hold(l, c->arguments.items[0], NULL);
    const value *from = mk_lift_nth(c->arguments, 1), *to = mk_lift_nth(c->arguments, 2);
    int64_t first = 1, last;
    if (mk_lift_is_nil(to)) to = mk_lift_length(l, list, c->syntax);
    if ((!mk_lift_is_nil(from) && !mk_lift_constant(l, from, "the first index of table.unpack", &first)) ||
        !mk_lift_constant(l, to, "the last index of table.unpack", &last))
        return FAILED_VALUES;
    mk_wide count = MK_MAX((mk_wide)last - first + 1, 0);
    const value **items = count > MOST_UNPACKED
                              ? mk_lift_refuse(l, "table.unpack gives %d values at most in a kernel", MOST_UNPACKED)
                              : mk_lift_allocate(l, (size_t)count, sizeof *items);
    for (int i = 0; items && i < count; i++)
        items[i] = mk_lift_index(l, list, mk_lift_integer(l, first + i), c->syntax);
    return items ? (values){items, (int)count} : FAILED_VALUES;
}

static values pack(lifter *l, const call *c) {
    const value *packed = mk_lift_new_table(l, mk_lift_site(l, l->context, c->syntax, 0), c->name, 0);
    for (int i = 0; i < c->arguments.count; i++)
        mk_lift_fill(l, packed, VALUES(mk_lift_integer(l, i + 1), c->arguments.items[i]), 2);
    mk_lift_fill(l, packed, VALUES(text(l, "n"), mk_lift_integer(l, c->arguments.count)), 2);
    return mk_lift_one(l, packed);
}

/* The rank of an array or a row, or 0 for anything else. */
static int rank_of(const value *v, const mk_type **element) {
    const mk_type *type = v->kind == VALUE_PLACE ? v->node->type : &mk_void;
    int rank = type->kind == MK_TYPE_VIEW ? (int)type->length : 0;
    if (rank) type = type->element;
    for (; type->kind == MK_TYPE_ARRAY; type = type->element) rank++;
    *element = type;
    return rank;
}

static const value *extent(lifter *l, const value *array, int dimension) {
    return mk_lift_data(l, MK_MAKE_WITH(l->b, MK_EXTENT, dimension, array->node), false);
}

static values method_of_option(lifter *l, const value *array, const void *data) {
    const call *c = data;
    const mk_type *element;
    int rank = rank_of(array, &element);
    if (!rank) return mk_lift_bad_argument(l, c, 0, "an array (a method is called with a colon)");
    if (!strcmp(c->builtin->name, "array:dtype"))
        return mk_lift_one(l, element->kind == MK_TYPE_STRUCT ? mk_lift_value(l, (value){VALUE_TYPE, .type = element})
                                                              : text(l, element->name));
    if (!strcmp(c->builtin->name, "array:shape")) {
        const value *shape = mk_lift_new_table(l, mk_lift_site(l, l->context, c->syntax, 0), "shape", 0);
        for (int i = 0; i < rank; i++)
            mk_lift_fill(l, shape, VALUES(mk_lift_integer(l, i + 1), extent(l, array, i)), 2);
        return mk_lift_one(l, shape);
    }
    if (c->arguments.count == 1) {
        const value *count = extent(l, array, 0);
        for (int i = 1; i < rank; i++) count = mk_lift_compute(l, MK_MUL, VALUES(count, extent(l, array, i)));
        return mk_lift_one(l, count);
    }
    int64_t dimension;
    if (!mk_lift_constant(l, c->arguments.items[1], "a dimension", &dimension)) return FAILED_VALUES;
    if (dimension >= 1 && dimension <= rank) return mk_lift_one(l, extent(l, array, (int)dimension - 1));
    mk_lift_refuse(l, "the array has %d dimension%s, so none is number %lld", rank, rank == 1 ? "" : "s",
                   (long long)dimension);
    return FAILED_VALUES;
}

static values array_method(lifter *l, const call *c) {
    const value *array = mk_lift_narrow(l, c->arguments.items[0], mk_lift_is_container, NULL);
    return array ? mk_lift_distribute(l, mk_lift_options(&array), method_of_option, c) : FAILED_VALUES;
}

static const builtin base_library[] = {{"assert", assertion, 1, INT_MAX, 0},
                                       {"error", raise_error, 0, 2, 0},
                                       {"ipairs", ipairs, 1, 1, 0},
                                       {"print", mk_lift_print, 0, INT_MAX, 0},
                                       {"select", select_values, 1, INT_MAX, 0},
                                       {"type", type_of, 1, 1, 0},
                                       {"tonumber", to_number, 1, 1, 0},
                                       {"setmetatable", set_metatable, 2, 2, 0},
                                       {"getmetatable", get_metatable, 1, 1, 0},
                                       {"table.pack", pack, 0, INT_MAX, 0},
                                       {"table.unpack", unpack, 1, 3, 0},
                                       {"array:size", array_method, 1, 2, 0},
                                       {"array:shape", array_method, 1, 1, 0},
                                       {"array:dtype", array_method, 1, 1, 0},
                                       {0}};

const builtin *mk_lift_find_builtin(const char *name) {
    const builtin *const lists[] = {mk_lift_intrinsics, mk_lift_math_library, base_library};
    for (size_t i = 0; i < MK_COUNT(lists); i++)
        for (const builtin *own = lists[i]; own->name; own++)
            if (!strcmp(own->name, name)) return own;
    return NULL;
}

const char *mk_lift_advice(const char *name) {
    static const struct {
        const char *prefix, *advice;
    } advice[] = {
        {"math.random", "work-items share no state; use mk.random.uniform(seed, index) and its family"},
        {"string.", "strings do not exist on a device; give `print` the values one by one, or put bytes in an array"},
        {"utf8.", "strings do not exist on a device; put bytes in an array"},
        {"tostring", "strings do not exist on a device; give `print` the values one by one"},
        {"table.", "a table cannot grow or be reordered there; use mk.private(type, n) and a count"},
        {"pairs", "use ipairs or a numeric `for`, or name the fields"},
        {"next", "use ipairs or a numeric `for`, or name the fields"},
        {"io.", "use `print`, or store results in an array"},
        {"pcall", "a fault cannot be caught there; test the condition with `if`"},
        {"xpcall", "a fault cannot be caught there; test the condition with `if`"},
    };
    for (size_t i = 0; i < MK_COUNT(advice); i++)
        if (!strncmp(name, advice[i].prefix, strlen(advice[i].prefix))) return advice[i].advice;
    return "call it before the launch, and pass the result";
}
