/* A Lua function as a tree, recovered from its bytecode. Nothing here knows types or values.
 *
 *   bytecode.c   the dump becomes one flat statement an instruction, over registers
 *   webs.c       registers become variables
 *   fold.c       temporaries and short-circuit jumps become expressions
 *   entry.c      a goto into the middle of a loop goes through its top
 *   structure.c  the remaining jumps become `if`, loops and labeled blocks
 *
 * Everything lives in the caller's arena. */
#ifndef MK_LIFT_SYNTAX_H
#define MK_LIFT_SYNTAX_H

#include "ast/ops.h"
#include "base/memory.h"

enum {
    MK_MAX_INSTRUCTIONS = 1 << 16, /* in one function */
    MK_MAX_REGISTERS = 256,
    MK_MAX_SYNTAX_DEPTH = 400, /* blocks inside blocks, counting each `elseif` */
};

typedef struct {
    enum { LITERAL_NIL, LITERAL_BOOLEAN, LITERAL_INTEGER, LITERAL_FLOAT, LITERAL_STRING } kind;
    union {
        int64_t integer; /* a boolean too */
        double real;
        size_t length;
    };
    const char *string; /* NUL-terminated */
} lua_literal;

/* A web: the assignments to one register that reach a common use. */
typedef struct lua_variable {
    const char *name; /* NULL for a temporary, and in a stripped chunk */
    int index;        /* within its function */
    int definitions, uses;
    struct lua_variable *list; /* the table whose constructor this is an item of, until it is folded in */
    int64_t list_position;
    bool is_captured, is_shared; /* a closure sees it; a closure assigns it */
    struct lua_variable *merged;
} lua_variable;

typedef enum {
    EXPRESSION_LITERAL,
    EXPRESSION_LOCAL,   /* index: the register; variable */
    EXPRESSION_UPVALUE, /* index */
    EXPRESSION_VARARG,
    EXPRESSION_INDEX,      /* table, key; index: whether the key is computed first */
    EXPRESSION_METHOD,     /* object, key: its call has a nil where the object goes */
    EXPRESSION_ARITHMETIC, /* op; one operand or two */
    EXPRESSION_COMPARE,    /* op; two operands */
    EXPRESSION_LENGTH,
    EXPRESSION_CONCAT,
    EXPRESSION_NOT,
    EXPRESSION_AND,
    EXPRESSION_OR,
    EXPRESSION_TESTED,  /* the operand, whose truth is known to be `index` */
    EXPRESSION_CALL,    /* function, arguments... */
    EXPRESSION_CLOSURE, /* function; an operand for each of its upvalues */
    EXPRESSION_TABLE,   /* key, value, key, value...; index: at most this many more have keys written out */
} lua_expression_kind;

typedef struct lua_function lua_function;

typedef struct lua_expression {
    lua_expression_kind kind;
    mk_op op;
    int line, index, depth;
    bool is_open;  /* a call or `...` that gives all its values */
    bool is_taken; /* it has replaced a temporary, so a constructor is complete */
    lua_literal literal;
    const char *name; /* of a local or an upvalue, if the chunk has it */
    lua_variable *variable;
    lua_function *function;
    int count;
    struct lua_expression **operands;
} lua_expression;

typedef enum {
    STATEMENT_ASSIGN,      /* targets; one operand, adjusted to their number */
    STATEMENT_SET_UPVALUE, /* the upvalue, the value */
    STATEMENT_STORE,       /* table, key, value */
    STATEMENT_FILL,        /* table, key, value, key, value...: the rest of a constructor */
    STATEMENT_RETURN,      /* values... */
    STATEMENT_FOR,         /* first, limit, step; targets: the counter; body */
    STATEMENT_FOR_IN,      /* iterator, state, control, closing value; targets; body */
    /* Only in flat code: */
    STATEMENT_NOTHING,
    STATEMENT_CLOSE, /* first_closed: the lowest register whose scope ends */
    STATEMENT_JUMP,
    STATEMENT_BRANCH,   /* jumps if its operand's truth is `sense`, and then assigns it to its target, if it has one */
    STATEMENT_FOR_NEXT, /* ends a `for` body, and jumps to the `for`, whose own jump leaves the loop */
    /* Only in the tree: */
    STATEMENT_IF,   /* condition; body, otherwise */
    STATEMENT_LOOP, /* body, repeated until something leaves it */
    STATEMENT_BREAK,
    STATEMENT_CONTINUE,
    STATEMENT_LABELED, /* body */
    STATEMENT_LEAVE,   /* label: goes to the end of that LABELED */
} lua_statement_kind;

