/* Typing of the expressions that are not operators: names, memory, aggregates, calls and work-item operations. */
#include <string.h>

#include "ast/draft.h"

bool mk_is_place(const mk_node *node, mk_qualifiers *qualifiers) {
    for (;; node = node->children[0]) {
        if (node->type->kind == MK_TYPE_VIEW || node->type == &mk_void) return false;
        if (node->op == MK_SYMBOL || node->op == MK_TABLE) {
            *qualifiers = mk_attributes_of(node).qualifiers;
            return true;
        }
        if (node->op == MK_INDEX && mk_is_reference(node->children[0]->type)) {
            *qualifiers = node->children[0]->type->qualifiers;
            return true;
        }
        if (node->op != MK_INDEX && node->op != MK_FIELD && node->op != MK_SWIZZLE) return false;
    }
}

mk_node *mk_place_root(mk_node *place) {
    while (place->op == MK_INDEX || place->op == MK_FIELD || place->op == MK_SWIZZLE) place = place->children[0];
    return place;
}

mk_node *mk_unqualified(mk_node *pointer) {
    while (pointer->op == MK_CAST && pointer->type->kind == MK_TYPE_POINTER &&
           pointer->children[0]->type->element == pointer->type->element)
        pointer = pointer->children[0];
    return pointer;
}

bool mk_check_writable(mk_builder *b, const mk_draft *draft, const mk_node *place) {
    mk_qualifiers qualifiers;
    if (!mk_is_place(place, &qualifiers))
        return mk_refuse(b, draft, "expected a variable, an element or a field, got a %s",
                         place->type->kind == MK_TYPE_VIEW ? "whole row" : mk_ops[place->op].name);
    const mk_node *root = mk_place_root((mk_node *)place);
    if (qualifiers.is_const) return mk_refuse(b, draft, "'%s' is const", root->text ? root->text : "the target");
    if (place->op != MK_SWIZZLE) return true;
    unsigned seen = 0;
    for (size_t i = 0; i < mk_part_count(place->type); i++) {
        unsigned lane = 1U << ((uint64_t)place->integer >> 4 * i & 15);
        if (seen & lane) return mk_refuse(b, draft, "the swizzle names a lane twice");
        seen |= lane;
    }
    return true;
}

static bool check_symbol(mk_builder *b, mk_draft *draft) {
    const mk_type *type = draft->attributes.type;
    mk_qualifiers own = draft->attributes.qualifiers;
    if (own.space == MK_SPACE_GLOBAL || own.space == MK_SPACE_CONSTANT)
        return mk_refuse(b, draft, "a variable lives in private or local memory; %s memory takes a pointer%s",
                         mk_address_space_name(own.space), own.space == MK_SPACE_CONSTANT ? " or a table" : "");
    if (own.space == MK_SPACE_LOCAL && (own.is_const || mk_is_reference(type)))
        return mk_refuse(b, draft, "local memory holds plain values, and is never const");
    if (own.space == MK_SPACE_LOCAL || own.is_volatile) draft->traits |= MK_READS_MEMORY;
    if (own.space == MK_SPACE_LOCAL || type->qualifiers.space == MK_SPACE_LOCAL) draft->traits |= MK_USES_LOCAL_MEMORY;
    if (type->kind == MK_TYPE_FOREIGN) draft->traits |= MK_RUNS_ON_HOST;
    if (own.is_volatile || type->qualifiers.is_volatile) draft->traits |= MK_COMMUNICATES;
    return true;
}

bool mk_is_constant_data(const mk_node *node) {
    for (uint32_t i = 0; i < node->count; i++)
        if (node->op != MK_COMPOSE || !mk_is_constant_data(node->children[i])) return false;
    return node->op == MK_CONSTANT || node->op == MK_COMPOSE;
}

