/* The kinds of step. Each is a closure over the state and a list of kept arguments, whose other keys are below. */
#include <math.h>
#include <string.h>

#include "bind/kernel.h"
#include "bind/record.h"
#include "bind/scalar.h"
#include "bind/value.h"
#include "fuse/assign.h"

#define KEPT lua_upvalueindex(2)

enum {
    COUNT = 0,
    OWNED = -1,  /* the arrays that closing the recording closes */
    LAST = -2,   /* by position, the numbers as they were last used */
    ARRAYS = -3, /* by input, those that a Lua kernel had; by operand, the places of a mapped function's numbers */
    SPECIALISATION = -4, /* that those belong to */
    DEEPEST_COPY = 3,
};

/* Keeps the array on top of the stack, and leaves it there. */
static void own_array(lua_State *L, int kept) {
    lua_rawgeti(L, kept, OWNED);
    lua_pushvalue(L, -2);
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
    lua_pop(L, 1);
}

/* Replaces the value on top of the stack. */
static void detach(lua_State *L, mk_state *state, int kept, int depth) {
    int original = lua_gettop(L);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    const mk_array *array = mk_test_array(L, state, original);
    if (array && array->storage) {
        mk_push_view(L, state, array);
        own_array(L, kept);
    } else if (depth && lua_istable(L, original)) {
        lua_newtable(L);
        for (lua_pushnil(L); lua_next(L, original);) {
            detach(L, state, kept, depth - 1);
            lua_pushvalue(L, -2);
            lua_insert(L, -2);
            lua_rawset(L, original + 1);
        }
    }
    if (lua_gettop(L) > original) lua_replace(L, original);
}

static int push_kept(lua_State *L, int count) {
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    lua_createtable(L, count, 4);
    lua_pushinteger(L, count);
    lua_rawseti(L, -2, COUNT);
    for (int key = OWNED; key >= ARRAYS; key--) {
        lua_newtable(L);
        lua_rawseti(L, -2, key);
    }
    return lua_gettop(L);
}

/* Of the stack's values from `first` to `last`. Tables before `first_shared` are copied. */
static int push_kept_arguments(lua_State *L, mk_state *state, int first, int last, int first_shared) {
    int kept = push_kept(L, last - first + 1);
    for (int i = first; i <= last; i++) {
        lua_pushvalue(L, i);
        detach(L, state, kept, i < first_shared ? DEEPEST_COPY : 0);
        lua_rawseti(L, kept, i - first + 1);
    }
    return kept;
}

/* In place of the step's own argument, which it returns. */
static bool unpack_kept(lua_State *L) {
    bool is_first = lua_toboolean(L, 1);
    lua_rawgeti(L, KEPT, COUNT);
    int count = (int)lua_tointeger(L, -1);
    lua_settop(L, 0);
    luaL_checkstack(L, count + LUA_MINSTACK, NULL);
    for (int i = 1; i <= count; i++) lua_rawgeti(L, KEPT, i);
    return is_first;
}

/* Takes the kept list and `more` upvalues from the stack. */
static void record_closure(lua_State *L, mk_state *state, lua_CFunction step, int more) {
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_insert(L, -more - 2);
    lua_pushcclosure(L, step, more + 2);
    mk_record_step(L, state);
}

void mk_close_kept_arrays(lua_State *L, int index) {
    int top = lua_gettop(L);
    lua_getupvalue(L, index, 2);
    lua_rawgeti(L, -1, OWNED);
    for (lua_Integer i = 1; lua_rawgeti(L, top + 2, i) != LUA_TNIL; i++, lua_pop(L, 1))
        mk_close_array_object(lua_touserdata(L, -1));
    lua_settop(L, top);
}

/* Pops a value, and is true if it is not the one that was last noted at that position. */
static bool note_value(lua_State *L, lua_Integer position) {
    lua_rawgeti(L, KEPT, LAST);
    lua_insert(L, -2);
    lua_rawgeti(L, -2, position);
    bool differs = !lua_rawequal(L, -1, -2) ||
                   (lua_type(L, -1) == LUA_TNUMBER && !signbit(lua_tonumber(L, -1)) != !signbit(lua_tonumber(L, -2)));
    lua_pop(L, 1);
    lua_rawseti(L, -2, position);
    lua_pop(L, 1);
    return differs;
}

static int answer(lua_State *L, bool value) {
    lua_pushboolean(L, value);
    return 1;
}

