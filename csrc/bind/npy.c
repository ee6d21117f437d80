/* `mk.save` and `mk.load`. */
#include "bind/array.h"

void mk_open_npy(lua_State *L) {
    (void)L;
}
