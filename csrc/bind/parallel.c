/* `moonkern.core.parallel`: the forms that moonkern/parallel.lua calls. meta/parallel.lua describes it. */
#include <stdio.h>
#include <string.h>

#include "bind/export.h"
#include "bind/kernel.h"
#include "bind/limits.h"
#include "bind/node.h"
#include "bind/record.h"
#include "bind/value.h"
#include "poly/function.h"
#include "task/tasks.h"

/* A tree has a kernel object in place of a function and its family. */
enum { SOURCE_VALUE = 1, FAMILY_VALUE, USER_VALUES = FAMILY_VALUE };

typedef struct {
    mk_poly_options options;
    bool is_tree;
    char name[];
} form;

static int new_form(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_node *tree = mk_test_node(L, state, 1);
    if (tree ? tree->op != MK_FUNCTION && tree->op != MK_KERNEL : !lua_isfunction(L, 1) || lua_iscfunction(L, 1))
        return mk_raise_format(L, "mk.parallel takes a function written in Lua or built with mk.ast, got %s",
                               lua_iscfunction(L, 1) ? "a C function" : mk_describe(L, 1));
    static const char *const keys[] = {"name", "reorder", "gemm", "tile", NULL};
    lua_settop(L, 3);
    mk_check_options(L, 2, "mk.parallel's second argument", keys);
    char name[MK_LONGEST_NAME + 1];
    mk_name_function(L, tree ? 0 : 1, 2, name);
    if (tree && *name) return mk_raise_format(L, "a tree has a name of its own");
    if (tree) snprintf(name, sizeof name, "%s", tree->text);
    form *f = mk_new_object(L, state, MK_CLASS_PARALLEL, sizeof *f + strlen(name) + 1, USER_VALUES);
    *f = (form){{.tile = (int)luaL_checkinteger(L, 3),
                 .may_reorder = mk_check_flag(L, 2, "reorder", true),
                 .may_delegate = mk_check_flag(L, 2, "gemm", true)},
                tree};
    memcpy(f->name, name, strlen(name) + 1);
    if (tree) {
        if (state->forbidden) mk_check_tree_allowed(L, state, tree);
        mk_kernel **kernel = mk_push_kernel(L, state);
        if (!(*kernel = mk_parallel_function(state->context, tree, 0, &f->options, &state->error))) return mk_raise(L);
    } else {
        mk_name_luassert(L, state);
        mk_push_family(&(mk_lift_source){L, state, .function = 1, .parallel = &f->options}, name, false);
        lua_setiuservalue(L, 4, FAMILY_VALUE);
        lua_pushvalue(L, 1);
    }
    lua_setiuservalue(L, 4, SOURCE_VALUE);
    lua_pushstring(L, name);
    return 2;
}

/* The form is at index 1, and its arguments run from `first` to the top. */
static mk_specialisation *specialise(lua_State *L, mk_state *state, const form *f, int first, mk_lift_source *source) {
    int top = lua_gettop(L);
    *source = (mk_lift_source){L, state, top + 1, first, .argument_count = top - first + 1, .parallel = &f->options};
    lua_getiuservalue(L, 1, SOURCE_VALUE);
    lua_getiuservalue(L, 1, FAMILY_VALUE);
    mk_lift_request request = {f->name, source->argument_count, .describe = mk_describe_input, .data = source,
                               .is_serial = true};
    return mk_specialise(&request, top + 2, NULL);
}

/* poly.h describes the arguments. Returns the next one. */
static const mk_argument *read_matrix(const mk_argument *next, mk_array *matrix) {
    const mk_array *whole = next++->array;
    int64_t offsets[3] = {0};
    *matrix = (mk_array){whole->storage, whole->type, .rank = 2};
    for (int moved = 0; moved < 3; moved++) {
        if (moved) matrix->shape[moved - 1] = *(const int64_t *)next++->value;
        for (int i = 0; i < whole->rank; i++) offsets[moved] += *(const int64_t *)next++->value * whole->strides[i];
        if (moved) matrix->strides[moved - 1] = offsets[moved] - offsets[0];
    }
    matrix->offset = whole->offset + offsets[0];
    return next;
}

