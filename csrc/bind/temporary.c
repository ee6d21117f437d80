/* A result is followed through straight-line code to the first instruction that reads its register. Anything unexpected
 * on the way makes it an ordinary value, which is always safe. */
#include "bind/temporary.h"

#include <limits.h>
#include <string.h>

#include "bind/expression.h"
#include "bind/operands.h"

enum { FARTHEST = 256, MOST_SPARES = 16 };

/* Lua's API tells a frame's line but not its instruction. This is how a CallInfo (lstate.h) starts in every 5.4
 * release; mk_open_temporaries tests that before anything is read through it. */
typedef struct {
    void *function, *top, *previous, *next;
    union {
        const uint32_t *saved_pc;
        struct {
            lua_KFunction continuation;
            ptrdiff_t handler;
            lua_KContext context;
        } of_c;
    };
    int transfer;
    short results;
    unsigned short status;
} call_info;

enum { RUNS_C = 1 << 1 };

static void find_frame(lua_State *L, int level, mk_call *call) {
    const call_info *info = lua_getstack(L, level, &call->frame) ? (const call_info *)call->frame.i_ci : NULL;
    call->next = info && !(info->status & RUNS_C) ? info->saved_pc : NULL;
}

void mk_find_call(lua_State *L, const mk_state *state, mk_call *call) {
    call->next = NULL;
    call->lowest_unnamed = INT_MAX;
    if (state->temporaries.can_read_calls) find_frame(L, 1, call);
}

bool mk_is_temporary(lua_State *L, mk_call *call, const mk_array_object *object) {
    if (!call->next || object->fate.user != call->next || object->fate.is_named) return false;
    int reg = object->fate.named_if_local;
    if (!reg || reg >= call->lowest_unnamed) return true;
    const char *name = lua_getlocal(L, &call->frame, reg);
    if (name) lua_pop(L, 1);
    /* In a stripped function, which has no lines, every variable is called that. */
    if (!name || strcmp(name, "(temporary)") != 0 || !lua_getinfo(L, "l", &call->frame) || call->frame.currentline <= 0)
        return false;
    call->lowest_unnamed = reg;
    return true;
}

bool mk_is_result_unused(lua_State *L, const mk_state *state) {
    mk_call call;
    mk_find_call(L, state, &call);
    if (!call.next) return false;
    instruction maker = mk_decode_instruction(call.next[-1]);
    return maker.op == OP_CALL && maker.c == 1;
}

/* Whether a register holds what will hand the operation to us. */
static bool leads_to_us(lua_State *L, const mk_state *state, mk_call *call, int reg, opcode op) {
    if (!lua_getlocal(L, &call->frame, reg + 1)) return false;
    bool is_ours = op == OP_CALL
                       ? mk_uses_up_arguments(lua_tocfunction(L, -1))
                       : (op == OP_ADD && lua_type(L, -1) == LUA_TNUMBER) || mk_test_array_object(L, state, -1);
    lua_pop(L, 1);
    return is_ours;
}

static const struct mk_fate unknown = {0};

/* How far a result has been followed. */
typedef struct {
    const uint32_t *start, *next;
    int reg;
    bool is_fresh;    /* it came from a call, so its register was no variable's before */
    bool is_receiver; /* of a method, which is ours */
    bool is_listed;   /* the register now has the table that it was built into, as in mk.fuse({ a, a + b }) */
} trail;

static bool has_just_started(const trail *t) {
    return t->next - 1 == t->start;
}

/* An instruction that overwrites the register ends any variable that was declared there on the way. One that is older
 * could have been read through an upvalue meanwhile. */
static struct mk_fate used_by(const trail *t, bool overwrites, int length) {
    return (struct mk_fate){.user = t->next + length - 1,
                            .named_if_local = overwrites && (t->is_fresh || has_just_started(t)) ? 0 : t->reg + 1};
}