static bool check_table(mk_builder *b, mk_draft *draft) {
    enum { LARGEST_TABLE = 1 << 16 }; /* the least constant memory that OpenCL and CUDA promise */
    const mk_type *type = draft->attributes.type = draft->children[0]->type;
    draft->attributes.qualifiers = (mk_qualifiers){.space = MK_SPACE_CONSTANT, .is_const = true};
    if (type->size > LARGEST_TABLE)
        return mk_refuse(b, draft, "constant memory holds %d bytes, not %zu", LARGEST_TABLE, type->size);
    return (type->kind == MK_TYPE_ARRAY && mk_is_constant_data(draft->children[0])) ||
           mk_refuse(b, draft, "expected an array of constants");
}

static bool check_bitcast(mk_builder *b, mk_draft *draft) {
    mk_node *value = draft->children[0] = mk_settle(b, draft->children[0]);
    if (!value) return false;
    const mk_type *types[] = {value->type, draft->attributes.type};
    if (types[0] == types[1]) draft->result = value;
    for (size_t i = 0; i < 2; i++) {
        const mk_type *lane = mk_lane_type(types[i]);
        if (!mk_is_scalar(lane) || lane == &mk_bool || types[0]->size != types[1]->size ||
            (types[i]->length == 3 && types[!i]->length != 3))
            return mk_refuse(b, draft, "expected numbers or vectors of one size, got %s and %s", types[0]->name,
                             types[1]->name);
    }
    return true;
}

static bool check_index(mk_builder *b, mk_draft *draft) {
    mk_node *base = draft->children[0], *subscript = draft->children[1];
    const mk_type *type = base->type;
    if (subscript->weak && subscript->type == &mk_float64) subscript = mk_convert(b, subscript, &mk_int64);
    if (!(subscript = draft->children[1] = mk_settle(b, subscript))) return false;
    if (!mk_is_integer(subscript->type))
        return mk_refuse(b, draft, "a subscript must be an integer, got a %s", subscript->type->name);
    if (type->kind == MK_TYPE_VECTOR) {
        if (subscript->op != MK_CONSTANT)
            return mk_refuse(b, draft, "a vector's lane must be a constant: use a fixed array instead");
        return (draft->result = mk_extract(b, base, (size_t)subscript->integer - (size_t)draft->attributes.integer));
    }
    if ((!mk_is_reference(type) && type->kind != MK_TYPE_ARRAY) || type->element == &mk_void)
        return mk_refuse(b, draft, "a %s cannot be subscripted", type->name);
    if (base->op == MK_COMPOSE) return mk_refuse(b, draft, "declare the array before subscripting it");
    if (type->kind == MK_TYPE_VIEW && type->length > 1)
        return (draft->attributes.type =
                    mk_view_type(b->types, type->element, type->length - 1, type->qualifiers.is_const, b->error));
    return (draft->attributes.type = type->element);
}

static bool check_extent(mk_builder *b, mk_draft *draft) {
    const mk_node *array = draft->children[0] = mk_unqualified(draft->children[0]);
    const mk_type *type = array->type;
    int64_t dimension = draft->attributes.integer;
    for (; type->kind == MK_TYPE_ARRAY && dimension > 0; dimension--) type = type->element;
    if (type->kind == MK_TYPE_ARRAY && dimension == 0)
        return (draft->result = mk_integer(b, &mk_int64, (int64_t)type->length));
    int64_t rank =
        type->kind == MK_TYPE_VIEW ? (int64_t)type->length : type->kind == MK_TYPE_POINTER && array->op == MK_SYMBOL;
    draft->attributes.type = &mk_int64;
    return (dimension >= 0 && dimension < rank) || mk_refuse(b, draft, "this %s has no dimension %lld",
                                                             array->type->name, (long long)draft->attributes.integer);
}

static bool check_address(mk_builder *b, mk_draft *draft) {
    mk_node *place = draft->children[0];
    mk_qualifiers qualifiers;
    if (!mk_is_place(place, &qualifiers) || place->op == MK_SWIZZLE)
        return mk_refuse(b, draft, "expected a variable, an element or a field, got a %s", mk_ops[place->op].name);
    return (draft->attributes.type = mk_pointer_type(b->types, place->type, qualifiers, b->error));
}

