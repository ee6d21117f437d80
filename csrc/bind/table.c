#include "bind/table.h"

#include <limits.h>
#include <string.h>

#include "bind/value.h"

static bool has_only_names(lua_State *L, int index) {
    if (lua_rawlen(L, index)) return false;
    lua_pushnil(L);
    if (!lua_next(L, index)) return false;
    lua_pop(L, 2);
    return true;
}

bool mk_looks_like_element(lua_State *L, int index, const mk_type *type) {
    if (!lua_istable(L, index)) return mk_is_scalar(type) || type->kind == MK_TYPE_COMPLEX;
    if (!mk_part_count(type)) return false;
    index = lua_absindex(L, index);
    luaL_checkstack(L, 3, NULL);
    if (type->fields && has_only_names(L, index)) return true;
    bool is_element = lua_rawgeti(L, index, 1) != LUA_TNIL && mk_looks_like_element(L, -1, mk_part(type, 0).type);
    lua_pop(L, 1);
    return is_element;
}

int mk_measure_table(lua_State *L, int index, const mk_type **type, int64_t shape[static MK_MAX_RANK]) {
    int rank = 0;
    lua_pushvalue(L, index);
    do {
        if (rank == MK_MAX_RANK) mk_raise_format(L, "an array has %d dimensions at most", MK_MAX_RANK);
        shape[rank++] = (int64_t)lua_rawlen(L, -1);
        lua_rawgeti(L, -1, 1);
        lua_remove(L, -2);
    } while (lua_istable(L, -1) && !(*type && mk_looks_like_element(L, -1, *type)));
    if (!*type) *type = lua_isinteger(L, -1) ? &mk_int64 : lua_isboolean(L, -1) ? &mk_bool : &mk_float64;
    lua_pop(L, 1);
    return rank;
}

enum { BATCH = 64 }; /* values that are left on the stack, and popped together */

typedef struct {
    lua_State *L;
    mk_state *state;
    const mk_array *array;
    bool is_inferred, met_float;
    char *out;
    int depth; /* of the position */
    int64_t position[MK_MAX_RANK];
} packer;

/* The usual numbers, without a call for each. False leaves the one on top of the stack to pack_other. */
static inline bool pack_number(lua_State *L, const mk_type *type, bool is_inferred, char *out) {
    if (type == &mk_float64) {
        double value = lua_tonumber(L, -1);
        memcpy(out, &value, sizeof value);
        return !is_inferred || __builtin_fabs(value) < 0x1p53;
    }
    if (type == &mk_float32) {
        memcpy(out, &(float){mk_to_float32(L, -1, lua_tonumber(L, -1))}, sizeof(float));
        return true;
    }
    int fits;
    int64_t value = lua_tointegerx(L, -1, &fits);
    if (type == &mk_int64) {
        memcpy(out, &value, sizeof value);
        return is_inferred ? lua_isinteger(L, -1) : fits;
    }
    if (type == &mk_int32) {
        memcpy(out, &(int32_t){(int32_t)value}, sizeof(int32_t));
        return fits && value == (int32_t)value;
    }
    if (type != &mk_uint8) return false;
    *out = (char)value;
    return fits && value == (uint8_t)value;
}

static bool pack_other(packer *p, char *out) {
    lua_State *L = p->L;
    const mk_type *type = p->array->type;
    if (p->is_inferred && type == &mk_int64 && lua_type(L, -1) == LUA_TNUMBER) {
        p->met_float = true;
        return false;
    }
    if (p->is_inferred && type == &mk_float64 && lua_isinteger(L, -1) &&
        (mk_wide)lua_tonumber(L, -1) != lua_tointeger(L, -1))
        return mk_fail(&p->state->error, "%lld is among floats, and float64 would round it; give a type",
                       lua_tointeger(L, -1));
    return mk_value_from_lua(L, p->state, -1, type, out);
}

/* Inlined for each usual type, so that the loop tests for none. */
__attribute__((always_inline)) static inline bool pack_row_of(packer *p, int64_t count, const mk_type *type) {
    lua_State *L = p->L;
    int row = lua_gettop(L);
    bool is_inferred = p->is_inferred;
    size_t size = type->size;
    char *out = p->out;
    /* Lua inlines the lookup only in lua_geti, which is as raw as lua_rawgeti on a table with no metatable. */
    int (*get)(lua_State *, int, lua_Integer) = lua_getmetatable(L, row) ? lua_rawgeti : lua_geti;
    lua_settop(L, row);
    for (int64_t i = 1; i <= count; lua_settop(L, row)) {
        for (int64_t last = MK_MIN(count, i + BATCH - 1); i <= last; i++, out += size) {
            if (get(L, row, i) == LUA_TNUMBER && pack_number(L, type, is_inferred, out)) continue;
            if (pack_other(p, out)) continue;
            p->position[p->depth++] = i;
            return false;
        }
    }
    p->out = out;
    return true;
}

