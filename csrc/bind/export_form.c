/* A kernel's form (export/form.h) as a Lua table: `moonkern.export.form` in meta/export.lua. */
#include "bind/export.h"
#include "bind/kernel.h"
#include "bind/node.h"
#include "export/form.h"

static void append(lua_State *L) {
    lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
}

static void push_slot(lua_State *L, const mk_slot *slot) {
    static const char *const kinds[] = {[MK_SLOT_VALUE] = "value",
                                        [MK_SLOT_BUFFER] = "buffer",
                                        [MK_SLOT_OFFSET] = "offset",
                                        [MK_SLOT_EXTENT] = "extent",
                                        [MK_SLOT_STRIDE] = "stride",
                                        [MK_SLOT_REACH] = "reach",
                                        [MK_SLOT_LOCAL] = "local_memory",
                                        [MK_SLOT_LOCAL_OFFSET] = "local_offset",
                                        [MK_SLOT_GLOBAL_SIZE] = "global_size",
                                        [MK_SLOT_LOCAL_SIZE] = "local_size",
                                        [MK_SLOT_NUM_GROUPS] = "num_groups",
                                        [MK_SLOT_ORIGIN] = "origin",
                                        [MK_SLOT_FIRST_GROUP] = "first_group",
                                        [MK_SLOT_FAULT_RECORD] = "fault_record",
                                        [MK_SLOT_FAULT_TICKET] = "ticket"};
    lua_newtable(L);
    mk_set_string(L, "kind", kinds[slot->kind]);
    mk_set_integer(L, "argument", (uint64_t)slot->argument + 1);
    mk_set_integer(L, "dimension", (uint64_t)slot->dimension);
}

static void push_site(lua_State *L, const mk_site *site) {
    lua_newtable(L);
    mk_set_boolean(L, "is_subscript", site->kind == MK_SITE_SUBSCRIPT);
    mk_set_string(L, "subject", site->subject);
    mk_set_string(L, "file", site->location.file);
    mk_set_integer(L, "line", (uint64_t)site->location.line);
    mk_set_integer(L, "origin", (uint64_t)site->origin);
}

static void append_words(lua_State *L, mk_wide value) {
    lua_pushinteger(L, (lua_Integer)(value >> 64));
    append(L);
    lua_pushinteger(L, (lua_Integer)(uint64_t)value);
    append(L);
}

static void push_step(lua_State *L, const mk_step_info *step) {
    static const struct {
        const char *name;
        size_t arity;
    } steps[] = {[MK_STEP_INPUT] = {"input", 0},
                 [MK_STEP_HYPOTHESIS] = {"suppose", 3},
                 [MK_STEP_BETWEEN] = {"is_between", 3},
#define X(ID, name, ...) [MK_STEP_##ID] = {#name, sizeof #__VA_ARGS__ / 3 + 1},
                 MK_STEP_OPS(X)
#undef X
    };
    lua_newtable(L);
    mk_set_string(L, "op", step->varies ? steps[step->op].name : "constant");
    for (size_t i = 0; step->varies && i < steps[step->op].arity; i++) {
        lua_pushinteger(L, step->operands[i]);
        append(L);
    }
    if (!step->varies) {
        append_words(L, step->bounds.low);
        append_words(L, step->bounds.high);
    } else if (step->op == MK_STEP_INPUT) {
        push_slot(L, &step->input);
        lua_setfield(L, -2, "slot");
    }
}

static void set_proof(lua_State *L, const mk_form *form) {
    const mk_proof *proof = &form->proof;
    lua_newtable(L);
    for (mk_range range = 0; (size_t)range <= proof->steps.count; range++) {
        push_step(L, mk_proof_at(proof, range));
        lua_rawseti(L, -2, range);
    }
    lua_setfield(L, -2, "steps");
    lua_newtable(L);
    for (size_t i = 0; i < proof->claims.count; i++) {
        if (form->failed[i / 64] >> i % 64 & 1) continue;
        lua_pushinteger(L, proof->claims.items[i]);
        append(L);
    }
    lua_setfield(L, -2, "claims");
}