static int multiply_protected(lua_State *L) {
    const mk_argument *next = lua_touserdata(L, 1);
    mk_state *state = lua_touserdata(L, 2);
    double scale = *(const double *)next++->value;
    for (int i = 0; i < 3; i++) {
        mk_array matrix;
        next = read_matrix(next, &matrix);
        mk_push_view(L, state, &matrix);
        lua_toclose(L, -1);
    }
    mk_require(L, state, "moonkern.blas.gemm");
    lua_pushnumber(L, scale);
    lua_pushvalue(L, 3);
    lua_pushvalue(L, 4);
    lua_pushinteger(L, 1);
    lua_pushvalue(L, 5);
    lua_call(L, 5, 0);
    return 0;
}

static bool multiply(void *data, const mk_argument *arguments, mk_error *error) {
    lua_State *L = data;
    if (!lua_checkstack(L, 3)) return mk_fail_memory(error, "not enough memory");
    lua_pushcfunction(L, multiply_protected);
    lua_pushlightuserdata(L, (void *)arguments);
    lua_pushlightuserdata(L, lua_touserdata(L, lua_upvalueindex(1)));
    if (lua_pcall(L, 2, 0, 0) == LUA_OK) return true;
    mk_fail(error, "%s", lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "it failed");
    lua_pop(L, 1);
    return false;
}

/* A bool in front of a result says whether there is one. */
static int push_results(lua_State *L, const mk_kernel *function, uint32_t optional) {
    const mk_type *type;
    const void *bytes;
    int count = 0;
    for (size_t i = 0; (bytes = mk_parallel_result(function, i++, &type)); count++) {
        luaL_checkstack(L, 2, NULL);
        bool is_there = !(optional >> count & 1) || *(const bool *)bytes;
        if (optional >> count & 1) bytes = mk_parallel_result(function, i++, &type);
        if (is_there)
            mk_push_value(L, type, bytes);
        else
            lua_pushnil(L);
    }
    return count;
}

static mk_kernel *tree_function(lua_State *L, int first, bool needs_arguments) {
    lua_getiuservalue(L, 1, SOURCE_VALUE);
    mk_kernel *function = ((mk_kernel_object *)lua_touserdata(L, -1))->kernel;
    int given = lua_gettop(L) - first;
    if ((size_t)given != function->parameter_count && (given || needs_arguments))
        mk_raise_format(L, "'%s' takes %zu argument%s, got %d", function->name, function->parameter_count,
                        function->parameter_count == 1 ? "" : "s", given);
    return function;
}

static int record_call(lua_State *L, mk_state *state, int last) {
    lua_settop(L, last);
    mk_record_call(L, state, 2);
    return 0;
}

static int call(lua_State *L) {
    static const mk_space once = {1, {1, 1, 1}, {0, 1, 1}, {0}, false};
    mk_state *state = mk_state_of(L);
    const form *f = mk_check_object(L, state, 1, MK_CLASS_PARALLEL);
    int last = lua_gettop(L);
    mk_run_host_tasks(state->context);
    if (mk_is_recording(state) && mk_has_changing_argument(L, state, 2, f->is_tree)) return record_call(L, state, last);
    if (f->is_tree) {
        mk_kernel *function = tree_function(L, 2, true);
        lua_insert(L, 1);
        lua_pushinteger(L, 1);
        lua_replace(L, 2);
        mk_parallel_delegate_to(function, (mk_host_delegate){multiply, L});
        mk_kernel_launch(L);
        return push_results(L, function, 0);
    }
    for (bool is_retry = false;; is_retry = true) {
        mk_lift_source source;
        mk_specialisation *chosen = specialise(L, state, f, 2, &source);
        if (mk_is_recording(state) && mk_reads_outside_numbers(chosen)) return record_call(L, state, last);
        mk_parallel_delegate_to(chosen->kernel, (mk_host_delegate){multiply, L});
        if (mk_launch_specialisation(&source, chosen, &once, false))
            return push_results(L, chosen->kernel, chosen->lifted.optional_results);
        lua_settop(L, last);
        if (is_retry || !mk_collect_for_retry(L, state)) return mk_raise(L);
    }
}

