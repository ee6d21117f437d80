/* The translation from a function's syntax to statements: an interpreter that computes what it can and writes code for
 * the rest. Functions, tables, strings and rows exist only here; calls are inlined, and what is left is arithmetic.
 *
 * A pass over the kernel is optimistic: a variable is taken to keep its value, and its type, until an assignment shows
 * otherwise. That is recorded as a fact about its site, and the pass is repeated until one learns nothing new. So a
 * refusal does not end a pass, since a later fact may lift it: what was refused is NULL, which every operation passes
 * through, and only the last pass's first refusal is reported. */
#ifndef MK_LIFT_LIFTER_H
#define MK_LIFT_LIFTER_H

#include "lift/lift.h"
#include "lift/syntax.h"

enum { ALL_RESULTS = -1, MOST_OPTIONS = 64, MOST_DIMENSIONS = 3 };

typedef struct lifter lifter;
typedef struct value value;
typedef struct table table;
typedef struct site site;
typedef struct frame frame;
typedef struct assumption assumption;
typedef struct struct_copy struct_copy;

/* A negative count is the NULL of lists. */
typedef struct {
    const value *const *items;
    int count;
} values;

#define FAILED_VALUES ((values){NULL, -1})
#define NO_VALUES ((values){NULL, 0})
#define VALUES(...) ((values){(const value *[]){__VA_ARGS__}, (int)MK_COUNT(((const value *[]){__VA_ARGS__}))})

typedef struct builtin builtin;

typedef struct {
    const builtin *builtin;
    values arguments;
    int wanted; /* results, or ALL_RESULTS */
    const void *syntax;
    const char *name; /* of the variable that takes the result, if any */
} call;

struct builtin {
    const char *name;
    values (*translate)(lifter *l, const call *c);
    int fewest, most; /* arguments */
    mk_op op;
};

typedef enum {
    VALUE_NIL,
    VALUE_DATA,     /* node: a bool, an int64, a float, a complex number, a vector or a struct */
    VALUE_PLACE,    /* node: an array, a row or a struct in memory */
    VALUE_STRING,   /* string */
    VALUE_TYPE,     /* type */
    VALUE_TABLE,    /* table: made in the kernel */
    VALUE_OUTSIDE,  /* input: a table; parts: its subscripts so far, one for each EACH step */
    VALUE_FUNCTION, /* input */
    VALUE_CLOSURE,  /* site: made in the kernel */
    VALUE_BUILTIN,  /* builtin */
    VALUE_METHOD,   /* parts: a function, and the object that it was found in */
    VALUE_CHOICE,   /* parts: values of different forms, each with `when`; in storage, node tells which holds */
    VALUE_OTHER,    /* input: of no use on a device */
} value_kind;

struct value {
    value_kind kind;
    bool is_weak; /* a float that takes the type of any float that it meets */
    bool is_held; /* a place whose subscripts are fixed and checked */
    bool is_copy; /* a place inside a copy of a struct */
    mk_node *node, *when;
    const mk_input *input; /* on any value that came from outside */
    site *lookup;          /* on an item that was picked from a table at run time */
    union {
        const mk_word *string;
        const mk_type *type;
        table *table;
        site *site;
        const builtin *builtin;
    };
    values parts;
};

extern const value mk_lift_nil;

/* A variable or a table's field. While its assignments follow one another unconditionally it just names the latest
 * value. Otherwise it varies, and its site has storage: a value made of variables, which can hold any of them. */
typedef struct {
    const value *value;
    const char *name;
    site *site; /* NULL if it is assigned once */
    int region; /* of the last assignment; 0 before the first */
    int since;  /* the latest region at the first: any loop with a higher number began after it */
} cell;

typedef struct {
    const value *key; /* a string or a constant integer */
    cell cell;
} table_entry;

struct table {
    table_entry *entries;
    int count, capacity;
    int room; /* for keys that the constructor still owes */
    const value *metatable;
    const char *name;
    site *site;
    int region, loop, serial; /* at its making */
    bool is_frozen;           /* it has been copied or is a copy, so a change would not reach the other */
    bool is_storage, is_changed_in_loop;
};

