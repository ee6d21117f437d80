/* The core calls this in the middle of an evaluation. So Lua runs protected, on a thread of its own, and with the
 * collector stopped: neither an error nor a finaliser can reach the core. */
#include "bind/planner.h"

#include "bind/array.h"
#include "bind/kernel.h"
#include "bind/node.h"
#include "bind/value.h"

typedef struct {
    mk_multiplier multiplier;
    mk_state *state;
    lua_State *thread;
    int serve, answers, store; /* registry references; the answers keep their kernels alive */
    lua_Integer revision;
} planner;

typedef struct {
    planner *planner;
    const mk_plan *plan;
    mk_array result;
    mk_product_method *method; /* to fill; NULL to call the library */
} request;

static void set_layout(lua_State *L, const mk_plan *plan, const mk_view *view) {
    mk_array array = mk_over_product(plan, view);
    mk_set_integer(L, "rank", (uint64_t)view->array->rank);
    mk_set_integer(L, "offset", (uint64_t)array.offset);
    mk_push_integers(L, array.strides, array.rank);
    lua_setfield(L, -2, "strides");
}

static void set_function(lua_State *L, mk_state *state, const mk_recipe *recipe, int store) {
    size_t mark = state->builder.owned.count;
    state->builder.location = (mk_location){0};
    mk_node *function = mk_generate_epilogue(&state->builder, recipe, store);
    if (function) mk_push_node(L, state, function);
    mk_builder_rewind(&state->builder, mark);
    if (!function) mk_raise(L);
    lua_setfield(L, -2, "compute");
}

/* A list of moonkern.epilogue_step. */
static void push_epilogue(lua_State *L, mk_state *state, const mk_plan *plan) {
    static const char *const kinds[] = {[MK_EXPRESSION_ARRAY] = "array",
                                        [MK_EXPRESSION_SCALAR] = "number",
                                        [MK_EXPRESSION_POSITION] = "position",
                                        [MK_PLAN_STORE] = "store"};
    const mk_recipe *recipe = &plan->recipe;
    lua_newtable(L);
    lua_pushlstring(L, (const char *)recipe->steps, recipe->step_count * sizeof *recipe->steps);
    lua_setfield(L, -2, "key");
    for (int i = 0, count = 0; i < recipe->step_count; i++) {
        const mk_plan_step *step = &recipe->steps[i];
        if (!mk_feeds_epilogue(step) && step->kind != MK_PLAN_STORE) continue;
        lua_newtable(L);
        mk_set_integer(L, "number", (uint64_t)i);
        mk_set_string(L, "kind", kinds[step->kind]);
        mk_set_string(L, "type", step->type->name);
        if (mk_step_is_view(step)) set_layout(L, plan, plan->sources[i].view);
        if (step->kind == MK_PLAN_STORE) set_function(L, state, recipe, i);
        lua_rawseti(L, -2, ++count);
    }
}

static void *room_for(lua_State *L, planner *p, size_t size, size_t alignment) {
    char *room = mk_arena_allocate(&p->multiplier.arena, size + alignment, &p->state->error);
    if (!room) mk_raise(L);
    return room + (-(uintptr_t)room & (alignment - 1));
}

/* From the moonkern.gemm_launch on top of the stack. */
static void read_launch(lua_State *L, planner *p, mk_product_launch *launch) {
    static const char *const sources[] = {"planner", "factor", "result", "step", "scratch", "partials", NULL};
    int top = lua_gettop(L);
    lua_getfield(L, top, "kernel");
    const mk_kernel_object *object = mk_check_object(L, p->state, -1, MK_CLASS_KERNEL);
    const mk_kernel *kernel = object->kernel;
    if (!kernel) {
        mk_raise_format(L, "moonkern is closed");
        return;
    }
    launch->kernel = &object->kernel;
    launch->tree = object->tree;
    launch->arguments = room_for(L, p, kernel->parameter_count * sizeof(mk_argument), _Alignof(mk_argument));
    launch->sources = room_for(L, p, kernel->parameter_count * sizeof *launch->sources, _Alignof(mk_argument_source));
    lua_getfield(L, top, "space");
    mk_check_space(L, lua_gettop(L), kernel->name, false, &launch->space);
    lua_getfield(L, top, "arguments");
    for (size_t i = 0; i < kernel->parameter_count; i++) {
        const mk_type *type = kernel->parameters[i].type;
        void *value = mk_is_reference(type) ? NULL : room_for(L, p, type->size, type->alignment);
        launch->arguments[i].value = value;
        if (lua_rawgeti(L, top + 3, (lua_Integer)i + 1) == LUA_TTABLE) {
            lua_rawgeti(L, -1, 1);
            lua_rawgeti(L, -2, 2);
            launch->sources[i] = (mk_argument_source){luaL_checkoption(L, -2, NULL, sources), lua_tointeger(L, -1)};
        } else if (!mk_value_from_lua(L, p->state, lua_gettop(L), type, value)) {
            mk_raise(L);
        }
        lua_settop(L, top + 3);
    }
    lua_settop(L, top);
}

