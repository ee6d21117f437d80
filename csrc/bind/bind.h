/* What the binding's files share. Each function that Lua calls has the state as its first upvalue. */
#ifndef MK_BIND_BIND_H
#define MK_BIND_BIND_H

#include <lauxlib.h>
#include <lua.h>

#include "base/text.h"
#include "runtime/context.h"

typedef enum {
    MK_CLASS_TYPE,
    MK_CLASS_NODE,
    MK_CLASS_KERNEL,
    MK_CLASS_LOCAL_MEMORY,
    MK_CLASS_DEVICE,
    MK_CLASS_ARRAY,
    MK_CLASS_EVENT,
    MK_CLASS_PROGRAM,
    MK_CLASS_MAPPING,
    MK_CLASS_NPY_FILE,
    MK_CLASS_LUA_KERNEL,
    MK_CLASS_SPECIALISATION,
    MK_CLASS_PARALLEL,
    MK_CLASS_SCALAR,
    MK_CLASS_RECORDING,
    MK_CLASS_TASK,
    MK_CLASS_HERALD,
    MK_CLASS_PROFILE,
    MK_CLASS_STREAM,
    MK_CLASS_SEAT,
    MK_CLASS_COUNT
} mk_class;

/* For lift*.c. The first three are registry references. */
typedef struct {
    int functions; /* from each function seen so far to its built-in name, or to the hash of its bytecode */
    int recent, older, recent_count;
    const void *math;
} mk_lifting;

/* One for each lua_State. What a raise could strand is kept here, so it is never leaked. */
typedef struct {
    mk_context *context; /* NULL once the Lua state is closing */
    mk_error error;
    mk_builder builder;
    mk_nodes operands; /* a stack, for the builder's calls */
    mk_text text;      /* a result on its way to becoming a Lua string */
    struct {
        const void *metatable;
        int reference;
    } classes[MK_CLASS_COUNT];
    int interned;            /* registry reference to a weak table, from a C object's address to its userdata */
    int late_objects;        /* and to one whose keys are the objects that finalisers made: see module.c */
    struct mk_known_object { /* open objects met lately, which one comparison tells from any other userdata */
        const void *object;
        mk_class class;
    } known[64];
    /* collector.c: array memory after the last full collection, the last of any kind, and the last look */
    uint64_t settled_bytes, stepped_bytes, paced_bytes;
    uint64_t left_bytes; /* as stepped_bytes, but it does not fall when arrays are closed */
    struct {             /* temporary.c */
        bool can_read_calls;
        int spares, spare_count; /* registry reference to a list of closed array objects that no Lua code holds */
    } temporaries;
    mk_lifting lifting;
    int require;        /* registry reference to the function that loads the library's Lua modules */
    unsigned forbidden; /* see limits.h */
    /* Set where the host has opened it through moonkern.h. The last ends the loans that came back on other threads. */
    const struct mk_embedded_file *embedded_files;
    struct mk_lender *lender;
    void (*take_back)(struct mk_lender *lender);
    lua_State *host_tasks;        /* the thread that they run on */
    size_t host_task_count;       /* that are not yet done with */
    struct mk_recorder *recorder; /* record.c: NULL unless mk.record is running, and during a step */
} mk_state;

/* Pushes one of the library's Lua modules. */
void mk_require(lua_State *L, const mk_state *state, const char *name);

/* Raises if the Lua state is closing. */
static inline mk_state *mk_state_of(lua_State *L) {
    mk_state *state = lua_touserdata(L, lua_upvalueindex(1));
    if (!state->context) luaL_error(L, "moonkern is closed");
    return state;
}

/* raise.c. These raise at the line of the nearest caller outside moonkern, and clear `state->error`. Neither returns.
 */
MK_COLD int mk_raise(lua_State *L);
MK_COLD int mk_raise_from(lua_State *L, mk_state *state); /* for a function that lacks the upvalue */
MK_COLD int mk_raise_format(lua_State *L, const char *format, ...) MK_FORMATS(2);
/* That caller's line, for nodes. */
mk_location mk_caller(lua_State *L, mk_state *state);
/* Pushes and returns a short description of a value for a message: 2.5, "abc", a table, an int32 array... */
MK_COLD const char *mk_describe(lua_State *L, int index);
/* Pushes `state->text` and empties it. */
int mk_push_text(lua_State *L, mk_state *state);
/* As a list. The items must outlast any finaliser. */
void mk_push_integers(lua_State *L, const int64_t *items, int count);
void mk_push_weak_table(lua_State *L, const char *mode);
/* For a userdata of no class, on top of the stack. */
void mk_set_finaliser(lua_State *L, lua_CFunction finaliser);

/* Each sets a field of the table on top of the stack. */
static inline void mk_set_integer(lua_State *L, const char *key, uint64_t value) {
    lua_pushinteger(L, (lua_Integer)value);
    lua_setfield(L, -2, key);
}
static inline void mk_set_boolean(lua_State *L, const char *key, bool value) {
    lua_pushboolean(L, value);
    lua_setfield(L, -2, key);
}
static inline void mk_set_string(lua_State *L, const char *key, const char *value) {
    lua_pushstring(L, value);
    lua_setfield(L, -2, key);
}

