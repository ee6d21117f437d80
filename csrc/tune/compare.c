#include "tune/compare.h"

#include <math.h>
#include <string.h>

enum { SAMPLES = 4099 }; /* a prime, so that the samples do not line up with rows */

/* One part of every element. */
typedef struct {
    const mk_type *type;
    const char *got, *expected;
    size_t stride, count;
} column;

typedef struct {
    double re, im;
} number;

double mk_default_tolerance(const mk_type *real) {
    return real == &mk_float16 ? 1e-2 : real == &mk_float32 ? 2e-4 : 1e-10;
}

static double read_real(const mk_type *type, const char *at) {
    union {
        uint16_t half;
        float single;
        double full;
    } value;
    if (type == &mk_float32) return memcpy(&value, at, sizeof value.single), value.single;
    if (type == &mk_float64) return memcpy(&value, at, sizeof value.full), value.full;
    return memcpy(&value, at, sizeof value.half), mk_float16_value(value.half);
}

static number read_number(const mk_type *type, const char *at) {
    if (type->kind == MK_TYPE_FLOAT) return (number){read_real(type, at), 0};
    return (number){read_real(type->element, at), read_real(type->element, at + type->element->size)};
}

static double magnitude(number value) {
    return value.im == 0 ? fabs(value.re) : hypot(value.re, value.im);
}

/* A sum's error follows its terms, not its result, so values near zero need slack from their neighbours. The mean is
 * geometric so that one huge value does not excuse all the rest. */
static double typical_magnitude(const column *c) {
    double logarithms = 0, counted = 0;
    size_t samples = c->count < SAMPLES ? c->count : SAMPLES;
    for (size_t i = 0; i < samples; i++) {
        double size = magnitude(read_number(c->type, c->expected + i * c->count / samples * c->stride));
        if (size == 0 || !isfinite(size)) continue;
        logarithms += log(size);
        counted++;
    }
    return counted > 0 ? exp(logarithms / counted) : 0;
}

static double gap(double got, double expected) {
    return got == expected || (isnan(got) && isnan(expected)) ? 0 : got - expected;
}

static size_t first_distant(const column *c, mk_tolerance tolerance) {
    double relative = tolerance.relative;
    if (relative < 0) relative = mk_default_tolerance(c->type->kind == MK_TYPE_COMPLEX ? c->type->element : c->type);
    double absolute = tolerance.absolute < 0 ? relative * typical_magnitude(c) : tolerance.absolute;
    for (size_t i = 0; i < c->count; i++) {
        number got = read_number(c->type, c->got + i * c->stride);
        number expected = read_number(c->type, c->expected + i * c->stride);
        double error = magnitude((number){gap(got.re, expected.re), gap(got.im, expected.im)});
        if (error != 0 && !(isfinite(error) && error <= relative * magnitude(expected) + absolute)) return i;
    }
    return c->count;
}

static size_t first_mismatch(column c, mk_tolerance tolerance) {
    if (c.type->kind == MK_TYPE_FLOAT || c.type->kind == MK_TYPE_COMPLEX) return first_distant(&c, tolerance);
    if (mk_is_scalar(c.type)) {
        size_t i = 0;
        while (i < c.count && !memcmp(c.got + i * c.stride, c.expected + i * c.stride, c.type->size)) i++;
        return i;
    }
    size_t first = c.count;
    for (size_t i = 0; i < mk_part_count(c.type); i++) {
        mk_field part = mk_part(c.type, i);
        column inner = {part.type, c.got + part.offset, c.expected + part.offset, c.stride, c.count};
        size_t found = first_mismatch(inner, tolerance);
        if (found < first) first = found;
    }
    return first;
}

size_t mk_first_mismatch(const mk_type *type, const char *got, const char *expected, size_t count,
                         mk_tolerance tolerance) {
    if (!memcmp(got, expected, count * type->size)) return count;
    return first_mismatch((column){type, got, expected, type->size, count}, tolerance);
}
