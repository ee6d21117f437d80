#include "bind/variable.h"

#include "lift/instruction.h"

enum { FARTHEST = 256, NO_COPY = 256 };

typedef enum { UNKNOWN, UNTOUCHED, READ, WRITTEN } contact;

static bool is_operator(opcode op) {
    return (op >= OP_ADDI && op <= OP_SHR) || op == OP_UNM || op == OP_BNOT;
}

static contact by_operands(instruction i, int reg, bool reads_b, bool reads_c) {
    return i.a == reg ? WRITTEN : (reads_b && i.b == reg) || (reads_c && i.c == reg) ? READ : UNTOUCHED;
}

/* What an instruction that leaves the scope open does to a register. One that captures or closes variables is UNKNOWN.
 */
static contact contact_with(instruction i, int reg) {
    if (is_operator(i.op)) return by_operands(i, reg, true, i.op >= OP_ADD && i.op <= OP_SHR);
    if (i.op >= OP_EQ && i.op <= OP_TEST) return i.a == reg || (i.op <= OP_LE && i.b == reg) ? READ : UNTOUCHED;
    switch (i.op) {
    case OP_MMBIN:
    case OP_MMBINI:
    case OP_MMBINK:
    case OP_EXTRAARG: return UNTOUCHED;
    case OP_JMP: return i.ax >= (1 << 24) - 1 ? UNTOUCHED : UNKNOWN; /* forwards */
    case OP_LOADI:
    case OP_LOADF:
    case OP_LOADK:
    case OP_LOADFALSE:
    case OP_LOADTRUE:
    case OP_GETUPVAL:
    case OP_GETTABUP:
    case OP_NEWTABLE: return by_operands(i, reg, false, false);
    case OP_MOVE:
    case OP_GETI:
    case OP_GETFIELD:
    case OP_LEN: return by_operands(i, reg, true, false);
    case OP_GETTABLE: return by_operands(i, reg, true, true);
    case OP_SELF: return i.a + 1 == reg ? WRITTEN : by_operands(i, reg, true, !i.k);
    case OP_SETUPVAL: return i.a == reg ? READ : UNTOUCHED;
    case OP_SETTABUP: return !i.k && i.c == reg ? READ : UNTOUCHED;
    case OP_SETTABLE:
    case OP_SETI:
    case OP_SETFIELD:
        return i.a == reg || (!i.k && i.c == reg) || (i.op == OP_SETTABLE && i.b == reg) ? READ : UNTOUCHED;
    case OP_LOADNIL:
    case OP_CONCAT:
    case OP_SETLIST:
    case OP_CALL: return i.a > reg ? UNTOUCHED : UNKNOWN;
    default: return UNKNOWN;
    }
}

/* A variable that a closure has captured never gets here: a CLOSE comes first, or a RETURN has k. */
static bool ends_scope(instruction i, int reg, bool has_branched) {
    if (i.op == OP_FORLOOP || i.op == OP_TFORCALL) return reg > i.a + 3;
    if (has_branched) return false;
    return i.op == OP_RETURN0 || (i.op == OP_RETURN1 && i.a != reg) || (i.op == OP_RETURN && !i.k && i.a > reg);
}

/* Is true if the register has no more uses. Otherwise `user` is where its next one resumes, if that may be ours. */
static bool find_use(const uint32_t *next, int reg, const uint32_t **user) {
    int copy = NO_COPY; /* an argument of a call to come */
    bool has_branched = false, is_field[UINT8_MAX + 1] = {0};
    *user = NULL;
    for (const uint32_t *end = next + FARTHEST; next < end;) {
        instruction i = mk_decode_instruction(*next++);
        if (copy == NO_COPY && ends_scope(i, reg, has_branched)) return true;
        has_branched |= i.op == OP_JMP;
        if ((i.op == OP_CALL || i.op == OP_TAILCALL) && copy != NO_COPY && i.a < copy && i.a > reg) {
            /* A function in a variable might keep the argument one time, and be ours the next. */
            *user = has_branched || !is_field[i.a] ? NULL : next;
            return false;
        }
        is_field[i.a] = i.op == OP_SELF || i.op == OP_GETFIELD || i.op == OP_GETTABUP;
        contact own = contact_with(i, reg);
        if (copy != NO_COPY && (own != UNTOUCHED || contact_with(i, copy) != UNTOUCHED)) return false;
        if (own == UNTOUCHED) continue;
        if (own != READ || has_branched) return false;
        if (is_operator(i.op)) *user = next + (i.op <= OP_SHR);
        if ((i.op != OP_MOVE && i.op != OP_SELF) || i.b != reg || i.a < reg) return false;
        copy = i.a + (i.op == OP_SELF);
    }
    return false;
}

void mk_follow_variable(struct mk_fate *fate) {
    if (!fate->origin) return;
    find_use(fate->origin, fate->variable - 1, &fate->user);
    fate->is_named = true;
}

void mk_pass_variable(lua_State *L, mk_call *call, mk_array_object *object) {
    struct mk_fate *fate = &object->fate;
    if (!call->next || fate->user != call->next || !fate->variable || !lua_getlocal(L, &call->frame, fate->variable))
        return;
    bool is_there = lua_touserdata(L, -1) == object;
    lua_pop(L, 1);
    fate->user = NULL;
    fate->is_named = true;
    if (is_there && find_use(call->next, fate->variable - 1, &fate->user)) mk_close_array_object(object);
}
