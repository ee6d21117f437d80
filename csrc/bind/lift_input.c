#include "bind/lift_input.h"

#include <string.h>
#include <xxhash.h>

#include "bind/scalar.h"

enum { SPARE_SLOTS = 8 };

static int hash_bytes(lua_State *L, const void *bytes, size_t size, void *hash) {
    (void)L;
    *(XXH64_hash_t *)hash = XXH3_64bits_withSeed(bytes, size, *(XXH64_hash_t *)hash);
    return 0;
}

/* Pushes the table of functions, and then a built-in's name, a Lua function's hash, or nil for any other value. */
static int push_function_entry(const mk_lift_source *source, int index) {
    lua_State *L = source->L;
    lua_rawgeti(L, LUA_REGISTRYINDEX, source->state->lifting.functions);
    lua_pushvalue(L, index);
    int type = lua_rawget(L, -2);
    if (type == LUA_TNIL && lua_isfunction(L, index) && !lua_iscfunction(L, index)) {
        XXH64_hash_t hash = 0;
        lua_copy(L, index, -1);
        lua_dump(L, hash_bytes, &hash, false);
        lua_pushinteger(L, (lua_Integer)hash);
        lua_rawset(L, -3);
        lua_pushinteger(L, (lua_Integer)hash);
        type = LUA_TNUMBER;
    }
    return type;
}

lua_Integer mk_bytecode_hash(const mk_lift_source *source, int index) {
    lua_Integer hash = push_function_entry(source, index) == LUA_TNUMBER ? lua_tointeger(source->L, -1) : 0;
    lua_pop(source->L, 2);
    return hash;
}

/* Vectors and complex numbers on the host are tables whose metatable names them. */
static const mk_type *host_value_type(const mk_lift_source *source, int index) {
    lua_State *L = source->L;
    int named = luaL_getmetafield(L, index, "__name");
    if (named == LUA_TNIL) return NULL;
    const char *name = named == LUA_TSTRING ? lua_tostring(L, -1) : "";
    const mk_type *type = !strcmp(name, "complex number") ? &mk_complex128 : NULL;
    if (!type && luaL_getmetafield(L, index, "layout") != LUA_TNIL) {
        mk_error ignored = {0};
        type = mk_parse_type(&source->state->context->types, name, NULL, &ignored);
        if (type && type->kind != MK_TYPE_VECTOR) type = NULL;
        mk_error_clear(&ignored);
        lua_pop(L, 1);
    }
    lua_pop(L, 1);
    return type;
}

static mk_found classify_userdata(const mk_lift_source *source, int index) {
    const mk_array *array = mk_test_array(source->L, source->state, index);
    if (array && array->storage) return (mk_found){MK_FOUND_ARRAY, .type = array->type, .rank = array->rank};
    const mk_type **type = mk_test_object(source->L, source->state, index, MK_CLASS_TYPE);
    if (type) return (mk_found){MK_FOUND_TYPE, .type = *type};
    return (mk_found){MK_FOUND_OTHER, .text = array ? "a closed array" : "a userdata"};
}

static mk_found classify_function(const mk_lift_source *source, int index) {
    lua_State *L = source->L;
    mk_found found = {MK_FOUND_FUNCTION, .identity = lua_topointer(L, index)};
    int entry = push_function_entry(source, index);
    if (entry == LUA_TNUMBER) found.number.integer = lua_tointeger(L, -1);
    if (entry == LUA_TSTRING)
        found = (mk_found){MK_FOUND_BUILTIN, .text = lua_tostring(L, -1), .identity = found.identity};
    if (entry == LUA_TNIL) found = (mk_found){MK_FOUND_OTHER, .text = "a C function"};
    lua_pop(L, 2);
    return found;
}

static bool has_metatable(lua_State *L, int index) {
    if (!lua_getmetatable(L, index)) return false;
    lua_pop(L, 1);
    return true;
}

static mk_found classify_table(const mk_lift_source *source, int index) {
    const void *identity = lua_topointer(source->L, index);
    if (has_metatable(source->L, index)) {
        const mk_type *type = host_value_type(source, index);
        if (type) return (mk_found){MK_FOUND_VALUE, .type = type};
        mk_found callable = classify_function(source, index);
        if (callable.kind == MK_FOUND_BUILTIN) return callable;
    }
    return (mk_found){identity == source->state->lifting.math ? MK_FOUND_LIBRARY : MK_FOUND_TABLE,
                      .identity = identity};
}

