#include "bind/lift_launch.h"

#include <string.h>
#include <xxhash.h>

#include "bind/kernel.h"
#include "bind/value.h"
#include "poly/function.h"

enum {
    MOST_SPECIALISATIONS = 64, /* of one function; the least recently used goes */
    FAMILIES_KEPT = 128,       /* at least this many outlive their kernels, and twice as many at most */
    MOST_ATTEMPTS = 3,
};

/* What a parameter keeps between launches. */
struct mk_binding {
    enum { BOUND_IN_PLACE, BOUND_ARRAY, BOUND_FLOAT32, BOUND_BOOL, BOUND_VALUE, BOUND_PACKED } kind;
    const mk_reading *reading;
    const mk_number *number;
    void *value;
    mk_gathered *numbers;
    mk_array table; /* those numbers on a device */
};

void mk_push_family(const mk_lift_source *source, const char *name, bool is_unchecked) {
    lua_State *L = source->L;
    mk_lifting *lifting = &source->state->lifting;
    XXH64_hash_t code = (XXH64_hash_t)mk_bytecode_hash(source, source->function);
    if (source->parallel) code = XXH3_64bits_withSeed(source->parallel, sizeof *source->parallel, code);
    lua_Integer key = (lua_Integer)XXH3_64bits_withSeed(name, strlen(name),
                                                        code + is_unchecked + 2 * (XXH64_hash_t)source->takes_elements);
    if (lifting->recent_count >= FAMILIES_KEPT) {
        lua_newtable(L);
        lua_rawgeti(L, LUA_REGISTRYINDEX, lifting->recent);
        lua_rawseti(L, LUA_REGISTRYINDEX, lifting->older);
        lua_rawseti(L, LUA_REGISTRYINDEX, lifting->recent);
        lifting->recent_count = 0;
    }
    int recent = lua_gettop(L) + 1;
    lua_rawgeti(L, LUA_REGISTRYINDEX, lifting->recent);
    if (lua_rawgeti(L, recent, key) == LUA_TNIL) {
        lua_rawgeti(L, LUA_REGISTRYINDEX, lifting->older);
        if (lua_rawgeti(L, -1, key) == LUA_TNIL) lua_newtable(L);
        lua_pushvalue(L, -1);
        lua_rawseti(L, recent, key);
        lifting->recent_count++;
    }
    lua_replace(L, recent);
    lua_settop(L, recent);
}

static void release_tables(mk_specialisation *s) {
    if (s->is_parallel) mk_parallel_forget(s->kernel);
    for (size_t i = 0; s->has_tables && i < s->lifted.parameters.count; i++) mk_array_close(&s->bindings[i].table);
}

void mk_release_tables(lua_State *L, int family) {
    for (lua_Integer i = 1; lua_rawgeti(L, family, i) != LUA_TNIL; i++) {
        release_tables(lua_touserdata(L, -1));
        lua_pop(L, 1);
    }
    lua_pop(L, 1);
}

static void release(mk_specialisation *s) {
    release_tables(s);
    if (s->kernel) s->kernel->destroy(s->kernel);
    mk_lifted_free(&s->lifted);
    *s = (mk_specialisation){.argument_count = -1};
}

static int collect(lua_State *L) {
    release(lua_touserdata(L, 1));
    return 0;
}

/* A number that keeps its type is passed from where it is read or computed. */
static void bind_parameter(mk_specialisation *s, size_t i, mk_error *error) {
    const mk_lifted_parameter *parameter = &s->lifted.parameters.items[i];
    const mk_type *type = parameter->type;
    struct mk_binding *binding = &s->bindings[i];
    mk_reading *reading = parameter->input ? &s->readings[parameter->input->index] : NULL;
    binding->reading = reading;
    if (reading && parameter->input->found.kind == MK_FOUND_ELEMENT) return;
    if (type->kind != MK_TYPE_VIEW) {
        s->arguments[i].value = binding->number = reading ? &reading->number : &s->formula_values[parameter->formula];
        if (type == &mk_int64 || type == &mk_float64) return;
        binding->kind = type == &mk_float32 ? BOUND_FLOAT32 : type == &mk_bool ? BOUND_BOOL : BOUND_VALUE;
        char *room = mk_arena_allocate(&s->lifted.arena, type->size + type->alignment, error);
        if (room) s->arguments[i].value = binding->value = room + (-(uintptr_t)room & (type->alignment - 1));
    } else if (reading && !parameter->input->rank) {
        binding->kind = BOUND_ARRAY;
    } else if ((binding->numbers = mk_arena_allocate(&s->lifted.arena, sizeof *binding->numbers, error))) {
        binding->numbers->type = type->element;
        if (reading)
            reading->gathered = binding->numbers;
        else
            binding->kind = BOUND_PACKED;
        s->arguments[i].array = &binding->table;
        s->has_tables = true;
    }
}

