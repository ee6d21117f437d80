/* `moonkern.core.host`: what the library's own Lua files need in order to run kernel code on the host. */
#include "bind/array.h"
#include "bind/node.h"
#include "pass/lowering.h"

static int raise_at_caller(lua_State *L) {
    mk_state_of(L);
    return mk_raise_format(L, "%s", luaL_checkstring(L, 1));
}

static int describe_value(lua_State *L) {
    mk_describe(L, 1);
    return 1;
}

/* "file:line" of the nearest caller outside moonkern, or "?" in a stripped chunk. */
static int caller(lua_State *L) {
    mk_location location = mk_caller(L, mk_state_of(L));
    if (location.file)
        lua_pushfstring(L, "%s:%d", location.file, location.line);
    else
        lua_pushliteral(L, "?");
    return 1;
}

static int is_contiguous(lua_State *L) {
    lua_pushboolean(L, mk_array_is_contiguous(mk_check_array(L, mk_state_of(L), 1)));
    return 1;
}

/* The list of an array's strides, and its offset in its storage, both in elements. */
static int strides(lua_State *L) {
    mk_array array = *mk_check_array(L, mk_state_of(L), 1);
    mk_push_integers(L, array.strides, array.rank);
    lua_pushinteger(L, array.offset);
    return 2;
}

/* A string that stands for the arrays' devices, types, shapes, strides and alignments within 16 bytes. */
static int layout_key(lua_State *L) {
    mk_state *state = mk_state_of(L);
    int count = lua_gettop(L);
    luaL_Buffer key;
    luaL_buffinit(L, &key);
    for (int i = 1; i <= count; i++) {
        mk_array array = *mk_check_array(L, state, i);
        int64_t head[] = {(intptr_t)array.storage->queue, (intptr_t)array.type,
                          (int64_t)array.rank * 16 + array.offset * (int64_t)array.type->size % 16};
        luaL_addlstring(&key, (const char *)head, sizeof head);
        luaL_addlstring(&key, (const char *)array.shape, (size_t)array.rank * sizeof *array.shape);
        luaL_addlstring(&key, (const char *)array.strides, (size_t)array.rank * sizeof *array.strides);
    }
    luaL_pushresult(&key);
    return 1;
}

static void push_layout(lua_State *L, mk_state *state, const mk_type *type) {
    static const char *const kinds[] = {
        [MK_TYPE_BOOL] = "bool",     [MK_TYPE_SIGNED] = "integer",  [MK_TYPE_UNSIGNED] = "integer",
        [MK_TYPE_FLOAT] = "float",   [MK_TYPE_COMPLEX] = "complex", [MK_TYPE_VECTOR] = "vector",
        [MK_TYPE_STRUCT] = "struct", [MK_TYPE_ARRAY] = "array"};
    luaL_checkstack(L, 8, NULL);
    lua_newtable(L);
    mk_set_string(L, "name", type->name);
    mk_push_type(L, state, type);
    lua_setfield(L, -2, "handle");
    mk_set_string(L, "kind", kinds[type->kind]);
    mk_set_integer(L, "size", type->size);
    mk_set_integer(L, "length", mk_part_count(type));
    mk_set_boolean(L, "signed", type->kind == MK_TYPE_SIGNED);
    if (type->element) {
        push_layout(L, state, type->element);
        lua_setfield(L, -2, "element");
    }
    if (type->kind != MK_TYPE_STRUCT) return;
    lua_createtable(L, (int)type->length, 0);
    for (size_t i = 0; i < type->length; i++) {
        lua_createtable(L, 0, 3);
        mk_set_string(L, "name", type->fields[i].name);
        mk_set_integer(L, "offset", type->fields[i].offset);
        push_layout(L, state, type->fields[i].type);
        lua_setfield(L, -2, "type");
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    lua_setfield(L, -2, "fields");
}

static int may_overlap(lua_State *L) {
    mk_state *state = mk_state_of(L);
    const mk_array *first = mk_check_array(L, state, 1), *second = mk_check_array(L, state, 2);
    lua_pushboolean(L, mk_arrays_may_overlap(first, second));
    return 1;
}

/* The node `array[subscript]`, counted as in a Lua kernel. */
static int index_from_one(lua_State *L) {
    mk_node *array = mk_check_node(L, mk_state_of(L), 1);
    mk_call call = mk_begin_call(L);
    return mk_end_call(&call, MK_MAKE_WITH(call.b, MK_INDEX, 1, array, mk_to_node(&call, 2, NULL)));
}

/* The statement that asks a CPU's or NVIDIA GPU's cache for the element at a pointer, which need not be valid. */
static int prefetch(lua_State *L) {
    mk_node *pointer = mk_check_node(L, mk_state_of(L), 1);
    mk_call call = mk_begin_call(L);
    return mk_end_call(&call, MK_MAKE(call.b, MK_PREFETCH, mk_cast(call.b, pointer, &mk_uint64)));
}

/* (counter, count, body): a loop from 0 in which no iteration touches what another writes. */
static int independent_loop(lua_State *L) {
    mk_call call = mk_begin_call(L);
    mk_node *counter = mk_to_node(&call, 1, NULL), *count = mk_to_node(&call, 2, NULL), *body = mk_to_block(&call, 3);
    return mk_end_call(&call,
                       mk_counting_loop(call.b, counter, mk_weak_integer(call.b, 0), count, body, MK_LOOP_INDEPENDENT));
}

/* The same kernel, but rounding as an array expression does. */
static int uncontracted(lua_State *L) {
    const mk_node *kernel = mk_check_node(L, mk_state_of(L), 1);
    mk_attributes attributes = mk_attributes_of(kernel);
    attributes.integer |= MK_KERNEL_UNCONTRACTED;
    mk_call call = mk_begin_call(L);
    return mk_end_call(&call, mk_build(call.b, MK_KERNEL, &attributes, kernel->children, kernel->count));
}

static bool has_fma(void) {
#ifdef __x86_64__
    return __builtin_cpu_supports("fma");
#else
    return true;
#endif
}

static int type_layout(lua_State *L) {
    mk_state *state = mk_state_of(L);
    const mk_type *type = mk_check_type(L, state, 1, NULL);
    if (!mk_is_element(type)) return mk_raise_format(L, "expected the type of a value, got %s", type->name);
    push_layout(L, state, type);
    return 1;
}

void mk_open_host(lua_State *L) {
    static const luaL_Reg functions[] = {{"raise", raise_at_caller},
                                         {"describe", describe_value},
                                         {"caller", caller},
                                         {"type_layout", type_layout},
                                         {"is_contiguous", is_contiguous},
                                         {"strides", strides},
                                         {"layout_key", layout_key},
                                         {"may_overlap", may_overlap},
                                         {"index_from_one", index_from_one},
                                         {"prefetch", prefetch},
                                         {"independent_loop", independent_loop},
                                         {"uncontracted", uncontracted},
                                         {NULL, NULL}};
    mk_define_module(L, "moonkern.core.host", functions);
    mk_set_boolean(L, "has_fma", has_fma());
    mk_push_methods(L, lua_touserdata(L, 1), MK_CLASS_ARRAY);
    lua_setfield(L, -2, "array_methods");
}