/* Lua loads a constant on the left, as in `1 - x * x`, only once the right side is done. */
static bool follows_constant(const trail *t, int reg) {
    instruction before = mk_decode_instruction(t->next[-2]);
    return t->next - 2 == t->start && before.a == reg && mk_loads_constant(before.op);
}

typedef enum { PASSES, ENDS, RETURNS } verdict;

static verdict judge_store(lua_State *L, const mk_state *state, mk_call *call, const trail *t, instruction i,
                           struct mk_fate *fate) {
    bool is_value = mk_reads_as_c(i, mk_operands_of(i.op), t->reg);
    if (i.op == OP_SETTABLE && i.b == t->reg) return ENDS;
    if (i.op != OP_SETFIELD &&
        (i.a == t->reg ? !is_value : is_value && has_just_started(t) && leads_to_us(L, state, call, i.a, i.op)))
        *fate = used_by(t, false, 1);
    return i.a > t->reg && !is_value ? PASSES : ENDS;
}

/* An operator, or indexing. */
static void judge_operation(lua_State *L, const mk_state *state, mk_call *call, const trail *t, instruction i,
                            struct mk_fate *fate) {
    bool is_arithmetic = mk_is_binary(i.op), is_second = mk_reads_as_c(i, mk_operands_of(i.op), t->reg);
    if (i.b == t->reg ? !is_second
                      : is_second && is_arithmetic &&
                            (has_just_started(t) ? leads_to_us(L, state, call, i.b, OP_ADD) : follows_constant(t, i.b)))
        *fate = used_by(t, i.a == t->reg, is_arithmetic ? 2 : 1);
    if (fate->user && i.a != t->reg && mk_is_operator(i.op)) fate->variable = t->reg + 1;
}

/* What builds other operands writes only higher registers. */
static verdict judge(lua_State *L, const mk_state *state, mk_call *call, trail *t, instruction i,
                     struct mk_fate *fate) {
    int reg = t->reg;
    unsigned operands = mk_operands_of(i.op);
    if (operands & MK_IS_SUFFIX) return PASSES;
    switch (i.op) {
    case OP_SETLIST:
        if (i.a >= reg || t->is_receiver) break;
        t->reg = i.a;
        t->is_listed = true;
        return PASSES;
    case OP_SELF:
        if (i.a != reg || i.b != reg || !i.k) break;
        t->reg++;
        t->is_receiver = true;
        return PASSES;
    case OP_SETTABLE:
    case OP_SETI:
    case OP_SETFIELD: return judge_store(L, state, call, t, i, fate);
    case OP_CALL:
    case OP_TAILCALL:
        if (i.a < reg && (t->is_receiver || leads_to_us(L, state, call, i.a, OP_CALL)) && (!i.b || reg < i.a + i.b))
            *fate = (struct mk_fate){.user = t->next};
        break;
    case OP_RETURN: return i.a == reg && !i.k && (i.b == 2 || !i.b) ? RETURNS : ENDS;
    case OP_RETURN1: return i.a == reg ? RETURNS : ENDS;
    default:
        if (mk_is_operator(i.op) || i.op == OP_GETI || i.op == OP_GETTABLE) judge_operation(L, state, call, t, i, fate);
    }
    return operands & (MK_WRITES_A | MK_USES_FROM_A) && i.a > reg && !mk_reads(i, operands, reg) ? PASSES : ENDS;
}