/* Everything that a launch needs, so that none allocates. */
static bool make_room(mk_specialisation *s, mk_error *error) {
    mk_arena *arena = &s->lifted.arena;
    size_t count = s->lifted.parameters.count;
    s->readings = mk_arena_allocate(arena, s->lifted.inputs.count * sizeof *s->readings, error);
    s->formula_values = mk_arena_allocate(arena, s->lifted.formulas.count * sizeof *s->formula_values, error);
    s->arguments = mk_arena_allocate(arena, count * sizeof *s->arguments, error);
    s->bindings = mk_arena_allocate(arena, count * sizeof *s->bindings, error);
    for (size_t i = 0; i < count && !error->status; i++) bind_parameter(s, i, error);
    return !error->status;
}

/* The list's item at `position` is on top of the stack, and stays there. */
static void move_to_front(lua_State *L, int family, lua_Integer position) {
    for (; position > 1; position--) {
        lua_rawgeti(L, family, position - 1);
        lua_rawseti(L, family, position);
    }
    lua_pushvalue(L, -1);
    lua_rawseti(L, family, 1);
}

static mk_kernel *kernel_of(const mk_lift_source *source, const mk_lifted *lifted, mk_error *error) {
    mk_context *context = source->state->context;
    if (!source->parallel) return mk_generated_kernel(context, lifted->tree, error);
    return mk_parallel_function(context, lifted->tree, lifted->tree->count - 1 - lifted->parameters.count,
                                source->parallel, error);
}

static void lift_another(const mk_lift_request *request, int family) {
    mk_lift_source *source = request->data;
    lua_State *L = source->L;
    mk_state *state = source->state;
    mk_specialisation *s = mk_new_object(L, state, MK_CLASS_SPECIALISATION, sizeof *s, 0);
    lua_newtable(L);
    source->anchors = lua_gettop(L);
    mk_error error = {0}; /* not the state's: a metamethod may call moonkern meanwhile */
    if (!mk_lift(&s->lifted, request, &state->context->types, &error) || !make_room(s, &error) ||
        (!request->result && !(s->kernel = kernel_of(source, &s->lifted, &error)))) {
        release(s);
        state->error = error;
        mk_error_prefix(&state->error, request->result ? "%s: " : "kernel '%s': ", request->name);
        mk_raise(L);
    }
    s->argument_count = request->argument_count;
    s->space_rank = request->rank;
    s->is_parallel = source->parallel;
    lua_pop(L, 1);
    lua_Integer count = (lua_Integer)lua_rawlen(L, family);
    move_to_front(L, family, MK_MIN(count + 1, MOST_SPECIALISATIONS));
    lua_pop(L, 1);
}

mk_specialisation *mk_specialise(const mk_lift_request *request, int family, const mk_specialisation *unfit) {
    lua_State *L = ((const mk_lift_source *)request->data)->L;
    int top = lua_gettop(L);
    for (int attempt = 1;; attempt++, unfit = NULL) {
        for (lua_Integer i = 1; lua_rawgeti(L, family, i) != LUA_TNIL; i++, lua_settop(L, top)) {
            mk_specialisation *s = lua_touserdata(L, -1);
            if (s == unfit || !mk_specialisation_fits(s, request->data, top + 1, request->rank)) continue;
            if (i == 1) return s;
            lua_pushvalue(L, top + 1);
            move_to_front(L, family, i);
            lua_pop(L, 1);
            return s;
        }
        lua_settop(L, top);
        if (attempt == MOST_ATTEMPTS)
            mk_raise_format(L, "kernel '%s': a value that it reads from outside is different each time", request->name);
        lift_another(request, family);
    }
}

static void compute_formulas(mk_specialisation *s) {
    for (size_t i = 0; i < s->lifted.formulas.count; i++) {
        const mk_formula *formula = &s->lifted.formulas.items[i];
        const mk_reading *reading = formula->input ? &s->readings[formula->input->index] : NULL;
        if (!reading)
            s->formula_values[i] = mk_formula_value(formula, s->formula_values);
        else if (formula->op == MK_EXTENT)
            s->formula_values[i].integer = reading->array->shape[formula->constant.integer];
        else
            s->formula_values[i] = reading->number;
    }
}

static void pack_numbers(const mk_specialisation *s, mk_gathered *into) {
    const mk_lifted *lifted = &s->lifted;
    into->shape[0] = (int64_t)(into->count = lifted->packed.count);
    for (size_t i = 0; i < into->count; i++) {
        const mk_lifted_parameter *packed = &lifted->packed.items[i];
        mk_number number = s->readings[packed->input->index].number;
        if (packed->type == &mk_float32) {
            uint32_t bits;
            memcpy(&bits, &(float){(float)number.real}, sizeof bits);
            number.integer = bits;
        }
        into->has_changed |= into->items[i].integer != number.integer;
        into->items[i] = number;
    }
}