bool mk_has_changing_argument(lua_State *L, const mk_state *state, int first, bool tables) {
    for (int i = first; i <= lua_gettop(L); i++)
        if (mk_is_scalar_object(L, state, i) || (tables && lua_istable(L, i))) return true;
    return false;
}

static int call_again(lua_State *L) {
    mk_state *state = mk_state_of(L);
    unpack_kept(L);
    for (int i = 2; i <= lua_gettop(L); i++) mk_unwrap_scalar(L, state, i, true);
    lua_call(L, lua_gettop(L) - 1, 0);
    return answer(L, true);
}

void mk_record_call(lua_State *L, mk_state *state, int first) {
    lua_Debug frame;
    lua_getstack(L, 0, &frame);
    lua_getinfo(L, "f", &frame);
    lua_insert(L, 1);
    push_kept_arguments(L, state, 1, lua_gettop(L), first + 1);
    lua_remove(L, 1);
    record_closure(L, state, call_again, 0);
}

static int call_if_changed(lua_State *L) {
    mk_state *state = mk_state_of(L);
    unpack_kept(L);
    bool has_changed = false;
    for (int i = 2; i <= lua_gettop(L); i++) {
        if (!mk_unwrap_scalar(L, state, i, true)) continue;
        lua_pushvalue(L, i);
        has_changed |= note_value(L, i);
    }
    if (has_changed && lua_pcall(L, lua_gettop(L) - 1, 0, 0) != LUA_OK) {
        lua_newtable(L);
        lua_rawseti(L, KEPT, LAST);
        return lua_error(L);
    }
    return answer(L, has_changed);
}

/* (function, arguments...): if it is recorded now, makes a step of the call and returns true. */
static int record_library_call(lua_State *L) {
    mk_state *state = mk_state_of(L);
    if (!mk_is_recording(state)) return answer(L, false);
    push_kept_arguments(L, state, 1, lua_gettop(L), lua_gettop(L) + 1);
    record_closure(L, state, call_if_changed, 0);
    return answer(L, true);
}

bool mk_reads_outside_numbers(const mk_specialisation *s) {
    for (size_t i = 1; i < s->lifted.inputs.count; i++) {
        const mk_input *input = s->lifted.inputs.items[i];
        bool is_outside = input->parent && input->parent->found.kind != MK_FOUND_LIBRARY;
        if (input->found.kind == MK_FOUND_VALUE || (is_outside && input->found.kind <= MK_FOUND_STRING)) return true;
    }
    return false;
}

static bool is_same_path(const mk_input *a, const mk_input *b) {
    for (; a && b; a = a->parent, b = b->parent)
        if (a->step != b->step || (a->step == MK_STEP_FIELD ? strcmp(a->key, b->key) != 0 : a->position != b->position))
            return false;
    return a == b;
}

static bool is_array_input(const mk_input *input) {
    return input->found.kind == MK_FOUND_ARRAY && !input->twin;
}

static void keep_arrays(lua_State *L, mk_state *state, const mk_specialisation *s) {
    lua_rawgeti(L, KEPT, ARRAYS);
    for (size_t i = 1; i < s->lifted.inputs.count; i++) {
        if (!is_array_input(s->lifted.inputs.items[i]) || !s->readings[i].array->storage) continue;
        mk_push_view(L, state, s->readings[i].array);
        own_array(L, KEPT);
        lua_rawseti(L, -2, (lua_Integer)i);
    }
    lua_pop(L, 1);
}

/* Variables and fields may have been given other arrays since. */
static void restore_arrays(lua_State *L, const mk_specialisation *recorded, mk_specialisation *s) {
    lua_rawgeti(L, KEPT, ARRAYS);
    for (size_t i = 1; i < s->lifted.inputs.count; i++) {
        const mk_input *input = s->lifted.inputs.items[i];
        if (!is_array_input(input)) continue;
        size_t k = s == recorded ? i : 0;
        while (k < recorded->lifted.inputs.count && !is_same_path(input, recorded->lifted.inputs.items[k])) k++;
        lua_rawgeti(L, -1, (lua_Integer)k);
        const mk_array *array = s->readings[i].array = lua_touserdata(L, -1);
        lua_pop(L, 1);
        if (!array || array->type != input->found.type || array->rank != input->found.rank)
            mk_raise_format(L, "'%s' is not the array that was recorded: record again", input->name);
    }
    lua_pop(L, 1);
}

