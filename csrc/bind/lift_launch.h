/* A Lua function's specialisations: one for each description of its inputs. They belong to its bytecode and not to one
 * closure, so a function that is made again and again is lifted and compiled once. */
#ifndef MK_BIND_LIFT_LAUNCH_H
#define MK_BIND_LIFT_LAUNCH_H

#include "bind/lift_input.h"
#include "runtime/kernel.h"

/* A userdata, which the stack keeps alive while it is in use. */
typedef struct {
    mk_lifted lifted;
    int argument_count, space_rank; /* of the request */
    unsigned uses;
    mk_kernel *kernel;
    mk_reading *readings;        /* for each input */
    struct mk_binding *bindings; /* for each parameter */
    mk_argument *arguments;
    bool has_tables, is_parallel;
    mk_number *formula_values;
} mk_specialisation;

/* Pushes the list of specialisations that all functions with this bytecode and these options share. */
void mk_push_family(const mk_lift_source *source, const char *name, bool is_unchecked);
/* Reads its inputs, as mk_read_inputs does. `rank` is the space's, or 0. */
static inline bool mk_specialisation_fits(mk_specialisation *s, const mk_lift_source *source, int top, int rank) {
    if (s->argument_count != source->argument_count || (s->lifted.follows_space && s->space_rank != rank)) return false;
    /* A metamethod that launches the same kernel would leave its own values among the readings. */
    unsigned use = ++s->uses;
    return mk_read_inputs(source, top, &s->lifted, s->readings) && s->uses == use;
}
/* Pushes the one that fits, lifting it if none does, and then its inputs' values. `request->data` is a source, and
 * `unfit` is NULL or one that has just been tried. */
mk_specialisation *mk_specialise(const mk_lift_request *request, int family, const mk_specialisation *unfit);
/* Sets the `arguments` of one that has just been found to fit, but for elements. Its tables go to the queue, or if that
 * is NULL to where its arrays are. */
bool mk_fill_specialisation(const mk_lift_source *source, mk_specialisation *chosen, mk_queue *queue);
/* The same, but its tables stay on the host, where the second finds them; it gives NULL for any other parameter. */
bool mk_fill_numbers(const mk_lift_source *source, mk_specialisation *chosen);
const mk_gathered *mk_table_of(const mk_specialisation *s, size_t parameter);
/* Raises unless the space has the rank that the kernel asks about, if it does. */
void mk_check_space_rank(lua_State *L, const char *kernel, int rank, const mk_space *space);
/* Launches one that has just been found to fit. Fails as mk_launch_kernel does. */
bool mk_launch_specialisation(const mk_lift_source *source, mk_specialisation *chosen, const mk_space *space,
                              bool learns);
/* Lets go of the device memory that a family holds. */
void mk_release_tables(lua_State *L, int family);

/* lift.c. The first specialises the kernel object at `index` for the arguments from index 3 to `last`. */
mk_specialisation *mk_specialise_kernel(lua_State *L, mk_state *state, int index, int last, const mk_space *space,
                                        mk_lift_source *source);
const char *mk_lua_kernel_name(lua_State *L, mk_state *state, int index);
enum { MK_LONGEST_NAME = 63 };
void mk_name_luassert(lua_State *L, const mk_state *state);
/* The `name` of a table of options or nil, or else one from where the function is, if its index is not 0. */
void mk_name_function(lua_State *L, int function, int options, char name[static MK_LONGEST_NAME + 1]);

void mk_open_specialisations(lua_State *L);

#endif