/* These run while the module opens, with the state's userdata at stack index 1 and the module's table at index 2.
 * A class's methods become its __index, or if it has its own __index, that function's second upvalue. */
void mk_define_class(lua_State *L, mk_class class, const char *name, const luaL_Reg *metamethods,
                     const luaL_Reg *methods);
void mk_push_methods(lua_State *L, const mk_state *state, mk_class class);
/* Adds functions to the table on top of the stack. */
void mk_define_functions(lua_State *L, const luaL_Reg *functions);
/* Pushes a new module for the library's Lua to require. */
void mk_define_module(lua_State *L, const char *name, const luaL_Reg *functions);

/* Pushes a zeroed userdata with its metatable. Make it before the resource that it will own. */
void *mk_new_object(lua_State *L, mk_state *state, mk_class class, size_t size, int user_values);
/* host_task.c. A closing state finalises its newest objects first. The herald is kept newer than all that a waiting
 * host task may use, and its finaliser runs the tasks. */
void mk_renew_herald(lua_State *L, mk_state *state);
bool mk_has_class(lua_State *L, const mk_state *state, int index, mk_class class);
MK_COLD void *mk_refuse_object(lua_State *L, const mk_state *state, int index, mk_class class);

static inline size_t mk_known_slot(const mk_state *state, const void *object) {
    return (size_t)((uintptr_t)object * UINT64_C(0x9e3779b97f4a7c15) >> 32) % MK_COUNT(state->known);
}
/* Makes an open object quick to test. Its close, which its finaliser calls too, must forget it. */
static inline void mk_remember_object(mk_state *state, const void *object, mk_class class) {
    state->known[mk_known_slot(state, object)] = (struct mk_known_object){object, class};
}
static inline void mk_forget_object(mk_state *state, const void *object) {
    state->known[mk_known_slot(state, object)].object = NULL;
}

/* NULL for a value of any other class. */
static inline void *mk_test_object(lua_State *L, const mk_state *state, int index, mk_class class) {
    void *object = lua_touserdata(L, index);
    const struct mk_known_object *known = &state->known[mk_known_slot(state, object)];
    return (known->object == object && known->class == class) || (object && mk_has_class(L, state, index, class))
               ? object
               : NULL;
}
static inline void *mk_check_object(lua_State *L, const mk_state *state, int index, mk_class class) {
    void *object = mk_test_object(L, state, index, class);
    return object ? object : mk_refuse_object(L, state, index, class);
}
/* For a close or a finaliser: the first argument, forgotten. It works while the Lua state is closing. */
static inline void *mk_object_to_close(lua_State *L, mk_class class) {
    mk_state *state = lua_touserdata(L, lua_upvalueindex(1));
    void *object = mk_check_object(L, state, 1, class);
    mk_forget_object(state, object);
    return object;
}

/* One userdata for each C object, so that they work as table keys. The first pushes it if it exists. */
bool mk_push_interned(lua_State *L, const mk_state *state, const void *object);
void mk_intern_top(lua_State *L, const mk_state *state, const void *object);
/* Forgets the pairing, if it is with the userdata at `index`. */
void mk_forget_interned(lua_State *L, const mk_state *state, const void *object, int index);

/* A string with no NUL byte in it; `what` names it in the message. */
const char *mk_check_text(lua_State *L, int index, const char *what);
/* Raises on a key of the options table that is not in the NULL-terminated list. nil counts as an empty table. */
void mk_check_options(lua_State *L, int index, const char *what, const char *const *keys);
/* A boolean of an options table that mk_check_options has passed. */
bool mk_check_flag(lua_State *L, int index, const char *key, bool otherwise);

/* type.c: a type's name or a struct. `variable` is as for mk_parse_type. */
const mk_type *mk_check_type(lua_State *L, mk_state *state, int index, mk_qualifiers *variable);
/* A struct's object, or any other type's name. */
void mk_push_type(lua_State *L, mk_state *state, const mk_type *type);

void mk_open_types(lua_State *L);
void mk_open_ast(lua_State *L);
void mk_open_kernels(lua_State *L);
void mk_open_devices(lua_State *L);
void mk_open_arrays(lua_State *L);
void mk_open_npy(lua_State *L);
void mk_open_operations(lua_State *L);
void mk_open_products(lua_State *L);
void mk_open_events(lua_State *L);
void mk_open_limits(lua_State *L); /* after the host's module */
void mk_open_plans(lua_State *L);  /* likewise */
void mk_open_system(lua_State *L);
void mk_open_tasks(lua_State *L);
void mk_open_profiles(lua_State *L);
void mk_open_scalars(lua_State *L);
void mk_open_recordings(lua_State *L);
void mk_open_programs(lua_State *L);
void mk_open_lifting(lua_State *L);
void mk_open_parallel(lua_State *L);
void mk_open_math(lua_State *L);
void mk_open_host(lua_State *L);
void mk_open_tuning(lua_State *L);
void mk_open_cublas(lua_State *L);
void mk_open_interpreter(lua_State *L);
void mk_open_export(lua_State *L);
void mk_open_console(lua_State *L); /* after the classes that it gives a text */

#endif
