/* Runs the passes, and keeps what outlives one: sites, symbols, and the demands for constants. */
#include <limits.h>
#include <string.h>

#include "base/text.h"
#include "lift/lifter.h"

enum { MAX_STEPS = 1 << 20, MAX_DEPTH = 600, MOST_FREELY_UNROLLED = 32 };

void *mk_lift_allocate(lifter *l, size_t count, size_t size) {
    return mk_lua_allocate(&l->pool, count, size);
}

const char *mk_lift_format(lifter *l, const char *format, ...) {
    mk_text text = {0};
    va_list arguments;
    va_start(arguments, format);
    mk_text_vformat(&text, format, arguments);
    va_end(arguments);
    if (text.failed) mk_fail_memory(l->b->error, "not enough memory");
    const char *copy = mk_arena_string(l->pool.arena, mk_text_string(&text), text.length, l->b->error);
    mk_text_free(&text);
    return copy ? copy : "";
}

static void set_refusal_aside(lifter *l) {
    mk_error *error = l->b->error;
    l->is_abandoned |= error->status == MK_OUT_OF_MEMORY;
    if (!error->status || l->is_abandoned) return;
    if (!l->refusal.status && l->is_reachable) {
        const frame *outermost = l->frame;
        while (outermost && outermost->caller && outermost->caller->caller) outermost = outermost->caller;
        mk_location from = outermost ? outermost->called_from : (mk_location){0};
        if (from.line)
            mk_fail(&l->refusal, "%s (called from %s:%d)", mk_error_message(error), from.file, from.line);
        else
            mk_fail(&l->refusal, "%s", mk_error_message(error));
        if (l->b->location.file) mk_lua_locate(&l->refusal, l->b->location.file, l->b->location.line);
    }
    mk_error_clear(error);
}

void *mk_lift_refuse(lifter *l, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    mk_vfail(l->b->error, MK_FAILED, format, arguments);
    va_end(arguments);
    set_refusal_aside(l);
    return NULL;
}

void *mk_lift_abandon(lifter *l, const char *format, ...) {
    set_refusal_aside(l);
    if (l->is_abandoned) return NULL;
    l->is_abandoned = true;
    va_list arguments;
    va_start(arguments, format);
    mk_vfail(l->b->error, MK_FAILED, format, arguments);
    va_end(arguments);
    if (l->b->location.file) mk_lua_locate(l->b->error, l->b->location.file, l->b->location.line);
    return NULL;
}

void mk_lift_locate(lifter *l, int line) {
    set_refusal_aside(l);
    l->b->location = (mk_location){l->frame->function->file, line};
}

bool mk_lift_descend(lifter *l) {
    if (++l->steps > MAX_STEPS)
        mk_lift_abandon(l, "the kernel is too large once its calls are inlined and its loops unrolled: split it");
    if (l->depth == MAX_DEPTH) mk_lift_abandon(l, "blocks, expressions and calls nest more than %d deep", MAX_DEPTH);
    l->depth += !l->is_abandoned;
    return !l->is_abandoned;
}

site *mk_lift_site(lifter *l, const site *parent, const void *syntax, int64_t index) {
    const int64_t key[] = {(int64_t)(intptr_t)parent, (int64_t)(intptr_t)syntax, index};
    mk_word *word = mk_words_intern(&l->sites, (const char *)key, sizeof key, l->b->error);
    if (word && !word->fact.pointer) word->fact.pointer = mk_lift_allocate(l, 1, sizeof(site));
    site *found = word ? word->fact.pointer : NULL;
    if (found && found->generation != l->generation)
        *found = (site){found->unrolls, found->is_replaced, found->may_miss, .generation = l->generation};
    return found;
}

void mk_lift_start_over(lifter *l) {
    l->must_repeat = l->must_forget = true;
}

mk_node *mk_lift_register(lifter *l, mk_node *symbol, symbol_facts facts) {
    symbol_facts *copy = symbol ? mk_lift_allocate(l, 1, sizeof *copy) : NULL;
    if (!copy) return NULL;
    *copy = facts;
    return mk_map_set(&l->symbols, symbol, copy, l->b->error) ? symbol : NULL;
}