bool mk_fill_numbers(const mk_lift_source *source, mk_specialisation *s) {
    mk_error *error = &source->state->error;
    const mk_lifted_parameter *parameters = s->lifted.parameters.items;
    compute_formulas(s);
    for (size_t i = 0, count = s->lifted.parameters.count; i < count; i++) {
        const struct mk_binding *binding = &s->bindings[i];
        if (binding->kind == BOUND_IN_PLACE) continue;
        if (binding->kind == BOUND_ARRAY) {
            if (source->ignores_arrays && source->takes_elements) continue;
            s->arguments[i].array = binding->reading->array;
            if (!s->arguments[i].array->storage)
                return mk_fail(error, "the array '%s' is closed", parameters[i].input->name);
        } else if (binding->kind == BOUND_FLOAT32) {
            *(float *)binding->value = (float)binding->number->real;
        } else if (binding->kind == BOUND_BOOL) {
            *(bool *)binding->value = binding->number->real != 0;
        } else if (binding->kind == BOUND_PACKED) {
            pack_numbers(s, binding->numbers);
        } else if (!mk_value_from_lua(source->L, source->state, binding->reading->index, parameters[i].type,
                                      binding->value)) {
            return mk_error_prefix(error, "'%s': ", parameters[i].input->name);
        }
    }
    return true;
}

static mk_queue *queue_of_arrays(mk_state *state, const mk_specialisation *s) {
    for (size_t i = 0; i < s->lifted.parameters.count; i++)
        if (s->bindings[i].kind == BOUND_ARRAY) return s->arguments[i].array->storage->queue;
    return mk_context_default_queue(state->context, &state->error);
}

/* Changed numbers get a new storage, so launches that are still queued keep theirs. */
static bool upload_tables(mk_state *state, mk_specialisation *s, mk_queue *queue) {
    mk_error *error = &state->error;
    if (!queue) return false;
    for (size_t i = 0; i < s->lifted.parameters.count; i++) {
        mk_gathered *numbers = s->bindings[i].numbers;
        mk_array *table = &s->bindings[i].table;
        if (!numbers || (table->storage && table->storage->queue == queue && !numbers->has_changed)) continue;
        mk_array_close(table);
        int rank = (int)s->lifted.parameters.items[i].type->length;
        numbers->has_changed = true;
        mk_capture *capture = mk_swap_capture(state->context, NULL); /* other launches will rely on it too */
        bool ok = mk_array_new(table, queue, numbers->type, rank, numbers->shape, error) &&
                  mk_storage_write(table->storage, 0, numbers->count * numbers->type->size, numbers->items, error);
        mk_swap_capture(state->context, capture);
        if (!ok) return false;
        numbers->has_changed = false;
    }
    return true;
}

const mk_gathered *mk_table_of(const mk_specialisation *s, size_t parameter) {
    return s->bindings[parameter].numbers;
}

void mk_check_space_rank(lua_State *L, const char *kernel, int rank, const mk_space *space) {
    if (rank && rank != space->rank)
        mk_raise_format(L, "kernel '%s': it asks about %d dimension%s, but the space has %d", kernel, rank,
                        rank == 1 ? "" : "s", space->rank);
}

bool mk_fill_specialisation(const mk_lift_source *source, mk_specialisation *s, mk_queue *queue) {
    return mk_fill_numbers(source, s) &&
           (!s->has_tables || upload_tables(source->state, s, queue ? queue : queue_of_arrays(source->state, s)));
}

bool mk_launch_specialisation(const mk_lift_source *source, mk_specialisation *s, const mk_space *space, bool learns) {
    if (!mk_fill_specialisation(source, s, NULL))
        return mk_error_prefix(&source->state->error, "kernel '%s': ", s->kernel->name);
    return (learns ? mk_launch_and_learn : mk_launch_kernel)(source->state, s->kernel, space, s->arguments);
}

void mk_open_specialisations(lua_State *L) {
    static const luaL_Reg metamethods[] = {{"__gc", collect}, {NULL, NULL}};
    mk_lifting *lifting = &((mk_state *)lua_touserdata(L, 1))->lifting;
    mk_define_class(L, MK_CLASS_SPECIALISATION, "moonkern.specialisation", metamethods, NULL);
    lua_newtable(L);
    lifting->recent = luaL_ref(L, LUA_REGISTRYINDEX);
    lua_newtable(L);
    lifting->older = luaL_ref(L, LUA_REGISTRYINDEX);
}
