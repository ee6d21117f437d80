/* Rows and structs in variables, and stores to memory.
 *
 * A row is its array with some subscripts. So is a struct, and assigning its fields changes the array, as with a Lua
 * list of tables. But in Lua a variable keeps its table when the list's element is replaced, which is what makes a swap
 * work. So in a kernel that assigns whole structs of some type, a variable takes a copy, which stays attached to its
 * element until that is replaced: until then, a store to either one goes to both. */
#include "lift/lifter.h"

struct struct_copy {
    mk_node *variable, *element, *is_attached;
    struct_copy *earlier;
};

mk_node *mk_lift_hold_subscripts(lifter *l, mk_node *place, const char *name) {
    if (!place || !place->count) return place;
    mk_node *children[] = {mk_lift_hold_subscripts(l, place->children[0], name), NULL};
    if (place->op == MK_INDEX) children[1] = mk_lift_hold_node(l, place->children[1], name);
    return mk_rebuild(l->b, place, children, place->count);
}

bool mk_lift_same_path(const mk_node *a, const mk_node *b) {
    for (; a->count && a->op == b->op && a->integer == b->integer; a = a->children[0]) b = b->children[0];
    return a == b;
}

/* What stands for a place's array in every pass. */
static const void *array_of(lifter *l, mk_node *place) {
    const mk_node *root = mk_place_root(place);
    const site *maker = mk_lift_facts(l, root)->array;
    return maker ? (const void *)maker : root;
}

/* Of a struct type, or of an array. */
static bool *is_replaced(lifter *l, const void *subject) {
    site *at = mk_lift_site(l, NULL, subject, 0);
    return at ? &at->is_replaced : &l->is_abandoned;
}

static void note_replacement(lifter *l, const void *subject) {
    bool *known = is_replaced(l, subject);
    if (!*known) mk_lift_start_over(l);
    *known = true;
}

static void note_replaced_type(lifter *l, const mk_type *type) {
    while (type->kind == MK_TYPE_ARRAY) type = type->element;
    if (type->kind != MK_TYPE_STRUCT || *is_replaced(l, type)) return;
    note_replacement(l, type);
    for (size_t i = 0; i < type->length; i++) note_replaced_type(l, type->fields[i].type);
}

const value *mk_lift_hold_place(lifter *l, const value *place, const char *name) {
    mk_builder *b = l->b;
    if (place->is_held || !place->node->count) return place;
    value held = *place;
    held.is_held = true;
    held.node = mk_lift_hold_subscripts(l, place->node, mk_lift_format(l, "%s_index", name ? name : "row"));
    if (!held.node) return NULL;
    if (held.is_copy || held.node->type->kind != MK_TYPE_STRUCT || !*is_replaced(l, held.node->type)) {
        mk_lift_discard(l, &(value){VALUE_PLACE, .node = held.node});
        return mk_lift_value(l, held);
    }
    struct_copy *copy = mk_lift_allocate(l, 1, sizeof *copy);
    if (!copy) return NULL;
    *copy = (struct_copy){mk_lift_symbol(l, name, held.node->type, (symbol_facts){.is_mutable = true, .copy = copy}),
                          held.node, mk_lift_symbol(l, "is_attached", &mk_bool, (symbol_facts){.is_mutable = true}),
                          l->struct_copies};
    mk_lift_emit(l, MK_MAKE(b, MK_ASSIGN, copy->variable, copy->element));
    mk_lift_emit(l, MK_MAKE(b, MK_ASSIGN, copy->is_attached, mk_integer(b, &mk_bool, true)));
    if (b->error->status) return NULL;
    l->struct_copies = copy;
    held.is_copy = true;
    held.node = copy->variable;
    return mk_lift_value(l, held);
}

/* The same part of another whole. */
static mk_node *moved(mk_builder *b, mk_node *part, const mk_node *from, mk_node *to) {
    if (part == from) return to;
    mk_node *children[] = {moved(b, part->children[0], from, to), part->count > 1 ? part->children[1] : NULL};
    return mk_rebuild(b, part, children, part->count);
}

static const struct_copy *copy_of(lifter *l, mk_node *place) {
    const symbol_facts *facts = mk_lift_facts(l, mk_place_root(place));
    return facts ? facts->copy : NULL;
}