/* "options.scale" and "t[2]" become options_scale and t_2. */
const char *mk_lift_identifier(lifter *l, const char *name) {
    enum { LONGEST_NAME = 40 };
    if (name && mk_is_identifier(name)) return name;
    char text[LONGEST_NAME + 2];
    size_t length = 0;
    for (bool parts = false; name && *name && length < LONGEST_NAME; name++) {
        bool is_letter = mk_is_identifier((char[]){*name, 0}), is_digit = *name >= '0' && *name <= '9';
        if (is_letter || (is_digit && length)) {
            if (parts && length) text[length++] = '_';
            text[length++] = *name;
        }
        parts = !is_letter && !is_digit;
    }
    return length ? mk_lift_format(l, "%.*s", (int)length, text) : "t";
}

mk_node *mk_lift_symbol(lifter *l, const char *name, const mk_type *type, symbol_facts facts) {
    return type ? mk_lift_register(l, mk_symbol(l->b, mk_lift_identifier(l, name), type), facts) : NULL;
}

symbol_facts *mk_lift_facts(lifter *l, const mk_node *symbol) {
    return mk_map_get(&l->symbols, symbol).pointer;
}

void mk_lift_emit(lifter *l, mk_node *statement) {
    if (l->is_reachable) mk_append(l->b, &l->statements, statement);
}

void mk_lift_assert(lifter *l, mk_node *condition, const char *message) {
    if (condition && mk_lift_is_sure(l, condition, true)) return;
    mk_lift_emit(l, mk_build(l->b, MK_ASSERT, &(mk_attributes){.text = message}, &condition, 1));
}

typedef struct {
    bool is_needed, acts, has_acted;
    bool is_unbounded;
    mk_nodes waiting;
} demand;

static bool is_short(mk_node *const *bounds) {
    for (int i = 0; i < 3; i++)
        if (bounds[i]->op != MK_CONSTANT) return true;
    return mk_lift_trip_count(bounds) <= MOST_FREELY_UNROLLED;
}

static bool demand_symbol(lifter *l, demand *d, const mk_node *symbol) {
    symbol_facts *facts = mk_lift_facts(l, symbol);
    if (!facts || facts->visit == l->visit) return facts;
    facts->visit = l->visit;
    if (facts->definition) return mk_append(l->b, &d->waiting, facts->definition);
    d->is_unbounded |= facts->input ? facts->input->step != MK_STEP_LENGTH && facts->input->step != MK_STEP_COUNT
                                    : facts->loop && !is_short(facts->bounds);
    bool *decision = facts->loop ? &facts->loop->unrolls : facts->input ? &facts->input->is_specialised : NULL;
    if (!decision || !mk_is_scalar(symbol->type) || !(d->is_needed || (facts->loop && is_short(facts->bounds))))
        return false;
    d->has_acted |= !*decision;
    *decision |= d->acts;
    for (int i = 0; facts->loop && i < 3; i++) mk_append(l->b, &d->waiting, facts->bounds[i]);
    return true;
}

static bool follow_demand(lifter *l, demand *d, mk_node *root) {
    l->visit++;
    d->waiting.count = 0;
    for (mk_append(l->b, &d->waiting, root); d->waiting.count;) {
        const mk_node *node = d->waiting.items[--d->waiting.count];
        mk_rule rule = mk_ops[node->op].rule;
        if (node->op == MK_SYMBOL && !demand_symbol(l, d, node)) return false;
        /* An item of a table from outside is a number of its own once its subscripts are known. */
        bool is_item = node->op == MK_INDEX && d->is_needed;
        const symbol_facts *root_facts = is_item ? mk_lift_facts(l, mk_place_root((mk_node *)node)) : NULL;
        is_item = root_facts && root_facts->input && root_facts->input->rank;
        bool folds = node->op == MK_CONSTANT || node->op == MK_SYMBOL || node->op == MK_CAST || node->op == MK_SELECT ||
                     (rule != MK_RULE_OWN && rule < MK_RULE_ID);
        if (!folds && !is_item) return false;
        for (uint32_t i = is_item && node->children[0]->op == MK_SYMBOL; i < node->count; i++)
            mk_append(l->b, &d->waiting, node->children[i]);
    }
    return true;
}