static bool check_field(mk_builder *b, mk_draft *draft) {
    const mk_type *type = draft->children[0]->type;
    if (!type->fields || (size_t)draft->attributes.integer >= type->length)
        return mk_refuse(b, draft, "a %s has no such field", type->name);
    return (draft->attributes.type = type->fields[draft->attributes.integer].type);
}

static bool check_swizzle(mk_builder *b, mk_draft *draft) {
    mk_node *vector = draft->children[0];
    if (vector->type->kind != MK_TYPE_VECTOR) return mk_refuse(b, draft, "a %s has no lanes", vector->type->name);
    size_t count = MK_MAX(mk_part_count(draft->attributes.type), 1);
    uint64_t lanes = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t lane = (uint64_t)draft->attributes.integer >> 4 * i & 15;
        if (lane >= vector->type->length)
            return mk_refuse(b, draft, "a %s has no lane %d (they count from 0)", vector->type->name, (int)lane);
        lanes |= (vector->op == MK_SWIZZLE ? (uint64_t)vector->integer >> 4 * lane & 15 : lane) << 4 * i;
    }
    if (vector->op == MK_SWIZZLE) draft->children[0] = vector->children[0];
    draft->attributes.integer = (int64_t)lanes;
    const mk_type *lane = vector->type->element;
    return (draft->attributes.type = count == 1 ? lane : mk_vector_type(b->types, lane, count, b->error));
}

static bool check_compose(mk_builder *b, mk_draft *draft) {
    const mk_type *type = draft->attributes.type;
    size_t parts = mk_part_count(type);
    if (!parts) return mk_refuse(b, draft, "a %s has no parts", type->name);
    if (draft->count && draft->count != parts)
        return mk_refuse(b, draft, "a %s has %zu parts, got %zu", type->name, parts, draft->count);
    for (size_t i = 0; i < draft->count; i++)
        if (!(draft->children[i] = mk_convert(b, draft->children[i], mk_part(type, i).type))) return false;
    return true;
}

static bool check_call(mk_builder *b, mk_draft *draft) {
    const mk_node *function = draft->count ? draft->children[0] : NULL;
    if (!function || function->op != MK_FUNCTION) return mk_refuse(b, draft, "only a helper function can be called");
    if (draft->count != function->count)
        return mk_fail(b->error, "'%s' takes %u arguments, got %zu", function->text, function->count - 1,
                       draft->count - 1);
    for (size_t i = 1; i < draft->count; i++) {
        const mk_node *parameter = function->children[i - 1];
        if (!(draft->children[i] = mk_convert(b, draft->children[i], parameter->type)))
            return mk_error_prefix(b->error, "parameter '%s' of '%s': ", parameter->text, function->text);
    }
    return (draft->attributes.type = function->type);
}

static bool check_sequence(mk_builder *b, mk_draft *draft) {
    draft->children[0] = mk_as_block(b, draft->children[0]);
    mk_node *value = draft->children[1] = mk_settle(b, draft->children[1]);
    if (!value) return false;
    draft->attributes.type = value->type;
    return mk_is_element(value->type) || value->type->kind == MK_TYPE_POINTER ||
           mk_refuse(b, draft, "its value cannot be a %s", value->type->name);
}

bool mk_check_template(mk_builder *b, mk_draft *draft, size_t operands) {
    for (const char *text = draft->attributes.text; (text = strchr(text, '$'));) {
        size_t number = 0;
        bool is_literal = *++text == '$';
        if (is_literal) text++;
        for (; !is_literal && *text >= '0' && *text <= '9' && number <= operands; text++)
            number = number * 10 + (size_t)(*text - '0');
        if (!is_literal && (number < 1 || number > operands))
            return mk_refuse(b, draft, "a $ must be followed by another $ or by an operand's number, and there are %zu",
                             operands);
    }
    for (size_t i = 0; i < operands; i++) {
        if (!mk_has_value(draft->children[i]) || draft->children[i]->type->kind == MK_TYPE_VIEW)
            return mk_refuse(b, draft, "operand %zu has no value that C can name", i + 1);
        draft->children[i] = mk_settle(b, draft->children[i]);
    }
    return true;
}

