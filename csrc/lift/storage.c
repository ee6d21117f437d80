/* Variables whose value depends on the path taken. Storage is itself a value: it has the form of everything that is
 * assigned to it, with a variable wherever those differ. Numbers meet in one type; a row keeps its array and varies its
 * subscripts; a table varies field by field; and values of different forms make a choice, with a variable that tells
 * which one it holds. Storage only ever widens, so the passes end. */
#include "lift/lifter.h"

enum { DEEPEST_STORAGE = 8 };

typedef struct {
    const char *name;
    int since;
    int depth;
} variables;

static bool same_form(lifter *l, const value *a, const value *b);

static bool same_keys(lifter *l, const table *a, table *b) {
    if (a->count != b->count || !same_form(l, a->metatable, b->metatable)) return false;
    for (int i = 0; i < a->count; i++)
        if (!mk_lift_find(b, a->entries[i].key)) return false;
    return true;
}

static bool same_form(lifter *l, const value *a, const value *b) {
    if (a->kind != b->kind) return false;
    switch (a->kind) {
    case VALUE_NIL: return true;
    case VALUE_DATA: return mk_lift_meet(l, &(number_form){a->node->type, a->is_weak}, b);
    case VALUE_PLACE: return mk_lift_same_path(a->node, b->node);
    case VALUE_STRING: return a->string == b->string;
    case VALUE_TYPE: return a->type == b->type;
    case VALUE_TABLE: return same_keys(l, a->table, b->table);
    case VALUE_CLOSURE: return a->site == b->site;
    case VALUE_BUILTIN: return a->builtin == b->builtin;
    default: return a->input == b->input;
    }
}

static int find_option(lifter *l, values options, const value *v) {
    for (int i = 0; i < options.count; i++)
        if (same_form(l, options.items[i], v)) return i;
    return -1;
}

static const value *storable(lifter *l, const value *v) {
    if (v->kind == VALUE_METHOD) return mk_lift_refuse(l, "the function's bytecode is damaged");
    return v->kind == VALUE_PLACE ? mk_lift_storable_place(l, v) : v;
}

static mk_node *variable(lifter *l, variables in, const char *suffix, const mk_type *type) {
    const char *name = suffix ? mk_lift_format(l, "%s_%s", in.name ? in.name : "t", suffix) : in.name;
    return mk_lift_symbol(l, name, type, (symbol_facts){.is_mutable = in.since});
}

static const value *widen_data(lifter *l, const value *storage, const value *v, variables in) {
    if (!storage) storage = mk_lift_is_constant(v) ? v : NULL;
    number_form form = mk_lift_form(storage ? storage : v);
    mk_lift_meet(l, &form, v);
    if (storage && storage->node->type == form.type && storage->is_weak == form.is_weak) {
        if (!mk_lift_is_constant(storage)) return storage;
        if (mk_lift_is_constant(v) && v->node->type == form.type && v->node->integer == storage->node->integer)
            return storage;
    }
    return mk_lift_data(l, variable(l, in, NULL, form.type), form.is_weak);
}

static mk_node *with_varying_subscripts(lifter *l, mk_node *place, variables in) {
    if (!place->count) return place;
    mk_node *children[] = {with_varying_subscripts(l, place->children[0], in), NULL};
    if (place->op == MK_INDEX) children[1] = variable(l, in, "index", &mk_int64);
    return mk_rebuild(l->b, place, children, place->count);
}

static const value *widen(lifter *l, const value *storage, const value *v, variables in);