/* Under lua_pcall, so that the form is freed whatever happens. */
static int push_form(lua_State *L) {
    mk_state *state = lua_touserdata(L, 1);
    const mk_form *form = lua_touserdata(L, 2);
    const mk_lowered *lowered = &form->lowered;
    const mk_node *function = lowered->function;
    mk_attributes attributes = mk_attributes_of(function);
    /* A KERNEL would become a kernel object, which only an unlowered one can be. */
    mk_node *plain = mk_build(&state->builder, MK_FUNCTION, &attributes, function->children, function->count);
    if (!plain) return 0;
    lua_newtable(L);
    mk_push_node(L, state, plain);
    lua_setfield(L, -2, "func");
    lua_newtable(L);
    for (size_t i = 0; i < lowered->slots.count; i++) {
        push_slot(L, &lowered->slots.items[i]);
        mk_set_boolean(L, "is_restricted", mk_map_get(&lowered->restricted, function->children[i]).number);
        append(L);
    }
    lua_setfield(L, -2, "slots");
    lua_newtable(L);
    for (size_t i = 0; i < lowered->sites.count; i++) {
        push_site(L, &lowered->sites.items[i]);
        append(L);
    }
    lua_setfield(L, -2, "sites");
    set_proof(L, form);
    mk_set_integer(L, "local_memory", lowered->local_memory);
    mk_set_integer(L, "reserved_local_memory", lowered->reserved_local_memory);
    mk_set_integer(L, "private_memory", lowered->private_memory);
    mk_set_integer(L, "largest_group", (uint64_t)lowered->largest_group);
    mk_set_boolean(L, "runs_whole_groups", lowered->runs_whole_groups);
    mk_set_boolean(L, "takes_passes", lowered->takes_passes);
    return 1;
}

mk_target mk_check_export_target(lua_State *L, int index) {
    lua_getfield(L, index, "dialect");
    mk_target target = mk_check_dialect(L, -1);
    lua_pop(L, 1);
    target.is_cpu = mk_check_flag(L, index, "is_cpu", false);
    target.adds_barriers = target.is_cpu && target.dialect == MK_DIALECT_OPENCL; /* any driver may get it */
    target.has_warps = target.uses_ptxas = mk_check_flag(L, index, "has_warps", false);
    return target;
}

int mk_lower_form(lua_State *L) {
    static const char *const reliances[] = {"all", "typical", "none", "user", NULL};
    mk_state *state = mk_state_of(L);
    mk_node *kernel = mk_check_node(L, state, 1);
    mk_target target = mk_check_export_target(L, 2);
    lua_getfield(L, 3, "relies_on");
    mk_reliance reliance = (mk_reliance)luaL_checkoption(L, -1, NULL, reliances);
    lua_getfield(L, 3, "rank");
    mk_variant variant = {.rank = (uint8_t)lua_tointeger(L, -1),
                          .is_masked = !(kernel->traits & MK_COOPERATES),
                          .is_shifted = mk_check_flag(L, 3, "is_shifted", false),
                          .has_offsets = mk_check_flag(L, 3, "has_offsets", false),
                          .is_disjoint = mk_check_flag(L, 3, "is_disjoint", false),
                          .has_whole_warps = mk_check_flag(L, 3, "has_whole_warps", false)};
    mk_call call = mk_begin_call(L);
    mk_form form = {0};
    int status = LUA_OK;
    if (mk_form_make(&form, call.b, kernel, target, variant, reliance)) {
        lua_pushcfunction(L, push_form);
        lua_pushlightuserdata(L, state);
        lua_pushlightuserdata(L, &form);
        status = lua_pcall(L, 2, 1, 0);
    }
    mk_form_free(&form);
    mk_builder_rewind(call.b, call.owned);
    return status != LUA_OK ? lua_error(L) : state->error.status ? mk_raise(L) : 1;
}
