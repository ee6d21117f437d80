/* The kernel object. One that was made from a tree also serves as that tree's root. */
#include "bind/kernel.h"

#include "bind/export.h"
#include "bind/node.h"
#include "emit/emit.h"

mk_kernel **mk_push_kernel(lua_State *L, mk_state *state) {
    return &((mk_kernel_object *)mk_new_object(L, state, MK_CLASS_KERNEL, sizeof(mk_kernel_object), 0))->kernel;
}

static int close_kernel(lua_State *L) {
    mk_kernel_object *object = mk_object_to_close(L, MK_CLASS_KERNEL);
    if (object->tree) mk_forget_interned(L, lua_touserdata(L, lua_upvalueindex(1)), object->tree, 1);
    if (object->kernel) object->kernel->destroy(object->kernel);
    mk_free(object->room);
    *object = (mk_kernel_object){.kept = object->kept};
    return 0;
}

static int collect_kernel(lua_State *L) {
    close_kernel(L);
    mk_kernel_object *object = lua_touserdata(L, 1);
    mk_release(object->kept);
    object->kept = NULL;
    return 0;
}

mk_target mk_check_dialect(lua_State *L, int index) {
    mk_target target = {0};
    if (lua_type(L, index) != LUA_TSTRING || !mk_listing_target(lua_tostring(L, index), &target))
        mk_raise_format(L, "the dialect must be \"opencl\", \"cuda\" or \"c\", got %s", mk_describe(L, index));
    return target;
}

int mk_push_source(lua_State *L, mk_state *state, mk_node *tree, int dialect, bool with_checks) {
    mk_target target = mk_check_dialect(L, dialect);
    if (tree->traits & MK_RUNS_ON_HOST) return mk_push_host_source(L, state, tree, dialect);
    size_t mark = state->builder.owned.count;
    mk_print_source(&state->builder, tree, &target, with_checks, &state->text);
    mk_builder_rewind(&state->builder, mark);
    return mk_push_text(L, state);
}

static int kernel_tostring(lua_State *L) {
    mk_state *state = mk_state_of(L);
    const mk_kernel_object *object = mk_check_object(L, state, 1, MK_CLASS_KERNEL);
    const mk_kernel *kernel = object->kernel;
    if (object->tree) return mk_node_tostring(L);
    mk_text_format(&state->text, "kernel %s(", kernel ? kernel->name : "");
    for (size_t i = 0; kernel && i < kernel->parameter_count; i++)
        mk_text_format(&state->text, "%s%s %s", i ? ", " : "", kernel->parameters[i].type->name,
                       kernel->parameters[i].name);
    mk_text_add(&state->text, kernel ? ")" : "closed)");
    return mk_push_text(L, state);
}

void mk_open_kernels(lua_State *L) {
    static const luaL_Reg metamethods[] = {
        {"__gc", collect_kernel}, {"__close", close_kernel}, {"__tostring", kernel_tostring}, {NULL, NULL}};
    static const luaL_Reg methods[] = {{"launch", mk_kernel_launch}, {"close", close_kernel}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"local_memory", mk_new_local_memory}, {NULL, NULL}};
    mk_define_class(L, MK_CLASS_KERNEL, "moonkern.kernel", metamethods, methods);
    mk_define_class(L, MK_CLASS_LOCAL_MEMORY, "moonkern.local_memory", NULL, NULL);
    mk_define_functions(L, functions);
    mk_inherit_ast(L, MK_CLASS_KERNEL);
}