static inline mk_found_kind read_number(lua_State *L, int index, mk_number *number) {
    bool is_integer = lua_isinteger(L, index);
    *number =
        is_integer ? (mk_number){.integer = lua_tointeger(L, index)} : (mk_number){.real = lua_tonumber(L, index)};
    return is_integer ? MK_FOUND_INTEGER : MK_FOUND_FLOAT;
}

static bool unwrap_scalar(const mk_lift_source *source, int index) {
    return mk_unwrap_scalar(source->L, source->state, index, source->renews_scalars);
}

static mk_found classify(const mk_lift_source *source, int index) {
    lua_State *L = source->L;
    mk_found found = {MK_FOUND_NIL, .text = NULL};
    switch (lua_type(L, index)) {
    case LUA_TNIL: return found;
    case LUA_TBOOLEAN: return (mk_found){MK_FOUND_BOOLEAN, .number.integer = lua_toboolean(L, index)};
    case LUA_TNUMBER: found.kind = read_number(L, index, &found.number); return found;
    case LUA_TSTRING:
        found.kind = MK_FOUND_STRING;
        found.text = lua_tolstring(L, index, &found.length);
        return found;
    case LUA_TTABLE: return classify_table(source, index);
    case LUA_TFUNCTION: return classify_function(source, index);
    case LUA_TTHREAD: return (mk_found){MK_FOUND_OTHER, .text = "a coroutine"};
    default: return unwrap_scalar(source, index) ? classify(source, index) : classify_userdata(source, index);
    }
}

/* The stack index of the function or of an argument, or 0 if that was not given. */
static int root_index(const mk_lift_source *source, const mk_input *root) {
    if (root->step == MK_STEP_KERNEL) return source->function;
    return root->position <= source->argument_count ? source->first_argument + (int)root->position - 1 : 0;
}

/* An __index may never give nil, but no kernel can read more items than these. */
static lua_Integer count_items(lua_State *L, int list) {
    lua_Integer count = 0, most = MK_MAX((lua_Integer)lua_rawlen(L, list), MK_MAX_INPUTS);
    for (bool is_there = true; is_there && count < most; count += is_there) {
        is_there = lua_geti(L, list, count + 1) != LUA_TNIL;
        lua_pop(L, 1);
    }
    return count;
}

/* `parent` is the stack index of the parent's value, which has the kind that the step needs. */
static inline void push_step(lua_State *L, const mk_input *input, int parent) {
    if (input->step == MK_STEP_FIELD)
        lua_getfield(L, parent, input->key);
    else if (input->step == MK_STEP_ITEM)
        lua_geti(L, parent, input->position);
    else if (input->step == MK_STEP_LENGTH)
        lua_pushinteger(L, luaL_len(L, parent));
    else if (input->step == MK_STEP_COUNT)
        lua_pushinteger(L, count_items(L, parent));
    else if (input->step == MK_STEP_UPVALUE ? !lua_getupvalue(L, parent, (int)input->position)
                                            : !lua_getmetatable(L, parent))
        lua_pushnil(L);
}

/* Follows a path with EACH steps to every value at its end. */
typedef struct {
    const mk_lift_source *source;
    mk_found found;
    int64_t lengths[MK_MAX_RANK], firsts[MK_MAX_RANK];
    bool has_shape[MK_MAX_RANK];
    bool is_ragged; /* shorter lists are read as far as the longest so far, and so end in gaps */
    size_t count;
    mk_gathered *gathered;
} scan;

typedef struct path {
    const mk_input *input;
    const struct path *next;
} path;

static void find_mixed(scan *s) {
    if (s->found.kind != MK_FOUND_TOO_MANY) s->found.kind = MK_FOUND_MIXED;
}

static bool is_number(mk_found_kind kind) {
    return kind == MK_FOUND_INTEGER || kind == MK_FOUND_FLOAT;
}

static inline void replace_bytes(mk_gathered *into, size_t position, const void *bytes, size_t size) {
    unsigned char *to = (unsigned char *)into->items + position * size;
    into->has_changed |= memcmp(to, bytes, size) != 0;
    memcpy(to, bytes, size);
}

static inline void gather(mk_gathered *into, size_t position, mk_found_kind kind, mk_number number) {
    double real = kind == MK_FOUND_FLOAT ? number.real : (double)number.integer;
    if (into->type == &mk_float32)
        replace_bytes(into, position, &(float){(float)real}, sizeof(float));
    else if (into->type == &mk_bool)
        replace_bytes(into, position, &(bool){number.integer}, sizeof(bool));
    else
        replace_bytes(into, position, into->type == &mk_float64 ? &(mk_number){.real = real} : &number, sizeof number);
}