static bool check_id(mk_builder *b, mk_draft *draft) {
    draft->attributes.type = draft->op <= MK_NUM_GROUPS ? &mk_int64 : &mk_int32;
    return (draft->attributes.integer >= 0 && draft->attributes.integer < 3) ||
           mk_refuse(b, draft, "the dimension must be 0, 1 or 2, got %lld", (long long)draft->attributes.integer);
}

static bool check_atomic(mk_builder *b, mk_draft *draft) {
    mk_node *place = draft->children[0];
    if (place->type->kind == MK_TYPE_POINTER)
        place = draft->children[0] =
            place->op == MK_ADDRESS ? place->children[0] : MK_MAKE(b, MK_INDEX, place, mk_weak_integer(b, 0));
    mk_qualifiers qualifiers;
    if (!place || !mk_check_writable(b, draft, place) || !mk_is_place(place, &qualifiers)) return false;
    if (qualifiers.space == MK_SPACE_PRIVATE || place->op == MK_SWIZZLE)
        return mk_refuse(b, draft, "expected an element or field in global or local memory");
    const mk_type *type = draft->attributes.type = place->type;
    bool on_bits = draft->op >= MK_ATOMIC_AND && draft->op <= MK_ATOMIC_XOR;
    if (type->size < 4 || !(on_bits ? mk_is_integer(type) : mk_is_scalar(type)))
        return mk_refuse(b, draft, "expected a 32-bit or 64-bit integer%s, got a %s", on_bits ? "" : " or float",
                         type->name);
    for (size_t i = 1; i < draft->count; i++) draft->children[i] = mk_convert(b, draft->children[i], type);
    return true;
}

static bool check_exchange(mk_builder *b, mk_draft *draft) {
    mk_node *value = mk_settle(b, draft->children[0]);
    if (!value) return false;
    const mk_type *type = value->type;
    if (!mk_is_scalar(type)) return mk_refuse(b, draft, "expected a scalar, got a %s", type->name);
    if (draft->op == MK_MATCH) {
        const mk_node *bits = draft->children[1];
        if (!mk_is_integer(type) && type != &mk_bool)
            return mk_refuse(b, draft, "expected an integer, got a %s", type->name);
        if (!mk_is_integer_constant(bits) || bits->integer < 1 || bits->integer > 32)
            return mk_refuse(b, draft, "expected a constant number of bits, from 1 to 32");
        draft->children[1] = mk_integer(b, &mk_int32, bits->integer);
        return (draft->children[0] = mk_cast(b, value, draft->attributes.type = &mk_uint32));
    }
    if (type->size < 4) type = type == &mk_float16 ? &mk_float32 : &mk_int32;
    draft->children[0] = mk_cast(b, value, draft->attributes.type = type);
    if (draft->count == 1) return true;
    mk_node *lane = draft->children[1];
    /* A lane number too large for 32 bits must stay outside the sub-group rather than wrap into it. */
    if (mk_is_integer(lane->type) && lane->type->size == 8 && !lane->weak)
        lane = MK_MAKE(
            b, MK_MIN,
            mk_cast(b, MK_MAKE(b, MK_MAX, mk_cast(b, lane, &mk_int64), mk_weak_integer(b, INT16_MIN)), &mk_int64),
            mk_weak_integer(b, INT16_MAX));
    return (draft->children[1] = mk_convert(b, lane, &mk_int32));
}