typedef struct {
    mk_space space;
    bool is_unchecked;
    char name[];
} lifted_launch;

/* It keeps the arguments, the function and its family. */
static int launch_again(lua_State *L) {
    mk_state *state = mk_state_of(L);
    const lifted_launch *launch = lua_touserdata(L, lua_upvalueindex(3));
    bool is_first = unpack_kept(L), has_scalar = is_first && mk_has_changing_argument(L, state, 1, false);
    int family = lua_gettop(L);
    mk_lift_source source = {L, state, family - 1, 1, family - 2, .ignores_arrays = true};
    lua_rawgeti(L, KEPT, SPECIALISATION);
    mk_specialisation *recorded = lua_touserdata(L, -1), *s = recorded;
    if (is_first || !mk_specialisation_fits(recorded, &source, family + 1, launch->space.rank)) {
        source.ignores_arrays = false;
        lua_settop(L, family);
        mk_lift_request request = {launch->name,         source.argument_count, launch->space.rank,
                                   launch->is_unchecked, mk_describe_input,     .data = &source};
        s = mk_specialise(&request, family, NULL);
        mk_check_space_rank(L, launch->name, s->lifted.rank, &launch->space);
    }
    bool is_live = !is_first || has_scalar || mk_reads_outside_numbers(s);
    if (!is_first) {
        restore_arrays(L, recorded, s);
    } else if (is_live) {
        keep_arrays(L, state, s);
        lua_pushvalue(L, family + 1);
        lua_rawseti(L, KEPT, SPECIALISATION);
    }
    return mk_launch_specialisation(&source, s, &launch->space, false) ? answer(L, is_live) : mk_raise(L);
}

void mk_record_lifted_launch(lua_State *L, mk_state *state, const mk_space *space, const char *name, bool is_unchecked,
                             int first) {
    push_kept_arguments(L, state, first, lua_gettop(L), first);
    lifted_launch *launch = lua_newuserdatauv(L, sizeof *launch + strlen(name) + 1, 0);
    *launch = (lifted_launch){*space, is_unchecked};
    memcpy(launch->name, name, strlen(name) + 1);
    record_closure(L, state, launch_again, 1);
}

/* Pushes an array that the recording does not reuse, and has the parent's operand read it. */
static void push_place(lua_State *L, mk_state *state, int kept, mk_expression *parent, size_t operand) {
    mk_expression *leaf = parent->operands[operand];
    mk_array *place = mk_push_closed_array(L, state);
    mk_capture *capture = mk_swap_capture(state->context, NULL);
    bool ok = leaf->array.rank ? mk_array_new(place, leaf->queue, leaf->array.type, leaf->array.rank, leaf->array.shape,
                                              &state->error)
                               : mk_array_new(place, leaf->queue, leaf->array.type, 1, &(int64_t){1}, &state->error);
    mk_swap_capture(state->context, capture);
    if (!ok) mk_raise(L);
    mk_storage_retain(place->storage);
    mk_expression_settle(leaf, place);
    parent->arrays++;
    own_array(L, kept);
}

/* Behind the back of the recording, and of the expression that reads the place. */
static void fill_place(lua_State *L, mk_state *state, const mk_array *place, const void *bytes, lua_Integer position) {
    size_t size = place->storage->size;
    lua_pushlstring(L, bytes, size);
    if (!note_value(L, position)) return;
    mk_command command = {MK_COMMAND_WRITE, &(mk_region){place->storage, 0, size, false, true}, 1,
                          .has_spared_readers = true, .transfer = &(mk_transfer){(void *)bytes, size, 1, size, false}};
    mk_capture *capture = mk_swap_capture(state->context, NULL);
    bool ok = mk_submit(place->storage->queue, &command, &state->error);
    mk_swap_capture(state->context, capture);
    if (ok) return;
    lua_pushnil(L);
    note_value(L, position);
    mk_raise(L);
}

/* It keeps the scalar and its place. */
static int renew_operand(lua_State *L) {
    mk_state *state = mk_state_of(L);
    bool is_first = unpack_kept(L);
    const mk_array *place = mk_check_array(L, state, 2);
    char bytes[MK_LARGEST_SCALAR];
    if (!mk_value_from_lua(L, state, 1, place->type, bytes)) {
        mk_error_prefix(&state->error, "a scalar in a recorded expression: ");
        return mk_raise(L);
    }
    fill_place(L, state, place, bytes, 1);
    return answer(L, is_first);
}

