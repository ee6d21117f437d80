#include "ast/format.h"

#include <string.h>

#include "ast/draft.h"

const char *mk_next_conversion(const char *format) {
    while ((format = strchr(format, '%')) && format[1] == '%') format += 2;
    if (!format) return NULL;
    format += 1 + strspn(format + 1, "-+ #0");
    format += MK_MIN(strspn(format, "0123456789"), 2);
    return *format == '.' ? format + 1 + MK_MIN(strspn(format + 1, "0123456789"), 2) : format;
}

bool mk_check_printf(mk_builder *b, mk_draft *draft) {
    enum { MOST_VALUES = 32 }; /* CUDA's limit */
    if (draft->count > MOST_VALUES) return mk_refuse(b, draft, "it takes %d values at most", MOST_VALUES);
    size_t used = 0;
    for (const char *letter = draft->attributes.text; (letter = mk_next_conversion(letter)); letter++, used++) {
        if (!*letter || !strchr("diuxXocfFeEgGaA", *letter))
            return mk_refuse(b, draft, "conversion %zu is not one of %%d %%i %%u %%x %%o %%c %%f %%e %%g %%a",
                             used + 1);
        if (used >= draft->count) continue;
        mk_node *value = mk_settle(b, draft->children[used]);
        if (!value) return false;
        const mk_type *type = value->type;
        if (!mk_has_value(value))
            return mk_refuse(b, draft, "value %zu is a %s, which has no value", used + 1, mk_ops[value->op].name);
        bool wants_float = strchr("fFeEgGaA", *letter);
        if (!mk_is_scalar(type) || (type->kind == MK_TYPE_FLOAT && !wants_float))
            return mk_refuse(b, draft, "%%%c cannot print value %zu, a %s", *letter, used + 1, type->name);
        if (wants_float)
            type = type == &mk_float16 || type == &mk_float32 ? &mk_float32 : &mk_float64;
        else if (*letter == 'c')
            type = &mk_int32;
        else if (*letter != 'd' && *letter != 'i')
            type = mk_integer_type(MK_MAX(type->size, 4), false);
        else if (type->size < 4)
            type = &mk_int32;
        draft->children[used] = mk_cast(b, value, type);
    }
    return used == draft->count || mk_refuse(b, draft, "the format takes %zu values, got %zu", used, draft->count);
}
