/* kernel:launch(space, ...): the space and the arguments, from Lua values to what the runtime takes. */
#include <string.h>

#include "bind/array.h"
#include "bind/kernel.h"
#include "bind/limits.h"
#include "bind/record.h"
#include "bind/value.h"
#include "runtime/learn.h"

#define LARGEST_SPACE ((int64_t)1 << 60)

static int64_t check_size(lua_State *L, int index, const char *kernel, const char *what) {
    int is_integer = 0;
    lua_Integer size = lua_type(L, index) == LUA_TNUMBER ? lua_tointegerx(L, index, &is_integer) : 0;
    if (!is_integer || size < 0 || size > LARGEST_SPACE)
        mk_raise_format(L, "kernel '%s': %s must be a whole number from 0 to 2^60, got %s", kernel, what,
                        mk_describe(L, index));
    return size;
}

/* A number, or a list of 1 to 3. Returns how many. */
static int check_sizes(lua_State *L, int index, const char *kernel, const char *what, bool is_reversed,
                       int64_t *sizes) {
    if (!lua_istable(L, index)) {
        *sizes = check_size(L, index, kernel, what);
        return 1;
    }
    lua_Unsigned count = lua_rawlen(L, index);
    if (count < 1 || count > 3)
        mk_raise_format(L, "kernel '%s': %s must have 1 to 3 dimensions, got %llu", kernel, what,
                        (unsigned long long)count);
    for (int i = 0; i < (int)count; i++) {
        lua_rawgeti(L, index, i + 1);
        sizes[is_reversed ? (int)count - 1 - i : i] = check_size(L, -1, kernel, what);
        lua_pop(L, 1);
    }
    return (int)count;
}

static size_t position_in(const char *const *keys, const char *key) {
    size_t which = 0;
    while (keys[which] && (*key != *keys[which] || strcmp(key, keys[which]) != 0)) which++;
    return which;
}

static const char *const space_keys[] = {"global_size", "local_size", "offset", "round", "learn", NULL};

MK_COLD static void refuse_key(lua_State *L, int index, const char *kernel, const char *const *more_keys) {
    const char *keys[32] = {0};
    memcpy((void *)keys, (const void *)space_keys, sizeof space_keys);
    for (size_t i = 0; more_keys && more_keys[i]; i++) keys[MK_COUNT(space_keys) - 1 + i] = more_keys[i];
    mk_check_options(L, index, lua_pushfstring(L, "kernel '%s': the space", kernel), keys);
}

static bool check_named_space(lua_State *L, int index, const char *kernel, bool is_reversed,
                              const char *const *more_keys, mk_space *space) {
    const char *const *keys = space_keys;
    bool learns = false, *const flags[] = {&space->round, &learns};
    int64_t *const lists[] = {space->global_size, space->local_size, space->offset};
    int ranks[3] = {0};
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
        const char *key = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : "";
        size_t which = position_in(keys, key);
        if (!keys[which] && more_keys && more_keys[position_in(more_keys, key)]) continue;
        if (which < MK_COUNT(lists))
            ranks[which] = check_sizes(L, lua_gettop(L), kernel, key, is_reversed, lists[which]);
        else if (!keys[which])
            refuse_key(L, index, kernel, more_keys);
        else if (lua_isboolean(L, -1))
            *flags[which - MK_COUNT(lists)] = lua_toboolean(L, -1);
        else
            mk_raise_format(L, "kernel '%s': %s must be true or false, got %s", kernel, key, mk_describe(L, -1));
    }
    if (!(space->rank = ranks[0])) mk_raise_format(L, "kernel '%s': the space has no global_size", kernel);
    for (size_t i = 1; i < 3; i++)
        if (ranks[i] && ranks[i] != ranks[0] && (ranks[i] > 1 || lists[i][0]))
            mk_raise_format(L, "kernel '%s': global_size has %d dimensions, but %s has %d", kernel, ranks[0], keys[i],
                            ranks[i]);
    return learns;
}

/* `{64, 64, local_size = 8}` must not lose its option in silence. */
static bool is_plain_list(lua_State *L, int index) {
    lua_Unsigned count = lua_rawlen(L, index);
    if (!count) return false;
    lua_pushinteger(L, (lua_Integer)count);
    if (!lua_next(L, index)) return true;
    bool is_list = lua_isinteger(L, -2);
    lua_pop(L, 2);
    return is_list;
}