/* The answer is on top of the stack. */
static void read_method(lua_State *L, planner *p, mk_product_method *method) {
    int answer = lua_gettop(L);
    method->count = lua_rawlen(L, answer);
    assert(method->count <= MK_COUNT(method->launches));
    for (size_t i = 0; i < method->count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, answer, (lua_Integer)i + 1);
        read_launch(L, p, &method->launches[i]);
    }
    if (p->multiplier.methods.count == 1) { /* the rest have been forgotten */
        lua_newtable(L);
        lua_rawseti(L, LUA_REGISTRYINDEX, p->answers);
    }
    lua_rawgeti(L, LUA_REGISTRYINDEX, p->answers);
    lua_pushvalue(L, answer);
    lua_rawsetp(L, -2, method);
}

static lua_Integer revision_of(lua_State *L, const planner *p) {
    lua_rawgeti(L, LUA_REGISTRYINDEX, p->store);
    lua_getfield(L, -1, "revision");
    lua_Integer revision = lua_tointeger(L, -1);
    lua_pop(L, 2);
    return revision;
}

static int serve(lua_State *L) {
    enum { REQUEST = 1, MODULE, ARRAYS };
    const request *r = lua_touserdata(L, REQUEST);
    planner *p = r->planner;
    mk_require(L, p->state, "moonkern.blas.gemm_method");
    for (int i = 0; i < 3; i++) {
        mk_push_view(L, p->state, i < 2 ? &r->plan->product->operands[i]->array : &r->result);
        lua_toclose(L, -1);
    }
    lua_getfield(L, MODULE, r->method ? "plan" : "call_library");
    for (int i = 0; i < 3; i++) lua_pushvalue(L, ARRAYS + i);
    bool has_epilogue = !mk_is_bare_product(r->plan);
    if (has_epilogue) push_epilogue(L, p->state, r->plan);
    lua_call(L, 3 + has_epilogue, 1);
    if (!r->method) return 0;
    read_method(L, p, r->method);
    lua_getfield(L, MODULE, "store");
    lua_rawseti(L, LUA_REGISTRYINDEX, p->store);
    if (p->multiplier.methods.count == 1) p->revision = revision_of(L, p);
    return 0;
}

static bool ask(request *r, mk_error *error) {
    planner *p = r->planner;
    lua_State *L = p->thread;
    if (!lua_checkstack(L, 2)) return mk_fail_memory(error, "not enough memory");
    bool was_collecting = lua_gc(L, LUA_GCISRUNNING) == 1;
    if (was_collecting) lua_gc(L, LUA_GCSTOP);
    mk_text text = p->state->text; /* it may hold half of an explanation */
    p->state->text = (mk_text){0};
    lua_rawgeti(L, LUA_REGISTRYINDEX, p->serve);
    lua_pushlightuserdata(L, r);
    int status = lua_pcall(L, 1, 1, 0);
    if (status != LUA_OK)
        (status == LUA_ERRMEM ? mk_fail_memory : mk_fail)(
            error, "%s", lua_type(L, -1) == LUA_TSTRING ? lua_tostring(L, -1) : "matmul was interrupted");
    lua_pop(L, 1);
    mk_text_free(&p->state->text);
    p->state->text = text;
    if (was_collecting) lua_gc(L, LUA_GCRESTART);
    return status == LUA_OK;
}

/* Kernels are chosen as for the bare product, so that an epilogue changes no sum. Only the result's layout is read. */
static bool plan_method(mk_multiplier *multiplier, const mk_plan *plan, mk_product_method *method, mk_error *error) {
    request r = {(planner *)multiplier, plan, mk_result_of_bare_product(plan), method};
    r.result.storage = plan->product->operands[0]->array.storage;
    if (!mk_is_bare_product(plan)) r.result.offset = 0;
    return ask(&r, error);
}

static bool call_library(mk_multiplier *multiplier, const mk_plan *plan, const mk_array *result, mk_error *error) {
    return ask(&(request){(planner *)multiplier, plan, *result, NULL}, error);
}

void mk_follow_tuning(lua_State *L, mk_multiplier *multiplier) {
    const planner *p = (planner *)multiplier;
    if (multiplier->methods.count && revision_of(L, p) != p->revision) mk_forget_methods(multiplier);
}

static int close_planner(lua_State *L) {
    mk_forget_methods(lua_touserdata(L, 1));
    return 0;
}

static int new_table_reference(lua_State *L) {
    lua_newtable(L);
    return luaL_ref(L, LUA_REGISTRYINDEX);
}

mk_multiplier *mk_push_planner(lua_State *L) {
    planner *p = lua_newuserdatauv(L, sizeof *p, 1);
    *p = (planner){{.plan = plan_method, .call_library = call_library}, .state = lua_touserdata(L, 1)};
    mk_set_finaliser(L, close_planner);
    p->thread = lua_newthread(L);
    lua_setiuservalue(L, -2, 1);
    lua_pushvalue(L, 1);
    lua_pushvalue(L, -2);
    lua_pushcclosure(L, serve, 2);
    p->serve = luaL_ref(L, LUA_REGISTRYINDEX);
    p->answers = new_table_reference(L);
    p->store = new_table_reference(L);
    return &p->multiplier;
}