/* An upvalue of a closure made in the kernel: a variable of the kernel, or an upvalue of a function outside. */
typedef struct {
    cell *cell;
    const mk_input *owner;
    int index;
} capture;

/* A piece of syntax along one path of calls and unrolled iterations, with what the passes have learnt about it. */
struct site {
    bool unrolls;
    bool is_replaced; /* a struct type or an array, whose elements the kernel assigns whole */
    bool may_miss;    /* a subscript of a table, whose result the kernel tests for nil */
    /* Forgotten whenever more becomes constant: */
    unsigned generation;
    bool varies;
    const value *storage;
    int result_count;
    unsigned last_pass;     /* that made this call or closure */
    values late_keys;       /* fields that a table gains after it is made */
    mk_node *array;         /* of mk.shared or mk.private */
    bool is_declared_first; /* that array, because it may be used outside the block that makes it */
    /* A closure, as this pass made it: */
    lua_function *function;
    capture *captures;
    int loop; /* the innermost around it, or around the array */
};

typedef struct {
    bool is_mutable;     /* its value can change while something else still names it */
    mk_node *definition; /* of one that is assigned once */
    mk_input *input;     /* of a parameter */
    site *loop;          /* of a counter */
    mk_node *bounds[3];  /* of a counter */
    bool is_declared;    /* by a statement or a loop of its own */
    const struct_copy *copy;
    site *array;  /* where it was made in the kernel */
    bool is_read; /* by code that stays */
    unsigned visit;
} symbol_facts;

/* Somewhere that control can jump forward to. */
typedef struct target {
    const void *syntax;
    mk_op op; /* of the jump */
    const char *name;
    mk_node *label;
    int region, nesting, jumps;
    bool is_reached;
    struct target *outer;
} target;

struct frame {
    const value *callee;
    values arguments;
    lua_function *function;
    site *site;
    cell **cells;
    target *targets, *break_target, *continue_target, exit;
    int wanted, first_table;
    unsigned aliases;
    values varargs;
    values results; /* of a return that is sure to be the only one */
    bool merges_results, has_shared_results, has_failed_results;
    mk_location called_from;
    frame *caller;
};

struct lifter {
    mk_builder *b;
    lua_pool pool;
    const mk_lift_request *request;
    mk_lifted *lifted;
    mk_words sites, strings, inputs;
    mk_map symbols, identities;
    MK_LIST(struct outside *) outside; /* beside each input */
    mk_node *comparisons[MK_EQ - MK_LT + 1][2];
    unsigned pass, generation, visit;
    size_t steps;
    bool is_abandoned; /* out of memory or past a limit: no later pass can help */

    bool must_repeat, must_forget, has_used_ids;
    mk_error refusal;
    mk_nodes statements, first_declarations, result_arrays;
    const mk_type *result; /* of a FUNCTION */
    frame *frame;
    site *context;
    assumption *assumptions;    /* from the conditions around this code */
    struct_copy *struct_copies; /* those that may still be in use */
    /* Code is in one region for as long as all of it runs if any of it does. */
    int region, region_count, nesting, shallowest_jump;
    int loop, table_count, depth;
    int64_t copies; /* of the current statement, by unrolling */
    bool is_reachable;
    unsigned effects; /* counts what could change the value of an expression that is waiting to be used */
    unsigned aliases; /* counts tables that were stored where they may outlive a call */
};

/* lift.c */
void *mk_lift_allocate(lifter *l, size_t count, size_t size);
const char *mk_lift_format(lifter *l, const char *format, ...) MK_FORMATS(2);
void *mk_lift_refuse(lifter *l, const char *format, ...) MK_FORMATS(2); /* NULL */
void *mk_lift_abandon(lifter *l, const char *format, ...) MK_FORMATS(2);
/* Moves to a line of the current function, after setting aside any refusal from the line before. */
void mk_lift_locate(lifter *l, int line);
/* Pair a true result with `l->depth--`. */
bool mk_lift_descend(lifter *l);
site *mk_lift_site(lifter *l, const site *parent, const void *syntax, int64_t index);
/* More is constant now, so what was learnt of types no longer holds. */
void mk_lift_start_over(lifter *l);
const char *mk_lift_identifier(lifter *l, const char *name);
mk_node *mk_lift_symbol(lifter *l, const char *name, const mk_type *type, symbol_facts facts);
mk_node *mk_lift_register(lifter *l, mk_node *symbol, symbol_facts facts);
symbol_facts *mk_lift_facts(lifter *l, const mk_node *symbol);
void mk_lift_emit(lifter *l, mk_node *statement);
void mk_lift_assert(lifter *l, mk_node *condition, const char *message);
/* Arranges for an expression to be constant in the next pass, by unrolling loops and, if `is_needed`, by specialising
 * on numbers from outside. False if that cannot be done. */