bool mk_check_space_with(lua_State *L, int index, const char *kernel, bool is_reversed, const char *const *more_keys,
                         mk_space *space) {
    bool learns = false;
    if (lua_isinteger(L, index)) {
        *space = (mk_space){1, {lua_tointeger(L, index), 1, 1}, {0, 1, 1}, {0}, false};
        if (space->global_size[0] >= 0 && space->global_size[0] <= LARGEST_SPACE) return false;
    }
    *space = (mk_space){.global_size = {1, 1, 1}};
    if (lua_istable(L, index) && !is_plain_list(L, index))
        learns = check_named_space(L, index, kernel, is_reversed, more_keys, space);
    else
        space->rank = check_sizes(L, index, kernel, "the global size", is_reversed, space->global_size);
    for (int i = space->rank; i < 3; i++) space->local_size[i] = 1;
    mk_wide items = space->global_size[0];
    for (int i = 1; i < space->rank && !mk_space_is_empty(space); i++)
        if ((items *= space->global_size[i]) > LARGEST_SPACE)
            mk_raise_format(L, "kernel '%s': a launch may have 2^60 work-items at most", kernel);
    return learns;
}

static mk_queue *find_queue(mk_state *state, const mk_kernel *kernel, const mk_argument *arguments) {
    mk_queue *queue = NULL;
    for (size_t i = 0, first = 0; i < kernel->parameter_count; i++) {
        if (!mk_takes_array(&kernel->parameters[i])) continue;
        if (!arguments[i].array->storage) { /* by a finaliser, while a later one was computed */
            mk_fail(&state->error, "'%s' is closed", kernel->parameters[i].name);
            return NULL;
        }
        if (arguments[i].array->storage->queue == queue) continue;
        if (queue) {
            mk_fail(&state->error, "'%s' is on %s but '%s' is on %s: move one with :to(device)",
                    kernel->parameters[first].name, queue->device->selector, kernel->parameters[i].name,
                    arguments[i].array->storage->queue->device->selector);
            return NULL;
        }
        queue = arguments[first = i].array->storage->queue;
    }
    return queue ? queue : mk_context_default_queue(state->context, &state->error);
}

bool mk_launch_and_learn(mk_state *state, mk_kernel *kernel, const mk_space *space, const mk_argument *arguments) {
    mk_queue *queue = find_queue(state, kernel, arguments);
    kernel->last.queue = NULL;
    return (queue && mk_launch_learning(kernel, queue, space, arguments, NULL, &state->error)) ||
           mk_error_prefix(&state->error, "kernel '%s': ", kernel->name);
}

bool mk_launch_kernel(mk_state *state, mk_kernel *kernel, const mk_space *space, const mk_argument *arguments) {
    /* No array changes or takes another's address without that being counted. */
    uintptr_t difference = kernel->last.changed_arrays ^ state->context->changed_arrays;
    for (size_t i = 0; i < kernel->parameter_count; i++) {
        difference |= kernel->parameters[i].last_argument ^ arguments[i].bits;
        kernel->parameters[i].last_argument = arguments[i].bits;
    }
    kernel->last.changed_arrays = state->context->changed_arrays;
    kernel->is_repeat =
        !difference && kernel->last.queue && kernel->last.default_queue == state->context->default_queue;
    mk_queue *queue = kernel->is_repeat ? kernel->last.queue : find_queue(state, kernel, arguments);
    bool is_launched = queue && kernel->launch(kernel, queue, space, arguments, &state->error);
    kernel->last.queue = is_launched && !mk_space_is_empty(space) ? queue : NULL;
    kernel->last.default_queue = state->context->default_queue;
    return is_launched || mk_error_prefix(&state->error, "kernel '%s': ", kernel->name);
}

int mk_new_local_memory(lua_State *L) {
    mk_state *state = mk_state_of(L);
    const mk_type *type = mk_check_type(L, state, 1, NULL);
    int is_integer = 0;
    lua_Integer count = lua_type(L, 2) == LUA_TNUMBER ? lua_tointegerx(L, 2, &is_integer) : 0;
    if (!mk_is_element(type)) return mk_raise_format(L, "mk.local_memory cannot hold a %s", type->name);
    if (!is_integer || count < 0)
        return mk_raise_format(L, "mk.local_memory takes a number of elements, got %s", mk_describe(L, 2));
    if ((size_t)count > SIZE_MAX / 4096 / type->size)
        return mk_raise_format(L, "no device has local memory for %lld elements", (long long)count);
    *(mk_local_memory *)mk_new_object(L, state, MK_CLASS_LOCAL_MEMORY, sizeof(mk_local_memory), 0) =
        (mk_local_memory){type, (size_t)count * type->size};
    return 1;
}

/* Raw source may take a void pointer. */
static bool holds(const mk_type *element, const mk_type *given) {
    return given == element || element == &mk_void;
}

static bool read_local_memory(lua_State *L, mk_state *state, int index, const mk_type *element, mk_argument *argument) {
    const mk_local_memory *memory = mk_test_object(L, state, index, MK_CLASS_LOCAL_MEMORY);
    if (!memory)
        return mk_fail(&state->error, "expected mk.local_memory(\"%s\", n), got %s", element->name,
                       mk_describe(L, index));
    argument->local_bytes = memory->bytes;
    return holds(element, memory->type) ||
           mk_fail(&state->error, "expected local memory of %s, got %s", element->name, memory->type->name);
}

