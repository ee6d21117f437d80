/* The element-wise steps of a plan that has a product, as the product's kernels need them. */
#include "fuse/generator.h"
#include "fuse/product.h"

mk_array mk_over_product(const mk_plan *plan, const mk_view *view) {
    mk_array array = mk_product_outline(plan->product);
    array.storage = view->array->storage;
    array.type = view->array->type;
    array.offset = view->array->offset;
    for (int i = 0, own = 0; i < array.rank; i++) {
        if (mk_product_lacks(plan->product, array.rank - i)) continue;
        int axis = mk_axis_of(plan->product_map, plan->product->array.rank, own++);
        if (array.shape[i] != 1) array.strides[i] = view->strides[axis];
    }
    return array;
}

bool mk_is_bare_product(const mk_plan *plan) {
    enum { BARE_STEPS = 4 }; /* two factors, the product and a store */
    if (plan->recipe.step_count != BARE_STEPS) return false;
    mk_array result = mk_over_product(plan, plan->outputs->view);
    return result.type == plan->product->array.type && mk_array_is_contiguous(&result);
}

mk_array mk_result_of_bare_product(const mk_plan *plan) {
    mk_array result = mk_product_outline(plan->product);
    mk_array_pack_strides(&result);
    result.storage = plan->outputs->array.storage;
    result.offset = plan->outputs->array.offset;
    return result;
}

mk_node *mk_generate_epilogue(mk_builder *b, const mk_recipe *recipe, int store) {
    struct mk_step_code code[MK_MOST_EPILOGUE_STEPS] = {0};
    mk_generator g = {.b = b, .recipe = recipe, .code = code};
    mk_node *parameters[MK_MOST_EPILOGUE_STEPS];
    size_t count = 1;
    for (int i = 0; i < recipe->step_count; i++) {
        const mk_plan_step *step = &recipe->steps[i];
        if (step->kind == MK_EXPRESSION_PRODUCT) parameters[0] = code[i].held = mk_symbol(b, "product", step->type);
        if (mk_feeds_epilogue(step)) parameters[count++] = code[i].held = mk_symbol(b, "x", step->type);
    }
    const mk_plan_step *step = &recipe->steps[store];
    mk_put_code(&g, MK_MAKE(b, MK_RETURN, mk_cast(b, mk_step_value(&g, step->operands[0]), step->type)));
    mk_attributes signature = {.text = "epilogue", .type = step->type};
    mk_node *function = mk_function(b, MK_FUNCTION, &signature, parameters, count, mk_take_code(&g, 0));
    mk_free(g.out.items);
    return function;
}