bool mk_check_expression(mk_builder *b, mk_draft *draft) {
    switch (draft->op) {
    case MK_CONSTANT: return true;
    case MK_SYMBOL: return check_symbol(b, draft);
    case MK_TABLE: return check_table(b, draft);
    case MK_CAST: return mk_check_cast(b, draft);
    case MK_BITCAST: return check_bitcast(b, draft);
    case MK_SELECT: return mk_check_select(b, draft);
    case MK_INDEX: return check_index(b, draft);
    case MK_EXTENT: return check_extent(b, draft);
    case MK_ADDRESS: return check_address(b, draft);
    case MK_FIELD: return check_field(b, draft);
    case MK_SWIZZLE: return check_swizzle(b, draft);
    case MK_COMPOSE: return check_compose(b, draft);
    case MK_CALL: return check_call(b, draft);
    case MK_SEQUENCE: return check_sequence(b, draft);
    case MK_VERBATIM:
        if (strstr(draft->attributes.text, "return")) draft->traits |= MK_MAY_RETURN_VERBATIM;
        return mk_check_template(b, draft, draft->count);
    case MK_FOREIGN:
        if (draft->attributes.integer == MK_FOREIGN_ACTION) draft->traits |= MK_HAS_EFFECT | MK_HAS_OUTER_EFFECT;
        for (size_t i = 0; i < draft->count; i++) draft->children[i] = mk_settle(b, draft->children[i]);
        return true;
    case MK_MUL_LOW:
    case MK_BLEND: return (draft->attributes.type = draft->children[1]->type);
    case MK_ANY_SET: return (draft->attributes.type = &mk_bool);
    case MK_LOAD_LANES: return true;
    case MK_PREFETCH:
    case MK_STORE_LANES: return (draft->attributes.type = &mk_void);
    default: break;
    }
    if (mk_ops[draft->op].rule == MK_RULE_ID) return check_id(b, draft);
    return mk_ops[draft->op].rule == MK_RULE_ATOMIC ? check_atomic(b, draft) : check_exchange(b, draft);
}

mk_node *mk_compose(mk_builder *b, const mk_type *type, mk_node *const *parts, size_t count) {
    return mk_build(b, MK_COMPOSE, &(mk_attributes){.type = type}, parts, count);
}

mk_node *mk_extract(mk_builder *b, mk_node *value, size_t part) {
    if (!value) return NULL;
    if (part >= mk_part_count(value->type)) {
        mk_fail(b->error, "a %s has %zu parts, and this is not one of them", value->type->name,
                mk_part_count(value->type));
        return NULL;
    }
    if (value->type->kind == MK_TYPE_ARRAY) return MK_MAKE(b, MK_INDEX, value, mk_weak_integer(b, (int64_t)part));
    return mk_build(b, value->type->fields ? MK_FIELD : MK_SWIZZLE,
                    &(mk_attributes){.type = value->type->element, .integer = (int64_t)part}, &value, 1);
}

/* The number of lanes that the name selects, or 0 if it is not a swizzle. */
static size_t parse_swizzle(const char *name, size_t width, uint64_t *lanes) {
    static const char *const halves[] = {"lo", "hi", "even", "odd"};
    for (size_t half = 0; half < MK_COUNT(halves) && width != 3; half++) {
        if (strcmp(name, halves[half]) != 0) continue;
        for (size_t i = 0; i < width / 2; i++) *lanes |= (half < 2 ? half * width / 2 + i : 2 * i + half - 2) << 4 * i;
        return width / 2;
    }
    const char *letters = *name == 's' ? "0123456789abcdef" : "xyzw";
    name += *name == 's';
    size_t count = strlen(name);
    if (count > MK_MAX_LANES || strspn(name, letters) != count) return 0;
    for (size_t i = 0; i < count; i++) *lanes |= (uint64_t)(strchr(letters, name[i]) - letters) << 4 * i;
    return count;
}

mk_node *mk_member(mk_builder *b, mk_node *value, const char *name) {
    if (!value) return NULL;
    if (value->type->kind == MK_TYPE_POINTER && value->type->element->fields)
        return mk_member(b, MK_MAKE(b, MK_INDEX, value, mk_weak_integer(b, 0)), name);
    const mk_type *type = value->type;
    int field = mk_find_field(type, name);
    if (field >= 0) return mk_extract(b, value, (size_t)field);
    uint64_t lanes = 0;
    size_t count = type->kind == MK_TYPE_VECTOR ? parse_swizzle(name, type->length, &lanes) : 0;
    if (!count) {
        mk_fail(b->error, "a %s has no field '%s'", type->name, name);
        return NULL;
    }
    type = count == 1 ? type->element : mk_vector_type(b->types, type->element, count, b->error);
    return mk_build(b, MK_SWIZZLE, &(mk_attributes){.type = type, .integer = (int64_t)lanes}, &value, 1);
}
