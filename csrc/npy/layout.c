/* Moves values between a file's layout and memory's. A run goes one field at a time, so the inner loops are plain. */
#include <string.h>

#include "npy/header.h"

static size_t distinct_parts(const mk_type *type) {
    return type->kind == MK_TYPE_STRUCT ? type->length : !mk_is_scalar(type);
}

bool mk_npy_packed_layout(const mk_type *type, bool is_swapped, mk_arena *arena, mk_npy_layout *layout,
                          mk_error *error) {
    *layout = (mk_npy_layout){.type = type};
    if (mk_is_scalar(type)) {
        layout->size = type->size;
        layout->is_swapped = is_swapped && type->size > 1;
        return true;
    }
    if (!(layout->parts = mk_arena_allocate(arena, distinct_parts(type) * sizeof *layout, error))) return false;
    for (size_t i = 0; i < distinct_parts(type); i++) {
        if (!mk_npy_packed_layout(mk_part(type, i).type, is_swapped, arena, &layout->parts[i], error)) return false;
        layout->parts[i].offset = layout->size;
        layout->size += layout->parts[i].size;
    }
    if (type->kind != MK_TYPE_STRUCT) layout->size *= type->length;
    return true;
}

bool mk_npy_retype(mk_npy_layout *layout, const mk_type *type) {
    const mk_type *own = layout->type;
    if (own == type) return true;
    bool is_struct = own->kind == MK_TYPE_STRUCT && type->kind == MK_TYPE_STRUCT;
    bool is_list = own->kind == MK_TYPE_ARRAY && (type->kind == MK_TYPE_ARRAY || type->kind == MK_TYPE_VECTOR);
    if (!(is_struct || is_list) || own->length != type->length) return false;
    for (size_t i = 0; i < distinct_parts(type); i++)
        if ((is_struct && strcmp(own->fields[i].name, type->fields[i].name) != 0) ||
            !mk_npy_retype(&layout->parts[i], mk_part(type, i).type))
            return false;
    layout->type = type;
    return true;
}

bool mk_npy_is_verbatim(const mk_npy_layout *layout, bool is_loading) {
    const mk_type *type = layout->type;
    if (layout->size != type->size || layout->is_swapped || (is_loading && type == &mk_bool)) return false;
    for (size_t i = 0; i < distinct_parts(type); i++)
        if (layout->parts[i].offset != mk_part(type, i).offset || !mk_npy_is_verbatim(&layout->parts[i], is_loading))
            return false;
    return true;
}

static void copy_bools(mk_npy_run to, mk_npy_run from, int64_t count) {
    const uint64_t lows = UINT64_C(0x7f7f7f7f7f7f7f7f);
    int64_t i = 0;
    for (uint64_t word; to.step == 1 && from.step == 1 && i + 8 <= count; i += 8) {
        memcpy(&word, from.first + i, sizeof word);
        word = ((((word & lows) + lows) | word) & ~lows) >> 7; /* any set bit carries to the top of its byte */
        memcpy(to.first + i, &word, sizeof word);
    }
    for (; i < count; i++) to.first[i * to.step] = (char)(from.first[i * from.step] != 0);
}

#define COPY_EACH(word, change)                                   \
    for (int64_t i = 0; i < count; i++) {                         \
        word value;                                               \
        memcpy(&value, from.first + i * from.step, sizeof value); \
        value = change(value);                                    \
        memcpy(to.first + i * to.step, &value, sizeof value);     \
    }

static void copy_swapped(mk_npy_run to, mk_npy_run from, int64_t count, size_t size) {
    switch (size) {
    case 2: COPY_EACH(uint16_t, __builtin_bswap16) break;
    case 4: COPY_EACH(uint32_t, __builtin_bswap32) break;
    default: COPY_EACH(uint64_t, __builtin_bswap64)
    }
}

static void copy_verbatim(mk_npy_run to, mk_npy_run from, int64_t count, size_t size) {
    if (to.step == (int64_t)size && from.step == (int64_t)size) {
        memcpy(to.first, from.first, (size_t)count * size);
        return;
    }
    switch (size) {
    case 1: COPY_EACH(uint8_t, +) break;
    case 2: COPY_EACH(uint16_t, +) break;
    case 4: COPY_EACH(uint32_t, +) break;
    case 8: COPY_EACH(uint64_t, +) break;
    default:
        for (int64_t i = 0; i < count; i++) memcpy(to.first + i * to.step, from.first + i * from.step, size);
    }
}

static void clear(mk_npy_run run, int64_t count, size_t size) {
    if (run.step == (int64_t)size)
        memset(run.first, 0, (size_t)count * size);
    else
        for (int64_t i = 0; i < count; i++) memset(run.first + i * run.step, 0, size);
}

void mk_npy_convert(const mk_npy_layout *layout, mk_npy_run memory, mk_npy_run file, int64_t count, bool is_loading) {
    const mk_type *type = layout->type;
    mk_npy_run to = is_loading ? memory : file, from = is_loading ? file : memory;
    if (type == &mk_bool) {
        copy_bools(to, from, count);
    } else if (layout->is_swapped) {
        copy_swapped(to, from, count, type->size);
    } else if (mk_npy_is_verbatim(layout, is_loading)) {
        copy_verbatim(to, from, count, type->size);
    } else {
        bool is_struct = type->kind == MK_TYPE_STRUCT;
        if (is_loading) clear(memory, count, type->size);
        for (size_t i = 0; i < type->length; i++) {
            const mk_npy_layout *part = &layout->parts[is_struct ? i : 0];
            mk_npy_convert(part, (mk_npy_run){memory.first + mk_part(type, i).offset, memory.step},
                           (mk_npy_run){file.first + (is_struct ? part->offset : i * part->size), file.step}, count,
                           is_loading);
        }
    }
}
