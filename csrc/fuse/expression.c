#include "fuse/expression.h"

#include <string.h>

#include "fuse/launch.h"
#include "fuse/readers.h"

enum {
    MOST_UNUSED = 1024,
    HEAVIEST = 192,
    HEAVIEST_NAMED = 48,
    DEEPEST_NAMED = 4,
    IDLE_EVALUATIONS = 8,
    LEAST_HELD = 1 << 14,  /* elements */
    MOST_NAMED_ARRAYS = 8, /* nothing else may be keeping them alive */
};

static void end_fusion(mk_context *context) {
    mk_fusion *fusion = context->fusion;
    for (mk_expression *e = fusion->unused, *next; e; e = next) {
        next = e->next;
        mk_free(e);
    }
    mk_forget_kernels(fusion);
    mk_free(fusion->plan);
    mk_free(fusion);
}

MK_COLD static mk_expression *allocate(mk_context *context, mk_error *error) {
    if (!context->fusion && !(context->fusion = mk_allocate(sizeof(mk_fusion), error))) return NULL;
    context->end_fusion = end_fusion;
    context->spare_readers = mk_spare_region;
    mk_expression *e = mk_reallocate(NULL, sizeof *e, error);
    if (!e) return NULL;
    e->made_link = &context->fusion->made;
    if ((e->next_made = *e->made_link)) e->next_made->made_link = &e->next_made;
    return *e->made_link = e;
}

/* With no storage and rank 0. */
static inline mk_expression *new_node(mk_queue *queue, mk_expression_kind kind, const mk_type *type, mk_error *error) {
    mk_fusion *fusion = queue->context->fusion;
    mk_expression *e = fusion ? fusion->unused : NULL;
    if (e) {
        fusion->unused = e->next;
        fusion->unused_count--;
    } else if (!(e = allocate(queue->context, error))) {
        return NULL;
    }
    queue->context->references++;
    /* Field by field, since clearing it all would cost more than the rest of an operation. */
    e->op = e->reduced = e->nesting = e->along = 0;
    e->has_call = kind == MK_EXPRESSION_CALL;
    e->link = NULL;
    e->is_costly = kind > MK_EXPRESSION_OPERATION;
    e->count = e->weight = e->arrays = 0;
    e->inputs = 0;
    e->last_computed = e->visit.serial = 0;
    e->operand_type = NULL;
    e->function = NULL;
    e->array.storage = NULL;
    e->array.rank = 0;
    e->array.offset = 0;
    e->references = 1;
    e->queue = queue;
    e->kind = (uint8_t)kind;
    e->operands = e->few;
    e->array.type = type;
    return e;
}

static inline void leave_list(mk_expression *e) {
    if (!e->link) return;
    *e->link = e->next;
    if (e->next)
        e->next->link = e->link;
    else if (!mk_is_leaf(e))
        e->queue->context->fusion->waiting_end = e->link;
    e->link = NULL;
}

/* Lets go of all that the node refers to. */
static inline void empty(mk_expression *e) {
    leave_list(e);
    if (e->array.storage) mk_storage_release(e->array.storage);
    for (uint32_t i = 0; i < e->count; i++) mk_expression_release(e->operands[i]);
    if (e->operands != e->few) mk_free(e->operands);
    if (e->function) mk_release(e->function);
}

void mk_expression_free(mk_expression *e) {
    mk_context *context = e->queue->context;
    mk_fusion *fusion = context->fusion;
    empty(e);
    if (fusion->unused_count == MOST_UNUSED) {
        if ((*e->made_link = e->next_made)) e->next_made->made_link = e->made_link;
        mk_free(e);
    } else {
        e->next = fusion->unused;
        fusion->unused = e;
        fusion->unused_count++;
    }
    if (context->references > 1)
        context->references--;
    else
        mk_context_release(context);
}

static void read_from(mk_expression *e, const mk_array *array) {
    e->array = *array;
    e->arrays = 1;
    e->inputs = mk_array_count(array);
    e->link = &array->storage->readers;
    if ((e->next = *e->link)) e->next->link = &e->next;
    *e->link = e;
}

void mk_expression_settle(mk_expression *e, const mk_array *array) {
    empty(e);
    if (e->kind != MK_EXPRESSION_WHOLE) e->kind = MK_EXPRESSION_ARRAY;
    e->count = e->weight = 0;
    e->is_costly = e->has_call = false;
    e->nesting = 0;
    e->operands = e->few;
    e->function = NULL;
    read_from(e, array);
}

void mk_expression_loosen(mk_expression *e) {
    leave_list(e);
}

mk_expression *mk_expression_of(const mk_array *array, mk_error *error) {
    mk_expression *e = new_node(array->storage->queue, MK_EXPRESSION_ARRAY, array->type, error);
    if (!e) return NULL;
    mk_storage_retain(array->storage);
    read_from(e, array);
    return e;
}

mk_expression *mk_expression_whole(const mk_array *array, mk_error *error) {
    mk_expression *e = mk_expression_of(array, error);
    if (e) e->kind = MK_EXPRESSION_WHOLE;
    return e;
}

