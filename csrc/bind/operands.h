/* Which registers each instruction reads and writes, for the code that follows a value through a live frame. */
#ifndef MK_BIND_OPERANDS_H
#define MK_BIND_OPERANDS_H

#include "lift/instruction.h"

enum {
    MK_READS_A = 1 << 0,
    MK_READS_B = 1 << 1,
    MK_READS_C = 1 << 2,
    MK_READS_C_UNLESS_K = 1 << 3,
    MK_WRITES_A = 1 << 4,
    MK_WRITES_AFTER_A = 1 << 5,
    MK_USES_FROM_A = 1 << 6, /* may read or write any from there up */
    MK_IS_SUFFIX = 1 << 7,   /* it is a part of the instruction before */
};

/* None for one that jumps, returns, or captures or closes variables. */
static inline unsigned mk_operands_of(opcode op) {
    if (mk_is_operator(op)) return MK_WRITES_A | MK_READS_B | (mk_takes_two_registers(op) ? MK_READS_C : 0);
    if (op >= OP_EQ && op <= OP_TEST) return MK_READS_A | (op <= OP_LE ? MK_READS_B : 0);
    switch (op) {
    case OP_MMBIN:
    case OP_MMBINI:
    case OP_MMBINK:
    case OP_EXTRAARG: return MK_IS_SUFFIX;
    case OP_LOADI:
    case OP_LOADF:
    case OP_LOADK:
    case OP_LOADFALSE:
    case OP_LOADTRUE:
    case OP_GETUPVAL:
    case OP_GETTABUP:
    case OP_NEWTABLE: return MK_WRITES_A;
    case OP_MOVE:
    case OP_GETI:
    case OP_GETFIELD:
    case OP_LEN: return MK_WRITES_A | MK_READS_B;
    case OP_GETTABLE: return MK_WRITES_A | MK_READS_B | MK_READS_C;
    case OP_SELF: return MK_WRITES_A | MK_WRITES_AFTER_A | MK_READS_B | MK_READS_C_UNLESS_K;
    case OP_SETUPVAL: return MK_READS_A;
    case OP_SETTABUP: return MK_READS_C_UNLESS_K;
    case OP_SETI:
    case OP_SETFIELD: return MK_READS_A | MK_READS_C_UNLESS_K;
    case OP_SETTABLE: return MK_READS_A | MK_READS_B | MK_READS_C_UNLESS_K;
    case OP_LOADNIL:
    case OP_CONCAT:
    case OP_SETLIST:
    case OP_CALL: return MK_USES_FROM_A;
    default: return 0;
    }
}

static inline bool mk_reads_as_c(instruction i, unsigned operands, int reg) {
    return i.c == reg && (operands & MK_READS_C || (operands & MK_READS_C_UNLESS_K && !i.k));
}

static inline bool mk_reads(instruction i, unsigned operands, int reg) {
    return (operands & MK_READS_A && i.a == reg) || (operands & MK_READS_B && i.b == reg) ||
           mk_reads_as_c(i, operands, reg);
}

#endif
