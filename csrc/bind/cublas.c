/* `moonkern.core.cublas`, for blas/cublas.lua, which has checked the arrays and worked out how they lie. */
#include "runtime/cuda/cublas.h"
#include "bind/array.h"
#include "bind/value.h"

/* (device): true, or fail and the reason. */
static int start(lua_State *L) {
    mk_state *state = mk_state_of(L);
    lua_pushboolean(L, mk_cublas_start(mk_check_queue(L, state, 1), &state->error));
    if (lua_toboolean(L, -1)) return 1;
    mk_text_add(&state->text, mk_error_message(&state->error));
    mk_error_clear(&state->error);
    return 1 + mk_push_text(L, state);
}

/* (alpha, a, b, beta, c, allows_tf32, m, n, k, count, then each matrix's operation, leading dimension and step) */
static int gemm(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_cublas_product product = {.allows_tf32 = lua_toboolean(L, 6)};
    int index = 7, *sizes[] = {&product.m, &product.n, &product.k, &product.count};
    for (size_t i = 0; i < MK_COUNT(sizes); i++) *sizes[i] = (int)luaL_checkinteger(L, index++);
    for (int i = 0; i < 3; i++, index += 3)
        product.matrices[i] = (mk_cublas_matrix){(int)luaL_checkinteger(L, index), (int)luaL_checkinteger(L, index + 1),
                                                 luaL_checkinteger(L, index + 2)};
    if (!mk_value_from_lua(L, state, 1, &mk_complex128, product.alpha) ||
        !mk_value_from_lua(L, state, 4, &mk_complex128, product.beta))
        return mk_raise(L);
    for (int attempt = 0; attempt < 2; attempt++) {
        mk_array arrays[] = {*mk_check_array(L, state, 2), *mk_check_array(L, state, 3), *mk_check_array(L, state, 5)};
        if (mk_cublas_multiply(&product, arrays, &state->error)) return 0;
        if (attempt || !mk_collect_for_retry(L, state)) break;
    }
    return mk_raise(L);
}

void mk_open_cublas(lua_State *L) {
    static const luaL_Reg functions[] = {{"start", start}, {"gemm", gemm}, {NULL, NULL}};
    mk_define_module(L, "moonkern.core.cublas", functions);
}