static const value *widen_table(lifter *l, const value *storage, table *from, variables in) {
    if (++in.depth > DEEPEST_STORAGE)
        return mk_lift_refuse(l, "tables cannot grow or nest without bound in a kernel: use mk.private for a list");
    const value *wider = mk_lift_new_table(l, NULL, in.name, 0);
    if (!wider) return NULL;
    wider->table->is_frozen = wider->table->is_storage = true;
    wider->table->metatable = from->metatable;
    bool is_wider = !storage;
    for (int i = 0; i < from->count; i++) {
        table_entry *entry = mk_lift_entry(l, wider->table, from->entries[i].key);
        if (!entry) return NULL;
        const value *old = storage ? mk_lift_find(storage->table, entry->key)->cell.value : NULL;
        variables field = {entry->cell.name, in.since, in.depth};
        entry->cell.value = widen(l, old, mk_lift_read(l, &from->entries[i].cell), field);
        if (!entry->cell.value) return NULL;
        is_wider |= entry->cell.value != old;
    }
    return is_wider ? wider : storage;
}

/* `storage` is NULL or of the value's form. */
static const value *widen_option(lifter *l, const value *storage, const value *v, variables in) {
    if (v->kind == VALUE_DATA) return widen_data(l, storage, v, in);
    if (v->kind == VALUE_TABLE) return widen_table(l, storage, v->table, in);
    /* Code makes a closure or an array in one place, so it cannot tell one iteration's from the next's. */
    site *maker = v->kind == VALUE_PLACE     ? mk_lift_facts(l, mk_place_root(v->node))->array
                  : v->kind == VALUE_CLOSURE ? v->site
                                             : NULL;
    if (maker && in.since && maker->loop > in.since)
        return mk_lift_refuse(l, "%s that is made in a loop cannot outlive its iteration: make it before the loop",
                              v->kind == VALUE_PLACE ? "an array" : "a function");
    if (maker && v->kind == VALUE_PLACE && !maker->loop && !maker->is_declared_first)
        maker->is_declared_first = l->must_repeat = true;
    if (storage) return storage;
    if (v->kind == VALUE_PLACE) return mk_lift_load(l, with_varying_subscripts(l, v->node, in));
    if (v->kind != VALUE_OUTSIDE) return v;
    const value *subscripts[MK_MAX_RANK];
    for (int i = 0; i < v->parts.count; i++)
        if (!(subscripts[i] = mk_lift_data(l, variable(l, in, "index", &mk_int64), false))) return NULL;
    values parts = mk_lift_list(l, (values){subscripts, v->parts.count});
    return mk_lift_value(l, (value){VALUE_OUTSIDE, .input = v->input, .parts = parts});
}

static mk_node *tag_for(lifter *l, const mk_node *tag, int option) {
    return mk_integer(l->b, tag->type, option);
}

static const value *new_choice(lifter *l, const value **options, int count, variables in) {
    bool is_pair = count == 2;
    const value *last = options[count - 1];
    if (is_pair && (mk_lift_is_nil(last) || mk_lift_is_boolean(last))) { /* so that "is set" means what it says */
        options[1] = options[0];
        options[0] = last;
    }
    mk_node *tag = variable(l, in, is_pair ? "is_set" : "kind", is_pair ? &mk_bool : &mk_int32);
    for (int i = 0; tag && i < count; i++) {
        value option = *options[i];
        option.when = !is_pair ? MK_MAKE(l->b, MK_EQ, tag, tag_for(l, tag, i)) : i ? tag : mk_lift_not(l, tag);
        if (!option.when || !(options[i] = mk_lift_value(l, option))) return NULL;
    }
    if (!tag) return NULL;
    return mk_lift_value(l, (value){VALUE_CHOICE, .node = tag, .parts = mk_lift_list(l, (values){options, count})});
}

