/* Matrix products in expressions. Their kernels are generated outside the core, by a *planner*, which is asked once for
 * each set of layouts. It answers with a list of launches, and a repeat only fills in their arrays and numbers.
 *
 * The rest of a plan that has a product is its *epilogue*: the last launch computes that from each finished sum. */
#ifndef MK_FUSE_PRODUCT_H
#define MK_FUSE_PRODUCT_H

#include "fuse/plan.h"
#include "runtime/kernel.h"

/* product.c. A PRODUCT's operands are WHOLE leaves of two dimensions or more. Its `op` says which of their dimensions
 * stand for a vector's missing one. */
enum { MK_LACKS_COLUMNS = 1 << 1, MK_LACKS_ROWS = 1 << 2 };

/* `place` counts the dimensions of its outline from the last, which is 1. */
static inline bool mk_product_lacks(const mk_expression *product, int place) {
    return product->op >> place & 1;
}

/* By NumPy's rules, but two vectors give one element. It computes the factors, though not their product. */
mk_expression *mk_multiply(mk_expression *a, mk_expression *b, mk_error *error);
/* Of all that are pending, before something changes how they would round. `fusion` may be NULL. */
bool mk_evaluate_products(mk_fusion *fusion, mk_error *error);
/* The product as a batch of matrices, with no storage and no strides. */
mk_array mk_product_outline(const mk_expression *product);

/* epilogue.c */
enum { MK_MOST_EPILOGUE_STEPS = 96, MK_MOST_EPILOGUE_VIEWS = 16 };

/* A view's array, with the shape of the product's outline. */
mk_array mk_over_product(const mk_plan *plan, const mk_view *view);
/* Whether the plan does nothing but write the product contiguously. */
bool mk_is_bare_product(const mk_plan *plan);
/* Where it writes it then. */
mk_array mk_result_of_bare_product(const mk_plan *plan);
static inline bool mk_feeds_epilogue(const mk_plan_step *step) {
    return step->kind == MK_EXPRESSION_ARRAY || step->kind == MK_EXPRESSION_SCALAR ||
           step->kind == MK_EXPRESSION_POSITION;
}
/* The FUNCTION that gives what a step stores. It takes the product's element, and then each step that feeds it. */
mk_node *mk_generate_epilogue(mk_builder *b, const mk_recipe *recipe, int store);

/* multiplier.c */
typedef struct {
    enum {
        MK_FROM_PLANNER, /* its value is in place */
        MK_FROM_FACTOR,  /* number: 0 or 1 */
        MK_FROM_RESULT,  /* of a bare product */
        MK_FROM_STEP,    /* number */
        MK_FROM_SCRATCH, /* number: the elements of a new array */
        MK_FROM_PARTIALS /* the same, but all launches share it */
    } kind;
    int64_t number;
} mk_argument_source;

typedef struct {
    mk_kernel *const *kernel; /* its owner leaves NULL there once it is closed */
    mk_node *tree;
    mk_space space;
    mk_argument *arguments; /* with room for each value */
    mk_argument_source *sources;
} mk_product_launch;

/* With no launches, a library does the work, and takes no epilogue. */
typedef struct mk_product_method {
    size_t count;
    mk_product_launch launches[2];
} mk_product_method;

typedef struct mk_multiplier {
    /* Fills a zeroed method, from the arena. The kernels must last until `methods` is next empty. */
    bool (*plan)(struct mk_multiplier *multiplier, const mk_plan *plan, mk_product_method *method, mk_error *error);
    bool (*call_library)(struct mk_multiplier *multiplier, const mk_plan *plan, const mk_array *result,
                         mk_error *error);
    mk_words methods;
    mk_arena arena;
} mk_multiplier;

/* Sets the plan's `method`, or else its `needs`. */
bool mk_find_product_method(mk_fusion *fusion, mk_plan *plan, mk_error *error);
/* As mk_launch_plan. */
bool mk_launch_product(mk_fusion *fusion, const mk_plan *plan, mk_error *error);
void mk_forget_methods(mk_multiplier *multiplier);

#endif