static bool pack_row(packer *p, int64_t count) {
    const mk_type *type = p->array->type;
    if (type == &mk_float32) return pack_row_of(p, count, &mk_float32);
    if (type == &mk_float64) return pack_row_of(p, count, &mk_float64);
    return pack_row_of(p, count, type);
}

/* Packs the table on top of the stack. A failure leaves `position` at its cause, and the stack untidy. */
static bool pack_level(packer *p) {
    lua_State *L = p->L;
    int64_t count = p->array->shape[p->depth];
    int table = lua_gettop(L);
    if (!lua_istable(L, table))
        return mk_fail(&p->state->error, "expected a list of length %lld, got %s", (long long)count,
                       mk_describe(L, -1));
    if ((int64_t)lua_rawlen(L, table) != count)
        return mk_fail(&p->state->error, "expected a list of length %lld, got one of length %lld", (long long)count,
                       (long long)lua_rawlen(L, table));
    if (!count && has_only_names(L, table))
        return mk_fail(&p->state->error, "expected a list, got a table of fields (a struct needs its type)");
    if (p->depth == p->array->rank - 1) return pack_row(p, count);
    for (int64_t i = 1; i <= count; i++) {
        p->position[p->depth++] = i;
        lua_rawgeti(L, table, i);
        if (!pack_level(p)) return false;
        lua_pop(L, 1);
        p->depth--;
    }
    return true;
}

bool mk_pack_table(lua_State *L, mk_state *state, int index, mk_array *array, bool is_inferred, char *out) {
    if (!lua_checkstack(L, BATCH + MK_MAX_RANK + LUA_MINSTACK))
        return mk_fail_memory(&state->error, "not enough memory");
    int top = lua_gettop(L);
    packer p = {.L = L, .state = state, .array = array, .is_inferred = is_inferred, .out = out};
    lua_pushvalue(L, index);
    bool ok = pack_level(&p);
    lua_settop(L, top);
    if (ok) return true;
    if (p.met_float) {
        array->type = &mk_float64;
        return mk_pack_table(L, state, index, array, true, out);
    }
    mk_text position = {0};
    for (int i = 0; i < p.depth; i++) mk_text_format(&position, "[%lld]", (long long)p.position[i]);
    if (p.depth) mk_error_prefix(&state->error, "at %s of the table: ", mk_text_string(&position));
    mk_text_free(&position);
    return false;
}

typedef struct {
    const mk_type *type;
    const char *first;
    int64_t count, stride;
} row;

static inline void push_element(lua_State *L, const row *r, int64_t index) {
    const char *at = r->first + index * r->stride;
    if (r->type == &mk_float32)
        lua_pushnumber(L, *(const float *)at);
    else if (r->type == &mk_float64)
        lua_pushnumber(L, *(const double *)at);
    else
        mk_push_value(L, r->type, at);
}

static int push_elements(lua_State *L) {
    const row r = *(const row *)lua_touserdata(L, 1);
    luaL_checkstack(L, (int)r.count + LUA_MINSTACK, NULL);
    for (int64_t i = 0; i < r.count; i++) push_element(L, &r, i);
    return (int)r.count;
}

/* A table constructor stores values at twice the speed of the API, but they must all be on the stack at once. */
enum { SHORTEST_CONSTRUCTED = 32, LONGEST_CONSTRUCTED = 1 << 18 };

static void push_constructor(lua_State *L) {
    static const char chunk[] = "local values, row = ... return { values(row) }";
    if (lua_rawgetp(L, LUA_REGISTRYINDEX, chunk) != LUA_TNIL) return;
    lua_pop(L, 1);
    if (luaL_loadbufferx(L, chunk, strlen(chunk), "=totable", "t") != LUA_OK) lua_error(L);
    lua_pushvalue(L, -1);
    lua_rawsetp(L, LUA_REGISTRYINDEX, chunk);
}

static void push_level(lua_State *L, const mk_array *array, const mk_mapping *mapping, int dimension, int64_t at) {
    row r = {array->type, mapping->first + at, array->shape[dimension], mapping->strides[dimension]};
    bool is_last = dimension == array->rank - 1;
    if (is_last && r.count >= SHORTEST_CONSTRUCTED && r.count <= LONGEST_CONSTRUCTED) {
        push_constructor(L);
        lua_pushcfunction(L, push_elements);
        lua_pushlightuserdata(L, &r);
        lua_call(L, 2, 1);
        return;
    }
    lua_createtable(L, (int)r.count, 0);
    for (int64_t i = 0; i < r.count; i++) {
        if (is_last)
            push_element(L, &r, i);
        else
            push_level(L, array, mapping, dimension + 1, at + i * r.stride);
        lua_rawseti(L, -2, i + 1);
    }
}

void mk_push_table(lua_State *L, const mk_array *array, const mk_mapping *mapping) {
    int64_t entries = 1;
    for (int i = 0; i < array->rank; i++)
        if ((entries *= array->shape[i]) > INT_MAX) mk_raise_format(L, "the array is too large for a table");
    luaL_checkstack(L, MK_MAX_RANK + 3, NULL);
    push_level(L, array, mapping, 0, 0);
}
