/* Lua 5.4's instructions, as lopcodes.h lays them out. */
#ifndef MK_LIFT_INSTRUCTION_H
#define MK_LIFT_INSTRUCTION_H

#include "base/memory.h"

// clang-format off
typedef enum {
    OP_MOVE, OP_LOADI, OP_LOADF, OP_LOADK, OP_LOADKX, OP_LOADFALSE, OP_LFALSESKIP, OP_LOADTRUE, OP_LOADNIL,
    OP_GETUPVAL, OP_SETUPVAL, OP_GETTABUP, OP_GETTABLE, OP_GETI, OP_GETFIELD,
    OP_SETTABUP, OP_SETTABLE, OP_SETI, OP_SETFIELD, OP_NEWTABLE, OP_SELF,
    OP_ADDI, OP_ADDK, OP_SUBK, OP_MULK, OP_MODK, OP_POWK, OP_DIVK, OP_IDIVK, OP_BANDK, OP_BORK, OP_BXORK,
    OP_SHRI, OP_SHLI, OP_ADD, OP_SUB, OP_MUL, OP_MOD, OP_POW, OP_DIV, OP_IDIV, OP_BAND, OP_BOR, OP_BXOR, OP_SHL, OP_SHR,
    OP_MMBIN, OP_MMBINI, OP_MMBINK, OP_UNM, OP_BNOT, OP_NOT, OP_LEN, OP_CONCAT, OP_CLOSE, OP_TBC, OP_JMP,
    OP_EQ, OP_LT, OP_LE, OP_EQK, OP_EQI, OP_LTI, OP_LEI, OP_GTI, OP_GEI, OP_TEST, OP_TESTSET,
    OP_CALL, OP_TAILCALL, OP_RETURN, OP_RETURN0, OP_RETURN1, OP_FORLOOP, OP_FORPREP, OP_TFORPREP, OP_TFORCALL,
    OP_TFORLOOP, OP_SETLIST, OP_CLOSURE, OP_VARARG, OP_VARARGPREP, OP_EXTRAARG, OP_NONE
} opcode;
// clang-format on

typedef struct {
    opcode op;
    int a, b, c, bx, ax;
    bool k;
} instruction;

static inline instruction mk_decode_instruction(uint32_t word) {
    return (instruction){.op = (opcode)MK_MIN(word & 0x7f, OP_NONE),
                         .a = (uint8_t)(word >> 7),
                         .k = word >> 15 & 1,
                         .b = (uint8_t)(word >> 16),
                         .c = (int)(word >> 24),
                         .bx = (int)(word >> 15),
                         .ax = (int)(word >> 7)};
}

/* Arithmetic and bitwise operations on two values, which an MMBIN follows. */
static inline bool mk_is_binary(opcode op) {
    return op >= OP_ADDI && op <= OP_SHR;
}

static inline bool mk_is_operator(opcode op) {
    return mk_is_binary(op) || op == OP_UNM || op == OP_BNOT;
}

/* Whether an operator's second operand is the register c. */
static inline bool mk_takes_two_registers(opcode op) {
    return op >= OP_ADD && op <= OP_SHR;
}

static inline bool mk_loads_constant(opcode op) {
    return op >= OP_LOADI && op <= OP_LOADK;
}

#endif
