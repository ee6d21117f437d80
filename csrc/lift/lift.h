/* Lifts a Lua function to a KERNEL, or to a FUNCTION of arrays' elements.
 *
 * The lifter never touches Lua. Each outside value that the function reaches is an input: a path from an argument or
 * from the function itself, which the caller describes when asked. The result holds for as long as every input keeps
 * its description, so a launch follows the same paths, compares, and takes its arguments from what it finds. */
#ifndef MK_LIFT_LIFT_H
#define MK_LIFT_LIFT_H

#include "ast/node.h"

enum {
    MK_MAX_INPUTS = 4096,
    MK_MAX_GATHERED = 1024, /* numbers in one table that is indexed at run time */
};

typedef enum {
    MK_FOUND_NIL,
    MK_FOUND_BOOLEAN, /* number */
    MK_FOUND_INTEGER, /* number */
    MK_FOUND_FLOAT,   /* number */
    MK_FOUND_STRING,  /* text, length */
    MK_FOUND_TYPE,    /* type: a struct */
    MK_FOUND_VALUE,   /* type: a vector or a complex number */
    MK_FOUND_ELEMENT, /* type: an argument of a function that stands for any element of an array */
    MK_FOUND_ARRAY,   /* type, rank */
    MK_FOUND_TABLE,
    MK_FOUND_LIBRARY,  /* a table whose numbers are constants, as `math` is */
    MK_FOUND_FUNCTION, /* number: tells its bytecode from any other; text, length: its dump; file */
    MK_FOUND_BUILTIN,  /* text: its name, such as "math.sin" */
    MK_FOUND_OTHER,    /* text: what it is, for a message */
    /* Only below an EACH step, where a description covers every item: */
    MK_FOUND_NOTHING, /* there are none */
    MK_FOUND_TOO_MANY,
    MK_FOUND_MIXED, /* they do not make one array */
} mk_found_kind;

typedef union {
    int64_t integer;
    double real;
} mk_number;

/* What it points to must last until mk_lift returns. A string's text is then a copy; the rest is gone. */
typedef struct {
    mk_found_kind kind;
    mk_number number;
    const mk_type *type;
    int rank;
    int64_t first, last; /* at an EACH step: the range of the lists' integer keys, which starts at 1 or below */
    bool has_gaps;       /* below one: some items are nil, and the rest are numbers or booleans */
    const char *text, *file;
    size_t length;
    const void *identity; /* of a table or a function */
} mk_found;

typedef enum {
    MK_STEP_KERNEL,   /* the function that is lifted */
    MK_STEP_ARGUMENT, /* position, from 1 */
    MK_STEP_UPVALUE,  /* position, from 1 */
    MK_STEP_FIELD,    /* key */
    MK_STEP_ITEM,     /* position */
    MK_STEP_EACH,     /* every item of a list: it is indexed at run time */
    MK_STEP_PRESENCE, /* whether such an item is not nil */
    MK_STEP_LENGTH,
    MK_STEP_COUNT, /* of the items before the first nil */
    MK_STEP_METATABLE,
} mk_step;

typedef struct mk_input {
    mk_step step;
    const struct mk_input *parent;
    int64_t position;
    const char *key;
    const char *name;    /* as the user would write it: "options.scale" */
    int index;           /* in the list of inputs, where a parent comes before its children */
    int rank;            /* the EACH steps so far: numbers below them are gathered in an array of this rank */
    bool is_specialised; /* the kernel holds this number, or an EACH step's last position, as a constant */
    bool is_distinct;    /* the kernel takes this table or function to differ from the others with this mark */
    mk_found found;
    const struct mk_input *twin; /* an earlier input that is the same table or function, and stands for this one */
} mk_input;

/* Arithmetic on numbers from outside, which a launch does once so that no work-item needs float64 for it. */
typedef struct {
    mk_op op;           /* SYMBOL and EXTENT read `input`; CAST makes a float of an integer */
    bool is_float;      /* the result */
    int operands[3];    /* earlier formulas */
    mk_number constant; /* or an EXTENT's dimension */
    const mk_input *input;
} mk_formula;

typedef struct {
    enum { MK_FROM_INPUT, MK_FROM_FORMULA, MK_FROM_PACKED } from;
    const mk_input *input;
    int formula;
    const mk_type *type; /* a float may have become narrower than Lua's */
} mk_lifted_parameter;

/* Starts zeroed. The parameters are the arrays and numbers among the arguments, in order, and then the rest. */
typedef struct {
    mk_node *tree;
    MK_LIST(mk_input *) inputs; /* the function, the arguments in order, and then the rest */
    bool has_distinct_inputs;
    MK_LIST(mk_lifted_parameter) parameters;
    /* Numbers that the parameters have no room for. One int64 array holds their bits, a float32's in the low half. */
    MK_LIST(mk_lifted_parameter) packed;
    MK_LIST(mk_formula) formulas;
    int rank;                  /* of the space that it asks about; 0 if it does not */
    bool follows_space;        /* it took that rank from the request */
    uint32_t optional_results; /* a bit for each that may be nil: a bool in front of it says whether it is there */
    mk_arena arena;
} mk_lifted;

typedef struct {
    const char *name; /* an identifier */
    int argument_count;
    int rank; /* of the space, or 0 if unknown */
    bool is_unchecked;
    /* Fills `input->found`. */
    bool (*describe)(void *data, mk_input *input, mk_error *error);
    void *data;
    /* If set, the tree is a FUNCTION that returns the Lua function's result, and has no effect but faults. The result
     * is converted to this type if it is a weak float, or else only with `converts_result`. */
    const mk_type *result;
    bool converts_result;
    /* The KERNEL runs once. After its parameters it has an array of one element for each result. */
    bool is_serial;
} mk_lift_request;

/* A refusal starts with its file and line. Free the result after a failure too. */
bool mk_lift(mk_lifted *lifted, const mk_lift_request *request, mk_types *types, mk_error *error);
void mk_lifted_free(mk_lifted *lifted);

/* A formula that reads no input, given the values of those before it. */
mk_number mk_formula_value(const mk_formula *formula, const mk_number *earlier);

#endif
