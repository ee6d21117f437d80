#include "bind/variable.h"

#include "bind/operands.h"

enum { FARTHEST = 256 };

typedef enum { UNKNOWN, UNTOUCHED, READ, WRITTEN } contact;

/* What an instruction that leaves the scope open does to a register. */
static contact contact_with(instruction i, int reg) {
    if (i.op == OP_JMP) return i.ax >= (1 << 24) - 1 ? UNTOUCHED : UNKNOWN; /* forwards */
    unsigned operands = mk_operands_of(i.op);
    if (!operands || (operands & MK_USES_FROM_A && i.a <= reg)) return UNKNOWN;
    if ((operands & MK_WRITES_A && i.a == reg) || (operands & MK_WRITES_AFTER_A && i.a + 1 == reg)) return WRITTEN;
    return mk_reads(i, operands, reg) ? READ : UNTOUCHED;
}

/* A variable that a closure has captured never gets here: a CLOSE comes first, or a RETURN has k. */
static bool ends_scope(instruction i, int reg, bool has_branched) {
    if (i.op == OP_FORLOOP || i.op == OP_TFORCALL) return reg > i.a + 3;
    if (has_branched) return false;
    return i.op == OP_RETURN0 || (i.op == OP_RETURN1 && i.a != reg) || (i.op == OP_RETURN && !i.k && i.a > reg);
}

/* Straight-line code of a live frame, from the instruction that is running or the one after it. */
typedef struct {
    lua_State *L;
    const mk_state *state;
    lua_Debug *frame;
    const uint32_t *start;
} stretch;

static bool pop_is_plain(const stretch *s) {
    bool is_plain = lua_type(s->L, -1) == LUA_TNUMBER || mk_test_array_object(s->L, s->state, -1);
    lua_pop(s->L, 1);
    return is_plain;
}

static bool upvalue_is_plain(const stretch *s, int index) {
    lua_getinfo(s->L, "f", s->frame);
    bool is_plain = lua_getupvalue(s->L, -1, index + 1) && pop_is_plain(s);
    lua_pop(s->L, 1);
    return is_plain;
}

/* Whether a register will hold a number or an array at `end`, and so have no metamethod that might keep an operand. */
static bool will_be_plain(const stretch *s, const uint32_t *end, int reg, int *budget) {
    while (end > s->start) {
        instruction i = mk_decode_instruction(*--end);
        contact own = contact_with(i, reg);
        if (own == UNKNOWN || --*budget < 0) return false;
        if (own != WRITTEN) continue;
        if (i.op == OP_GETUPVAL) return upvalue_is_plain(s, i.b);
        if (!mk_is_operator(i.op) && i.op != OP_GETTABLE) return mk_loads_constant(i.op);
        return will_be_plain(s, end, i.b, budget) &&
               (!mk_takes_two_registers(i.op) || will_be_plain(s, end, i.c, budget));
    }
    return lua_getlocal(s->L, s->frame, reg + 1) && pop_is_plain(s);
}

/* Is true if the register has no more uses. Otherwise `user` is where its next one resumes, if that is sure to be ours.
 */
static bool find_use(const stretch *s, const uint32_t *next, int reg, const uint32_t **user) {
    bool has_branched = false;
    *user = NULL;
    for (const uint32_t *end = next + FARTHEST; next < end; next++) {
        instruction i = mk_decode_instruction(*next);
        if (ends_scope(i, reg, has_branched)) return true;
        has_branched |= i.op == OP_JMP;
        contact own = contact_with(i, reg);
        if (own == UNTOUCHED) continue;
        if (own == READ && !has_branched && mk_is_operator(i.op) &&
            (i.b == reg || will_be_plain(s, next, i.b, &(int){FARTHEST})))
            *user = next + (mk_is_binary(i.op) ? 2 : 1);
        break;
    }
    return false;
}

void mk_follow_variable(lua_State *L, const mk_state *state, struct mk_fate *fate) {
    lua_Debug frame;
    if (!fate->origin || !lua_getstack(L, fate->level, &frame)) return;
    find_use(&(stretch){L, state, &frame, fate->origin}, fate->origin, fate->variable - 1, &fate->user);
    fate->is_named = true;
}

void mk_pass_variable(lua_State *L, const mk_state *state, mk_call *call, mk_array_object *object) {
    struct mk_fate *fate = &object->fate;
    if (!call->next || fate->user != call->next || !lua_getlocal(L, &call->frame, fate->variable)) return;
    bool is_there = lua_touserdata(L, -1) == object;
    lua_pop(L, 1);
    fate->user = NULL;
    fate->is_named = true;
    stretch s = {L, state, &call->frame,
                 call->next - (mk_is_operator(mk_decode_instruction(call->next[-1]).op) ? 1 : 2)};
    if (is_there && find_use(&s, call->next, fate->variable - 1, &fate->user)) mk_close_array_object(object);
}