mk_expression *mk_expression_scalar(mk_queue *queue, const mk_type *type, const void *bytes, mk_error *error) {
    _Static_assert(sizeof(mk_array) - offsetof(mk_array, shape) >= MK_LARGEST_SCALAR, "a scalar must fit");
    mk_expression *e = new_node(queue, MK_EXPRESSION_SCALAR, type, error);
    if (e) memcpy(mk_scalar_bytes(e), bytes, type->size);
    return e;
}

mk_expression *mk_expression_position(mk_queue *queue, const mk_array *layout, mk_error *error) {
    mk_expression *e = new_node(queue, MK_EXPRESSION_POSITION, &mk_int64, error);
    if (!e) return NULL;
    e->array = *layout;
    e->array.storage = NULL;
    e->array.type = &mk_int64;
    return e;
}

static inline void nest_over(mk_expression *e, const mk_expression *operand) {
    if (operand->nesting <= e->nesting) return;
    e->nesting = operand->nesting;
    e->along = operand->along;
}

/* One over other dimensions cannot share a kernel with those inside it, so it counts for more. */
static void nest_reduction(mk_expression *e) {
    uint8_t along = (uint8_t)(e->reduced << (MK_MAX_RANK - e->array.rank));
    e->nesting = (uint8_t)MK_MIN(e->nesting + (e->nesting && along != e->along ? DEEPEST_NAMED : 1), UINT8_MAX);
    e->along = along;
}

mk_expression *mk_expression_watch_if_small(mk_expression *e) {
    mk_fusion *fusion = e->queue->context->fusion;
    if (e->inputs < LEAST_HELD || e->inputs / 4 < mk_array_count(&e->array)) return e;
    e->listed_at = fusion->evaluations;
    e->link = fusion->waiting ? fusion->waiting_end : &fusion->waiting;
    e->next = NULL;
    *e->link = e;
    fusion->waiting_end = &e->next;
    return e;
}

void mk_expression_note_reduction(mk_expression *e) {
    nest_reduction(e);
    /* A fault in a function would show whether a dead expression had been collected. */
    if (!(e->has_call |= e->function != NULL)) mk_expression_watch_if_small(e);
}

mk_expression *mk_take_idle_reduction(mk_fusion *fusion, uint64_t now) {
    for (mk_expression *e; (e = fusion->waiting) && now - e->listed_at >= IDLE_EVALUATIONS;) {
        leave_list(e);
        if (!e->last_computed) return mk_expression_retain(e);
    }
    return NULL;
}

static mk_expression *with_operands(mk_expression *e, mk_expression *const *operands, size_t count, mk_error *error) {
    if (!e) return NULL;
    if (count > MK_FEW_OPERANDS && !(e->operands = mk_allocate(count * sizeof *operands, error))) {
        mk_expression_release(e);
        return NULL;
    }
    e->count = (uint32_t)count;
    e->weight = 1;
    for (size_t i = 0; i < count; i++) {
        e->operands[i] = mk_expression_retain(operands[i]);
        e->weight += operands[i]->weight;
        e->arrays += operands[i]->arrays;
        e->is_costly |= operands[i]->is_costly;
        e->has_call |= operands[i]->has_call;
        nest_over(e, operands[i]);
        if (__builtin_add_overflow(e->inputs, operands[i]->inputs, &e->inputs)) e->inputs = INT64_MAX;
    }
    return e;
}

mk_expression *mk_expression_axes(mk_expression *operand, int rank, const int8_t *axes, mk_error *error) {
    if (!operand) return NULL;
    mk_expression *e =
        with_operands(new_node(operand->queue, MK_EXPRESSION_AXES, operand->array.type, error), &operand, 1, error);
    if (!e) return NULL;
    e->array.rank = rank;
    for (int i = 0; i < rank; i++) e->array.shape[i] = 1;
    for (int i = 0; i < operand->array.rank; i++)
        if ((e->axes[i] = axes[i]) != MK_NO_DIMENSION) e->array.shape[axes[i]] = operand->array.shape[i];
    return e;
}

MK_COLD static bool refuse_shapes(const char *name, mk_expression *const *operands, size_t count, mk_error *error) {
    mk_text text = {0};
    for (size_t i = 0; i < count; i++) {
        if (!operands[i]->array.rank || operands[i]->kind == MK_EXPRESSION_WHOLE) continue;
        if (text.length) mk_text_add(&text, " and ");
        mk_text_shape(&text, operands[i]->array.rank, operands[i]->array.shape);
    }
    mk_fail(error, "%s: the shapes %s do not broadcast together", name, mk_text_string(&text));
    mk_text_free(&text);
    return false;
}

/* Widens the result's shape to take in another. */
static bool widen(mk_array *result, const mk_array *own, bool *has_grown) {
    int added = own->rank - result->rank;
    if (added > 0) {
        memmove(result->shape + added, result->shape, (size_t)result->rank * sizeof *result->shape);
        for (int d = 0; d < added; d++) result->shape[d] = 1;
        result->rank = own->rank;
    }
    int64_t *shape = result->shape + result->rank - own->rank;
    for (int d = 0; d < own->rank; d++) {
        if (own->shape[d] == shape[d] || own->shape[d] == 1) continue;
        if (shape[d] != 1) return false;
        shape[d] = own->shape[d];
        *has_grown = true;
    }
    return true;
}

