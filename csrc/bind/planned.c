/* Library functions that check and plan once for each kind of call. A repeat finds its plan by a key that is made of
 * the arguments' outlines, and allocates nothing. */
#include <string.h>
#include <xxhash.h>

#include "bind/array.h"

enum { KEPT_PLANS = 1024, KEY_WORDS = 256, DEEPEST_TABLE = 2, LAST_DATA_POSITION = 32 };
enum { STORE = 2, MAKE = 3, SETTINGS = 4 }; /* upvalues */

/* Its user value maps a key's hash to its plan, and the complement of the hash to the key. */
typedef struct {
    int count;
    uint64_t functions;
} plan_store;

typedef struct {
    uint64_t function, data; /* which one; a bit for each position whose values are no part of the key */
    bool is_by_line;
} settings;

typedef struct {
    uint64_t words[KEY_WORDS];
    size_t count;
} call_key;

static bool add_word(call_key *key, uint64_t word) {
    if (key->count == KEY_WORDS) return false;
    key->words[key->count++] = word;
    return true;
}

static bool add_bytes(call_key *key, const void *bytes, size_t size) {
    size_t words = (size + 7) / 8;
    if (!add_word(key, size) || words > KEY_WORDS - key->count) return false;
    if (words) key->words[key->count + words - 1] = 0;
    memcpy(key->words + key->count, bytes, size);
    key->count += words;
    return true;
}

static bool add_array(call_key *key, const mk_array_object *object) {
    if (!object->array.storage && !object->pending) return false;
    const mk_array *outline = mk_outline_of(object);
    bool fits = add_word(key, (uintptr_t)mk_queue_of(object)) && add_word(key, (uintptr_t)outline->type) &&
                add_word(key, (uint64_t)outline->rank);
    for (int i = 0; i < outline->rank && fits; i++) fits = add_word(key, (uint64_t)outline->shape[i]);
    return fits;
}

/* False for a value that no key can stand for. */
static bool add_value(lua_State *L, const mk_state *state, call_key *key, int index, bool is_data, int depth) {
    int type = lua_type(L, index);
    const mk_array_object *object = type == LUA_TUSERDATA ? mk_test_array_object(L, state, index) : NULL;
    if (object) return add_word(key, LUA_NUMTYPES) && add_array(key, object);
    if (!add_word(key, (uint64_t)type)) return false;
    if (is_data || type == LUA_TNIL) return true;
    if (type == LUA_TBOOLEAN) return add_word(key, (uint64_t)lua_toboolean(L, index));
    if (lua_isinteger(L, index)) return add_word(key, (uint64_t)lua_tointeger(L, index));
    if (type == LUA_TSTRING) return add_bytes(key, lua_tostring(L, index), lua_rawlen(L, index));
    if (type != LUA_TTABLE || depth == DEEPEST_TABLE || lua_getmetatable(L, index)) return false;
    int top = lua_gettop(L);
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1))
        if (!add_value(L, state, key, top + 1, false, depth + 1) ||
            !add_value(L, state, key, top + 2, false, depth + 1))
            return false;
    return add_word(key, UINT64_MAX);
}

static bool make_key(lua_State *L, mk_state *state, call_key *key) {
    const settings *own = lua_touserdata(L, lua_upvalueindex(SETTINGS));
    int count = lua_gettop(L);
    key->count = 0;
    bool fits = add_word(key, own->function);
    if (own->is_by_line) {
        mk_location location = mk_caller(L, state);
        fits = add_word(key, (uintptr_t)location.file) && add_word(key, (uint64_t)location.line);
    }
    for (int i = 1; i <= count && fits; i++)
        fits = add_value(L, state, key, i, i <= LAST_DATA_POSITION && own->data >> i & 1, 0);
    lua_settop(L, count);
    return fits;
}

static void empty_store(lua_State *L) {
    lua_newtable(L);
    lua_setiuservalue(L, lua_upvalueindex(STORE), 1);
    ((plan_store *)lua_touserdata(L, lua_upvalueindex(STORE)))->count = 0;
}