static const value *widen(lifter *l, const value *storage, const value *v, variables in) {
    if (!v) return NULL;
    const value *options[MOST_OPTIONS];
    values old = storage ? mk_lift_options(&storage) : NO_VALUES, added = mk_lift_options(&v);
    int count = old.count;
    for (int i = 0; i < count; i++) options[i] = old.items[i];
    bool is_wider = false;
    for (int i = 0; i < added.count; i++) {
        const value *option = storable(l, added.items[i]);
        if (!option) return NULL;
        int at = find_option(l, (values){options, count}, option);
        if (at < 0 && count == MOST_OPTIONS)
            return mk_lift_refuse(l,
                                  "a variable may hold %d different arrays, tables or functions at most: keep an "
                                  "index instead",
                                  MOST_OPTIONS);
        if (at < 0) options[at = count++] = NULL;
        const value *wider = widen_option(l, options[at], option, in);
        if (!wider) return NULL;
        is_wider |= wider != options[at];
        options[at] = wider;
    }
    if (is_wider) storage = count == 1 ? options[0] : new_choice(l, options, count, in);
    if (storage && mk_lift_may_be(storage, mk_lift_is_nil))
        mk_lift_note_test(l, v); /* whatever reads it is ready for nil */
    return storage;
}

const value *mk_lift_widen(lifter *l, const value *storage, const value *v, const char *name, int since) {
    return widen(l, storage, v, (variables){name, since, 0});
}

static void assign_node(lifter *l, mk_node *to, mk_node *from) {
    if (to->op == MK_CONSTANT || to == from) return;
    mk_lift_forget(l, to);
    mk_lift_emit(l, MK_MAKE(l->b, MK_ASSIGN, to, from ? mk_lift_cast(l, from, to->type) : mk_zero(l->b, to->type)));
}

/* With no value, everything becomes zero. */
static void copy_option(lifter *l, const value *storage, const value *v, bool clears) {
    if (storage->kind == VALUE_DATA) assign_node(l, storage->node, v ? v->node : NULL);
    if (storage->kind == VALUE_PLACE) {
        const mk_node *from = v ? v->node : NULL;
        for (const mk_node *to = storage->node; to->count; to = to->children[0], from = v ? from->children[0] : NULL)
            if (to->op == MK_INDEX) assign_node(l, to->children[1], v ? from->children[1] : NULL);
    }
    for (int i = 0; i < storage->parts.count; i++)
        copy_option(l, storage->parts.items[i], v ? v->parts.items[i] : NULL, clears);
    if (storage->kind == VALUE_CHOICE) assign_node(l, storage->node, NULL);
    for (int i = 0; storage->kind == VALUE_TABLE && i < storage->table->count; i++) {
        const table_entry *field = &storage->table->entries[i];
        if (v)
            mk_lift_copy(l, field->cell.value, mk_lift_read(l, &mk_lift_find(v->table, field->key)->cell), clears);
        else
            copy_option(l, field->cell.value, NULL, clears);
    }
}

void mk_lift_copy(lifter *l, const value *storage, const value *v, bool clears) {
    if (!storage || !v) return;
    if (v->kind == VALUE_PLACE) mk_lift_discard(l, v); /* only its subscripts are kept, so check them here */
    values options = mk_lift_options(&storage), given = mk_lift_options(&v);
    mk_node *tag = NULL;
    uint64_t filled = 0;
    for (int i = 0; i < given.count; i++) {
        const value *option = storable(l, given.items[i]);
        int at = option ? find_option(l, options, option) : -1;
        if (at < 0) return;
        if (filled >> at & 1) {
            branch holds = mk_lift_then(l, given.items[i]->when);
            copy_option(l, options.items[at], option, clears);
            mk_lift_else(l, &holds, NO_VALUES);
            mk_lift_end(l, &holds, NO_VALUES, NULL);
        } else {
            copy_option(l, options.items[at], option, clears);
        }
        filled |= (uint64_t)1 << at;
        if (storage->kind != VALUE_CHOICE) continue;
        mk_node *own = tag_for(l, storage->node, at);
        tag = i ? mk_lift_select(l, given.items[i]->when, own, tag) : own;
    }
    for (int i = 0; clears && i < options.count; i++)
        if (!(filled >> i & 1)) copy_option(l, options.items[i], NULL, clears);
    if (tag) assign_node(l, storage->node, tag);
}