static const mk_argument *push_tree_arguments(lua_State *L, mk_state *state, int first, int count) {
    mk_argument *arguments = lua_newuserdatauv(L, (size_t)count * sizeof *arguments, 0);
    for (int i = 0; i < count; i++) arguments[i].array = mk_test_array(L, state, first + i);
    return count ? arguments : NULL;
}

static int explain(lua_State *L) {
    mk_state *state = mk_state_of(L);
    const form *f = mk_check_object(L, state, 1, MK_CLASS_PARALLEL);
    int count = lua_gettop(L) - 1;
    mk_lift_source source;
    mk_specialisation *chosen = f->is_tree ? NULL : specialise(L, state, f, 2, &source);
    mk_kernel *function = chosen ? chosen->kernel : tree_function(L, 2, false);
    if (chosen && !mk_fill_specialisation(&source, chosen, NULL)) return mk_raise(L);
    const mk_argument *arguments = chosen ? chosen->arguments : push_tree_arguments(L, state, 2, count);
    const mk_queue *queue = NULL;
    for (size_t i = 0; arguments && i < function->parameter_count && !queue; i++)
        if (mk_takes_array(&function->parameters[i]) && arguments[i].array && arguments[i].array->storage)
            queue = arguments[i].array->storage->queue;
    const mk_poly_plan *plan = mk_parallel_plan(function, (queue ? queue : mk_default_queue(L, state))->device, NULL,
                                                arguments, &state->error);
    if (!plan) return mk_raise(L);
    lua_pushstring(L, plan->explanation);
    return 1;
}

static int host_function(lua_State *L) {
    mk_state *state = mk_state_of(L);
    const form *f = mk_check_object(L, state, 1, MK_CLASS_PARALLEL);
    mk_check_allowed(L, state, MK_NO_UNCHECKED_KERNELS); /* its kernels rely on its own checks */
    mk_target target = mk_check_dialect(L, 2);
    target.is_cpu |= lua_toboolean(L, 3);
    mk_lift_source source;
    mk_specialisation *chosen = f->is_tree ? NULL : specialise(L, state, f, 4, &source);
    mk_kernel *function = chosen ? chosen->kernel : tree_function(L, 4, false);
    const mk_poly_plan *plan = mk_parallel_plan(function, NULL, &target, NULL, &state->error);
    if (!plan) return mk_raise(L);
    mk_call call = mk_begin_call(L);
    mk_end_call(&call, mk_poly_returning(call.b, plan->function, function->parameter_count));
    if (chosen) mk_push_with_lua_signature(&source, &chosen->lifted, chosen->readings, mk_test_node(L, state, -1));
    return 1;
}

/* A function's specialisations outlive its forms, but their memory should not. */
static int forget(lua_State *L) {
    const form *f = mk_object_to_close(L, MK_CLASS_PARALLEL);
    if (lua_getiuservalue(L, 1, f->is_tree ? SOURCE_VALUE : FAMILY_VALUE) == LUA_TTABLE)
        mk_release_tables(L, lua_gettop(L));
    const mk_kernel_object *object = lua_touserdata(L, -1);
    if (object && object->kernel) mk_parallel_forget(object->kernel);
    return 0;
}

void mk_open_parallel(lua_State *L) {
    static const luaL_Reg metamethods[] = {{"__gc", forget}, {NULL, NULL}};
    static const luaL_Reg functions[] = {
        {"new", new_form}, {"call", call}, {"forget", forget}, {"explain", explain}, {"host_function", host_function},
        {NULL, NULL}};
    mk_define_class(L, MK_CLASS_PARALLEL, "moonkern.parallel_form", metamethods, NULL);
    mk_define_module(L, "moonkern.core.parallel", functions);
}