/* Leaves the plan on top of the stack, or else junk. */
static bool find_plan(lua_State *L, const call_key *key, lua_Integer hash) {
    size_t size = 0;
    lua_getiuservalue(L, lua_upvalueindex(STORE), 1);
    lua_rawgeti(L, -1, ~hash);
    const char *known = lua_type(L, -1) == LUA_TSTRING ? lua_tolstring(L, -1, &size) : NULL;
    return known && size == key->count * sizeof *key->words && memcmp(known, key->words, size) == 0 &&
           lua_rawgeti(L, -2, hash) == LUA_TFUNCTION;
}

/* Of the plan on top of the stack. Its key goes in last, since running out of memory may stop this at any point. */
static void keep_plan(lua_State *L, const call_key *key, lua_Integer hash) {
    plan_store *store = lua_touserdata(L, lua_upvalueindex(STORE));
    if (store->count++ >= KEPT_PLANS) empty_store(L);
    lua_getiuservalue(L, lua_upvalueindex(STORE), 1);
    lua_pushlstring(L, (const char *)key->words, key->count * sizeof *key->words);
    lua_pushnil(L);
    lua_rawseti(L, -3, ~hash);
    lua_pushvalue(L, -3);
    lua_rawseti(L, -3, hash);
    lua_rawseti(L, -2, ~hash);
    lua_pop(L, 1);
}

static int call_planned(lua_State *L) {
    call_key key;
    int count = lua_gettop(L);
    bool has_key = make_key(L, mk_state_of(L), &key);
    lua_Integer hash = has_key ? (lua_Integer)(XXH3_64bits(key.words, key.count * sizeof *key.words) >> 1) : 0;
    if (!has_key || !find_plan(L, &key, hash)) {
        lua_settop(L, count);
        luaL_checkstack(L, count + LUA_MINSTACK, NULL);
        lua_pushvalue(L, lua_upvalueindex(MAKE));
        for (int i = 1; i <= count; i++) lua_pushvalue(L, i);
        lua_call(L, count, 1);
        if (has_key) keep_plan(L, &key, hash);
    }
    lua_insert(L, 1);
    lua_settop(L, count + 1);
    lua_call(L, count, LUA_MULTRET);
    return lua_gettop(L);
}

/* (make, data, is_by_line): a function that calls `make(...)(...)`, and keeps what `make` gave for arguments that are
 * alike: arrays of the same device, type and shape, and equal integers, flags, strings and plain tables of those. In
 * the positions that `data` lists, other values are alike if their Lua type is. A plan must hold no argument. */
static int planned(lua_State *L) {
    lua_settop(L, 3);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushvalue(L, lua_upvalueindex(STORE));
    plan_store *store = lua_touserdata(L, -1);
    lua_pushvalue(L, 1);
    settings *own = lua_newuserdatauv(L, sizeof *own, 0);
    *own = (settings){++store->functions, 0, lua_toboolean(L, 3)};
    for (int i = 1; lua_istable(L, 2) && i <= (int)lua_rawlen(L, 2); i++) {
        lua_rawgeti(L, 2, i);
        lua_Integer position = lua_tointeger(L, -1);
        luaL_argcheck(L, position >= 1 && position <= LAST_DATA_POSITION, 2, "a position is out of range");
        own->data |= UINT64_C(1) << position;
        lua_pop(L, 1);
    }
    lua_pushcclosure(L, call_planned, SETTINGS);
    return 1;
}

static int forget_plans(lua_State *L) {
    empty_store(L);
    return 0;
}

void mk_open_plans(lua_State *L) {
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    lua_getfield(L, -1, "moonkern.core.host");
    lua_pushvalue(L, 1);
    *(plan_store *)lua_newuserdatauv(L, sizeof(plan_store), 1) = (plan_store){0};
    lua_newtable(L);
    lua_setiuservalue(L, -2, 1);
    luaL_setfuncs(L, (const luaL_Reg[]){{"planned", planned}, {"forget_plans", forget_plans}, {NULL, NULL}}, 2);
}