static inline void add_item(scan *s, mk_found_kind kind, mk_number number) {
    mk_found_kind so_far = s->found.kind;
    bool is_plain = kind <= MK_FOUND_FLOAT || kind == MK_FOUND_TABLE || kind == MK_FOUND_VALUE;
    bool agrees = so_far == MK_FOUND_NOTHING || kind == so_far || (is_number(so_far) && is_number(kind));
    if (s->count == MK_MAX_GATHERED)
        s->found.kind = MK_FOUND_TOO_MANY;
    else if (kind == MK_FOUND_NIL)
        s->found.has_gaps = true;
    else if (!is_plain || !agrees)
        find_mixed(s);
    else if (so_far != MK_FOUND_FLOAT)
        s->found.kind = kind;
    if (s->gathered && s->count < MK_MAX_GATHERED) gather(s->gathered, s->count, kind, number);
    s->count++;
}

/* Pops an item of the commonest kind, which every launch reads again. */
static void scan_number(scan *s) {
    mk_number number;
    mk_found_kind kind = read_number(s->source->L, -1, &number);
    lua_pop(s->source->L, 1);
    add_item(s, kind, number);
}

static bool is_scanning(const scan *s) {
    return s->found.kind != MK_FOUND_MIXED && s->found.kind != MK_FOUND_TOO_MANY;
}

static void scan_path(scan *s, const path *rest);

static void scan_list(scan *s, const path *rest, int list) {
    lua_State *L = s->source->L;
    lua_Integer first = 1, last = luaL_len(L, list);
    for (lua_pushnil(L); lua_next(L, list); lua_pop(L, 1)) {
        if (!lua_isinteger(L, -2)) continue;
        lua_Integer key = lua_tointeger(L, -2);
        first = MK_MIN(first, key);
        last = MK_MAX(last, key);
    }
    int dimension = rest->input->rank - 1;
    first = MK_MAX(first, -MK_MAX_GATHERED);
    int64_t length = MK_MAX(MK_MIN(last, MK_MAX_GATHERED + 1), 0) - first + 1;
    if (s->has_shape[dimension] && s->firsts[dimension] != first) find_mixed(s);
    s->is_ragged |= s->has_shape[dimension] && s->lengths[dimension] != length;
    s->has_shape[dimension] = true;
    s->lengths[dimension] = length = MK_MAX(length, s->lengths[dimension]);
    s->firsts[dimension] = first;
    for (int64_t i = 0; i < length && is_scanning(s); i++) {
        if (lua_geti(L, list, first + i) == LUA_TNUMBER && !rest->next)
            scan_number(s);
        else
            scan_path(s, rest->next);
    }
}

/* Pops the value that the rest of the path starts from. */
static void scan_path(scan *s, const path *rest) {
    lua_State *L = s->source->L;
    int top = lua_gettop(L);
    luaL_checkstack(L, SPARE_SLOTS, NULL);
    if (!rest) {
        mk_found item = classify(s->source, top);
        if (item.type && s->found.type && item.type != s->found.type) item.kind = MK_FOUND_OTHER;
        if (item.type) s->found.type = item.type;
        add_item(s, item.kind == MK_FOUND_LIBRARY ? MK_FOUND_TABLE : item.kind, item.number);
    } else if (rest->input->step == MK_STEP_PRESENCE) {
        add_item(s, MK_FOUND_BOOLEAN, (mk_number){.integer = !lua_isnil(L, top)});
    } else if (!lua_istable(L, top)) {
        find_mixed(s);
    } else if (rest->input->step == MK_STEP_EACH) {
        scan_list(s, rest, top);
    } else {
        push_step(L, rest->input, top);
        scan_path(s, rest->next);
    }
    lua_settop(L, top - 1);
}

static const mk_input *last_plain_ancestor(const mk_input *input) {
    while (input->rank) input = input->parent;
    return input;
}

static void scan_from(scan *s, const mk_input *input, const path *rest, int start) {
    if (input->rank) {
        scan_from(s, input->parent, &(path){input, rest}, start);
        return;
    }
    lua_pushvalue(s->source->L, start);
    scan_path(s, rest);
}