bool mk_lift_demand_constant(lifter *l, mk_node *node, bool is_needed);
/* Whether making a subscript constant may take far more copies or specialisations than its list has items: it is
 * arithmetic on a number from outside, or on the counter of a long loop. */
bool mk_lift_is_unbounded(lifter *l, mk_node *node);

/* input.c */
const value *mk_lift_input(lifter *l, const value *parent, mk_input path);
const value *mk_lift_upvalue(lifter *l, const mk_input *function, int index, const char *name);
const value *mk_lift_outside_index(lifter *l, const value *outside, const value *key);
/* Makes it a fault if a table that was picked at run time is not in its list. */
void mk_lift_check_item(lifter *l, const value *item);
/* Whether a held integer is in the range of a table's positions. */
mk_node *mk_lift_outside_covers(lifter *l, const value *list, const value *position);
lua_function *mk_lift_function_of(lifter *l, const mk_input *input);
mk_node *mk_lift_parameter_of(const lifter *l, const mk_input *input);

/* value.c */
const value *mk_lift_value(lifter *l, value fields);
const value *mk_lift_data(lifter *l, mk_node *node, bool is_weak);
const value *mk_lift_integer(lifter *l, int64_t integer);
const value *mk_lift_float(lifter *l, double real);
const value *mk_lift_boolean(lifter *l, bool truth);
const value *mk_lift_string(lifter *l, const char *bytes, size_t length);
/* What reading this gives in Lua: an integer is widened, and what has fields or items stays a place. */
const value *mk_lift_load(lifter *l, mk_node *node);
values mk_lift_list(lifter *l, values items); /* a lasting copy */
values mk_lift_one(lifter *l, const value *v);
const value *mk_lift_nth(values list, int index);
values mk_lift_options(const value *const *v); /* a choice's parts, or the value alone */
const char *mk_lift_describe(lifter *l, const value *v);
bool mk_lift_is_constant(const value *v);
bool mk_lift_is_boolean(const value *v);
bool mk_lift_is_number(const value *v); /* complex numbers and vectors too */
bool mk_lift_is_nil(const value *v);
bool mk_lift_may_be(const value *v, bool (*test)(const value *)); /* whether any option passes */
bool mk_lift_is_table(const value *v);
mk_node *mk_lift_fold(lifter *l, mk_node *node);
mk_node *mk_lift_not(lifter *l, mk_node *condition);
mk_node *mk_lift_select(lifter *l, mk_node *condition, mk_node *then, mk_node *otherwise);
mk_node *mk_lift_and(lifter *l, mk_node *left, mk_node *right);
mk_node *mk_lift_truth(lifter *l, const value *v);
/* The value, given that its truth is known. */
const value *mk_lift_tested(lifter *l, const value *v, bool truth);
/* A choice without the options that fail a test; the value itself if that leaves none. With a `use`, such as "index",
 * holding one of those is a fault. */
const value *mk_lift_narrow(lifter *l, const value *v, bool (*keeps)(const value *), const char *use);
/* Evaluates it now, so that it can be used later and more than once. */
const value *mk_lift_hold(lifter *l, const value *v, const char *name);
mk_node *mk_lift_hold_node(lifter *l, mk_node *node, const char *name);
/* Keeps the faults of a value that is not used. */
void mk_lift_discard(lifter *l, const value *v);

/* place.c */
mk_node *mk_lift_hold_subscripts(lifter *l, mk_node *place, const char *name);
const value *mk_lift_hold_place(lifter *l, const value *place, const char *name);
/* What stands for a place in storage: a reference, or data if the element may be replaced meanwhile. */
const value *mk_lift_storable_place(lifter *l, const value *place);
/* Whether two places differ in nothing but their subscripts. */
bool mk_lift_same_path(const mk_node *a, const mk_node *b);
void mk_lift_store_in_place(lifter *l, const value *container, const value *key, const value *v);

