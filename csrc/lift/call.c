/* Calls. A Lua function is translated in place, for the very values that it is given, so that it can take and return
 * rows, tables and other functions. A return that is sure to be reached hands its values over as they are; several
 * returns meet in storage. */
#include "lift/lifter.h"

enum { DEEPEST_CALL = 64 };

static bool is_function(const value *v) {
    return v && (v->kind == VALUE_FUNCTION || v->kind == VALUE_CLOSURE || v->kind == VALUE_BUILTIN);
}

static bool same_function(const value *a, const value *b) {
    if (!is_function(a) || !is_function(b) || a->kind != b->kind) return !is_function(a) && !is_function(b);
    if (a->kind == VALUE_CLOSURE) return a->site == b->site;
    if (a->kind == VALUE_BUILTIN) return a->builtin == b->builtin;
    return a->input == b->input;
}

/* A higher-order function may be entered again with other functions, as in `twice(function() twice(g) end)`. */
static bool is_recursive(const lifter *l, const value *callee, values arguments) {
    int depth = 0;
    for (const frame *active = l->frame; active; active = active->caller, depth++) {
        bool is_same = same_function(active->callee, callee);
        for (int i = 0; is_same && i < arguments.count; i++)
            is_same = same_function(mk_lift_nth(active->arguments, i), arguments.items[i]);
        if (is_same) return true;
    }
    return depth == DEEPEST_CALL;
}

static site *result_site(lifter *l, int index) {
    return mk_lift_site(l, l->frame->site, l->frame->function, index);
}

static const char *result_name(const frame *f) {
    return f->callee->input && *f->callee->input->name ? f->callee->input->name : "result";
}

void mk_lift_return(lifter *l, values results) {
    frame *f = l->frame;
    if (!l->is_reachable) return;
    for (; f->wanted != ALL_RESULTS && results.count > f->wanted; results.count--)
        mk_lift_discard(l, results.items[results.count - 1]);
    if (l->region == f->exit.region) {
        f->results = results;
    } else {
        l->must_repeat |= f->merges_results && results.count > f->site->result_count;
        f->site->result_count = MK_MAX(f->site->result_count, results.count);
        for (int i = 0; i < f->site->result_count; i++) {
            const value *result = mk_lift_nth(results, i);
            if (result && result->kind == VALUE_PLACE) result = mk_lift_hold(l, result, NULL);
            f->has_shared_results |= mk_lift_freeze(l, result, f->first_table);
            mk_lift_merge(l, result_site(l, i), result, result_name(f), 0, false);
        }
        f->merges_results = true;
        f->has_failed_results |= results.count < 0;
    }
    mk_lift_jump(l, &f->exit);
}

static values merged_results(lifter *l) {
    const frame *f = l->frame;
    int count = f->site->result_count;
    const value **results = mk_lift_allocate(l, (size_t)count, sizeof *results);
    for (int i = 0; results && i < count; i++) {
        site *at = result_site(l, i);
        if (!at) return FAILED_VALUES;
        bool is_shared = f->has_shared_results || l->aliases != f->aliases;
        results[i] = is_shared ? at->storage : mk_lift_thaw(l, at->storage, at);
    }
    return results && !f->has_failed_results ? (values){results, count} : FAILED_VALUES;
}

static void bind_parameters(lifter *l, values arguments) {
    frame *f = l->frame;
    int named = f->function->parameter_count, extra = MK_MAX(arguments.count - named, 0);
    for (int i = 0; i < named; i++) mk_lift_define(l, f->function->parameters[i], mk_lift_nth(arguments, i));
    const value **varargs = mk_lift_allocate(l, (size_t)extra, sizeof *varargs);
    for (int i = 0; varargs && i < extra; i++) varargs[i] = mk_lift_hold(l, arguments.items[named + i], NULL);
    f->varargs = varargs ? (values){varargs, extra} : FAILED_VALUES;
}

/* One expression may call a metamethod several times. */
static site *new_site(lifter *l, const void *syntax, const void *function) {
    site *at = mk_lift_site(l, l->context, syntax, (int64_t)(intptr_t)function);
    while (at && at->last_pass == l->pass) at = mk_lift_site(l, at, NULL, 0);
    if (at) at->last_pass = l->pass;
    return at;
}