bool mk_lift_demand_constant(lifter *l, mk_node *node, bool is_needed) {
    demand d = {.is_needed = is_needed};
    bool can = follow_demand(l, &d, node);
    if (can && d.has_acted) {
        d.acts = true;
        follow_demand(l, &d, node);
        mk_lift_start_over(l);
    }
    mk_free(d.waiting.items);
    return can && l->must_forget;
}

bool mk_lift_is_unbounded(lifter *l, mk_node *node) {
    if (node->op == MK_SYMBOL && !mk_lift_facts(l, node)->definition) return false;
    demand d = {.is_needed = true};
    follow_demand(l, &d, node);
    mk_free(d.waiting.items);
    return d.is_unbounded;
}

static values describe_arguments(lifter *l, const lua_function *function) {
    int count = l->request->argument_count;
    if (count > function->parameter_count && !function->is_vararg) {
        mk_lift_abandon(l, "the function takes %d argument%s, got %d", function->parameter_count,
                        function->parameter_count == 1 ? "" : "s", count);
        return FAILED_VALUES;
    }
    count = MK_MAX(count, function->parameter_count);
    const value **arguments = mk_lift_allocate(l, (size_t)count, sizeof *arguments);
    for (int i = 0; arguments && i < count; i++) {
        const char *name = i < function->parameter_count ? function->parameters[i]->name : NULL;
        if (!name) name = mk_lift_format(l, "argument %d", i + 1);
        arguments[i] = mk_lift_input(l, NULL, (mk_input){MK_STEP_ARGUMENT, .position = i + 1, .name = name});
    }
    return arguments ? (values){arguments, count} : FAILED_VALUES;
}

static bool is_element(const value *v) {
    return v->kind == VALUE_DATA || (v->kind == VALUE_PLACE && v->node->type->kind == MK_TYPE_STRUCT);
}

static void return_result(lifter *l, const value *result) {
    const mk_type *type = l->request->result;
    if (result && !l->request->converts_result) {
        if (!is_element(result)) {
            mk_lift_refuse(l, "the function must always return one kind of element, but it returns %s",
                           mk_lift_describe(l, result));
            return;
        }
        if (!result->is_weak || result->node->type != &mk_float64)
            type = result->is_weak && type != &mk_float64 ? &mk_complex64 : result->node->type;
    }
    l->result = type;
    if (result) mk_lift_emit(l, MK_MAKE(l->b, MK_RETURN, mk_lift_convert(l, result, type)));
}

static void store_result(lifter *l, mk_node *node) {
    const mk_type *type = node ? mk_view_type(l->b->types, node->type, 1, false, l->b->error) : NULL;
    mk_node *array = mk_lift_symbol(l, "result", type, (symbol_facts){.is_declared = true});
    mk_append(l->b, &l->result_arrays, array);
    mk_lift_emit(l, MK_MAKE(l->b, MK_ASSIGN, MK_MAKE(l->b, MK_INDEX, array, mk_weak_integer(l->b, 0)), node));
}

static void store_results(lifter *l, values results) {
    enum { MOST_RESULTS = 32 };
    if (results.count > MOST_RESULTS) mk_lift_refuse(l, "the function may return %d values at most", MOST_RESULTS);
    l->lifted->optional_results = 0;
    for (int i = 0; i < MK_MIN(results.count, MOST_RESULTS) && results.items[i]; i++) {
        values options = mk_lift_options(&results.items[i]);
        const value *given = NULL;
        for (int k = 0; k < options.count; k++) {
            if (mk_lift_is_nil(options.items[k])) continue;
            if (given || !is_element(options.items[k]))
                mk_lift_refuse(l, "each result must be one kind of element or nil, but result %d is %s", i + 1,
                               mk_lift_describe(l, results.items[i]));
            given = options.items[k];
        }
        if (given && !is_element(given)) return;
        if (!given || options.count > 1) {
            l->lifted->optional_results |= 1U << i;
            store_result(l, mk_lift_not(l, mk_lift_compare(l, MK_EQ, results.items[i], &mk_lift_nil, NULL)));
        }
        store_result(l, given ? given->node : mk_zero(l->b, &mk_bool));
    }
}