const value *mk_lift_storable_place(lifter *l, const value *place) {
    const struct_copy *copy = place->is_copy ? copy_of(l, place->node) : NULL;
    mk_node *element = copy ? moved(l->b, place->node, copy->variable, copy->element) : place->node;
    if (!element) return NULL;
    bool is_struct = element->type->kind == MK_TYPE_STRUCT;
    if ((copy || !place->is_copy) && !((copy || is_struct) && *is_replaced(l, array_of(l, element))))
        return copy ? mk_lift_load(l, element) : place;
    if (is_struct) return mk_lift_data(l, place->node, false);
    return mk_lift_refuse(l, "this variable cannot hold an array inside a struct that is replaced: hold the struct");
}

/* Moves out from a place to the whole that has the same path as `other`, if there is one. */
static bool find_whole(mk_node **place, const mk_node *other) {
    for (; !mk_lift_same_path(*place, other); *place = (*place)->children[0])
        if (!(*place)->count) return false;
    return true;
}

static mk_node *same_subscripts(lifter *l, mk_node *a, mk_node *b) {
    if (!a->count) return mk_integer(l->b, &mk_bool, true);
    mk_node *outer = same_subscripts(l, a->children[0], b->children[0]);
    if (a->op != MK_INDEX || a->children[1] == b->children[1]) return outer;
    return mk_lift_and(l, outer, mk_lift_fold(l, MK_MAKE(l->b, MK_EQ, a->children[1], b->children[1])));
}

/* What a store to `place` does to the copies, other than `writer`. */
static void update_copies(lifter *l, mk_node *place, const struct_copy *writer) {
    mk_builder *b = l->b;
    for (const struct_copy *copy = l->struct_copies; copy; copy = copy->earlier) {
        mk_node *replaced = copy->element, *changed = place;
        if (copy == writer) continue;
        if (find_whole(&replaced, place)) {
            mk_node *is_other = mk_lift_not(l, same_subscripts(l, replaced, place));
            mk_lift_emit(l, MK_MAKE(b, MK_ASSIGN, copy->is_attached, mk_lift_and(l, is_other, copy->is_attached)));
        } else if (find_whole(&changed, copy->element)) {
            mk_node *is_same = mk_lift_and(l, same_subscripts(l, changed, copy->element), copy->is_attached);
            mk_lift_emit(l,
                         mk_when(b, is_same, MK_MAKE(b, MK_ASSIGN, moved(b, place, changed, copy->variable), place)));
        }
    }
}

static void store_through(lifter *l, const struct_copy *copy, mk_node *part) {
    mk_node *place = moved(l->b, part, copy->variable, copy->element);
    branch attached = mk_lift_then(l, copy->is_attached);
    mk_lift_emit(l, MK_MAKE(l->b, MK_ASSIGN, place, part));
    if (place) update_copies(l, place, copy);
    mk_lift_else(l, &attached, NO_VALUES);
    mk_lift_end(l, &attached, NO_VALUES, NULL);
}

void mk_lift_store_in_place(lifter *l, const value *container, const value *key, const value *v) {
    mk_node *place = mk_lift_element(l, container->node, key);
    if (l->struct_copies) place = mk_lift_hold_subscripts(l, place, "index");
    if (!place) return;
    const struct_copy *copy = copy_of(l, place);
    if (place->type->kind > MK_TYPE_STRUCT) {
        mk_lift_refuse(l, "a whole row cannot be assigned: copy its elements in a loop");
    } else if (l->request->result && mk_place_root(place)->type->kind == MK_TYPE_VIEW) {
        mk_lift_refuse(l, "a function in an expression cannot store to '%s': return the value, or use mk.kernel",
                       mk_place_root(place)->text);
    } else if (container->is_copy && !copy) {
        mk_lift_refuse(l, "a struct that is chosen at run time cannot be changed if its array's elements are also "
                          "replaced: keep its index, and assign `array[index].field`");
    } else {
        if (place->type->kind == MK_TYPE_STRUCT) note_replacement(l, array_of(l, copy ? copy->element : place));
        note_replaced_type(l, place->type);
        mk_lift_emit(l, MK_MAKE(l->b, MK_ASSIGN, place, mk_lift_convert(l, v, place->type)));
        if (copy)
            store_through(l, copy, place);
        else
            update_copies(l, place, NULL);
    }
}
