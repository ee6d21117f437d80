/* mk.matmul, which gives an expression. */
#include "bind/expression.h"
#include "bind/planner.h"

static mk_array_object *check_factor(lua_State *L, mk_state *state, int index) {
    if (!mk_test_array_object(L, state, index))
        mk_raise_format(L, "matmul's %s argument must be an array, got %s", index == 1 ? "first" : "second",
                        mk_describe(L, index));
    return mk_check_array_object(L, state, index);
}

static mk_expression *try_product(lua_State *L, mk_state *state) {
    mk_expression *a = mk_expression_in(state, lua_touserdata(L, 1)),
                  *b = mk_expression_in(state, lua_touserdata(L, 2));
    if (a) state->context->fusion->multiplier = lua_touserdata(L, lua_upvalueindex(2));
    mk_expression *e = mk_multiply(a, b, &state->error);
    mk_expression_release(a);
    mk_expression_release(b);
    return e;
}

static mk_expression *product_of_arguments(lua_State *L, mk_state *state) {
    mk_expression *e = try_product(L, state);
    return e || !mk_collect_for_retry(L, state) ? e : try_product(L, state);
}

int mk_matmul_function(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_array_object *a = check_factor(L, state, 1), *b = check_factor(L, state, 2);
    if (lua_gettop(L) > 2) return mk_raise_format(L, "matmul takes 2 arrays, got %d arguments", lua_gettop(L));
    const mk_queue *queue = mk_queue_of(a);
    mk_reduction_request request = {.keeps = mk_outline_of(a)->rank > 1 || mk_outline_of(b)->rank > 1};
    request.gives_value = !request.keeps;
    mk_follow_tuning(L, lua_touserdata(L, lua_upvalueindex(2)));
    mk_call call;
    mk_find_call(L, state, &call);
    uint64_t temporaries = mk_is_temporary(L, &call, a) | (uint64_t)mk_is_temporary(L, &call, b) << 1;
    mk_make_room_for_reduction(L, state, &call, request, queue, temporaries);
    return mk_return_reduction(L, state, &call, request, product_of_arguments(L, state), temporaries);
}

/* (a, b): the factors as gemm takes them, and a new array for its result. */
static int operands_for_gemm(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_queue *queue = mk_queue_of(check_factor(L, state, 1));
    check_factor(L, state, 2);
    mk_array_object *holder = mk_new_object(L, state, MK_CLASS_ARRAY, sizeof *holder, 0);
    lua_toclose(L, -1);
    const mk_expression *product = holder->pending = product_of_arguments(L, state);
    if (!product) return mk_raise(L);
    mk_array outline = mk_product_outline(product);
    for (int i = 0; i < 2; i++) mk_push_view(L, state, &product->operands[i]->array);
    mk_push_new_array(L, state, queue, outline.type, outline.rank, outline.shape);
    return 3;
}

static int evaluate_products(lua_State *L) {
    mk_state *state = mk_state_of(L);
    return mk_evaluate_products(state->context->fusion, &state->error) ? 0 : mk_raise(L);
}

void mk_open_products(lua_State *L) {
    static const luaL_Reg functions[] = {{"matmul", mk_matmul_function},
                                         {"operands_for_gemm", operands_for_gemm},
                                         {"evaluate_products", evaluate_products},
                                         {NULL, NULL}};
    mk_define_module(L, "moonkern.core.product", (const luaL_Reg[]){{NULL, NULL}});
    lua_pushvalue(L, 1);
    mk_push_planner(L);
    luaL_setfuncs(L, functions, 2);
    mk_push_methods(L, lua_touserdata(L, 1), MK_CLASS_ARRAY);
    lua_getfield(L, -2, "matmul");
    lua_pushvalue(L, -1);
    lua_setfield(L, 2, "matmul");
    lua_setfield(L, -2, "matmul");
}
