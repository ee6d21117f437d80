/* The typed AST. Nodes are immutable and reference-counted, and belong to one thread at a time.
 *
 * Every node comes from an mk_builder, which checks it, makes its conversions explicit and owns it until the builder
 * is released or rewound: retain what must live longer. A constructor that fails returns NULL with the builder's error
 * set, and any constructor given NULL returns NULL, so a whole tree is built first and checked once.
 *
 * Operands are evaluated left to right. A node that is used twice means its value at each use. */
#ifndef MK_AST_NODE_H
#define MK_AST_NODE_H

#include "ast/ops.h"
#include "ast/type.h"

enum {
    MK_MAX_DEPTH = 10000,   /* nodes on one path from the root */
    MK_MAX_NESTING = 100,   /* statements inside statements; an `else if` adds none */
    MK_MAX_NODES = 1 << 22, /* in one kernel, counting a statement at each use and an expression once */
};

typedef enum { MK_DIALECT_OPENCL, MK_DIALECT_CUDA, MK_DIALECT_C, MK_DIALECT_COUNT } mk_dialect_id;

typedef struct {
    const char *file; /* from mk_intern_file, or NULL */
    int line;
} mk_location;

/* What a node holds beside its children; ops.h says which kind uses which. */
typedef struct {
    const mk_type *type; /* given for leaves, casts, COMPOSE, SWIZZLE, VERBATIM and FUNCTION; else derived */
    union {
        int64_t integer; /* a uint64 keeps its bits */
        double real;     /* already rounded to the type */
    };
    /* Copied. In VERBATIM and PRAGMA, $1, $2... stand for the operands and $$ for a dollar sign. VERBATIM holds one
     * text for each dialect, separated by MK_DIALECT_SEPARATOR; an empty one means that the dialect has no form. */
    const char *text;
    mk_qualifiers qualifiers;
    bool weak; /* a Lua number, or a choice between them: it takes the type of what it meets */
} mk_attributes;

#define MK_DIALECT_SEPARATOR '\x1e'

typedef struct mk_node {
    union {
        size_t references;
        struct mk_node *next_dead;
    };
    const mk_type *type; /* void for a statement */
    union {
        int64_t integer;
        double real;
    };
    const char *text;
    const char *file;
    int line;
    uint32_t count;
    uint32_t traits;
    uint32_t weight; /* nodes below this one, counted at each use and not through calls; saturates */
    uint32_t hash;   /* equal for trees that are structurally equal */
    uint16_t depth;
    uint8_t op; /* mk_op */
    unsigned space : 2, is_const : 1, is_volatile : 1, weak : 1;
    struct mk_node *children[];
} mk_node;

typedef MK_LIST(mk_node *) mk_nodes;

typedef struct {
    mk_types *types;
    mk_error *error;
    mk_location location; /* stamped on each new node */
    mk_nodes owned;
} mk_builder;

mk_node *mk_retain(mk_node *node);
void mk_release(mk_node *node);
/* Lets go of the nodes made since `owned.count` was `mark`. */
void mk_builder_rewind(mk_builder *b, size_t mark);
void mk_builder_release(mk_builder *b);
const char *mk_intern_file(mk_builder *b, const char *file);
/* Fails with the node's file and line in front of the message, and returns NULL. */
mk_node *mk_fail_at(mk_builder *b, const mk_node *node, const char *format, ...) MK_FORMATS(3);

/* The constructor behind all the others. `attributes` may be NULL. Operations on weak constants are folded. */
mk_node *mk_build(mk_builder *b, mk_op op, const mk_attributes *attributes, mk_node *const *children, size_t count);
/* `node` with other children, checked again and keeping its location; `node` itself if none differs. */
mk_node *mk_rebuild(mk_builder *b, mk_node *node, mk_node *const *children, size_t count);
mk_attributes mk_attributes_of(const mk_node *node);

#define MK_NODES(...) (mk_node *const[]){__VA_ARGS__}, sizeof((mk_node *const[]){__VA_ARGS__}) / sizeof(mk_node *)
/* MK_MAKE(b, MK_ADD, x, y); and with the integer attribute, MK_MAKE_WITH(b, MK_FIELD, 1, z). */
#define MK_MAKE(b, op, ...) mk_build(b, op, NULL, MK_NODES(__VA_ARGS__))
#define MK_MAKE_WITH(b, op, value, ...) mk_build(b, op, &(mk_attributes){.integer = (value)}, MK_NODES(__VA_ARGS__))

/* Integer arithmetic that is known not to overflow. */
static inline mk_node *mk_exact(mk_builder *b, mk_op op, mk_node *left, mk_node *right) {
    return MK_MAKE_WITH(b, op, 1, left, right);
}

