/* Tables made in a kernel. Each field is a variable of its own, so a table costs what its fields would as locals. A
 * subscript that varies is made constant by unrolling a short loop, or else compared with each position. */
#include "lift/lifter.h"

enum { MOST_FIELDS = 1024 };

static bool is_position(const value *key) {
    return key->kind == VALUE_DATA;
}

table_entry *mk_lift_find(table *in, const value *key) {
    uint64_t guess = is_position(key) ? (uint64_t)key->node->integer - 1 : 0;
    for (int n = 0, i = guess < (uint64_t)in->count ? (int)guess : 0; n < in->count; n++, i = (i + 1) % in->count) {
        const value *own = in->entries[i].key;
        if (own->kind == key->kind &&
            (is_position(key) ? own->node->integer == key->node->integer : own->string == key->string))
            return &in->entries[i];
    }
    return NULL;
}

table_entry *mk_lift_entry(lifter *l, table *to, const value *key) {
    table_entry *found = mk_lift_find(to, key);
    if (found) return found;
    if (to->count == MOST_FIELDS)
        return mk_lift_refuse(l, "a table in a kernel has %d fields at most: pass an array", MOST_FIELDS);
    if (to->count == to->capacity) {
        table_entry *larger = mk_lift_allocate(l, (size_t)MK_MAX(2 * to->count, 4), sizeof *larger);
        if (!larger) return NULL;
        for (int i = 0; i < to->count; i++) larger[i] = to->entries[i];
        to->entries = larger;
        to->capacity = MK_MAX(2 * to->count, 4);
    }
    const mk_word *string = is_position(key) ? NULL : key->string;
    int64_t position = string ? 0 : key->node->integer;
    const char *name = !string    ? mk_lift_format(l, "%s_%lld", to->name ? to->name : "item", (long long)position)
                       : to->name ? mk_lift_format(l, "%s_%s", to->name, string->string)
                                  : string->string;
    table_entry *entry = &to->entries[to->count++];
    *entry = (table_entry){
        key,
        {.name = name,
         .site = to->site ? mk_lift_site(l, to->site, string ? (const void *)string : &mk_lift_nil, position) : NULL}};
    return entry;
}

const value *mk_lift_new_table(lifter *l, site *at, const char *name, int room) {
    table *made = mk_lift_allocate(l, 1, sizeof *made);
    if (!made) return NULL;
    *made = (table){.room = room,
                    .metatable = &mk_lift_nil,
                    .name = name,
                    .site = at,
                    .region = l->region,
                    .loop = l->loop,
                    .serial = ++l->table_count};
    for (int i = 0; at && i < at->late_keys.count; i++) {
        table_entry *entry = mk_lift_entry(l, made, at->late_keys.items[i]);
        if (entry) mk_lift_assign(l, &entry->cell, &mk_lift_nil);
    }
    return mk_lift_value(l, (value){VALUE_TABLE, .table = made});
}

/* A string, or an integer that may not be constant yet. NULL too if it will be in the next pass. */
static const value *key_of(lifter *l, const value *key) {
    if (!key || key->kind == VALUE_STRING) return key;
    key = mk_lift_data(l, mk_lift_to_integer(l, key, "index a table with"), false);
    return key && !mk_lift_is_constant(key) && mk_lift_demand_constant(l, key->node, false) ? NULL : key;
}

static bool is_fixed(const value *key) {
    return key->kind == VALUE_STRING || mk_lift_is_constant(key);
}

static void *refuse_growth(lifter *l) {
    return mk_lift_refuse(l, "a table cannot grow in a kernel: give its constructor every item, or use "
                             "mk.private(type, n)");
}

void mk_lift_fill(lifter *l, const value *filled, values entries, int count) {
    if (filled && (filled->kind != VALUE_TABLE || filled->table->is_frozen)) filled = refuse_growth(l);
    if (!filled) return;
    for (int i = 1; i < entries.count; i += i + 1 < count ? 2 : 1) {
        const value *key = key_of(l, entries.items[MK_MIN(i, count - 1) - 1]);
        if (key && !is_fixed(key)) key = refuse_growth(l);
        if (key && i >= count)
            key = mk_lift_integer(l, (int64_t)((uint64_t)key->node->integer + (uint64_t)(i - count + 1)));
        table_entry *entry = key ? mk_lift_entry(l, filled->table, key) : NULL;
        if (entry) mk_lift_assign(l, &entry->cell, entries.items[i]);
    }
}

static table_entry *item(table *in, int64_t position) {
    return mk_lift_find(in, &(value){VALUE_DATA, .node = &(mk_node){.integer = position}});
}

/* The range of a table's integer keys. It starts at 1 or below, and may have gaps. */
typedef struct {
    int64_t first, last;
} positions;

static positions positions_of(const table *in) {
    positions range = {1, 0};
    for (int i = 0; i < in->count; i++) {
        const value *key = in->entries[i].key;
        if (is_position(key))
            range = (positions){MK_MIN(range.first, key->node->integer), MK_MAX(range.last, key->node->integer)};
    }
    return range;
}

/* Any count past the limit stands for the larger ones. */
static int count_positions(positions range) {
    return (int)MK_MIN((mk_wide)range.last - range.first + 1, MOST_FIELDS + 1);
}

mk_node *mk_lift_table_covers(lifter *l, const table *in, const value *position) {
    positions range = positions_of(in);
    return mk_lift_is_between(l, position, range.first, mk_lift_integer(l, range.last));
}

int64_t mk_lift_table_length(lifter *l, table *of) {
    int64_t length = 0;
    for (table_entry *entry; (entry = item(of, length + 1)); length++) {
        const value *v = mk_lift_read(l, &entry->cell);
        if (v && mk_lift_is_nil(v)) break;
        if (v && mk_lift_may_be(v, mk_lift_is_nil)) {
            mk_lift_refuse(l, "this table's length changes as the kernel runs: keep a count beside mk.private");
            break;
        }
    }
    return length;
}