void mk_lift_merge(lifter *l, site *into, const value *v, const char *name, int since, bool clears) {
    const value *wider = into ? mk_lift_widen(l, into->storage, v, name, since) : NULL;
    if (!wider) return;
    l->must_repeat |= wider != into->storage;
    into->storage = wider;
    mk_lift_copy(l, wider, v, clears);
}

static bool freeze(lifter *l, const value *v, int first_table, int depth) {
    if (!v || depth > DEEPEST_STORAGE) return false;
    bool is_shared = false;
    for (int i = 0; v->kind == VALUE_CHOICE && i < v->parts.count; i++)
        is_shared |= freeze(l, v->parts.items[i], first_table, depth);
    if (v->kind != VALUE_TABLE) return is_shared;
    table *frozen = v->table;
    if (frozen->is_frozen) return true;
    if (frozen->is_changed_in_loop) mk_lift_refuse_change(l);
    frozen->is_frozen = true;
    for (int i = 0; i < frozen->count; i++)
        is_shared |= freeze(l, mk_lift_read(l, &frozen->entries[i].cell), first_table, depth + 1);
    return is_shared || frozen->serial < first_table;
}

bool mk_lift_freeze(lifter *l, const value *v, int first_table) {
    return freeze(l, v, first_table, 0);
}

const value *mk_lift_thaw(lifter *l, const value *storage, site *at) {
    if (!storage || !at) return storage;
    if (storage->kind == VALUE_CHOICE) {
        const value *options[MOST_OPTIONS];
        for (int i = 0; i < storage->parts.count; i++) {
            const value *thawed = mk_lift_thaw(l, storage->parts.items[i], mk_lift_site(l, at, NULL, ~i));
            if (!thawed) return NULL;
            value option = *thawed;
            option.when = storage->parts.items[i]->when;
            if (!(options[i] = mk_lift_value(l, option))) return NULL;
        }
        return mk_lift_value(l,
                             (value){VALUE_CHOICE, .parts = mk_lift_list(l, (values){options, storage->parts.count})});
    }
    if (storage->kind != VALUE_TABLE) return storage;
    const value *thawed = mk_lift_new_table(l, at, storage->table->name, 0);
    for (int i = 0; thawed && i < storage->table->count; i++) {
        const table_entry *field = &storage->table->entries[i];
        table_entry *entry = mk_lift_entry(l, thawed->table, field->key);
        if (entry) mk_lift_assign(l, &entry->cell, mk_lift_thaw(l, field->cell.value, entry->cell.site));
    }
    if (thawed) thawed->table->metatable = storage->table->metatable;
    return thawed;
}

static bool is_same_table(const value *a, const value *b) {
    return a && b && a->kind == VALUE_TABLE && b->kind == VALUE_TABLE && a->table == b->table;
}

void mk_lift_assign(lifter *l, cell *to, const value *v) {
    if (!to || !l->is_reachable) return;
    site *at = to->site;
    bool is_first = !to->region;
    if (is_first) to->since = l->region_count;
    if (at && !at->varies && !is_first && to->region != l->region) {
        if (is_same_table(to->value, v)) return;
        at->varies = l->must_repeat = true;
        mk_lift_freeze(l, to->value, 0);
        at->storage = mk_lift_widen(l, NULL, to->value, to->name, to->since);
    }
    to->region = l->region;
    if (!at || !at->varies) {
        to->value = mk_lift_hold(l, v, to->name);
        return;
    }
    /* What has several parts may be made of the storage's own variables. */
    if (v && v->kind != VALUE_DATA) v = mk_lift_hold(l, v, to->name);
    mk_lift_freeze(l, v, 0);
    mk_lift_merge(l, at, v, to->name, to->since, is_first);
}

const value *mk_lift_read(lifter *l, const cell *from) {
    const value *v = !from ? NULL : from->site && from->site->varies ? from->site->storage : from->value;
    /* In what Lua compiles, only an earlier refusal or a demand for another pass leaves a variable empty. */
    return v || l->must_repeat ? v : mk_lift_refuse(l, "a variable is read before it is assigned");
}