/* storage.c */
void mk_lift_assign(lifter *l, cell *to, const value *v);
const value *mk_lift_read(lifter *l, const cell *from);
/* Storage that can hold `v` as well: `storage` itself if it already can. `since` is a cell's, or 0 for storage that is
 * assigned once on each path. */
const value *mk_lift_widen(lifter *l, const value *storage, const value *v, const char *name, int since);
/* With `clears`, every variable of the storage is assigned, so that none is declared too far in. */
void mk_lift_copy(lifter *l, const value *storage, const value *v, bool clears);
/* Widens a site's storage and copies into it. */
void mk_lift_merge(lifter *l, site *into, const value *v, const char *name, int since, bool clears);
/* Freezes the tables in a value that is about to be copied. True if any was frozen or made before `first_table`. */
bool mk_lift_freeze(lifter *l, const value *v, int first_table);
/* Storage that is not assigned again, with its tables free to change: nothing else can see what they copied. */
const value *mk_lift_thaw(lifter *l, const value *storage, site *at);

/* flow.c */
typedef struct {
    int region, shallowest_jump;
    size_t first_statement;
} scope;

typedef struct {
    scope scope;
    mk_node *condition, *then;
    mk_location location;
    values results;
    bool was_reachable, then_completes;
    int first_table;
    unsigned aliases;
    assumption *assumptions;
} branch;

scope mk_lift_enter(lifter *l, bool is_conditional);
void mk_lift_exit(lifter *l, scope entered);
mk_node *mk_lift_take_block(lifter *l, scope entered);
/* Code between these runs if the condition holds, and then if it does not. The end gives the arms' results as one. */
branch mk_lift_then(lifter *l, mk_node *condition);
void mk_lift_else(lifter *l, branch *started, values results);
values mk_lift_end(lifter *l, branch *started, values results, const void *syntax);
/* Whether the open branches show a test to have this truth. An assignment must make them forget its variable. */
bool mk_lift_is_sure(const lifter *l, const mk_node *test, bool truth);
void mk_lift_forget(lifter *l, const mk_node *variable);
/* Does the same with whichever option a choice holds. */
values mk_lift_distribute(lifter *l, values options, values (*action)(lifter *, const value *, const void *),
                          const void *data);
/* Does the same with whichever of `count` constants from `first` on a held integer is. */
values mk_lift_each_position(lifter *l, const value *position, int64_t first, int count,
                             values (*action)(lifter *, const value *, const void *), const void *data);
scope mk_lift_open_label(lifter *l, target *end, const char *name);
void mk_lift_close_label(lifter *l, target *end, scope entered);
void mk_lift_jump(lifter *l, target *to);
/* Removes the jumps to `end` that the statements from `first` on end with, moving code into an `if` up to `moves` deep.
 */
void mk_lift_drop_last_jumps(lifter *l, size_t first, target *end, int moves);

/* statement.c, loop.c */
void mk_lift_block(lifter *l, const lua_statement *first);
cell *mk_lift_cell(lifter *l, const lua_variable *variable);
void mk_lift_define(lifter *l, const lua_expression *local, const value *v);
void mk_lift_loop(lifter *l, const lua_statement *loop);
/* From a constant first value, limit and step. */
mk_wide mk_lift_trip_count(mk_node *const *bounds);

/* expression.c */
const value *mk_lift_evaluate(lifter *l, const lua_expression *expression, const char *name);
values mk_lift_evaluate_many(lifter *l, const lua_expression *expression, int wanted, const char *name);
/* The last expression gives `wanted - (count - 1)` values if it is open. */
values mk_lift_evaluate_list(lifter *l, lua_expression *const *expressions, int count, int wanted);
mk_node *mk_lift_condition(lifter *l, const lua_expression *expression);

/* call.c */
values mk_lift_call(lifter *l, const value *callee, call c);
void mk_lift_return(lifter *l, values results);
/* The handler that a table's metatable has for an event, or nil. */
const value *mk_lift_metamethod(lifter *l, const value *v, const char *event);

