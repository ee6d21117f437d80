/* `moonkern.core.export`: the passes, the printer and the files, for moonkern/export. meta/export.lua describes it. */
#include "bind/export.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>

#include "bind/kernel.h"
#include "bind/limits.h"
#include "bind/node.h"
#include "emit/dialect.h"
#include "emit/emit.h"
#include "export/library.h"
#include "pass/normalize.h"
#include "pass/variables.h"
#include "runtime/replace.h"

static int define_type(lua_State *L) {
    mk_state *state = mk_state_of(L);
    return mk_foreign_type(&state->context->types, luaL_checkstring(L, 1), &state->error) ? 0 : mk_raise(L);
}

static int foreign(lua_State *L) {
    static const char *const forms[] = {"name", "member", "query", "action", "cast", "string", "list", "kernel", NULL};
    mk_attributes attributes = {.integer = luaL_checkoption(L, 1, NULL, forms),
                                .type = mk_check_type(L, mk_state_of(L), 2, NULL),
                                .text = mk_check_text(L, 3, "a name")};
    mk_call call = mk_begin_call(L);
    for (lua_Integer i = 1; lua_istable(L, 4) && lua_rawgeti(L, 4, i) != LUA_TNIL; i++, lua_pop(L, 1))
        mk_add_operand(&call, mk_to_node(&call, lua_gettop(L), NULL));
    size_t count;
    mk_node *const *operands = mk_operands(&call, &count);
    return mk_end_call(&call, mk_build(call.b, MK_FOREIGN, &attributes, operands, count));
}

static int attribute(lua_State *L) {
    lua_pushinteger(L, mk_check_node(L, mk_state_of(L), 1)->integer);
    return 1;
}

static int with_attribute(lua_State *L) {
    const mk_node *node = mk_check_node(L, mk_state_of(L), 1);
    mk_attributes attributes = mk_attributes_of(node);
    attributes.integer = luaL_checkinteger(L, 2);
    mk_call call = mk_begin_call(L);
    return mk_end_call(&call, mk_build(call.b, node->op, &attributes, node->children, node->count));
}

static int layout(lua_State *L) {
    mk_state *state = mk_state_of(L);
    const mk_type *type = mk_check_node(L, state, 1)->type, *element = mk_is_reference(type) ? type->element : type;
    lua_newtable(L);
    mk_push_type(L, state, element);
    lua_setfield(L, -2, "element");
    mk_set_integer(L, "size", element->size);
    mk_set_integer(L, "alignment", element->alignment);
    mk_set_integer(L, "rank", type->kind == MK_TYPE_VIEW ? type->length : type->kind == MK_TYPE_POINTER);
    mk_set_boolean(L, "is_scalar", mk_is_scalar(element));
    mk_set_boolean(L, "is_pointer", type->kind == MK_TYPE_POINTER);
    mk_set_boolean(L, "is_local", type->qualifiers.space == MK_SPACE_LOCAL);
    return 1;
}

static int normalize(lua_State *L) {
    mk_node *function = mk_check_node(L, mk_state_of(L), 1);
    mk_call call = mk_begin_call(L);
    return mk_end_call(&call, mk_normalize(call.b, mk_body(function), (mk_inlining){.eagerly = true}));
}

static int survey(lua_State *L) {
    mk_node *kernel = mk_check_node(L, mk_state_of(L), 1);
    uint8_t *uses = lua_newuserdatauv(L, kernel->count, 0);
    mk_call call = mk_begin_call(L);
    mk_map facts = {0};
    mk_node *body = mk_normalize(call.b, mk_body(kernel), (mk_inlining){.eagerly = true});
    if (body) mk_survey_memory(body, &facts, call.b->error);
    for (uint32_t i = 0; i + 1 < kernel->count; i++) {
        uses[i] = (uint8_t)mk_map_get(&facts, kernel->children[i]).number;
        if (kernel->traits & MK_HAS_VERBATIM && !kernel->children[i]->type->qualifiers.is_const)
            uses[i] = MK_LOADED_FROM | MK_STORED_TO;
    }
    mk_map_free(&facts);
    mk_end_call(&call, body);
    lua_newtable(L);
    lua_insert(L, -2);
    lua_setfield(L, -2, "body");
    for (uint32_t i = 0; i + 1 < kernel->count; i++) {
        lua_newtable(L);
        mk_set_boolean(L, "is_read", uses[i] & MK_LOADED_FROM);
        mk_set_boolean(L, "is_written", uses[i] & MK_STORED_TO);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    mk_set_integer(L, "item_cost", (uint64_t)mk_item_cost(kernel));
    mk_set_boolean(L, "cooperates", kernel->traits & MK_COOPERATES);
    mk_set_boolean(L, "uses_sub_groups", kernel->traits & MK_USES_SUB_GROUPS);
    mk_set_boolean(L, "is_uncontracted", kernel->integer & MK_KERNEL_UNCONTRACTED);
    return 1;
}

/* The strings of a list, or of one field of its items, then NULL. They last as long as the list. */
static const char **push_strings(lua_State *L, int list, const char *field) {
    size_t count = lua_rawlen(L, list);
    const char **strings = lua_newuserdatauv(L, (count + 1) * sizeof *strings, 0);
    for (size_t i = 0; i <= count; i++) {
        int top = lua_gettop(L);
        if (lua_rawgeti(L, list, (lua_Integer)i + 1) == LUA_TTABLE) lua_getfield(L, -1, field);
        strings[i] = lua_tostring(L, -1);
        lua_settop(L, top);
    }
    return strings;
}

/* The item on top of the stack as a lowered function under its own name. */
static mk_node *unit_function(mk_call *call, const char *name, const mk_target *target, mk_map *restricted) {
    lua_State *L = call->L;
    int item = lua_gettop(L);
    lua_getfield(L, item, "func");
    mk_node *function = mk_test_node(L, call->state, -1);
    bool is_form = lua_getfield(L, item, "slots") == LUA_TTABLE;
    for (uint32_t i = 0; is_form && i + 1 < function->count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, -1, (lua_Integer)i + 1);
        if (mk_check_flag(L, lua_gettop(L), "is_restricted", false))
            mk_map_set_number(restricted, function->children[i], 1, call->b->error);
    }
    mk_lowered lowered = {0};
    if (mk_check_flag(L, item, "needs_lowering", false) &&
        mk_lower(call->b, function, &(mk_request){.purpose = MK_LOWER_CHECKED_LISTING, .target = *target}, &lowered))
        function = lowered.function;
    mk_lowered_free(&lowered);
    mk_attributes attributes = mk_attributes_of(function);
    attributes.text = name;
    attributes.integer |= MK_FUNCTION_LOWERED;
    mk_op op = is_form && target->dialect != MK_DIALECT_C ? MK_KERNEL : MK_FUNCTION;
    return mk_build(call->b, op, &attributes, function->children, function->count);
}