/* `start` is the stack index of the table where the first EACH step begins. */
static mk_found scan_items(const mk_lift_source *source, const mk_input *input, int start, mk_gathered *gathered) {
    bool may_be_ragged = input->rank > 1 && (input->found.has_gaps || input->step == MK_STEP_PRESENCE);
    scan s = {source, {MK_FOUND_NOTHING, .text = NULL}, .gathered = may_be_ragged ? NULL : gathered};
    scan_from(&s, input, NULL, start);
    if (s.is_ragged || may_be_ragged) { /* again, now that the longest is known */
        s.found = (mk_found){MK_FOUND_NOTHING, .text = NULL};
        s.count = 0;
        s.gathered = gathered;
        scan_from(&s, input, NULL, start);
        if (s.is_ragged && s.found.kind == MK_FOUND_TOO_MANY) s.found.kind = MK_FOUND_MIXED;
    }
    if (s.found.has_gaps && !is_number(s.found.kind) && s.found.kind != MK_FOUND_BOOLEAN) {
        s.found.has_gaps = false;
        if (s.found.kind == MK_FOUND_NOTHING)
            s.found.kind = MK_FOUND_NIL;
        else
            find_mixed(&s);
    }
    s.found.first = s.has_shape[input->rank - 1] ? s.firsts[input->rank - 1] : 1;
    s.found.last = s.found.first + s.lengths[input->rank - 1] - 1;
    if (!gathered) return s.found;
    gathered->has_changed |= memcmp(gathered->shape, s.lengths, sizeof s.lengths) != 0;
    gathered->count = s.count;
    memcpy(gathered->shape, s.lengths, sizeof s.lengths);
    return s.found;
}

/* Out of line, since the kinds that most launches read never need it. */
__attribute__((noinline)) static bool has_same_description(const mk_lift_source *source, const mk_found *then,
                                                           int index) {
    mk_found now = classify(source, index);
    if (now.kind != then->kind) return false;
    if (now.kind == MK_FOUND_STRING) return now.length == then->length && !memcmp(now.text, then->text, now.length);
    return now.number.integer == then->number.integer && now.type == then->type;
}

static bool read_input(const mk_lift_source *source, const mk_input *input, int index, mk_reading *reading);

__attribute__((noinline)) static bool read_scalar(const mk_lift_source *source, const mk_input *input, int index,
                                                  mk_reading *reading) {
    return unwrap_scalar(source, index) && read_input(source, input, index, reading);
}

static bool read_input(const mk_lift_source *source, const mk_input *input, int index, mk_reading *reading) {
    lua_State *L = source->L;
    const mk_found *then = &input->found;
    switch (then->kind) {
    case MK_FOUND_INTEGER:
        if (!lua_isinteger(L, index)) return read_scalar(source, input, index, reading);
        reading->number.integer = lua_tointeger(L, index);
        return !input->is_specialised || reading->number.integer == then->number.integer;
    case MK_FOUND_FLOAT:
        if (lua_type(L, index) != LUA_TNUMBER || lua_isinteger(L, index))
            return read_scalar(source, input, index, reading);
        reading->number.real = lua_tonumber(L, index);
        return !input->is_specialised || reading->number.integer == then->number.integer;
    case MK_FOUND_ARRAY: {
        if (source->ignores_arrays) return true;
        const mk_array *array = reading->array = mk_test_array(L, source->state, index);
        if (!array || !array->storage) return false;
        mk_remember_object(source->state, array, MK_CLASS_ARRAY);
        return array->type == then->type && array->rank == then->rank;
    }
    case MK_FOUND_ELEMENT: {
        const mk_array_object *object = mk_test_array_object(L, source->state, index);
        return object && mk_outline_of(object)->type == then->type;
    }
    case MK_FOUND_FUNCTION: return mk_bytecode_hash(source, index) == then->number.integer;
    case MK_FOUND_BUILTIN:
    case MK_FOUND_LIBRARY: return lua_topointer(L, index) == then->identity;
    case MK_FOUND_TABLE:
        if (lua_istable(L, index) && !has_metatable(L, index)) return true;
        /* fall through */
    default: return has_same_description(source, then, index);
    }
}

__attribute__((noinline)) static bool read_items(const mk_lift_source *source, const mk_input *input,
                                                 mk_reading *readings) {
    int start = readings[last_plain_ancestor(input)->index].index;
    mk_found now = scan_items(source, input, start, readings[input->index].gathered);
    const mk_found *then = &input->found;
    return now.kind == then->kind && now.first == then->first && now.has_gaps == then->has_gaps &&
           now.type == then->type && (!input->is_specialised || now.last == then->last);
}

static bool are_distinct(lua_State *L, const mk_lifted *lifted, const mk_reading *readings) {
    mk_input *const *inputs = lifted->inputs.items;
    for (size_t i = 0; i < lifted->inputs.count; i++)
        for (size_t k = 0; inputs[i]->is_distinct && k < i; k++)
            if (inputs[k]->is_distinct && lua_rawequal(L, readings[i].index, readings[k].index)) return false;
    return true;
}

