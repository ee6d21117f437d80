/* Heat spreads over a plate that is cut into a strip for each MPI rank. Each rank has a Lua state and its own device,
 * and the host exchanges the rows along the cuts.
 *
 *     mpicc heat.c $(pkg-config --cflags --libs moonkern) && mpiexec -n 3 ./a.out heat.lua
 */
#include <lauxlib.h>
#include <moonkern.h>
#include <mpi.h>
#include <stdio.h>

enum { ROWS = 48, COLUMNS = 64, STEPS = 300, STRIP = 1 };

static void check(lua_State *L, int status) {
    if (status == LUA_OK) return;
    fprintf(stderr, "%s\n", lua_tostring(L, -1));
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void call(lua_State *L, const char *name, int argument, int results) {
    lua_getfield(L, STRIP, name);
    lua_pushinteger(L, argument);
    check(L, lua_pcall(L, 1, results, 0));
}

/* The view keeps the row's memory alive. */
static moonkern_view acquire_row(lua_State *L, int row, unsigned flags) {
    moonkern_view view;
    call(L, "row", row, 1);
    check(L, moonkern_acquire(L, -1, flags, &view));
    lua_pop(L, 1);
    return view;
}

static void exchange(lua_State *L, int neighbour, int edge, int halo) {
    moonkern_view sent = acquire_row(L, edge, MOONKERN_READ), received = acquire_row(L, halo, MOONKERN_WRITE);
    MPI_Sendrecv(sent.data, COLUMNS, MPI_DOUBLE, neighbour, 0, received.data, COLUMNS, MPI_DOUBLE, neighbour, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    check(L, moonkern_release(L, &sent));
    check(L, moonkern_release(L, &received));
}

int main(int count, char **arguments) {
    int rank, ranks;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    int rows = ROWS * (rank + 1) / ranks - ROWS * rank / ranks;

    lua_State *L = luaL_newstate();
    luaL_requiref(L, "mk", luaopen_moonkern, 1);
    lua_pop(L, 1);
    check(L, luaL_loadfile(L, count > 1 ? arguments[1] : "heat.lua"));
    lua_pushinteger(L, rows);
    lua_pushinteger(L, COLUMNS);
    lua_pushboolean(L, rank == 0);
    check(L, lua_pcall(L, 3, 1, 0));

    for (int step = 0; step < STEPS; step++) {
        if (rank > 0) exchange(L, rank - 1, 2, 1);
        if (rank < ranks - 1) exchange(L, rank + 1, rows + 1, rows + 2);
        call(L, "step", 0, 0);
    }
    call(L, "heat", 0, 1);
    double own = lua_tonumber(L, -1), heat;
    MPI_Reduce(&own, &heat, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("heat on the plate: %.6f\n", heat);
    lua_close(L);
    MPI_Finalize();
    return 0;
}