void mk_record_operand(lua_State *L, mk_state *state, mk_expression *parent, size_t operand, int index) {
    int kept = push_kept(L, 2);
    lua_pushvalue(L, index);
    lua_rawseti(L, kept, 1);
    push_place(L, state, kept, parent, operand);
    lua_rawseti(L, kept, 2);
    record_closure(L, state, renew_operand, 0);
}

/* It keeps the function and the arguments. */
static int renew_mapped(lua_State *L) {
    mk_state *state = mk_state_of(L);
    bool is_first = unpack_kept(L);
    int top = lua_gettop(L);
    mk_lift_source source = {L, state, top + 1, 2, top - 1, .takes_elements = true, .ignores_arrays = true};
    lua_pushvalue(L, 1);
    lua_rawgeti(L, KEPT, SPECIALISATION);
    lua_rawgeti(L, KEPT, ARRAYS);
    mk_specialisation *s = lua_touserdata(L, top + 2);
    bool fits = mk_specialisation_fits(s, &source, top + 3, 0);
    if (fits && !mk_fill_numbers(&source, s)) return mk_raise(L);
    for (size_t i = 0; fits && i < s->lifted.parameters.count; i++, lua_pop(L, 1)) {
        if (lua_rawgeti(L, top + 3, (lua_Integer)i) == LUA_TNIL) continue;
        const mk_array *place = mk_check_array(L, state, -1);
        const mk_gathered *table = mk_table_of(s, i);
        fits = !table || !memcmp(table->shape, place->shape, (size_t)place->rank * sizeof *place->shape);
        if (fits) fill_place(L, state, place, table ? table->items : s->arguments[i].value, (lua_Integer)i);
    }
    return fits
               ? answer(L, is_first)
               : mk_raise_format(L,
                                 "a value that the function of mk.map or mk.reduce reads has changed its type or size: "
                                 "record again");
}

void mk_push_mapped_arguments(lua_State *L, mk_state *state, int first, int last) {
    int kept = push_kept(L, last - first + 2);
    lua_pushvalue(L, 1);
    lua_rawseti(L, kept, 1);
    for (int i = first; i <= last; i++) {
        const mk_array_object *object = mk_test_array_object(L, state, i);
        if (object) /* a closed one stands for its elements */
            mk_push_closed_array(L, state)->type = mk_outline_of(object)->type;
        else
            lua_pushvalue(L, i);
        lua_rawseti(L, kept, i - first + 2);
    }
}

void mk_record_mapped(lua_State *L, mk_state *state, mk_expression *call, int kept, int chosen) {
    const mk_specialisation *s = lua_touserdata(L, chosen);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    lua_pushvalue(L, kept);
    lua_pushvalue(L, chosen);
    lua_rawseti(L, kept, SPECIALISATION);
    lua_rawgeti(L, kept, ARRAYS);
    size_t others = call->count - s->lifted.parameters.count; /* a fold has one more operand */
    for (size_t i = 0; i < s->lifted.parameters.count; i++) {
        const mk_input *input = s->lifted.parameters.items[i].input;
        if (input && !input->rank && (input->found.kind == MK_FOUND_ARRAY || input->found.kind == MK_FOUND_ELEMENT))
            continue;
        push_place(L, state, kept, call, i + others);
        lua_rawseti(L, -2, (lua_Integer)i);
    }
    lua_pop(L, 1);
    record_closure(L, state, renew_mapped, 0);
}

/* (value, device): nil unless this is recorded, and else an array of one int64 that holds the value already. */
static int new_counter(lua_State *L) {
    mk_state *state = mk_state_of(L);
    if (!state->context->capture) return 0;
    int64_t value = luaL_checkinteger(L, 1);
    mk_queue *queue = mk_check_queue(L, state, 2);
    mk_array *counter = mk_push_closed_array(L, state);
    mk_capture *capture = mk_swap_capture(state->context, NULL);
    bool ok = mk_array_new(counter, queue, &mk_int64, 1, &(int64_t){1}, &state->error) &&
              mk_storage_write(counter->storage, 0, sizeof value, &value, &state->error);
    mk_swap_capture(state->context, capture);
    return ok ? 1 : mk_raise(L);
}

void mk_open_steps(lua_State *L) {
    static const luaL_Reg functions[] = {{"call", record_library_call}, {"counter", new_counter}, {NULL, NULL}};
    mk_define_module(L, "moonkern.core.record", functions);
}