/* The items as an array in constant memory, if they are all constants; or as many zeros. */
static mk_node *constant_array(lifter *l, table *in, bool of_zeros, bool *is_weak) {
    positions range = positions_of(in);
    int length = count_positions(range);
    mk_node **items = mk_lift_allocate(l, (size_t)length, sizeof *items);
    number_form form = {of_zeros ? &mk_int8 : NULL, false};
    for (int i = 0; items && i < length && !of_zeros; i++) {
        const table_entry *entry = item(in, range.first + i);
        const value *v = entry ? mk_lift_read(l, &entry->cell) : NULL;
        if (!v || !mk_lift_is_constant(v)) return NULL;
        if (!i) form = mk_lift_form(v);
        if (!mk_lift_meet(l, &form, v)) return NULL;
        items[i] = v->node;
    }
    if (!items) return NULL;
    *is_weak = form.is_weak;
    const mk_type *type = mk_array_type(l->b->types, form.type, (size_t)length, l->b->error);
    mk_node *data = type ? mk_compose(l->b, type, items, of_zeros ? 0 : (size_t)length) : NULL;
    mk_attributes name = {.text = mk_lift_identifier(l, in->name ? in->name : "items")};
    return mk_build(l->b, MK_TABLE, &name, &data, 1);
}

/* A key that is no position is a fault, which a subscript of any array that long reports. */
static values search(lifter *l, table *in, const value *key, values (*action)(lifter *, const value *, const void *),
                     const void *data) {
    positions range = positions_of(in);
    if (count_positions(range) > MOST_OPTIONS && mk_lift_demand_constant(l, key->node, true)) return FAILED_VALUES;
    if (count_positions(range) > MOST_OPTIONS)
        key = mk_lift_refuse(l,
                             "a table that is indexed at run time spans %d positions at most, unless all hold "
                             "constants: use mk.private(type, n)",
                             MOST_OPTIONS);
    if (!(key = mk_lift_hold(l, key, "position"))) return FAILED_VALUES;
    mk_lift_emit(l, MK_MAKE_WITH(l->b, MK_INDEX, range.first, constant_array(l, in, true, &(bool){0}), key->node));
    return mk_lift_each_position(l, key, range.first, count_positions(range), action, data);
}

static values read_position(lifter *l, const value *position, const void *in) {
    return mk_lift_one(l, mk_lift_table_index(l, (table *)in, position));
}

const value *mk_lift_table_index(lifter *l, table *in, const value *key) {
    if (!(key = key_of(l, key))) return NULL;
    if (is_fixed(key)) {
        const table_entry *entry = mk_lift_find(in, key);
        return entry ? mk_lift_read(l, &entry->cell) : &mk_lift_nil;
    }
    positions range = positions_of(in);
    if (!count_positions(range))
        return mk_lift_refuse(l, "a table that is indexed at run time needs items at 1, 2, ...");
    bool is_weak;
    mk_node *constants = constant_array(l, in, false, &is_weak);
    if (constants) return mk_lift_data(l, MK_MAKE_WITH(l->b, MK_INDEX, range.first, constants, key->node), is_weak);
    return mk_lift_nth(search(l, in, key, read_position, in), 0);
}

void mk_lift_refuse_change(lifter *l) {
    mk_lift_refuse(l, "a table that is replaced or chosen at run time cannot also be changed in place: make a new "
                      "table, or only assign its fields");
}

/* A field that only some paths add is there from the start, as nil. */
static void *add_late_key(lifter *l, site *at, const value *key) {
    for (int i = 0; i < at->late_keys.count; i++)
        if (at->late_keys.items[i]->string == key->string) return NULL;
    const value **keys = mk_lift_allocate(l, (size_t)at->late_keys.count + 1, sizeof *keys);
    if (!keys) return NULL;
    for (int i = 0; i <= at->late_keys.count; i++) keys[i] = i ? at->late_keys.items[i - 1] : key;
    at->late_keys = (values){keys, at->late_keys.count + 1};
    l->must_repeat = true;
    return NULL;
}

static table_entry *new_entry(lifter *l, table *in, const value *key) {
    const value *handler = mk_lift_metamethod(l, &(value){VALUE_TABLE, .table = in}, "__newindex");
    if (handler && !mk_lift_is_nil(handler)) return mk_lift_refuse(l, "a kernel does not call __newindex");
    if (is_position(key) && (in->region != l->region || in->room-- <= 0)) return refuse_growth(l);
    return in->region == l->region || !in->site ? mk_lift_entry(l, in, key) : add_late_key(l, in->site, key);
}

typedef struct {
    table *in;
    const value *stored;
} pending_store;

static values store_position(lifter *l, const value *position, const void *data) {
    const pending_store *store = data;
    mk_lift_table_store(l, store->in, position, store->stored);
    return NO_VALUES;
}

void mk_lift_table_store(lifter *l, table *in, const value *key, const value *v) {
    if (in->is_frozen) mk_lift_refuse_change(l);
    if (in->is_frozen || !(key = key_of(l, key))) return;
    in->is_changed_in_loop |= in->loop != l->loop;
    if (is_fixed(key)) {
        table_entry *entry = mk_lift_find(in, key);
        if (entry || (entry = new_entry(l, in, key))) mk_lift_assign(l, &entry->cell, v);
        return;
    }
    if (count_positions(positions_of(in)))
        search(l, in, key, store_position, &(pending_store){in, mk_lift_hold(l, v, "item")});
    else
        refuse_growth(l);
}