static values inline_function(lifter *l, const value *callee, call c) {
    if (is_recursive(l, callee, c.arguments)) {
        mk_lift_refuse(l, "a kernel cannot use recursion: write a loop, with mk.private for a stack");
        return FAILED_VALUES;
    }
    if (l->frame) mk_lift_locate(l, l->b->location.line);
    bool is_closure = callee->kind == VALUE_CLOSURE;
    lua_function *function = is_closure ? callee->site->function : mk_lift_function_of(l, callee->input);
    if (!function || l->b->error->status) return FAILED_VALUES;
    if (!mk_lua_recover(&l->pool, function)) {
        l->is_abandoned = true;
        return FAILED_VALUES;
    }
    site *outer = l->context;
    const void *identity = is_closure ? (const void *)callee->site : callee->input;
    frame f = {callee,
               c.arguments,
               function,
               new_site(l, c.syntax, identity),
               mk_lift_allocate(l, (size_t)function->variable_count, sizeof *f.cells),
               .wanted = c.wanted,
               .first_table = l->table_count + 1,
               .aliases = l->aliases,
               .results = FAILED_VALUES,
               .called_from = l->frame ? l->b->location : (mk_location){0},
               .caller = l->frame};
    if (!f.site || !f.cells) return FAILED_VALUES;
    mk_location location = l->b->location;
    l->frame = &f;
    l->context = f.site;
    bind_parameters(l, c.arguments);
    scope entered = mk_lift_open_label(l, &f.exit, "returned");
    if (!f.caller && !l->request->result && !l->request->is_serial) f.exit.op = MK_RETURN;
    mk_lift_block(l, function->body);
    mk_lift_close_label(l, &f.exit, entered);
    values results = f.merges_results ? merged_results(l) : f.results;
    l->frame = f.caller;
    l->context = outer;
    l->b->location = location;
    return results;
}

static values call_builtin(lifter *l, call c) {
    const builtin *called = c.builtin;
    for (int i = 0; i < c.arguments.count; i++)
        if (!c.arguments.items[i]) return FAILED_VALUES;
    int count = c.arguments.count;
    if (count >= called->fewest && count <= called->most) return called->translate(l, &c);
    int bound = count < called->fewest ? called->fewest : called->most;
    mk_lift_refuse(l, "%s takes %s%d argument%s, got %d", called->name,
                   called->fewest == called->most ? ""
                   : count < bound                ? "at least "
                                                  : "at most ",
                   bound, bound == 1 ? "" : "s", count);
    return FAILED_VALUES;
}

const value *mk_lift_metamethod(lifter *l, const value *v, const char *event) {
    const value *metatable = v->kind == VALUE_TABLE     ? v->table->metatable
                             : v->kind == VALUE_OUTSIDE ? mk_lift_input(l, v, (mk_input){.step = MK_STEP_METATABLE})
                                                        : &mk_lift_nil;
    return !metatable || mk_lift_is_nil(metatable) ? metatable : mk_lift_field(l, metatable, event);
}

static values call_table(lifter *l, const value *callee, const value *handler, call c) {
    const value **arguments = mk_lift_allocate(l, (size_t)c.arguments.count + 1, sizeof *arguments);
    if (!arguments) return FAILED_VALUES;
    for (int i = 0; i <= c.arguments.count; i++) arguments[i] = i ? c.arguments.items[i - 1] : callee;
    c.arguments = (values){arguments, c.arguments.count + 1};
    return mk_lift_call(l, handler, c);
}

static values call_option(lifter *l, const value *callee, const void *data) {
    call c = *(const call *)data;
    if (callee->kind == VALUE_BUILTIN) {
        c.builtin = callee->builtin;
        return call_builtin(l, c);
    }
    if (callee->kind == VALUE_CLOSURE && callee->site->last_pass != l->pass) {
        l->is_reachable = false; /* the variable gets this option only further on */
        return FAILED_VALUES;
    }
    if (is_function(callee)) return inline_function(l, callee, c);
    const value *handler = mk_lift_metamethod(l, callee, "__call");
    if (is_function(handler)) return call_table(l, callee, handler, c);
    if (callee->kind == VALUE_OTHER && callee->input->found.kind == MK_FOUND_BUILTIN)
        mk_lift_refuse(l, "a kernel cannot call %s: %s", callee->input->found.text,
                       mk_lift_advice(callee->input->found.text));
    else if (callee->kind == VALUE_OTHER)
        mk_lift_refuse(l, "a kernel cannot call %s: call it before the launch, and pass the result",
                       mk_lift_describe(l, callee));
    else if (handler)
        mk_lift_refuse(l, "attempt to call %s", mk_lift_describe(l, callee));
    return FAILED_VALUES;
}

static bool may_be_called(const value *v) {
    return is_function(v) || mk_lift_is_table(v) || v->kind == VALUE_OTHER;
}

values mk_lift_call(lifter *l, const value *callee, call c) {
    callee = mk_lift_narrow(l, callee, may_be_called, "call");
    if (!callee || c.arguments.count < 0 || !l->is_reachable) return FAILED_VALUES;
    return mk_lift_distribute(l, mk_lift_options(&callee), call_option, &c);
}