static verdict follow(lua_State *L, const mk_state *state, mk_call *call, struct mk_fate *fate) {
    instruction maker = mk_decode_instruction(call->next[-1]);
    if (maker.op >= OP_MMBIN && maker.op <= OP_MMBINK)
        maker = mk_decode_instruction(call->next[-2]);
    else if (maker.op == OP_TAILCALL)
        return RETURNS;
    else if (maker.op == OP_CALL
                 ? maker.c != 0 && maker.c != 2
                 : maker.op != OP_UNM && maker.op != OP_BNOT && maker.op != OP_GETI && maker.op != OP_GETTABLE)
        return ENDS;
    trail t = {call->next, call->next, maker.a, maker.op == OP_CALL, false, false};
    verdict outcome = PASSES;
    while (outcome == PASSES && t.next < t.start + FARTHEST)
        outcome = judge(L, state, call, &t, mk_decode_instruction(*t.next++), fate);
    if (outcome != RETURNS && !fate->user) *fate = (struct mk_fate){.variable = maker.a + 1, .origin = t.start};
    if (!t.is_listed) return outcome;
    opcode last = mk_decode_instruction(t.next[-1]).op;
    if (t.is_receiver || (last != OP_CALL && last != OP_TAILCALL)) *fate = unknown;
    return ENDS;
}

struct mk_fate mk_fate_of_result(lua_State *L, const mk_state *state, mk_call *call) {
    enum { MOST_RETURNS = 8 };
    struct mk_fate fate = unknown;
    mk_call outer;
    int level = 1;
    while (call->next && follow(L, state, call, &fate) == RETURNS && ++level < MOST_RETURNS)
        find_frame(L, level, call = &outer);
    fate.level = level;
    return fate;
}

mk_array_object *mk_push_result(lua_State *L, mk_state *state, mk_call *call) {
    struct mk_fate fate = mk_fate_of_result(L, state, call);
    mk_array_object *object;
    /* A spare may be old, and then only a major collection would find it once it is dropped. */
    if (fate.user && state->temporaries.spare_count) {
        lua_rawgeti(L, LUA_REGISTRYINDEX, state->temporaries.spares);
        lua_rawgeti(L, -1, state->temporaries.spare_count);
        lua_pushboolean(L, false);
        lua_rawseti(L, -3, state->temporaries.spare_count--);
        lua_replace(L, -2);
        object = lua_touserdata(L, -1);
    } else {
        object = mk_new_object(L, state, MK_CLASS_ARRAY, sizeof *object, 0);
    }
    mk_remember_object(state, object, MK_CLASS_ARRAY);
    object->fate = fate;
    return object;
}

void mk_retire(lua_State *L, mk_state *state, int index) {
    mk_close_array_object(lua_touserdata(L, index));
    if (state->temporaries.spare_count == MOST_SPARES) return;
    lua_rawgeti(L, LUA_REGISTRYINDEX, state->temporaries.spares);
    lua_pushvalue(L, index);
    lua_rawseti(L, -2, ++state->temporaries.spare_count);
    lua_pop(L, 1);
}

void mk_retire_if_temporary(lua_State *L, mk_state *state, int index) {
    const mk_array_object *object = lua_touserdata(L, index);
    if (!object->fate.user) return;
    mk_call call;
    mk_find_call(L, state, &call);
    if (mk_is_temporary(L, &call, object)) mk_retire(L, state, index);
}

/* The caller's next instruction, or 0 if this frame does not show as C's. */
static int push_saved_pc(lua_State *L) {
    mk_call own, caller;
    find_frame(L, 0, &own);
    find_frame(L, 1, &caller);
    lua_pushinteger(L, own.next ? 0 : (lua_Integer)(uintptr_t)caller.next);
    return 1;
}

void mk_open_temporaries(lua_State *L) {
    mk_state *state = lua_touserdata(L, 1);
    lua_createtable(L, MOST_SPARES, 0);
    state->temporaries.spares = luaL_ref(L, LUA_REGISTRYINDEX);
    /* The two calls are two instructions apart. */
    if (luaL_loadstring(L, "local here = ... local first = here() return here() - first") != LUA_OK) lua_error(L);
    lua_pushcfunction(L, push_saved_pc);
    lua_call(L, 1, 1);
    state->temporaries.can_read_calls = lua_tointeger(L, -1) == 2 * sizeof(uint32_t);
    lua_pop(L, 1);
}