static bool read_array(lua_State *L, mk_state *state, int index, const mk_type *type, mk_argument *argument) {
    const mk_array *array = argument->array = mk_test_array(L, state, index);
    mk_error *error = &state->error;
    if (!array) return mk_fail(error, "expected an array of %s, got %s", type->element->name, mk_describe(L, index));
    if (!array->storage) return mk_fail(error, "the array is closed");
    mk_remember_object(state, array, MK_CLASS_ARRAY);
    if (!holds(type->element, array->type))
        return mk_fail(error, "expected an array of %s, got one of %s", type->element->name, array->type->name);
    if (type->kind == MK_TYPE_VIEW)
        return (size_t)array->rank == type->length ||
               mk_fail(error, "expected an array of %zu dimensions, got one of %d", type->length, array->rank);
    return mk_array_is_contiguous(array) ||
           mk_fail(error, "a pointer takes a contiguous array, and this view is strided: pass its :copy()");
}

static bool make_room(mk_kernel_object *object, mk_error *error) {
    const mk_kernel *kernel = object->kernel;
    size_t bytes = kernel->parameter_count * sizeof(mk_argument);
    for (size_t i = 0; i < kernel->parameter_count; i++)
        bytes += kernel->parameters[i].type->size + kernel->parameters[i].type->alignment;
    mk_argument *arguments = object->room = mk_allocate(bytes, error);
    if (!arguments) return false;
    char *next = (char *)(arguments + kernel->parameter_count);
    for (size_t i = 0; i < kernel->parameter_count; i++) {
        const mk_type *type = kernel->parameters[i].type;
        next += -(uintptr_t)next & (type->alignment - 1);
        arguments[i].value = next;
        next += type->size;
    }
    return true;
}

static bool read_arguments(lua_State *L, mk_state *state, const mk_kernel *kernel, mk_argument *arguments) {
    bool are_still_open = kernel->last.queue && kernel->last.changed_arrays == state->context->changed_arrays;
    for (size_t i = 0; i < kernel->parameter_count; i++) {
        const mk_type *type = kernel->parameters[i].type;
        int index = (int)i + 3;
        if (are_still_open && mk_takes_array(&kernel->parameters[i]) &&
            (uintptr_t)(arguments[i].array = lua_touserdata(L, index)) == kernel->parameters[i].last_argument)
            continue;
        bool fine = !mk_is_reference(type) ? mk_value_from_lua(L, state, index, type, (void *)arguments[i].value)
                    : type->qualifiers.space == MK_SPACE_LOCAL
                        ? read_local_memory(L, state, index, type->element, &arguments[i])
                        : read_array(L, state, index, type, &arguments[i]);
        if (!fine)
            return mk_error_prefix(&state->error, "kernel '%s': parameter '%s': ", kernel->name,
                                   kernel->parameters[i].name);
    }
    return true;
}

static int refuse_count(lua_State *L, mk_state *state, const mk_kernel *kernel, int count) {
    for (size_t i = 0; i < kernel->parameter_count; i++)
        mk_text_format(&state->text, "%s%s", i ? ", " : "", kernel->parameters[i].name);
    return mk_raise_format(L, "kernel '%s': expected %zu argument%s after the space (%s), got %d", kernel->name,
                           kernel->parameter_count, kernel->parameter_count == 1 ? "" : "s",
                           mk_text_string(&state->text), count);
}

bool mk_read_launch(lua_State *L, mk_state *state, mk_kernel_object *object, int last, const char *const *more_keys,
                    mk_space *space) {
    const mk_kernel *kernel = object->kernel;
    if (!kernel) return mk_raise_format(L, "the kernel is closed");
    if (state->forbidden && object->tree && !object->is_allowed) {
        mk_check_tree_allowed(L, state, object->tree);
        object->is_allowed = true;
    }
    mk_remember_object(state, object, MK_CLASS_KERNEL);
    bool learns = mk_check_space_with(L, 2, kernel->name, false, more_keys, space);
    if ((size_t)last != kernel->parameter_count + 2) refuse_count(L, state, kernel, last - 2);
    if ((!object->room && !make_room(object, &state->error)) || !read_arguments(L, state, kernel, object->room))
        mk_raise(L);
    return learns;
}

int mk_kernel_launch(lua_State *L) {
    mk_state *state = mk_state_of(L);
    mk_kernel_object *object = mk_check_object(L, state, 1, MK_CLASS_KERNEL);
    if (mk_is_recording(state) && mk_has_changing_argument(L, state, 3, true)) {
        mk_record_call(L, state, 3);
        return 0;
    }
    for (bool is_retry = false;; is_retry = true) {
        mk_space space;
        bool learns = mk_read_launch(L, state, object, lua_gettop(L), NULL, &space);
        if ((learns ? mk_launch_and_learn : mk_launch_kernel)(state, object->kernel, &space, object->room)) return 0;
        if (is_retry || !mk_collect_for_retry(L, state)) return mk_raise(L);
    }
}