static void run_pass(lifter *l) {
    l->pass++;
    l->generation += l->must_forget;
    l->must_repeat = l->must_forget = l->has_used_ids = false;
    l->statements.count = l->first_declarations.count = l->result_arrays.count = 0;
    l->region = l->region_count = 1;
    l->shallowest_jump = INT_MAX;
    l->copies = 1;
    l->struct_copies = NULL;
    l->is_reachable = true;
    l->b->location = (mk_location){0};
    mk_error_clear(&l->refusal);

    const value *kernel = mk_lift_input(l, NULL, (mk_input){MK_STEP_KERNEL, .name = l->request->name});
    if (kernel && kernel->kind != VALUE_FUNCTION)
        kernel = mk_lift_abandon(l, "expected a function written in Lua, got %s", mk_lift_describe(l, kernel));
    lua_function *function = kernel ? mk_lift_function_of(l, kernel->input) : NULL;
    if (!function) return;
    l->b->location = (mk_location){function->file, function->line};
    int wanted = l->request->is_serial ? ALL_RESULTS : l->request->result != NULL;
    values results = mk_lift_call(l, kernel, (call){.arguments = describe_arguments(l, function), .wanted = wanted});
    if (l->request->is_serial) store_results(l, results);
    if (l->request->result) return_result(l, mk_lift_nth(results, 0));
    set_refusal_aside(l);
}

static bool lift(mk_lifted *lifted, const mk_lift_request *request, mk_types *types, mk_error *error) {
    mk_arena arena = {0};
    mk_builder b = {.types = types, .error = error};
    lifter l = {&b, {&arena, error}, request, lifted, .generation = 1};
    do run_pass(&l);
    while (l.must_repeat && !error->status);

    if (!error->status && l.refusal.status) {
        *error = l.refusal;
        l.refusal = (mk_error){0};
    }
    for (size_t i = 0; i < l.statements.count; i++) mk_append(&b, &l.first_declarations, l.statements.items[i]);
    if (!error->status) lifted->tree = mk_retain(mk_lift_kernel(&l, mk_take_block(&b, &l.first_declarations, 0)));

    mk_error_clear(&l.refusal);
    mk_free(l.statements.items);
    mk_free(l.first_declarations.items);
    mk_free(l.result_arrays.items);
    mk_free(l.outside.items);
    mk_map_free(&l.symbols);
    mk_map_free(&l.identities);
    mk_words_free(&l.sites);
    mk_words_free(&l.strings);
    mk_words_free(&l.inputs);
    mk_builder_release(&b);
    mk_arena_free(&arena);
    return !error->status;
}

/* With no space to go by, `f(mk.global_id())` gives as few ids as will do. */
bool mk_lift(mk_lifted *lifted, const mk_lift_request *request, mk_types *types, mk_error *error) {
    if (lift(lifted, request, types, error)) return true;
    if (request->rank || !lifted->follows_space) return false;
    for (mk_lift_request guess = *request; guess.rank < MOST_DIMENSIONS && error->status;) {
        mk_error other = {0};
        guess.rank = MK_MAX(guess.rank, 1) + 1;
        mk_lifted_free(lifted);
        if (lift(lifted, &guess, types, &other)) mk_error_clear(error);
        mk_error_clear(&other);
    }
    return !error->status;
}

void mk_lifted_free(mk_lifted *lifted) {
    mk_release(lifted->tree);
    mk_free(lifted->inputs.items);
    mk_free(lifted->parameters.items);
    mk_free(lifted->packed.items);
    mk_free(lifted->formulas.items);
    mk_arena_free(&lifted->arena);
    *lifted = (mk_lifted){0};
}