static int print(lua_State *L) {
    mk_target target = mk_check_export_target(L, 2);
    mk_map restricted = {0};
    mk_unit unit = {.only_declares = lua_toboolean(L, 4), .restricted = &restricted};
    const char **names = push_strings(L, 1, "name");
    unit.prefixes = push_strings(L, 1, "prefix");
    unit.taken = push_strings(L, 3, NULL);
    mk_call call = mk_begin_call(L);
    for (int top = lua_gettop(L), i = 0; names[i]; i++, lua_settop(L, top)) {
        lua_rawgeti(L, 1, i + 1);
        mk_add_operand(&call, unit_function(&call, names[i], &target, &restricted));
    }
    unit.functions = (mk_node **)mk_operands(&call, &unit.count);
    if (!call.b->error->status) mk_print_unit(call.b, &unit, &target, &call.state->text);
    mk_map_free(&restricted);
    call.state->operands.count = call.operands;
    mk_builder_rewind(call.b, call.owned);
    return mk_push_text(L, call.state);
}

static int library(lua_State *L) {
    mk_dialect_id dialect = mk_check_dialect(L, 1).dialect;
    lua_newtable(L);
    for (size_t i = 0; mk_library_file(dialect, i); i++) {
        lua_pushstring(L, mk_library_file(dialect, i));
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 1;
}

static int is_taken(lua_State *L) {
    const char *name = luaL_checkstring(L, 1);
    void *libm = dlopen(LIBM_SO, RTLD_LAZY); /* a search of it goes on into the C library */
    lua_pushboolean(L, mk_is_keyword(name) || (libm && dlsym(libm, name)));
    if (libm) dlclose(libm);
    return 1;
}

/* (path, text, path, text): neither is replaced until both are written. */
static int write_pair(lua_State *L) {
    mk_check_allowed(L, mk_state_of(L), MK_NO_FILES);
    mk_error *error = &mk_state_of(L)->error;
    const char *paths[] = {mk_check_text(L, 1, "a path"), mk_check_text(L, 3, "a path")}, *path = NULL;
    mk_replacement files[2] = {0};
    for (int i = 0; i < 2 && !error->status; i++)
        if (mk_replacement_open(&files[i], path = paths[i], error) &&
            mk_replacement_write(&files[i], lua_tostring(L, 2 * i + 2), lua_rawlen(L, 2 * i + 2), error))
            mk_replacement_finish(&files[i], error);
    for (int i = 0; i < 2; i++) {
        if (!error->status && !mk_replacement_commit(&files[i], error)) path = paths[i];
        mk_replacement_close(&files[i]);
    }
    return error->status && !mk_error_prefix(error, "mk.export cannot write %s: ", path) ? mk_raise(L) : 0;
}

static int refuse(lua_State *L) {
    return mk_raise_format(L, "%s", luaL_checkstring(L, 1));
}

int mk_push_host_source(lua_State *L, mk_state *state, mk_node *function, int dialect) {
    dialect = lua_absindex(L, dialect);
    mk_push_node(L, state, function);
    mk_require(L, state, "moonkern.export");
    lua_getfield(L, -1, "source");
    lua_pushvalue(L, -3);
    lua_pushvalue(L, dialect);
    lua_call(L, 2, 1);
    return 1;
}

void mk_open_export(lua_State *L) {
    static const luaL_Reg functions[] = {{"define_type", define_type},
                                         {"foreign", foreign},
                                         {"attribute", attribute},
                                         {"layout", layout},
                                         {"normalize", normalize},
                                         {"with_attribute", with_attribute},
                                         {"survey", survey},
                                         {"lower", mk_lower_form},
                                         {"print", print},
                                         {"library", library},
                                         {"is_taken", is_taken},
                                         {"write_pair", write_pair},
                                         {"refuse", refuse},
                                         {NULL, NULL}};
    mk_define_module(L, "moonkern.core.export", functions);
}