bool mk_read_inputs(const mk_lift_source *source, int top, const mk_lifted *lifted, mk_reading *readings) {
    lua_State *L = source->L;
    int count = (int)lifted->inputs.count, given = source->argument_count;
    /* Lua has made room for LUA_MINSTACK values after the arguments. */
    if (top - source->function + count - given + SPARE_SLOTS > LUA_MINSTACK)
        luaL_checkstack(L, count + LUA_MINSTACK, NULL);
    readings[0].index = source->function;
    for (int i = 1; i < count; i++) {
        const mk_input *input = lifted->inputs.items[i];
        int index = source->first_argument + i - 1;
        if (i > given) {
            if (!input->parent) continue; /* an argument that was not given */
            if (input->rank) {
                if (!read_items(source, input, readings)) return false;
                continue;
            }
            push_step(L, input, readings[input->parent->index].index);
            index = ++top;
        }
        readings[i].index = index;
        if (input->twin ? !lua_rawequal(L, index, readings[input->twin->index].index)
                        : !read_input(source, input, index, &readings[i]))
            return false;
    }
    return !lifted->has_distinct_inputs || are_distinct(L, lifted, readings);
}

typedef struct {
    luaL_Buffer buffer;
    bool has_started;
} dump_writer;

/* The buffer starts only now, because lua_dump wants the function on top of the stack. */
static int write_dump(lua_State *L, const void *bytes, size_t size, void *data) {
    dump_writer *writer = data;
    if (!writer->has_started) luaL_buffinit(L, &writer->buffer);
    writer->has_started = true;
    luaL_addlstring(&writer->buffer, bytes, size);
    return 0;
}

static const char *anchor_text(const mk_lift_source *source, size_t *length) {
    const char *text = lua_tolstring(source->L, -1, length);
    lua_pushlightuserdata(source->L, (void *)text);
    lua_insert(source->L, -2);
    lua_rawset(source->L, source->anchors);
    return text;
}

static void describe_code(const mk_lift_source *source, int index, mk_found *found) {
    lua_State *L = source->L;
    dump_writer writer = {.has_started = false};
    lua_Debug info;
    lua_pushvalue(L, index);
    lua_dump(L, write_dump, &writer, false);
    luaL_pushresult(&writer.buffer);
    found->text = anchor_text(source, &found->length);
    lua_getinfo(L, ">S", &info);
    lua_pushstring(L, info.short_src);
    found->file = anchor_text(source, NULL);
}

/* Takes the source's pointer, the input, the anchors and, for a root, its value. */
static int describe_protected(lua_State *L) {
    const mk_lift_source *outer = lua_touserdata(L, 1);
    mk_lift_source source = {L, outer->state, .renews_scalars = outer->renews_scalars, .anchors = 3};
    mk_input *input = lua_touserdata(L, 2);
    if (input->parent) lua_rawgeti(L, source.anchors, last_plain_ancestor(input->parent)->index);
    int top = lua_gettop(L);
    if (input->parent && input->rank) {
        input->found = scan_items(&source, input, top, NULL);
        return 0;
    }
    if (input->parent) push_step(L, input, top++);
    input->found = classify(&source, top);
    if (input->found.kind == MK_FOUND_FUNCTION) describe_code(&source, top, &input->found);
    lua_rawseti(L, source.anchors, input->index);
    return 0;
}

bool mk_describe_input(void *data, mk_input *input, mk_error *error) {
    const mk_lift_source *source = data;
    lua_State *L = source->L;
    if (!lua_checkstack(L, SPARE_SLOTS)) return mk_fail_memory(error, "not enough memory");
    int root = input->parent ? 0 : root_index(source, input);
    const mk_array_object *elements =
        root && source->takes_elements ? mk_test_array_object(L, source->state, root) : NULL;
    if (elements) {
        input->found = (mk_found){MK_FOUND_ELEMENT, .type = mk_outline_of(elements)->type};
        return true;
    }
    lua_pushcfunction(L, describe_protected);
    lua_pushlightuserdata(L, data);
    lua_pushlightuserdata(L, input);
    lua_pushvalue(L, source->anchors);
    if (root)
        lua_pushvalue(L, root);
    else
        lua_pushnil(L);
    int status = lua_pcall(L, 4, 0, 0);
    if (status == LUA_OK) return true;
    if (status == LUA_ERRMEM) mk_fail_memory(error, "not enough memory");
    mk_fail(error, "reading '%s' failed: %s", input->name,
            lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "its error is not a string");
    lua_pop(L, 1);
    return false;
}