static bool broadcast(mk_expression *e, const char *name, mk_error *error) {
    mk_array *result = &e->array;
    bool has_grown = false;
    for (uint32_t i = 0; i < e->count; i++) {
        const mk_expression *operand = e->operands[i];
        if (operand->queue != e->queue)
            return mk_fail(error, "%s: one array is on %s and another on %s: move one with :to(device)", name,
                           e->queue->device->selector, operand->queue->device->selector);
        if (!operand->array.rank || operand->kind == MK_EXPRESSION_WHOLE) continue;
        if (!result->rank) {
            result->rank = operand->array.rank;
            memcpy(result->shape, operand->array.shape, sizeof result->shape);
        } else if (!widen(result, &operand->array, &has_grown)) {
            return refuse_shapes(name, e->operands, e->count, error);
        }
    }
    size_t size;
    return !has_grown || mk_shape_size(result->type, result->rank, result->shape, &size, error);
}

mk_expression *mk_expression_over(mk_expression_kind kind, const char *name, const mk_type *type,
                                  mk_expression *const *operands, size_t count, mk_error *error) {
    for (size_t i = 0; i < count; i++)
        if (!operands[i]) return NULL;
    mk_expression *e = with_operands(new_node(operands[0]->queue, kind, type, error), operands, count, error);
    if (!e || broadcast(e, name, error)) return e;
    mk_expression_release(e);
    return NULL;
}

mk_expression *mk_expression_call(mk_node *function, mk_expression *const *operands, size_t count, mk_error *error) {
    mk_expression *e = mk_expression_over(MK_EXPRESSION_CALL, function->text, function->type, operands, count, error);
    if (e) e->function = mk_retain(function);
    return e;
}

typedef struct {
    uint64_t serial;
    uint32_t weight, arrays;
    const mk_storage *storages[MOST_NAMED_ARRAYS + 1];
} census;

static void count_distinct(census *c, mk_expression *e) {
    if (e->visit.serial == c->serial) return;
    e->visit.serial = c->serial;
    c->weight += !mk_is_leaf(e);
    e->nesting = 0;
    for (uint32_t i = 0; i < e->count; i++) {
        count_distinct(c, e->operands[i]);
        nest_over(e, e->operands[i]);
    }
    if (e->kind == MK_EXPRESSION_REDUCTION) nest_reduction(e);
    if (!e->array.storage || c->arrays == MK_COUNT(c->storages)) return;
    for (uint32_t i = 0; i < c->arrays; i++)
        if (c->storages[i] == e->array.storage) return;
    c->storages[c->arrays++] = e->array.storage;
}

static bool is_over(const mk_expression *e, bool is_named) {
    return is_named ? e->weight > HEAVIEST_NAMED || e->arrays > MOST_NAMED_ARRAYS || e->nesting > DEEPEST_NAMED
                    : e->weight > HEAVIEST;
}

/* The bounds count a shared node at each use, so they are made exact before they are believed. */
bool mk_expression_is_overgrown(mk_expression *e, bool is_named) {
    if (!is_over(e, is_named)) return false;
    census c = {.serial = ++e->queue->context->fusion->visits};
    count_distinct(&c, e);
    e->weight = c.weight;
    e->arrays = c.arrays;
    return is_over(e, is_named);
}

/* The map holds a reference to each copy. */
static mk_expression *clone(mk_expression *e, mk_map *copies, mk_error *error) {
    mk_expression *copy = mk_is_leaf(e) && e->kind != MK_EXPRESSION_POSITION ? e : mk_map_get(copies, e).pointer;
    if (copy || !(copy = new_node(e->queue, e->kind, e->array.type, error))) return copy;
    mk_expression *next_made = copy->next_made, **made_link = copy->made_link;
    *copy = *e;
    copy->next_made = next_made;
    copy->made_link = made_link;
    copy->references = 1;
    copy->link = NULL;
    copy->count = 0;
    copy->operands = e->count > MK_FEW_OPERANDS ? mk_allocate(e->count * sizeof *e->operands, error) : copy->few;
    if (copy->function) mk_retain(copy->function);
    for (mk_expression *own;
         copy->operands && copy->count < e->count && (own = clone(e->operands[copy->count], copies, error));)
        copy->operands[copy->count++] = mk_expression_retain(own);
    if (!error->status && mk_map_set(copies, e, copy, error)) return copy;
    mk_expression_release(copy);
    return NULL;
}

mk_expression *mk_expression_clone(mk_expression *e, mk_error *error) {
    mk_map copies = {0};
    mk_expression *copy = clone(e, &copies, error);
    if (copy) mk_expression_retain(copy);
    for (size_t i = 0; i < copies.capacity; i++)
        if (copies.entries[i].key) mk_expression_release(copies.entries[i].fact.pointer);
    mk_map_free(&copies);
    return copy;
}