/* number.c */
typedef struct {
    const mk_type *type;
    bool is_weak;
} number_form;

/* Widens the form to the one in which it meets a DATA value. False if there is none. */
bool mk_lift_meet(lifter *l, number_form *form, const value *other);
number_form mk_lift_form(const value *v);
mk_node *mk_lift_cast(lifter *l, mk_node *node, const mk_type *type);
/* `use` completes "attempt to ...". */
const value *mk_lift_scalar(lifter *l, const value *v, const char *use);
/* Whether a float, which must be held, is a whole number that fits. */
mk_node *mk_lift_is_whole(lifter *l, mk_node *real);
mk_node *mk_lift_to_integer(lifter *l, const value *v, const char *use);
/* An integer that must be known now; `what` names it. */
bool mk_lift_constant(lifter *l, const value *v, const char *what, int64_t *integer);
const value *mk_lift_compute(lifter *l, mk_op op, values operands);
const value *mk_lift_arithmetic(lifter *l, mk_op op, values operands, const void *syntax);
/* Gives the results of an operator's metamethod, if an operand has one. */
bool mk_lift_overload(lifter *l, const char *event, values operands, const void *syntax, const value **result);
/* The conversion that a store makes. */
mk_node *mk_lift_convert(lifter *l, const value *v, const mk_type *type);
/* The whole float that an integer was just made from by math.floor or math.ceil, or NULL. */
mk_node *mk_lift_unrounded(mk_node *integer);

/* compare.c */
mk_node *mk_lift_compare(lifter *l, mk_op op, const value *left, const value *right, const void *syntax);
mk_node *mk_lift_is_between(lifter *l, const value *position, int64_t first, const value *last);

/* table.c */
const value *mk_lift_new_table(lifter *l, site *at, const char *name, int room);
table_entry *mk_lift_find(table *in, const value *key);
/* Adds it if it is not there. */
table_entry *mk_lift_entry(lifter *l, table *to, const value *key);
/* Keys and values in turn; any values beyond `count` continue the last key. */
void mk_lift_fill(lifter *l, const value *filled, values entries, int count);
mk_node *mk_lift_table_covers(lifter *l, const table *in, const value *position);
int64_t mk_lift_table_length(lifter *l, table *of);
const value *mk_lift_table_index(lifter *l, table *in, const value *key);
void mk_lift_table_store(lifter *l, table *in, const value *key, const value *v);
void mk_lift_refuse_change(lifter *l);

/* access.c */
const value *mk_lift_index(lifter *l, const value *container, const value *key, const void *syntax);
const value *mk_lift_field(lifter *l, const value *container, const char *name);
void mk_lift_store(lifter *l, const value *container, const value *key, const value *v);
const value *mk_lift_length(lifter *l, const value *container, const void *syntax);
/* How many items `ipairs` gives. */
const value *mk_lift_count(lifter *l, const value *container);
mk_node *mk_lift_element(lifter *l, mk_node *place, const value *key);
/* Call it where nil would make a difference to a value. */
void mk_lift_note_test(lifter *l, const value *tested);
bool mk_lift_is_container(const value *v);
/* Counts a store to something that a caller can see. */
void mk_lift_note_store(lifter *l, const value *stored);
void mk_lift_refuse_outside(lifter *l, const char *name);

/* library.c, math.c, intrinsic.c. Each list ends with a NULL name. */
extern const builtin mk_lift_math_library[], mk_lift_intrinsics[], mk_lift_ipairs_iterator;
values mk_lift_print(lifter *l, const call *c);
const builtin *mk_lift_find_builtin(const char *name);
/* What to write instead of a function that is in none of the lists. */
const char *mk_lift_advice(const char *name);
/* Refuses an argument, counted from 0. */
values mk_lift_bad_argument(lifter *l, const call *c, int index, const char *expected);

/* declare.c: drops the variables that nothing reads, and declares the rest as far in as they can be. */
mk_node *mk_lift_declare(lifter *l, mk_node *body);
/* signature.c: lists the parameters, after keeping float64 out of a kernel that does not need it. */
mk_node *mk_lift_kernel(lifter *l, mk_node *body);

#endif