/* A node with no children: an id and its dimension, or BREAK, CONTINUE, RETURN, BARRIER, FENCE or an empty BLOCK. */
mk_node *mk_leaf(mk_builder *b, mk_op op, int64_t integer);
/* Wrapped or rounded to a scalar type. */
mk_node *mk_integer(mk_builder *b, const mk_type *type, int64_t value);
mk_node *mk_real(mk_builder *b, const mk_type *type, double value);
mk_node *mk_weak_integer(mk_builder *b, int64_t value);
mk_node *mk_weak_real(mk_builder *b, double value);
mk_node *mk_zero(mk_builder *b, const mk_type *type);
mk_node *mk_symbol(mk_builder *b, const char *name, const mk_type *type);
mk_node *mk_qualified_symbol(mk_builder *b, const char *name, const mk_type *type, mk_qualifiers qualifiers);
mk_node *mk_cast(mk_builder *b, mk_node *value, const mk_type *type);
mk_node *mk_bitcast(mk_builder *b, mk_node *value, const mk_type *type);
/* The conversion that assignment makes: never float to integer, and never a literal that does not fit. */
mk_node *mk_convert(mk_builder *b, mk_node *value, const mk_type *type);
mk_node *mk_compose(mk_builder *b, const mk_type *type, mk_node *const *parts, size_t count);
/* A field or a swizzle ("x", "zyx", "s0f", "lo", "hi", "even", "odd") by name. */
mk_node *mk_member(mk_builder *b, mk_node *value, const char *name);
/* One lane, field, complex part or array element. */
mk_node *mk_extract(mk_builder *b, mk_node *value, size_t part);
/* `if` with no else. Wherever a body is expected, a single statement is wrapped in a BLOCK. */
mk_node *mk_when(mk_builder *b, mk_node *condition, mk_node *body);
/* A FUNCTION, or a KERNEL. */
mk_node *mk_function(mk_builder *b, mk_op op, const mk_attributes *attributes, mk_node *const *parameters, size_t count,
                     mk_node *body);
/* What an atomic operation stores, given the old value and its operands after the place. */
mk_node *mk_atomic_result(mk_builder *b, mk_op op, mk_node *old, mk_node *const *operands);
/* A built-in by name: any operation in ops.h that takes only operands, or one composed of them (see builtin.c). */
mk_node *mk_call_builtin(mk_builder *b, const char *name, mk_node *const *arguments, size_t count);
/* The built-ins' names, then NULL. */
const char *mk_builtin_name(size_t index);
mk_node *mk_call_builtin_at(mk_builder *b, size_t index, mk_node *const *arguments, size_t count);

/* Appends to a list of statements or operands. False for a NULL node. */
bool mk_append(mk_builder *b, mk_nodes *list, mk_node *node);
bool mk_append_children(mk_builder *b, mk_nodes *list, const mk_node *node);
/* A BLOCK of the list's items from `first` on, which leave the list. */
mk_node *mk_take_block(mk_builder *b, mk_nodes *list, size_t first);

static inline mk_node *mk_body(const mk_node *node) {
    return node->children[node->op == MK_DO ? 0 : node->count - 1];
}
static inline bool mk_is_statement(const mk_node *node) {
    return node->op >= MK_BLOCK;
}
/* A FUNCTION has its result's type, but no value until it is called. */
static inline bool mk_has_value(const mk_node *node) {
    return !mk_is_statement(node) && node->type != &mk_void;
}
static inline bool mk_is_loop(const mk_node *node) {
    return node->op == MK_FOR || node->op == MK_DO || node->op == MK_RANGE;
}
static inline bool mk_is_integer_constant(const mk_node *node) {
    return node->op == MK_CONSTANT && node->type->kind != MK_TYPE_FLOAT;
}
static inline mk_wide mk_constant_value(const mk_node *node) {
    return node->type == &mk_uint64 ? (mk_wide)(uint64_t)node->integer : (mk_wide)node->integer;
}
static inline mk_location mk_location_of(const mk_node *node) {
    return (mk_location){node->file, node->line};
}
/* A constant, or a COMPOSE of such. */
bool mk_is_constant_data(const mk_node *node);
/* Whether the node names storage, and if so with which qualifiers. */
bool mk_is_place(const mk_node *node, mk_qualifiers *qualifiers);
/* What a place is a part of, looking through subscripts, fields and swizzles. */
mk_node *mk_place_root(mk_node *place);
/* A pointer without the casts that only add qualifiers; anything else as it is. */
mk_node *mk_unqualified(mk_node *pointer);
/* Whether control never reaches the end of this statement. */
bool mk_never_completes(const mk_node *statement);
bool mk_is_directive(const mk_node *pragma, const char *name);
/* Whether the directive applies to the very next statement, so that what that needs must go in front of both. */
bool mk_binds_to_statement(const mk_node *pragma);
/* How many statements, each directly inside the last, it applies to: more than 1 if it collapses loops. */
int mk_bound_depth(const mk_node *pragma);

#endif