typedef struct lua_statement {
    lua_statement_kind kind;
    int line;
    int count, target_count;
    lua_expression **operands, **targets; /* targets are locals */
    int jump, first_closed;
    bool sense;
    bool is_reachable; /* until the code is folded */
    bool drops_tested; /* a BRANCH on a local that is needed after the jump, and not otherwise */
    struct lua_statement *next, *body, *otherwise, *label;
} lua_statement;

struct lua_function {
    const char *file;
    int line;
    int register_count, parameter_count, upvalue_count, variable_count;
    bool is_vararg;
    bool *assigns_upvalue;       /* itself or through a closure of its own */
    lua_expression **parameters; /* locals */
    lua_statement *code;         /* flat */
    int code_count;
    lua_statement *body; /* NULL until mk_lua_recover */
};

/* Where the stages get their memory and report. */
typedef struct {
    mk_arena *arena;
    mk_error *error;
} lua_pool;

/* Reads and validates what lua_dump wrote. `file` must outlive the result. */
lua_function *mk_lua_read(lua_pool *pool, const char *dump, size_t size, const char *file);
/* Runs the other stages on one function, unless they have run. */
bool mk_lua_recover(lua_pool *pool, lua_function *function);

bool mk_lua_find_webs(lua_pool *pool, lua_function *function);
bool mk_lua_fold(lua_pool *pool, lua_function *function);
bool mk_lua_redirect_entries(lua_pool *pool, lua_function *function);
bool mk_lua_structure(lua_pool *pool, lua_function *function);

/* A position in folded code. */
typedef struct {
    int first_source;      /* the earliest jump to here */
    int loop_end, for_end; /* the last statements of the loop and of the `for` that start here, or -1 */
} lua_place;

lua_place *mk_lua_find_loops(lua_pool *pool, const lua_function *function);

/* These return NULL when memory ran out, and pass a NULL operand through. */
void *mk_lua_allocate(lua_pool *pool, size_t count, size_t size);
lua_expression **mk_lua_list(lua_pool *pool, lua_expression *const *items, int count);
lua_expression *mk_lua_expression(lua_pool *pool, lua_expression_kind kind, int line, lua_expression *const *operands,
                                  int count);
lua_expression *mk_lua_literal(lua_pool *pool, lua_literal literal);
/* An expression whose truth is `sense` when the operand is true: the operand itself, or its negation. */
lua_expression *mk_lua_condition(lua_pool *pool, lua_expression *operand, bool sense);
/* Whether the value can only be true or false. */
bool mk_lua_is_boolean(const lua_expression *expression);
/* Puts "file:line: " in front of the error's message, and is false. */
bool mk_lua_locate(mk_error *error, const char *file, int line);

#define LUA_OPERANDS(...) \
    (lua_expression *const[]){__VA_ARGS__}, (int)MK_COUNT(((lua_expression *const[]){__VA_ARGS__}))

static inline bool mk_lua_jumps(const lua_statement *statement) {
    lua_statement_kind kind = statement->kind;
    return kind == STATEMENT_JUMP || kind == STATEMENT_BRANCH || kind == STATEMENT_FOR || kind == STATEMENT_FOR_IN ||
           kind == STATEMENT_FOR_NEXT;
}
static inline bool mk_lua_falls_through(const lua_statement *statement) {
    lua_statement_kind kind = statement->kind;
    return kind != STATEMENT_JUMP && kind != STATEMENT_RETURN && kind != STATEMENT_FOR_NEXT;
}

#endif
